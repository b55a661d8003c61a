"""The `explore` command: find the data problems and the patterns in the sales."""

from dataclasses import replace

import polars as pl

from shelfcast.analysis.exploration.data_quality import find_data_problems
from shelfcast.analysis.exploration.tables import explore_sales
from shelfcast.export.output_files import validate_output_directory
from shelfcast.panel.sales_aggregation import aggregate_inputs
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.inputs import load_inputs
from shelfcast.pipeline.outputs import write_report_directory
from shelfcast.pipeline.panel import build_feature_context
from shelfcast.pipeline.results import ExploreResult
from shelfcast.reports.explore import render_explore_report
from shelfcast.reports.explore_findings import describe_exploration
from shelfcast.run_log import RunLog
from shelfcast.tables.sales import DUPLICATE_EXPORT_REASON, SalesData


def run_explore(context: RunContext) -> ExploreResult[pl.DataFrame]:
    """Explore the sales, and write the tables and the report if `out` is set."""
    settings, log = context.settings, context.log
    validate_output_directory(settings.out)
    inputs = load_inputs(context).inputs
    aggregated_inputs = aggregate_inputs(inputs, settings, log)
    features, _ = build_feature_context(context, aggregated_inputs)
    raw_features = features
    if aggregated_inputs is not inputs or settings.frequency:
        # Sums would hide the problems of single rows.
        raw_context = replace(context, log=RunLog()).with_settings(frequency=None, horizon=1)
        raw_features, _ = build_feature_context(raw_context, inputs)
    sales_with_duplicates = _read_sales_with_duplicates(inputs.sales, context)
    with log.track_step("Exploring"):
        problems = find_data_problems(inputs, raw_features, log.warnings, sales_with_duplicates)
        exploration = explore_sales(features, problems, raw_features.panel.periods.unit)
    if settings.out:
        with log.track_step("Writing"):
            report = render_explore_report(exploration, inputs, settings.target, log)
        write_report_directory(context, "report", exploration.tables, report)
    return ExploreResult(describe_exploration(exploration, settings.target), exploration.tables)


def _read_sales_with_duplicates(sales: SalesData, context: RunContext) -> SalesData | None:
    """If a repeated export was dropped from `sales`, read them again with it, to list its rows."""
    if not any(lines.reason == DUPLICATE_EXPORT_REASON for lines in sales.dropped_lines):
        return None
    return load_inputs(replace(context, log=RunLog()).with_settings(overlap="add")).inputs.sales
