"""The classical newsvendor model: one order for one period."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.errors import InputError

# Above this mean, the table of Poisson probabilities would take too much memory.
MAX_POISSON_MEAN = 1e12
# A cumulative probability this close to the critical ratio counts as reaching it.
PROBABILITY_TOLERANCE = 1e-12


class Newsvendor(NamedTuple):
    """The solution of a newsvendor problem."""

    order: float
    cost: float  # The expected cost of leftovers and shortages.


class DiscreteDistribution(NamedTuple):
    """A distribution of demand over ascending `values`."""

    values: Floats
    probabilities: Floats


def newsvendor(
    leftover_cost: float,
    shortage_cost: float,
    *,
    mean: float | None = None,
    sd: float | None = None,
    samples: Sequence[float] | Floats | None = None,
) -> Newsvendor:
    """Return the smallest order that minimizes the expected cost, and that cost.

    The order is the quantile of demand at the critical ratio, `shortage_cost` ÷ (`shortage_cost` +
    `leftover_cost`). Both costs are per unit. Pass `mean` and `sd` for normal demand, `mean` alone
    for Poisson demand, or `samples` for their empirical distribution.

    >>> [round(value, 4) for value in newsvendor(0.18, 0.70, mean=50, sd=8)]
    [56.604, 1.9976]
    >>> newsvendor(1, 3, samples=[2, 4, 6, 8])
    Newsvendor(order=6.0, cost=3.0)
    """
    if not (0 < leftover_cost < math.inf and 0 < shortage_cost < math.inf):
        raise InputError(
            "invalid_argument",
            "`leftover_cost` and `shortage_cost` must be finite and above 0, but are "
            f"{leftover_cost} and {shortage_cost}.",
        )
    if (samples is None) == (mean is None) or (samples is not None and sd is not None):
        raise InputError(
            "invalid_argument",
            "The arguments must define exactly one demand distribution.",
            hint="Pass `mean` and `sd` (normal), `mean` alone (Poisson), or `samples` alone.",
        )
    for name, value in (("mean", mean), ("sd", sd)):
        if value is not None and not 0 <= value < math.inf:
            raise InputError(
                "invalid_argument", f"`{name}` must be finite and at least 0, but is {value}."
            )
    critical_ratio = shortage_cost / (shortage_cost + leftover_cost)
    if mean is not None and sd is not None:
        z_score = NormalDist().inv_cdf(critical_ratio)
        expected_cost = (leftover_cost + shortage_cost) * sd * NormalDist().pdf(z_score)
        return Newsvendor(mean + z_score * sd, expected_cost)
    if mean is not None:
        values, probabilities = _build_poisson_distribution(mean)
    else:
        values, probabilities = _build_empirical_distribution(samples)
    order = values[probabilities.cumsum().searchsorted(critical_ratio - PROBABILITY_TOLERANCE)]
    costs = np.maximum(leftover_cost * (order - values), shortage_cost * (values - order))
    return Newsvendor(float(order), float(costs @ probabilities))


def _build_poisson_distribution(mean: float) -> DiscreteDistribution:
    """Return Poisson(`mean`), truncated at more than ten standard deviations."""
    if mean > MAX_POISSON_MEAN:
        raise InputError(
            "limit_exceeded",
            f"`mean` is {mean:g}, but a Poisson mean must be at most {MAX_POISSON_MEAN:g}.",
            hint="Pass `sd` too, to use the normal approximation.",
        )
    half_width = 10 * math.sqrt(mean) + 30
    values = np.arange(max(math.floor(mean - half_width), 0), mean + half_width, dtype=float)
    log_weights = np.r_[0, np.log(max(mean, 1e-300) / values[1:]).cumsum()]
    weights = np.exp(log_weights - log_weights.max())
    return DiscreteDistribution(values, weights / weights.sum())


def _build_empirical_distribution(samples: Sequence[float] | Floats | None) -> DiscreteDistribution:
    values = np.sort(np.asarray(samples, float), axis=None)
    if not len(values) or not np.isfinite(values).all():
        raise InputError("invalid_argument", "`samples` must be one or more finite numbers.")
    return DiscreteDistribution(values, np.full(len(values), 1 / len(values)))
