"""Calendar event effects: how far a day deviated from its seasonal level in earlier years."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.calendar_events import (
    ANNUAL_DECAY_FACTOR,
    align_calendar_events,
    get_movable_holiday_mask,
)
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.running_sums import compute_prefix_sums
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.features.smoothed_level import SmoothedLevel


class EffectShrinkage(NamedTuple):
    """The parameters of the shrinkage of an effect towards 0."""

    variance_multiple: float  # The squared effect must exceed this many variances.
    one_off_fraction: float  # This fraction of the squared effect may be non-recurring.


# The periods on either side of a period that form its seasonal level.
SEASONAL_HALF_WINDOW_PERIODS = {"day": 7, "week": 1, "month": 0}
MAX_LOG_EVENT_EFFECT = 2.5
HOLIDAY_EFFECT_SHRINKAGE = EffectShrinkage(1.5, 0.1)
DATE_EFFECT_SHRINKAGE = EffectShrinkage(4.0, 0.15)
# The passes of iterative reweighting that discount a year in which two holidays coincided.
REWEIGHTING_PASS_COUNT = 2
# A pass halves the weight of a year whose squared deviation from the mean is this multiple of the
# noise variance plus this offset.
REWEIGHTING_VARIANCE_MULTIPLE = 4
REWEIGHTING_VARIANCE_OFFSET = 0.02
# The cap on one period's squared log error, which keeps events out of the noise variance.
MAX_SQUARED_LOG_ERROR = 0.5
# The noise variance shrinks towards this value with a pseudo-count of one period.
PRIOR_NOISE_VARIANCE = 0.2


@cache_per_context
def compute_seasonal_level(context: FeatureContext, smoothed_level: SmoothedLevel) -> Floats:
    """Return [past, group]: the centered level without movable holidays, or 0 if unknown."""
    panel = context.panel
    return smoothed_level.compute_centered_level(
        SEASONAL_HALF_WINDOW_PERIODS[panel.periods.unit],
        ~get_movable_holiday_mask(context)[: panel.today_index],
    )


@cache_per_context
def get_holiday_mask(context: FeatureContext) -> Bools:
    """Return [period]: a public holiday, or a period that follows a movable holiday."""
    is_public_holiday = np.isin(np.arange(context.panel.period_count), list(context.panel.holidays))
    return get_movable_holiday_mask(context) | is_public_holiday


@cache_per_context
def select_event_alignment(context: FeatureContext) -> Ints:
    """Return [year, period]: each period's alignment with the largest effect on the chain."""
    alignments = align_calendar_events(context).matching_periods
    if len(alignments) == 1:
        return alignments[0]
    chain_level = context.get_group_level(context.chain_grouping)
    effect_sizes = np.abs(
        [
            _estimate_effects(context, chain_level, chain_level.units, alignment)[:, 0]
            for alignment in alignments
        ]
    )
    effect_sizes[0] = (
        1.2 * effect_sizes[0] + 0.03
    )  # The first wins unless another is clearly larger.
    return np.take_along_axis(alignments, effect_sizes.argmax(0)[None, None], 0)[0]


@cache_per_context
def estimate_group_event_effects(
    context: FeatureContext, grouping: SeriesGrouping, shrink_holidays: bool = True
) -> Floats:
    """Return [period, group]: the log of the expected event factor.

    Without `shrink_holidays`, no part of a holiday's effect is assumed to be non-recurring.
    """
    group_level, alignment = context.get_group_level(grouping), select_event_alignment(context)
    return _estimate_effects(
        context, group_level, group_level.units, alignment, shrink_holidays=shrink_holidays
    )


@cache_per_context
def estimate_series_event_effects(context: FeatureContext) -> Floats:
    """Return [period, series]: the peer group's log effect plus the series' shrunk deviation."""
    grouping = context.peer_grouping
    peer_effects = estimate_group_event_effects(context, grouping)[:, grouping.group_indices]
    units = context.demand.expected  # Uncapped, since a peak that recurs annually is no outlier.
    return peer_effects + _estimate_effects(
        context, context.series_level, units, select_event_alignment(context), peer_effects
    )


