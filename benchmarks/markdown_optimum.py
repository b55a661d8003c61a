"""Measure the optimality gap of shelfcast's joint choice of orders and markdowns.

    python benchmarks/markdown_optimum.py

Demand is Poisson with a known mean, and deliveries are daily with a lead time of one day. The price
is 10 and the cost 4, and a batch may be marked down by 30% or 50% on its last day. As in
optimum.py, every figure comes from relative value iteration, and is exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from optimum import (
    CONVERGENCE_TOLERANCE,
    DAMPING_FACTOR,
    DEMAND_SUPPORT,
    ExactDemandDistribution,
    InventoryCase,
)
from scipy import stats

from shelfcast.arrays import Floats, Ints
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.ordering.markdown_policy import MarkdownPolicy
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.inventory.simulation.steady_state import SIMULATION_START_PERIOD

# The allowed markdowns, as fractions of the price.
MARKDOWN_DEPTHS = (0.0, 0.3, 0.5)
# The full selling price and the purchase cost of one unit.
PRICE = 10
UNIT_COST = 4
# The LIFO and the FIFO demand of a day are each enumerated below this value.
DEMAND_LIMIT = 22


def compute_poisson_pmf(mean: float) -> Floats:
    """Return the Poisson probability of each value of `DEMAND_SUPPORT`."""
    return stats.poisson.pmf(DEMAND_SUPPORT, mean)


class MarkdownTransition(NamedTuple):
    """One day's dynamics under one markdown depth, before the day's order is added."""

    probabilities: Floats  # [state, inventory carried over]
    expected_revenue: Floats  # [state]


class BaseProblem(NamedTuple):
    """The demand, and shelfcast's policy without markdowns, with a series for each state."""

    demand: ExactDemandDistribution
    policy: OrderingPolicy


class Decisions(NamedTuple):
    """The action of a policy in each state."""

    depth_indices: Ints  # [state]: an index into the case's `depths`
    order_units: Ints  # [state]


