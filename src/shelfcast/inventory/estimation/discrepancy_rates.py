"""Estimation of the discrepancy rates: short and missing lines, lost deliveries, shrinkage, pauses.

The filter is run with each rate in turn scaled by a few factors. A smooth curve through the log
likelihoods of the sales and counts, combined with a gamma prior, gives the rate's posterior mean.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.inventory.estimation.filter_state import (
    DEMAND_PAUSE_INDEX,
    LOST_DELIVERY_INDEX,
    MISSING_LINE_INDEX,
    SHORT_LINE_INDEX,
    SHRINKAGE_INDEX,
)
from shelfcast.inventory.estimation.observations import InventoryObservations
from shelfcast.inventory.estimation.posterior import filter_inventory

# The public name and the prior mean of each rate. `filter_state` gives their order and units.
DISCREPANCY_NAMES = ("short_lines", "missing_lines", "lost_vans", "shrinkage", "pauses")
PRIOR_DISCREPANCY_RATES = np.array([0.03, 0.01, 0.01, 0.005, 0.005])
# The shape of the gamma prior: it carries the weight of this many observed events.
PRIOR_EVENT_COUNT = 1.0
# The best identified rates are estimated first.
RATE_ESTIMATION_ORDER = (
    DEMAND_PAUSE_INDEX,
    SHRINKAGE_INDEX,
    LOST_DELIVERY_INDEX,
    SHORT_LINE_INDEX,
    MISSING_LINE_INDEX,
)
# The ratio between the first factors that are tried on the prior rate.
RATE_SEARCH_RATIO = 3.0
# The maximum number of times that the curve is fitted for one rate.
MAX_CURVE_FITS = 2
# A curve through factors closer than this would follow their noise.
MIN_LOG_FACTOR_DISTANCE = 0.15
# The support of the posterior. It has a lower bound because the filter would never detect a
# discrepancy whose rate is zero.
RATE_FACTOR_GRID = np.geomspace(1 / 4, 10, 200)
# The likelihood covers the latest periods, after a burn-in in which the inventory is estimated.
RATE_WINDOW_PERIODS = 112
RATE_BURN_IN_PERIODS = 14
# A larger chain is subsampled to about this many series or fewer.
MAX_RATE_SAMPLE_SERIES = 256


def sample_series_by_hash(series: pl.DataFrame, total_series_count: int) -> Ints:
    """Return the indices of the sampled rows of `series`, a part of `total_series_count` series.

    The sample depends on a hash of the store and item, so it is the same for any partitioning.
    """
    modulus = 2 ** max((total_series_count - 1) // MAX_RATE_SAMPLE_SERIES, 0).bit_length()
    keys = (f"{store}\n{item}".encode() for store, item in series.select("store", "item").rows())
    return np.flatnonzero([zlib.crc32(key) % modulus == 0 for key in keys])


class DiscrepancyEvidence(NamedTuple):
    """The observations of some sampled series, whose likelihood counts from `first_scored_day`."""

    observations: InventoryObservations
    first_scored_day: int

    @classmethod
    def from_observations(
        cls, observations: InventoryObservations, planning_period: int
    ) -> DiscrepancyEvidence | None:
        """Return the window of `observations` before `planning_period`, or None if it is empty."""
        if planning_period <= observations.first_period or not len(observations.store_indices):
            return None
        first_scored_period = planning_period - RATE_WINDOW_PERIODS
        window = observations.slice_periods(
            first_scored_period - RATE_BURN_IN_PERIODS, planning_period
        )
        return cls(window, max(first_scored_period - window.first_period, 0))

    def compute_log_likelihood(self, discrepancy_rates: Floats) -> float:
        """Return the log likelihood of the scored days under `discrepancy_rates`."""
        store_days = filter_inventory(self.observations, discrepancy_rates).store_days
        return float(store_days["log_likelihood"][self.first_scored_day :].sum())


def estimate_discrepancy_rates(evidence: Sequence[DiscrepancyEvidence]) -> Floats:
    """Return the posterior mean rates [discrepancy type], given the `evidence` of each partition.

    Each rate is conditional on those estimated before it. Otherwise all of them would rise to
    explain the same losses.
    """
    rates = PRIOR_DISCREPANCY_RATES.copy()
    if not evidence:
        return rates

    def apply_factor(rate_index: int, factor: float) -> float:
        """Set one rate to `factor` × its prior, and return the log likelihood of all rates."""
        rates[rate_index] = PRIOR_DISCREPANCY_RATES[rate_index] * factor
        return sum(partition.compute_log_likelihood(rates) for partition in evidence)

    log_likelihood = sum(partition.compute_log_likelihood(rates) for partition in evidence)
    for rate_index in RATE_ESTIMATION_ORDER:
        log_likelihoods = {1.0: log_likelihood}
        log_likelihoods[RATE_SEARCH_RATIO] = apply_factor(rate_index, RATE_SEARCH_RATIO)
        is_increasing = log_likelihoods[RATE_SEARCH_RATIO] > log_likelihood
        factor = RATE_SEARCH_RATIO**2 if is_increasing else 1 / RATE_SEARCH_RATIO
        log_likelihoods[factor] = apply_factor(rate_index, factor)
        for _ in range(MAX_CURVE_FITS):
            factor = _compute_posterior_mean(log_likelihoods)
            log_likelihood = apply_factor(rate_index, factor)
            distance = min(abs(np.log(factor / tried_factor)) for tried_factor in log_likelihoods)
            if distance < MIN_LOG_FACTOR_DISTANCE:
                break
            log_likelihoods[factor] = log_likelihood
    return rates


def _compute_posterior_mean(log_likelihood_by_factor: dict[float, float]) -> float:
    """Return the posterior mean of the factor on the prior rate.

    Six Poisson events where the prior expects two give (6 + 1) ÷ (2 + 1):

    >>> round(_compute_posterior_mean({f: 6 * np.log(f) - 2 * f for f in (1, 3, 9)}), 2)
    2.33
    """

    def build_basis(factors: Floats) -> Floats:
        functions = [np.ones_like(factors), np.log(factors), factors, np.sqrt(factors)]
        return np.stack(functions[: len(log_likelihood_by_factor)], 1)

    factors, log_likelihoods = np.array(list(log_likelihood_by_factor.items())).T
    coefficients = np.linalg.lstsq(build_basis(factors), log_likelihoods - log_likelihoods.max())[0]
    log_posterior = build_basis(RATE_FACTOR_GRID) @ coefficients
    log_posterior += PRIOR_EVENT_COUNT * (np.log(RATE_FACTOR_GRID) - RATE_FACTOR_GRID)
    weights = np.exp(log_posterior - log_posterior.max())
    return float(RATE_FACTOR_GRID @ weights / weights.sum())
