"""Reading, fitting, forecasting, estimating inventory and ordering, one step at a time."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.factories import get_date, make_poisson_sales, make_products

import shelfcast

FAST_OPTIONS = {"model": "seasonal-naive", "quiet": True, "threads": 1}
STORES = ("east", "north", "west")
COUNT = pl.DataFrame({"store": ["east", "west"], "item": "a", "units": [70, 0]})
DELIVERY = pl.DataFrame({"store": "west", "item": ["b"], "date": get_date(-1), "units": 90})
ENTRIES_BY_NAME = {
    "count and delivery": {"count": COUNT, "delivery": DELIVERY},
    "waste": {"delivery": DELIVERY, "waste": DELIVERY.with_columns(units=60)},
    "stop": {"stop": pl.DataFrame({"store": "west", "item": ["a"]})},
    "order": {"order": DELIVERY.select("store", "item", delivery_date=get_date(1), units=33)},
}


@dataclass
class PlannedChain:
    """A chain whose plan is in its journal, read and forecast again step by step."""

    arguments: dict
    planned_orders: pl.DataFrame
    data: shelfcast.Data
    forecast: shelfcast.Forecast

    def choose_orders(self, store=None):
        stock = shelfcast.estimate_stock(self.data, store)
        return shelfcast.choose_orders(self.forecast, stock).table()

    def record_entries(self, entries):
        for kind, rows in entries.items():
            shelfcast.record(kind, rows, journal=self.arguments["journal"], quiet=True)


@pytest.fixture
def chain(tmp_path):
    """East and north share a kitchen that cannot cook all that they need."""
    rng = np.random.default_rng(3)
    arguments = {
        "sales": pl.concat(make_poisson_sales(rng, [20, 8], 60, store) for store in STORES),
        "products": make_products("a", "b"),
        "locations": pl.DataFrame({"store": STORES, "kitchen": ["small", "small", "large"]}),
        "kitchens": pl.DataFrame({"kitchen": ["small"], "capacity": [45]}),
        "journal": tmp_path / "journal.db",
        **FAST_OPTIONS,
    }
    planned_orders = shelfcast.plan(**arguments).orders
    data = shelfcast.read(**arguments)
    return PlannedChain(arguments, planned_orders, data, shelfcast.Forecaster().fit(data).predict())


@pytest.fixture(scope="module")
def newsvendor_orders():
    """One item that keeps a day, with normal demand of mean 50 and standard deviation 10."""
    sales = make_poisson_sales(np.random.default_rng(1), [50], 30)
    data = shelfcast.read(sales, make_products("a", shelf_life=1, cost=3.0), **FAST_OPTIONS)
    days = pl.DataFrame({"item": "a", "date": [get_date(offset) for offset in range(7)]})
    forecast = shelfcast.Forecast.from_table(days.with_columns(q10=37.184, q90=62.816))
    return shelfcast.choose_orders(forecast, shelfcast.estimate_stock(data))


def test_choose_orders_equals_plan(chain):
    assert_frame_equal(chain.choose_orders(), chain.planned_orders, check_exact=True)


def test_choose_orders_for_one_store_respects_shared_kitchen(chain):
    assert "kitchen" in chain.choose_orders("east")["limited_by"]


@pytest.mark.parametrize("entries", ENTRIES_BY_NAME.values(), ids=ENTRIES_BY_NAME)
def test_choose_orders_after_new_entries_equals_new_run(chain, entries):
    chain.record_entries(entries)
    expected = shelfcast.order(**chain.arguments, forecast=chain.forecast)
    assert not expected.equals(chain.planned_orders)
    for store in STORES:
        actual = chain.choose_orders(store)
        assert_frame_equal(actual, expected.filter(store=store), check_exact=True)


def test_choose_orders_after_undo_equals_plan(chain):
    journal = chain.arguments["journal"]
    entry_id = shelfcast.record("count", COUNT, journal=journal, quiet=True).entry
    assert not chain.choose_orders()["units"].equals(chain.planned_orders["units"])
    shelfcast.record("undo", entry_id, journal=journal, quiet=True)
    assert_frame_equal(chain.choose_orders(), chain.planned_orders, check_exact=True)


def test_estimate_stock_follows_new_count(chain):
    chain.record_entries(ENTRIES_BY_NAME["count and delivery"])
    batches = shelfcast.estimate_stock(chain.data, "east").table()
    assert set(batches["store"]) == {"east"}
    on_hand = batches.filter(pl.col("arrives").is_null(), item="a")
    assert on_hand["units"].sum() == pytest.approx(70)


def test_estimate_stock_refuses_unknown_store(chain):
    with pytest.raises(shelfcast.InputError, match="no store south") as error_info:
        shelfcast.estimate_stock(chain.data, "south")
    assert error_info.value.code == "unknown_id"


def test_choose_orders_gives_critical_fractile(newsvendor_orders):
    assert newsvendor_orders.table()["units"].to_list() == [55]  # The 70% quantile.


def test_outcome_equals_newsvendor_formulas(newsvendor_orders):
    sales, waste, lost_sales, risk, cost = newsvendor_orders.outcome(60, item="a")
    assert (sales, waste, lost_sales) == pytest.approx((49.17, 10.83, 0.83), abs=0.05)
    assert cost == pytest.approx(3 * waste + 7 * lost_sales)
    assert risk == pytest.approx(0.147, abs=0.01)


def test_outcome_of_no_order_loses_all_demand(newsvendor_orders):
    assert newsvendor_orders.outcome(0).lost_sales == pytest.approx(50, abs=0.05)


def test_orders_render_as_table_in_notebook(newsvendor_orders):
    assert "<table" in newsvendor_orders._repr_html_()
