"""Schemas and parsers of the entry tables, such as counts, orders, deliveries and waste.

The rows of every kind of entry are converted to lines with the columns of `ENTRY_LINE_DTYPES`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.schemas import COLUMN_ALIASES, TableSchema
from shelfcast.ingest.table_validation import deduplicate_by_key, parse_date_range
from shelfcast.tables.entries import (
    AFTER_DELIVERY,
    AT_CLOSING,
    BEFORE_DELIVERY,
    RECORDED_LINE_DTYPES,
    cast_entry_lines,
)
from shelfcast.tables.keys import SERIES_KEYS

# The values of a count's column `when`, by the `moment` that they mean. The first match is used.
COUNT_TIMING_PATTERNS = {
    BEFORE_DELIVERY: r"(before|pre)\b.*|morning|open(ing)?|am",
    AFTER_DELIVERY: r"(after|post)(?: the)?( van| delivery)?",
    AT_CLOSING: r"(at |after )?(clos(e|ing)|night)|evening|end of (the )?day|eod|pm",
}
# A larger quantity is probably a barcode in the wrong column.
MAX_ENTRY_UNITS = 1e9
# An order within this many units of its exported value is unedited; the margin covers rounding.
UNEDITED_ORDER_TOLERANCE = 0.011

_QUANTITY_ALIASES = "quantity qty amount"
_DELIVERY_DATE_ALIASES = {"delivery_date": "date arrives arrival_date delivered_on"}
COUNT_SCHEMA = TableSchema(
    "count",
    ("units",),
    (*SERIES_KEYS, "date", "expires", "when", "arrives", "id"),
    {
        "units": f"on_hand stock count counted {_QUANTITY_ALIASES}",
        "date": "count_date counted_on datum",
    },
)
STOCK_SCHEMA = replace(COUNT_SCHEMA, name="stock")
SENT_SCHEMA = TableSchema("sent", ("delivery_date", "units"), (*SERIES_KEYS, "order_date", "firm"))
ORDER_SCHEMA = TableSchema(
    "order",
    ("delivery_date", "units"),
    (*SERIES_KEYS, "note", "id", "suggested_units", "expected_sales", "expected_waste"),
    {"units": f"order ordered {_QUANTITY_ALIASES}", "note": "comment", **_DELIVERY_DATE_ALIASES},
)
DELIVERY_SCHEMA = TableSchema(
    "delivery",
    ("delivery_date", "units"),
    (*SERIES_KEYS, "expires", "id"),
    {"units": f"delivered received shipped {_QUANTITY_ALIASES}", **_DELIVERY_DATE_ALIASES},
)
WASTE_SCHEMA = TableSchema(
    "waste",
    ("units",),
    (*SERIES_KEYS, "date", "reason", "id"),
    {
        "units": f"waste wasted {_QUANTITY_ALIASES}",
        "date": "waste_date datum",
        "reason": "note comment",
    },
)
TRANSFER_SCHEMA = TableSchema(
    "transfer",
    ("to_store", "units"),
    (*SERIES_KEYS, "date", "id"),
    {
        "units": _QUANTITY_ALIASES,
        "to_store": "to destination",
        "store": f"from_store from {COLUMN_ALIASES['store']}",
    },
)
STOP_SCHEMA = TableSchema(
    "stop", ("item",), ("store", "first_day", "last_day", "discard", "note", "id")
)
MARKDOWN_SCHEMA = TableSchema(
    "markdown",
    ("units", "cut"),
    (*SERIES_KEYS, "date", "expires", "id"),
    {"units": _QUANTITY_ALIASES, "cut": "markdown discount reduction", "date": "cut_date datum"},
)


class EntryParser(NamedTuple):
    """The `schema` of one kind of entry, and the function that converts its table to lines."""

    schema: TableSchema
    parse_table: Callable[[InputTable, IdResolver], pl.DataFrame]


def parse_count_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the stock counts of `table`. A row without units was not counted, and is dropped.

    A row with a date in `arrives` is stock in transit. Its line has the kind `coming`, the arrival
    date as `day`, and the date of the count as `until`.
    """
    _drop_rows_without_units(table)
    arrival_dates = table.parse_dates("arrives")
    count_dates = table.parse_dates("date")
    count_timings = _parse_count_timings(table)
    is_on_hand = pl.lit(arrival_dates).is_null()
    lines = _build_entry_lines(
        "count",
        table,
        *_resolve_series_keys(table, id_resolver),
        _parse_units(table, minimum=None),
        _parse_expiry_dates(table, arrival_dates),
        day=arrival_dates.fill_null(count_dates),
        until=pl.when(~is_on_hand).then(count_dates),
        moment=count_timings,
    )
    return lines.with_columns(kind=pl.when(is_on_hand).then("kind").otherwise(pl.lit("coming")))


