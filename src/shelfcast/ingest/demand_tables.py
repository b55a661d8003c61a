"""Parsers of the tables that affect the forecast: locations, menu, calendar, future and joins."""

import polars as pl

from shelfcast.errors import InputError
from shelfcast.ingest.cell_parsing import normalize_none_tokens
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.table_validation import deduplicate_by_key, parse_date_range, parse_lead_times
from shelfcast.tables.keys import SERIES_KEYS, USER_COLUMN_PREFIX, normalize_header


def parse_locations_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return one row per store of `table`, with its weekdays as bit masks and its user columns."""
    order_days = table.parse_weekdays("order_days")
    table.raise_for_invalid_rows(
        "order_days",
        order_days == 0,
        "excludes every order day",
        hint="Specify at least one weekday.",
    )
    rows = pl.DataFrame(
        [
            id_resolver.resolve_key_column(table, "store"),
            id_resolver.resolve_column(table, "kitchen"),
            id_resolver.resolve_column(table, "market"),
            table.parse_text("route"),
            parse_lead_times(table),
            order_days,
            table.parse_dates("opens"),
            id_resolver.resolve_column(table, "like", id_kind="store"),
            table.parse_numbers("scale", minimum=0),
            table.parse_numbers("delivery_cost", minimum=0),
            table.parse_weekdays("deliveries"),
            table.parse_weekdays("closed_days"),
            table.parse_weekdays("allowed_days"),
            *table.parse_user_columns(),
        ]
    )
    return deduplicate_by_key(table, rows, ["store"])


def parse_menu_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the date ranges in which `table` puts an item on sale, by store or market."""
    analog_items = id_resolver.resolve_column(table, "like", id_kind="item")
    return pl.DataFrame(
        [
            id_resolver.resolve_column(table, "item", required=True),
            id_resolver.resolve_column(table, "store"),
            id_resolver.resolve_column(table, "market"),
            *parse_date_range(table),
            analog_items,
            table.parse_numbers("scale", minimum=0),
        ]
    )


def parse_calendar_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the nullable booleans `closed` and `delivery` of `table` by date, store and market."""
    is_closed = table.parse_fractions("closed") > 0
    has_delivery = table.parse_fractions("delivery") > 0
    if not table.has_column("closed") and not table.has_column("delivery"):
        raise InputError(
            "missing_column",
            "the table has neither a closed nor a delivery column.",
            source=table.label,
            hint="Add a column 'closed' or 'delivery' that holds true or false.",
        )
    stores = id_resolver.resolve_column(table, "store")
    markets = id_resolver.resolve_column(table, "market")
    dates = table.parse_dates("date", required=True)
    rows = pl.DataFrame([dates, stores, markets, is_closed, has_delivery])
    for column in ("closed", "delivery"):
        value_count = pl.col(column).drop_nulls().n_unique().over("date", "store", "market")
        table.raise_for_invalid_rows(
            column,
            rows.select(value_count > 1).to_series(),
            "conflicts with another row for the same date and location",
            hint="Keep one of them.",
            code="conflicting_rows",
        )
    return rows


def parse_future_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the rows to forecast, with their row numbers and known future covariates.

    A key column that `table` lacks is null, so each row applies to every store or every item.
    """
    if table.frame.is_empty():
        raise InputError(
            "insufficient_data",
            "the table has no rows.",
            source=table.label,
            hint="List the days to forecast, or omit the table.",
        )
    columns = [id_resolver.resolve_column(table, key, required=True) for key in SERIES_KEYS]
    columns += [table.frame[ROW_NUMBER_COLUMN], table.parse_dates("date", required=True)]
    none_token_by_column = id_resolver.none_token_by_column
    for covariate in table.parse_user_columns(text_columns=none_token_by_column):
        normalized_header = normalize_header(covariate.name.removeprefix(USER_COLUMN_PREFIX))
        none_token = none_token_by_column.get(normalized_header)
        columns.append(normalize_none_tokens(covariate, none_token))
    if table.has_column("id"):
        columns.append(table.parse_text("id"))
    if table.has_column("price"):
        columns.append(table.parse_numbers("price", minimum=0))
    return pl.DataFrame(columns)


def parse_join_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the keys and covariates of `table`, with `first_day` and `last_day` if it is dated."""
    keys = (*SERIES_KEYS, "market")
    if not any(map(table.has_column, (*keys, "date", "first_day", "last_day"))):
        raise InputError(
            "missing_column",
            "the table has no key column to join on.",
            source=table.label,
            hint="Give a column the header store, market, item or date.",
        )
    columns = [id_resolver.resolve_column(table, key) for key in keys]
    columns += table.parse_user_columns()
    if table.has_column("price"):
        columns.append(table.parse_numbers("price", minimum=0))
    if table.has_column("date"):
        dates = table.parse_dates("date", required=True)
        columns += [dates.alias("first_day"), dates.alias("last_day")]
    elif table.has_column("first_day") or table.has_column("last_day"):
        columns += parse_date_range(table)
    return pl.DataFrame(columns)
