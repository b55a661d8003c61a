"""The `explain` command: attribute each forecast to its causes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.analysis.explanation.attribution import (
    ForecastExplanation,
    attribute_forecast,
    build_requested_series_mask,
    compute_series_priorities,
    sample_by_priority,
    split_at_date,
)
from shelfcast.analysis.explanation.forecast_conditions import ForecastConditions
from shelfcast.analysis.explanation.what_if import (
    ScenarioPredictor,
    predict_scenario,
    resolve_what_if_changes,
)
from shelfcast.arrays import Floats, Ints
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.export.output_files import validate_output_directory
from shelfcast.models import FittedModel
from shelfcast.panel.assortment import build_closure_mask
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import fit_model_on_subsample, select_active_series
from shelfcast.pipeline.inputs import load_aggregated_inputs
from shelfcast.pipeline.outputs import write_report_directory
from shelfcast.pipeline.panel import build_panel
from shelfcast.pipeline.results import ExplainResult
from shelfcast.reports.explain import render_explain_report
from shelfcast.reports.explain_findings import describe_explanation
from shelfcast.tables.inputs import Inputs


@dataclass(frozen=True)
class _ForecastTask:
    """The panel as of the explained forecast, and the [series, period] sales after it, if known."""

    partitioned_panel: PartitionedPanel
    actual_sales: Floats | None
    horizon: int


def run_explain(context: RunContext) -> ExplainResult[pl.DataFrame]:
    """Explain the forecast, and write the tables and the report if `out` is set."""
    settings, log = context.settings, context.log
    validate_output_directory(settings.out)
    prepared = build_panel(context, load_aggregated_inputs(context))
    partitioned_panel, actual_sales = split_at_date(
        prepared.partitioned_panel, settings.as_of, prepared.horizon
    )
    task = _ForecastTask(partitioned_panel, actual_sales, prepared.horizon)
    subsample = partitioned_panel.build_training_subsample(settings)
    what_if_changes = resolve_what_if_changes(settings.what_if, subsample.panel)
    candidates = _select_candidates(context, task)
    model = fit_model_on_subsample(context, subsample, task.horizon)
    del subsample
    rng = np.random.default_rng(settings.seed)
    with log.track_step("Explaining"):
        series = _sample_candidates(context, task, model, candidates, rng)
        # The other sampled series are the background that defines an ordinary forecast.
        background = partitioned_panel.sample_series(
            settings.sample, settings.seed, required_series=series
        )
        feature_context = partitioned_panel.collect_feature_context(background)
        predictor = ScenarioPredictor(
            model, feature_context, background.searchsorted(series), task.horizon
        )
        conditions = _build_conditions(predictor, task, series, prepared.inputs)
        explanation = ForecastExplanation(
            conditions,
            *attribute_forecast(conditions, rng),
            scenarios=[predict_scenario(predictor, changes) for changes in what_if_changes],
            actual_sales=None if actual_sales is None else actual_sales[series].ravel(),
            candidate_count=len(candidates),
        )
    tables = {
        "contributions": explanation.build_contributions_table(),
        "importance": explanation.importance,
        "what_if": explanation.build_what_if_table(),
    }
    if settings.out:
        with log.track_step("Writing"):
            report = render_explain_report(explanation, prepared.inputs, settings, log)
        write_report_directory(context, "report", tables, report)
    return ExplainResult(describe_explanation(explanation, settings.target), **tables)


def _select_candidates(context: RunContext, task: _ForecastTask) -> Ints:
    """Return the requested series, without the inactive ones unless all are inactive."""
    is_requested = build_requested_series_mask(task.partitioned_panel.panel_index, context.settings)
    is_active = select_active_series(task.partitioned_panel, task.horizon, context.log)
    if task.actual_sales is not None:
        is_active |= (task.actual_sales > 0).any(1)
    is_candidate = is_requested & is_active
    return np.flatnonzero(is_candidate if is_candidate.any() else is_requested)


def _sample_candidates(
    context: RunContext,
    task: _ForecastTask,
    model: FittedModel,
    candidates: Ints,
    rng: np.random.Generator,
) -> Ints:
    """Return `candidates`, or a sample of them if they exceed the option `most_rows`."""
    max_series_count = max(context.settings.most_rows // task.horizon, 1)
    if len(candidates) <= max_series_count:
        return candidates
    origins = np.full(len(candidates), task.partitioned_panel.panel_index.today_index)
    mean = task.partitioned_panel.predict(model, candidates, origins, task.horizon).mean
    actual_sales = None if task.actual_sales is None else task.actual_sales[candidates]
    priorities = compute_series_priorities(mean, actual_sales)
    criterion = "largest forecasts" if actual_sales is None else "worst misses"
    context.log.info(
        f"Explained a sample: {max_series_count:,} of {len(candidates):,} series. Half have the "
        f"{criterion}, and half are drawn by chance. "
        "For others, use --only-stores, --only-items or --most-rows."
    )
    return candidates[sample_by_priority(priorities, max_series_count, rng)]


def _build_conditions(
    predictor: ScenarioPredictor, task: _ForecastTask, series: Ints, inputs: Inputs
) -> ForecastConditions:
    panel_index = task.partitioned_panel.panel_index
    today_index = panel_index.today_index
    is_closed = build_closure_mask(
        inputs, panel_index.series[series], panel_index.periods, today_index + task.horizon
    )
    return ForecastConditions(predictor, is_closed[today_index:].T)
