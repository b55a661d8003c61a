"""The effective quantity of each delivery line. Recorded facts take precedence over plans."""

import numpy as np
import polars as pl

from shelfcast.arrays import Bools
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.assortment import apply_calendar_exceptions, build_closure_mask
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.sales_stops import build_stop_mask
from shelfcast.panel.stock_counts import fill_entry_dates, is_delivery_overdue
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS

# Entry kinds in ascending order of precedence.
DELIVERY_KIND_PRECEDENCE = ("plan", "order", "sent", "coming", "delivery")
# These kinds list a delivery in full, so an item without a line is not part of it.
COMPLETE_DELIVERY_KINDS = ("plan", "sent", "coming")


def resolve_delivery_lines(inputs: Inputs, panel_index: PanelIndex) -> pl.DataFrame:
    """Return one row per batch of each effective delivery line, ignoring today's own plan.

    Besides `series`, `period`, `units`, `expires`, `kind` and `note`, the columns include
    `suggested`, `ordered` (the units before cancellation) and those that
    `select_effective_deliveries` adds.
    """
    periods = panel_index.periods
    today = periods.to_date(panel_index.today_index)
    rows = inputs.entries.filter(pl.col("kind").is_in(DELIVERY_KIND_PRECEDENCE))
    rows = fill_entry_dates(rows, today).filter(
        (pl.col("kind") != "plan") | (pl.col("morning") < today), ~is_delivery_overdue()
    )
    rows = rows.select(
        *SERIES_KEYS, "kind", "day", "units", "expires", "note", "entry", "morning", "suggested"
    )
    line_keys = ["series", "day"]
    rows = select_effective_deliveries(match_rows_to_series(rows, panel_index.series), line_keys)
    rows = rows.sort(*line_keys, "expires", "units")
    rows = rows.with_columns(period=periods.to_index(rows["day"].to_numpy()))
    rows = rows.filter(pl.col("period").is_between(0, panel_index.period_count - 1))
    is_cancelled = _flag_cancelled_lines(inputs, panel_index, rows)
    return rows.with_columns(ordered="units", units=pl.col("units").clip(0) * ~is_cancelled)


def select_effective_deliveries(entries: pl.DataFrame, line_keys: list[str]) -> pl.DataFrame:
    """Return the effective rows of the delivery `entries` for each distinct value of `line_keys`.

    The added columns are `rank` (the kind's precedence), `planned_units` (the plan's units),
    `override_units` (the planner's override) and `is_complete_delivery` (some entry lists the
    delivery in full).
    """
    rows = entries.with_columns(
        rank=pl.col("kind").replace_strict(
            DELIVERY_KIND_PRECEDENCE, range(len(DELIVERY_KIND_PRECEDENCE)), return_dtype=pl.Int8
        ),
        planned_units=pl.when(kind="plan").then("units"),
        override_units=pl.when(kind="order").then("units"),
        is_complete_delivery=pl.col("kind").is_in(COMPLETE_DELIVERY_KINDS),
    )
    has_conflict = rows.select(pl.struct(line_keys).is_duplicated()).to_series()
    resolved_rows = _resolve_conflicts(rows.filter(has_conflict), line_keys)
    return pl.concat([rows.filter(~has_conflict), resolved_rows]).drop_nulls("units")


def _resolve_conflicts(rows: pl.DataFrame, line_keys: list[str]) -> pl.DataFrame:
    """Return each line's latest entry of the highest precedence.

    An override with null units withdraws the earlier overrides.
    """
    is_override = pl.col("kind") == "order"
    latest_override = pl.col("entry").filter(is_override).max().over(line_keys)
    rows = rows.sort("rank", pl.when(kind="plan").then("morning"), "entry", maintain_order=True)
    rows = rows.filter(~is_override | (pl.col("entry") == latest_override))
    rows = rows.drop_nulls("units").with_columns(
        pl.col("planned_units", "suggested", "override_units").drop_nulls().last().over(line_keys),
        pl.col("is_complete_delivery").any().over(line_keys),
    )
    source = pl.struct("rank", "entry", "morning")
    return rows.filter(source.eq_missing(source.last().over(line_keys)))


def _flag_cancelled_lines(inputs: Inputs, panel_index: PanelIndex, rows: pl.DataFrame) -> Bools:
    """Return [row]: a sales stop, a closure or the calendar cancels the line.

    A closure does not cancel a past shipment, and nothing cancels a recorded delivery.
    """
    series, periods = panel_index.series, panel_index.periods
    is_blocked = build_closure_mask(inputs, series, periods, panel_index.period_count)
    is_blocked |= ~apply_calendar_exceptions(
        np.ones_like(is_blocked), inputs.calendar, "delivery", series, periods
    )
    period_indices = rows["period"].to_numpy()
    cells = period_indices, rows["series"].to_numpy()
    is_unshipped = (rows["rank"] <= DELIVERY_KIND_PRECEDENCE.index("order")).to_numpy()
    is_open_order = is_unshipped | (period_indices >= panel_index.today_index)
    is_stopped = build_stop_mask(inputs.entries, series, periods, panel_index.period_count)[cells]
    is_unreceived = (rows["kind"] != "delivery").to_numpy()
    return (is_stopped | (is_blocked[cells] & is_open_order)) & is_unreceived
