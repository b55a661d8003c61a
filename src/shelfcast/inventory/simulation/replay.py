"""Replay of ordering policies on past demand, with each order using only what was known then."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from shelfcast.arrays import Bools, Floats, accumulate_any
from shelfcast.features.feature_context import FeatureContext
from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.inventory.ordering.order_up_to_baseline import (
    WeekdayAverages,
    place_baseline_orders,
)
from shelfcast.inventory.ordering.policy import MAX_PERIODS_PAST_NEXT_DELIVERY, OrderingPolicy
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.inventory.simulation.actual_deliveries import replay_actual_deliveries
from shelfcast.inventory.simulation.customer_response import (
    SalesDayDemand,
    SalesDayOutcome,
    simulate_sales_day,
)

# The names of the policies, as they appear in the outputs.
OPTIMIZED_POLICY = "shelfcast"
BASELINE_POLICY = "usual rule"  # An order-up-to policy.
ACTUAL_POLICY = "really sent"  # The recorded deliveries.
MATCHED_OPTIMIZED_POLICY = "shelfcast, where there is a record"
# These two have optimized orders under a fixed markdown rule.
NO_MARKDOWN_POLICY = "no cuts"
ALWAYS_MARKDOWN_POLICY = "every last-day unit cut"

# The points of each policy's trade-off curve between waste and fill rate. The multipliers scale the
# policy's shortage multiplier, so the first run is the policy itself.
REPLAY_SHORTAGE_MULTIPLIERS = (1.0, 0.25, 0.5, 2.0, 4.0, 10.0)
BASELINE_SAFETY_FACTORS = (-1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)
# The first five measures are in units, and the rest in money.
REPLAY_MEASURES = (
    "demand",
    "delivered",
    "lost",
    "wasted",
    "sold_at_cut",
    "lost_margin",
    "waste_cost",
    "holding_cost",
    "net_markdown_cost",
)


class ReplayLedger(NamedTuple):
    """The flows under the optimized policy. Arrays are [day, series], in units."""

    delivered: Floats
    sold: Floats  # Excludes `markdown_induced_sales`.
    wasted: Floats
    on_hand: Floats
    lost: Floats
    markdown_induced_sales: Floats
    sold_at_markdown: Floats


@dataclass
class PolicyRun:
    """The totals of `REPLAY_MEASURES` for one policy at one value of its parameter."""

    policy_name: str
    parameter_value: float
    series_totals: Floats  # [measure, series]
    daily_totals: Floats  # [day, measure]

    def add_measures(self, day_index: int, measures: Floats) -> None:
        """Add the `measures` [measure, series] of the day at `day_index` to the totals."""
        self.series_totals += measures
        self.daily_totals[day_index] = measures.sum(1)

    def get_measure(self, name: str) -> Floats:
        """Return the totals [series] of the measure `name`."""
        return self.series_totals[REPLAY_MEASURES.index(name)]


@dataclass(frozen=True)
class PolicyReplay:
    """The results of ordering policies simulated on past demand, from `start_period` on."""

    start_period: int
    sales: Floats  # [day, series]: the recorded sales.
    demand: Floats  # [day, series]
    is_estimated: Bools  # [day, series]: the demand differs from the sales, or may do so.
    is_scored: Bools  # [day, series]: true from the first delivery of a replayed order on.
    has_delivery_records: Bools  # [day, series]: scored, and the actual deliveries are known.
    has_sales_row: Bools  # [series]: the sales data has a row in the replayed days.
    ledger: ReplayLedger
    policy_runs: list[PolicyRun]  # The first is the optimized policy itself.


def estimate_past_demand(context: FeatureContext, periods: slice) -> tuple[Floats, Bools]:
    """Return the demand [period, series] in `periods`, and a mask of where it is estimated.

    The demand is the primary sales, raised to a sampled demand during a stockout.
    """
    panel = context.panel
    sales = np.nan_to_num(panel.primary_sales[periods])
    if panel.non_primary_sales is None:
        is_estimated = np.zeros(sales.shape, bool)
    else:
        is_estimated = panel.non_primary_sales[periods] > 0
    if panel.stockout_fraction is None:
        return sales, is_estimated
    is_stockout = panel.stockout_fraction[periods] > 0
    demand = np.where(is_stockout, np.maximum(context.demand.sampled[periods], sales), sales)
    return demand, is_estimated | is_stockout


def replay_policies(
    context: FeatureContext,
    stop_period: int,
    refits: Mapping[int, tuple[OrderingPolicy, PolicyDemandSource]],
    include_actual: bool,
) -> PolicyReplay:
    """Return the replay of all policies from the first period of `refits` to `stop_period`.

    `refits` maps a period to the policy and the demand source that apply from then on. With
    `include_actual`, the recorded deliveries are scored too.
    """
    panel, start_period = context.panel, min(refits)
    periods = slice(start_period, stop_period)
    demand, is_estimated = estimate_past_demand(context, periods)
    policy, demand_source = refits[start_period]

    def create_run(policy_name: str, parameter_value: float) -> PolicyRun:
        return PolicyRun(
            policy_name,
            parameter_value,
            series_totals=np.zeros((len(REPLAY_MEASURES), panel.series_count)),
            daily_totals=np.zeros((stop_period - start_period, len(REPLAY_MEASURES))),
        )

    runs = [create_run(OPTIMIZED_POLICY, multiplier) for multiplier in REPLAY_SHORTAGE_MULTIPLIERS]
    runs += [create_run(BASELINE_POLICY, factor) for factor in BASELINE_SAFETY_FACTORS]
    if policy.markdown_policy is not None:
        runs += [create_run(NO_MARKDOWN_POLICY, 1.0), create_run(ALWAYS_MARKDOWN_POLICY, 1.0)]
    inventories = [InventoryState(panel.series_count) for _ in runs]
    actual_run = create_run(ACTUAL_POLICY, 0.0)
    matched_run = create_run(MATCHED_OPTIMIZED_POLICY, 1.0)

    is_scored = _mark_scored_periods(policy, periods)
    actual_flows = None
    has_records = np.zeros_like(is_scored)
    if include_actual:
        actual_flows = replay_actual_deliveries(panel, policy, start_period, stop_period)
        has_records = is_scored & actual_flows.has_delivery_records

    ledger_rows = []
    for day_index, period in enumerate(range(start_period, stop_period)):
        policy, demand_source = refits.get(period, (policy, demand_source))
        day = _ReplayDay.from_forecast(policy, demand_source, period, demand[day_index])
        for run, inventory in zip(runs, inventories, strict=True):
            outcome = day.simulate_run(run, inventory)
            measures = day.compute_measures(outcome)
            run.add_measures(day_index, measures * is_scored[day_index])
            if run is runs[0]:
                ledger_rows.append(_build_ledger_row(outcome, measures))
                matched_run.add_measures(day_index, measures * has_records[day_index])
        if actual_flows is not None:
            # The recorded sales count in full, even where they exceed the recorded inventory.
            measures = day.compute_measures(actual_flows.get_day_outcome(day_index))
            actual_run.add_measures(day_index, measures * has_records[day_index])

    return PolicyReplay(
        start_period=start_period,
        sales=np.nan_to_num(panel.units[periods]),
        demand=demand,
        is_estimated=is_estimated,
        is_scored=is_scored,
        has_delivery_records=has_records,
        has_sales_row=np.logical_or.reduce(panel.has_sales_row[start_period:]),
        ledger=ReplayLedger(*np.stack(ledger_rows, 1)),
        policy_runs=[*runs, actual_run, matched_run] if include_actual else runs,
    )


def _mark_scored_periods(policy: OrderingPolicy, periods: slice) -> Bools:
    """Return [period, series]: true from the first delivery that was ordered within `periods`."""
    schedule = policy.delivery_schedule
    is_replayed = (schedule.has_delivery & (schedule.order_period >= periods.start))[periods]
    has_started = accumulate_any(is_replayed)[:, schedule.calendar_index]
    return has_started & policy.item_parameters.is_orderable


def _build_ledger_row(outcome: SalesDayOutcome, measures: Floats) -> tuple[Floats, ...]:
    """Return one day's arrays [series], in the order of the fields of `ReplayLedger`."""
    return np.broadcast_arrays(
        *outcome.flows,
        measures[REPLAY_MEASURES.index("lost")],
        outcome.markdown_induced_sales,
        outcome.sold_at_markdown,
    )


