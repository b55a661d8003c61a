"""The inputs of the pretrained prior. They are the same for any data set, date and covariate.

A stored model includes its prior, so a feature whose meaning changes needs a new name.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features import adjusted_levels, event_effects, prior_statistics, weekday_seasonality
from shelfcast.features.calendar_events import (
    get_max_seasonal_horizon,
)
from shelfcast.features.feature_context import (
    WEEKDAY_COMPARISON_SPANS_WEEKS,
)
from shelfcast.features.feature_index import FeatureIndex, compute_log_ratio
from shelfcast.features.prior_statistics import MIN_ORDERED_HISTORY_DAYS, clip_log_ratio
from shelfcast.features.running_sums import (
    gather_cells,
)
from shelfcast.features.smoothed_level import SmoothedLevel

LEVEL_CAUSE = "recent level"
WEEKDAY_CAUSE = "weekday"
SEASON_CAUSE = "season"
HOLIDAY_CAUSE = "holiday"
PRIOR_CAUSES = (LEVEL_CAUSE, WEEKDAY_CAUSE, SEASON_CAUSE, HOLIDAY_CAUSE)
# The numbers of lags by period, and of lags on the target's weekday.
PRIOR_LAG_COUNT = 7
PRIOR_WEEKLY_LAG_COUNT = 4
# Besides the log ratios, these features are set to 0 until the history counts as ordered.
SEQUENCE_DEPENDENT_FEATURES = ("persistence", "gain of a quick level", "shape of the last day")
# The boundaries, in periods before the origin, of the windows over which lags are averaged.
LAG_WINDOW_BOUNDARIES = (0, 3, 7, 14, 21, 35, 63)


class PriorFeature(NamedTuple):
    """A feature with a `cause` is a log ratio that the prior weights; others set the weights."""

    name: str
    values: Floats | float  # [row], or a constant
    cause: str | None = None


def compute_baseline_log_factors(
    feature_index: FeatureIndex, families: Collection[str]
) -> dict[str, Floats]:
    """Return, by cause, the log factors [row] on `baseline_level` that the prior corrects."""
    context = feature_index.context
    log_factors = dict.fromkeys(PRIOR_CAUSES, np.zeros(len(feature_index.series), np.float32))
    level = _compute_adjusted_level(feature_index)
    log_factors[LEVEL_CAUSE] = np.log(level / feature_index.baseline_level)
    if "weekday" in families:
        weekday_factor = feature_index.get_values_at_same_weekday(context.weekday_factors)
        log_factors[WEEKDAY_CAUSE] = np.log(weekday_factor) * _has_ordered_history(feature_index)
    if "seasons" in families:
        effect = feature_index.get_values_at_target(
            event_effects.estimate_series_event_effects(context)
        )
        is_in_range = feature_index.periods_ahead < get_max_seasonal_horizon(context)
        log_factors[HOLIDAY_CAUSE] = effect * is_in_range
    return log_factors


def compute_unshrunk_event_effect(feature_index: FeatureIndex, families: Collection[str]) -> Floats:
    """Return [row]: the peer group's log event effect, assuming that holidays recur in full."""
    if "seasons" not in families:
        return np.zeros(len(feature_index.series), np.float32)
    context, grouping = feature_index.context, feature_index.context.peer_grouping
    effects = event_effects.estimate_group_event_effects(context, grouping, shrink_holidays=False)
    group_indices = feature_index.get_group_indices(grouping)
    is_in_range = feature_index.periods_ahead < get_max_seasonal_horizon(context)
    return gather_cells(effects, feature_index.target_period, group_indices) * is_in_range


def generate_prior_features(
    feature_index: FeatureIndex, families: Collection[str]
) -> Iterator[PriorFeature]:
    """Yield the features that the data and `families` support. An omitted feature counts as 0."""
    is_ordered = _has_ordered_history(feature_index)
    has_unordered_rows = not is_ordered.all()
    for feature in _generate_unmasked_features(feature_index, families):
        if has_unordered_rows and (feature.cause or feature.name in SEQUENCE_DEPENDENT_FEATURES):
            yield PriorFeature(feature.name, feature.values * is_ordered, feature.cause)
        else:
            yield feature
    if has_unordered_rows and "weekday" in families:
        context, lagged_period = feature_index.context, feature_index.same_weekday_period - 7
        units = gather_cells(context.units, lagged_period.clip(0), feature_index.series)
        is_observed = gather_cells(context.is_observed, lagged_period.clip(0), feature_index.series)
        level = _compute_adjusted_level(feature_index)
        log_ratio = compute_log_ratio(units, level, 2 * feature_index.noise_floor)
        is_used = is_observed & (lagged_period >= 0) & ~is_ordered
        yield PriorFeature("first such weekday", log_ratio * is_used, WEEKDAY_CAUSE)


