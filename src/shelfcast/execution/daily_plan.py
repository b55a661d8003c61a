"""Optimize the orders of one planning date in each partition, and merge the plans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.partition_index import PartitionIndex
from shelfcast.execution.partition_layout import group_colocated_partitions
from shelfcast.execution.partitioned_panel import PartitionedPanel, predict_from_origin
from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.features.feature_context import FeatureContext
from shelfcast.inventory.inventory_state import InventoryBatches
from shelfcast.inventory.ordering.alerts import rank_alerts
from shelfcast.inventory.ordering.cook_and_pack_lists import (
    aggregate_production_runs,
    build_cook_list,
)
from shelfcast.inventory.ordering.daily_plan import DailyPlan
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.inventory.ordering.rolling_horizon import compute_planning_horizon
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.models import FittedModel
from shelfcast.panel.panel import Panel, PanelIndex
from shelfcast.runtime.system import release_freed_memory
from shelfcast.tables.inputs import Inputs


@dataclass(frozen=True)
class PlanRequest:
    """What to plan, for the chain or for one partition."""

    problem: ReplenishmentProblem
    series_mask: Bools  # [series]: True for those that get an order line
    discrepancy_rates: Floats
    period_count: int  # The number of planning periods, of which the first is firm.
    horizon: int  # The minimum number of periods in the plan's forecast.

    def select_series(self, series_indices: Ints) -> Self:
        """Return the request for the series at `series_indices`."""
        return replace(
            self,
            problem=self.problem.select_series(series_indices),
            series_mask=self.series_mask[series_indices],
        )


@dataclass(frozen=True)
class PartitionedPlan:
    """A daily plan for each partition. Tables with many rows per series can stay partitioned."""

    problem: ReplenishmentProblem
    panel_index: PanelIndex
    partition_index: PartitionIndex
    partition_plans: PartitionedCollection[DailyPlan]

    @cached_property
    def daily_plan(self) -> DailyPlan:
        """The chain's plan, whose `production_batches` are only the firm ones."""
        plans = self.partition_plans.map_and_collect(_drop_provisional_batches)
        return _merge_daily_plans(plans, self.partition_index)

    def build_table(
        self, function: Callable[..., pl.DataFrame], *series_masks: Bools
    ) -> PartitionedTable:
        """Return the rows of `function(plan, panel_index, *series_masks)` for each partition.

        Each of `series_masks` has shape [series], and a partition receives its own elements.
        `function` must return rows that are sorted by their `series` column.
        """
        plans, partition_index = self.partition_plans, self.partition_index
        panel_indices = plans.scatter(
            map(self.panel_index.select_subindex, partition_index.series_by_partition)
        )
        local_masks = [plans.scatter(partition_index.split_array(mask)) for mask in series_masks]
        tables = plans.map(function, panel_indices, *local_masks)
        return partition_index.build_partitioned_table(tables)

    def collect_production_batches(self) -> pl.DataFrame:
        """Return the chain's firm and provisional production batches."""
        tables = self.partition_plans.map_and_collect(lambda plan: plan.production_batches)
        return self.partition_index.merge_tables(tables)

    def build_cook_list(self) -> pl.DataFrame:
        """Return the chain's cook list, from production runs that each partition aggregates."""
        production_runs = self.partition_plans.map_and_collect(
            lambda plan: aggregate_production_runs(plan.production_batches)
        )
        return build_cook_list(pl.concat(production_runs), self.problem)


class _PartitionForecast(NamedTuple):
    panel: Panel
    demand: DemandDistribution


@dataclass(frozen=True)
class _PrecomputedModel:
    """A `FittedModel` that returns rows of `demand`, the forecast from the planning period."""

    demand: DemandDistribution
    feature_families: tuple[str, ...] = ()

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        return self.demand.select_rows(series, slice(horizon))


def build_partitioned_plan(
    partitioned_panel: PartitionedPanel,
    inputs: Inputs,
    partition_inputs: PartitionedCollection[Inputs],
    model: FittedModel,
    request: PlanRequest,
) -> PartitionedPlan:
    """Return the plan for `request`, with the demand that `model` predicts.

    `inputs` holds the chain's tables, and `partition_inputs` each partition's rows of them. The
    stores of a co-location group are optimized together, so the result may have fewer partitions
    than `partitioned_panel`.
    """
    groups = group_colocated_partitions(partitioned_panel, inputs)
    if len(groups) < len(partitioned_panel.panels):
        return _plan_partition_groups(partitioned_panel, groups, inputs, model, request)
    plans = partitioned_panel.map(
        _plan_partition,
        model,
        partition_inputs,
        partitioned_panel.scatter_by_series(request.select_series),
        partition_inputs.threads_per_task,
    )
    return PartitionedPlan(
        request.problem, partitioned_panel.panel_index, partitioned_panel.partition_index, plans
    )


