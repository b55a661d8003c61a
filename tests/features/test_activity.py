"""Classification of zero sales as dormancy or as a store closure."""

import numpy as np
import polars as pl
import pytest
from support.factories import get_date, make_poisson_sales, make_sales
from support.model_inputs import build_feature_context


@pytest.fixture(scope="module")
def trailing_zeros_context():
    """The series are a steady one, a fast mover with 4 trailing zeros and a slow one with 12."""
    rng = np.random.default_rng(7)
    fast_units, slow_units = rng.poisson(15, 140), rng.poisson(0.15, 140)
    fast_units[-4:] = slow_units[-12:] = 0
    tables = [
        make_poisson_sales(rng, [30]),
        make_sales(fast_units, "fast"),
        make_sales(slow_units, "slow"),
    ]
    return build_feature_context(pl.concat(tables))


def test_dormancy_requires_improbable_run_of_zeros(trailing_zeros_context):
    assert trailing_zeros_context.activity.is_dormant[-1].tolist() == [False, True, False]


def test_dormancy_does_not_lower_level(trailing_zeros_context):
    assert trailing_zeros_context.series_level.level[-1, 1] == pytest.approx(15, rel=0.15)


def test_closure_is_inferred_only_in_high_volume_store(rng):
    tables = [
        make_poisson_sales(rng, [9, 9], store="busy"),
        make_poisson_sales(rng, [0.5], store="tiny"),
    ]
    sales = pl.concat(tables).filter(pl.col("date") != get_date(-20))
    is_closed = build_feature_context(sales).activity.is_store_closed
    assert np.argwhere(is_closed).tolist() == [[120, 0]]
