"""`order` for a demand of 10 a day. The planning date is a Monday, and the shelf life is 3 days."""

import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_poisson_sales, make_products, make_sales
from support.planning_harness import make_table

import shelfcast

CONSTANT_SALES = make_sales([10] * 84)


def make_stock(*rows):
    return make_table("units expires arrives", *rows).with_columns(item=pl.lit("soup"))


def run_order(sales=CONSTANT_SALES, products=None, **options):
    products = make_products() if products is None else products
    return shelfcast.order(sales, products, quiet=True, **options)


def get_units(orders):
    return orders["units"].to_list()


EMPTY_STOCK = make_stock((0, None, None))
TUESDAY_AND_FRIDAY = "tue,fri"  # Tuesday's delivery covers exactly the shelf life.
EMPTY_STOCK_OPTIONS = {"stock": EMPTY_STOCK, "deliveries": TUESDAY_AND_FRIDAY}


def test_order_covers_demand_until_next_delivery():
    line = run_order(**EMPTY_STOCK_OPTIONS).row(named=True)
    assert (line["units"], line["firm"], line["stock_source"]) == (30, True, "counted")
    assert (line["delivery_date"], line["covers_until"]) == (get_date(1), get_date(3))
    assert "30 for Tue to Thu" in line["reason"]


@pytest.mark.parametrize(
    ("stock_rows", "expected_units"),
    [
        ([(25, get_date(0), None)], 30),  # It expires before the delivery.
        ([(25, get_date(1), None)], 20),  # It serves Tuesday, and the rest expires.
        ([(25, get_date(2), None)], 15),
        ([(8, get_date(0), None), (12, None, get_date(0))], 20),  # A delivery arrives today.
        ([(-5, None, None), (40, get_date(-1), None)], 30),
    ],
)
def test_order_subtracts_only_unexpired_inventory(stock_rows, expected_units):
    orders = run_order(stock=make_stock(*stock_rows), deliveries=TUESDAY_AND_FRIDAY)
    assert get_units(orders) == [expected_units]


def test_undated_inventory_has_age_of_last_delivery():
    orders = run_order(stock=make_stock((25, None, None)), deliveries="sun,tue,fri")
    assert get_units(orders) == [20]  # Sunday's delivery expires on Tuesday.
    assert orders["stock_source"].item() == "counted, ages estimated"


def test_inventory_without_count_is_estimated_from_shipments():
    shipments = make_table("item delivery_date units", ("soup", get_date(-1), 26))
    orders = run_order(sent=shipments, deliveries="sun,tue,fri")
    assert orders.select("on_hand", "units").row(0) == approx((16, 24), abs=1)
    assert orders["stock_source"].item() == "sent"


def test_inventory_without_records_assumes_policy_orders():
    orders = run_order(deliveries="mon,tue,fri")
    assert orders.select("incoming", "units").row(0) == approx((10, 30), abs=1)
    assert orders["stock_source"].item() == "replayed, van assumed"


def test_recorded_delivery_contains_only_listed_items():
    sales = pl.concat([CONSTANT_SALES, make_sales([10] * 84, "pie")])
    shipments = make_table("item delivery_date units", ("pie", get_date(0), 14))
    products = make_products("pie", "soup")
    orders = run_order(sales, products, sent=shipments, deliveries="mon,tue,fri")
    assert orders["incoming"].to_list() == [14, 0]


def test_rerun_replaces_order_of_same_planning_date():
    first_orders = run_order(**EMPTY_STOCK_OPTIONS)
    assert get_units(run_order(sent=first_orders, **EMPTY_STOCK_OPTIONS)) == get_units(first_orders)


def test_order_lists_next_provisional_line_when_none_is_due():
    line = run_order(stock=EMPTY_STOCK, deliveries="thu").row(named=True)
    assert (line["firm"], line["order_date"], line["units"]) == (False, get_date(2), 30)


def test_order_follows_delivery_terms_of_every_store():
    sales = pl.concat(make_sales([10] * 84, store=store) for store in "abc")
    locations = make_table(
        "store deliveries lead_time order_days closed_days",
        ("a", "thu", 3, None, None),
        ("b", None, None, "mon,thu", None),
        ("c", None, 1, None, "tue"),
    )
    orders = run_order(sales, make_products(shelf_life=1), locations=locations)
    assert orders.select("store", "delivery_date", "firm", "units").rows() == [
        ("a", get_date(3), True, 10),
        *(("b", get_date(offset), True, 10) for offset in (1, 2, 3)),
        ("c", get_date(2), False, 10),
    ]


def test_order_applies_calendar_closure_and_cancelled_delivery():
    calendar = make_table(
        "date closed delivery", (get_date(2), True, None), (get_date(4), None, False)
    )
    products = make_products(shelf_life=5)
    orders = run_order(products=products, calendar=calendar, **EMPTY_STOCK_OPTIONS)
    assert orders.select("units", "covers_until").row(0) == (40, get_date(5))


