"""One simulated sales day in which customers substitute items and respond to markdowns."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.inventory.inventory_state import DailyFlows, InventoryState
from shelfcast.inventory.ordering.markdown_policy import MarkdownDecisions
from shelfcast.inventory.ordering.policy import OrderingPolicy

# The markdown depth with which the assumed response is described to the user.
EXAMPLE_MARKDOWN_DEPTH = 0.3


class SalesDayDemand(NamedTuple):
    """The customers of one period. The arrays are [series]."""

    units: Floats
    mean_units: Floats  # Customers choose a substitute in proportion to this forecast.
    uniform_variates: Floats | None = None  # They determine how many take the freshest unit.


class SalesDayOutcome(NamedTuple):
    """Arrays [series]. The markdown fields are the scalar 0 on a day without markdowns."""

    flows: DailyFlows  # `sold` includes substitution demand, but not markdown-induced demand.
    sold_at_markdown: Floats | float = 0.0
    markdown_induced_sales: Floats | float = 0.0  # Sold to customers who came for the markdown.
    markdown_depth: Floats | float = 0.0  # As a fraction of the price.


def describe_response_assumptions(policy: OrderingPolicy) -> list[str]:
    """Return a sentence for each customer response that `policy` assumes."""
    sentences = []
    if policy.substitution_groups is not None:
        substitution_rate = policy.substitution_groups.substitution_rate
        sentences.append(
            f"Assumed, not measured: {substitution_rate:.0%} of those who find nothing turn to "
            "another item of its group."
        )
    if policy.markdown_policy is not None:
        lifo_fraction, switch_rate, demand_lift = policy.markdown_policy.response
        sentence = (
            f"Assumed, not measured: a cut of {EXAMPLE_MARKDOWN_DEPTH:.0%} brings "
            f"{EXAMPLE_MARKDOWN_DEPTH * demand_lift:.0%} more shoppers"
        )
        if lifo_fraction:
            switch_fraction = min(EXAMPLE_MARKDOWN_DEPTH * switch_rate, 1)
            sentence += f", and moves {switch_fraction:.0%} of those who take the freshest"
        sentences.append(f"{sentence}.")
    return sentences


def simulate_sales_day(
    policy: OrderingPolicy,
    inventory: InventoryState,
    period: int,
    demand: SalesDayDemand,
    markdowns: MarkdownDecisions | None = None,
    *,
    rng: np.random.Generator | None = None,
) -> SalesDayOutcome:
    """Serve `demand` from `inventory` in `period`, and return the outcome.

    Without `rng`, substitution and markdown-induced demand take their expected values.
    """
    units, mean_units, uniform_variates = demand
    if policy.substitution_groups is not None:
        units = units + policy.substitution_groups.sample_substitution_demand(
            units, inventory.compute_sellable_units(period), mean_units, rng
        )
    if markdowns is None or policy.markdown_policy is None:
        flows = inventory.simulate_day(period, units, policy.lifo_fraction, uniform_variates)
        return SalesDayOutcome(flows)
    offers = policy.markdown_policy.sample_offers(markdowns, rng)
    flows, sold_at_markdown, induced_sales = inventory.simulate_day_with_markdowns(
        period, units, offers, uniform_variates
    )
    return SalesDayOutcome(flows, sold_at_markdown, induced_sales, markdowns.depth)
