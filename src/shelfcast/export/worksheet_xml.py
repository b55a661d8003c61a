"""The XML of a worksheet that holds one table (ECMA-376 Part 1, §18.3).

Polars expressions format the rows, so that no Python code runs for each cell.
"""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase
from typing import NamedTuple

import polars as pl

from shelfcast.export.workbook_styles import SPREADSHEET_NAMESPACE, CellStyle
from shelfcast.ingest.date_parsing import EXCEL_EPOCH

MAX_CELL_CHARACTERS = 32_767  # Excel's limit, in UTF-16 code units.
CHUNK_ROWS = 20_000  # Rows whose XML is in memory at a time.
PERCENT_FORMAT_COLUMNS = ("stockout_risk", "fill_rate")

# Column widths, in characters.
NUMBER_WIDTH = 8
DATE_WIDTH = 14
FILTER_BUTTON_WIDTH = 2
PADDING_WIDTH = 2
MAX_COLUMN_WIDTH = 110
CELL_MARGIN_WIDTH = 0.7109375  # A stored width includes 5 pixels of margin, at 7 per character.

# The ST_Xstring type writes a character as _xHHHH_ if XML cannot hold it. That includes the
# carriage return, which an XML parser would convert to a line feed.
ESCAPED_CODE_POINTS = (*range(0x09), *range(0x0B, 0x20), 0xFFFE, 0xFFFF)
ESCAPE_BY_CHARACTER = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code_point): f"_x{code_point:04X}_" for code_point in ESCAPED_CODE_POINTS
}
# Text that resembles such an escape has its underscore escaped. The pattern omits the closing
# underscore, because the escape of the next character could supply it.
LITERAL_ESCAPE_PATTERN = "_(x[0-9a-fA-F]{4})"

# Upper bounds of the size of the XML.
MAX_MARKUP_BYTES_PER_CELL = 200
MAX_BYTES_PER_TEXT_BYTE = len("_x0000_")


class _Column(NamedTuple):
    letters: str  # The column's reference in A1 notation.
    header: str
    values: pl.Series  # Named `letters`, because Polars reads names such as "^a$" as patterns.


def iter_worksheet_xml(table: pl.DataFrame) -> Iterator[bytes]:
    """Yield the worksheet of `table` as chunks of UTF-8, without an XML declaration.

    The header row is frozen and has filter buttons. The sheet prints in landscape, one page wide.
    """
    columns = _list_columns(table)
    yield (
        f'<worksheet xmlns="{SPREADSHEET_NAMESPACE}">'
        '<sheetPr><pageSetUpPr fitToPage="1"/></sheetPr>'
    ).encode()
    if not columns:
        yield b"<sheetData/></worksheet>"
        return

    table_range = format_table_range(table)
    yield (
        f'<dimension ref="{table_range}"/>'
        '<sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        '<selection pane="bottomLeft"/>'
        "</sheetView></sheetViews>"
        '<sheetFormatPr defaultRowHeight="15"/>'
        f"<cols>{_format_column_widths(columns)}</cols>"
        "<sheetData>"
    ).encode()
    yield _format_header_row(columns).encode()
    yield from _iter_data_rows(columns)
    yield (
        "</sheetData>"
        f'<autoFilter ref="{table_range}"/>'
        '<pageMargins left="0.7" right="0.7" top="0.75" bottom="0.75" header="0.3" footer="0.3"/>'
        '<pageSetup fitToHeight="0" orientation="landscape"/>'
        "</worksheet>"
    ).encode()


def is_worksheet_larger_than(table: pl.DataFrame, byte_count: int) -> bool:
    """Return True if `iter_worksheet_xml(table)` yields more than `byte_count` bytes.

    The XML is generated and measured only if an upper bound of its size exceeds `byte_count`.
    """
    text_bytes = sum(
        int(column.values.str.len_bytes().cast(pl.Int64).sum())
        for column in _list_columns(table)
        if column.values.dtype == pl.String
    )
    text_bytes += len("".join(table.columns).encode())
    # The additional rows and columns cover the header and the markup outside of the cells.
    cell_count = (table.height + 2) * (table.width + 2)
    upper_bound = cell_count * MAX_MARKUP_BYTES_PER_CELL + text_bytes * MAX_BYTES_PER_TEXT_BYTE
    return upper_bound > byte_count and sum(map(len, iter_worksheet_xml(table))) > byte_count


def format_table_range(table: pl.DataFrame, *, is_absolute: bool = False) -> str:
    """Return the cells of `table` and its header in A1 notation.

    >>> table = pl.DataFrame({"item": ["rye", "oat"], "units": [3, 5]})
    >>> format_table_range(table), format_table_range(table, is_absolute=True)
    ('A1:B3', '$A$1:$B$3')
    """
    last_column, last_row = _format_column_letters(table.width - 1), table.height + 1
    return f"$A$1:${last_column}${last_row}" if is_absolute else f"A1:{last_column}{last_row}"


