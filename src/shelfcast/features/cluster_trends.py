"""The `similar` family: trends of the stores, items and markets with similar sales."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from shelfcast.features.feature_context import (
    SIZE_WEIGHTED_SALES,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.peer_trends import generate_trend_features
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.features.similarity_clustering import (
    cluster_similar_groups,
    get_comparable_groupings,
)
from shelfcast.features.smoothed_level import SmoothedLevel

# The origins at which a short history is clustered.
EARLY_CLUSTERING_PERIODS = (14, 28, 56)
# The interval between the regular clustering origins.
RECLUSTERING_INTERVAL_DAYS = 91


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the trend features of the clusters of the series' store, item and market."""
    for grouping in get_comparable_groupings(feature_index.context):
        cluster_level = _build_cluster_level(feature_index.context, grouping)
        yield from generate_trend_features(feature_index, cluster_level, span_indices=(0, 2))


@cache_per_context
def _build_cluster_level(context: FeatureContext, grouping: SeriesGrouping) -> SmoothedLevel:
    """Return a level in which each group has the sales of its cluster at that time.

    Clusters are formed at fixed origins from earlier sales, so later sales never change them.
    """
    today_index = context.panel.today_index
    interval = RECLUSTERING_INTERVAL_DAYS // context.panel.periods.days_per_period
    scheduled_origins = {*EARLY_CLUSTERING_PERIODS, *range(interval, today_index, interval)}
    origins = sorted(origin for origin in scheduled_origins if origin < today_index)
    tables = [sums.copy() for sums in context.get_global_group_sums(grouping, SIZE_WEIGHTED_SALES)]
    for start, stop in zip(origins, [*origins[1:], None], strict=False):
        clusters = _build_cluster_grouping(context, grouping, start)
        for sums in tables:
            sums[start:stop] = clusters.sum_by_group(sums[start:stop])[:, clusters.group_indices]
    units, exposure = (sums[:, grouping.global_group_indices] for sums in tables)
    name = f"{grouping.name} group"
    return SmoothedLevel(
        name, grouping.group_indices, units, exposure, exposure > 0, context.ewma_spans
    )


def _build_cluster_grouping(
    context: FeatureContext, grouping: SeriesGrouping, origin: int
) -> SeriesGrouping:
    """Return the clusters of the groups at `origin`. A group that is not compared stays alone."""
    clusters = cluster_similar_groups(context, grouping, origin)
    labels = np.arange(grouping.global_group_count) + grouping.global_group_count
    labels[clusters.group_indices] = clusters.cluster_labels
    return SeriesGrouping.from_labels(grouping.name, pl.Series(labels))
