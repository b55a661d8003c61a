"""Rolling-horizon planning: the firm orders of the planning period, and provisional later ones."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.inventory.delivery_schedule import MAX_DELIVERY_GAP_PERIODS
from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.inventory.ordering.markdown_policy import MarkdownDecisions
from shelfcast.inventory.ordering.policy import (
    MAX_PERIODS_PAST_NEXT_DELIVERY,
    OrderingPolicy,
    OrderRound,
)
from shelfcast.inventory.simulation.customer_response import SalesDayDemand, simulate_sales_day
from shelfcast.inventory.supply_shortfall import compute_expected_shortfall


class PlanningHorizon(NamedTuple):
    """The extent of a plan, in periods from its first planning period."""

    order_period_count: int  # The periods whose orders are planned.
    forecast_period_count: int  # The forecast horizon that those orders need.


class PlanForecast(NamedTuple):
    """The forecast of all series of a panel from its planning period on."""

    source: PolicyDemandSource
    demand: DemandDistribution
    shortfall: np.ndarray  # [series], of `SHORTFALL_DTYPE`.


def compute_planning_horizon(
    policy: OrderingPolicy, planning_period: int, min_period_count: int, series_mask: Bools
) -> PlanningHorizon:
    """Return the horizon in which `policy` orders each series in `series_mask` at least once.

    It starts in `planning_period`, and spans at least `min_period_count` periods. The search for
    a series' first order ends after `MAX_DELIVERY_GAP_PERIODS`.
    """
    schedule = policy.delivery_schedule
    has_delivery = np.logical_or.reduce(schedule.has_delivery[planning_period:])
    needs_order = (
        series_mask & policy.item_parameters.is_orderable & has_delivery[schedule.calendar_index]
    )
    period_count, forecast_horizon = 0, 1
    while period_count < min_period_count or (
        needs_order.any() and period_count < MAX_DELIVERY_GAP_PERIODS
    ):
        series_indices, horizon = policy.get_forecast_requirements(
            planning_period + period_count, series_mask
        )
        needs_order[series_indices] = False
        forecast_horizon = max(forecast_horizon, period_count + horizon)
        period_count += 1
    max_horizon = period_count + schedule.max_lead_time + 2 * MAX_PERIODS_PAST_NEXT_DELIVERY
    return PlanningHorizon(period_count, min(forecast_horizon, max_horizon))


def plan_orders_over_horizon(
    policy: OrderingPolicy,
    inventory: InventoryState,
    forecast: PlanForecast,
    period_count: int,
    series_mask: Bools,
) -> list[OrderRound]:
    """Return the orders of `policy` for the series in `series_mask` over `period_count` periods.

    `inventory` is advanced in place. Later orders assume that the demand of each period before
    them equals the mean of `forecast`.
    """
    demand_source, demand, shortfall = forecast
    first_period = demand_source.feature_context.panel.today_index
    mean_demand: Floats = demand.mean
    order_rounds = []
    for step in range(period_count):
        period = first_period + step
        series_indices, horizon = policy.get_forecast_requirements(period, series_mask)
        if len(series_indices):
            sample_paths = demand_source.build_sample_paths(
                demand.select_rows(series_indices, slice(step, step + horizon)),
                series_indices,
                period,
                shortfall if step == 0 else None,
            )
            order_rounds += policy.place_orders(inventory, sample_paths, series_mask)
        markdowns = plan_markdowns(policy, inventory, demand_source, demand, step)
        period_mean = outflow = mean_demand[:, min(step, mean_demand.shape[1] - 1)]
        if step == 0:
            outflow = period_mean + compute_expected_shortfall(shortfall)
        simulate_sales_day(
            policy, inventory, period, SalesDayDemand(outflow, period_mean), markdowns
        )
    return order_rounds


def plan_markdowns(
    policy: OrderingPolicy,
    inventory: InventoryState,
    demand_source: PolicyDemandSource,
    demand: DemandDistribution,
    step: int = 0,
    planning_period: int | None = None,
) -> MarkdownDecisions | None:
    """Return the markdowns of `policy` in `planning_period`, or None if no series is eligible.

    That period is column `step` of `demand`. By default it is `step` periods after the planning
    period of the panel of `demand_source`. `inventory` must include its orders.
    """
    if planning_period is None:
        planning_period = demand_source.feature_context.panel.today_index + step
    candidates = policy.find_markdown_candidates(inventory, planning_period)
    if not len(candidates):
        return None
    first_step = min(step, demand.conditional_mean.shape[1] - 1)
    steps = slice(first_step, first_step + MAX_PERIODS_PAST_NEXT_DELIVERY)
    sample_paths = demand_source.build_sample_paths(
        demand.select_rows(candidates, steps), candidates, planning_period
    )
    return policy.optimize_markdowns(inventory, sample_paths)
