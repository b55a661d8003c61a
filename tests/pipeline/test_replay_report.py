"""The files and the report that the `replay` command writes for the synthetic chain."""

import json

import polars as pl
import pytest
from pytest import approx

from shelfcast.cli import main

START_DATE = "2026-08-27"


@pytest.fixture(scope="module")
def output_directory(retailer_settings_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("replay")
    arguments = [
        "--settings",
        str(retailer_settings_path),
        "--from",
        START_DATE,
        "--sample",
        "10000",
    ]
    assert main(["replay", *arguments, "--out", str(directory)]) == 0
    return directory


@pytest.fixture(scope="module")
def summary(output_directory):
    return json.loads((output_directory / "summary.json").read_text())


@pytest.fixture(scope="module")
def savings(output_directory):
    return pl.read_csv(output_directory / "savings.csv")


def test_replay_outperforms_baseline_and_actual_deliveries(summary):
    assert summary["waste_ratio"] < 0.8
    assert min(summary["money_saved"].values()) > 0


def test_replay_savings_sum_to_summary(summary, savings):
    expected = summary["money_saved"]["usual rule"]
    assert savings["saved_on_usual_rule"].sum() == approx(expected, abs=1)


def test_replay_report_matches_files(
    retailer_settings_path, output_directory, summary, savings, open_report
):
    optimized, _, actual = summary["policies"]
    waste_saved = savings.filter(store=10001)["waste_saved_on_really_sent"].sum()
    sales = pl.read_csv(retailer_settings_path.parent / "WFM_Sales.txt", separator="\t")
    sales = sales.filter(pl.col("PRODUCTID") != 9900, pl.col("SALEDATE") >= START_DATE)

    with open_report(output_directory / "report.html") as page:
        assert page.locator("#curves .trace").count() == 5
        assert (
            f"serve {optimized['fill_rate']:.1%} where the chain served {actual['fill_rate']:.1%}"
            in page.inner_text("header")
        )
        page.click("#by-store th >> text=Store")
        assert page.inner_text("#by-store tbody td >> nth=0") == "10001"
        assert page.inner_text("#by-store tbody td >> nth=1") == f"{waste_saved:,.0f}"
        plotted_sales = page.evaluate("getElement('demand').data[0].y")
        assert sum(plotted_sales) == approx(sales["UNIT_GROSS_SALES"].sum(), rel=0.002)
