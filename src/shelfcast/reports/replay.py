"""The report of `replay`: waste against availability, and the savings by store and by item."""

from datetime import date
from typing import Any

import polars as pl

from shelfcast.formatting import format_count
from shelfcast.inventory.simulation.replay import OPTIMIZED_POLICY, PolicyReplay
from shelfcast.inventory.simulation.replay_metrics import REPLAY_COST_MEASURES, get_comparison_pairs
from shelfcast.panel.panel import PanelIndex
from shelfcast.reports.chart_data import to_json_columns
from shelfcast.reports.rendering import (
    format_number,
    format_percent,
    format_short_date,
    render_report,
)
from shelfcast.run_log import RunLog


def describe_replay(summary: dict[str, Any], panel_index: PanelIndex) -> list[str]:
    """Return the findings of `summary`. Each states a saving together with its fill rate."""
    findings = [
        f"These orders would have served {summary['fill_rate']:.1%} of demand, and wasted "
        f"{100 * summary['waste']:.1f} units for each 100 wanted."
    ]
    if delivery_record := summary["record"]:
        if not delivery_record["whole"]:
            findings.append(_describe_record_coverage(delivery_record, panel_index.periods.unit))
        findings.append(_describe_actual_comparison(delivery_record, summary["policies"][-1]))
    findings.append(_describe_baseline(summary))
    if summary["cuts"]:
        findings.append(_describe_markdown_policies(summary["cuts"]))
    return [*findings, *summary["assumed"]]


def _describe_record_coverage(delivery_record: dict[str, Any], period_unit: str) -> str:
    start_date = format_short_date(date.fromisoformat(delivery_record["from"]))
    end_date = format_short_date(date.fromisoformat(delivery_record["to"]))
    return (
        f"What was really sent is compared only where its record is whole: "
        f"{format_percent(delivery_record['share'])} of the demand, "
        f"in {delivery_record['stores']:,} of "
        f"{format_count(delivery_record['of_stores'], 'store')}, on "
        f"{format_count(delivery_record['periods'], period_unit)} from {start_date} to {end_date}."
    )


def _describe_actual_comparison(delivery_record: dict[str, Any], actual: dict[str, Any]) -> str:
    """Compare the optimized policy with the `actual` deliveries, where those were recorded."""
    optimized = delivery_record[OPTIMIZED_POLICY]
    sales_gained = actual["lost"] - optimized["lost"]
    subject = "They" if delivery_record["whole"] else "There, these orders"
    direction = "more" if sales_gained > 0 else "fewer"
    return (
        f"{subject} serve {optimized['fill_rate']:.1%} where the chain served "
        f"{actual['fill_rate']:.1%}, which is {format_number(abs(sales_gained))} {direction} "
        f"units sold, and waste {format_number(optimized['wasted'])} units where it wasted "
        f"{format_number(actual['wasted'])}."
    )


def _describe_baseline(summary: dict[str, Any]) -> str:
    baseline = summary["policies"][1]
    text = (
        f"The usual rule at its best serves {baseline['fill_rate']:.1%}, and wastes "
        f"{100 * baseline['waste']:.1f} for each 100."
    )
    if (waste_rate := summary["usual_waste_at_equal_fill"]) is not None:
        text += f" At the availability of these orders it wastes {100 * waste_rate:.1f}."
    return text


def _describe_markdown_policies(policy_results: list[dict[str, Any]]) -> str:
    no_markdowns, optimized_markdowns, blanket_markdowns = policy_results
    return (
        "Against no cuts in price, the advised cuts "
        f"{_describe_difference(optimized_markdowns, no_markdowns)}. "
        "Cutting every last-day unit would "
        f"{_describe_difference(blanket_markdowns, no_markdowns)}."
    )


def _describe_difference(result: dict[str, Any], reference: dict[str, Any]) -> str:
    added_waste = result["wasted"] - reference["wasted"]
    added_cost = result["total_cost"] - reference["total_cost"]
    return (
        f"waste {format_number(abs(added_waste))} {'more' if added_waste > 0 else 'fewer'} units "
        f"and {'lose' if added_cost > 0 else 'gain'} {format_number(abs(added_cost))}"
    )


def render_replay_report(
    replay: PolicyReplay,
    summary: dict[str, Any],
    ledger: pl.DataFrame,
    savings: pl.DataFrame,
    panel_index: PanelIndex,
    log: RunLog,
) -> bytes:
    """Return the report of `replay` as HTML. `summary`, `ledger` and `savings` are its exports."""
    start_date = date.fromisoformat(summary["from"])
    end_date = date.fromisoformat(summary["to"])
    delivery_record = summary["record"]
    is_record_partial = bool(delivery_record) and not delivery_record["whole"]
    daily_demand = (
        ledger.with_columns(censored_demand=(pl.col("demand") - pl.col("real_sales")).clip(0))
        .group_by("date")
        .agg(pl.col("real_sales", "censored_demand").sum().round(2))
        .sort("date")
    )
    total_sales = daily_demand["real_sales"].sum()
    data = {
        "summary": summary,
        "is_record_partial": is_record_partial,
        "daily_demand": to_json_columns(daily_demand),
        "cumulative_costs": _compute_cumulative_costs(replay, is_record_partial),
        "product_names": _list_item_names(savings) if "item" in panel_index.key_columns else [],
        "savings": {
            key_column: to_json_columns(_sum_savings(savings, key_column))
            for key_column in panel_index.key_columns
        },
    }
    date_range = f"{format_short_date(start_date)} to {format_short_date(end_date)}"
    return render_report(
        "replay",
        f"Replay of {date_range} {end_date.year}",
        log,
        data,
        summary=summary,
        delivery_record=delivery_record,
        findings=describe_replay(summary, panel_index),
        key_columns=panel_index.key_columns,
        period_unit=panel_index.periods.unit,
        total_sales=total_sales,
        excluded_sales=round(replay.sales.sum(dtype=float) - float(total_sales), 1),
    )


def _compute_cumulative_costs(
    replay: PolicyReplay, is_record_partial: bool
) -> dict[str, list[float]]:
    """Return the cumulative cost by period of the optimized policy and of each comparator.

    If `is_record_partial`, add the optimized policy restricted to the recorded deliveries.
    """
    comparison_pairs = get_comparison_pairs(replay)
    runs = [replay.policy_runs[0], *(comparator for comparator, _ in comparison_pairs)]
    if is_record_partial:
        _, matched_run = comparison_pairs[-1]
        runs.append(matched_run)
    return {
        run.policy_name: run.daily_totals[:, REPLAY_COST_MEASURES].sum(1).cumsum().round(2).tolist()
        for run in runs
    }


def _list_item_names(savings: pl.DataFrame) -> list[tuple[str, str]]:
    """Return (item, name) for each item in `savings` whose name differs from its id."""
    item_names = savings.select("item", "name").unique().drop_nulls()
    return sorted((item, name) for item, name in item_names.rows() if item != name)


def _sum_savings(savings: pl.DataFrame, key_column: str) -> pl.DataFrame:
    """Sum the numeric columns by `key_column`. The sum of only nulls is null."""
    aggregations = [
        pl.when(pl.col(column).count() > 0).then(pl.sum(column).round(2)).alias(column)
        for column in savings.select(pl.selectors.numeric()).columns
    ]
    return savings.group_by(key_column).agg(aggregations).sort(key_column)
