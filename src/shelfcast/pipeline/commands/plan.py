"""The `plan` command: the day's orders, with the lists, the workbook and the report."""

from dataclasses import dataclass

import polars as pl

from shelfcast.execution.daily_plan import PartitionedPlan
from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.export.output_files import validate_output_directory
from shelfcast.inventory.ordering.markdown_policy import MARKDOWN_LIST_SCHEMA
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.ordering import plan_orders
from shelfcast.pipeline.panel import PreparedData, prepare_ordering_data
from shelfcast.pipeline.plan_lists import build_plan_forecast, build_plan_lists, render_plan_files
from shelfcast.pipeline.plan_storage import save_plan
lazy from shelfcast.inventory.ordering.ingredient_purchases import PURCHASE_SCHEMA
lazy from shelfcast.pipeline.diagnostics import PlanDiagnostics
lazy from shelfcast.pipeline.results import Plan


@dataclass(frozen=True)
class CompletedPlan:
    """A saved plan whose long tables are still in their partitions.

    Its methods need the run's executor, so call them before the context is closed.
    """

    prepared: PreparedData
    plan: PartitionedPlan
    lists: dict[str, pl.DataFrame]
    forecast: PartitionedTable
    warnings: list[str]

    def collect_diagnostics(self) -> PlanDiagnostics:
        """Return the diagnostics of `plan`, collected from all partitions."""
        return PlanDiagnostics.from_plan(self.prepared.partitioned_panel, self.plan)

    def collect_result(self) -> Plan[pl.DataFrame]:
        """Return every table in this process. A list without its inputs is empty."""
        empty_lists = {
            "markdowns": MARKDOWN_LIST_SCHEMA.to_frame(),
            "ingredients": PURCHASE_SCHEMA.to_frame(),
        }
        return Plan(
            forecast=self.forecast.collect_rows(),
            warnings=self.warnings,
            diagnostics=self.collect_diagnostics(),
            **empty_lists | self.lists,
        )


def run_plan(context: RunContext) -> CompletedPlan:
    """Plan a week of orders, commit today's to the journal, and write the files if `out` is set."""
    settings, log = context.settings, context.log
    validate_output_directory(settings.out)
    prepared, snapshot = prepare_ordering_data(context, is_writer=True)
    plan = plan_orders(context, prepared, period_count=prepared.panel_index.periods.cycle_length)
    if snapshot and snapshot.read_only_reason:
        log.warning(f"{snapshot.read_only_reason}, so it changes no record.")
    lists = build_plan_lists(prepared, plan, log)
    forecast = build_plan_forecast(prepared, plan, settings.quantiles)
    files = render_plan_files(context, prepared, plan, lists, forecast) if settings.out else {}
    save_plan(context, prepared, snapshot, plan, files)
    return CompletedPlan(prepared, plan, lists, forecast, log.warnings)


def compute_plan_diagnostics(context: RunContext) -> PlanDiagnostics:
    """Return the diagnostics of today's orders as `run_plan` would make them, saving nothing."""
    prepared, _ = prepare_ordering_data(context, is_writer=True)
    return PlanDiagnostics.from_plan(prepared.partitioned_panel, plan_orders(context, prepared))
