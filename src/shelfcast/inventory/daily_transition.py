"""Compiled kernels for one day of a perishable inventory: receive, sell and discard.

Ordering, replays and schedules all issue units through `serve_demand`, so they agree on when
food sells and expires. Demand has three segments. LIFO demand takes the freshest unit, FIFO
demand takes the oldest, and markdown-induced demand takes only units that are marked down.
"""

from typing import Any, NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.runtime.jit import compile_kernel, compile_subroutine

# Quantities up to this are rounding errors, and count as zero.
QUANTITY_EPSILON = 1e-6
# Above this count, binomial and Poisson quantiles use a normal approximation.
MAX_EXACT_QUANTILE_COUNT = 40
# The logit of a probability, times this factor, approximates its standard normal quantile.
LOGIT_TO_NORMAL_FACTOR = 0.55


class BatchArrays(NamedTuple):
    """The batches of many series. The first `batch_counts` of each row are sorted by expiry."""

    units: Floats  # [series, batch]
    arrival_period: Ints  # [series, batch]
    expiry_period: Ints  # [series, batch]: the last selling period.
    batch_counts: Ints  # [series]


class ScenarioInventory(NamedTuple):
    """The batches of one series in each demand scenario, sorted by expiry."""

    units: Floats  # [batch, scenario]
    arrival_day: Ints  # [batch]
    expiry_day: Ints  # [batch]


class DemandSegments(NamedTuple):
    """One day's demand for one series. Each field is [scenario], in units."""

    lifo: Floats
    fifo: Floats
    induced: Floats


class DailyDemand(NamedTuple):
    """One day's demand for many series. Each field is [series].

    `induced` and `max_markdown_expiry` are empty on a day without markdowns.
    """

    regular: Floats
    lifo_fraction: Floats
    uniform_variate: Floats  # Determines how much of the regular demand is LIFO.
    induced: Floats
    max_markdown_expiry: Ints  # Batches that expire by this period are marked down.


class FlowArrays(NamedTuple):
    """The output of `simulate_day_kernel`. Each field is [series], in units."""

    delivered: Floats
    sold: Floats  # To regular demand.
    wasted: Floats
    on_hand: Floats
    sold_at_markdown: Floats
    induced_sales: Floats


# Inlining lets Numba omit the reference counting of the arrays, which costs more than one
# scenario's sales do.
@compile_subroutine(forceinline=True)
def serve_demand(
    units: Floats, arrival_day: Ints, expiry_day: Ints, day: int, demand: Floats, is_lifo: bool
) -> None:
    """Subtract the sales of `day` from `units` [batch, scenario] and from `demand` [scenario].

    `arrival_day` and `expiry_day` are [batch], sorted by expiry. The oldest batch sells first, or
    the freshest if `is_lifo`. On return, `demand` holds the unmet demand.
    """
    batch_count = len(arrival_day)
    for step in range(batch_count):
        batch = batch_count - 1 - step if is_lifo else step
        if arrival_day[batch] <= day <= expiry_day[batch]:
            for scenario in range(len(demand)):
                sold = min(units[batch, scenario], demand[scenario])
                units[batch, scenario] -= sold
                demand[scenario] -= sold


@compile_subroutine
def sample_lifo_demand(demand: float, lifo_fraction: float, uniform_variate: float) -> float:
    """Return the quantile of Binomial(`demand`, `lifo_fraction`) at `uniform_variate`.

    Use a normal approximation if `demand` is large, and the mean if it is not an integer.
    """
    if lifo_fraction >= 1 or demand != int(demand):
        return demand * lifo_fraction
    if demand > MAX_EXACT_QUANTILE_COUNT:
        normal_score = LOGIT_TO_NORMAL_FACTOR * np.log(uniform_variate / (1 - uniform_variate))
        deviation = normal_score * np.sqrt(demand * lifo_fraction * (1 - lifo_fraction))
        return min(max(np.rint(demand * lifo_fraction + deviation), 0.0), demand)
    count, probability = 0.0, (1 - lifo_fraction) ** demand
    while uniform_variate > probability and count < demand:
        uniform_variate -= probability
        probability *= (demand - count) / (count + 1) * lifo_fraction / (1 - lifo_fraction)
        count += 1
    return count


@compile_subroutine
def compute_poisson_quantile(mean: float, uniform_variate: float) -> float:
    """Return the quantile of Poisson(`mean`) at `uniform_variate`, approximate for a large mean."""
    if mean > MAX_EXACT_QUANTILE_COUNT:
        normal_score = LOGIT_TO_NORMAL_FACTOR * np.log(uniform_variate / (1 - uniform_variate))
        return max(np.rint(mean + normal_score * np.sqrt(mean)), 0.0)
    count, probability = 0.0, np.exp(-mean)
    while uniform_variate > probability > 0:
        uniform_variate -= probability
        count += 1
        probability *= mean / count
    return count


