"""`plan` after overrides, recalls, closures, item replacements and store openings."""

import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_products, make_sales
from support.planning_harness import PlanningHarness, make_table

import shelfcast
from shelfcast import InputError

FAST_OPTIONS = {"model": "seasonal-naive", "quiet": True, "threads": 1}
# These end on Saturday, two days before day 0.
SALES_WITHOUT_SUNDAYS = make_sales([10] * 55, end_offset=-1).filter(
    pl.col("date").dt.weekday() != 7
)


@pytest.fixture(scope="module")
def day_one_harness(tmp_path_factory):
    """The lead time is two days, so tomorrow's delivery was ordered yesterday."""
    harness = PlanningHarness(tmp_path_factory.mktemp("day_one"), shelf_life=5, lead_time=2)
    harness.run_plan()
    harness.advance_day()
    return harness


@pytest.fixture
def harness(day_one_harness, tmp_path):
    return day_one_harness.copy_to(tmp_path)


@pytest.fixture(scope="module")
def recall_harness_and_plan(day_one_harness, tmp_path_factory):
    harness = day_one_harness.copy_to(tmp_path_factory.mktemp("recall"))
    harness.record_entry("count", "item units date", ("soup", 8, get_date(0)))
    harness.record_entry("order", "item delivery_date units", ("soup", get_date(3), 50))
    harness.record_entry("stop", "item from discard note", ("soup", get_date(1), True, "Batch 12"))
    return harness, harness.run_plan()


@pytest.fixture(scope="module")
def new_store_plan():
    sales = pl.concat([make_sales([40] * 84, store="north"), make_sales([6] * 84, store="south")])
    locations = make_table(
        "store opens like scale",
        ("north", None, None, None),
        ("east", get_date(3), "north", 0.5),
        ("west", None, None, None),
    )
    return shelfcast.plan(
        sales, make_products(shelf_life=1, cost=5.0), locations=locations, quiet=True
    )


def sum_packed_units(plan, **keys):
    return plan.pack_list.filter(**keys)["units"].sum()


def sum_cooked_units(plan, **keys):
    return plan.cook_list.filter(**keys)["units"].sum()


def test_override_of_placed_order_updates_lists(harness):
    baseline_plan = harness.run_plan()
    harness.record_entry("order", "item delivery_date units", ("soup", get_date(2), 35))
    plan = harness.run_plan()
    assert sum_packed_units(plan, store="north", item="soup", delivery_date=get_date(2)) == 35
    assert sum_cooked_units(baseline_plan, recipe="soup", cook_date=get_date(1)) == 20
    assert sum_cooked_units(plan, recipe="soup", cook_date=get_date(1)) == 45
    assert harness.get_order_value(plan, "units") == 0


def test_recall_cancels_orders_and_discards_stock(recall_harness_and_plan):
    _, plan = recall_harness_and_plan
    soup_orders = plan.orders.filter(item="soup").select("units", "on_hand", "incoming")
    assert soup_orders.rows() == [(0, 0, 0)] * 2
    assert sum_packed_units(plan, item="soup") == 0
    assert sum_packed_units(plan, item="pie") == 40


def test_recall_raises_cancellation_alerts(recall_harness_and_plan):
    _, plan = recall_harness_and_plan
    assert plan.attention.filter(code="cancelled")["item"].to_list() == ["soup"] * 2


def test_ending_recall_restores_orders(recall_harness_and_plan, tmp_path):
    recall_harness, _ = recall_harness_and_plan
    harness = recall_harness.copy_to(tmp_path)
    harness.record_entry("stop", "item from to", ("soup", get_date(1), get_date(2)))
    assert harness.run_plan().orders.filter(item="soup")["units"].to_list() == [50, 10]


def test_closure_after_ordering_cancels_delivery(harness):
    plan = harness.run_plan(calendar=make_table("date store closed", (get_date(2), "north", True)))
    assert sum_packed_units(plan, store="north", delivery_date=get_date(2)) == 0
    assert sum_packed_units(plan, store="south", delivery_date=get_date(2)) == 20


def test_skipped_planning_date_counts_as_no_order(harness):
    harness.advance_day()
    plan = harness.run_plan()
    assert plan.orders["incoming"].to_list() == [10] * 4  # One of the two deliveries was ordered.
    assert f"No plan was made on {get_date(1)}" in plan.warnings[0]
    assert plan.attention["text"][-1] == plan.warnings[0]


def test_plan_for_earlier_date_changes_no_record(harness):
    harness.run_plan()
    record_paths = [harness.journal_path, harness.output_directory / f"sent/{get_date(0)}.csv"]
    expected_contents = [path.read_bytes() for path in record_paths]
    assert "changes no record" in harness.run_plan(today=get_date(0), deliveries="sat").warnings[0]
    assert [path.read_bytes() for path in record_paths] == expected_contents


def test_replacement_item_inherits_history_stock_and_deliveries(harness):
    harness.record_entry("count", "item units date", ("soup", 18, get_date(0)))
    expected = harness.run_plan().orders.filter(item="soup")
    parameters = {"shelf_life": 5, "shelf_capacity": 10, "replaces": [None, None, "soup", "broth"]}
    harness.products = make_products("pie", "soup", "broth", "stew", **parameters)
    orders, columns = harness.run_plan().orders, ("units", "on_hand", "incoming")
    assert set(orders["item"]) == {"pie", "stew"}
    assert expected["on_hand"][0] > 15
    assert orders.filter(item="stew").select(columns).equals(expected.select(columns))


def test_new_store_orders_like_its_analog_on_opening_day(new_store_plan):
    order = new_store_plan.orders.filter(store="east").row(named=True)
    assert (order["delivery_date"], order["units"]) == (get_date(3), approx(20, rel=0.2))


def test_location_without_sales_or_opening_date_is_warned_about(new_store_plan):
    assert any("west" in warning for warning in new_store_plan.warnings)


@pytest.mark.parametrize(
    ("options", "expected_day_offset"),
    [
        ({"lead_time": 0}, 0),
        ({"lead_time": 1}, -1),
        ({"locations": make_table("store order_days", ("high street", "mon-sat"))}, 0),
        ({"lead_time": 0, "calendar": make_table("date closed", (get_date(0), True))}, 1),
        ({"today": get_date(0)}, 0),
    ],
)
def test_planning_date_skips_closed_days_without_orders(options, expected_day_offset):
    plan = shelfcast.plan(
        SALES_WITHOUT_SUNDAYS, make_products(shelf_life=1), **FAST_OPTIONS | options
    )
    expected = [(get_date(expected_day_offset), True, 10)]
    assert plan.orders.select("order_date", "firm", "units").rows() == expected
    assert not plan.warnings


def test_replanning_closed_day_requires_today_option(tmp_path):
    shelfcast.plan(SALES_WITHOUT_SUNDAYS, make_products(), out=tmp_path, **FAST_OPTIONS)
    with pytest.raises(InputError, match=r"(--|`)today"):
        shelfcast.plan(SALES_WITHOUT_SUNDAYS, make_products(), out=tmp_path, **FAST_OPTIONS)


@pytest.mark.parametrize("count_rows", [[], [(0, None)]])
def test_overdue_delivery_is_not_counted_as_stock(count_rows):
    stock = make_table("units arrives", (500, get_date(-13)), *count_rows)
    plan = shelfcast.plan(
        make_sales([10] * 56), make_products(shelf_life=30), stock=stock, **FAST_OPTIONS
    )
    assert plan.orders["on_hand"].item() < 5
    assert "overdue" in plan.warnings[0]
