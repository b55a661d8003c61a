"""Encode tables as CSV, Parquet or Excel."""

import codecs
import io
from collections.abc import Iterator
from functools import partial

import polars as pl

from shelfcast.execution.partitioned_table import PartitionedTable, encode_parquet
from shelfcast.ingest.cell_parsing import FORMULA_PREFIX_PATTERN, map_distinct_values
lazy from shelfcast.export.workbook import encode_workbook

TABLE_FILE_SUFFIXES = (".csv", ".parquet", ".xlsx")

# The content of an output file. A table is written as CSV.
type FileContent = bytes | pl.DataFrame | PartitionedTable


def encode_csv(table: pl.DataFrame, header: bool = True) -> bytes:
    """Return `table` as UTF-8 CSV, with an apostrophe before text that reads as a formula."""

    def escape_formulas(texts: pl.Series) -> pl.Series:
        return texts.str.replace(f"^('*{FORMULA_PREFIX_PATTERN})", "'$1")

    escaped_columns = [
        map_distinct_values(column, escape_formulas)
        for column in table
        if column.dtype == pl.String
    ]
    buffer = io.BytesIO()
    table.with_columns(escaped_columns).write_csv(buffer, include_header=header)
    return buffer.getvalue()


def get_excel_bom(table: pl.DataFrame) -> bytes:
    """Return the UTF-8 byte order mark if `table` is not all ASCII, or else no bytes.

    Without the mark, Excel decodes a CSV file with the system's code page.
    """
    texts = table.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
    has_non_ascii_cell = any(
        (column.str.len_bytes() > column.str.len_chars()).any() for column in texts
    )
    if has_non_ascii_cell or not "".join(table.columns).isascii():
        return codecs.BOM_UTF8
    return b""


def encode_table(table: PartitionedTable, sheet_name: str, suffix: str) -> FileContent:
    """Return the content of a file with `suffix`. A CSV table is left to be encoded in chunks."""
    if suffix == ".xlsx":
        return encode_workbook({sheet_name: table.collect_rows()})
    if suffix == ".parquet":
        return encode_parquet(table.to_lazy_frame())
    return table


def iter_encoded_chunks(content: FileContent, with_bom: bool) -> Iterator[bytes]:
    """Yield the bytes of `content`. A table is encoded where its partitions are held."""
    if isinstance(content, bytes):
        yield content
        return
    table = PartitionedTable.from_table(content)
    if with_bom:
        yield max(table.partitions.map_and_collect(get_excel_bom))
    first_partition = table.partitions.select_partitions([0])
    yield first_partition.map_and_collect(lambda rows: encode_csv(rows.clear()))[0]
    yield from table.map_chunks(partial(encode_csv, header=False))