def test_order_excludes_days_after_item_leaves_menu():
    menu = make_table("item first_day last_day", ("soup", get_date(-90), get_date(2)))
    assert get_units(run_order(menu=menu, **EMPTY_STOCK_OPTIONS)) == [20]


def test_life_after_cook_shortens_coverage():
    kitchens = make_table("kitchen cook_days", ("main", "mon"))
    products = make_products(shelf_life=4, life_after_cook=6)
    orders = run_order(products=products, kitchens=kitchens, **EMPTY_STOCK_OPTIONS)
    assert orders.select("order_date", "covers_until", "units").rows() == [
        (get_date(0), get_date(3), approx(30, abs=1)),
        (get_date(0), get_date(5), approx(20, abs=1)),
    ]


def test_dormant_non_perishable_item_is_not_ordered(rng):
    sales = pl.concat([make_poisson_sales(rng, [20]), make_sales([9] * 100 + [0] * 40)])
    orders = run_order(sales, make_products("a", "soup", shelf_life=None, cost=0.1))
    assert orders.filter(item="soup")["units"].item() == 0


def test_unorderable_item_gets_zero_line_with_reason():
    sales = pl.concat(make_sales([10] * 84, item) for item in "abcd")
    products = make_products(*"abc", shelf_life=1, cost=[None, None, 11.0])
    orders = run_order(sales, products, costs={"a": 4})
    assert get_units(orders) == [10, 0, 0, 0]
    expected_causes = "cost is", "costs more", "no product"
    for reason, cause in zip(orders["reason"][1:], expected_causes, strict=True):
        assert cause in reason


def test_salvage_value_raises_order(rng):
    sales = make_sales(rng.poisson(100, 280))
    units = [
        run_order(sales, make_products(shelf_life=1, cost=5.0, salvage=salvage))["units"][0]
        for salvage in (0, 4.5)
    ]
    assert units == approx([100, 113], abs=4)  # The Poisson quantiles.


def test_dated_price_determines_margin():
    prices = make_table("item from to price", ("soup", get_date(1), get_date(1), 3.5))
    line = run_order(products=make_products(shelf_life=1), join=prices).row(named=True)
    assert line["units"] == 0
    assert "earns nothing" in line["reason"]


def test_weighed_item_is_ordered_in_tenths():
    orders = run_order(make_sales([1.3] * 84), make_products(shelf_life=1))
    assert get_units(orders) == approx([1.3], abs=0.11)


def test_weekly_order_rounds_lead_time_up_and_shelf_life_down():
    products = make_products(shelf_life=13)
    orders = run_order(make_sales([10] * 280), products, frequency="week", lead_time=8)
    assert orders.select("delivery_date", "covers_until").row(0) == (get_date(14), get_date(14))
    assert get_units(orders) == approx([70], abs=2)


def test_override_replaces_order_and_keeps_suggestion():
    sales = pl.concat(make_sales([10] * 84, store=store) for store in "abc")
    overrides = make_table(
        "store item from to units scale note",
        (None, "soup", get_date(1), get_date(1), None, 1.5, None),
        ("b", "soup", get_date(1), get_date(1), 7, None, "Road works"),
        ("c", "soup", get_date(1), get_date(1), None, 0.0, None),
    )
    orders = run_order(sales, make_products(shelf_life=1), overrides=overrides)
    assert orders.select("units", "suggested_units", "limited_by").rows() == [
        (15, 15, None),
        (7, 15, "override"),
        (0, 0, None),
    ]
    assert "Road works" in orders["reason"][1]


def test_order_rejects_override_for_unknown_item():
    overrides = make_table("item from to units", ("suop", get_date(1), get_date(1), 5))
    with pytest.raises(shelfcast.InputError, match="suop") as raised:
        run_order(overrides=overrides)
    assert raised.value.code == "unknown_id"


def test_order_rejects_kitchens_that_serve_no_store():
    kitchens = make_table("kitchen capacity", ("east", 10), ("west", 10))
    with pytest.raises(shelfcast.InputError, match="east") as raised:
        run_order(kitchens=kitchens)
    assert (raised.value.code, raised.value.column) == ("unknown_id", "kitchen")


def test_order_rejects_min_display_above_shelf_capacity():
    with pytest.raises(shelfcast.InputError, match=r"min_display.*shelf_capacity"):
        run_order(products=make_products(min_display=9, shelf_capacity=8))


@pytest.mark.parametrize("fill_rate", [0.85, 0.98])
def test_fill_rate_is_met_with_more_of_cheaper_item(rng, fill_rate):
    sales = make_poisson_sales(rng, [30, 30], 280)
    orders = run_order(sales, make_products(*"ab", shelf_life=1, cost=[1, 8]), fill_rate=fill_rate)
    expected_fill_rate = orders["expected_sales"].sum() / orders["forecast_demand"].sum()
    assert expected_fill_rate == approx(fill_rate, abs=0.025)
    assert orders["units"][0] > orders["units"][1]
