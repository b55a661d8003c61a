"""Read the rows of a journal entry, and validate them against what the journal knows."""

from collections import defaultdict
from datetime import date, timedelta
from typing import Any

import polars as pl

from shelfcast.config import Settings
from shelfcast.errors import InputError, OptionName
from shelfcast.ingest.entry_tables import ENTRY_PARSERS
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.journal.repository import Journal
from shelfcast.tables.keys import SERIES_KEYS

# A date further than this from the latest planning date is taken for a mistyped year.
MAX_ENTRY_DATE_DISTANCE = timedelta(days=400)
KEY_BY_ID_COLUMN = {"store": "store", "to_store": "store", "item": "item"}
DATE_COLUMNS = ("date", "delivery_date", "first_day")


def load_id_resolver(journal: Journal) -> IdResolver:
    """Return a resolver of the stores and items that the journal's plans know."""
    known_ids = defaultdict(set, {key: journal.get_known_ids(key) for key in SERIES_KEYS})
    missing_keys = tuple(key for key in SERIES_KEYS if known_ids[key] == {""})
    return IdResolver(missing_keys, known_ids)


def read_entry_lines(
    kind: str, source: Any, id_resolver: IdResolver, planning_date: date, settings: Settings
) -> tuple[pl.DataFrame, str]:
    """Return the lines of an entry of `kind` in the table `source`, and that table's label.

    Unknown ids and distant dates are refused now, since no later run could name their row.
    """
    if source is None or isinstance(source, int):
        raise InputError(
            "missing_option",
            "There is nothing to record.",
            option="table",
            hint=t"Name the {kind} rows as {OptionName('table')}.",
        )
    known_ids = {key: id_resolver.known_ids[key].copy() for key in SERIES_KEYS}
    schema, parse_table = ENTRY_PARSERS[kind]
    table = InputTable(source, schema, settings, known_ids["store"] | known_ids["item"])
    lines = parse_table(table, id_resolver)
    for column, key in KEY_BY_ID_COLUMN.items():
        if table.has_column(column) and key not in id_resolver.missing_keys:
            ids = id_resolver.resolve_column(table, column, id_kind=key)
            reason = f"is no {key} that the journal's plans know"
            table.raise_for_invalid_rows(
                column, ~ids.is_in(known_ids[key]), reason, code="unknown_id", hint="Correct it."
            )
    for column in filter(table.has_column, DATE_COLUMNS):
        is_distant = (table.parse_dates(column) - planning_date).abs() > MAX_ENTRY_DATE_DISTANCE
        reason = f"is over a year from the latest plan, of {planning_date}"
        table.raise_for_invalid_rows(
            column, is_distant, reason, code="date_out_of_range", hint="Correct it."
        )
    return lines, table.label


def build_missing_journal_error() -> InputError:
    """Return the error of a command that needs a journal and was given none."""
    return InputError(
        "missing_option",
        "No journal was given.",
        option="journal",
        hint=t"Name the one that a plan keeps: {OptionName('journal', 'DIR/journal.db')}",
    )
