"""The summary of a plan's forecast that is stored in the journal."""

import numpy as np
import polars as pl

from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.panel.panel import PanelIndex
from shelfcast.tables.keys import SERIES_KEYS

# The horizon and the quantiles that are stored.
FORECAST_SNAPSHOT_PERIODS = 7
SNAPSHOT_QUANTILE_LEVELS = (0.1, 0.5, 0.9)


def build_forecast_snapshot(
    demand: DemandDistribution, panel_index: PanelIndex, planning_period: int
) -> pl.DataFrame:
    """Return the mean and quantiles of `demand` for each series and period that may have sales.

    `demand` has a row for each series of `panel_index`, and starts in `planning_period`. The
    columns are the series keys, `series`, `day`, `mean`, `q10`, `q50` and `q90`.
    """
    is_on_sale = demand.on_sale_probability[:, :FORECAST_SNAPSHOT_PERIODS].any(1)
    series_indices = np.flatnonzero(is_on_sale)
    demand = demand.select_rows(series_indices, slice(FORECAST_SNAPSHOT_PERIODS))
    rows, steps = np.nonzero(demand.on_sale_probability > 0)
    quantiles = demand.compute_quantiles(SNAPSHOT_QUANTILE_LEVELS)[rows, steps]
    statistics = {"mean": demand.mean[rows, steps]}
    for column, level in enumerate(SNAPSHOT_QUANTILE_LEVELS):
        statistics[f"q{100 * level:.0f}"] = quantiles[:, column]
    return panel_index.series.select(SERIES_KEYS)[series_indices[rows]].with_columns(
        series=series_indices[rows],
        day=panel_index.periods.to_dates(planning_period + steps),
        **{name: values.astype(np.float32).round(2) for name, values in statistics.items()},
    )
