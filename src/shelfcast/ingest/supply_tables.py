"""Parsers of the tables that affect the orders: products, kitchens and overrides."""

from collections.abc import Mapping

import polars as pl

from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import DASH_TOKENS, InputTable
from shelfcast.ingest.markdown_columns import parse_markdown_columns
from shelfcast.ingest.table_validation import deduplicate_by_key, parse_date_range, parse_lead_times
from shelfcast.tables.keys import normalize_id

NON_NEGATIVE_PRODUCT_COLUMNS = (
    "price",
    "cost",
    "case_size",
    "min_order",
    "min_display",
    "shelf_capacity",
    "salvage",
    "holding_cost",
)


def parse_products_table(
    table: InputTable, id_resolver: IdResolver, costs: Mapping[str, float]
) -> pl.DataFrame:
    """Return one row per item and store of `table`. A null store means every store.

    `costs` maps an item to the unit cost that is used where its `cost` is empty.
    """
    table.filter_rows(table.parse_text("item").is_not_null())
    rows = pl.DataFrame(
        [
            id_resolver.resolve_column(table, "item"),
            id_resolver.resolve_column(table, "store"),
            table.parse_text("name"),
            id_resolver.resolve_column(table, "recipe"),
            table.parse_numbers("shelf_life", minimum=1),
            table.parse_numbers("life_after_cook", minimum=1),
            *(table.parse_numbers(column, minimum=0) for column in NON_NEGATIVE_PRODUCT_COLUMNS),
            parse_lead_times(table),
            id_resolver.resolve_column(table, "replaces", id_kind="item"),
            _parse_substitution_groups(table),
            *parse_markdown_columns(table),
        ]
    )
    rows = rows.with_columns(pl.col("cost").fill_null(_get_default_costs(table, costs)))
    _validate_products(table, rows)
    return deduplicate_by_key(table, rows, ["item", "store"])


def _parse_substitution_groups(table: InputTable) -> pl.Series:
    groups = [
        None if group is None or group in DASH_TOKENS else normalize_id(group)
        for group in table.parse_text("group")
    ]
    return pl.Series("group", groups, pl.String)


def _get_default_costs(table: InputTable, costs: Mapping[str, float]) -> pl.Series:
    """Return each row's value in `costs`, or null.

    A key of `costs` that is exactly an item of `table` applies to that item only. Any other key is
    compared by `normalize_id`.
    """
    items = table.parse_text("item")
    distinct_items = table.get_distinct_text("item")
    cost_by_normalized_id = {
        normalize_id(item): cost for item, cost in costs.items() if item not in distinct_items
    }
    return pl.Series(
        [costs.get(item, cost_by_normalized_id.get(normalize_id(item))) for item in items],
        dtype=pl.Float64,
    )


def _validate_products(table: InputTable, rows: pl.DataFrame) -> None:
    """Raise `CellError` if the parsed `rows` of `table` have inconsistent ordering parameters."""
    table.raise_for_invalid_rows(
        "case_size", rows["case_size"] == 0, "is impossible", hint="Use 1, or leave it empty."
    )
    table.raise_for_invalid_rows(
        "salvage",
        rows["salvage"] > rows["cost"],
        "exceeds the cost, so waste would be profitable",
        hint="Lower it to the cost or less.",
    )
    for minimum_column in ("min_display", "min_order", "case_size"):
        table.raise_for_invalid_rows(
            minimum_column,
            (rows[minimum_column] > rows["shelf_capacity"]) & (rows["shelf_capacity"] > 0),
            "exceeds the shelf_capacity, so it is infeasible",
            hint="Change one of them.",
        )


def parse_kitchens_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the production constraints of `table`, one row per kitchen, date and recipe."""
    rows = pl.DataFrame(
        [
            id_resolver.resolve_column(table, "kitchen", required=True),
            table.parse_dates("date"),
            id_resolver.resolve_column(table, "recipe"),
            table.parse_numbers("capacity", minimum=0),
            table.parse_numbers("batch_size", minimum=0),
            table.parse_weekdays("cook_days"),
        ]
    )
    table.raise_for_invalid_rows(
        "batch_size", rows["batch_size"] == 0, "is impossible", hint="Use 1, or leave it empty."
    )
    table.raise_for_invalid_rows(
        "cook_days",
        rows["cook_days"] == 0,
        "excludes every production day",
        hint="Specify at least one weekday.",
    )
    table.raise_for_invalid_rows(
        "batch_size",
        (rows["batch_size"] > rows["capacity"]) & (rows["capacity"] > 0),
        "exceeds the capacity, so no production is feasible",
        hint="Change one of them.",
    )
    return deduplicate_by_key(table, rows, ["kitchen", "date", "recipe"])


def parse_overrides_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the overrides of `table`. Each fixes the order (`units`) or scales the forecast."""
    units = table.parse_numbers("units", minimum=0)
    scales = table.parse_numbers("scale", minimum=0)
    table.raise_for_invalid_rows(
        "item",
        units.is_null() == scales.is_null(),
        "needs either units (the order) or a scale (the forecast)",
        hint="Give exactly one.",
    )
    items = id_resolver.resolve_column(table, "item")
    stores = id_resolver.resolve_column(table, "store")
    is_order_without_item = table.parse_text("item").is_null() & units.is_not_null()
    table.raise_for_invalid_rows(
        "item", is_order_without_item, "is empty", hint="Only a scale can be for every item."
    )
    return pl.DataFrame(
        [items, stores, *parse_date_range(table), units, scales, table.parse_text("note")]
    )
