"""`Forecast.from_table` on the column layouts of other forecasting tools."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.external_forecasts import SOUP_SALES, WEEK_KEYS
from support.factories import make_products

import shelfcast
from shelfcast import Forecast

TRUE_DEMAND = NormalDist(50, 10)
Q10 = TRUE_DEMAND.inv_cdf(0.1)
Q90 = TRUE_DEMAND.inv_cdf(0.9)
SAMPLES = [TRUE_DEMAND.inv_cdf((index + 0.5) / 200) for index in range(200)]
# Each table describes `TRUE_DEMAND` on every day of a week.
TABLE_BY_LAYOUT = {
    "quantile columns": WEEK_KEYS.with_columns(q10=Q10, q50=50, q90=Q90),
    "crossed quantiles": WEEK_KEYS.with_columns(P90=Q10, P10=Q90),
    "Chronos": WEEK_KEYS.select(
        id="item",
        timestamp="date",
        target_name=pl.lit("y"),
        predictions=50,
        **{"0.1": Q10, "0.9": Q90},
    ),
    "StatsForecast": WEEK_KEYS.select(
        unique_id=pl.lit("high street/soup"),
        ds="date",
        ETS=50,
        **{"ETS-lo-80": Q10, "ETS-hi-80": Q90},
    ),
    "Prophet": WEEK_KEYS.select(ds="date", trend=3, yhat=50, yhat_lower=Q10, yhat_upper=Q90),
    "sample columns": WEEK_KEYS.with_columns(
        **{f"sample_{index}": value for index, value in enumerate(SAMPLES[2::5])}
    ),
    "sample rows": WEEK_KEYS.join(
        pl.DataFrame({"sample": range(200), "units": SAMPLES}), how="cross"
    ),
}


@pytest.fixture
def pandas_samples():
    """A pandas table with two sample paths: one of 1 unit a day, and one of 9."""
    table = WEEK_KEYS.with_columns(sample_1=1, sample_2=9)
    return pd.DataFrame({column.name: column.to_numpy() for column in table})


@pytest.mark.parametrize("layout", TABLE_BY_LAYOUT)
def test_from_table_recovers_distribution(layout):
    table = Forecast.from_table(TABLE_BY_LAYOUT[layout]).table([0.1, 0.7])
    expected = (TRUE_DEMAND.mean, Q10, TRUE_DEMAND.inv_cdf(0.7))
    assert table.select("mean", "q10", "q70").row(0) == pytest.approx(expected, abs=0.8)


@pytest.mark.parametrize("layout", TABLE_BY_LAYOUT)
def test_from_table_gives_newsvendor_order(layout):
    """With a price of 10 and a cost of 3, the optimal order is the 70% quantile."""
    forecast = Forecast.from_table(TABLE_BY_LAYOUT[layout])
    products = make_products(shelf_life=1, cost=3)
    orders = shelfcast.order(SOUP_SALES, products, forecast=forecast, quiet=True)
    assert orders["units"].to_list() == [55]


def test_from_table_gives_point_forecast_documented_variance():
    means = np.array([0, 0.5, 3, 20, 400, 1, 1])
    expected_deviations = np.hypot(means**0.5, 0.15 * means)
    paths = Forecast.from_table(WEEK_KEYS.with_columns(LGBM=means)).paths(2000)
    moments = paths.group_by("date").agg(mean=pl.mean("units"), std=pl.std("units")).sort("date")
    assert moments["mean"].to_numpy() == pytest.approx(means, rel=0.02, abs=0.01)
    assert moments["std"].to_numpy() == pytest.approx(expected_deviations, rel=0.03, abs=0.01)


def test_from_table_keeps_sample_paths_in_totals(pandas_samples):
    total = Forecast.from_table(pandas_samples).total(quantiles=[0.1, 0.9])
    assert isinstance(total, pd.DataFrame)
    assert total.to_numpy().tolist() == [[35, 7, 63]]


def test_from_table_round_trips_paths(pandas_samples):
    forecast = Forecast.from_table(pandas_samples)
    assert Forecast.from_table(forecast.paths()).table().equals(forecast.table())


def test_forecast_html_escapes_item_names(pandas_samples):
    forecast = Forecast.from_table(pandas_samples.assign(item="<b>"))
    assert "&lt;b&gt;" in forecast._repr_html_()
