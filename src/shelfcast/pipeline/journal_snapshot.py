"""Merge the journal's entries with a run's input tables, and find what the journal lacks."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from shelfcast.config import Settings
from shelfcast.errors import InputError, OptionName
from shelfcast.export.output_files import SENT_DIRECTORY_NAME
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.ingest.entry_tables import SENT_SCHEMA, parse_sent_tables
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.journal import plan_repository
from shelfcast.journal.plan_repository import DELIVERY_KEY
from shelfcast.journal.repository import (
    MAX_ENTRY_ID,
    EntryHeader,
    Journal,
    compute_table_digest,
    open_journal,
)
from shelfcast.panel.stock_counts import fill_entry_dates
from shelfcast.tables.entries import RECORDED_LINE_DTYPES, UNRECORDED_ENTRY_ID, cast_entry_lines
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS, normalize_id

# Older entries are not read, so that a run's time is bounded however old the journal is.
JOURNAL_LOOKBACK = timedelta(days=371)
SENT_FILE_PATTERN = "????-??-??.csv"
# The lines that the option `stock` contributes.
IS_STOCK_LINE = pl.col("kind").is_in(["count", "coming"])


@dataclass(frozen=True)
class JournalSnapshot:
    """The state of the journal at `path` as a run read it.

    `read_only_reason` is empty unless the run may not add to the journal. `plans` has a row for
    each effective plan. The three `new_` tables hold input lines that the journal lacks.
    """

    path: Path
    planning_date: date
    last_entry_id: int
    read_only_reason: str
    description: str
    plans: pl.DataFrame
    new_stock_lines: pl.DataFrame
    new_sent_lines: pl.DataFrame
    new_plan_lines: pl.DataFrame

    def add_inputs(self, journal: Journal, author: str | None, stock_label: str | None) -> None:
        """Add the earlier plans, sent orders and stock count of this run's inputs to `journal`."""
        plans_by_date = self.new_plan_lines.sort("morning").group_by("morning", maintain_order=True)
        for (planning_date,), lines in plans_by_date:
            if not journal.find_latest_entry("plan", planning_date):
                lines = lines.filter(kind="plan").with_columns(written="units", suggested="units")
                plan_repository.add_plan(journal, planning_date, lines, source="sent")
        plan_repository.add_sent_orders(journal, self.planning_date, self.new_sent_lines)
        stock_lines = self.new_stock_lines
        if len(stock_lines) and not _is_latest_stock(journal, stock_lines):
            header = EntryHeader(
                "stock",
                self.planning_date,
                author,
                source=stock_label,
                digest=compute_table_digest(cast_entry_lines(stock_lines)),
                last_day=max(stock_lines["day"].unique()),
            )
            journal.add_entry(header, lines=stock_lines)


@dataclass(frozen=True)
class _JournalContents:
    """What was read from the journal, and the input lines that it does not already hold."""

    input_lines: pl.DataFrame
    stock_lines: pl.DataFrame
    last_entry_id: int = 0
    plans: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"morning": pl.Date}))
    recorded_lines: pl.DataFrame = field(default_factory=RECORDED_LINE_DTYPES.to_frame)


def load_journal_snapshot(
    inputs: Inputs,
    id_resolver: IdResolver,
    planning_date: date,
    settings: Settings,
    *,
    is_writer: bool,
    as_of_entry_id: int | None = None,
) -> tuple[Inputs, JournalSnapshot]:
    """Return `inputs` merged with the entries of `settings.journal`, and the snapshot.

    With `as_of_entry_id`, later entries are ignored and the snapshot is read-only. Raise
    `InputError` if the journal does not exist and `is_writer` is false.
    """
    path = Path(settings.journal or "")
    first_date = (settings.start or planning_date) - JOURNAL_LOOKBACK
    stock_lines = fill_entry_dates(inputs.entries.filter(IS_STOCK_LINE), planning_date)
    contents = _JournalContents(inputs.entries, stock_lines)
    if path.exists() or not is_writer:
        entry_limit = MAX_ENTRY_ID if as_of_entry_id is None else as_of_entry_id
        with open_journal(path, verify_integrity=True, as_of_entry_id=entry_limit) as journal:
            _check_same_chain(journal, inputs.sales.store_ids, path)
            contents = _read_contents(journal, contents, first_date, id_resolver)

    plan_lines = contents.input_lines.filter(kind="plan")
    if is_writer and settings.out is not None:
        planned_dates = {*contents.plans["morning"], *plan_lines["morning"].unique()}
        sent_directory = settings.out / SENT_DIRECTORY_NAME
        sent_files = _read_sent_directory(sent_directory, planned_dates, id_resolver, settings)
        plan_lines = pl.concat([plan_lines, *sent_files])
    plan_lines = pl.concat([plan_lines, _build_date_markers(plan_lines.select("morning").unique())])

    recorded_sent = contents.recorded_lines.filter(kind="sent").unique(DELIVERY_KEY, keep="last")
    sent_lines = contents.input_lines.filter(kind="sent").join(
        recorded_sent, on=[*DELIVERY_KEY, "units"], how="anti", maintain_order="left"
    )
    other_lines = contents.input_lines.filter(~pl.col("kind").is_in(["plan", "sent"]))
    entries = pl.concat([contents.recorded_lines, plan_lines, sent_lines, other_lines])

    latest_date = max([*contents.plans["morning"], *plan_lines["morning"].unique()], default=None)
    read_only_reason = ""
    if as_of_entry_id is not None:
        read_only_reason = "This run repeats an earlier one"
    elif latest_date is not None and latest_date > planning_date:
        read_only_reason = f"This morning is earlier than the journal's latest, {latest_date}"
    description = ""
    if len(contents.recorded_lines):
        description = f"The journal {path} holds {format_count(len(contents.plans), 'morning')}."
    snapshot = JournalSnapshot(
        path=path,
        planning_date=planning_date,
        last_entry_id=contents.last_entry_id,
        read_only_reason=read_only_reason,
        description=description,
        plans=contents.plans,
        new_stock_lines=contents.stock_lines,
        new_sent_lines=sent_lines.filter(pl.col("day") >= first_date),
        new_plan_lines=plan_lines.filter(pl.col("morning") < planning_date),
    )
    return replace(inputs, entries=entries), snapshot