def _format_column_letters(column_index: int) -> str:
    """Return the letters of the column with the zero-based `column_index`.

    >>> [_format_column_letters(column_index) for column_index in (0, 25, 26, 701, 702)]
    ['A', 'Z', 'AA', 'ZZ', 'AAA']
    """
    quotient, remainder = divmod(column_index, len(ascii_uppercase))
    prefix = _format_column_letters(quotient - 1) if quotient else ""
    return prefix + ascii_uppercase[remainder]


def _list_columns(table: pl.DataFrame) -> list[_Column]:
    columns = []
    for index, values in enumerate(table):
        letters = _format_column_letters(index)
        columns.append(_Column(letters, values.name, _normalize_values(values.alias(letters))))
    return columns


def _normalize_values(values: pl.Series) -> pl.Series:
    """Return numbers, dates and booleans unchanged, and other `values` as text that fits a cell."""
    if values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Boolean, pl.Null):
        return values
    texts = values.cast(pl.String)
    # No text has more UTF-16 code units than UTF-8 bytes.
    if (texts.str.len_bytes() > MAX_CELL_CHARACTERS).any():
        return texts.map_elements(_truncate_text, return_dtype=pl.String)
    return texts


def _truncate_text(text: str) -> str:
    """Return at most `MAX_CELL_CHARACTERS` code units of `text`, without half a surrogate pair."""
    return text.encode("utf-16-le")[: 2 * MAX_CELL_CHARACTERS].decode("utf-16-le", errors="ignore")


def _format_column_widths(columns: Sequence[_Column]) -> str:
    return "".join(
        f'<col min="{number}" max="{number}" customWidth="1"'
        f' width="{_compute_column_width(column) + CELL_MARGIN_WIDTH}"/>'
        for number, column in enumerate(columns, start=1)
    )


def _compute_column_width(column: _Column) -> int:
    content_width = NUMBER_WIDTH
    if column.values.dtype == pl.String:
        content_width = max(column.values.str.len_chars().fill_null(0).unique(), default=0)
    elif column.values.dtype == pl.Date:
        content_width = DATE_WIDTH
    header_width = len(column.header) + FILTER_BUTTON_WIDTH
    return min(max(content_width, header_width) + PADDING_WIDTH, MAX_COLUMN_WIDTH)


def _format_header_row(columns: Sequence[_Column]) -> str:
    headers = pl.Series([column.header for column in columns])
    escaped_headers = pl.select(_escape_text(pl.lit(headers))).to_series()
    cells = "".join(
        f'<c r="{column.letters}1" s="{CellStyle.HEADER}" t="inlineStr">'
        f'<is><t xml:space="preserve">{escaped_header}</t></is></c>'
        for column, escaped_header in zip(columns, escaped_headers, strict=True)
    )
    return f'<row r="1">{cells}</row>'


def _iter_data_rows(columns: Sequence[_Column]) -> Iterator[bytes]:
    """Yield the `row` elements below the header, `CHUNK_ROWS` at a time."""
    rows = pl.DataFrame([column.values for column in columns])
    rows = rows.with_columns(row_number=pl.int_range(2, rows.height + 2).cast(pl.String))
    row_xml = pl.concat_str(
        pl.format('<row r="{}">', "row_number"),
        *map(_build_cell_expression, columns),
        pl.lit("</row>"),
        ignore_nulls=True,
    )
    for chunk in rows.iter_slices(CHUNK_ROWS):
        yield chunk.select(row_xml.str.join()).item().encode()


def _build_cell_expression(column: _Column) -> pl.Expr:
    """Return an expression for the `c` elements of `column`, which is null for an empty cell."""
    value, dtype = pl.col(column.letters), column.values.dtype
    style = _get_cell_style(column)
    attributes = "" if style == CellStyle.GENERAL else f' s="{style}"'
    content = "<v>{}</v>"
    if dtype == pl.String:
        value = _escape_text(value)
        attributes += ' t="inlineStr"'
        content = '<is><t xml:space="preserve">{}</t></is>'
    elif dtype == pl.Boolean:
        value = value.cast(pl.Int8)
        attributes += ' t="b"'
    elif dtype == pl.Date:
        value = (value - EXCEL_EPOCH).dt.total_days()
    elif dtype.is_float():
        value = pl.when(value.is_finite()).then(value)
    return pl.format(f'<c r="{column.letters}{{}}"{attributes}>{content}</c>', "row_number", value)


def _get_cell_style(column: _Column) -> CellStyle:
    if column.values.dtype == pl.String:
        return CellStyle.TEXT
    if column.values.dtype == pl.Date:
        return CellStyle.DATE
    return CellStyle.PERCENT if column.header in PERCENT_FORMAT_COLUMNS else CellStyle.GENERAL


def _escape_text(text: pl.Expr) -> pl.Expr:
    text = text.str.replace_all(LITERAL_ESCAPE_PATTERN, "_x005F_${1}")
    return text.str.replace_many(ESCAPE_BY_CHARACTER)
