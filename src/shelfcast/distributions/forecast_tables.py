"""Conversion of a demand distribution to the forecast tables that users receive."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.panel.panel import PanelIndex

# The means and quantiles of a forecast table are rounded to this many decimals.
FORECAST_DECIMALS = 4


def build_forecast_cells(series_mask: Bools, horizon: int) -> pl.DataFrame:
    """Return a row for each series in `series_mask` and each of `horizon` periods.

    The columns are `series`, the series' index, and `ahead`, the periods after the origin.
    """
    series = np.flatnonzero(series_mask)
    return pl.DataFrame(
        {"series": series.repeat(horizon), "ahead": np.tile(np.arange(horizon), len(series))}
    )


def build_forecast_table(
    panel_index: PanelIndex,
    demand: DemandDistribution,
    cells: pl.DataFrame,
    levels: Sequence[float],
) -> pl.DataFrame:
    """Return the keys, date, mean and quantiles at `levels` for each row of `cells`.

    The columns of `cells` other than `ahead` (`series`, and any `id`) come first.
    """
    series, periods_ahead = cells["series"].to_numpy(), cells["ahead"].to_numpy()
    periods = panel_index.today_index + periods_ahead
    keys = cells.drop("ahead").hstack(panel_index.build_key_frame(series, periods))
    quantiles = demand.compute_quantiles(levels)[series, periods_ahead]
    return append_forecast_columns(keys, demand.mean[series, periods_ahead], quantiles, levels)


def build_totals_table(
    panel_index: PanelIndex,
    demand: DemandDistribution,
    cells: pl.DataFrame,
    levels: Sequence[float],
) -> pl.DataFrame:
    """Return the mean and quantiles at `levels` of each series' total demand over its `cells`.

    Each row is dated by the first period of its total.
    """
    period_mask = np.zeros(demand.conditional_mean.shape, bool)
    period_mask[cells["series"], cells["ahead"]] = True
    series = np.flatnonzero(period_mask.any(1))
    demand, period_mask = demand.select_rows(series), period_mask[series]
    first_periods = panel_index.today_index + period_mask.argmax(1)
    keys = panel_index.build_key_frame(series, first_periods).with_columns(series=series)
    if len(series):
        quantiles = demand.compute_total_quantiles(levels, period_mask)
    else:
        quantiles = np.zeros((0, len(levels)))
    return append_forecast_columns(keys, (demand.mean * period_mask).sum(1), quantiles, levels)


def append_forecast_columns(
    keys: pl.DataFrame, mean: Floats, quantiles: Floats, levels: Sequence[float]
) -> pl.DataFrame:
    """Return `keys` with a column for `mean` [row] and for each of `quantiles` [row, level]."""
    names = ["mean", *map(format_quantile_name, levels)]
    columns = [
        pl.Series(name, values.astype(float).round(FORECAST_DECIMALS))
        for name, values in zip(names, (mean, *quantiles.T), strict=True)
    ]
    return pl.DataFrame([*keys, *columns])


def format_quantile_name(level: float) -> str:
    """Return the name of the column for the quantile at `level`.

    >>> format_quantile_name(0.05), format_quantile_name(0.5), format_quantile_name(0.975)
    ('q05', 'q50', 'q97.5')
    """
    prefix = "q0" if level < 0.1 else "q"
    return f"{prefix}{100 * level:.6g}"
