"""Write a table to a file that must not exist yet."""

import io
from pathlib import Path

import polars as pl

from shelfcast.errors import InputError
from shelfcast.export.table_encoding import iter_encoded_chunks
lazy from shelfcast.export.workbook import encode_workbook


def write_new_table(path: Path, table: pl.DataFrame, sheet_name: str, *, with_bom: bool) -> None:
    """Write `table` in the format of the suffix of `path`. Never replace an existing file."""
    buffer = io.BytesIO()
    match path.suffix.lower():
        case ".xlsx":
            buffer.write(encode_workbook({sheet_name: table}))
        case ".parquet":
            table.write_parquet(buffer)
        case _:
            buffer.writelines(iter_encoded_chunks(table, with_bom))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(buffer.getvalue())
    except OSError as error:
        raise InputError(
            "write_failed",
            f"{path} cannot be written: {error.strerror}.",
            hint="Name another file.",
        ) from None
