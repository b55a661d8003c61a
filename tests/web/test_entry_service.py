"""Retries of entries, and concurrent edits of an order line."""

import html
import re

import pytest
from support.factories import get_date
from support.web_harness import (
    SOUP_LINE,
    post_entry,
)

from shelfcast.web.request_helpers import encode_units_field_name
from shelfcast.web.users import (
    ROLE_PLANNER,
)

pytestmark = pytest.mark.usefixtures("disabled_worker")


def test_retried_order_is_recorded_once(harness):
    client = harness.create_client()
    assert post_entry(client, "order", **SOUP_LINE, units=7, seen=0, id="a").json["added"] == 1
    assert post_entry(client, "order", **SOUP_LINE, units=7, seen=0, id="a").json["added"] == 0


def test_stale_order_is_kept_as_edit_conflict(multi_user_harness):
    first_client, second_client = map(
        multi_user_harness.create_client, (ROLE_PLANNER, ROLE_PLANNER)
    )
    post_entry(first_client, "order", **SOUP_LINE, units=7, seen=0, id="a")
    response = post_entry(second_client, "order", **SOUP_LINE, units=3, seen=0, id="b")
    assert (response.status_code, response.json["code"]) == (409, "edit_conflict")
    assert "planner set 7" in response.json["error"]

    client = multi_user_harness.start().create_client(ROLE_PLANNER)
    assert "Two people changed" in client.get("/today").text
    assert "wanted 3" in client.get("/line?store=north&item=soup").text
    assert client.get("/api/v1/line?store=north&item=soup").json["clashes"][0]["units"] == 3
    assert multi_user_harness.read_journal_lines("order", "units") == [(7,)]


def test_delivery_form_records_two_dates_of_one_item_once(harness):
    field_names = (
        encode_units_field_name(store="north", item="pie", delivery_date=get_date(day_offset))
        for day_offset in (1, 2)
    )
    form = dict.fromkeys(field_names, 5) | {"id": "once"}
    for _ in range(2):
        harness.create_client().post("/enter/delivery", data=form)
    assert harness.read_journal_lines("delivery", "day", "units") == [
        (get_date(1), 5),
        (get_date(2), 5),
    ]


def test_markdown_form_is_idempotent_until_store_undoes_it(harness):
    client = harness.create_client()

    def load_form():
        field_name = re.search(r'name="(units:[^"]*cut[^"]*)"', client.get("/store").text)[1]
        return {html.unescape(field_name): 4, "store": "north"}

    def undo_entry(response):
        assert client.post("/api/v1/undo", json={"entry": response.json["entry"]}).json["added"]

    first_form = load_form()
    undo_entry(post_entry(client, "waste", store="south", item="pie", units=1))
    responses = [
        client.post("/enter/markdown?queued", data=form) for form in (load_form(), first_form)
    ]
    assert harness.read_journal_lines("markdown", "units") == [(4,)]
    undo_entry(responses[0])
    client.post("/enter/markdown", data=load_form())
    assert harness.read_journal_lines("markdown", "units") == [(4,)]