def _plan_partition_groups(
    partitioned_panel: PartitionedPanel,
    groups: list[list[int]],
    inputs: Inputs,
    model: FittedModel,
    request: PlanRequest,
) -> PartitionedPlan:
    """Forecast each partition, which needs little memory, and then optimize each of `groups`."""
    panel_index, origin = partitioned_panel.panel_index, partitioned_panel.panel_index.today_index
    _, required_horizon = compute_planning_horizon(
        request.problem.policy, origin, request.period_count, np.ones_like(request.series_mask)
    )
    horizon = max(required_horizon, request.horizon)
    forecasts = partitioned_panel.map(_forecast_partition, model, origin, horizon)
    partitioned_panel.release_uncensored_demand(forecasts)

    # A group is larger than a partition, so a machine optimizes one at a time, on all its threads.
    group_forecasts = forecasts.combine_partitions(groups, lambda *members: members)
    group_forecasts = group_forecasts.limit_concurrency(1)
    group_index, merge_orders = partitioned_panel.partition_index.combine_partitions(groups)
    group_by_store = dict(
        zip(panel_index.series["store"], group_index.partition_by_series.tolist(), strict=True)
    )
    plans = group_forecasts.map(
        _plan_group,
        group_forecasts.scatter(merge_orders),
        group_forecasts.scatter(inputs.split_by_partition(group_by_store)),
        group_forecasts.scatter(map(request.select_series, group_index.series_by_partition)),
        group_forecasts.threads_per_task,
    )
    return PartitionedPlan(request.problem, panel_index, group_index, plans)


def _forecast_partition(
    context: FeatureContext, model: FittedModel, origin: int, horizon: int
) -> _PartitionForecast:
    return _PartitionForecast(context.panel, predict_from_origin(context, model, origin, horizon))


def _plan_group(
    forecasts: Sequence[_PartitionForecast],
    merge_order: Ints,
    inputs: Inputs,
    request: PlanRequest,
    thread_count: int,
) -> DailyPlan:
    release_freed_memory()
    panels = [forecast.panel for forecast in forecasts]
    demands = [forecast.demand for forecast in forecasts]
    model = _PrecomputedModel(demands[0].concatenate_rows(demands, merge_order))
    context = FeatureContext(Panel.concatenate_series(panels).select_series(merge_order))
    return _plan_partition(context, model, inputs, request, thread_count)


def _plan_partition(
    context: FeatureContext,
    model: FittedModel,
    inputs: Inputs,
    request: PlanRequest,
    thread_count: int,
) -> DailyPlan:
    overrides = request.problem.policy.overrides
    return DailyPlan.from_demand_source(
        PolicyDemandSource(model, context, overrides, thread_count),
        inputs,
        request.problem,
        request.series_mask,
        request.discrepancy_rates,
        request.period_count,
        request.horizon,
    )


def _drop_provisional_batches(plan: DailyPlan) -> DailyPlan:
    return replace(plan, production_batches=plan.production_batches.filter("firm"))


def _merge_daily_plans(plans: Sequence[DailyPlan], partition_index: PartitionIndex) -> DailyPlan:
    demands = [plan.demand for plan in plans]
    cycle_counts = pl.concat(plan.cycle_count_list for plan in plans).drop("series")
    markdowns = pl.concat(plan.markdown_list for plan in plans)
    return DailyPlan(
        demand=demands[0].concatenate_rows(demands, partition_index.merge_order),
        shortfall=partition_index.merge_arrays([plan.shortfall for plan in plans]),
        inventory_batches=_merge_inventory_batches(
            [plan.inventory_batches for plan in plans], partition_index
        ),
        order_lines=partition_index.merge_tables([plan.order_lines for plan in plans]),
        production_batches=partition_index.merge_tables(
            [plan.production_batches for plan in plans]
        ),
        cycle_count_list=cycle_counts.sort("store", maintain_order=True),
        alerts=rank_alerts(pl.concat(plan.alerts for plan in plans)),
        unplanned_periods=np.unique(np.concatenate([plan.unplanned_periods for plan in plans])),
        markdown_list=markdowns.sort("store", maintain_order=True),
    )


def _merge_inventory_batches(
    partition_batches: Sequence[InventoryBatches], partition_index: PartitionIndex
) -> InventoryBatches:
    """Concatenate `partition_batches`, with their series indices made global."""
    global_batches = [
        batches._replace(series_index=series_indices[batches.series_index])
        for batches, series_indices in zip(
            partition_batches, partition_index.series_by_partition, strict=True
        )
    ]
    return InventoryBatches._make(map(np.concatenate, zip(*global_batches, strict=True)))
