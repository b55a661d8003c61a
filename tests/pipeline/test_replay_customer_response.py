"""`replay` with markdowns and substitution."""

from typing import NamedTuple

import numpy as np
import pytest
from support.factories import get_date, make_poisson_sales, make_products

import shelfcast


class MarkdownComparison(NamedTuple):
    """The summary of each markdown policy, in the order of the report."""

    never: dict
    optimized: dict
    always: dict


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("replay")


@pytest.fixture(scope="module")
def replay(output_directory, short_calibration):
    return shelfcast.replay(
        make_poisson_sales(np.random.default_rng(0), [3] * 6, 84),
        make_products(*"abcdef", shelf_life=2, markdowns="30%,50%", group="kits"),
        start=get_date(-28),
        out=output_directory,
        pick=0.5,
        markdown_lift=3,
        substitution=0.5,
        model="linear",
        quiet=True,
        threads=1,
    )


@pytest.fixture(scope="module")
def comparison(replay):
    return MarkdownComparison(*replay.summary["cuts"])


@pytest.fixture(scope="module")
def ledger(replay):
    rows = replay.ledger.filter("counted").select("demand", "sold", "lost", "switched", "bargains")
    return {column.name: column.to_numpy() for column in rows}


def test_optimized_markdowns_cost_less_than_both_benchmarks(comparison):
    never, optimized, always = comparison
    assert optimized["total_cost"] < min(never["total_cost"], always["total_cost"])


def test_markdown_benchmarks_differ_in_waste(comparison):
    assert comparison.always["wasted"] < comparison.never["wasted"]
    assert comparison.never["sold_at_cut"] == 0


def test_ledger_sales_balance_demand(ledger):
    expected = ledger["demand"] + ledger["switched"] + ledger["bargains"] - ledger["lost"]
    assert ledger["sold"] == pytest.approx(expected, abs=1e-3)
    assert ledger["lost"].min() >= 0


def test_ledger_substitution_sums_to_zero(ledger):
    assert ledger["switched"].max() >= 1
    assert ledger["switched"].sum() == pytest.approx(0, abs=0.01)


def test_markdown_cost_is_within_allowed_depths(comparison, ledger):
    markdown_sales = comparison.optimized["sold_at_cut"]
    total_discount = comparison.optimized["net_markdown_cost"] + 6 * ledger["bargains"].sum()
    assert 3 * markdown_sales <= total_discount <= 5 * markdown_sales


def test_savings_table_sums_to_cost_difference(replay, comparison):
    expected = comparison.never["total_cost"] - comparison.optimized["total_cost"]
    assert replay.savings["saved_on_no_cuts"].sum() == pytest.approx(expected, abs=0.1)


def test_report_shows_markdown_costs_and_assumptions(comparison, output_directory, open_report):
    with open_report(output_directory / "report.html") as page:
        cells = page.locator("#markdown-policies td[data-label='Money lost']").all_inner_texts()
        assert cells == [f"{summary['total_cost']:,.0f}" for summary in comparison]
        assert page.inner_text("header").count("Assumed, not measured") == 2
