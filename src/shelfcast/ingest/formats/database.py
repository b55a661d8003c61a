"""Reading of sales from a SQLite or PostgreSQL query, over a read-only connection."""

import os
import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import polars as pl
lazy from sqlalchemy import NullPool, create_engine, make_url
lazy from sqlalchemy.exc import SQLAlchemyError

from shelfcast.config.addresses import DatabaseAddress
from shelfcast.errors import InputError, OptionName
from shelfcast.ingest.formats.limits import check_row_limit
from shelfcast.ingest.formats.raw_table import RawTable, build_named_frame
from shelfcast.optional_dependencies import require_extra

# The number of rows that are fetched from the database at a time.
FETCH_BATCH_ROWS = 100_000
# The timeout for connecting to PostgreSQL, and for acquiring a lock in SQLite.
DATABASE_TIMEOUT_SECONDS = 20
# PostgreSQL's error code character_not_in_repertoire.
INVALID_ENCODING_SQLSTATE = "22021"
# A longer integer may lose digits as a float, and is treated as an id.
MAX_EXACT_FLOAT_DIGITS = 15
# The driver parses only these styles. The order of day and month in a query stays the server's.
SET_DATE_STYLES_SQL = """SELECT set_config('DateStyle', 'ISO', true),
    set_config('IntervalStyle', 'postgres', true)"""


def read_query(source: DatabaseAddress | Path, table_name: str, query: str | None) -> RawTable:
    """Return the result of `query` on `source`, a PostgreSQL address or a SQLite file.

    Raise `InputError` unless `table_name` is "sales" and `query` returns at least one row.
    """
    if table_name != "sales":
        raise InputError(
            "invalid_option",
            "only the sales can be read from a database.",
            source=source,
            hint=f"Export the {table_name} to a file.",
        )
    if not query:
        raise InputError(
            "missing_option",
            "a database needs a query.",
            source=source,
            option="query",
            hint=t"Add {OptionName('query')} with a statement such as SELECT ... FROM ...",
        )
    require_extra("sql", f"Reading {source}")
    headers, batches = _fetch_batches(source, query)
    if not batches:
        raise InputError(
            "insufficient_data",
            "the query returns no rows.",
            source=source,
            option="query",
            hint=t"Check {OptionName('query')}.",
        )
    rows = pl.concat(batches, how="vertical_relaxed")
    return RawTable(str(source), build_named_frame(rows, headers, first_row_number=1))


def _fetch_batches(
    source: DatabaseAddress | Path, query: str
) -> tuple[list[str], list[pl.DataFrame]]:
    """Return the column names and the rows of `query`, checking the row limit for each batch."""
    try:
        with _create_read_only_engine(source).connect() as connection:
            if isinstance(source, DatabaseAddress):
                connection.exec_driver_sql(SET_DATE_STYLES_SQL).all()
            result = connection.exec_driver_sql(query)
            headers, batches = list(result.keys()), []
            for rows in result.partitions(FETCH_BATCH_ROWS):
                batches.append(convert_query_rows(rows))
                check_row_limit(str(source), sum(map(len, batches)))
    except InputError:
        raise
    except (SQLAlchemyError, ValueError, ImportError) as error:
        driver_error = getattr(error, "orig", None)
        cause = str(driver_error or error).strip().partition("\n")[0]
        hint = t"Check the address and {OptionName('query')}."
        if getattr(driver_error, "sqlstate", None) == INVALID_ENCODING_SQLSTATE:
            hint = t"Append the text's encoding to the address: ?client_encoding=WIN1252"
        raise InputError("unreadable_source", f"{cause}.", source=source, hint=hint) from None
    return headers, batches


def _create_read_only_engine(source: DatabaseAddress | Path) -> Any:
    # With `no_parameters`, the driver does not treat % and : in the query as placeholders.
    options = {"no_parameters": True, "stream_results": True}
    if isinstance(source, Path):
        uri = build_read_only_uri(source.resolve())
        return create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(uri, uri=True, timeout=DATABASE_TIMEOUT_SECONDS),
            poolclass=NullPool,
            execution_options=options,
        )
    url = make_url(source.address).set(drivername="postgresql+psycopg")
    # A SQL_ASCII database returns bytes by default. If UTF-8 is requested, the server validates it.
    encoding = os.environ.get("PGCLIENTENCODING", "UTF8")
    defaults = {"connect_timeout": DATABASE_TIMEOUT_SECONDS, "client_encoding": encoding}
    connect_arguments = {name: value for name, value in defaults.items() if name not in url.query}
    return create_engine(
        url,
        connect_args=connect_arguments | source.secrets,
        poolclass=NullPool,
        execution_options=options | {"postgresql_readonly": True},
    )


def build_read_only_uri(path: PurePath) -> str:
    r"""Return the URI that opens the SQLite file at `path` in read-only mode.

    SQLite rejects a host in a URI, so the server of a network share stays in the path.

    >>> from pathlib import PureWindowsPath
    >>> build_read_only_uri(PureWindowsPath(r"C:\Data\shop #1.db"))
    'file:///C:/Data/shop%20%231.db?mode=ro'
    """
    quoted_path = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file:///{quoted_path.removeprefix('/')}?mode=ro"


def convert_query_rows(rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
    """Return the driver's `rows` as a frame whose columns are named by their indices.

    Non-numeric values become text, so that a timestamp keeps the date that the server wrote.
    """
    columns = zip(*rows, strict=True)
    return pl.DataFrame(
        {str(index): _convert_query_column(values) for index, values in enumerate(columns)}
    )


def _convert_query_column(values: tuple[Any, ...]) -> pl.Series:
    value_types = set(map(type, values)) - {type(None)}
    if Decimal in value_types and not any(map(_is_long_id, values)):
        return pl.Series([None if value is None else float(value) for value in values])
    if value_types <= {int, float}:
        return pl.Series(values, dtype=pl.Float64 if float in value_types else pl.Int64)
    return pl.Series(
        [None if value is None else _format_value(value) for value in values], dtype=pl.String
    )


def _is_long_id(value: Any) -> bool:
    text = str(value)
    return len(text) > MAX_EXACT_FLOAT_DIGITS and text.isdigit()


def _format_value(value: Any) -> str:
    """Return `value` as text, with an exponent if its point could be a thousands separator."""
    is_ambiguous = isinstance(value, float) and 1 < abs(value) < 1000 and value % 1
    return f"{value}e0" if is_ambiguous else str(value)
