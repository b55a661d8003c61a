"""The interactive table, the charts and the macros that all reports share, in a browser."""

import pytest
from jinja2 import DictLoader

from shelfcast.reports.rendering import get_jinja_environment, read_shared_scripts, read_stylesheet

MARKUP = "<img src=x onerror=alert(1)>"
PHONE_VIEWPORT = {"width": 375, "height": 667}
TEMPLATE_SOURCE = """{% import "components.html" as components %}
<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>{{ stylesheet | safe }}</style>
<main><section>
<div class="controls">
{{ components.render_select("filter", "Show", ["all", ("even", "Even stores")]) }}</div>
<div id="list"></div><div style="height: 1500px"></div>
<div id="detail"><h3 id="name"></h3><div id="plot" class="chart"></div></div>
<div style="height: 1500px"></div>
<div id="static-table">
{{ components.render_table([("name", "Item"), ("units", "Units", "number")],
  rows, total_row_count=9) }}</div>
</section></main>
{% for script in scripts %}<script>{{ script | safe }}</script>{% endfor %}
<script>
const rows = createRange(1200).map((index) => ({
  index,
  store: `Store ${index}`,
  code: `0${index}x`,
  name: ["Crème brûlée", "Smørrebrød", {{ rows[0].name | tojson }}][index] ?? "Soup",
}));
const numericColumns = createRange(6)
  .map((index) => ["index", `Figure ${index}`, formatPreciseNumber]);
const table = new DataTable("list", [["store", "Store"], ["name", "Item"], ...numericColumns], {
  pageSize: 5,
  search: true,
  extraSearchKeys: ["code"],
  totalRowCount: 2000,
  fileName: "all.csv",
  detailId: "detail",
  onSelect(row) {
    getElement("name").textContent = row.store;
    drawChart("plot", [{ y: [1, 3, 2] }]);
  },
});
watchControls(["filter"], (filterName) =>
  table.setRows(rows.filter((row) => filterName === "all" || row.index % 2 === 0)));
</script>"""


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    environment = get_jinja_environment(DictLoader({"test.html": TEMPLATE_SOURCE}))
    html = environment.get_template("test.html").render(
        stylesheet=read_stylesheet(),
        scripts=read_shared_scripts(),
        rows=[{"name": MARKUP, "units": 1234.4}],
    )
    path = tmp_path_factory.mktemp("components") / "page.html"
    path.write_text(html, "utf-8")
    return path


@pytest.fixture
def page(page_path, open_report):
    with open_report(page_path) as page:
        yield page


@pytest.fixture
def phone_page(page_path, browser):
    with browser.new_context(viewport=PHONE_VIEWPORT, has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.goto(page_path.as_uri())
        yield page


def list_visible_stores(page):
    return page.locator("#list tbody td:first-child").all_text_contents()


def simulate_swipe(page):
    session = page.context.new_cdp_session(page)
    for step, event_type in enumerate(["touchStart", *["touchMove"] * 4]):
        points = [{"x": 150 + 10 * step, "y": 600 - 30 * step}]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_table_search_selects_first_match_with_one_history_entry(page):
    store_by_query = {"creme BRULEE": 0, "smorre": 1, "store 1199": 1199, "077x": 77}
    for query, store in store_by_query.items():
        page.fill("#list-find", query)
        assert list_visible_stores(page)[0] == page.inner_text("#name") == f"Store {store}"
    page.go_back()
    assert page.input_value("#list-find") == ""
    assert len(list_visible_stores(page)) == 5


def test_table_state_survives_back_and_reload(page):
    page.select_option("#filter", "even")
    page.click("#list >> text=Next")
    page.click("#list >> text=Store 12")
    page.click("#list th >> text=Figure 0")
    assert list_visible_stores(page)[0] == "Store 1198"
    page.go_back()
    page.reload()
    assert page.input_value("#filter") == "even"
    assert list_visible_stores(page)[0] == "Store 10"
    assert page.inner_text("#name") == "Store 12"


def test_table_prints_all_rows_as_text(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(list_visible_stores(page)) == 1200
    assert page.locator("main img").count() == 0
    assert "holds 1,200 of 2,000; all.csv has them all" in page.inner_text("#list .notice")


def test_table_prints_its_search_query(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.fill("#list-find", "creme")
    page.emulate_media(media="print")
    assert "1 of 1,200 match “creme”" in page.inner_text("#list")


def test_static_table_formats_its_rows(page):
    text = page.inner_text("#static-table")
    assert MARKUP in text
    assert "1,234" in text
    assert "holds 1 of 9" in text


def test_table_fits_phone_viewport(phone_page):
    right_edges = phone_page.locator("td").evaluate_all(
        "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    )
    assert max(right_edges) <= PHONE_VIEWPORT["width"]


def test_table_tap_scrolls_detail_into_view(phone_page):
    phone_page.tap("#list >> text=Store 1")
    box = phone_page.locator("#detail").bounding_box()
    assert box["y"] >= 0
    assert box["y"] + box["height"] <= PHONE_VIEWPORT["height"] + 1


def test_chart_swipe_scrolls_page_without_zooming(phone_page):
    phone_page.tap("#list >> text=Store 1")
    ranges_expression = (
        "[getElement('plot').layout.xaxis.range, getElement('plot').layout.yaxis.range]"
    )
    expected_ranges = phone_page.evaluate(ranges_expression)
    initial_offset = phone_page.evaluate("scrollY")
    simulate_swipe(phone_page)
    phone_page.wait_for_function(f"scrollY > {initial_offset}")
    assert phone_page.evaluate(ranges_expression) == expected_ranges
