"""The ledger and the summary of `review`, against an independent simulation."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date
from support.review_harness import (
    COST,
    HISTORY_DAYS,
    PIE,
    PLANNED_DAYS,
    PRICE,
    SOUP,
    make_constant_harness,
    make_poisson_harness,
)


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return make_poisson_harness(tmp_path_factory.mktemp("ledger"), store_count=6).write_plans()


@pytest.fixture(scope="module")
def review(harness):
    return harness.run_review()


def test_review_covers_planned_days_without_warnings(review):
    assert (review.summary["from"], review.summary["mornings"]) == (str(get_date(0)), PLANNED_DAYS)
    assert not review.warnings


def test_review_delivers_all_ordered_units(review):
    ledger = review.ledger
    assert ledger["ordered"].sum() == ledger["delivered"].sum() == 22 * 12 * PLANNED_DAYS


def test_review_revenue_and_profit_match_sales(harness, review):
    sales, _ = harness.simulate_sales()
    sold_units = sales.filter(pl.col("date") >= get_date(0))["units"].sum()
    assert review.ledger["sold"].sum() == sold_units == review.summary["revenue"] / PRICE
    expected_profit = sold_units * (PRICE - COST) - review.summary["wasted"] * COST
    assert review.summary["profit"] == approx(expected_profit, abs=0.5)


def test_review_estimates_true_waste(harness, review):
    _, true_waste = harness.simulate_sales()
    # Some of the waste is attributed to shrinkage.
    assert review.summary["wasted"] == approx(true_waste, rel=0.15)
    assert review.summary["wasted"] + review.summary["missing"] == approx(true_waste, rel=0.05)


def test_review_marks_every_stockout(harness, review):
    demand = np.concatenate([harness.demand[key][HISTORY_DAYS:] for key in sorted(harness.demand)])
    assert review.ledger.filter(pl.col("sold") < pl.Series(demand))["sold_out"].all()
    assert review.ledger.filter("sold_out")["on_hand"].sum() == 0


def test_review_is_independent_of_block_size(harness, review):
    assert harness.run_review(block_size=200).summary == review.summary


def test_review_scores_forecast_without_bias_from_stockouts(tmp_path):
    """Most days sell out, and the stored forecast is the true Poisson distribution."""
    harness = make_poisson_harness(tmp_path, suggested_units=18, shelf_life=1, store_count=10)
    demand = np.array([units[HISTORY_DAYS:] for units in harness.demand.values()])
    sold = demand.clip(max=18)

    scores = harness.write_plans().run_review().summary["forecasts"]

    expected_counts = [20 * (PLANNED_DAYS - horizon) for horizon in range(7)]
    assert [score["forecasts"] for score in scores] == expected_counts
    assert scores[0]["wape"] == approx((18 - sold).sum() / sold.sum(), abs=0.01)
    assert scores[0]["bias"] == approx(20 / demand.mean() - 1, abs=0.05)
    assert scores[0]["wape"] < scores[0]["naive_wape"]


def test_review_reports_unrecorded_lost_delivery_as_missing_units(tmp_path):
    harness = make_poisson_harness(tmp_path, suggested_units=26, shelf_life=1).write_plans()
    harness.delivered_units |= {(("north", item), 9): 0 for item in (SOUP.item, PIE.item)}

    review = harness.run_review()

    (delivery,) = review.summary["short_vans"]
    assert (delivery["date"], delivery["store"]) == (str(get_date(9)), "north")
    assert delivery["estimated"] is True
    rows = review.ledger.filter(store="north", date=get_date(9))
    assert (rows["missing"].sum(), rows["lost"].sum()) == approx((52, 40), abs=7)


@pytest.mark.parametrize("has_price_column", [False, True])
def test_review_charges_recorded_markdown_once(tmp_path, has_price_column):
    harness = make_constant_harness(tmp_path, 24, shelf_life=1).write_plans()
    markdown = {"store": "north", "item": "soup", "date": get_date(3), "cut": "30%"}
    harness.record_entry("markdown", [markdown | {"units": 9}])
    harness.record_entry("markdown", [markdown | {"units": 5}])  # Corrects the previous entry.
    sales, _ = harness.simulate_sales()
    has_markdown = (pl.col("date") == get_date(3)) & (pl.col("store") == "north")
    if has_price_column:
        sales = sales.with_columns(price=pl.when(has_markdown).then(9.25).otherwise(PRICE))

    review = harness.run_review(sales)

    cost_columns = "lost_margin", "waste_cost", "holding_cost", "net_markdown_cost"
    total_cost = sum(review.ledger[column].sum() for column in cost_columns)
    assert total_cost > 0
    assert review.summary["total_cost"] == approx(total_cost, abs=0.05)
    rows = review.ledger.filter(has_markdown)
    money = rows.select("sold_at_cut", "markdown_cost", "revenue", "margin").row(0)
    assert money == approx((5, 15, 185, 105))
    assert review.summary["shoppers"]["markdown_lift"]["measured"] is None
