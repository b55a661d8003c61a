"""The training loop that all networks share."""

from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from support.factories import get_date, make_poisson_sales, make_products, make_sales
from support.model_inputs import FAST_MODEL_OPTIONS, prepare_model_inputs

import shelfcast
from shelfcast import models
from shelfcast.models.networks.training import EARLY_STOPPING_PATIENCE_EPOCHS
from shelfcast.run_log import RunLog


@pytest.fixture(scope="module")
def lstm_fit():
    """An LSTM with two layers and up to 500 epochs, and the events of its training."""
    context, _, settings = prepare_model_inputs(
        make_poisson_sales(np.random.default_rng(7), [20]),
        model="lstm",
        layers="16,4",
        look_back=10,
        scaling="minmax",
        epochs=500,
        threads=1,
    )
    events = []
    model = models.fit(context, 7, settings, RunLog(events.append))
    return SimpleNamespace(model=model, events=events)


def test_training_builds_layers_from_settings(lstm_fit):
    weights = lstm_fit.model.weights
    assert weights["encoder.layers.0.weight_hh_l0"].shape == (4 * 16, 16)
    assert weights["encoder.layers.1.weight_ih_l0"].shape == (4 * 4, 16)


def test_head_weight_names_match_stored_format(lstm_fit):
    attribute_names = {name.partition(".")[0] for name in lstm_fit.model.weights}
    assert attribute_names == {"encoder", "summary", "gains", "context", "hidden", "out", "direct"}


def test_training_stops_early_after_best_epoch(lstm_fit):
    losses = [point["validation"] for point in lstm_fit.model.learning_curve]
    epochs_after_best = len(losses) - 1 - np.argmin(losses)
    assert epochs_after_best <= EARLY_STOPPING_PATIENCE_EPOCHS <= len(losses) < 100


def test_training_reports_progress_to_log(lstm_fit):
    assert "lstm, epoch 1 of at most 500" in lstm_fit.events[0].text


@pytest.mark.parametrize("model", ["mlp", "tcn", "lstm"])
def test_encoder_learns_cycle_that_no_feature_shows(model, rng):
    daily_means = np.tile([20, 60, 40, 100, 30], 60)  # The average is 50.
    forecast = shelfcast.forecast(
        make_sales(rng.poisson(daily_means)),
        model=model,
        horizon=1,
        look_back=5,
        features="weekday",
        epochs=25,
        learning_rate=0.01,
        threads=1,
        quiet=True,
    )
    assert forecast["mean"].item() == approx(20, abs=7)


def test_training_is_determined_by_seed(rng):
    sales = make_poisson_sales(rng, [10, 30], day_count=60)
    forecast, same_seed_forecast, other_seed_forecast = (
        shelfcast.forecast(sales, model="mlp", seed=seed, **FAST_MODEL_OPTIONS)
        for seed in (1, 1, 2)
    )
    assert forecast.equals(same_seed_forecast)
    assert not forecast.equals(other_seed_forecast)


def test_network_achieves_service_level_in_replay(rng):
    sales, products = make_poisson_sales(rng, [20, 40]), make_products("a", "b")
    replay = shelfcast.replay(
        sales, products, start=get_date(-14), model="tcn", **FAST_MODEL_OPTIONS
    )
    assert replay.summary["fill_rate"] > 0.9
    assert replay.summary["waste"] < 0.1
