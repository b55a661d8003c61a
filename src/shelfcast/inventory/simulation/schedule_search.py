"""Search over the weekly delivery schedules of each store or route, with common random numbers.

A short screening round simulates every schedule, and a long final round only the best ones.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.config.parsers import DAILY_WEEKDAY_MASK
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.replenishment_problem import (
    ReplenishmentProblem,
    build_delivery_schedule,
    build_weekly_delivery_mask,
)
from shelfcast.inventory.simulation.schedule_advice import ROUTE_GROUP_KEYS, add_schedule_advice
from shelfcast.inventory.simulation.schedule_ranking import DeliveryRoute, ScheduleResults
from shelfcast.inventory.simulation.steady_state import (
    MAX_MEASURED_WEEKS,
    PERIODS_PER_WEEK,
    SteadyStateSimulator,
    compute_simulation_length,
)
from shelfcast.panel.periods import Periods, get_weekday
from shelfcast.runtime.system import get_cpu_count

# A series is simulated if it has more than this probability of being on sale on some day.
MIN_ON_SALE_PROBABILITY = 0.25
# The number of sampled series in the chain, and the minimum in each store however many there are.
CHAIN_SAMPLE_SERIES = 800
MIN_STORE_SAMPLE_SERIES = 15
# For a more precise final round, a small chain's series are replicated up to about this total.
FINAL_REPLICA_BUDGET = 300
MAX_REPLICAS_PER_SERIES = 16
FINAL_RUNS_PER_REPLICA = 6
# The series simulated at once: enough to amortize each day's calls, few enough to bound memory.
SIMULATION_BATCH_SERIES = 30_000


class SeriesSample(NamedTuple):
    """The series that represent one store."""

    series_indices: Ints
    weights: Floats  # [sampled series]: the number of series that each represents.


class StoreSimulation(NamedTuple):
    """The task of simulating one store's sample under each of `weekday_masks`."""

    store: str
    sample: SeriesSample
    weekday_masks: Ints
    run_count: int

    @property
    def simulated_series_count(self) -> int:
        """The number of pairs of a series and a schedule in each run."""
        return len(self.sample.series_indices) * len(self.weekday_masks)


