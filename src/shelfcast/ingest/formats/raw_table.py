"""The result type of all format readers, and detection of the header row in a grid of cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from shelfcast.ingest.date_parsing import is_date_column

# The number of leading rows that are searched for the header.
HEADER_SEARCH_ROWS = 40
# This column holds the row numbers that the user sees. No header can contain its NUL character.
ROW_NUMBER_COLUMN = "\0row"
UNNAMED_COLUMN_HEADER = "the first column"

# This scores how well the cells of a row match the headers of one table schema.
type HeaderScorer = Callable[[list[str]], int]


@dataclass(frozen=True)
class RawTable:
    """The unparsed cells of one source, under their headers.

    Attributes:
        label: The name of the source in messages.
        frame: The cells, preceded by `ROW_NUMBER_COLUMN`.
        delimiter: The field delimiter, if the source is a text file.
        digest: A hash of the content, or "" if none was computed.
        numeric_cell_texts: The texts of cells that the source stored as numbers. Their point is
            a decimal separator in any locale.
        unmerged_frame: `frame` with the value of each merged range in all of the range's cells,
            or None if there are no merged cells.
        has_hidden_errors: True if an empty cell may be an error value or part of a merged range.
        warnings: Messages for the run's log.
    """

    label: str
    frame: pl.DataFrame
    delimiter: str | None = None
    digest: str = ""
    numeric_cell_texts: frozenset[str] = frozenset()
    unmerged_frame: pl.DataFrame | None = None
    has_hidden_errors: bool = False
    warnings: tuple[str, ...] = ()


class HeaderScore(NamedTuple):
    """The rank of a row as a header. `width_score` breaks ties in `schema_score`.

    `width_score` is the number of non-blank cells, plus 1 if all of them are words. The bonus
    lets a header that leaves one column unnamed tie with the data rows below it.
    """

    schema_score: int
    width_score: int


class HeaderCandidate(NamedTuple):
    """A row that may be the header, and its score against the table's schema."""

    score: HeaderScore
    row_index: int


def find_header_row(
    rows: Iterable[Iterable[str | None]], score_header: HeaderScorer
) -> HeaderCandidate:
    """Return the first of `rows` with the highest score, or index 0 if there are no rows."""
    scores = [_score_row(row, score_header) for row in rows] or [HeaderScore(0, 0)]
    best_score = max(scores)
    return HeaderCandidate(best_score, scores.index(best_score))


def _score_row(row: Iterable[str | None], score_header: HeaderScorer) -> HeaderScore:
    cells = [cell for cell in row if cell and cell.strip()]
    width_score = len(cells) + 1 if _are_all_words(cells) else len(cells)
    return HeaderScore(score_header(cells), width_score)


def _are_all_words(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(cell.strip()[0].isdigit() for cell in cells)


def build_named_frame(
    columns: Iterable[pl.Series], headers: Iterable[str | None], first_row_number: int
) -> pl.DataFrame:
    """Return `columns` under `headers`, with rows numbered from `first_row_number`.

    A repeated header gets a trailing space. A column without a header is dropped, unless it is
    a leading column of dates, which is how pandas writes its index.
    """
    column_by_name: dict[str, pl.Series] = {}
    for header, column in zip(headers, columns, strict=True):
        name = " ".join((header or "").replace("\0", "").split())
        if not name and not column_by_name and is_date_column(column):
            name = UNNAMED_COLUMN_HEADER
        if name:
            while name in column_by_name:
                name += " "
            column_by_name[name] = column
    return pl.DataFrame(column_by_name).with_row_index(ROW_NUMBER_COLUMN, offset=first_row_number)
