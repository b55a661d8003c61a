"""The overrides that the journal's approvals, order entries and stops imply."""

import numpy as np
import polars as pl

from shelfcast.arrays import Bools
from shelfcast.inventory.ordering.overrides import OPEN_ENDED_OVERRIDE_PERIODS, PlannerOverrides
from shelfcast.inventory.ordering.perishable_newsvendor import (
    LIMIT_APPROVAL,
    LIMIT_OVERRIDE,
    LIMIT_STOP,
)
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.sales_stops import compute_stop_ranges


def is_plan_approved(entries: pl.DataFrame, panel_index: PanelIndex) -> bool:
    """Return True if `entries` has an approval for the planning date of `panel_index`."""
    planning_date = panel_index.periods.to_date(panel_index.today_index)
    return not entries.filter(kind="approval", morning=planning_date).is_empty()


def resolve_overrides(
    policy: OrderingPolicy,
    entries: pl.DataFrame,
    delivery_lines: pl.DataFrame,
    panel_index: PanelIndex,
) -> tuple[PlannerOverrides | None, Bools]:
    """Return all overrides in force, and a mask [series] of those that they order units for.

    In ascending precedence, the sources are the overrides of `policy`, the approved plan in
    `entries`, the quantities that users entered in `delivery_lines`, and the stops in `entries`.
    """
    planning_period = panel_index.today_index
    tables = [policy.overrides.rows] if policy.overrides else []
    if is_plan_approved(entries, panel_index):
        tables += _build_approval_tables(policy, entries, panel_index)
    entered_orders = (
        delivery_lines.filter(
            pl.col("period") >= planning_period, pl.col("kind").is_in(["order", "delivery"])
        )
        .group_by("series", "period")
        .agg(pl.sum("units"), pl.last("note"))
    )
    tables.append(_to_single_period_overrides(entered_orders, LIMIT_OVERRIDE))
    period_count = panel_index.period_count + OPEN_ENDED_OVERRIDE_PERIODS
    stops = compute_stop_ranges(entries, panel_index.series, panel_index.periods, period_count)
    tables.append(stops.with_columns(units=0.0, limit_code=LIMIT_STOP))

    overrides = PlannerOverrides.concatenate_tables(*tables)
    has_ordered_units = np.zeros(panel_index.series_count, bool)
    if overrides is not None:
        rows = overrides.rows.filter(pl.col("units") > 0, pl.col("stop_period") > planning_period)
        has_ordered_units[rows["series"]] = True
    return overrides, has_ordered_units


def _build_approval_tables(
    policy: OrderingPolicy, entries: pl.DataFrame, panel_index: PanelIndex
) -> list[pl.DataFrame]:
    """Return overrides that fix each due order at its approved units, or at 0 if it has none."""
    tables = [
        pl.DataFrame(
            {"series": batches.series_index, "period": batches.arrival_period, "units": 0.0}
        )
        for batches, _ in policy.iter_due_orders(panel_index.today_index)
    ]
    planning_date = panel_index.periods.to_date(panel_index.today_index)
    plan_lines = entries.filter(kind="plan", morning=planning_date)
    plan_lines = plan_lines.select("store", "item", "day", "units")
    plan_lines = match_rows_to_series(plan_lines, panel_index.series)
    tables.append(plan_lines.with_columns(period=panel_index.periods.to_index(plan_lines["day"])))
    return [_to_single_period_overrides(table, LIMIT_APPROVAL) for table in tables]


def _to_single_period_overrides(rows: pl.DataFrame, limit_code: int) -> pl.DataFrame:
    return rows.with_columns(
        first_period="period", stop_period=pl.col("period") + 1, limit_code=limit_code
    )
