"""The `replay` command: simulate past days under shelfcast's orders and under the baselines."""

import numpy as np
import polars as pl

from shelfcast.config import Settings
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.replay_merge import merge_replays
from shelfcast.export.output_files import validate_output_directory
from shelfcast.features.feature_context import FeatureContext
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.inventory.simulation.replay import PolicyReplay, replay_policies
from shelfcast.inventory.simulation.replay_metrics import (
    build_replay_ledger,
    build_savings_table,
    summarize_replay,
)
from shelfcast.panel.panel import Panel
from shelfcast.panel.periods import Periods
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import fit_model
from shelfcast.pipeline.ordering import (
    MIN_CYCLE_PERIODS,
    build_problem,
    calibrate_problem,
    compute_training_horizon,
)
from shelfcast.pipeline.outputs import write_report_directory
from shelfcast.pipeline.panel import PreparedData, has_delivery_records, prepare_ordering_data
from shelfcast.pipeline.results import ReplayResult
from shelfcast.reports.replay import describe_replay, render_replay_report
from shelfcast.run_log import RunLog

# The length of a replay without the option `start`.
DEFAULT_REPLAY_DAYS = 56
# The model is fitted again, and the policy calibrated again, after this many days.
REFIT_INTERVAL_DAYS = 49


def run_replay(context: RunContext) -> ReplayResult[pl.DataFrame]:
    """Replay the past days, and write the tables, the summary and the report if `out` is set."""
    settings, log = context.settings, context.log
    validate_output_directory(settings.out)
    prepared, _ = prepare_ordering_data(
        context,
        select_test_start=lambda timeline: _choose_start_period(
            settings, timeline.periods, timeline.recorded_period_count
        ),
    )
    panel_index = prepared.panel_index
    problem, replay = _simulate_replay(context, prepared)
    ledger = build_replay_ledger(replay, problem, panel_index)
    savings = build_savings_table(replay, problem, panel_index)
    summary = summarize_replay(replay, problem, panel_index)
    if summary["record"] is None and has_delivery_records(prepared.partitioned_panel):
        log.warning(
            "The record of what was sent is whole for none of the replayed days, "
            "so there is no comparison with it."
        )
    log.report_progress(" ".join(describe_replay(summary, panel_index)))
    if settings.out:
        report = render_replay_report(replay, summary, ledger, savings, panel_index, log)
        tables = {"ledger": ledger, "savings": savings}
        write_report_directory(context, "replay", tables, report, summary)
    return ReplayResult(ledger, savings, summary, log.warnings)


def _simulate_replay(
    context: RunContext, prepared: PreparedData
) -> tuple[ReplenishmentProblem, PolicyReplay]:
    settings, log = context.settings, context.log
    partitioned_panel, periods = prepared.partitioned_panel, prepared.panel_index.periods
    stop = partitioned_panel.recorded_period_count
    start = _choose_start_period(settings, periods, stop)
    has_sales = partitioned_panel.collect_from_panels(
        lambda panel: (panel.units[start:] > 0).any(0)
    )
    problem = build_problem(prepared, start, has_sales, settings, log)
    horizon = compute_training_horizon(problem, prepared)
    refit_interval = max(REFIT_INTERVAL_DAYS // periods.days_per_period, MIN_CYCLE_PERIODS)
    model_by_period = {
        period: fit_model(context, partitioned_panel.slice_before(period), horizon)
        for period in range(start, stop, refit_interval)
    }
    policies = []
    for period, model in model_by_period.items():
        period_log = log if period == start else RunLog()  # Report only the first calibration.
        problem_for_period = calibrate_problem(
            prepared, problem, model, period, settings, period_log
        )
        policies.append(problem_for_period.policy)
    has_deliveries = any(partitioned_panel.panels.map_and_collect(_has_deliveries_since, start))
    thread_count = partitioned_panel.panels.threads_per_task

    def replay_partition(
        feature_context: FeatureContext, partition_policies: list[OrderingPolicy]
    ) -> PolicyReplay:
        policy_by_period = {
            period: (
                policy.with_prices_and_menu(feature_context.panel),
                PolicyDemandSource(model, feature_context, policy.overrides, thread_count),
            )
            for (period, model), policy in zip(
                model_by_period.items(), partition_policies, strict=True
            )
        }
        return replay_policies(
            feature_context, stop, policy_by_period, include_actual=has_deliveries
        )

    with log.track_step("Replaying"):
        scattered_policies = partitioned_panel.scatter_by_series(
            lambda series_indices: [policy.select_series(series_indices) for policy in policies]
        )
        replays = partitioned_panel.map(replay_partition, scattered_policies).collect_values()
        return problem, merge_replays(replays, partitioned_panel.partition_index)


def _has_deliveries_since(panel: Panel, start: int) -> bool:
    return panel.delivered_units is not None and bool(np.nansum(panel.delivered_units[start:]))


def _choose_start_period(settings: Settings, periods: Periods, stop: int) -> int:
    """Return the first period to replay. By default, at least half of the sales precede it."""
    if settings.start:
        start = int(periods.to_index(settings.start))
    else:
        period_count = max(DEFAULT_REPLAY_DAYS // periods.days_per_period, MIN_CYCLE_PERIODS)
        start = max(stop - period_count, stop // 2)
    if not periods.cycle_length <= start < stop:
        raise InputError(
            "date_out_of_range",
            f"A replay from {periods.to_date(start)} needs earlier sales to learn from and later "
            f"ones to replay, but they run from {periods.to_date(0)} to "
            f"{periods.to_date(stop - 1)}.",
            option="start",
            hint=t"Give {OptionName('start')} a day in between, "
            t"from {periods.to_date(periods.cycle_length)} on.",
        )
    return start
