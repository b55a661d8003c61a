"""Estimation of demand from sales: imputation of censored demand, and capping of outliers."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats
from shelfcast.features.activity import ActivityState
from shelfcast.features.running_sums import compute_decayed_sums
from shelfcast.panel.panel import Panel

# The scale at which the logistic distribution approximates the standard normal.
LOGISTIC_TO_NORMAL_SCALE = 0.57
# If this many units were expected while in stock and none sold, the shelf was never filled.
EMPTY_SHELF_EXPECTED_UNITS = 3
# The weight of a full period's observed sales rate relative to the expected rate.
OBSERVED_RATE_WEIGHT = 0.7
# Demand extrapolated from the rate before a stockout, divided by the expected demand given a
# stockout, if the rate is constant during the day and if it declines.
CONSTANT_RATE_DEMAND_RATIO = 1.0
DECLINING_RATE_DEMAND_RATIO = 1.15
# The log odds of a constant rate before any stockout is observed.
CONSTANT_RATE_PRIOR_LOG_ODDS = -5
# Over this range of stockout rates, the minimum weight of a constant rate rises from 0 to 1.
CHRONIC_STOCKOUT_RATE_RANGE = (0.6, 0.8)
# The time of a stockout is mostly noise for small counts, so up to this many lost units are
# imputed as if only a stockout flag were known.
LOW_COUNT_LOST_UNITS_CAP = 4
# Below this many units, a continuous distribution approximates the tail poorly.
SLOW_MOVER_UNITS_THRESHOLD = 8
# A slow mover's error variance divided by its demand variance; the excess is error in the level.
SLOW_MOVER_VARIANCE_INFLATION = 1.35
DEMAND_COUNT_SUPPORT = np.arange(4 * SLOW_MOVER_UNITS_THRESHOLD, dtype=np.float32)[:, None]
# The decay spans, in periods, of the filter's demand, exposure, squared error and error scale.
DEMAND_FILTER_SPANS = np.array([[14], [14], [40], [40]], np.float32)
# The decay span, in cycles, of the sums from which the filter derives its weekday factors.
WEEKDAY_FILTER_SPAN = 12
# Weekday factors shrink towards 1 with a pseudo-count of this many periods' level plus these units.
WEEKDAY_PRIOR_PERIODS = 3
WEEKDAY_PRIOR_UNITS = 10
# The variance shrinks towards the Poisson variance with a pseudo-count of this many periods.
DISPERSION_PRIOR_PERIODS = 3
# The cap on the absolute log likelihood ratio that one stockout adds to the constant-rate evidence.
MAX_LOG_LIKELIHOOD_RATIO = 3
# The decay span, in partial stockouts, of the evidence for a constant rate.
CONSTANT_RATE_EVIDENCE_SPAN = 30
# The decay span, in active periods, of a series' stockout rate.
STOCKOUT_RATE_SPAN = 20
# Once its exposure exceeds this many periods, the filter caps the demand that updates it at this
# multiple of the mean plus these units.
DEMAND_CAP_MIN_EXPOSURE = 3
DEMAND_CAP_MEAN_MULTIPLE = 4
DEMAND_CAP_EXTRA_UNITS = 10
# The filter caps an absolute error at this multiple of the mean plus these units.
ERROR_CAP_MEAN_MULTIPLE = 3
ERROR_CAP_EXTRA_UNITS = 3
# The quantile levels that are averaged to approximate the mean of a tail.
STRATIFIED_QUANTILE_LEVELS = ((np.arange(4) + 0.5) / 4).astype(np.float32)[:, None]
# A stockout is uninformative if demand was less likely than this to stay below the sales.
MIN_INFORMATIVE_PROBABILITY = 0.03
# The decay span, in periods, of the level from which the outlier threshold is derived.
OUTLIER_LEVEL_SPAN = 28


class UncensoredDemand(NamedTuple):
    """Demand estimates of shape [past, series], in units."""

    expected: Floats  # The conditional mean of demand.
    sampled: Floats  # A random draw with realistic variance, for training.
    capped: Floats  # `expected` with outliers capped, for averages.
    outlier_threshold: Floats  # The cap, without the exemption for weekly recurring peaks.
    is_informative: Bools  # False where the stockout came too early for the sales to matter.


class _Imputation(NamedTuple):
    """The fields of `UncensoredDemand` that precede the capping of outliers."""

    expected: Floats
    sampled: Floats
    is_informative: Bools


class _Stockouts(NamedTuple):
    """The series that have a stockout in one period."""

    sold_units: Floats
    is_integer: Bools
    stockout_fraction: Floats
    mean: Floats  # Of the predicted demand.
    variance: Floats
    uniform_variate: Floats


def estimate_uncensored_demand(
    panel: Panel, activity: ActivityState, is_integer: Bools
) -> UncensoredDemand:
    """Return the demand behind `panel.primary_sales`. `is_integer` is [past, series]."""
    if panel.stockout_fraction is not None and panel.stockout_fraction.any():
        expected, sampled, is_informative = _impute_censored_demand(panel, activity, is_integer)
    else:
        expected = sampled = np.nan_to_num(panel.primary_sales)
        is_informative = np.ones(expected.shape, bool)
    is_observed = activity.is_active & is_informative
    weights = compute_decayed_sums(np.ones_like(expected), is_observed, OUTLIER_LEVEL_SPAN)[:-1]
    # A peak that occurs for the third time in a row, by period or by cycle, is no outlier.
    recurring_by_period = _compute_recurring_minimum(expected, 1)
    recurring_by_cycle = _compute_recurring_minimum(expected, panel.periods.cycle_length)
    capped = expected
    for _ in range(2):  # The second pass keeps one outlier from raising the cap for the next.
        level = compute_decayed_sums(capped, is_observed, OUTLIER_LEVEL_SPAN)[:-1] / weights.clip(1)
        threshold = np.where(weights > 3, 3 * level + 5 * np.sqrt(level) + 3, np.inf)
        threshold = np.maximum(threshold, recurring_by_period)
        cap = np.maximum(threshold, recurring_by_cycle)
        capped = np.minimum(expected, cap)
    return UncensoredDemand(
        expected, np.minimum(sampled, 2 * cap), capped, threshold, is_informative
    )


def _compute_recurring_minimum(demand: Floats, lag: int) -> Floats:
    """Return the smaller of `demand` at one and at two times `lag` before each period."""
    minimum = np.zeros_like(demand)
    minimum[2 * lag :] = np.minimum(demand[lag:-lag], demand[: -2 * lag])
    return minimum


def _impute_censored_demand(
    panel: Panel, activity: ActivityState, is_integer: Bools
) -> _Imputation:
    """Run a Holt-Winters filter that is updated with its own estimate of censored demand."""
    assert panel.stockout_fraction is not None
    series_count, cycle_length = panel.series_count, panel.periods.cycle_length
    expected = np.nan_to_num(panel.primary_sales)
    sampled, is_informative = expected.copy(), np.ones(expected.shape, bool)
    uniform_variates = _draw_uniform_variates(panel)
    is_censored = _build_censoring_mask(panel, activity)

    filter_sums = np.zeros((len(DEMAND_FILTER_SPANS), series_count), np.float32)
    demand_sum, exposure_sum = filter_sums[:2]
    sums_by_weekday = np.zeros((cycle_length, 2, series_count), np.float32)  # Demand and level.
    constant_rate_evidence = np.zeros(series_count, np.float32)
    stockout_rate = np.zeros(series_count, np.float32)
    for period, (stockout_fraction, is_active) in enumerate(
        zip(panel.stockout_fraction, activity.is_active, strict=True)
    ):
        level = demand_sum / exposure_sum.clip(1e-6)
        weekday_sums = sums_by_weekday[period % cycle_length]
        if cycle_length > 1:
            pseudo_count = WEEKDAY_PRIOR_PERIODS * level + WEEKDAY_PRIOR_UNITS
            weekday_factor = (weekday_sums[0] + pseudo_count) / (weekday_sums[1] + pseudo_count)
        else:
            weekday_factor = np.ones_like(level)
        mean = level * weekday_factor
        has_level = mean > 0

        if len(indices := (is_censored[period] & has_level).nonzero()[0]):
            censored_mean = mean.take(indices)
            squared_errors, error_scale = (
                filter_sums[2:].take(indices, 1) + DISPERSION_PRIOR_PERIODS * censored_mean
            )
            stockouts = _Stockouts(
                sold_units=expected[period].take(indices),
                is_integer=is_integer[period].take(indices),
                stockout_fraction=stockout_fraction.take(indices),
                mean=censored_mean,
                variance=censored_mean * squared_errors / error_scale,
                uniform_variate=uniform_variates[period].take(indices),
            )
            imputation = _impute_from_tail(stockouts)
            if (is_partial := stockouts.stockout_fraction < 1).any():
                log_likelihood_ratio = _compute_constant_rate_evidence(
                    stockouts, imputation.expected
                )
                constant_rate_evidence[indices] += is_partial * (
                    log_likelihood_ratio.clip(-MAX_LOG_LIKELIHOOD_RATIO, MAX_LOG_LIKELIHOOD_RATIO)
                    - constant_rate_evidence[indices] / CONSTANT_RATE_EVIDENCE_SPAN
                )
                constant_rate_weight = _compute_constant_rate_weight(
                    constant_rate_evidence[indices], stockout_rate[indices]
                )
                imputation = _impute_partial_stockouts(stockouts, imputation, constant_rate_weight)
            draws = imputation.sampled.astype(np.float32, copy=False)
            expected[period][indices] = imputation.expected
            sampled[period][indices] = np.where(stockouts.is_integer, np.rint(draws), draws)
            is_informative[period][indices] = imputation.is_informative

        stockout_rate += is_active * ((stockout_fraction > 0) - stockout_rate) / STOCKOUT_RATE_SPAN
        is_counted = is_active & is_informative[period]
        demand_cap = DEMAND_CAP_MEAN_MULTIPLE * mean + DEMAND_CAP_EXTRA_UNITS
        demand_cap = np.where(exposure_sum > DEMAND_CAP_MIN_EXPOSURE, demand_cap, np.inf)
        demand = np.minimum(expected[period], demand_cap)
        error_cap = ERROR_CAP_MEAN_MULTIPLE * mean + ERROR_CAP_EXTRA_UNITS
        squared_error = np.minimum(np.abs(sampled[period] - mean), error_cap) ** 2 * has_level
        observations = np.array([demand, weekday_factor, squared_error, mean])
        filter_sums += is_counted * (observations - filter_sums / DEMAND_FILTER_SPANS)
        weekday_sums += (is_counted & has_level) * (
            np.array([demand, level]) - weekday_sums / WEEKDAY_FILTER_SPAN
        )
    return _Imputation(expected, sampled, is_informative)


def _draw_uniform_variates(panel: Panel) -> Floats:
    """Return [past, series]. Series that appear during a test do not change the others' draws."""
    variates = np.empty(panel.units.shape, np.float32)
    for seed, series_mask in enumerate((panel.exists_before_test, ~panel.exists_before_test)):
        rng = np.random.default_rng(seed)
        variates[:, series_mask] = rng.random((len(variates), series_mask.sum()), np.float32)
    return variates


