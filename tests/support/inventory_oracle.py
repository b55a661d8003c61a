"""A unit-by-unit inventory simulation, which shares no code with the filter that it tests."""

from typing import NamedTuple

import numpy as np

from shelfcast.inventory.estimation.discrepancy_rates import (
    DiscrepancyEvidence,
    estimate_discrepancy_rates,
)
from shelfcast.inventory.estimation.filter_state import LINE_ORDERED
from shelfcast.inventory.estimation.inventory_events import INVENTORY_EVENT_SCHEMA
from shelfcast.inventory.estimation.observations import InventoryObservations

SHELF_LIFE = 4
SERIES_PER_STORE = 8


class SimulatedFlows(NamedTuple):
    sold: np.ndarray
    wasted: np.ndarray
    on_hand: np.ndarray


class SimulatedChain(NamedTuple):
    observations: InventoryObservations
    on_hand: np.ndarray  # [day, series]
    lost_demand: np.ndarray  # [day, series]


def simulate_units(deliveries, demand, shelf_life, rng=None, shrinkage_rate=0.0):
    """Return one series' daily flows under FIFO issuing, from a list of each unit's expiry day."""
    expiry_days, daily_flows = [], []
    for day, (delivered_units, demand_units) in enumerate(zip(deliveries, demand, strict=True)):
        expiry_days += [day + shelf_life - 1] * int(delivered_units)
        if shrinkage_rate:
            expiry_days = [expiry for expiry in expiry_days if rng.random() > shrinkage_rate]
        sold, unsold = expiry_days[:demand_units], expiry_days[demand_units:]
        expiry_days = [expiry for expiry in unsold if expiry > day]
        daily_flows.append((len(sold), len(unsold) - len(expiry_days), len(expiry_days)))
    return SimulatedFlows(*np.array(daily_flows, float).T)


def make_observations(ordered, sold, shelf_life, series_per_store=1):
    """Return the observations of `ordered` and `sold`, which are [series, day]."""
    units, sales = (
        np.pad(np.array(values, "f4").T, ((0, 1), (0, 0))) for values in (ordered, sold)
    )
    day_count, series_count = shape = units.shape
    return InventoryObservations(
        first_period=0,
        cycle_length=7,
        store_indices=np.arange(series_count) // series_per_store,
        safety_factor=np.zeros(series_count),
        start_day=np.zeros(series_count, int),
        sales=sales,
        is_unavailable=np.zeros(shape, bool),
        is_stockout=np.zeros(shape, bool),
        line_status=np.full(shape, LINE_ORDERED),
        units=units,
        expiry_day=np.broadcast_to(np.arange(day_count)[:, None] + shelf_life - 1, shape),
        lifo_fraction=np.zeros(shape),
        events=INVENTORY_EVENT_SCHEMA.to_frame(),
    )


def simulate_chain(
    rng, short_rate=0.0, loss_rate=0.0, shrinkage_rate=0.0, store_count=12, day_count=70
):
    """Return a chain whose short lines, lost deliveries and shrinkage are not recorded."""
    levels = rng.uniform(6, 20, (store_count * SERIES_PER_STORE, 1))
    ordered = np.rint(levels * rng.uniform(0.8, 1.15, (len(levels), day_count)))
    is_short = rng.random(ordered.shape) < short_rate
    delivered = ordered * np.where(is_short, rng.random(ordered.shape), 1)
    is_lost = (rng.random((store_count, day_count)) < loss_rate).repeat(SERIES_PER_STORE, 0)
    delivered[is_lost] = 0
    demand = rng.poisson(levels, ordered.shape)
    flows = [
        simulate_units(series_deliveries, series_demand, SHELF_LIFE, rng, shrinkage_rate)
        for series_deliveries, series_demand in zip(delivered, demand, strict=True)
    ]
    sold, _, on_hand = np.stack(flows, 1)
    observations = make_observations(ordered, sold, SHELF_LIFE, SERIES_PER_STORE)
    return SimulatedChain(observations, on_hand.T, (demand - sold).T)


def estimate_rates(observations, planning_period=None):
    """Return the discrepancy rates as of `planning_period`, which defaults to the last period."""
    planning_period = planning_period or len(observations.sales) - 1
    evidence = DiscrepancyEvidence.from_observations(observations, planning_period)
    return estimate_discrepancy_rates([evidence])
