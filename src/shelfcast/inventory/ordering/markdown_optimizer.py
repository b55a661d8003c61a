"""Orders and markdowns, evaluated by simulating demand scenarios with the later markdowns.

A unit sold at a markdown costs its discount, and an induced sale earns its price above its cost.
The other costs are those of `perishable_newsvendor`. Days are counted from the planning period.
A markdown level is an index into a rule's `depths`, and level 0 is the full price.
"""

from typing import Any, NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.inventory.daily_transition import (
    QUANTITY_EPSILON,
    BatchArrays,
    DemandSegments,
    ScenarioInventory,
    compute_markdown_lifo_fraction,
    compute_poisson_quantile,
    sample_lifo_demand,
    serve_demand_segments,
)
from shelfcast.inventory.ordering.perishable_newsvendor import (
    R2_FIRST_STRIDE,
    R2_SECOND_STRIDE,
    DemandPaths,
    OrderEvaluation,
    Record,
    compute_scenario_mean,
    compute_stockout_risk,
    fill_array,
    fill_period_demand,
    make_order_optimizer,
)
from shelfcast.runtime.jit import compile_kernel, compile_subroutine

# The number of depths that the products table may list for an item.
MAX_MARKDOWN_LEVELS = 5
# The markdowns that one series allows, and the response to them.
MARKDOWN_RULE_DTYPE = np.dtype(
    [
        ("depths", "f8", MAX_MARKDOWN_LEVELS + 1),  # Ascending from 0.
        ("level_count", "i8"),  # The entries of `depths` that are in use.
        ("markdown_days", "i8"),  # A batch may be marked down on this many last days.
        ("is_required_on_last_day", "?"),
        ("full_price_days", "i8"),  # A batch must be marked down from this age on.
        ("shelf_life", "i8"),
        ("last_menu_day", "i8"),  # The item's last day on sale.
        ("delivery_gap", "i8"),  # The days between later deliveries.
        ("price", "f8"),
        ("cost", "f8"),
        ("is_integer", "?"),
        ("lifo_fraction", "f8"),
        ("switch_rate", "f8"),
        ("demand_lift", "f8"),
    ]
)
MARKDOWN_DECISION_DTYPE = np.dtype(
    [("depth", "f8"), ("max_expiry_period", "i8"), ("expected_gain", "f8"), ("is_required", "?")]
)
# The value of a fresher unit that a markdown keeps in stock, as a fraction of its cost.
SAVED_UNIT_VALUE_FRACTION = 0.8
# A markdown must gain this fraction of one unit's price to be worth the relabelling.
MIN_MARKDOWN_GAIN_FRACTION = 0.01
# A later day's markdown is computed for this many quantities of expiring units, which span
# `BUCKETED_DEMAND_MULTIPLE` times the day's mean demand at the deepest markdown.
INVENTORY_BUCKET_COUNT = 64
BUCKETED_DEMAND_MULTIPLE = 3
# In place of a markdown level: it has not been chosen.
NO_LEVEL = -1
SCRATCH_ROW_COUNT = 8


class SampledDemand(NamedTuple):
    """The demand scenarios of one line at each markdown level, in units."""

    regular: Floats  # [day, scenario]
    lifo: Floats  # [day, level, scenario]: the LIFO part of `regular`.
    induced: Floats  # [day, level, scenario]
    mean_regular: Floats  # [day]


class MarkdownScenarios(NamedTuple):
    """The scenarios in which the candidate orders or markdowns of one line are evaluated."""

    rule: Record
    initial_units: Floats  # [batch, scenario]: each simulation starts from a copy of these.
    inventory: ScenarioInventory  # The simulated state.
    required_markdown_day: Ints  # [batch]: the first day on which it must be marked down.
    demand: SampledDemand
    levels: Ints  # [scenario]: the markdown level of the day that is being simulated.
    level_cache: Any  # [day, has fresher units, bucket]: a markdown level, or `NO_LEVEL`.
    scratch: Floats  # [`SCRATCH_ROW_COUNT`, scenario]


