"""The data of a backtest's diagnostic charts: the distribution and location of a model's errors."""

from typing import Any

import numpy as np
import polars as pl

from shelfcast.analysis.backtest.evaluation import BacktestResult
from shelfcast.analysis.backtest.model_comparison import get_cutoff_dates
from shelfcast.arrays import Floats
from shelfcast.distributions.accuracy_metrics import (
    DECILES,
    compute_decile_calibration,
    compute_metrics_from_sums,
    sum_metric_terms_by_group,
)
from shelfcast.distributions.lattice_sampling import compute_normal_scores
from shelfcast.distributions.residual_quantiles import NORMAL_MAD_TO_STD_RATIO
from shelfcast.panel.panel import PanelIndex

# Scatter plots show a random sample of at most this many cells.
MAX_SCATTER_POINTS = 1500
# The maximum number of quantile levels in the quantile-quantile plot.
MAX_QQ_PLOT_POINTS = 200
# The number of equal-width bins in each histogram of errors.
ERROR_HISTOGRAM_BINS = 41
# The maximum number of rows in the table of the largest absolute errors.
LARGEST_ERROR_COUNT = 100
# A smaller forecast mean, in units, is for an item that is not on sale, and has no spread.
MIN_ON_SALE_MEAN = 1e-3


def compute_error_diagnostics(result: BacktestResult) -> dict[str, Any]:
    """Return the histograms, scatter plot, Q-Q plot and calibration curve of `result`, as lists.

    An error is the actual units minus the forecast mean. A standardized error is divided by the
    standard deviation of its forecast.
    """
    units, mean, deciles, _ = result.outcomes
    errors = units - mean
    scale = result.forecasts.scale[result.cells.is_scored].clip(1e-3)
    standardized_errors = errors * NORMAL_MAD_TO_STD_RATIO / scale
    on_sale_cells = np.flatnonzero(mean > MIN_ON_SALE_MEAN)
    plotted_cells = np.random.default_rng(0).permutation(on_sale_cells)[:MAX_SCATTER_POINTS]
    qq_point_count = min(len(on_sale_cells), MAX_QQ_PLOT_POINTS)
    qq_levels = (np.arange(qq_point_count) + 0.5) / max(qq_point_count, 1)
    error_quantiles: Floats = np.zeros(0)
    if qq_point_count:
        error_quantiles = np.quantile(standardized_errors[on_sale_cells], qq_levels)
    fraction_below, fraction_at_or_below = compute_decile_calibration(units, deciles)
    histogram_limit = max(float(np.quantile(np.abs(errors), 0.99)), 1e-3)
    return {
        "errors": _compute_histogram(errors, -histogram_limit, histogram_limit),
        "absolute": _compute_histogram(np.abs(errors), 0, histogram_limit),
        "points": _to_rounded_lists(
            actual=units[plotted_cells],
            mean=mean[plotted_cells],
            standard=standardized_errors[plotted_cells],
        ),
        "qq": _to_rounded_lists(normal=compute_normal_scores(qq_levels), standard=error_quantiles),
        "calibration": _to_rounded_lists(
            level=DECILES, below=fraction_below, up_to=fraction_at_or_below
        ),
    }


def find_largest_errors(result: BacktestResult, panel_index: PanelIndex) -> pl.DataFrame:
    """Return the `LARGEST_ERROR_COUNT` scored cells of `result`, by descending absolute error."""
    cells = result.cells.select_scored()
    units, mean, deciles, _ = result.outcomes
    sort_keys = -np.abs(units - mean)
    pivot = min(LARGEST_ERROR_COUNT, len(sort_keys) - 1)
    indices = sort_keys.argpartition(pivot)[:LARGEST_ERROR_COUNT]
    indices = indices[sort_keys[indices].argsort(kind="stable")]
    return panel_index.build_key_frame(cells.series[indices], cells.period[indices]).with_columns(
        get_cutoff_dates(panel_index, cells.origin[indices]),
        series=cells.series[indices],
        units=units[indices].astype(float).round(3),
        mean=mean[indices],
        low=deciles[indices, 0],
        high=deciles[indices, -1],
        error=(units - mean)[indices].round(3),
    )


def compute_series_scores(result: BacktestResult, panel_index: PanelIndex) -> pl.DataFrame:
    """Return the metrics of each series in `result`, by descending share of the pinball loss."""
    scored_series = result.cells.series[result.cells.is_scored]
    sums = sum_metric_terms_by_group(result.score_terms, scored_series, panel_index.series_count)
    metrics = compute_metrics_from_sums(sums)
    loss_shares = sums["pinball"] / max(sums["pinball"].sum().item(), 1e-9)
    table = pl.DataFrame(
        {
            "series": np.arange(panel_index.series_count),
            "units": sums["units"].round(1),
            "share": loss_shares.round(6),
            **{name: metrics[name].round(4) for name in ("wql", "mae", "bias", "coverage")},
        }
    )
    return table.filter(sums["rows"] > 0).sort("share", descending=True, maintain_order=True)


def _compute_histogram(values: Floats, low: float, high: float) -> dict[str, list[float]]:
    """Return the bin centres and counts. Values beyond `low` and `high` go to the outer bins."""
    counts, edges = np.histogram(values.clip(low, high), ERROR_HISTOGRAM_BINS, (low, high))
    return {"x": ((edges[1:] + edges[:-1]) / 2).tolist(), "y": counts.tolist()}


def _to_rounded_lists(**columns: Floats) -> dict[str, list[float]]:
    return {name: values.astype(float).round(3).tolist() for name, values in columns.items()}
