"""The `review` command: what was sold, wasted and lost, according to the journal."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from shelfcast.analysis.review.forecast_accuracy import SCORED_FORECAST_COLUMNS
from shelfcast.analysis.review.operations_review import (
    JournalHistory,
    OperationsReview,
    ReviewFindings,
)
from shelfcast.analysis.review.response_summary import summarize_customer_response
from shelfcast.config import Settings
from shelfcast.errors import InputError, OptionName
from shelfcast.export.output_files import validate_output_directory
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.inventory.ordering.forecast_snapshot import FORECAST_SNAPSHOT_PERIODS
from shelfcast.inventory.primary_demand import find_substitution_groups
from shelfcast.inventory.replenishment_problem import build_replenishment_problem
from shelfcast.journal.plan_repository import DELIVERY_KEY
from shelfcast.journal.repository import ENTRY_HEADER_SCHEMA, open_journal
from shelfcast.panel.panel import Panel, PanelIndex
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.entries import build_missing_journal_error
from shelfcast.pipeline.journal_snapshot import JournalSnapshot
from shelfcast.pipeline.order_messages import format_store_clause
from shelfcast.pipeline.ordering import MIN_CYCLE_PERIODS, get_discrepancy_rates
from shelfcast.pipeline.outputs import write_report_directory
from shelfcast.pipeline.panel import PreparedData, prepare_ordering_data
from shelfcast.pipeline.results import ReviewResult
from shelfcast.reports.review import describe_review, render_review_report
from shelfcast.run_log import RunLog
from shelfcast.tables.keys import SERIES_KEYS, normalize_id

# The length of a review without the option `start`.
DEFAULT_REVIEW_DAYS = 56
# Part of the header by which a review's `overrides.csv` differs from a planner's own file.
OVERRIDES_HEADER_FRAGMENT = b"suggested_units,units,gain"


def run_review(context: RunContext) -> ReviewResult[pl.DataFrame]:
    """Review the past days, and write the tables, the summary and the report if `out` is set."""
    settings, log = context.settings, context.log
    _validate_review_directory(settings.out)
    review = build_review(context)
    summary = review.build_summary()
    log.report_progress(" ".join(describe_review(summary)))
    if settings.out:
        tables = {"ledger": review.ledger, "overrides": review.overrides}
        report = render_review_report(review, log)
        write_report_directory(context, "review", tables, report, summary)
    return ReviewResult(review.ledger, review.overrides, summary, log.warnings)


def build_review(context: RunContext) -> OperationsReview:
    """Return the review of the run's files and journal, and log what needs a check."""
    settings, log = context.settings, context.log
    prepared, snapshot = prepare_ordering_data(context)
    panel_index, partitioned_panel = prepared.panel_index, prepared.partitioned_panel
    start, stop = _choose_review_periods(settings, prepared, snapshot)
    is_integer = np.ones(panel_index.series_count, bool)
    problem = build_replenishment_problem(prepared.inputs, panel_index, is_integer, settings, log)
    substitution_groups = find_substitution_groups(panel_index, prepared.inputs)
    has_markdowns = problem.policy.markdown_policy is not None or any(
        partitioned_panel.panels.map_and_collect(_has_markdowns_since, start)
    )
    measures_response = has_markdowns or substitution_groups is not None
    with log.track_step("Following the shelves"):
        partition_findings = partitioned_panel.panels.map_and_collect(
            ReviewFindings.from_panel,
            prepared.partition_inputs,
            partitioned_panel.scatter_by_series(problem.policy.select_series),
            get_discrepancy_rates(prepared),
            range(start, stop),
            measures_response,
        )
        findings = ReviewFindings.from_partitions(
            partition_findings, partitioned_panel.partition_index
        )
    _warn_about_findings(findings, panel_index, log)
    entries = ENTRY_HEADER_SCHEMA.to_frame()
    if snapshot is not None:
        with open_journal(snapshot.path, as_of_entry_id=snapshot.last_entry_id) as journal:
            entries = journal.list_entries()
    customer_response = {}
    if findings.response_history is not None:
        with log.track_step("Measuring how shoppers respond"):
            customer_response = summarize_customer_response(
                findings.response_history, panel_index, substitution_groups, has_markdowns, settings
            )
    return OperationsReview.from_findings(
        findings,
        problem,
        panel_index,
        prepared.discrepancy_rates,
        JournalHistory(entries, _iter_stored_forecasts(snapshot, prepared, start, stop)),
        customer_response,
    )


def _has_markdowns_since(panel: Panel, start: int) -> bool:
    return panel.markdowns is not None and bool(panel.markdowns["units"][start:].any())


def _validate_review_directory(directory: Path | None) -> None:
    """Refuse to replace a planner's own `overrides.csv`, which is a likely name for that input."""
    validate_output_directory(directory)
    if directory is None:
        return
    path = directory / "overrides.csv"
    with suppress(OSError):
        if OVERRIDES_HEADER_FRAGMENT not in path.read_bytes():
            raise InputError(
                "invalid_output",
                f"{path} is not from a review, and would be replaced.",
                option="out",
                hint=t"Give {OptionName('out')} another directory.",
            )