def parse_sent_tables(tables: list[InputTable], id_resolver: IdResolver) -> pl.DataFrame:
    """Return the latest firm order in `tables` for each delivery, as `RECORDED_LINE_DTYPES`.

    Rows in the format that `plan` writes, with `firm` and `order_date`, have the kind `plan`, and
    other rows the kind `sent`. The latest row of each kind is kept.
    """
    lines = pl.concat([_parse_sent_table(table, id_resolver) for table in tables])
    latest_lines = (
        lines.sort("order_date", maintain_order=True)
        .with_columns(is_plan=pl.col("morning").is_not_null())
        .unique([*SERIES_KEYS, "day", "is_plan"], keep="last", maintain_order=True)
        .with_columns(kind=pl.when("is_plan").then(pl.lit("plan")).otherwise("kind"))
    )
    # Sorting by store makes each partition's lines a slice of the result instead of a copy.
    return cast_entry_lines(latest_lines.sort("store", maintain_order=True), RECORDED_LINE_DTYPES)


def _parse_sent_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the firm orders of `table`, with `order_date` and the planning date (`morning`)."""
    table.filter_rows(table.parse_fractions("firm").fill_null(1) > 0)
    delivery_dates = table.parse_dates("delivery_date", required=True)
    order_dates = table.parse_dates("order_date")
    keys = _resolve_series_keys(table, id_resolver)
    lines = _build_entry_lines("sent", table, *keys, _parse_units(table), day=delivery_dates)
    is_plan_output = table.has_column("firm")
    planning_dates = order_dates if is_plan_output else order_dates.clear(len(order_dates))
    return lines.with_columns(order_date=order_dates, morning=planning_dates)


def parse_order_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the planner's order overrides in `table`. Null units withdraw an override.

    If `table` is an order list that shelfcast exported, the extra column `is_unedited` says whether
    each quantity is unedited, and empty units are an error. Otherwise `is_unedited` is null.
    """
    units = _parse_units(table, required=False)
    delivery_dates = table.parse_dates("delivery_date", required=True)
    keys = _resolve_series_keys(table, id_resolver)
    lines = _build_entry_lines(
        "order", table, *keys, units, table.parse_text("note"), day=delivery_dates
    )
    if table.has_column("suggested_units"):
        is_unedited = _detect_unedited_orders(table, units)
        table.raise_for_invalid_rows(
            "units", units.is_null(), "is empty", hint="Write 0 to order no units."
        )
    else:
        is_unedited = pl.repeat(None, len(lines), dtype=pl.Boolean, eager=True)
    lines = lines.with_columns(is_unedited=is_unedited)
    return deduplicate_by_key(table, lines, [*SERIES_KEYS, "day"])


def _detect_unedited_orders(table: InputTable, units: pl.Series) -> pl.Series:
    """Return whether `units` equal the exported order, which is expected sales plus waste."""
    exported_units = table.parse_numbers("expected_sales") + table.parse_numbers("expected_waste")
    exported_units = exported_units.fill_null(table.parse_numbers("suggested_units"))
    return ((units - exported_units).abs() < UNEDITED_ORDER_TOLERANCE).fill_null(False)


def parse_delivery_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the deliveries of `table`. A row without units arrived as ordered, and is dropped."""
    _drop_rows_without_units(table)
    delivery_dates = table.parse_dates("delivery_date", required=True)
    return _build_entry_lines(
        "delivery",
        table,
        *_resolve_series_keys(table, id_resolver),
        _parse_units(table),
        _parse_expiry_dates(table, delivery_dates),
        day=delivery_dates,
    )


def parse_waste_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the discarded units of `table`, with the reason as `note`."""
    _drop_rows_without_units(table)
    return _build_entry_lines(
        "waste",
        table,
        *_resolve_series_keys(table, id_resolver),
        _parse_units(table),
        day=table.parse_dates("date"),
        note=table.parse_text("reason"),
    )


