"""The entry point of the inventory filter, and the posterior that it returns."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.running_sums import compute_decayed_sums
from shelfcast.inventory.estimation.batch_ages import MAX_TRACKED_BATCHES
from shelfcast.inventory.estimation.filter_kernel import run_store_filter
from shelfcast.inventory.estimation.filter_state import (
    EVENT_COUNT_CLOSING,
    EVENT_DATED_BATCH,
    EVENT_TRANSFER_OUT,
    INVENTORY_EVENT_DTYPE,
    NO_DAY,
    SERIES_DAY_DTYPE,
    SERIES_STATE_DTYPE,
    STORE_DAY_DTYPE,
    STORE_STATE_DTYPE,
)
from shelfcast.inventory.estimation.observations import InventoryObservations
from shelfcast.inventory.estimation.probability_grid import DELIVERED, DELIVERY_MISMATCH
from shelfcast.inventory.inventory_state import InventoryBatches

# The probability grid is most of a series' state, and is not kept after its store's run.
FINAL_STATE_FIELDS = [name for name in SERIES_STATE_DTYPE.names or () if name != "probabilities"]
FINAL_STATE_DTYPE = np.dtype([(name, SERIES_STATE_DTYPE[name]) for name in FINAL_STATE_FIELDS])
# If more of a store's selling series have unexplained sales, its records are not what it receives.
MAX_UNEXPLAINED_SERIES_SHARE = 0.1
# The smoothing span of recent unexplained sales, in periods with sales.
CONTRADICTION_SPAN_PERIODS = 5


class Contradictions(NamedTuple):
    """Where the sales contradict the delivery records. Each array is [day, store]."""

    on_day: Bools
    in_recent_days: Bools


@dataclass(frozen=True)
class InventoryPosterior:
    """The filter's outputs. Day 0 is `observations.first_period`."""

    observations: InventoryObservations
    series_days: np.ndarray  # [day, series] of `SERIES_DAY_DTYPE`; a row uses no later day
    store_days: np.ndarray  # [day, store] of `STORE_DAY_DTYPE`
    final_states: np.ndarray  # [series] of `FINAL_STATE_DTYPE`, on the planning date
    transfer_expiries: pl.DataFrame  # The `transfer_id` and `expiry_day` of outgoing transfers.

    @property
    def estimated_batches(self) -> InventoryBatches:
        """The median inventory on the planning date, with times as periods of the panel."""
        states, first_period = self.final_states, self.observations.first_period
        units = states["batch_units"][..., 0].round(6)
        is_on_hand = (np.arange(MAX_TRACKED_BATCHES) < states["batch_count"][:, None]) & (units > 0)
        series_indices = is_on_hand.nonzero()[0]
        previous_period = first_period + len(self.series_days) - 2
        return InventoryBatches(
            series_indices,
            units[is_on_hand],
            np.full(len(series_indices), previous_period),
            states["batch_expiry_days"][is_on_hand] + first_period,
        )

    def detect_contradictions(self, series_mask: Bools) -> Contradictions:
        """Return where too many series sold more than their records allow.

        Only the series in `series_mask`, which is [series] or [day, series], are counted.
        """
        stores = self.observations.store_grouping
        unexplained_count = stores.sum_by_group(
            self.series_days["unexplained_probability"] * series_mask
        )
        selling_count = stores.sum_by_group((self.observations.sales > 0) & series_mask)
        recent_unexplained, recent_selling = (
            compute_decayed_sums(count, selling_count > 0, CONTRADICTION_SPAN_PERIODS)[1:]
            for count in (unexplained_count, selling_count)
        )
        return Contradictions(
            on_day=unexplained_count > MAX_UNEXPLAINED_SERIES_SHARE * selling_count + 0.4,
            in_recent_days=recent_unexplained > MAX_UNEXPLAINED_SERIES_SHARE * recent_selling + 1,
        )


def filter_inventory(
    observations: InventoryObservations, discrepancy_rates: Floats
) -> InventoryPosterior:
    """Return the posterior given `observations` and `discrepancy_rates` [discrepancy type].

    Transferred units keep their age. A first pass over the sending series estimates it.
    """
    outgoing = observations.events.filter(kind=EVENT_TRANSFER_OUT)
    if len(outgoing):
        expiries = _filter_stores(
            observations.select_series(np.unique(outgoing["series"])), discrepancy_rates
        ).transfer_expiries
        events = observations.events.update(expiries, on="transfer_id")
        observations = replace(observations, events=events)
    return _filter_stores(observations, discrepancy_rates)


