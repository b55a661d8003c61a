"""Fitting in a child process when a conflicting OpenMP library is already loaded."""

import pytest
from support.factories import make_poisson_sales
from support.model_inputs import forecast_with_small_sample, prepare_model_inputs

from shelfcast import InputError, models
from shelfcast.models import openmp_isolation
from shelfcast.run_log import RunLog


def enable_isolation(monkeypatch, library):
    """Make `library` conflict with pytest, which is certainly loaded."""
    monkeypatch.setattr(openmp_isolation, "HAS_OPENMP_CONFLICT", True)
    monkeypatch.setattr(openmp_isolation, "CONFLICTING_LIBRARIES", {library: "pytest"})


def test_isolated_fit_gives_same_forecast(rng, monkeypatch):
    sales = make_poisson_sales(rng, [9], 60)
    expected = forecast_with_small_sample(sales)
    enable_isolation(monkeypatch, "lightgbm")
    monkeypatch.setattr(
        "shelfcast.models.default.model.fit", None
    )  # It cannot run in this process.
    assert forecast_with_small_sample(sales).equals(expected)


def test_isolated_fit_forwards_progress_to_unpicklable_callback(rng, monkeypatch):
    enable_isolation(monkeypatch, "torch")
    inputs = prepare_model_inputs(
        make_poisson_sales(rng, [9], 60), model="mlp", epochs=1, threads=1
    )
    messages = []
    models.fit(*inputs, RunLog(lambda event: messages.append(event.text)))
    assert messages[0].startswith("mlp, epoch 1 of at most 1")
    assert messages[1].startswith("mlp was best after epoch")


def test_isolated_call_raises_input_error_of_child(rng, monkeypatch):
    enable_isolation(monkeypatch, "lightgbm")
    inputs = prepare_model_inputs(make_poisson_sales(rng, [9], 60), model="linear,mlp")
    with pytest.raises(InputError) as raised:
        openmp_isolation.call_with_openmp_isolation("lightgbm", models.fit, *inputs)
    assert (raised.value.code, raised.value.option) == ("invalid_option", "model")


def test_isolated_call_reports_exit_status_of_failed_child(monkeypatch):
    enable_isolation(monkeypatch, "lightgbm")
    with pytest.raises(RuntimeError, match="status 1"):
        openmp_isolation.call_with_openmp_isolation("lightgbm", int, "not a number")
