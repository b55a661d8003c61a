"""Load the input tables of a run, and merge the journal's entries into them."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from shelfcast.config import Settings
from shelfcast.config.declaration import DAILY_COMMANDS
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.inputs import read_inputs
from shelfcast.ingest.item_replacement import apply_item_replacements
from shelfcast.panel.sales_aggregation import aggregate_inputs
from shelfcast.panel.timeline import build_timeline
from shelfcast.pipeline.context import RunContext
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs
lazy from shelfcast.inventory.closed_days import append_zero_sales_days, count_closed_days
lazy from shelfcast.pipeline.journal_snapshot import JournalSnapshot, load_journal_snapshot

# A run record gives a journal's digest as this prefix and the id of the last entry that was read.
JOURNAL_DIGEST_PREFIX = "entry "

# A dataclass evaluates its annotations, but not an alias, so this keeps the import lazy.
type _OptionalSnapshot = JournalSnapshot | None


@dataclass(frozen=True)
class LoadedInputs:
    """The tables of a run. `inputs` is `file_inputs` merged with the journal, if there is one."""

    inputs: Inputs
    file_inputs: Inputs
    id_resolver: IdResolver
    snapshot: _OptionalSnapshot


class _ClosedDayExtension(NamedTuple):
    inputs: Inputs
    is_date_ambiguous: bool  # The planning date could be later than the sales suggest.


def load_inputs(context: RunContext, *, with_summary: bool = False) -> LoadedInputs:
    """Return the run's tables. With `with_summary`, the sales carry their totals for `check`."""
    file_inputs, id_resolver = read_input_files(context, with_summary=with_summary)
    return _merge_journal(context, file_inputs, id_resolver, is_writer=False)


def load_aggregated_inputs(context: RunContext) -> Inputs:
    """Return the run's tables, with the sales summed as the options `by` and `target` ask."""
    return aggregate_inputs(load_inputs(context).inputs, context.settings, context.log)


def load_ordering_inputs(
    context: RunContext, *, is_writer: bool = False, with_summary: bool = False
) -> LoadedInputs:
    """Return the tables of a command that orders, and so needs the products.

    For a daily command, the sales are extended over days on which every store was closed.
    With `is_writer`, the run keeps the journal, which therefore need not exist yet.
    """
    if context.settings.products is None:
        raise InputError(
            "missing_option",
            "No products were given.",
            option="products",
            hint=t"Name their file with {OptionName('products')}. To start one from the sales, "
            t"run {CommandName('check')} with {OptionName('write_products', 'products.csv')}.",
        )
    file_inputs, id_resolver = read_input_files(context, with_summary=with_summary)
    is_date_ambiguous = False
    if context.command in DAILY_COMMANDS:
        file_inputs, is_date_ambiguous = _extend_over_closed_days(file_inputs, context.settings)
    loaded = _merge_journal(context, file_inputs, id_resolver, is_writer=is_writer)
    if is_date_ambiguous and loaded.snapshot is not None:
        _check_date_not_planned(loaded.snapshot)
    return loaded


def read_input_files(
    context: RunContext, *, with_summary: bool = False
) -> tuple[Inputs, IdResolver]:
    """Return the tables that the settings name, and the spellings of their stores and items."""
    executor, id_resolver = context.executor, IdResolver()
    with context.log.track_step("Reading"):
        _ = context.external_forecast  # Its digest must be known before digests are compared.
        inputs = read_inputs(
            context.settings, context.log, executor, id_resolver, with_summary=with_summary
        )
    context.manifest.digests.update(inputs.source_digests)
    return inputs, id_resolver


def infer_planning_date(inputs: Inputs, settings: Settings) -> date:
    """Return the option `today`, or else the start of the period after the last sale."""
    timeline = build_timeline(inputs, settings, RunLog())
    return timeline.periods.to_date(timeline.today_index)


def _merge_journal(
    context: RunContext, file_inputs: Inputs, id_resolver: IdResolver, *, is_writer: bool
) -> LoadedInputs:
    settings, inputs, snapshot = context.settings, file_inputs, None
    if isinstance(settings.journal, Path):
        inputs, snapshot = load_journal_snapshot(
            file_inputs,
            id_resolver,
            infer_planning_date(file_inputs, settings),
            settings,
            is_writer=is_writer,
            as_of_entry_id=_find_repeated_entry_id(context, settings.journal),
        )
        digest = f"{JOURNAL_DIGEST_PREFIX}{snapshot.last_entry_id}"
        context.manifest.add_digest("journal", settings.journal, digest)
        if snapshot.description:
            context.log.info(snapshot.description)
    for warning in context.manifest.iter_change_warnings():
        context.log.warning(warning)
    inputs = apply_item_replacements(inputs, context.log).with_compact_entries
    return LoadedInputs(inputs, file_inputs, id_resolver, snapshot)


def _find_repeated_entry_id(context: RunContext, journal_path: Path) -> int | None:
    """If the run repeats a record, return the id of the last entry that the recorded run read."""
    digest = context.manifest.get_previous_digest(journal_path) or ""
    entry_id = digest.removeprefix(JOURNAL_DIGEST_PREFIX)
    if not entry_id.isdecimal():
        return None
    output_directory = context.settings.out
    writes_beside_journal = (
        output_directory is not None and output_directory.resolve() == journal_path.resolve().parent
    )
    if writes_beside_journal and context.manifest.find_changed_inputs():
        return None  # This is a new day's plan, made with an earlier run's settings.
    return int(entry_id)


def _extend_over_closed_days(inputs: Inputs, settings: Settings) -> _ClosedDayExtension:
    """Add zero sales for the closed days after the last sale, since those leave no rows."""
    timeline = build_timeline(inputs, settings, RunLog())
    first_date = timeline.last_sales_date + timedelta(days=1)
    if timeline.periods.unit != "day" or settings.today == first_date:
        return _ClosedDayExtension(inputs, is_date_ambiguous=False)
    closed_day_count, days_without_order = count_closed_days(inputs, settings, first_date)
    if settings.today:
        day_count = min(closed_day_count, (settings.today - first_date).days)
    else:
        day_count = days_without_order
    if day_count:
        inputs = append_zero_sales_days(inputs, first_date, day_count)
    return _ClosedDayExtension(inputs, not settings.today and days_without_order < closed_day_count)


def _check_date_not_planned(snapshot: JournalSnapshot) -> None:
    if snapshot.planning_date in snapshot.plans["morning"] and not snapshot.read_only_reason:
        raise InputError(
            "missing_option",
            f"The sales end on the day before {snapshot.planning_date:%A %Y-%m-%d}, when the "
            "stores are closed, and that date is already planned.",
            option="today",
            hint=t"Give the planning date with {OptionName('today')}.",
        )
