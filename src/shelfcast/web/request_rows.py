"""Convert the untrusted rows of a JSON body or a form into a table of text cells."""

from typing import Any

import polars as pl

from shelfcast.errors import InputError

MAX_REQUEST_ROWS = 100_000  # A request with more rows is rejected.
MAX_REQUEST_FIELDS = 50  # The most distinct field names in a request's rows.
MAX_FIELD_NAME_LENGTH = 50  # The most characters in a field's name.
MAX_CELL_LENGTH = 500  # The most characters in a field's value.


def parse_request_rows(rows: Any) -> pl.DataFrame:
    """Return `rows`, a list of dicts, as string columns like those that are read from a file."""
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError("invalid_format", "The rows must be a list of objects.")
    if not rows:
        raise make_empty_entry_error()
    field_names = list(dict.fromkeys(name for row in rows for name in row))
    if len(rows) > MAX_REQUEST_ROWS or not 0 < len(field_names) <= MAX_REQUEST_FIELDS:
        raise InputError(
            "limit_exceeded",
            f"A request may have at most {MAX_REQUEST_ROWS:,} rows, "
            f"of 1 to {MAX_REQUEST_FIELDS} fields.",
        )
    if not all(
        0 < len(name) <= MAX_FIELD_NAME_LENGTH and name.isprintable() for name in field_names
    ):
        raise InputError(
            "invalid_format",
            f"A field name must have 1 to {MAX_FIELD_NAME_LENGTH} printable characters.",
        )
    columns = {name: [_format_cell(row.get(name)) for row in rows] for name in field_names}
    return pl.DataFrame(columns, dict.fromkeys(field_names, pl.String))


def make_empty_entry_error() -> InputError:
    """Return the error for an entry that has no rows."""
    return InputError("insufficient_data", "Nothing was entered.", hint="Type a number first.")


def _format_cell(value: Any) -> str | None:
    if isinstance(value, list | dict) or len(str(value)) > MAX_CELL_LENGTH:
        raise InputError(
            "invalid_value",
            f"A value must be a number, or a text of up to {MAX_CELL_LENGTH} characters.",
        )
    if value in (None, ""):
        return None
    return str(value).encode(errors="replace").decode()  # JSON allows unpaired surrogates.