def _compute_adjusted_level(feature_index: FeatureIndex) -> Floats:
    """Return [row]: the adjusted level, or the unweighted mean while the history is unordered."""
    context = feature_index.context
    level = feature_index.compute_level(adjusted_levels.build_adjusted_series_level(context))
    if (is_unordered := ~_has_ordered_history(feature_index)).any():
        units, day_counts = map(
            feature_index.get_values_at_origin, prior_statistics.accumulate_units(context)
        )
        level = np.where(is_unordered & (units > 0), units / day_counts.clip(1), level)
    return level


def _has_ordered_history(feature_index: FeatureIndex) -> Bools:
    """Return [row]: the peer group's history is long enough to tell a trend from the weekdays."""
    context = feature_index.context
    active_periods = gather_cells(
        prior_statistics.count_peer_active_periods(context),
        feature_index.origin,
        feature_index.get_group_indices(context.peer_grouping),
    )
    min_periods = MIN_ORDERED_HISTORY_DAYS if context.panel.periods.cycle_length > 1 else 0
    return active_periods >= min_periods


def _generate_unmasked_features(
    feature_index: FeatureIndex, families: Collection[str]
) -> Iterator[PriorFeature]:
    context, periods = feature_index.context, feature_index.context.panel.periods
    level = _compute_adjusted_level(feature_index)
    periods_ahead = feature_index.periods_ahead.astype(np.float32)
    yield PriorFeature("drift", 1, LEVEL_CAUSE)
    yield PriorFeature("periods ahead", np.log1p(periods_ahead) / 2)
    yield PriorFeature("soon", np.exp(periods_ahead / -2.5))
    yield PriorFeature("weekly", periods.unit == "week")
    yield PriorFeature("monthly", periods.unit == "month")
    yield PriorFeature("size", np.log(level).clip(-4, 8) / 3)
    yield PriorFeature("grain", 1 / np.sqrt(1 + level))
    yield PriorFeature("whole", feature_index.get_values_at_origin(context.is_integer))
    yield from _generate_level_features(feature_index, level)
    yield from _generate_window_features(feature_index, level)
    yield from _generate_activity_features(feature_index, level)
    if periods.cycle_length > 1 and "weekday" in families:
        yield from _generate_weekday_features(feature_index, level)
    if "peers" in families:
        yield from _generate_peer_features(feature_index)
    if "seasons" in families and context.panel.period_count > periods.periods_per_year:
        yield from _generate_seasonal_features(feature_index)


def _get_log_rate(feature_index: FeatureIndex, period_indices: Ints) -> Floats:
    """Return [row]: the log sales rate at `period_indices`; NaN if unobserved or negative."""
    log_rates = prior_statistics.compute_log_rates(feature_index.context)
    return gather_cells(log_rates, period_indices.clip(-1), feature_index.series)


def _generate_level_features(feature_index: FeatureIndex, level: Floats) -> Iterator[PriorFeature]:
    """Yield the EWMAs and the lags, as log ratios to `level`."""
    smoothed_level = adjusted_levels.build_adjusted_series_level(feature_index.context)
    pseudo_count, log_level = 2 * feature_index.noise_floor, np.log(level)
    for span_index in range(len(smoothed_level.spans)):
        units, exposure = smoothed_level.get_decayed_sums(
            feature_index.origin, feature_index.series, span_index
        )
        log_ratio = compute_log_ratio(units, exposure * level, pseudo_count)
        yield PriorFeature(f"average {span_index}", log_ratio, LEVEL_CAUSE)
    for lag in range(1, PRIOR_LAG_COUNT + 1):
        log_ratio = _get_log_rate(feature_index, feature_index.origin - lag) - log_level
        yield PriorFeature(f"lag {lag}", clip_log_ratio(log_ratio), LEVEL_CAUSE)
        if lag == 1:
            yield PriorFeature("no lag", np.isnan(log_ratio))


