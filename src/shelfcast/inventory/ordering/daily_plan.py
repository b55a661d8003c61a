"""The plan of one planning date: orders, production, markdowns, cycle counts and alerts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.inventory.estimation.cycle_counts import build_cycle_count_list
from shelfcast.inventory.estimation.exploration_orders import select_exploration_orders
from shelfcast.inventory.estimation.opening_inventory import (
    OpeningInventory,
    estimate_opening_inventory,
)
from shelfcast.inventory.estimation.uncertainty import estimate_inventory_shortfall
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.ordering.alerts import build_alerts
from shelfcast.inventory.ordering.cook_and_pack_lists import build_production_batches
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.inventory.ordering.inventory_projection import project_inventory
from shelfcast.inventory.ordering.journal_overrides import resolve_overrides
from shelfcast.inventory.ordering.markdown_policy import MARKDOWN_LIST_SCHEMA, build_markdown_list
from shelfcast.inventory.ordering.order_table import (
    build_order_table,
    build_planned_order_table,
    select_next_orders,
)
from shelfcast.inventory.ordering.policy import ExplorationOrders, OrderingPolicy, OrderRound
from shelfcast.inventory.ordering.rolling_horizon import (
    PlanForecast,
    compute_planning_horizon,
    plan_markdowns,
    plan_orders_over_horizon,
)
from shelfcast.inventory.ordering.unavailability_reasons import explain_unavailability
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.panel.panel import Panel
from shelfcast.tables.inputs import Inputs


@dataclass(frozen=True)
class DailyPlan:
    """The plan of one partition of stores, or of all partitions combined."""

    demand: DemandDistribution
    shortfall: np.ndarray  # [series], of `SHORTFALL_DTYPE`.
    inventory_batches: InventoryBatches  # On hand and in transit, before this plan's orders.
    order_lines: pl.DataFrame
    production_batches: pl.DataFrame
    cycle_count_list: pl.DataFrame
    alerts: pl.DataFrame
    unplanned_periods: Ints  # Past periods that had an order due, but no plan.
    markdown_list: pl.DataFrame

    @classmethod
    def from_demand_source(
        cls,
        demand_source: PolicyDemandSource,
        inputs: Inputs,
        problem: ReplenishmentProblem,
        series_mask: Bools,
        discrepancy_rates: Floats,
        min_period_count: int,
        min_horizon: int,
    ) -> Self:
        """Return the plan of `problem` for the planning period of the panel of `demand_source`.

        It covers the series in `series_mask`, and those with inventory, an override or an
        exploration order. Orders are planned for at least `min_period_count` periods, and demand
        is forecast for at least `min_horizon`. The opening inventory is estimated from `inputs`
        and `discrepancy_rates`.
        """
        panel = demand_source.feature_context.panel
        planning_period, policy = panel.today_index, problem.policy.with_prices_and_menu(panel)
        opening_inventory = estimate_opening_inventory(panel, inputs, policy, discrepancy_rates)
        overrides, has_override = resolve_overrides(
            policy, inputs.entries, opening_inventory.delivery_lines, panel
        )
        is_explored = select_exploration_orders(opening_inventory, policy, panel)
        has_inventory = _build_inventory_mask(opening_inventory, panel.series_count)
        series_mask = series_mask | has_override | is_explored | has_inventory

        horizon = compute_planning_horizon(policy, planning_period, min_period_count, series_mask)
        demand = demand_source.predict_demand(
            np.arange(panel.series_count),
            planning_period,
            max(horizon.forecast_period_count, min_horizon),
        )
        inventory = _impute_unrecorded_deliveries(
            opening_inventory, policy, demand_source, demand, series_mask
        )
        batches = inventory.get_batches()
        exploration_orders = ExplorationOrders(planning_period, is_explored)
        policy = replace(policy, overrides=overrides, exploration_orders=exploration_orders)
        problem = replace(problem, policy=policy)
        shortfall = estimate_inventory_shortfall(
            opening_inventory, batches, discrepancy_rates, policy, planning_period
        )
        forecast = PlanForecast(demand_source, demand, shortfall)
        order_rounds = plan_orders_over_horizon(
            policy, inventory, forecast, horizon.order_period_count, series_mask
        )
        planned_orders = build_planned_order_table(order_rounds)

        periods_to_delivery = _count_periods_to_delivery(planned_orders, panel)
        projection = project_inventory(
            batches, demand.mean, planning_period, periods_to_delivery, policy.lifo_fraction
        )
        inventory_summary = opening_inventory.stock_source.to_frame().with_columns(
            first_period_waste=projection.first_period_waste,
            waste_before_delivery=projection.waste_before_delivery,
            total_waste=projection.total_waste,
        )
        lines = select_next_orders(planned_orders, problem, planning_period, series_mask)
        reasons = explain_unavailability(lines, demand_source.feature_context, inputs)
        lines = lines.with_columns(unavailability_reason=reasons)
        lines = build_order_table(lines, problem, panel, batches, inventory_summary)
        projection = projection._replace(lost_sales=np.where(series_mask, projection.lost_sales, 0))
        return cls(
            demand=demand,
            shortfall=shortfall,
            inventory_batches=batches,
            order_lines=lines,
            production_batches=build_production_batches(planned_orders, batches, problem, panel),
            cycle_count_list=build_cycle_count_list(
                opening_inventory, batches, lines, problem, discrepancy_rates, planning_period
            ),
            alerts=build_alerts(opening_inventory, projection, lines, problem, panel, demand.mean),
            unplanned_periods=opening_inventory.unplanned_periods,
            markdown_list=_plan_markdown_list(batches, order_rounds, problem, forecast),
        )


def _build_inventory_mask(opening_inventory: OpeningInventory, series_count: int) -> Bools:
    """Return [series]: the series has a batch that does not rest on an assumed delivery."""
    has_batch = np.isin(np.arange(series_count), opening_inventory.batches.series_index)
    return has_batch & ~opening_inventory.posterior.final_states["is_delivery_assumed"]


def _count_periods_to_delivery(planned_orders: pl.DataFrame, panel: Panel) -> Ints:
    """Return [series]: the periods until its first planned arrival, or until the panel ends."""
    first_arrival = np.full(panel.series_count, panel.period_count - 1)
    np.minimum.at(
        first_arrival,
        planned_orders["series"].to_numpy(),
        planned_orders["arrival_period"].to_numpy(),
    )
    return first_arrival - panel.today_index


def _plan_markdown_list(
    batches: InventoryBatches,
    order_rounds: list[OrderRound],
    problem: ReplenishmentProblem,
    forecast: PlanForecast,
) -> pl.DataFrame:
    """Return the markdown list for the opening `batches` and the firm ones of `order_rounds`."""
    if problem.policy.markdown_policy is None:
        return MARKDOWN_LIST_SCHEMA.to_frame()
    panel = forecast.source.feature_context.panel
    inventory = InventoryState(panel.series_count, batches)
    for order_round in order_rounds:
        if order_round.planning_period == panel.today_index:
            inventory.add_batches(order_round.batches)
    markdowns = plan_markdowns(problem.policy, inventory, forecast.source, forecast.demand)
    if markdowns is None:
        return MARKDOWN_LIST_SCHEMA.to_frame()
    return build_markdown_list(markdowns, inventory.get_batches(), problem.series_table, panel)


def _impute_unrecorded_deliveries(
    opening_inventory: OpeningInventory,
    policy: OrderingPolicy,
    demand_source: PolicyDemandSource,
    demand: DemandDistribution,
    series_mask: Bools,
) -> InventoryState:
    """Return the opening inventory, with the deliveries in transit that have no record.

    Each such delivery is assumed to hold what `policy` would order for it now.
    """
    inventory = InventoryState(len(series_mask), opening_inventory.batches)
    series_indices = np.flatnonzero(opening_inventory.is_delivery_assumed.any(0) & series_mask)
    if not len(series_indices):
        return inventory
    planning_period = demand_source.feature_context.panel.today_index
    sample_paths = demand_source.build_sample_paths(
        demand.select_rows(series_indices), series_indices, planning_period
    )
    for step, is_assumed in enumerate(opening_inventory.is_delivery_assumed[:, series_indices]):
        if is_assumed.any():
            arrival_period = np.full(is_assumed.sum(), planning_period + step)
            due_orders = policy.build_due_orders(series_indices[is_assumed], arrival_period)
            order_round = policy.optimize_order_round(inventory, sample_paths, *due_orders)
            inventory.add_batches(order_round.batches)
    return inventory
