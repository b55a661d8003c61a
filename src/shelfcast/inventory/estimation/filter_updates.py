"""The inventory filter's updates of one series: a delivery line, a count, sales and expiry.

An update that observes something multiplies the grid by its likelihood, and must be followed by
`normalize_and_update_store`. In this module, `series` is a record of `SERIES_STATE_DTYPE` and
`store` of `STORE_STATE_DTYPE`.
"""

import math
from typing import Any

from shelfcast.inventory.estimation import batch_ages, demand_smoothing, probability_grid
from shelfcast.inventory.estimation.filter_state import (
    LINE_ASSUMED,
    LINE_CONFIRMED,
    LINE_UNPLANNED,
    MISSING_LINE_INDEX,
    NO_DAY,
    NO_DELIVERY,
    SHORT_LINE_INDEX,
)
from shelfcast.inventory.estimation.probability_grid import (
    DELIVERED,
    DELIVERY_MISMATCH,
    GRID_CELL_COUNT,
    HIDDEN_STATE_COUNT,
    LINE_MISSING,
    PAUSED_OFFSET,
    CellLikelihoods,
    UniformDelivery,
    add_uniform_delivery,
    round_to_cell,
    sum_state_probability,
)
from shelfcast.runtime.jit import compile_subroutine

# The probability that a line is missing again after it was missing.
REPEAT_FAILURE_PROBABILITY = 0.7
# The probability per period that paused demand resumes.
DEMAND_RESUME_PROBABILITY = 0.08
# The likelihood of observing more stock than any record allows.
UNEXPLAINED_STOCK_LIKELIHOOD = 0.002
# The likelihood of reported waste that was not there, or of stock during a reported stockout.
MISREPORT_LIKELIHOOD = 0.02
# The likelihood of a count that is wrong by one cell.
MISCOUNT_LIKELIHOOD = 0.03
# The factor on the discrepancy rates of a delivery whose receipt was confirmed.
CONFIRMED_DISCREPANCY_FACTOR = 0.2
# The maximum relative error of an assumed delivery's quantity, in either direction.
ASSUMED_DELIVERY_ERROR = 0.3
# The exponent on each series' likelihood ratio. A store's series share its slow days, so their
# evidence about a delivery is not independent.
LIKELIHOOD_TEMPERING = 0.6
# The log odds of a mismatch are capped at this value, and no longer updated below its negative.
MAX_MISMATCH_LOG_ODDS = 20.0


@compile_subroutine
def normalize_and_update_store(store: Any, series: Any, store_day: Any) -> float:
    """Normalize the grid after an observation, and update the store's mismatch probability.

    Add the observation's log likelihood to `store_day`, and return its likelihood given that the
    delivery matched its record.
    """
    matched, mismatched = probability_grid.normalize_grid(series)
    likelihood = matched + store.mismatch_probability * (mismatched - matched)
    store_day.log_likelihood += math.log(likelihood + 1e-300)
    if store.mismatch_log_odds > -MAX_MISMATCH_LOG_ODDS:
        log_odds = store.mismatch_log_odds + LIKELIHOOD_TEMPERING * math.log(mismatched / matched)
        store.mismatch_log_odds = min(log_odds, MAX_MISMATCH_LOG_ODDS)
        store.mismatch_probability = 1 / (1 + math.exp(-store.mismatch_log_odds))
    return matched


@compile_subroutine
def sum_failure_probability(series: Any) -> float:
    """Return the probability that the latest line was missing, given that the delivery matched."""
    if_active = sum_state_probability(series, LINE_MISSING, 0, GRID_CELL_COUNT)
    if_paused = sum_state_probability(series, LINE_MISSING + PAUSED_OFFSET, 0, GRID_CELL_COUNT)
    return if_active + if_paused


@compile_subroutine
def sum_pause_probability(series: Any, mismatch_probability: float) -> float:
    """Return the probability that demand is paused, given the store's `mismatch_probability`."""
    total = 0.0
    for state in range(PAUSED_OFFSET, HIDDEN_STATE_COUNT, 2):
        weight = mismatch_probability if state > DELIVERY_MISMATCH else 1 - mismatch_probability
        total += weight * sum_state_probability(series, state, 0, GRID_CELL_COUNT)
    return total


@compile_subroutine
def resolve_pending_delivery(series: Any, mismatch_probability: float) -> None:
    """Remove the latest delivery's batches if it more likely than not never arrived."""
    if series.is_unplanned:
        absence_probability = 1 - mismatch_probability
    else:
        failure_probability = (1 - mismatch_probability) * sum_failure_probability(series)
        absence_probability = mismatch_probability + failure_probability
    if absence_probability > 0.5:
        batch_ages.clear_delivery_batches(series, series.pending_delivery_day)
    series.pending_delivery_day = NO_DAY


