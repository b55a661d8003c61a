"""The order cache, against the same simulation without it."""

from dataclasses import replace

import numpy as np
import pytest
from optimum import build_meal_kit_case

from shelfcast.config.parsers import parse_weekday_mask
from shelfcast.inventory.simulation import order_cache
from shelfcast.inventory.simulation.steady_state import SteadyStateSimulator


@pytest.mark.parametrize(("lifo_fraction", "slots_per_line"), [(0, 8), (0.4, 8), (0, 2)])
def test_order_cache_changes_no_order(monkeypatch, lifo_fraction, slots_per_line):
    case = replace(
        build_meal_kit_case(4, 3),
        delivery_weekday_mask=parse_weekday_mask("mon,tue,fri"),
        holding_cost=0.2,
    )
    base_policy = replace(case.build_policy(), lifo_fraction=lifo_fraction)
    policies = [
        base_policy,
        replace(base_policy, shortage_multiplier=3),
        replace(base_policy, lifo_fraction=0.9),
    ]

    def simulate_policies():
        simulator = SteadyStateSimulator(case.weekly_demand, run_count=40, seed=0)
        return [vars(simulator.simulate_policy(policy, np.array([0]))) for policy in policies]

    monkeypatch.setattr(order_cache, "CACHE_SLOTS_PER_LINE", slots_per_line)
    cached_totals = simulate_policies()
    monkeypatch.delattr(order_cache.CachedSamplePaths, "optimize_orders")
    np.testing.assert_equal(cached_totals, simulate_policies())
    # The policies share a cache, so the comparison is meaningful only if their orders differ.
    assert cached_totals[0]["lost"].sum() > cached_totals[1]["lost"].sum() > 0