def _build_censoring_mask(panel: Panel, activity: ActivityState) -> Bools:
    """Return [past, series]: a stockout of a series that would otherwise have been on sale."""
    assert panel.stockout_fraction is not None
    is_available = ~panel.is_unavailable[: panel.today_index] & ~activity.is_dormant[1:]
    is_unstocked = ~activity.is_eligible & is_available
    return (panel.stockout_fraction > 0) & (activity.is_active | is_unstocked)


def _impute_from_tail(stockouts: _Stockouts) -> _Imputation:
    """Return the imputation given only that demand was at least the sales."""
    sold_units, is_integer, stockout_fraction, mean, variance, uniform_variate = stockouts
    lower_bound = sold_units - np.where(is_integer & (stockout_fraction == 1), 0.5, 0.0)
    levels = np.empty((len(STRATIFIED_QUANTILE_LEVELS) + 1, len(sold_units)), lower_bound.dtype)
    levels[:-1], levels[-1] = STRATIFIED_QUANTILE_LEVELS, uniform_variate
    quantiles, probability_below = _compute_gamma_tail(lower_bound, mean, variance, levels)
    quantiles = np.maximum(np.where(is_integer, np.rint(quantiles), quantiles), sold_units)
    expected, sampled = quantiles[:-1].sum(0) / len(STRATIFIED_QUANTILE_LEVELS), quantiles[-1]
    is_slow_mover = is_integer & (np.maximum(sold_units, mean) < SLOW_MOVER_UNITS_THRESHOLD)
    if len(indices := is_slow_mover.nonzero()[0]):
        expected[indices], sampled[indices], probability_below[indices] = _compute_count_tail(
            lower_bound[indices],
            mean[indices],
            variance[indices] / SLOW_MOVER_VARIANCE_INFLATION,
            uniform_variate[indices],
        )
    is_informative = probability_below > MIN_INFORMATIVE_PROBABILITY
    return _Imputation(np.maximum(expected, 1e-6), sampled, is_informative)