class MarkdownBatchCounts(NamedTuple):
    """How many of the oldest batches may be marked down on a day, and how many must be."""

    allowed: int
    required: int


@compile_kernel
def optimize_orders_or_markdowns(
    lines: np.ndarray,
    rules: np.ndarray,
    inventory: BatchArrays,
    paths: DemandPaths,
    order_decisions: np.ndarray,
    markdown_decisions: np.ndarray,
) -> None:
    """Fill `order_decisions` with the orders of `lines`, or `markdown_decisions` with markdowns.

    Exactly one of the two has the length of `lines`, and the other is empty. The markdowns are
    those of the planning period. `rules` [line] has the dtype `MARKDOWN_RULE_DTYPE`. `inventory`
    and `paths` are as in `optimize_order_lines`.
    """
    is_ordering = len(order_decisions) > 0
    scenario_count, max_batch_count = paths.values.shape[2], inventory.units.shape[1] + 1
    day_count = 1
    for line_index in range(len(lines)):
        day_count = max(day_count, lines[line_index].expiry_day + 1)
    initial_units = np.empty((max_batch_count, scenario_count))
    trial_units = np.empty((max_batch_count, scenario_count))
    arrival_day = np.empty(max_batch_count, np.int64)
    expiry_day = np.empty(max_batch_count, np.int64)
    required_markdown_day = np.empty(max_batch_count, np.int64)
    demand = SampledDemand(
        np.empty((day_count, scenario_count)),
        np.empty((day_count, MAX_MARKDOWN_LEVELS + 1, scenario_count)),
        np.empty((day_count, MAX_MARKDOWN_LEVELS + 1, scenario_count)),
        np.empty(day_count),
    )
    levels = np.empty(scenario_count, np.int64)
    level_cache = np.empty((day_count, 2, INVENTORY_BUCKET_COUNT), np.int8)
    scratch = np.empty((SCRATCH_ROW_COUNT, scenario_count))

    for line_index in range(len(lines)):
        line, rule = lines[line_index], rules[line_index]
        series, batch_count = line.series_index, 0
        for batch in range(inventory.batch_counts[series]):
            batch_arrival_day = inventory.arrival_period[series, batch] - paths.planning_period
            if batch_arrival_day <= line.arrival_day or not is_ordering:
                fill_array(initial_units[batch_count], inventory.units[series, batch])
                arrival_day[batch_count] = batch_arrival_day
                expiry_day[batch_count] = (
                    inventory.expiry_period[series, batch] - paths.planning_period
                )
                batch_count += 1
        if is_ordering:
            fill_array(initial_units[batch_count], 0.0)
            arrival_day[batch_count], expiry_day[batch_count] = line.arrival_day, line.expiry_day
            batch_count += 1
        batches = ScenarioInventory(
            trial_units[:batch_count], arrival_day[:batch_count], expiry_day[:batch_count]
        )
        _apply_rule_to_batches(rule, batches, required_markdown_day)
        scenarios = MarkdownScenarios(
            rule,
            initial_units[:batch_count],
            batches,
            required_markdown_day,
            demand,
            levels,
            level_cache,
            scratch,
        )
        max_sales = _sample_demand(line, scenarios, paths)
        if is_ordering:
            _optimize_order_with_markdowns(line, order_decisions[line_index], scenarios, max_sales)
        else:
            decision = markdown_decisions[line_index]
            markdown_batch_count = _optimize_markdown(line, decision, scenarios)
            last_batch = max(markdown_batch_count - 1, 0)
            decision.max_expiry_period = inventory.expiry_period[series, last_batch]


