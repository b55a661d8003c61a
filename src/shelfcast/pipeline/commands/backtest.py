"""The `backtest` command: score models on rolling forecast origins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast import models
from shelfcast.analysis.backtest.evaluation import BacktestCells, BacktestResult, backtest_model
from shelfcast.analysis.backtest.model_comparison import (
    build_score_table,
    compare_models,
    get_cutoff_dates,
)
from shelfcast.analysis.backtest.windows import BacktestWindow, compute_cutoffs
from shelfcast.config import Settings
from shelfcast.distributions.forecast_tables import format_quantile_name
from shelfcast.errors import InputError, OptionName
from shelfcast.export.output_files import validate_output_directory
from shelfcast.features.feature_context import FeatureContext
from shelfcast.formatting import format_count
from shelfcast.optional_dependencies import require_model_extras
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.timeline import Timeline, build_timeline
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import fit_model_on_subsample
from shelfcast.pipeline.inputs import load_aggregated_inputs
from shelfcast.pipeline.outputs import write_report_directory
from shelfcast.pipeline.panel import PreparedData, build_panel
from shelfcast.pipeline.results import BacktestTables
from shelfcast.pipeline.user_model import UserModelAdapter
from shelfcast.reports.backtest import (
    BASELINE_MODEL_NAME,
    format_backtest_headline,
    render_backtest_report,
)
from shelfcast.run_log import RunLog

# The name that the tables give to the model of the option `model_file`.
SAVED_MODEL_NAME = "stored"
# The limit on models × windows × series × horizon, which bounds the memory of a backtest.
MAX_FORECAST_COUNT = 30_000_000
LEARNING_CURVE_SCHEMA = {
    "model": str,
    "network": str,
    "origin": int,
    "epoch": int,
    "training": float,
    "validation": float,
}


def run_backtest(context: RunContext) -> BacktestTables[pl.DataFrame]:
    """Score each model beside the baseline, and write the tables and report if `out` is set."""
    settings, log = context.settings, context.log
    validate_output_directory(settings.out)
    model_names = _list_model_names(context)
    prepared, cutoffs = _prepare_backtest_data(context)
    panel_index = prepared.panel_index
    windows = _build_windows(context, prepared, cutoffs, len(model_names))
    cells = BacktestCells.from_windows(windows)
    if not cells.is_scored.any():
        raise InputError(
            "insufficient_data",
            f"From {panel_index.periods.to_date(cutoffs[0])} on there is nothing to score: every "
            "series is new, closed or sold out.",
            option="windows",
            hint=t"Test more periods with {OptionName('windows')} or {OptionName('test_from')}.",
        )
    results = [_evaluate_model(context, name, windows, cells) for name in model_names]
    tables = BacktestTables(
        scores=build_score_table(results, panel_index),
        forecasts=_build_forecast_table(results, panel_index, settings.quantiles),
        comparisons=compare_models(results, panel_index, settings.seed),
        learning=_build_learning_table(results, panel_index),
    )
    log.report_progress(format_backtest_headline(tables.scores, tables.comparisons))
    if settings.out:
        report = render_backtest_report(
            results,
            tables.scores,
            tables.comparisons,
            tables.learning,
            prepared.partitioned_panel,
            prepared.inputs,
            log,
        )
        write_report_directory(context, "backtest", vars(tables), report)
    return tables


def _list_model_names(context: RunContext) -> list[str]:
    """Return the user's models, the saved or built-in ones, and the baseline, without repeats."""
    settings, user_models = context.settings, context.user_models
    if settings.model_file:
        built_in_names = [SAVED_MODEL_NAME]
    elif user_models and len(context.arguments["model"]) == len(user_models):
        built_in_names = []
    else:
        built_in_names = settings.model.split(",")
    require_model_extras("+".join(built_in_names))
    return list(dict.fromkeys([*user_models, *built_in_names, BASELINE_MODEL_NAME]))


def _prepare_backtest_data(context: RunContext) -> tuple[PreparedData, list[int]]:
    """Return the panel, and the forecast origin of each window."""
    inputs = load_aggregated_inputs(context)
    timeline = build_timeline(inputs, context.settings, RunLog())
    cutoffs = _choose_cutoffs(timeline, context.settings)
    return build_panel(context, inputs, select_test_start=lambda _: cutoffs[0]), cutoffs


