"""The order cut-off: automatic approval, and which entries change the orders around it."""

import pytest
from support.factories import get_date
from support.web_harness import post_entry

pytestmark = pytest.mark.usefixtures("disabled_reports")


@pytest.fixture
def overstocked_harness(harness):
    """`harness` a minute before the cut-off of day 1, after a count that makes orders needless."""
    harness.write_daily_sales(0)
    harness.run_scheduler_until_idle(1, "05:00")
    post_entry(harness.create_client(), "count", store="north", item="soup", units=60, when="after")
    harness.run_scheduler_until_idle(1, "08:59")
    return harness


def test_count_before_cut_off_changes_orders(overstocked_harness):
    assert overstocked_harness.sum_list_units("orders") == 0


def test_cut_off_approves_unapproved_plan(overstocked_harness):
    harness = overstocked_harness
    assert harness.list_journal_entries("approval").is_empty()

    harness.start().run_scheduler_until_idle(1, "09:00")
    approvals = harness.list_journal_entries("approval").select("author", "morning")
    assert approvals.rows() == [("the cut-off", get_date(1))]


def test_only_overrides_change_orders_after_cut_off(overstocked_harness):
    harness = overstocked_harness
    harness.start().run_scheduler_until_idle(1, "09:00")
    client = harness.create_client()
    post_entry(client, "count", store="north", item="soup", units=0, when="after")
    post_entry(client, "order", store="north", item="pie", delivery_date=str(get_date(2)), units=7)
    harness.run_scheduler_until_idle(1, "10:00")
    assert harness.sum_list_units("orders") == 0
    assert harness.sum_list_units("pack_list", item="pie") == 7
    assert "Changed since approval" in client.get("/kitchen?kitchen=upper").text
