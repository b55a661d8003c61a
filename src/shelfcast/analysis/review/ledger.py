"""The review's ledger, which is the flows as a table with their money values, and its totals.

Adding zero to a rounded array turns -0.0 into 0.0.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.analysis.review.inventory_flows import FLOW_DECIMALS, StockFlows
from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.running_sums import count_since_last_event
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.item_parameters import ItemParameters
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.substitution import SubstitutionGroups
from shelfcast.panel.panel import Panel

LEDGER_UNIT_COLUMNS = (
    "suggested",
    "ordered",
    "delivered",
    "transferred",
    "demand",
    "sold",
    "lost",
    "wasted",
    "waste_recorded",
    "missing",
)
LEDGER_MONEY_COLUMNS = (
    "revenue",
    "margin",
    "waste_cost",
    "holding_cost",
    "lost_margin",
    "missing_cost",
)
# These columns exist only if there are substitution groups or markdowns.
LEDGER_RESPONSE_COLUMNS = (
    "switched",
    "bargains",
    "sold_at_cut",
    "markdown_cost",
    "net_markdown_cost",
)


class _Cells(NamedTuple):
    """The index of the ledger's rows into the arrays of `StockFlows`."""

    period_offsets: Ints
    series_indices: Ints


def has_price_and_cost(items: ItemParameters) -> Bools:
    """Return a mask [series] of the `items` whose price and cost are both known."""
    return items.is_orderable | ((items.price > 0) & (items.cost > items.price))


def build_review_ledger(flows: StockFlows, policy: OrderingPolicy, panel: Panel) -> pl.DataFrame:
    """Return a row for each series and period of `flows` with any order, inventory or demand.

    The money columns use the prices and costs of `policy`, and are null where those are unknown.
    """
    cells = _find_active_cells(flows)
    series_indices, periods = cells.series_indices, flows.start_period + cells.period_offsets
    items = policy.item_parameters.select_series(series_indices)
    margin = policy.compute_margin(series_indices, periods, periods)
    nan_if_unpriced = np.where(has_price_and_cost(items), 0.0, np.nan)
    sold, lost = flows.sold[cells], flows.lost[cells]

    response_columns: dict[str, Floats] = {}
    if policy.substitution_groups is not None:
        substituted = _estimate_substitution(flows, policy.substitution_groups)[cells].round(2)
        response_columns["switched"] = substituted
        lost = (lost - substituted).round(2)
    demand, markdown_cost = sold + lost, np.zeros(len(sold))
    if panel.markdowns is not None:
        markdowns = panel.markdowns[periods, series_indices]
        margin = np.maximum(margin, _compute_regular_margin(policy, panel, periods, series_indices))
        induced_sales = markdowns["induced_sales"].astype(float).round(2)
        sold_at_markdown = _estimate_markdown_sales(flows, cells, markdowns).round(2)
        markdown_cost = (sold_at_markdown * markdowns["depth"] * (margin + items.cost)).round(2)
        demand = demand - induced_sales
        net_markdown_cost = markdown_cost + nan_if_unpriced - induced_sales * margin
        response_columns |= {
            "bargains": induced_sales,
            "sold_at_cut": sold_at_markdown,
            "markdown_cost": markdown_cost + nan_if_unpriced,
            "net_markdown_cost": net_markdown_cost.round(2),
        }
    money_columns = {
        "revenue": sold * (margin + items.cost) - markdown_cost,
        "margin": sold * margin - markdown_cost,
        "waste_cost": flows.wasted[cells] * items.waste_cost,
        "holding_cost": flows.on_hand[cells] * items.holding_cost,
        "lost_margin": lost * margin,
        "missing_cost": flows.missing[cells] * items.cost,
    }

    def gather_flows(*names: str) -> list[pl.Series]:
        return [
            pl.Series(name, getattr(flows, name)[cells] + 0.0, nan_to_null=True) for name in names
        ]

    ledger = panel.build_key_frame(series_indices, periods).with_columns(
        *gather_flows("suggested", "ordered", "opening", "delivered", "transferred"),
        pl.Series("demand", demand.round(FLOW_DECIMALS)),
        *gather_flows("sold"),
        pl.Series("lost", lost + 0.0),
        *gather_flows("wasted", "missing", "on_hand", "real_sales", "waste_recorded"),
        pl.Series("sold_out", flows.is_stockout[cells]),
        pl.Series("estimated", flows.is_stockout[cells] | np.isnan(flows.real_sales[cells])),
    )
    return ledger.with_columns(
        _classify_deliveries(flows, cells).alias("delivery"),
        *(
            pl.Series(name, values.round(2) + nan_if_unpriced, nan_to_null=True)
            for name, values in money_columns.items()
        ),
        *(pl.Series(name, values, nan_to_null=True) for name, values in response_columns.items()),
        series=series_indices,
    )


def _find_active_cells(flows: StockFlows) -> _Cells:
    """Return the cells with any positive quantity, by series and then by period."""
    quantities = (
        flows.suggested,
        flows.ordered,
        flows.opening,
        flows.delivered,
        np.abs(flows.transferred),
        flows.sold,
        flows.wasted,
        flows.waste_recorded,
        flows.lost,
        flows.on_hand,
    )
    is_active = np.any([units > 0 for units in quantities], axis=0)
    series_indices, period_offsets = is_active.T.nonzero()
    return _Cells(period_offsets, series_indices)


