"""Measure the optimality gap of shelfcast's orders, given the true distribution of demand.

    python benchmarks/optimum.py

Both costs are exact, and nothing is simulated. Relative value iteration over every inventory by
age gives the optimal average cost. The same iteration, with shelfcast's order fixed in each state,
gives the cost of its policy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse, stats

from shelfcast.arrays import Floats, Ints
from shelfcast.config.parsers import DAILY_WEEKDAY_MASK
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import LOG_DISPERSION_GRID, ResidualQuantileTable
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.item_parameters import UNLIMITED_PERIODS, ItemParameters
from shelfcast.inventory.ordering.policy import (
    FIFO_LEFTOVER_COST_DISCOUNT,
    MIXED_LEFTOVER_COST_DISCOUNT,
    OrderingPolicy,
)
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.inventory.replenishment_problem import (
    build_delivery_schedule,
    build_weekly_delivery_mask,
)
from shelfcast.inventory.simulation.policy_calibration import calibrate_leftover_discount
from shelfcast.inventory.simulation.steady_state import (
    SIMULATION_START_PERIOD,
    compute_simulation_length,
)
from shelfcast.panel.periods import Periods

# Daily periods, of which period 0 is a Monday.
DAILY_PERIODS = Periods("day", np.datetime64("2024-01-01"))
# The weekday mask of Monday, Wednesday and Friday.
MON_WED_FRI_MASK = 0b10101
# A meal kit's demand relative to its mean, from Monday.
WEEKDAY_FACTORS = np.array([0.9, 0.8, 0.9, 1, 1.3, 1.3, 0.8])
# The values of one day's demand. Every distribution is truncated to them.
DEMAND_SUPPORT = np.arange(36)
# Value iteration stops when the change in value differs by less than this between states.
CONVERGENCE_TOLERANCE = 1e-4
# Each update is damped by this factor, so that the iteration converges on a periodic chain.
DAMPING_FACTOR = 0.9

# Returns the probability of each value of `DEMAND_SUPPORT`, for a mean demand.
type ProbabilityMassFunction = Callable[[float], Floats]
# Reduces the [state, order quantity] values of a weekday to the [state] values of its orders.
type OrderSelector = Callable[[Floats, int], Floats]


def compute_negative_binomial_pmf(mean: float) -> Floats:
    """Return the probabilities of a negative binomial distribution of variance 1.5 × `mean`."""
    return stats.nbinom.pmf(DEMAND_SUPPORT, 2 * mean, 2 / 3)


def compute_rounded_gamma_pmf(mean: float) -> Floats:
    """Return the probabilities of a rounded gamma variate with coefficient of variation 0.5."""
    return np.diff(stats.gamma.cdf(DEMAND_SUPPORT + 0.5, 4, scale=mean / 4), prepend=0)


@dataclass(frozen=True)
class ExactDemandDistribution(DemandDistribution):
    """A forecast whose quantiles are those of the true probability mass function."""

    compute_pmf: ProbabilityMassFunction = compute_negative_binomial_pmf

    def compute_conditional_quantiles(self, levels: Floats) -> Floats:
        """Return the [series, period, level] quantiles of `compute_pmf` at `levels`."""
        distinct_means, mean_indices = np.unique(self.conditional_mean, return_inverse=True)
        quantiles = np.array(
            [self.compute_pmf(mean).cumsum().searchsorted(levels) for mean in distinct_means]
        )
        return quantiles.astype(np.float32)[mean_indices.reshape(self.conditional_mean.shape)]


class DailyTransition(NamedTuple):
    """One weekday's dynamics, before the day's order is added to the state."""

    expected_cost: Floats  # [state]
    probabilities: sparse.csr_array  # [state, inventory carried over]


class DailyCosts(NamedTuple):
    """The long-run average cost of a day."""

    optimal: float
    policy: float


@dataclass(frozen=True)
class InventoryCase:
    """The inventory problem of one perishable series, as a Markov decision process.

    A state is the units of each batch at the start of a day: those on hand, oldest first, and then
    those in transit. Times are in days, and a `weekday` counts from 0 for Monday.
    """

    mean_demand: Floats  # [weekday]
    compute_pmf: ProbabilityMassFunction
    shelf_life: int
    max_order: int  # The maximum order quantity.
    margin: float = 6  # The cost of a lost sale.
    waste_cost: float = 4  # For each expired unit.
    holding_cost: float = 0  # The cost of holding a unit overnight.
    delivery_weekday_mask: int = DAILY_WEEKDAY_MASK
    case_size: int = 1
    lead_time: int = 1
    lifo_fraction: float = 0  # Either 0 or 1.

    @property
    def weekly_demand(self) -> ExactDemandDistribution:
        """The true demand of the seven days from Monday, independent from day to day."""
        independent_residuals = ResidualQuantileTable(
            np.zeros(0), np.zeros(len(LOG_DISPERSION_GRID))
        )
        return ExactDemandDistribution(
            on_sale_probability=np.ones((1, 7)),
            conditional_mean=self.mean_demand[None],
            scale=np.ones((1, 7)),
            is_integer=np.ones(1, bool),
            residual_table=independent_residuals,
            compute_pmf=self.compute_pmf,
        )

    @property
    def calendars(self) -> pl.DataFrame:
        """The delivery calendar, as a table of one row."""
        return pl.DataFrame(
            {
                "deliveries": self.delivery_weekday_mask,
                "closed_days": 0,
                "lead_time": self.lead_time,
                "order_days": DAILY_WEEKDAY_MASK,
                "cook_days": DAILY_WEEKDAY_MASK,
            }
        )

    def build_policy(self) -> OrderingPolicy:
        """Return shelfcast's ordering policy, calibrated as in a plan if picking is LIFO."""
        delivery_mask = build_weekly_delivery_mask(
            self.calendars, DAILY_PERIODS, compute_simulation_length(self.lead_time)
        )
        discount = (
            MIXED_LEFTOVER_COST_DISCOUNT if self.lifo_fraction else FIFO_LEFTOVER_COST_DISCOUNT
        )
        policy = OrderingPolicy(
            self._build_item_parameters(),
            build_delivery_schedule(delivery_mask, self.calendars, DAILY_PERIODS),
            self.lifo_fraction,
            np.array([discount]),
        )
        if self.lifo_fraction:
            policy.leftover_cost_discount[0] = calibrate_leftover_discount(
                policy, self.weekly_demand, np.array([0]), seed=0
            )
        return policy

    def compute_daily_costs(self) -> DailyCosts:
        """Return the average daily cost of the optimal policy, and of shelfcast's."""
        policy = self.build_policy()
        transitions = [self._build_transition(weekday) for weekday in range(7)]
        policy_orders = [self._compute_policy_orders(policy, weekday) for weekday in range(7)]

        def select_optimal_order(order_values: Floats, weekday: int) -> Floats:
            return order_values[:, :: self.case_size].min(1)

        def select_policy_order(order_values: Floats, weekday: int) -> Floats:
            return np.take_along_axis(order_values, policy_orders[weekday][:, None], 1)[:, 0]

        return DailyCosts(
            optimal=compute_average_cost(transitions, select_optimal_order),
            policy=compute_average_cost(transitions, select_policy_order),
        )

    def _build_item_parameters(self) -> ItemParameters:
        return ItemParameters(
            shelf_life=np.array([self.shelf_life]),
            life_after_cook=np.array([UNLIMITED_PERIODS]),
            price=np.array([self.margin + self.waste_cost], float),
            cost=np.array([self.waste_cost], float),
            salvage=np.zeros(1),
            holding_cost=np.array([self.holding_cost], float),
            case_size=np.array([self.case_size], float),
            min_order=np.zeros(1),
            min_display=np.zeros(1),
            shelf_capacity=np.array([np.inf]),
            is_orderable=np.ones(1, bool),
        )

    def _get_state_shape(self, weekday: int) -> list[int]:
        """Return the number of possible quantities of each batch, which is 1 without a delivery."""
        arrival_days = range(weekday - self.shelf_life + 1, weekday + self.lead_time)
        return [
            self.max_order + 1 if self.delivery_weekday_mask >> (day % 7) & 1 else 1
            for day in arrival_days
        ]

    def _enumerate_states(self, weekday: int) -> Ints:
        """Return the [state, batch] units of every state of `weekday`."""
        state_shape = self._get_state_shape(weekday)
        return np.indices(state_shape).reshape(len(state_shape), -1).T

    def _build_transition(self, weekday: int) -> DailyTransition:
        states = self._enumerate_states(weekday)
        carried_shape = self._get_state_shape(weekday)[1:]
        pmf = self.compute_pmf(self.mean_demand[weekday])
        picking_order = slice(None, None, -1 if self.lifo_fraction else 1)
        on_hand = states[:, : self.shelf_life][:, picking_order]
        in_transit = states[:, self.shelf_life :]
        expected_cost = np.zeros(len(states))
        carried_indices = []
        for demand, probability in enumerate(pmf):
            remaining = (on_hand.cumsum(1) - demand).clip(0, on_hand)[:, picking_order]
            lost_units = demand - (on_hand.sum(1) - remaining.sum(1))
            expired_units, held_units = remaining[:, 0], remaining[:, 1:].sum(1)
            expected_cost += probability * (
                self.margin * lost_units
                + self.waste_cost * expired_units
                + self.holding_cost * held_units
            )
            carried_units = np.hstack([remaining[:, 1:], in_transit])
            carried_indices.append(np.ravel_multi_index(tuple(carried_units.T), carried_shape))
        state_indices = np.tile(np.arange(len(states)), len(pmf))
        weights = (pmf / pmf.sum()).repeat(len(states))
        probabilities = sparse.csr_array(
            (weights, (state_indices, np.concatenate(carried_indices))),
            shape=(len(states), int(np.prod(carried_shape))),
        )
        return DailyTransition(expected_cost, probabilities)

    def _compute_policy_orders(self, policy: OrderingPolicy, weekday: int) -> Ints:
        """Return the [state] order of `policy`, which sees each state as a separate series."""
        states = self._enumerate_states(weekday)
        planning_period = SIMULATION_START_PERIOD + weekday
        state_indices, batch_indices = states.nonzero()
        arrival_periods = planning_period - self.shelf_life + 1 + batch_indices
        batches = InventoryBatches(
            series_index=state_indices,
            units=states[state_indices, batch_indices],
            arrival_period=arrival_periods,
            expiry_period=arrival_periods + self.shelf_life - 1,
        )
        series_indices = np.zeros(len(states), int)  # Every state is a copy of the only series.
        forecast_weekdays = (weekday + np.arange(self.lead_time + self.shelf_life)) % 7
        demand = self.weekly_demand.select_rows([0], forecast_weekdays)
        orders = policy.select_independent_series(series_indices).place_orders(
            InventoryState(len(states), batches),
            SamplePaths(planning_period, demand, series_indices, cycle_length=7),
        )
        if not orders:
            return np.zeros(len(states), int)
        return orders[0].batches.units.astype(int).clip(max=self.max_order)


