"""The `levels` family: rolling and exponential means, and the dispersion around them."""

from collections.abc import Iterator

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.features.dormancy import generate_dormancy_features
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.feature_index import Feature, FeatureIndex, compute_log_ratio
from shelfcast.features.running_sums import compute_decayed_sums, compute_prefix_sums, gather_cells
from shelfcast.features.smoothed_level import LONG_RUN_SPAN_INDEX

CAUSE = "recent level"


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the series' moving averages, dispersion, dormancy history and recent stockouts."""
    context = feature_index.context
    yield from _generate_ewma_features(feature_index)
    yield from _generate_rolling_mean_features(feature_index)
    yield from _generate_dispersion_features(feature_index)
    yield from generate_dormancy_features(feature_index)
    if context.panel.stockout_fraction is not None:
        stockout_rate = (
            feature_index.get_values_at_origin(_sum_stockouts(context)) / context.ewma_spans[2]
        )
        yield Feature("recent sell-outs", CAUSE, stockout_rate, mean_prior=0, scale_prior=0)


def compute_baseline_scale(mean: Floats) -> Floats:
    """Return the mean absolute error, in units, of a typical series with this `mean`."""
    return np.sqrt(0.64 * mean + 0.015 * mean**2)


def _generate_ewma_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    context, unit = feature_index.context, feature_index.context.panel.periods.unit
    for span_index, span in enumerate(context.ewma_spans):
        units, exposure = context.series_level.get_decayed_sums(
            feature_index.origin, feature_index.series, span_index
        )
        expected = exposure * feature_index.baseline_level
        log_ratio = compute_log_ratio(units, expected, 2 * feature_index.noise_floor)
        yield Feature(
            f"{span:g}-{unit} average",
            CAUSE,
            log_ratio,
            mean_prior=0,
            decays_with_horizon=span_index < 4,
            is_tree_input=span_index not in (1, 4),
        )
        if span_index in (1, 5):
            name = f"{span:g}-{unit} swing"
            yield Feature(name, CAUSE, np.abs(log_ratio), scale_prior=0, is_tree_input=False)
        if span_index == LONG_RUN_SPAN_INDEX:
            novelty = 1 / np.sqrt(1 + np.minimum(exposure, 1.2 * context.ewma_spans[4]) / 3)
            yield Feature("youth", CAUSE, novelty, mean_prior=0, scale_prior=0.7)


def _generate_rolling_mean_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    context, unit = feature_index.context, feature_index.context.panel.periods.unit
    for span in context.ewma_spans[1], context.ewma_spans[3]:
        window = int(span * 1.4)  # 7 and 28 for daily periods.
        window_start = (feature_index.origin - window).clip(0)
        units, open_periods = (
            feature_index.get_values_at_origin(sums)
            - gather_cells(sums, window_start, feature_index.series)
            for sums in _accumulate_demand(context)
        )
        expected = open_periods * feature_index.baseline_level
        log_ratio = compute_log_ratio(
            units.astype(np.float32), expected, 2 * feature_index.noise_floor
        )
        name = f"mean of the last {window} {unit}s"
        yield Feature(name, CAUSE, log_ratio, mean_prior=0, is_tree_input=window > 7)


def _generate_dispersion_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    context, unit = feature_index.context, feature_index.context.panel.periods.unit
    zero_periods, open_periods = map(
        feature_index.get_values_at_origin, _count_zero_periods(context)
    )
    zero_rate = zero_periods / (open_periods + 1)
    yield Feature(
        "share without a sale", CAUSE, zero_rate, mean_prior=0, scale_prior=0, on_sale_prior=0
    )
    pseudo_count = 3 * compute_baseline_scale(feature_index.baseline_level)
    for span, prior in ((context.ewma_spans[2], 0.15), (context.ewma_spans[5], 0.75)):
        error_sum, scale_sum = map(
            feature_index.get_values_at_origin, _sum_absolute_errors(context, span)
        )
        log_ratio = compute_log_ratio(error_sum, scale_sum, pseudo_count)
        name = f"{span:g}-{unit} spread"
        yield Feature(name, CAUSE, log_ratio, scale_prior=prior, is_tree_input=prior > 0.5)


@cache_per_context
def _accumulate_demand(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return [origin, series]: the prefix sums of capped demand and of open periods."""
    is_open = context.activity.is_open
    demand_sums = compute_prefix_sums(context.demand.capped * is_open, np.float64)
    return demand_sums, compute_prefix_sums(is_open)


@cache_per_context
def _count_zero_periods(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return [origin, series]: the decayed counts of open periods without a sale, and of all."""
    activity, span = context.activity, context.ewma_spans[4]
    return (
        compute_decayed_sums(~activity.has_sale, activity.is_open, span),
        compute_decayed_sums(activity.is_open, activity.is_open, span),
    )


@cache_per_context
def _compute_absolute_errors(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return [past, series]: the absolute error of the level, and its baseline scale."""
    expected = context.series_level.expected_units
    demand = np.minimum(context.demand.sampled, 3 * context.demand.capped)
    return np.abs(demand - expected), compute_baseline_scale(expected)


@cache_per_context
def _sum_absolute_errors(context: FeatureContext, span: float) -> tuple[Floats, Floats]:
    errors, scales = _compute_absolute_errors(context)
    has_scale = scales > 0
    return compute_decayed_sums(errors, has_scale, span), compute_decayed_sums(
        scales, has_scale, span
    )


@cache_per_context
def _sum_stockouts(context: FeatureContext) -> Floats:
    assert context.panel.stockout_fraction is not None
    return compute_decayed_sums(
        context.panel.stockout_fraction, context.activity.has_started[1:], context.ewma_spans[2]
    )
