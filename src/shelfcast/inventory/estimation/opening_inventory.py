"""The inventory at the start of the planning date: on hand, on order, and how it is known."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.running_sums import count_since_last_event
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.delivery_schedule import MAX_DELIVERY_GAP_PERIODS
from shelfcast.inventory.estimation.demand_smoothing import LOGISTIC_NORMAL_SCALE
from shelfcast.inventory.estimation.filter_state import (
    EVENT_COUNT_AFTER,
    LINE_ASSUMED,
    LINE_CONFIRMED,
    LINE_ORDERED,
    LINE_UNPLANNED,
    NO_DELIVERY,
)
from shelfcast.inventory.estimation.observations import (
    InventoryObservations,
    apply_batch_expiries,
    build_inventory_observations,
)
from shelfcast.inventory.estimation.posterior import InventoryPosterior, filter_inventory
from shelfcast.inventory.inventory_state import InventoryBatches
from shelfcast.inventory.ordering.perishable_newsvendor import MAX_SHELF_LIFE_PERIODS
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.delivery_lines import resolve_delivery_lines
from shelfcast.panel.panel import Panel
from shelfcast.tables.inputs import Inputs

# A series with records is tracked for at least this many periods, or two shelf lives.
MIN_LOOKBACK_PERIODS = 21
# The probability that a leftover unit is still unsold after one more delivery cycle.
UNSOLD_PROBABILITY_PER_CYCLE = 0.3


@dataclass(frozen=True)
class OpeningInventory:
    """The estimated units on hand and on order at the start of the planning date."""

    posterior: InventoryPosterior
    delivery_lines: pl.DataFrame  # From `resolve_delivery_lines`.
    on_order: InventoryBatches  # Recorded orders that were placed before the planning date.
    # [period from the planning date, series]: a delivery is under way, but has no record.
    is_delivery_assumed: Bools
    unplanned_periods: Ints  # The periods in which an order was due, but no plan was made.
    has_delivery_records: Bools  # [series]: recent deliveries to its store are on record.
    stock_source: pl.Series  # [series]: the text that says how its inventory is known.

    @property
    def batches(self) -> InventoryBatches:
        """The batches on hand, followed by those on order."""
        columns = zip(self.posterior.estimated_batches, self.on_order, strict=True)
        return InventoryBatches._make(map(np.concatenate, columns))


class _UnrecordedLines(NamedTuple):
    """The delivery lines that were scheduled, but appear in no record."""

    line_status: Ints  # [period, series]: `LINE_ASSUMED`, `LINE_UNPLANNED` or `NO_DELIVERY`
    unplanned_periods: Ints  # The order periods of the unplanned lines.


def estimate_opening_inventory(
    panel: Panel,
    inputs: Inputs,
    policy: OrderingPolicy,
    discrepancy_rates: Floats,
    start_period: int | None = None,
) -> OpeningInventory:
    """Return the inventory of each series of `panel` at the start of its planning date.

    `policy` gives the delivery schedule and the shelf lives. With `start_period`, the posterior is
    valid for every period from that one on, and not only for the planning date.
    """
    today, items = panel.today_index, policy.item_parameters
    delivery_lines = resolve_delivery_lines(inputs, panel)
    start_periods = _find_tracking_start(
        panel, inputs, policy, today if start_period is None else start_period
    )
    periods_to_expiry = _compute_periods_to_expiry(panel, policy, int(start_periods.min()))
    observations = build_inventory_observations(
        panel, inputs, delivery_lines, start_periods, periods_to_expiry, policy.lifo_fraction
    )

    horizon = policy.delivery_schedule.max_lead_time + MAX_DELIVERY_GAP_PERIODS
    stop_period = min(today + horizon, panel.period_count)
    unrecorded = _find_unrecorded_lines(
        panel, inputs, delivery_lines, policy, observations.first_period, stop_period
    )
    last_day = today - observations.first_period
    observations = _apply_unrecorded_lines(
        observations, unrecorded.line_status[:last_day], policy, periods_to_expiry
    )

    open_orders = _select_open_orders(delivery_lines, policy, today, stop_period)
    is_received = _find_series_counted_after_delivery(observations)
    is_line_received = (pl.col("period") == today) & is_received[open_orders["series"].to_numpy()]
    observations = _apply_received_lines(observations, open_orders.filter(is_line_received), panel)
    is_delivery_assumed = (unrecorded.line_status[last_day:] == LINE_ASSUMED) & items.is_orderable
    is_delivery_assumed[0] &= ~is_received

    posterior = filter_inventory(observations, discrepancy_rates)
    has_delivery_records = _find_series_with_recent_records(observations)
    return OpeningInventory(
        posterior=posterior,
        delivery_lines=delivery_lines,
        on_order=_convert_lines_to_batches(open_orders.filter(~is_line_received), policy, panel),
        is_delivery_assumed=is_delivery_assumed,
        unplanned_periods=unrecorded.unplanned_periods,
        has_delivery_records=has_delivery_records,
        stock_source=_describe_stock_source(
            posterior,
            has_delivery_records,
            has_assumed_delivery=is_delivery_assumed.any(0),
            is_perishable=items.shelf_life < MAX_SHELF_LIFE_PERIODS,
        ),
    )


def _find_tracking_start(
    panel: Panel, inputs: Inputs, policy: OrderingPolicy, required_period: int
) -> Ints:
    """Return the period [series] to track from, for an estimate valid from `required_period` on.

    Units soon sell or expire, but an error in their number persists from delivery to delivery.
    Tracking therefore starts at a count, or in a period when the inventory must have been zero, or
    else a warm-up before the first record.
    """
    shelf_life = policy.item_parameters.shelf_life
    lookback = (2 * shelf_life).clip(MIN_LOOKBACK_PERIODS, MAX_SHELF_LIFE_PERIODS)
    latest_start = required_period - lookback
    first_record = np.full(panel.series_count, required_period)
    last_known = np.zeros(panel.series_count, int)
    if panel.delivered_units is not None:
        is_recorded = ~np.isnan(panel.delivered_units)
        first_record = np.where(is_recorded.any(0), is_recorded.argmax(0), first_record)
        has_expired = (
            count_since_last_event(panel.delivered_units > 0, np.ones_like(is_recorded))[:-1]
            >= shelf_life - 1
        )
        periods = np.arange(panel.today_index)[:, None]
        last_known = np.where(has_expired & (periods <= latest_start), periods, 0).max(0, initial=0)

    counts = inputs.entries.filter(kind="count").drop_nulls("day")
    counts = match_rows_to_series(counts, panel.series)
    series_indices = counts["series"].to_numpy()
    count_periods = panel.periods.to_index(counts["day"].to_numpy())
    np.minimum.at(first_record, series_indices, count_periods)
    is_early_enough = count_periods <= latest_start[series_indices]
    np.maximum.at(last_known, series_indices, np.where(is_early_enough, count_periods, 0))
    warm_up = (2 * shelf_life).clip(panel.periods.cycle_length, MIN_LOOKBACK_PERIODS)
    return np.maximum(last_known, np.minimum(first_record, required_period) - warm_up)


def _compute_periods_to_expiry(panel: Panel, policy: OrderingPolicy, first_period: int) -> Ints:
    """Return [arrival period, series], with zeros before `first_period`."""
    periods = np.arange(panel.today_index + 1)[first_period:, None]
    expiry_periods = policy.compute_expiry_period(np.arange(panel.series_count), periods)
    periods_to_expiry = np.zeros((panel.today_index + 1, panel.series_count), int)
    periods_to_expiry[first_period:] = (expiry_periods - periods).clip(0)
    return periods_to_expiry


def _find_unrecorded_lines(
    panel: Panel,
    inputs: Inputs,
    delivery_lines: pl.DataFrame,
    policy: OrderingPolicy,
    first_period: int,
    stop_period: int,
) -> _UnrecordedLines:
    """Return the lines from `first_period` to `stop_period` that were due, but have no record.

    Such a line is unplanned if the journal was already kept on its order date, and else assumed.
    """
    schedule, today = policy.delivery_schedule, panel.today_index
    window = slice(first_period, stop_period)
    lines = delivery_lines.filter(pl.col("period").is_between(first_period, stop_period - 1))
    cells = lines["period"] - first_period, lines["series"]
    has_line, is_complete = np.zeros((2, stop_period - first_period, panel.series_count), bool)
    has_line[cells] = True
    is_complete[cells] = lines["is_complete_delivery"]
    if panel.delivered_units is not None and "delivered" in inputs.sales.empty_frame.columns:
        is_complete[: today - first_period] |= ~np.isnan(panel.delivered_units[first_period:])
    # The record of a complete delivery also covers the series that it omits.
    calendars = SeriesGrouping.from_labels("calendar", pl.Series(schedule.calendar_index))
    is_complete = (calendars.sum_by_group(is_complete) > 0)[:, calendars.group_indices]

    order_periods = schedule.order_period[window][:, schedule.calendar_index]
    is_due = schedule.has_delivery[window][:, schedule.calendar_index] & (order_periods < today)
    is_due &= ~has_line & ~is_complete & ~panel.is_unavailable[window].all(0)
    planning_dates = inputs.entries.filter(kind="morning")["morning"].to_numpy()
    planned_periods = panel.periods.to_index(planning_dates)
    is_due &= ~np.isin(order_periods, planned_periods)
    is_unplanned = is_due & (order_periods > planned_periods.min(initial=today))
    return _UnrecordedLines(
        np.where(is_unplanned, LINE_UNPLANNED, np.where(is_due, LINE_ASSUMED, NO_DELIVERY)),
        np.unique(order_periods[is_unplanned & policy.item_parameters.is_orderable]),
    )


def _apply_unrecorded_lines(
    observations: InventoryObservations,
    line_status: Ints,
    policy: OrderingPolicy,
    periods_to_expiry: Ints,
) -> InventoryObservations:
    """Return `observations` with `line_status` [past day, series] written in place."""
    schedule = policy.delivery_schedule
    day_count = len(line_status)
    past = slice(observations.first_period, observations.first_period + day_count)
    next_delivery = schedule.next_delivery_period[past][:, schedule.calendar_index]
    cover_periods = np.minimum(
        next_delivery - np.arange(past.start, past.stop)[:, None], periods_to_expiry[past] + 1
    )
    is_estimated = (
        (line_status != NO_DELIVERY)
        & policy.item_parameters.is_orderable
        & ~observations.is_unavailable[:day_count]
    )
    observations.line_status[:day_count][is_estimated] = line_status[is_estimated]
    observations.units[:day_count][is_estimated] = cover_periods[is_estimated]
    return replace(observations, safety_factor=_compute_safety_factor(policy, cover_periods))


def _compute_safety_factor(policy: OrderingPolicy, cover_periods: Ints) -> Floats:
    """Return the newsvendor's safety stock [series], in standard deviations.

    The overage cost is discounted for each further delivery cycle that a leftover unit lasts.
    """
    items = policy.item_parameters
    cycle_periods = cover_periods[-7:].max(0, initial=1)
    extra_cycles = (items.shelf_life / cycle_periods - 1).clip(0, 3)
    overage_cost = UNSOLD_PROBABILITY_PER_CYCLE**extra_cycles * items.waste_cost
    critical_odds = policy.shortage_multiplier * (items.price - items.cost) / (overage_cost + 1e-9)
    return LOGISTIC_NORMAL_SCALE * np.log(critical_odds.clip(0.1, 20))


def _select_open_orders(
    delivery_lines: pl.DataFrame, policy: OrderingPolicy, planning_period: int, stop_period: int
) -> pl.DataFrame:
    """Return the lines from `planning_period` to `stop_period` that `policy` will not reorder."""
    schedule = policy.delivery_schedule
    lines = delivery_lines.filter(pl.col("period").is_between(planning_period, stop_period - 1))
    series_indices = lines["series"].to_numpy()
    cells = lines["period"].to_numpy(), schedule.calendar_index[series_indices]
    is_to_order = schedule.has_delivery[cells] & (schedule.order_period[cells] >= planning_period)
    return lines.filter(~(is_to_order & policy.item_parameters.is_orderable[series_indices]))


def _find_series_counted_after_delivery(observations: InventoryObservations) -> Bools:
    """Return a mask [series] of those whose count already includes the planning date's delivery."""
    day_count, series_count = observations.sales.shape
    counts = observations.events.filter(kind=EVENT_COUNT_AFTER, day=day_count - 1)
    is_counted = np.zeros(series_count, bool)
    is_counted[counts["series"]] = True
    return is_counted


