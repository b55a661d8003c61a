"""Aggregation of sales by key, and their conversion to revenue."""

import polars as pl
import pytest
from support.factories import get_date, make_products
from support.file_formats import build_panel_and_log
from support.panel_data import LOCATIONS, SALES
from support.planning_harness import make_table

import shelfcast
from shelfcast import InputError


@pytest.mark.parametrize(
    ("level", "expected_means"),
    [
        ("store", {"a": 3, "b": 7}),
        ("item", {"pie": 4, "soup": 6}),
        ("market", {"east": 3, "west": 7}),
    ],
)
def test_aggregation_sums_sales_by_level(level, expected_means):
    forecast = shelfcast.forecast(
        SALES, by=level, locations=LOCATIONS, model="seasonal-naive", horizon=1, quiet=True
    )
    assert forecast.columns[:2] == [level, "date"]
    assert dict(forecast.select(level, "mean").rows()) == pytest.approx(expected_means, abs=0.1)


def test_revenue_price_precedence_is_sale_then_join_then_product():
    sales = SALES.with_columns(price=pl.when(pl.col("date") == get_date(-1)).then(20.0))
    offer = make_table("item from to price", ("soup", get_date(-3), get_date(-1), 5.0))
    panel, _ = build_panel_and_log(
        sales, by="total", target="revenue", join=offer, products=make_products("pie", "soup")
    )
    assert panel.key_columns == ()
    assert panel.units[-4:, 0].tolist() == [100, 70, 70, 200]


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("by", "market", "none for a, b"), ("target", "revenue", "no price")],
)
def test_aggregation_without_required_data_is_rejected(option, value, message):
    with pytest.raises(InputError, match=message) as raised:
        build_panel_and_log(SALES, **{option: value})
    assert (raised.value.code, raised.value.option) == ("insufficient_data", option)