@compile_subroutine
def _apply_rule_to_batches(
    rule: Record, batches: ScenarioInventory, required_markdown_day: Ints
) -> None:
    """Limit the expiry of `batches` to the last menu day, and fill `required_markdown_day`."""
    for batch in range(len(batches.arrival_day)):
        arrival_day, expiry_day = batches.arrival_day[batch], batches.expiry_day[batch]
        first_day = arrival_day
        if arrival_day < 0:  # Only the expiry tells the age of a batch that is already on hand.
            first_day = min(arrival_day, expiry_day - rule.shelf_life + 1)
        last_day = min(expiry_day, rule.last_menu_day)
        batches.expiry_day[batch] = last_day
        required_markdown_day[batch] = min(
            first_day + rule.full_price_days,
            last_day if rule.is_required_on_last_day else expiry_day + 1,
        )


@compile_subroutine
def _sample_demand(line: Record, scenarios: MarkdownScenarios, paths: DemandPaths) -> float:
    """Fill `scenarios.demand`, clear the level cache, and return the most an order could sell."""
    rule, demand, level_cache = scenarios.rule, scenarios.demand, scenarios.level_cache
    cumulative_demand, max_sales = scenarios.scratch[0], 0.0
    fill_array(cumulative_demand, 0.0)
    for day in range(line.expiry_day + 1):
        regular_demand = demand.regular[day]
        fill_period_demand(paths, line.path_row, day, regular_demand)
        demand.mean_regular[day] = compute_scenario_mean(regular_demand)
        for bucket in range(INVENTORY_BUCKET_COUNT):
            level_cache[day, 0, bucket] = level_cache[day, 1, bucket] = NO_LEVEL
        window_days = rule.markdown_days if day == 0 else 1
        can_mark_down = _count_markdown_batches(scenarios, day, window_days).allowed > 0
        level_count = rule.level_count if can_mark_down else 1
        for level in range(level_count):
            _sample_level_demand(rule, demand, day, level)
        if day >= line.arrival_day:
            for scenario in range(len(regular_demand)):
                cumulative_demand[scenario] += demand.induced[day, level_count - 1, scenario]
                if day < line.next_arrival_day:
                    cumulative_demand[scenario] += regular_demand[scenario]
                max_sales = max(max_sales, cumulative_demand[scenario])
    return max_sales


@compile_subroutine
def _sample_level_demand(rule: Record, demand: SampledDemand, day: int, level: int) -> None:
    """Fill the LIFO and the induced `demand` of `day` at markdown `level`."""
    depth = rule.depths[level]
    lifo_fraction = compute_markdown_lifo_fraction(rule.lifo_fraction, rule.switch_rate, depth)
    mean_induced = rule.demand_lift * depth * demand.mean_regular[day]
    for scenario in range(demand.regular.shape[1]):
        lifo_demand, induced_demand = 0.0, mean_induced
        if lifo_fraction > 0:
            variate = ((scenario + 1) * R2_FIRST_STRIDE + day * R2_SECOND_STRIDE) % 1
            lifo_demand = sample_lifo_demand(demand.regular[day, scenario], lifo_fraction, variate)
        if rule.is_integer:
            variate = ((scenario + 1) * R2_SECOND_STRIDE + day * R2_FIRST_STRIDE) % 1
            induced_demand = compute_poisson_quantile(mean_induced, variate)
        demand.lifo[day, level, scenario] = lifo_demand
        demand.induced[day, level, scenario] = induced_demand


@compile_subroutine
def _count_markdown_batches(
    scenarios: MarkdownScenarios, day: int, window_days: int
) -> MarkdownBatchCounts:
    """Return the counts for `day`, if optional markdowns are limited to the last `window_days`."""
    _, arrival_day, expiry_day = scenarios.inventory
    allowed_count = required_count = 0
    for batch in range(len(arrival_day)):
        if arrival_day[batch] <= day <= expiry_day[batch]:
            if day >= scenarios.required_markdown_day[batch]:
                allowed_count = required_count = batch + 1
            elif expiry_day[batch] - day < min(window_days, scenarios.rule.markdown_days):
                allowed_count = batch + 1
    return MarkdownBatchCounts(allowed_count, required_count)


