"""Simulate the shoppers of a synthetic retailer, and its sales under a simple baseline policy."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config.parsers import parse_weekday_mask
from shelfcast.inventory.inventory_state import (
    DailyFlows,
    InventoryBatches,
    InventoryState,
    MarkdownOffers,
)
from shelfcast.inventory.substitution import SubstitutionGroups
from shelfcast.panel.assortment import expand_weekday_bitmask
from shelfcast.synthetic.retailer import SyntheticRetailer, TrueShopperResponse

# The baseline policy's forecast for a new item, in units per day.
INITIAL_DAILY_DEMAND_UNITS = 2.0
# The time constant of the exponential smoothing that updates this forecast.
SALES_SMOOTHING_DAYS = 12
# The baseline policy looks this many days ahead for the next delivery.
MAX_DELIVERY_INTERVAL_DAYS = 8


class SimulatedSales(NamedTuple):
    """The shipments and sales of a retailer, in units."""

    shipped_units: Floats  # [day, store, item], through today
    sold_units: Floats  # [day, store, item], through yesterday
    handover_inventory: InventoryBatches  # after the deliveries of the handover day
    marked_down_units: Floats  # [day, store, item], through yesterday


class ShopperSimulator:
    """The true shoppers of `retailer`. `series_indices` index its flattened [store, item]."""

    def __init__(self, retailer: SyntheticRetailer, series_indices: Ints) -> None:
        self.retailer = retailer
        self.series_indices = series_indices
        self.shopper_response = retailer.shopper_response or TrueShopperResponse(0, 0)
        store_indices, item_indices = np.divmod(series_indices, len(retailer.products))
        self.substitution_groups = SubstitutionGroups.from_group_names(
            self.shopper_response.substitution,
            retailer.stores["store"].gather(store_indices),
            retailer.products["group"].gather(item_indices),
        )

    def simulate_day(
        self,
        inventory: InventoryState,
        day: int,
        markdown_depths: Floats,
        period_offset: int = 0,
        is_on_sale: Bools | bool = True,
    ) -> DailyFlows:
        """Serve the demand of `day` from `inventory`, and return flows that include markdowns.

        Units that expire on `day` are marked down by `markdown_depths` [series]. There is no demand
        where `is_on_sale` [series] is false. In `inventory`, `day` is period `day + period_offset`.
        """
        rng = np.random.default_rng(day)
        period = day + period_offset
        demand, expected_demand = (
            np.where(is_on_sale, values[day].ravel()[self.series_indices], 0.0)
            for values in (self.retailer.demand, self.retailer.expected_demand)
        )
        if self.substitution_groups is not None:
            demand += self.substitution_groups.sample_substitution_demand(
                demand, inventory.compute_sellable_units(period), expected_demand, rng
            )
        induced_mean = self.shopper_response.markdown_lift * markdown_depths * expected_demand
        offers = MarkdownOffers(
            lifo_fraction=np.zeros(len(markdown_depths)),
            induced_demand=rng.poisson(induced_mean).astype(float),
            max_expiry_period=np.full(len(markdown_depths), period),
        )
        flows, _, induced_sales = inventory.simulate_day_with_markdowns(period, demand, offers)
        return flows._replace(sold=flows.sold + induced_sales)


def count_units_expiring_on(inventory: InventoryState, period: int) -> Floats:
    """Return the [series] units of `inventory` whose last selling period is `period`."""
    batches = inventory.get_batches()
    units = np.where(batches.expiry_period == period, batches.units, 0)
    return np.bincount(batches.series_index, units, inventory.series_count).astype(float)


def simulate_baseline_sales(
    retailer: SyntheticRetailer,
    handover_day: int | None = None,
    markdown_depth: float = 0,
    safety_factor: float = 1.5,
) -> SimulatedSales:
    """Return the history of `retailer` under a heuristic order-up-to policy.

    The policy covers the exponentially smoothed sales until the next delivery, plus `safety_factor`
    Poisson standard deviations. It marks down expiring units by `markdown_depth` where they exceed
    a day's forecast. The inventory is recorded on `handover_day`, for another policy to start from.
    """
    day_count, store_count, item_count = retailer.demand.shape
    series_count = store_count * item_count
    series = np.arange(series_count)
    weekday_masks = np.array([parse_weekday_mask(days) for days in retailer.stores["deliveries"]])
    is_delivery_weekday = expand_weekday_bitmask(weekday_masks, retailer.periods, day_count)
    is_delivery_day = (is_delivery_weekday & ~retailer.is_closed[:, None]).repeat(item_count, 1)
    is_on_sale = retailer.is_on_sale.reshape(day_count, -1)
    shelf_life = np.tile(retailer.products["shelf_life"].to_numpy(), store_count)

    inventory = InventoryState(series_count)
    shoppers = ShopperSimulator(retailer, series)
    shipped_units, sold_units, marked_down_units = np.zeros(
        (3, retailer.today_index + 1, series_count)
    )
    daily_forecast = np.full(series_count, INITIAL_DAILY_DEMAND_UNITS)
    on_hand: Floats = np.zeros(series_count)
    handover_inventory = InventoryBatches.create_empty()
    day_offsets = np.arange(MAX_DELIVERY_INTERVAL_DAYS)
    for day in range(retailer.today_index + 1):
        days_to_next_delivery = is_delivery_day[day + 1 + day_offsets].argmax(0) + 1
        is_covered = day_offsets[:, None] < np.minimum(days_to_next_delivery, shelf_life)
        covered_days = (is_on_sale[day + day_offsets] & is_covered).sum(0)
        safety_stock = safety_factor * np.sqrt(daily_forecast * covered_days)
        # The heuristic adds 25% to the forecast, and relies on only 60% of the inventory.
        order_units = 1.25 * daily_forecast * covered_days + safety_stock - 0.6 * on_hand
        shipped_units[day] = np.where(is_delivery_day[day], np.rint(order_units).clip(0), 0)
        arrival_days, expiry_days = np.full(series_count, day), day + shelf_life - 1
        inventory.add_batches(
            InventoryBatches(series, shipped_units[day], arrival_days, expiry_days)
        )
        if day == handover_day:
            handover_inventory = inventory.get_batches()
        if markdown_depth > 0:
            expiring_units = count_units_expiring_on(inventory, day)
            has_surplus = (expiring_units > daily_forecast) & is_on_sale[day]
            marked_down_units[day] = np.where(has_surplus, expiring_units, 0)
        markdown_depths = np.where(marked_down_units[day] > 0, markdown_depth, 0)
        flows = shoppers.simulate_day(inventory, day, markdown_depths)
        sold_units[day], on_hand = flows.sold, flows.on_hand
        # The added 0.05 units keep the forecast of an item without sales from decaying to 0.
        forecast_error = np.where(is_on_sale[day], sold_units[day] + 0.05 - daily_forecast, 0)
        daily_forecast += forecast_error / SALES_SMOOTHING_DAYS
    shape = (-1, store_count, item_count)
    return SimulatedSales(
        shipped_units=shipped_units.reshape(shape),
        sold_units=sold_units[:-1].reshape(shape),
        handover_inventory=handover_inventory,
        marked_down_units=marked_down_units[:-1].reshape(shape),
    )
