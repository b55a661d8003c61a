"""The outputs of a replay: its ledger, its summary and its table of savings.

Adding zero to a rounded array turns -0.0 into 0.0.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.inventory.simulation.customer_response import describe_response_assumptions
from shelfcast.inventory.simulation.replay import (
    ACTUAL_POLICY,
    ALWAYS_MARKDOWN_POLICY,
    BASELINE_POLICY,
    MATCHED_OPTIMIZED_POLICY,
    NO_MARKDOWN_POLICY,
    OPTIMIZED_POLICY,
    REPLAY_MEASURES,
    PolicyReplay,
    PolicyRun,
)
from shelfcast.panel.panel import PanelIndex

# The measures that are in money, and that sum to the total cost.
REPLAY_COST_MEASURES = slice(REPLAY_MEASURES.index("lost_margin"), None)
CURVE_POINT_KEYS = ("setting", "fill_rate", "waste", "total_cost")


class ComparisonPair(NamedTuple):
    """An alternative policy and the optimized one, scored on the same series and days."""

    alternative: PolicyRun
    optimized: PolicyRun


def build_replay_ledger(
    replay: PolicyReplay, problem: ReplenishmentProblem, panel_index: PanelIndex
) -> pl.DataFrame:
    """Return the optimized policy's flows, with a row for each active orderable series and day."""
    flows, day_count = replay.ledger, len(replay.demand)
    is_active = (replay.demand + flows.delivered).any(0) | replay.has_sales_row
    series_indices = np.flatnonzero(problem.policy.item_parameters.is_orderable & is_active)

    def flatten_array(values: np.ndarray) -> np.ndarray:
        return values[:, series_indices].T.ravel()

    def flatten_units(units: Floats) -> Floats:
        return flatten_array(units).round(4) + 0.0

    demand = replay.demand.astype(float)
    columns = {
        "delivered": flatten_units(flows.delivered),
        "demand": flatten_units(demand),
        "sold": flatten_units(flows.sold + flows.markdown_induced_sales),
        "lost": flatten_units(flows.lost),
        "wasted": flatten_units(flows.wasted),
        "on_hand": flatten_units(flows.on_hand),
        "estimated": flatten_array(replay.is_estimated),
        "real_sales": flatten_array(replay.sales).astype(float).round(4),
        "counted": flatten_array(replay.is_scored),
        "on_record": flatten_array(replay.has_delivery_records),
    }
    if problem.policy.substitution_groups is not None:
        columns["switched"] = flatten_units(flows.sold + flows.lost - demand)
    if problem.policy.markdown_policy is not None:
        columns["bargains"] = flatten_units(flows.markdown_induced_sales)
        columns["sold_at_cut"] = flatten_units(flows.sold_at_markdown)
    periods = np.tile(replay.start_period + np.arange(day_count), len(series_indices))
    keys = panel_index.build_key_frame(series_indices.repeat(day_count), periods)
    return keys.with_columns(**columns)


def summarize_policy_run(run: PolicyRun) -> dict[str, Any]:
    """Return the totals of `run`, with its fill rate and waste as fractions of the demand."""
    totals = dict(zip(REPLAY_MEASURES, run.series_totals.sum(1).tolist(), strict=True))
    demand = max(totals["demand"], 1e-9)
    return {
        "policy": run.policy_name,
        "setting": run.parameter_value,
        "fill_rate": round(1 - totals["lost"] / demand, 4),
        "waste": round(totals["wasted"] / demand, 4),
        **{name: round(total, 2) for name, total in totals.items()},
        "total_cost": round(_sum_costs(run), 2),
    }


def _sum_costs(run: PolicyRun) -> float:
    return float(run.series_totals[REPLAY_COST_MEASURES].sum())


def _list_runs(replay: PolicyReplay, policy_name: str) -> list[PolicyRun]:
    return [run for run in replay.policy_runs if run.policy_name == policy_name]


