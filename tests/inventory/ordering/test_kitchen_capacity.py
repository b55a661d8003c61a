"""The allocation of a kitchen's capacity, compared with an enumeration of all allocations."""

from functools import partial
from itertools import product

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.order_lines import make_order_lines, optimize_lines

from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.kitchen_capacity import (
    CommittedOrders,
    KitchenConstraints,
    KitchenLimitKey,
    ProductionDemand,
)
from shelfcast.inventory.ordering.order_adjustment import AdjustableOrders
from shelfcast.inventory.ordering.perishable_newsvendor import LIMIT_EXPLORATION

WASTE_COST = 3
KITCHEN_KEY = KitchenLimitKey("k", None, None)
NO_COMMITTED_ORDERS = CommittedOrders(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def make_list_strategy(elements, length):
    """Return a Hypothesis strategy for lists of exactly `length` `elements`."""
    return st.lists(elements, min_size=length, max_size=length)


def make_orders(demand, **fields):
    """Return the optimal one-day orders for `demand` [series, scenario], with no inventory."""
    lines = make_order_lines(len(demand), next_arrival_day=1, waste_cost=WASTE_COST, **fields)
    optimizer = partial(
        optimize_lines, inventory=InventoryState(len(demand)), demand=np.array(demand)[:, None]
    )
    return AdjustableOrders(lines, optimizer(lines), optimizer)


def apply_constraints(constraints, orders, committed=NO_COMMITTED_ORDERS):
    """Adjust `orders`, which are all cooked in period 0, and return their units."""
    line_count = len(orders.lines)
    demand = ProductionDemand(np.zeros(line_count, int), np.ones(line_count), np.zeros(line_count))
    constraints.adjust_orders(orders, demand, committed)
    return orders.decisions["units"]


@given(
    demand=make_list_strategy(make_list_strategy(st.integers(0, 6), 4), 3),
    margins=make_list_strategy(st.integers(1, 9), 3),
    capacity=st.integers(0, 12),
    batch_size=st.integers(1, 4),
)
def test_adjust_orders_finds_cheapest_feasible_allocation(demand, margins, capacity, batch_size):
    def compute_cost(allocation):
        shortage = np.array(demand) - np.array(allocation)[:, None]
        return shortage.clip(0).mean(1) @ margins + WASTE_COST * (-shortage).clip(0).mean(1).sum()

    def is_feasible(allocation):
        return sum(allocation) <= capacity and sum(allocation) % batch_size == 0

    constraints = KitchenConstraints(
        [("k", "soup")], np.zeros(3, int), {KITCHEN_KEY: capacity}, {KITCHEN_KEY: batch_size}
    )
    units = apply_constraints(constraints, make_orders(demand, margin=margins))
    feasible_allocations = filter(is_feasible, product(range(10), repeat=3))
    assert is_feasible(units)
    assert compute_cost(units) <= min(map(compute_cost, feasible_allocations)) + 1e-4


@settings(max_examples=150)
@given(
    demand=make_list_strategy(st.integers(0, 12), 6),
    case_sizes=make_list_strategy(st.integers(1, 4), 6),
    line_kinds=make_list_strategy(st.sampled_from(["free", "free", "fixed", "exploration"]), 6),
    committed_units=make_list_strategy(st.integers(0, 7), 4),
    batch_sizes=make_list_strategy(st.sampled_from([0, 5, 7]), 4),
    capacity=st.integers(0, 60),
)
def test_adjust_orders_fits_full_batches_around_fixed_lines(
    demand, case_sizes, line_kinds, committed_units, batch_sizes, capacity
):
    """The cases need not divide the batches, and the last recipe has only committed orders."""
    line_kinds, recipe_index = np.array(line_kinds), np.array([0, 0, 1, 1, 2, 2, 3])
    orders = make_orders(
        [[units] * 4 for units in demand],
        margin=5,
        case_size=case_sizes,
        fixed_units=np.where(line_kinds == "free", np.nan, case_sizes),
    )
    orders.decisions["limit_code"][line_kinds == "exploration"] = LIMIT_EXPLORATION
    kitchen_recipes = [("k", recipe) for recipe in "abcd"]
    batch_keys = [KitchenLimitKey(*pair, None) for pair in kitchen_recipes]
    constraints = KitchenConstraints(
        kitchen_recipes,
        recipe_index,
        {KITCHEN_KEY: capacity},
        dict(zip(batch_keys, batch_sizes, strict=True)),
    )
    committed = CommittedOrders(
        np.array([0, 2, 4, 6]), np.zeros(4, int), np.array(committed_units, float)
    )
    units = apply_constraints(constraints, orders, committed)

    def compute_load(line_units):
        totals = np.bincount(recipe_index[:6], line_units, 4) + committed_units
        return sum(
            total + -total % batch_size if batch_size else total
            for total, batch_size in zip(totals, batch_sizes, strict=True)
        )

    fixed_units = np.where(line_kinds == "fixed", case_sizes, 0)
    assert (units == fixed_units)[line_kinds == "fixed"].all()
    assert compute_load(units) <= max(capacity, compute_load(fixed_units))


@example([0, 3, 0, 12, 8, 14], 7, 35)
@given(make_list_strategy(st.integers(0, 14), 6), st.integers(2, 9), st.integers(10, 60))
def test_adjust_orders_leaves_no_batch_surplus_with_single_unit_cases(demand, batch_size, capacity):
    orders = make_orders([[units] * 4 for units in demand], margin=[9, 8, 7, 6, 5, 4])
    recipe_index = np.arange(6) // 2
    constraints = KitchenConstraints(
        [("k", recipe) for recipe in "abc"],
        recipe_index,
        {KITCHEN_KEY: capacity},
        {KITCHEN_KEY: batch_size},
    )
    units = apply_constraints(constraints, orders)
    assert not (np.bincount(recipe_index, units) % batch_size).any()
