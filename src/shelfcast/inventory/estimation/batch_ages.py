"""The age profile of one series' inventory, as a list of batches in order of expiry.

Whatever the true number of units on hand, they are taken to be the freshest units of these
batches. That is exact under FIFO issuing. Units beyond the batches' total have the oldest batch's
age. In this module, `series` is a record of `SERIES_STATE_DTYPE`.
"""

from typing import Any

from shelfcast.inventory.daily_transition import QUANTITY_EPSILON, serve_demand
from shelfcast.runtime.jit import compile_subroutine

# Beyond this number of batches, the two oldest are merged.
MAX_TRACKED_BATCHES = 24
# The arrival day of a batch that came with no delivery, such as a counted one.
UNKNOWN_ARRIVAL_DAY = -1

# The axes of length 1 are the single sample path that `serve_demand` is called with.
BATCH_AGE_FIELDS = [
    ("batch_count", "i8"),
    ("batch_units", "f8", (MAX_TRACKED_BATCHES, 1)),
    ("batch_arrival_days", "i8", MAX_TRACKED_BATCHES),
    ("batch_expiry_days", "i8", MAX_TRACKED_BATCHES),
    ("unmet_demand", "f8", 1),
]


@compile_subroutine
def _drop_oldest_batch(series: Any) -> None:
    series.batch_count -= 1
    for batch in range(series.batch_count):
        series.batch_units[batch, 0] = series.batch_units[batch + 1, 0]
        series.batch_arrival_days[batch] = series.batch_arrival_days[batch + 1]
        series.batch_expiry_days[batch] = series.batch_expiry_days[batch + 1]


@compile_subroutine
def insert_batch(series: Any, units: float, arrival_day: int, expiry_day: int) -> None:
    """Insert a batch of `units` after all batches that expire by `expiry_day`."""
    if series.batch_count == MAX_TRACKED_BATCHES:
        series.batch_units[1, 0] += series.batch_units[0, 0]
        _drop_oldest_batch(series)
    index = series.batch_count
    while index and series.batch_expiry_days[index - 1] > expiry_day:
        series.batch_units[index, 0] = series.batch_units[index - 1, 0]
        series.batch_arrival_days[index] = series.batch_arrival_days[index - 1]
        series.batch_expiry_days[index] = series.batch_expiry_days[index - 1]
        index -= 1
    series.batch_units[index, 0] = units
    series.batch_arrival_days[index] = arrival_day
    series.batch_expiry_days[index] = expiry_day
    series.batch_count += 1


@compile_subroutine
def sum_batch_units(series: Any, day: int, excluded_arrival_day: int) -> float:
    """Return the units that expire after `day` and did not arrive on `excluded_arrival_day`."""
    units = 0.0
    for batch in range(series.batch_count):
        if (
            series.batch_expiry_days[batch] > day
            and series.batch_arrival_days[batch] != excluded_arrival_day
        ):
            units += series.batch_units[batch, 0]
    return units


@compile_subroutine
def remove_batch_units(series: Any, units: float, day: int, is_lifo: bool) -> None:
    """Remove `units` that are sellable on `day`: the freshest if `is_lifo`, else the oldest."""
    series.unmet_demand[0] = units
    serve_demand(
        series.batch_units,
        series.batch_arrival_days[: series.batch_count],
        series.batch_expiry_days,
        day,
        series.unmet_demand,
        is_lifo,
    )
    while series.batch_count > 1 and series.batch_units[0, 0] <= QUANTITY_EPSILON:
        _drop_oldest_batch(series)


@compile_subroutine
def clear_delivery_batches(series: Any, arrival_day: int) -> None:
    """Set the batches that were due on `arrival_day` to zero units."""
    for batch in range(series.batch_count):
        if series.batch_arrival_days[batch] == arrival_day:
            series.batch_units[batch, 0] = 0


@compile_subroutine
def reconcile_batch_total(series: Any, units: float, day: int, default_expiry_day: int) -> None:
    """Adjust the oldest batches so that those sellable on `day` sum to `units`.

    If there is no batch, a new one expires on `default_expiry_day`.
    """
    # No batch has arrived on the next day, so none is excluded.
    surplus = units - sum_batch_units(series, day - 1, day + 1)
    remove_batch_units(series, max(-surplus, 0.0), day, False)
    if surplus > QUANTITY_EPSILON and series.batch_count:
        series.batch_units[0, 0] += surplus
    elif surplus > QUANTITY_EPSILON:
        insert_batch(series, surplus, UNKNOWN_ARRIVAL_DAY, default_expiry_day)


@compile_subroutine
def drop_expired_batches(series: Any, day: int) -> None:
    """Drop the batches whose last selling day is `day` or earlier."""
    while series.batch_count and series.batch_expiry_days[0] <= day:
        _drop_oldest_batch(series)


@compile_subroutine
def find_unit_expiry(series: Any, fresher_units: float) -> int:
    """Return the expiry day of the unit that comes after the `fresher_units` freshest ones."""
    for batch in range(series.batch_count - 1, 0, -1):
        fresher_units -= series.batch_units[batch, 0]
        if fresher_units < 0:
            return int(series.batch_expiry_days[batch])
    return int(series.batch_expiry_days[0])


@compile_subroutine
def estimate_default_expiry(day: int, fresh_expiry_day: int) -> int:
    """Return the expiry day of stock of unknown age: halfway from `day` to `fresh_expiry_day`."""
    return int(day + max(fresh_expiry_day - day - 1, 0) // 2)