def get_comparison_pairs(replay: PolicyReplay) -> list[ComparisonPair]:
    """Return the comparison with the baseline, then that with the actual deliveries, if any.

    The baseline has the safety factor that was best in hindsight.
    """
    best_baseline = min(_list_runs(replay, BASELINE_POLICY), key=_sum_costs)
    pairs = [ComparisonPair(best_baseline, replay.policy_runs[0])]
    runs = {run.policy_name: run for run in replay.policy_runs}
    if ACTUAL_POLICY in runs and runs[ACTUAL_POLICY].get_measure("demand").any():
        pairs.append(ComparisonPair(runs[ACTUAL_POLICY], runs[MATCHED_OPTIMIZED_POLICY]))
    return pairs


def get_markdown_runs(replay: PolicyReplay) -> list[PolicyRun]:
    """Return the runs with no, optimized and maximal markdowns; none if no product allows one."""
    runs = {run.policy_name: run for run in replay.policy_runs}
    if NO_MARKDOWN_POLICY not in runs:
        return []
    return [runs[NO_MARKDOWN_POLICY], replay.policy_runs[0], runs[ALWAYS_MARKDOWN_POLICY]]


def _summarize_record_coverage(
    replay: PolicyReplay, panel_index: PanelIndex
) -> dict[str, Any] | None:
    """Return how much of the replay the delivery records cover, or None if they cover none."""
    pairs = get_comparison_pairs(replay)
    if len(pairs) < 2:
        return None
    full_run, matched_run = replay.policy_runs[0], pairs[1].optimized
    stores = panel_index.series["store"]
    has_demand = replay.is_scored & (replay.demand > 0)
    has_covered_demand = has_demand & replay.has_delivery_records
    covered_days = np.flatnonzero(replay.has_delivery_records.any(1))
    demand_share = matched_run.get_measure("demand").sum() / full_run.get_measure("demand").sum()
    return {
        "whole": bool(np.allclose(matched_run.series_totals, full_run.series_totals)),
        "share": round(float(demand_share), 4),
        "stores": stores.filter(np.logical_or.reduce(has_covered_demand)).n_unique(),
        "of_stores": stores.filter(np.logical_or.reduce(has_demand)).n_unique(),
        "periods": len(covered_days),
        "from": str(panel_index.periods.to_date(replay.start_period + covered_days[0])),
        "to": str(panel_index.periods.to_date(replay.start_period + covered_days[-1])),
        OPTIMIZED_POLICY: summarize_policy_run(matched_run),
    }


def summarize_replay(
    replay: PolicyReplay, problem: ReplenishmentProblem, panel_index: PanelIndex
) -> dict[str, Any]:
    """Return the content of the replay's `summary.json`."""
    optimized = summarize_policy_run(replay.policy_runs[0])
    alternatives, money_saved, waste_saved = [], {}, {}
    for pair in get_comparison_pairs(replay):
        alternative, matched = map(summarize_policy_run, pair)
        name = alternative["policy"]
        alternatives.append(alternative)
        money_saved[name] = round(alternative["total_cost"] - matched["total_cost"], 2)
        waste_saved[name] = round(alternative["wasted"] - matched["wasted"], 2)

    is_orderable = problem.policy.item_parameters.is_orderable
    imputed_demand = (replay.demand - replay.sales).clip(0)[:, is_orderable].sum(dtype=float)
    total_demand = replay.demand[:, is_orderable].sum(dtype=float)
    curves = {name: _build_curve(replay, name) for name in (OPTIMIZED_POLICY, BASELINE_POLICY)}
    baseline_waste = interpolate_waste(optimized["fill_rate"], curves[BASELINE_POLICY])
    day_count = len(replay.demand)
    return {
        "from": str(panel_index.periods.to_date(replay.start_period)),
        "to": str(panel_index.periods.to_date(replay.start_period + day_count - 1)),
        "periods": day_count,
        "fill_rate": optimized["fill_rate"],
        "waste": optimized["waste"],
        "usual_waste_at_equal_fill": baseline_waste,
        "waste_ratio": round(optimized["waste"] / baseline_waste, 3) if baseline_waste else None,
        "money_saved": money_saved,
        "waste_saved": waste_saved,
        "estimated_share": round(float(imputed_demand / max(total_demand, 1e-9)), 4),
        "record": _summarize_record_coverage(replay, panel_index),
        "policies": [optimized, *alternatives],
        "cuts": [summarize_policy_run(run) for run in get_markdown_runs(replay)],
        "assumed": describe_response_assumptions(problem.policy),
        "curves": curves,
    }