def _filter_stores(
    observations: InventoryObservations, discrepancy_rates: Floats
) -> InventoryPosterior:
    """Run the kernel once for each store."""
    day_count, series_count = observations.sales.shape
    store_starts = np.flatnonzero(np.diff(observations.store_indices, prepend=-1))
    series_bounds: Ints = np.r_[store_starts, series_count]
    event_table = _sort_events(observations, series_bounds)
    events = _build_event_records(event_table)
    event_bounds = event_table["store"].to_numpy().searchsorted(np.arange(len(series_bounds)))

    series_days = _build_series_days(observations)
    store_days = np.zeros((len(store_starts), day_count), STORE_DAY_DTYPE)
    final_states = np.zeros(series_count, FINAL_STATE_DTYPE)
    for store_index, (start, stop) in enumerate(pairwise(series_bounds)):
        store = np.zeros(1, STORE_STATE_DTYPE)[0]
        store["cycle_length"] = observations.cycle_length
        store["discrepancy_rates"] = discrepancy_rates
        store["mismatch_log_odds"] = -np.inf
        series_states = _initialize_series_states(observations, start, stop)
        store_series_days = np.ascontiguousarray(series_days[:, start:stop])
        store_events = events[event_bounds[store_index] : event_bounds[store_index + 1]]
        run_store_filter(
            store, series_states, store_days[store_index], store_series_days, store_events
        )
        series_days[:, start:stop] = store_series_days
        final_states[start:stop] = series_states[FINAL_STATE_FIELDS]

    transfer_expiries = (
        event_table.with_columns(expiry_day=events["expiry_day"])
        .filter(kind=EVENT_TRANSFER_OUT)
        .select("transfer_id", "expiry_day")
    )
    return InventoryPosterior(
        observations, series_days, store_days.T, final_states, transfer_expiries
    )


def _sort_events(observations: InventoryObservations, series_bounds: Ints) -> pl.DataFrame:
    """Return the applicable events in the kernel's order, with `store` and `series_index`."""
    series_indices = observations.events["series"].to_numpy()
    store_indices = series_bounds.searchsorted(series_indices, "right") - 1
    last_day = len(observations.sales) - 1
    events = observations.events.with_columns(
        store=store_indices, series_index=series_indices - series_bounds[store_indices]
    )
    events = events.filter(
        pl.col("day").is_between(observations.start_day[series_indices], last_day),
        (pl.col("day") < last_day) | (pl.col("kind") != EVENT_COUNT_CLOSING),
    )
    # The last three keys make the result independent of the order of the entries.
    event_key = "store", "day", "kind", "series_index", "is_dated_batch"
    return events.sort(*event_key, "expiry_day", "units", "undated_units")


def _build_event_records(event_table: pl.DataFrame) -> np.ndarray:
    events = np.zeros(len(event_table), INVENTORY_EVENT_DTYPE)
    for name in INVENTORY_EVENT_DTYPE.names or ():
        events[name] = event_table[name].to_numpy()
    events["kind"][event_table["is_dated_batch"].to_numpy()] = EVENT_DATED_BATCH
    return events


def _build_series_days(observations: InventoryObservations) -> np.ndarray:
    series_days = np.zeros(observations.sales.shape, SERIES_DAY_DTYPE)
    series_days["sales"] = observations.sales
    series_days["delivery_units"] = observations.units
    series_days["expiry_day"] = observations.expiry_day
    series_days["line_status"] = observations.line_status
    series_days["is_unavailable"] = observations.is_unavailable
    series_days["is_stockout"] = observations.is_stockout
    series_days["lifo_fraction"] = observations.lifo_fraction
    return series_days


def _initialize_series_states(
    observations: InventoryObservations, start: int, stop: int
) -> np.ndarray:
    """Return the states of the series from `start` to `stop`, with certainly no inventory."""
    states = np.zeros(stop - start, SERIES_STATE_DTYPE)
    states["start_day"] = observations.start_day[start:stop]
    states["safety_factor"] = observations.safety_factor[start:stop]
    states["cell_size"] = states["min_cell_size"] = 1
    states["probabilities"][:, 0, DELIVERED] = 1
    states["probabilities"][:, 0, DELIVERY_MISMATCH] = 1
    states["pending_delivery_day"] = states["last_count_day"] = NO_DAY
    return states