def _estimate_effects(
    context: FeatureContext,
    smoothed_level: SmoothedLevel,
    units: Floats,
    alignment: Ints,
    peer_effects: Floats | None = None,
    *,
    shrink_holidays: bool = True,
) -> Floats:
    """Return [period, group]: the mean log ratio of `units` to the seasonal level in earlier years.

    The mean is shrunk by the noise and by the variance between years. `alignment` is
    [year, period]. With `peer_effects`, the result is the deviation from them.
    """
    panel = context.panel
    effects = np.zeros((panel.period_count, units.shape[1]), np.float32)
    target_periods = np.flatnonzero(((alignment >= 0) & (alignment < panel.today_index)).any(0))
    if not len(target_periods) or panel.periods.unit == "month":
        return effects
    expected = compute_seasonal_level(context, smoothed_level) * smoothed_level.exposure
    is_observed = expected > 0
    squared_errors = (
        np.minimum(np.log((units + 1) / (expected + 1)) ** 2, MAX_SQUARED_LOG_ERROR) * is_observed
    )
    year_earlier = (target_periods - panel.periods.periods_per_year).clip(0, panel.today_index)
    noise_variance = (compute_prefix_sums(squared_errors)[year_earlier] + PRIOR_NOISE_VARIANCE) / (
        compute_prefix_sums(is_observed)[year_earlier] + 1
    )

    peer_factor = np.float32(1) if peer_effects is None else np.exp(peer_effects[target_periods])
    yearly_ratios, yearly_weights = [], []
    for year_index, matches in enumerate(alignment[:, target_periods]):
        if (is_past := (matches >= 0) & (matches < panel.today_index)).any():
            matches = np.where(is_past, matches, 0)
            log_ratio = np.log((units[matches] + 1) / (expected[matches] * peer_factor + 1))
            year_weight = is_past[:, None] * np.float32(ANNUAL_DECAY_FACTOR**year_index)
            yearly_ratios.append(log_ratio.clip(-MAX_LOG_EVENT_EFFECT, MAX_LOG_EVENT_EFFECT))
            yearly_weights.append(is_observed[matches] * year_weight)
    log_ratios, weights = np.array(yearly_ratios), np.array(yearly_weights)
    year_count = (weights > 0).sum(0, np.float32).clip(1)
    mean = _average_years(log_ratios, weights)
    if len(log_ratios) > 2 and peer_effects is None:
        squared_scale = REWEIGHTING_VARIANCE_MULTIPLE * noise_variance + REWEIGHTING_VARIANCE_OFFSET
        for _ in range(REWEIGHTING_PASS_COUNT):
            weights /= 1 + (log_ratios - mean) ** 2 / squared_scale * (year_count > 2)
            mean = _average_years(log_ratios, weights)
    between_year_variance = _average_years((log_ratios - mean) ** 2, weights)

    is_holiday = get_holiday_mask(context)[target_periods, None]
    shrinkage = np.where(is_holiday, HOLIDAY_EFFECT_SHRINKAGE, DATE_EFFECT_SHRINKAGE)
    variance_multiple, one_off_fraction = shrinkage.T.astype(np.float32)[..., None]
    if not shrink_holidays:
        one_off_fraction[is_holiday] = 0
    sampling_variance = (between_year_variance + noise_variance / year_count) / year_count
    variance = sampling_variance + one_off_fraction * mean**2 / year_count**3
    effects[target_periods] = mean * (1 - variance_multiple * variance / (mean**2 + 1e-9)).clip(0)
    return effects


def _average_years(values: Floats, weights: Floats) -> Floats:
    return (weights * values).sum(0) / weights.sum(0).clip(1e-6)
