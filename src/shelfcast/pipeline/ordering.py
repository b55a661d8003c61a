"""Build and calibrate the replenishment problem, and optimize the orders of a planning date."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config import Settings
from shelfcast.errors import InputError
from shelfcast.execution.daily_plan import PartitionedPlan, PlanRequest, build_partitioned_plan
from shelfcast.formatting import format_truncated_list
from shelfcast.inventory.estimation.discrepancy_rates import PRIOR_DISCREPANCY_RATES
from shelfcast.inventory.ordering.order_table import ORDER_TABLE_COLUMNS
from shelfcast.inventory.replenishment_problem import (
    ReplenishmentProblem,
    build_replenishment_problem,
)
from shelfcast.models import FittedModel
from shelfcast.models.external_forecast import ExternalForecastAdapter
from shelfcast.panel.panel import PanelIndex
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import fit_model, select_active_series
from shelfcast.pipeline.order_messages import log_plan_messages
from shelfcast.pipeline.panel import PreparedData, get_max_lead_time
from shelfcast.run_log import RunLog
lazy from shelfcast.inventory.simulation.policy_calibration import calibrate_policy

# A series gets an order line if it is on sale within this many days after the longest lead time.
ACTIVE_SERIES_LOOKAHEAD_DAYS = 14
# The calibration simulates the forecast of this many periods.
CALIBRATION_HORIZON = 7
# With weekly or monthly periods, this many periods take the place of a week.
MIN_CYCLE_PERIODS = 4
MAX_LISTED_ITEMS = 12


@dataclass(frozen=True)
class OrderingScope:
    """A replenishment problem, and the [series] mask of the series that get an order line."""

    problem: ReplenishmentProblem
    series_mask: Bools

    @property
    def orderable_mask(self) -> Bools:
        """The series of `series_mask` whose product has a valid price and cost."""
        return self.series_mask & self.problem.policy.item_parameters.is_orderable

    def select_series(self, series_indices: Ints) -> Self:
        """Return the scope restricted to `series_indices`, in that order."""
        return replace(
            self,
            problem=self.problem.select_series(series_indices),
            series_mask=self.series_mask[series_indices],
        )


def plan_orders(
    context: RunContext, prepared: PreparedData, *, period_count: int = 1
) -> PartitionedPlan:
    """Fit or load the run's model, and return the orders of `period_count` planning periods."""
    settings, log, panel_index = context.settings, context.log, prepared.panel_index
    scope = build_ordering_scope(prepared, settings, log)
    model: FittedModel
    if context.external_forecast:
        model = ExternalForecastAdapter.from_forecast(
            context.external_forecast, panel_index, panel_index.today_index
        )
        validate_forecast_coverage(model, prepared, scope.orderable_mask)
    else:
        horizon = compute_training_horizon(scope.problem, prepared)
        model = fit_model(context, prepared.partitioned_panel, horizon)
    problem = calibrate_problem(
        prepared, scope.problem, model, panel_index.today_index, settings, log
    )
    return optimize_orders(prepared, replace(scope, problem=problem), model, log, period_count)


def optimize_orders(
    prepared: PreparedData,
    scope: OrderingScope,
    model: FittedModel,
    log: RunLog,
    period_count: int = 1,
) -> PartitionedPlan:
    """Return the orders of `scope` for `period_count` planning periods, the first of them firm.

    Each partition predicts its demand with `model`, estimates its opening inventory, and then
    optimizes its orders. Every interface orders through this function.
    """
    with log.track_step("Ordering"):
        plan = build_partitioned_plan(
            prepared.partitioned_panel,
            prepared.inputs,
            prepared.partition_inputs,
            model,
            PlanRequest(
                problem=scope.problem,
                series_mask=scope.series_mask,
                discrepancy_rates=get_discrepancy_rates(prepared),
                period_count=period_count,
                horizon=prepared.horizon,
            ),
        )
        daily_plan = plan.daily_plan
    log_plan_messages(
        daily_plan, scope.problem, scope.series_mask, prepared.partitioned_panel, model, log
    )
    return plan


def build_orders_table(order_lines: pl.DataFrame, panel_index: PanelIndex) -> pl.DataFrame:
    """Return the public columns of `order_lines`, with the keys that the sales have."""
    return order_lines.select(*panel_index.key_columns, *ORDER_TABLE_COLUMNS)


def build_ordering_scope(prepared: PreparedData, settings: Settings, log: RunLog) -> OrderingScope:
    """Return the planning date's problem, with the series that are on sale or overridden."""
    panel_index = prepared.panel_index
    lookahead_days = get_max_lead_time(prepared.inputs, settings) + ACTIVE_SERIES_LOOKAHEAD_DAYS
    lookahead = ceil(lookahead_days / panel_index.periods.days_per_period)
    series_mask = select_active_series(
        prepared.partitioned_panel, max(prepared.horizon, lookahead), log
    )
    problem = build_problem(prepared, panel_index.today_index, series_mask, settings, log)
    if (overrides := problem.policy.overrides) is not None:
        current_overrides = overrides.rows.filter(pl.col("stop_period") > panel_index.today_index)
        series_mask[current_overrides["series"]] = True
    return OrderingScope(problem, series_mask)


