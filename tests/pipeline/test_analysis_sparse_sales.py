"""explore, explain and tune on sales with few series, few periods or no variation."""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import make_poisson_sales, make_sales

import shelfcast

FAST_OPTIONS = {"quiet": True, "threads": 1}
EXPLAIN_OPTIONS = {"horizon": 7, "sample": 1000, **FAST_OPTIONS}
# A report is opened in the browser only for these cases.
BROWSER_CASE_NAMES = ("one series", "no sale")


class SalesCase(NamedTuple):
    sales: pl.DataFrame
    mean: float
    expected_finding: str


def make_cases():
    rng = np.random.default_rng(11)
    one_series = make_sales(rng.poisson(20, 90)).drop("store", "item")
    one_store = make_poisson_sales(rng, (20, 20), 60).drop("store")
    one_item = pl.concat(make_poisson_sales(rng, (20,), 60, store) for store in "xy").drop("item")
    zero_sales = pl.concat(make_sales([0] * 40, store=store) for store in "xy")
    months = pl.date_range(date(2021, 1, 1), date(2023, 12, 1), "1mo", eager=True)
    return {
        "one series": SalesCase(one_series, 20, "No gap"),
        "one store": SalesCase(one_store, 20, "2 items form 1 group"),
        "one item": SalesCase(one_item, 20, "2 stores form 1 group"),
        "constant": SalesCase(make_sales([10] * 112), 10, "Sales never change"),
        "two weeks": SalesCase(make_poisson_sales(rng, (20, 20), 14), 20, "only 14 days"),
        "one day": SalesCase(make_poisson_sales(rng, (400, 400), 1), 400, "only 1 day"),
        "no sale": SalesCase(zero_sales, 0, "never change"),
        "months": SalesCase(
            pl.DataFrame({"date": months, "units": rng.poisson(300, 36)}), 300, "last 3 months"
        ),
    }


CASES = make_cases()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_explore_summarizes_sparse_sales(case, tmp_path):
    result = shelfcast.explore(case.sales, out=tmp_path, **FAST_OPTIONS)
    assert case.expected_finding in " ".join(result.findings)
    assert result.tables["overall"]["sum"].item() == case.sales["units"].sum()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_explain_contributions_sum_to_mean_of_sparse_sales(case, tmp_path):
    rows = shelfcast.explain(case.sales, out=tmp_path, **EXPLAIN_OPTIONS).contributions
    totals = rows.group_by(pl.exclude("cause", "contribution")).agg(pl.sum("contribution"))
    assert totals["contribution"].mean() == approx(case.mean, rel=0.2, abs=0.01)


@pytest.mark.parametrize("case_name", BROWSER_CASE_NAMES)
@pytest.mark.parametrize(
    ("command_name", "options"), [("explore", FAST_OPTIONS), ("explain", EXPLAIN_OPTIONS)]
)
def test_report_renders_sparse_sales(command_name, options, case_name, open_report, tmp_path):
    getattr(shelfcast, command_name)(CASES[case_name].sales, out=tmp_path, **options)
    with open_report(tmp_path / "report.html") as page:
        assert page.locator(".chart:not(.js-plotly-plot)").count() == 0
        words = page.inner_text("body").split()
        assert {"NaN", "nan", "undefined", "None", "null"}.isdisjoint(words)


@pytest.mark.parametrize("case_name", ["constant", "two weeks", "no sale"])
def test_tune_keeps_defaults_for_uninformative_sales(case_name, tmp_path):
    output_path = tmp_path / "tuned.toml"
    result = shelfcast.tune(CASES[case_name].sales, trials=1, out=output_path, **FAST_OPTIONS)
    assert (result.won, result.settings) == (False, {})
    assert "The defaults stand" in result.verdict
    assert all(line.startswith("#") for line in output_path.read_text().splitlines())
