"""Reading of one worksheet from an Excel or OpenDocument workbook."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import fastexcel
import polars as pl

from shelfcast.config.inputs import InputSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest.formats import xlsx_xml
from shelfcast.ingest.formats.raw_table import (
    HEADER_SEARCH_ROWS,
    HeaderScore,
    HeaderScorer,
    RawTable,
    build_named_frame,
    find_header_row,
)

DECIMAL_NUMBER_PATTERN = r"^-?\d+\.\d+$"


class _Grid(NamedTuple):
    """The `cells` of a sheet. `column_offset` empty columns on their left are omitted."""

    cells: pl.DataFrame
    column_offset: int


def read_worksheet(
    label: str, content: bytes, table_name: str, score_header: HeaderScorer, settings: InputSettings
) -> RawTable:
    """Return the text cells of one sheet of the workbook `content`, which `label` names.

    The sheet is `settings.sheet` for the sales, else the one named `table_name`, else the one
    whose header `score_header` rates highest.
    """
    with _translate_workbook_errors(label):
        workbook = fastexcel.read_excel(content)
    requested_sheet = settings.sheet if table_name == "sales" else None
    sheet_names = _find_candidate_sheets(label, workbook.sheet_names, table_name, requested_sheet)
    xml_by_sheet = xlsx_xml.read_worksheet_xml(label, content, sheet_names)
    _check_outlying_cells(label, xml_by_sheet)
    grid_by_sheet = {name: _load_grid(label, workbook, name, "string") for name in sheet_names}
    sheet_name, header_index = _select_sheet(label, table_name, grid_by_sheet, score_header)
    grid, sheet_xml = grid_by_sheet[sheet_name], xml_by_sheet.get(sheet_name, b"")
    headers = grid.cells.row(header_index)

    def build_frame(cells: pl.DataFrame) -> pl.DataFrame:
        return build_named_frame(cells[header_index + 1 :], headers, header_index + 2)

    numeric_cell_texts = frozenset[str]()
    if settings.decimal == "comma" or _has_comma_in_number(grid.cells):
        boolean_grid = _load_grid(label, workbook, sheet_name, "boolean")
        numeric_cell_texts = _find_numeric_cell_texts(grid.cells, boolean_grid.cells)
    grid = _replace_cells(grid, dict(xlsx_xml.iter_error_cells(sheet_xml)))
    merged_values = _expand_merged_cells(grid, header_index, sheet_xml)
    frame = build_frame(grid.cells)
    unmerged_frame = None
    if merged_values:
        unmerged_frame = build_frame(_replace_cells(grid, merged_values).cells)
    return RawTable(
        label,
        frame,
        numeric_cell_texts=numeric_cell_texts,
        unmerged_frame=unmerged_frame,
        has_hidden_errors=not sheet_xml,
    )


@contextmanager
def _translate_workbook_errors(label: str) -> Iterator[None]:
    """Convert the errors and panics of fastexcel into an `InputError`."""
    try:
        yield
    except BaseException as error:  # A Rust panic is not an `Exception`, and is not importable.
        if not isinstance(error, fastexcel.FastExcelError) and "Panic" not in type(error).__name__:
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(
            "invalid_format",
            f"the file cannot be opened as a workbook ({cause}).",
            source=label,
            hint="Save it again.",
        ) from None


def _find_candidate_sheets(
    label: str, sheet_names: list[str], table_name: str, requested_sheet: str | None
) -> list[str]:
    """Return the sheets named `requested_sheet`, else those named `table_name`, else all."""
    expected_name = (requested_sheet or table_name).casefold()
    matches = [name for name in sheet_names if name.strip().casefold() == expected_name]
    if requested_sheet and not matches:
        raise InputError(
            "invalid_option",
            f"the workbook has no sheet {requested_sheet!r}.",
            source=label,
            option="sheet",
            hint=t"Set {OptionName('sheet')} to one of {format_truncated_list(sheet_names)}.",
        )
    return matches or sheet_names


def _check_outlying_cells(label: str, xml_by_sheet: dict[str, bytes]) -> None:
    for sheet_name, sheet_xml in xml_by_sheet.items():
        if outlying_cell := xlsx_xml.find_outlying_cell(sheet_xml):
            raise InputError(
                "limit_exceeded",
                f"the cell {outlying_cell} of the sheet {sheet_name} is far outside the table.",
                source=label,
                hint="Delete it.",
            )


def _load_grid(
    label: str,
    workbook: fastexcel.ExcelReader,
    sheet_name: str,
    dtype: Literal["string", "boolean"],
) -> _Grid:
    with _translate_workbook_errors(label):
        worksheet = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes=dtype)
        cells = worksheet.to_polars()
        column_indices = [column.absolute_index for column in worksheet.selected_columns]
        return _Grid(cells, min(column_indices, default=0))


def _select_sheet(
    label: str, table_name: str, grid_by_sheet: dict[str, _Grid], score_header: HeaderScorer
) -> tuple[str, int]:
    """Return the name of the sheet with the best header, and that header's row index."""
    header_by_sheet = {
        name: find_header_row(grid.cells.head(HEADER_SEARCH_ROWS).rows(), score_header)
        for name, grid in grid_by_sheet.items()
    }
    score_by_sheet = {name: header.score for name, header in header_by_sheet.items()}
    best_score = max(score_by_sheet.values(), default=HeaderScore(0, 0))
    if best_score.width_score == 0:
        raise InputError(
            "insufficient_data", "the file is empty.", source=label, hint="Export it again."
        )
    best_sheets = [
        name
        for name, score in score_by_sheet.items()
        if score.schema_score == best_score.schema_score and score.width_score
    ]
    if len(best_sheets) > 1:
        hint = t"Name the correct sheet {table_name!r}."
        if table_name == "sales":
            hint = t"Choose one with {OptionName('sheet')}."
        raise InputError(
            "ambiguous_value",
            f"the sheets {format_truncated_list(best_sheets)} could each hold the {table_name}.",
            source=label,
            option="sheet" if table_name == "sales" else None,
            hint=hint,
        )
    return best_sheets[0], header_by_sheet[best_sheets[0]].row_index


