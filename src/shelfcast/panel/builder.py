"""Assembly of a panel from validated input tables."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints, accumulate_any
from shelfcast.panel.alignment import (
    average_by_cell,
    filter_rows_before_period,
    match_rows_to_series,
    sum_by_cell,
)
from shelfcast.panel.assortment import (
    apply_calendar_exceptions,
    build_availability_masks,
    encode_series_keys,
)
from shelfcast.panel.delivery_lines import DELIVERY_KIND_PRECEDENCE, resolve_delivery_lines
from shelfcast.panel.panel import Panel
from shelfcast.panel.periods import Periods
from shelfcast.panel.timeline import Timeline
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS


@dataclass(frozen=True)
class PanelSources:
    """The tables from which the panel of a chain, or of some of its stores, is assembled."""

    inputs: Inputs
    series: pl.DataFrame
    sales_rows: pl.DataFrame  # With `series` and `period` indices; may extend past today.
    sales_gaps: pl.DataFrame
    timeline: Timeline
    period_count: int

    @classmethod
    def from_tables(
        cls,
        inputs: Inputs,
        series: pl.DataFrame,
        sales_rows: pl.DataFrame,
        sales_gaps: pl.DataFrame,
        timeline: Timeline,
        period_count: int,
    ) -> Self:
        """Return the sources, with the keys and dates of `sales_rows` replaced by indices."""
        indexed_rows = _index_sales_rows(sales_rows, series, timeline.periods, period_count)
        return cls(inputs, series, indexed_rows, sales_gaps, timeline, period_count)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of periods and of series."""
        return self.period_count, len(self.series)


class PanelAssembly(NamedTuple):
    """A panel, and what its assembly found that the run reports."""

    panel: Panel
    return_row_count: int  # Sales rows with negative units.
    unlisted_items: set[str]  # Items with recent sales and no menu entry.


def assemble_panel(
    sources: PanelSources,
    panel_fields: dict[str, Any],
    has_delivery_entries: bool,
    covariate_names: list[str],
    *covariate_values: Floats,
) -> PanelAssembly:
    """Return the panel for `sources`.

    `panel_fields` are the fields that the caller resolves for the whole chain.
    `has_delivery_entries` is the chain's result of `has_past_deliveries`. `covariate_values` holds
    one [period, series or 1] array for each of `covariate_names`.
    """
    timeline, series, inputs = sources.timeline, sources.series, sources.inputs
    past_rows = filter_rows_before_period(sources.sales_rows, timeline.recorded_period_count)
    past_shape = timeline.today_index, len(series)
    cell_indices = past_rows["period"].to_numpy() * len(series) + past_rows["series"].to_numpy()
    units = _sum_units(sources, past_rows, cell_indices)
    has_sales_row = np.zeros(past_shape, bool)
    has_sales_row.ravel()[cell_indices] = True
    availability = build_availability_masks(
        inputs, series, timeline.periods, timeline.today_index, sources.period_count
    )
    panel = Panel(
        series=series.drop("is_cold_start"),
        key_columns=inputs.sales.key_columns,
        periods=timeline.periods,
        today_index=timeline.today_index,
        period_count=sources.period_count,
        units=units,
        has_sales_row=has_sales_row,
        is_unavailable=availability.is_unavailable,
        is_on_menu=availability.is_on_menu,
        is_cold_start=series["is_cold_start"].to_numpy(),
        known_covariates=dict(zip(covariate_names, covariate_values, strict=True)),
        **panel_fields,
    )
    if inputs.calendar is not None and timeline.periods.unit == "day":
        # Starting from True leaves False only where the calendar explicitly says "not closed".
        may_be_closed = apply_calendar_exceptions(
            np.ones_like(panel.is_unavailable), inputs.calendar, "closed", series, timeline.periods
        )
        panel = replace(panel, is_open_by_calendar=~may_be_closed)
    if "stockout" in past_rows.columns:
        fractions = average_by_cell(cell_indices, past_rows["stockout"].to_numpy(), past_shape)
        panel = replace(panel, stockout_fraction=np.nan_to_num(fractions, copy=False))
    if "delivered" in past_rows.columns:
        received_units = _sum_column(past_rows.drop_nulls("delivered"), "delivered", panel)
        panel = replace(panel, received_units=received_units)
    delivered_units = _resolve_delivered_units(inputs, panel, has_delivery_entries)
    has_recent_sales = (units[-timeline.periods.cycle_length :] > 0).any(0)
    unlisted_items = series["item"].filter(~availability.has_menu_entry & has_recent_sales)
    return PanelAssembly(
        replace(panel, delivered_units=delivered_units),
        int((past_rows["units"] < 0).sum()),
        set(unlisted_items.unique()),
    )


