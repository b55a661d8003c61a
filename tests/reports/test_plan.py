"""The report of `plan` in a browser, compared with the exported files."""

import re

import polars as pl
import pytest
from support.factories import get_date, make_products, make_sales

import shelfcast
from shelfcast.reports import plan as plan_report
from shelfcast.reports import plan_sheets
from shelfcast.reports.rendering import format_short_date

ITEM_NAMES = {
    "007": "Crème brûlée",
    "old": "Old pie",
    **{f"k{index}": f"Kit {index}" for index in range(10)},
}
KITCHEN_BY_STORE = {"Leeds": "North", "York": "North", "Bath": "South"}
PHONE_WIDTH = 375


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """A plan with a lead time of two days, so tomorrow's delivery is recorded and packed today."""
    directory = tmp_path_factory.mktemp("plan")
    # "old" has stopped selling, and the stock of "k0" is uncertain enough to need a count.
    irregular_sales = {"old": [10] * 40 + [0] * 44, "k0": [6, 14, 10] * 28}
    sales, stock, deliveries = [], [], []
    for store in KITCHEN_BY_STORE:
        for item in ITEM_NAMES:
            sales.append(make_sales(irregular_sales.get(item, [10] * 84), item, store))
            stock.append((store, item, 55 if item == "old" else 13, get_date(0)))
            deliveries.append((store, item, get_date(0), 20 if item == "k0" else 0))
            deliveries.append((store, item, get_date(1), 0 if item in ("old", "k9") else 7))
    shelfcast.plan(
        pl.concat(sales),
        make_products(*ITEM_NAMES, shelf_life=2, name=list(ITEM_NAMES.values())),
        stock=pl.DataFrame(stock, ["store", "item", "units", "expires"], orient="row"),
        sent=pl.DataFrame(deliveries, ["store", "item", "delivery_date", "units"], orient="row"),
        locations=pl.DataFrame(list(KITCHEN_BY_STORE.items()), ["store", "kitchen"], orient="row"),
        kitchens=pl.DataFrame({"kitchen": ["North", "South"], "capacity": 500, "batch_size": 9}),
        lead_time=2,
        out=directory,
        quiet=True,
    )
    return directory


@pytest.fixture(scope="module")
def tables(output_directory):
    """The exported tables, by the stem of their file."""
    return {
        name: pl.read_csv(
            output_directory / f"{name}.csv",
            schema_overrides={"item": pl.String},
            try_parse_dates=True,
        )
        for name in ("orders", "pack_list", "cook_list", "count_list", "attention")
    }


@pytest.fixture
def page(output_directory, open_report):
    with open_report(output_directory / "report.html") as page:
        yield page


@pytest.fixture
def phone_page(output_directory, open_report):
    with open_report(output_directory / "report.html", PHONE_WIDTH) as page:
        yield page


