"""A backtest uses nothing from after a cutoff, and rejects windows that it cannot test."""

import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_poisson_sales

import shelfcast
from shelfcast import InputError

FAST_OPTIONS = {"horizon": 7, "threads": 1, "quiet": True, "sample": 3000}


@pytest.fixture
def sales(rng):
    return pl.concat(
        make_poisson_sales(rng, [5, 30], store=store).with_columns(market=pl.lit(market))
        for store, market in (("hill", "north"), ("quay", "south"))
    )


def test_backtest_with_refit_equals_forecast_at_every_cutoff(sales):
    forecasts = shelfcast.backtest(sales, windows=2, refit=True, **FAST_OPTIONS).forecasts
    for origin in (-14, -7):
        past_sales = sales.filter(pl.col("date") < get_date(origin))
        expected = shelfcast.forecast(past_sales, **FAST_OPTIONS)
        window = forecasts.filter(model="lightgbm", cutoff=get_date(origin - 1))
        assert window.select(expected.columns).equals(expected)


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("model", ["lightgbm", "linear+mlp"])
def test_backtest_forecasts_ignore_data_after_cutoff(sales, model, refit):
    sales = sales.with_columns(shelf=pl.col("item").rank("dense").cast(float))
    is_after_cutoff = pl.col("date") >= get_date(-7)
    altered_sales = sales.with_columns(
        units=pl.when(is_after_cutoff).then(pl.col("units") * 9.5).otherwise("units"),
        shelf=pl.when(is_after_cutoff).then(99).otherwise("shelf"),
    )
    options = {"model": model, "refit": refit, "windows": 2, "epochs": 1, "look_back": 7}
    original = shelfcast.backtest(sales, **options, **FAST_OPTIONS).forecasts
    altered = shelfcast.backtest(altered_sales, **options, **FAST_OPTIONS).forecasts
    assert original.drop("units").equals(altered.drop("units"))
    assert not original.equals(altered)


def test_backtest_ignores_store_opened_after_cutoff(rng):
    sales = make_poisson_sales(rng, [5, 30, 12])
    new_store = make_poisson_sales(rng, [500, 9], day_count=5, store="annex")
    expected = shelfcast.backtest(sales, windows=1, **FAST_OPTIONS).forecasts
    actual = shelfcast.backtest(pl.concat([sales, new_store]), windows=1, **FAST_OPTIONS).forecasts
    assert actual.equals(expected)


@pytest.fixture
def sales_and_model_path(rng, tmp_path):
    """Sales, and a model that was fitted on all but their last week."""
    sales, model_path = make_poisson_sales(rng, [5, 30]), tmp_path / "model.zip"
    shelfcast.fit(sales, model="linear", today=get_date(-7), out=model_path, **FAST_OPTIONS)
    return sales, model_path


def test_backtest_of_stored_model_equals_fresh_fit(sales_and_model_path):
    sales, model_path = sales_and_model_path
    stored = shelfcast.backtest(sales, model_file=model_path, windows=1, **FAST_OPTIONS).forecasts
    fresh = shelfcast.backtest(sales, model="linear", windows=1, **FAST_OPTIONS).forecasts
    assert stored["mean"].to_list() == approx(fresh["mean"].to_list())
    assert stored["model"][0] == "stored"


def test_backtest_rejects_stored_model_fitted_on_test_periods(sales_and_model_path):
    sales, model_path = sales_and_model_path
    with pytest.raises(InputError, match=r"model\.zip"):
        shelfcast.backtest(sales, model_file=model_path, windows=2, **FAST_OPTIONS)


def test_backtest_rejects_more_windows_than_history_allows(rng):
    with pytest.raises(InputError, match="needs 217 days") as raised:
        shelfcast.backtest(make_poisson_sales(rng, [5]), windows=30, **FAST_OPTIONS)
    assert raised.value.code == "insufficient_data"
    assert raised.value.hint == "Lower `horizon` or `windows`."


def test_backtest_rejects_test_from_after_sales(rng):
    with pytest.raises(InputError, match=str(get_date(3))) as raised:
        shelfcast.backtest(make_poisson_sales(rng, [5]), test_from=get_date(3), **FAST_OPTIONS)
    assert (raised.value.code, raised.value.option) == ("date_out_of_range", "test_from")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"test_from": "soon"}, "such as 25%"), ({"test_from": "10%", "windows": 2}, "only one")],
)
def test_backtest_rejects_invalid_test_from(options, message, rng):
    with pytest.raises(InputError, match=message):
        shelfcast.backtest(make_poisson_sales(rng, [5]), **FAST_OPTIONS, **options)
