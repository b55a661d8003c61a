"""The report of `explain`: contributions to forecasts, what-if scenarios and importance.

A row is one series in one forecast period. Rows are ordered by series, and then by period.
"""

from typing import Any

import numpy as np
import polars as pl

from shelfcast.analysis.explanation.attribution import (
    ForecastExplanation,
    compute_series_priorities,
    sample_by_priority,
)
from shelfcast.analysis.explanation.what_if import WhatIfScenario
from shelfcast.arrays import Ints
from shelfcast.config import Settings
from shelfcast.formatting import format_count
from shelfcast.reports.chart_data import list_product_names, to_compact_list, to_json_columns
from shelfcast.reports.explain_findings import (
    describe_explanation,
    describe_forecast_conditions,
    describe_scenario_lift,
    find_largest_error_row,
)
from shelfcast.reports.rendering import format_column_label, format_long_date, render_report
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs

# The maximum number of values that the page embeds for single forecasts, which is about 5 MB.
MAX_EXPLAIN_CHART_VALUES = 900_000
# Every row embeds its base, its mean, its actual sales and the index of its conditions.
FIXED_VALUES_PER_ROW = 4
# The number of features in the force plot of one forecast.
TOP_FEATURE_COUNT = 6
# The maximum numbers of rows and of features in the beeswarm and dependence plots.
MAX_CONTRIBUTION_POINTS = 500
MAX_PLOTTED_FEATURES = 40
# A row counts as on sale if its mean exceeds this fraction of its base.
MIN_ON_SALE_FRACTION = 0.01
# The number of periods of sales that a chart shows before the forecast.
EXPLAIN_HISTORY_PERIODS = 28


def render_explain_report(
    explanation: ForecastExplanation, inputs: Inputs, settings: Settings, log: RunLog
) -> bytes:
    """Return the report of `explanation` as HTML.

    `inputs` supplies the product names. If not all series fit, `settings.seed` seeds the sample.
    """
    panel = explanation.predictor.feature_context.panel
    rng = np.random.default_rng(settings.seed)
    displayed_series = _sample_displayed_series(explanation, rng)
    contribution_sample = _sample_contributions(explanation, rng)
    importance = explanation.importance.with_columns(pl.col("feature").str.replace_all("_", " "))
    data = {
        "period_unit": panel.periods.unit,
        "target_label": settings.target.title(),
        "key_columns": panel.key_columns,
        "product_names": list_product_names(inputs, panel.series["item"]),
        **_build_forecast_data(explanation, displayed_series),
        "cause_magnitudes": [
            float(np.abs(units).mean()) for units in explanation.cause_contributions.values()
        ],
        "feature_names": list(map(format_column_label, explanation.contributions.feature_causes)),
        "importance": to_json_columns(importance),
        "contribution_sample": contribution_sample,
        "scenario_totals": [
            _sum_scenario_by_key(explanation, scenario) for scenario in explanation.scenarios
        ],
    }
    origin_date = format_long_date(panel.periods.to_date(panel.today_index))
    return render_report(
        "explain",
        f"Why the forecast from {origin_date} is what it is",
        log,
        data,
        findings=describe_explanation(explanation, settings.target),
        scenario_findings=[
            describe_scenario_lift(explanation, scenario) for scenario in explanation.scenarios
        ],
        is_exact=explanation.is_exact,
        has_trees=explanation.is_exact and bool(explanation.importance["splits"].sum()),
        sampling_notices=_describe_sampling(
            explanation, len(displayed_series), contribution_sample
        ),
    )


