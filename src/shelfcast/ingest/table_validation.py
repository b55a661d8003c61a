"""The validation of keys, date ranges and lead times that several input tables share."""

from typing import NamedTuple

import polars as pl

from shelfcast.ingest.input_table import InputTable

# A longer lead time is rejected as an input error.
MAX_LEAD_TIME_DAYS = 365


class DateRangeColumns(NamedTuple):
    """The inclusive bounds of each row's date range. A null bound is open."""

    first_day: pl.Series
    last_day: pl.Series


def deduplicate_by_key(table: InputTable, rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return `rows`, which were parsed from `table`, without exact duplicates.

    Raise `CellError` if two rows agree in the columns `keys` but differ in another.
    """
    is_distinct_row = rows.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    is_first_of_key = rows.select(pl.struct(keys).is_first_distinct()).to_series()
    error_column = next((key for key in keys if table.has_column(key)), keys[0])
    table.raise_for_invalid_rows(
        error_column,
        is_distinct_row & ~is_first_of_key,
        "has an earlier row with different values",
        hint="Keep one of them.",
        code="conflicting_rows",
    )
    return rows.filter(is_distinct_row)


def parse_date_range(table: InputTable) -> DateRangeColumns:
    """Return the columns `first_day` and `last_day` of `table`, which must be in order."""
    first_day = table.parse_dates("first_day")
    last_day = table.parse_dates("last_day")
    table.raise_for_invalid_rows(
        "last_day", last_day < first_day, "is before the start date", hint="Swap or correct them."
    )
    return DateRangeColumns(first_day, last_day)


def parse_lead_times(table: InputTable) -> pl.Series:
    """Return the column `lead_time` of `table` in days, from 0 to `MAX_LEAD_TIME_DAYS`."""
    lead_times = table.parse_numbers("lead_time", minimum=0)
    table.raise_for_invalid_rows(
        "lead_time", lead_times > MAX_LEAD_TIME_DAYS, "is more than a year", hint="Give it in days."
    )
    return lead_times
