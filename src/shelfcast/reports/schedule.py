"""The report of `schedule`: the recommended delivery calendar of each store and route."""

from typing import Any

import polars as pl

from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.inventory.simulation.schedule_advice import (
    ADVICE_ALIGN_ROUTE,
    ADVICE_CURRENT_DISALLOWED,
    ADVICE_KEEP,
    ADVICE_LOWER_COST,
    ADVICE_NONE_ALLOWED,
)
from shelfcast.reports.chart_data import to_json_columns
from shelfcast.reports.rendering import format_number, render_report
from shelfcast.run_log import RunLog

# With more stores than this, the page embeds only each store's current calendar and its best
# calendar for each number of deliveries.
MAX_FULL_DETAIL_STORES = 400
FORCED_CHANGE_REASONS = {
    ADVICE_CURRENT_DISALLOWED: "today's calendar has a day that is not allowed",
    ADVICE_ALIGN_ROUTE: "a route needs one calendar and has none in common today",
}


def describe_schedule_advice(ranking: pl.DataFrame) -> list[str]:
    """Return the findings of `ranking`, which has one row per store and candidate calendar.

    A change is reported as profitable only if it is optional and lowers the cost.
    """
    recommended = ranking.drop_nulls("advice")
    store_count_text = format_count(len(recommended), "store")
    findings = []
    profitable = recommended.filter(advice=ADVICE_LOWER_COST)
    if len(unrouted := profitable.filter(pl.col("route").is_null())):
        findings.append(
            f"A new calendar pays in {len(unrouted):,} of {store_count_text}, "
            f"and {_describe_saving(unrouted)}."
        )
    if len(routed := profitable.drop_nulls("route")):
        findings.append(_describe_route_changes(routed))
    for advice, reason in FORCED_CHANGE_REASONS.items():
        if len(forced := recommended.filter(advice=advice)):
            changed_count = len(forced.filter(~pl.col("current")))
            findings.append(
                f"A change is forced in {changed_count:,} of {store_count_text}, since {reason}. "
                f"The best that is allowed {_describe_saving(forced)}."
            )
    if len(infeasible := recommended.filter(advice=ADVICE_NONE_ALLOWED)):
        store_names = format_truncated_list(infeasible["store"]) or "the store"
        findings.append(
            f"No day is allowed for {store_names}, so there is no advice. "
            "The stores of a route need an allowed day in common."
        )
    if unchanged_count := len(recommended.filter(advice=ADVICE_KEEP)):
        findings.append(
            f"No other calendar clearly beats today's in {unchanged_count:,} of {store_count_text}."
        )
    return findings


def _describe_route_changes(calendars: pl.DataFrame) -> str:
    text = (
        f"On {format_count(calendars['route'].n_unique(), 'route')} "
        f"with {format_count(len(calendars), 'store')}, "
        f"a new calendar {_describe_saving(calendars)} for the route as a whole."
    )
    if len(unprofitable := calendars.filter(pl.col("saving") < 0)):
        loss = format_number(-float(unprofitable["saving"].sum()))
        store_names = format_truncated_list(unprofitable["store"])
        text += f" That is after a loss of {loss} in {store_names}."
    return text


def _describe_saving(calendars: pl.DataFrame) -> str:
    if not calendars["saving"].count():
        return "has no deliveries today to compare with"
    weekly_saving = float(calendars["saving"].sum())
    if weekly_saving < 0:
        return f"would cost about {format_number(-weekly_saving)} a week more"
    return f"would save about {format_number(weekly_saving)} a week"


def render_schedule_report(ranking: pl.DataFrame, log: RunLog) -> bytes:
    """Return the report as HTML. `ranking` has one row per store and candidate calendar."""
    recommended = ranking.drop_nulls("advice")
    displayed_calendars = ranking
    if len(recommended) > MAX_FULL_DETAIL_STORES:
        is_best = pl.col("rank") == pl.col("rank").min().over("store", "deliveries")
        displayed_calendars = ranking.filter(is_best | pl.col("current"))
    store_counts = ranking.group_by("store", maintain_order=True).agg(
        calendar_count=pl.len(), tie_count=pl.sum("tie")
    )
    data = {
        "calendars": to_json_columns(displayed_calendars),
        "store_counts": to_json_columns(store_counts),
    }
    return render_report(
        "schedule",
        "Delivery schedule",
        log,
        data,
        findings=describe_schedule_advice(ranking),
        has_routes=ranking["route"].count() > 0,
        current_totals=_compute_weekly_totals(ranking.filter("current")),
        recommended_totals=_compute_weekly_totals(recommended),
    )


def _compute_weekly_totals(calendars: pl.DataFrame) -> dict[str, Any]:
    return {column: calendars[column].sum() for column in ("deliveries", "waste", "total_cost")}
