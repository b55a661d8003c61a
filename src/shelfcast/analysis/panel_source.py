"""The interface that analyses need from a panel that may be partitioned.

The pipeline passes a partitioned panel, which satisfies `PanelSource`. An analysis that already
holds a `FeatureContext` wraps it in `InMemoryPanelSource`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from shelfcast.arrays import Bools, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models import FittedModel
from shelfcast.panel.panel import Panel, PanelIndex


class PanelSource(Protocol):
    """A panel whose series may be held in several partitions, possibly in other processes."""

    @property
    def panel_index(self) -> PanelIndex:
        """The series and periods of the entire panel."""

    @property
    def recorded_period_count(self) -> int:
        """The index of the period after the last one with recorded sales."""

    def collect_from_panels(self, function: Callable[[Panel], Any], /) -> Any:
        """Return `function(panel)` of every partition, merged into one [series, ...] array."""

    def collect_from_contexts(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """Return `function(context, *args)` of every partition, as one [series, ...] array."""

    def map_selected_series[T](
        self, series: Ints, function: Callable[..., T], /, *columns: Ints
    ) -> tuple[list[T], Ints]:
        """Call `function(context, series, *columns)` on each partition's share of the rows.

        `series` and `columns` are [row]. Return the results, and the permutation that restores
        the order of `series` to their concatenated rows.
        """

    def predict(
        self, model: FittedModel, series: Ints, origins: Ints, horizon: int, /
    ) -> DemandDistribution:
        """Return the [row, horizon] forecast of `model` for `series` and `origins`, both [row]."""

    def collect_feature_context(self) -> FeatureContext:
        """Return one context with all series."""

    def build_training_subsample(self, settings: ModelSettings, /) -> FeatureContext:
        """Return a context with enough series for `settings.sample` training rows."""

    def slice_as_of(self, today_index: int, period_count: int, series_mask: Bools, /) -> Self:
        """Return what was known at the start of period `today_index`.

        The result has the series of `series_mask` [series] and at most `period_count` periods.
        It omits static covariates that are constant over those series.
        """


@dataclass(frozen=True)
class InMemoryPanelSource:
    """A `PanelSource` with one partition, `context`, whose cached features it reuses."""

    context: FeatureContext

    @property
    def panel_index(self) -> PanelIndex:
        """The series and periods of the panel."""
        return self.context.panel

    @property
    def recorded_period_count(self) -> int:
        """The index of the period after the last one with recorded sales."""
        return self.context.panel.recorded_period_count

    def collect_from_panels(self, function: Callable[[Panel], Any]) -> Any:
        """Return `function(panel)`, a [series, ...] array."""
        return function(self.context.panel)

    def collect_from_contexts(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(context, *args)`, a [series, ...] array."""
        return function(self.context, *args)

    def map_selected_series[T](
        self, series: Ints, function: Callable[..., T], *columns: Ints
    ) -> tuple[list[T], Ints]:
        """Return `[function(context, series, *columns)]` and the identity permutation [row]."""
        return [function(self.context, series, *columns)], np.arange(len(series))

    def predict(
        self, model: FittedModel, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the [row, horizon] forecast of `model` for `series` and `origins`, both [row]."""
        return model.predict(self.context, series, origins, horizon)

    def collect_feature_context(self) -> FeatureContext:
        """Return `context`, which already has all series."""
        return self.context

    def build_training_subsample(self, settings: ModelSettings) -> FeatureContext:
        """Return `context` with all its series, regardless of `settings`."""
        return self.context

    def slice_as_of(
        self, today_index: int, period_count: int, series_mask: Bools
    ) -> InMemoryPanelSource:
        """Return what was known at period `today_index`, as `PanelSource.slice_as_of` specifies."""
        panel = self.context.panel.slice_before(today_index, period_count)
        panel = panel.select_series(np.flatnonzero(series_mask))
        varying_covariates = {
            name: values
            for name, values in panel.static_covariates.items()
            if values.n_unique() > 1
        }
        panel = replace(panel, static_covariates=varying_covariates)
        return InMemoryPanelSource(FeatureContext(panel))
