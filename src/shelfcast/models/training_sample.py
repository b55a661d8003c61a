"""Sampling of training rows. The sample size is fixed, so fitting costs the same for any chain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shelfcast.arrays import Bools, Floats
from shelfcast.config.models import ModelSettings
from shelfcast.features.availability import (
    build_year_end_mask,
    find_short_closures,
    is_certainly_closed,
)
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex

MAX_DRAWS_PER_CELL = 5  # More draws of one series in one period would only be memorized.
DORMANT_SAMPLING_FRACTION = 0.2  # The periods of a dormant series are redundant, so are thinned.
SAMPLE_VALIDATION_FRACTION = 0.12  # The fraction of the rows, the latest, that is held out.
MIN_THINNED_ROWS = 45_000  # The rows that suffice for the trees and for the scale regression.
MAX_THINNING_STRIDE = 3  # Thinning keeps at least one row in this many.
LEVEL_WEIGHT_OFFSET = 0.05  # Units added to a level in a weight, so that no series has weight 0.
LEVEL_SAMPLING_EXPONENT = 0.35  # A series is sampled in proportion to its level to this power.
HORIZON_SAMPLING_EXPONENT = 1.5  # Above 1, it favors the first periods, which decide the orders.
EFFECTIVE_SERIES_EXPONENT = 0.6  # n series of one period count as n to this power independent rows.


@dataclass(frozen=True)
class TrainingSample:
    """Training rows, ordered by target period and then by series. All arrays are [row]."""

    feature_index: FeatureIndex
    units: Floats  # The target demand.
    is_on_sale: Bools
    is_validation: Bools  # The row is in the latest periods.
    sample_weight: Floats  # A cell's weight, divided among its draws.
    is_dormant: Bools  # The row was sampled at DORMANT_SAMPLING_FRACTION of the normal rate.

    @cached_property
    def period_count(self) -> int:
        """The number of distinct target periods, and at least 1."""
        return max(int(np.count_nonzero(np.bincount(self.feature_index.target_period))), 1)

    @cached_property
    def thinning_mask(self) -> Bools:
        """Every second or third row if that leaves MIN_THINNED_ROWS, and otherwise all rows."""
        row_count = len(self.units)
        stride = np.clip(row_count // MIN_THINNED_ROWS, 1, MAX_THINNING_STRIDE)
        return np.arange(row_count) % stride == 0

    @cached_property
    def mean_series_per_period(self) -> float:
        """The average number of distinct series in a target period."""
        periods, series = self.feature_index.target_period, self.feature_index.series
        cell_count = np.count_nonzero(np.diff(periods) | np.diff(series)) + 1
        return float(cell_count / self.period_count)

    @property
    def effective_sample_size(self) -> float:
        """The equivalent number of independent rows. The series of one period share its noise."""
        return float(self.period_count * self.mean_series_per_period**EFFECTIVE_SERIES_EXPONENT)


def compute_trainable_mask(context: FeatureContext) -> Bools:
    """Return [past, series]: the cells that may be training targets.

    Long closures and the first year's year-end closures are excluded, since no feature could have
    predicted them.
    """
    activity = context.activity
    is_excluded = activity.is_store_closed & ~find_short_closures(context)
    for _ in range(2):  # The first two periods of a long closure were classified as short.
        is_excluded[:-1] |= is_excluded[1:] & activity.is_store_closed[:-1]
    first_year = slice(min(context.panel.periods.periods_per_year, len(is_excluded)))
    is_year_end = build_year_end_mask(context)[first_year, None]
    is_excluded[first_year] |= activity.is_store_closed[first_year] & is_year_end
    return (
        activity.is_eligible
        & context.demand.is_informative
        & ~is_excluded[:, context.store_grouping.group_indices]
    )


def compute_sampling_weights(context: FeatureContext, settings: ModelSettings) -> Floats:
    """Return [past, series] weights that favor recent periods and, mildly, high-volume series.

    They decay with `settings.half_life` days, or faster if the history is short.
    """
    panel = context.panel
    max_half_life = max(0.4 * panel.today_index, 8)
    half_life = min(settings.half_life / panel.periods.days_per_period, max_half_life)
    recency = 0.5 ** (np.arange(panel.today_index, 0, -1, dtype=np.float32) / half_life)
    previous_level = context.series_level.level[:-1]  # It excludes the target period's own sales.
    volume = (previous_level + np.float32(LEVEL_WEIGHT_OFFSET)) ** np.float32(
        LEVEL_SAMPLING_EXPONENT
    )
    return recency[:, None] * volume


def draw_training_sample(
    context: FeatureContext, horizon: int, settings: ModelSettings, rng: np.random.Generator
) -> TrainingSample:
    """Return at most about `settings.sample` rows, chosen by systematic weighted sampling.

    Each row's origin is a random number of periods, fewer than `horizon`, before its target.
    """
    panel, activity = context.panel, context.activity
    is_trainable = compute_trainable_mask(context)
    is_trainable[0] = False  # The first period has no history.
    is_dormant = activity.is_dormant[1:] & activity.is_dormant[:-1]
    cell_weights = (
        is_trainable
        * compute_sampling_weights(context, settings)
        * np.where(is_dormant, 1 - np.float32(1 - DORMANT_SAMPLING_FRACTION), np.float32(1))
    ).ravel()
    cell_weights *= settings.sample / max(cell_weights.sum(dtype=float), 1e-9)
    expected_draws = np.minimum(cell_weights, MAX_DRAWS_PER_CELL)
    cumulative_draws = expected_draws.cumsum(dtype=float)
    cells = cumulative_draws.searchsorted(np.arange(rng.uniform(0.01, 0.99), cumulative_draws[-1]))

    periods, series = np.divmod(cells, panel.series_count)
    horizon_fractions = rng.random(len(cells)) ** HORIZON_SAMPLING_EXPONENT
    origins = periods - (horizon_fractions * np.minimum(horizon, periods)).astype(int)
    feature_index = FeatureIndex(context, series, origins, periods)
    is_kept = can_be_on_sale(feature_index)
    cells = cells[is_kept]
    feature_index = FeatureIndex(context, series[is_kept], origins[is_kept], periods[is_kept])

    sample_weight = cell_weights[cells] / expected_draws[cells]
    validation_start = 0
    if len(cells):
        sample_weight = sample_weight / max(sample_weight.mean(), 1e-9)
        validation_start = int(
            np.quantile(
                feature_index.target_period, 1 - SAMPLE_VALIDATION_FRACTION, method="higher"
            )
        )
    return TrainingSample(
        feature_index,
        units=context.demand.sampled.ravel()[cells],
        is_on_sale=activity.is_on_sale_in_hindsight.ravel()[cells],
        is_validation=feature_index.target_period >= validation_start,
        sample_weight=sample_weight,
        is_dormant=is_dormant.ravel()[cells],
    )


def can_be_on_sale(feature_index: FeatureIndex) -> Bools:
    """Return [row]: the series has sold or is on the menu, and its store may be open."""
    has_started = feature_index.get_values_at_origin(feature_index.context.activity.has_started)
    return (has_started | feature_index.is_on_menu) & ~is_certainly_closed(feature_index)
