"""Derive the lists, the forecast table, the workbook and the report from a day's orders."""

from functools import partial

import polars as pl

from shelfcast.arrays import Bools
from shelfcast.distributions.forecast_tables import build_forecast_cells, build_forecast_table
from shelfcast.execution.daily_plan import PartitionedPlan
from shelfcast.execution.executor import Executor
from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.export.table_encoding import FileContent
from shelfcast.export.workbook import MAX_WORKSHEET_ROWS, encode_workbook
from shelfcast.inventory.ordering.alerts import ALERT_SCHEMA
from shelfcast.inventory.ordering.constraint_warnings import iter_kitchen_overload_warnings
from shelfcast.inventory.ordering.cook_and_pack_lists import add_batch_surplus, build_pack_list
from shelfcast.inventory.ordering.daily_plan import DailyPlan
from shelfcast.panel.panel import PanelIndex
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import find_active_series
from shelfcast.pipeline.ordering import build_orders_table
from shelfcast.pipeline.outputs import REPORT_FILE_NAME
from shelfcast.pipeline.panel import PreparedData
from shelfcast.reports.plan import PlanReport
from shelfcast.run_log import RunLog
from shelfcast.tables.keys import SERIES_KEYS
lazy from shelfcast.inventory.ordering.ingredient_purchases import plan_purchases

# The lists that become worksheets, in their order.
WORKSHEET_LISTS = ("orders", "cook_list", "pack_list", "count_list", "markdowns", "ingredients")


def build_plan_lists(
    prepared: PreparedData, plan: PartitionedPlan, log: RunLog
) -> dict[str, pl.DataFrame]:
    """Return the lists of `plan`, keyed by their file's stem.

    `markdowns` and `ingredients` are present only if the inputs allow them. `attention` includes
    every warning that `log` holds.
    """
    panel_index, problem, daily_plan = prepared.panel_index, plan.problem, plan.daily_plan
    absent_keys = [key for key in SERIES_KEYS if key not in panel_index.key_columns]
    cook_list = plan.build_cook_list()
    for warning in iter_kitchen_overload_warnings(cook_list, problem, panel_index.periods):
        log.warning(warning)
    optional_lists = {}
    if problem.policy.markdown_policy is not None:
        optional_lists["markdowns"] = daily_plan.markdown_list.drop(absent_keys)
    if prepared.inputs.recipes is not None:
        purchases = plan_purchases(
            add_batch_surplus(plan.collect_production_batches(), cook_list),
            prepared.inputs.recipes,
            daily_plan.demand,
            problem.policy.delivery_schedule,
            panel_index,
            prepared.inputs.source_labels,
        )
        optional_lists["ingredients"] = purchases.table
        for warning in purchases.warnings:
            log.warning(warning)
    warning_alerts = pl.DataFrame({"text": log.warnings}, {"text": pl.String})
    warning_alerts = warning_alerts.with_columns(code=pl.lit("check"))
    alerts = pl.concat([daily_plan.alerts, warning_alerts], how="diagonal")
    return {
        "orders": build_orders_table(daily_plan.order_lines, panel_index),
        "cook_list": cook_list,
        "pack_list": build_pack_list(daily_plan.production_batches, panel_index),
        "count_list": daily_plan.cycle_count_list.drop(absent_keys),
        "attention": alerts.select(ALERT_SCHEMA.names()),
        **optional_lists,
    }


def build_plan_forecast(
    prepared: PreparedData, plan: PartitionedPlan, quantile_levels: tuple[float, ...]
) -> PartitionedTable:
    """Return the forecast table of the active series, left in the partitions of `plan`."""
    horizon = prepared.horizon

    def build_partition_table(
        daily_plan: DailyPlan, panel_index: PanelIndex, series_mask: Bools
    ) -> pl.DataFrame:
        demand = daily_plan.demand.select_rows(slice(None), slice(horizon))
        cells = build_forecast_cells(series_mask, horizon)
        return build_forecast_table(panel_index, demand, cells, quantile_levels)

    is_active = find_active_series(prepared.partitioned_panel, horizon)
    return plan.build_table(build_partition_table, is_active)


def render_plan_files(
    context: RunContext,
    prepared: PreparedData,
    plan: PartitionedPlan,
    lists: dict[str, pl.DataFrame],
    forecast: PartitionedTable,
) -> dict[str, FileContent]:
    """Return the content of each file of the plan, by its name in the output directory."""
    log, daily_plan = context.log, plan.daily_plan
    list_names = [name for name in WORKSHEET_LISTS if name in lists]
    worksheets = {
        name.replace("_", " "): lists[name]
        for name in list_names
        if len(lists[name]) <= MAX_WORKSHEET_ROWS
    }
    if len(worksheets) < len(list_names):
        log.warning("Some lists are too long for Excel, and are only in the CSV files.")
    demand = daily_plan.demand.select_rows(slice(None), slice(prepared.horizon))
    report = PlanReport(
        prepared.partitioned_panel, plan.problem, demand, daily_plan.order_lines, lists
    )
    renderers = [partial(encode_workbook, worksheets), partial(report.render_html, log)]
    with log.track_step("Writing"):
        executor = Executor(context.settings.threads)
        workbook, page = executor.scatter(renderers).map_and_collect(lambda render: render())
    files: dict[str, FileContent] = {f"{name}.csv": table for name, table in lists.items()}
    return files | {"forecast.csv": forecast, "plan.xlsx": workbook, REPORT_FILE_NAME: page}