@dataclass(frozen=True)
class _ReplayDay:
    """The demand and the forecasts of one period, which all runs share."""

    policy: OrderingPolicy
    period: int
    demand: Floats
    margin: Floats
    order_paths: SamplePaths | None  # Of the series that order in this period, if any do.
    weekday_averages: WeekdayAverages | None  # The baseline policy's forecast for those series.
    response_paths: SamplePaths | None  # Of all series, if there is substitution or markdown.
    mean_demand: Floats  # The forecast by which customers choose substitutes.

    @classmethod
    def from_forecast(
        cls, policy: OrderingPolicy, demand_source: PolicyDemandSource, period: int, demand: Floats
    ) -> Self:
        series_indices = np.arange(len(demand))
        order_paths = demand_source.predict_sample_paths(policy, period)
        averages = None
        if order_paths:
            context = demand_source.feature_context
            averages = WeekdayAverages.from_sales_history(context, order_paths)
        response_paths, mean_demand = None, demand
        if policy.substitution_groups or policy.markdown_policy:
            horizon = MAX_PERIODS_PAST_NEXT_DELIVERY if policy.markdown_policy else 1
            forecast = demand_source.predict_demand(series_indices, period, horizon)
            response_paths = demand_source.build_sample_paths(forecast, series_indices, period)
            mean_demand = forecast.mean[:, 0]
        periods = np.full(len(demand), period)
        return cls(
            policy=policy,
            period=period,
            demand=demand,
            margin=policy.compute_margin(series_indices, periods, periods),
            order_paths=order_paths,
            weekday_averages=averages,
            response_paths=response_paths,
            mean_demand=mean_demand,
        )

    def simulate_run(self, run: PolicyRun, inventory: InventoryState) -> SalesDayOutcome:
        """Order, mark down and sell from `inventory` under the policy of `run`."""
        policy = self.policy
        if (markdown_policy := policy.markdown_policy) is not None:
            if run.policy_name == ALWAYS_MARKDOWN_POLICY:
                policy = replace(policy, markdown_policy=markdown_policy.deepest_last_day_policy)
            elif run.policy_name != OPTIMIZED_POLICY:
                policy = replace(policy, markdown_policy=markdown_policy.required_only_policy)

        if run.policy_name == BASELINE_POLICY and self.weekday_averages:
            place_baseline_orders(policy, inventory, self.weekday_averages, run.parameter_value)
        elif self.order_paths:
            multiplier = policy.shortage_multiplier * run.parameter_value
            policy = replace(policy, shortage_multiplier=multiplier)
            policy.place_orders(inventory, self.order_paths)

        if self.response_paths is None:
            flows = inventory.simulate_day(self.period, self.demand, policy.lifo_fraction)
            return SalesDayOutcome(flows)
        markdowns = None
        if len(policy.find_markdown_candidates(inventory, self.period)):
            markdowns = policy.optimize_markdowns(inventory, self.response_paths)
        rng = np.random.default_rng([self.period, 1])
        demand = SalesDayDemand(self.demand, self.mean_demand)
        return simulate_sales_day(policy, inventory, self.period, demand, markdowns, rng=rng)

    def compute_measures(self, outcome: SalesDayOutcome) -> Floats:
        """Return `REPLAY_MEASURES` [measure, series]. Demand that substitutes is not lost."""
        items, flows = self.policy.item_parameters, outcome.flows
        unmet_demand: Floats = self.demand - flows.sold
        lost_demand = unmet_demand
        lost_margin: Floats = unmet_demand * self.margin
        if (groups := self.policy.substitution_groups) is not None:
            lost_demand = groups.allocate_to_stockouts(unmet_demand, unmet_demand)
            lost_margin = groups.allocate_to_stockouts(unmet_demand, lost_margin)
        price = self.margin + items.cost
        markdown_cost = outcome.sold_at_markdown * outcome.markdown_depth * price
        measures = {
            "demand": self.demand,
            "delivered": flows.delivered,
            "lost": lost_demand,
            "wasted": flows.wasted,
            "sold_at_cut": outcome.sold_at_markdown,
            "lost_margin": lost_margin,
            "waste_cost": flows.wasted * items.waste_cost,
            "holding_cost": flows.on_hand * items.holding_cost,
            "net_markdown_cost": markdown_cost - outcome.markdown_induced_sales * self.margin,
        }
        return np.stack(np.broadcast_arrays(*(measures[name] for name in REPLAY_MEASURES)))
