"""Accuracy of the forecasts that the journal stored, by horizon.

Excluding the stockout periods would leave only those with low demand. Instead, each quantile is
capped at the available inventory. That makes it a quantile of the sales, which are observed.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.analysis.review.inventory_flows import StockFlows
from shelfcast.arrays import Floats
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.panel import Panel, PanelIndex

SCORED_FORECAST_COLUMNS = ("mean", "q10", "q50", "q90")


class ForecastActuals(NamedTuple):
    """Arrays [period from the review's start, series], in units."""

    sold: Floats  # Primary sales; NaN where the item was not on sale or the sales are unknown.
    available_units: Floats  # The cap on the sales; infinite where none is known.
    demand: Floats
    seasonal_naive: Floats  # The primary sales one cycle earlier.


class _AccuracySums(NamedTuple):
    """The sums over all series for one forecast of one period."""

    horizon: int
    forecast_count: float
    sold: float
    demand: float
    mean_forecast: float
    absolute_error: float
    naive_absolute_error: float
    uncensored_count: float  # Forecasts whose 90% quantile was below the available units.
    covered_count: float  # Of those, the ones with sales between the 10% and 90% quantiles.
    aggregate_error: float  # The absolute error of the total over all series.


def build_forecast_actuals(flows: StockFlows, panel: Panel) -> ForecastActuals:
    """Return the values that forecasts for the periods of `flows` are scored against."""
    periods = np.arange(flows.start_period, flows.stop_period)
    sold = np.where(panel.is_unavailable[periods], np.nan, flows.real_sales)
    if panel.non_primary_sales is not None:
        sold = sold - panel.non_primary_sales[periods]

    # Demand is treated as uncensored unless the inventory is known to have limited it.
    unsold = (flows.on_hand + flows.wasted) * ~flows.is_stockout
    available_units = np.where(flows.is_stockout | (unsold >= 0.5), sold + unsold.round(), np.inf)
    is_unreliable = flows.is_delivery_assumed.any(0) | flows.is_contradicted
    available_units[is_unreliable & ~flows.is_stockout] = np.inf

    lagged_periods = periods - panel.periods.cycle_length
    seasonal_naive = np.nan_to_num(panel.primary_sales[lagged_periods.clip(0)])
    seasonal_naive[lagged_periods < 0] = 0
    return ForecastActuals(sold, available_units, sold + flows.lost, seasonal_naive)


def score_stored_forecasts(
    forecasts: Iterable[tuple[int, pl.DataFrame]],
    actuals: ForecastActuals,
    start_period: int,
    panel_index: PanelIndex,
) -> pl.DataFrame:
    """Return the accuracy metrics for each horizon `ahead`, which is 0 for the planning period.

    `forecasts` yields each planning period with its forecast table. `actuals` begins at
    `start_period`.
    """
    rows = [
        sums
        for planning_period, table in forecasts
        for sums in _iter_accuracy_sums(planning_period, table, actuals, start_period, panel_index)
    ]
    schema = dict.fromkeys(_AccuracySums._fields, pl.Float64) | {"horizon": pl.Int64}
    totals = pl.DataFrame(rows, schema, orient="row").group_by("horizon").sum().sort("horizon")

    def compute_ratio(numerator: str, denominator: str) -> pl.Expr:
        return pl.when(pl.col(denominator) > 0).then(pl.col(numerator) / pl.col(denominator))

    # At a longer horizon, the naive forecast would use sales from after the planning date.
    has_naive_forecast = pl.col("horizon") < panel_index.periods.cycle_length
    naive_wape = pl.when(has_naive_forecast).then(compute_ratio("naive_absolute_error", "sold"))
    return totals.filter(pl.col("forecast_count") > 0).select(
        ahead="horizon",
        forecasts=pl.col("forecast_count").cast(pl.Int64),
        sold=pl.col("sold").round(2),
        wape=compute_ratio("absolute_error", "sold").round(4),
        naive_wape=naive_wape.round(4),
        chain_wape=compute_ratio("aggregate_error", "demand").round(4),
        bias=(compute_ratio("mean_forecast", "demand") - 1).round(4),
        coverage=compute_ratio("covered_count", "uncensored_count").round(4),
    )


def _iter_accuracy_sums(
    planning_period: int,
    table: pl.DataFrame,
    actuals: ForecastActuals,
    start_period: int,
    panel_index: PanelIndex,
) -> Iterator[_AccuracySums]:
    """Yield the sums for each reviewed period that the forecast `table` covers."""
    table = match_rows_to_series(table, panel_index.series)
    periods = panel_index.periods.to_index(table["day"].to_numpy())
    stop_period = min(periods.max(initial=-1) + 1, start_period + len(actuals.sold))
    for period in range(max(planning_period, start_period), stop_period):
        rows = table.filter(periods == period)
        # A series without a row has a forecast of zero.
        forecast = np.zeros((len(SCORED_FORECAST_COLUMNS), panel_index.series_count))
        forecast[:, rows["series"]] = rows.select(SCORED_FORECAST_COLUMNS).to_numpy().T
        period_actuals = ForecastActuals._make(values[period - start_period] for values in actuals)
        yield _compute_accuracy_sums(period - planning_period, forecast, period_actuals)


def _compute_accuracy_sums(
    horizon: int, forecast: Floats, actuals: ForecastActuals
) -> _AccuracySums:
    """Score `forecast` [column, series] against one period's `actuals` [series]."""
    is_scored = ~np.isnan(actuals.sold) & ((forecast[0] > 0) | (actuals.sold > 0))
    mean, lower_quantile, median, upper_quantile = forecast[:, is_scored]
    sold, available_units, demand, seasonal_naive = (values[is_scored] for values in actuals)
    is_uncensored = available_units > upper_quantile
    is_covered = is_uncensored & (lower_quantile <= sold) & (sold <= upper_quantile)

    def sum_absolute_errors(point_forecast: Floats) -> float:
        return float(np.abs(np.minimum(point_forecast, available_units) - sold).sum())

    return _AccuracySums(
        horizon=horizon,
        forecast_count=float(len(sold)),
        sold=float(sold.sum()),
        demand=float(demand.sum()),
        mean_forecast=float(mean.sum()),
        absolute_error=sum_absolute_errors(median),
        naive_absolute_error=sum_absolute_errors(seasonal_naive),
        uncensored_count=float(is_uncensored.sum()),
        covered_count=float(is_covered.sum()),
        aggregate_error=float(abs(mean.sum() - demand.sum())),
    )