def _sample_displayed_series(explanation: ForecastExplanation, rng: np.random.Generator) -> Ints:
    """Return the indices into `explanation.predictor.series` of the series that fit the page."""
    horizon = explanation.predictor.horizon
    mean = explanation.mean.reshape(-1, horizon)
    actual_sales = explanation.actual_sales
    if actual_sales is not None:
        actual_sales = actual_sales.reshape(mean.shape)
    values_per_row = (
        len(explanation.cause_contributions)
        + len(explanation.scenarios)
        + 2 * TOP_FEATURE_COUNT  # Each has an index and a contribution.
        + FIXED_VALUES_PER_ROW
    )
    values_per_series = horizon * values_per_row + EXPLAIN_HISTORY_PERIODS
    max_series = max(MAX_EXPLAIN_CHART_VALUES // values_per_series, 1)
    return sample_by_priority(compute_series_priorities(mean, actual_sales), max_series, rng)


def _build_forecast_data(
    explanation: ForecastExplanation, displayed_series: Ints
) -> dict[str, Any]:
    """Return the keys and sales history of `displayed_series`, and the values of their rows."""
    panel = explanation.predictor.feature_context.panel
    horizon = explanation.predictor.horizon
    rows = (displayed_series[:, None] * horizon + np.arange(horizon)).ravel()
    series_indices = explanation.predictor.series[displayed_series]
    sales_history = panel.units[-EXPLAIN_HISTORY_PERIODS:]
    dates = panel.periods.to_dates(panel.today_index + np.arange(-len(sales_history), horizon))
    condition_texts, condition_indices = np.unique(
        describe_forecast_conditions(explanation, rows), return_inverse=True
    )
    actual_sales = explanation.actual_sales
    return {
        "key_values": [
            panel.series[column].gather(series_indices).to_list() for column in panel.key_columns
        ],
        "dates": dates.astype(str).tolist(),
        "horizon": horizon,
        "sales_history": [to_compact_list(sales_history[:, index]) for index in series_indices],
        "initial_row": _select_initial_row(explanation, rows),
        "base_units": to_compact_list(explanation.contributions.base_units[rows]),
        "mean": to_compact_list(explanation.mean[rows]),
        "actual_sales": None if actual_sales is None else to_compact_list(actual_sales[rows]),
        "causes": [
            {"name": format_column_label(cause), "units": to_compact_list(units[rows])}
            for cause, units in explanation.cause_contributions.items()
        ],
        "conditions": {"texts": condition_texts.tolist(), "indices": condition_indices.tolist()},
        "top_features": _find_top_features(explanation, rows),
        "scenarios": [
            {"name": scenario.name, "mean": to_compact_list(scenario.mean.ravel()[rows])}
            for scenario in explanation.scenarios
        ],
    }


def _select_initial_row(explanation: ForecastExplanation, rows: Ints) -> int:
    """Return the index into `rows` of the largest error, or else of the largest forecast."""
    largest_error_row = find_largest_error_row(explanation)
    if largest_error_row is None:
        return int(explanation.mean[rows].argmax())
    return int(rows.searchsorted(largest_error_row))


def _find_top_features(explanation: ForecastExplanation, rows: Ints) -> dict[str, list[Any]]:
    """Return the indices and contributions of the strongest features, both as [rank, row]."""
    contributions = explanation.contributions.units[:, rows]
    feature_indices = np.argsort(-np.abs(contributions), axis=0)[:TOP_FEATURE_COUNT]
    top_contributions = np.take_along_axis(contributions, feature_indices, 0)
    return {
        "feature_indices": feature_indices.tolist(),
        "units": [to_compact_list(units) for units in top_contributions],
    }


def _sample_contributions(
    explanation: ForecastExplanation, rng: np.random.Generator
) -> dict[str, Any] | None:
    """Return the features' values and contributions, as [feature, row], for random on-sale rows.

    Return None if the model has no exact contributions, or if no row is on sale.
    """
    contributions = explanation.contributions
    is_on_sale = explanation.mean > MIN_ON_SALE_FRACTION * contributions.base_units
    rows = rng.permutation(np.flatnonzero(is_on_sale))[:MAX_CONTRIBUTION_POINTS]
    if not explanation.is_exact or not len(rows):
        return None
    base_units = contributions.base_units[rows]
    units = contributions.units[:, rows].astype(float)
    feature_values = contributions.feature_values[:, rows].astype(float)
    relative_magnitudes = np.abs(units / base_units).mean(1)
    feature_indices = np.argsort(-relative_magnitudes, kind="stable")[:MAX_PLOTTED_FEATURES]
    return {
        "base_units": base_units.round(5).tolist(),
        "feature_indices": feature_indices.tolist(),
        "units": units[feature_indices].round(4).tolist(),
        "feature_values": [
            to_compact_list(values, decimals=3) for values in feature_values[feature_indices]
        ],
    }


def _sum_scenario_by_key(
    explanation: ForecastExplanation, scenario: WhatIfScenario
) -> dict[str, Any]:
    """Return, per key column, the forecast totals over the rows that `scenario` changes."""
    changed_rows = explanation.row_keys.with_columns(
        planned_units=explanation.mean, scenario_units=scenario.mean.ravel()
    ).filter(scenario.is_changed.ravel() & (explanation.mean > 0))
    totals = pl.col("planned_units", "scenario_units").cast(pl.Float64).sum().round(3)
    return {
        column: to_json_columns(changed_rows.group_by(name=column).agg(totals).sort("name"))
        for column in explanation.predictor.feature_context.panel.key_columns
    }


def _describe_sampling(
    explanation: ForecastExplanation,
    displayed_count: int,
    contribution_sample: dict[str, Any] | None,
) -> list[str]:
    """Return a notice for each section of the page that shows only a sample."""
    row_count = explanation.mean.size
    series_count = row_count // explanation.predictor.horizon
    notices = []
    if series_count < explanation.candidate_count:
        notices.append(
            f"The page and its files cover {series_count:,} "
            f"of {explanation.candidate_count:,} series."
        )
    if displayed_count < series_count:
        notices.append(
            f"{displayed_count:,} series can be opened here; the files have {series_count:,}."
        )
    if contribution_sample and (point_count := len(contribution_sample["base_units"])) < row_count:
        notices.append(
            f"The dots are {point_count} of {format_count(row_count, 'forecast')}, "
            "drawn by chance from those on sale."
        )
    return notices