def _generate_window_features(feature_index: FeatureIndex, level: Floats) -> Iterator[PriorFeature]:
    """Yield the mean log ratio to `level` and the observed periods, by lag window and in total."""
    context, log_level = feature_index.context, np.log(level)
    boundary_cells = [
        (feature_index.origin - lag).clip(0) * context.panel.series_count + feature_index.series
        for lag in LAG_WINDOW_BOUNDARIES
    ]
    sums, counts = (
        [prefix_sums.ravel().take(cell_indices) for cell_indices in boundary_cells]
        for prefix_sums in prior_statistics.accumulate_log_rates(context)
    )
    for window in range(len(LAG_WINDOW_BOUNDARIES) - 1):
        count = counts[window] - counts[window + 1]
        mean = (sums[window] - sums[window + 1] - count * log_level) / count.clip(1)
        yield PriorFeature(f"block {window}", mean, LEVEL_CAUSE)
        if window % 2:
            window_length = LAG_WINDOW_BOUNDARIES[window + 1] - LAG_WINDOW_BOUNDARIES[window]
            yield PriorFeature(f"seen in block {window}", count / window_length)
    total_count = counts[0]
    mean = (sums[0] - total_count * log_level) / total_count.clip(1)
    yield PriorFeature("all periods", mean, LEVEL_CAUSE)
    yield PriorFeature("age", np.log1p(total_count) / 4)
    yield PriorFeature("youth", 2 / np.sqrt(1 + total_count))


def _generate_activity_features(
    feature_index: FeatureIndex, level: Floats
) -> Iterator[PriorFeature]:
    """Yield the series' dormancy and error statistics."""
    context, activity = feature_index.context, feature_index.context.activity
    yield PriorFeature("stopped", feature_index.get_values_at_origin(activity.is_dormant))
    missed_units = feature_index.get_values_at_origin(activity.periods_since_sale) * level
    yield PriorFeature("sales missed", np.log1p(missed_units, dtype=np.float32) / 2)
    run_length = feature_index.get_values_at_origin(prior_statistics.count_active_run(context))
    yield PriorFeature("newly on sale", 2 / np.sqrt(run_length, dtype=np.float32))
    for name, table in prior_statistics.summarize_errors(context).items():
        cause = LEVEL_CAUSE if name.startswith("trimmed") else None
        yield PriorFeature(name, feature_index.get_values_at_origin(table), cause)


def _generate_weekday_features(
    feature_index: FeatureIndex, level: Floats
) -> Iterator[PriorFeature]:
    context, log_level = feature_index.context, np.log(level)
    weekday_factor = feature_index.get_values_at_same_weekday(context.weekday_factors)
    yield PriorFeature("shape", np.log(weekday_factor), WEEKDAY_CAUSE)
    for span_weeks in WEEKDAY_COMPARISON_SPANS_WEEKS:
        deviation = weekday_seasonality.compute_weekday_deviation(
            feature_index, weekday_factor, span_weeks
        )
        yield PriorFeature(f"shape over {span_weeks} weeks", deviation, WEEKDAY_CAUSE)
    for week_lag in range(1, PRIOR_WEEKLY_LAG_COUNT + 1):
        lagged_period = feature_index.same_weekday_period - 7 * week_lag
        log_ratio = _get_log_rate(feature_index, lagged_period) - log_level
        yield PriorFeature(f"such weekday {week_lag}", clip_log_ratio(log_ratio), WEEKDAY_CAUSE)
    for name, table in prior_statistics.summarize_weekday_errors(context).items():
        yield PriorFeature(name, feature_index.get_values_at_same_weekday(table))
    last_period = (feature_index.origin - 1).clip(0)
    last_factor = gather_cells(context.weekday_factors, last_period, feature_index.series)
    yield PriorFeature("shape of the last day", np.log(last_factor))


