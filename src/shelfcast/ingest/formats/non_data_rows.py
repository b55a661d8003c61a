"""Detection of non-data rows: blank rows, rules, repeated headers, totals and footers."""

from collections.abc import Collection

import polars as pl

from shelfcast.ingest.date_parsing import is_date_text
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN

# This also matches a horizontal rule and a Markdown code fence.
BLANK_CELL_PATTERN = r"^([-=_]{2,}|(```|~~~)\w*)?$"
TOTAL_WORD_PATTERN = "(grand |sub-? ?)?(totals?|sum|summe|gesamt|gesamtergebnis)"
TOTAL_LABEL_PATTERN = rf"(?i)^\s*{TOTAL_WORD_PATTERN}\s*:?\s*$"
# This also matches labels such as "north Total" and "Total for March".
SUBTOTAL_LABEL_PATTERN = rf"(?i)^\s*{TOTAL_WORD_PATTERN}\b|\b{TOTAL_WORD_PATTERN}\s*:?\s*$"
# A row is a repeated header if this many leading cells equal their headers.
REPEATED_HEADER_COLUMNS = 3
MAX_FOOTER_ROWS = 10


def detect_non_data_rows(
    rows: pl.DataFrame, has_dates: bool, key_headers: list[str], known_ids: Collection[str]
) -> pl.Series:
    """Return a mask of the `rows` that hold no data.

    If the table `has_dates`, `rows` must be its rows without a date, and a total's label may be
    in any column. Otherwise the label must be under one of `key_headers`, and not among the
    `known_ids` of stores and items. A row with a longer label, such as "Dim Sum", must also lack
    the last key, or a key that every data row has.
    """
    is_blank = is_repeated_header = pl.repeat(True, len(rows), eager=True)
    is_total = is_subtotal = ~is_blank
    is_empty_by_header = {}
    for column_index, column in enumerate(rows.drop(ROW_NUMBER_COLUMN)):
        is_leading_column = column_index < REPEATED_HEADER_COLUMNS
        if column.dtype != pl.String:
            is_blank = is_blank & column.is_null()
            is_repeated_header = is_repeated_header & (not is_leading_column)
            continue
        texts = column.str.strip_chars().fill_null("")
        is_blank = is_blank & texts.str.contains(BLANK_CELL_PATTERN)
        if is_leading_column:
            is_repeated_header = is_repeated_header & (texts == column.name.strip())
        if has_dates or column.name in key_headers:
            can_be_label = ~texts.is_in(list(known_ids)) | has_dates
            is_total = is_total | (texts.str.contains(TOTAL_LABEL_PATTERN) & can_be_label)
            is_subtotal = is_subtotal | (texts.str.contains(SUBTOTAL_LABEL_PATTERN) & can_be_label)
            is_empty_by_header[column.name] = texts == ""
    is_non_data = is_blank | is_repeated_header | is_total | (is_subtotal & has_dates)
    is_data = ~(is_non_data | is_subtotal)
    for header, is_empty in is_empty_by_header.items():
        if header == key_headers[-1] or (is_data.any() and not (is_empty & is_data).any()):
            is_non_data = is_non_data | (is_subtotal & is_empty)
    return is_non_data


def has_non_data_values(texts: pl.Series, header: str) -> bool:
    """Return True if any of `texts` is blank, the label of a total, or a copy of `header`.

    Every non-data row has such a text, or a null, in its first column or in a key column.
    """
    texts = texts.str.strip_chars()
    is_non_data_value = (
        texts.str.contains(BLANK_CELL_PATTERN)
        | texts.str.contains(SUBTOTAL_LABEL_PATTERN)
        | (texts == header.strip())
    )
    return is_non_data_value.any()


def count_footer_rows(rows: pl.DataFrame) -> int:
    """Return the number of trailing `rows` that are blank or a remark such as "Printed on 3 May".

    A remark has words in a single cell. A table of up to two columns has no footer.
    """
    last_rows = rows.drop(ROW_NUMBER_COLUMN).tail(MAX_FOOTER_ROWS)
    if last_rows.width <= 2:
        return 0
    footer_row_count = 0
    for text_cells in last_rows[::-1].select(pl.selectors.string()).rows():
        texts = [cell for cell in text_cells if cell and cell.strip()]
        non_text_columns = last_rows[-footer_row_count - 1].select(~pl.selectors.string())
        has_non_text_value = any(column.count() for column in non_text_columns)
        if len(texts) > 1 or not all(map(_is_remark, texts)) or has_non_text_value:
            break
        footer_row_count += 1
    return footer_row_count


def _is_remark(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_date_text(cell)
