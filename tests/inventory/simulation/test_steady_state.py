"""The steady-state simulation, against the exact cost of the same policy."""

from dataclasses import replace

import numpy as np
import pytest
from optimum import build_meal_kit_case
from pytest import approx

from shelfcast.config.parsers import parse_weekday_mask
from shelfcast.inventory.simulation.steady_state import SteadyStateSimulator


@pytest.mark.parametrize("days", ["thu", "tue,thu,sat"])
def test_estimate_expected_totals_matches_exact_cost(days):
    case = replace(
        build_meal_kit_case(4, 3),
        delivery_weekday_mask=parse_weekday_mask(days),
        max_order=30,
        holding_cost=0.2,
    )
    policy = case.build_policy()
    simulator = SteadyStateSimulator(case.weekly_demand, run_count=100, seed=0, week_count=1)
    totals = simulator.estimate_expected_totals(policy, np.array([0]))
    weekly_cost = totals.compute_costs(policy.item_parameters).total.mean()
    assert weekly_cost == approx(7 * case.compute_daily_costs().policy, rel=0.03)