@compile_subroutine
def receive_delivery_line(series: Any, line_status: int, units: float, store: Any) -> None:
    """Marginalize the previous delivery's hidden states, and add a line of `units`.

    The caller must have rescaled the grid to fit `units`.
    """
    if line_status == LINE_UNPLANNED:
        cell_count = round_to_cell(units, series.cell_size)
    else:
        cell_count = probability_grid.adjust_book_inventory(series, units)
    is_estimated = line_status >= LINE_ASSUMED
    error_cells = int(cell_count * ASSUMED_DELIVERY_ERROR) if is_estimated else 0

    if is_estimated or not cell_count:
        discrepancy_factor = 0.0
    elif line_status == LINE_CONFIRMED:
        discrepancy_factor = CONFIRMED_DISCREPANCY_FACTOR
    else:
        discrepancy_factor = 1.0
    short_probability = discrepancy_factor * store.discrepancy_rates[SHORT_LINE_INDEX]
    missing_probability = discrepancy_factor * store.discrepancy_rates[MISSING_LINE_INDEX]
    # Without a line, nothing shows that a run of missing lines has ended.
    repeat_probability = REPEAT_FAILURE_PROBABILITY * (discrepancy_factor if cell_count else 1.0)
    _apply_line_transition(series, store, missing_probability, repeat_probability)

    matched_cells = 0 if line_status == LINE_UNPLANNED else cell_count
    matched_error = min(error_cells, matched_cells)
    mismatched_cells = cell_count if is_estimated else 0
    full_line = UniformDelivery(
        matched_cells - matched_error, matched_cells + matched_error, 1.0 - short_probability
    )
    short_line = UniformDelivery(0, cell_count - 1, short_probability)
    mismatched_line = UniformDelivery(
        mismatched_cells - error_cells, mismatched_cells + error_cells, 1.0
    )
    max_cell = series.max_cell
    for offset in range(PAUSED_OFFSET + 1):
        add_uniform_delivery(series, store, DELIVERED + offset, max_cell, full_line)
        add_uniform_delivery(series, store, DELIVERED + offset, max_cell, short_line)
        add_uniform_delivery(series, store, DELIVERY_MISMATCH + offset, max_cell, mismatched_line)
    series.max_cell = min(max_cell + cell_count + error_cells, GRID_CELL_COUNT - 1)

    series.is_unplanned = line_status == LINE_UNPLANNED
    if line_status != NO_DELIVERY:
        series.is_delivery_assumed = line_status == LINE_ASSUMED


@compile_subroutine
def _apply_line_transition(
    series: Any, store: Any, missing_probability: float, repeat_probability: float
) -> None:
    """Move from the previous delivery's hidden states to those of the next one.

    The `LINE_MISSING` states receive no units, and stay in the grid. The others are moved to
    `store.scratch`, from which the caller convolves them with the line's quantity.
    """
    probabilities, scratch = series.probabilities, store.scratch
    mismatch_probability = store.mismatch_probability
    for cell in range(series.max_cell + 1):
        for offset in range(PAUSED_OFFSET + 1):
            was_supplied = probabilities[cell, DELIVERED + offset] * (1 - mismatch_probability)
            was_supplied += probabilities[cell, DELIVERY_MISMATCH + offset] * mismatch_probability
            was_missing = probabilities[cell, LINE_MISSING + offset] * (1 - mismatch_probability)

            stays_supplied = was_supplied * (1 - missing_probability)
            recovers = was_missing * (1 - repeat_probability)
            scratch[cell, DELIVERED + offset] = stays_supplied + recovers
            scratch[cell, DELIVERY_MISMATCH + offset] = was_supplied + was_missing
            probabilities[cell, LINE_MISSING + offset] = (
                was_supplied * missing_probability + was_missing * repeat_probability
            )
            probabilities[cell, DELIVERED + offset] = 0
            probabilities[cell, DELIVERY_MISMATCH + offset] = 0


@compile_subroutine
def add_certain_units(series: Any, units: float, store: Any) -> None:
    """Add `units` in every hidden state. The caller must have rescaled the grid to fit them."""
    max_cell = probability_grid.move_to_scratch(series, store)
    cell_count = probability_grid.adjust_book_inventory(series, units)
    delivery = UniformDelivery(cell_count, cell_count, 1.0)
    for state in range(HIDDEN_STATE_COUNT):
        add_uniform_delivery(series, store, state, max_cell, delivery)
    series.max_cell = min(max_cell + cell_count, GRID_CELL_COUNT - 1)


@compile_subroutine
def update_with_count(series: Any, counted_units: float) -> None:
    """Weight each hidden state by the likelihood of `counted_units`, then clear the inventory."""
    counted_cell = round_to_cell(counted_units, series.cell_size)
    for cell in range(series.max_cell + 1):
        likelihood = UNEXPLAINED_STOCK_LIKELIHOOD
        if cell == counted_cell:
            likelihood += 1.0
        elif abs(cell - counted_cell) == 1:
            likelihood += MISCOUNT_LIKELIHOOD
        for state in range(HIDDEN_STATE_COUNT):
            series.probabilities[cell, state] *= likelihood
    probability_grid.clear_grid(series)
    series.book_inventory = 0.0
    series.is_delivery_assumed = False


