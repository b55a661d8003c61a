"""The inventory that `order` estimates from a long record of deliveries."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_products, make_sales
from support.planning_harness import make_table

import shelfcast
from shelfcast.inventory.estimation import discrepancy_rates


@pytest.mark.parametrize("count_day", [-29, -70])
def test_order_carries_counted_surplus_beyond_shelf_life(count_day, monkeypatch, rng):
    """Every delivery since the count has replaced the previous day's sales."""
    monkeypatch.setattr(discrepancy_rates, "PRIOR_DISCREPANCY_RATES", np.full(5, 1e-6))
    sales = rng.poisson(20, 90).tolist()
    deliveries = [(get_date(day), sales[day - 1]) for day in range(-75, 1)]
    orders = shelfcast.order(
        make_sales(sales),
        make_products(shelf_life=6),
        sent=make_table("delivery_date units", *deliveries),
        stock=make_table("units date", (60 - sales[count_day - 1], get_date(count_day))),
        model="seasonal-naive",
        quiet=True,
    )
    assert orders["on_hand"][0] == approx(60 - sales[-1], abs=5)


def test_order_adds_exploration_order_for_item_without_stock():
    """The soup was unsold until its orders ended, and has been out of stock since."""
    sales = pl.concat([make_sales([20] * 70 + [0] * 16), make_sales([20] * 86, "pie")])
    rows = [
        (item, get_date(day - 1), get_date(day), True, 22 if item == "pie" or day < -6 else 0)
        for item in ("pie", "soup")
        for day in range(-25, 1)
    ]
    deliveries = make_table("item order_date delivery_date firm units", *rows)
    products = make_products("pie", "soup", shelf_life=2)
    orders = shelfcast.order(sales, products, sent=deliveries, quiet=True, sample=3000)
    assert orders.filter(item="soup").select("units", "limited_by").row() == (1, "probe")
