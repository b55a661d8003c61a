"""The markdowns of `plan`, and the effect of past markdowns on its forecast."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.day_old_bakery import BAKERY_OPTIONS, make_bakery_products, simulate_bakery
from support.factories import get_date, make_poisson_sales, make_products, make_sales
from support.planning_harness import make_table

import shelfcast

LINEAR_MODEL_OPTIONS = {"model": "linear", "quiet": True, "threads": 1}
pytestmark = pytest.mark.usefixtures("short_calibration")


@pytest.fixture(scope="module")
def overstock_plan():
    sales = make_poisson_sales(np.random.default_rng(0), (20, 20, 20, 20), 84)
    products = make_products(*"abcd", markdowns="30%", markdown_days=[1, 1, 1, 2])
    stock = make_table(
        "item units expires",
        ("a", 70, get_date(0)),
        ("b", 5, get_date(0)),
        ("c", 140, get_date(1)),
        ("d", 140, get_date(1)),
    )
    return shelfcast.plan(sales, products, stock=stock, markdown_lift=3, **LINEAR_MODEL_OPTIONS)


@pytest.fixture(scope="module")
def day_old_plan():
    sales = make_sales(np.random.default_rng(0).poisson(100, 84), "rye")
    stock = make_table("item units expires", ("rye", 1, get_date(0)))
    options = BAKERY_OPTIONS | LINEAR_MODEL_OPTIONS
    return shelfcast.plan(sales, make_bakery_products(), stock=stock, **options)


def test_plan_marks_down_only_overstock_within_markdown_days(overstock_plan):
    rows = overstock_plan.markdowns.select("item", "units", "cut", "price", "response").rows()
    assert rows == [("a", 70, 0.3, 7, "assumed"), ("d", 140, 0.3, 7, "assumed")]


def test_expected_gain_is_induced_revenue_minus_discounts(overstock_plan):
    mean_demand = overstock_plan.forecast.filter(item="a", date=get_date(0))["mean"].item()
    expected = mean_demand * (0.9 * 7 - 3)
    assert overstock_plan.markdowns["expected_gain"][0] == pytest.approx(expected, rel=0.03)


def test_plan_requires_markdown_after_full_price_days(day_old_plan):
    assert day_old_plan.markdowns.select("units", "cut", "required").rows() == [(1, 0.5, True)]


def test_order_covers_regular_and_induced_demand(day_old_plan):
    # One more loaf is profitable while it would sell on about 6 days in 10.
    expected = stats.poisson.ppf(0.42, 1.2 * day_old_plan.forecast["mean"][0])
    assert day_old_plan.orders["units"][0] == pytest.approx(expected, abs=5)


def test_forecast_excludes_sales_induced_by_recorded_markdowns(tmp_path):
    rng = np.random.default_rng(0)
    has_markdown = (rng.random(120) < 0.5) & (np.arange(120) > 20)
    sales = make_sales(rng.poisson(np.where(has_markdown, 40, 20)))

    def forecast_mean():
        options = {"out": tmp_path, "markdown_lift": 2, **LINEAR_MODEL_OPTIONS}
        return shelfcast.plan(sales, make_products(), **options).forecast["mean"].mean()

    assert forecast_mean() > 26
    for units in (90, 80):  # The second entry corrects the first.
        markdowns = sales.filter(has_markdown).select("date", units=units, cut=pl.lit("50%"))
        shelfcast.record("markdown", markdowns, journal=tmp_path / "journal.db", quiet=True)
    assert forecast_mean() == pytest.approx(20, rel=0.08)


def test_forecast_excludes_sales_induced_by_unrecorded_required_markdowns():
    bakery = simulate_bakery()
    plan = shelfcast.plan(**bakery.arguments, **LINEAR_MODEL_OPTIONS)
    assert plan.forecast["mean"].mean() == pytest.approx(100, rel=0.04)
    assert plan.markdowns["units"].sum() == pytest.approx(bakery.final_day_old_units, abs=9)
