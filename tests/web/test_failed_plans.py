"""The app while its plans fail: provisional orders, entries and retries."""

import pytest
from support.factories import get_date
from support.web_harness import post_entry

pytestmark = pytest.mark.usefixtures("disabled_reports")


def test_failed_plan_offers_provisional_lines(harness, invalid_sales_path):
    harness.run_scheduler_until_idle(1, "05:00")
    client = harness.create_client()
    assert "The last run failed" in client.get("/today").text
    rows = client.get("/api/v1/provisional").json["rows"]
    offered_lines = {(row["delivery_date"], row["units"], row["provisional"]) for row in rows}
    assert (len(rows), offered_lines) == (4, {(str(get_date(2)), 10, True)})
    assert client.post("/api/v1/provisional", json={"day": str(get_date(1))}).json["added"] == 4
    assert client.post("/provisional", data={"day": get_date(1)}).status_code == 303
    assert len(harness.read_journal_lines("order", "units")) == 4
    assert ">ordered<" in client.get("/kitchen").text


def test_entries_keep_their_dates_while_plans_fail(harness, invalid_sales_path):
    harness.run_scheduler_until_idle(1, "05:00")
    harness.set_clock(20, "12:00")
    post_entry(harness.create_client(), "waste", store="north", item="pie", units=1)
    assert harness.read_journal_lines("waste", "day") == [(get_date(20),)]


def test_failed_plan_is_retried_when_inputs_change(harness, invalid_sales_path):
    harness.run_scheduler_until_idle(1, "05:00")
    invalid_sales_path.unlink()
    harness.write_daily_sales(0)
    harness.run_scheduler_until_idle(1, "13:00")
    assert harness.list_planning_dates() == [get_date(0), get_date(1)]
    assert "The last run failed" not in harness.create_client().get("/today").text
