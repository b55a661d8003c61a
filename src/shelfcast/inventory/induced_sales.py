"""The posterior distribution of the sales that a markdown induced, given the day's total."""

from typing import NamedTuple

import numpy as np
lazy from scipy import special

from shelfcast.arrays import Bools, Floats, Ints

# Probabilities are clipped to this before their logarithm is taken.
MIN_PROBABILITY = 1e-300


class MarkdownSales(NamedTuple):
    """Observed days with a markdown. Each field is [observation]."""

    sold_units: Ints
    markdown_units: Ints
    mean_regular_demand: Floats
    mean_induced_demand: Floats
    lifo_fraction: Floats
    is_stockout: Bools


def sample_induced_sales(sales: MarkdownSales, uniform_variate: Floats) -> Ints:
    """Return [observation]: the posterior quantile of induced sales at `uniform_variate`.

    Regular and induced demand are Poisson, and induced demand takes only the marked-down units
    that regular demand leaves. Every possible split of `sales.sold_units` is enumerated.
    """
    split_counts = np.minimum(sales.sold_units, sales.markdown_units) + 1
    first_split = split_counts.cumsum() - split_counts
    observation_index = np.arange(len(split_counts)).repeat(split_counts)
    induced_sales = np.arange(len(observation_index)) - first_split[observation_index]
    log_likelihood = _compute_log_likelihood(sales, observation_index, induced_sales)

    max_log_likelihood = np.maximum.reduceat(log_likelihood, first_split)
    likelihood = np.exp(log_likelihood - max_log_likelihood[observation_index])
    probability = likelihood / np.bincount(observation_index, likelihood)[observation_index]
    # The probabilities of each earlier observation add exactly 1 to the running sum.
    cumulative_probability = probability.cumsum() - observation_index
    is_below_quantile = cumulative_probability < uniform_variate[observation_index]
    quantiles = np.bincount(observation_index, is_below_quantile).astype(int)
    return np.minimum(quantiles, split_counts - 1)


def _compute_log_likelihood(
    sales: MarkdownSales, observation_index: Ints, induced_sales: Ints
) -> Floats:
    """Return [split]: the log probability of each observation having that many `induced_sales`."""
    regular_sales = sales.sold_units[observation_index] - induced_sales
    other_markdown_units = sales.markdown_units[observation_index] - induced_sales
    regular_mean = sales.mean_regular_demand[observation_index]
    induced_mean = sales.mean_induced_demand[observation_index]
    is_stockout = sales.is_stockout[observation_index]

    def compute_fifo_probability_below(limit: Ints) -> Floats:
        """Return the probability that fewer than `limit` of the regular sales were FIFO."""
        max_count = np.minimum(limit - 1, regular_sales).clip(0)
        fifo_fraction = 1 - sales.lifo_fraction[observation_index]
        return np.where(limit > 0, special.bdtr(max_count, regular_sales, fifo_fraction), 0)

    # If marked-down units remained, induced demand equals its sales. Otherwise it is censored.
    remainder_probability = np.where(
        is_stockout, 0, compute_fifo_probability_below(other_markdown_units)
    )
    feasible_probability = np.where(
        is_stockout | (induced_sales == 0),
        1,
        compute_fifo_probability_below(other_markdown_units + 1),
    )
    censored_probability = feasible_probability - remainder_probability
    log_likelihood = np.where(
        is_stockout & (induced_sales == 0),
        _compute_poisson_log_tail(regular_sales, regular_mean),
        _compute_poisson_log_pmf(regular_sales, regular_mean),
    )
    log_likelihood += np.logaddexp(
        np.log(remainder_probability.clip(MIN_PROBABILITY))
        + _compute_poisson_log_pmf(induced_sales, induced_mean),
        np.log(censored_probability.clip(MIN_PROBABILITY))
        + _compute_poisson_log_tail(induced_sales, induced_mean),
    )
    return log_likelihood


def _compute_poisson_log_pmf(count: Ints, mean: Floats) -> Floats:
    """Return log P(X = `count`) for X ~ Poisson(`mean`)."""
    return special.xlogy(count, mean) - mean - special.gammaln(count + 1)


def _compute_poisson_log_tail(count: Ints, mean: Floats) -> Floats:
    """Return log P(X >= `count`) for X ~ Poisson(`mean`), or its first term if that underflows."""
    probability = np.where(count > 0, special.gammainc(count.clip(1), mean), 1)
    log_probability = np.log(probability.clip(MIN_PROBABILITY))
    return np.maximum(log_probability, _compute_poisson_log_pmf(count, mean))