@dataclass(frozen=True)
class MarkdownCase:
    """The ordering and markdown problem of one series, as a Markov decision process.

    A state is the units on hand after the day's delivery, by age and oldest first.
    """

    mean_demand: float
    shelf_life: int
    lifo_fraction: float
    markdown_lift: float  # The added demand for each unit of depth, relative to `mean_demand`.
    max_order: int = 14  # The maximum order quantity.
    lifo_switch_rate: float = 1  # The fraction of LIFO demand that turns FIFO, per unit of depth.
    is_markdown_required: bool = False  # If True, the last day has the deepest markdown.

    @property
    def depths(self) -> tuple[float, ...]:
        """The allowed markdown depths, as fractions of the price."""
        return MARKDOWN_DEPTHS[-1:] if self.is_markdown_required else MARKDOWN_DEPTHS

    @cached_property
    def states(self) -> Ints:
        """The [state, age] units of every state."""
        return np.indices([self.max_order + 1] * self.shelf_life).reshape(self.shelf_life, -1).T

    @cached_property
    def transitions(self) -> list[MarkdownTransition]:
        """The transition under each of `depths`."""
        return [self._build_transition(depth) for depth in self.depths]

    @cached_property
    def base_problem(self) -> BaseProblem:
        """The same problem without markdowns."""
        case = InventoryCase(
            np.full(7, self.mean_demand),
            compute_poisson_pmf,
            self.shelf_life,
            self.max_order,
            lifo_fraction=self.lifo_fraction,
        )
        series_indices = np.zeros(len(self.states), int)
        return BaseProblem(
            case.weekly_demand, case.build_policy().select_independent_series(series_indices)
        )

    def compute_policy_decisions(self, with_markdowns: bool) -> Decisions:
        """Return shelfcast's markdown and order in each state."""
        demand, policy = self.base_problem
        state_count = len(self.states)
        if with_markdowns:
            policy = replace(policy, markdown_policy=self._build_markdown_policy())
        state_indices, batch_indices = self.states.nonzero()
        expiry_periods = SIMULATION_START_PERIOD + batch_indices
        batches = InventoryBatches(
            series_index=state_indices,
            units=self.states[state_indices, batch_indices],
            arrival_period=expiry_periods + 1 - self.shelf_life,
            expiry_period=expiry_periods,
        )
        inventory = InventoryState(state_count, batches)
        demand_rows = np.zeros(state_count, int)
        sample_paths = SamplePaths(
            SIMULATION_START_PERIOD, demand, demand_rows, cycle_length=7, thread_count=1
        )
        order_units = policy.place_orders(inventory, sample_paths)[0].batches.units
        depths = np.zeros(state_count)
        if with_markdowns:
            depths = policy.optimize_markdowns(inventory, sample_paths).depth
        return Decisions(
            np.searchsorted(self.depths, depths), order_units.astype(int).clip(max=self.max_order)
        )

    def compute_daily_loss(self, decisions: Decisions | None = None) -> float:
        """Return a day's margin on all demand, less its average profit under `decisions`.

        Without `decisions`, the policy is optimal.
        """
        probabilities = np.array([transition.probabilities for transition in self.transitions])
        revenue = np.array([transition.expected_revenue for transition in self.transitions])
        purchase_cost = UNIT_COST * np.arange(self.max_order + 1)
        state_indices = np.arange(len(self.states))
        values = np.zeros(len(self.states))
        while True:
            # These two arrays are [depth, state, order quantity].
            future_values = probabilities @ values.reshape(-1, self.max_order + 1)
            action_values = revenue[..., None] + future_values - purchase_cost
            if decisions is None:
                updated_values = action_values.max((0, 2))
            else:
                updated_values = action_values[
                    decisions.depth_indices, state_indices, decisions.order_units
                ]
            daily_profit = updated_values - values
            if np.ptp(daily_profit) < CONVERGENCE_TOLERANCE:
                return float((PRICE - UNIT_COST) * self.mean_demand - daily_profit.mean())
            values += DAMPING_FACTOR * (daily_profit - daily_profit[0])

    def _build_markdown_policy(self) -> MarkdownPolicy | None:
        state_count = len(self.states)
        product_row = pl.DataFrame(
            {
                "markdowns": [[depth for depth in self.depths if depth]],
                "markdown_days": 1,
                "full_price_days": self.shelf_life - 1 if self.is_markdown_required else None,
            }
        )
        return MarkdownPolicy.from_products(
            product_row[[0] * state_count],
            self.base_problem.policy.item_parameters,
            np.ones(state_count, bool),
            self.lifo_fraction,
            self.lifo_switch_rate,
            self.markdown_lift,
        )

    def _build_transition(self, depth: float) -> MarkdownTransition:
        """Serve the LIFO demand, the FIFO demand, and then the markdown-induced demand."""
        on_hand, newest_first = self.states, self.states[:, ::-1]
        quantity_count = self.max_order + 1
        carried_shape = [quantity_count] * (self.shelf_life - 1)
        retained_lifo_share = np.where(on_hand[:, 0] > 0, 1 - self.lifo_switch_rate * depth, 1)
        lifo_mean = retained_lifo_share[:, None] * self.lifo_fraction * self.mean_demand
        lifo_pmf = stats.poisson.pmf(DEMAND_SUPPORT, lifo_mean)
        fifo_pmf = stats.poisson.pmf(DEMAND_SUPPORT, self.mean_demand - lifo_mean)
        # The expected waste for each number of last-day units that regular demand leaves.
        induced_pmf = compute_poisson_pmf(self.markdown_lift * depth * self.mean_demand)
        expected_waste = (np.arange(quantity_count)[:, None] - DEMAND_SUPPORT).clip(0) @ induced_pmf

        probabilities = np.zeros((len(on_hand), np.prod(carried_shape)))
        expected_revenue = np.zeros(len(on_hand))
        lifo_demands = range(DEMAND_LIMIT if self.lifo_fraction else 1)
        for lifo_demand, fifo_demand in product(lifo_demands, range(DEMAND_LIMIT)):
            probability = lifo_pmf[:, lifo_demand] * fifo_pmf[:, fifo_demand]
            remaining = (newest_first.cumsum(1) - lifo_demand).clip(0, newest_first)[:, ::-1]
            remaining = (remaining.cumsum(1) - fifo_demand).clip(0, remaining)
            carried_indices = np.ravel_multi_index(tuple(remaining[:, 1:].T), carried_shape)
            probabilities[np.arange(len(on_hand)), carried_indices] += probability
            full_price_units = (on_hand - remaining)[:, 1:].sum(1)
            last_day_units = on_hand[:, 0] - expected_waste[remaining[:, 0]]
            expected_revenue += (
                probability * PRICE * (full_price_units + (1 - depth) * last_day_units)
            )
        return MarkdownTransition(probabilities, expected_revenue)


def build_cases() -> list[MarkdownCase]:
    """Return each combination of a mean and shelf life, a LIFO fraction and a markdown lift."""
    means_and_shelf_lives = ((1.5, 3), (4, 2), (4, 3))
    return [
        MarkdownCase(mean_demand, shelf_life, lifo_fraction, markdown_lift)
        for (mean_demand, shelf_life), lifo_fraction, markdown_lift in product(
            means_and_shelf_lives, (0, 0.5), (1, 3)
        )
    ]


def main() -> None:
    """Print the daily losses and the optimality gap of each case."""
    print("mean life pick lift  optimum shelfcast    gap  without cuts")
    optimality_gaps, no_markdown_gaps = [], []
    for case in build_cases():
        optimal_loss = case.compute_daily_loss()
        policy_loss = case.compute_daily_loss(case.compute_policy_decisions(with_markdowns=True))
        no_markdown_loss = case.compute_daily_loss(
            case.compute_policy_decisions(with_markdowns=False)
        )
        optimality_gaps.append(policy_loss / optimal_loss - 1)
        no_markdown_gaps.append(policy_loss / no_markdown_loss - 1)
        print(
            f"{case.mean_demand:4} {case.shelf_life:4} {case.lifo_fraction:4} "
            f"{case.markdown_lift:4} {optimal_loss:8.3f} {policy_loss:9.3f} "
            f"{optimality_gaps[-1]:6.1%} {no_markdown_loss:13.3f}",
            flush=True,
        )
    print(
        f"Mean gap {np.mean(optimality_gaps):.2%}, worst {max(optimality_gaps):.2%}. "
        f"Against no cuts, at worst {max(no_markdown_gaps):+.2%}."
    )


if __name__ == "__main__":
    main()
