"""The `schedule` command: rank each store's weekly delivery calendars by simulation."""

import polars as pl

from shelfcast.errors import InputError, OptionName
from shelfcast.export.output_files import validate_output_directory
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.formatting import format_truncated_list
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.inventory.simulation.policy_calibration import fill_partial_week
from shelfcast.inventory.simulation.schedule_search import (
    ScheduleRanker,
    add_inferred_closed_days,
    select_median_week,
)
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import fit_model, predict_demand, select_active_series
from shelfcast.pipeline.ordering import build_problem, calibrate_problem, compute_training_horizon
from shelfcast.pipeline.outputs import write_report_directory
from shelfcast.pipeline.panel import PreparedData, prepare_ordering_data
from shelfcast.reports.schedule import describe_schedule_advice, render_schedule_report

# Three weeks are forecast, and each store's median week is simulated.
FORECAST_DAY_COUNT = 21


def run_schedule(context: RunContext) -> pl.DataFrame:
    """Return the ranked calendars, and write them with the report if `out` is set."""
    settings, log = context.settings, context.log
    validate_output_directory(settings.out)
    prepared, _ = prepare_ordering_data(context)
    ranking = _rank_schedules(context, prepared, _build_schedule_problem(context, prepared))
    log.report_progress(" ".join(describe_schedule_advice(ranking)))
    table = ranking
    if "store" not in prepared.panel_index.key_columns:
        table = table.drop("store")
    if table["route"].is_null().all():
        table = table.drop("route")
    if settings.out:
        report = render_schedule_report(ranking, log)
        write_report_directory(context, "schedules", {"schedules": table}, report)
    return table


def _build_schedule_problem(context: RunContext, prepared: PreparedData) -> ReplenishmentProblem:
    """Return the problem, or raise `InputError` without daily sales and delivery costs."""
    panel_index, log = prepared.panel_index, context.log
    if panel_index.periods.unit != "day":
        raise InputError(
            "insufficient_data",
            f"{prepared.inputs.sales.label} is read by the {panel_index.periods.unit}, but "
            "delivery days can only be chosen from daily sales.",
            option="frequency",
            hint=t"Export those, and leave out {OptionName('frequency')}.",
        )
    is_active = select_active_series(prepared.partitioned_panel, FORECAST_DAY_COUNT, log)
    problem = build_problem(prepared, panel_index.today_index, is_active, context.settings, log)
    if len(unpriced := problem.calendar_table.filter(pl.col("delivery_cost").is_null())):
        stores = format_truncated_list(unpriced["store"].unique().sort()) or "the store"
        raise InputError(
            "missing_option",
            "The cost of one delivery stop is missing.",
            option="delivery_cost",
            hint=t"Give {OptionName('delivery_cost')}, or a delivery_cost in the locations for "
            t"{stores}.",
        )
    return problem


def _rank_schedules(
    context: RunContext, prepared: PreparedData, problem: ReplenishmentProblem
) -> pl.DataFrame:
    settings, log = context.settings, context.log
    panel_index, partitioned_panel = prepared.panel_index, prepared.partitioned_panel
    model = fit_model(context, partitioned_panel, compute_training_horizon(problem, prepared))
    problem = calibrate_problem(prepared, problem, model, panel_index.today_index, settings, log)
    demand = predict_demand(partitioned_panel, model, FORECAST_DAY_COUNT)
    stores = SeriesGrouping.from_labels("store", panel_index.series["store"])
    weekly_demand = fill_partial_week(select_median_week(demand, stores.group_indices))
    periods = panel_index.periods.with_start_index(panel_index.today_index)
    problem = add_inferred_closed_days(problem, demand, periods)
    with log.track_step("Simulating every calendar"):
        ranker = ScheduleRanker(problem, weekly_demand, periods, settings.seed, settings.threads)
        ranking = ranker.rank_schedules()
    if ranking.is_empty():
        raise InputError(
            "insufficient_data",
            "No store has both demand in the coming weeks and a day on which a delivery may come.",
            hint="Check the menu, and allowed_days and closed_days in the locations.",
        )
    if skipped_stores := sorted(set(problem.calendar_table["store"]) - set(ranking["store"])):
        log.warning(
            "No coming demand, or no day on which a van may come: "
            f"{format_truncated_list(skipped_stores)}."
        )
    return ranking
