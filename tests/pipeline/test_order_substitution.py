"""The effect of substitution on orders and on the forecast that they rest on."""

import numpy as np
import polars as pl
import pytest
from support.factories import make_poisson_sales, make_products, make_sales

import shelfcast

LINEAR_MODEL_OPTIONS = {"model": "linear", "quiet": True, "threads": 1}
pytestmark = pytest.mark.usefixtures("short_calibration")


def compute_group_orders(**options):
    """Return the orders of eight items in one group. The first has a minimum display of 9."""
    sales = make_poisson_sales(np.random.default_rng(0), [6] * 8, 84)
    products = make_products(*"abcdefgh", shelf_life=1, group="Kits", min_display=[9, *[None] * 7])
    return shelfcast.order(sales, products, **options, **LINEAR_MODEL_OPTIONS)["units"].to_numpy()


def test_substitution_reduces_group_order_within_min_display():
    units = compute_group_orders(substitution=0.7)
    assert units[0] == 9
    assert (units[1:] >= 3).all()
    # An enumeration of all totals shows that 50 is the most profitable.
    assert 48 <= units.sum() <= 52 < compute_group_orders().sum()


def test_substitution_meets_fill_rate_with_fewer_units():
    independent_units = compute_group_orders(fill_rate=0.97)
    assert compute_group_orders(fill_rate=0.97, substitution=0.7).sum() < independent_units.sum()


def test_forecast_excludes_substitution_sales():
    rng = np.random.default_rng(0)
    demand = rng.poisson(20, (2, 120))
    is_stockout = (rng.random(120) < 0.4) & (np.arange(120) > 20)
    substitution_sales = rng.binomial(np.where(is_stockout, demand[0], 0), 0.8)
    sales = pl.concat(
        [
            make_sales(np.where(is_stockout, 0, demand[0]), "a", stockout=is_stockout),
            make_sales(demand[1] + substitution_sales, "b", stockout=False),
        ]
    )
    products = make_products("a", "b", group=1)

    def forecast_mean(substitution_rate):
        forecast = shelfcast.forecast(
            sales, products=products, substitution=substitution_rate, **LINEAR_MODEL_OPTIONS
        )
        return forecast.filter(item="b")["mean"].mean()

    assert forecast_mean(0) > 23.5
    assert forecast_mean(0.8) == pytest.approx(20, rel=0.08)