def _has_comma_in_number(cells: pl.DataFrame) -> bool:
    return any(column.str.contains(r"\d,\d").any() for column in cells)


def _find_numeric_cell_texts(
    text_cells: pl.DataFrame, boolean_cells: pl.DataFrame
) -> frozenset[str]:
    """Return those `text_cells` that the sheet stores as numbers with decimals.

    `boolean_cells` is the same sheet loaded as booleans, which makes only its text cells null.
    """
    texts = pl.concat(
        column.filter(boolean_cells[column.name].is_not_null()).alias("") for column in text_cells
    ).unique()
    return frozenset(texts.filter(texts.str.contains(DECIMAL_NUMBER_PATTERN)))


def _expand_merged_cells(
    grid: _Grid, header_index: int, sheet_xml: bytes
) -> dict[xlsx_xml.CellPosition, str]:
    """Return the displayed value of each cell in a merged range below the row `header_index`.

    A range across the columns of an otherwise empty row is a section heading, and is skipped.
    """
    cells, column_offset = grid
    value_by_position: dict[xlsx_xml.CellPosition, str] = {}
    for (top, left), (bottom, right) in xlsx_xml.iter_merged_ranges(sheet_xml):
        if not (header_index < top < len(cells) and 0 <= left - column_offset < cells.width):
            continue
        top_row = cells.row(top)
        value = top_row[left - column_offset]
        is_heading = left != right and len(top_row) - top_row.count(None) <= 1
        if value and not is_heading:
            for row_index in range(top, min(bottom + 1, len(cells))):
                for column_index in range(left, min(right + 1, column_offset + cells.width)):
                    value_by_position[xlsx_xml.CellPosition(row_index, column_index)] = value
    return value_by_position


def _replace_cells(grid: _Grid, text_by_position: dict[xlsx_xml.CellPosition, str]) -> _Grid:
    """Return `grid` with the texts of `text_by_position`, ignoring positions outside it."""
    cells, column_offset = grid
    replacements_by_column = defaultdict[int, dict[int, str]](dict)
    for (row_index, column_index), text in text_by_position.items():
        if 0 <= row_index < len(cells) and 0 <= column_index - column_offset < cells.width:
            replacements_by_column[column_index - column_offset][row_index] = text
    cells = cells.with_columns(
        cells.to_series(column_index).clone().scatter(list(text_by_row), list(text_by_row.values()))
        for column_index, text_by_row in replacements_by_column.items()
    )
    return _Grid(cells, column_offset)
