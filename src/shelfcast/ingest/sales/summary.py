"""Totals of the parsed sales, which a user can reconcile with the reports of the POS system."""

import polars as pl

from shelfcast.execution.executor import PartitionedCollection
from shelfcast.tables.categorical import decode_enum_columns
from shelfcast.tables.keys import SERIES_KEYS
from shelfcast.tables.sales import SalesSummary

# The number of parsed sales rows that the summary shows.
PREVIEW_ROW_COUNT = 5
# An item's regular price is its most frequent one in this many days up to its last sale.
MODAL_PRICE_WINDOW_DAYS = 28


def build_sales_summary(
    rows: PartitionedCollection[pl.DataFrame], keys: tuple[str, ...]
) -> SalesSummary:
    """Return a preview of `rows`, and their totals by store, date and item.

    `keys` are the series keys that the source has. The preview and the store totals omit the
    others. Revenue and modal prices are included only if `rows` has prices.
    """
    partition_heads = rows.map_and_collect(pl.DataFrame.head, PREVIEW_ROW_COUNT)
    preview = pl.concat(partition_heads).head(PREVIEW_ROW_COUNT)
    preview_columns = [*keys, "date", "units"]
    totals = [pl.len().cast(pl.Int64).alias("lines"), pl.sum("units")]
    has_prices = "price" in preview.columns
    if has_prices:
        preview_columns.append("price")
        totals.append((pl.col("units") * pl.col("price")).sum().alias("takings"))
    item_totals = _aggregate_by_key(rows, "item", totals)
    if has_prices:
        item_totals = item_totals.join(
            _compute_modal_prices(rows), on="item", how="left", maintain_order="left"
        )
    store_totals = _aggregate_by_key(rows, "store", totals, with_date_range=True)
    missing_keys = [key for key in SERIES_KEYS if key not in keys]
    return SalesSummary(
        decode_enum_columns(preview.select(preview_columns)),
        store_totals.drop(missing_keys, strict=False),
        _aggregate_by_key(rows, "date", totals),
        item_totals,
    )


def _aggregate_by_key(
    rows: PartitionedCollection[pl.DataFrame],
    key: str,
    totals: list[pl.Expr],
    *,
    with_date_range: bool = False,
) -> pl.DataFrame:
    """Return `totals` for each value of `key`, computed in each partition and then summed."""
    aggregations = totals
    reductions = [pl.sum(total.meta.output_name()).round(6) for total in totals]
    if with_date_range:
        date_range = pl.min("date").alias("first_day"), pl.max("date").alias("last_day")
        aggregations = [*date_range, *totals]
        reductions = [pl.min("first_day"), pl.max("last_day"), *reductions]
    partial_totals = rows.map_and_collect(
        lambda partition: decode_enum_columns(partition.group_by(key).agg(aggregations))
    )
    return pl.concat(partial_totals).group_by(key).agg(reductions).sort(key)


def _compute_modal_prices(rows: PartitionedCollection[pl.DataFrame]) -> pl.DataFrame:
    """Return the most frequent recent price of each item. A tie goes to the higher price."""
    price_counts = (
        pl.concat(rows.map_and_collect(_count_recent_prices))
        .group_by("item", "price")
        .agg(pl.sum("len"))
    )
    return price_counts.sort("len", "price").unique("item", keep="last").drop("len")


def _count_recent_prices(rows: pl.DataFrame) -> pl.DataFrame:
    priced_rows = rows.filter(pl.col("price") > 0)
    day = pl.col("date").to_physical()
    recent_rows = priced_rows.filter(day > day.max().over("item") - MODAL_PRICE_WINDOW_DAYS)
    return decode_enum_columns(recent_rows.group_by("item", pl.col("price").round(2)).len())
