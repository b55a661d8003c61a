"""Demand estimates and forecasts from sales that are censored by stockouts."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import make_sales
from support.model_inputs import (
    build_feature_context,
    forecast_with_small_sample,
    make_identical_items,
)

import shelfcast


@pytest.mark.parametrize(("level", "supply"), [(0.5, 1), (3, 2), (3, 4), (40, 40), (600, 600)])
def test_demand_imputation_is_unbiased(rng, level, supply):
    available_units = np.where(np.arange(120) < 20, 10**4, supply)
    sales = pl.concat(
        make_sales(
            np.minimum(demand, available_units), str(index), stockout=demand >= available_units
        )
        for index, demand in enumerate(rng.poisson(level, (30, 120)))
    )
    context = build_feature_context(sales)
    assert context.demand.expected[60:][context.is_observed[60:]].mean() == approx(level, rel=0.07)


def test_forecast_recovers_demand_from_stockout_fraction(rng):
    demand = rng.poisson(60, (4, 100))
    sold_units = np.where(np.arange(100) > 50, np.minimum(demand, 36), demand)
    stockout_fractions = 1 - sold_units / demand
    sales = pl.concat(
        make_sales(sold_units[index], str(index), stockout=stockout_fractions[index])
        for index in range(4)
    )
    assert forecast_with_small_sample(sales)["mean"].mean() == approx(60, rel=0.08)


@pytest.mark.parametrize("column", ["stockout", "delivered"])
def test_forecast_treats_stockout_sales_as_lower_bound(rng, column):
    demand, delivered_units = rng.poisson(20, (6, 200)), rng.integers(12, 27, (6, 200))
    sold_units = np.minimum(demand, delivered_units)
    values = {"stockout": demand >= delivered_units, "delivered": delivered_units}[column]
    sales = pl.concat(
        make_sales(sold_units[index], str(index), **{column: values[index]}) for index in range(6)
    )
    assert sold_units.mean() < 17.5
    assert shelfcast.forecast(sales, quiet=True)["mean"].mean() == approx(20, rel=0.06)


@pytest.mark.parametrize("stockout_fraction", [0.95, 1.0])
def test_forecast_keeps_level_after_weeks_out_of_stock(rng, stockout_fraction):
    is_out_of_stock = np.arange(100) >= 75
    sales = make_identical_items(
        rng,
        np.where(is_out_of_stock, 0, 30),
        stockout=np.where(is_out_of_stock, stockout_fraction, 0),
    )
    assert forecast_with_small_sample(sales)["mean"].mean() == approx(30, rel=0.15)
