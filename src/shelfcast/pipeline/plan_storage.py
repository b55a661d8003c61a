"""Commit a day's plan to the journal, and write the files that agree with it."""

from datetime import datetime
from pathlib import Path

import polars as pl

from shelfcast.execution.daily_plan import PartitionedPlan
from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.export.output_files import (
    SENT_DIRECTORY_NAME,
    check_inputs_not_overwritten,
    write_files,
)
from shelfcast.export.table_encoding import FileContent
from shelfcast.inventory.ordering.daily_plan import DailyPlan
from shelfcast.inventory.ordering.forecast_snapshot import build_forecast_snapshot
from shelfcast.inventory.ordering.journal_overrides import is_plan_approved
from shelfcast.journal.plan_repository import DELIVERY_KEY, add_plan, list_effective_plans
from shelfcast.journal.repository import Journal, open_journal
from shelfcast.panel.panel import PanelIndex
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.journal_snapshot import JournalSnapshot
from shelfcast.pipeline.ordering import build_orders_table
from shelfcast.pipeline.outputs import REPORT_FILE_NAME
from shelfcast.pipeline.panel import PreparedData
from shelfcast.tables.keys import SERIES_KEYS

# The sent files of this many latest plans are written again if they are missing or stale.
RESTORED_PLAN_COUNT = 14
# Some file systems round modification times to this many seconds.
MTIME_RESOLUTION_SECONDS = 2
PROVISIONAL_LINE_COLUMNS = (
    "series",
    *SERIES_KEYS,
    "name",
    "kitchen",
    "order_date",
    "cook_date",
    "delivery_date",
    "units",
)


def save_plan(
    context: RunContext,
    prepared: PreparedData,
    snapshot: JournalSnapshot | None,
    plan: PartitionedPlan,
    content_by_name: dict[str, FileContent],
) -> None:
    """Commit `plan` to the journal of `snapshot`, and write its files to the output directory.

    The journal commits first. If the files then fail, the next run writes them from the journal.
    If another run has made a later plan meanwhile, no file is written.
    """
    settings, manifest, panel_index = context.settings, context.manifest, prepared.panel_index
    directory = settings.out or Path()
    orders = build_orders_table(plan.daily_plan.order_lines, panel_index)
    files = {directory / name: content for name, content in content_by_name.items()}
    planning_date = panel_index.periods.to_date(panel_index.today_index)
    sent_path = directory / SENT_DIRECTORY_NAME / f"{planning_date}.csv"
    if files and _can_write_sent_file(sent_path, directory, snapshot):
        files[sent_path] = orders.filter("firm")
    if snapshot is None or snapshot.read_only_reason:
        if files:
            write_files(files, settings, manifest)
    else:
        check_inputs_not_overwritten(files, settings, manifest)
        entry_id = _commit_plan(snapshot, prepared, plan, orders, settings.author)
        # Holding the journal open for writing makes other runs wait until the files are written.
        with open_journal(snapshot.path, writable=True) as journal:
            is_latest = list_effective_plans(journal)["entry"][-1] == entry_id
            if is_latest and files:
                restored_files = _restore_sent_files(journal, sent_path.parent)
                write_files(restored_files | files, settings, manifest)
        if not is_latest:
            context.log.warning(
                "Another run has made a later plan meanwhile, so its lists are left in place."
            )
            return
    if files:
        context.log.report_progress(f"Wrote the plan. Open {directory / REPORT_FILE_NAME}")


def _can_write_sent_file(path: Path, directory: Path, snapshot: JournalSnapshot | None) -> bool:
    """A read-only run must not change what a later run would take to have been ordered."""
    if snapshot is None or not snapshot.read_only_reason:
        return True
    return not path.exists() and directory.resolve() != snapshot.path.resolve().parent


