"""The report of `backtest`: the models' scores, overall and by group, and error diagnostics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from shelfcast.analysis.backtest.error_diagnostics import (
    compute_error_diagnostics,
    compute_series_scores,
    find_largest_errors,
)
from shelfcast.analysis.backtest.evaluation import BacktestResult
from shelfcast.arrays import Ints
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.formatting import format_count
from shelfcast.reports.chart_data import encode_csv_rows, list_product_names, to_json_columns
from shelfcast.reports.rendering import render_report
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs

BASELINE_MODEL_NAME = "seasonal-naive"
WQL_LABEL = "weighted quantile loss (WQL)"
# The maximum number of values in the charts of single series. More make the page slow to open.
MAX_BACKTEST_CHART_VALUES = 1_500_000
# A chart has up to three traces per model: the mean and the two ends of the 80% interval.
TRACES_PER_MODEL = 3
# The number of periods that a chart shows before the first forecast, by period unit.
CHART_LEAD_IN_PERIODS = {"day": 42, "week": 52, "month": 24}


def format_backtest_headline(scores: pl.DataFrame, comparisons: pl.DataFrame) -> str:
    """Name the best model in `scores`, and compare it with the second best and the baseline.

    `comparisons` holds the confidence interval of the difference between each pair of models.
    """
    ranking = scores.filter(by="overall").drop_nulls("wql").sort("wql", maintain_order=True)
    if ranking.is_empty():
        return (
            f"Nothing was sold in the tested periods, so there is no {WQL_LABEL}. See MAE and RMSE."
        )
    (best_model, best_loss), *other_models = ranking.select("model", "wql").rows()
    if not other_models:
        return f"{best_model} has a {WQL_LABEL} of {best_loss:.4f}."
    sentences = [f"{best_model} has the lowest {WQL_LABEL}, {best_loss:.4f}."]
    second_model, _ = other_models[0]
    for model, loss in other_models:
        if model not in (second_model, BASELINE_MODEL_NAME):
            continue
        gain = 1 - best_loss / loss if loss else 0
        significance = _describe_significance(comparisons, best_model, model)
        sentences.append(f"That is {gain:.1%} less than {model}'s {loss:.4f}; {significance}.")
    return " ".join(sentences)


def _describe_significance(comparisons: pl.DataFrame, first_model: str, second_model: str) -> str:
    models = [first_model, second_model]
    comparison = comparisons.filter(
        pl.col("model").is_in(models), pl.col("against").is_in(models), score="wql"
    )
    lower_bound, upper_bound = comparison.select("low", "high").row(0)
    if lower_bound is None:
        return "too few periods were tested to tell that from chance"
    if lower_bound * upper_bound > 0:
        return "the gain is beyond chance"
    return "the gain could be chance"


def render_backtest_report(
    results: Sequence[BacktestResult],
    scores: pl.DataFrame,
    comparisons: pl.DataFrame,
    learning_curves: pl.DataFrame,
    partitioned_panel: PartitionedPanel,
    inputs: Inputs,
    log: RunLog,
) -> bytes:
    """Return the report as HTML.

    `results` has one element per model. `scores`, `comparisons` and `learning_curves` are the
    exported tables. `partitioned_panel` supplies the sales, and `inputs` the product names.
    """
    panel_index = partitioned_panel.panel_index
    periods = panel_index.periods
    cells = results[0].cells
    first_period, last_period = int(cells.period.min()), int(cells.period.max())
    chart_start = max(first_period - CHART_LEAD_IN_PERIODS[periods.unit], 0)
    data = {
        "key_columns": panel_index.key_columns,
        "period_unit": periods.unit,
        "product_names": list_product_names(inputs, panel_index.series["item"]),
        "scores": to_json_columns(scores),
        "comparisons": to_json_columns(comparisons),
        "learning_curves": to_json_columns(learning_curves),
        **_build_series_data(results, partitioned_panel, range(chart_start, last_period + 1)),
    }
    ranking = scores.filter(by="overall").sort("wql", nulls_last=True, maintain_order=True)
    window_count_text = format_count(len(np.unique(cells.origin)), "window")
    date_range = f"{periods.to_date(first_period)} to {periods.to_date(last_period)}"
    return render_report(
        "backtest",
        f"Backtest of {window_count_text}, {date_range}",
        log,
        data,
        headline=format_backtest_headline(scores, comparisons),
        best_scores=ranking.row(0, named=True),
        period_unit=periods.unit,
        model_names=ranking["model"].to_list(),
        has_comparisons=len(comparisons) > 0,
        has_learning_curves=len(learning_curves) > 0,
    )


def _build_series_data(
    results: Sequence[BacktestResult], partitioned_panel: PartitionedPanel, chart_periods: range
) -> dict[str, Any]:
    """Return each model's diagnostics, and the charts of the series with the largest losses."""
    panel_index = partitioned_panel.panel_index
    series_scores = [compute_series_scores(result, panel_index) for result in results]
    largest_errors = [find_largest_errors(result, panel_index) for result in results]
    values_per_series = len(chart_periods) * (1 + TRACES_PER_MODEL * len(results))
    max_series = max(MAX_BACKTEST_CHART_VALUES // values_per_series, 1)
    highest_loss_series = series_scores[0]["series"][:max_series]
    series_indices = np.unique(
        pl.concat([highest_loss_series, *(errors["series"] for errors in largest_errors)])
    )
    series_keys = panel_index.series[series_indices].select(panel_index.key_columns)
    period_slice = slice(chart_periods.start, chart_periods.stop)
    (sales,) = partitioned_panel.collect_series_rows(
        series_indices, lambda panel, local_indices: [panel.units[period_slice, local_indices].T]
    )
    is_charted = pl.col("series").is_in(series_indices.tolist())
    return {
        "tested_series_count": len(series_scores[0]),
        "dates": panel_index.periods.to_dates(np.array(chart_periods)).astype(str).tolist(),
        "series_keys": {"series": series_indices.tolist(), **to_json_columns(series_keys)},
        "actual_sales": encode_csv_rows(sales),
        "models": [
            {
                "name": result.model_name,
                "diagnostics": compute_error_diagnostics(result),
                "largest_errors": to_json_columns(errors),
                "series_scores": to_json_columns(scores.filter(is_charted)),
                "forecasts": _encode_forecasts(
                    result, series_indices, chart_periods, is_only_model=len(results) == 1
                ),
            }
            for result, scores, errors in zip(results, series_scores, largest_errors, strict=True)
        ],
    }


def _encode_forecasts(
    result: BacktestResult, series_indices: Ints, chart_periods: range, *, is_only_model: bool
) -> dict[str, list[str]]:
    """Return each trace of the forecast, with one CSV row per series in sorted `series_indices`.

    Where windows overlap, the latest forecast is used. The baseline model has an interval only if
    `is_only_model`.
    """
    cells, forecasts = result.cells, result.forecasts
    cell_indices = np.flatnonzero(np.isin(cells.series, series_indices))
    row_indices = series_indices.searchsorted(cells.series[cell_indices])
    column_indices = cells.period[cell_indices] - chart_periods.start
    latest_cells = np.full((len(series_indices), len(chart_periods)), -1)
    np.maximum.at(latest_cells, (row_indices, column_indices), cell_indices)
    traces = {"mean": forecasts.mean}
    if is_only_model or result.model_name != BASELINE_MODEL_NAME:
        traces["lower_quantile"] = forecasts.deciles[:, 0]
        traces["upper_quantile"] = forecasts.deciles[:, -1]
    return {
        name: encode_csv_rows(np.where(latest_cells < 0, np.nan, values[latest_cells]))
        for name, values in traces.items()
    }