@dataclass(frozen=True)
class ScheduleRanker:
    """Ranks the candidate delivery schedules of each route by their simulated cost."""

    problem: ReplenishmentProblem
    week_forecast: DemandDistribution  # [series, 7], from the first day of `periods`.
    periods: Periods
    seed: int
    thread_count: int | None

    def rank_schedules(self) -> pl.DataFrame:
        """Return a row for each store and schedule, with the same ranks for the stores of a route.

        The table is empty if no store has both demand and a candidate schedule.
        """
        is_on_sale = self.week_forecast.on_sale_probability.max(1) > MIN_ON_SALE_PROBABILITY
        series = self.problem.series_table.with_row_index("series").filter(
            self.problem.policy.item_parameters.is_orderable & is_on_sale
        )
        stores = self.problem.calendar_table.unique("store", keep="first", maintain_order=True)
        stores = stores.join(series, on="store", how="semi", maintain_order="left")
        route_tables = stores.with_columns(ROUTE_GROUP_KEYS).partition_by("route", "unrouted_store")
        routes = [
            route for route in map(DeliveryRoute, route_tables) if len(route.candidate_schedules)
        ]
        if not routes:
            return pl.DataFrame()
        sample_size = max(CHAIN_SAMPLE_SERIES // len(stores), MIN_STORE_SAMPLE_SERIES)
        samples = {
            store: self._sample_series(rows["series"].to_numpy().astype(int), sample_size)
            for (store,), rows in series.group_by("store")
        }
        return add_schedule_advice(self._rank_routes(routes, samples), stores)

    def _rank_routes(
        self, routes: list[DeliveryRoute], samples: dict[str, SeriesSample]
    ) -> pl.DataFrame:
        def list_tasks(
            route: DeliveryRoute, schedules: Ints, replica_budget: int, runs_per_replica: int
        ) -> list[StoreSimulation]:
            tasks = []
            for store in route.stores["store"]:
                sample = samples[store]
                replica_count = max(replica_budget // len(sample.series_indices), 1)
                run_count = runs_per_replica * min(replica_count, MAX_REPLICAS_PER_SERIES)
                tasks.append(StoreSimulation(store, sample, schedules, run_count))
            return tasks

        screening_tasks = [
            list_tasks(route, route.candidate_schedules, MIN_STORE_SAMPLE_SERIES, 1)
            for route in routes
        ]
        screening_results = self._simulate_round(screening_tasks, is_final=False)
        finalists = list(
            map(DeliveryRoute.select_finalists, routes, screening_results, strict=True)
        )
        final_budget = max(FINAL_REPLICA_BUDGET // len(samples), MIN_STORE_SAMPLE_SERIES)
        final_tasks = [
            list_tasks(
                route, route.candidate_schedules[indices], final_budget, FINAL_RUNS_PER_REPLICA
            )
            for route, indices in zip(routes, finalists, strict=True)
        ]
        final_results = self._simulate_round(final_tasks, is_final=True)
        return pl.concat(
            route.build_ranking_table(
                screening_results[index], finalists[index], final_results[index]
            )
            for index, route in enumerate(routes)
        )

    def _simulate_round(
        self, tasks_by_route: list[list[StoreSimulation]], is_final: bool
    ) -> list[ScheduleResults]:
        """Return the results of each route, simulating batches of stores in parallel."""
        batches = list(_iter_batches([task for tasks in tasks_by_route for task in tasks]))
        thread_count = self.thread_count or get_cpu_count()
        worker = replace(self, thread_count=max(thread_count // len(batches), 1))
        results_by_store: dict[str, Floats] = {}
        with ThreadPoolExecutor(thread_count) as pool:
            for results in pool.map(lambda batch: worker._simulate_batch(batch, is_final), batches):
                results_by_store |= results
        return [[results_by_store[task.store] for task in tasks] for tasks in tasks_by_route]

    def _simulate_batch(self, tasks: list[StoreSimulation], is_final: bool) -> dict[str, Floats]:
        """Return [measure, week, schedule] by store, for `tasks` with the same run count."""
        series_indices = np.concatenate([task.sample.series_indices for task in tasks])
        masks_by_series = [task.weekday_masks for task in tasks for _ in task.sample.series_indices]
        forecast_rows = np.arange(len(series_indices)).repeat(list(map(len, masks_by_series)))
        policy = self._build_policy(series_indices[forecast_rows], np.concatenate(masks_by_series))
        simulator = SteadyStateSimulator(
            self.week_forecast.select_rows(series_indices),
            run_count=tasks[0].run_count,
            seed=(self.seed, int(series_indices[0]), is_final),
            thread_count=self.thread_count,
            week_count=MAX_MEASURED_WEEKS if is_final else 1,
        )
        if is_final:
            totals = simulator.simulate_policy(policy, forecast_rows)
        else:
            totals = simulator.estimate_expected_totals(policy, forecast_rows)
        costs = totals.compute_costs(policy.item_parameters)
        measures = np.stack([totals.demand, totals.lost, totals.wasted, *costs])

        boundaries = np.cumsum([task.simulated_series_count for task in tasks])[:-1]
        results = {}
        for task, store_measures in zip(tasks, np.split(measures, boundaries, axis=2), strict=True):
            weights = task.sample.weights
            shape = len(measures), -1, len(weights), len(task.weekday_masks)
            results[task.store] = np.einsum("mwsc,s->mwc", store_measures.reshape(shape), weights)
        return results

    def _build_policy(self, series_indices: Ints, weekday_masks: Ints) -> OrderingPolicy:
        """Return a policy for `series_indices`, with deliveries on their `weekday_masks`."""
        policy = self.problem.policy
        mask_count = DAILY_WEEKDAY_MASK + 1
        keys = policy.delivery_schedule.calendar_index[series_indices] * mask_count + weekday_masks
        unique_keys, calendar_indices = np.unique(keys, return_inverse=True)
        base_calendars, unique_masks = np.divmod(unique_keys, mask_count)
        calendars = self.problem.calendar_table[base_calendars].with_columns(
            deliveries=unique_masks
        )
        period_count = compute_simulation_length(policy.delivery_schedule.max_lead_time)
        delivery_mask = build_weekly_delivery_mask(calendars, self.periods, period_count)
        schedule = build_delivery_schedule(delivery_mask, calendars, self.periods)
        return replace(
            policy.select_independent_series(series_indices),
            delivery_schedule=schedule.select_series(calendar_indices),
        )

    def _sample_series(self, series_indices: Ints, sample_size: int) -> SeriesSample:
        """Return a systematic sample in order of revenue, with probability proportional to size."""
        if len(series_indices) <= 1.5 * sample_size:
            return SeriesSample(series_indices, np.ones(len(series_indices)))
        prices = self.problem.policy.item_parameters.price[series_indices]
        revenue = self.week_forecast.mean[series_indices].sum(1) * prices + 1e-9
        order = revenue.argsort(kind="stable")
        # Waste and lost sales grow roughly with the square root of the demand.
        sizes = np.sqrt(revenue[order])
        sample_points = (np.arange(sample_size) + 0.5) / sample_size * sizes.sum()
        ranks, hit_counts = np.unique(
            sizes.cumsum().searchsorted(sample_points), return_counts=True
        )
        weights = hit_counts * sizes.sum() / sample_size / sizes[ranks]
        return SeriesSample(series_indices[order[ranks]], weights)


def _iter_batches(tasks: list[StoreSimulation]) -> Iterator[list[StoreSimulation]]:
    """Yield groups of `tasks` with one run count, of about `SIMULATION_BATCH_SERIES` series."""
    batch: list[StoreSimulation] = []
    series_count = 0
    for task in sorted(tasks, key=lambda task: task.run_count):
        is_full = series_count >= SIMULATION_BATCH_SERIES
        if batch and (is_full or task.run_count != batch[0].run_count):
            yield batch
            batch, series_count = [], 0
        batch.append(task)
        series_count += task.simulated_series_count * task.run_count
    yield batch


def select_median_week(forecast: DemandDistribution, store_indices: Ints) -> DemandDistribution:
    """Return [series, 7]: the week of `forecast` with each store's median total demand.

    `store_indices` is [series]. The median keeps a holiday week from determining the schedule.
    """
    weekly_demand = forecast.mean.reshape(len(store_indices), -1, PERIODS_PER_WEEK).sum(2)
    store_demand = np.stack([np.bincount(store_indices, demand) for demand in weekly_demand.T], 1)
    median_weeks = store_demand.argsort(1, kind="stable")[store_indices, store_demand.shape[1] // 2]
    periods = PERIODS_PER_WEEK * median_weeks[:, None] + np.arange(PERIODS_PER_WEEK)
    return forecast.gather_periods(periods)


def add_inferred_closed_days(
    problem: ReplenishmentProblem, forecast: DemandDistribution, periods: Periods
) -> ReplenishmentProblem:
    """Return `problem` with each store closed on the weekdays when `forecast` has nothing on sale.

    `forecast` starts on the first day of `periods`.
    """
    dates = periods.to_dates(np.arange(forecast.on_sale_probability.shape[1]))
    weekday_bits = 1 << get_weekday(dates)
    open_days = np.bitwise_or.reduce(
        np.where(forecast.on_sale_probability > 0, weekday_bits, 0), axis=1
    )
    stores = problem.series_table.select("store", open_days=open_days)
    stores = stores.group_by("store").agg(pl.col("open_days").bitwise_or())
    calendars = problem.calendar_table.join(stores, on="store", maintain_order="left")
    closed_days = pl.col("closed_days") | (DAILY_WEEKDAY_MASK - pl.col("open_days"))
    return replace(problem, calendar_table=calendars.with_columns(closed_days=closed_days))