def _impute_partial_stockouts(
    stockouts: _Stockouts, tail_imputation: _Imputation, constant_rate_weight: Floats
) -> _Imputation:
    """Return `tail_imputation`, replaced where the duration of the stockout is known."""
    sold_units, is_integer, fraction, mean, _, _ = stockouts
    rate = OBSERVED_RATE_WEIGHT * sold_units + (1 - OBSERVED_RATE_WEIGHT * (1 - fraction)) * mean
    # A declining rate is lowest near closing time, when most stockouts occur; hence the square.
    declining_rate_loss = np.clip(mean - sold_units, fraction**2 * mean, fraction * mean)
    lost_units = (
        constant_rate_weight * fraction * rate + (1 - constant_rate_weight) * declining_rate_loss
    )
    tail_loss = np.minimum(tail_imputation.expected - sold_units, LOW_COUNT_LOST_UNITS_CAP)
    demand = sold_units + np.maximum(lost_units, is_integer * tail_loss)
    was_never_stocked = (sold_units == 0) & (
        (fraction > 0.5) | ((1 - fraction) * mean > EMPTY_SHELF_EXPECTED_UNITS)
    )
    is_partial = fraction < 1
    return _Imputation(
        np.where(is_partial, demand, tail_imputation.expected),
        np.where(is_partial, demand, tail_imputation.sampled),
        np.where(is_partial, ~was_never_stocked, tail_imputation.is_informative),
    )


