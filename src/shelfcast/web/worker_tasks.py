"""The app's calls into the pipeline: tasks for a worker process, and accessors for their results.

A task takes the keyword `arguments` of its command and a `progress` callback. The imports are
lazy, because a worker must limit its threads before the numerical libraries load.
"""

from contextlib import AbstractContextManager, suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

lazy import polars as pl

from shelfcast.errors import InputError
from shelfcast.run_log import ProgressCallback, RunLog
lazy from shelfcast.panel.timeline import MAX_SALES_DELAY_DAYS, build_timeline
lazy from shelfcast.pipeline.commands.check import run_check
lazy from shelfcast.pipeline.commands.plan import compute_plan_diagnostics, run_plan
lazy from shelfcast.pipeline.commands.replay import run_replay
lazy from shelfcast.pipeline.commands.review import run_review
lazy from shelfcast.pipeline.context import RunContext, open_context
lazy from shelfcast.pipeline.diagnostics import PlanDiagnostics
lazy from shelfcast.pipeline.inputs import read_input_files
lazy from shelfcast.pipeline.results import CheckResult

type SalesCheckResult = CheckResult[pl.DataFrame]
type Diagnostics = PlanDiagnostics


class SeriesTables(NamedTuple):
    """The tables that the order line page shows for one series."""

    sales: pl.DataFrame
    forecast: pl.DataFrame
    inventory: pl.DataFrame


def resolve_planning_date(
    arguments: dict[str, Any], today: date, *, progress: ProgressCallback
) -> date:
    """Return `today` if the sales are daily and recent, or else the date after the last sale."""
    with _open_task_context("plan", arguments | {"out": None}, progress) as context:
        inputs, _ = read_input_files(context)
        timeline = build_timeline(inputs, context.settings, RunLog())
    date_after_sales = timeline.periods.to_date(timeline.today_index)
    is_recent = today - timedelta(MAX_SALES_DELAY_DAYS) <= date_after_sales <= today + timedelta(1)
    return today if is_recent and timeline.periods.unit == "day" else date_after_sales


def run_plan_task(arguments: dict[str, Any], *, progress: ProgressCallback) -> Diagnostics:
    """Make and save a plan, and return its diagnostics."""
    with _open_task_context("plan", arguments, progress) as context:
        return run_plan(context).collect_diagnostics()


def run_diagnostics_task(arguments: dict[str, Any], *, progress: ProgressCallback) -> Diagnostics:
    """Return the diagnostics that `run_plan_task` would, without writing anything."""
    with _open_task_context("plan", arguments, progress) as context:
        return compute_plan_diagnostics(context)


def run_check_task(arguments: dict[str, Any], *, progress: ProgressCallback) -> SalesCheckResult:
    """Read every input table, and return a summary of how the sales were interpreted."""
    with _open_task_context("check", arguments, progress) as context:
        return run_check(context)


def run_report_task(command: str, arguments: dict[str, Any], *, progress: ProgressCallback) -> None:
    """Run `command`, which is `review` or `replay`, for the files that it writes."""
    run_report = run_review if command == "review" else run_replay
    with _open_task_context(command, arguments, progress) as context:
        run_report(context)


def get_planning_date(diagnostics: Diagnostics) -> date:
    """Return the date of the plan that `diagnostics` describes."""
    return diagnostics.index.periods.to_date(diagnostics.index.today_index)


def get_series_tables(diagnostics: Diagnostics, store: str, item: str) -> SeriesTables:
    """Return the sales history, the forecast and the inventory of `item` in `store`."""
    return SeriesTables(
        diagnostics.get_sales_history(store, item),
        diagnostics.get_forecast(store, item),
        diagnostics.get_inventory(store, item),
    )


def load_evaluation_kernels(diagnostics: Diagnostics) -> None:
    """Evaluate one line, so that no request has to wait for the compiled kernels to load."""
    for store, item in diagnostics.plan.order_lines.head(1).select("store", "item").rows():
        with suppress(InputError):
            diagnostics.evaluate_quantities(store, item, [0, 1])


def _open_task_context(
    command: str, arguments: dict[str, Any], progress: ProgressCallback
) -> AbstractContextManager[RunContext]:
    return open_context(command, arguments | {"progress": progress})
