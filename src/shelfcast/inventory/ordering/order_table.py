"""The tables of planned orders, and the order table that users receive.

Besides `ORDER_TABLE_COLUMNS`, the tables have internal columns: the indices `order_period`,
`arrival_period`, `expiry_period` and `last_covered_period`; `is_unavailable`, which is true if the
item is not on sale in the covered periods; and the `DECISION_COLUMNS` of `ORDER_DECISION_DTYPE`.
"""

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats
from shelfcast.inventory.inventory_state import InventoryBatches
from shelfcast.inventory.ordering.order_reasons import build_reason_expression
from shelfcast.inventory.ordering.perishable_newsvendor import LIMIT_NAMES, ORDER_DECISION_DTYPE
from shelfcast.inventory.ordering.policy import OrderRound
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.panel.panel import PanelIndex

# The public columns, which follow the series keys.
ORDER_TABLE_COLUMNS = (
    "name",
    "order_date",
    "delivery_date",
    "firm",
    "units",
    "cases",
    "on_hand",
    "incoming",
    "stock_source",
    "covers_until",
    "forecast_demand",
    "expected_sales",
    "expected_waste",
    "stockout_risk",
    "suggested_units",
    "limited_by",
    "reason",
)
DECISION_COLUMNS = ("limit_code", "carryover_units", "lost_sales", "waste", "risk")


def build_planned_order_table(order_rounds: list[OrderRound]) -> pl.DataFrame:
    """Return a row for each line of `order_rounds`, with times in periods."""
    # The empty round gives the table its schema when there are no orders.
    empty_round = OrderRound(
        planning_period=0,
        batches=InventoryBatches.create_empty(),
        last_covered_period=np.zeros(0, int),
        decisions=np.zeros(0, ORDER_DECISION_DTYPE),
        suggested_units=np.zeros(0),
        expected_demand=np.zeros(0),
        is_unavailable=np.zeros(0, bool),
    )
    return pl.concat(map(_build_round_table, (empty_round, *order_rounds)))


def _build_round_table(order_round: OrderRound) -> pl.DataFrame:
    batches = order_round.batches
    return pl.DataFrame(
        {
            "series": batches.series_index,
            "order_period": np.full(len(batches.series_index), order_round.planning_period),
            "arrival_period": batches.arrival_period,
            "expiry_period": batches.expiry_period,
            "last_covered_period": order_round.last_covered_period,
            "units": batches.units,
            "suggested_units": order_round.suggested_units.round(6),
            "forecast_demand": order_round.expected_demand,
            "is_unavailable": order_round.is_unavailable,
            **{column: order_round.decisions[column].copy() for column in DECISION_COLUMNS},
        }
    )


def select_next_orders(
    planned_orders: pl.DataFrame,
    problem: ReplenishmentProblem,
    planning_period: int,
    series_mask: Bools,
) -> pl.DataFrame:
    """Return the `planned_orders` that are placed in `planning_period`, and each series' first.

    A series in `series_mask` that `problem` cannot order gets a line of 0 units, so that it does
    not disappear from the table unnoticed.
    """
    is_first = pl.col("arrival_period") == pl.col("arrival_period").min().over("series")
    lines = planned_orders.filter((pl.col("order_period") == planning_period) | is_first)
    unorderable_lines = _build_unorderable_lines(problem, planning_period, series_mask)
    lines = pl.concat([lines, unorderable_lines], how="diagonal_relaxed")
    return lines.fill_null(0).sort("series", "arrival_period")


def _build_unorderable_lines(
    problem: ReplenishmentProblem, planning_period: int, series_mask: Bools
) -> pl.DataFrame:
    """Return a line for the next delivery of each series in `series_mask` that is not orderable."""
    schedule = problem.policy.delivery_schedule
    series_indices = np.flatnonzero(series_mask & ~problem.policy.item_parameters.is_orderable)
    calendar_index = schedule.calendar_index[series_indices]
    is_open = (schedule.has_delivery & (schedule.order_period >= planning_period))[
        :, calendar_index
    ]
    arrival_period = is_open.argmax(0)
    lines = pl.DataFrame(
        {
            "series": series_indices,
            "order_period": schedule.order_period[arrival_period, calendar_index],
            "arrival_period": arrival_period,
        }
    )
    lines = lines.with_columns(
        last_covered_period="arrival_period",
        expiry_period="arrival_period",
        is_unavailable=False,
        risk=1.0,
    )
    return lines.filter(np.logical_or.reduce(is_open))


def build_order_table(
    lines: pl.DataFrame,
    problem: ReplenishmentProblem,
    panel_index: PanelIndex,
    batches: InventoryBatches,
    inventory_summary: pl.DataFrame,
) -> pl.DataFrame:
    """Return `lines` with the series labels of `problem` and all of `ORDER_TABLE_COLUMNS`.

    `lines` is the result of `select_next_orders`, with an `unavailability_reason`. `batches` is
    the opening inventory of the series of `panel_index`. `inventory_summary` has a row for each
    series, with `stock_source` and the waste fields of `InventoryProjection`.
    """
    planning_period, periods, policy = panel_index.today_index, panel_index.periods, problem.policy
    series_indices = lines["series"].to_numpy()
    arrival_period = lines["arrival_period"].to_numpy()
    last_covered_period = lines["last_covered_period"].to_numpy()

    def sum_batch_units(batch_mask: Bools) -> Floats:
        units = np.where(batch_mask, batches.units, 0)
        series_units = np.bincount(batches.series_index, units, panel_index.series_count)
        return series_units[series_indices].round(2).astype(float)

    is_on_hand = batches.arrival_period < planning_period
    limit_name = pl.col("limit_code").replace_strict(
        dict(enumerate(LIMIT_NAMES)), return_dtype=pl.String
    )
    lines = lines.hstack(problem.series_table[series_indices])
    lines = lines.hstack(inventory_summary[series_indices])
    lines = lines.with_columns(
        order_date=pl.Series(periods.to_dates(lines["order_period"].to_numpy())),
        delivery_date=pl.Series(periods.to_dates(arrival_period)),
        covers_until=pl.Series(periods.to_dates(last_covered_period)),
        firm=pl.col("order_period") == planning_period,
        cases=(pl.col("units") / policy.item_parameters.case_size[series_indices]).round(4),
        on_hand=sum_batch_units(is_on_hand),
        incoming=sum_batch_units(~is_on_hand),
        forecast_demand=pl.col("forecast_demand").round(2),
        expected_sales=(pl.col("units") - pl.col("waste").round(2)).round(2),
        expected_waste=pl.col("waste").round(2),
        stockout_risk=pl.col("risk").round(3),
        limited_by=limit_name.replace("", None),
        note=pl.lit(None, pl.String),
        scale=pl.lit(1.0),
        margin=policy.compute_margin(series_indices, arrival_period, last_covered_period),
        waste_cost=policy.item_parameters.waste_cost[series_indices],
    )
    if policy.overrides is not None:
        lines = lines.with_columns(
            note=policy.overrides.get_notes(series_indices, arrival_period),
            scale=policy.overrides.get_forecast_scales(series_indices, arrival_period),
        )
    return lines.with_columns(reason=build_reason_expression(periods.unit))
