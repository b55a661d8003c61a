"""A partition and a training subsample compute the features of the unpartitioned chain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from support.partitioned_chain import (
    PAST_DAY_COUNT,
    THREE_PARTITION_BLOCK_SIZE,
    build_panel_with_log,
    enable_small_partitions,
    make_chain_options,
)

from shelfcast.config.models import FEATURE_FAMILIES
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.features.families import generate_family_features
from shelfcast.features.feature_context import MissingAggregateError
from shelfcast.features.feature_index import FeatureIndex

FEATURE_TOLERANCE = 2e-3


class FeatureCase(NamedTuple):
    """A partitioned panel, with the features that the unpartitioned panel has at `origin`."""

    partitioned_panel: PartitionedPanel
    origin: int
    expected_features: dict[str, np.ndarray]


@pytest.fixture(scope="module", autouse=True)
def small_partitions():
    """Allow partitions that are small enough for the test data."""
    with enable_small_partitions():
        yield


@pytest.fixture(scope="module")
def chain_options():
    """Return the inputs and options of the test chain."""
    return make_chain_options()


@pytest.fixture(
    scope="module",
    params=[{"block_size": THREE_PARTITION_BLOCK_SIZE}, {"frequency": "week", "block_size": 1200}],
    ids=["daily", "weekly"],
)
def feature_case(request, chain_options):
    """Return the `FeatureCase` of the test chain with the options in `request.param`."""
    options = chain_options | request.param
    unpartitioned_panel, _ = build_panel_with_log(**options | {"block_size": 10**6})
    partitioned_panel, _ = build_panel_with_log(**options)
    context = unpartitioned_panel.collect_feature_context()
    origin = context.panel.today_index - 2
    return FeatureCase(partitioned_panel, origin, compute_features(context, origin))


def compute_features(context, origin):
    """Return each feature of all series of `context`, for the period 2 after `origin`."""
    series_indices = np.arange(context.panel.series_count)
    origins = np.full(len(series_indices), origin)
    feature_index = FeatureIndex(context, series_indices, origins, origins + 2)
    features = generate_family_features(feature_index, FEATURE_FAMILIES)
    return {feature.name: feature.values for feature in features}


def test_map_computes_features_of_unpartitioned_chain(feature_case):
    partitioned_panel, origin, expected_features = feature_case

    partition_features = partitioned_panel.map(compute_features, origin).collect_values()

    assert len(partition_features) > 2
    assert all(list(features) == list(expected_features) for features in partition_features)
    for name, expected in expected_features.items():
        arrays = [features[name] for features in partition_features]
        actual = partitioned_panel.partition_index.merge_arrays(arrays)
        np.testing.assert_allclose(actual, expected, atol=FEATURE_TOLERANCE, err_msg=name)


def test_subsample_has_features_of_unpartitioned_chain(feature_case):
    partitioned_panel, origin, expected_features = feature_case
    row_count = 6 * partitioned_panel.panel_index.today_index // 5

    series_indices = partitioned_panel.sample_series(row_count, seed=1)
    features = compute_features(partitioned_panel.collect_feature_context(series_indices), origin)

    assert 12 <= len(series_indices) <= 24
    assert list(features) == list(expected_features)
    for name, expected in expected_features.items():
        np.testing.assert_allclose(
            features[name], expected[series_indices], atol=FEATURE_TOLERANCE, err_msg=name
        )


def test_map_raises_instead_of_using_local_sums_for_undeclared_features(chain_options):
    partitioned_panel, _ = build_panel_with_log(
        **chain_options, block_size=THREE_PARTITION_BLOCK_SIZE
    )
    with pytest.raises(MissingAggregateError):
        replace(partitioned_panel, feature_families=()).map(compute_features, PAST_DAY_COUNT)
