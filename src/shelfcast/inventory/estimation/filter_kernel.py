"""The compiled main loop of the inventory filter, a discrete Bayes filter over one store's days.

The outputs for a day use no later day, except that the mismatch probability of a delivery is
revised until the next one arrives. `filter_state` defines the records.
"""

import math
from typing import Any

import numpy as np

from shelfcast.inventory.estimation import (
    batch_ages,
    demand_smoothing,
    filter_updates,
    probability_grid,
)
from shelfcast.inventory.estimation.batch_ages import UNKNOWN_ARRIVAL_DAY, estimate_default_expiry
from shelfcast.inventory.estimation.filter_deliveries import receive_delivery
from shelfcast.inventory.estimation.filter_events import apply_events
from shelfcast.inventory.estimation.filter_sales import process_sales
from shelfcast.inventory.estimation.filter_state import (
    EVENT_COUNT_AFTER,
    EVENT_COUNT_BEFORE,
    EVENT_COUNT_CLOSING,
    DayRecords,
)
from shelfcast.runtime.jit import compile_kernel, compile_subroutine


@compile_kernel(error_model="numpy")
def run_store_filter(
    store: Any,
    series_states: np.ndarray,
    store_days: np.ndarray,
    series_days: np.ndarray,
    events: np.ndarray,
) -> None:
    """Run the filter over all days, updating every argument in place.

    `series_states` is [series], `store_days` is [day] and `series_days` is [day, series]. `events`
    is sorted by day and kind. The last day is the planning date, whose sales are not known yet.
    """
    last_day = len(store_days) - 1
    delivery_day = 0
    event_index = 0
    for day in range(last_day + 1):
        records = DayRecords(day, store_days[day], series_days[day])
        # Each of the day's three phases ends with the events up to one kind of count.
        for count_kind in (EVENT_COUNT_BEFORE, EVENT_COUNT_AFTER, EVENT_COUNT_CLOSING):
            if count_kind == EVENT_COUNT_AFTER and receive_delivery(store, series_states, records):
                delivery_day = day
            if count_kind == EVENT_COUNT_CLOSING and day < last_day:
                process_sales(store, series_states, records)
            event_index = apply_events(
                store, series_states, records, events, event_index, count_kind
            )
            store_days[delivery_day].mismatch_probability = store.mismatch_probability

        for index in range(len(series_states)):
            if day < last_day:
                _close_day(store, series_states[index], series_days[day, index], day)
            else:
                _finalize_series(store, series_states[index], series_days[day, index], day)


@compile_subroutine
def _close_day(store: Any, series: Any, series_day: Any, day: int) -> None:
    """Discard the expired units, and record the day's waste and closing inventory."""
    series.unreported_expired_units = 0.0
    if not series.max_cell and not series.batch_count:
        return
    if not series.batch_count:
        units = series.max_cell * series.cell_size
        expiry_day = estimate_default_expiry(day, series_day.expiry_day)
        batch_ages.insert_batch(series, units, UNKNOWN_ARRIVAL_DAY, expiry_day)
    series.unreported_expired_units = filter_updates.discard_expired_units(
        series, day, store.mismatch_probability
    )
    probability_grid.trim_and_update_median(series, store.mismatch_probability)
    series_day.wasted_units += series.unreported_expired_units
    series_day.on_hand = series.book_inventory

    # Drop the oldest units that cannot be on hand in any hidden state.
    rounding_cells = 0.5 if series.cell_size > series.min_cell_size else 0.0
    max_units = (series.max_cell + rounding_cells) * series.cell_size
    batch_total = batch_ages.sum_batch_units(series, day, series.pending_delivery_day)
    if batch_total > max_units:
        batch_ages.remove_batch_units(series, batch_total - max_units, day, False)


@compile_subroutine
def _finalize_series(store: Any, series: Any, series_day: Any, day: int) -> None:
    """Reduce the batches to the median inventory, and fill the output fields of `series`."""
    mismatch_probability = store.mismatch_probability
    probability_grid.trim_and_update_median(series, mismatch_probability)
    filter_updates.resolve_pending_delivery(series, mismatch_probability)
    default_expiry_day = estimate_default_expiry(day, series_day.expiry_day)
    batch_ages.reconcile_batch_total(series, series.book_inventory, day, default_expiry_day)

    book_cell = probability_grid.round_to_cell(series.book_inventory, series.cell_size)
    mean_squared_error = 0.0
    for cell in range(series.max_cell + 1):
        error = (cell - book_cell) * series.cell_size
        probability = probability_grid.get_cell_probability(series, cell, mismatch_probability)
        mean_squared_error += probability * error * error
    series.on_hand_std = math.sqrt(max(mean_squared_error, 0.0))

    series.pause_probability = filter_updates.sum_pause_probability(series, mismatch_probability)
    failure_probability = filter_updates.sum_failure_probability(series)
    series.failure_probability = (1 - mismatch_probability) * failure_probability
    series.demand_level = demand_smoothing.get_demand_level(series)
    demand = demand_smoothing.compute_demand_moments(series, day % store.cycle_length)
    series.demand_variance = demand.variance
