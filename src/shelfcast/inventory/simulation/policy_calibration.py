"""Calibration of an ordering policy's parameters by steady-state simulation.

They are the leftover cost discount if some customers take the freshest unit, the value of
substitution if items have substitutes, and the shortage multiplier if there is a target fill rate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import STD_TO_MAD_RATIO, DemandDistribution
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON
from shelfcast.inventory.ordering.perishable_newsvendor import MAX_SHELF_LIFE_PERIODS
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.replenishment_problem import (
    ReplenishmentProblem,
    build_delivery_schedule,
    build_weekly_delivery_mask,
)
from shelfcast.inventory.simulation.steady_state import (
    PERIODS_PER_WEEK,
    SteadyStateSimulator,
    WeeklyTotals,
    compute_simulation_length,
)
from shelfcast.inventory.substitution import SubstitutionGroups
from shelfcast.panel.periods import Periods

# The values that are compared with the policy's default leftover cost discount.
LEFTOVER_DISCOUNT_CANDIDATES = (0.1, 0.2, 0.3, 0.45, 0.8)
# The candidates for the fraction of a substitute's margin that is credited against a lost sale.
RECAPTURE_FRACTIONS = (0.0, 0.5, 0.8, 1.0)
# The shortage multiplier is bisected on a logarithmic scale between these bounds.
SHORTAGE_MULTIPLIER_BOUNDS = (1 / 64, 256.0)
BISECTION_STEP_COUNT = 7
# An unreachable target is replaced by the highest reachable fill rate minus this tolerance.
UNREACHABLE_FILL_RATE_TOLERANCE = 0.005
# The series that each calibration simulates at once: a sample of a large chain, or up to
# `MAX_CALIBRATION_RUNS` copies of a small one.
FILL_RATE_SAMPLE_SIZE = 1500
LEFTOVER_DISCOUNT_SAMPLE_SIZE = 200
SUBSTITUTION_SAMPLE_SIZE = 600
MAX_CALIBRATION_RUNS = 100


@dataclass(frozen=True)
class ServiceLevelCalibration:
    """A calibrated ordering policy, and the fill rate that it achieved in simulation."""

    policy: OrderingPolicy
    achieved_fill_rate: float | None = None  # In the simulation; None without a target.


class _CalibrationSample(NamedTuple):
    """A policy restricted to some sampled series, and the simulator of their demand."""

    policy: OrderingPolicy
    simulator: SteadyStateSimulator

    @property
    def series_count(self) -> int:
        return len(self.policy.leftover_cost_discount)

    def simulate_policy(self, policy: OrderingPolicy) -> WeeklyTotals:
        """Return the totals of `policy`, which is a variant of the sample's."""
        return self.simulator.simulate_policy(policy, np.arange(self.series_count))

    def simulate_cost(self, policy: OrderingPolicy) -> Floats:
        """Return the total cost [week, series] of `policy`, which is a variant of the sample's."""
        return self.simulate_policy(policy).compute_costs(policy.item_parameters).total


