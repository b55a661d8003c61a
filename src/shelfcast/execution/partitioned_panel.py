"""A chain's panel in partitions, with the operations that map over them and collect results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, Self

import numpy as np

from shelfcast.arrays import Bools, Ints, concatenate_in_order
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.execution.executor import Executor, PartitionedCollection
from shelfcast.execution.group_aggregates import call_with_aggregates, compute_global_aggregates
from shelfcast.execution.partition_index import PartitionIndex
from shelfcast.features.feature_context import FeatureContext, GlobalAggregates
from shelfcast.features.series_groups import GroupingSet
from shelfcast.models import FittedModel
from shelfcast.panel.panel import Panel, PanelIndex

EMPTY_SERIES_INDICES = np.zeros(0, int)
# The training subsample has this many cells (series × periods) for each row that is drawn from it.
CELLS_PER_TRAINING_ROW = 10


@dataclass(frozen=True)
class PartitionedPanel:
    """One panel for each partition, whose features equal those of the unpartitioned chain.

    Only the sums over groups of series, and a subsample for training, are gathered in one process.
    Series indices are global, except those that a mapped function receives.
    """

    panel_index: PanelIndex
    partition_index: PartitionIndex
    panels: PartitionedCollection[Panel]
    feature_families: tuple[str, ...] = ()  # The families that mapped functions will compute.

    @classmethod
    def from_feature_context(cls, context: FeatureContext) -> Self:
        """Return the panel of `context` as one local partition that reuses its cached features."""
        panel, executor = context.panel, Executor()
        partition_index = PartitionIndex([np.arange(panel.series_count)])
        partitioned_panel = cls(panel, partition_index, executor.scatter([panel]))
        # Preset the cached property. It is no field, so that `replace` discards it.
        vars(partitioned_panel)["_base_contexts"] = executor.scatter([context])
        return partitioned_panel

    @property
    def recorded_period_count(self) -> int:
        """The number of periods up to the last one that the sales cover."""
        return max(self.panels.map_and_collect(lambda panel: panel.recorded_period_count))

    def scatter_by_series[T](self, select: Callable[[Ints], T]) -> PartitionedCollection[T]:
        """Return the collection of `select(series_indices)` for each partition's series."""
        return self.panels.scatter(map(select, self.partition_index.series_by_partition))

    def map[T](self, function: Callable[..., T], *args: Any) -> PartitionedCollection[T]:
        """Return the collection of `function(context, *args)` for each partition's context.

        With several partitions, the running statistics of a context are freed after the call.
        """
        return self._base_contexts.map(
            call_with_aggregates, self._global_aggregates, function, *args
        )

    def release_uncensored_demand(self, forecasts: PartitionedCollection[Any]) -> None:
        """Free each partition's cached uncensored demand, once its `forecasts` are computed.

        Only features read that array, and it is computed again if one does.
        """
        self._base_contexts.map_and_collect(_clear_cached_demand, forecasts)

    def collect_from_contexts(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return the [series, ...] arrays of `function(context, *args)`, merged into one."""
        arrays = self._base_contexts.map_and_collect(
            call_with_aggregates, self._global_aggregates, function, *args
        )
        return self.partition_index.merge_arrays(arrays)

    def collect_from_panels(self, function: Callable[[Panel], Any]) -> Any:
        """Return the [series, ...] arrays of `function(panel)`, merged into one."""
        return self.partition_index.merge_arrays(self.panels.map_and_collect(function))

    def collect_series_rows(self, series_indices: Ints, function: Callable[..., Any]) -> list[Any]:
        """Return the arrays of `function(panel, local_indices)`, with rows as `series_indices`."""
        results, merge_order = self.partition_index.map_selected_series(
            self.panels, series_indices, function
        )
        return concatenate_in_order(results, merge_order)

    def map_selected_series[T](
        self, series_indices: Ints, function: Callable[..., T], *row_arrays: Ints
    ) -> tuple[list[T], Ints]:
        """Call `function(context, local_indices, *row_arrays)` in the partitions of some series.

        See `PartitionIndex.map_selected_series` for the arguments and the result.
        """
        aggregates = self._global_aggregates  # The closure must not capture `self`.

        def call_function(base_context: FeatureContext, *local_arrays: Ints) -> T:
            return call_with_aggregates(base_context, aggregates, function, *local_arrays)

        return self.partition_index.map_selected_series(
            self._base_contexts, series_indices, call_function, *row_arrays
        )

    def predict(
        self, model: FittedModel, series_indices: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return `model`'s [row, horizon] forecast for each row's series and origin period."""

        def predict_rows(
            context: FeatureContext, local_indices: Ints, local_origins: Ints
        ) -> DemandDistribution:
            return model.predict(context, local_indices, local_origins, horizon)

        forecasts, merge_order = self.map_selected_series(series_indices, predict_rows, origins)
        return forecasts[0].concatenate_rows(forecasts, merge_order)

    def predict_all_series(
        self, model: FittedModel, origin: int, horizon: int
    ) -> DemandDistribution:
        """Return `model`'s [series, horizon] forecast of the chain from the period `origin`."""
        forecasts = self.map(predict_from_origin, model, origin, horizon).collect_values()
        return forecasts[0].concatenate_rows(forecasts, self.partition_index.merge_order)

    def collect_panel(self, series_indices: Ints | None = None) -> Panel:
        """Return the series at `series_indices`, or else all, as one panel in this process."""
        if series_indices is None:
            series_indices = np.arange(self.panel_index.series_count)
        panels, merge_order = self.partition_index.map_selected_series(
            self.panels, series_indices, Panel.select_series
        )
        return Panel.concatenate_series(panels).select_series(merge_order)

    def collect_feature_context(self, series_indices: Ints | None = None) -> FeatureContext:
        """Return a context whose series have the features that they have in the complete chain.

        `series_indices` is a result of `sample_series`, or None for all series.
        """
        if len(self.panels) == 1:
            return self._base_contexts.collect_values()[0]
        if series_indices is None:
            return FeatureContext(self.collect_panel())
        return FeatureContext(
            self.collect_panel(series_indices),
            self._groupings.select_series(series_indices),
            self._global_aggregates,
        )

    def build_training_subsample(self, settings: ModelSettings) -> FeatureContext:
        """Return a context with enough series to draw `settings.sample` training rows from."""
        return self.collect_feature_context(self.sample_series(settings.sample, settings.seed))

    def sample_series(
        self, row_count: int, seed: int, required_series: Ints = EMPTY_SERIES_INDICES
    ) -> Ints:
        """Return the sorted indices of enough random series for `row_count` training rows.

        `seed` determines the sample. It includes `required_series`, and the analog of each new
        series in it. If there is only one partition, it includes all series.
        """
        if len(self.panels) == 1:
            return np.arange(self.panel_index.series_count)
        sample_size = ceil(CELLS_PER_TRAINING_ROW * row_count / self.panel_index.today_index)
        candidates = np.flatnonzero(self._collect_pretest_mask())
        random_series = np.random.default_rng(seed).permutation(candidates)[:sample_size]
        series_indices = np.union1d(random_series, required_series)
        return np.union1d(series_indices, self._find_analog_series(series_indices))

    def slice_before(self, today_index: int) -> Self:
        """Return this panel without the observations from the period `today_index` on."""
        return replace(
            self,
            panel_index=replace(self.panel_index, today_index=today_index),
            panels=self.panels.map(Panel.slice_before, today_index),
        )

    def slice_as_of(self, today_index: int, period_count: int, series_mask: Bools) -> Self:
        """Return this panel as it would have been built in the period `today_index`.

        It keeps the first `period_count` periods, the series of the [series] `series_mask`, and
        the static covariates that vary among those series.
        """
        series_indices = np.flatnonzero(series_mask)
        subindex = self.panel_index.select_subindex(series_indices)
        static_covariates = {
            name: values
            for name, values in subindex.static_covariates.items()
            if values.n_unique() > 1
        }
        panel_index = replace(
            subindex,
            static_covariates=static_covariates,
            today_index=today_index,
            period_count=min(period_count, subindex.period_count),
        )
        remaining_partitions, partition_by_series = np.unique(
            self.partition_index.partition_by_series[series_indices], return_inverse=True
        )
        local_masks = self.panels.scatter(
            series_mask[self.partition_index.series_by_partition[partition]]
            for partition in remaining_partitions
        )
        panels = self.panels.select_partitions(remaining_partitions).map(
            _slice_panel, local_masks, list(static_covariates), today_index, period_count
        )
        return replace(
            self,
            panel_index=panel_index,
            partition_index=PartitionIndex.from_assignments(partition_by_series),
            panels=panels,
        )

    def _collect_pretest_mask(self) -> Bools:
        """Return the [series] mask of the series that exist before any tested period."""
        return self.collect_from_panels(lambda panel: panel.exists_before_test)

    def _find_analog_series(self, series_indices: Ints) -> Ints:
        """Return the global index of the analog of each of `series_indices` that has one."""
        local_analogs = self.collect_from_panels(lambda panel: panel.analog_series)
        analog_indices = []
        for series_index in series_indices[local_analogs[series_indices] >= 0]:
            partition = self.partition_index.partition_by_series[series_index]
            partition_series = self.partition_index.series_by_partition[partition]
            analog_indices.append(partition_series[local_analogs[series_index]])
        return np.array(analog_indices, int)

    @cached_property
    def _groupings(self) -> GroupingSet:
        return GroupingSet.from_panel_index(self.panel_index, self._collect_pretest_mask())

    @cached_property
    def _base_contexts(self) -> PartitionedCollection[FeatureContext]:
        """Each partition's context without the global aggregates, which persists between calls."""
        if len(self.panels) == 1:
            return self.panels.map(FeatureContext)
        partition_groupings = self.scatter_by_series(self._groupings.select_series)
        return self.panels.map(FeatureContext, partition_groupings)

    @cached_property
    def _global_aggregates(self) -> GlobalAggregates:
        """The chain's sums over groups of series, as far as `feature_families` need them."""
        if len(self.panels) == 1:
            return {}
        first_series_panel = self.collect_panel(np.zeros(1, int))
        return compute_global_aggregates(
            self._base_contexts, first_series_panel, self._groupings, self.feature_families
        )


def predict_from_origin(
    context: FeatureContext, model: FittedModel, origin: int, horizon: int
) -> DemandDistribution:
    """Return `model`'s [series, horizon] forecast of all series of `context` from `origin`."""
    series_count = context.panel.series_count
    return model.predict(context, np.arange(series_count), np.full(series_count, origin), horizon)


def _clear_cached_demand(context: FeatureContext, _forecast: object) -> None:
    """Drop `context.demand`. The unused argument makes a cluster wait for the forecast."""
    vars(context).pop("demand", None)


def _slice_panel(
    panel: Panel, series_mask: Bools, static_names: list[str], today_index: int, period_count: int
) -> Panel:
    static_covariates = {name: panel.static_covariates[name] for name in static_names}
    panel = replace(panel, static_covariates=static_covariates)
    return panel.slice_before(today_index, period_count).select_series(np.flatnonzero(series_mask))
