"""The tables and the report of a backtest."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_poisson_sales, make_products, make_sales

import shelfcast
from shelfcast.cli import main

FAST_OPTIONS = {"horizon": 7, "threads": 1, "quiet": True, "sample": 3000}
HTML_ITEM_ID = "<img src=x onerror=alert(1)>"


def make_two_store_sales(rng):
    return pl.concat(
        make_poisson_sales(rng, [5, 30], store=store).with_columns(market=pl.lit(market))
        for store, market in (("hill", "north"), ("quay", "south"))
    )


@pytest.fixture(scope="module")
def sales_with_stockouts():
    rng = np.random.default_rng(7)
    sales = make_two_store_sales(rng)
    return sales.with_columns(stockout=rng.random(len(sales)) < 0.1)


@pytest.fixture(scope="module")
def output_directory(sales_with_stockouts, tmp_path_factory):
    """The outputs of the command for two models."""
    directory = tmp_path_factory.mktemp("backtest")
    sales_with_stockouts.write_csv(directory / "sales.csv")
    options = ["--model", "linear", "--model", "lightgbm", "--horizon", "7"]
    assert main(["backtest", str(directory / "sales.csv"), *options, "--out", str(directory)]) == 0
    return directory


@pytest.fixture(scope="module")
def scores(output_directory):
    return pl.read_csv(output_directory / "scores.csv", schema_overrides={"group": pl.String})


@pytest.fixture(scope="module")
def forecasts(output_directory):
    return pl.read_csv(output_directory / "forecasts.csv", try_parse_dates=True)


def test_forecasts_file_lists_baseline_model_last(forecasts):
    model_names = forecasts["model"].unique(maintain_order=True).to_list()
    assert model_names[1:] == ["lightgbm", "seasonal-naive"]


def test_forecasts_file_ends_on_last_sales_date(forecasts):
    assert forecasts["date"].max() == get_date(-1)


def test_forecasts_file_has_actual_sales_and_does_not_score_stockouts(
    forecasts, sales_with_stockouts
):
    rows = forecasts.join(sales_with_stockouts, on=["store", "item", "date"], suffix="_input")
    assert rows["units"].to_list() == rows["units_input"].to_list()
    assert (rows["scored"] != rows["stockout_input"]).all()


@pytest.mark.parametrize(
    "grouping", ["overall", "store", "item", "market", "horizon", "cutoff", "weekday"]
)
def test_scores_file_matches_forecasts_file(scores, forecasts, sales_with_stockouts, grouping):
    markets = sales_with_stockouts.select("store", "market").unique()
    rows = forecasts.filter("scored").join(markets, on="store")
    rows = rows.with_columns(
        horizon=(pl.col("date") - pl.col("cutoff")).dt.total_days(),
        overall=pl.lit(None),
        weekday=pl.col("date").dt.strftime("%a"),
    )
    errors = {decile / 10: pl.col("units") - pl.col(f"q{decile}0") for decile in range(1, 10)}
    pinball_loss = sum(
        pl.max_horizontal(level * error, (level - 1) * error) for level, error in errors.items()
    )
    expected = rows.group_by("model", group=pl.col(grouping).cast(pl.String)).agg(
        wql=(pinball_loss * 2 / 9).sum() / pl.col("units").sum(),
        rmse=((pl.col("units") - pl.col("mean")) ** 2).mean().sqrt(),
    )
    expected = expected.sort("model", "group")
    actual = scores.filter(by=grouping).select(expected.columns).sort("model", "group")
    assert actual[:, :2].equals(expected[:, :2])
    assert actual[:, 2:].to_numpy() == approx(expected[:, 2:].to_numpy(), abs=1e-5)


def test_scores_file_has_training_score_per_model(scores):
    assert scores.filter(by="training")["wql"].is_between(0.05, 0.4).to_list() == [True] * 3


def test_mase_divides_by_seasonal_naive_error_before_cutoff():
    sales = make_sales(np.repeat([100, 104, 100, 104, 116], 7))
    result = shelfcast.backtest(sales, model="seasonal-naive", windows=1, **FAST_OPTIONS)
    overall = result.scores.filter(by="overall")
    assert overall["mase"].item() == approx(overall["mae"].item() / 4, abs=1e-5)
    assert result.forecasts["mean"].to_list() == [104] * 7


def test_backtest_leaves_wql_empty_when_test_sales_are_zero(tmp_path):
    sales = pd.DataFrame(make_sales([0, 0, 0, 1] * 8 + [0] * 3).to_dict(as_series=False))
    result = shelfcast.backtest(sales, out=tmp_path, **FAST_OPTIONS | {"horizon": 3, "windows": 1})
    assert result.scores["wql"][result.scores["by"] == "overall"].isna().all()
    assert "nan" not in (tmp_path / "scores.csv").read_text().lower()


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    return tmp_path_factory.mktemp("report") / "report.html"


@pytest.fixture(scope="module")
def network_backtest(report_path):
    """A backtest of a neural network and a linear model, which writes `report_path`."""
    rng = np.random.default_rng(7)
    sales = pl.concat(
        [make_two_store_sales(rng).drop("market"), make_sales(rng.poisson(2, 140), HTML_ITEM_ID)]
    )
    return shelfcast.backtest(
        sales,
        model=["mlp", "linear"],
        products=make_products(HTML_ITEM_ID, name="Crème brûlée"),
        epochs=2,
        out=report_path.parent,
        **FAST_OPTIONS,
    )


def get_linear_model_gain(result):
    comparison = result.comparisons.filter(model="linear", against="seasonal-naive", score="wql")
    return comparison["gain"].item()


def test_comparison_gain_is_relative_reduction_of_score(network_backtest):
    losses = dict(network_backtest.scores.filter(by="overall").select("model", "wql").rows())
    expected = 1 - losses["linear"] / losses["seasonal-naive"]
    assert get_linear_model_gain(network_backtest) == approx(expected, abs=1e-4)


def test_learning_table_has_row_per_epoch(network_backtest):
    assert network_backtest.learning["epoch"].to_list() == [1, 2]


def test_backtest_report_shows_charts_and_scores(network_backtest, report_path, open_report):
    with open_report(report_path) as page:
        assert page.locator(".chart").count() == page.locator(".js-plotly-plot").count() == 11
        assert "weighted quantile loss" in page.inner_text("header")
        assert f"{get_linear_model_gain(network_backtest):.1%}" in page.inner_text("#overall")
        page.select_option("#model", "linear")
        expected = network_backtest.scores.filter(model="linear", by="weekday")["wql"]
        cells = page.locator("#groups tbody td:nth-child(2)").all_text_contents()
        assert list(map(float, cells)) == approx(expected.to_list(), abs=1e-4)
        assert sum(page.evaluate("getElement('errors').data[0].y")) == 5 * 21


def test_backtest_report_plots_series_selected_by_search(
    network_backtest, report_path, open_report
):
    rows = network_backtest.forecasts.filter(model="linear", item=HTML_ITEM_ID)
    with open_report(report_path) as page:
        page.select_option("#model", "linear")
        page.fill("#find", "creme onerror")
        assert page.inner_text("#series-name") == f"high street · {HTML_ITEM_ID} Crème brûlée"
        traces = page.evaluate(
            "Object.fromEntries(getElement('lines').data.map(t => [t.name, t.y]))"
        )
        assert traces["Actual"][-21:] == rows["units"].to_list()
        assert traces["linear"][-21:] == approx(rows["mean"].to_list(), abs=0.006)
