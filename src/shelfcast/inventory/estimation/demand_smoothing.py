"""An exponentially smoothed estimate of one series' demand, which gives its sales a likelihood.

The filter cannot use the forecast, because the forecast is fitted on the stockouts that the filter
infers. In this module, `series` is a record of `SERIES_STATE_DTYPE`, and demand is in units per
period.
"""

import math
from typing import Any, NamedTuple

from shelfcast.runtime.jit import compile_subroutine

# Each pair of exponentially decayed sums is the numerator and the denominator of one estimate.
SMOOTHING_FIELDS = [
    ("demand_sum", "f8"),
    ("demand_exposure", "f8"),  # The sum of the weekday factors; 0 until the first sale.
    ("squared_error_sum", "f8"),
    ("error_exposure", "f8"),  # The sum of the expected demands.
    ("weekday_demand_sums", "f8", 7),
    ("weekday_level_sums", "f8", 7),
]

# The smoothing spans of the level, the weekday factors and the dispersion.
LEVEL_SPAN_PERIODS = 10
WEEKDAY_SPAN_WEEKS = 10
ERROR_SPAN_PERIODS = 30
# Weekday factors shrink towards 1 with a pseudo-count of one period's level plus these units.
WEEKDAY_PRIOR_UNITS = 8
# The dispersion shrinks towards its prior with a pseudo-count of this many periods.
DISPERSION_PRIOR_PERIODS = 4
# The prior variance exceeds the Poisson variance by this multiple of the squared mean.
PRIOR_OVERDISPERSION = 0.1
# The scale at which a logistic distribution approximates the standard normal one.
LOGISTIC_NORMAL_SCALE = 0.57
# The cap on the standard deviation of the cube root of demand ÷ mean.
MAX_CUBE_ROOT_STD = 0.7
# Censored demand is imputed as the quantile that leaves this fraction of its tail above it.
IMPUTATION_TAIL_FRACTION = 0.42


class DemandMoments(NamedTuple):
    """The mean of one period's demand, in units, and its variance, in squared units."""

    mean: float
    variance: float


@compile_subroutine
def get_demand_level(series: Any) -> float:
    """Return the deseasonalized mean demand."""
    return float(series.demand_sum / max(series.demand_exposure, 1e-9))


@compile_subroutine
def get_weekday_factor(series: Any, weekday: int) -> float:
    """Return the ratio of the demand on `weekday` to the level."""
    pseudo_count = get_demand_level(series) + WEEKDAY_PRIOR_UNITS
    demand_sum = series.weekday_demand_sums[weekday] + pseudo_count
    return float(demand_sum / (series.weekday_level_sums[weekday] + pseudo_count))


@compile_subroutine
def get_dispersion_index(series: Any) -> float:
    """Return the measured ratio of the variance to the mean."""
    return float(series.squared_error_sum / max(series.error_exposure, 1e-9))


@compile_subroutine
def update_demand_estimate(
    series: Any, weekday: int, demand: float, squared_error: float, weight: float
) -> None:
    """Add one period's `demand` and `squared_error` to the sums, with `weight` from 0 to 1."""
    level = get_demand_level(series)
    factor = get_weekday_factor(series, weekday)
    if series.demand_exposure > 3:
        # Cap outliers, so that a single catering order does not become the new level.
        demand = min(demand, 4 * level * factor + 10)
    series.demand_sum += weight * (demand - series.demand_sum / LEVEL_SPAN_PERIODS)
    series.demand_exposure += weight * (factor - series.demand_exposure / LEVEL_SPAN_PERIODS)
    if level > 0:
        squared_error = min(squared_error, (2 * level * factor + 3) ** 2)
        series.squared_error_sum += weight * (
            squared_error - series.squared_error_sum / ERROR_SPAN_PERIODS
        )
        series.error_exposure += weight * (
            level * factor - series.error_exposure / ERROR_SPAN_PERIODS
        )
        series.weekday_demand_sums[weekday] += weight * (
            demand - series.weekday_demand_sums[weekday] / WEEKDAY_SPAN_WEEKS
        )
        series.weekday_level_sums[weekday] += weight * (
            level - series.weekday_level_sums[weekday] / WEEKDAY_SPAN_WEEKS
        )


@compile_subroutine
def compute_demand_moments(series: Any, weekday: int) -> DemandMoments:
    """Return the moments of the demand on `weekday`, with at least the Poisson variance."""
    min_mean = 1e-3 * series.min_cell_size
    mean = max(get_demand_level(series) * get_weekday_factor(series, weekday), min_mean)
    pseudo_count = DISPERSION_PRIOR_PERIODS * mean
    prior_dispersion = series.min_cell_size + PRIOR_OVERDISPERSION * mean
    squared_error_sum = series.squared_error_sum + pseudo_count * prior_dispersion
    dispersion = squared_error_sum / (series.error_exposure + pseudo_count)
    return DemandMoments(mean, mean * max(dispersion, series.min_cell_size))


@compile_subroutine
def compute_tail_probability(units: float, demand: DemandMoments) -> float:
    """Return P(demand > `units`), by the Wilson-Hilferty approximation of a gamma distribution."""
    root_std = min(math.sqrt(demand.variance) / demand.mean / 3, MAX_CUBE_ROOT_STD)
    z_score = ((units / demand.mean) ** (1 / 3) - 1 + root_std * root_std) / root_std
    log_odds = z_score / LOGISTIC_NORMAL_SCALE
    return float(1 / (1 + math.exp(min(max(log_odds, -12.0), 300.0))))


@compile_subroutine
def estimate_tail_demand(units: float, tail_probability: float, demand: DemandMoments) -> float:
    """Return the typical demand given that it reached `units`, which had `tail_probability`."""
    root_std = min(math.sqrt(demand.variance) / demand.mean / 3, MAX_CUBE_ROOT_STD)
    log_odds = math.log(1 / (IMPUTATION_TAIL_FRACTION * tail_probability) - 1)
    cube_root = max(1 - root_std * root_std + root_std * LOGISTIC_NORMAL_SCALE * log_odds, 0.0)
    return max(demand.mean * cube_root**3, units)
