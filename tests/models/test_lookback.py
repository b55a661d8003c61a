"""The extraction, scaling and differencing of look-back windows."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_sales
from support.model_inputs import FAST_MODEL_OPTIONS, build_feature_context

import shelfcast
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.models.lookback import LookBackWindow, scale_windows


@pytest.fixture
def window_with_gaps(rng):
    return rng.uniform(0.2, 3, (1, 30)), rng.random((1, 30)) < 0.7


def test_sequences_have_gaps_for_padding_and_closures():
    units = np.full(30, 50)
    units[[25, 26]] = 0
    context = build_feature_context(make_sales(units))
    feature_index = FeatureIndex(context, np.array([0]), np.array([30]), np.array([30]))
    sequences, _ = LookBackWindow(40, "level", False, {}).build_sequences(feature_index)
    values, observed_flags = sequences[0, :, 0], sequences[0, :, 1]
    assert np.flatnonzero(observed_flags == 0).tolist() == [*range(10), 35, 36]
    assert values == approx(np.zeros(40), abs=0.02)


def test_differencing_skips_gaps():
    context = build_feature_context(make_sales([40] * 20 + [50, 0, 70, 60]))
    look_back = LookBackWindow(4, "level", True, {})
    lags = look_back.extract_lags(context, np.array([0]), np.array([24]))
    (differences,) = look_back.transform_lags(lags)
    assert differences / differences[0] == approx([1, 0, 2, -1], abs=1e-4)


@pytest.mark.parametrize("model", ["linear", "lstm"])
def test_differencing_is_inverted_in_forecast(model, rng):
    """The best forecast of a random walk is its last value, which here is far from its average."""
    random_walk = 1000 * np.exp(np.r_[rng.normal(0, 0.04, 150), 0.2, 0.2].cumsum())
    dates = [get_date(7 * week) for week in range(-len(random_walk), 0)]
    sales = pl.DataFrame({"date": dates, "units": random_walk})
    forecast = shelfcast.forecast(
        sales, model=model, difference=True, horizon=2, **FAST_MODEL_OPTIONS
    )
    assert forecast["mean"].to_numpy() == approx(random_walk[-1], rel=0.15)


def test_standard_scaling_ignores_gaps(window_with_gaps):
    ratios, is_observed = window_with_gaps
    observed = ratios[is_observed]
    expected = (observed - observed.mean()) / observed.std()
    assert scale_windows(ratios, is_observed, "standard")[is_observed] == approx(expected)


def test_log_scaling_takes_log_of_observations(window_with_gaps):
    ratios, is_observed = window_with_gaps
    expected = np.log(ratios[is_observed])
    assert scale_windows(ratios, is_observed, "log")[is_observed] == approx(expected)


def test_minmax_scaling_is_zero_without_observations(window_with_gaps):
    ratios, is_observed = window_with_gaps
    assert not scale_windows(ratios, np.zeros_like(is_observed), "minmax").any()