def _classify_deliveries(flows: StockFlows, cells: _Cells) -> pl.Expr:
    """Return the text that says how each row's delivered quantity is known."""
    return (
        pl.when(pl.Series(flows.is_delivery_assumed[cells]))
        .then(pl.lit("assumed"))
        .when(pl.Series(flows.is_cancelled[cells]))
        .then(pl.lit("cancelled"))
        .when(pl.Series(flows.is_confirmed[cells]))
        .then(pl.lit("recorded"))
        .when(pl.Series(flows.is_delivery_lost[cells]))
        .then(pl.lit("probably lost"))
        .when(pl.col("ordered").is_not_null())
        .then(pl.lit("as sent"))
    )


def _estimate_substitution(flows: StockFlows, groups: SubstitutionGroups) -> Floats:
    """Return the lost demand [period, series] that bought a substitute.

    It is the assumed fraction, limited by the sales of the group's series that were in stock.
    """
    grouping = SeriesGrouping.from_labels("group", pl.Series(groups.group_indices))
    substitution_demand = groups.substitution_rate * flows.lost
    in_stock_sales = grouping.sum_by_group(flows.sold * (flows.lost == 0))
    served_fraction = in_stock_sales / grouping.sum_by_group(substitution_demand).clip(1e-9)
    return substitution_demand * served_fraction.clip(max=1)[:, grouping.group_indices]


def _estimate_markdown_sales(flows: StockFlows, cells: _Cells, markdowns: np.ndarray) -> Floats:
    """Return the units sold at a markdown: at least the sales beyond the full-price inventory."""
    available_units = (flows.opening + flows.delivered + flows.transferred)[cells]
    full_price_units = (available_units - markdowns["units"]).clip(0)
    min_sales = np.minimum(flows.sold[cells] - full_price_units, markdowns["units"])
    return np.maximum(markdowns["sold_at_markdown"], min_sales)


def _compute_regular_margin(
    policy: OrderingPolicy, panel: Panel, periods: Ints, series_indices: Ints
) -> Floats:
    """Return the margin in the last period without a markdown, or else that of the list price.

    The price in the sales data may already reflect the markdown, which must not be deducted twice.
    """
    has_markdown = panel.markdowns["units"] > 0
    lags = count_since_last_event(~has_markdown, has_markdown)[periods + 1, series_indices]
    earlier_margin = policy.compute_margin(series_indices, periods - lags, periods - lags)
    list_margin = (policy.item_parameters.price - policy.item_parameters.cost)[series_indices]
    return np.where(lags <= panel.periods.cycle_length, earlier_margin, list_margin)


def aggregate_ledger(ledger: pl.DataFrame, *group_columns: str) -> pl.DataFrame:
    """Return the totals and rates of `ledger` by `group_columns`, or one row without any."""
    summed_columns = (*LEDGER_UNIT_COLUMNS, *LEDGER_MONEY_COLUMNS, *LEDGER_RESPONSE_COLUMNS)
    aggregations = [
        *(pl.sum(name).round(2) for name in summed_columns if name in ledger),
        pl.col("ordered").filter(delivery="cancelled").sum().round(2).alias("cancelled"),
        pl.sum("sold_out").alias("sell_outs"),
        pl.len().alias("shelf_days"),
    ]
    if group_columns:
        totals = ledger.group_by(group_columns).agg(aggregations).sort(group_columns)
    else:
        totals = ledger.select(aggregations)
    demand = pl.col("demand")
    inventory_cost = pl.col("waste_cost") + pl.col("holding_cost")
    markdown_cost = pl.col("net_markdown_cost") if "net_markdown_cost" in ledger else 0
    return totals.with_columns(
        fill_rate=pl.when(demand > 0).then(1 - pl.col("lost") / demand).round(4),
        waste=pl.when(demand > 0).then(pl.col("wasted") / demand).round(4),
        total_cost=(pl.col("lost_margin") + inventory_cost + markdown_cost).round(2),
        profit=(pl.col("margin") - inventory_cost).round(2),
    )


def add_week_column(ledger: pl.DataFrame, period_unit: str) -> pl.DataFrame:
    """Return `ledger` with `week`: each day's Monday, or the date of a longer `period_unit`."""
    week = pl.col("date").dt.truncate("1w") if period_unit == "day" else pl.col("date")
    return ledger.with_columns(week=week)


def find_short_deliveries(ledger: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each delivery in `ledger` that was short, or was probably lost."""
    is_lost = pl.col("delivery") == "probably lost"
    recorded_shortfall = pl.col("ordered") - pl.col("delivered")
    shortfall = pl.when(is_lost).then("delivered").otherwise(recorded_shortfall)
    delivery_key = ["date", "store"] if "store" in ledger else ["date"]
    lines = ledger.filter(pl.col("delivery").ne_missing("cancelled"))
    deliveries = lines.group_by(delivery_key).agg(
        ordered=pl.coalesce("ordered", "delivered").sum().round(2),
        short=shortfall.clip(0).sum().round(2),
        lines=(shortfall > 0).sum(),
        estimated=is_lost.any(),
    )
    return deliveries.filter(pl.col("short") > 0).sort(pl.all())