def calibrate_policy(
    problem: ReplenishmentProblem,
    policy: OrderingPolicy,
    week_forecast: DemandDistribution,
    weekly_periods: Periods,
    target_fill_rate: float | None,
    seed: int,
) -> ServiceLevelCalibration:
    """Return `policy` with calibrated parameters, and the fill rate that it achieves.

    `week_forecast` is [series, 7], from the start of `weekly_periods`. The simulation uses the
    regular weekly schedule of `problem`, without its exceptions.
    """
    calendars = problem.calendar_table
    period_count = compute_simulation_length(policy.delivery_schedule.max_lead_time)
    delivery_mask = build_weekly_delivery_mask(calendars, weekly_periods, period_count)
    schedule = build_delivery_schedule(delivery_mask, calendars, weekly_periods)
    weekly_policy = replace(
        policy,
        delivery_schedule=schedule.select_series(policy.delivery_schedule.calendar_index),
        shortage_multiplier=1.0,
    )
    is_on_sale = week_forecast.on_sale_probability.max(1) > 0.5
    series_indices = np.flatnonzero(policy.item_parameters.is_orderable & is_on_sale)
    week_forecast = fill_partial_week(week_forecast)

    if policy.lifo_fraction > 0:
        discounts = _calibrate_discount_by_shelf_life(
            weekly_policy, week_forecast, series_indices, seed
        )
        policy = replace(policy, leftover_cost_discount=discounts)
        weekly_policy = replace(weekly_policy, leftover_cost_discount=discounts)
    if policy.substitution_groups is not None and len(series_indices):
        weekly_policy = calibrate_substitution(weekly_policy, week_forecast, series_indices, seed)
        policy = replace(
            policy,
            lost_margin_fraction=weekly_policy.lost_margin_fraction,
            substitution_inflow_rate=weekly_policy.substitution_inflow_rate,
        )
    if target_fill_rate is None or not len(series_indices):
        return ServiceLevelCalibration(policy)
    multiplier, fill_rate = calibrate_shortage_multiplier(
        weekly_policy, week_forecast, series_indices, target_fill_rate, seed
    )
    return ServiceLevelCalibration(replace(policy, shortage_multiplier=multiplier), fill_rate)


def fill_partial_week(week_forecast: DemandDistribution) -> DemandDistribution:
    """Return `week_forecast` with a launched or delisted series on sale in all 7 periods.

    Otherwise it would be launched or delisted again in every simulated week. The added periods copy
    its first period on sale.
    """
    is_on_sale = week_forecast.on_sale_probability > 0.5
    is_partial = (is_on_sale[:, 0] != is_on_sale[:, -1]) & (is_on_sale.sum(1) < 6)
    is_filled = is_partial[:, None] & ~is_on_sale
    return week_forecast.gather_periods(
        np.where(is_filled, is_on_sale.argmax(1)[:, None], np.arange(PERIODS_PER_WEEK))
    )


