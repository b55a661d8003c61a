"""Selection of the out-of-stock series that get a small order to test whether they still sell.

An exploration order observes demand for L further periods, and costs c if it does not sell. If
demand resumes at a rate h, and each period without stock then loses g, a gap of τ periods between
such orders costs (c + h g τ² ÷ 2) ÷ (τ + L) per period. The minimum is where
h τ × g (τ + 2 L) = 2 c, and h τ is the probability that demand has resumed.
"""

import numpy as np

from shelfcast.arrays import Bools, Floats
from shelfcast.inventory.estimation.filter_updates import DEMAND_RESUME_PROBABILITY
from shelfcast.inventory.estimation.opening_inventory import OpeningInventory
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.panel.panel import Panel

# After this many periods in stock without a sale, the probability that demand ever resumes is one
# half. The hyperbolic decay is that of a beta-distributed rate.
RESUME_DECAY_PERIODS = 14
# The fraction of the margin on a series' demand that remains after waste and lost sales.
REALIZED_MARGIN_FRACTION = 0.7


def select_exploration_orders(
    opening: OpeningInventory, policy: OrderingPolicy, panel: Panel
) -> Bools:
    """Return a mask [series] of the series that get an exploration order.

    Each has appeared in a plan, is about to be on sale, and has been out of stock for so long that
    the expected gain exceeds the cost.
    """
    states, items = opening.posterior.final_states, policy.item_parameters
    is_planned = np.zeros(panel.series_count, bool)
    is_planned[opening.delivery_lines.drop_nulls("planned_units")["series"]] = True
    survival_probability = 1 / (1 + states["zero_sales_periods"] / RESUME_DECAY_PERIODS)

    def compute_resume_probability(periods: int | np.ndarray) -> Floats:
        still_paused = states["pause_probability"] * (1 - DEMAND_RESUME_PROBABILITY) ** periods
        return survival_probability * (1 - still_paused)

    observed_periods = items.shelf_life.clip(max=RESUME_DECAY_PERIODS) - 1
    order_units = np.maximum(items.case_size, items.min_order)
    sellable_units = np.minimum(states["demand_level"] * items.shelf_life, order_units)
    expected_waste = order_units - compute_resume_probability(observed_periods) * sellable_units
    cost = expected_waste * items.waste_cost
    gain = (
        compute_resume_probability(0)
        * REALIZED_MARGIN_FRACTION
        * states["demand_level"]
        * (items.price - items.cost)
        * (states["stockout_periods"] + 2 * observed_periods)
    )
    stop_period = panel.today_index + policy.delivery_schedule.max_lead_time + 2
    is_available = ~panel.is_unavailable[panel.today_index : stop_period].any(0)
    return is_planned & (gain > 2 * cost) & (states["stockout_periods"] > 0) & is_available
