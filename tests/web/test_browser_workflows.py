"""Each role's workflow in Chromium, across a restart. The pages, files and journal must agree.

The pages' timers are paused unless a test advances them, so that no page reloads during a click.
"""

import io
import json
import re

import polars as pl
import pytest
from playwright.sync_api import expect
from support.factories import get_date
from support.web_harness import (
    PASSWORD,
    PIE_DISPLAY_NAME,
    SOUP_DISPLAY_NAME,
    make_constant_sales,
)

import shelfcast

expect.set_options(timeout=60_000)
PHONE_WIDTH, TABLET_WIDTH, DESKTOP_WIDTH = 360, 800, 1280
# Lists low WCAG 2 contrast, unlabeled fields, horizontal overflow and small touch targets.
ACCESSIBILITY_CHECK_SCRIPT = """(minTargetHeight) => {
  const parseColour = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const computeLuminance = (colour) => parseColour(colour).slice(0, 3)
    .map((channel) => channel / 255)
    .map((channel) => channel <= 0.04045 ? channel / 12.92
      : ((channel + 0.055) / 1.055) ** 2.4)
    .reduce((sum, channel, index) => sum + channel * [0.2126, 0.7152, 0.0722][index], 0);
  const getBackground = (node) => {
    const colour = node ? getComputedStyle(node).backgroundColor : "255 255 255";
    return parseColour(colour)[3] === 0 ? getBackground(node.parentElement) : colour;
  };
  const computeContrast = (...colours) => {
    const [dark, light] = colours.map(computeLuminance).sort((a, b) => a - b);
    return (light + 0.05) / (dark + 0.05);
  };
  const violations = document.documentElement.scrollWidth > innerWidth ? ["too wide"] : [];
  for (const node of document.body.querySelectorAll("*")) {
    if (!node.checkVisibility()) continue;
    const style = getComputedStyle(node), snippet = node.outerHTML.slice(0, 90);
    const isField = node.matches("input:not([type=radio], [type=checkbox]), select");
    const hasText = [...node.childNodes]
      .some((child) => child.nodeType === 3 && child.data.trim());
    const textColour = node.matches("text") ? style.fill : style.color;
    if ((hasText || isField) && computeContrast(textColour, getBackground(node)) < 4.5)
      violations.push(`text contrast: ${snippet}`);
    if (isField && computeContrast(style.borderTopColor, getBackground(node)) < 3)
      violations.push(`border contrast: ${snippet}`);
    if (isField && !node.labels.length && !node.ariaLabel) violations.push(`no name: ${snippet}`);
    const isTarget = isField || node.matches("button, .button, .tabs a, .radio-group label");
    if (isTarget && node.offsetHeight < minTargetHeight)
      violations.push(`small: ${snippet}`);
  }
  return violations;
}"""


@pytest.fixture
def open_page(browser, empty_harness):
    """Open the app in a new browser context. A script error or an injected script fails a test."""
    contexts, errors = [], []

    def create_page(name=None, width=DESKTOP_WIDTH):
        size, base_url = {"width": width, "height": 800}, f"http://127.0.0.1:{empty_harness.port}"
        contexts.append(context := browser.new_context(base_url=base_url, viewport=size))
        context.set_default_timeout(60_000)
        context.clock.install(time=0)
        context.clock.pause_at(3600)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console",
            lambda message: "Security Policy" in message.text and errors.append(message.text),
        )
        page.on("dialog", lambda dialog: dialog.type == "alert" and errors.append(dialog.message))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/")
        if name:
            assert_accessible(page)
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            submit_form(page, "Sign in")
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert not errors


def assert_accessible(page):
    assert (
        page.evaluate(
            ACCESSIBILITY_CHECK_SCRIPT, 44 if page.viewport_size["width"] == PHONE_WIDTH else 24
        )
        == []
    )
    assert not page.locator("img").count()


def submit_form(page, name, container=None):
    with page.expect_navigation():
        (container or page).get_by_role("button", name=name, exact=True).first.click()


def click_link(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).first.click()


def assert_text_shown(page, text, selector="body"):
    expect(page.locator(selector)).to_contain_text(text, use_inner_text=True)


def download_csv(page, name):
    with page.expect_download() as download_info:
        page.get_by_role("link", name=name, exact=True).click()
    return pl.read_csv(io.BytesIO(download_info.value.path().read_bytes()), try_parse_dates=True)


def advance_to_day(harness, day_offset, restart=False):
    harness.write_daily_sales(day_offset - 1)
    if restart:
        harness.start(use_http_server=True)
    harness.run_scheduler_until_idle(day_offset, "05:00")


