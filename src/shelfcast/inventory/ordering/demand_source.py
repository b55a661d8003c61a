"""The forecasts and sample paths that a fitted model supplies to the ordering policy."""

from dataclasses import dataclass

import numpy as np

from shelfcast.arrays import Bools, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.features.feature_context import FeatureContext
from shelfcast.inventory.ordering.overrides import PlannerOverrides
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.models import FittedModel


@dataclass(frozen=True)
class PolicyDemandSource:
    """A fitted model, the data that it forecasts from, and the planner's scales on its output."""

    model: FittedModel
    feature_context: FeatureContext
    overrides: PlannerOverrides | None = None
    thread_count: int | None = None  # For the order kernels. None uses all CPUs.

    def predict_demand(
        self, series_indices: Ints, planning_period: int, horizon: int
    ) -> DemandDistribution:
        """Return the forecast of `series_indices` for `horizon` periods from `planning_period`."""
        origins = np.full(len(series_indices), planning_period)
        demand = self.model.predict(self.feature_context, series_indices, origins, horizon)
        if self.overrides is None:
            return demand
        return self.overrides.scale_demand(demand, series_indices, planning_period)

    def predict_sample_paths(
        self, policy: OrderingPolicy, planning_period: int, series_mask: Bools | None = None
    ) -> SamplePaths | None:
        """Return the paths that `policy` needs in `planning_period`, or None if no order is due.

        `series_mask` [series] restricts the series that order.
        """
        series_indices, horizon = policy.get_forecast_requirements(planning_period, series_mask)
        if not len(series_indices):
            return None
        demand = self.predict_demand(series_indices, planning_period, horizon)
        return self.build_sample_paths(demand, series_indices, planning_period)

    def build_sample_paths(
        self,
        demand: DemandDistribution,
        series_indices: Ints,
        planning_period: int,
        shortfall: np.ndarray | None = None,
    ) -> SamplePaths:
        """Return the paths of `demand`, the forecast of `series_indices` from `planning_period`.

        `shortfall` [series of the panel] is added to the first period. All series that are never
        on sale share one row of paths, because a rotating menu has many of them.
        """
        panel = self.feature_context.panel
        is_on_sale = demand.on_sale_probability.any(1)
        on_sale_count = is_on_sale.sum()
        rows = np.r_[np.flatnonzero(is_on_sale), np.flatnonzero(~is_on_sale)[:1]]
        demand_row_index = np.full(panel.series_count, -1)
        demand_row_index[series_indices] = len(rows) - 1
        demand_row_index[series_indices[is_on_sale]] = np.arange(on_sale_count)
        row_shortfall = None
        if shortfall is not None:
            row_shortfall = shortfall[series_indices[rows]]
            row_shortfall[on_sale_count:] = 0
        return SamplePaths(
            planning_period,
            demand.select_rows(rows),
            demand_row_index,
            panel.periods.cycle_length,
            self.thread_count,
            row_shortfall,
        )