@compile_subroutine(fastmath=True)
def _find_myopic_level(
    line: Record,
    scenarios: MarkdownScenarios,
    day: int,
    expiring_units: float,
    has_fresher_units: bool,
    min_level: int,
) -> int:
    """Return the level that maximizes the value of `expiring_units` on their last `day`."""
    rule, demand = scenarios.rule, scenarios.demand
    scenario_count = demand.regular.shape[1]
    salvage = rule.cost - line.waste_cost
    best_level, best_value = min_level, -1e30
    for level in range(min_level, rule.level_count):
        regular_sales = induced_sales = 0.0
        for scenario in range(scenario_count):
            lifo_demand = demand.lifo[day, level, scenario]
            diverted_demand = lifo_demand if has_fresher_units else 0.0
            sold = min(expiring_units, demand.regular[day, scenario] - diverted_demand)
            regular_sales += sold
            induced_sales += min(expiring_units - sold, demand.induced[day, level, scenario])
        forgone_value = rule.price * rule.depths[level] + salvage
        # Given fresher units, a regular sale would be made anyway, and only saves one of those.
        sale_value = SAVED_UNIT_VALUE_FRACTION * rule.cost if has_fresher_units else rule.price
        value = regular_sales * (sale_value - forgone_value)
        value += induced_sales * (rule.price - forgone_value)
        if value > best_value + MIN_MARKDOWN_GAIN_FRACTION * rule.price * scenario_count:
            best_level, best_value = level, value
    return best_level


@compile_subroutine
def _choose_scenario_levels(
    line: Record, scenarios: MarkdownScenarios, day: int, required_count: int
) -> None:
    """Fill `scenarios.levels` with the markdowns of `day`, which cannot see that day's demand.

    The first `required_count` batches must be marked down. The loop over the scenarios is in this
    function, because passing `scenarios` once for each would dominate the run time.
    """
    rule, levels, level_cache = scenarios.rule, scenarios.levels, scenarios.level_cache
    units, arrival_day, expiry_day = scenarios.inventory
    max_lift_factor = 1 + rule.demand_lift * rule.depths[rule.level_count - 1]
    max_units = BUCKETED_DEMAND_MULTIPLE * scenarios.demand.mean_regular[day] * max_lift_factor
    bucket_width = max(
        max_units / INVENTORY_BUCKET_COUNT, 1.0 if rule.is_integer else QUANTITY_EPSILON
    )
    is_optional = required_count == 0 and rule.markdown_days > 0
    min_level = min(required_count, 1)
    for scenario in range(len(levels)):
        expiring_units = fresher_units = required_units = 0.0
        for batch in range(len(units)):
            if arrival_day[batch] <= day <= expiry_day[batch]:
                if expiry_day[batch] == day:
                    expiring_units += units[batch, scenario]
                else:
                    fresher_units += units[batch, scenario]
                if batch < required_count:
                    required_units += units[batch, scenario]
        levels[scenario] = 0
        if required_units > QUANTITY_EPSILON or (is_optional and expiring_units > QUANTITY_EPSILON):
            bucket = int(min(expiring_units / bucket_width + 0.5, INVENTORY_BUCKET_COUNT - 1))
            has_fresher_units = fresher_units > QUANTITY_EPSILON or day >= line.next_arrival_day
            if level_cache[day, int(has_fresher_units), bucket] == NO_LEVEL:
                level_cache[day, int(has_fresher_units), bucket] = _find_myopic_level(
                    line, scenarios, day, bucket * bucket_width, has_fresher_units, min_level
                )
            levels[scenario] = level_cache[day, int(has_fresher_units), bucket]


