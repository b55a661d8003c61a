"""The accuracy metrics, against their textbook formulas evaluated one row at a time."""

import math
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from shelfcast.distributions.accuracy_metrics import (
    DECILES,
    ForecastOutcomes,
    compute_accuracy_metrics,
    compute_decile_calibration,
    compute_pinball_loss,
)


@pytest.fixture
def poisson_units(rng):
    """Return 20,000 Poisson draws with mean 3."""
    return rng.poisson(3, 20_000).astype(float)


@pytest.fixture
def true_deciles(poisson_units):
    """Return [row, decile]: the empirical deciles of `poisson_units`, repeated for each row."""
    deciles = np.quantile(poisson_units, DECILES, method="inverted_cdf")
    return np.tile(deciles, (len(poisson_units), 1))


@given(st.integers(0, 10_000), st.integers(1, 30))
def test_accuracy_metrics_match_formulas(seed, row_count):
    rng = np.random.default_rng(seed)
    units = np.r_[1.0, rng.poisson(2, row_count)]
    deciles = np.sort(rng.poisson(2, (row_count + 1, 9))).astype(float)
    means = rng.uniform(0, 5, row_count + 1)
    mase_scales = np.r_[2.0, rng.integers(0, 3, row_count)]

    pinball_losses = [
        (actual - quantile) * level if actual > quantile else (quantile - actual) * (1 - level)
        for actual, quantiles in zip(units, deciles, strict=True)
        for level, quantile in zip(DECILES, quantiles, strict=True)
    ]
    pairs = list(zip(units, deciles[:, 4], strict=True))
    errors = [abs(actual - median) for actual, median in pairs]
    log_errors = [math.log((1 + actual) / (1 + median)) for actual, median in pairs]
    expected = {
        "wql": 2 * sum(pinball_losses) / 9 / sum(units),
        "wape": sum(errors) / sum(units),
        "mae": fmean(errors),
        "rmse": math.sqrt(
            fmean((actual - mean) ** 2 for actual, mean in zip(units, means, strict=True))
        ),
        "rmsle": math.sqrt(fmean(error**2 for error in log_errors)),
        "smape": fmean(
            200 * abs(actual - median) / (actual + median) if actual + median else 0
            for actual, median in pairs
        ),
        "mase": fmean(
            error / scale for error, scale in zip(errors, mase_scales, strict=True) if scale
        ),
        "bias": sum(means) / sum(units) - 1,
        "coverage": fmean(
            quantiles[0] <= actual <= quantiles[8]
            for actual, quantiles in zip(units, deciles, strict=True)
        ),
    }
    outcomes = ForecastOutcomes(units, means, deciles, mase_scales)
    assert compute_accuracy_metrics(outcomes) == approx(expected)


def test_accuracy_metrics_are_nan_without_denominator():
    outcomes = ForecastOutcomes(np.zeros(2), np.ones(2), np.ones((2, 9)), np.zeros(2))
    metrics = compute_accuracy_metrics(outcomes)
    undefined_names = {name for name, value in metrics.items() if math.isnan(value)}
    assert undefined_names == {"wql", "wape", "bias", "mase"}


def test_pinball_loss_is_lowest_for_true_quantiles(poisson_units, true_deciles):
    true_loss = compute_pinball_loss(poisson_units, true_deciles).sum()
    for wrong_deciles in (true_deciles + 1, true_deciles * 0.7, true_deciles[:, [4] * 9]):
        assert compute_pinball_loss(poisson_units, wrong_deciles).sum() > true_loss


def test_decile_calibration_brackets_levels_despite_ties(poisson_units, true_deciles):
    below, at_or_below = compute_decile_calibration(poisson_units, true_deciles)
    assert (below <= DECILES).all()
    assert (at_or_below >= DECILES).all()


def test_decile_calibration_detects_overforecast(poisson_units, true_deciles):
    below, _ = compute_decile_calibration(poisson_units, true_deciles + 3)
    assert below[0] > 0.6
