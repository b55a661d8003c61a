"""The discrete joint distribution of one series' units on hand and its hidden state.

`series.probabilities` is [cell, hidden state], where cell `n` stands for `n × cell_size` units.
A hidden state says what became of the latest delivery, and whether demand is active or paused.

A delivery is shared by all series of a store, so the probability that it did not match its record
is kept in the store's state. The grid is conditional on that event: the two `DELIVERY_MISMATCH`
states sum to 1, and so do the other four.

In this module, `series` is a record of `SERIES_STATE_DTYPE` and `store` of `STORE_STATE_DTYPE`.
"""

import math
from typing import Any, NamedTuple

from shelfcast.runtime.jit import compile_subroutine

# The number of cells into which a series' distribution of units on hand is discretized.
GRID_CELL_COUNT = 128
# An estimate that rests on assumed deliveries is too imprecise to need the full grid.
ASSUMED_GRID_CELL_COUNT = 32
# The cell size, in units, of goods that are sold by weight.
FRACTIONAL_CELL_SIZE = 1 / 64
# Cells at the top of the grid with a lower probability than this are merged downwards.
MIN_TAIL_PROBABILITY = 1e-6

# Hidden states with active demand. Add `PAUSED_OFFSET` for the same state with paused demand.
DELIVERED = 0  # The delivery arrived as recorded, with this series' line.
LINE_MISSING = 2  # The delivery arrived without this series' line.
DELIVERY_MISMATCH = 4  # A recorded delivery was lost, or an unplanned one arrived.
PAUSED_OFFSET = 1
HIDDEN_STATE_COUNT = 6

GRID_FIELDS = [
    ("probabilities", "f8", (GRID_CELL_COUNT, HIDDEN_STATE_COUNT)),
    ("max_cell", "i8"),  # The highest cell in use.
    ("cell_size", "f8"),  # In units.
    ("book_inventory", "f8"),  # The point estimate in exact units, not rounded to a cell.
    ("min_cell_size", "f8"),  # This is 1 as long as every quantity has been an integer.
]


class UniformDelivery(NamedTuple):
    """A mixture component: with `probability`, between `min_cells` and `max_cells` arrive."""

    min_cells: int
    max_cells: int
    probability: float


class CellLikelihoods(NamedTuple):
    """The likelihood of an observation if the inventory was below or above the observed cell."""

    below: float
    above: float


UNINFORMATIVE = CellLikelihoods(1.0, 1.0)


@compile_subroutine
def round_to_cell(units: float, cell_size: float) -> int:
    """Return the index of the cell that is nearest to `units`."""
    return math.floor(units / cell_size + 0.5)


@compile_subroutine
def adjust_book_inventory(series: Any, units: float) -> int:
    """Add the signed `units` to the book inventory, and return how many cells it moved by.

    Shifting the grid by this count keeps rounding errors from accumulating.
    """
    old_cell = round_to_cell(series.book_inventory, series.cell_size)
    new_cell = round_to_cell(series.book_inventory + units, series.cell_size)
    series.book_inventory = max(series.book_inventory + units, 0.0)
    return abs(new_cell - old_cell)


@compile_subroutine
def rescale_grid(series: Any, added_units: float, store: Any) -> None:
    """Double or halve the cell size until the grid just fits `added_units` more.

    The cell of the book inventory is mapped to its cell on the new grid.
    """
    if added_units != math.floor(added_units):
        series.min_cell_size = FRACTIONAL_CELL_SIZE
    max_units = series.max_cell * series.cell_size + added_units
    cell_count = ASSUMED_GRID_CELL_COUNT if series.is_delivery_assumed else GRID_CELL_COUNT
    new_cell_size = series.cell_size
    while max_units / new_cell_size > cell_count - 3:
        new_cell_size *= 2
    while new_cell_size > series.min_cell_size and max_units / new_cell_size < cell_count / 3:
        new_cell_size /= 2
    if new_cell_size == series.cell_size:
        return

    old_max_cell = move_to_scratch(series, store)
    book_cell = round_to_cell(series.book_inventory, series.cell_size)
    for cell in range(old_max_cell + 1):
        units = series.book_inventory + (cell - book_cell) * series.cell_size
        new_cell = round_to_cell(units, new_cell_size) if cell else 0
        series.max_cell = min(max(new_cell, 0), GRID_CELL_COUNT - 1)
        for state in range(HIDDEN_STATE_COUNT):
            series.probabilities[series.max_cell, state] += store.scratch[cell, state]
    series.cell_size = new_cell_size


@compile_subroutine
def move_to_scratch(series: Any, store: Any) -> int:
    """Move the probabilities to `store.scratch`, leaving zeros, and return their highest cell."""
    for cell in range(series.max_cell + 1):
        for state in range(HIDDEN_STATE_COUNT):
            store.scratch[cell, state] = series.probabilities[cell, state]
            series.probabilities[cell, state] = 0
    return int(series.max_cell)


@compile_subroutine
def add_uniform_delivery(
    series: Any, store: Any, state: int, scratch_max_cell: int, delivery: UniformDelivery
) -> None:
    """Convolve column `state` of `store.scratch` with `delivery`, and add it to the grid."""
    if not delivery.probability > 0:
        return
    width = delivery.max_cells - delivery.min_cells + 1
    density = delivery.probability / width
    window_sum = 0.0
    for cell in range(scratch_max_cell + width):
        window_sum += store.scratch[cell, state] if cell <= scratch_max_cell else 0.0
        window_sum -= store.scratch[cell - width, state] if cell >= width else 0.0
        target_cell = min(cell + delivery.min_cells, GRID_CELL_COUNT - 1)
        series.probabilities[target_cell, state] += density * max(window_sum, 0.0)


