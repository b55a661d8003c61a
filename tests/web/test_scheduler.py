"""The daily plan and automatic list refreshes."""

from datetime import UTC, date, datetime, timedelta

import pytest
from support.factories import get_date
from support.web_harness import post_entry

import shelfcast
from shelfcast.web import scheduler, worker_tasks

pytestmark = pytest.mark.usefixtures("disabled_reports")


def test_scheduler_plans_at_plan_time_in_chain_time_zone(harness):
    harness.write_daily_sales(0)
    harness.run_scheduler_until_idle(1, "04:59")  # This is already past 05:00 in UTC.
    assert harness.list_planning_dates() == [get_date(0)]
    harness.run_scheduler_until_idle(1, "05:00")
    assert harness.list_planning_dates() == [get_date(0), get_date(1)]


@pytest.mark.parametrize(
    ("today", "plan_at", "expected_utc_time"),
    [
        (date(2026, 3, 8), "02:30", "08:30"),  # This local time is skipped.
        (date(2026, 3, 8), "05:00", "10:00"),
        (date(2025, 11, 2), "01:30", "06:30"),  # This local time occurs twice.
        (date(2025, 11, 2), "05:00", "11:00"),
    ],
)
def test_scheduler_plans_once_at_daylight_saving_transition(
    harness, monkeypatch, today, plan_at, expected_utc_time
):
    plan_starts = []

    def record_plan_start(arguments, progress):
        plan_starts.append((arguments["today"], f"{harness.now:%H:%M}"))

    harness.append_serve_setting(f'plan_at = "{plan_at}"')
    monkeypatch.setattr(worker_tasks, "run_plan_task", record_plan_start)
    monkeypatch.setattr(worker_tasks, "load_evaluation_kernels", lambda _: None)
    monkeypatch.setattr(worker_tasks, "run_diagnostics_task", lambda _, progress: None)
    monkeypatch.setattr(scheduler, "PLAN_RETRY_WINDOW", timedelta(0))
    local_midnight = datetime.combine(today, datetime.min.time(), UTC) + timedelta(hours=6)
    for half_hours in range(14):
        harness.now = local_midnight + timedelta(minutes=30 * half_hours)
        harness.run_scheduler_until_idle()
    assert plan_starts == [(today, expected_utc_time)]


def test_invalid_settings_fail_plan_but_not_store_entries(harness):
    harness.append_serve_setting("[")
    harness.run_scheduler_until_idle(1, "05:00")
    assert "not valid TOML" in harness.create_client().get("/today").text
    assert (
        post_entry(harness.create_client(), "waste", store="north", item="pie", units=1).json[
            "added"
        ]
        == 1
    )


def test_business_date_follows_sales_of_old_export(harness):
    (harness.directory / "plan/journal.db").unlink()
    harness.set_clock(300, "06:00")
    harness.create_client().post("/plan")
    harness.run_scheduler_until_idle(301, "06:00")
    status = harness.create_client().get("/api/v1/status").json
    assert (status["today"], status["failure"]) == (str(get_date(0)), None)


def test_scheduler_rewrites_lists_after_crashed_run(harness, monkeypatch):
    harness.write_daily_sales(0)
    harness.set_clock(1, "07:00")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("shelfcast.pipeline.plan_storage.write_files", lambda *_: 1 / 0)
        shelfcast.plan(settings=harness.directory / "chain.toml")
    assert harness.create_client().get("/api/v1/lists/cook_list").status_code == 503
    harness.run_scheduler_until_idle()
    assert harness.read_exported_list("pack_list")["delivery_date"].unique().to_list() == [
        get_date(2)
    ]
