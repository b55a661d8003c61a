"""The `attributes` family: static covariates of a store or an item."""

from collections.abc import Iterator

import numpy as np

from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.peer_trends import generate_trend_features

# Only the first numeric static covariates, up to this many, become features.
MAX_NUMERIC_STATIC_COVARIATES = 12


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield each numeric covariate, and the trends of the series that share a categorical value."""
    context, covariates = feature_index.context, feature_index.context.panel.static_covariates
    numeric_names = [name for name, values in covariates.items() if values.dtype.is_numeric()]
    for name in numeric_names[:MAX_NUMERIC_STATIC_COVARIATES]:
        values = covariates[name].to_numpy().astype(np.float32)
        yield Feature(f"attribute {name}", "attributes", values.take(feature_index.series))
    for name in context.groupings.covariate_grouping_names:
        group_level = context.get_group_level(context.groupings.by_name[name])
        yield from generate_trend_features(feature_index, group_level, span_indices=(1, 5))
