"""`FeatureIndex`, the rows for which features are computed, and `Feature`, one column of values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.feature_context import (
    Aggregate,
    AggregateStage,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.running_sums import gather_cells
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.features.smoothed_level import FAST_SPAN_INDEX, SLOW_SPAN_INDEX, SmoothedLevel


@dataclass(frozen=True)
class Feature:
    """One input of the model, and how the model's components use it.

    `mean_prior`, `scale_prior` and `on_sale_prior` are the prior coefficients in the regressions of
    those components; None excludes the feature from that regression. `is_tree_input` is False for
    features that add little, and for those that identify one day, which trees would memorize.
    """

    name: str  # Shown to planners, and stored in models.
    cause: str  # The category to which explanations attribute the effect.
    values: Floats  # [row]
    mean_prior: float | None = None
    scale_prior: float | None = None
    on_sale_prior: float | None = None
    decays_with_horizon: bool = False  # Its effect is larger for tomorrow than for next week.
    is_tree_input: bool = True
    is_monotone_decreasing: bool = False  # A larger value must never raise the forecast.
    uses_known_covariate: bool = False  # It reads a known covariate or the public holidays.
    is_prior_output: bool = False  # It is an output of the pretrained prior.


@dataclass(frozen=True)
class FeatureIndex:
    """Rows of a series, a forecast origin and a target period at or after that origin."""

    context: FeatureContext
    series: Ints  # [row]
    origin: Ints  # [row]
    target_period: Ints  # [row]

    @cached_property
    def periods_ahead(self) -> Ints:
        """[row]: the number of periods from the origin to the target period."""
        return self.target_period - self.origin

    @cached_property
    def same_weekday_period(self) -> Ints:
        """[row]: the first period at or after the origin that has the target's weekday."""
        return self.origin + self.periods_ahead % self.context.panel.periods.cycle_length

    @property
    def store_indices(self) -> Ints:
        """[row]: the index of the series' store."""
        return self.get_group_indices(self.context.store_grouping)

    @cached_property
    def _origin_cell_indices(self) -> Ints:
        return self.origin * self.context.panel.series_count + self.series

    def get_group_indices(self, grouping: SeriesGrouping | SmoothedLevel) -> Ints:
        """Return [row]: the index of the series' group in `grouping`."""
        return grouping.group_indices.take(self.series)

    def get_values_at_origin(self, table: NDArray[Any]) -> Any:
        """Return [row]: the values of an [origin, series] `table`."""
        return table.ravel().take(self._origin_cell_indices)

    def get_values_at_target(self, table: NDArray[Any]) -> Any:
        """Return [row]: the values of a [period, series or 1] `table` at the target period."""
        return gather_cells(table, self.target_period, self.series)

    def get_values_at_same_weekday(self, table: NDArray[Any]) -> Any:
        """Return [row]: the values of a [past + cycle, series] `table` at `same_weekday_period`."""
        return gather_cells(table, self.same_weekday_period, self.series)

    @cached_property
    def is_on_menu(self) -> Bools:
        """[row]: the item is on the menu, and its store is in business or the series is new."""
        panel, activity = self.context.panel, self.context.activity
        is_in_business = gather_cells(activity.is_in_business, self.origin, self.store_indices)
        is_listed = self.get_values_at_target(panel.is_on_menu)
        return is_listed & (is_in_business | panel.is_cold_start[self.series])

    @cached_property
    def peer_level(self) -> Floats:
        """[row]: the level that the series' analog implies, or else its store and its item."""
        context = self.context
        store_levels, item_factors = compute_peer_levels(context)
        item_indices = self.get_group_indices(context.item_grouping)
        level = gather_cells(store_levels, self.origin, self.store_indices)
        level = level * gather_cells(item_factors, self.origin, item_indices)
        analogs = context.panel.analog_series.take(self.series)
        if (analogs >= 0).any():
            analog_level = gather_cells(context.series_level.level, self.origin, analogs.clip(0))
            level = np.where((analogs >= 0) & (analog_level > 0), analog_level, level)
        return (level * context.panel.analog_scale.take(self.series)).clip(1e-3)

    @cached_property
    def baseline_level(self) -> Floats:
        """[row]: the units per period by which targets and features are normalized."""
        return self.compute_level(self.context.series_level)

    def compute_level(self, smoothed_level: SmoothedLevel) -> Floats:
        """Return [row]: `smoothed_level` at the origin, shrunk towards `peer_level`."""
        has_analog = self.context.panel.analog_series.take(self.series) >= 0
        prior_weight = np.where(has_analog, np.float32(5), np.float32(1))
        prior_units = np.minimum(self.peer_level * 1.5, np.float32(1.5)) * prior_weight

        def compute_shrunk_ewma(span_index: int, prior_fraction: float) -> Floats:
            units, exposure = smoothed_level.get_decayed_sums(self.origin, self.series, span_index)
            pseudo_count = prior_units * prior_fraction
            return (units + pseudo_count) / (exposure + pseudo_count / self.peer_level)

        fast_ewma = compute_shrunk_ewma(FAST_SPAN_INDEX, 0.25)
        return (fast_ewma + compute_shrunk_ewma(SLOW_SPAN_INDEX, 1.0)) / 2

    @cached_property
    def noise_floor(self) -> Floats:
        """[row]: the units below which a ratio is dominated by noise."""
        return np.minimum(self.baseline_level, 1) * 0.5 + self.baseline_level * 0.05


def compute_log_ratio(units: Floats, expected: Floats, pseudo_count: Floats | float) -> Floats:
    """Return log(`units` / `expected`), shrunk towards 0 by adding `pseudo_count` to both."""
    return np.log((units + pseudo_count) / (expected + pseudo_count))


@cache_per_context
def compute_peer_levels(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return the mean levels [origin, store], and the factors on them [origin, item]."""
    level_sums, counts = context.get_group_sums(context.chain_grouping, _ACTIVE_LEVELS)
    chain_level = level_sums / counts.clip(1)
    level_sums, counts = context.get_group_sums(context.store_grouping, _ACTIVE_LEVELS)
    store_levels = np.where(counts > 0, level_sums / counts.clip(1), chain_level)
    level_sums, expected = context.get_group_sums(context.item_grouping, _LEVELS_AND_STORE_MEANS)
    return store_levels, np.where(expected > 0, level_sums / expected.clip(1e-9), 1)


@cache_per_context
def _compute_active_levels(context: FeatureContext) -> tuple[Floats, Bools]:
    """Return [origin, series]: the level where the series is active, and that mask."""
    is_active = (context.series_level.level > 0) & ~context.activity.is_dormant
    return context.series_level.level * is_active, is_active


def _compute_levels_and_store_means(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return [origin, series]: the level of each active series, and its store's mean level."""
    levels, is_active = _compute_active_levels(context)
    level_sums, counts = context.get_group_sums(context.store_grouping, _ACTIVE_LEVELS)
    store_indices = context.store_grouping.group_indices
    return levels, (level_sums / counts.clip(1))[:, store_indices] * is_active


_ACTIVE_LEVELS = Aggregate(_compute_active_levels, AggregateStage.DERIVED)
_LEVELS_AND_STORE_MEANS = Aggregate(_compute_levels_and_store_means, AggregateStage.DERIVED)
