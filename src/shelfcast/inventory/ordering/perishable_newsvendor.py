"""The perishable newsvendor: the order with the least expected cost over its batch's life.

The cost is the margin on sales lost before the next delivery, plus the holding and waste costs of
the units that the batch leaves. From the next delivery on, holding and waste costs are multiplied
by `leftover_cost_discount`, because leftovers reduce that order. Expectations are sample averages
over demand scenarios. Days are periods, counted from the planning period.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.inventory.daily_transition import (
    QUANTITY_EPSILON,
    BatchArrays,
    ScenarioInventory,
    sample_lifo_demand,
    serve_demand,
)
from shelfcast.runtime.jit import compile_kernel, compile_subroutine

# The order of one series for one delivery. The order cache hashes a line as 8-byte words, and
# depends on the positions of the first three.
ORDER_LINE_DTYPE = np.dtype(
    [
        ("series_index", "i8"),  # The row in the inventory.
        ("path_row", "i8"),  # The row in the sample paths.
        ("arrival_day", "i8"),
        ("next_arrival_day", "i8"),
        ("expiry_day", "i8"),
        ("margin", "f8"),
        ("waste_cost", "f8"),
        ("holding_cost", "f8"),
        ("leftover_cost_discount", "f8"),
        ("case_size", "f8"),
        ("min_order", "f8"),
        ("min_display", "f8"),
        ("shelf_capacity", "f8"),
        ("shadow_price", "f8"),  # Charged on each unit, to allocate a kitchen's capacity.
        ("max_units", "f8"),
        ("max_surplus", "f8"),  # The search extends this far beyond the units that could sell.
        ("fixed_units", "f8"),  # The order to evaluate, or NaN to optimize it.
    ]
)
ORDER_DECISION_DTYPE = np.dtype(
    [
        ("units", "f8"),
        ("limit_code", "i8"),  # The binding constraint, as an index into `LIMIT_NAMES`.
        ("cost", "f8"),  # The expected cost.
        ("carryover_units", "f8"),  # The expected older units on hand when the order arrives.
        ("lost_sales", "f8"),  # The expected lost sales before the next delivery.
        ("waste", "f8"),  # The expected units of this order that expire.
        ("risk", "f8"),  # The probability of a stockout before the next delivery.
    ]
)
# The value of the output column `limited_by` for each limit code.
LIMIT_NAMES = (
    "",
    "min_order",
    "min_display",
    "shelf_capacity",
    "kitchen",
    "batch_size",
    "override",
    "approval",
    "stop",
    "probe",
)
(
    LIMIT_NONE,
    LIMIT_MIN_ORDER,
    LIMIT_MIN_DISPLAY,
    LIMIT_SHELF_CAPACITY,
    LIMIT_KITCHEN,
    LIMIT_BATCH_SIZE,
    LIMIT_OVERRIDE,
    LIMIT_APPROVAL,
    LIMIT_STOP,
    LIMIT_EXPLORATION,
) = range(len(LIMIT_NAMES))

# An item with at least this shelf life is treated as non-perishable.
MAX_SHELF_LIFE_PERIODS = 400
# A non-perishable order is evaluated until this many periods after the next delivery.
NON_PERISHABLE_EXTRA_PERIODS = 2
# The rows of the demand tables: an upper bound on the days that one order is evaluated over.
MAX_EVALUATED_DAYS = MAX_SHELF_LIFE_PERIODS + 40
# A unit missing from the minimum display costs as much as this many lost and wasted units.
DISPLAY_SHORTFALL_PENALTY = 20
# Costs that differ by less than this are equal, and the smaller order is preferred.
COST_TOLERANCE = 1e-9
# A finite substitute for an unlimited order, which can be converted to an integer.
MAX_ORDER_UNITS = 1e15
# The increments of the R2 low-discrepancy sequence, which gives variates by scenario and day.
R2_FIRST_STRIDE = 0.7548776662
R2_SECOND_STRIDE = 0.5698402910

# An element of a structured array. Compiled code reads its fields as attributes.
Record = Any


class DemandPaths(NamedTuple):
    """The demand scenarios of several series."""

    values: Floats  # [row, day, scenario]
    planning_period: int  # The period of day 0.
    cycle_length: int  # The periods in a seasonal cycle: 7 for daily data.


class NewsvendorScenarios(NamedTuple):
    """The scenarios in which the candidate orders of one line are evaluated."""

    inventory: ScenarioInventory  # The older batches, and then the new one.
    lifo_fraction: float
    # [day from arrival, scenario]. If `lifo_fraction` is 0, this is the cumulative demand that the
    # older batches leave unmet. Otherwise it is each day's FIFO demand.
    fifo_demand: Floats
    lifo_demand: Floats  # [day from arrival, scenario]; unused if `lifo_fraction` is 0.
    trial_units: Floats  # [batch, scenario]: scratch space.
    scratch: Floats  # [3, scenario]


class EvaluationHorizon(NamedTuple):
    """The extent of the demand that an order is evaluated against."""

    day_count: int
    max_sales: float  # The largest demand in any scenario before the next delivery.
    has_later_demand: bool  # There is demand from the next delivery on.


class EvaluationInput(NamedTuple):
    """The filled scenarios of one line, and the terms on which they are evaluated."""

    scenarios: NewsvendorScenarios
    day_count: int  # The filled rows of the demand tables.
    leftover_cost_discount: float


class OrderEvaluation(NamedTuple):
    """The means over all scenarios for one candidate order."""

    cost: float
    lost_sales: float
    waste: float
    stockout_risk: float


@compile_kernel
def optimize_order_lines(
    lines: np.ndarray,
    inventory: BatchArrays,
    paths: DemandPaths,
    lifo_fraction: float,
    decisions: np.ndarray,
) -> None:
    """Fill `decisions` with the optimal order for each of `lines`, given `inventory` and `paths`.

    The dtypes are `ORDER_LINE_DTYPE` and `ORDER_DECISION_DTYPE`. On average `lifo_fraction` of the
    demand takes the freshest unit.
    """
    scenario_count, max_batch_count = paths.values.shape[2], inventory.units.shape[1] + 1
    units = np.empty((max_batch_count, scenario_count))
    trial_units = np.empty((max_batch_count, scenario_count))
    arrival_day = np.empty(max_batch_count, np.int64)
    expiry_day = np.empty(max_batch_count, np.int64)
    fifo_demand = np.empty((MAX_EVALUATED_DAYS, scenario_count))
    lifo_demand = np.empty((MAX_EVALUATED_DAYS, scenario_count))
    scratch = np.empty((3, scenario_count))
    for line_index in range(len(lines)):
        line, decision = lines[line_index], decisions[line_index]
        series, older_count = line.series_index, 0
        for batch in range(inventory.batch_counts[series]):
            batch_arrival_day = inventory.arrival_period[series, batch] - paths.planning_period
            # A batch that arrives after this order takes none of its sales.
            if batch_arrival_day <= line.arrival_day:
                fill_array(units[older_count], inventory.units[series, batch])
                arrival_day[older_count] = batch_arrival_day
                expiry_day[older_count] = (
                    inventory.expiry_period[series, batch] - paths.planning_period
                )
                older_count += 1
        arrival_day[older_count], expiry_day[older_count] = line.arrival_day, line.expiry_day
        batches = ScenarioInventory(
            units, arrival_day[: older_count + 1], expiry_day[: older_count + 1]
        )
        scenarios = NewsvendorScenarios(
            batches, lifo_fraction, fifo_demand, lifo_demand, trial_units, scratch
        )
        decision.carryover_units = _simulate_until_arrival(line, scenarios, paths)
        display_shortfall = line.min_display - np.rint(decision.carryover_units)
        horizon = _fill_demand_tables(line, scenarios, paths, display_shortfall)
        # Without later demand there is no later order for leftovers to reduce.
        discount = line.leftover_cost_discount if horizon.has_later_demand else 1.0
        evaluation_input = EvaluationInput(scenarios, horizon.day_count, discount)
        _optimize_order(line, decision, evaluation_input, horizon.max_sales, display_shortfall)


@compile_subroutine
def fill_array(values: Floats | Ints, value: float) -> None:
    """Set all of the one-dimensional `values` to `value`."""
    for index in range(len(values)):
        values[index] = value


@compile_subroutine
def _find_min_and_max(values: Floats) -> tuple[float, float]:
    minimum = maximum = values[0]
    for index in range(len(values)):
        minimum, maximum = min(minimum, values[index]), max(maximum, values[index])
    return minimum, maximum


@compile_subroutine(fastmath=True)
def compute_scenario_mean(values: Floats) -> float:
    """Return the mean of `values` [scenario]."""
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total / len(values)


@compile_subroutine
def compute_stockout_risk(lost_sales: Floats) -> float:
    """Return the fraction of the scenarios in which `lost_sales` [scenario] is positive."""
    stockout_count = 0.0
    for scenario in range(len(lost_sales)):
        stockout_count += lost_sales[scenario] > QUANTITY_EPSILON
    return stockout_count / len(lost_sales)


@compile_subroutine
def fill_period_demand(paths: DemandPaths, row: int, day: int, demand: Floats) -> None:
    """Copy the demand of `row` of `paths` on `day` into `demand` [scenario].

    Beyond the end of `paths` its last cycle repeats. Each repetition permutes the scenarios
    differently, so that the repetitions are not perfectly correlated.
    """
    values, scenario_count = paths.values[row], len(demand)
    repetition = max((day - len(values)) // paths.cycle_length + 1, 0)
    source_day = max(day - repetition * paths.cycle_length, 0)
    if repetition:
        stride, offset = 18 * repetition + 1, 11 * repetition
        for scenario in range(scenario_count):
            demand[scenario] = values[source_day, (scenario * stride + offset) % scenario_count]
    else:
        for scenario in range(scenario_count):
            demand[scenario] = values[source_day, scenario]


@compile_subroutine
def _split_lifo_demand(demand: Floats, lifo_demand: Floats, day: int, lifo_fraction: float) -> None:
    """Move a sample of the LIFO demand from `demand` to `lifo_demand`, both [scenario]."""
    for scenario in range(len(demand)):
        uniform_variate = ((scenario + 1) * R2_FIRST_STRIDE + day * R2_SECOND_STRIDE) % 1
        lifo_demand[scenario] = sample_lifo_demand(demand[scenario], lifo_fraction, uniform_variate)
        demand[scenario] -= lifo_demand[scenario]


@compile_subroutine
def _simulate_until_arrival(
    line: Record, scenarios: NewsvendorScenarios, paths: DemandPaths
) -> float:
    """Sell from the older batches until `line` arrives, and return the mean unexpired remainder."""
    units, arrival_day, expiry_day = scenarios.inventory
    older_count = len(arrival_day) - 1
    older_arrival_day = arrival_day[:older_count]
    demand, lifo_demand = scenarios.scratch[0], scenarios.scratch[1]
    for day in range(line.arrival_day if older_count else 0):
        fill_period_demand(paths, line.path_row, day, demand)
        if scenarios.lifo_fraction > 0:
            _split_lifo_demand(demand, lifo_demand, day, scenarios.lifo_fraction)
            serve_demand(units, older_arrival_day, expiry_day, day, lifo_demand, True)
        serve_demand(units, older_arrival_day, expiry_day, day, demand, False)
    carryover_units = 0.0
    for batch in range(older_count):
        if expiry_day[batch] >= line.arrival_day:
            carryover_units += compute_scenario_mean(units[batch])
    return carryover_units


@compile_subroutine
def _fill_demand_tables(
    line: Record, scenarios: NewsvendorScenarios, paths: DemandPaths, display_shortfall: float
) -> EvaluationHorizon:
    """Fill `scenarios.fifo_demand` and `scenarios.lifo_demand` from the arrival of `line` on."""
    units, arrival_day, expiry_day = scenarios.inventory
    demand, cumulative_demand = scenarios.scratch[0], scenarios.scratch[1]
    is_fifo = scenarios.lifo_fraction == 0
    last_day = line.expiry_day
    if line.expiry_day - line.arrival_day >= MAX_SHELF_LIFE_PERIODS:
        last_day = line.next_arrival_day + NON_PERISHABLE_EXTRA_PERIODS
    last_covered_step = min(line.next_arrival_day - 1, line.expiry_day) - line.arrival_day
    max_sales, later_demand, day_count = 0.0, 0.0, 0
    fill_array(cumulative_demand, 0.0)
    for day in range(line.arrival_day, last_day + 1):
        fill_period_demand(paths, line.path_row, day, demand)
        if day >= line.next_arrival_day and later_demand == 0:
            later_demand = compute_scenario_mean(demand)
        if is_fifo:
            serve_demand(units, arrival_day[:-1], expiry_day, day, demand, False)
        fifo_demand = scenarios.fifo_demand[day_count]
        for scenario in range(len(demand)):
            cumulative_demand[scenario] += demand[scenario]
            fifo_demand[scenario] = cumulative_demand[scenario] if is_fifo else demand[scenario]
        if not is_fifo:
            lifo_demand = scenarios.lifo_demand[day_count]
            _split_lifo_demand(fifo_demand, lifo_demand, day, scenarios.lifo_fraction)
        if day_count == last_covered_step:
            _, max_sales = _find_min_and_max(cumulative_demand)
        day_count += 1
        # Later days add no cost once the largest candidate order has sold in every scenario.
        if is_fifo and day_count > last_covered_step + 3:
            max_order = (
                max(max_sales + line.max_surplus, display_shortfall, line.min_order)
                + line.case_size
            )
            min_demand, _ = _find_min_and_max(cumulative_demand)
            if min_demand >= max_order and not line.fixed_units > max_order:
                break
    return EvaluationHorizon(day_count, max_sales, later_demand > 0)


@compile_subroutine(fastmath=True)
def _evaluate_fifo_order(
    line: Record, units: float, unmet_demand: Floats, discount: float
) -> OrderEvaluation:
    """Evaluate an order of `units` against the cumulative `unmet_demand` [day, scenario].

    Under FIFO the batch sells only what older batches cannot, and later batches never take its
    sales, so no simulation is needed. `discount` applies to costs from the next delivery on.
    """
    scenario_count = unmet_demand.shape[1]
    cost = waste = lost_sales = stockout_count = 0.0
    for step in range(len(unmet_demand)):
        day = line.arrival_day + step
        if day == line.expiry_day or line.holding_cost > 0:
            remaining_units = 0.0
            for scenario in range(scenario_count):
                remaining_units += max(units - unmet_demand[step, scenario], 0.0)
            unit_cost = line.waste_cost if day == line.expiry_day else line.holding_cost
            cost += (
                remaining_units * unit_cost * (discount if day >= line.next_arrival_day else 1.0)
            )
            waste = remaining_units if day == line.expiry_day else 0.0
    last_covered_step = min(line.next_arrival_day - 1, line.expiry_day) - line.arrival_day
    for scenario in range(scenario_count):
        lost_sales += max(unmet_demand[last_covered_step, scenario] - units, 0.0)
        stockout_count += unmet_demand[last_covered_step, scenario] > units + QUANTITY_EPSILON
    return OrderEvaluation(
        (cost + line.margin * lost_sales) / scenario_count,
        lost_sales / scenario_count,
        waste / scenario_count,
        stockout_count / scenario_count,
    )


@compile_subroutine(fastmath=True)
def _evaluate_mixed_order(
    line: Record, units: float, evaluation_input: EvaluationInput
) -> OrderEvaluation:
    """Evaluate an order of `units` by simulation, when part of the demand is LIFO.

    The batch takes sales from older batches, and loses sales to later deliveries. Each later
    delivery is assumed to equal the mean demand that it covers.
    """
    scenarios, day_count, discount = evaluation_input
    initial_units, arrival_day, expiry_day = scenarios.inventory
    fifo_demand, lifo_demand = scenarios.fifo_demand, scenarios.lifo_demand
    trial_units, scratch = scenarios.trial_units, scenarios.scratch
    demand, later_units, lost_sales = scratch[0], scratch[1], scratch[2]
    scenario_count, new_batch = len(demand), len(arrival_day) - 1
    for batch in range(len(arrival_day)):
        for scenario in range(scenario_count):
            trial_units[batch, scenario] = (
                initial_units[batch, scenario] if batch < new_batch else units
            )
    fill_array(later_units, 0.0)
    fill_array(lost_sales, 0.0)
    delivery_gap, cost, waste = line.next_arrival_day - line.arrival_day, 0.0, 0.0
    for step in range(day_count):
        day = line.arrival_day + step
        delivered_units = 0.0
        if step and step % delivery_gap == 0:
            for covered_step in range(step, step + delivery_gap):
                row = min(covered_step, day_count - 1)
                mean_fifo_demand = compute_scenario_mean(fifo_demand[row])
                delivered_units += mean_fifo_demand + compute_scenario_mean(lifo_demand[row])
        for scenario in range(scenario_count):
            later_sales = min(later_units[scenario] + delivered_units, lifo_demand[step, scenario])
            later_units[scenario] += delivered_units - later_sales
            demand[scenario] = lifo_demand[step, scenario] - later_sales
        serve_demand(trial_units, arrival_day, expiry_day, day, demand, True)
        for scenario in range(scenario_count):
            demand[scenario] += fifo_demand[step, scenario]
        serve_demand(trial_units, arrival_day, expiry_day, day, demand, False)
        if step < delivery_gap:
            for scenario in range(scenario_count):
                lost_sales[scenario] += demand[scenario]
        for batch in range(len(arrival_day)):
            is_expiring = expiry_day[batch] == day
            if is_expiring or (expiry_day[batch] > day and line.holding_cost > 0):
                remaining_units = compute_scenario_mean(trial_units[batch])
                unit_cost = line.waste_cost if is_expiring else line.holding_cost
                cost += remaining_units * unit_cost * (discount if step >= delivery_gap else 1.0)
                waste = remaining_units if batch == new_batch and is_expiring else waste
    stockout_risk = compute_stockout_risk(lost_sales)
    mean_lost_sales = compute_scenario_mean(lost_sales)
    cost = cost + line.margin * mean_lost_sales
    return OrderEvaluation(cost, mean_lost_sales, waste, stockout_risk)


@compile_subroutine
def _evaluate_order(
    line: Record, units: float, evaluation_input: EvaluationInput
) -> OrderEvaluation:
    scenarios, day_count, discount = evaluation_input
    if scenarios.lifo_fraction > 0:
        return _evaluate_mixed_order(line, units, evaluation_input)
    return _evaluate_fifo_order(line, units, scenarios.fifo_demand[:day_count], discount)


def make_order_optimizer(
    evaluate_order: Callable[[Record, float, Any], OrderEvaluation],
) -> Callable[[Record, Record, Any, float, float], None]:
    """Return a compiled search for the order that minimizes the cost from `evaluate_order`.

    `evaluate_order(line, units, scenarios)` is a compiled subroutine. The search passes its own
    `scenarios` argument through to it.
    """

    @compile_subroutine
    def compute_objective(
        line: Record, case_count: int, scenarios: Any, display_shortfall: float
    ) -> float:
        """Return the cost of `case_count` cases, with the shadow price and the display penalty."""
        units = case_count * line.case_size
        display_penalty = (
            max(display_shortfall - units, 0.0)
            * DISPLAY_SHORTFALL_PENALTY
            * (abs(line.margin) + line.waste_cost + 1)
        )
        cost = evaluate_order(line, units, scenarios).cost
        return cost + line.shadow_price * units + display_penalty

    @compile_subroutine
    def find_best_case_count(
        line: Record, low: int, high: int, scenarios: Any, display_shortfall: float
    ) -> int:
        """Return the smallest minimizer from `low` to `high`, by bisection of the convex cost."""
        while low < high:
            middle = (low + high) // 2
            cost = compute_objective(line, middle, scenarios, display_shortfall)
            next_cost = compute_objective(line, middle + 1, scenarios, display_shortfall)
            if next_cost < cost - COST_TOLERANCE * (1 + abs(cost)):
                low = middle + 1
            else:
                high = middle
        return low

    @compile_subroutine
    def optimize_order(
        line: Record, decision: Record, scenarios: Any, max_sales: float, display_shortfall: float
    ) -> None:
        """Fill `decision` with the best order within the limits of `line`, and the binding limit.

        `decision.carryover_units` must be set. `max_sales` bounds the search, and
        `display_shortfall` is the order that would fill the minimum display.
        """
        case_size = line.case_size
        free_capacity = line.shelf_capacity - np.rint(decision.carryover_units)
        max_units = max(min(free_capacity, line.max_units, MAX_ORDER_UNITS), 0.0)
        max_cases = int(max_units / case_size + QUANTITY_EPSILON)
        min_cases = int(np.ceil(line.min_order / case_size - QUANTITY_EPSILON))
        high = int(np.ceil(max(max_sales + line.max_surplus, display_shortfall) / case_size))
        decision.limit_code, decision.units = LIMIT_NONE, line.fixed_units
        if np.isnan(line.fixed_units):
            case_count = find_best_case_count(line, 0, high, scenarios, 0.0)
            if case_count * case_size < display_shortfall:
                decision.limit_code = LIMIT_MIN_DISPLAY
                case_count = find_best_case_count(
                    line, case_count, high, scenarios, display_shortfall
                )
            if case_count > max_cases:
                decision.limit_code, case_count = LIMIT_SHELF_CAPACITY, max_cases
            if 0 < case_count < min_cases:
                min_order_cost = compute_objective(line, min_cases, scenarios, display_shortfall)
                no_order_cost = compute_objective(line, 0, scenarios, display_shortfall)
                is_profitable = min_order_cost < no_order_cost - COST_TOLERANCE
                decision.limit_code = LIMIT_MIN_ORDER
                case_count = min_cases if is_profitable and min_cases <= max_cases else 0
            decision.units = case_count * case_size
        evaluation = evaluate_order(line, decision.units, scenarios)
        decision.cost, decision.lost_sales = evaluation.cost, evaluation.lost_sales
        decision.waste, decision.risk = evaluation.waste, evaluation.stockout_risk

    return optimize_order


_optimize_order = make_order_optimizer(_evaluate_order)
