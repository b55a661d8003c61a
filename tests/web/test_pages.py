"""Rendering of the HTML pages, without a browser."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from support.factories import get_date
from support.public_surface import list_routes
from support.web_harness import SOUP_LINE, post_entry

pytestmark = pytest.mark.usefixtures("disabled_worker")


def test_templates_refer_only_to_existing_endpoints(harness):
    paths = Path(harness.app.root_path, "templates").rglob("*.html")
    endpoints = {
        name for path in paths for name in re.findall(r"url_for\(.([\w.]+)", path.read_text())
    }
    assert endpoints and endpoints <= set(harness.app.view_functions)


def test_kitchen_page_merges_recalled_lines_by_day(harness):
    (harness.directory / "plan/pack_list.csv").write_text(
        harness.read_exported_list("pack_list").with_columns(kitchen=pl.lit("upper")).write_csv()
    )
    client = harness.create_client()
    client.post("/api/v1/approval", json={"morning": str(get_date(0))})
    post_entry(client, "stop", item="pie", first_day=str(get_date(1)))
    post_entry(client, "order", **SOUP_LINE, units=8)
    table_html = (
        client.get("/kitchen?kitchen=upper").text.split('id="changes"')[1].split("</table>")[0]
    )
    old_units = harness.read_exported_list("pack_list").filter(item="pie")["units"].sum()
    cells = re.findall(r'data-label="(?:Store|Was|Now)">(.*?)<', table_html)
    assert cells == ["north", "10", "8", "2 stores", f"{old_units:g}", "0"]


def test_app_serves_every_released_route(empty_harness):
    surface_path = Path(__file__).parents[1] / "stored/0.3/public_surface.json"
    released_routes = json.loads(surface_path.read_text())["routes"]
    assert set(released_routes) <= set(list_routes(empty_harness.start().app))
