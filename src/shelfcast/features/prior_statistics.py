"""The cached tables in which `prior_features` looks up its values.

The keys of the dictionaries are feature names, which are stored in models.
"""

from typing import Any, NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.adjusted_levels import (
    build_adjusted_peer_level,
    build_adjusted_series_level,
)
from shelfcast.features.calendar_events import SEASONAL_LOOKBACK_YEARS, get_movable_holiday_mask
from shelfcast.features.event_effects import compute_seasonal_level
from shelfcast.features.feature_context import (
    Aggregate,
    AggregateStage,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.feature_index import compute_log_ratio
from shelfcast.features.moving_averages import compute_baseline_scale
from shelfcast.features.running_sums import (
    compute_decayed_sums,
    compute_prefix_sums,
    count_since_last_event,
)
from shelfcast.features.smoothed_level import FAST_SPAN_INDEX, SLOW_SPAN_INDEX, SmoothedLevel

# A shorter daily history is treated as unordered, since its weekdays would look like a trend.
MIN_ORDERED_HISTORY_DAYS = 12
# The part of a scaled error above this is removed from the trimmed averages.
OUTLIER_SCALED_ERROR_THRESHOLD = 3
MAX_ABSOLUTE_SCALED_ERROR = 12
MAX_ABSOLUTE_LOG_RATIO = 3
# The EWMA span of the long-term statistics.
LONG_SPAN_INDEX = 5
WEEKDAY_ERROR_SPAN_WEEKS = 12


class SeasonalTables(NamedTuple):
    """Log ratios and levels of earlier years, shifted to the period or origin that they inform."""

    log_levels_by_year: list[tuple[Floats, Floats]]  # Around the target, and before the origin.
    week_effect: Floats  # The residual of the same weekday in the same week.
    weekday_effect: Floats  # The mean residual of that weekday in the adjacent weeks.
    target_tables: dict[str, Floats]  # Indexed by target period.
    origin_tables: dict[str, Floats]  # Indexed by origin.


def clip_log_ratio(log_ratio: Floats) -> Floats:
    """Return `log_ratio` clipped to ±`MAX_ABSOLUTE_LOG_RATIO`, with NaN replaced by 0."""
    positive_part = np.fmin(np.fmax(log_ratio, 0), MAX_ABSOLUTE_LOG_RATIO)
    return positive_part + np.fmax(np.fmin(log_ratio, 0), -MAX_ABSOLUTE_LOG_RATIO)


@cache_per_context
def accumulate_units(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return [origin, series]: the prefix sums of the units and of the observed periods."""
    return compute_prefix_sums(context.units), compute_prefix_sums(context.is_observed)


@cache_per_context
def count_peer_active_periods(context: FeatureContext) -> Floats:
    """Return [origin, group]: the earlier periods in which the peer group had an active series."""
    (active_counts,) = context.get_group_sums(context.peer_grouping, _ACTIVE_SERIES)
    return compute_prefix_sums(active_counts > 0)


@cache_per_context
def count_active_run(context: FeatureContext) -> Ints:
    """Return [origin, series]: 1 plus the open periods since the series started or resumed."""
    activity = context.activity
    is_inactive = activity.is_dormant[1:] | ~activity.has_started[1:]
    return count_since_last_event(is_inactive, activity.is_open) + 1


@cache_per_context
def compute_log_rates(context: FeatureContext) -> Floats:
    """Return [past + 1, series]: the log of each period's units per exposure, shrunk to the level.

    Unobserved periods are NaN, and so is the last row, which index -1 selects.
    """
    smoothed_level = build_adjusted_series_level(context)
    level = smoothed_level.level[1:].clip(1e-3)
    pseudo_count = np.minimum(level, 1) + 0.1 * level
    rates = (smoothed_level.units + pseudo_count) / (smoothed_level.exposure + pseudo_count / level)
    log_rates = np.full(smoothed_level.level.shape, np.nan, np.float32)
    np.log(rates, out=log_rates[:-1], where=smoothed_level.is_observed)
    return log_rates


@cache_per_context
def accumulate_log_rates(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return [origin, series]: the prefix sums of the log rates and of the observed periods."""
    sums = compute_prefix_sums(np.where(context.is_observed, compute_log_rates(context)[:-1], 0))
    return sums, compute_prefix_sums(context.is_observed)


@cache_per_context
def summarize_errors(context: FeatureContext) -> dict[str, Floats]:
    """Return [origin, series] tables of the size and the persistence of the level's errors."""
    smoothed_level, spans = build_adjusted_series_level(context), context.ewma_spans
    error, is_known = _compute_scaled_errors(context)
    absolute_error = np.minimum(np.abs(error), MAX_ABSOLUTE_SCALED_ERROR)
    clipped_error = error.clip(-4, 4)
    previous_error = np.zeros_like(clipped_error)
    previous_error[1:] = clipped_error[:-1]
    error_change = np.abs(clipped_error - previous_error)
    outlier_units = (error - OUTLIER_SCALED_ERROR_THRESHOLD).clip(0) * compute_baseline_scale(
        smoothed_level.expected_units
    )
    tables = {}

    count, error_sum, change_sum, fast_outlier_sum = _sum_with_decay(
        [is_known, absolute_error, error_change, outlier_units], is_known, spans[FAST_SPAN_INDEX]
    )
    tables["recent error"] = _compute_log_mean(error_sum, count)
    tables["recent steps"] = _compute_log_mean(change_sum, count)

    terms = [is_known, absolute_error, error_change, ~context.activity.has_sale, outlier_units]
    count, error_sum, change_sum, zero_count, slow_outlier_sum = _sum_with_decay(
        terms, is_known, spans[SLOW_SPAN_INDEX]
    )
    tables["error"] = _compute_log_mean(error_sum, count)
    tables["steps"] = _compute_log_mean(change_sum, count)
    tables["zeros"] = 2 * zero_count / (count + 1)

    for span_index, outlier_sum in (
        (FAST_SPAN_INDEX, fast_outlier_sum),
        (SLOW_SPAN_INDEX, slow_outlier_sum),
    ):
        outlier_fraction = outlier_sum / (smoothed_level.decayed_sums[:, 0, span_index] + 1)
        tables[f"trimmed average {span_index}"] = np.log1p(-outlier_fraction.clip(max=0.9))
    return tables | _summarize_long_term_errors(
        context, absolute_error, clipped_error, previous_error
    )


def _summarize_long_term_errors(
    context: FeatureContext, absolute_error: Floats, clipped_error: Floats, previous_error: Floats
) -> dict[str, Floats]:
    smoothed_level = build_adjusted_series_level(context)
    _, is_known = _compute_scaled_errors(context)
    # This is the scaled error that the long EWMA would have made in place of the level.
    ewma_error = np.abs(
        smoothed_level.units
        - smoothed_level.compute_ewma(LONG_SPAN_INDEX)[:-1] * smoothed_level.exposure
    )
    ewma_error = ewma_error / compute_baseline_scale(smoothed_level.expected_units.clip(0.02))
    ewma_error = np.minimum(ewma_error, MAX_ABSOLUTE_SCALED_ERROR)
    peer_level = build_adjusted_peer_level(context)
    peer_error = compute_log_ratio(peer_level.units, peer_level.expected_units, 3).clip(-1, 1)
    peer_error = peer_error[:, peer_level.group_indices]
    terms = {
        "count": is_known,
        "absolute": absolute_error,
        "root": np.sqrt(absolute_error),
        "ewma_absolute": ewma_error,
        "lag_product": clipped_error * previous_error,
        "square": clipped_error**2,
        "peer_product": clipped_error * peer_error,
        "peer_square": peer_error**2,
    }
    span = context.ewma_spans[LONG_SPAN_INDEX]
    sums = dict(zip(terms, _sum_with_decay(list(terms.values()), is_known, span), strict=True))
    peer_norm = np.sqrt((sums["square"] + 1) * (sums["peer_square"] + 0.01))
    return {
        "long error": _compute_log_mean(sums["absolute"], sums["count"]),
        "typical error": 2 * _compute_log_mean(sums["root"], sums["count"]),
        "gain of a quick level": 3 * compute_log_ratio(sums["ewma_absolute"], sums["absolute"], 3),
        "persistence": 2 * sums["lag_product"] / (sums["square"] + 1),
        "goes with the crowd": sums["peer_product"] / peer_norm,
    }


@cache_per_context
def summarize_weekday_errors(context: FeatureContext) -> dict[str, Floats]:
    """Return [past + 7, series] tables of the errors and the zeros on each weekday."""
    error, is_known = _compute_scaled_errors(context)
    absolute_error = np.minimum(np.abs(error), MAX_ABSOLUTE_SCALED_ERROR)
    terms = [is_known, absolute_error, ~context.activity.has_sale]
    count, error_sum, zero_count = _sum_with_decay(terms, is_known, WEEKDAY_ERROR_SPAN_WEEKS, 7)
    return {
        "error on this weekday": _compute_log_mean(error_sum, count),
        "zeros on this weekday": 2 * zero_count / (count + 1),
        "such weekdays seen": np.sqrt(count) / 2,
    }


@cache_per_context
def summarize_peer_group(context: FeatureContext) -> dict[str, Floats]:
    """Return [origin, group] tables of the peer groups' trends, errors, age and size."""
    peer_level = build_adjusted_peer_level(context)
    units = peer_level.decayed_sums[:, 0]
    expected = peer_level.decayed_sums[:, 1] * peer_level.level[:, None]
    tables = {}
    for span_index in (0, 1, 2, 3, 5):
        log_ratio = compute_log_ratio(units[:, span_index], expected[:, span_index], 5)
        tables[f"crowd's average {span_index}"] = log_ratio
    absolute_error = np.abs(compute_log_ratio(peer_level.units, peer_level.expected_units, 3))
    is_observed, slow_span = peer_level.is_observed, peer_level.spans[SLOW_SPAN_INDEX]
    count, error_sum = _sum_with_decay([is_observed, absolute_error], is_observed, slow_span)
    active_periods = count_peer_active_periods(context)
    return tables | {
        "crowd's error": np.log((error_sum + 0.15) / (count + 1) + 0.01) + 2,
        "crowd's youth": 2 / np.sqrt(1 + active_periods),
        "first days": (active_periods < MIN_ORDERED_HISTORY_DAYS).astype(np.float32),
        "crowd's size": np.log1p(units[:, SLOW_SPAN_INDEX] / slow_span).clip(0, 10) / 4,
    }


@cache_per_context
def build_seasonal_tables(
    context: FeatureContext, unadjusted_level: SmoothedLevel, adjusted_level: SmoothedLevel
) -> SeasonalTables:
    """Return the tables for the series or a grouping, given its two kinds of level."""
    periods, today_index = context.panel.periods, context.panel.today_index
    # The offset is added before taking logs. A group's level is an index near 1.
    offset = np.float32(0.2 if unadjusted_level is context.series_level else 0.001)
    centered_level = compute_seasonal_level(context, unadjusted_level)
    log_level = np.log(np.where(centered_level > 0, centered_level + offset, np.nan))

    def to_period_count(day_count: int) -> int:
        return -(-day_count // periods.days_per_period)

    def get_earlier_level(day_count: int) -> Floats:
        return _shift_forward(context, log_level, to_period_count(day_count))[:today_index]

    def average_years(table: Floats) -> Floats:
        return _average_previous_years(context, table)

    origin_level = get_earlier_level(4)
    lead = to_period_count(10)
    later_level = np.vstack([log_level[lead:], np.full_like(log_level[:lead], np.nan)])
    current_level = np.log(
        np.where(adjusted_level.level > 0, adjusted_level.level + offset, np.nan)
    )
    year_earlier_level = _shift_forward(context, origin_level, periods.periods_per_year)
    week_effect, weekday_effect = _estimate_week_effects(context, unadjusted_level)
    return SeasonalTables(
        log_levels_by_year=[
            (_shift_forward(context, log_level, lag), _shift_forward(context, origin_level, lag))
            for lag in _get_year_lags(context)
        ],
        week_effect=week_effect,
        weekday_effect=weekday_effect,
        target_tables={
            "season if early": average_years(later_level - log_level),
            "season if late": average_years(get_earlier_level(10) - log_level),
        },
        origin_tables={
            "weeks before": average_years(get_earlier_level(14) - origin_level),
            "months before": average_years(get_earlier_level(45) - origin_level),
            "year before": clip_log_ratio(year_earlier_level[: today_index + 1] - current_level),
            "likeness": _compute_seasonal_similarity(context, adjusted_level, offset),
        },
    )


def _estimate_week_effects(
    context: FeatureContext, smoothed_level: SmoothedLevel
) -> tuple[Floats, Floats]:
    """Return the `week_effect` and the `weekday_effect` of `SeasonalTables`."""
    expected = compute_seasonal_level(context, smoothed_level) * smoothed_level.exposure
    residual = np.log(np.where(expected > 0, (smoothed_level.units + 1) / (expected + 1), np.nan))
    residual[get_movable_holiday_mask(context)[: context.panel.today_index]] = np.nan
    week_effect = _average_previous_years(context, residual)
    weekday_effect = np.zeros_like(week_effect)
    if context.panel.periods.cycle_length > 1:
        for lag in 7, 14, 21:
            weekday_effect[lag:] += week_effect[:-lag].clip(-0.5, 0.5) / 6
            weekday_effect[:-lag] += week_effect[lag:].clip(-0.5, 0.5) / 6
    return week_effect, weekday_effect


def _compute_seasonal_similarity(
    context: FeatureContext, smoothed_level: SmoothedLevel, offset: np.float32
) -> Floats:
    """Return [origin, group]: the concordance of the recent trends with those of earlier years."""
    trend = np.log(
        (smoothed_level.compute_ewma(FAST_SPAN_INDEX) + offset)
        / (smoothed_level.compute_ewma(SLOW_SPAN_INDEX) + offset)
    )
    trend = clip_log_ratio(trend)[:-1]
    past_trend = _average_previous_years(context, trend)[: context.panel.today_index]
    terms = np.stack([trend * past_trend, (trend**2 + past_trend**2) / 2], 1)
    span = smoothed_level.spans[LONG_SPAN_INDEX]
    sums = compute_decayed_sums(terms, (past_trend != 0)[:, None], span)
    products, squares = sums[:, 0], sums[:, 1]
    return products / (squares + 0.02)


def _get_year_lags(context: FeatureContext) -> range:
    """Return the lags, in periods, of the earlier years that the panel covers."""
    year_length = context.panel.periods.periods_per_year
    stop = min(SEASONAL_LOOKBACK_YEARS * year_length + 1, context.panel.period_count)
    return range(year_length, stop, year_length)


def _shift_forward(context: FeatureContext, table: Floats, lag: int) -> Floats:
    """Return [period + 1, group]: `table` delayed by `lag` rows and padded with NaN."""
    shifted = np.full((context.panel.period_count + 1, table.shape[1]), np.nan, np.float32)
    shifted[lag : lag + len(table)] = table[: max(len(shifted) - lag, 0)]
    return shifted


def _average_previous_years(context: FeatureContext, log_ratios: Floats) -> Floats:
    """Return [period + 1, group]: the mean of the known `log_ratios` whole years earlier, or 0."""
    row_count = context.panel.period_count + 1
    sums, year_counts = np.zeros((2, row_count, log_ratios.shape[1]), np.float32)
    values, is_known = clip_log_ratio(log_ratios), ~np.isnan(log_ratios)
    for lag in _get_year_lags(context):
        sums[lag : lag + len(values)] += values[: row_count - lag]
        year_counts[lag : lag + len(values)] += is_known[: row_count - lag]
    return sums / year_counts.clip(1)


@cache_per_context
def _compute_scaled_errors(context: FeatureContext) -> tuple[Floats, Bools]:
    """Return [past, series]: the level's error over the baseline scale, and where it is known."""
    smoothed_level = build_adjusted_series_level(context)
    expected = smoothed_level.expected_units
    is_known = expected > 0
    error = (smoothed_level.units - expected) / compute_baseline_scale(expected.clip(0.02))
    return error * is_known, is_known


def _sum_with_decay(
    tables: list[Any], is_counted: Bools, span: float, stride: int = 1
) -> list[Floats]:
    """Return `compute_decayed_sums` of each of `tables`, computed in one pass."""
    stacked = np.stack(tables, 1, dtype=np.float32)
    sums = compute_decayed_sums(stacked, is_counted[:, None], span, stride)
    return [sums[:, table_index] for table_index in range(len(tables))]


def _compute_log_mean(sums: Floats, count: Floats) -> Floats:
    """Return the log of the mean, with one pseudo-observation of 1."""
    return np.log((sums + 1) / (count + 1))


def _get_active_terms(context: FeatureContext) -> list[Bools]:
    return [context.activity.is_active]


_ACTIVE_SERIES = Aggregate(_get_active_terms, AggregateStage.BASE)
