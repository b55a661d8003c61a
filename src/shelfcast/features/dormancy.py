"""Features of an item's past dormancy, in its own store and in the others."""

from collections.abc import Iterator

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.availability import AVAILABILITY_CAUSE
from shelfcast.features.feature_context import (
    Aggregate,
    AggregateStage,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.running_sums import (
    compute_decayed_sums,
    count_since_last_event,
    gather_cells,
)
from shelfcast.panel.incomplete_sales import ZERO_SALES_SURPRISAL_THRESHOLD


def generate_dormancy_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the series' dormancy history. An intermittent or new item is likelier to stop."""
    dormant_periods, open_periods, stop_count, active_run_length = map(
        feature_index.get_values_at_origin, _summarize_dormancy(feature_index.context)
    )
    novelty = 1 / np.sqrt(1 + active_run_length.astype(np.float32) / 3)
    yield _make_feature("share of the time stopped", dormant_periods / (open_periods + 5))
    yield _make_feature("times stopped", np.log1p(stop_count))
    yield _make_feature("newly on sale", novelty)


def generate_peer_dormancy_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the item's dormancy in other stores, which a supply shortage reaches one by one."""
    context = feature_index.context
    item_indices = feature_index.get_group_indices(context.item_grouping)
    item_sums = context.get_group_sums(context.item_grouping, _DORMANCY)
    started_count, dormant_count, missed_units = (
        gather_cells(sums, feature_index.origin, item_indices)
        - feature_index.get_values_at_origin(terms)
        for sums, terms in zip(item_sums, _compute_dormancy_terms(context), strict=True)
    )
    yield _make_feature("stopped in other stores", dormant_count / (started_count + 1))
    yield _make_feature(
        "sales missed in other stores", missed_units.clip(0) / 3 / (started_count + 1)
    )


def _make_feature(name: str, values: Floats) -> Feature:
    return Feature(name, AVAILABILITY_CAUSE, values, mean_prior=0, scale_prior=0, on_sale_prior=0)


@cache_per_context
def _summarize_dormancy(context: FeatureContext) -> tuple[Floats, Floats, Floats, Ints]:
    """Return four [origin, series] arrays.

    They are the decayed counts of dormant periods, of open periods and of onsets of dormancy, and
    the open periods since the series was last inactive.
    """
    activity, span = context.activity, context.ewma_spans[5]
    is_dormant, is_open = activity.is_dormant[1:], activity.is_open
    return (
        compute_decayed_sums(is_dormant, is_open, span),
        compute_decayed_sums(is_open, is_open, span),
        compute_decayed_sums(is_dormant & ~activity.is_dormant[:-1], is_open, span),
        count_since_last_event(is_dormant | ~activity.has_started[1:], is_open),
    )


@cache_per_context
def _compute_dormancy_terms(context: FeatureContext) -> tuple[Bools, Bools, Floats]:
    """Return [origin, series]: started, dormant, and the units expected since the last sale."""
    activity = context.activity
    missed_units = np.minimum(
        activity.periods_since_sale.astype(np.float32) * context.series_level.level,
        ZERO_SALES_SURPRISAL_THRESHOLD,
    )
    return activity.has_started, activity.is_dormant, missed_units * ~activity.is_dormant


_DORMANCY = Aggregate(_compute_dormancy_terms, AggregateStage.DERIVED)
