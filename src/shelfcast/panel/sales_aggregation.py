"""Conversion of sales to revenue, and their aggregation by store, item, market or in total."""

from dataclasses import replace
from datetime import date

import polars as pl

from shelfcast.config.panel import PanelSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.assortment import encode_series_keys, join_markets
from shelfcast.panel.incomplete_sales import detect_sales_gaps, summarize_recent_sales
from shelfcast.panel.timeline import build_timeline
from shelfcast.run_log import RunLog
from shelfcast.tables.categorical import decode_enum_columns
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS
from shelfcast.tables.sales import SalesData, extract_store_markets


def aggregate_inputs(inputs: Inputs, settings: PanelSettings, log: RunLog) -> Inputs:
    """Return `inputs` with the sales in `settings.target` and keyed by `settings.by`."""
    if settings.target == "units" and settings.by is None:
        return inputs
    rows, side_tables = inputs.sales.rows, inputs.without_sales_rows
    timeline = build_timeline(inputs, settings, RunLog())
    # Gaps are detected first, because aggregation would hide them.
    summaries = rows.map_and_collect(summarize_recent_sales, side_tables, timeline)
    gaps = detect_sales_gaps(summaries, timeline, log)
    if settings.target == "revenue":
        rows = rows.map(_convert_to_revenue, side_tables)
    inputs = replace(inputs, sales=replace(inputs.sales, rows=rows, gaps=gaps))
    if settings.by is None:
        return inputs
    return _aggregate_to_level(inputs, gaps, settings.by, log)


def _aggregate_to_level(inputs: Inputs, gaps: pl.DataFrame, level: str, log: RunLog) -> Inputs:
    """Return `inputs` keyed by `level`, without the tables that have a finer granularity."""
    sales = inputs.sales
    if level in SERIES_KEYS and level not in sales.key_columns:
        raise InputError(
            "missing_column",
            t"There is no {level} column, which {OptionName('by', level)} requires.",
            source=sales.label,
            option="by",
            hint=t"Name the column with {OptionName(level)}.",
        )
    markets_by_store = _get_markets_by_store(inputs) if level == "market" else {}

    def replace_keys(rows: pl.DataFrame) -> pl.DataFrame:
        """Blank the keys other than `level`. A market is stored in the `store` column."""
        rows = decode_enum_columns(rows)
        if level == "market":
            market = pl.col("store").replace_strict(
                markets_by_store, default=None, return_dtype=pl.String
            )
            rows = rows.with_columns(store=market, market=market)
        elif level != "store":
            rows = rows.drop("market", strict=False)
        retained_key = "store" if level == "market" else level
        return rows.with_columns(
            pl.lit("").alias(key) for key in SERIES_KEYS if key != retained_key
        )

    joins = [table for table in inputs.joins if _is_valid_at_level(table, level)]
    calendar = inputs.calendar
    if calendar is not None and not _is_valid_at_level(calendar, level):
        calendar = None
    is_dropped_by_label = {
        "the menu": inputs.menu is not None,
        "the calendar": calendar is not inputs.calendar,
        "some joins": len(joins) < len(inputs.joins),
        "stock-outs": "stockout" in sales.empty_frame.columns,
    }
    if dropped := [label for label, is_dropped in is_dropped_by_label.items() if is_dropped]:
        log.info(
            "Sums are forecast directly, so these finer facts are not used: "
            f"{format_truncated_list(dropped)}."
        )
    aggregated_sales = SalesData(
        sales.label,
        () if level == "total" else (level,),
        sales.rows.map(lambda rows: replace_keys(rows).drop("stockout", "delivered", strict=False)),
        extract_store_markets(replace_keys(inputs.markets if level == "market" else sales.markets)),
        replace_keys(gaps).select("store", "date"),
    )
    future = inputs.future
    return Inputs(
        aggregated_sales,
        locations=inputs.locations if level == "store" else None,
        calendar=calendar,
        future=None if future is None else replace_keys(future).drop("id", strict=False),
        joins=joins,
        source_labels=inputs.source_labels,
        read_summaries=inputs.read_summaries,
    )


def _is_valid_at_level(table: pl.DataFrame, level: str) -> bool:
    """Return True if `table` sets no key that aggregation to `level` removes."""
    retained_keys = {"store", "market"} if level == "store" else {level}
    removed_keys = {*SERIES_KEYS, "market"} - retained_keys
    return all(table[key].is_null().all() for key in removed_keys if key in table)


def _get_markets_by_store(inputs: Inputs) -> dict[str, str]:
    markets_by_store = dict(inputs.markets.rows())
    if unassigned_stores := sorted(inputs.sales.store_ids - set(markets_by_store)):
        raise InputError(
            "insufficient_data",
            t"{OptionName('by', 'market')} requires the market of each store, "
            t"but there is none for {format_truncated_list(unassigned_stores)}.",
            option="by",
            hint=t"Add a market column to the sales or to {OptionName('locations')}.",
        )
    return markets_by_store


def _convert_to_revenue(rows: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    """Multiply the units by the row's price, or else by a joined table's or the product's."""
    prices = rows["price"] if "price" in rows.columns else rows["units"].clear(len(rows))
    price_tables = [table for table in reversed(inputs.joins) if "price" in table.columns]
    if inputs.products is not None:
        price_tables.append(inputs.products)
    for table in price_tables:
        if prices.has_nulls():
            prices = prices.fill_null(_look_up_prices(rows, table.drop_nulls("price"), inputs))
    if len(unpriced_rows := rows.filter(prices.is_null() & (pl.col("units") != 0))):
        raise InputError(
            "insufficient_data",
            t"The sale of {unpriced_rows['date'][0]} has no price, "
            t"which {OptionName('target', 'revenue')} requires.",
            source=inputs.sales.label,
            option="target",
            hint=t"Fill in the price, name its column with {OptionName('price')}, "
            t"or add {OptionName('products')}.",
        )
    return rows.with_columns(pl.col("units") * prices.fill_null(0)).drop("delivered", strict=False)


def _look_up_prices(rows: pl.DataFrame, price_table: pl.DataFrame, inputs: Inputs) -> pl.Series:
    """Return the price that `price_table` gives each of the sales `rows`, or null."""
    series, series_indices = encode_series_keys(rows)
    prices = match_rows_to_series(price_table, join_markets(series, inputs))
    date_bounds = []
    for column, default in (("first_day", date.min), ("last_day", date.max)):
        bound = pl.col(column) if column in prices else pl.lit(None, pl.Date)
        date_bounds.append(bound.fill_null(default).alias(column))
    prices = prices.select("series", "price", *date_bounds).sort("first_day", maintain_order=True)
    rows = rows.select("date").with_columns(series=series_indices).with_row_index()
    rows = rows.sort("date").join_asof(
        prices, left_on="date", right_on="first_day", by="series", check_sortedness=False
    )
    valid_price = pl.when(pl.col("date") <= pl.col("last_day")).then("price")
    return rows.sort("index").select(valid_price).to_series()