def _choose_review_periods(
    settings: Settings, prepared: PreparedData, snapshot: JournalSnapshot | None
) -> tuple[int, int]:
    """Return the first period to review, and the one after the last."""
    periods, partitioned_panel = prepared.panel_index.periods, prepared.partitioned_panel
    stop = partitioned_panel.recorded_period_count
    first_sales_date, last_sales_date = periods.get_date_range(stop)
    first_recorded = stop
    if snapshot is not None:
        planning_periods = periods.to_index(snapshot.plans["morning"].to_numpy())
        first_recorded = int(planning_periods.min(initial=stop))
    if first_recorded == stop:
        first_recorded = min(partitioned_panel.panels.map_and_collect(_find_first_delivery))
    if first_recorded >= stop and snapshot is None:
        raise build_missing_journal_error()
    if first_recorded >= stop:
        raise InputError(
            "insufficient_data",
            f"The sales end on {last_sales_date}, and the journal {settings.journal} has no plan "
            "until then, so there is nothing to review yet.",
            hint="Give it later sales.",
        )
    if settings.start is None:
        period_count = max(DEFAULT_REVIEW_DAYS // periods.days_per_period, MIN_CYCLE_PERIODS)
        return max(stop - period_count, first_recorded, 0), stop
    start = int(periods.to_index(settings.start))
    if not 0 <= start < stop:
        raise InputError(
            "date_out_of_range",
            t"{OptionName('start')} is {settings.start}, but the sales run from "
            t"{first_sales_date} to {last_sales_date}.",
            option="start",
            hint="Give a day in between.",
        )
    return start, stop


def _find_first_delivery(panel: Panel) -> int:
    """Return the first period with a recorded delivery, or else the planning period."""
    if panel.delivered_units is None:
        return panel.today_index
    has_record = ~np.isnan(panel.delivered_units).all(1)
    return int(np.flatnonzero(has_record).min(initial=panel.today_index))


def _iter_stored_forecasts(
    snapshot: JournalSnapshot | None, prepared: PreparedData, start: int, stop: int
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Yield each plan's period and forecast, one at a time, since all may not fit in memory."""
    if snapshot is None:
        return
    periods, current_ids = prepared.panel_index.periods, _map_current_ids(prepared)
    for entry_id, planning_date in snapshot.plans.select("entry", "morning").rows():
        planning_period = int(periods.to_index(planning_date))
        if not start - FORECAST_SNAPSHOT_PERIODS < planning_period < stop:
            continue
        with open_journal(snapshot.path) as journal:
            columns = [*DELIVERY_KEY, *SCORED_FORECAST_COLUMNS]
            forecast = journal.read_table("forecast", [entry_id], columns)
        if forecast is None:
            continue
        for key, id_by_normalized in current_ids.items():
            outdated_ids = set(forecast[key].unique()) - set(id_by_normalized.values())
            replacements = {
                old_id: id_by_normalized.get(normalize_id(old_id), old_id)
                for old_id in outdated_ids
            }
            forecast = forecast.with_columns(pl.col(key).replace(replacements))
        yield planning_period, forecast


def _map_current_ids(prepared: PreparedData) -> dict[str, dict[str, str]]:
    """Return, for store and item, the current id of each normalized current or replaced id."""
    series, products = prepared.panel_index.series, prepared.inputs.products
    current_ids = {
        key: {normalize_id(name): name for name in series[key].unique()} for key in SERIES_KEYS
    }
    if products is not None:
        replacements = products.select("replaces", "item").drop_nulls().rows()
        successors = {normalize_id(old_id): new_id for old_id, new_id in replacements}
        current_ids["item"] = successors | current_ids["item"]
    return current_ids


def _warn_about_findings(findings: ReviewFindings, panel_index: PanelIndex, log: RunLog) -> None:
    ledger, series = findings.ledger, panel_index.series
    if len(assumed := ledger.filter(pl.col("delivered") > 0, delivery="assumed")):
        assumed_units = format_count(round(assumed["delivered"].sum()), "unit")
        log.warning(
            f"Nothing records what came on {format_count(len(assumed), 'line')}, from "
            f"{assumed['date'].min()!s} to {assumed['date'].max()!s}. The sales suggest about "
            f"{assumed_units}, so their waste is a rough guess."
        )
    if len(missing := ledger.filter(pl.col("real_sales").is_null())):
        missing_periods = format_count(missing["date"].n_unique(), panel_index.periods.unit)
        estimated_units = format_count(round(missing["sold"].sum()), "unit")
        log.warning(
            f"The sales are missing or cut off on {missing_periods}. "
            f"What was sold includes an estimated {estimated_units}."
        )
    if len(stores := series["store"].filter(findings.is_contradicted).unique().sort()):
        log.warning(
            f"The sales{format_store_clause(stores, panel_index)} contradict the recorded orders, "
            "so the waste and the sell-outs are not to be trusted. "
            "Record what was really delivered."
        )
    unpriced_series = ledger.filter(pl.col("margin").is_null())["series"]
    if len(items := series["item"].gather(unpriced_series).unique().sort()):
        log.warning(
            f"Left out of the money, for want of a price or a cost: {format_truncated_list(items)}."
        )