def _commit_plan(
    snapshot: JournalSnapshot,
    prepared: PreparedData,
    plan: PartitionedPlan,
    orders: pl.DataFrame,
    author: str | None,
) -> int | None:
    """Add the plan with its inputs' count and sent orders, in one transaction.

    Return its entry's id, or None if the date was approved or a later one planned meanwhile.
    """
    inputs, planning_date = prepared.inputs, snapshot.planning_date
    lines = _build_journal_lines(plan.daily_plan, inputs.entries, prepared.panel_index)
    tables = {
        "orders": PartitionedTable.from_table(orders),
        "forecast": plan.build_table(_build_forecast_snapshot),
        "ahead": plan.build_table(_build_provisional_lines),
    }
    known_ids = _collect_known_ids(prepared)
    with open_journal(snapshot.path, writable=True) as journal:
        journal.add_known_ids(known_ids)
        snapshot.add_inputs(journal, author, inputs.source_labels.get("stock"))
        is_approved_now = journal.find_latest_entry("approval", planning_date) is not None
        if is_approved_now and not is_plan_approved(inputs.entries, prepared.panel_index):
            return None
        if (journal.latest_planning_date or planning_date) > planning_date:
            return None
        return add_plan(journal, planning_date, lines, tables)


def _collect_known_ids(prepared: PreparedData) -> dict[str, set[str]]:
    """Return the stores and items that later entries may name."""
    panel_index, inputs = prepared.panel_index, prepared.inputs
    ids_by_key = {key: set(panel_index.series[key].unique()) for key in SERIES_KEYS}
    for key, table in (("store", inputs.locations), ("item", inputs.products)):
        if table is not None and key in panel_index.key_columns:
            ids_by_key[key] |= set(table[key])
    return ids_by_key


def _build_journal_lines(
    plan: DailyPlan, entries: pl.DataFrame, panel_index: PanelIndex
) -> pl.DataFrame:
    """Return the firm lines as the journal stores them.

    A quantity that came from another entry is not stored as `units`, so that it can be undone.
    """
    lines = plan.order_lines.filter("firm").rename({"delivery_date": "day"})
    overridden_keys = entries.filter(pl.col("kind").is_in(["order", "delivery"]))
    overridden_keys = overridden_keys.select(*DELIVERY_KEY, has_entry=True).unique()
    lines = lines.join(overridden_keys, on=DELIVERY_KEY, how="left", maintain_order="left")
    is_override = pl.col("limited_by") == "override"
    lines = lines.select(
        *DELIVERY_KEY,
        written="units",
        units=pl.when(is_override & pl.col("has_entry")).then("suggested_units").otherwise("units"),
        suggested=pl.when(is_override).then("suggested_units").otherwise("units"),
    )
    if is_plan_approved(entries, panel_index):
        planning_date = panel_index.periods.to_date(panel_index.today_index)
        approved_lines = entries.filter(kind="plan", morning=planning_date)
        approved_lines = approved_lines.select(*DELIVERY_KEY, "units", "suggested")
        lines = lines.update(approved_lines, on=DELIVERY_KEY)
    return lines


def _build_provisional_lines(plan: DailyPlan, panel_index: PanelIndex) -> pl.DataFrame:
    """Return the coming week's lines, which are the fallback if a later day's run fails."""
    provisional_batches = plan.production_batches.filter(~pl.col("firm"))
    return provisional_batches.select(PROVISIONAL_LINE_COLUMNS).sort("series", "delivery_date")


def _build_forecast_snapshot(plan: DailyPlan, panel_index: PanelIndex) -> pl.DataFrame:
    return build_forecast_snapshot(plan.demand, panel_index, panel_index.today_index)


def _restore_sent_files(journal: Journal, directory: Path) -> dict[Path, FileContent]:
    """Return the sent files of earlier plans whose run ended before it had written them."""
    files: dict[Path, FileContent] = {}
    earlier_plans = list_effective_plans(journal)[-RESTORED_PLAN_COUNT:-1]
    for entry_id, planning_date, made_at in earlier_plans.select("entry", "morning", "made").rows():
        path = directory / f"{planning_date}.csv"
        commit_time = datetime.fromisoformat(made_at).timestamp()
        if path.exists() and path.stat().st_mtime + MTIME_RESOLUTION_SECONDS >= commit_time:
            continue
        if (orders := journal.read_table("orders", [entry_id])) is not None:
            files[path] = orders.drop("entry").filter("firm")
    return files
