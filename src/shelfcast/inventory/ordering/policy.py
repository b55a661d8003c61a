"""The ordering policy. Plans, replays and schedules all order through `place_orders`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints, accumulate_any
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON
from shelfcast.inventory.delivery_schedule import MAX_DELIVERY_GAP_PERIODS, DeliverySchedule
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.item_parameters import UNLIMITED_PERIODS, ItemParameters
from shelfcast.inventory.ordering.kitchen_capacity import (
    CommittedOrders,
    KitchenConstraints,
    ProductionDemand,
)
from shelfcast.inventory.ordering.markdown_policy import (
    MarkdownDecisions,
    MarkdownLineTerms,
    MarkdownPolicy,
)
from shelfcast.inventory.ordering.order_adjustment import AdjustableOrders
from shelfcast.inventory.ordering.overrides import PlannerOverrides
from shelfcast.inventory.ordering.perishable_newsvendor import (
    LIMIT_EXPLORATION,
    LIMIT_NONE,
    LIMIT_SHELF_CAPACITY,
    MAX_SHELF_LIFE_PERIODS,
    NON_PERISHABLE_EXTRA_PERIODS,
    ORDER_DECISION_DTYPE,
    ORDER_LINE_DTYPE,
)
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.inventory.substitution import SubstitutionGroups
from shelfcast.panel.panel import Panel

# The default weights of holding and waste costs after the next delivery: when all demand is FIFO,
# and when some is LIFO.
FIFO_LEFTOVER_COST_DISCOUNT = 0.7
MIXED_LEFTOVER_COST_DISCOUNT = 0.6
# Demand is forecast at most this far past the next delivery. Its last cycle then repeats.
MAX_PERIODS_PAST_NEXT_DELIVERY = 14
# An item is not ordered if its on-sale probability is below this in every covered period.
MIN_ON_SALE_PROBABILITY = 0.25
# A series gets an exploration order only if its expected carryover is below this many units.
MAX_EXPLORATION_CARRYOVER = 0.5
# Capacity is reserved for at most this many later deliveries with the same cook period.
MAX_DELIVERIES_PER_COOK_PERIOD = 7
# The fields that an order line copies from `ItemParameters`.
ITEM_PARAMETER_LINE_FIELDS = (
    "waste_cost",
    "holding_cost",
    "case_size",
    "min_order",
    "min_display",
    "shelf_capacity",
)


class DueOrders(NamedTuple):
    """One round of the orders that are due, with at most one line for each series."""

    batches: InventoryBatches  # With 0 units.
    next_delivery_period: Ints  # [line]


class OrderRound(NamedTuple):
    """One round of placed orders. Arrays are [line], and times are periods of the panel."""

    planning_period: int
    batches: InventoryBatches
    last_covered_period: Ints
    decisions: np.ndarray  # Of `ORDER_DECISION_DTYPE`.
    suggested_units: Floats  # Before overrides and kitchen constraints.
    expected_demand: Floats  # Over the covered periods.
    is_unavailable: Bools  # The item is not on sale in the covered periods.


class ExplorationOrders(NamedTuple):
    """Out-of-stock series that get the smallest order, to reveal whether they still sell."""

    planning_period: int
    series_mask: Bools


@dataclass(frozen=True)
class OrderingPolicy:
    """The parameters and constraints from which orders and markdowns are optimized."""

    item_parameters: ItemParameters
    delivery_schedule: DeliverySchedule
    lifo_fraction: float
    leftover_cost_discount: Floats  # [series]; see `perishable_newsvendor`.
    shortage_multiplier: float = 1.0  # The weight of lost margin, which a fill rate target sets.
    prices: Floats | None = None  # [period, series or 1], if prices vary by date.
    last_menu_period: Ints | None = None  # [series]: it is never on the menu after this period.
    kitchen_constraints: KitchenConstraints | None = None
    overrides: PlannerOverrides | None = None
    exploration_orders: ExplorationOrders | None = None
    markdown_policy: MarkdownPolicy | None = None
    substitution_groups: SubstitutionGroups | None = None
    # [series]: the fraction of a lost sale's margin that substitution does not recover.
    lost_margin_fraction: Floats | None = None
    # [series]: the substitution demand that it receives per unit of primary demand.
    substitution_inflow_rate: Floats | None = None

    def select_independent_series(self, series_indices: Ints) -> Self:
        """Return the policy of `series_indices`, which may repeat, in a typical week.

        It has no dated prices, menu, kitchen constraints, overrides, markdowns or groups.
        """

        def select_values(values: Floats | None) -> Floats | None:
            return None if values is None else values[series_indices]

        return type(self)(
            self.item_parameters.select_series(series_indices),
            self.delivery_schedule.select_series(series_indices),
            self.lifo_fraction,
            self.leftover_cost_discount[series_indices],
            self.shortage_multiplier,
            lost_margin_fraction=select_values(self.lost_margin_fraction),
            substitution_inflow_rate=select_values(self.substitution_inflow_rate),
        )

    def select_series(self, series_indices: Ints) -> Self:
        """Return the policy of `series_indices`, which are the sorted series of some stores.

        Prices and the menu are dropped, so call `with_prices_and_menu` on the result.
        """
        kitchens, groups = self.kitchen_constraints, self.substitution_groups
        overrides, markdown_policy = self.overrides, self.markdown_policy
        return replace(
            self.select_independent_series(series_indices),
            delivery_schedule=self.delivery_schedule.select_series_and_calendars(series_indices),
            kitchen_constraints=kitchens and kitchens.select_series(series_indices),
            overrides=overrides and overrides.select_series(series_indices),
            markdown_policy=markdown_policy and markdown_policy.select_series(series_indices),
            substitution_groups=groups and groups.select_series(series_indices),
        )

    def with_prices_and_menu(self, panel: Panel) -> Self:
        """Return the policy with the dated prices and the menu of `panel`, which has its series.

        A series that is unavailable for more than the last cycle of `panel` has left the menu.
        """
        trailing_unavailable_periods = (~accumulate_any(~panel.is_unavailable[::-1])).sum(0)
        last_menu_period = panel.period_count + np.where(
            trailing_unavailable_periods > panel.periods.cycle_length,
            -1 - trailing_unavailable_periods,
            UNLIMITED_PERIODS,
        )
        prices = panel.known_covariates.get("price")
        return replace(self, prices=prices, last_menu_period=last_menu_period)

    def compute_expiry_period(self, series_indices: Ints, arrival_period: Ints) -> Ints:
        """Return the last selling period of batches of `series_indices` with `arrival_period`."""
        cook_period = self.get_cook_period(series_indices, arrival_period)
        shelf_life = self.item_parameters.shelf_life[series_indices]
        life_after_cook = self.item_parameters.life_after_cook[series_indices]
        return np.minimum(arrival_period + shelf_life, cook_period + life_after_cook) - 1

    def get_cook_period(self, series_indices: Ints, arrival_period: Ints) -> Ints:
        """Return the cook period of batches of `series_indices` with `arrival_period`.

        An arrival outside the schedule has the cook lead time of the nearest period inside it.
        """
        schedule = self.delivery_schedule
        nearest_period = arrival_period.clip(0, len(schedule.cook_period) - 1)
        cook_period = schedule.cook_period[nearest_period, schedule.calendar_index[series_indices]]
        return cook_period + arrival_period - nearest_period

    def compute_margin(self, series_indices: Ints, first_period: Ints, last_period: Ints) -> Floats:
        """Return the unit margin of `series_indices` at their mean price in a range of periods.

        The range is from `first_period` to `last_period`, inclusive.
        """
        price = self.item_parameters.price[series_indices]
        if self.prices is not None:
            columns = series_indices % self.prices.shape[1]
            offsets = np.arange((last_period - first_period).max(initial=0) + 1)
            periods = (first_period[:, None] + offsets).clip(0, len(self.prices) - 1)
            is_in_range = offsets <= (last_period - first_period).clip(0)[:, None]
            price_sums = (self.prices[periods, columns[:, None]] * is_in_range).sum(1)
            mean_price = price_sums / is_in_range.sum(1)
            price = np.where(mean_price > 0, mean_price, price)
        return price - self.item_parameters.cost[series_indices]

    def iter_due_orders(
        self, planning_period: int, series_mask: Bools | None = None
    ) -> Iterator[DueOrders]:
        """Yield each round of the orders due in `planning_period`, for orderable series.

        `series_mask` [series] restricts the series further.
        """
        schedule, is_selected = self.delivery_schedule, self.item_parameters.is_orderable
        if series_mask is not None:
            is_selected = is_selected & series_mask
        for series_indices, arrival_period in schedule.iter_due_deliveries(planning_period):
            line_mask = is_selected[series_indices]
            series_indices, arrival_period = series_indices[line_mask], arrival_period[line_mask]
            if len(series_indices):
                yield self.build_due_orders(series_indices, arrival_period)

    def build_due_orders(self, series_indices: Ints, arrival_period: Ints) -> DueOrders:
        """Return the empty orders of `series_indices` that arrive in `arrival_period` [line]."""
        schedule = self.delivery_schedule
        expiry_period = self.compute_expiry_period(series_indices, arrival_period)
        units = np.zeros(len(series_indices))
        return DueOrders(
            InventoryBatches(series_indices, units, arrival_period, expiry_period),
            schedule.next_delivery_period[arrival_period, schedule.calendar_index[series_indices]],
        )

    def get_forecast_requirements(
        self, planning_period: int, series_mask: Bools | None = None
    ) -> tuple[Ints, int]:
        """Return the series that order in `planning_period`, and the horizon that they need.

        `series_mask` is as in `iter_due_orders`. The horizon is in periods, and is at least 1.
        """
        series_by_round, horizon = [np.zeros(0, int)], 1
        for batches, next_delivery_period in self.iter_due_orders(planning_period, series_mask):
            last_period = np.where(
                batches.expiry_period - batches.arrival_period >= MAX_SHELF_LIFE_PERIODS,
                next_delivery_period + NON_PERISHABLE_EXTRA_PERIODS,
                np.minimum(
                    batches.expiry_period, next_delivery_period + MAX_PERIODS_PAST_NEXT_DELIVERY
                ),
            )
            series_by_round.append(batches.series_index)
            horizon = max(horizon, int(last_period.max()) + 1 - planning_period)
        return np.unique(np.concatenate(series_by_round)), horizon

    def place_orders(
        self, inventory: InventoryState, sample_paths: SamplePaths, series_mask: Bools | None = None
    ) -> list[OrderRound]:
        """Optimize the orders that are due, add them to `inventory`, and return their rounds.

        The planning period is that of `sample_paths`. `series_mask` is as in `iter_due_orders`.
        """
        order_rounds = []
        for due_orders in self.iter_due_orders(sample_paths.planning_period, series_mask):
            order_round = self.optimize_order_round(inventory, sample_paths, *due_orders)
            inventory.add_batches(order_round.batches)
            order_rounds.append(order_round)
        return order_rounds

    def optimize_order_round(
        self,
        inventory: InventoryState,
        sample_paths: SamplePaths,
        batches: InventoryBatches,
        next_delivery_period: Ints,
    ) -> OrderRound:
        """Return the orders that fill the empty `batches`, without changing `inventory`.

        Each covers the demand of `sample_paths` until `next_delivery_period` [line]. Exploration
        orders, overrides and kitchen constraints are applied to the optimum, in that order.
        """
        planning_period, series_indices = sample_paths.planning_period, batches.series_index
        last_covered_period = np.minimum(next_delivery_period - 1, batches.expiry_period)
        last_covered_period = last_covered_period.clip(batches.arrival_period)
        first_day = batches.arrival_period - planning_period
        last_day = last_covered_period - planning_period
        expected_demand = sample_paths.sum_expected_demand(series_indices, first_day, last_day)
        is_unavailable = (
            sample_paths.compute_max_on_sale_probability(series_indices, first_day, last_day)
            < MIN_ON_SALE_PROBABILITY
        )
        lines = self._build_order_lines(
            planning_period, batches, next_delivery_period, last_covered_period
        )
        lines["fixed_units"][is_unavailable | (batches.expiry_period < batches.arrival_period)] = 0
        optimize_lines = partial(
            self._optimize_lines, inventory, self._add_substitution_demand(sample_paths)
        )
        decisions = optimize_lines(lines)

        orders = AdjustableOrders(lines, decisions, optimize_lines)
        self._apply_exploration_orders(orders, batches, planning_period)
        suggested_units = decisions["units"].copy()
        self._apply_overrides(orders, batches)
        if self.kitchen_constraints is not None:
            cook_period = self.get_cook_period(series_indices, batches.arrival_period)
            later_demand = self._sum_later_demand(
                sample_paths, series_indices, next_delivery_period, cook_period
            )
            self.kitchen_constraints.adjust_orders(
                orders,
                ProductionDemand(cook_period, expected_demand, later_demand),
                self._get_committed_orders(inventory),
            )

        limit_codes = decisions["limit_code"]
        limit_codes[(limit_codes == LIMIT_SHELF_CAPACITY) & is_unavailable] = LIMIT_NONE
        if self.substitution_inflow_rate is not None:
            # Like `expected_demand`, the reported lost sales count only primary demand.
            decisions["lost_sales"] /= 1 + self.substitution_inflow_rate[series_indices]
        return OrderRound(
            planning_period,
            batches._replace(units=decisions["units"].round(6)),
            last_covered_period,
            decisions,
            suggested_units,
            expected_demand,
            is_unavailable,
        )

    def find_markdown_candidates(self, inventory: InventoryState, planning_period: int) -> Ints:
        """Return the series of `inventory` that may be marked down in `planning_period`."""
        if self.markdown_policy is None:
            return np.zeros(0, int)
        return self.markdown_policy.find_eligible_series(
            inventory.get_batches(), planning_period, self._get_last_menu_periods()
        )

    def optimize_markdowns(
        self, inventory: InventoryState, sample_paths: SamplePaths
    ) -> MarkdownDecisions:
        """Return the markdowns of all series in the planning period of `sample_paths`.

        `inventory` must include that period's orders, and `sample_paths` must cover the series
        that `find_markdown_candidates` returns.
        """
        assert self.markdown_policy is not None
        planning_period = sample_paths.planning_period
        candidates = self.find_markdown_candidates(inventory, planning_period)
        next_delivery_period, delivery_gap = self._find_unordered_delivery(
            candidates, planning_period
        )
        batches = inventory.get_batches()
        last_expiry_period = np.full(inventory.series_count, planning_period)
        expiry_period = batches.expiry_period.clip(max=planning_period + MAX_SHELF_LIFE_PERIODS)
        np.maximum.at(last_expiry_period, batches.series_index, expiry_period)

        # Each candidate is an empty order line that lasts until its last batch expires.
        current_period = np.full(len(candidates), planning_period)
        empty_batches = InventoryBatches(
            candidates, np.zeros(len(candidates)), current_period, last_expiry_period[candidates]
        )
        lines = self._build_order_lines(
            planning_period, empty_batches, next_delivery_period, current_period
        )
        terms = self._build_markdown_terms(lines, planning_period, delivery_gap)
        decisions = self.markdown_policy.optimize_lines(
            lines, terms, inventory, self._add_substitution_demand(sample_paths), is_ordering=False
        )

        def scatter_values[T: np.ndarray](values: T) -> T:
            series_values = np.zeros_like(values, shape=inventory.series_count)
            series_values[candidates] = values
            return series_values  # type: ignore[return-value]

        first_day = np.zeros_like(candidates)
        mean_demand = sample_paths.sum_expected_demand(candidates, first_day, first_day)
        return MarkdownDecisions(
            depth=scatter_values(decisions["depth"]),
            max_expiry_period=scatter_values(decisions["max_expiry_period"]),
            expected_gain=scatter_values(decisions["expected_gain"]),
            is_required=scatter_values(decisions["is_required"]),
            full_price=scatter_values(terms.price),
            mean_demand=scatter_values(mean_demand),
        )

    def _build_order_lines(
        self,
        planning_period: int,
        batches: InventoryBatches,
        next_delivery_period: Ints,
        last_covered_period: Ints,
    ) -> np.ndarray:
        """Return a line of `ORDER_LINE_DTYPE` for each of `batches`, with no fixed quantity."""
        series_indices, expiry_period = batches.series_index, batches.expiry_period
        if self.last_menu_period is not None:  # Units are waste once the item leaves the menu.
            expiry_period = np.minimum(expiry_period, self.last_menu_period[series_indices])
        lines = np.zeros(len(series_indices), ORDER_LINE_DTYPE)
        lines["series_index"] = series_indices
        lines["arrival_day"] = batches.arrival_period - planning_period
        lines["next_arrival_day"] = next_delivery_period - planning_period
        lines["expiry_day"] = expiry_period.clip(batches.arrival_period) - planning_period
        lines["leftover_cost_discount"] = self.leftover_cost_discount[series_indices]
        margin = self.compute_margin(series_indices, batches.arrival_period, last_covered_period)
        lines["margin"] = self.shortage_multiplier * margin.clip(0)
        if self.lost_margin_fraction is not None:
            lines["margin"] *= self.lost_margin_fraction[series_indices]
        for name in ITEM_PARAMETER_LINE_FIELDS:
            lines[name] = getattr(self.item_parameters, name)[series_indices]
        lines["max_units"] = np.inf
        lines["fixed_units"] = np.nan
        return lines

    def _add_substitution_demand(self, sample_paths: SamplePaths) -> SamplePaths:
        if self.substitution_inflow_rate is None:
            return sample_paths
        return sample_paths.scale_demand(1 + self.substitution_inflow_rate)

    def _optimize_lines(
        self, inventory: InventoryState, sample_paths: SamplePaths, lines: np.ndarray
    ) -> np.ndarray:
        """Return the decisions for `lines`, which anticipate any markdowns that are allowed."""
        if self.markdown_policy is None:
            return sample_paths.optimize_orders(lines, inventory, self.lifo_fraction)
        decisions = np.zeros(len(lines), ORDER_DECISION_DTYPE)
        is_allowed = self.markdown_policy.is_allowed[lines["series_index"]]
        has_markdowns = is_allowed & (lines["fixed_units"] != 0)
        if not has_markdowns.all():
            decisions[~has_markdowns] = sample_paths.optimize_orders(
                lines[~has_markdowns], inventory, self.lifo_fraction
            )
        if has_markdowns.any():
            lines = lines[has_markdowns]
            delivery_gap = lines["next_arrival_day"] - lines["arrival_day"]
            terms = self._build_markdown_terms(lines, sample_paths.planning_period, delivery_gap)
            decisions[has_markdowns] = self.markdown_policy.optimize_lines(
                lines, terms, inventory, sample_paths, is_ordering=True
            )
        return decisions

    def _apply_exploration_orders(
        self, orders: AdjustableOrders, batches: InventoryBatches, planning_period: int
    ) -> None:
        """Fix the smallest allowed order on exploration series that would have no inventory."""
        exploration = self.exploration_orders
        if exploration is None or exploration.planning_period != planning_period:
            return
        lines, decisions = orders.lines, orders.decisions
        min_cases = np.ceil(lines["min_order"] / lines["case_size"] - QUANTITY_EPSILON).clip(1)
        min_units = min_cases * lines["case_size"]
        is_explored = (
            exploration.series_mask[batches.series_index]
            & (batches.expiry_period >= batches.arrival_period)
            & (decisions["units"] == 0)
            & (decisions["carryover_units"] < MAX_EXPLORATION_CARRYOVER)
            & (min_units <= lines["shelf_capacity"])
        )
        orders.set_fixed_units(is_explored, min_units[is_explored], LIMIT_EXPLORATION)

    def _apply_overrides(self, orders: AdjustableOrders, batches: InventoryBatches) -> None:
        if self.overrides is None:
            return
        series_indices, arrival_period = batches.series_index, batches.arrival_period
        units = self.overrides.get_order_units(series_indices, arrival_period)
        has_override = ~np.isnan(units)
        if has_override.any():
            limit_codes = self.overrides.get_limit_codes(series_indices, arrival_period)
            orders.set_fixed_units(has_override, units[has_override], limit_codes[has_override])

    def _get_committed_orders(self, inventory: InventoryState) -> CommittedOrders:
        batches = inventory.get_batches()
        cook_period = self.get_cook_period(batches.series_index, batches.arrival_period)
        return CommittedOrders(batches.series_index, cook_period, batches.units)

    def _sum_later_demand(
        self,
        sample_paths: SamplePaths,
        series_indices: Ints,
        next_delivery_period: Ints,
        cook_period: Ints,
    ) -> Floats:
        """Return [line]: the mean demand of the later deliveries that share `cook_period`."""
        schedule = self.delivery_schedule
        calendar_index = schedule.calendar_index[series_indices]
        last_period = len(schedule.next_delivery_period) - 1
        stop_period = next_delivery_period
        for _ in range(MAX_DELIVERIES_PER_COOK_PERIOD):
            is_cooked_together = self.get_cook_period(series_indices, stop_period) == cook_period
            stop_period = np.where(
                is_cooked_together & (stop_period < last_period),
                schedule.next_delivery_period[stop_period.clip(0, last_period), calendar_index],
                stop_period,
            )
        life_after_cook = self.item_parameters.life_after_cook[series_indices]
        stop_period = np.minimum(stop_period, cook_period + life_after_cook)
        return sample_paths.sum_expected_demand(
            series_indices,
            next_delivery_period - sample_paths.planning_period,
            stop_period - 1 - sample_paths.planning_period,
        )

    def _find_unordered_delivery(
        self, series_indices: Ints, planning_period: int
    ) -> tuple[Ints, Ints]:
        """Return the first arrival ordered after `planning_period`, and the gap to the next."""
        schedule = self.delivery_schedule
        calendar_index = schedule.calendar_index[series_indices]
        is_unordered = schedule.has_delivery & (schedule.order_period > planning_period)
        is_unordered = is_unordered[planning_period:, calendar_index]
        arrival_period = planning_period + np.where(
            is_unordered.any(0), is_unordered.argmax(0), MAX_DELIVERY_GAP_PERIODS
        )
        schedule_row = arrival_period.clip(max=len(schedule.next_delivery_period) - 1)
        next_arrival_period = schedule.next_delivery_period[schedule_row, calendar_index]
        return arrival_period, next_arrival_period - arrival_period

    def _build_markdown_terms(
        self, lines: np.ndarray, planning_period: int, delivery_gap: Ints
    ) -> MarkdownLineTerms:
        series_indices = lines["series_index"]
        arrival_period = planning_period + lines["arrival_day"]
        margin = self.compute_margin(series_indices, arrival_period, arrival_period)
        return MarkdownLineTerms(
            price=margin + self.item_parameters.cost[series_indices],
            delivery_gap=delivery_gap.clip(1),
            last_menu_day=self._get_last_menu_periods()[series_indices] - planning_period,
        )

    def _get_last_menu_periods(self) -> Ints:
        if self.last_menu_period is None:
            return np.full(len(self.leftover_cost_discount), UNLIMITED_PERIODS)
        return self.last_menu_period
