"""The values of individual features in the design matrix of a forecast."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_sales
from support.model_inputs import build_feature_context

from shelfcast.config.models import FEATURE_FAMILIES
from shelfcast.models.availability_rules import build_forecast_index
from shelfcast.models.design_matrix import DesignMatrix


def compute_feature_values(context, name, horizon=1):
    """Return the [series, period] values of the feature `name` in a forecast from today."""
    series_count = context.panel.series_count
    origins = np.full(series_count, context.panel.today_index)
    feature_index = build_forecast_index(context, np.arange(series_count), origins, horizon)
    design = DesignMatrix.from_index(feature_index, FEATURE_FAMILIES)
    return design.features[name].values.reshape(series_count, horizon)


@pytest.fixture(scope="module")
def interrupted_sales_context():
    """Two items in three stores. Series 0 stopped 10 days ago, and series 3 resumed 12 days ago."""
    units = np.random.default_rng(7).poisson(20, (3, 2, 140))
    units[0, 0, -10:] = units[1, 1, -30:-12] = 0
    sales = pl.concat(
        make_sales(units[store, item], "ab"[item], "xyz"[store]) for store, item in np.ndindex(3, 2)
    )
    return build_feature_context(sales)


def test_stopped_elsewhere_feature_counts_other_stores(interrupted_sales_context):
    values = compute_feature_values(interrupted_sales_context, "stopped in other stores")
    # The item stopped in one of two other stores, and the denominator has a pseudo-count of 1.
    assert values.ravel() == approx([0, 0, 1 / 3, 0, 1 / 3, 0])


def test_times_stopped_feature_marks_interrupted_series(interrupted_sales_context):
    values = compute_feature_values(interrupted_sales_context, "times stopped")
    assert np.flatnonzero(values).tolist() == [0, 3]


def test_newly_on_sale_feature_decays_after_return(interrupted_sales_context):
    values = compute_feature_values(interrupted_sales_context, "newly on sale")
    assert values[3] == approx(1 / np.sqrt(1 + 12 / 3))


def test_flag_features_compare_weekday_with_weekend():
    def get_units(offsets):
        units_by_weekday = {5: 2000, 6: 500}
        return np.array([units_by_weekday.get(get_date(day).weekday(), 1000) for day in offsets])

    sales = make_sales(get_units(range(-280, 0)), festival=np.zeros(280))
    future_dates = pl.DataFrame({"date": [get_date(offset) for offset in range(7)]})
    future = sales.select("store", "item").unique().join(future_dates, how="cross")
    context = build_feature_context(sales, future=future.with_columns(festival=1.0))
    for weekday, weekend_units in (("Sunday", 500), ("Saturday", 2000)):
        log_ratios = compute_feature_values(context, f"festival as a {weekday}", 7)[0]
        assert np.exp(log_ratios) == approx(weekend_units / get_units(range(7)), rel=0.15)
