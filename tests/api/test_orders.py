"""The arguments of `estimate_stock` and `choose_orders`."""

import polars as pl
import pytest
from support.command_inputs import NAIVE_MODEL_OPTIONS
from support.factories import make_products, make_sales

import shelfcast
from shelfcast import Forecaster, InputError

SALES = pl.concat([make_sales([5] * 30, store="a"), make_sales([50] * 30, store="b")])


@pytest.fixture(scope="module")
def data():
    return shelfcast.read(SALES, make_products(shelf_life=1), quiet=True)


@pytest.fixture(scope="module")
def store_b_forecast():
    return Forecaster(**NAIVE_MODEL_OPTIONS).fit(SALES).predict(7).select(store="b")


def test_choose_orders_covers_only_requested_store(data, store_b_forecast):
    stock = shelfcast.estimate_stock(data, "b")
    orders = shelfcast.choose_orders(store_b_forecast, stock).table()
    assert orders.select("store", "units").rows() == [("b", pytest.approx(50, abs=1))]


def test_choose_orders_rejects_forecast_that_lacks_requested_store(data, store_b_forecast):
    with pytest.raises(InputError, match="lacks rows for a soup"):
        shelfcast.choose_orders(store_b_forecast, shelfcast.estimate_stock(data))


def test_choose_orders_rejects_table_as_forecast(store_b_forecast):
    with pytest.raises(InputError, match="from_table") as raised:
        shelfcast.choose_orders(store_b_forecast.table(), None)
    assert raised.value.code == "invalid_argument"


def test_estimate_stock_rejects_table_as_data():
    with pytest.raises(InputError, match=r"shelfcast\.read") as raised:
        shelfcast.estimate_stock(SALES)
    assert raised.value.code == "invalid_argument"
