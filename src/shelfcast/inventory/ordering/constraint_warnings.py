"""Warnings about constraints that a plan violates, and about stores that get no order."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Ints
from shelfcast.formatting import format_truncated_list
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.panel.incomplete_sales import MAX_CLOSURE_PERIODS
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.periods import Periods

# Why an order leaves the display below its minimum, by the order's `limited_by`.
DISPLAY_SHORTFALL_REASONS = {
    "shelf_capacity": "No further case fits within shelf_capacity",
    "min_order": "The min_order does not fit the shelf or the kitchen",
    "kitchen": "The kitchen cannot cook more",
    "batch_size": "The kitchen cooks only whole batches",
    "override": "The planner's own number is lower",
    "approval": "The approved order is lower",
    "stop": "The item is stopped",
    "probe": "Only a trial order is sent",
}
DEFAULT_DISPLAY_SHORTFALL_REASON = "No whole number of cases fits the limits"
# A cook list may exceed a capacity by this many units, because its quantities are rounded.
COOK_LIST_TOLERANCE = 1e-4


def iter_constraint_warnings(
    lines: pl.DataFrame,
    problem: ReplenishmentProblem,
    panel_index: PanelIndex,
    series_mask: Bools,
    periods_without_sales: Ints,
) -> Iterator[str]:
    """Yield a warning for each kind of requirement of `problem` that the order `lines` miss.

    `series_mask` selects the series of `panel_index` that should have an order.
    `periods_without_sales` [series] is the time since the series' store last sold anything.
    """
    series_table = problem.series_table
    is_assumed_closed = series_mask & (periods_without_sales > MAX_CLOSURE_PERIODS)
    yield from _format_warning(
        f"Taken as closed, after over {MAX_CLOSURE_PERIODS} {panel_index.periods.unit}s without a "
        "sale (give the closure in --calendar if it reopens)",
        series_table.filter(is_assumed_closed)["store"],
    )
    has_line = np.isin(np.arange(panel_index.series_count), lines["series"])
    yield from _format_warning(
        "No delivery is coming, so there is no order for",
        series_table.filter(series_mask & ~has_line)["store"],
    )
    yield from _iter_display_warnings(lines, problem)
    yield from _format_warning(
        "Would expire before it arrives (see life_after_cook)",
        _get_series_labels(lines.filter(pl.col("expiry_period") < pl.col("arrival_period"))),
    )
    yield from _format_warning(
        "Orders were cut to the capacity of", lines.filter(limited_by="kitchen")["kitchen"]
    )
    yield from _format_warning(
        "The overrides alone exceed the capacity of", _find_overbooked_kitchens(lines, problem)
    )
    yield from _format_warning(
        "No van comes on the days of the override for",
        _get_series_labels(_find_undeliverable_overrides(problem, panel_index.today_index)),
    )


def iter_kitchen_overload_warnings(
    cook_list: pl.DataFrame, problem: ReplenishmentProblem, periods: Periods
) -> Iterator[str]:
    """Yield a warning if `cook_list` exceeds a capacity of `problem`. `periods` maps its dates.

    Fixed and earlier orders are never reduced, and may not fit once rounded up to full batches.
    """
    constraints = problem.policy.kitchen_constraints
    if constraints is None or not constraints.capacities:
        return
    load = pl.col("units")
    if "spare" in cook_list:
        load += pl.col("spare").fill_null(0)
    loads = _sum_by_capacity_pool(cook_list, "cook_date", load)
    overloads = []
    for kitchen, recipe, cook_date, units in loads.sort("cook_date", "kitchen", "recipe").rows():
        capacity = constraints.get_capacity(kitchen, recipe, int(periods.to_index(cook_date)))
        if units > capacity + COOK_LIST_TOLERANCE:
            quantity = f"{units:g} of {recipe}" if recipe else f"{units:g}"
            overloads.append(f"{kitchen} on {cook_date} ({quantity}, for {capacity:g})")
    if overloads:
        overload_list = format_truncated_list(overloads)
        yield f"Orders that are already fixed need more than a kitchen can cook: {overload_list}."


def _format_warning(prefix: str, labels: pl.Series) -> Iterator[str]:
    """Yield `prefix` followed by the distinct `labels`, unless there are none."""
    if len(labels):
        yield f"{prefix}: {format_truncated_list(labels.unique().sort())}."


def _get_series_labels(rows: pl.DataFrame) -> pl.Series:
    label = pl.concat_str("store", "item", separator=" ").str.strip_chars()
    return rows.select(label).to_series()


def _iter_display_warnings(lines: pl.DataFrame, problem: ReplenishmentProblem) -> Iterator[str]:
    """Yield a warning for each limit that leaves one of `lines` below its minimum display."""
    min_display = problem.policy.item_parameters.min_display[lines["series"]]
    short_lines = lines.filter(
        pl.col("units") + pl.col("carryover_units").round() < min_display,
        ~pl.col("is_unavailable"),
        pl.col("expiry_period") >= pl.col("arrival_period"),
        pl.col("unorderable_reason").is_null(),
    )
    for (limit,), rows in short_lines.sort("limited_by").group_by(
        "limited_by", maintain_order=True
    ):
        reason = DISPLAY_SHORTFALL_REASONS.get(limit, DEFAULT_DISPLAY_SHORTFALL_REASON)
        yield from _format_warning(
            f"{reason}, so the display stays below min_display for", _get_series_labels(rows)
        )


def _sum_by_capacity_pool(rows: pl.DataFrame, time_column: str, units: pl.Expr) -> pl.DataFrame:
    """Return the sum of `units` by kitchen, recipe and `time_column`. A null recipe is a total."""
    rows = pl.concat([rows, rows.with_columns(recipe=pl.lit(None, pl.String))])
    return rows.group_by("kitchen", "recipe", time_column).agg(units.sum())


def _find_overbooked_kitchens(lines: pl.DataFrame, problem: ReplenishmentProblem) -> pl.Series:
    """Return the kitchens with a capacity that the overridden `lines` alone exceed."""
    constraints = problem.policy.kitchen_constraints
    if constraints is None:
        return lines["kitchen"].clear()
    lines = lines.filter(limited_by="override")
    series_indices, arrival_period = lines["series"].to_numpy(), lines["arrival_period"].to_numpy()
    lines = lines.with_columns(
        cook_period=problem.policy.get_cook_period(series_indices, arrival_period)
    )
    loads = _sum_by_capacity_pool(lines, "cook_period", pl.col("units"))
    is_overbooked = [
        units > constraints.get_capacity(kitchen, recipe, cook_period) + QUANTITY_EPSILON
        for kitchen, recipe, cook_period, units in loads.rows()
    ]
    return loads["kitchen"].filter(pl.Series(is_overbooked, dtype=pl.Boolean))


def _find_undeliverable_overrides(
    problem: ReplenishmentProblem, planning_period: int
) -> pl.DataFrame:
    """Return the series with an unexpired positive override whose periods have no delivery."""
    overrides, schedule = problem.policy.overrides, problem.policy.delivery_schedule
    if overrides is None:
        return problem.series_table.clear()
    rows = overrides.rows.drop_nulls("units").filter(
        pl.col("units") > 0,
        pl.col("stop_period").is_between(planning_period + 1, len(schedule.has_delivery)),
    )
    cumulative_deliveries = np.pad(schedule.has_delivery.cumsum(0), ((1, 0), (0, 0)))
    calendar_index = schedule.calendar_index[rows["series"]]
    delivery_count = (
        cumulative_deliveries[rows["stop_period"], calendar_index]
        - cumulative_deliveries[rows["first_period"], calendar_index]
    )
    return problem.series_table[rows["series"].filter(delivery_count == 0)]