@compile_subroutine
def apply_pause_transition(series: Any, pause_rate: float) -> None:
    """Advance the Markov chain between active and paused demand by one period."""
    probabilities = series.probabilities
    for cell in range(series.max_cell + 1):
        for state in range(0, HIDDEN_STATE_COUNT, 2):
            net_flow = (
                probabilities[cell, state] * pause_rate
                - probabilities[cell, state + PAUSED_OFFSET] * DEMAND_RESUME_PROBABILITY
            )
            probabilities[cell, state] -= net_flow
            probabilities[cell, state + PAUSED_OFFSET] += net_flow


@compile_subroutine
def update_with_sales(
    series: Any, sales: float, hazard: float, max_remaining_units: float
) -> float:
    """Weight the grid by the likelihood of `sales`, and subtract them.

    `hazard` is P(demand = `sales` | demand ≥ `sales`). Return the likelihood that more was sold
    than the records allow. In that case, the remaining inventory has a triangular distribution
    from 0 to `max_remaining_units`.
    """
    probabilities = series.probabilities
    sold_cells = probability_grid.adjust_book_inventory(series, -sales)
    for cell in range(series.max_cell + 1):
        likelihood = hazard if cell > sold_cells or series.is_delivery_assumed else 1.0
        for state in range(0, HIDDEN_STATE_COUNT, 2):
            probabilities[cell, state] *= likelihood
            if sales != 0:
                probabilities[cell, state + PAUSED_OFFSET] = 0.0

    delivered_shortage = sum_state_probability(series, DELIVERED, 0, sold_cells - 1)
    missing_shortage = sum_state_probability(series, LINE_MISSING, 0, sold_cells - 1)
    mismatch_shortage = sum_state_probability(series, DELIVERY_MISMATCH, 0, sold_cells - 1)
    shortage_likelihood = 1.0 if series.is_delivery_assumed else 0.0
    probability_grid.subtract_cells(series, sold_cells, CellLikelihoods(shortage_likelihood, 1.0))
    if not sold_cells or series.is_delivery_assumed:
        return 0.0

    max_cell = min(round_to_cell(max_remaining_units, series.cell_size), GRID_CELL_COUNT - 1)
    normalizer = (max_cell + 1) * (max_cell + 2)
    for cell in range(max_cell + 1):
        density = UNEXPLAINED_STOCK_LIKELIHOOD * 2 * (max_cell + 1 - cell) / normalizer
        probabilities[cell, DELIVERED] += delivered_shortage * density
        probabilities[cell, LINE_MISSING] += missing_shortage * density
        probabilities[cell, DELIVERY_MISMATCH] += mismatch_shortage * density
    series.max_cell = max(series.max_cell, max_cell)
    return (delivered_shortage + missing_shortage) * UNEXPLAINED_STOCK_LIKELIHOOD


@compile_subroutine
def discard_expired_units(series: Any, day: int, mismatch_probability: float) -> float:
    """Remove the units whose last selling day is `day`, and return their expected number."""
    if not series.batch_count or series.batch_expiry_days[0] > day:
        return 0.0
    unexpired_units = batch_ages.sum_batch_units(series, day, NO_DAY)
    units_without_line = batch_ages.sum_batch_units(series, day, series.pending_delivery_day)
    probabilities = series.probabilities
    expected_waste = 0.0
    for state in range(HIDDEN_STATE_COUNT):
        is_line_absent = state < DELIVERY_MISMATCH if series.is_unplanned else state >= LINE_MISSING
        max_units = units_without_line if is_line_absent else unexpired_units
        max_cell = round_to_cell(max_units, series.cell_size)
        weight = series.cell_size * (
            mismatch_probability if state >= DELIVERY_MISMATCH else 1 - mismatch_probability
        )
        for cell in range(max_cell + 1, series.max_cell + 1):
            expected_waste += weight * probabilities[cell, state] * (cell - max_cell)
            probabilities[max_cell, state] += probabilities[cell, state]
            probabilities[cell, state] = 0
    series.book_inventory = min(series.book_inventory, unexpired_units)
    series.max_cell = min(series.max_cell, round_to_cell(unexpired_units, series.cell_size))
    batch_ages.drop_expired_batches(series, day)
    return expected_waste


@compile_subroutine
def estimate_assumed_delivery(
    series: Any, day: int, cycle_length: int, cover_periods: int
) -> float:
    """Return the units of a delivery without a record on `day`, by an order-up-to policy.

    The order-up-to level is the mean demand over `cover_periods` plus a safety stock.
    """
    mean_demand = 0.0
    for offset in range(cover_periods):
        factor = demand_smoothing.get_weekday_factor(series, (day + offset) % cycle_length)
        mean_demand += demand_smoothing.get_demand_level(series) * factor
    demand_std = math.sqrt(mean_demand * demand_smoothing.get_dispersion_index(series))
    units = mean_demand + series.safety_factor * demand_std - series.book_inventory
    return max(round_to_cell(units, series.min_cell_size), 0) * float(series.min_cell_size)