def _compute_constant_rate_evidence(stockouts: _Stockouts, tail_mean: Floats) -> Floats:
    """Return the log likelihood ratio of a constant to a declining sales rate."""
    extrapolated = stockouts.sold_units / (1 - stockouts.stockout_fraction).clip(0.01)
    ratio = np.minimum(extrapolated, 4 * tail_mean) / (tail_mean + stockouts.is_integer / 2)
    midpoint = (CONSTANT_RATE_DEMAND_RATIO + DECLINING_RATE_DEMAND_RATIO) / 2
    separation = DECLINING_RATE_DEMAND_RATIO - CONSTANT_RATE_DEMAND_RATIO
    return (midpoint - ratio) * separation * stockouts.mean**2 / stockouts.variance


def _compute_constant_rate_weight(evidence: Floats, stockout_rate: Floats) -> Floats:
    """Return the weight of the hypothesis that customers arrive at a constant rate all day.

    Under it, the rate before a stockout implies no more demand than the stockout itself does.
    Where most periods have a stockout there is little other information, so it is assumed.
    """
    posterior = (1 + np.tanh((CONSTANT_RATE_PRIOR_LOG_ODDS + evidence) / 2)) / 2
    return np.maximum(posterior, np.interp(stockout_rate, CHRONIC_STOCKOUT_RATE_RANGE, (0, 1)))


def _compute_count_tail(
    lower_bound: Floats, mean: Floats, variance: Floats, uniform_variate: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return a negative binomial's mean and a draw above `lower_bound`, and its mass below it.

    With equal mean and variance, the distribution is Poisson:

    >>> one = np.ones(1)
    >>> np.concatenate(_compute_count_tail(one / 2, one, one, one / 2)).round(2)
    array([1.58, 1.  , 0.37])
    """
    counts = DEMAND_COUNT_SUPPORT
    overdispersion = (1 - mean / variance).clip(0, 0.9)
    mass_ratios = (mean * (1 - overdispersion) + overdispersion * (counts - 1)) / counts.clip(1)
    mass_ratios[0] = 1
    masses = mass_ratios.cumprod(0, dtype=float)
    tail_sums = ((masses + 1e-300) * (counts - lower_bound + 0.5).clip(0, 1)).cumsum(0)
    tail_cdf = tail_sums / tail_sums[-1]
    probability_below = 1 - tail_sums[-1] / masses.sum(0)
    return (1 - tail_cdf).sum(0), (tail_cdf <= uniform_variate).sum(0), probability_below


def _compute_gamma_tail(
    lower_bound: Floats, mean: Floats, variance: Floats, levels: Floats
) -> tuple[Floats, Floats]:
    """Return a gamma variable's quantiles at `levels` above `lower_bound`, and its mass below it.

    This uses the Wilson-Hilferty cube-root transformation, with a logistic in place of the normal.
    """
    scale = (np.sqrt(variance) / mean / 3).clip(0.005, 0.6)
    score = (np.cbrt(lower_bound / mean) - 1 + scale**2) / scale / LOGISTIC_TO_NORMAL_SCALE
    probability_above = 1 / (1 + np.exp(score.clip(-30, 30)))
    survival = (probability_above * (1 - levels * 0.995)).clip(1e-20, 1 - 1e-6)
    cube_roots = 1 - scale**2 + scale * LOGISTIC_TO_NORMAL_SCALE * np.log(1 / survival - 1)
    return mean * cube_roots.clip(0) ** 3, 1 - probability_above
