"""Log the facts and warnings that accompany a day's orders."""

import polars as pl

from shelfcast.arrays import Bools, Ints
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.features.feature_context import FeatureContext
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.inventory.ordering.constraint_warnings import iter_constraint_warnings
from shelfcast.inventory.ordering.daily_plan import DailyPlan
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.inventory.simulation.customer_response import describe_response_assumptions
from shelfcast.models import FittedModel
from shelfcast.models.external_forecast import ExternalForecastAdapter
from shelfcast.panel.panel import PanelIndex
from shelfcast.run_log import RunLog


def log_plan_messages(
    plan: DailyPlan,
    problem: ReplenishmentProblem,
    series_mask: Bools,
    partitioned_panel: PartitionedPanel,
    model: FittedModel,
    log: RunLog,
) -> None:
    """Log the totals and assumptions of `plan`, and each limit or record that needs a check."""
    panel_index = partitioned_panel.panel_index
    log.info(_describe_firm_orders(plan.order_lines))
    for assumption in describe_response_assumptions(problem.policy):
        log.info(assumption)
    closure_lengths = partitioned_panel.collect_from_contexts(_get_store_closure_lengths)
    for warning in iter_constraint_warnings(
        plan.order_lines, problem, panel_index, series_mask, closure_lengths
    ):
        log.warning(warning)
    _warn_about_unplanned_periods(plan.unplanned_periods, panel_index, log)
    _warn_about_contradicted_orders(plan.alerts, panel_index, log)
    if isinstance(model, ExternalForecastAdapter):
        _warn_about_short_forecast(model, plan.order_lines, log)


def format_store_clause(stores: pl.Series, panel_index: PanelIndex) -> str:
    """Return ` in A, B` for `stores`, or an empty string if the sales name no store."""
    return f" in {format_truncated_list(stores)}" if "store" in panel_index.key_columns else ""


def _describe_firm_orders(order_lines: pl.DataFrame) -> str:
    firm_units = order_lines.filter("firm")["units"]
    if firm_units.is_empty():
        return "No order is due today. The lines show the next ones."
    return (
        f"{format_count(firm_units.sum(), 'unit')} to order today, "
        f"on {format_count((firm_units > 0).sum(), 'line')}."
    )


def _get_store_closure_lengths(feature_context: FeatureContext) -> Ints:
    """Return, for each series, the periods for which its store has now been without a sale."""
    store_indices = feature_context.store_grouping.group_indices
    return feature_context.activity.closure_length[-1, store_indices]


def _warn_about_unplanned_periods(periods: Ints, panel_index: PanelIndex, log: RunLog) -> None:
    recent_periods = periods[periods >= panel_index.today_index - panel_index.periods.cycle_length]
    if len(recent_periods):
        listed_dates = format_truncated_list(panel_index.periods.to_dates(recent_periods))
        log.warning(
            f"No plan was made on {listed_dates}, so nothing is taken to have been ordered then. "
            "If something was, record its delivery."
        )


def _warn_about_contradicted_orders(
    alerts: pl.DataFrame, panel_index: PanelIndex, log: RunLog
) -> None:
    if len(stores := alerts.filter(code="not_followed")["store"].sort()):
        log.warning(
            f"The sales{format_store_clause(stores, panel_index)} contradict the recorded orders "
            "day after day, so the plans are not being followed. Sell-outs are not read from "
            "them. Record what is really delivered."
        )


def _warn_about_short_forecast(
    adapter: ExternalForecastAdapter, order_lines: pl.DataFrame, log: RunLog
) -> None:
    uncovered_lines = order_lines.filter(
        "firm", pl.col("last_covered_period") >= adapter.stop_period, pl.col("units") > 0
    )
    if len(uncovered_lines):
        log.warning(
            f"The forecast ends on {adapter.forecast.dates[-1]}, but today's orders cover up to "
            f"{uncovered_lines['covers_until'].max()!s}. Its last days were repeated. "
            "Forecast more."
        )