def test_setup_workflow_leads_from_empty_directory_to_plan_and_replay(empty_harness, open_page):
    def upload_sales(rows, name):
        content = rows.with_columns(price=pl.lit("2,50")).write_csv(separator=";").encode()
        page.goto("/setup/sales")
        page.set_input_files("[type=file]", {"name": name, "mimeType": "", "buffer": content})
        submit_form(page, "Upload")
        empty_harness.wait_until_idle()
        page.reload()

    empty_harness.start(use_http_server=True)
    page = open_page()
    assert_accessible(page)
    upload_sales(make_constant_sales(28, 0).rename({"units": "Stück"}), "Kasse.csv")
    assert_text_shown(page, "Kasse.csv is not in use")
    assert_accessible(page)
    page.get_by_label("Quantity column").fill("Stück")
    submit_form(page, "Read them again")
    empty_harness.wait_until_idle()
    page.reload()
    assert_text_shown(page, "1,120 units of 2 items")
    assert_accessible(page)

    click_link(page, "That is right: on to the products")
    page.get_by_label("Shelf life, row 2").fill("-1")
    page.get_by_label("the shelf life is").fill("3")
    page.get_by_label("the cost is").fill("40")
    page.get_by_role("button", name="Save the products").click()
    assert_text_shown(page, "row 2, column shelf_life", "[role=alert]")
    assert_accessible(page)
    page.get_by_label("Shelf life, row 2").fill("2")
    submit_form(page, "Save the products")
    products = pl.read_csv(empty_harness.directory / "products.csv")
    assert products.rows() == [("pie", 2, 2.5, 1), ("soup", 3, 2.5, 1)]

    click_link(page, "Set delivery days")
    page.get_by_label("Sunday").uncheck()
    page.get_by_label("Time zone").select_option("America/Chicago")
    assert_accessible(page)
    submit_form(page, "Save")
    submit_form(page, "Make the plan")
    empty_harness.wait_until_idle()
    page.reload()
    assert_text_shown(page, "Plan for Monday 2 June 2025")
    command_orders = shelfcast.order(settings=empty_harness.directory / "chain.toml", quiet=True)
    assert download_csv(page, "Pack list")["units"].sum() == command_orders["units"].sum() > 0
    replay = page.get_by_role("link", name="See what such plans would have saved")
    assert "These orders would have served" in page.request.get(replay.get_attribute("href")).text()

    empty_harness.start(use_http_server=True).set_clock(1, "04:00")
    upload_sales(make_constant_sales(7, 1).rename({"units": "Stück"}), "Kasse.csv")
    assert_text_shown(page, "1,160 units of 2 items")
    click_link(page, "People")
    page.get_by_label("Name").fill("Ana")
    page.get_by_label("Password").fill(PASSWORD)
    submit_form(page, "Save")
    assert_accessible(page)
    click_link(page, "Today")
    assert_text_shown(page, "Plan for Tuesday 3 June 2025")
    assert empty_harness.create_client().get("/api/v1/status").status_code == 401


