"""The `weekday` family: the weekday factors of a series and its groups, and their recent change."""

from collections.abc import Iterator

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.features.feature_context import (
    WEEKDAY_COMPARISON_SPANS_WEEKS,
    WEEKDAY_SUMS,
    FeatureContext,
    cache_per_context,
    compute_weekday_sums,
)
from shelfcast.features.feature_index import Feature, FeatureIndex, compute_log_ratio
from shelfcast.features.running_sums import gather_cells
from shelfcast.features.series_groups import SeriesGrouping

CAUSE = "weekday"


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the weekday features, or nothing unless the periods are days."""
    context = feature_index.context
    if context.panel.periods.cycle_length == 1:
        return
    weekday_factor = feature_index.get_values_at_same_weekday(context.weekday_factors)
    yield Feature("weekday shape", CAUSE, np.log(weekday_factor), mean_prior=1, scale_prior=0)
    for span_weeks in WEEKDAY_COMPARISON_SPANS_WEEKS:
        deviation = compute_weekday_deviation(feature_index, weekday_factor, span_weeks)
        name = f"weekday shape over {span_weeks} weeks"
        yield Feature(name, CAUSE, deviation, mean_prior=0, is_tree_input=False)
    for grouping in context.hierarchy_groupings:
        recent, long_run = compute_group_weekday_effects(feature_index, grouping)
        name = f"{grouping.name}'s weekday shape"
        yield Feature(
            name, CAUSE, long_run - np.log(weekday_factor), mean_prior=0, is_tree_input=False
        )
        yield Feature(
            f"change in the {name}",
            CAUSE,
            recent - long_run,
            mean_prior=0,
            is_tree_input=grouping is not context.chain_grouping,
        )


def compute_weekday_deviation(
    feature_index: FeatureIndex, weekday_factor: Floats, span_weeks: float
) -> Floats:
    """Return [row]: the log ratio of the weekday's factor over `span_weeks` to `weekday_factor`."""
    weekday_sums = compute_weekday_sums(feature_index.context, span_weeks)
    units, means = map(feature_index.get_values_at_same_weekday, weekday_sums)
    return compute_log_ratio(units, means * weekday_factor, 6 * feature_index.noise_floor + 2)


def compute_group_weekday_effects(
    feature_index: FeatureIndex, grouping: SeriesGrouping
) -> list[Floats]:
    """Return [row] twice: the group's recent and long-run log factor for the target's weekday."""
    group_indices = feature_index.get_group_indices(grouping)
    return [
        gather_cells(log_factors, feature_index.same_weekday_period, group_indices)
        for log_factors in _compute_group_log_factors(feature_index.context, grouping)
    ]


@cache_per_context
def _compute_group_log_factors(context: FeatureContext, grouping: SeriesGrouping) -> list[Floats]:
    log_factors = []
    for span_weeks in WEEKDAY_COMPARISON_SPANS_WEEKS:
        units, means = context.get_group_sums(grouping, WEEKDAY_SUMS, span_weeks)
        log_factors.append(compute_log_ratio(units, means, 10))
    return log_factors