def _read_contents(
    journal: Journal, file_contents: _JournalContents, first_date: date, id_resolver: IdResolver
) -> _JournalContents:
    plans = plan_repository.list_effective_plans(journal)
    recorded_lines = plan_repository.read_effective_lines(journal, first_date)
    recorded_lines = _respell_ids(recorded_lines, id_resolver)
    input_lines = _drop_unedited_plan_lines(
        journal, file_contents.input_lines, plans["morning"], id_resolver
    )
    stock_lines = file_contents.stock_lines
    if len(stock_lines) and _is_latest_stock(journal, stock_lines):
        # Adding the same count again would supersede what was recorded since.
        input_lines, stock_lines = input_lines.filter(~IS_STOCK_LINE), stock_lines.clear()
    return _JournalContents(input_lines, stock_lines, journal.last_entry_id, plans, recorded_lines)


def _is_latest_stock(journal: Journal, stock_lines: pl.DataFrame) -> bool:
    """Return True if the journal's latest `stock` entry has exactly `stock_lines`."""
    latest_digest = journal.list_entries("stock")["digest"].tail(1)
    return bool((latest_digest == compute_table_digest(cast_entry_lines(stock_lines))).any())


def _check_same_chain(journal: Journal, sales_stores: set[str], path: Path) -> None:
    journal_stores = journal.get_known_ids("store")
    shared_stores = set(map(normalize_id, journal_stores)) & set(map(normalize_id, sales_stores))
    if journal_stores and not shared_stores:
        raise InputError(
            "unknown_id",
            f"The journal {path} is of another chain: it shares no store with the sales. "
            f"It knows {format_truncated_list(sorted(journal_stores))}.",
            option="journal",
            hint=t"Give another {OptionName('out')} or {OptionName('journal')}.",
        )


def _respell_ids(lines: pl.DataFrame, id_resolver: IdResolver) -> pl.DataFrame:
    """Spell stores and items as the sales now do, since a spreadsheet may have changed them."""
    for key in SERIES_KEYS:
        ids = set(lines[key].unique().drop_nulls())
        if canonical_by_id := deepcopy(id_resolver).register_ids(key, ids, is_sales=False)[0]:
            lines = lines.with_columns(pl.col(key).replace(canonical_by_id))
    return lines


def _drop_unedited_plan_lines(
    journal: Journal, input_lines: pl.DataFrame, planned_dates: pl.Series, id_resolver: IdResolver
) -> pl.DataFrame:
    """Drop the lines that a journaled plan wrote. One that was edited becomes a sent order."""
    is_journaled = (pl.col("kind") == "plan") & pl.col("morning").is_in(planned_dates.implode())
    plan_lines = input_lines.filter(is_journaled)
    if plan_lines.is_empty():
        return input_lines
    plan_versions = journal.list_entries("plan").filter(
        pl.col("morning").is_in(plan_lines["morning"].implode())
    )
    written_lines = journal.read_table("lines", plan_versions["entry"], [*DELIVERY_KEY, "written"])
    assert written_lines is not None
    written_lines = _respell_ids(written_lines, id_resolver).rename({"written": "units"})
    edited_lines = plan_lines.join(
        written_lines, on=[*DELIVERY_KEY, "units"], how="anti", maintain_order="left"
    )
    edited_lines = edited_lines.with_columns(kind=pl.lit("sent"), morning=None)
    return pl.concat([input_lines.filter(~is_journaled), edited_lines], how="vertical_relaxed")


def _read_sent_directory(
    directory: Path, planned_dates: set[date], id_resolver: IdResolver, settings: Settings
) -> list[pl.DataFrame]:
    """Return the plans that only `directory` has, as after release 0.2 or a lost journal."""
    planned_stems = set(map(str, planned_dates))
    # shelfcast wrote these files, so the formats of the user's exports do not apply.
    read_settings = replace(settings, decimal=None, date_format=None, encoding=None)
    tables = []
    for path in sorted(directory.glob(SENT_FILE_PATTERN)):
        if path.stem in planned_stems:
            continue
        planning_date = pl.Series([path.stem]).str.to_date("%F", strict=False)[0]
        if planning_date is None:
            continue
        lines = parse_sent_tables([InputTable(path, SENT_SCHEMA, read_settings)], id_resolver)
        tables.append(
            lines.with_columns(
                kind=pl.lit("plan"), morning=planning_date, entry=UNRECORDED_ENTRY_ID
            )
        )
        tables.append(_build_date_markers(pl.DataFrame({"morning": [planning_date]})))
    return tables


def _build_date_markers(planning_dates: pl.DataFrame) -> pl.DataFrame:
    """Return a line for each date that says that a plan was made, even one without orders."""
    markers = planning_dates.with_columns(kind=pl.lit("morning"))
    return cast_entry_lines(markers, RECORDED_LINE_DTYPES)
