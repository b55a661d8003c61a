"""The on-sale probability that the availability rules give without a fitted model."""

import numpy as np
import polars as pl
import pytest
from support.factories import get_date, make_poisson_sales
from support.model_inputs import build_feature_context, make_identical_items

from shelfcast.models.availability_rules import apply_availability_rules, build_forecast_index


def compute_on_sale_probability(sales, horizon, **options):
    """Return [series, day], starting from 0 for a dormant series and 1 for any other."""
    context = build_feature_context(sales, horizon=horizon, **options)
    series_count = context.panel.series_count
    origins = np.full(series_count, context.panel.today_index)
    feature_index = build_forecast_index(context, np.arange(series_count), origins, horizon)
    probability = 1.0 - feature_index.get_values_at_origin(context.activity.is_dormant)
    return apply_availability_rules(feature_index, probability).reshape(series_count, horizon)


@pytest.fixture(params=[0, 1])
def flagged_sales(request, rng):
    """The past and future rows of a store whose `flag` equals the parameter on closed days.

    It has closed on Sundays, and for the last 20 days. It reopens in two days, and opens on Sunday.
    """
    is_open = np.arange(147) % 7 != 6
    is_open[50:70] = is_open[120:142] = False
    is_open[-1] = True
    flag = np.where(is_open, 1 - request.param, request.param)
    rows = make_identical_items(rng, np.where(is_open, 40, 0), 2, end_offset=7, flag=flag)
    is_past = pl.col("date") < get_date(0)
    return rows.filter(is_past), rows.filter(~is_past).drop("units")


@pytest.fixture
def closed_store_sales(rng):
    units = pl.when(pl.col("date") < get_date(-25)).then("units").otherwise(0)
    return make_poisson_sales(rng, [20, 20]).with_columns(units)


def test_closure_covariate_overrides_inferred_closures(flagged_sales):
    sales, future = flagged_sales
    assert (compute_on_sale_probability(sales, 7, future=future) == [0, 0, 1, 1, 1, 1, 1]).all()


def test_closure_covariate_without_future_values_gives_regular_week(flagged_sales):
    sales, _ = flagged_sales
    assert (compute_on_sale_probability(sales, 7, known="flag") == [1] * 6 + [0]).all()


def test_long_closure_continues_by_default(closed_store_sales):
    assert not compute_on_sale_probability(closed_store_sales, 4).any()


def test_calendar_reopens_closed_store(closed_store_sales):
    calendar = pl.DataFrame({"date": [get_date(2)], "closed": False})
    probability = compute_on_sale_probability(closed_store_sales, 4, calendar=calendar)
    assert (probability == [0, 0, 1, 1]).all()


def test_menu_reopens_closed_store(closed_store_sales):
    menu = pl.DataFrame({"item": ["a", "b"], "first_day": get_date(2), "last_day": get_date(9)})
    assert (compute_on_sale_probability(closed_store_sales, 4, menu=menu) == [0, 0, 1, 1]).all()


def test_annual_closure_ends_as_in_previous_year(rng):
    is_closed = np.isin(np.arange(-500, 0) % 364, np.arange(-30, 3) % 364)
    sales = make_identical_items(rng, np.where(is_closed, 0, 30), 2)
    probability = compute_on_sale_probability(sales, 6)
    assert not probability[:, :3].any()
    assert (probability[:, 3:] > 0.8).all()