def _build_sample(
    policy: OrderingPolicy,
    week_forecast: DemandDistribution,
    series_indices: Ints,
    sample_size: int,
    seed: int,
) -> _CalibrationSample:
    groups = policy.substitution_groups
    series_indices = _sample_series(groups, series_indices, sample_size, seed)
    sample_policy = replace(
        policy.select_independent_series(series_indices),
        substitution_groups=None if groups is None else groups.select_series(series_indices),
    )
    run_count = min(max(sample_size // len(series_indices), 1), MAX_CALIBRATION_RUNS)
    simulator = SteadyStateSimulator(week_forecast.select_rows(series_indices), run_count, seed)
    return _CalibrationSample(sample_policy, simulator)


def _sample_series(
    groups: SubstitutionGroups | None, series_indices: Ints, sample_size: int, seed: int
) -> Ints:
    """Return about `sample_size` of `series_indices`, without splitting any of `groups`."""
    rng = np.random.default_rng(seed)
    if groups is None:
        return np.sort(rng.permutation(series_indices)[:sample_size])
    group_count = groups.group_indices.max() + 1
    group_rank = rng.permutation(group_count)[groups.group_indices[series_indices]]
    return series_indices[group_rank <= np.sort(group_rank)[:sample_size][-1]]


def calibrate_substitution(
    policy: OrderingPolicy, week_forecast: DemandDistribution, series_indices: Ints, seed: int
) -> OrderingPolicy:
    """Return `policy` with its lost margin fractions and substitution inflow rates calibrated.

    The groups among `series_indices` are simulated at each of `RECAPTURE_FRACTIONS`. A higher
    fraction makes a lost sale cheaper, and sends more substitution demand to the other items.
    """
    groups, items = policy.substitution_groups, policy.item_parameters
    assert groups is not None
    margin = items.price - items.cost
    mean_demand, demand_scale = np.zeros((2, len(margin)))
    mean_demand[series_indices] = week_forecast.mean[series_indices].mean(1)
    scale = week_forecast.on_sale_probability * week_forecast.scale
    demand_scale[series_indices] = scale[series_indices].mean(1)
    has_substitutes = groups.sum_over_substitutes(mean_demand)[series_indices] > 0
    if not has_substitutes.any():
        return policy

    def compute_lost_margin_fraction(recapture_fraction: Floats | float) -> Floats:
        return groups.compute_lost_margin_fraction(mean_demand, margin, recapture_fraction)

    sample_size = (
        LEFTOVER_DISCOUNT_SAMPLE_SIZE if policy.lifo_fraction else SUBSTITUTION_SAMPLE_SIZE
    )
    sampled = _sample_series(groups, series_indices[has_substitutes], sample_size, seed)
    sample = _build_sample(policy, week_forecast, sampled, max(sample_size, len(sampled)), seed)
    policy_without_inflow = replace(
        sample.policy,
        substitution_groups=None,
        lost_margin_fraction=compute_lost_margin_fraction(1)[sampled],
    )
    lost_demand = sample.simulate_policy(policy_without_inflow).lost.mean(0) / PERIODS_PER_WEEK
    inflow_rate = _estimate_inflow_rate(groups, mean_demand, demand_scale, sampled, lost_demand)

    costs = []
    for fraction in RECAPTURE_FRACTIONS:
        candidate = replace(
            sample.policy,
            lost_margin_fraction=compute_lost_margin_fraction(fraction)[sampled],
            substitution_inflow_rate=fraction * inflow_rate[sampled],
        )
        costs.append(sample.simulate_cost(candidate))
    recapture_fractions = _select_recapture_fractions(
        np.array(costs), groups.group_name_indices, sampled
    )
    return replace(
        policy,
        lost_margin_fraction=compute_lost_margin_fraction(recapture_fractions),
        substitution_inflow_rate=recapture_fractions * inflow_rate,
    )


def _estimate_inflow_rate(
    groups: SubstitutionGroups,
    mean_demand: Floats,
    demand_scale: Floats,
    sampled: Ints,
    sampled_lost_demand: Floats,
) -> Floats:
    """Return the substitution inflow rate [series], from the `sampled` series' lost demand."""
    # Lost demand is proportional to the demand's scale, so the sample's ratio holds for any series.
    name_indices = groups.group_name_indices[sampled]
    name_count = groups.group_name_indices.max() + 1
    lost_sums, scale_sums = (
        np.bincount(name_indices, values, name_count) + values.mean() + QUANTITY_EPSILON
        for values in (sampled_lost_demand, demand_scale[sampled])
    )
    lost_per_scale = (lost_sums / scale_sums)[groups.group_name_indices]
    # Variance beyond Poisson's is mostly common to the store, which the simulation lacks. It sends
    # substitution demand on busy days, exactly when a series' last unit is at stake.
    variance = (STD_TO_MAD_RATIO * demand_scale + QUANTITY_EPSILON) ** 2
    correlation_factor = (2 - mean_demand / variance).clip(1)
    return groups.compute_inflow_rate(
        mean_demand, correlation_factor * demand_scale * lost_per_scale
    )


def _select_recapture_fractions(costs: Floats, name_indices: Ints, sampled: Ints) -> Floats:
    """Return the fraction [series] from `costs` [fraction, week, sampled series].

    All groups of one name get the chain's best fraction, unless another one is better for them by
    more than two standard errors.
    """
    chain_fraction = _interpolate_best_fraction(costs.sum((1, 2)))
    chain_candidate = np.abs(np.array(RECAPTURE_FRACTIONS) - chain_fraction).argmin()
    fractions = np.full(len(name_indices), chain_fraction)
    sampled_names = name_indices[sampled]
    for name_index in np.unique(sampled_names):
        weekly_costs = costs[:, :, sampled_names == name_index].sum(2)
        total_costs = weekly_costs.sum(1)
        savings = weekly_costs[chain_candidate] - weekly_costs[total_costs.argmin()]
        if savings.mean() > 2 * savings.std() / np.sqrt(len(savings)):
            fractions[name_indices == name_index] = _interpolate_best_fraction(total_costs)
    return fractions


def _interpolate_best_fraction(costs: Floats) -> float:
    """Return the vertex of the parabola through the lowest of `costs` and its two neighbors."""
    best_index = int(costs.argmin())
    if best_index in (0, len(costs) - 1):
        return RECAPTURE_FRACTIONS[best_index]
    neighbors = slice(best_index - 1, best_index + 2)
    quadratic, linear, _ = np.polyfit(RECAPTURE_FRACTIONS[neighbors], costs[neighbors], 2)
    return float(-linear / (2 * quadratic))


def _calibrate_discount_by_shelf_life(
    policy: OrderingPolicy, week_forecast: DemandDistribution, series_indices: Ints, seed: int
) -> Floats:
    """Return the leftover cost discount [series], calibrated once for each shelf life."""
    shelf_lives = policy.item_parameters.shelf_life
    discounts = policy.leftover_cost_discount.copy()
    for shelf_life in np.unique(shelf_lives[series_indices]):
        if 1 < shelf_life < MAX_SHELF_LIFE_PERIODS:
            matching_series = series_indices[shelf_lives[series_indices] == shelf_life]
            discounts[shelf_lives == shelf_life] = calibrate_leftover_discount(
                policy, week_forecast, matching_series, seed
            )
    return discounts


def calibrate_leftover_discount(
    policy: OrderingPolicy, week_forecast: DemandDistribution, series_indices: Ints, seed: int
) -> float:
    """Return the leftover cost discount with the lowest simulated cost for `series_indices`.

    The discount of `policy` is kept unless another is better by more than one standard error.
    """
    policy = replace(policy, substitution_groups=None)
    sample = _build_sample(
        policy, week_forecast, series_indices, LEFTOVER_DISCOUNT_SAMPLE_SIZE, seed
    )
    default_discount = float(sample.policy.leftover_cost_discount[0])
    costs = {
        discount: sample.simulate_cost(
            replace(sample.policy, leftover_cost_discount=np.full(sample.series_count, discount))
        )
        for discount in (default_discount, *LEFTOVER_DISCOUNT_CANDIDATES)
    }
    best_discount = min(costs, key=lambda discount: costs[discount].sum())
    savings = costs[default_discount] - costs[best_discount]
    is_significant = savings.mean() > savings.std() / np.sqrt(savings.size)
    return best_discount if is_significant else default_discount


def calibrate_shortage_multiplier(
    policy: OrderingPolicy,
    week_forecast: DemandDistribution,
    series_indices: Ints,
    target_fill_rate: float,
    seed: int,
) -> tuple[float, float]:
    """Return the lowest shortage multiplier that meets `target_fill_rate`, and its fill rate.

    The fill rate is that of a sample of `series_indices`, weighted by demand.
    """
    sample = _build_sample(policy, week_forecast, series_indices, FILL_RATE_SAMPLE_SIZE, seed)

    def simulate_fill_rate(multiplier: float) -> float:
        totals = sample.simulate_policy(replace(sample.policy, shortage_multiplier=multiplier))
        return float(1 - totals.lost.sum() / max(totals.demand.sum().item(), 1e-9))

    lower_bound, upper_bound = SHORTAGE_MULTIPLIER_BOUNDS
    achieved_fill_rate = simulate_fill_rate(upper_bound)
    if achieved_fill_rate < target_fill_rate:
        # Look for the least waste that comes nearly as close to the target.
        target_fill_rate = achieved_fill_rate - UNREACHABLE_FILL_RATE_TOLERANCE
    for _ in range(BISECTION_STEP_COUNT):
        midpoint = (lower_bound * upper_bound) ** 0.5
        fill_rate = simulate_fill_rate(midpoint)
        if fill_rate >= target_fill_rate:
            upper_bound, achieved_fill_rate = midpoint, fill_rate
        else:
            lower_bound = midpoint
    return upper_bound, achieved_fill_rate
