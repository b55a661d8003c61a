"""How far the next period's inventory may fall short of the estimate plus today's delivery."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats
from shelfcast.inventory.estimation.filter_state import (
    LOST_DELIVERY_INDEX,
    MISSING_LINE_INDEX,
    SHORT_LINE_INDEX,
    SHRINKAGE_INDEX,
)
from shelfcast.inventory.estimation.filter_updates import REPEAT_FAILURE_PROBABILITY
from shelfcast.inventory.estimation.opening_inventory import OpeningInventory
from shelfcast.inventory.inventory_state import InventoryBatches
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.supply_shortfall import SHORTFALL_DTYPE

# The shortfall includes the shrinkage of this many periods.
SHRINKAGE_PERIODS = 2


class InventoryUncertainty(NamedTuple):
    """Arrays [series]. Except in `on_hand`, only units that outlast the planning period count."""

    on_hand: Floats
    carryover_fraction: Floats  # The fraction of `on_hand` that outlasts the planning period.
    delivery_units: Floats
    failure_probability: Floats  # That none of `delivery_units` arrive.
    on_hand_variance: Floats
    delivery_variance: Floats

    @property
    def carryover_units(self) -> Floats:
        """[series]: the units on hand that outlast the planning period."""
        return self.on_hand * self.carryover_fraction


def compute_inventory_uncertainty(
    opening: OpeningInventory,
    batches: InventoryBatches,
    discrepancy_rates: Floats,
    planning_period: int,
) -> InventoryUncertainty:
    """Return the uncertainty of the `batches` that are on hand or arrive in `planning_period`."""
    states = opening.posterior.final_states

    def sum_units(batch_mask: Bools) -> Floats:
        units = batches.units * batch_mask
        return np.bincount(batches.series_index, units, len(states)).astype(float)

    has_arrived = batches.arrival_period < planning_period
    is_carried_over = batches.expiry_period > planning_period
    on_hand = sum_units(has_arrived)
    carryover_fraction = sum_units(has_arrived & is_carried_over) / on_hand.clip(1e-9)
    delivery_units = sum_units((batches.arrival_period == planning_period) & is_carried_over)
    failure_probability = (
        discrepancy_rates[MISSING_LINE_INDEX]
        + discrepancy_rates[LOST_DELIVERY_INDEX]
        + states["failure_probability"] * REPEAT_FAILURE_PROBABILITY
    ).clip(max=1)
    # A short line lacks a uniform fraction of its units, whose second moment is 1/3.
    relative_variance = (
        failure_probability * (1 - failure_probability) + discrepancy_rates[SHORT_LINE_INDEX] / 3
    )
    return InventoryUncertainty(
        on_hand=on_hand,
        carryover_fraction=carryover_fraction,
        delivery_units=delivery_units,
        failure_probability=failure_probability,
        on_hand_variance=states["on_hand_std"] ** 2 * carryover_fraction,
        delivery_variance=delivery_units**2 * relative_variance,
    )


def estimate_inventory_shortfall(
    opening: OpeningInventory,
    batches: InventoryBatches,
    discrepancy_rates: Floats,
    policy: OrderingPolicy,
    planning_period: int,
) -> np.ndarray:
    """Return the distribution of the shortfall of `batches`, as [series] of `SHORTFALL_DTYPE`.

    It is zero for a series without delivery records, from which the rates are estimated, and for
    one whose delivery in `planning_period` is still to be ordered.
    """
    uncertainty = compute_inventory_uncertainty(
        opening, batches, discrepancy_rates, planning_period
    )
    is_applicable = opening.has_delivery_records.copy()
    for orders, _ in policy.iter_due_orders(planning_period):
        is_applicable[orders.series_index[orders.arrival_period == planning_period]] = False

    shortfall = np.zeros(len(is_applicable), SHORTFALL_DTYPE)
    shortfall["delivery_units"] = uncertainty.delivery_units
    shortfall["failure_probability"] = uncertainty.failure_probability
    arrival_probability = 1 - uncertainty.failure_probability
    shortfall["short_probability"] = discrepancy_rates[SHORT_LINE_INDEX] * arrival_probability
    shortfall["on_hand_std"] = uncertainty.on_hand_variance**0.5
    exposed_units = uncertainty.delivery_units + uncertainty.carryover_units
    shortfall["shrinkage"] = SHRINKAGE_PERIODS * discrepancy_rates[SHRINKAGE_INDEX] * exposed_units
    shortfall[~is_applicable] = 0
    return shortfall
