"""Detection of a source's format, dispatch to its reader, and computation of its digest."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import polars as pl

from shelfcast.config.addresses import DatabaseAddress
from shelfcast.config.inputs import InputSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.ingest.formats.dataframes import extract_frame_columns
from shelfcast.ingest.formats.delimited import read_delimited
from shelfcast.ingest.formats.file_discovery import parse_hive_partitions
from shelfcast.ingest.formats.limits import MAX_INPUT_BYTES, check_byte_limit, check_row_limit
from shelfcast.ingest.formats.raw_table import HeaderScorer, RawTable, build_named_frame
from shelfcast.tables.keys import normalize_header
lazy from shelfcast.ingest.formats.database import read_query
lazy from shelfcast.ingest.formats.spreadsheets import read_worksheet

SQLITE_MAGIC_BYTES = b"SQLite format 3\0"
GZIP_MAGIC_BYTES = b"\x1f\x8b"
PARQUET_MAGIC_BYTES = b"PAR1"
# These identify a ZIP archive (.xlsx, .ods) and an OLE compound file (.xls).
WORKBOOK_MAGIC_BYTES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
READ_CHUNK_BYTES = 2**20


def read_raw_table(
    source: Any, table_name: str, score_header: HeaderScorer, settings: InputSettings
) -> RawTable:
    """Return the cells of `source`, which is a path, a database address or a data frame.

    `table_name` names the table's schema, and `score_header` identifies its header row. The
    result has a digest only if `settings.out` is set, since only then is a manifest written.
    """
    if isinstance(source, Path):
        table = _read_file(source, table_name, score_header, settings)
    elif isinstance(source, DatabaseAddress):
        table = read_query(source, table_name, settings.query)
    else:
        headers, columns, numeric_cell_texts = extract_frame_columns(source)
        table = RawTable(
            f"the {table_name} frame",
            build_named_frame(columns, headers, first_row_number=0),
            numeric_cell_texts=numeric_cell_texts,
        )
    check_row_limit(table.label, len(table.frame))
    if settings.out and not table.digest:
        table = replace(table, digest=_compute_row_digest(table.frame))
    return table


def is_scalar_column(cells: pl.Series) -> bool:
    """Return True unless `cells` holds nested values, objects, bytes or durations."""
    return not cells.dtype.is_nested() and cells.dtype not in (pl.Object, pl.Binary, pl.Duration)


def compute_sha256_digest(content: bytes | mmap) -> str:
    """Return the hash of `content` in the form `sha256:HEX`."""
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _compute_row_digest(frame: pl.DataFrame) -> str:
    """Return a digest of the scalar columns that ignores row order, or "" if there are none."""
    scalar_columns = list(filter(is_scalar_column, frame[:, 1:]))
    if not scalar_columns:
        return ""
    row_hashes = pl.DataFrame(scalar_columns).hash_rows().sort()
    return f"rows-{compute_sha256_digest(row_hashes.to_numpy().tobytes())}"


def _read_file(
    path: Path, table_name: str, score_header: HeaderScorer, settings: InputSettings
) -> RawTable:
    """Return the cells of the file at `path`, hashing its content in a second thread."""
    try:
        with _open_content(path) as content, ThreadPoolExecutor(1) as thread_pool:
            digest_future = None
            if settings.out and not _is_sqlite_file(content) and len(content) <= MAX_INPUT_BYTES:
                digest_future = thread_pool.submit(compute_sha256_digest, content)
            table = _parse_content(path, content, table_name, score_header, settings)
            table = replace(table, digest=digest_future.result() if digest_future else "")
        return _add_partition_columns(table, path, score_header)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            "unreadable_source",
            f"{cause}.",
            source=path,
            hint=f"Check the {table_name} file and its path.",
        ) from None


@contextmanager
def _open_content(path: Path) -> Iterator[bytes | mmap]:
    """Yield the content of `path`, memory-mapped if possible: a copy takes as long as parsing."""
    with path.open("rb") as file:
        if path.is_file() and path.stat().st_size:
            with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
                yield content
        else:
            yield _read_bytes_up_to_limit(file, str(path))


def _read_bytes_up_to_limit(file: io.BufferedIOBase, label: str) -> bytes:
    buffer = io.BytesIO()
    while chunk := file.read(READ_CHUNK_BYTES):
        buffer.write(chunk)
        check_byte_limit(label, buffer.tell())
    return buffer.getvalue()


def _is_sqlite_file(content: bytes | mmap) -> bool:
    return content[: len(SQLITE_MAGIC_BYTES)] == SQLITE_MAGIC_BYTES


def _parse_content(
    path: Path,
    content: bytes | mmap,
    table_name: str,
    score_header: HeaderScorer,
    settings: InputSettings,
) -> RawTable:
    """Return the cells in `content`, whose magic bytes determine the format."""
    label = str(path)
    if _is_sqlite_file(content):
        return read_query(path, table_name, settings.query)
    if settings.query and table_name == "sales" and len(settings.sales) == 1:
        raise InputError(
            "conflicting_options",
            t"the file is not a SQLite database, so {OptionName('query')} does not apply.",
            source=label,
            option="query",
            hint="Omit it.",
        )
    check_byte_limit(label, len(content))
    if content[:2] == GZIP_MAGIC_BYTES:
        content = _read_bytes_up_to_limit(gzip.GzipFile(fileobj=io.BytesIO(content)), label)
    if content[:4] == PARQUET_MAGIC_BYTES:
        return _read_parquet(label, path if isinstance(content, mmap) else content)
    if content[:4] in WORKBOOK_MAGIC_BYTES:
        return read_worksheet(label, bytes(content), table_name, score_header, settings)
    return read_delimited(path, content, score_header, settings.encoding)


def _add_partition_columns(table: RawTable, path: Path, score_header: HeaderScorer) -> RawTable:
    """Return `table` with a column for each recognized Hive partition key that it lacks."""
    existing_headers = set(map(normalize_header, table.frame.columns))
    partition_columns = [
        pl.lit(value, pl.String).alias(key)
        for key, value in parse_hive_partitions(path).items()
        if normalize_header(key) not in existing_headers
        and (score_header([key]) or normalize_header(key) in ("year", "status"))
    ]
    return replace(table, frame=table.frame.with_columns(partition_columns))


def _read_parquet(label: str, source: Path | bytes) -> RawTable:
    try:
        lazy_frame = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        check_row_limit(label, lazy_frame.select(pl.len()).collect().item())
        frame = lazy_frame.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            "corrupt_file",
            f"the Parquet file is corrupt ({cause}).",
            source=label,
            hint="Export it again.",
        ) from None
    return RawTable(label, build_named_frame(frame, frame.columns, first_row_number=1))
