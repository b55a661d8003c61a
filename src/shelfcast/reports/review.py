"""The report of `review`: past sales and waste, overrides, forecast errors and discrepancies."""

from datetime import date
from typing import Any, NamedTuple

import polars as pl

from shelfcast.analysis.review.operations_review import OperationsReview
from shelfcast.config.settings import format_flag
from shelfcast.formatting import format_count
from shelfcast.reports.chart_data import to_json_columns
from shelfcast.reports.rendering import (
    format_number,
    format_percent,
    format_short_date,
    render_report,
)
from shelfcast.run_log import RunLog


class DemandResponseDescription(NamedTuple):
    """How the report presents an option that models the response of customers."""

    label: str
    display_factor: float  # Converts the option's value to the fraction that `label` describes.
    sample_noun: str  # The kind of observation that the estimate is based on.


# The maximum number of rows that the page embeds of a table that is also exported in full.
MAX_REVIEW_REPORT_ROWS = 2000
# The columns of the totals by store and by item.
REVIEW_REPORT_COLUMNS = (
    "sold",
    "wasted",
    "sell_outs",
    "fill_rate",
    "missing",
    "waste_cost",
    "lost_margin",
    "total_cost",
    "profit",
)
DISCREPANCY_LABELS = {
    "short_lines": "Lines that come short",
    "missing_lines": "Lines that do not come",
    "lost_vans": "Vans that do not come",
    "shrinkage": "Stock that vanishes, each {period_unit}",
    "pauses": "Items that stop selling for a while, each {period_unit}",
}
ENTRY_KIND_LABELS = {
    "order": "changes to orders",
    "delivery": "deliveries",
    "count": "counts",
    "stock": "counts",
    "waste": "waste",
    "transfer": "transfers",
    "stop": "stops",
    "approval": "approvals",
    "undo": "corrections",
    "markdown": "cuts in price",
}
DEMAND_RESPONSE_DESCRIPTIONS = {
    "substitution": DemandResponseDescription(
        "Of those who find nothing, the share who take another item", 1, "sell-out"
    ),
    "markdown_lift": DemandResponseDescription(
        "More shoppers that a cut of 30% brings", 0.3, "recorded cut"
    ),
}


def describe_review(summary: dict[str, Any]) -> list[str]:
    """Return the findings of `summary`. Every estimated value is qualified with "about"."""
    findings = [
        f"{format_number(summary['sold'])} units were sold and about "
        f"{format_number(summary['wasted'])} were wasted. "
        f"Empty shelves turned away about {format_number(summary['lost'])} more."
    ]
    if summary["overrides"]["changes"]:
        findings.append(_describe_overrides(summary["overrides"]))
    scores = [score for score in summary["forecasts"] if score["naive_wape"] is not None]
    if scores:
        # Describe the second-shortest horizon if there is one, and otherwise the shortest.
        score = scores[1] if len(scores) > 1 else scores[0]
        findings.append(_describe_forecast_errors(score, summary["period"]))
    for option, estimate in summary["shoppers"].items():
        findings.append(_describe_demand_response(option, estimate))
    return findings


def _describe_overrides(totals: dict[str, Any]) -> str:
    verb = "gained" if totals["gain"] >= 0 else "lost"
    text = (
        f"{format_count(totals['changes'], 'change')} to the orders "
        f"{verb} about {format_number(abs(totals['gain']))}"
    )
    if pending_count := totals["not_final"]:
        return f"{text}, with {pending_count:,} not yet final."
    return f"{text}."


def _describe_forecast_errors(score: dict[str, Any], period_unit: str) -> str:
    horizon = _format_horizon(score["ahead"], period_unit).lower()
    return (
        f"Forecasts for {horizon} missed the chain's demand by "
        f"about {format_percent(score['chain_wape'])}. For a single shelf they missed by "
        f"{format_percent(score['wape'])}, where repeating the {_get_reporting_unit(period_unit)} "
        f"before would have missed by {format_percent(score['naive_wape'])}."
    )


def _describe_demand_response(option: str, estimate: dict[str, Any]) -> str:
    """Compare the assumed value of `option` with the confidence interval of its `estimate`."""
    label, factor, sample_noun = DEMAND_RESPONSE_DESCRIPTIONS[option]
    assumed, measured = estimate["assumed"], estimate["measured"]
    lower_bound, upper_bound = estimate["low"], estimate["high"]
    assumed_text = f"{factor * assumed:.0%}"
    sample_text = format_count(estimate["cases"], sample_noun)
    if lower_bound is None:
        return f"{label}: {sample_text} cannot tell, so {assumed_text} stays assumed."
    interval_text = f"from {factor * lower_bound:.0%} to {factor * upper_bound:.0%}"
    if measured is None:
        text = f"{label}: {sample_text} cannot tell more than that it is {interval_text}."
    else:
        text = f"{label}: measured as {factor * measured:.0%}, and likely {interval_text}."
    if lower_bound <= assumed <= upper_bound:
        return f"{text} The assumed {assumed_text} fits that."
    suggested = min(max(assumed, lower_bound), upper_bound) if measured is None else measured
    return (
        f"{text} The assumed {assumed_text} does not fit: try {format_flag(option)} {suggested:g}."
    )


