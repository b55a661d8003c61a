"""`review` of a journal with overrides, a short delivery, a transfer and waste."""

import json

import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_products
from support.review_harness import PIE, PLANNED_DAYS, SOUP, make_poisson_harness

from shelfcast import InputError
from shelfcast.reports.rendering import format_number, format_percent


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    harness = make_poisson_harness(tmp_path_factory.mktemp("journal")).write_plans()
    harness.record_line("order", SOUP, 2, 60, note="=party")
    harness.record_line("order", PIE, 4, 5)
    harness.record_line("delivery", SOUP, 8, 7)
    transfer = SOUP._asdict() | {"to_store": "south", "date": get_date(2), "units": 6}
    harness.record_entry("transfer", [transfer], author="Bo")
    harness.record_entry("waste", [SOUP._asdict() | {"date": get_date(3), "units": 4}])
    return harness


@pytest.fixture(scope="module")
def output_directory(harness):
    return harness.directory / "review"


@pytest.fixture(scope="module")
def review(harness, output_directory):
    return harness.run_review(out=output_directory)


def test_ledger_rows_balance(review):
    ledger = review.ledger
    available = ledger["opening"] + ledger["delivered"] + ledger["transferred"]
    outflow = ledger["sold"] + ledger["wasted"] + ledger["missing"]
    assert (available - outflow).to_list() == approx(ledger["on_hand"].to_list(), abs=1e-6)


def test_ledger_opening_equals_previous_closing(review):
    previous_closing = pl.col("on_hand").shift(fill_value=0).over("store", "item")
    assert review.ledger.filter(pl.col("opening") != previous_closing).is_empty()


def test_ledger_shows_both_ends_of_transfer(review):
    assert review.ledger.filter(item="soup", date=get_date(2))["transferred"].to_list() == [-6, 6]


def test_ledger_shows_short_delivery(review):
    rows = review.ledger.filter(store="north", item="soup", date=get_date(8))
    assert rows.select("ordered", "delivered", "delivery").row(0) == (22, 7, "recorded")
    assert [delivery["short"] for delivery in review.summary["short_vans"]] == [15]


def test_ledger_shows_recorded_waste(review):
    assert review.ledger["waste_recorded"].sum() == 4


@pytest.fixture(scope="module")
def incomplete_review(harness):
    """It starts before the first plan, and lacks the pie's cost and the south's last sales."""
    sales, _ = harness.simulate_sales()
    sales = sales.filter((pl.col("date") < get_date(12)) | (pl.col("store") == "north"))
    products = make_products(SOUP.item, PIE.item, shelf_life=2)
    products = products.with_columns(cost=pl.Series([4, None]))
    return harness.run_review(sales, products=products, start=get_date(-3))


def test_review_marks_unrecorded_deliveries(incomplete_review):
    rows = incomplete_review.ledger.filter(pl.col("date") < get_date(0), item="soup")
    assert set(rows["delivery"]) == {"assumed"}
    assert "Nothing records" in " ".join(incomplete_review.warnings)


def test_review_marks_missing_sales(incomplete_review):
    rows = incomplete_review.ledger.filter(date=get_date(12), store="south")
    assert rows["estimated"].all()
    assert rows["real_sales"].count() == 0
    assert "missing or cut off" in " ".join(incomplete_review.warnings)


def test_review_omits_margin_of_item_without_cost(incomplete_review):
    assert incomplete_review.ledger.filter(item=PIE.item)["margin"].count() == 0
    assert "for want of a price" in " ".join(incomplete_review.warnings)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"journal": None}, "No journal was given"),
        ({"start": get_date(PLANNED_DAYS)}, "Give a day in between"),
        ({"today": get_date(0)}, "nothing to review yet"),
    ],
)
def test_review_rejects_input_without_reviewable_days(harness, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        harness.run_review(**options)


def test_review_refuses_to_replace_user_overrides_file(harness, tmp_path):
    (tmp_path / "overrides.csv").write_text("item,units\nsoup,3\n")
    with pytest.raises(InputError, match="is not from a review"):
        harness.run_review(out=tmp_path)


def test_summary_file_matches_result_and_ledger_file(review, output_directory):
    summary = json.loads((output_directory / "summary.json").read_text())
    assert summary == review.summary
    total_waste = pl.read_csv(output_directory / "ledger.csv")["wasted"].sum()
    for breakdown in ("by_week", "by_store", "by_item"):
        assert sum(row["wasted"] for row in summary[breakdown]) == approx(total_waste)


@pytest.mark.usefixtures("review")
def test_report_matches_files(output_directory, open_report):
    ledger = pl.read_csv(output_directory / "ledger.csv")
    expected_tiles = [
        format_number(ledger["revenue"].sum()),
        format_percent(ledger["sold"].sum() / ledger["demand"].sum()),
        format_number(ledger["waste_cost"].sum()),
        format_number(ledger["lost_margin"].sum()),
    ]
    second_week = ledger.filter(pl.col("date") >= str(get_date(7)), store="north")
    expected_gains = map(format_number, pl.read_csv(output_directory / "overrides.csv")["gain"])

    with open_report(output_directory / "report.html", width=390) as page:
        assert page.locator(".tile strong").all_inner_texts()[:4] == expected_tiles
        page.select_option("#store-week", str(get_date(7)))
        store_row = page.locator("#by-store tbody tr", has_text="north")
        sold_text = store_row.locator("[data-label=Sold]").inner_text()
        assert sold_text == format_number(second_week["sold"].sum())
        gains = page.locator("#overrides td[data-label='Gain*']").all_inner_texts()
        assert sorted(gains) == sorted(expected_gains)


@pytest.mark.usefixtures("review")
def test_report_shows_user_text_literally(output_directory, open_report):
    with open_report(output_directory / "report.html", width=390) as page:
        assert "<b>pie" in page.inner_text("#by-item")
        assert "Ana: =party" in page.inner_text("main")


@pytest.mark.usefixtures("review")
def test_report_fits_phone_width(output_directory, open_report):
    with open_report(output_directory / "report.html", width=390) as page:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
