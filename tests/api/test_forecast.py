"""The tables, totals, sample paths and plot of a `Forecast`."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from support.command_inputs import NAIVE_MODEL_OPTIONS
from support.external_forecasts import SOUP_SALES
from support.factories import make_sales

from shelfcast import Forecast, Forecaster, InputError

STORE_COUNT = 9
DAY_COUNT = 120


class MultiStoreCase(NamedTuple):
    has_shared_noise: bool
    units: np.ndarray  # [store, day]
    forecast: Forecast


@pytest.fixture(scope="module", params=[True, False], ids=["shared noise", "independent noise"])
def case(request):
    """A forecast of stores whose demand has either one noise term for all, or one for each."""
    has_shared_noise = request.param
    noise_shape = (1 if has_shared_noise else STORE_COUNT, DAY_COUNT)
    noise = np.random.default_rng(4).normal(0, 10, noise_shape)
    units = np.broadcast_to(100 + noise, (STORE_COUNT, DAY_COUNT))
    sales = pl.concat(make_sales(units[index], store=f"s{index}") for index in range(STORE_COUNT))
    forecast = Forecaster(**NAIVE_MODEL_OPTIONS).fit(sales).predict(2)
    return MultiStoreCase(has_shared_noise, units, forecast)


@pytest.fixture(scope="module")
def soup_forecast():
    return Forecaster(**NAIVE_MODEL_OPTIONS).fit(SOUP_SALES).predict(2)


def sum_interval_widths(table):
    return (table["q90"] - table["q10"]).sum()


def test_total_mean_is_sum_of_means(case):
    expected = case.forecast.table()["mean"].sum()
    assert case.forecast.total("date")["mean"].sum() == pytest.approx(expected)


def test_total_interval_reflects_correlation_between_stores(case):
    total_width = sum_interval_widths(case.forecast.total("date", [0.1, 0.9]))
    summed_width = sum_interval_widths(case.forecast.table([0.1, 0.9]))
    expected_ratio = 1 if case.has_shared_noise else 1 / np.sqrt(STORE_COUNT)
    assert total_width / summed_width == pytest.approx(expected_ratio, abs=0.1)


def test_total_quantile_matches_summed_paths(case):
    path_sums = case.forecast.paths(1000).group_by("path").agg(pl.sum("units"))["units"]
    total_quantile = case.forecast.total(quantiles=[0.9])["q90"][0]
    assert total_quantile == pytest.approx(path_sums.quantile(0.9), rel=1e-3)


def test_total_by_store_lists_stores_in_order(case):
    expected = [f"s{index}" for index in range(STORE_COUNT)]
    assert case.forecast.total("store")["store"].to_list() == expected


def test_plot_sums_sales_of_selected_stores(case):
    traces = {trace.name: trace for trace in case.forecast.plot(store=["s1", "s2"]).data}
    assert traces["Sold"].y[-1] == pytest.approx(case.units[1:3, -1].sum())


def test_table_accepts_single_quantile_as_number_or_text(soup_forecast):
    table = soup_forecast.table(0.9)
    assert "q90" in table.columns
    assert table.equals(soup_forecast.table("0.9"))


def test_total_ignores_repeated_group_column(soup_forecast):
    assert soup_forecast.total(["date", "date"]).equals(soup_forecast.total("date"))


def test_paths_rejects_fractional_count(soup_forecast):
    with pytest.raises(InputError, match="whole numbers") as raised:
        soup_forecast.paths(2.5)
    assert raised.value.code == "invalid_argument"
