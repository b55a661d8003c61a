"""`InventoryState`, compared with a list of single units."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState, MarkdownOffers

# A delivery is its units, arrival day and shelf life.
DELIVERIES = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 5), st.integers(1, 5)), max_size=9
)
DAILY_DEMANDS = st.lists(st.integers(0, 12), min_size=10, max_size=10)


def make_inventory(deliveries):
    """Return one series' inventory from `deliveries` of (units, arrival day, shelf life)."""
    units, arrival_day, shelf_life = np.array(deliveries, int).reshape(-1, 3).T
    expiry_day = arrival_day + shelf_life - 1
    return InventoryState(1, InventoryBatches(np.zeros_like(units), units, arrival_day, expiry_day))


@given(DELIVERIES, DAILY_DEMANDS, st.booleans())
def test_simulate_day_matches_list_of_single_units(deliveries, daily_demands, is_lifo):
    inventory, expiry_days = make_inventory(deliveries), []
    for day, demand in enumerate(daily_demands):
        delivered = [
            day + shelf_life - 1
            for units, arrival_day, shelf_life in deliveries
            if arrival_day == day
            for _ in range(units)
        ]
        expiry_days = sorted(expiry_days + delivered, reverse=is_lifo)
        sold_count, expiry_days = len(expiry_days[:demand]), expiry_days[demand:]
        wasted_count = expiry_days.count(day)
        expiry_days = [expiry_day for expiry_day in expiry_days if expiry_day > day]
        flows = inventory.simulate_day(day, np.array([demand]), float(is_lifo))
        expected = [len(delivered), sold_count, wasted_count, len(expiry_days)]
        assert [flow[0] for flow in flows] == expected


@given(DELIVERIES, DAILY_DEMANDS, st.floats(0, 1), st.sampled_from([1.0, 0.37]))
def test_simulate_day_conserves_units(deliveries, daily_demands, lifo_fraction, unit_weight):
    inventory, on_hand = make_inventory(deliveries), 0
    for day, demand in enumerate(daily_demands):
        flows = inventory.simulate_day(day, np.array([demand * unit_weight]), lifo_fraction)
        available = on_hand + flows.delivered
        assert np.allclose(flows.sold, np.minimum(available, demand * unit_weight), atol=1e-5)
        assert np.allclose(available, flows.sold + flows.wasted + flows.on_hand, atol=1e-5)
        on_hand = flows.on_hand


def test_induced_demand_is_served_last_and_only_from_marked_down_units():
    inventory = make_inventory([(6, 0, 1), (5, 0, 3)])
    offers = MarkdownOffers(np.zeros(1), np.array([9.0]), np.array([0]))
    result = inventory.simulate_day_with_markdowns(0, np.array([2.0]), offers)
    assert (result.flows.sold, result.flows.wasted, result.flows.on_hand) == (2, 0, 5)
    assert (result.sold_at_markdown, result.induced_sales) == (6, 4)
