"""The `known` family: known future covariates, each relative to its recent average."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.features.feature_context import (
    Aggregate,
    AggregateStage,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.running_sums import compute_decayed_sums, compute_prefix_sums, gather_cells
from shelfcast.panel.holiday_calendar import get_weekend_days
from shelfcast.panel.periods import get_weekday

# The prior coefficient of a relative change in price.
PRIOR_PRICE_ELASTICITY = -1.0
# That of any other covariate's change. The sign of the zero is stored in model files.
DEFAULT_CHANGE_PRIOR = -0.0
# The EWMA spans of a covariate's latest values, and of its baseline over the level's periods.
RECENT_COVARIATE_SPAN_INDEX = 0
BASELINE_COVARIATE_SPAN_INDEX = 3
# Further covariates contribute only their value and their change.
MAX_DETAILED_COVARIATES = 8
# The bounds of the relative lift that an estimated response may predict.
RELATIVE_LIFT_RANGE = (-0.9, 4)
# An indicator covariate is 0 in more than this fraction of periods.
MIN_INDICATOR_ZERO_FRACTION = 0.3


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the features of every known covariate."""
    for covariate_index, name in enumerate(feature_index.context.panel.known_covariates):
        is_detailed = covariate_index < MAX_DETAILED_COVARIATES
        yield from generate_covariate_features(feature_index, name, name, is_detailed)


def generate_covariate_features(
    feature_index: FeatureIndex, name: str, cause: str, is_detailed: bool = True
) -> Iterator[Feature]:
    """Yield the features of the covariate `name`; just value and change unless `is_detailed`."""
    for feature in _generate_value_features(feature_index, name, cause, is_detailed):
        yield replace(feature, uses_known_covariate=True)


def _generate_value_features(
    feature_index: FeatureIndex, name: str, cause: str, is_detailed: bool
) -> Iterator[Feature]:
    context = feature_index.context
    value = feature_index.get_values_at_target(get_covariate_values(context, name))
    baseline = feature_index.get_values_at_origin(
        _compute_covariate_ewma(context, name, BASELINE_COVARIATE_SPAN_INDEX)
    )
    change = _compute_change(context, name, value, baseline)
    # Price reductions often coincide with declining items but never cause the decline, so the
    # effect of price is constrained to be monotone.
    is_price = name == "price"
    yield Feature(f"known {name}", cause, value, is_tree_input=not is_price)
    yield Feature(
        f"change in {name}",
        cause,
        change,
        mean_prior=PRIOR_PRICE_ELASTICITY if is_price else DEFAULT_CHANGE_PRIOR,
        is_monotone_decreasing=is_price,
    )
    yield Feature(
        f"change in {name}, either way", cause, np.abs(change), scale_prior=0, is_tree_input=False
    )
    if not is_detailed:
        return
    # The latest sales are weaker evidence of the level if a promotion caused them.
    recent_value = feature_index.get_values_at_origin(
        _compute_covariate_ewma(context, name, RECENT_COVARIATE_SPAN_INDEX)
    )
    recent_change = _compute_change(context, name, recent_value, baseline)
    yield Feature(
        f"{name} of late",
        cause,
        recent_change,
        mean_prior=0,
        decays_with_horizon=True,
        is_tree_input=False,
    )
    for level_index, smoothed_level in enumerate(context.smoothed_levels):
        if smoothed_level.name == "chain":
            continue
        slope = gather_cells(
            _estimate_response_slopes(context, name, level_index),
            feature_index.origin,
            feature_index.get_group_indices(smoothed_level),
        )
        if is_price:
            slope = np.minimum(slope, 0)
        yield Feature(
            f"{smoothed_level.name} past response to {name}",
            cause,
            np.log1p((slope * change).clip(*RELATIVE_LIFT_RANGE)),
            mean_prior=0.3 if level_index == 0 else 0,
            is_tree_input=not is_price,
        )
    if is_indicator_covariate(context, name):
        yield from _generate_indicator_features(feature_index, name, cause, value)


