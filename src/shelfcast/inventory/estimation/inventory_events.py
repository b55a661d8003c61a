"""The table of reported inventory events, built from the journal's entries.

Its days are periods, counted from the first period of the observations.
"""

import polars as pl

from shelfcast.inventory.estimation.filter_state import (
    EVENT_ADD_STOCK,
    EVENT_COUNT_AFTER,
    EVENT_COUNT_BEFORE,
    EVENT_COUNT_CLOSING,
    EVENT_DISCARD,
    EVENT_TRANSFER_OUT,
    EVENT_WASTE,
    NO_DAY,
)
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.panel import Panel
from shelfcast.panel.sales_stops import compute_stop_ranges
from shelfcast.panel.stock_counts import select_effective_counts
from shelfcast.tables.entries import AFTER_DELIVERY, AT_CLOSING, BEFORE_DELIVERY

COUNT_EVENT_BY_MOMENT = {
    BEFORE_DELIVERY: EVENT_COUNT_BEFORE,
    AFTER_DELIVERY: EVENT_COUNT_AFTER,
    AT_CLOSING: EVENT_COUNT_CLOSING,
}
# Reported waste may have expired if its note matches this pattern, or if it has no note.
EXPIRY_NOTE_PATTERN = r"(?i)expir|date|old|stale|unsold|use.?by|best.?before|shelf.?life|left.?over"
# `INVENTORY_EVENT_DTYPE` describes the columns that it shares with this schema.
INVENTORY_EVENT_SCHEMA = pl.Schema(
    {
        "series": pl.Int64,
        "day": pl.Int64,
        "kind": pl.Int64,
        "units": pl.Float64,
        "undated_units": pl.Float64,
        "expiry_day": pl.Int64,
        "is_dated_batch": pl.Boolean,  # The row is one batch of a count, not its total.
        "transfer_id": pl.Int64,  # The two ends of a transfer share this; otherwise it is -1.
    }
)
EVENT_COLUMN_DEFAULTS = {
    "units": 0.0,
    "undated_units": 0.0,
    "expiry_day": NO_DAY,
    "is_dated_batch": False,
    "transfer_id": -1,
}


def build_inventory_events(entries: pl.DataFrame, panel: Panel, first_period: int) -> pl.DataFrame:
    """Return the events in `entries` as `INVENTORY_EVENT_SCHEMA`; day 0 is `first_period`."""
    entries = entries.filter(pl.col("kind").is_in(["count", "coming", "waste", "transfer", "stop"]))
    if entries.is_empty():
        return INVENTORY_EVENT_SCHEMA.to_frame()

    def align_rows(rows: pl.DataFrame) -> pl.DataFrame:
        rows = match_rows_to_series(rows, panel.series)
        return rows.with_columns(day=convert_dates_to_periods(rows["day"], panel) - first_period)

    counts = align_rows(select_effective_counts(entries, panel.periods.to_date(panel.today_index)))
    counts = counts.with_columns(
        expiry_day=convert_dates_to_periods(counts["expires"], panel) - first_period
    )
    may_have_expired = pl.col("note").str.contains(EXPIRY_NOTE_PATTERN).fill_null(True)
    waste = align_rows(entries.filter(kind="waste")).with_columns(
        undated_units=pl.col("units") * may_have_expired
    )
    transfers = entries.filter(kind="transfer").with_columns(transfer_id=pl.col("id").rank("dense"))
    outgoing = align_rows(transfers.filter(moment=BEFORE_DELIVERY))
    incoming = align_rows(transfers.filter(moment=AFTER_DELIVERY))
    stops = compute_stop_ranges(entries, panel.series, panel.periods, panel.period_count)
    discards = stops.filter("discard").select("series", day=pl.col("first_period") - first_period)
    return pl.concat(
        [
            _build_count_events(counts),
            convert_rows_to_events(waste, EVENT_WASTE),
            convert_rows_to_events(outgoing, EVENT_TRANSFER_OUT),
            convert_rows_to_events(incoming, EVENT_ADD_STOCK),
            convert_rows_to_events(discards, EVENT_DISCARD),
        ]
    )


def _build_count_events(counts: pl.DataFrame) -> pl.DataFrame:
    """Return an event for the total of each count, and one for each of its dated batches."""
    kind = pl.col("moment").replace_strict(COUNT_EVENT_BY_MOMENT, return_dtype=pl.Int64)
    # A period of several days may have several counts, of which the latest applies.
    count_key = ["series", "day", "kind"]
    counts = counts.with_columns(kind=kind).filter(
        pl.col("entry") == pl.col("entry").max().over(count_key)
    )
    is_dated = pl.col("expiry_day").is_not_null()
    totals = counts.group_by(count_key).agg(
        pl.col("units").sum(), undated_units=pl.col("units").filter(~is_dated).sum()
    )
    batches = counts.filter(is_dated, pl.col("units") > 0).with_columns(is_dated_batch=True)
    return pl.concat(convert_rows_to_events(rows, pl.col("kind")) for rows in (totals, batches))


def convert_rows_to_events(rows: pl.DataFrame, kind: int | pl.Expr) -> pl.DataFrame:
    """Return `rows` as events of `kind` in `INVENTORY_EVENT_SCHEMA`, filling absent columns."""
    defaults = {name: value for name, value in EVENT_COLUMN_DEFAULTS.items() if name not in rows}
    events = rows.with_columns(kind=kind, **defaults)
    return events.select(INVENTORY_EVENT_SCHEMA.names()).cast(INVENTORY_EVENT_SCHEMA)


def convert_dates_to_periods(dates: pl.Series, panel: Panel) -> pl.Series:
    """Return the period index in `panel` of each of `dates`, keeping nulls."""
    filled_dates = dates.fill_null(panel.periods.to_date(0)).to_numpy()
    periods = pl.Series(panel.periods.to_index(filled_dates))
    return pl.select(pl.when(dates.is_not_null()).then(periods)).to_series()
