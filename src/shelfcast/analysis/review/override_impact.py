"""The gain or loss from each manual override of a suggested order.

Later orders adapted to an override. It is therefore credited only with the sales that it gained or
lost before the next delivery, and with the waste of its batch. The units that it added or withheld
are taken to be the last of that batch to be sold.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.analysis.review.inventory_flows import StockFlows, aggregate_delivery_orders
from shelfcast.analysis.review.ledger import has_price_and_cost
from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.panel import Panel


class OverrideChanges(NamedTuple):
    """Arrays [override]."""

    series_indices: Ints
    arrival_period: Ints
    next_delivery_period: Ints
    expiry_period: Ints
    unit_change: Floats  # The units that the override added; negative if it withheld them.


class OverrideEffects(NamedTuple):
    """Arrays [override]: the outcome with the override minus the outcome without it."""

    sales: Floats
    waste: Floats
    gain: Floats  # In money.
    is_final: Bools  # All changed units were sold or expired within the reviewed periods.


def evaluate_overrides(
    flows: StockFlows,
    delivery_lines: pl.DataFrame,
    entries: pl.DataFrame,
    policy: OrderingPolicy,
    panel: Panel,
) -> pl.DataFrame:
    """Return the effects of each of `delivery_lines` that was overridden within `flows`.

    The column `entry` identifies the one of the journal's `entries` that made the override.
    """
    orders = aggregate_delivery_orders(delivery_lines).with_columns(
        pl.col("suggested").fill_null(0), next_period=pl.col("period").shift(-1).over("series")
    )
    overrides = orders.filter(
        pl.col("period").is_between(flows.start_period, flows.stop_period - 1),
        (pl.col("chosen") - pl.col("suggested")).abs() > QUANTITY_EPSILON,
    )
    changes = _compute_changes(overrides, flows, policy, panel)
    effects = compute_override_effects(changes, flows, policy)
    is_priced = has_price_and_cost(policy.item_parameters)[changes.series_indices]

    # An override is either an entry of its own, or a row of the overrides table within a plan.
    is_order_entry = pl.col("override_units").is_not_null()
    entry_kind = pl.when(is_order_entry).then(pl.lit("order")).otherwise(pl.lit("plan"))
    line_key = ["series", "day", "kind"]
    entries = entries.filter(pl.col("kind").is_in(["order", "plan"]))
    entries = match_rows_to_series(
        entries.select("store", "item", "day", "kind", "entry", "note"), panel.series
    )
    latest_entries = entries.sort("entry").unique(line_key, keep="last")
    overrides = overrides.with_columns(kind=entry_kind).join(
        latest_entries, on=line_key, how="left", maintain_order="left"
    )
    # Adding zero turns -0.0 into 0.0.
    results = overrides.select(
        "series",
        delivery_date="day",
        suggested_units="suggested",
        units="chosen",
        gain=pl.Series(np.where(is_priced, effects.gain.round(2) + 0.0, np.nan), nan_to_null=True),
        final=effects.is_final,
        delivered="units",
        sales_gained=effects.sales.round(2) + 0.0,
        waste_added=effects.waste.round(2) + 0.0,
        source=pl.when(is_order_entry).then(pl.lit("record")).otherwise(pl.lit("overrides")),
        note="note",
        entry="entry",
    )
    return panel.series.select(panel.key_columns)[changes.series_indices].hstack(results)


def _compute_changes(
    overrides: pl.DataFrame, flows: StockFlows, policy: OrderingPolicy, panel: Panel
) -> OverrideChanges:
    """Return the change of each of `overrides`, as far as the delivered quantity followed it."""
    series_indices, arrival_period = overrides["series"].to_numpy(), overrides["period"].to_numpy()
    suggested, chosen, delivered = (
        overrides[name].to_numpy() for name in ("suggested", "chosen", "units")
    )
    added = (delivered - suggested).clip(0, (chosen - suggested).clip(0))
    withheld = (suggested - delivered).clip(0, (suggested - chosen).clip(0))
    is_withheld = (delivered >= chosen) & ~panel.is_unavailable[arrival_period, series_indices]

    stores = SeriesGrouping.from_labels("store", panel.series["store"])
    store_cells = arrival_period - flows.start_period, stores.group_indices[series_indices]
    store_ordered = stores.sum_by_group(flows.ordered > 0)[store_cells] > 0
    has_arrived = (flows.delivered > 0) & ~flows.is_delivery_lost
    store_received = stores.sum_by_group(has_arrived)[store_cells] > 0
    is_void = (store_ordered & ~store_received) | overrides["cancelled"].to_numpy()
    unit_change = np.where(is_void, 0, added - np.where(is_withheld, withheld, 0))

    schedule = policy.delivery_schedule
    calendar_indices = schedule.calendar_index[series_indices]
    scheduled_period = schedule.next_delivery_period[arrival_period, calendar_indices]
    next_period = overrides["next_period"].fill_null(pl.Series(scheduled_period)).to_numpy()
    expiry_period = policy.compute_expiry_period(series_indices, arrival_period)
    is_dated = overrides["expires"].is_not_null().to_numpy()
    expiry_period[is_dated] = panel.periods.to_index(overrides["expires"].drop_nulls().to_numpy())
    return OverrideChanges(
        series_indices=series_indices,
        arrival_period=arrival_period,
        next_delivery_period=next_period.clip(arrival_period + 1),
        expiry_period=expiry_period.clip(arrival_period),
        unit_change=unit_change,
    )


def compute_override_effects(
    changes: OverrideChanges, flows: StockFlows, policy: OrderingPolicy
) -> OverrideEffects:
    """Return the effects of `changes`, by tracking their units through `flows` in FIFO order.

    `policy` gives the margins and the costs.
    """
    series_indices = changes.series_indices
    sign, remaining = np.sign(changes.unit_change), np.abs(changes.unit_change)
    sales, waste, margin, held_units, newer_units = np.zeros((5, len(series_indices)))
    for age in range(len(flows.sold)):
        period = changes.arrival_period + age
        is_open = (remaining > QUANTITY_EPSILON) & (period < flows.stop_period)
        if not is_open.any():
            break
        period = np.minimum(period, flows.stop_period - 1)
        cells = period - flows.start_period, series_indices
        is_credited = period < changes.next_delivery_period
        is_expired = period >= changes.expiry_period
        older_units = (flows.opening[cells] - newer_units).clip(0)
        if age > 0:
            newer_units += flows.delivered[cells]

        # Added units are gone once the closing inventory no longer includes them.
        added_outflow = (remaining - (flows.on_hand[cells] - newer_units).clip(0)).clip(0)
        added_waste = np.minimum(added_outflow, flows.wasted[cells])
        other_outflow = flows.missing[cells].clip(0) - flows.transferred[cells].clip(max=0)
        added_sales = (added_outflow - added_waste - other_outflow).clip(0, flows.sold[cells])

        # Withheld units would have met the lost demand, and any that a later delivery met.
        newer_sales = np.where(is_credited, 0, (flows.sold[cells] - older_units).clip(0))
        missed_sales = np.minimum(remaining, flows.lost[cells] + newer_sales)
        avoided_waste = np.where(is_expired, remaining - missed_sales, 0)

        period_sales, period_waste, outflow = is_open * np.where(
            sign > 0,
            [added_sales, added_waste, added_outflow],
            [missed_sales, avoided_waste, missed_sales + avoided_waste],
        )
        remaining = np.where(is_open & is_expired, 0, remaining - outflow)
        credited_sales = np.where(is_credited, period_sales, 0)
        sales += credited_sales
        waste += period_waste
        held_units += np.where(is_open & is_credited, remaining, 0)
        margin += credited_sales * policy.compute_margin(series_indices, period, period)

    items = policy.item_parameters.select_series(series_indices)
    gain = margin - waste * items.waste_cost - held_units * items.holding_cost
    return OverrideEffects(sign * sales, sign * waste, sign * gain, remaining <= QUANTITY_EPSILON)