def _generate_indicator_features(
    feature_index: FeatureIndex, name: str, cause: str, flag: Floats
) -> Iterator[Feature]:
    """Yield the features that are specific to an indicator, whose values [row] are `flag`."""
    context, unit = feature_index.context, feature_index.context.panel.periods.unit
    table = get_covariate_values(context, name)

    def get_adjacent_flag(offset: int) -> Floats:
        adjacent_periods = (feature_index.target_period + offset).clip(0, len(table) - 1)
        return gather_cells(table, adjacent_periods, feature_index.series) * (1 - flag)

    next_flag = get_adjacent_flag(1)
    yield Feature(f"{unit} before {name}", cause, next_flag, mean_prior=0, scale_prior=0)
    yield Feature(f"{unit} after {name}", cause, get_adjacent_flag(-1), mean_prior=0, scale_prior=0)
    if unit == "day":  # A holiday sells like the series' weekend, and its eve like a Saturday.
        saturday_ratio, sunday_ratio = _compute_weekend_log_ratios(feature_index)
        for feature_name, values in {
            f"{name} as a Sunday": flag * sunday_ratio,
            f"{name} as a Saturday": flag * saturday_ratio,
            f"day before {name} as a Saturday": next_flag * saturday_ratio,
        }.items():
            yield Feature(feature_name, cause, values, mean_prior=0, is_tree_input=False)
    if context.dataset_flags.has_closures:
        closed_count, flagged_count = map(
            feature_index.get_values_at_origin, _count_flagged_closures(context, name)
        )
        closure_rate = flag * closed_count / (flagged_count + 1)
        yield Feature(
            f"closed on {name} before", cause, np.log1p(30 * closure_rate), on_sale_prior=-1
        )


def _compute_weekend_log_ratios(feature_index: FeatureIndex) -> list[Floats]:
    """Return [row] for both weekend days: the log of that day's weekday factor over the target's.

    Feature names call them Saturday and Sunday, but they are the weekend of the holiday region.
    """
    panel, weekday_factors = feature_index.context.panel, feature_index.context.weekday_factors
    origins = np.arange(panel.today_index + 1)
    origin_weekdays = get_weekday(panel.periods.to_dates(origins))
    target_factor = feature_index.get_values_at_same_weekday(weekday_factors)
    current_year = panel.periods.to_date(panel.today_index).year
    log_ratios = []
    for weekday in get_weekend_days(panel.holiday_region, current_year):
        next_periods = (origins + (weekday - origin_weekdays) % 7).take(feature_index.origin)
        weekend_factor = gather_cells(weekday_factors, next_periods, feature_index.series)
        log_ratios.append(np.log(weekend_factor / target_factor))
    return log_ratios


@cache_per_context
def get_covariate_values(context: FeatureContext, name: str) -> Floats:
    """Return [period, series or 1]: the covariate `name`, or else the public holiday flag."""
    panel = context.panel
    if name in panel.known_covariates:
        return np.ascontiguousarray(panel.known_covariates[name])
    return np.isin(np.arange(panel.period_count), list(panel.holidays))[:, None].astype(np.float32)


@cache_per_context
def is_indicator_covariate(context: FeatureContext, name: str) -> bool:
    """Return True if the covariate `name` lies between 0 and 1, and is often 0.

    Fractions are allowed, because a week or month holds the fraction of its flagged days.
    """
    out_of_range, zeros = context.get_group_sums(context.chain_grouping, _VALUE_FRACTIONS, name)
    min_zeros = MIN_INDICATOR_ZERO_FRACTION * context.groupings.pretest_series_count
    return bool(not out_of_range.any() and zeros.item() > min_zeros)


def compute_historical_lifts(context: FeatureContext, name: str) -> Floats:
    """Return [past, series]: the factor that the series' earlier response to `name` predicted."""
    slopes = _estimate_response_slopes(context, name, 0)[:-1]
    return 1 + (slopes * _compute_past_changes(context, name)).clip(*RELATIVE_LIFT_RANGE)


def _compute_change(context: FeatureContext, name: str, value: Floats, baseline: Floats) -> Floats:
    """Return the difference for an indicator, and the symmetric relative difference otherwise."""
    if is_indicator_covariate(context, name):
        return value - baseline
    return 2 * (value - baseline) / (np.abs(value) + np.abs(baseline)).clip(1e-9)


