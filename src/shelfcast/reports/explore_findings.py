"""The findings of `explore`, as sentences for its report and its result."""

import calendar
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from shelfcast.analysis.exploration.tables import ExplorationResult
from shelfcast.formatting import format_count
from shelfcast.panel.panel import Panel
from shelfcast.reports.rendering import format_column_label, format_number


class DataProblemDescription(NamedTuple):
    """The display texts of one type of data problem. `{unit}` stands for the period unit."""

    noun: str
    explanation: str
    plural: str = ""  # The default is `noun` with an "s".
    count_label: str = ""  # What the `count` column counts. Without it, the column is hidden.


DATA_PROBLEM_DESCRIPTIONS = {
    "gap": DataProblemDescription(
        noun="gap",
        count_label="{unit}s",
        explanation=(
            "A store has no row at all, so it is taken as closed. If it traded, export again."
        ),
    ),
    "missing end": DataProblemDescription(
        noun="store missing at the end",
        plural="stores missing at the end",
        count_label="{unit}s",
        explanation=(
            "Its last sales are missing. They count as unknown; export again, or give the closure."
        ),
    ),
    "cut off": DataProblemDescription(
        noun="store cut off at the end",
        plural="stores cut off at the end",
        explanation=(
            "Its last {unit} holds far too little. It counts as unknown, and no figure here has it."
        ),
    ),
    "stopped": DataProblemDescription(
        noun="item that stopped in a store",
        plural="items that stopped in a store",
        count_label="{unit}s",
        explanation=(
            "It has not sold since, beyond chance. Has it left the range, or only the export? "
            "Units are what it would usually have sold."
        ),
    ),
    "empty": DataProblemDescription(
        noun="empty quantity",
        plural="empty quantities",
        explanation="The row has no quantity, and counts as no sale.",
    ),
    "duplicate": DataProblemDescription(
        noun="duplicate",
        count_label="rows",
        explanation=(
            "One store, item and day has several rows. They are summed, or as the note says."
        ),
    ),
    "left out": DataProblemDescription(
        noun="kind of line left out",
        plural="kinds of line left out",
        count_label="lines",
        explanation="These lines of the files are not counted as sales.",
    ),
    "no product row": DataProblemDescription(
        noun="item without a product row",
        plural="items without a product row",
        count_label="stores",
        explanation="Not ordered until --products has a row.",
    ),
    "cost": DataProblemDescription(
        noun="missing or losing price or cost",
        plural="missing or losing prices or costs",
        count_label="stores",
        explanation="Not ordered until --products or --costs puts it right.",
    ),
    "outlier": DataProblemDescription(
        noun="outlier",
        explanation=(
            "Far above its other sales. The note says how averages count it; correct any slip."
        ),
    ),
    "return": DataProblemDescription(
        noun="return",
        explanation="Rows below 0 are netted off, and no {unit} counts below 0.",
    ),
    "closure": DataProblemDescription(
        noun="closure",
        count_label="{unit}s",
        explanation="A store sold nothing, beyond chance. This does not lower its level.",
    ),
    "pause": DataProblemDescription(
        noun="pause",
        count_label="{unit}s",
        explanation=(
            "An item stopped selling in a store and came back. "
            "It is taken as off the menu meanwhile."
        ),
    ),
    "lacking": DataProblemDescription(
        noun="item that a store lacks",
        plural="items that a store lacks",
        count_label="{unit}s",
        explanation=(
            "Most stores sold it while this one traded. "
            "Is it missing from the range, or the export?"
        ),
    ),
    "warning": DataProblemDescription(
        noun="warning",
        explanation="Raised while the files were read.",
    ),
}
# The maximum number of covariate effects in the findings. The report's table lists all of them.
MAX_DESCRIBED_EFFECTS = 6
# The smallest deviation of a seasonal index from 1, or rise in the closure rate, that is reported.
MIN_REPORTED_DEVIATION = 0.05
# The length of the two windows that the trend compares, by period unit.
TREND_WINDOW_PERIODS = {"day": 28, "week": 4, "month": 3}
# A relative trend below this would be displayed as 0%, and is reported as no change.
MIN_REPORTED_TREND = 0.005
# The reported autoregression is the shortest whose adjusted R² is this close to the best.
LAG_SELECTION_TOLERANCE = 0.02
# An autoregression with a lower adjusted R² is reported as explaining almost nothing.
MIN_REPORTED_R_SQUARED = 0.05
WEEKDAY_NAME_BY_ABBREVIATION = dict(zip(calendar.day_abbr, calendar.day_name, strict=True))
MONTH_NAME_BY_ABBREVIATION = dict(zip(calendar.month_abbr, calendar.month_name, strict=True))


def format_problem_count(problem_type: str, count: int) -> str:
    """Return `count` with the noun of `problem_type`, as in "3 gaps"."""
    description = DATA_PROBLEM_DESCRIPTIONS[problem_type]
    return format_count(count, description.noun, description.plural)


def describe_exploration(exploration: ExplorationResult, target: str) -> list[str]:
    """Return the findings of `exploration`. `target` is "units" or "revenue"."""
    tables = exploration.tables
    panel = exploration.overall_profile.feature_context.panel
    period_unit = panel.periods.unit
    effects = tables.get("effects", pl.DataFrame()).head(MAX_DESCRIBED_EFFECTS)
    return [
        _describe_problems(tables["problems"]),
        *_describe_trend(tables["totals"]["units"], period_unit),
        *_describe_seasonality(tables["shapes"], panel),
        *(_describe_covariate_effect(effect, period_unit) for effect in effects.rows(named=True)),
        *_describe_best_sellers(exploration, target),
        *_describe_clusters(tables.get("groups")),
        *_describe_autoregression(tables["lags"], period_unit),
    ]