@compile_subroutine
def compute_markdown_lifo_fraction(lifo_fraction: Any, switch_rate: Any, depth: Any) -> Any:
    """Return the fraction of demand that stays LIFO when older units are marked down by `depth`.

    The markdown moves `switch_rate` × `depth` of the `lifo_fraction` to the older units. Each
    argument is a scalar or an array.
    """
    return lifo_fraction * np.maximum(1 - switch_rate * depth, 0.0)


@compile_subroutine(forceinline=True)
def serve_demand_segments(
    inventory: ScenarioInventory, day: int, demand: DemandSegments, markdown_batch_count: int
) -> None:
    """Serve the LIFO, then the FIFO, then the induced `demand` of `day` from `inventory`.

    Induced demand takes only from the first `markdown_batch_count` batches. On return, `demand`
    holds the unmet demand.
    """
    units, arrival_day, expiry_day = inventory
    serve_demand(units, arrival_day, expiry_day, day, demand.lifo, True)
    serve_demand(units, arrival_day, expiry_day, day, demand.fifo, False)
    serve_demand(units, arrival_day[:markdown_batch_count], expiry_day, day, demand.induced, False)


@compile_kernel
def simulate_day_kernel(
    inventory: BatchArrays,
    day: int,
    demand: DailyDemand,
    flows: FlowArrays,
    remaining_units: Floats,
    segments: DemandSegments,
) -> None:
    """Advance `inventory` through `day`, and add the day's movements to the zeroed `flows`.

    `remaining_units` [batch, 1] and `segments`, whose fields have length 1, are scratch space.
    """
    has_markdowns = len(demand.max_markdown_expiry) > 0
    for series in range(len(inventory.batch_counts)):
        batch_count = inventory.batch_counts[series]
        arrival_day = inventory.arrival_period[series, :batch_count]
        expiry_day = inventory.expiry_period[series, :batch_count]
        markdown_batch_count = 0
        for batch in range(batch_count):
            remaining_units[batch, 0] = inventory.units[series, batch]
            if arrival_day[batch] == day:
                flows.delivered[series] += inventory.units[series, batch]
            if has_markdowns and expiry_day[batch] <= demand.max_markdown_expiry[series]:
                markdown_batch_count += 1

        regular_demand, lifo_fraction = demand.regular[series], demand.lifo_fraction[series]
        segments.lifo[0] = 0.0
        if lifo_fraction > 0:
            uniform_variate = demand.uniform_variate[series]
            segments.lifo[0] = sample_lifo_demand(regular_demand, lifo_fraction, uniform_variate)
        segments.fifo[0] = regular_demand - segments.lifo[0]
        segments.induced[0] = demand.induced[series] if markdown_batch_count else 0.0
        if batch_count and regular_demand + segments.induced[0] > 0:
            batches = ScenarioInventory(remaining_units, arrival_day, expiry_day)
            serve_demand_segments(batches, day, segments, markdown_batch_count)
            flows.sold[series] = max(regular_demand - (segments.lifo[0] + segments.fifo[0]), 0.0)
        if markdown_batch_count:
            flows.induced_sales[series] = demand.induced[series] - segments.induced[0]

        # Discard the expired batches, and move the others to the front of the row.
        kept_count = 0
        for batch in range(batch_count):
            units, has_arrived = remaining_units[batch, 0], arrival_day[batch] <= day
            if batch < markdown_batch_count:
                flows.sold_at_markdown[series] += inventory.units[series, batch] - units
            if has_arrived and expiry_day[batch] <= day:
                flows.wasted[series] += units
            elif units > QUANTITY_EPSILON:
                if has_arrived:
                    flows.on_hand[series] += units
                inventory.units[series, kept_count] = units
                arrival_day[kept_count] = arrival_day[batch]
                expiry_day[kept_count] = expiry_day[batch]
                kept_count += 1
        inventory.batch_counts[series] = kept_count


@compile_kernel
def insert_batches(inventory: BatchArrays, batches: Any) -> None:
    """Insert the `InventoryBatches` in `batches` into `inventory`, in order of expiry.

    The rows of `inventory` must have room for them.
    """
    units, arrival_period, expiry_period, batch_counts = inventory
    for batch in range(len(batches.series_index)):
        series = batches.series_index[batch]
        position = batch_counts[series]
        while position and expiry_period[series, position - 1] > batches.expiry_period[batch]:
            units[series, position] = units[series, position - 1]
            arrival_period[series, position] = arrival_period[series, position - 1]
            expiry_period[series, position] = expiry_period[series, position - 1]
            position -= 1
        units[series, position] = batches.units[batch]
        arrival_period[series, position] = batches.arrival_period[batch]
        expiry_period[series, position] = batches.expiry_period[batch]
        batch_counts[series] += 1