def compute_average_cost(transitions: list[DailyTransition], select_order: OrderSelector) -> float:
    """Return the long-run cost of a day, by relative value iteration over the seven weekdays."""
    values = np.zeros(len(transitions[0].expected_cost))
    while True:
        updated_values = values
        for weekday in reversed(range(7)):
            expected_cost, probabilities = transitions[weekday]
            # The next state is the inventory carried over, followed by the new order.
            order_values = probabilities @ updated_values.reshape(probabilities.shape[1], -1)
            updated_values = expected_cost + select_order(order_values, weekday)
        weekly_cost = updated_values - values
        if np.ptp(weekly_cost) < CONVERGENCE_TOLERANCE:
            return float(weekly_cost.mean() / 7)
        values += DAMPING_FACTOR * (weekly_cost - weekly_cost[0])


def build_meal_kit_case(
    mean: float,
    shelf_life: int,
    delivery_weekday_mask: int = DAILY_WEEKDAY_MASK,
    case_size: int = 1,
) -> InventoryCase:
    """Return the case of a meal kit with daily demand `mean` and `shelf_life` in days."""
    max_order = 12 if mean < 2 else 18
    if delivery_weekday_mask != DAILY_WEEKDAY_MASK:
        max_order *= 2
    return InventoryCase(
        mean * WEEKDAY_FACTORS,
        compute_negative_binomial_pmf,
        shelf_life,
        max_order,
        delivery_weekday_mask=delivery_weekday_mask,
        case_size=case_size,
    )