def _describe_problems(problems: pl.DataFrame) -> str:
    counts = dict(problems["problem"].value_counts().rows())
    count_texts = [
        format_problem_count(problem_type, counts[problem_type])
        for problem_type in DATA_PROBLEM_DESCRIPTIONS
        if problem_type in counts
    ]
    if not count_texts:
        return "No gap, duplicate or other fault was found."
    return f"To look at: {', '.join(count_texts)}."


def _describe_trend(totals: pl.Series, period_unit: str) -> Iterator[str]:
    """Compare the last window of `totals`, the sales per period, with the window before it."""
    window = TREND_WINDOW_PERIODS[period_unit]
    if totals.n_unique() == 1 and len(totals) > 1:
        yield f"Sales never change: {format_number(totals[0])} in every {period_unit}."
    elif len(totals) < 2 * window:
        duration = format_count(len(totals), period_unit)
        yield f"With only {duration} of sales, any pattern may be chance."
    elif (previous_total := float(totals[-2 * window : -window].sum())) > 0:
        change = float(totals[-window:].sum()) / previous_total - 1
        if abs(change) >= MIN_REPORTED_TREND:
            comparison = f"{abs(change):.0%} {'more' if change > 0 else 'less'} than"
        else:
            comparison = "as much as"
        yield f"The last {window} {period_unit}s sold {comparison} the {window} before."


def _describe_seasonality(seasonality: pl.DataFrame, panel: Panel) -> Iterator[str]:
    """Name the peak and the trough of each cycle. Months need a full year of sales."""
    for (cycle,), seasons in seasonality.group_by("cycle", maintain_order=True):
        if cycle == "month" and panel.today_index < panel.periods.periods_per_year:
            continue
        sorted_seasons = seasons.sort("index").select("name", "index")
        trough_name, trough_index = sorted_seasons.row(0)
        peak_name, peak_index = sorted_seasons.row(-1)
        if max(peak_index - 1, 1 - trough_index) >= MIN_REPORTED_DEVIATION:
            full_names = (
                WEEKDAY_NAME_BY_ABBREVIATION if cycle == "weekday" else MONTH_NAME_BY_ABBREVIATION
            )
            unadjusted_peak_name = seasons.sort("units")["name"][-1]
            yield (
                f"{full_names[peak_name]} is the best {cycle}, "
                f"{peak_index - 1:.0%} above the average; "
                f"{full_names[trough_name]} is the worst, {1 - trough_index:.0%} below. "
                f"That is adjusted for closures and the range on sale; by plain totals, "
                f"{full_names[unadjusted_peak_name]} sold most."
            )


def _describe_covariate_effect(effect: dict[str, Any], period_unit: str) -> str:
    """Describe `effect`, which is one row of the effects table."""
    label, level, lift = format_column_label(effect["column"]), effect["when"], effect["lift"]
    binary_conditions = {"on": f"With {label}", "off": f"Without {label}"}
    condition = binary_conditions.get(level, f"With {label} {level}")
    if effect["value"] is not None:
        condition += f" ({effect['value']:,.4g} against {effect['against']:,.4g})"
    if lift is None:
        text = f"{condition}, there are no like {period_unit}s with sales to compare"
    else:
        text = f"{condition}, sales are {abs(lift):.0%} {'higher' if lift > 0 else 'lower'}"
        if effect["low"] is None or effect["low"] * effect["high"] <= 0:
            text += ", which could be chance"
    closure_rate, other_closure_rate = effect["closed"], effect["closed_otherwise"]
    if (closure_rate or 0) >= (other_closure_rate or 0) + MIN_REPORTED_DEVIATION:
        text += (
            f". That is where stores opened: they were closed on {closure_rate:.0%} of those "
            f"{period_unit}s, against {other_closure_rate:.0%} of others"
        )
    return f"{text}."


def _describe_best_sellers(exploration: ExplorationResult, target: str) -> Iterator[str]:
    for dimension in ("store", "item"):
        statistics = exploration.tables.get(f"by_{dimension}", pl.DataFrame())
        if len(statistics) > 1 and (total_sales := float(statistics["sum"].sum())) > 0:
            ranking = statistics.sort("sum", dimension, descending=[True, False])
            top_row = ranking.row(0, named=True)
            yield (
                f"Of {format_count(len(statistics), dimension)}, {dimension} {top_row[dimension]} "
                f"sells most: {top_row['sum'] / total_sales:.1%} of all {target}."
            )


def _describe_clusters(clusters: pl.DataFrame | None) -> Iterator[str]:
    if clusters is None:
        return
    clauses = [
        f"{format_count(len(members), str(dimension))} "
        f"form {format_count(members['group'].n_unique(), 'group')}"
        for (dimension,), members in clusters.group_by("kind", maintain_order=True)
        if len(members) > 1
    ]
    if clauses:
        yield f"By how much they sell, {'; '.join(clauses)}."


def _describe_autoregression(regressions: pl.DataFrame, period_unit: str) -> Iterator[str]:
    """Describe the shortest of `regressions` that fits almost as well as the best."""
    if regressions.is_empty():
        return
    is_near_best = pl.col("adjusted_r2") >= pl.max("adjusted_r2") - LAG_SELECTION_TOLERANCE
    lag_count, r_squared = regressions.filter(is_near_best).row(0)
    response = f"the change in total sales from one {period_unit} to the next"
    if r_squared < MIN_REPORTED_R_SQUARED:
        yield f"Earlier changes explain almost none of {response}."
    elif lag_count > 1:
        yield f"The last {lag_count} changes explain {r_squared:.0%} of {response}."
    else:
        yield f"The last change explains {r_squared:.0%} of {response}."
