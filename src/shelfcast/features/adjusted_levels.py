"""Demand levels adjusted for the weekday, calendar events and known covariates."""

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features import event_effects
from shelfcast.features.feature_context import (
    MIN_ESTABLISHED_EXPOSURE,
    Aggregate,
    AggregateStage,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.known_covariates import compute_historical_lifts
from shelfcast.features.running_sums import compute_decayed_sums, count_since_last_event
from shelfcast.features.smoothed_level import LONG_RUN_SPAN_INDEX, SmoothedLevel


@cache_per_context
def build_adjusted_series_level(context: FeatureContext) -> SmoothedLevel:
    """Return `context.series_level` with event and covariate lifts included in the exposure."""
    series_level, demand = context.series_level, context.demand
    log_effects = event_effects.estimate_series_event_effects(context)[: context.panel.today_index]
    exposure = series_level.exposure * (_compute_covariate_lift(context) * np.exp(log_effects))
    # A weekly bulk order belongs to its weekday, so it is capped like any other outlier.
    units = np.minimum(demand.expected, demand.outlier_threshold * exposure.clip(1))
    return SmoothedLevel(
        "own",
        series_level.group_indices,
        units * context.is_observed,
        exposure,
        series_level.is_observed,
        series_level.spans,
        series_level.dormancy_masks,
    )


@cache_per_context
def build_adjusted_peer_level(context: FeatureContext) -> SmoothedLevel:
    """Return the peer groups' level with event and covariate lifts included in the exposure."""
    grouping = context.peer_grouping
    (exposure,) = context.get_group_sums(grouping, _ADJUSTED_EXPOSURE)
    log_effects = event_effects.estimate_group_event_effects(context, grouping)
    exposure = exposure * np.exp(log_effects[: context.panel.today_index])
    units = context.get_group_level(grouping).units
    return SmoothedLevel(
        grouping.name, grouping.group_indices, units, exposure, exposure > 0, context.ewma_spans
    )


@cache_per_context
def count_repeated_quantities(context: FeatureContext) -> tuple[Floats, Ints]:
    """Return [origin, series]: the last observed units, and how often in a row they repeated."""
    units, is_observed = context.units, context.is_observed
    last_units = compute_decayed_sums(units, is_observed, 1)
    has_changed = is_observed & ((units != last_units[:-1]) | (units == 0))
    return last_units, count_since_last_event(has_changed, is_observed)


@cache_per_context
def _compute_covariate_lift(context: FeatureContext) -> Floats:
    """Return the product of the largest and the smallest lift, broadcastable to [past, series].

    A promotion flag and its price reduction describe the same lift, so lifts are not multiplied.
    """
    max_lift: Floats = np.ones((1, 1), np.float32)
    min_lift = max_lift
    for name in context.panel.known_covariates:
        lift = compute_historical_lifts(context, name)
        max_lift, min_lift = np.maximum(max_lift, lift), np.minimum(min_lift, lift)
    return max_lift * min_lift


def _compute_adjusted_exposure(context: FeatureContext) -> list[Floats]:
    series_level = context.series_level
    is_established = (
        series_level.decayed_sums[:-1, 1, LONG_RUN_SPAN_INDEX] > MIN_ESTABLISHED_EXPOSURE
    )
    return [
        series_level.compute_ewma(LONG_RUN_SPAN_INDEX)[:-1]
        * series_level.exposure
        * is_established
        * _compute_covariate_lift(context)
    ]


_ADJUSTED_EXPOSURE = Aggregate(_compute_adjusted_exposure, AggregateStage.DERIVED)
