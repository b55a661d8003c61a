"""All the validated input tables of one run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from shelfcast.tables.bill_of_materials import BillOfMaterials
from shelfcast.tables.categorical import decode_enum_columns
from shelfcast.tables.entries import RECORDED_LINE_DTYPES
from shelfcast.tables.row_partitions import InMemoryRows
from shelfcast.tables.sales import SalesData, extract_store_markets
from shelfcast.tables.store_split import split_rows_by_store

# These fields, and the joins, can be long enough to be worth splitting between partitions.
PARTITIONED_TABLE_NAMES = ("locations", "products", "future", "entries")


@dataclass(frozen=True)
class Inputs:
    """Validated tables, with ids spelled as in the sales. A table that was not supplied is None.

    Attributes:
        entries: Counts, orders and other inventory events, as `RECORDED_LINE_DTYPES`.
        joins: Tables of covariates, keyed by store, market, item or date range.
        source_labels: The name of each table's source in messages, by table name.
        read_summaries: For each source, a sentence on its row count and its column mapping.
        source_digests: The SHA-256 digest of each source, by option, then by path or else by label.
    """

    sales: SalesData
    locations: pl.DataFrame | None = None
    products: pl.DataFrame | None = None
    menu: pl.DataFrame | None = None
    calendar: pl.DataFrame | None = None
    future: pl.DataFrame | None = None
    entries: pl.DataFrame = field(default_factory=RECORDED_LINE_DTYPES.to_frame)
    kitchens: pl.DataFrame | None = None
    overrides: pl.DataFrame | None = None
    recipes: BillOfMaterials | None = None
    joins: list[pl.DataFrame] = field(default_factory=list)
    source_labels: dict[str, str] = field(default_factory=dict)
    read_summaries: list[str] = field(default_factory=list)
    source_digests: dict[str, dict[Any, str]] = field(default_factory=dict)

    @cached_property
    def markets(self) -> pl.DataFrame:
        """The `store` and `market` of each store that has a market.

        The locations take precedence over the joins, and the joins over the sales.
        """
        tables = (self.locations, *self.joins[::-1], self.sales.markets)
        store_markets = (
            extract_store_markets(table).sort("market") for table in tables if table is not None
        )
        return pl.concat(store_markets).unique("store", keep="first")

    @property
    def without_sales_rows(self) -> Self:
        """A copy without the sales rows, which only take up memory once the panel is built."""
        return replace(self, sales=replace(self.sales, rows=InMemoryRows([self.sales.empty_frame])))

    @property
    def with_compact_entries(self) -> Self:
        """A copy whose all-null entry columns, which are most of them, take up no memory.

        A newly created null column takes up no memory until it is copied.
        """
        null_columns = (column.clear(len(column)) for column in self.entries if not column.count())
        return replace(self, entries=self.entries.with_columns(null_columns))

    def with_store_placeholders(self, stores: pl.DataFrame) -> Self:
        """Return a copy whose sales rows are replaced by one placeholder per row of `stores`."""
        rows = pl.concat([decode_enum_columns(self.sales.empty_frame), stores], how="diagonal")
        return replace(self, sales=replace(self.sales, rows=InMemoryRows([rows])))

    def filter_entries_by_store(self, stores: pl.Series) -> Self:
        """Return a copy with only the entries that apply to `stores`, or to every store."""
        is_applicable = pl.col("store").is_in(stores.implode()).fill_null(True)
        return replace(self, entries=self.entries.filter(is_applicable))

    def split_by_partition(self, partition_by_store: Mapping[str, int]) -> Iterator[Self]:
        """Yield the inputs of each partition: no sales rows, and its share of the long tables."""
        shared_inputs = self.without_sales_rows
        partition_count = max(partition_by_store.values()) + 1
        split_tables = {
            name: _split_table(getattr(self, name), partition_by_store, partition_count)
            for name in PARTITIONED_TABLE_NAMES
        }
        split_joins = [
            _split_table(join, partition_by_store, partition_count) for join in self.joins
        ]
        for index in range(partition_count):
            tables = {name: partitions[index] for name, partitions in split_tables.items()}
            joins = [partitions[index] for partitions in split_joins]
            yield replace(shared_inputs, joins=joins, **tables)


def _split_table(
    table: pl.DataFrame | None, partition_by_store: Mapping[str, int], partition_count: int
) -> list[Any]:
    """Return the rows of `table` for each partition. A row without a store goes to all of them."""
    if table is None or partition_count == 1:
        return [table for _ in range(partition_count)]
    rows_by_partition = split_rows_by_store(table, partition_by_store)
    shared_rows = table.filter(pl.col("store").is_null())
    return [
        pl.concat([shared_rows, rows_by_partition.get(index, shared_rows.clear())])
        for index in range(partition_count)
    ]
