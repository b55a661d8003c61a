"""The validated sales rows, and what was learned while reading them."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from shelfcast.tables.categorical import decode_enum_columns, get_distinct_values
from shelfcast.tables.row_partitions import RowPartitions

# The `DroppedLines.reason` of lines that repeat an export within one file.
DUPLICATE_EXPORT_REASON = "the same lines came before"


class DroppedLines(NamedTuple):
    """The lines of one source that were dropped for one `reason`.

    `units` is their total quantity, if known. `first_row_numbers` locates the first few of them.
    """

    source_label: str
    reason: str
    line_count: int
    units: float | None = None
    first_row_numbers: tuple[int, ...] = ()


@dataclass(frozen=True)
class SalesSummary:
    """A preview and totals of the sales, which a user can compare with the POS reports.

    Each table of totals has `lines`, `units` and, if the sales have prices, `takings`.

    Attributes:
        first_rows: The first rows, as they were parsed.
        store_totals: The totals by store, with `first_day` and `last_day`.
        daily_totals: The totals by date.
        item_totals: The totals by item, with its recent modal `price` if the sales have prices.
    """

    first_rows: pl.DataFrame
    store_totals: pl.DataFrame
    daily_totals: pl.DataFrame
    item_totals: pl.DataFrame


@dataclass(frozen=True)
class SalesData:
    """The sales of all sources, as one partitioned table.

    Attributes:
        label: The name of the sources in messages.
        key_columns: Which of `store` and `item` the sources have. A missing one holds "".
        rows: `store`, `item`, `date`, `units`, the optional columns and the user-defined ones.
        markets: Each pair of `store` and `market` that a row names.
        gaps: The `store`, `item` and `date` of incomplete sales, once those are detected.
        dropped_lines: The lines that were dropped, by source and reason.
        summary: The preview and totals, which only the `check` command requests.
        source_digests: The digest of each source, by path or else by label.
    """

    label: str
    key_columns: tuple[str, ...]
    rows: RowPartitions
    markets: pl.DataFrame
    gaps: pl.DataFrame | None = None
    dropped_lines: tuple[DroppedLines, ...] = ()
    summary: SalesSummary | None = None
    source_digests: dict[Any, str] = field(default_factory=dict)

    @cached_property
    def empty_frame(self) -> pl.DataFrame:
        """A frame with the schema of `rows` and no rows."""
        return self.rows.select_partitions([0]).map_and_collect(pl.DataFrame.clear)[0]

    @property
    def store_ids(self) -> set[str]:
        """The stores that have a row."""
        stores = self.rows.map_and_collect(lambda rows: get_distinct_values(rows["store"]))
        return set(pl.concat(stores))

    @cached_property
    def daily_row_counts(self) -> pl.DataFrame:
        """Each `date` in ascending order, with its number of rows that have units as `len`."""
        row_counts = pl.concat(self.rows.map_and_collect(_count_rows_by_date))
        return row_counts.group_by("date").sum().sort("date")

    def select_distinct_sold(self, start: date, stop: date, *columns: str) -> pl.DataFrame:
        """Return the distinct values of `columns` in rows with a sale in [`start`, `stop`)."""
        is_sale = pl.col("date").is_between(start, stop, "left") & (pl.col("units") > 0)

        def select_distinct(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.lazy().filter(is_sale).select(columns).unique().collect(engine="streaming")

        return decode_enum_columns(pl.concat(self.rows.map_and_collect(select_distinct)).unique())

    def collect_rows(self) -> pl.DataFrame:
        """Return all rows as one frame, with ids as strings."""
        return decode_enum_columns(pl.concat(self.rows.collect_values()))


def _count_rows_by_date(rows: pl.DataFrame) -> pl.DataFrame:
    query = rows.lazy().drop_nulls("units").group_by("date").len()
    return query.collect(engine="streaming").cast({"len": pl.Int64})


def extract_store_markets(table: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct non-null pairs of `store` and `market` in `table`, which may be none."""
    if "market" not in table.columns:
        return pl.DataFrame(schema={"store": pl.String, "market": pl.String})
    query = table.lazy().select("store", "market").unique().drop_nulls()
    return decode_enum_columns(query.collect(engine="streaming"))