def _choose_cutoffs(timeline: Timeline, settings: Settings) -> list[int]:
    test_from, period_count = settings.test_from, timeline.recorded_period_count
    if test_from is not None and settings.windows:
        raise InputError(
            "conflicting_options",
            t"{OptionName('windows')} and {OptionName('test_from')} both set the test start.",
            option="test_from",
            hint="Give only one.",
        )
    first_cutoff = None
    if isinstance(test_from, float):
        first_cutoff = period_count - max(round(test_from * period_count), 1)
    elif test_from is not None:
        first_cutoff = int(timeline.periods.to_index(test_from))
    return compute_cutoffs(
        period_count,
        timeline.periods,
        timeline.horizon,
        settings.windows,
        settings.step,
        first_cutoff,
    )


def _build_windows(
    context: RunContext, prepared: PreparedData, cutoffs: list[int], model_count: int
) -> list[BacktestWindow]:
    """Return one window for each fit: for each cutoff with `refit`, or else for all together."""
    periods, horizon, refit = prepared.panel_index.periods, prepared.horizon, context.settings.refit
    forecast_count = model_count * len(cutoffs) * prepared.panel_index.series_count * horizon
    if forecast_count > MAX_FORECAST_COUNT:
        raise InputError(
            "limit_exceeded",
            f"This backtest would make {forecast_count:,} forecasts, past the limit of "
            f"{MAX_FORECAST_COUNT:,}.",
            option="windows",
            hint=t"Reduce {OptionName('windows')} or {OptionName('horizon')}, or list fewer "
            t"models in {OptionName('model')}.",
        )
    context.log.info(
        f"Testing {format_count(len(cutoffs), 'window')} of {format_count(horizon, periods.unit)} "
        f"from {periods.to_date(cutoffs[0])}, with each model fitted "
        f"{'before each' if refit else 'once, on the sales before that'}."
    )
    cutoff_groups = [(cutoff,) for cutoff in cutoffs] if refit else [tuple(cutoffs)]
    return [BacktestWindow(prepared.partitioned_panel, group, horizon) for group in cutoff_groups]


def _evaluate_model(
    context: RunContext, name: str, windows: Sequence[BacktestWindow], cells: BacktestCells
) -> BacktestResult:
    settings, horizon = context.settings, windows[0].horizon

    def fit_named_model(subsample: FeatureContext) -> models.FittedModel:
        if name in context.user_models:
            user_model = context.user_models[name]
            return UserModelAdapter.fit(user_model, subsample, context.frame_converter)
        if name == SAVED_MODEL_NAME:
            return fit_model_on_subsample(context, subsample, horizon)
        return models.fit(subsample, horizon, replace(settings, model=name), context.log)

    with context.log.track_step(f"Testing {name}"):
        return backtest_model(name, fit_named_model, windows, cells, settings, settings.quantiles)


def _build_forecast_table(
    results: Sequence[BacktestResult], panel_index: PanelIndex, levels: Sequence[float]
) -> pl.DataFrame:
    cells = results[0].cells
    keys = panel_index.build_key_frame(cells.series, cells.period)
    actual_columns = [get_cutoff_dates(panel_index, cells.origin), pl.Series("units", cells.units)]
    if not np.isnan(cells.stockout).all():
        actual_columns.append(pl.Series("stockout", cells.stockout))
    tables = []
    for result in results:
        quantile_columns = [
            pl.Series(format_quantile_name(level), values)
            for level, values in zip(levels, result.forecasts.quantiles.T, strict=True)
        ]
        table = keys.with_columns(
            pl.Series("mean", result.forecasts.mean),
            *quantile_columns,
            pl.lit(result.model_name).alias("model"),
            *actual_columns,
            scored=cells.is_scored,
        )
        tables.append(table)
    return pl.concat(tables)


def _build_learning_table(
    results: Sequence[BacktestResult], panel_index: PanelIndex
) -> pl.DataFrame:
    points = [
        {"model": result.model_name, **point}
        for result in results
        for point in result.learning_curves
    ]
    table = pl.DataFrame(points, LEARNING_CURVE_SCHEMA)
    cutoff_dates = get_cutoff_dates(panel_index, np.array(table["origin"], int))
    return table.replace_column(table.get_column_index("origin"), cutoff_dates)
