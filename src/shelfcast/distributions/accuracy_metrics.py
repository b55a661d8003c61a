"""Accuracy metrics of forecasts against actual sales.

Every metric is a function of sums over rows, so a grouping or a bootstrap sample only needs to add
up the per-row terms.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints

DECILES = np.arange(1, 10) / 10
MEDIAN_DECILE_INDEX = 4


class ForecastOutcomes(NamedTuple):
    """Forecasts paired with actual sales, in units. A row is one series in one period."""

    units: Floats  # [row]: actual sales
    mean: Floats  # [row]: the forecast mean
    deciles: Floats  # [row, 9]: the forecast quantiles at DECILES
    mase_scale: Floats  # [row]: the series' in-sample seasonal naive error, or 0 if it has none


def compute_pinball_loss(units: Floats, deciles: Floats) -> Floats:
    """Return [row]: twice the mean pinball loss of `deciles` [row, 9] against `units` [row].

    The factor of two makes the loss of a point forecast equal to its absolute error:

    >>> compute_pinball_loss(np.array([10.0]), np.full((1, 9), 7.0)).round(6)
    array([3.])
    """
    errors = units[:, None] - deciles
    return 2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean(1)


def compute_metric_terms(outcomes: ForecastOutcomes) -> dict[str, Floats]:
    """Return the [row] terms of `outcomes`, whose sums `compute_metrics_from_sums` takes."""
    units, mean, deciles, mase_scale = (np.asarray(column, float) for column in outcomes)
    median = deciles[:, MEDIAN_DECILE_INDEX]
    absolute_error = np.abs(units - median)
    has_mase_scale = mase_scale > 0
    is_covered = (deciles[:, 0] <= units) & (units <= deciles[:, -1])
    return {
        "rows": np.ones(len(units)),
        "units": units,
        "mean": mean,
        "pinball": compute_pinball_loss(units, deciles),
        "absolute": absolute_error,
        "square": (units - mean) ** 2,
        "log square": (np.log1p(units) - np.log1p(median)) ** 2,
        "relative": absolute_error / (units + median).clip(1e-9),
        "scaled": absolute_error * has_mase_scale / mase_scale.clip(1e-9),
        "has_mase_scale": has_mase_scale.astype(float),
        "covered": is_covered.astype(float),
    }


def compute_metrics_from_sums(sums: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return each metric from `sums` of the terms of `compute_metric_terms`, NaN if undefined.

    RMSE and bias evaluate the forecast mean, and the other point metrics evaluate the median.
    `coverage` is the fraction of rows within the 80% interval.
    """
    row_count, units = sums["rows"], sums["units"]
    return {
        "wql": _compute_ratio(sums["pinball"], units),
        "wape": _compute_ratio(sums["absolute"], units),
        "mae": _compute_ratio(sums["absolute"], row_count),
        "rmse": np.sqrt(_compute_ratio(sums["square"], row_count)),
        "rmsle": np.sqrt(_compute_ratio(sums["log square"], row_count)),
        "smape": 200 * _compute_ratio(sums["relative"], row_count),
        "mase": _compute_ratio(sums["scaled"], sums["has_mase_scale"]),
        "bias": _compute_ratio(sums["mean"], units) - 1,
        "coverage": _compute_ratio(sums["covered"], row_count),
    }


def compute_accuracy_metrics(outcomes: ForecastOutcomes) -> dict[str, float]:
    """Return each metric over all rows of `outcomes`.

    Sales of 10 and 30 units, against a point forecast of 12 for both:

    >>> deciles = np.full((2, 9), 12.0)
    >>> outcomes = ForecastOutcomes(np.array([10.0, 30.0]), deciles[:, 0], deciles, np.full(2, 4.0))
    >>> metrics = compute_accuracy_metrics(outcomes)
    >>> metrics["wape"], metrics["mae"], metrics["mase"], round(metrics["bias"], 6)
    (0.5, 10.0, 2.5, -0.4)
    """
    terms = compute_metric_terms(outcomes)
    sums = {name: np.asarray(values.sum()) for name, values in terms.items()}
    return {name: float(value) for name, value in compute_metrics_from_sums(sums).items()}


def sum_metric_terms_by_group(
    terms: Mapping[str, Floats], group_indices: Ints, group_count: int
) -> dict[str, Floats]:
    """Return the [group] sums of each of the [row] `terms`, grouped by `group_indices` [row]."""
    return {
        name: np.bincount(group_indices, values, group_count).astype(float)
        for name, values in terms.items()
    }


def compute_decile_calibration(units: Floats, deciles: Floats) -> tuple[Floats, Floats]:
    """Return the [9] fractions of `units` that are below each of `deciles`, and at or below it.

    Integer sales can tie with a quantile. A calibrated quantile's level lies between the two.
    """
    return (units[:, None] < deciles).mean(0), (units[:, None] <= deciles).mean(0)


def _compute_ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)
