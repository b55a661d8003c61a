"""The inventory filter's step for reported events: counts, transfers, waste and discards.

`filter_state` defines the records.
"""

from typing import Any

import numpy as np

from shelfcast.inventory.estimation import batch_ages, filter_updates, probability_grid
from shelfcast.inventory.estimation.batch_ages import UNKNOWN_ARRIVAL_DAY, estimate_default_expiry
from shelfcast.inventory.estimation.filter_state import (
    EVENT_ADD_STOCK,
    EVENT_COUNT_CLOSING,
    EVENT_DATED_BATCH,
    EVENT_DISCARD,
    EVENT_TRANSFER_OUT,
    EVENT_WASTE,
    NO_DAY,
    DayRecords,
)
from shelfcast.inventory.estimation.filter_updates import MISREPORT_LIKELIHOOD
from shelfcast.inventory.estimation.probability_grid import CellLikelihoods
from shelfcast.runtime.jit import compile_subroutine


@compile_subroutine
def apply_events(
    store: Any,
    series_states: np.ndarray,
    records: DayRecords,
    events: np.ndarray,
    event_index: int,
    max_kind: int,
) -> int:
    """Apply the day's `events` from `event_index` on, up to and including the kind `max_kind`.

    Return the index of the first event that was not applied.
    """
    day, store_day, series_days = records
    while event_index < len(events):
        event = events[event_index]
        if event.day != day or event.kind > max_kind:
            break
        event_index += 1
        series, series_day = series_states[event.series_index], series_days[event.series_index]
        if event.kind == EVENT_TRANSFER_OUT or event.kind == EVENT_WASTE:
            _apply_removal(store, series, store_day, series_day, event)
            continue

        if event.kind == EVENT_ADD_STOCK:
            _insert_added_batch(series, series_day, event)
        else:
            _apply_count(store, series, store_day, series_day, event)
        probability_grid.rescale_grid(series, event.units, store)
        filter_updates.add_certain_units(series, event.units, store)
        while event_index < len(events) and events[event_index].kind == EVENT_DATED_BATCH:
            batch = events[event_index]
            batch_ages.insert_batch(series, batch.units, UNKNOWN_ARRIVAL_DAY, batch.expiry_day)
            event_index += 1
    return event_index


@compile_subroutine
def _apply_removal(store: Any, series: Any, store_day: Any, series_day: Any, event: Any) -> None:
    """Remove wasted or transferred units, and write their estimated expiry day to `event`."""
    # Units that expired yesterday have already been removed, and must not be removed twice.
    expired_units = min(event.undated_units, series.unreported_expired_units)
    series.unreported_expired_units -= expired_units
    units = event.units - expired_units

    if series.batch_count:
        fresher_units = max(series.book_inventory - units / 2, 0.0)
        event.expiry_day = batch_ages.find_unit_expiry(series, fresher_units)
    else:
        event.expiry_day = estimate_default_expiry(event.day, series_day.expiry_day)
    if event.kind == EVENT_WASTE:
        series_day.wasted_units += units
    if units != 0:
        series_day.stockout_probability = 0.0
    cell_count = probability_grid.adjust_book_inventory(series, -units)
    probability_grid.subtract_cells(series, cell_count, CellLikelihoods(MISREPORT_LIKELIHOOD, 1.0))
    filter_updates.normalize_and_update_store(store, series, store_day)


@compile_subroutine
def _insert_added_batch(series: Any, series_day: Any, event: Any) -> None:
    """Add the batch of an `EVENT_ADD_STOCK` to the age profile."""
    default_expiry_day = estimate_default_expiry(event.day, series_day.expiry_day)
    # Drop the units that were sold first. If they were fresher, they would displace this batch.
    batch_ages.reconcile_batch_total(series, series.book_inventory, event.day, default_expiry_day)
    has_expiry = event.expiry_day != NO_DAY
    expiry_day = max(event.expiry_day, event.day) if has_expiry else default_expiry_day
    batch_ages.insert_batch(series, event.units, UNKNOWN_ARRIVAL_DAY, expiry_day)


@compile_subroutine
def _apply_count(store: Any, series: Any, store_day: Any, series_day: Any, event: Any) -> None:
    """Condition on a count, and leave the grid at zero units. A discard is a count of zero."""
    day, units = event.day, event.units
    if event.kind == EVENT_COUNT_CLOSING and units <= batch_ages.sum_batch_units(
        series, day, NO_DAY
    ):
        # The count is low enough to have been taken after the expired units were removed.
        series_day.wasted_units += filter_updates.discard_expired_units(
            series, day, store.mismatch_probability
        )
    if units != 0:
        series_day.stockout_probability = 0.0

    if event.kind == EVENT_DISCARD:
        series_day.wasted_units += series.book_inventory
        probability_grid.clear_grid(series)
    else:
        series.last_count_day = day
        series.has_counted_expiries = event.undated_units == 0
        if not units and series.book_inventory and not series.is_delivery_assumed:
            series_day.is_phantom = True
            series.stockout_periods += series.zero_sales_periods
            series.zero_sales_periods = 0.0

    filter_updates.update_with_count(series, units)
    filter_updates.normalize_and_update_store(store, series, store_day)
    filter_updates.resolve_pending_delivery(series, store.mismatch_probability)
    default_expiry_day = estimate_default_expiry(day, series_day.expiry_day)
    batch_ages.reconcile_batch_total(series, event.undated_units, day, default_expiry_day)