def parse_transfer_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the transfers of `table`, each from `store` to a different `to_store`."""
    stores, items = _resolve_series_keys(table, id_resolver)
    destinations = id_resolver.resolve_column(table, "to_store", required=True, id_kind="store")
    table.raise_for_invalid_rows(
        "to_store",
        destinations == stores,
        "is the same as the source store",
        hint="Specify a different store.",
    )
    units = _parse_units(table)
    return _build_entry_lines(
        "transfer", table, stores, items, destinations, units, day=table.parse_dates("date")
    )


def parse_stop_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the stops of `table`, each from `day` to `until`. A null store means every store."""
    date_range = parse_date_range(table)
    return _build_entry_lines(
        "stop",
        table,
        id_resolver.resolve_column(table, "item", required=True),
        id_resolver.resolve_column(table, "store"),
        table.parse_text("note"),
        day=date_range.first_day,
        until=date_range.last_day,
        discard=table.parse_fractions("discard").fill_null(0) > 0,
    )


def parse_markdown_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the units that `table` marks down on each day, with the depth as the fraction `cut`.

    A row without units was not marked down, and is dropped.
    """
    _drop_rows_without_units(table)
    depths = table.parse_numbers("cut", required=True).abs()
    if "%" in table.header_by_column["cut"]:  # Cells without a percent sign are percentages too.
        depths = depths.zip_with(table.parse_text("cut").str.contains("%"), depths / 100)
    table.raise_for_invalid_rows(
        "cut",
        (depths == 0) | (depths >= 1),
        "is not a valid markdown depth",
        hint="Write it as 30% or 0.3.",
    )
    return _build_entry_lines(
        "markdown",
        table,
        *_resolve_series_keys(table, id_resolver),
        _parse_units(table),
        depths,
        table.parse_dates("expires"),
        day=table.parse_dates("date"),
    )


def _build_entry_lines(
    kind: str, table: InputTable, *columns: pl.Series, **named_columns: pl.Series | pl.Expr
) -> pl.DataFrame:
    """Return lines of `kind` from `columns`, `named_columns` and the column `id` of `table`."""
    lines = pl.DataFrame([*columns, table.parse_text("id")]).with_columns(kind=pl.lit(kind))
    return cast_entry_lines(lines.with_columns(**named_columns))


def _resolve_series_keys(table: InputTable, id_resolver: IdResolver) -> list[pl.Series]:
    return [id_resolver.resolve_key_column(table, key) for key in SERIES_KEYS]


def _drop_rows_without_units(table: InputTable) -> None:
    table.filter_rows(table.parse_numbers("units").is_not_null())


def _parse_units(table: InputTable, required: bool = True, minimum: float | None = 0) -> pl.Series:
    units = table.parse_numbers("units", required, minimum)
    table.raise_for_invalid_rows(
        "units",
        units > MAX_ENTRY_UNITS,
        "exceeds the maximum quantity",
        hint="Check that it is a quantity.",
    )
    return units


def _parse_expiry_dates(table: InputTable, arrival_dates: pl.Series) -> pl.Series:
    expiry_dates = table.parse_dates("expires")
    table.raise_for_invalid_rows(
        "expires",
        expiry_dates < arrival_dates,
        "is before the arrival date",
        hint="Correct one of them.",
    )
    return expiry_dates


def _parse_count_timings(table: InputTable) -> pl.Series:
    """Return the column `when` as keys of `COUNT_TIMING_PATTERNS`. Empty is `BEFORE_DELIVERY`."""
    texts = table.parse_text("when").str.to_lowercase().str.replace_all(r"[\s_-]+", " ")
    matches = (
        pl.when(texts.str.contains(f"^({pattern})$")).then(pl.lit(timing))
        for timing, pattern in COUNT_TIMING_PATTERNS.items()
    )
    timings = pl.select(pl.coalesce(matches)).to_series()
    table.raise_for_invalid_rows(
        "when", texts.is_not_null() & timings.is_null(), "is not before, after or closing"
    )
    return timings.fill_null(BEFORE_DELIVERY)


ENTRY_PARSERS = {
    "order": EntryParser(ORDER_SCHEMA, parse_order_table),
    "delivery": EntryParser(DELIVERY_SCHEMA, parse_delivery_table),
    "count": EntryParser(COUNT_SCHEMA, parse_count_table),
    "waste": EntryParser(WASTE_SCHEMA, parse_waste_table),
    "transfer": EntryParser(TRANSFER_SCHEMA, parse_transfer_table),
    "stop": EntryParser(STOP_SCHEMA, parse_stop_table),
    "markdown": EntryParser(MARKDOWN_SCHEMA, parse_markdown_table),
}
