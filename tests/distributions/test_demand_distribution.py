"""The quantiles and sample paths of `DemandDistribution`, against the Poisson distribution."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.lattice_sampling import PATH_QUANTILE_LEVELS
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable, add_integer_jitter

DECILES = np.arange(1, 10) / 10
MEANS = np.array([0.08, 0.4, 1.5, 6, 40, 300])


def compute_poisson_scale(means):
    """Return the mean absolute deviation of a jittered Poisson variable with each of `means`."""
    counts = stats.poisson.ppf((np.arange(400)[:, None] + 0.5) / 400, means)
    return np.abs(counts[..., None] + np.linspace(-0.475, 0.475, 20) - means[:, None]).mean((0, 2))


@pytest.fixture(scope="module")
def poisson_demand():
    """Seven periods for each of MEANS, with one residual table that is fitted to Poisson draws."""
    rng, mean_grid = np.random.default_rng(0), np.geomspace(0.03, 500, 300)
    means, scales = mean_grid.repeat(400), compute_poisson_scale(mean_grid).repeat(400)
    is_integer = np.ones(len(means), bool)
    jittered_units = add_integer_jitter(rng.poisson(means), is_integer, rng)
    residual_table = ResidualQuantileTable.fit(
        jittered_units, means, scales, is_integer, np.ones(len(means))
    )
    probability, mean, scale = (
        values.astype(np.float32)[:, None].repeat(7, axis=1)
        for values in (np.ones(6), MEANS, compute_poisson_scale(MEANS))
    )
    return DemandDistribution(probability, mean, scale, is_integer[:6], residual_table)


@pytest.fixture
def uncertain_demand(poisson_demand):
    """Return `poisson_demand` with its on-sale probability multiplied by 0.6."""
    return replace(poisson_demand, on_sale_probability=poisson_demand.on_sale_probability * 0.6)


def test_quantiles_match_poisson_at_every_mean(poisson_demand):
    quantiles = poisson_demand.compute_quantiles(DECILES)[:, 0]
    assert (stats.poisson.cdf(quantiles, MEANS[:, None]) >= DECILES - 0.03).all()
    assert (stats.poisson.cdf(quantiles - 1, MEANS[:, None]) <= DECILES + 0.03).all()


def test_lattice_paths_take_every_quantile_once(poisson_demand):
    expected = poisson_demand.compute_quantiles(PATH_QUANTILE_LEVELS)
    assert np.array_equal(np.sort(poisson_demand.generate_lattice_paths()), expected)


def test_lattice_paths_preserve_mean(poisson_demand):
    paths = poisson_demand.generate_lattice_paths()
    assert paths.mean(2) == approx(poisson_demand.mean, rel=0.02, abs=0.02)


@pytest.mark.parametrize("correlation", [0.0, 0.3, 0.8])
def test_paths_have_period_correlation_of_residual_table(poisson_demand, correlation, rng):
    table = poisson_demand.residual_table
    correlations = np.full_like(table.period_correlations, correlation)
    demand = replace(
        poisson_demand, residual_table=replace(table, period_correlations=correlations)
    )
    for paths in (demand.generate_lattice_paths()[-1], demand.draw_random_paths(3000, rng)[-1]):
        pair_correlations = np.corrcoef(paths)[np.triu_indices(7, 1)]
        assert pair_correlations.mean() == approx(correlation, abs=0.04)


def test_total_quantiles_of_independent_periods_are_poisson(poisson_demand):
    quantiles = poisson_demand.compute_total_quantiles([0.1, 0.9], np.ones((6, 7), bool))
    expected = stats.poisson.ppf([0.1, 0.9], 7 * MEANS[:, None])
    assert quantiles == approx(expected, rel=0.03, abs=1)


def test_quantiles_mix_zero_with_conditional_demand(uncertain_demand):
    assert uncertain_demand.compute_quantiles([0.39, 0.7])[-1, 0] == approx([0, 300], abs=2)


def test_lattice_paths_are_zero_with_off_sale_probability(uncertain_demand):
    assert (uncertain_demand.generate_lattice_paths()[-1] == 0).mean() == approx(0.4, abs=0.01)


@given(st.floats(0, 1), st.floats(1e-3, 1e5), st.floats(1e-3, 1e4), st.booleans())
def test_quantiles_are_valid_for_any_parameters(
    poisson_demand, probability, mean, scale, is_integer
):
    parameters = (np.full((1, 1), value, np.float32) for value in (probability, mean, scale))
    demand = DemandDistribution(*parameters, np.array([is_integer]), poisson_demand.residual_table)
    quantiles = demand.compute_quantiles(np.linspace(0.001, 0.999))
    assert quantiles.min() >= 0
    assert np.diff(quantiles).min() >= -1e-3 * scale
    if is_integer:
        assert (quantiles == quantiles.round()).all()
