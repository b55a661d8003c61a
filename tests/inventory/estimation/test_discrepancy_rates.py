"""Estimation of the discrepancy rates, on simulated chains whose true rates are known."""

import numpy as np
import pytest
from support.inventory_oracle import (
    SERIES_PER_STORE,
    SHELF_LIFE,
    estimate_rates,
    make_observations,
    simulate_chain,
)

from shelfcast.inventory.estimation.discrepancy_rates import (
    DISCREPANCY_NAMES,
    PRIOR_DISCREPANCY_RATES,
)
from shelfcast.inventory.estimation.filter_state import SHORT_LINE_INDEX


def test_estimate_rates_falls_below_prior_without_discrepancies():
    rates = estimate_rates(simulate_chain(np.random.default_rng(1)).observations)
    for name in ("short_lines", "lost_vans", "shrinkage"):
        rate_index = DISCREPANCY_NAMES.index(name)
        assert rates[rate_index] < PRIOR_DISCREPANCY_RATES[rate_index] / 2, name


@pytest.mark.parametrize(
    ("parameter", "name", "true_rate"),
    [
        ("short_rate", "short_lines", 0.15),
        ("loss_rate", "lost_vans", 0.06),
        ("shrinkage_rate", "shrinkage", 0.03),
    ],
)
def test_estimate_rates_raises_only_the_true_discrepancy(parameter, name, true_rate):
    chain = simulate_chain(np.random.default_rng(1), **{parameter: true_rate})
    rates = estimate_rates(chain.observations)
    rate_index = DISCREPANCY_NAMES.index(name)
    assert true_rate / 1.5 < rates[rate_index] < 1.5 * true_rate
    assert (np.delete(rates / PRIOR_DISCREPANCY_RATES, rate_index) < 1).all()


def test_estimate_rates_follows_a_change_in_the_true_rate():
    rng = np.random.default_rng(1)
    earlier, later = (
        simulate_chain(rng, short_rate, store_count=4, day_count=140).observations
        for short_rate in (0.2, 0.0)
    )
    ordered_units = np.vstack([earlier.units[:-1], later.units[:-1]]).T
    sold_units = np.vstack([earlier.sales[:-1], later.sales[:-1]]).T
    observations = make_observations(ordered_units, sold_units, SHELF_LIFE, SERIES_PER_STORE)

    assert estimate_rates(observations, 140)[SHORT_LINE_INDEX] > 0.1
    prior_rate = PRIOR_DISCREPANCY_RATES[SHORT_LINE_INDEX]
    assert estimate_rates(observations, 280)[SHORT_LINE_INDEX] < prior_rate / 2
