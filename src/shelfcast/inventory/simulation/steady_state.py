"""Steady-state simulation of a policy over repeats of one week, with common random numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.inventory.delivery_schedule import MAX_DELIVERY_GAP_PERIODS
from shelfcast.inventory.inventory_state import DailyFlows, InventoryState
from shelfcast.inventory.item_parameters import ItemParameters
from shelfcast.inventory.ordering.policy import OrderingPolicy, OrderRound
from shelfcast.inventory.simulation.customer_response import SalesDayDemand, simulate_sales_day
from shelfcast.inventory.simulation.order_cache import CachedSamplePaths

PERIODS_PER_WEEK = 7
# Each run discards the warm-up weeks, and then measures at most this many.
SIMULATION_WARM_UP_WEEKS = 2
MAX_MEASURED_WEEKS = 8
# The first planning period. It must be a multiple of a week, to keep the schedule's weekdays.
SIMULATION_START_PERIOD = 14


def compute_simulation_length(max_lead_time: int) -> int:
    """Return the number of periods that a simulated schedule with `max_lead_time` must cover."""
    return (
        SIMULATION_START_PERIOD
        + PERIODS_PER_WEEK * (SIMULATION_WARM_UP_WEEKS + MAX_MEASURED_WEEKS)
        + 2 * (max_lead_time + MAX_DELIVERY_GAP_PERIODS)
    )


class WeeklyCosts(NamedTuple):
    """Arrays [week, series], in money."""

    lost_margin: Floats
    waste_and_holding_cost: Floats

    @property
    def total(self) -> Floats:
        """[week, series]: the lost margin plus the waste and holding cost, in money."""
        return self.lost_margin + self.waste_and_holding_cost


@dataclass(frozen=True)
class WeeklyTotals:
    """Arrays [week, series], in units. The first axis has the weeks of all runs."""

    demand: Floats
    lost: Floats
    wasted: Floats
    held_units: Floats  # The sum of the closing inventories.

    def compute_costs(self, items: ItemParameters) -> WeeklyCosts:
        """Return the costs of these totals at the prices and costs of `items`."""
        return WeeklyCosts(
            self.lost * (items.price - items.cost),
            self.wasted * items.waste_cost + self.held_units * items.holding_cost,
        )


class _SimulatedDay(NamedTuple):
    """The arrays have the series of each run in turn."""

    week: int
    order_rounds: list[OrderRound]
    demand: Floats
    flows: DailyFlows


class SteadyStateSimulator:
    """Draws demand once, so that any number of policies can be compared on the same sample.

    `week_forecast` is [row, 7], and starts on the same weekday as the policy's schedule. Each of
    `run_count` independent runs measures `week_count` weeks.
    """

    def __init__(
        self,
        week_forecast: DemandDistribution,
        run_count: int,
        seed: int | tuple[int, ...],
        thread_count: int | None = None,
        week_count: int = MAX_MEASURED_WEEKS,
    ) -> None:
        self.week_forecast = week_forecast
        self.run_count = run_count
        self.thread_count = thread_count
        self.week_count = week_count

        rng = np.random.default_rng(seed)
        row_count = len(week_forecast.conditional_mean)
        paths = [
            week_forecast.draw_random_paths(run_count * weeks, rng).reshape(
                row_count, PERIODS_PER_WEEK, weeks, run_count
            )
            for weeks in (SIMULATION_WARM_UP_WEEKS, week_count)
        ]
        # Both are [period, run, row].
        self.demand = (
            np.concatenate(paths, 2).transpose(2, 1, 3, 0).reshape(-1, run_count, row_count)
        )
        self.uniform_variates = rng.random(self.demand.shape)
        # The key is the weekday and the forecast horizon.
        self.sample_path_cache: dict[tuple[int, int], CachedSamplePaths] = {}

    def simulate_policy(self, policy: OrderingPolicy, forecast_rows: Ints) -> WeeklyTotals:
        """Return the realized totals of `policy`, for the demand of `forecast_rows` [series]."""
        totals = self._allocate_totals(4, forecast_rows)
        for week, _, demand, flows in self._iter_days(policy, forecast_rows):
            totals[:, week] += demand, demand - flows.sold, flows.wasted, flows.on_hand
        measured_totals = totals[:, SIMULATION_WARM_UP_WEEKS:]
        return WeeklyTotals(*measured_totals.reshape(4, -1, len(forecast_rows)))

    def estimate_expected_totals(self, policy: OrderingPolicy, forecast_rows: Ints) -> WeeklyTotals:
        """Return one mean week for each run, from the lost sales and waste that each order expects.

        The arguments are those of `simulate_policy`. An order is evaluated on many sample paths, so
        this has far less variance than the realized totals. It is slightly optimistic: it can rank
        policies, but does not give their cost.
        """
        served, wasted, held_units = self._allocate_totals(3, forecast_rows)
        for week, order_rounds, _, flows in self._iter_days(policy, forecast_rows):
            held_units[week] += flows.on_hand
            for orders in order_rounds:
                series_indices = orders.batches.series_index
                lost_sales = orders.decisions["lost_sales"]
                served[week, series_indices] += orders.expected_demand - lost_sales
                wasted[week, series_indices] += orders.decisions["waste"]
        demand = np.tile(self.week_forecast.mean.sum(1)[forecast_rows], self.run_count)
        # Orders account for the units on order, so they reach a steady state after only one week.
        means = (
            demand,
            demand - served[1:].mean(0),
            wasted[1:].mean(0),
            held_units[SIMULATION_WARM_UP_WEEKS:].mean(0),
        )
        return WeeklyTotals(*np.reshape(means, (4, self.run_count, len(forecast_rows))))

    def _allocate_totals(self, measure_count: int, forecast_rows: Ints) -> Floats:
        """Return zeros [measure, week, run × series], including the warm-up weeks."""
        week_count = SIMULATION_WARM_UP_WEEKS + self.week_count
        return np.zeros((measure_count, week_count, len(forecast_rows) * self.run_count))

    def _iter_days(self, policy: OrderingPolicy, forecast_rows: Ints) -> Iterator[_SimulatedDay]:
        """Simulate all runs together, as copies of the series of `policy`."""
        groups = policy.substitution_groups
        copied_series = np.tile(np.arange(len(forecast_rows)), self.run_count)
        policy = replace(
            policy.select_independent_series(copied_series),
            substitution_groups=None if groups is None else groups.repeat_series(self.run_count),
        )
        inventory = InventoryState(len(copied_series))
        copied_rows = np.tile(forecast_rows, self.run_count)
        horizon_by_weekday = [
            policy.get_forecast_requirements(SIMULATION_START_PERIOD + weekday)[1]
            for weekday in range(PERIODS_PER_WEEK)
        ]
        mean_demand = self.week_forecast.mean[copied_rows]
        rng = np.random.default_rng(0)

        # With a long lead time, the first week is repeated until the first orders arrive.
        extra_weeks = policy.delivery_schedule.max_lead_time // PERIODS_PER_WEEK
        steps = [*range(PERIODS_PER_WEEK)] * extra_weeks + [*range(len(self.demand))]
        for period, step in enumerate(steps, SIMULATION_START_PERIOD):
            week, weekday = divmod(step, PERIODS_PER_WEEK)
            sample_paths = self._get_sample_paths(
                period, weekday, horizon_by_weekday[weekday], copied_rows
            )
            order_rounds = policy.place_orders(inventory, sample_paths)
            demand = SalesDayDemand(
                units=self.demand[step][:, forecast_rows].ravel(),
                mean_units=mean_demand[:, weekday],
                uniform_variates=self.uniform_variates[step][:, forecast_rows].ravel(),
            )
            outcome = simulate_sales_day(policy, inventory, period, demand, rng=rng)
            yield _SimulatedDay(week, order_rounds, demand.units, outcome.flows)

    def _get_sample_paths(
        self, period: int, weekday: int, horizon: int, forecast_rows: Ints
    ) -> CachedSamplePaths:
        """Return paths for planning in `period`, sharing their caches with earlier calls."""
        key = weekday, horizon
        if key not in self.sample_path_cache:
            weekdays = (weekday + np.arange(horizon)) % PERIODS_PER_WEEK
            forecast = self.week_forecast.select_rows(slice(None), weekdays)
            self.sample_path_cache[key] = CachedSamplePaths(
                period, forecast, forecast_rows, PERIODS_PER_WEEK, self.thread_count
            )
        return replace(
            self.sample_path_cache[key], planning_period=period, demand_row_index=forecast_rows
        )
