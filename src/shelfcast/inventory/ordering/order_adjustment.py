"""Changes to optimized orders: fixed quantities, and allocation of a total by a shadow price."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON
from shelfcast.inventory.ordering.perishable_newsvendor import (
    DISPLAY_SHORTFALL_PENALTY,
    LIMIT_KITCHEN,
)

# Returns the decisions for an array of order lines.
type OrderOptimizer = Callable[[np.ndarray], np.ndarray]

# The iterations of the search for a shadow price, each of which halves its interval.
SHADOW_PRICE_BISECTION_STEPS = 24
# The bound on the shadow price allows for this many periods of holding cost.
SHADOW_PRICE_HOLDING_PERIODS = 30


@dataclass(frozen=True)
class AdjustableOrders:
    """Order lines and their current decisions, which the methods modify in place."""

    lines: np.ndarray  # [line], of `ORDER_LINE_DTYPE`.
    decisions: np.ndarray  # [line], of `ORDER_DECISION_DTYPE`.
    optimize_lines: OrderOptimizer

    @property
    def fixed_units(self) -> Floats:
        """[line]: the ordered units if the line is fixed, and otherwise 0."""
        return np.where(np.isnan(self.lines["fixed_units"]), 0.0, self.decisions["units"])

    def set_fixed_units(
        self, line_mask: Bools, units: Floats | float, limit_code: Ints | int
    ) -> None:
        """Fix the lines in `line_mask` at `units`, evaluate them again, and set `limit_code`.

        `units` and `limit_code` are scalars, or have one element for each selected line.
        """
        if line_mask.any():
            self.lines["fixed_units"][line_mask] = units
            self.decisions[line_mask] = self.optimize_lines(self.lines[line_mask])
            self.decisions["limit_code"][line_mask] = limit_code

    def apply_decisions(self, decisions: np.ndarray, limit_code: int) -> None:
        """Adopt those of `decisions` [line] that change the units, and give them `limit_code`.

        A line that the kitchen's capacity has limited keeps that code.
        """
        is_changed = np.abs(decisions["units"] - self.decisions["units"]) > QUANTITY_EPSILON
        was_limited_by_kitchen = self.decisions["limit_code"][is_changed] == LIMIT_KITCHEN
        self.decisions[is_changed] = decisions[is_changed]
        self.decisions["limit_code"][is_changed] = np.where(
            was_limited_by_kitchen, LIMIT_KITCHEN, limit_code
        )

    def allocate_units(
        self, pool_index: Ints, target_units: Floats, pool_mask: Bools, *, can_increase: bool
    ) -> np.ndarray:
        """Return the best decisions [line] whose sum in each pool is at most `target_units`.

        `pool_index` is [line], and `target_units` and `pool_mask` are [pool]. Fixed lines, and
        pools outside `pool_mask`, keep their decisions. This is a Lagrangian relaxation: each
        pool's shadow price is bisected until its sum is as near the target as fits. The price
        may be negative, which adds units, only if `can_increase`.
        """
        decisions = self.decisions.copy()
        is_adjustable = pool_mask[pool_index] & np.isnan(self.lines["fixed_units"])
        if not is_adjustable.any():
            return decisions
        pool_count = len(target_units)
        other_units = np.where(is_adjustable, 0.0, decisions["units"])
        target_units = target_units - np.bincount(pool_index, other_units, pool_count)
        lines, pool_index = self.lines[is_adjustable], pool_index[is_adjustable]

        def optimize_units(shadow_prices: Floats) -> Floats:
            lines["shadow_price"] = shadow_prices[pool_index]
            return self.optimize_lines(lines)["units"]

        max_price = _compute_max_shadow_price(lines)
        low = np.full(pool_count, -max_price if can_increase else 0.0)
        high = np.full(pool_count, max_price)
        for _ in range(SHADOW_PRICE_BISECTION_STEPS):
            middle = (low + high) / 2
            pool_units = np.bincount(pool_index, optimize_units(middle), pool_count)
            is_over_target = pool_units > target_units + QUANTITY_EPSILON
            low = np.where(is_over_target, middle, low)
            high = np.where(is_over_target, high, middle)

        # The units between the two final prices are equally valuable, so any of them may fill
        # the slack.
        units, max_units = optimize_units(high), optimize_units(low)
        slack = target_units - np.bincount(pool_index, units, pool_count)
        for line in np.flatnonzero(max_units > units):
            pool, case_size = pool_index[line], lines["case_size"][line]
            fitting_units = np.floor(slack[pool] / case_size + QUANTITY_EPSILON) * case_size
            added_units = min(max_units[line] - units[line], fitting_units)
            if added_units > 0 and units[line] + added_units >= lines["min_order"][line]:
                units[line] += added_units
                slack[pool] -= added_units
        lines["fixed_units"] = units
        decisions[is_adjustable] = self.optimize_lines(lines)
        return decisions


def _compute_max_shadow_price(lines: np.ndarray) -> float:
    """Return a price that exceeds the value of any unit of `lines`, even one for the display."""
    holding_cost = SHADOW_PRICE_HOLDING_PERIODS * lines["holding_cost"]
    unit_values = lines["margin"] + lines["waste_cost"] + holding_cost + 1
    return 2 * DISPLAY_SHORTFALL_PENALTY * unit_values.max()
