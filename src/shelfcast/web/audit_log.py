"""The history of changes: the journal's entries, and edits to tables, settings and users."""

from typing import NamedTuple

import polars as pl

from shelfcast.journal.repository import open_journal
from shelfcast.tables.entries import ENTRY_LINE_DTYPES
from shelfcast.web.app_database import AppDatabase
from shelfcast.web.plan_read_model import PlanReadModel

CHANGE_DTYPES = {"made": pl.String, "author": pl.String, "what": pl.String}
ENTRY_DTYPES = {
    "entry": pl.Int64,
    "kind": pl.String,
    "author": pl.String,
    "made": pl.String,
    "undoes": pl.Int64,
}


class EntryLines(NamedTuple):
    """The `lines` of a journal entry, possibly truncated, and their count before truncation."""

    lines: pl.DataFrame
    total_line_count: int


def read_audit_log(app_database: AppDatabase, read_model: PlanReadModel | None) -> pl.DataFrame:
    """Return one row for each entry or other change, the latest first."""
    changes = pl.DataFrame(app_database.execute_query("SELECT * FROM changes"), CHANGE_DTYPES)
    changes = changes.with_columns(
        entry=pl.lit(None, pl.Int64), kind=pl.lit("change"), undoes=pl.lit(None, pl.Int64)
    )
    if read_model:
        query = "SELECT entry, kind, author, made, undoes FROM entries WHERE kind != 'sent'"
        with open_journal(read_model.journal_path) as journal:
            rows = journal.connection.execute(query).fetchall()
        entries = pl.DataFrame(rows, ENTRY_DTYPES, orient="row")
        changes = pl.concat([changes, entries], how="diagonal")
    changes = changes.sort("made", "entry", descending=True)
    return changes.with_columns(undone=pl.col("entry").is_in(pl.col("undoes").implode()))


def read_entry_lines(read_model: PlanReadModel, entry_id: int, max_lines: int = -1) -> EntryLines:
    """Return the first `max_lines` lines of `entry_id` (-1 for all), even if it was undone."""
    columns = ", ".join(ENTRY_LINE_DTYPES)
    lines_query = f"SELECT {columns} FROM lines WHERE entry = ? ORDER BY rowid LIMIT ?"
    count_query = "SELECT count(*) FROM lines WHERE entry = ?"
    with open_journal(read_model.journal_path) as journal:
        line_count = journal.connection.execute(count_query, [entry_id]).fetchone()[0]
        lines = journal.query_frame(ENTRY_LINE_DTYPES, lines_query, entry_id, max_lines)
    return EntryLines(lines, line_count)