def apply_entries_to_panel(panel: Panel, inputs: Inputs, has_delivery_entries: bool) -> Panel:
    """Return `panel` with the stops and deliveries recomputed from `inputs.entries`.

    `has_delivery_entries` is `has_past_deliveries` of the whole chain.
    """
    series = panel.series.with_columns(is_cold_start=panel.is_cold_start)
    is_unavailable = build_availability_masks(
        inputs, series, panel.periods, panel.today_index, panel.period_count
    ).is_unavailable
    delivered_units = _resolve_delivered_units(inputs, panel, has_delivery_entries)
    return replace(panel, is_unavailable=is_unavailable, delivered_units=delivered_units)


def has_past_deliveries(inputs: Inputs, today: date) -> bool:
    """Return True if `inputs.entries` hold a delivery line dated before `today`."""
    is_past_delivery = pl.col("kind").is_in(DELIVERY_KIND_PRECEDENCE) & (pl.col("day") < today)
    return inputs.entries.select(is_past_delivery.any()).item()


def _index_sales_rows(
    rows: pl.DataFrame, series: pl.DataFrame, periods: Periods, period_count: int
) -> pl.DataFrame:
    """Return the `rows` that fall within the panel, with `series` and `period` indices."""
    rows = rows.with_columns(period=periods.to_index(rows["date"].to_numpy()))
    rows = filter_rows_before_period(rows, period_count)
    pairs, pair_indices = encode_series_keys(rows)
    indexed_series = series.select(*SERIES_KEYS, series=pl.int_range(len(series)))
    pairs = pairs.join(indexed_series, on=SERIES_KEYS, how="left", maintain_order="left")
    rows = rows.drop(*SERIES_KEYS, "date", "market", strict=False)
    rows = rows.with_columns(series=pairs["series"].fill_null(-1).to_numpy()[pair_indices])
    return rows.filter(pl.col("series") >= 0) if pairs["series"].has_nulls() else rows


def _sum_units(sources: PanelSources, past_rows: pl.DataFrame, cell_indices: Ints) -> Floats:
    """Return the net units [past, series]; NaN where the export is missing or incomplete."""
    timeline, series_count = sources.timeline, len(sources.series)
    cell_count = timeline.today_index * series_count
    sums = np.bincount(cell_indices, past_rows["units"].fill_null(0).to_numpy(), cell_count)
    # Rounding makes the sums independent of the row order, and adding 0 turns -0.0 into 0.0.
    rounded_sums = sums.reshape(timeline.today_index, series_count).round(6)
    units = rounded_sums.astype(np.float32).clip(0) + np.float32(0)
    units[timeline.recorded_period_count :] = np.nan
    gaps = match_rows_to_series(sources.sales_gaps, sources.series)
    gaps = gaps.with_columns(period=timeline.periods.to_index(gaps["date"].to_numpy()))
    gaps = filter_rows_before_period(gaps, len(units))
    units[gaps["period"], gaps["series"]] = np.nan
    return units


def _sum_column(rows: pl.DataFrame, column: str, panel: Panel) -> Floats:
    """Return the non-negative sums of `column` [past, series]; NaN in cells without a row."""
    rows, shape = filter_rows_before_period(rows, panel.today_index), panel.units.shape
    cell_indices = (rows["period"] * panel.series_count + rows["series"]).to_numpy()
    sums = sum_by_cell(cell_indices, rows[column].to_numpy(), shape).clip(0)
    return np.where(sum_by_cell(cell_indices, None, shape) > 0, sums, np.float32(np.nan))


def _resolve_delivered_units(
    inputs: Inputs, panel: Panel, has_delivery_entries: bool
) -> Floats | None:
    """Return the delivered units [past, series], or None if no delivery is recorded.

    Received units take precedence over ordered units. Where the sales have a column of received
    units, a missing value after a series' first recorded delivery counts as 0.
    """
    if has_delivery_entries:
        units = _sum_column(resolve_delivery_lines(inputs, panel), "units", panel)
    elif panel.received_units is None:
        return None
    else:
        units = panel.received_units
    if panel.received_units is None:
        return units
    units = np.where(np.isnan(panel.received_units), units, panel.received_units)
    is_recorded = accumulate_any(~np.isnan(units)) & ~np.isnan(panel.units)
    return np.where(is_recorded, np.nan_to_num(units), units)
