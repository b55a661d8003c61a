"""Record what users report, idempotently: a retry adds nothing, but a true repeat is added."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from shelfcast.errors import CommandName, InputError
from shelfcast.ingest.entry_tables import ENTRY_PARSERS
from shelfcast.journal.plan_repository import DELIVERY_KEY, list_effective_plans, read_planned_lines
from shelfcast.journal.repository import EntryHeader, Journal, compute_table_digest
from shelfcast.tables.entries import cast_entry_lines
from shelfcast.tables.keys import SERIES_KEYS

# The columns that identify a line with an `id`. A delivery note has one id on many lines.
IDEMPOTENCY_KEY = ("kind", "id", *SERIES_KEYS, "expires")
UNDOABLE_ENTRY_KINDS = (*ENTRY_PARSERS, "approval", "stock")


@dataclass(frozen=True)
class RecordResult:
    """The outcome of recording an entry.

    `entry` is the id of the new entry, or None if nothing was new. `added` counts its lines, and
    `passed_over` the lines that were skipped because the journal already held them.
    """

    entry: int | None
    added: int
    passed_over: int


def record_entry(
    journal: Journal,
    kind: str,
    lines: pl.DataFrame,
    planning_date: date,
    author: str | None = None,
    source: str | None = None,
) -> RecordResult:
    """Add the new ones of `lines` to `journal` as one entry of `kind`, and return the counts.

    A line without a date is for `planning_date`. A line with an `id` is new unless the journal has
    its `IDEMPOTENCY_KEY`. The lines without one are new unless together they repeat that date's
    latest entry of `kind`. `author` and `source` go into the entry's header.

    Raise `InputError` if an id is reused with another quantity.
    """
    submitted_count = len(lines)
    if "is_unedited" in lines:
        lines = _select_edited_lines(journal, lines)
    lines = cast_entry_lines(lines).with_columns(pl.col("day").fill_null(planning_date))
    has_id = pl.col("id").is_not_null()
    digest = compute_table_digest(lines.filter(~has_id))
    latest_entry = journal.find_latest_entry(kind, planning_date)
    if latest_entry is not None and latest_entry["digest"] == digest:
        lines = lines.filter(has_id)
    if lines["id"].count() > 0:
        lines = _drop_recorded_lines(journal, lines, source)
    if lines.is_empty():
        return RecordResult(entry=None, added=0, passed_over=submitted_count)
    last_day = max(lines["day"].unique())
    header = EntryHeader(kind, planning_date, author, source, digest, last_day)
    entry_id = journal.add_entry(header, lines=lines)
    return RecordResult(entry=entry_id, added=len(lines), passed_over=submitted_count - len(lines))


def record_approval(
    journal: Journal, planning_date: date, author: str | None = None
) -> RecordResult:
    """Record that `author` approves the plan of `planning_date`, unless it is already approved.

    Later runs for that date keep its firm lines.
    """
    if journal.find_latest_entry("approval", planning_date) is not None:
        return RecordResult(entry=None, added=0, passed_over=1)
    entry_id = journal.add_entry(EntryHeader("approval", planning_date, author))
    return RecordResult(entry=entry_id, added=1, passed_over=0)


def record_undo(
    journal: Journal, entry_id: int, planning_date: date, author: str | None = None
) -> RecordResult:
    """Record that `author` undoes the entry `entry_id`, unless it is already undone.

    That entry stays in the journal, but is no longer effective. Raise `InputError` if it does not
    exist, or if its kind is not in `UNDOABLE_ENTRY_KINDS`.
    """
    headers = journal.list_entries()
    if entry_id in headers["undoes"]:
        return RecordResult(entry=None, added=0, passed_over=1)
    if not headers.filter(entry=entry_id)["kind"].is_in(UNDOABLE_ENTRY_KINDS).any():
        raise InputError(
            "invalid_argument",
            f"Entry {entry_id} was not recorded by a user, so it cannot be undone.",
            hint=t"Give the entry number that {CommandName('record')} reported.",
        )
    header = EntryHeader("undo", planning_date, author, undone_entry_id=entry_id)
    undo_entry_id = journal.add_entry(header)
    return RecordResult(entry=undo_entry_id, added=1, passed_over=0)


def _drop_recorded_lines(journal: Journal, lines: pl.DataFrame, source: str | None) -> pl.DataFrame:
    """Return `lines` without those whose `IDEMPOTENCY_KEY` is in the journal or repeats.

    A count of a series replaces the earlier one, so if it has a new batch, all its lines are kept.
    """
    recorded_lines = journal.find_lines_by_id(lines["id"].drop_nulls().unique())
    recorded_count = len(recorded_lines)
    all_lines = pl.concat([cast_entry_lines(recorded_lines), lines]).with_row_index("row")
    _check_quantities_agree(all_lines, source)
    is_first_occurrence = pl.col("id").is_null() | pl.struct(IDEMPOTENCY_KEY).is_first_distinct()
    is_new_line = is_first_occurrence & (pl.col("row") >= recorded_count)
    is_extended_count = (pl.col("kind") == "count") & is_new_line.any().over(DELIVERY_KEY)
    all_lines = all_lines.with_columns(keep=is_first_occurrence | is_extended_count)
    # On this slice, `is_first_occurrence` drops only the duplicates among the submitted lines.
    return cast_entry_lines(all_lines[recorded_count:].filter("keep", is_first_occurrence))


def _check_quantities_agree(lines: pl.DataFrame, source: str | None) -> None:
    """Raise `InputError` if two of `lines` have the same `IDEMPOTENCY_KEY` but other `units`."""
    has_several_quantities = pl.col("units").n_unique().over(IDEMPOTENCY_KEY) > 1
    conflicts = lines.filter(pl.col("id").is_not_null() & has_several_quantities)
    if not conflicts.is_empty():
        raise InputError(
            "conflicting_rows",
            f"The id {conflicts['id'][0]!r} already stands for another number of units.",
            source=source,
            hint="Give a correction a new id.",
        )


def _select_edited_lines(journal: Journal, lines: pl.DataFrame) -> pl.DataFrame:
    """Return the lines of an exported order list whose quantity the planner has changed.

    The column `is_unedited` is True where a line still has its exported quantity, and null if the
    list was not exported by shelfcast. An unedited line is a change only if it reverts an
    override.
    """
    if lines["is_unedited"].is_null().all():
        return lines
    since = min(lines["day"].unique())
    overrides = journal.read_lines(since).filter(kind="order").unique(DELIVERY_KEY, keep="last")
    overrides = overrides.drop_nulls("units").select(*DELIVERY_KEY, override_units="units")
    planned_lines = read_planned_lines(journal, list_effective_plans(journal, since))
    planned_lines = planned_lines.unique(DELIVERY_KEY, keep="last")
    planned_lines = planned_lines.select(*DELIVERY_KEY, planned_units="units")
    lines = lines.join(overrides, on=DELIVERY_KEY, how="left", maintain_order="left")
    lines = lines.join(planned_lines, on=DELIVERY_KEY, how="left", maintain_order="left")
    is_candidate = ~pl.col("is_unedited") | pl.col("override_units").is_not_null()
    effective_units = pl.coalesce("override_units", "planned_units")
    return lines.filter(is_candidate, pl.col("units").ne_missing(effective_units))
