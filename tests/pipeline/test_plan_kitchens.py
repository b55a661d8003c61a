"""Kitchen limits in `plan`. Items a and b each sell 10 units a day in stores x and y."""

import polars as pl
import pytest
from support.factories import get_date, make_products, make_sales

import shelfcast


def run_plan(kitchens, products, **options):
    sales = pl.concat(make_sales([10] * 84, item, store) for item in "ab" for store in "xy")
    return shelfcast.plan(sales, products, kitchens=pl.DataFrame(kitchens), quiet=True, **options)


@pytest.fixture(scope="module")
def over_capacity_plan():
    kitchens = {"kitchen": "k", "date": [None, get_date(0)], "capacity": [99, 26]}
    return run_plan(kitchens, make_products(*"ab", shelf_life=1, cost=[2.0, 6.0]))


def test_capacity_reduces_lowest_margin_first(over_capacity_plan):
    firm_rows = over_capacity_plan.cook_list.filter("firm").select("recipe", "units")
    assert firm_rows.rows() == [("a", 20), ("b", 6)]


def test_dated_capacity_does_not_limit_other_dates(over_capacity_plan):
    assert over_capacity_plan.cook_list.filter(cook_date=get_date(1))["units"].to_list() == [20, 20]


def test_capacity_reduction_is_reported(over_capacity_plan):
    assert set(over_capacity_plan.orders.filter(pl.col("units") < 10)["limited_by"]) == {"kitchen"}
    assert any("capacity" in warning for warning in over_capacity_plan.warnings)


def test_capacity_is_shared_between_deliveries_with_one_cook_day():
    kitchens = {"kitchen": "k", "capacity": 80, "cook_days": "mon,thu"}
    orders = run_plan(kitchens, make_products(*"ab", shelf_life=1)).orders
    delivery_units = orders.group_by("delivery_date").agg(pl.sum("units"))["units"]
    assert len(delivery_units) == 3
    assert 78 <= delivery_units.sum() <= 80
    assert delivery_units.min() >= 20


def test_items_with_one_recipe_share_full_batches():
    products = make_products(*"ab", shelf_life=1, recipe="stew")
    plan = run_plan({"kitchen": "k", "batch_size": 14}, products)
    assert plan.cook_list.select("units", "batches", "spare").unique().rows() == [(42, 3, 0)]
    assert plan.orders["units"].sum() == plan.pack_list["units"].sum() == 42


def test_plan_warns_when_capacity_prevents_min_display():
    products = make_products(*"ab", shelf_life=1, min_display=4)
    plan = run_plan({"kitchen": "k", "capacity": 9}, products)
    assert plan.orders["units"].sum() == 9
    assert any("min_display" in warning for warning in plan.warnings)


def test_plan_warns_of_overrides_without_capacity_or_delivery():
    dates = [get_date(1), get_date(2)]
    overrides = pl.DataFrame(
        {"item": ["a", "b"], "store": "x", "units": 50, "from": dates, "to": dates}
    )
    kitchens = {"kitchen": "k", "capacity": 45}
    plan = run_plan(kitchens, make_products(*"ab"), overrides=overrides, deliveries="tue")
    assert plan.orders["units"].to_list() == [50, 0, 0, 0]
    assert "The overrides alone exceed the capacity of: k." in plan.warnings
    assert "No van comes on the days of the override for: x b." in plan.warnings


def test_batch_surplus_counts_against_capacity():
    products = make_products(*"ab", shelf_life=1, case_size=6)
    plan = run_plan({"kitchen": "k", "capacity": 49, "batch_size": 25}, products)
    daily_totals = plan.cook_list.group_by("cook_date").agg(pl.sum("units", "batches", "spare"))
    assert set(daily_totals.drop("cook_date").rows()) == {(24, 1, 1)}


def test_firm_and_provisional_orders_share_batches():
    plan = run_plan(
        {"kitchen": "k", "batch_size": 45},
        make_products(*"ab", shelf_life=1, recipe="stew"),
        locations=pl.DataFrame({"store": ["x", "y"], "lead_time": [1, 2]}),
        overrides=pl.DataFrame(
            {"item": ["a", "b"], "units": 10, "from": get_date(0), "to": get_date(9)}
        ),
    )
    rows = plan.cook_list.filter(cook_date=get_date(1)).select("firm", "units", "batches", "spare")
    assert rows.rows() == [(True, 20, 1, 0), (False, 20, 0, 5)]


def test_plan_warns_when_batches_of_override_exceed_capacity():
    overrides = pl.DataFrame(
        {"item": "a", "store": "x", "units": 30, "from": get_date(1), "to": get_date(1)}
    )
    kitchens = {"kitchen": "k", "capacity": 40, "batch_size": 25}
    plan = run_plan(kitchens, make_products(*"ab", shelf_life=1), overrides=overrides)
    assert any(f"k on {get_date(0)} (50, for 40)" in warning for warning in plan.warnings)
