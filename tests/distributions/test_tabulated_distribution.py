"""The distribution that is built from another tool's quantiles."""

from dataclasses import replace

import numpy as np
from pytest import approx

from shelfcast.distributions.tabulated_distribution import TabulatedDistribution


def test_quantiles_mix_zero_with_conditional_demand():
    """Demand is uniform from 100 to 200 if the store opens, which has a probability of 0.5."""
    levels = np.arange(1, 100) / 100
    demand = TabulatedDistribution.from_quantiles(
        levels, 100 + 100 * levels[None, None], np.ones((1, 1), bool)
    )
    demand = replace(demand, on_sale_probability=demand.on_sale_probability / 2)
    assert demand.compute_quantiles([0.3, 0.6, 0.9]).ravel() == approx([0, 120, 180], rel=1e-3)
