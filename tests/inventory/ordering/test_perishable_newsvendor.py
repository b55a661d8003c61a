"""The perishable newsvendor, compared with an enumeration of every order on every path."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optimum import MON_WED_FRI_MASK, build_de_moor_case, build_meal_kit_case
from support.order_lines import make_order_lines, optimize_lines

from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.item_parameters import UNLIMITED_PERIODS
from shelfcast.inventory.ordering.perishable_newsvendor import LIMIT_NAMES

MARGIN, WASTE_COST, LEFTOVER_COST_DISCOUNT = 6, 4, 0.7
DEFAULT_FIELDS = {
    "arrival_day": 1,
    "next_arrival_day": 2,
    "expiry_day": 2,
    "margin": MARGIN,
    "waste_cost": WASTE_COST,
    "leftover_cost_discount": LEFTOVER_COST_DISCOUNT,
}
EXAMPLE_PATHS = [(1, 2, 1), (3, 3, 1), (0, 5, 2), (2, 0, 3)]
EXAMPLE_BATCHES = [(2, 0), (1, 1)]  # The units and expiry day of each.


def optimize_order(paths, batches=(), lifo_fraction=0.0, **fields):
    """Return one line's optimum for `paths` [path, day] and `batches` of (units, expiry day)."""
    units, expiry_day = np.array(batches, int).reshape(-1, 2).T
    zeros = np.zeros_like(units)
    inventory = InventoryState(1, InventoryBatches(zeros, units, zeros, expiry_day))
    lines = make_order_lines(1, **DEFAULT_FIELDS | fields)
    return optimize_lines(lines, inventory, np.array(paths).T[None], lifo_fraction)[0]


def compute_reference_cost(order, paths, batches, fields):
    """Return the cost of `order` units, from a plain simulation of each of `paths`."""
    total_cost, expiry_day = 0.0, fields["expiry_day"]
    for path in paths:
        older_units = sorted(last_day for units, last_day in batches for _ in range(units))
        new_units = order
        for day, demand in enumerate(path[: expiry_day + 1]):
            older_units = [last_day for last_day in older_units if last_day >= day]
            demand, older_units = max(demand - len(older_units), 0), older_units[demand:]
            if day >= fields["arrival_day"]:
                is_covered = day < fields["next_arrival_day"]
                if is_covered:
                    total_cost += MARGIN * max(demand - new_units, 0)
                new_units = max(new_units - demand, 0)
                unit_cost = WASTE_COST if day == expiry_day else fields["holding_cost"]
                total_cost += new_units * unit_cost * (1 if is_covered else LEFTOVER_COST_DISCOUNT)
    return total_cost / len(paths)


def test_fixed_order_costs_match_worked_example():
    decisions = [
        optimize_order(EXAMPLE_PATHS, EXAMPLE_BATCHES, fixed_units=units) for units in range(6)
    ]
    costs = [decision["cost"] for decision in decisions]
    assert costs == pytest.approx([12, 7.5, 4.5, 2.2, 2.1, 4.2])


@pytest.mark.parametrize(("case_size", "expected_units"), [(1, 4), (3, 3)])
def test_optimal_order_matches_worked_example(case_size, expected_units):
    decision = optimize_order(EXAMPLE_PATHS, EXAMPLE_BATCHES, case_size=case_size)
    assert decision["units"] == expected_units


@given(
    paths=st.lists(st.lists(st.integers(1, 7), min_size=9, max_size=9), min_size=1, max_size=5),
    batches=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2)), max_size=3),
    arrival_day=st.integers(0, 2),
    delivery_gap=st.integers(1, 4),
    shelf_life=st.integers(3, 7),
    holding_cost=st.sampled_from([0, 0.5]),
    case_size=st.integers(1, 4),
)
def test_optimal_order_is_smallest_minimizer(
    paths, batches, arrival_day, delivery_gap, shelf_life, holding_cost, case_size
):
    fields = {
        "arrival_day": arrival_day,
        "next_arrival_day": arrival_day + delivery_gap,
        "expiry_day": arrival_day + shelf_life - 1,
        "holding_cost": holding_cost,
        "case_size": case_size,
    }
    orders = range(0, 40, case_size)
    costs = [round(compute_reference_cost(order, paths, batches, fields), 7) for order in orders]
    decision = optimize_order(paths, batches, **fields)
    assert decision["units"] == orders[np.argmin(costs)]
    assert decision["cost"] == pytest.approx(min(costs))


@pytest.mark.parametrize(
    ("fields", "expected_units", "expected_limit"),
    [
        ({"min_order": 5}, 5, "min_order"),
        ({"min_order": 20}, 0, "min_order"),
        ({"min_order": 3}, 4, ""),
        ({"min_display": 7}, 6, "min_display"),  # One unit is carried over.
        ({"shelf_capacity": 3}, 2, "shelf_capacity"),
        ({"shelf_capacity": 6, "min_display": 6, "case_size": 4}, 4, "shelf_capacity"),
        ({"case_size": 0.25}, 4, ""),
    ],
)
def test_decision_reports_binding_limit(fields, expected_units, expected_limit):
    decision = optimize_order(EXAMPLE_PATHS, EXAMPLE_BATCHES, **fields)
    assert decision["units"] == expected_units
    assert LIMIT_NAMES[decision["limit_code"]] == expected_limit


def test_leftover_cost_is_not_discounted_without_later_demand():
    paths = [(0, demand, 0) for demand in range(1, 11)]
    assert optimize_order(paths)["units"] == 6  # The 0.6 quantile, as for a shelf life of 1.


def test_non_perishable_order_incurs_only_holding_cost():
    paths = [(0, demand, 50, 50, 50) for demand in range(1, 11)]
    decision = optimize_order(paths, expiry_day=UNLIMITED_PERIODS, holding_cost=2)
    assert (decision["units"], decision["waste"]) == (8, 0)  # The quantile at 6 ÷ (6 + 2).


def test_evaluation_repeats_last_week_until_expiry():
    paths = [[0, 1, 0, 0, 0, 0, 0]] * 4
    decision = optimize_order(paths, expiry_day=28, next_arrival_day=8, fixed_units=10)
    assert decision["waste"] == 6  # Four weeks sell one unit each.


@pytest.mark.parametrize(("lifo_fraction", "expected_cost"), [(0.0, 0), (1.0, 3 * WASTE_COST)])
def test_older_batch_expires_only_under_lifo_demand(lifo_fraction, expected_cost):
    fields = {"fixed_units": 3, "leftover_cost_discount": 1}
    assert optimize_order([(0, 3, 3)], [(3, 1)], lifo_fraction, **fields)["cost"] == expected_cost


@pytest.mark.parametrize(
    ("case", "expected_optimum", "max_gap"),
    [
        (build_meal_kit_case(1.5, 3), 2.0928, 0.025),
        (build_meal_kit_case(4, 3, MON_WED_FRI_MASK, 3), 4.3073, 0.01),
        (
            build_de_moor_case(2, 1, 0),
            1457 / 97.448 - 12,
            0.035,
        ),  # As published, for a discounted year.
        (build_de_moor_case(3, 1, 1), 1490 / 97.448 - 12, 0.035),
    ],
)
def test_policy_cost_is_near_exact_optimum(case, expected_optimum, max_gap):
    optimal_cost, policy_cost = case.compute_daily_costs()
    assert optimal_cost == pytest.approx(expected_optimum, rel=0.002)
    assert optimal_cost <= policy_cost <= optimal_cost * (1 + max_gap)