def _apply_received_lines(
    observations: InventoryObservations, lines: pl.DataFrame, panel: Panel
) -> InventoryObservations:
    """Return `observations` with `lines` delivered on the planning date, written in place."""
    observations.units[-1] = np.bincount(lines["series"], lines["units"], panel.series_count)
    observations.line_status[-1, lines["series"]] = np.where(
        lines["kind"] == "delivery", LINE_CONFIRMED, LINE_ORDERED
    )
    return apply_batch_expiries(observations, lines, panel)


def _find_series_with_recent_records(observations: InventoryObservations) -> Bools:
    """Return a mask [series] of those whose store has any recent delivery on record."""
    recent_status = observations.line_status[-MIN_LOOKBACK_PERIODS:]
    is_recorded = np.isin(recent_status, (LINE_ORDERED, LINE_CONFIRMED)).any(0, keepdims=True)
    stores = observations.store_grouping
    return (stores.sum_by_group(is_recorded)[0] > 0)[stores.group_indices]


def _convert_lines_to_batches(
    lines: pl.DataFrame, policy: OrderingPolicy, panel: Panel
) -> InventoryBatches:
    series_indices, arrival_periods = lines["series"].to_numpy(), lines["period"].to_numpy()
    expiry_periods = policy.compute_expiry_period(series_indices, arrival_periods)
    expiry_periods = expiry_periods.clip(arrival_periods)
    is_dated = lines["expires"].is_not_null().to_numpy()
    expiry_periods[is_dated] = panel.periods.to_index(lines["expires"].drop_nulls().to_numpy())
    units = lines["units"].to_numpy()
    batches = InventoryBatches(series_indices, units, arrival_periods, expiry_periods)
    return batches.filter_batches(units > 0)


def _describe_stock_source(
    posterior: InventoryPosterior,
    has_delivery_records: Bools,
    has_assumed_delivery: Bools,
    is_perishable: Bools,
) -> pl.Series:
    states = posterior.final_states
    is_counted = states["last_count_day"] == len(posterior.series_days) - 1
    mask_by_source = {
        "counted, ages estimated": is_counted & ~states["has_counted_expiries"] & is_perishable,
        "counted": is_counted,
        "sent": has_delivery_records,
    }
    source = np.select(list(mask_by_source.values()), list(mask_by_source), "replayed")
    source = np.where(has_assumed_delivery, np.char.add(source, ", van assumed"), source)
    return pl.Series("stock_source", source.tolist())
