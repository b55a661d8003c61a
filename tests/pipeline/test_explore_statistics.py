"""The statistics of explore, against known effects and independent libraries, and its report."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from statsmodels.api import OLS, add_constant
from statsmodels.tsa.stattools import acf
from support.analysis_sales import HTML_ID
from support.explore_sales import WEEKDAY_FACTORS, make_clean_sales, make_faulty_sales
from support.factories import get_date, make_sales

import shelfcast


@pytest.fixture(scope="module")
def sales():
    return make_clean_sales()


@pytest.fixture(scope="module")
def tables(sales):
    return shelfcast.explore(sales, quiet=True).tables


@pytest.fixture(scope="module")
def daily_totals(sales):
    return sales.group_by("date").agg(pl.sum("units")).sort("date")["units"].to_numpy()


def test_covariate_effects_recover_true_lifts_despite_confounding(rng):
    """Promotions are more frequent on Saturdays and on the larger item."""
    day_factors = np.tile(WEEKDAY_FACTORS, 30)
    event = np.where(np.arange(210) % 20 == 3, "fair", "")
    item_sales = []
    for item, level, promotion_rate in ("a", 40, 0.1), ("b", 300, 0.3):
        promo = (rng.random(210) < promotion_rate * day_factors**3).astype(int)
        rain = rng.gamma(2, 3, 210).round(1)
        mean = level * day_factors * (1 + 0.6 * promo) * np.where(event == "fair", 0.5, 1)
        item_sales.append(make_sales(rng.poisson(mean), item, promo=promo, rain=rain, event=event))
    result = shelfcast.explore(pl.concat(item_sales), known="promo,rain,event", quiet=True)
    effects, true_lifts = result.tables["effects"], [0.6, 0, -0.5]
    assert effects["when"].to_list() == ["on", "higher", "fair"]
    assert effects["lift"].to_list() == approx(true_lifts, abs=0.08)
    for low, true_lift, high in zip(effects["low"], true_lifts, effects["high"], strict=True):
        assert low < true_lift < high
    assert f"With promo, sales are {effects['lift'][0]:.0%} higher." in result.findings


def test_groups_table_recovers_true_clusters(tables):
    clusters = tables["groups"].group_by("kind", "group").agg(pl.col("name").sort().str.join(" "))
    expected = {"s1 s2 s3", "s4 s5", "s6", "a b", "c d", "east west", "north", "south"}
    assert set(clusters["name"]) == expected


@pytest.mark.parametrize("dimension", ["store", "item", "market"])
def test_summary_table_matches_pandas(sales, tables, dimension):
    statistics = ["count", "sum", "mean", "median", "std", "min", "max"]
    frame = pd.DataFrame(sales.to_dict(as_series=False))
    expected = frame.groupby(dimension)["units"].agg(statistics)
    summary = tables[f"by_{dimension}"]
    assert summary[dimension].to_list() == expected.index.to_list()
    assert summary.select(statistics).to_numpy() == approx(expected.to_numpy(), abs=1e-4)


def test_seasonal_index_recovers_weekday_factors(tables):
    seasonal_index = tables["shapes"].filter(cycle="weekday")["index"].to_numpy()
    assert seasonal_index == approx(WEEKDAY_FACTORS, abs=0.02)


def test_correlations_match_scipy_on_shared_trading_days():
    sales = make_faulty_sales()
    correlations = shelfcast.explore(sales, quiet=True).tables["correlations"].filter(kind="store")
    totals = sales.group_by("store", "date").agg(pl.sum("units")).filter(pl.col("units") > 0)
    totals_by_store = totals.pivot("store", index="date")
    assert len(correlations) == 15
    for _, first_store, second_store, period_count, correlation in correlations.rows():
        pair = totals_by_store.select(first_store, second_store).drop_nulls()
        expected = (len(pair), stats.spearmanr(*pair).statistic)
        assert (period_count, correlation) == approx(expected, abs=1e-6)


def test_autocorrelation_matches_statsmodels(daily_totals, tables):
    expected = acf(daily_totals, nlags=28)[1:]
    assert tables["autocorrelation"]["autocorrelation"].to_numpy() == approx(expected)


def test_autoregressions_match_statsmodels(daily_totals, tables):
    differences = pd.Series(daily_totals).diff()
    lagged = pd.DataFrame({lag: differences.shift(lag) for lag in range(13)}).dropna().to_numpy()
    expected = [
        OLS(lagged[:, 0], add_constant(lagged[:, 1 : lag_count + 1])).fit().rsquared_adj
        for lag_count in range(1, 13)
    ]
    assert tables["lags"]["adjusted_r2"].to_list() == approx(expected)


@pytest.fixture(scope="module")
def report_sales():
    ids = pl.col("store", "item").replace({"s6": HTML_ID, "c": HTML_ID})
    return make_faulty_sales().with_columns(ids)


@pytest.fixture(scope="module")
def report_path(report_sales, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("explore")
    shelfcast.explore(report_sales, out=output_directory, quiet=True)
    return output_directory / "report.html"


def test_explore_report_charts_selected_store(report_sales, report_path, open_report):
    store_sales = report_sales.filter(store="s4")
    weekday_totals = (
        store_sales.group_by(pl.col("date").dt.weekday()).agg(pl.sum("units")).sort("date")
    )
    with open_report(report_path, width=800) as page:
        page.select_option("#kind", "store")
        page.select_option("#line", label="s4")
        plotted_units = page.evaluate("getElement('sales').data[0].y")
        assert (
            sum(units for units in plotted_units if units is not None) == store_sales["units"].sum()
        )
        # The four rows of the chain-wide closure are not on sale.
        assert sum(page.evaluate("getElement('histogram').data[0].y")) == len(store_sales) - 4
        assert "Adjusted" in page.inner_text(".figure:has(#weekday)")
        page.select_option("#seasonality-mode", "totals")
        assert page.evaluate("getElement('weekday').data[0].y") == weekday_totals["units"].to_list()


def test_explore_report_shows_findings_and_tables(report_path, open_report):
    with open_report(report_path, width=800) as page:
        assert "Saturday is the best weekday" in page.inner_text(".findings")
        page.click("summary:has-text('1 gap')")
        assert str(get_date(-20)) in page.inner_text("#problems-0")
        page.select_option("#summary-kind", "item")
        assert HTML_ID in page.inner_text("#summary")
        page.select_option("#grid-store", label="s3")
        assert page.locator("#grid figure").count() == 3
        page.select_option("#similarity-dimension", "item")
        assert "a, b" in page.inner_text("#groups") or "b, a" in page.inner_text("#groups")
        page.click("summary:has-text('each pair')")
        assert page.locator("#pairs tbody tr").count() == 6
        assert "<b>pie</b>" in page.text_content("#spearman-store")
        assert page.evaluate("document.documentElement.scrollWidth") <= 800


def test_explore_report_enters_print_layout_once(report_path, open_report):
    """Any further change of layout during printing loses the last pages."""
    with open_report(report_path, width=800) as page:
        page.evaluate(
            "states = []; printMode.listeners.set('test', () => states.push(printMode.active)); 0"
        )
        page.pdf()
        assert page.evaluate("states") == [True, False]


def test_explore_report_states_sampling_of_large_chain(rng, tmp_path):
    sales = pl.concat(
        make_sales(rng.poisson(5 + index, 10), "soup", f"s{index}") for index in range(310)
    )
    tables = shelfcast.explore(sales, out=tmp_path, quiet=True).tables
    report_html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Groups: the 300 best-selling of 310 stores" in report_html
    assert (len(tables["by_store"]), len(tables["groups"])) == (310, 300)
