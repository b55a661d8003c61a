"""Computation of chain-wide group sums, which give a partition the features of the whole chain.

Features declare each sum as an `Aggregate`. The aggregates that a set of feature families needs are
listed by evaluating the features for one series, with an `_AggregateRecorder` as the provider. They
are then summed over the partitions, one declared stage at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.features.families import generate_family_features
from shelfcast.features.feature_context import (
    AggregateKey,
    AggregateStage,
    FeatureContext,
    GlobalAggregates,
)
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.prior_features import generate_prior_features
from shelfcast.features.series_groups import GroupingSet
from shelfcast.panel.panel import Panel


class _AggregateRecorder:
    """An aggregate provider that records each request and answers it with zeros."""

    def __init__(self) -> None:
        self.requested_keys: list[AggregateKey] = []

    def get_global_sums(self, context: FeatureContext, key: AggregateKey) -> list[Floats]:
        if key not in self.requested_keys:
            self.requested_keys.append(key)
        group_count = context.groupings.by_name[key.grouping_name].global_group_count
        # Evaluating the terms gives their shapes, and records the aggregates that they depend on.
        terms = key.aggregate.compute_terms(context, *key.arguments)
        return [np.zeros((len(term), group_count), np.float32) for term in terms]


def compute_global_aggregates(
    contexts: PartitionedCollection[FeatureContext],
    first_series_panel: Panel,
    groupings: GroupingSet,
    families: tuple[str, ...],
) -> GlobalAggregates:
    """Return every aggregate that the feature `families` need, summed over all `contexts`.

    `groupings` covers the whole chain, and `first_series_panel` holds only its series 0. Each of
    `contexts` must hold complete stores.
    """
    aggregates: GlobalAggregates = {}
    first_series_groupings = groupings.select_series(np.zeros(1, int))
    # An aggregate can enable further features, such as those of a menu, so the listing is repeated.
    while missing_keys := _list_missing_aggregates(
        first_series_panel, first_series_groupings, aggregates, families
    ):
        for stage in AggregateStage:
            if keys := [key for key in missing_keys if key.aggregate.stage is stage]:
                aggregates = aggregates | _sum_partitions(contexts, groupings, aggregates, keys)
    return aggregates


def call_with_aggregates[T](
    context: FeatureContext, aggregates: GlobalAggregates, function: Callable[..., T], *args: Any
) -> T:
    """Return `function(context, *args)`, with `aggregates` available if `context` needs them."""
    if context.global_aggregates or context.has_all_series:
        return function(context, *args)
    return function(context.with_global_aggregates(aggregates), *args)


def _list_missing_aggregates(
    panel: Panel, groupings: GroupingSet, aggregates: GlobalAggregates, families: tuple[str, ...]
) -> list[AggregateKey]:
    """Return the keys that the features of `panel` request and that `aggregates` lacks."""
    recorder = _AggregateRecorder()
    context = FeatureContext(panel, groupings, aggregates, aggregate_provider=recorder)
    zero_index = np.zeros(1, int)
    feature_index = FeatureIndex(context, zero_index, zero_index, zero_index)
    list(generate_family_features(feature_index, families))
    list(generate_prior_features(feature_index, families))
    _ = context.is_integer  # Models read this directly.
    return recorder.requested_keys


def _sum_partitions(
    contexts: PartitionedCollection[FeatureContext],
    groupings: GroupingSet,
    aggregates: GlobalAggregates,
    keys: list[AggregateKey],
) -> GlobalAggregates:
    """Return the chain-wide sums for `keys`, whose dependencies must be in `aggregates`."""
    totals: GlobalAggregates = {}
    for partition in contexts.iter_results(call_with_aggregates, aggregates, _sum_locally, keys):
        for key, (group_indices, local_sums) in partition.items():
            if key not in totals:
                group_count = groupings.by_name[key.grouping_name].global_group_count
                totals[key] = [
                    np.zeros((len(sums), group_count), np.float32) for sums in local_sums
                ]
            for total, sums in zip(totals[key], local_sums, strict=True):
                total[:, group_indices] += sums
    return totals


def _sum_locally(
    context: FeatureContext, keys: list[AggregateKey]
) -> dict[AggregateKey, tuple[Ints, list[Floats]]]:
    """Return, for each of `keys`, this partition's global group indices and its sums for them."""
    return {
        key: (
            context.groupings.by_name[key.grouping_name].global_group_indices,
            context.compute_local_group_sums(key),
        )
        for key in keys
    }
