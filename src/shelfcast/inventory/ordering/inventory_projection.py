"""A deterministic projection of the current inventory's lost sales and waste."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState

# The number of periods that are projected.
PROJECTION_PERIODS = 14


class InventoryProjection(NamedTuple):
    """The outcome of the inventory on hand and in transit. Each field is [series], in units."""

    lost_sales: Floats  # Before a new order can arrive.
    first_period_waste: Floats
    waste_before_delivery: Floats  # Before a new order can arrive.
    total_waste: Floats


def project_inventory(
    batches: InventoryBatches,
    mean_demand: Floats,
    planning_period: int,
    periods_to_delivery: Ints,
    lifo_fraction: float,
) -> InventoryProjection:
    """Return the outcome of `batches` if demand from `planning_period` on equals `mean_demand`.

    `mean_demand` is [series, period], and `lifo_fraction` of it takes the freshest unit.
    `periods_to_delivery` [series] is the time until the first new order arrives.
    """
    series_count = len(periods_to_delivery)
    inventory = InventoryState(series_count, batches)
    lost_sales, first_period_waste, waste_before_delivery, total_waste = np.zeros((4, series_count))
    for step, demand in enumerate(mean_demand.T[:PROJECTION_PERIODS]):
        flows = inventory.simulate_day(planning_period + step, demand, lifo_fraction)
        is_before_delivery = step < periods_to_delivery
        lost_sales += np.where(is_before_delivery, demand - flows.sold, 0)
        waste_before_delivery += np.where(is_before_delivery, flows.wasted, 0)
        total_waste += flows.wasted
        if step == 0:
            first_period_waste += flows.wasted
    return InventoryProjection(lost_sales, first_period_waste, waste_before_delivery, total_waste)
