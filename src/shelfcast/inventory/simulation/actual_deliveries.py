"""Replay of the recorded deliveries against the recorded sales, and the record's coverage."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints, accumulate_any
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.inventory_state import (
    DailyFlows,
    InventoryBatches,
    InventoryState,
    MarkdownOffers,
)
from shelfcast.inventory.markdown_history import MARKDOWN_HISTORY_DTYPE
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.simulation.customer_response import SalesDayOutcome
from shelfcast.panel.panel import Panel

# If a larger share of a store's sales exceeds its recorded inventory, a record is missing.
MAX_UNEXPLAINED_SALES_SHARE = 0.3
# Food with a longer shelf life is seldom wasted, and is treated as non-perishable.
MAX_PERISHABLE_LIFE_DAYS = 14


class ActualFlows(NamedTuple):
    """Arrays [period, series], in units."""

    delivered: Floats
    sold: Floats
    wasted: Floats
    on_hand: Floats
    has_delivery_records: Bools  # No unrecorded delivery can be in stock.
    markdown_history: np.ndarray  # Of `MARKDOWN_HISTORY_DTYPE`.

    def get_day_outcome(self, row: int) -> SalesDayOutcome:
        """Return the period at index `row` in the form of a simulated day."""
        markdowns = self.markdown_history[row]
        regular_sales = self.sold[row] - markdowns["induced_sales"]
        flows = DailyFlows(self.delivered[row], regular_sales, self.wasted[row], self.on_hand[row])
        return SalesDayOutcome(
            flows, markdowns["sold_at_markdown"], markdowns["induced_sales"], markdowns["depth"]
        )


class _SimulatedInventory(NamedTuple):
    """Arrays [row, series], where row 0 is the first simulated period."""

    delivered: Floats
    sales: Floats
    wasted: Floats
    on_hand: Floats
    unexplained_sales: Floats  # The sales beyond the simulated inventory.
    expiry_row: Ints  # The last selling row of the units that arrive in each row.


def replay_actual_deliveries(
    panel: Panel, policy: OrderingPolicy, start_period: int, stop_period: int
) -> ActualFlows:
    """Return the flows from `start_period` to `stop_period` under the recorded deliveries.

    `policy` gives the shelf lives and the schedule. Units delivered before `start_period` are not
    charged as waste.
    """
    warm_up_periods = 2 * MAX_PERISHABLE_LIFE_DAYS // panel.periods.days_per_period
    first_period = max(start_period - warm_up_periods, 0)
    flows = ActualFlows._make(
        values[start_period - first_period :]
        for values in _compute_actual_flows(panel, policy, slice(first_period, stop_period))
    )
    first_expiry = policy.compute_expiry_period(
        np.arange(panel.series_count), np.full(panel.series_count, start_period)
    )
    is_charged = np.arange(start_period, stop_period)[:, None] >= first_expiry
    return flows._replace(wasted=flows.wasted * is_charged)


def _compute_actual_flows(panel: Panel, policy: OrderingPolicy, window: slice) -> ActualFlows:
    delivered_units = panel.delivered_units
    if delivered_units is None:
        delivered_units = np.full((window.stop, panel.series_count), np.nan)
    markdowns = panel.markdowns
    if markdowns is None:
        no_markdown = np.zeros((), MARKDOWN_HISTORY_DTYPE)
        no_markdown["lifo_fraction"] = policy.lifo_fraction
        markdowns = np.broadcast_to(no_markdown, panel.units.shape)

    sales = np.nan_to_num(panel.units[window])
    # An item that sells without ever being delivered has another source of supply.
    has_other_supply = (sales > 0).any(0) & ~(delivered_units > 0).any(0)
    simulated = _simulate_inventory(
        policy,
        window.start,
        np.nan_to_num(delivered_units[window]),
        sales * ~has_other_supply,
        markdowns["lifo_fraction"][window],
    )
    is_covered = _mark_covered_periods(
        panel, policy, window, ~np.isnan(delivered_units[: window.stop]), simulated
    )
    return ActualFlows(
        delivered=simulated.delivered,
        sold=sales,
        wasted=simulated.wasted,
        on_hand=simulated.on_hand,
        has_delivery_records=is_covered & ~has_other_supply,
        markdown_history=markdowns[window],
    )


def _simulate_inventory(
    policy: OrderingPolicy,
    start_period: int,
    delivered: Floats,
    sales: Floats,
    lifo_fraction: Floats,
) -> _SimulatedInventory:
    """Serve `sales` from `delivered`, both [row, series], starting without inventory."""
    row_count, series_count = sales.shape
    series_indices = np.arange(series_count)
    inventory = InventoryState(series_count)
    wasted, on_hand, unexplained_sales = np.zeros((3, row_count, series_count))
    expiry_row = np.zeros(sales.shape, int)
    for row_index in range(row_count):
        period = start_period + row_index
        arrival_periods = np.full(series_count, period)
        expiry_periods = policy.compute_expiry_period(series_indices, arrival_periods).clip(period)
        inventory.add_batches(
            InventoryBatches(series_indices, delivered[row_index], arrival_periods, expiry_periods)
        )
        offers = MarkdownOffers(
            lifo_fraction[row_index].astype(float), np.zeros(0), np.zeros(0, int)
        )
        flows = inventory.simulate_day_with_markdowns(period, sales[row_index], offers)[0]
        wasted[row_index] = flows.wasted
        on_hand[row_index] = flows.on_hand
        unexplained_sales[row_index] = (sales[row_index] - flows.sold).round(3)
        expiry_row[row_index] = expiry_periods - start_period
    return _SimulatedInventory(delivered, sales, wasted, on_hand, unexplained_sales, expiry_row)


def _mark_covered_periods(
    panel: Panel,
    policy: OrderingPolicy,
    window: slice,
    has_record: Bools,
    simulated: _SimulatedInventory,
) -> Bools:
    """Return [period in `window`, series]: no unrecorded delivery can be in stock.

    `has_record` is [period, series], from period 0 to the end of `window`.
    """
    stores = SeriesGrouping.from_labels("store", panel.series["store"])
    rows = np.arange(len(simulated.sales))[:, None]
    max_life = max(MAX_PERISHABLE_LIFE_DAYS // panel.periods.days_per_period, 1)
    is_perishable = simulated.expiry_row < rows + max_life
    expiry_row = np.where(is_perishable, simulated.expiry_row, rows)

    def sum_over_store(values: Floats | Bools) -> Floats:
        return stores.sum_by_group(values)[:, stores.group_indices]

    def extend_to_expiry(delivery_mask: Bools) -> Bools:
        return np.maximum.accumulate(np.where(delivery_mask, expiry_row, -1)) >= rows

    has_store_record = sum_over_store(has_record) > 0
    has_started = accumulate_any(has_store_record)[window]
    is_between_records = _mark_record_span(has_store_record)[window]
    schedule = policy.delivery_schedule
    is_due = schedule.has_delivery[: window.stop][:, schedule.calendar_index]
    is_due &= accumulate_any(sum_over_store(panel.units[: window.stop] > 0) > 0)  # It has opened.
    is_delivery_weekday = _mark_delivery_weekdays(has_store_record, panel.periods.cycle_length)
    is_missing = (is_due & ~has_store_record & is_delivery_weekday)[window]

    # Until the first simulated units expire, sales may have come from older inventory.
    unexplained_sales = sum_over_store(
        simulated.unexplained_sales * (is_perishable & (rows >= expiry_row[0]))
    )
    # Between two records, a missing delivery that the sales did not need may have been empty.
    next_shortage_row = np.minimum.accumulate(
        np.where(unexplained_sales > 0, rows, len(rows) + MAX_PERISHABLE_LIFE_DAYS)[::-1]
    )[::-1]
    is_needed = next_shortage_row <= expiry_row
    is_uncertain = extend_to_expiry(is_missing & (~is_between_records | is_needed))

    follows_empty_delivery = extend_to_expiry(
        is_due[window] & (sum_over_store(simulated.delivered) == 0)
    )
    is_oversold = unexplained_sales > MAX_UNEXPLAINED_SALES_SHARE * sum_over_store(simulated.sales)
    is_uncertain |= extend_to_expiry(is_oversold & follows_empty_delivery & ~is_uncertain)
    has_ended = accumulate_any(is_missing & ~is_between_records & has_started)
    return has_started & ~is_uncertain & ~has_ended


def _mark_record_span(has_record: Bools) -> Bools:
    """Return [period, series]: the periods from the first record to the last, inclusive."""
    return accumulate_any(has_record) & accumulate_any(has_record[::-1])[::-1]


def _mark_delivery_weekdays(has_record: Bools, cycle_length: int) -> Bools:
    """Return [period, series]: the weekdays with any record, or all if those span under a cycle.

    >>> has_record = np.array([[0, 1, 0, 1, 0, 0]]).T > 0
    >>> _mark_delivery_weekdays(has_record, cycle_length=2).ravel().nonzero()[0]
    array([1, 3, 5])
    """
    span_periods = _mark_record_span(has_record).sum(0)
    by_weekday = np.stack(
        [has_record[weekday::cycle_length].any(0) for weekday in range(cycle_length)]
    )
    return by_weekday[np.arange(len(has_record)) % cycle_length] | (span_periods < cycle_length)