@cache_per_context
def _compute_covariate_ewma(context: FeatureContext, name: str, span_index: int) -> Floats:
    """Return [origin, series]: the EWMA over observed periods, or else the current value."""
    values, span = get_covariate_values(context, name), context.ewma_spans[span_index]
    weights = _count_observed_periods(context, span_index)
    ewma = compute_decayed_sums(values[: context.panel.today_index], context.is_observed, span)
    ewma = ewma / weights.clip(1e-6)
    return np.where(weights > 0, ewma, values[: len(ewma)])


@cache_per_context
def _count_observed_periods(context: FeatureContext, span_index: int) -> Floats:
    is_observed = context.is_observed
    return compute_decayed_sums(is_observed, is_observed, context.ewma_spans[span_index])


@cache_per_context
def _compute_past_changes(context: FeatureContext, name: str) -> Floats:
    """Return [past, series]: the covariate's change from its baseline."""
    today_index = context.panel.today_index
    values = get_covariate_values(context, name)[:today_index]
    baseline = _compute_covariate_ewma(context, name, BASELINE_COVARIATE_SPAN_INDEX)[:today_index]
    return _compute_change(context, name, values, baseline)


@cache_per_context
def _estimate_response_slopes(context: FeatureContext, name: str, level_index: int) -> Floats:
    """Return [origin, group]: the ridge slope of the relative error on the covariate's change."""
    cross_products, squares = _accumulate_for_level(context, level_index, _RESPONSE_MOMENTS, name)
    expected_units, period_counts = _accumulate_response_weights(context, level_index)
    mean_square = squares / expected_units.clip(1e-9)
    penalty = (expected_units / period_counts.clip(1) * 6 + 40) * (mean_square + 0.01) * 2
    return cross_products / (squares + penalty)


def _accumulate_for_level(
    context: FeatureContext, level_index: int, aggregate: Aggregate, *arguments: Any
) -> list[Floats]:
    """Return the prefix sums of `aggregate` for the groups of `smoothed_levels[level_index]`."""
    if level_index == 0:
        tables = aggregate.compute_terms(context, *arguments)
    else:
        grouping = context.hierarchy_groupings[level_index - 1]
        tables = context.get_group_sums(grouping, aggregate, *arguments)
    return [compute_prefix_sums(table) for table in tables]


@cache_per_context
def _accumulate_response_weights(context: FeatureContext, level_index: int) -> list[Floats]:
    return _accumulate_for_level(context, level_index, _RESPONSE_WEIGHTS)


@cache_per_context
def _count_flagged_closures(context: FeatureContext, name: str) -> tuple[Floats, Floats]:
    """Return [origin, series]: the flagged periods with a closed store, and all flagged periods."""
    activity = context.activity
    values = get_covariate_values(context, name)[: context.panel.today_index]
    is_flagged = activity.is_eligible & (values > 0)
    return compute_prefix_sums(is_flagged & ~activity.is_open), compute_prefix_sums(is_flagged)


def _compute_value_fractions(context: FeatureContext, name: str) -> list[Floats]:
    """Return [1, series]: the fractions of training periods outside 0 to 1, and at 0."""
    panel = context.panel
    values = get_covariate_values(context, name)[: panel.today_index][: panel.test_start_index]
    masks = (values < 0) | (values > 1), values == 0
    return [mask.mean(0) * panel.exists_before_test[None] for mask in masks]


@cache_per_context
def _compute_response_moments(context: FeatureContext, name: str) -> list[Floats]:
    """Return [past, series]: the terms of the slope's numerator and denominator."""
    change, expected = _compute_past_changes(context, name), context.series_level.expected_units
    return [change * (context.units - expected) * (expected > 0), change**2 * expected]


def _get_response_weights(context: FeatureContext) -> list[Any]:
    return [context.series_level.expected_units, context.is_observed]


_VALUE_FRACTIONS = Aggregate(_compute_value_fractions, AggregateStage.BASE)
_RESPONSE_MOMENTS = Aggregate(_compute_response_moments, AggregateStage.DERIVED)
_RESPONSE_WEIGHTS = Aggregate(_get_response_weights, AggregateStage.DERIVED)