def build_problem(
    prepared: PreparedData,
    planning_period: int,
    series_mask: Bools,
    settings: Settings,
    log: RunLog,
) -> ReplenishmentProblem:
    """Return the replenishment problem as of `planning_period`.

    Log each item of `series_mask` that cannot be ordered, and raise `InputError` if none can.
    """
    is_integer = prepared.partitioned_panel.collect_from_contexts(
        lambda feature_context: feature_context.is_integer[planning_period]
    )
    problem = build_replenishment_problem(
        prepared.inputs, prepared.panel_index, is_integer, settings, log
    )
    invalid_items = problem.series_table.filter(series_mask).drop_nulls("unorderable_reason")
    sort_keys = ["unorderable_reason", "item"]
    invalid_items = invalid_items.unique(sort_keys).sort(sort_keys)
    for (reason,), items in invalid_items.group_by("unorderable_reason", maintain_order=True):
        listed_items = format_truncated_list(items["item"], MAX_LISTED_ITEMS)
        hint = " Add it to the products, or use --costs." if "cost is empty" in reason else ""
        log.warning(f"Not ordered, since {reason}: {listed_items}.{hint}")
    if series_mask.any() and not OrderingScope(problem, series_mask).orderable_mask.any():
        item, reason = invalid_items.select("item", "unorderable_reason").row(0)
        raise InputError(
            "invalid_value",
            f"No item can be ordered. The first is {item}: {reason}.",
            source=prepared.inputs.source_labels["products"],
            option="products",
            hint="Check its item, price and cost columns.",
        )
    return problem


def calibrate_problem(
    prepared: PreparedData,
    problem: ReplenishmentProblem,
    model: FittedModel,
    planning_period: int,
    settings: Settings,
    log: RunLog,
) -> ReplenishmentProblem:
    """Return `problem` with its policy calibrated by simulating a week of `model`'s forecast.

    Only LIFO picking, a target fill rate or substitution need a calibration.
    """
    policy, panel_index = problem.policy, prepared.panel_index
    if not settings.pick and settings.fill_rate is None and policy.substitution_groups is None:
        return problem
    demand = prepared.partitioned_panel.predict_all_series(
        model, planning_period, CALIBRATION_HORIZON
    )
    if policy.overrides is not None:
        all_series = np.arange(panel_index.series_count)
        demand = policy.overrides.scale_demand(demand, all_series, planning_period)
    with log.track_step("Tuning the orders by simulation"):
        calibration = calibrate_policy(
            problem,
            policy,
            demand,
            panel_index.periods.with_start_index(planning_period),
            settings.fill_rate,
            settings.seed,
        )
    achieved_fill_rate = calibration.achieved_fill_rate
    if settings.fill_rate and achieved_fill_rate is not None:
        if achieved_fill_rate < settings.fill_rate:
            log.warning(
                f"A fill rate of {settings.fill_rate:.1%} is out of reach with these deliveries, "
                f"shelf lives and limits. The orders aim at {achieved_fill_rate:.1%}."
            )
        else:
            log.info(
                f"Counting each lost sale {calibration.policy.shortage_multiplier:.2f} times "
                f"serves {achieved_fill_rate:.1%} of demand in a simulated week."
            )
    return replace(problem, policy=calibration.policy)


def compute_training_horizon(problem: ReplenishmentProblem, prepared: PreparedData) -> int:
    """Return the periods to fit for: the horizon, or a week past the longest lead time."""
    week_length = max(prepared.panel_index.periods.cycle_length, MIN_CYCLE_PERIODS)
    return max(prepared.horizon, problem.policy.delivery_schedule.max_lead_time + week_length)


def get_discrepancy_rates(prepared: PreparedData) -> Floats:
    """Return the chain's estimated discrepancy rates, or the prior if no delivery is recorded."""
    if prepared.discrepancy_rates is None:
        return PRIOR_DISCREPANCY_RATES
    return prepared.discrepancy_rates


def validate_forecast_coverage(
    adapter: ExternalForecastAdapter, prepared: PreparedData, series_mask: Bools
) -> None:
    """Raise `InputError` if the external forecast lacks a series of `series_mask`."""
    partitioned_panel = prepared.partitioned_panel
    partition_masks = partitioned_panel.scatter_by_series(series_mask.take)
    today_index = prepared.panel_index.today_index
    partitioned_panel.map(adapter.validate_coverage, partition_masks, today_index).collect_values()
