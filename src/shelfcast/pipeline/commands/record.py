"""The `record` command: add an entry to the journal."""

from datetime import date
from pathlib import Path
from typing import Any

from shelfcast.config.journal import RECORD_KINDS
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.formatting import format_count
from shelfcast.ingest.entry_tables import ENTRY_PARSERS
from shelfcast.journal.repository import Journal, open_journal
from shelfcast.journal.user_entries import RecordResult, record_approval, record_entry, record_undo
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.entries import (
    build_missing_journal_error,
    load_id_resolver,
    read_entry_lines,
)


def run_record(context: RunContext) -> RecordResult:
    """Record the entry that the settings describe, in one transaction."""
    settings = context.settings
    kind, path = settings.kind, settings.journal
    if kind is None:
        raise InputError(
            "missing_option",
            "The kind of entry to record is missing.",
            option="kind",
            hint=t"{OptionName('kind')} is one of {', '.join(RECORD_KINDS)}.",
        )
    if not isinstance(path, Path):
        raise build_missing_journal_error()
    with open_journal(path, verify_integrity=True) as journal:
        planning_date, id_resolver = _get_planning_date(journal, path), load_id_resolver(journal)
    lines, source = None, None
    if kind in ENTRY_PARSERS:  # The table is read before the journal is locked.
        lines, source = read_entry_lines(kind, settings.table, id_resolver, planning_date, settings)
    with open_journal(path, writable=True) as journal:
        planning_date = _get_planning_date(journal, path)
        if lines is not None:
            result = record_entry(journal, kind, lines, planning_date, settings.author, source)
        elif kind == "approval":
            result = record_approval(journal, planning_date, settings.author)
        else:
            entry_id = _parse_entry_id(settings.table)
            result = record_undo(journal, entry_id, planning_date, settings.author)
    context.log.report_progress(_describe_result(result, kind))
    return result


def _get_planning_date(journal: Journal, path: Path) -> date:
    if (planning_date := journal.latest_planning_date) is None:
        raise InputError(
            "invalid_state",
            f"The journal {path} has no plan yet.",
            option="journal",
            hint=t"Run {CommandName('plan')} first.",
        )
    return planning_date


def _parse_entry_id(value: Any) -> int:
    if not str(value).isdecimal():
        raise InputError(
            "invalid_option",
            "An undo needs the number of an entry.",
            option="table",
            hint="Give the entry's number, such as 12, in place of a table.",
        )
    return int(str(value))


def _describe_result(result: RecordResult, kind: str) -> str:
    skipped = (
        f"passed over {format_count(result.passed_over, 'row')} that the journal already holds"
    )
    if result.entry is None and not result.passed_over:
        return "Nothing was recorded: no row has units."
    if result.entry is None:
        return f"Nothing was recorded: {skipped}. To count a real repeat, give it an id."
    subject = f"the {kind}"
    if kind in ENTRY_PARSERS:
        subject = f"{format_count(result.added, 'row')} of {kind}"
    skipped_clause = f", and {skipped}" if result.passed_over else ""
    return f"Recorded {subject} as entry {result.entry}{skipped_clause}. The next plan will use it."