@compile_subroutine
def _estimate_later_delivery(line: Record, scenarios: MarkdownScenarios, day: int) -> float:
    """Return the units assumed to arrive on `day`: the mean demand that a later delivery covers."""
    delivery_gap, units = scenarios.rule.delivery_gap, 0.0
    if day >= line.next_arrival_day and (day - line.next_arrival_day) % delivery_gap == 0:
        for covered_day in range(day, day + delivery_gap):
            units += scenarios.demand.mean_regular[min(covered_day, line.expiry_day)]
    return units


@compile_subroutine
def _simulate_days(
    line: Record,
    scenarios: MarkdownScenarios,
    first_day: int,
    stop_day: int,
    first_level: int,
    first_batch_count: int,
) -> OrderEvaluation:
    """Advance `scenarios.inventory` from `first_day` to `stop_day`, and return the evaluation.

    Unless `first_level` is `NO_LEVEL`, the oldest `first_batch_count` batches are marked down at
    that level on `first_day`. All other markdowns are chosen myopically in each scenario.
    """
    rule, demand, scratch = scenarios.rule, scenarios.demand, scenarios.scratch
    units, arrival_day, expiry_day = scenarios.inventory
    levels, scenario_count = scenarios.levels, units.shape[1]
    unmet = DemandSegments(scratch[0], scratch[1], scratch[2])
    depth, induced_demand, markdown_sales = scratch[3], scratch[4], scratch[5]
    later_units, lost_sales = scratch[6], scratch[7]
    fill_array(later_units, 0.0)
    fill_array(lost_sales, 0.0)
    cost = waste = 0.0
    for day in range(first_day, stop_day):
        is_covered = day < line.next_arrival_day
        delivered_units = _estimate_later_delivery(line, scenarios, day)
        is_level_fixed = first_level != NO_LEVEL and day == first_day
        if is_level_fixed:
            markdown_batch_count = first_batch_count
            fill_array(levels, first_level)
        else:
            markdown_batch_count, required_count = _count_markdown_batches(scenarios, day, 1)
            if markdown_batch_count:
                _choose_scenario_levels(line, scenarios, day, required_count)

        # Serve the demand at each scenario's level. Later deliveries serve LIFO demand first.
        for scenario in range(scenario_count):
            level = levels[scenario] if markdown_batch_count or is_level_fixed else 0
            lifo_demand = demand.lifo[day, level, scenario]
            later_sales = min(later_units[scenario] + delivered_units, lifo_demand)
            later_units[scenario] += delivered_units - later_sales
            unmet.lifo[scenario] = lifo_demand - later_sales
            unmet.fifo[scenario] = demand.regular[day, scenario] - lifo_demand
            induced_demand[scenario] = demand.induced[day, level, scenario]
            unmet.induced[scenario] = induced_demand[scenario]
            depth[scenario], markdown_sales[scenario] = rule.depths[level], 0.0
            for batch in range(markdown_batch_count):
                markdown_sales[scenario] += units[batch, scenario]
        serve_demand_segments(scenarios.inventory, day, unmet, markdown_batch_count)

        # Charge the discounts, net of the margin on induced sales.
        day_cost = 0.0
        for scenario in range(scenario_count):
            if is_covered:
                lost_sales[scenario] += unmet.lifo[scenario] + unmet.fifo[scenario]
            for batch in range(markdown_batch_count):
                markdown_sales[scenario] -= units[batch, scenario]
            induced_sales = induced_demand[scenario] - unmet.induced[scenario]
            day_cost += markdown_sales[scenario] * depth[scenario] * rule.price
            day_cost -= induced_sales * (rule.price - rule.cost)
        day_cost /= scenario_count

        # Charge the waste and holding costs.
        unsold_units = 0.0
        for batch in range(len(units)):
            if expiry_day[batch] >= day:
                remaining_units = compute_scenario_mean(units[batch])
                unsold_units += remaining_units
                if expiry_day[batch] == day:
                    day_cost += remaining_units * line.waste_cost
                    if batch == len(units) - 1:
                        waste = remaining_units
                elif arrival_day[batch] <= day:
                    day_cost += remaining_units * line.holding_cost
        if not is_covered and demand.mean_regular[day] > 0:
            day_cost *= line.leftover_cost_discount
        cost += day_cost
        if not is_covered and unsold_units <= QUANTITY_EPSILON:
            break
    mean_lost_sales = compute_scenario_mean(lost_sales)
    cost += line.margin * mean_lost_sales
    return OrderEvaluation(cost, mean_lost_sales, waste, compute_stockout_risk(lost_sales))


