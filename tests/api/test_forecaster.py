"""Fitting, predicting with, saving and loading a `Forecaster`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.external_forecasts import SOUP_SALES, WEEK_KEYS
from support.factories import get_date, make_sales

import shelfcast
from shelfcast import Forecaster, InputError

FIT_OPTIONS = {
    "known": "offer",
    "holidays": "US-TX",
    "sample": 2000,
    "trees": 5,
    "quiet": True,
    "threads": 1,
}
FUTURE_OFFERS = WEEK_KEYS.with_columns(offer=pl.Series([0, 0, 1, 0, 0, 0, 0]))


@pytest.fixture(scope="module")
def sales():
    """Sales of two items, in which an offer doubles demand."""
    rng = np.random.default_rng(2)
    has_offer = rng.random(140) < 0.2
    return pl.concat(
        make_sales(rng.poisson(level * (1 + has_offer)), item, offer=has_offer.astype(int))
        for item, level in {"soup": 20, "stew": 40}.items()
    )


@pytest.fixture(scope="module")
def training_sales(sales):
    """The sales without their last week."""
    return sales.filter(pl.col("date") < get_date(-7))


@pytest.fixture(scope="module")
def forecaster(training_sales):
    return Forecaster(**FIT_OPTIONS).fit(training_sales)


@pytest.fixture(scope="module")
def command_forecast(training_sales):
    return shelfcast.forecast(training_sales, **FIT_OPTIONS)


@pytest.fixture(scope="module")
def updated_forecast(forecaster, sales):
    """The forecast of `FUTURE_OFFERS`, from sales a week newer than those of the fit."""
    return forecaster.predict(sales=sales, future=FUTURE_OFFERS).table([0.5])


@pytest.fixture(scope="module")
def model_path(forecaster, tmp_path_factory):
    return forecaster.save(tmp_path_factory.mktemp("model") / "offers.model")


@pytest.fixture
def loaded_forecaster(model_path):
    return Forecaster.load(model_path, quiet=True)


def test_predict_equals_forecast_command(forecaster, command_forecast):
    assert_frame_equal(forecaster.predict().table(), command_forecast)


def test_predict_with_shorter_horizon_truncates_forecast(forecaster, command_forecast):
    expected = command_forecast.filter(pl.col("date") < get_date(-4))
    assert_frame_equal(forecaster.predict(3).table(), expected)


def test_predict_beyond_fitted_horizon_warns(forecaster):
    assert len(forecaster.predict(20).table()) == 40
    assert "longer --horizon" in forecaster.warnings[-1]


def test_predict_from_newer_sales_covers_future_rows(updated_forecast):
    assert updated_forecast["date"].equals(FUTURE_OFFERS["date"])


def test_predict_applies_future_covariates(updated_forecast):
    expected_means = 20 * (1 + FUTURE_OFFERS["offer"].to_numpy())
    assert updated_forecast["mean"].to_numpy() == pytest.approx(expected_means, rel=0.2)


def test_load_restores_options(loaded_forecaster):
    assert loaded_forecaster.options["holidays"] == "US-TX"


def test_loaded_forecaster_predicts_like_original(loaded_forecaster, sales, updated_forecast):
    forecast = loaded_forecaster.predict(sales=sales, future=FUTURE_OFFERS)
    assert_frame_equal(forecast.table([0.5]), updated_forecast)


def test_saved_model_is_usable_as_model_file(model_path, sales, updated_forecast):
    table = shelfcast.forecast(
        sales,
        model_file=model_path,
        future=FUTURE_OFFERS,
        quantiles=[0.5],
        holidays="US-TX",
        quiet=True,
    )
    assert_frame_equal(table, updated_forecast)


def test_loaded_forecaster_requires_sales(loaded_forecaster):
    with pytest.raises(InputError, match="holds no sales") as raised:
        loaded_forecaster.predict()
    assert (raised.value.code, raised.value.option) == ("missing_option", "sales")


def test_predict_rejects_origin_inside_training_period(loaded_forecaster, sales):
    with pytest.raises(InputError, match="has seen what it would forecast"):
        loaded_forecaster.predict(sales=sales.filter(pl.col("date") < get_date(-20)))


def test_predict_requires_fit():
    with pytest.raises(InputError, match="not fitted") as raised:
        Forecaster().predict()
    assert raised.value.code == "invalid_state"


def test_predict_rejects_table_as_horizon(forecaster):
    with pytest.raises(InputError, match="sales=") as raised:
        forecaster.predict(SOUP_SALES)
    assert raised.value.code == "invalid_argument"


def test_constructor_suggests_closest_option():
    with pytest.raises(InputError, match="Did you mean holidays") as raised:
        Forecaster(holiday="US")
    assert (raised.value.code, raised.value.option) == ("unknown_option", "holiday")


def test_backtest_rejects_forecaster_as_model(forecaster):
    with pytest.raises(InputError, match="model_file=") as raised:
        shelfcast.backtest(SOUP_SALES, model=forecaster)
    assert (raised.value.code, raised.value.option) == ("invalid_option", "model")


def test_forecaster_and_forecast_survive_pickling():
    sales = pd.Series([12, 9, 10, 11, 15, 22, 18] * 8, pd.date_range("2025-03-03", periods=56))
    forecaster = Forecaster(model="seasonal-naive", quiet=True).fit(sales)
    forecast = forecaster.predict(7)
    restored_forecaster, restored_forecast = pickle.loads(pickle.dumps((forecaster, forecast)))
    assert restored_forecaster.predict(7, sales).table().equals(forecast.table())
    assert restored_forecast.total()["mean"].item() == pytest.approx(97, rel=0.02)
