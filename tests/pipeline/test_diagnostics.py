"""The diagnostics of a plan agree with its order lines."""

import pickle

import numpy as np
import pytest
from support.factories import get_date, make_poisson_sales, make_products

from shelfcast.pipeline.commands.plan import compute_plan_diagnostics
from shelfcast.pipeline.context import create_context

FAST_OPTIONS = {"model": "seasonal-naive", "quiet": True, "threads": 1}
SALES = make_poisson_sales(np.random.default_rng(1), [30, 12], 70)


def compute_diagnostics(sales, products, **options):
    arguments = {"sales": sales, "products": products, **options, **FAST_OPTIONS}
    return compute_plan_diagnostics(create_context("plan", arguments))


@pytest.fixture(scope="module")
def diagnostics():
    """They are pickled, as when a worker process returns them to the app."""
    products = make_products("a", "b", shelf_life=3, lead_time=[1, 3])
    return pickle.loads(pickle.dumps(compute_diagnostics(SALES, products, deliveries="wed,sat")))


def test_evaluate_quantities_repeats_figures_of_each_line(diagnostics):
    assert not diagnostics.plan.order_lines["firm"].all()
    for line in diagnostics.plan.order_lines.iter_rows(named=True):
        ordered, excessive = diagnostics.evaluate_quantities(
            line["store"], line["item"], [line["units"], 500]
        )
        assert ordered[1:4] == pytest.approx((line["waste"], line["lost_sales"], line["risk"]))
        assert excessive.lost_sales == 0


def test_evaluate_quantities_allows_for_markdowns_as_order_did():
    sales = make_poisson_sales(np.random.default_rng(1), [6], 70)
    diagnostics = compute_diagnostics(sales, make_products("a", shelf_life=2, markdowns="30%"))
    line = diagnostics.plan.order_lines.row(0, named=True)
    outcomes = diagnostics.evaluate_quantities(line["store"], "a", range(20))
    units = int(line["units"])
    assert line["waste"] > 0
    assert outcomes[units][1:4] == pytest.approx((line["waste"], line["lost_sales"], line["risk"]))
    assert np.argmin([outcome.cost for outcome in outcomes]) == units


def test_get_sales_history_returns_latest_sales(diagnostics):
    history = diagnostics.get_sales_history("high street", "b")
    assert history["units"].to_list() == SALES["units"][-56:].to_list()


def test_get_forecast_starts_on_planning_date(diagnostics):
    assert diagnostics.get_forecast("high street", "a")["date"][0] == get_date(0)


def test_get_inventory_has_batch_columns(diagnostics):
    batches = diagnostics.get_inventory("high street", "a")
    assert batches.columns[2:] == ["arrives", "expires", "units"]