def _generate_peer_features(feature_index: FeatureIndex) -> Iterator[PriorFeature]:
    context, grouping = feature_index.context, feature_index.context.peer_grouping
    group_indices = feature_index.get_group_indices(grouping)
    for name, table in prior_statistics.summarize_peer_group(context).items():
        cause = LEVEL_CAUSE if "average" in name else None
        yield PriorFeature(name, gather_cells(table, feature_index.origin, group_indices), cause)
    if context.panel.periods.cycle_length > 1:
        log_factor = np.log(feature_index.get_values_at_same_weekday(context.weekday_factors))
        recent, long_run = weekday_seasonality.compute_group_weekday_effects(
            feature_index, grouping
        )
        yield PriorFeature("crowd's shape", long_run - log_factor, WEEKDAY_CAUSE)
        yield PriorFeature("change in the crowd's shape", recent - long_run, WEEKDAY_CAUSE)


def _generate_seasonal_features(feature_index: FeatureIndex) -> Iterator[PriorFeature]:
    """Yield features of earlier years. Each is 0 if that year is missing or not yet past."""
    context, grouping = feature_index.context, feature_index.context.peer_grouping
    max_horizon = get_max_seasonal_horizon(context) - 10 // context.panel.periods.days_per_period
    is_in_range = feature_index.periods_ahead < max_horizon
    # Rows that are out of range look up period 0, which has no earlier year.
    masked_index = FeatureIndex(
        context,
        feature_index.series,
        np.where(is_in_range, feature_index.origin, 0),
        np.where(is_in_range, feature_index.target_period, 0),
    )
    is_holiday = event_effects.get_holiday_mask(context).take(masked_index.target_period)
    yield PriorFeature("holiday", is_holiday.astype(np.float32))
    unshrunk_effect = compute_unshrunk_event_effect(feature_index, ("seasons",))
    yield PriorFeature("occasion in full", unshrunk_effect, HOLIDAY_CAUSE)
    yield from _generate_previous_year_features(
        masked_index,
        "own",
        context.series_level,
        adjusted_levels.build_adjusted_series_level(context),
        event_effects.estimate_series_event_effects(context),
    )
    yield from _generate_previous_year_features(
        masked_index,
        "crowd's",
        context.get_group_level(grouping),
        adjusted_levels.build_adjusted_peer_level(context),
        event_effects.estimate_group_event_effects(context, grouping),
    )


def _generate_previous_year_features(
    feature_index: FeatureIndex,
    prefix: str,
    unadjusted_level: SmoothedLevel,
    adjusted_level: SmoothedLevel,
    log_effects: Floats,
) -> Iterator[PriorFeature]:
    """Yield the seasonal features of the series or its peer group, named with `prefix`."""
    tables = prior_statistics.build_seasonal_tables(
        feature_index.context, unadjusted_level, adjusted_level
    )
    group_indices = feature_index.get_group_indices(adjusted_level)

    def get_values_at_target(table: Floats) -> Floats:
        return gather_cells(table, feature_index.target_period, group_indices)

    def get_values_at_origin(table: Floats) -> Floats:
        return gather_cells(table, feature_index.origin, group_indices)

    yield PriorFeature(f"{prefix} occasion", get_values_at_target(log_effects), HOLIDAY_CAUSE)
    yield PriorFeature(f"{prefix} week", get_values_at_target(tables.week_effect), HOLIDAY_CAUSE)
    yield PriorFeature(
        f"{prefix} weekday then", get_values_at_target(tables.weekday_effect), WEEKDAY_CAUSE
    )
    changes: list[Floats] = [
        get_values_at_target(target_level) - get_values_at_origin(origin_level)
        for target_level, origin_level in tables.log_levels_by_year
    ]
    year_count = np.sum([~np.isnan(change) for change in changes], 0, np.float32)
    changes = [clip_log_ratio(change) for change in changes]
    mean = np.sum(changes, 0) / year_count.clip(1)
    variance = (np.sum(np.square(changes), 0) / year_count.clip(1) - mean**2).clip(0)
    yield PriorFeature(f"{prefix} last season", changes[0], SEASON_CAUSE)
    yield PriorFeature(f"{prefix} season", mean, SEASON_CAUSE)
    yield PriorFeature(f"{prefix} seasons' scatter", 4 * np.sqrt(variance))
    yield PriorFeature(f"{prefix} years", np.sqrt(year_count))
    for name, table in tables.target_tables.items():
        yield PriorFeature(f"{prefix} {name}", get_values_at_target(table), SEASON_CAUSE)
    for name, table in tables.origin_tables.items():
        cause = None if name == "likeness" else SEASON_CAUSE
        yield PriorFeature(f"{prefix} {name}", get_values_at_origin(table), cause)
