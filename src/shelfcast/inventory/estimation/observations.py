"""The inputs of the inventory filter: past sales, deliveries and events, laid out as arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.estimation.filter_state import (
    EVENT_ADD_STOCK,
    LINE_ASSUMED,
    LINE_CONFIRMED,
    LINE_ORDERED,
    NO_DAY,
    NO_DELIVERY,
)
from shelfcast.inventory.estimation.inventory_events import (
    build_inventory_events,
    convert_dates_to_periods,
    convert_rows_to_events,
)
from shelfcast.panel.panel import Panel
from shelfcast.tables.inputs import Inputs

# The demand estimate is warmed up on this many periods before inventory is tracked.
DEMAND_WARM_UP_PERIODS = 56
# An unknown initial inventory is assumed to cover at most this many periods of demand.
MAX_INITIAL_COVER_PERIODS = 3
DAILY_ARRAY_FIELDS = (
    "sales",
    "is_unavailable",
    "is_stockout",
    "line_status",
    "units",
    "expiry_day",
    "lifo_fraction",
)
SERIES_ARRAY_FIELDS = ("store_indices", "safety_factor", "start_day")


@dataclass(frozen=True)
class InventoryObservations:
    """What is known of some series, from `first_period` up to and including the planning date.

    Day 0 is `first_period`. The dtypes in `filter_state` describe the fields of the same names.
    """

    first_period: int
    cycle_length: int
    store_indices: Ints  # [series], ascending
    safety_factor: Floats  # [series]
    start_day: Ints  # [series]
    sales: Floats  # [day, series], as are the remaining arrays
    is_unavailable: Bools
    is_stockout: Bools
    line_status: Ints
    units: Floats  # The `delivery_units` of `SERIES_DAY_DTYPE`.
    expiry_day: Ints
    lifo_fraction: Floats
    events: pl.DataFrame  # In `INVENTORY_EVENT_SCHEMA`.

    @property
    def store_grouping(self) -> SeriesGrouping:
        """The grouping of the series by `store_indices`."""
        return SeriesGrouping("store", self.store_indices, slice(None), 0)

    def select_series(self, series_indices: Ints) -> Self:
        """Return the observations of `series_indices`, which must be ascending."""
        events = self.events.filter(np.isin(self.events["series"], series_indices))
        events = events.with_columns(
            series=series_indices.searchsorted(events["series"].to_numpy())
        )
        arrays = {
            name: getattr(self, name).take(series_indices, -1)
            for name in (*DAILY_ARRAY_FIELDS, *SERIES_ARRAY_FIELDS)
        }
        return replace(self, events=events, **arrays)

    def slice_periods(self, start_period: int, planning_period: int) -> Self:
        """Return the observations up to `planning_period`, tracked from `start_period` or later."""
        day_offset = max(start_period - DEMAND_WARM_UP_PERIODS - self.first_period, 0)
        first_period = self.first_period + day_offset
        days = slice(day_offset, planning_period - self.first_period + 1)
        arrays = {name: getattr(self, name)[days] for name in DAILY_ARRAY_FIELDS}
        arrays["expiry_day"] = arrays["expiry_day"] - day_offset
        expiry_day = pl.col("expiry_day")
        events = self.events.with_columns(
            pl.col("day") - day_offset,
            pl.when(expiry_day != NO_DAY).then(expiry_day - day_offset).otherwise(expiry_day),
        )
        start_day = np.maximum(self.start_day - day_offset, start_period - first_period)
        window = replace(
            self, first_period=first_period, start_day=start_day, events=events, **arrays
        )
        return window.with_assumed_initial_stock(start_day > self.start_day - day_offset)

    def with_assumed_initial_stock(self, series_mask: Bools) -> Self:
        """Return a copy in which `series_mask` starts with an assumed delivery, not with zero."""
        line_status, units = self.line_status.copy(), self.units.copy()
        series_indices = np.flatnonzero(series_mask)
        days = self.start_day[series_indices]
        shelf_life = self.expiry_day[days, series_indices] - days + 1
        line_status[days, series_indices] = LINE_ASSUMED
        units[days, series_indices] = shelf_life.clip(1, MAX_INITIAL_COVER_PERIODS)
        return replace(self, line_status=line_status, units=units)


def build_inventory_observations(
    panel: Panel,
    inputs: Inputs,
    delivery_lines: pl.DataFrame,
    start_periods: Ints,
    periods_to_expiry: Ints,
    lifo_fraction: float,
) -> InventoryObservations:
    """Return the observations of `panel`, with inventory tracked from `start_periods` [series].

    `delivery_lines` comes from `resolve_delivery_lines`. `periods_to_expiry` is [period or 1,
    series], and counts from arrival to the last selling period. `lifo_fraction` applies where the
    panel has no markdown history.
    """
    today = panel.today_index
    first_period = max(int(start_periods.min(initial=today)) - DEMAND_WARM_UP_PERIODS, 0)
    periods = np.arange(first_period, today + 1)[:, None]

    def build_daily_array(history: np.ndarray | None, fill_value: float, dtype: type) -> np.ndarray:
        values: np.ndarray = np.full((len(periods), panel.series_count), fill_value, dtype)
        if history is not None:
            values[:-1] = history[first_period:]
        return values

    units = build_daily_array(panel.delivered_units, np.nan, np.float32)
    has_receipts = "delivered" in inputs.sales.empty_frame.columns
    recorded_status = LINE_CONFIRMED if has_receipts else LINE_ORDERED
    line_status = np.where(np.isnan(units), NO_DELIVERY, recorded_status).astype(np.int8)
    np.nan_to_num(units, copy=False)
    delivery_lines = delivery_lines.filter(pl.col("period").is_between(first_period, today - 1))
    receipts = delivery_lines.filter(kind="delivery")
    line_status[receipts["period"] - first_period, receipts["series"]] = LINE_CONFIRMED

    if len(periods_to_expiry) > 1:
        periods_to_expiry = periods_to_expiry[first_period : today + 1]
    is_stockout = build_daily_array(
        None if panel.stockout_fraction is None else panel.stockout_fraction > 0, False, bool
    )
    if panel.is_stockout_inferred is not None:
        # An inferred stockout is no evidence. It only informs the demand's warm-up.
        is_inferred = build_daily_array(panel.is_stockout_inferred, False, bool)
        is_stockout &= ~(is_inferred & (periods >= start_periods))
    past_lifo_fraction = None if panel.markdowns is None else panel.markdowns["lifo_fraction"]

    observations = InventoryObservations(
        first_period=first_period,
        cycle_length=panel.periods.cycle_length,
        store_indices=SeriesGrouping.from_labels("store", panel.series["store"]).group_indices,
        safety_factor=np.zeros(panel.series_count),
        start_day=start_periods - first_period,
        sales=build_daily_array(panel.units, np.nan, np.float32),
        is_unavailable=panel.is_unavailable[first_period : today + 1],
        is_stockout=is_stockout,
        line_status=line_status,
        units=units,
        expiry_day=(periods - first_period + periods_to_expiry).astype(np.int32),
        lifo_fraction=build_daily_array(past_lifo_fraction, lifo_fraction, np.float32),
        events=build_inventory_events(inputs.entries, panel, first_period),
    )
    return apply_batch_expiries(observations, delivery_lines, panel)


def apply_batch_expiries(
    observations: InventoryObservations, delivery_lines: pl.DataFrame, panel: Panel
) -> InventoryObservations:
    """Return `observations` with the expiry dates in `delivery_lines`. Its arrays are modified.

    The first dated batch of a line sets the delivery's expiry day. Each further batch is
    subtracted from the delivery, and becomes an `EVENT_ADD_STOCK`.
    """
    batches = delivery_lines.filter(pl.col("expires").is_not_null(), pl.col("units") > 0)
    if batches.is_empty():
        return observations
    batches = batches.select(
        "series",
        "units",
        day=pl.col("period") - observations.first_period,
        expiry_day=convert_dates_to_periods(batches["expires"], panel) - observations.first_period,
    )
    is_first = batches.select(pl.struct("series", "day").is_first_distinct()).to_series()
    first_batches, extra_batches = batches.filter(is_first), batches.filter(~is_first)
    first_cells = first_batches["day"], first_batches["series"]
    observations.expiry_day[first_cells] = first_batches["expiry_day"]
    extra_cells = extra_batches["day"].to_numpy(), extra_batches["series"].to_numpy()
    np.subtract.at(observations.units, extra_cells, extra_batches["units"].to_numpy())
    np.maximum(observations.units, 0, out=observations.units)
    extra_events = convert_rows_to_events(extra_batches, EVENT_ADD_STOCK)
    return replace(observations, events=pl.concat([observations.events, extra_events]))