@compile_subroutine
def _copy_units(source: Floats, target: Floats) -> None:
    for batch in range(len(source)):
        for scenario in range(source.shape[1]):
            target[batch, scenario] = source[batch, scenario]


@compile_subroutine
def _evaluate_order(line: Record, units: float, scenarios: MarkdownScenarios) -> OrderEvaluation:
    trial_units = scenarios.inventory.units
    _copy_units(scenarios.initial_units, trial_units)
    fill_array(trial_units[len(trial_units) - 1], units)
    return _simulate_days(line, scenarios, line.arrival_day, line.expiry_day + 1, NO_LEVEL, 0)


_optimize_order = make_order_optimizer(_evaluate_order)


@compile_subroutine
def _optimize_order_with_markdowns(
    line: Record, decision: Record, scenarios: MarkdownScenarios, max_sales: float
) -> None:
    """Advance `scenarios.initial_units` to the arrival of `line`, and fill the order `decision`."""
    initial_units, inventory = scenarios.initial_units, scenarios.inventory
    _copy_units(initial_units, inventory.units)
    _simulate_days(line, scenarios, 0, line.arrival_day, NO_LEVEL, 0)
    _copy_units(inventory.units, initial_units)
    decision.carryover_units = 0.0
    for batch in range(len(initial_units)):
        if inventory.expiry_day[batch] >= line.arrival_day:
            decision.carryover_units += compute_scenario_mean(initial_units[batch])
    display_shortfall = line.min_display - np.rint(decision.carryover_units)
    _optimize_order(line, decision, scenarios, max_sales, display_shortfall)


@compile_subroutine
def _evaluate_markdown(
    line: Record, scenarios: MarkdownScenarios, level: int, batch_count: int
) -> float:
    """Return the expected cost if the oldest `batch_count` batches are at `level` on day 0."""
    _copy_units(scenarios.initial_units, scenarios.inventory.units)
    return _simulate_days(line, scenarios, 0, line.expiry_day + 1, level, batch_count).cost


@compile_subroutine
def _optimize_markdown(line: Record, decision: Record, scenarios: MarkdownScenarios) -> int:
    """Fill `decision` with the best markdown of day 0, and return how many batches it covers.

    Every level is tried on every allowed number of the oldest batches.
    """
    rule, expiry_day = scenarios.rule, scenarios.inventory.expiry_day
    allowed_count, required_count = _count_markdown_batches(scenarios, 0, rule.markdown_days)
    best_level, best_count = min(required_count, 1), required_count
    baseline_cost = best_cost = _evaluate_markdown(line, scenarios, best_level, best_count)
    for batch_count in range(max(required_count, 1), allowed_count + 1):
        if batch_count < allowed_count and expiry_day[batch_count] == expiry_day[batch_count - 1]:
            continue  # A store can distinguish batches only by their expiry dates.
        for level in range(1, rule.level_count):
            cost = _evaluate_markdown(line, scenarios, level, batch_count)
            if cost < best_cost - MIN_MARKDOWN_GAIN_FRACTION * rule.price:
                best_level, best_count, best_cost = level, batch_count, cost
    decision.depth = rule.depths[best_level]
    decision.expected_gain = baseline_cost - best_cost
    decision.is_required = required_count > 0
    return best_count
