"""Ordering from a forecast that is passed as a table or a file."""

import numpy as np
import polars as pl
import pytest
from support.command_inputs import NAIVE_MODEL_OPTIONS
from support.external_forecasts import SOUP_SALES, WEEK_KEYS
from support.factories import get_date, make_poisson_sales, make_products

import shelfcast
from shelfcast import InputError
from shelfcast.cli import main

PRODUCTS = make_products("a", "b", shelf_life=1)


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(7)
    return pl.concat(make_poisson_sales(rng, [30, 9], 60, store) for store in ("007", "8"))


@pytest.fixture(scope="module")
def forecast_table(sales):
    return shelfcast.forecast(sales, horizon=9, **NAIVE_MODEL_OPTIONS)


@pytest.fixture(scope="module")
def plan_directory(sales, forecast_table, tmp_path_factory):
    """The output of `plan` with a forecast file in which store 007 has lost its leading zeros."""
    directory = tmp_path_factory.mktemp("external_forecast")
    sales.write_csv(directory / "sales.csv")
    PRODUCTS.write_csv(directory / "products.csv")
    forecast_table.with_columns(pl.col("store").cast(int)).write_csv(directory / "external.csv")
    file_names = {"products": "products.csv", "forecast": "external.csv", "out": "plan"}
    flags = [f"--{option}={directory / name}" for option, name in file_names.items()]
    assert main(["plan", str(directory / "sales.csv"), *flags]) == 0
    return directory / "plan"


def test_plan_from_forecast_file_matches_orders_of_its_model(sales, plan_directory):
    expected_units = shelfcast.order(sales, PRODUCTS, **NAIVE_MODEL_OPTIONS)["units"].to_numpy()
    orders = pl.read_csv(plan_directory / "orders.csv")
    assert orders["units"].to_numpy() == pytest.approx(expected_units, abs=1)


def test_plan_writes_quantiles_of_forecast_file_unchanged(forecast_table, plan_directory):
    assert pl.read_csv(plan_directory / "forecast.csv")["q90"].equals(forecast_table["q90"])


def test_plan_names_forecast_file_in_run_record(plan_directory):
    assert "external.csv" in (plan_directory / "plan.run.toml").read_text()


def test_plan_repeats_short_forecast_with_warning():
    one_day_forecast = WEEK_KEYS[:1].with_columns(mean=50)
    plan = shelfcast.plan(SOUP_SALES, make_products(), forecast=one_day_forecast, quiet=True)
    assert plan.orders["forecast_demand"].to_list() == [50]
    assert any("ends on 2025-06-02" in warning for warning in plan.warnings)


@pytest.mark.parametrize(
    ("table", "expected_text"),
    [
        (WEEK_KEYS.with_columns(mean=5, item=pl.lit("stew")), "names no series"),
        (
            WEEK_KEYS[1:].with_columns(mean=5),
            "lacks rows for high street soup, first on 2025-06-02",
        ),
        (WEEK_KEYS.with_columns(date=pl.col("date") - pl.duration(days=7), mean=5), "ends on"),
        (pl.DataFrame({"date": [get_date(0), get_date(7)], "mean": 5}), "not by day"),
        (WEEK_KEYS.with_columns(q90=5), "one quantile only"),
        (WEEK_KEYS.with_columns(a=5, b=6), "ambiguous which"),
        (WEEK_KEYS.with_columns(**{"a-lo-80": 1, "b-lo-80": 2}), "several models"),
        (WEEK_KEYS.with_columns(mean=float("nan")), "row 0"),
        (pl.concat(WEEK_KEYS.with_columns(mean=mean) for mean in (5, 6)), "earlier row"),
    ],
)
def test_order_rejects_unusable_forecast(table, expected_text):
    with pytest.raises(InputError, match=expected_text):
        shelfcast.order(SOUP_SALES, make_products(), forecast=table, quiet=True)
