"""The alerts of a plan: conditions that a planner should check, with their monetary value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats
from shelfcast.inventory.estimation.filter_state import LINE_UNPLANNED
from shelfcast.inventory.estimation.opening_inventory import OpeningInventory
from shelfcast.inventory.ordering.inventory_projection import InventoryProjection
from shelfcast.inventory.ordering.order_reasons import (
    MIN_REPORTED_WASTE_UNITS,
    format_quantity_expression,
)
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.panel.panel import Panel

ALERT_SCHEMA = pl.Schema(
    {
        "code": pl.String,
        "store": pl.String,
        "item": pl.String,
        "name": pl.String,
        "units": pl.Float64,
        "money": pl.Float64,
        "text": pl.String,
    }
)
# The text of each series alert, by its code. The placeholder takes the units.
ALERT_MESSAGES = {
    "short": "May miss about {} sales before an order can arrive.",
    "expiring": "About {} may expire unsold.",
    "not_selling": "It has stopped selling, and {} may expire.",
    "not_delivered": "The sales suggest that its last {} never came.",
    "cancelled": "The {} already ordered are cancelled, by a stop or a closure.",
    "kitchen": "The kitchen cannot cook {} of those that would pay.",
    "not_ordered": "About {} a week are wanted, but it cannot be ordered. See its line.",
}
# Alerts about past deliveries cover this many periods.
ALERT_LOOKBACK_PERIODS = 7
# The rows of those periods in a posterior's arrays, whose last row is the planning period.
LOOKBACK_ROWS = slice(-ALERT_LOOKBACK_PERIODS - 1, -1)
# The posterior probabilities above which one line, or an entire delivery, is reported as lost.
LOST_LINE_PROBABILITY_THRESHOLD = 0.5
LOST_DELIVERY_PROBABILITY_THRESHOLD = 0.8
# A store is reported if its sales contradict its orders in this many periods of the lookback.
MIN_CONTRADICTION_PERIODS = 3


class SeriesAlert(NamedTuple):
    """One kind of alert for all series. The arrays are [series]."""

    code: str
    units: Floats
    unit_value: Floats


class StoreAlert(NamedTuple):
    """An alert about an entire store. The fields are columns of `ALERT_SCHEMA`."""

    code: str
    store: str
    units: float | None
    money: float
    text: str


def build_alerts(
    opening_inventory: OpeningInventory,
    projection: InventoryProjection,
    lines: pl.DataFrame,
    problem: ReplenishmentProblem,
    panel: Panel,
    mean_demand: Floats,
) -> pl.DataFrame:
    """Return the alerts for the series and stores of `panel`, as rows of `ALERT_SCHEMA`.

    `lines` is the order table of `problem`, `projection` is that of `opening_inventory`, and
    `mean_demand` [series, period] is the forecast.
    """
    series_alerts = _compute_series_alerts(
        opening_inventory, projection, lines, problem, panel, mean_demand
    )
    tables = [_build_series_alert_table(alert, lines, problem) for alert in series_alerts]
    store_alerts = [
        *_iter_lost_delivery_alerts(opening_inventory, problem, panel),
        *_iter_contradiction_alerts(opening_inventory, problem, panel),
    ]
    store_schema = {column: ALERT_SCHEMA[column] for column in StoreAlert._fields}
    tables.append(pl.DataFrame(list(map(tuple, store_alerts)), store_schema, orient="row"))
    alerts = pl.concat([ALERT_SCHEMA.to_frame(), *tables], how="diagonal_relaxed")
    return alerts.select(ALERT_SCHEMA.names()).with_columns(pl.col("units", "money").round(2))


def rank_alerts(alerts: pl.DataFrame) -> pl.DataFrame:
    """Return `alerts` sorted by descending `money`, with those that have no value last."""
    return alerts.sort(
        ["money", "store", "item", "code"],
        descending=[True, False, False, False],
        nulls_last=True,
        maintain_order=True,
    )


def _sum_by_series(rows: pl.DataFrame, value: pl.Expr, series_count: int) -> Floats:
    weights = rows.select(value.cast(pl.Float64)).to_series()
    return np.bincount(rows["series"], weights, series_count).astype(float)


def _compute_margin(problem: ReplenishmentProblem) -> Floats:
    item_parameters = problem.policy.item_parameters
    return (item_parameters.price - item_parameters.cost).clip(0)


def _compute_series_alerts(
    opening_inventory: OpeningInventory,
    projection: InventoryProjection,
    lines: pl.DataFrame,
    problem: ReplenishmentProblem,
    panel: Panel,
    mean_demand: Floats,
) -> list[SeriesAlert]:
    planning_period, series_count = panel.today_index, panel.series_count
    items, margin = problem.policy.item_parameters, _compute_margin(problem)
    units, period = pl.col("units"), pl.col("period")

    has_stopped_selling = pl.col("unavailability_reason").str.contains("stopped selling")
    is_dormant = _sum_by_series(lines, has_stopped_selling.fill_null(False), series_count) > 0

    recent_deliveries = opening_inventory.delivery_lines.filter(
        period.is_between(planning_period - ALERT_LOOKBACK_PERIODS, planning_period - 1), units > 0
    )
    last_deliveries = recent_deliveries.unique("series", keep="last")
    last_delivery_units = _sum_by_series(last_deliveries, units, series_count)
    failure_probability = opening_inventory.posterior.final_states["failure_probability"]
    is_delivery_lost = failure_probability > LOST_LINE_PROBABILITY_THRESHOLD

    pending_deliveries = opening_inventory.delivery_lines.filter(period >= planning_period)
    cancelled_units = _sum_by_series(pending_deliveries, pl.col("ordered") - units, series_count)

    limited_lines = lines.filter("firm", limited_by="kitchen")
    uncooked_units = _sum_by_series(limited_lines, pl.col("suggested_units") - units, series_count)

    is_unorderable_line = pl.col("unorderable_reason").is_not_null()
    is_unorderable = _sum_by_series(lines, is_unorderable_line, series_count) > 0
    weekly_demand = mean_demand[:, :ALERT_LOOKBACK_PERIODS].sum(1).astype(float)
    return [
        SeriesAlert("short", np.where(items.is_orderable, projection.lost_sales, 0), margin),
        SeriesAlert("expiring", np.where(is_dormant, 0, projection.total_waste), items.waste_cost),
        SeriesAlert(
            "not_selling", np.where(is_dormant, projection.total_waste, 0), items.waste_cost
        ),
        SeriesAlert("not_delivered", np.where(is_delivery_lost, last_delivery_units, 0), margin),
        SeriesAlert("cancelled", cancelled_units, items.cost),
        SeriesAlert("kitchen", uncooked_units, margin),
        SeriesAlert("not_ordered", np.where(is_unorderable, weekly_demand, 0), margin),
    ]


def _build_series_alert_table(
    alert: SeriesAlert, lines: pl.DataFrame, problem: ReplenishmentProblem
) -> pl.DataFrame:
    """Return a row for each series that `alert` affects by at least one unit."""
    rows = problem.series_table.select("store", "item", "name").with_columns(
        units=alert.units, money=alert.units * alert.unit_value
    )
    text = pl.format(ALERT_MESSAGES[alert.code], format_quantity_expression(pl.col("units")))
    if alert.code in ("expiring", "not_selling"):
        waste_units = _sum_by_series(
            lines.unique("series"), pl.col("first_period_waste"), len(rows)
        )
        first_period_waste = pl.lit(pl.Series(waste_units))
        first_period_text = pl.when(first_period_waste >= MIN_REPORTED_WASTE_UNITS).then(
            pl.format("Tonight: {}.", format_quantity_expression(first_period_waste))
        )
        text = pl.concat_str(text, first_period_text, separator=" ", ignore_nulls=True)
    return rows.with_columns(code=pl.lit(alert.code), text=text).filter(pl.col("units") >= 1)


def _iter_lost_delivery_alerts(
    opening_inventory: OpeningInventory, problem: ReplenishmentProblem, panel: Panel
) -> Iterator[StoreAlert]:
    """Yield an alert for each recent delivery that probably did not arrive, the latest first."""
    posterior, margin = opening_inventory.posterior, _compute_margin(problem)
    observations = posterior.observations
    store_names = panel.series["store"].unique(maintain_order=True)
    periods = np.arange(observations.first_period, panel.today_index + 1)
    dates = panel.periods.to_dates(periods)[LOOKBACK_ROWS].tolist()
    is_planned = observations.line_status[LOOKBACK_ROWS] != LINE_UNPLANNED
    shipped_units = observations.units[LOOKBACK_ROWS] * is_planned
    mismatch_probability = posterior.store_days["mismatch_probability"][LOOKBACK_ROWS]
    for day, store in np.argwhere(mismatch_probability > LOST_DELIVERY_PROBABILITY_THRESHOLD)[::-1]:
        store_mask = observations.store_indices == store
        line_units = shipped_units[day, store_mask]
        if total_units := float(line_units.sum()):
            lost_margin = float(line_units @ margin[store_mask])
            text = f"The sales suggest that the van of {dates[day]:%a %d %b} never came."
            yield StoreAlert("van_lost", store_names[int(store)], total_units, lost_margin, text)


def _iter_contradiction_alerts(
    opening_inventory: OpeningInventory, problem: ReplenishmentProblem, panel: Panel
) -> Iterator[StoreAlert]:
    """Yield an alert for each store that repeatedly sells more than its recorded orders allow."""
    posterior, margin = opening_inventory.posterior, _compute_margin(problem)
    observations = posterior.observations
    store_names = panel.series["store"].unique(maintain_order=True)
    is_ordered = problem.policy.item_parameters.is_orderable & (observations.units > 0).any(0)
    is_contradicted, is_recently_contradicted = posterior.detect_contradictions(is_ordered)
    is_repeated = is_contradicted[LOOKBACK_ROWS].sum(0) >= MIN_CONTRADICTION_PERIODS
    text = (
        "It keeps selling more than the recorded orders allow, so they are not being followed. "
        "Sell-outs are not read from them. Record what is really delivered."
    )
    for store in np.flatnonzero(is_repeated & is_recently_contradicted[-1]):
        store_mask = observations.store_indices == store
        probability = posterior.series_days["unexplained_probability"][LOOKBACK_ROWS, store_mask]
        unexplained_sales = probability * observations.sales[LOOKBACK_ROWS, store_mask]
        unexplained_margin = float(np.nansum(unexplained_sales * margin[store_mask]))
        yield StoreAlert("not_followed", store_names[int(store)], None, unexplained_margin, text)
