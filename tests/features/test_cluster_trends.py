"""The features of the `similar` family."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import make_poisson_sales
from support.model_inputs import build_feature_context

from shelfcast.features import cluster_trends
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex


def make_chain_sales(rng, day_count):
    """Return the sales of two small stores, a and b, and two large ones, c and d."""
    levels = {"a": 5, "b": 5, "c": 30, "d": 30}
    return pl.concat(
        make_poisson_sales(rng, (level, 2 * level), day_count, store)
        for store, level in levels.items()
    )


def compute_cluster_features(context, origin):
    """Return the [series] cluster features by name, for three periods after `origin`."""
    series_indices = np.arange(context.panel.series_count)
    origins = np.full(len(series_indices), origin)
    feature_index = FeatureIndex(context, series_indices, origins, origins + 3)
    return {
        feature.name: feature.values for feature in cluster_trends.generate_features(feature_index)
    }


@pytest.mark.parametrize("origin", [10, 28, 29, 60, 100])
def test_cluster_features_do_not_depend_on_later_sales(rng, origin):
    context = build_feature_context(make_chain_sales(rng, 200))
    units = context.panel.units.copy()
    units[origin:] = units[origin:, rng.permutation(units.shape[1])] * 3
    expected = compute_cluster_features(context, origin)
    for panel in (replace(context.panel, units=units), context.panel.slice_before(origin)):
        actual = compute_cluster_features(FeatureContext(panel), origin)
        assert actual.keys() == expected.keys()
        assert all(np.array_equal(actual[name], expected[name]) for name in expected)


def test_cluster_features_propagate_surge_only_to_similar_stores(rng):
    sales = make_chain_sales(rng, 120).filter(pl.col("store") != "d")
    duplicate_store = sales.filter(store="c").with_columns(store=pl.lit("d"))
    context = build_feature_context(pl.concat([sales, duplicate_store]))
    store_indices = context.store_grouping.group_indices
    units = context.panel.units.copy()
    units[-5:, store_indices == 3] *= 2
    surge_context = FeatureContext(replace(context.panel, units=units))
    name = "store group's 2-day average"
    change = (
        compute_cluster_features(surge_context, 120)[name]
        - compute_cluster_features(context, 120)[name]
    )
    assert change[store_indices == 2].min() > 0.1
    assert change[store_indices < 2] == approx(0, abs=0.02)


def test_forecast_with_cluster_features_does_not_import_scipy_stats(rng, tmp_path):
    sales_path = tmp_path / "sales.parquet"
    make_chain_sales(rng, 60).write_parquet(sales_path)
    script = (
        "import sys, shelfcast\n"
        "table = shelfcast.forecast(sys.argv[1], features='levels,similar', threads=1)\n"
        "print(table['mean'].mean(), 'scipy.stats' in sys.modules)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, sales_path], capture_output=True, text=True
    )
    mean, is_imported = process.stdout.split()
    assert (float(mean), is_imported) == (approx(26.25, rel=0.1), "False")
