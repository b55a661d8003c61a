"""The balanced inflows and outflows of each series in each reviewed period."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, accumulate_any
from shelfcast.inventory.estimation.filter_state import (
    EVENT_COUNT_BEFORE,
    LINE_ASSUMED,
    LINE_CONFIRMED,
)
from shelfcast.inventory.estimation.inventory_events import COUNT_EVENT_BY_MOMENT
from shelfcast.inventory.estimation.observations import InventoryObservations
from shelfcast.inventory.estimation.opening_inventory import OpeningInventory
from shelfcast.inventory.estimation.posterior import InventoryPosterior
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.panel import Panel
from shelfcast.tables.entries import AFTER_DELIVERY

# Flows and balances are rounded to this many decimals, which removes float32 rounding error.
FLOW_DECIMALS = 4


@dataclass(frozen=True)
class StockFlows:
    """Arrays [period from `start_period`, series], in units. Every cell satisfies

    opening + delivered + transferred − sold − wasted − missing = on_hand.
    """

    start_period: int
    suggested: Floats  # NaN where there is no order line.
    ordered: Floats  # NaN where there is no order line.
    opening: Floats
    delivered: Floats
    transferred: Floats  # Incoming minus outgoing.
    sold: Floats
    wasted: Floats
    missing: Floats
    on_hand: Floats
    lost: Floats
    real_sales: Floats  # NaN where the sales data lacks them; `sold` then has an estimate.
    waste_recorded: Floats
    is_stockout: Bools
    is_cancelled: Bools  # By a sales stop, a closure or a cancelled delivery.
    is_confirmed: Bools  # The delivered quantity was recorded.
    is_delivery_assumed: Bools  # The delivered quantity has no record.
    is_delivery_lost: Bools  # The sales and counts suggest that the store's delivery never arrived.
    is_contradicted: Bools  # The store's recent sales contradict its delivery records.

    @property
    def stop_period(self) -> int:
        """The index of the period after the last one that the flows cover."""
        return self.start_period + len(self.sold)


def aggregate_delivery_orders(delivery_lines: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each series and date of `delivery_lines`, from `resolve_delivery_lines`.

    `suggested` is the optimizer's quantity, and `chosen` the quantity after overrides. `ordered` is
    `chosen`, or the shipped quantity of a line that was never planned.
    """
    lines = delivery_lines.group_by("series", "day", "period", maintain_order=True).agg(
        pl.first("kind", "suggested", "planned_units", "override_units"),
        pl.sum("ordered", "units"),
        expires=pl.max("expires"),
    )
    chosen = pl.coalesce("override_units", "planned_units")
    shipped = pl.when(pl.col("kind") != "delivery").then("ordered")
    return lines.with_columns(
        suggested=pl.coalesce("suggested", "planned_units"),
        chosen=chosen,
        cancelled=(pl.col("ordered") > 0) & (pl.col("units") == 0),
        ordered=chosen.fill_null(shipped),
    )


def compute_stock_flows(
    panel: Panel,
    entries: pl.DataFrame,
    inventory: OpeningInventory,
    start_period: int,
    stop_period: int,
) -> StockFlows:
    """Return the flows from `start_period` to `stop_period`, given the journal's `entries`.

    The posterior of `inventory` must be valid from `start_period` on.
    """
    posterior, observations = inventory.posterior, inventory.posterior.observations
    periods = slice(start_period, stop_period)
    days = slice(start_period - observations.first_period, stop_period - observations.first_period)
    estimates, line_status = posterior.series_days[days], observations.line_status[days]

    def pivot_column(rows: pl.DataFrame, column: str, fill_value: float = 0) -> Floats:
        rows = rows.filter(pl.col("period").is_between(start_period, stop_period - 1))
        sums = rows.drop_nulls(column).group_by("period", "series").agg(pl.sum(column))
        values = np.full(estimates.shape, fill_value, float)
        values[sums["period"] - start_period, sums["series"]] = sums[column]
        return values.round(FLOW_DECIMALS)

    counts = _select_count_totals(observations)
    opening, on_hand = _compute_balances(posterior, counts, days)
    transfer_sign = pl.when(moment=AFTER_DELIVERY).then(1).otherwise(-1)
    transfers = _select_entries(entries, "transfer", panel)
    transferred = pivot_column(transfers.with_columns(pl.col("units") * transfer_sign), "units")
    expected_waste = estimates["wasted_units"].astype(float).round(2)
    real_sales = _round_units(panel.units[periods])
    if panel.delivered_units is None:
        recorded_deliveries = np.full(estimates.shape, np.nan)
    else:
        recorded_deliveries = panel.delivered_units[periods]

    # Where a delivery or the sales have no record, the imbalance is what the filter assumed.
    delivered, sold = np.nan_to_num(_round_units(recorded_deliveries)), np.nan_to_num(real_sales)
    imbalance = opening + delivered + transferred - sold - expected_waste - on_hand
    is_unrecorded = np.isnan(recorded_deliveries)
    is_assumed = (line_status >= LINE_ASSUMED) & is_unrecorded
    is_assumed |= is_unrecorded.all(0) & (imbalance < 0)
    delivered = delivered + np.where(is_assumed, -imbalance, 0).clip(0)
    sold = sold + np.where(np.isnan(real_sales), imbalance, 0).clip(0)

    unsold_outflow = opening + delivered + transferred - sold - on_hand
    recorded_waste = pivot_column(_select_entries(entries, "waste", panel), "units")
    is_counted = pivot_column(counts, "units", np.nan) >= 0
    wasted = _estimate_waste(expected_waste, recorded_waste, unsold_outflow, is_counted)

    is_supplied = (observations.units > 0) & (observations.line_status < LINE_ASSUMED)
    contradictions = posterior.detect_contradictions(accumulate_any(is_supplied))
    is_contradicted = contradictions.in_recent_days[days][:, observations.store_indices]
    is_stockout = _mark_stockouts(panel, periods, estimates, (real_sales > 0) & ~is_contradicted)
    is_mismatch = posterior.store_days["mismatch_probability"][days] > 0.5
    orders = aggregate_delivery_orders(inventory.delivery_lines)
    return StockFlows(
        start_period=start_period,
        suggested=pivot_column(orders, "suggested", np.nan),
        ordered=pivot_column(orders, "ordered", np.nan),
        opening=opening,
        delivered=delivered.round(FLOW_DECIMALS),
        transferred=transferred,
        sold=sold.round(FLOW_DECIMALS),
        wasted=wasted,
        missing=(unsold_outflow - wasted).round(FLOW_DECIMALS),
        on_hand=on_hand,
        lost=_estimate_lost_demand(panel, periods, estimates, is_stockout),
        real_sales=real_sales,
        waste_recorded=recorded_waste,
        is_stockout=is_stockout,
        is_cancelled=pivot_column(orders, "cancelled") > 0,
        is_confirmed=line_status == LINE_CONFIRMED,
        is_delivery_assumed=is_assumed,
        is_delivery_lost=is_mismatch[:, observations.store_indices] & (delivered > 0) & ~is_assumed,
        is_contradicted=is_contradicted,
    )