def read_table_rows(page, selector):
    return page.locator(f"{selector} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def format_pack_rows(pack_list):
    rows = pack_list.select("name", "item", "units", "expires").rows()
    return [
        [name, item, f"{units:g}", format_short_date(expiry_date)]
        for name, item, units, expiry_date in rows
    ]


def test_report_totals_match_exported_lists(page, tables):
    pack_tile, order_tile, *_ = page.locator(".tile").all_inner_texts()
    assert re.match(r"210\s+units to cook and pack today for 3 stores, arriving Tue 3", pack_tile)
    assert order_tile.split()[0] == f"{tables['orders'].filter('firm')['units'].sum():g}"
    assert f"of {len(tables['pack_list'])}" in page.inner_text("#pack")
    assert "2 batches, 4 spare" in page.inner_text("#cook")


def test_alert_totals_match_exported_alerts(page, tables):
    alerts = tables["attention"].drop_nulls("money")
    expiry_alerts = alerts.filter(code="expiring")
    assert len(expiry_alerts) > 8
    expected_row = [
        "May expire unsold",
        f"{len(expiry_alerts)}",
        f"{expiry_alerts['units'].sum():.0f}",
        f"{expiry_alerts['money'].sum():,.2f}",
    ]
    assert expected_row in read_table_rows(page, "#attention")
    assert f"1 to 8 of {len(alerts)}" in page.inner_text("#alerts")


def test_constrained_lines_show_labels_instead_of_identifiers(page):
    page.select_option("#line-filter", "limited")
    assert read_table_rows(page, "#lines")[0][-1] == "Batches"
    assert not re.search(r"[a-z]_[a-z]", page.inner_text("main").split("What was read")[0])


def test_line_search_opens_matching_line(page):
    page.fill("#lines-find", "york creme")
    assert [row[:3] for row in read_table_rows(page, "#lines")] == [["Crème brûlée", "007", "York"]]
    expected_reason = "Of the 20 on hand or on their way, about 3 will expire tonight."
    assert expected_reason in page.inner_text("#detail")


def test_alert_click_opens_its_line(page):
    page.fill("#lines-find", "york creme")
    page.fill("#alerts-find", "leeds old")
    page.click("#alerts tbody tr")
    assert page.inner_text("#line-title").startswith("Old pie in Leeds: send 0")
    expected_reason = "it has stopped selling. Of the 55 on hand, about 55 will expire tonight."
    assert expected_reason in page.inner_text("#detail")


def test_back_restores_search_and_full_plan(page):
    page.fill("#lines-find", "york creme")
    page.fill("#alerts-find", "leeds old")
    page.click("#alerts tbody tr")
    page.select_option("#sheet", "store:Bath")
    assert {row[2] for row in read_table_rows(page, "#lines")} == {"Bath"}
    page.go_back()
    page.go_back()
    assert page.input_value("#sheet") == ""
    assert page.input_value("#lines-find") == "york creme"
    assert len(read_table_rows(page, "#lines")) == 1
    assert page.is_visible("#attention")


def test_line_detail_opens_within_phone_viewport(phone_page):
    line = phone_page.locator("#lines tbody tr").nth(1)
    line.click()
    assert 0 <= phone_page.locator("#line-title").bounding_box()["y"] < 900
    quantity_box = line.locator("[data-label=Send]").bounding_box()
    assert quantity_box["x"] + quantity_box["width"] <= PHONE_WIDTH
    assert phone_page.evaluate("getElement('line-chart').layout.dragmode") is False


def test_sheets_fit_phone_width(phone_page):
    for sheet_id in ("", "store:York", "kitchen:North"):
        phone_page.select_option("#sheet", sheet_id)
        assert phone_page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH


def test_store_sheet_prints_only_its_store(page, tables):
    page.fill("#lines-find", "creme")
    page.select_option("#sheet", "store:York")
    page.emulate_media(media="print")
    expected_pack_rows = format_pack_rows(tables["pack_list"].filter(store="York"))
    assert read_table_rows(page, "#location-sheet .deliveries") == expected_pack_rows
    assert not re.search("Leeds|Bath|North|South", page.inner_text("body"))

    expected_items = tables["count_list"].filter(store="York")["item"].to_list()
    count_rows = read_table_rows(page, "#location-sheet .list:has-text('Shelves to count in York')")
    assert expected_items
    assert [row[1] for row in count_rows] == expected_items

    expected_texts = tables["attention"].filter(store="York")["text"].to_list()
    alert_rows = read_table_rows(page, "#location-sheet .list:has-text('Needs attention')")
    assert [row[3] for row in alert_rows] == expected_texts


def test_kitchen_sheet_prints_only_its_kitchen(page, tables):
    page.emulate_media(media="print")
    page.evaluate("urlState.set({sheet: 'kitchen:North'})")
    expected_pack_rows = format_pack_rows(tables["pack_list"].filter(kitchen="North"))
    assert read_table_rows(page, "#location-sheet .deliveries") == expected_pack_rows
    assert not re.search("Bath|South", page.inner_text("body"))

    cook_list = tables["cook_list"].filter(kitchen="North", cook_date=get_date(0))
    expected_cook_rows = [
        [recipe, *(f"{quantity:g}" for quantity in quantities)]
        for recipe, *quantities in cook_list.select("recipe", "units", "batches", "spare").rows()
    ]
    assert (
        read_table_rows(page, "#location-sheet .list:has-text('Cook on Mon')") == expected_cook_rows
    )
    header_count = page.locator("#location-sheet .running-header:visible").count()
    assert page.locator("#location-sheet table").count() == header_count


def test_report_states_which_lists_are_truncated(open_report, tmp_path, monkeypatch):
    monkeypatch.setattr(plan_report, "MAX_PLAN_REPORT_LINES", 2)
    monkeypatch.setattr(plan_sheets, "MAX_PLAN_SHEET_ROWS", 1)
    sales = pl.concat(make_sales([9] * 84, item, store) for item in "ab" for store in "xy")
    shelfcast.plan(sales, make_products(*"ab", shelf_life=1), out=tmp_path, quiet=True)
    with open_report(tmp_path / "report.html") as page:
        text = page.inner_text("body")
        assert "2 of 4; orders.csv has" in text
        assert "2 of 4; pack_list.csv has" in text
        assert "1 of 2; cook_list.csv has" in text
        assert "has no sheet for 1 of the stores" in text
        page.select_option("#sheet", "kitchen:kitchen")
        assert "leaves out 1 of its stores" in page.inner_text("#location-sheet")


def test_single_series_has_store_sheet(open_report, tmp_path):
    sales = make_sales([10] * 84).drop("store", "item")
    shelfcast.plan(sales, make_products(shelf_life=1), out=tmp_path, quiet=True)
    with open_report(tmp_path / "report.html") as page:
        page.select_option("#sheet", label="The store")
        rows = read_table_rows(page, "#location-sheet .deliveries")
        assert [row[-2:] for row in rows] == [["10", "Tue 3 Jun"]]
