"""The `seasons` family: sales in earlier years, in the same season and on the same event."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features.calendar_events import (
    ANNUAL_DECAY_FACTOR,
    SEASONAL_LOOKBACK_YEARS,
    find_same_week_periods,
    get_max_seasonal_horizon,
    get_movable_holiday_mask,
)
from shelfcast.features.event_effects import (
    SEASONAL_HALF_WINDOW_PERIODS,
    compute_seasonal_level,
    select_event_alignment,
)
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.running_sums import compute_prefix_sums, gather_cells
from shelfcast.features.smoothed_level import FAST_SPAN_INDEX

# The prior coefficient of a series' own seasonal change, by period unit.
SEASONAL_PRIOR_COEFFICIENTS = {"day": 0.1, "week": 0.1, "month": 0.9}


class _SeasonalLogs(NamedTuple):
    """Logarithms that are NaN where unknown."""

    centered_level: Floats  # [past, group]
    trailing_level: Floats  # [origin, group]
    residual: Floats  # [past + 1, group]: sales over the centered level; the last row is all NaN


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the seasonal features of the series and its groups, given over a year of history."""
    context, target_period = feature_index.context, feature_index.target_period
    periods, today_index = context.panel.periods, context.panel.today_index
    if today_index <= periods.periods_per_year:
        return
    year_count = min(SEASONAL_LOOKBACK_YEARS, (today_index - 1) // periods.periods_per_year + 1)
    lags = [year * periods.periods_per_year for year in range(1, year_count + 1)]
    is_in_range = feature_index.periods_ahead < get_max_seasonal_horizon(context)
    # Each list has one [row] array per year. Both -1 and `today_index` select a row of NaN.
    same_week_periods, same_event_periods = (
        [matches.take(target_period).clip(max=today_index) for matches in alignment[:year_count]]
        for alignment in (find_same_week_periods(context), select_event_alignment(context))
    )
    lagged_periods = [(target_period - lag).clip(-1, today_index) for lag in lags]
    lagged_targets = [lagged.clip(0, today_index - 1) for lagged in lagged_periods]
    lagged_origins = [(feature_index.origin - lag).clip(0) for lag in lags]

    def average_years(table: Floats, periods_by_year: list[Ints], group_indices: Ints) -> Floats:
        log_ratios = (gather_cells(table, matches, group_indices) for matches in periods_by_year)
        return _compute_shrunk_mean(log_ratios) * is_in_range

    for level_index, smoothed_level in enumerate(context.smoothed_levels):
        prefix, group_indices = smoothed_level.name, feature_index.get_group_indices(smoothed_level)
        logs = _compute_seasonal_logs(context, level_index)
        origin_levels = [
            gather_cells(logs.trailing_level, origin, group_indices) for origin in lagged_origins
        ]
        changes = [
            (gather_cells(logs.centered_level, target, group_indices) - level).clip(-1.2, 1.2)
            for target, level in zip(lagged_targets, origin_levels, strict=True)
        ]
        prior = SEASONAL_PRIOR_COEFFICIENTS[periods.unit] if level_index == 0 else 0.0
        shrunk_change = _compute_shrunk_mean(changes) * is_in_range
        yield Feature(f"{prefix} season", "season", shrunk_change, mean_prior=prior)
        # Where seasons are stable, this feature lets the regression undo the shrinkage.
        mean_change = np.nansum(changes, 0) / (np.isfinite(changes).sum(0, np.float32) + 0.5)
        name = f"{prefix} season on average"
        yield Feature(name, "season", mean_change * is_in_range, mean_prior=0, is_tree_input=False)
        yield from _generate_past_trend_features(
            feature_index, level_index, lagged_origins, origin_levels
        )
        if SEASONAL_HALF_WINDOW_PERIODS[periods.unit]:
            week_effect = average_years(logs.residual, same_week_periods, group_indices)
            name = f"{prefix} sales in this week in past years"
            yield Feature(name, "season", week_effect, mean_prior=0.1, is_tree_input=False)
            event_effect = average_years(logs.residual, same_event_periods, group_indices)
            yield from _generate_event_features(feature_index, level_index, event_effect)
        if periods.unit == "day":
            weekday_residuals = _average_adjacent_weekdays(context, level_index)
            weekday_effect = average_years(weekday_residuals, lagged_periods, group_indices)
            name = f"{prefix} weekday shape at this time in past years"
            yield Feature(name, "weekday", weekday_effect, mean_prior=0, is_tree_input=False)


def _generate_past_trend_features(
    feature_index: FeatureIndex,
    level_index: int,
    lagged_origins: list[Ints],
    origin_levels: list[Floats],
) -> Iterator[Feature]:
    """Yield how far a short and a long EWMA deviated from the level at this time in earlier years.

    That part of the current deviation is seasonal, and not a change of level.
    """
    smoothed_level = feature_index.context.smoothed_levels[level_index]
    unit, offset = feature_index.context.panel.periods.unit, _get_log_offset(level_index)
    for span_index in 1, 5:
        deviations = []
        for origin, log_level in zip(lagged_origins, origin_levels, strict=True):
            units, exposure = smoothed_level.get_decayed_sums(
                origin, feature_index.series, span_index
            )
            log_ewma = np.log(units / exposure.clip(1e-9) + offset)
            deviations.append((log_ewma - log_level).clip(-1, 1))
        span = smoothed_level.spans[span_index]
        yield Feature(
            f"{smoothed_level.name} {span:g}-{unit} average in past years",
            "season",
            _compute_shrunk_mean(deviations),
            mean_prior=0,
            decays_with_horizon=span_index == 1,
            is_tree_input=False,
        )


def _generate_event_features(
    feature_index: FeatureIndex, level_index: int, effect: Floats
) -> Iterator[Feature]:
    """Yield variants of the log `effect`: a small one is mostly noise, a large one a holiday."""
    context, cause = feature_index.context, "holiday"
    name = f"{context.smoothed_levels[level_index].name} sales on this day in past years"
    yield Feature(name, cause, effect, mean_prior=0.1, is_tree_input=False)
    soft_thresholded = effect - effect.clip(-0.1, 0.1)
    yield Feature(
        f"{name}, if unusual", cause, soft_thresholded, mean_prior=0.2, is_tree_input=False
    )
    yield Feature(f"{name}, either way", cause, np.abs(effect), scale_prior=0, is_tree_input=False)
    if level_index < 2:  # The series and the chain.
        values = effect * get_movable_holiday_mask(context).take(feature_index.target_period)
        yield Feature(f"{name}, if a feast", cause, values, mean_prior=0.1, is_tree_input=False)


def _compute_shrunk_mean(log_ratios_by_year: Iterable[Floats]) -> Floats:
    """Return the decayed mean over the years, shrunk by their variance. NaN is a missing year.

    The variance includes a pseudo-year of 0, because an effect in a single year may not recur.

    >>> _compute_shrunk_mean(np.array([[0.5, 0.5, 0.5], [0.5, -0.1, np.nan]])).round(2)
    array([0.31, 0.07, 0.17])
    """
    sums: Any = np.float32(0)
    squares = total_weight = sums
    for year_index, log_ratios in enumerate(log_ratios_by_year):
        is_known = ~np.isnan(log_ratios)
        log_ratios = np.where(is_known, log_ratios, 0)
        weight = np.float32(ANNUAL_DECAY_FACTOR**year_index)
        sums = sums + weight * log_ratios
        squares = squares + weight * log_ratios**2
        total_weight = total_weight + weight * is_known
    total_weight = np.maximum(total_weight, 1)
    mean = sums / total_weight
    variance = (squares - sums * mean + mean**2) / total_weight**2
    return mean * mean**2 / (mean**2 + 2 * variance + 1e-6)


def _get_log_offset(level_index: int) -> float:
    """Return what is added to a level before its log is taken. A group's level is near 1."""
    return 0.3 if level_index == 0 else 0.001


@cache_per_context
def _average_adjacent_weekdays(context: FeatureContext, level_index: int) -> Floats:
    """Return [past + 1, group]: the mean residual on this weekday within three weeks, or NaN."""
    residual = _compute_seasonal_logs(context, level_index).residual
    is_known = ~np.isnan(residual)
    is_known[:-1] &= ~get_movable_holiday_mask(context)[: context.panel.today_index, None]
    terms = np.stack([np.where(is_known, residual, 0).clip(-0.5, 0.5), is_known], 1)
    sums = np.zeros_like(terms)
    for lag in 7, 14, 21:
        sums[lag:] += terms[:-lag]
        sums[:-lag] += terms[lag:]
    sums[-1] = 0
    residual_sums, counts = sums[:, 0], sums[:, 1]
    return np.where(counts > 0, residual_sums / (counts + 1), np.nan)


@cache_per_context
def _compute_seasonal_logs(context: FeatureContext, level_index: int) -> _SeasonalLogs:
    smoothed_level, offset = context.smoothed_levels[level_index], _get_log_offset(level_index)
    min_observed_periods = smoothed_level.spans[FAST_SPAN_INDEX]
    level = smoothed_level.level.copy()
    level[1:] *= (
        compute_prefix_sums(smoothed_level.is_observed, np.int32)[1:] > min_observed_periods
    )
    units = smoothed_level.units
    if level_index == 0:
        level *= ~context.activity.is_dormant
        units = context.demand.expected  # Uncapped, since an annual peak is no outlier.
    log_centered_level, level = (
        np.log(np.where(values > 0, values + offset, np.nan))
        for values in (compute_seasonal_level(context, smoothed_level), level)
    )
    expected = np.exp(log_centered_level) * np.where(
        smoothed_level.is_observed, smoothed_level.exposure, np.nan
    )
    residual = np.full(level.shape, np.nan, np.float32)
    residual[:-1] = np.log((units + 0.1 * expected + 2) / (1.1 * expected + 2)).clip(-2, 2)
    return _SeasonalLogs(log_centered_level, level, residual)
