"""What `review` reports about markdown sales and substitution."""

import polars as pl
import pytest
from responses import estimate_baseline_response
from support.day_old_bakery import simulate_bakery
from support.factories import get_date, make_products, make_sales

import shelfcast
from shelfcast.synthetic.retailer import TrueShopperResponse

pytestmark = pytest.mark.usefixtures("short_calibration")


@pytest.fixture(scope="module")
def bakery():
    return simulate_bakery()


@pytest.fixture(scope="module")
def bakery_summary(bakery):
    return shelfcast.review(**bakery.arguments, quiet=True).summary


def test_review_estimates_unrecorded_markdown_sales_and_waste(bakery, bakery_summary):
    assert bakery_summary["sold_at_cut"] == pytest.approx(bakery.markdown_sales, rel=0.1)
    assert bakery_summary["wasted"] == pytest.approx(bakery.wasted_units, abs=100)


def test_review_values_markdown_sales_at_reduced_price(bakery_summary):
    expected_revenue = 4 * bakery_summary["sold"] - 2 * bakery_summary["sold_at_cut"]
    assert bakery_summary["revenue"] == pytest.approx(expected_revenue, abs=1)


def test_review_does_not_measure_lift_from_unrecorded_markdowns(bakery_summary):
    assert bakery_summary["shoppers"]["markdown_lift"]["measured"] is None


def test_review_interval_contains_true_response_despite_wrong_assumption():
    true_response = TrueShopperResponse(substitution=0.7, markdown_lift=2.5)
    estimates = estimate_baseline_response(0, 24, true_response, safety_factor=0.3)
    for option, true_value in true_response._asdict().items():
        estimate = estimates[option]
        assert estimate["assumed"] < estimate["low"] < true_value < estimate["high"]
        assert estimate["low"] < estimate["measured"] < estimate["high"]


def test_review_does_not_measure_substitution_from_one_store():
    estimate = estimate_baseline_response(0, 1, TrueShopperResponse(0.5, 1), safety_factor=1.5)[
        "substitution"
    ]
    assert estimate["cases"] > 0
    assert estimate["measured"] is None


def test_review_does_not_count_unlaunched_item_as_stockout(tmp_path):
    sales = make_sales([10] * 60, end_offset=4)
    products = make_products("soup", "pie", shelf_life=1)
    menu = {"item": ["soup", "pie"], "first_day": [get_date(-90), get_date(9)], "last_day": None}
    options = {"menu": pl.DataFrame(menu), "journal": tmp_path / "journal.db", "quiet": True}
    for offset in range(3):
        plan = shelfcast.plan(
            sales, products, today=get_date(offset), model="seasonal-naive", **options
        )
        assert plan.orders.filter(item="pie")["units"].to_list() == [0]
    summary = shelfcast.review(sales, products.with_columns(group=1), **options).summary
    assert summary["shoppers"]["substitution"]["cases"] == 0
