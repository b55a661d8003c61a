"""Quasi-Monte Carlo points that couple the periods of a forecast into sample paths."""

from functools import cache
from statistics import NormalDist

import numpy as np

from shelfcast.arrays import Floats, Ints

# The number of equally likely demand paths for each row, and of points in the lattice.
LATTICE_PATH_COUNT = 128
LATTICE_DIMENSIONS = 14  # In more dimensions, a lattice this small is no better than a shuffle.
CORRELATION_STEP = 0.05  # Correlations are rounded to this step, so that series share points.


def compute_midpoint_levels(level_count: int) -> Floats:
    """Return the midpoints of `level_count` equal intervals of probability.

    >>> compute_midpoint_levels(2)
    array([0.25, 0.75])
    """
    return (np.arange(level_count) + 0.5) / level_count


PATH_QUANTILE_LEVELS = compute_midpoint_levels(LATTICE_PATH_COUNT)


def compute_normal_scores(levels: Floats) -> Floats:
    """Return the standard normal quantiles at `levels`."""
    return np.array([NormalDist().inv_cdf(level) for level in levels])


@cache
def get_lattice_permutation(dimension: int) -> Ints:
    """Return a permutation of the path indices that is nearly independent of other dimensions'.

    It is a randomly shifted lattice coordinate if `dimension` < LATTICE_DIMENSIONS, and otherwise
    a random permutation. Both are seeded by `dimension`.
    """
    rng = np.random.default_rng(dimension)
    if dimension >= LATTICE_DIMENSIONS:
        return rng.permutation(LATTICE_PATH_COUNT)
    multiplier = _build_generating_vector()[dimension]
    shift = rng.integers(LATTICE_PATH_COUNT)
    return (np.arange(LATTICE_PATH_COUNT) * multiplier + shift) % LATTICE_PATH_COUNT


@cache
def compute_path_level_indices(period_count: int, correlation_steps: int) -> Ints:
    """Return [period, path]: each path's index into a flattened [period, level] quantile array.

    The paths follow a Gaussian copula in which any two periods have a correlation of
    `correlation_steps` × CORRELATION_STEP. Each period takes every level once, and its ranks do
    not depend on how many periods follow it.
    """
    correlation = np.full((period_count, period_count), correlation_steps * CORRELATION_STEP)
    np.fill_diagonal(correlation, 1)
    permutations = np.stack([get_lattice_permutation(period) for period in range(period_count)])
    independent_scores = compute_normal_scores(PATH_QUANTILE_LEVELS)[permutations]
    correlated_scores = np.linalg.cholesky(correlation) @ independent_scores
    ranks = correlated_scores.argsort(1, kind="stable").argsort(1)
    return ranks + LATTICE_PATH_COUNT * np.arange(period_count)[:, None]


@cache
def _build_generating_vector() -> list[int]:
    """Construct a rank-1 lattice component by component (Sloan and Reztsov, 2002)."""
    candidates = np.arange(1, LATTICE_PATH_COUNT // 2, 2)
    residues = np.outer(candidates, np.arange(LATTICE_PATH_COUNT)) % LATTICE_PATH_COUNT
    points = residues / LATTICE_PATH_COUNT
    bernoulli_polynomial = points**2 - points + 1 / 6
    generating_vector: list[int] = []
    product = np.ones(LATTICE_PATH_COUNT)
    for dimension in range(LATTICE_DIMENSIONS):
        dimension_weight = 2 * 0.9**dimension
        candidate_products = product * (1 + dimension_weight * bernoulli_polynomial)
        # Rounding resolves ties in the same way on every platform.
        best_index = int(candidate_products.mean(1).round(12).argmin())
        generating_vector.append(int(candidates[best_index]))
        product = candidate_products[best_index]
    return generating_vector