@compile_subroutine
def subtract_cells(series: Any, cell_count: int, likelihoods: CellLikelihoods) -> None:
    """Weight the cells below and above `cell_count`, then shift the grid down by that count.

    Probability that would fall below zero units accumulates in cell 0.
    """
    probabilities = series.probabilities
    for cell in range(series.max_cell + 1):
        if cell < cell_count:
            likelihood = likelihoods.below
        elif cell == cell_count:
            likelihood = 1.0
        else:
            likelihood = likelihoods.above
        for state in range(HIDDEN_STATE_COUNT):
            probability = probabilities[cell, state]
            probabilities[cell, state] = 0.0
            probabilities[max(cell - cell_count, 0), state] += probability * likelihood
    series.max_cell = max(series.max_cell - cell_count, 0)


@compile_subroutine
def clear_grid(series: Any) -> None:
    """Move all probability to zero units, keeping the total of each hidden state."""
    subtract_cells(series, GRID_CELL_COUNT, UNINFORMATIVE)


@compile_subroutine
def apply_shrinkage(series: Any, shrinkage_rate: float, total_loss_probability: float) -> None:
    """Remove a geometric number of cells, with a mean of `shrinkage_rate` × the inventory.

    With `total_loss_probability`, the entire inventory is lost instead.
    """
    probabilities = series.probabilities
    for cell in range(1, series.max_cell + 1):
        for state in range(HIDDEN_STATE_COUNT):
            probabilities[0, state] += probabilities[cell, state] * total_loss_probability
            probabilities[cell, state] *= 1 - total_loss_probability
    for cell in range(series.max_cell, 0, -1):
        loss_probability = shrinkage_rate * cell / (1 + shrinkage_rate * cell)
        for state in range(HIDDEN_STATE_COUNT):
            probabilities[cell - 1, state] += probabilities[cell, state] * loss_probability
            probabilities[cell, state] *= 1 - loss_probability


@compile_subroutine
def sum_state_probability(series: Any, state: int, first_cell: int, last_cell: int) -> float:
    """Return the probability of hidden `state` from `first_cell` to `last_cell`, inclusive."""
    total = 0.0
    for cell in range(max(first_cell, 0), min(last_cell, series.max_cell) + 1):
        total += series.probabilities[cell, state]
    return total


@compile_subroutine
def get_cell_probability(series: Any, cell: int, mismatch_probability: float) -> float:
    """Return the marginal probability of `cell`, given the store's `mismatch_probability`."""
    probabilities = series.probabilities
    if_matched = (
        probabilities[cell, DELIVERED]
        + probabilities[cell, DELIVERED + PAUSED_OFFSET]
        + probabilities[cell, LINE_MISSING]
        + probabilities[cell, LINE_MISSING + PAUSED_OFFSET]
    )
    if_mismatched = (
        probabilities[cell, DELIVERY_MISMATCH]
        + probabilities[cell, DELIVERY_MISMATCH + PAUSED_OFFSET]
    )
    return float(if_matched + mismatch_probability * (if_mismatched - if_matched))


class DeliveryLikelihoods(NamedTuple):
    """The likelihood of an observation if the delivery matched its record, and if it did not."""

    matched: float
    mismatched: float


@compile_subroutine
def normalize_grid(series: Any) -> DeliveryLikelihoods:
    """Rescale both conditional distributions to sum to 1, and return their previous sums."""
    matched = mismatched = 1e-200
    for cell in range(series.max_cell + 1):
        matched += get_cell_probability(series, cell, 0.0)
        mismatched += (
            series.probabilities[cell, DELIVERY_MISMATCH]
            + series.probabilities[cell, DELIVERY_MISMATCH + PAUSED_OFFSET]
        )
    for cell in range(series.max_cell + 1):
        for state in range(HIDDEN_STATE_COUNT):
            scale = 1 / matched if state < DELIVERY_MISMATCH else 1 / mismatched
            series.probabilities[cell, state] *= scale
    return DeliveryLikelihoods(matched, mismatched)


@compile_subroutine
def trim_and_update_median(series: Any, mismatch_probability: float) -> None:
    """Merge the negligible top cells downwards, and move the book inventory to the median."""
    probabilities = series.probabilities
    while (
        series.max_cell > 0
        and get_cell_probability(series, series.max_cell, mismatch_probability)
        < MIN_TAIL_PROBABILITY
    ):
        for state in range(HIDDEN_STATE_COUNT):
            probabilities[series.max_cell - 1, state] += probabilities[series.max_cell, state]
            probabilities[series.max_cell, state] = 0
        series.max_cell -= 1

    median_cell = 0
    cumulative_probability = get_cell_probability(series, 0, mismatch_probability)
    while cumulative_probability < 0.5 and median_cell < series.max_cell:
        median_cell += 1
        cumulative_probability += get_cell_probability(series, median_cell, mismatch_probability)

    book_cell = round_to_cell(series.book_inventory, series.cell_size)
    if median_cell == book_cell:
        return
    if median_cell == 0:
        series.book_inventory = 0.0
    else:
        series.book_inventory += (median_cell - book_cell) * series.cell_size