def test_planner_workflow_keeps_pages_lists_and_journal_consistent(
    harness, open_page, disabled_reports
):
    harness.start(use_http_server=True).create_users("planner")
    harness.pause_plan_queue()
    harness.run_scheduler_until_idle()
    page = open_page("planner")
    assert_text_shown(page, "Needs attention")
    assert_accessible(page)

    click_link(page, "Orders")
    page.keyboard.press("/")
    page.keyboard.type("creme nor")
    page.clock.run_for(200)
    assert_text_shown(page, "1 line, of 10 units", "#results")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("4")
    assert_text_shown(page, re.compile(r"−[\d.]+ in money"), "td.row-status")
    assert_text_shown(page, "100%", "[data-metric=stockout_risk]")
    assert harness.read_journal_lines("order", "units") == []
    page.keyboard.press("Enter")
    assert_text_shown(page, "Saved", "td.row-status")
    assert_text_shown(page, "1 line, of 4 units", "#results")
    assert_accessible(page)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("input.units")).to_have_value("10")
    assert_text_shown(page, "Undone", "td.row-status")

    concurrent_order = {
        "store": "north",
        "item": "soup",
        "delivery_date": str(get_date(1)),
        "units": 8,
    }
    harness.create_client("planner").post(
        "/api/v1/entries/order", json={"rows": [concurrent_order]}
    )
    page.locator("input.units").fill("6")
    page.keyboard.press("Enter")
    assert_text_shown(page, "planner set 8", "td.row-status")
    page.get_by_role("button", name="Use my 6").click()
    assert_text_shown(page, "Saved", "td.row-status")
    harness.run_scheduler_until_idle()
    assert (harness.read_journal_lines("order", "units"), harness.sum_list_units("orders")) == (
        [(8,), (6,)],
        6,
    )
    click_link(page, SOUP_DISPLAY_NAME)
    assert_text_shown(page, "Order (10 suggested)")
    expect(page.locator("svg .sales-bar")).to_have_count(42)
    assert_accessible(page)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("creme nor")
    assert_text_shown(page, "1 line, of 6 units", "#results")
    click_link(page, "Today")
    submit_form(page, "Approve the day")
    assert_text_shown(page, "Approved by planner")

    advance_to_day(harness, 1, restart=True)
    page.goto("/events")
    baseline_demand = harness.read_exported_list("forecast").filter(date=get_date(3))["mean"].sum()
    page.locator("#scale [name=store]").select_option("south")
    page.locator("#scale [name=from]").fill(str(get_date(3)))
    page.get_by_label("Change in demand").fill("50")
    submit_form(page, "Scale the forecast")
    early_approval = harness.create_client("planner").post(
        "/api/v1/approval", json={"morning": str(get_date(1))}
    )
    assert early_approval.status_code == 409  # It would exclude the event from today's orders.
    harness.run_scheduler_until_idle()
    assert harness.read_exported_list("forecast").filter(date=get_date(3))[
        "mean"
    ].sum() == pytest.approx(baseline_demand + 10, 0.02)
    assert_accessible(page)
    submit_form(page, "Undo")
    assert pl.read_csv(harness.directory / "events.csv").is_empty()
    page.locator("#recall [name=item]").select_option("pie")
    submit_form(page, "Stop the item")
    assert_text_shown(page, f"{PIE_DISPLAY_NAME} is stopped")
    click_link(page, "Closures")
    page.get_by_label("Date, new row").first.fill(str(get_date(3)))
    page.get_by_label("Store, new row").first.fill("south")
    page.get_by_label("Closed, new row").first.fill("yes")
    submit_form(page, "Save the closures")
    click_link(page, "Promotions")
    for label, text in {
        "Item": "soup",
        "From": get_date(5),
        "To": get_date(6),
        "Promotion": 1,
    }.items():
        page.get_by_label(f"{label}, new row").first.fill(str(text))
    submit_form(page, "Save the promotions")
    assert_accessible(page)
    assert "# Kept by the app." in (harness.directory / "chain.toml").read_text()

    advance_to_day(harness, 2)
    page.set_viewport_size({"width": PHONE_WIDTH, "height": 800})
    for url in ("/today", "/line?store=north&item=soup", "/setup/tables/menu", "/orders"):
        page.goto(url)
        assert_accessible(page)
    assert download_csv(page, "Download").equals(harness.read_exported_list("orders"))
    assert harness.read_exported_list("pack_list").select("store", "item").rows() == [
        ("north", "soup")
    ]
    assert_text_shown(page, f"1 line, of {harness.sum_list_units('pack_list'):g} units", "#results")