def build_de_moor_case(shelf_life: int, lead_time: int, lifo_fraction: float) -> InventoryCase:
    """Return a case of De Moor, Gijsbrechts and Boute (2022), less the cost of buying demand."""
    return InventoryCase(
        np.full(7, 4.0),
        compute_rounded_gamma_pmf,
        shelf_life,
        max_order=10,
        margin=2,
        waste_cost=10,
        holding_cost=1,
        lead_time=lead_time,
        lifo_fraction=lifo_fraction,
    )


def build_meal_kit_cases() -> dict[str, InventoryCase]:
    """Return the meal kit cases by their labels."""
    means_and_shelf_lives = ((1.5, 3), (1.5, 5), (4, 3), (4, 4))
    schedules = {"daily": DAILY_WEEKDAY_MASK, "MWF": MON_WED_FRI_MASK}
    cases = {}
    for (mean, shelf_life), schedule, case_size in product(
        means_and_shelf_lives, schedules, (1, 3)
    ):
        label = f"mean {mean}, life {shelf_life}, {schedule}, case {case_size}"
        cases[label] = build_meal_kit_case(mean, shelf_life, schedules[schedule], case_size)
    return cases


def build_de_moor_cases() -> dict[str, InventoryCase]:
    """Return the published cases by their labels."""
    shelf_lives_and_lead_times = ((2, 1), (2, 2), (3, 1), (4, 1))
    lifo_fractions = {"oldest": 0, "freshest": 1}
    cases = {}
    for picking, (shelf_life, lead_time) in product(lifo_fractions, shelf_lives_and_lead_times):
        label = f"life {shelf_life}, lead {lead_time}, {picking}"
        cases[label] = build_de_moor_case(shelf_life, lead_time, lifo_fractions[picking])
    return cases


def print_gaps(title: str, cases: dict[str, InventoryCase]) -> None:
    """Print both costs and the optimality gap of each of `cases`."""
    print(f"\n{title:32} optimum  shelfcast   gap")
    gaps = []
    for label, case in cases.items():
        costs = case.compute_daily_costs()
        gaps.append(costs.policy / costs.optimal - 1)
        print(f"{label:32}{costs.optimal:8.4f}{costs.policy:11.4f}{gaps[-1]:7.2%}", flush=True)
    print(f"Mean gap {np.mean(gaps):.2%}, worst {max(gaps):.2%}")


def main() -> None:
    """Print the optimality gaps of the meal kit cases and of the published cases."""
    print_gaps("Meal kits", build_meal_kit_cases())
    print_gaps("De Moor", build_de_moor_cases())


if __name__ == "__main__":
    main()