def _format_horizon(horizon: int, period_unit: str) -> str:
    if horizon == 0:
        return f"The same {period_unit}"
    if horizon == 1:
        return f"The next {period_unit}"
    return f"{horizon} {period_unit}s on"


def _format_date_range(start_date: date, end_date: date) -> str:
    if start_date == end_date:
        return format_short_date(start_date)
    return f"{format_short_date(start_date)} to {format_short_date(end_date)}"


def _get_reporting_unit(period_unit: str) -> str:
    """Return the unit of time that totals are reported in. Daily data is reported by week."""
    return "week" if period_unit == "day" else period_unit


def render_review_report(review: OperationsReview, log: RunLog) -> bytes:
    """Return the report of `review` as HTML, with the messages of `log`."""
    summary = review.build_summary()
    period_unit = review.period_unit
    daily_totals = review.compute_totals("week", "date")
    date_range = _format_date_range(review.first_date, review.last_date)
    return render_report(
        "review",
        f"Review of {date_range} {review.last_date.year}",
        log,
        _build_script_data(review, summary, daily_totals),
        summary=summary,
        findings=describe_review(summary),
        key_columns=review.key_columns,
        period_unit=period_unit,
        reporting_unit=_get_reporting_unit(period_unit),
        weekly_totals=_label_weekly_totals(summary["by_week"], daily_totals),
        forecast_scores=[
            score | {"label": _format_horizon(score["ahead"], period_unit)}
            for score in summary["forecasts"]
        ],
        discrepancy_rates=[
            {
                "label": DISCREPANCY_LABELS[name].format(period_unit=period_unit),
                "rate_per_thousand": 1000 * rate,
                "prior_per_thousand": 1000 * prior_rate,
            }
            for name, rate, prior_rate in review.discrepancies.rows()
        ],
        demand_responses=[
            _build_response_row(option, estimate)
            for option, estimate in summary["shoppers"].items()
        ],
        author_activity=_summarize_entries(summary["entries"]),
    )


def _build_script_data(
    review: OperationsReview, summary: dict[str, Any], daily_totals: pl.DataFrame
) -> dict[str, Any]:
    overrides = review.overrides.sort(pl.col("gain").abs(), descending=True, nulls_last=True)
    short_deliveries = sorted(summary["short_vans"], key=lambda delivery: -delivery["short"])
    item_names = review.item_names.filter(pl.col("item") != pl.col("name"))
    return {
        "key_columns": review.key_columns,
        "product_names": item_names.rows() if "item" in review.key_columns else [],
        "daily_totals": to_json_columns(daily_totals.select("date", "sold", "wasted", "lost")),
        "totals_by_key": {
            key_column: to_json_columns(_compute_key_totals(review, key_column))
            for key_column in review.key_columns
        },
        "overrides": to_json_columns(overrides.head(MAX_REVIEW_REPORT_ROWS).drop("entry", "made")),
        "short_deliveries": short_deliveries[:MAX_REVIEW_REPORT_ROWS],
        "row_counts": {"overrides": len(overrides), "short_deliveries": len(short_deliveries)},
    }


def _compute_key_totals(review: OperationsReview, key_column: str) -> pl.DataFrame:
    """Return the totals by `key_column` and week, then over all weeks with a null week."""
    totals = pl.concat(
        [review.compute_totals(key_column, "week"), review.compute_totals(key_column)],
        how="diagonal",
    )
    return totals.select(key_column, "week", *REVIEW_REPORT_COLUMNS)


def _label_weekly_totals(
    weekly_totals: list[dict[str, Any]], daily_totals: pl.DataFrame
) -> list[dict[str, Any]]:
    """Label each of `weekly_totals` with the range of dates that `daily_totals` has in it."""
    date_ranges = daily_totals.group_by("week").agg(start=pl.min("date"), end=pl.max("date"))
    labels = {str(week): _format_date_range(start, end) for week, start, end in date_ranges.rows()}
    return [totals | {"label": labels[totals["week"]]} for totals in weekly_totals]


def _build_response_row(option: str, estimate: dict[str, Any]) -> dict[str, Any]:
    """Return `estimate` with its labels, and its values as the fractions that the page shows."""
    label, factor, sample_noun = DEMAND_RESPONSE_DESCRIPTIONS[option]
    fractions = {
        f"{name}_fraction": None if estimate[name] is None else factor * estimate[name]
        for name in ("assumed", "measured", "low", "high")
    }
    return {
        **estimate,
        **fractions,
        "label": label,
        "flag": format_flag(option),
        "sample_text": format_count(estimate["cases"], sample_noun),
    }


def _summarize_entries(entry_counts: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Return one row per author, which lists the number of journal entries of each kind."""
    texts_by_author: dict[str, list[str]] = {}
    for row in entry_counts:
        label = ENTRY_KIND_LABELS.get(row["kind"], row["kind"])
        texts_by_author.setdefault(row["author"], []).append(f"{label} ({row['entries']:,})")
    return [
        {"author": author, "entries": ", ".join(texts)} for author, texts in texts_by_author.items()
    ]
