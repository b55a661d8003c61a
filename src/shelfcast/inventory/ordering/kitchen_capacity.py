"""The capacities and batch sizes of kitchens, and the adjustment of orders to fit them.

A kitchen that is over capacity charges a shadow price on each unit, which rises until the orders
fit, so the units that remain are the most profitable. A negative price allocates the remainder of
a batch to the lines where it costs least.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON
from shelfcast.inventory.ordering.order_adjustment import AdjustableOrders
from shelfcast.inventory.ordering.perishable_newsvendor import (
    LIMIT_BATCH_SIZE,
    LIMIT_EXPLORATION,
    LIMIT_KITCHEN,
)
from shelfcast.panel.periods import Periods

# Later deliveries from the same cook period reserve at most this multiple of their mean demand.
MAX_RESERVED_DEMAND_MULTIPLE = 1.25


class KitchenLimitKey(NamedTuple):
    """The scope of a capacity or a batch size. None stands for all recipes, or for any period."""

    kitchen: str
    recipe: str | None
    cook_period: int | None


class ProductionDemand(NamedTuple):
    """The demand that each order line puts on its kitchen. Each field is [line]."""

    cook_period: Ints
    expected_demand: Floats  # The mean demand that the line covers.
    later_demand: Floats  # The mean demand of later deliveries with the same cook period.


class CommittedOrders(NamedTuple):
    """Earlier orders, which already use capacity. Each field is [order]."""

    series_index: Ints
    cook_period: Ints
    units: Floats


class CapacityPools(NamedTuple):
    """Groups of production runs that share a capacity."""

    pool_index: Ints  # [run]
    available_units: Floats  # [pool]: the capacity left for the current lines.


@dataclass(frozen=True)
class ProductionRuns:
    """The runs of a set of order lines. A run is one recipe, in one kitchen, in one period."""

    batch_size: Floats  # [run]; 0 if any quantity can be cooked.
    committed_units: Floats  # [run]: the units of earlier orders.
    run_index: Ints  # [line]

    def sum_by_run(self, values: Floats) -> Floats:
        """Return [run]: the sums of `values` [line]."""
        return np.bincount(self.run_index, values, len(self.batch_size)).astype(float)

    def compute_additional_load(self, units: Floats) -> Floats:
        """Return [run]: the units to cook beyond `committed_units` for orders of `units` [line].

        A run's total is rounded up to full batches.
        """
        total_units = self.committed_units + self.sum_by_run(units)
        batch_count = np.ceil(
            total_units / self.batch_size.clip(QUANTITY_EPSILON) - QUANTITY_EPSILON
        )
        cooked_units = np.where(self.batch_size > 0, batch_count * self.batch_size, total_units)
        return cooked_units - self.committed_units


@dataclass(frozen=True)
class KitchenConstraints:
    """The limits of all kitchens, in units, and the kitchen and recipe of each series."""

    kitchen_recipes: list[tuple[str, str]]  # The distinct pairs of kitchen and recipe.
    kitchen_recipe_index: Ints  # [series]
    capacities: dict[KitchenLimitKey, float] = field(default_factory=dict)
    batch_sizes: dict[KitchenLimitKey, float] = field(default_factory=dict)

    @classmethod
    def from_table(
        cls, kitchens: pl.DataFrame, series_recipes: pl.DataFrame, periods: Periods
    ) -> KitchenConstraints:
        """Return the limits in the table `kitchens`, with its dates converted by `periods`.

        `series_recipes` has the kitchen and the recipe of each series.
        """
        kitchen_recipes = series_recipes.unique(maintain_order=True).rows()
        index_by_pair = {pair: index for index, pair in enumerate(kitchen_recipes)}
        kitchen_recipe_index = np.array([index_by_pair[pair] for pair in series_recipes.rows()])
        capacities, batch_sizes = {}, {}
        for row in kitchens.iter_rows(named=True):
            cook_period = None if row["date"] is None else int(periods.to_index(row["date"]))
            key = KitchenLimitKey(row["kitchen"], row["recipe"], cook_period)
            if row["capacity"] is not None:
                capacities[key] = row["capacity"]
            if row["batch_size"] is not None:
                batch_sizes[key] = row["batch_size"]
        return cls(kitchen_recipes, kitchen_recipe_index, capacities, batch_sizes)

    def select_series(self, series_indices: Ints) -> KitchenConstraints:
        """Return the constraints of `series_indices`."""
        return replace(self, kitchen_recipe_index=self.kitchen_recipe_index[series_indices])

    def get_capacity(self, kitchen: str, recipe: str | None, cook_period: int | None) -> float:
        """Return the capacity of `kitchen` for `recipe` in `cook_period`, or infinity.

        If `recipe` is None, the capacity is for all recipes together.
        """
        default_capacity = self.capacities.get(KitchenLimitKey(kitchen, recipe, None), np.inf)
        return self.capacities.get(KitchenLimitKey(kitchen, recipe, cook_period), default_capacity)

    def get_batch_size(self, kitchen: str, recipe: str | None, cook_period: int | None) -> float:
        """Return the most specific batch size of `kitchen` for `recipe` in `cook_period`, or 0."""
        for key_recipe in (recipe, None):
            for key_period in (cook_period, None):
                key = KitchenLimitKey(kitchen, key_recipe, key_period)
                if key in self.batch_sizes:
                    return self.batch_sizes[key]
        return 0.0

    def adjust_orders(
        self, orders: AdjustableOrders, demand: ProductionDemand, committed: CommittedOrders
    ) -> None:
        """Modify `orders` to fit the recipes' and kitchens' capacities, and then the batch sizes.

        The capacity is reduced by the `committed` orders, and by a reserve for the later
        deliveries in `demand`.
        """
        run_keys, runs = self._build_production_runs(orders, demand, committed)
        kitchen_keys = [key._replace(recipe=None) for key in run_keys]
        recipe_pools = self._build_capacity_pools(run_keys, runs, demand)
        kitchen_pools = self._build_capacity_pools(kitchen_keys, runs, demand)
        _reduce_to_capacity(orders, runs, recipe_pools)
        _reduce_to_capacity(orders, runs, kitchen_pools)
        _round_to_batches(orders, runs, recipe_pools, kitchen_pools)

    def _build_production_runs(
        self, orders: AdjustableOrders, demand: ProductionDemand, committed: CommittedOrders
    ) -> tuple[list[KitchenLimitKey], ProductionRuns]:
        """Return the runs in the cook periods of `demand`, and the key of each."""
        is_concurrent = np.isin(committed.cook_period, demand.cook_period)
        series_indices = np.r_[orders.lines["series_index"], committed.series_index[is_concurrent]]
        cook_periods = np.r_[demand.cook_period, committed.cook_period[is_concurrent]]
        pair_count, line_count = len(self.kitchen_recipes), len(orders.lines)
        run_codes, run_index = np.unique(
            cook_periods * pair_count + self.kitchen_recipe_index[series_indices],
            return_inverse=True,
        )
        run_keys = []
        for run_code in run_codes.tolist():
            cook_period, pair_index = divmod(run_code, pair_count)
            kitchen, recipe = self.kitchen_recipes[pair_index]
            run_keys.append(KitchenLimitKey(kitchen, recipe, cook_period))
        committed_units = np.bincount(
            run_index[line_count:], committed.units[is_concurrent], len(run_keys)
        )
        batch_size = np.array([self.get_batch_size(*key) for key in run_keys])
        runs = ProductionRuns(batch_size, committed_units.astype(float), run_index[:line_count])
        return run_keys, runs

    def _build_capacity_pools(
        self, keys: list[KitchenLimitKey], runs: ProductionRuns, demand: ProductionDemand
    ) -> CapacityPools:
        """Return a pool for each distinct one of `keys` [run].

        The free capacity is divided between current and later deliveries by their `demand`.
        """
        index_by_key = {key: index for index, key in enumerate(dict.fromkeys(keys))}
        pool_index = np.array([index_by_key[key] for key in keys], int)
        free_units = np.array([self.get_capacity(*key) for key in index_by_key], float)
        free_units -= np.bincount(pool_index, runs.committed_units)
        pool_by_line, pool_count = pool_index[runs.run_index], len(index_by_key)
        current_demand = np.bincount(pool_by_line, demand.expected_demand, pool_count)
        current_demand = current_demand + QUANTITY_EPSILON
        later_demand = np.bincount(pool_by_line, demand.later_demand, pool_count)
        available_units = np.maximum(
            free_units * (current_demand / (current_demand + later_demand)),
            free_units - MAX_RESERVED_DEMAND_MULTIPLE * later_demand,
        )
        return CapacityPools(pool_index, available_units.clip(0))


def _reduce_to_capacity(
    orders: AdjustableOrders, runs: ProductionRuns, pools: CapacityPools
) -> None:
    """Reduce `orders` to fit `pools`, counting in full any batch that fixed lines require.

    Exploration orders are cancelled in a pool that the fixed lines alone exceed.
    """
    lines, decisions = orders.lines, orders.decisions
    pool_by_line = pools.pool_index[runs.run_index]
    max_load = pools.available_units + QUANTITY_EPSILON
    fixed_load = runs.compute_additional_load(orders.fixed_units)
    is_overbooked = np.bincount(pools.pool_index, fixed_load) > max_load
    is_cancelled = is_overbooked[pool_by_line] & (decisions["limit_code"] == LIMIT_EXPLORATION)
    orders.set_fixed_units(is_cancelled, 0, LIMIT_KITCHEN)

    fixed_load = runs.compute_additional_load(orders.fixed_units)
    # The first pass assumes that the current orders fill the required batches. Its reduction may
    # leave those emptier, so the second assumes that only the fixed lines do.
    for filling_units in (decisions["units"].copy(), orders.fixed_units):
        load = np.maximum(fixed_load, runs.sum_by_run(decisions["units"]))
        is_over_capacity = np.bincount(pools.pool_index, load) > max_load
        if not is_over_capacity.any():
            return
        batch_surplus = (fixed_load - runs.sum_by_run(filling_units)).clip(0)
        target_units = pools.available_units - np.bincount(pools.pool_index, batch_surplus)
        reduced_decisions = orders.allocate_units(
            pool_by_line, target_units, is_over_capacity, can_increase=False
        )
        orders.apply_decisions(reduced_decisions, LIMIT_KITCHEN)
        lines["max_units"] = np.where(
            is_over_capacity[pool_by_line], decisions["units"], lines["max_units"]
        )


def _round_to_batches(
    orders: AdjustableOrders,
    runs: ProductionRuns,
    recipe_pools: CapacityPools,
    kitchen_pools: CapacityPools,
) -> None:
    """Round each run to full batches: up if that costs less and fits the pools, otherwise down."""
    ordered_units = runs.sum_by_run(orders.decisions["units"])
    full_load = runs.compute_additional_load(orders.decisions["units"])
    has_partial_batch = full_load - ordered_units > QUANTITY_EPSILON
    has_partial_batch &= ordered_units > QUANTITY_EPSILON
    if not has_partial_batch.any():
        return
    fixed_load = runs.compute_additional_load(orders.fixed_units)
    is_last_batch_required = full_load - fixed_load < QUANTITY_EPSILON
    rounded_down = orders.allocate_units(
        runs.run_index,
        full_load - runs.batch_size,
        has_partial_batch & ~is_last_batch_required,
        can_increase=False,
    )
    relaxed_lines = orders.lines.copy()
    relaxed_lines["max_units"] = np.inf
    relaxed_lines["max_surplus"] = runs.batch_size[runs.run_index]
    rounded_up = replace(orders, lines=relaxed_lines).allocate_units(
        runs.run_index, full_load, has_partial_batch, can_increase=True
    )
    gain = runs.sum_by_run(rounded_down["cost"] - rounded_up["cost"])

    # Round all runs down, and then up in order of gain while the capacity lasts.
    orders.apply_decisions(rounded_down, LIMIT_BATCH_SIZE)
    load = runs.compute_additional_load(orders.decisions["units"])
    extra_load = runs.compute_additional_load(rounded_up["units"]) - load
    recipe_slack = recipe_pools.available_units - load
    kitchen_slack = kitchen_pools.available_units - np.bincount(kitchen_pools.pool_index, load)
    for run in np.argsort(-gain, kind="stable"):
        kitchen = kitchen_pools.pool_index[run]
        slack = max(min(recipe_slack[run], kitchen_slack[kitchen]), 0)
        if has_partial_batch[run] and gain[run] > 0 and extra_load[run] <= slack + QUANTITY_EPSILON:
            kitchen_slack[kitchen] -= extra_load[run]
            decisions = np.where(runs.run_index == run, rounded_up, orders.decisions)
            orders.apply_decisions(decisions, LIMIT_BATCH_SIZE)
