"""Reading of delimited text files, with detection of the encoding, delimiter and header row."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from mmap import mmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.errors import InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest.formats import limits
from shelfcast.ingest.formats.raw_table import (
    HEADER_SEARCH_ROWS,
    HeaderScore,
    HeaderScorer,
    RawTable,
    build_named_frame,
    find_header_row,
)
from shelfcast.tables.categorical import get_distinct_values
from shelfcast.text_encoding import convert_to_utf8

CANDIDATE_DELIMITERS = ",\t;|"
# The bytes that are inspected to detect the layout, and scanned at a time to count lines.
SCAN_CHUNK_BYTES = 2**20
# The assumed minimum length of a line. It sets the file size above which lines are counted
# before parsing.
MIN_LINE_BYTES = 8


class _Header(NamedTuple):
    """The `delimiter` and `column_names` of a file, and its `line_count` up to the header's end."""

    delimiter: str
    column_names: list[str]
    line_count: int

    @property
    def text_schema(self) -> dict[str, type[pl.String]]:
        """A schema with one text column for each header, named by its index."""
        return dict.fromkeys(map(str, range(len(self.column_names))), pl.String)


class _Record(NamedTuple):
    """The `cells` of one record, which spans several lines if a quoted cell is wrapped."""

    cells: list[str]
    line_count: int


def read_delimited(
    path: Path, content: bytes | mmap, score_header: HeaderScorer, encoding: str | None
) -> RawTable:
    """Return the text cells in `content`, which was read from `path`.

    `score_header` selects the delimiter and the header row. If `encoding` is None, it is detected.
    """
    label = str(path)
    _check_line_count(label, content)
    is_encoding_assumed = False
    # ASCII needs no decoding, which takes half as long as parsing.
    if np.frombuffer(content, np.int8).min(initial=1) <= 0:
        content, is_encoding_assumed = convert_to_utf8(content, label, encoding)
    # Classic Mac OS ends a line with a carriage return alone.
    if re.match(rb"[^\r\n]*\r+[^\r\n]", content[:SCAN_CHUNK_BYTES]):
        content = re.sub(rb"\r\n?", b"\n", content)
    leading_text = content[:SCAN_CHUNK_BYTES].decode("utf-8-sig", errors="ignore")
    if not leading_text.strip():
        raise InputError(
            "insufficient_data", "the file is empty.", source=label, hint="Export it again."
        )
    header = _detect_header(leading_text, score_header)
    grid = _parse_with_polars(path if isinstance(content, mmap) else content, header)
    if grid is None or (content.find(b'"', 0) >= 0 and _has_misplaced_quotes(grid)):
        grid = _parse_with_csv_module(label, bytes(content).decode(), header)
    warnings = _build_encoding_warnings(label, grid) if is_encoding_assumed else ()
    frame = build_named_frame(grid, header.column_names, first_row_number=header.line_count + 1)
    return RawTable(label, frame, header.delimiter, warnings=warnings)


def _check_line_count(label: str, content: bytes | mmap) -> None:
    """Raise `InputError` if `content` has too many lines, before parsing allocates memory."""
    if len(content) > MIN_LINE_BYTES * limits.MAX_INPUT_ROWS:
        line_count = sum(
            content[offset : offset + SCAN_CHUNK_BYTES].count(b"\n")
            for offset in range(0, len(content), SCAN_CHUNK_BYTES)
        )
        limits.check_row_limit(label, line_count - HEADER_SEARCH_ROWS)


def _build_encoding_warnings(label: str, grid: pl.DataFrame) -> tuple[str, ...]:
    """Return a warning that lists the non-ASCII names in `grid`, which only a user can verify."""
    texts = pl.concat(get_distinct_values(column).alias("") for column in grid)
    names = texts.filter(texts.str.contains(r"[^\x00-\x7f]") & texts.str.contains(r"\p{L}"))
    if names.is_empty():
        return ()
    warning = (
        f"{label} does not say how its letters are stored. As Western Windows text, it has "
        f"{format_truncated_list(map(repr, names.unique().sort()), 4)}. If that is right, "
        "give --encoding cp1252. "
        "If not, save it as CSV UTF-8, or give --encoding mac_roman, cp1250 or the like."
    )
    return (warning,)


def _detect_header(leading_text: str, score_header: HeaderScorer) -> _Header:
    """Return the highest-scoring header over all delimiters and starting lines."""
    lines = [
        line + "\n" for line in leading_text.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    ]
    best_score, best_header = HeaderScore(-1, 0), _Header(",", [], 0)
    for delimiter in CANDIDATE_DELIMITERS:
        if delimiter != "," and delimiter not in leading_text:
            continue
        records = [_parse_first_record(lines[offset:], delimiter) for offset in range(len(lines))]
        score, line_index = find_header_row((record.cells for record in records), score_header)
        if score > best_score:
            record = records[line_index]
            best_score = score
            best_header = _Header(delimiter, record.cells, line_index + record.line_count)
    return best_header


def _parse_first_record(lines: list[str], delimiter: str) -> _Record:
    reader = _make_csv_reader(lines, delimiter)
    try:
        return _Record(next(reader), reader.line_num)
    except csv.Error:
        return _Record([], 1)


def _make_csv_reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _parse_with_polars(source: Path | bytes, header: _Header) -> pl.DataFrame | None:
    """Return the rows below `header`, or None if Polars rejects them.

    Polars is fast, but it rejects the irregularities of hand-edited files without naming the row.
    """
    try:
        return pl.read_csv(
            source,
            has_header=False,
            separator=header.delimiter,
            schema=header.text_schema,
            skip_lines=header.line_count,
            glob=False,
        )
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        return None


def _has_misplaced_quotes(grid: pl.DataFrame) -> bool:
    """Return True if a stray quote may have joined rows, or a space precedes an opening quote."""
    return any(column.unique().str.contains('\n|^ +"').any() for column in grid)


def _parse_with_csv_module(label: str, text: str, header: _Header) -> pl.DataFrame:
    """Return the rows below `header`, or raise an `InputError` that names the malformed row."""
    delimiter, column_count = header.delimiter, len(header.column_names)
    rows: list[list[str | None]] = []

    def build_row_error(message: str, hint: str) -> InputError:
        row_number = header.line_count + len(rows) + 1
        return InputError("invalid_format", message, source=label, row=row_number, hint=hint)

    def build_quote_error() -> InputError:
        return build_row_error("a quoted field has no closing quote.", "Close or remove it.")

    lines = islice(io.StringIO(text, newline=None), header.line_count, None)
    try:
        for row in _make_csv_reader(lines, delimiter):
            if any("\n" in cell and cell.count(delimiter) >= column_count - 1 for cell in row):
                raise build_quote_error()
            if "".join(row[column_count:]).strip():
                raise build_row_error(
                    f"the row has {len(row)} cells, but the header has {column_count}.",
                    f"Put quotes around any value that holds {delimiter!r}.",
                )
            padding = [None] * (column_count - len(row))
            rows.append([cell or None for cell in row[:column_count]] + padding)
    except csv.Error:  # With newlines translated, the only cause is an unterminated cell.
        raise build_quote_error() from None
    return pl.DataFrame(rows, header.text_schema, orient="row")
