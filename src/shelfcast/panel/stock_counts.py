"""Selection of the effective stock counts, and warnings about unusable ones."""

from datetime import date, timedelta

import polars as pl

from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.run_log import RunLog
from shelfcast.tables.entries import BEFORE_DELIVERY, UNRECORDED_ENTRY_ID
from shelfcast.tables.keys import SERIES_KEYS

# A delivery that is still listed as in transit this long after its due date is ignored.
MAX_DELIVERY_OVERDUE_DAYS = 3
# The kinds of a stock count's rows: on hand, and in transit.
STOCK_COUNT_KINDS = ["count", "coming"]


def fill_entry_dates(entries: pl.DataFrame, today: date) -> pl.DataFrame:
    """Return `entries` with null dates replaced by their planning date, or else by `today`.

    For an in-transit row, `until` is the date of the count that listed it.
    """
    planning_date = pl.col("morning").fill_null(today)
    until = pl.when(kind="coming").then(pl.col("until").fill_null(planning_date)).otherwise("until")
    return entries.with_columns(day=pl.col("day").fill_null(planning_date), until=until)


def is_delivery_overdue() -> pl.Expr:
    """Return the predicate for overdue in-transit rows, in the result of `fill_entry_dates`."""
    earliest_due_date = pl.col("until") - timedelta(MAX_DELIVERY_OVERDUE_DAYS)
    return (pl.col("kind") == "coming") & (pl.col("day") < earliest_due_date)


def select_effective_counts(entries: pl.DataFrame, today: date) -> pl.DataFrame:
    """Return the latest count of each series, day and moment, with one row per batch.

    If a count lists only in-transit units for a series, that series had no stock on hand.
    """
    rows = fill_entry_dates(entries.filter(pl.col("kind").is_in(STOCK_COUNT_KINDS)), today)
    is_on_hand = pl.col("kind") == "count"
    has_on_hand_row = is_on_hand.any().over("entry", *SERIES_KEYS)
    zero_counts = rows.filter(~has_on_hand_row & (pl.col("day") >= pl.col("until"))).with_columns(
        day="until", units=0.0, expires=pl.lit(None, pl.Date), moment=pl.lit(BEFORE_DELIVERY)
    )
    rows = pl.concat([rows.filter(is_on_hand), zero_counts])
    rows = rows.filter(pl.col("entry") == pl.col("entry").max().over(*SERIES_KEYS, "day", "moment"))
    return rows.with_columns(units=pl.when(_is_negative_or_expired()).then(0.0).otherwise("units"))


def check_stock_counts(
    entries: pl.DataFrame, series: pl.DataFrame, today: date, log: RunLog
) -> None:
    """Log a warning for each kind of unusable row in the stock count passed to this run."""
    rows = entries.filter(
        pl.col("kind").is_in(STOCK_COUNT_KINDS) & (pl.col("entry") == UNRECORDED_ENTRY_ID)
    )
    rows = fill_entry_dates(rows, today)
    stocked_rows = rows.filter(pl.col("units") > 0)

    def warn_about_rows(message: str, unusable_rows: pl.DataFrame) -> None:
        if len(unusable_rows):
            keys = unusable_rows.select(SERIES_KEYS).unique(maintain_order=True).rows()
            labels = format_truncated_list(" ".join(key).strip() for key in keys)
            log.warning(f"{message}: {labels}.")

    warn_about_rows(
        "Stock of items with no sales in that store is not counted",
        stocked_rows.join(series, on=SERIES_KEYS, how="anti", maintain_order="left"),
    )
    warn_about_rows(
        f"On its way, but over {MAX_DELIVERY_OVERDUE_DAYS} days overdue, so not counted",
        stocked_rows.filter(is_delivery_overdue()),
    )
    warn_about_rows(
        "Counted after today, so not used", rows.filter(pl.col("day") > today, kind="count")
    )
    if invalid_count := len(rows.filter(_is_negative_or_expired(), pl.col("units") != 0)):
        log.warning(
            f"{format_count(invalid_count, 'stock row')} negative or already expired, "
            "and counted as none."
        )


def _is_negative_or_expired() -> pl.Expr:
    return (pl.col("units") < 0) | (pl.col("expires") < pl.col("day")).fill_null(False)
