"""The bootstrap comparison of two models."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from shelfcast.analysis.backtest.evaluation import BacktestCells, BacktestForecasts, BacktestResult
from shelfcast.analysis.backtest.model_comparison import compare_models
from shelfcast.panel.periods import Periods


def test_compare_models_interval_covers_true_difference_with_correlated_errors(rng):
    """Treating the cells as independent would give an interval a quarter as wide."""
    series, periods = np.divmod(np.arange(20 * 28), 28)
    units = np.full(len(series), 100.0)
    cells = BacktestCells(
        series=series,
        origin=np.zeros_like(periods),
        period=periods,
        units=units,
        stockout=np.zeros_like(units),
        mase_scale=units,
        is_scored=units > 0,
    )

    def make_result(model_name, bias):
        mean = units + bias + rng.normal(0, 2, 28)[periods] + rng.normal(0, 1, len(units))
        deciles = np.tile(mean[:, None], 9)
        forecasts = BacktestForecasts(mean, mean, deciles, deciles)
        return BacktestResult(model_name, cells, forecasts, None, [])

    panel_index = SimpleNamespace(periods=Periods("day", np.datetime64("2024-01-01")))
    comparisons = pl.concat(
        compare_models([make_result("a", 20), make_result("b", 23)], panel_index, seed)
        for seed in range(60)
    ).filter(score="mae")
    assert ((comparisons["low"] < -3) & (comparisons["high"] > -3)).mean() > 0.8
    assert (comparisons["high"] < 0).all()
