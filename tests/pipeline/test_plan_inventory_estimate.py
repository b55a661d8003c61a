"""How the journal's entries and the sales change the inventory that `plan` estimates."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support.factories import get_date
from support.planning_harness import PlanningHarness

NOT_SELLING_REASON = "It is not selling, so it may not be there."


@pytest.fixture(scope="module")
def harness_on_day_2(tmp_path_factory):
    harness = PlanningHarness(tmp_path_factory.mktemp("day_2"), shelf_life=6)
    for _ in range(2):
        harness.run_plan()
        harness.advance_day()
    return harness


@pytest.fixture
def harness(harness_on_day_2, tmp_path):
    return harness_on_day_2.copy_to(tmp_path)


@pytest.mark.parametrize(
    ("day", "moment", "expected_on_hand", "expected_incoming"),
    [
        (2, "before", 30, 10),
        (2, "after", 30, 0),
        (1, "closing", 30, 10),
        (1, "before", 30, 10),
        (1, "after", 20, 10),
    ],
)
def test_count_applies_at_its_moment(harness, day, moment, expected_on_hand, expected_incoming):
    harness.record_entry("count", "item units date when", ("soup", 30, get_date(day), moment))
    plan = harness.run_plan()
    assert harness.get_order_value(plan, "on_hand") == approx(expected_on_hand, abs=1)
    assert harness.get_order_value(plan, "incoming") == approx(expected_incoming, abs=1)


@pytest.fixture(scope="module")
def plan_after_transfer(harness_on_day_2, tmp_path_factory):
    harness = harness_on_day_2.copy_to(tmp_path_factory.mktemp("transfer"))
    harness.record_entry("count", "item units date expires", ("soup", 90, get_date(1), get_date(2)))
    harness.record_entry("transfer", "item units date to_store", ("soup", 40, get_date(1), "south"))
    harness.record_entry("waste", "item units date reason", ("soup", 7, get_date(1), "dropped"))
    return harness.run_plan()


def test_transfer_and_waste_change_units_on_hand(plan_after_transfer):
    on_hand = plan_after_transfer.orders.filter(item="soup")["on_hand"].to_list()
    assert on_hand == approx([43, 40], abs=1)


def test_transfer_keeps_expiry_date(plan_after_transfer):
    alerts = plan_after_transfer.attention.filter(code="expiring").select("store", "units")
    assert alerts.rows() == [("north", approx(23, abs=1)), ("south", approx(20, abs=1))]


@pytest.mark.parametrize("waste_day", [1, 2])
def test_waste_of_expired_units_is_not_subtracted_twice(harness, waste_day):
    batches = ("soup", 15, get_date(1), get_date(1)), ("soup", 20, get_date(1), get_date(5))
    harness.record_entry("count", "item units date expires", *batches)
    harness.record_entry("waste", "item units date", ("soup", 5, get_date(waste_day)))
    assert harness.get_order_value(harness.run_plan(), "on_hand") == approx(30, abs=1)


@settings(max_examples=3)
@given(st.permutations(range(4)), st.integers(0, 30))
def test_late_entries_give_same_plan_as_timely_ones(
    harness_on_day_2, tmp_path_factory, entry_order, units
):
    entries = [
        ("count", "item units date", ("soup", units + 9, get_date(2))),
        ("delivery", "item units delivery_date", ("soup", units, get_date(2))),
        ("transfer", "item units date to_store", ("soup", 4, get_date(2), "south")),
        ("waste", "item units date", ("soup", 3, get_date(2))),
    ]
    timely, late = (harness_on_day_2.copy_to(tmp_path_factory.mktemp("entry")) for _ in range(2))
    timely.run_plan()
    shutil.copy(timely.journal_path, late.journal_path)
    for entry in entries:
        timely.record_entry(*entry)
    timely.advance_day()
    late.advance_day()
    late.run_plan()
    for index in entry_order:
        late.record_entry(*entries[index])

    timely_plan, late_plan = timely.run_plan(), late.run_plan()
    assert timely_plan.orders.equals(late_plan.orders)
    assert timely_plan.count_list.equals(late_plan.count_list)


@pytest.fixture(scope="module")
def plan_after_missing_line(harness_on_day_2, tmp_path_factory):
    harness = harness_on_day_2.copy_to(tmp_path_factory.mktemp("missing_line"))
    harness.run_plan()
    harness.advance_day(soup=0)
    return harness.run_plan()


def test_missing_line_is_not_on_hand(plan_after_missing_line):
    assert PlanningHarness.get_order_value(plan_after_missing_line, "on_hand") == 0


def test_missing_line_is_first_in_count_list(plan_after_missing_line):
    assert plan_after_missing_line.count_list.filter(store="north")["item"][0] == "soup"


def test_missing_line_raises_alert(plan_after_missing_line):
    alerts = plan_after_missing_line.attention.filter(code="not_delivered")
    assert alerts["item"].to_list() == ["soup"]


def test_count_list_names_item_that_stops_selling_until_it_is_counted(harness):
    def get_first_reason():
        return harness.run_plan().count_list.filter(store="north")["why"].first()

    harness.record_entry("count", "item units date", ("soup", 90, get_date(2)))
    for _ in range(2):
        harness.run_plan()
        harness.advance_day(soup=0)
    assert get_first_reason() == NOT_SELLING_REASON

    harness.record_entry("count", "item units", ("soup", 85))
    harness.advance_day(soup=0)
    assert get_first_reason() != NOT_SELLING_REASON


def test_plan_warns_when_sales_contradict_its_orders(harness):
    for _ in range(4):
        harness.run_plan()
        harness.advance_day(soup=90, pie=90)
        orders = [(item, get_date(harness.day_offset), 5) for item in ("pie", "soup")]
        harness.record_entry("order", "item delivery_date units", *orders)
    assert "in north contradict" in harness.run_plan().warnings[-1]