def _build_curve(replay: PolicyReplay, policy_name: str) -> list[dict[str, Any]]:
    """Return a point of the trade-off curve for each run of `policy_name`, by parameter value."""
    runs = sorted(_list_runs(replay, policy_name), key=lambda run: run.parameter_value)
    summaries = map(summarize_policy_run, runs)
    return [{key: summary[key] for key in CURVE_POINT_KEYS} for summary in summaries]


def interpolate_waste(fill_rate: float, curve: list[dict[str, Any]]) -> float | None:
    """Return the waste of `curve` at `fill_rate`, or None if that is outside the curve's range.

    >>> curve = [{"fill_rate": 0.8, "waste": 0.1}, {"fill_rate": 0.9, "waste": 0.3}]
    >>> interpolate_waste(0.85, curve)
    0.2
    """
    points = sorted((point["fill_rate"], point["waste"]) for point in curve)
    fill_rates, waste_fractions = np.array(points).T
    if not fill_rates[0] <= fill_rate <= fill_rates[-1]:
        return None
    return round(float(np.interp(fill_rate, fill_rates, waste_fractions)), 4)


def build_savings_table(
    replay: PolicyReplay, problem: ReplenishmentProblem, panel_index: PanelIndex
) -> pl.DataFrame:
    """Return each active series' optimized totals, and its savings over each alternative policy.

    The savings over the actual deliveries are null for a series without delivery records.
    """
    optimized = replay.policy_runs[0]
    columns = {name: optimized.get_measure(name) for name in ("demand", "lost", "wasted")}
    columns["total_cost"] = optimized.series_totals[REPLAY_COST_MEASURES].sum(0)
    trailing_columns = {}
    for alternative, matched in get_comparison_pairs(replay):
        suffix = alternative.policy_name.replace(" ", "_")
        savings = alternative.series_totals - matched.series_totals
        if alternative.policy_name == ACTUAL_POLICY:
            savings = np.where(replay.has_delivery_records.any(0), savings, np.nan)
        columns[f"saved_on_{suffix}"] = savings[REPLAY_COST_MEASURES].sum(0)
        trailing_columns[f"waste_saved_on_{suffix}"] = savings[REPLAY_MEASURES.index("wasted")]
        trailing_columns[f"sales_gained_on_{suffix}"] = savings[REPLAY_MEASURES.index("lost")]
    for alternative in get_markdown_runs(replay):
        if alternative is optimized:
            continue
        suffix = re.sub(r"\W", "_", alternative.policy_name)
        savings = alternative.series_totals - optimized.series_totals
        trailing_columns[f"saved_on_{suffix}"] = savings[REPLAY_COST_MEASURES].sum(0)
        trailing_columns[f"waste_saved_on_{suffix}"] = savings[REPLAY_MEASURES.index("wasted")]
    columns |= trailing_columns

    table = problem.series_table.select(*panel_index.key_columns, "name").with_columns(
        pl.Series(name, values.round(2) + 0, nan_to_null=True) for name, values in columns.items()
    )
    is_active = np.logical_or.reduce(np.nan_to_num(list(columns.values())).round(2))
    return table.filter(is_active)
