"""Entries, commands and crashes while the app is running."""

import json
import re
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from support.factories import get_date
from support.planning_harness import make_table
from support.web_harness import SOUP_LINE, post_approval, post_entry

import shelfcast
from shelfcast.pipeline.commands import plan as plan_pipeline

pytestmark = pytest.mark.usefixtures("disabled_reports")


def test_entries_and_approval_during_refresh_are_kept(harness, monkeypatch):
    run_started, run_released, save_plan = Event(), Event(), plan_pipeline.save_plan

    def save_plan_when_released(*arguments):
        run_started.set()
        run_released.wait()
        return save_plan(*arguments)

    def post_count(request_index):
        units = request_index % 6  # Each count is sent twice, with the same ID.
        row = {"store": "south", "item": "pie", "units": units, "id": f"n{units}"}
        return post_entry(harness.create_client(), "count", **row).status_code

    monkeypatch.setattr(plan_pipeline, "save_plan", save_plan_when_released)
    client = harness.create_client()
    post_entry(client, "order", **SOUP_LINE, units=7)
    run_started.wait()
    try:
        with ThreadPoolExecutor(8) as executor:
            assert set(executor.map(post_count, range(12))) == {200}
        assert client.get("/api/v1/lists/pack_list.csv").status_code == 503
        assert post_approval(client, 0).json["added"] == 1
    finally:
        run_released.set()
    harness.run_scheduler_until_idle()
    counts = harness.read_journal_lines("count", "units", "id")[-6:]
    assert sorted(counts) == [(units, f"n{units}") for units in range(6)]
    assert harness.sum_list_units("pack_list") == 7
    assert client.get("/api/v1/lists/pack_list.csv").status_code == 200


def test_record_command_updates_running_app(harness):
    order = make_table("store item delivery_date units", ("north", "soup", get_date(1), 3))
    shelfcast.record("order", order, journal=harness.directory / "plan/journal.db", quiet=True)
    response = harness.create_client().get("/api/v1/line?store=north&item=soup")
    assert response.json["lines"][0]["units"] == 3
    harness.run_scheduler_until_idle()
    assert harness.sum_list_units("pack_list") == 3


def test_plan_command_on_previous_evening_keeps_business_date(harness):
    client = harness.create_client()
    harness.write_daily_sales(0)
    harness.set_clock(0, "22:00")
    shelfcast.plan(settings=harness.directory / "chain.toml")
    post_entry(client, "waste", store="north", item="pie", units=1)
    assert harness.read_journal_lines("waste", "day") == [(get_date(0),)]
    assert "Plan for Tuesday 3 June" in client.get("/today").text


def test_confirmed_entry_survives_server_kill(harness):
    arguments = "serve", harness.directory, "--port", "0", "--plan-at", "none"
    with subprocess.Popen(
        [sys.executable, "-m", "shelfcast", *arguments], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            base_url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            body = json.dumps({"rows": [SOUP_LINE | {"units": 6}]}).encode()
            urllib.request.urlopen(f"{base_url}/api/v1/entries/order", body).close()
        finally:
            server.kill()
        server.stderr.read()  # This returns only once the worker has exited too.
    harness.start().run_scheduler_until_idle()
    assert harness.sum_list_units("pack_list") == 6
