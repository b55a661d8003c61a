"""The inventory filter's step for a store's delivery. `filter_state` defines the records."""

import math
from typing import Any

import numpy as np

from shelfcast.inventory.estimation import batch_ages, filter_updates, probability_grid
from shelfcast.inventory.estimation.filter_state import (
    LINE_ASSUMED,
    LINE_CONFIRMED,
    LINE_UNPLANNED,
    LOST_DELIVERY_INDEX,
    NO_DAY,
    NO_DELIVERY,
    DayRecords,
)
from shelfcast.inventory.estimation.filter_updates import CONFIRMED_DISCREPANCY_FACTOR
from shelfcast.runtime.jit import compile_subroutine

# The additional probability that a delivery is lost after a lost one.
REPEAT_LOSS_PROBABILITY = 0.4
# The probability that somebody ordered manually on an order date without a plan.
MANUAL_ORDER_PROBABILITY = 0.2
# From this probability of paused demand on, an unrecorded delivery is assumed to omit the series.
MAX_REORDER_PAUSE_PROBABILITY = 0.9


@compile_subroutine
def receive_delivery(store: Any, series_states: np.ndarray, records: DayRecords) -> bool:
    """Add the day's delivery to all of `series_states`, and return False if there is none."""
    day, series_days = records.day, records.series_days
    has_delivery = False
    mismatch_prior = 0.0
    for index in range(len(series_states)):
        series, series_day = series_states[index], series_days[index]
        if series_day.line_status != NO_DELIVERY and day >= series.start_day:
            has_delivery = True
            mismatch_prior = max(mismatch_prior, _compute_mismatch_prior(store, series, series_day))
    if not has_delivery:
        return False

    for index in range(len(series_states)):
        _receive_line(store, series_states[index], series_days[index], day)
    store.mismatch_probability = mismatch_prior
    store.mismatch_log_odds = math.log(mismatch_prior / (1 - mismatch_prior) + 1e-300)
    return True


@compile_subroutine
def _compute_mismatch_prior(store: Any, series: Any, series_day: Any) -> float:
    """Return the prior probability of a delivery mismatch that one line implies."""
    if series_day.line_status == LINE_UNPLANNED:
        return MANUAL_ORDER_PROBABILITY
    if series_day.line_status == LINE_ASSUMED or not series_day.delivery_units > 0:
        return 0.0
    loss_probability = store.discrepancy_rates[LOST_DELIVERY_INDEX]
    if not series.is_unplanned:
        loss_probability += REPEAT_LOSS_PROBABILITY * store.mismatch_probability
    if series_day.line_status == LINE_CONFIRMED:
        loss_probability *= CONFIRMED_DISCREPANCY_FACTOR
    return loss_probability


@compile_subroutine
def _receive_line(store: Any, series: Any, series_day: Any, day: int) -> None:
    """Resolve the series' previous delivery, and add its line of this one, if it has any."""
    line_status = series_day.line_status
    units = float(series_day.delivery_units) if line_status != NO_DELIVERY else 0.0
    is_idle = not (units or series.max_cell or series.pending_delivery_day != NO_DAY)
    if day < series.start_day or is_idle:
        if line_status != NO_DELIVERY:
            series.is_delivery_assumed = False
        return

    filter_updates.resolve_pending_delivery(series, store.mismatch_probability)
    if line_status == LINE_ASSUMED and series.is_delivery_assumed:
        # Whoever placed this order saw the true inventory, so it offsets the error of the previous
        # assumed delivery. The distribution therefore collapses to the book inventory.
        book_inventory = series.book_inventory
        series.book_inventory = 0.0
        probability_grid.clear_grid(series)
        filter_updates.add_certain_units(series, book_inventory, store)

    max_units = units
    if line_status >= LINE_ASSUMED:
        cover_periods = int(units)
        units = filter_updates.estimate_assumed_delivery(
            series, day, store.cycle_length, cover_periods
        )
        pause_probability = filter_updates.sum_pause_probability(series, store.mismatch_probability)
        if pause_probability >= MAX_REORDER_PAUSE_PROBABILITY:
            units = 0.0
        max_units = 2 * units
    probability_grid.rescale_grid(series, max_units, store)
    filter_updates.receive_delivery_line(series, int(line_status), units, store)
    if units > 0:
        batch_ages.insert_batch(series, units, day, int(series_day.expiry_day))
        series.pending_delivery_day = day
