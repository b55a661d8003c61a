"""Joint sample paths of many series, for totals over stores or items.

Forecast errors are coupled by a Gaussian factor copula, with one factor for the chain, one for
each store and one for each item.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.distributions.demand_distribution import (
    MAX_PATH_VALUES_IN_MEMORY,
    DemandDistribution,
)
from shelfcast.distributions.lattice_sampling import compute_midpoint_levels

MAX_SHARED_VARIANCE_FRACTION = 0.95  # The limit on the sum of all factors' variance fractions.


class CopulaFactor(NamedTuple):
    """A latent factor that all rows with the same group index share."""

    group_indices: Ints  # [row]
    variance_fraction: float  # The fraction of each row's error variance that the factor explains.


def estimate_copula_factors(
    errors: Floats, is_observed: Bools, store_indices: Ints, item_indices: Ints
) -> list[CopulaFactor]:
    """Return the chain, store and item factors, estimated by the method of moments.

    `errors` [row, period] are standardized forecast errors, and count only where `is_observed`.
    `store_indices` and `item_indices` are [row].
    """
    errors = np.where(is_observed, errors, 0)
    sum_of_squares = (errors**2).sum()
    observation_count = is_observed.sum()

    def sum_pair_products(group_indices: Ints) -> Floats:
        """Return the sum and the count of the products of two errors of one group and period."""
        sums = np.zeros((2, group_indices.max() + 1, errors.shape[1]))
        np.add.at(sums[0], group_indices, errors)
        np.add.at(sums[1], group_indices, is_observed)
        return (sums**2).sum((1, 2)) - [sum_of_squares, observation_count]

    def compute_correlation(pair_sums: Floats) -> float:
        product_sum, pair_count = pair_sums
        mean_product = product_sum / max(pair_count, 1)
        return max(mean_product * observation_count / max(sum_of_squares, 1e-9), 0)

    chain_indices = np.zeros_like(store_indices)
    store_pairs, item_pairs = sum_pair_products(store_indices), sum_pair_products(item_indices)
    chain_fraction = compute_correlation(
        sum_pair_products(chain_indices) - store_pairs - item_pairs
    )
    store_fraction = compute_correlation(store_pairs) - chain_fraction
    item_fraction = compute_correlation(item_pairs) - chain_fraction
    fractions = np.array([chain_fraction, store_fraction, item_fraction]).clip(0)
    fractions *= min(MAX_SHARED_VARIANCE_FRACTION / max(fractions.sum(), 1e-9), 1)
    groupings = (chain_indices, store_indices, item_indices)
    return list(map(CopulaFactor, groupings, fractions.tolist(), strict=True))


def sample_joint_paths(
    demand: DemandDistribution, factors: Sequence[CopulaFactor], path_count: int, seed: int
) -> Iterator[tuple[slice, Floats]]:
    """Yield slices of the rows of `demand`, each with its [row, period, path] sample paths.

    The copula of `factors` only orders the values. Each cell takes `path_count` evenly spaced
    quantiles, so its marginal distribution has no sampling noise.
    """
    rng = np.random.default_rng(seed)
    row_count, period_count = demand.conditional_mean.shape
    chunk_size = max(MAX_PATH_VALUES_IN_MEMORY // (period_count * path_count), 1)

    def draw_normal_scores(count: int, variance: float) -> Floats:
        """Return [count, 1 + period, path]. Index 0 of the second axis is shared by all periods."""
        scores = rng.standard_normal((count, period_count + 1, path_count), np.float32)
        scores *= np.float32(variance**0.5)
        return scores

    group_codes = [np.unique(factor.group_indices, return_inverse=True)[1] for factor in factors]
    factor_scores = [
        draw_normal_scores(int(codes.max()) + 1, factor.variance_fraction)
        for codes, factor in zip(group_codes, factors, strict=True)
    ]
    idiosyncratic_variance = 1 - sum(factor.variance_fraction for factor in factors)
    for start in range(0, row_count, chunk_size):
        chunk = slice(start, start + chunk_size)
        chunk_demand = demand.select_rows(chunk)
        scores = draw_normal_scores(len(chunk_demand.conditional_mean), idiosyncratic_variance)
        for codes, group_scores in zip(group_codes, factor_scores, strict=True):
            scores += group_scores[codes[chunk]]
        correlation = chunk_demand.period_correlation[:, None, None]
        scores = np.sqrt(correlation) * scores[:, :1] + np.sqrt(1 - correlation) * scores[:, 1:]
        paths = np.empty(scores.shape, np.float32)
        quantiles = chunk_demand.compute_quantiles(compute_midpoint_levels(path_count))
        np.put_along_axis(paths, scores.argsort(-1), quantiles, -1)
        yield chunk, paths