def test_kitchen_and_store_workflow_reaches_manager_review(harness, open_page):
    def save_entry(page, name, entry_count):
        page.get_by_role("button", name=name).click()
        expect(page.locator("#entered .entry")).to_have_count(entry_count)
        page.clock.run_for(800)

    def log_waste(units):
        store.locator("#waste select[name=item]").select_option("soup")
        store.get_by_label("Units thrown away").fill(str(units))
        store.get_by_role("button", name="Log the waste").click()
        store.clock.run_for(800)

    harness.start(use_http_server=True).create_users()
    planner = harness.create_client("planner")
    kitchen, store = open_page("kitchen", TABLET_WIDTH), open_page("store", PHONE_WIDTH)
    assert_text_shown(store, f"{PIE_DISPLAY_NAME}: 30% off, at 7.00", "#cuts")
    assert_accessible(store)
    save_entry(store, "These are marked down", 1)
    assert_text_shown(store, "Done", "#cuts")
    assert harness.read_journal_lines("markdown", "item", "units", "cut") == [("pie", 4, 0.3)]

    planner.post("/api/v1/approval", json={"morning": str(get_date(0))})
    amendment = {"store": "north", "item": "soup", "delivery_date": str(get_date(1)), "units": 8}
    planner.post("/api/v1/entries/order", json={"rows": [amendment]})
    harness.run_scheduler_until_idle()
    with kitchen.expect_navigation():  # The page reloads itself.
        kitchen.clock.run_for(20_000)
    assert_text_shown(kitchen, re.compile(r"north\s+Tue 3 Jun\s+10\s+8"), "#changes")
    cook_list = download_csv(kitchen, "Download")
    assert cook_list.equals(harness.read_exported_list("cook_list").filter(kitchen="upper"))
    assert_text_shown(
        kitchen, f"{cook_list.filter('firm')['units'].sum():g}", ".compact-list > .list tfoot"
    )
    assert_accessible(kitchen)
    click_link(kitchen, "Buy")
    assert_text_shown(kitchen, re.compile(r"leek\s+Mon 2 Jun\s+4 kg"))
    click_link(kitchen, "Pack and ship")
    kitchen.get_by_label(f"Shipped of {SOUP_DISPLAY_NAME}").fill("7")
    save_entry(kitchen, "Record what was shipped", 1)
    assert_text_shown(kitchen, "7 recorded")
    kitchen.get_by_text("A line that is not listed").click()
    kitchen.locator("#other-line [name=item]").select_option("pie")
    kitchen.get_by_label("Units shipped").fill("9")
    save_entry(kitchen, "Record this line", 2)
    assert harness.read_journal_lines("delivery", "store", "item", "day", "units")[-1] == (
        "north",
        "pie",
        get_date(0),
        9,
    )
    assert_accessible(kitchen)
    kitchen.emulate_media(media="print")
    assert_text_shown(kitchen, "upper · Van to north, arriving Tue 3 Jun")
    expect(kitchen.locator("button:visible, nav:visible")).to_have_count(0)

    advance_to_day(harness, 1)
    store.reload()
    expect(store.get_by_label(SOUP_DISPLAY_NAME, exact=True)).to_have_value("7")
    store.get_by_label(SOUP_DISPLAY_NAME, exact=True).fill("6")
    save_entry(store, "This is what came", 2)
    expected_deliveries = [(7, "kitchen"), (6, "store")]
    assert [
        row[1:]
        for row in harness.read_journal_lines("delivery", "item", "units", "author")
        if row[0] == "soup"
    ] == expected_deliveries

    # The entry arrives but its response is lost. Then the server stops and the page is closed.
    store.route("**/enter/*", lambda route: (route.fetch(), route.abort()))
    log_waste(2)
    assert_text_shown(store, "1 entry is kept on this device", "#outbox")
    store.unroute_all(behavior="wait")
    assert harness.read_journal_lines("waste", "units") == [(2,)]
    harness.stop()
    log_waste(2)
    assert_text_shown(store, "2 entries are kept on this device", "#outbox")
    assert_accessible(store)
    store.goto("about:blank")
    advance_to_day(harness, 2, restart=True)
    store.goto("/store")
    assert_text_shown(store, "Saved: Waste", "#outbox")
    assert harness.read_journal_lines("waste", "day", "units") == [
        (get_date(1), 2),
        (get_date(1), 2),
    ]

    count_list = harness.read_exported_list("count_list").filter(store="north")
    expect(store.locator("#count-form input.units")).to_have_count(len(count_list))
    store.get_by_text("Count another item").click()
    store.locator("#extra-count select").select_option("pie")
    store.get_by_label("Units on the shelf").fill("5")
    store.locator("#extra-count").get_by_label("At closing").check()
    save_entry(store, "Save this count", 1)
    assert harness.read_journal_lines("count", "item", "units", "moment", "author")[-1] == (
        "pie",
        5,
        "closing",
        "store",
    )
    submit_form(store, "Undo")
    assert_text_shown(store, "Nothing yet", "#entered")
    kitchen.goto("/kitchen")
    assert_text_shown(kitchen, "upper, Wednesday 4 June 2025")

    manager = open_page("manager")
    submit_form(manager, "Make it again")
    harness.wait_until_idle()
    manager.goto("/review")
    ledger = download_csv(manager, "ledger.csv").filter(
        store="north", item="soup", date=get_date(1)
    )
    assert ledger.select("suggested", "ordered", "delivered", "waste_recorded").row(0) == (
        10,
        8,
        6,
        4,
    )
    summary = json.loads((harness.directory / "review/summary.json").read_bytes())
    assert manager.request.get("/api/v1/review").json() == summary
    for heading in ("Week by week", "By store", "By item"):
        assert_text_shown(manager, heading, "main")
    click_link(manager, "History")
    with manager.expect_navigation():
        manager.get_by_label("Who").select_option("kitchen")
    assert_text_shown(manager, f"{SOUP_DISPLAY_NAME} in north, Tue 3 Jun: 7", "tbody")
    expect(manager.locator("tbody tr")).to_have_count(2)
    expect(manager.get_by_role("button", name="Undo")).to_have_count(0)
    assert_accessible(manager)