def _select_entries(entries: pl.DataFrame, kind: str, panel: Panel) -> pl.DataFrame:
    """Return the `entries` of `kind`, with `series` and `period`."""
    rows = match_rows_to_series(entries.filter(kind=kind), panel.series)
    return rows.with_columns(period=panel.periods.to_index(rows["day"].to_numpy()))


def _select_count_totals(observations: InventoryObservations) -> pl.DataFrame:
    """Return the event with the total of each count, with `period`."""
    is_count = pl.col("kind").is_in(list(COUNT_EVENT_BY_MOMENT.values()))
    counts = observations.events.filter(is_count, ~pl.col("is_dated_batch"))
    return counts.with_columns(period=pl.col("day") + observations.first_period)


def _compute_balances(
    posterior: InventoryPosterior, counts: pl.DataFrame, days: slice
) -> tuple[Floats, Floats]:
    """Return the opening and the closing inventory [day, series] in `days` of `posterior`."""
    on_hand = posterior.series_days["on_hand"]
    balances = np.vstack([np.zeros(on_hand.shape[1]), on_hand]).round(FLOW_DECIMALS)
    opening = balances[days].copy()
    # A count before the first delivery corrects an error from before the reviewed periods.
    initial_counts = counts.filter(day=days.start, kind=EVENT_COUNT_BEFORE)
    opening[0, initial_counts["series"]] = initial_counts["units"]
    return opening, balances[1:][days]


def _estimate_waste(
    expected_waste: Floats, recorded_waste: Floats, unsold_outflow: Floats, is_counted: Bools
) -> Floats:
    """Return the most likely waste: all of the unsold outflow if most of it expired, else none.

    Recorded waste always counts, up to `expected_waste`. The expected waste itself is too low,
    because it deducts a little for each discrepancy that was possible but never observed.
    """
    recorded_waste = np.minimum(recorded_waste, expected_waste)
    expected_expiry = expected_waste - recorded_waste
    unexplained_outflow = (unsold_outflow - recorded_waste).clip(0)
    expired = np.where(expected_expiry > unexplained_outflow / 2, unexplained_outflow, 0)
    # A count may have found a loss in the same period, which is not waste.
    has_count_loss = is_counted & (np.abs(unexplained_outflow - expected_expiry) > 1)
    expired = np.where(has_count_loss, expected_expiry, expired)
    return (recorded_waste + expired).round(FLOW_DECIMALS)


def _mark_stockouts(
    panel: Panel, periods: slice, estimates: np.ndarray, has_reliable_sales: Bools
) -> Bools:
    """Return [period, series]. Without a sale, only `panel` can tell stockout from delisting."""
    is_stockout = (
        (estimates["stockout_probability"] > 0.5)
        & (estimates["unexplained_probability"] < 0.5)
        & has_reliable_sales
    )
    if panel.stockout_fraction is not None:
        is_stockout |= panel.stockout_fraction[periods] > 0
    return is_stockout


def _estimate_lost_demand(
    panel: Panel, periods: slice, estimates: np.ndarray, is_stockout: Bools
) -> Floats:
    """Return the lost demand [period, series], conditional on `is_stockout`."""
    has_lost_demand = is_stockout
    if panel.markdowns is not None:
        # Markdown-induced demand is served last, so any such sale means that no demand was lost.
        has_lost_demand = is_stockout & ~(panel.markdowns["induced_sales"][periods] > 0)
    stockout_probability = estimates["stockout_probability"].clip(0.5)
    lost_demand = estimates["lost_demand"] * has_lost_demand / stockout_probability
    return lost_demand.astype(float).round(2)


def _round_units(units: Floats) -> Floats:
    """Return `units` as float64, without the rounding error of float32."""
    return units.astype(float).round(FLOW_DECIMALS)
