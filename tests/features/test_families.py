"""No feature family uses sales from after the forecast origin."""

import numpy as np
import polars as pl
import pytest
from support.factories import make_sales
from support.model_inputs import build_feature_context

from shelfcast.config.models import FEATURE_FAMILIES
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.availability_rules import apply_availability_rules, build_forecast_index
from shelfcast.models.design_matrix import DesignMatrix

DAY_COUNT = 470
HORIZON = 21


@pytest.fixture(scope="module")
def context():
    """A chain with closures, dormant items, promotions and stockouts."""
    rng, day_indices = np.random.default_rng(7), np.arange(DAY_COUNT)
    tables = []
    for store in ("east", "west", "north"):
        is_closed = rng.random(DAY_COUNT) < 0.02
        if store == "east":
            is_closed |= day_indices % 7 == 2
        for item, level in {"a": 0.3, "b": 6, "c": 40}.items():
            is_on_sale = (day_indices // rng.integers(20, 90) % 3 > 0) | (item == "c")
            is_promoted = rng.random(DAY_COUNT) < 0.1
            units = np.where(is_on_sale & ~is_closed, rng.poisson(level * (1 + is_promoted)), 0)
            stockout = rng.choice([0, 0.4, 1], DAY_COUNT, p=[0.9, 0.05, 0.05])
            tables.append(
                make_sales(
                    units, item, store, offer=is_promoted, stockout=stockout, kind=item < "c"
                )
            )
    return build_feature_context(pl.concat(tables), known="offer", holidays="US")


def compute_features(context, origin):
    """Return the [row] values of every feature at `origin`, and of "on sale", by name."""
    series_count = context.panel.series_count
    feature_index = build_forecast_index(
        context, np.arange(series_count), np.full(series_count, origin), HORIZON
    )
    features = DesignMatrix.from_index(feature_index, FEATURE_FAMILIES).features
    on_sale = apply_availability_rules(feature_index, np.ones(series_count * HORIZON))
    return {name: feature.values for name, feature in features.items()} | {"on sale": on_sale}


@pytest.mark.parametrize("origin", [3, 100, 395, 431])
def test_features_do_not_depend_on_later_sales(context, origin):
    actual = compute_features(context, origin)
    expected = compute_features(FeatureContext(context.panel.slice_before(origin)), origin)
    assert len(expected) > 40
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-5, atol=1e-6, err_msg=name)
