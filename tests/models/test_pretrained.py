"""The Chronos model."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_poisson_sales
from support.model_inputs import (
    WEEKDAY_MEANS,
    fit_fast_model,
    make_chronos_config_options,
    make_three_item_sales,
)

import shelfcast
from shelfcast import InputError
from shelfcast.distributions.accuracy_metrics import DECILES


@pytest.fixture(scope="module")
def predict_chronos_3(tmp_path_factory):
    """A function that gives the means from the first of several origins of one series."""
    from chronos.chronos3 import Chronos3Config, Chronos3Model

    directory = tmp_path_factory.mktemp("chronos3")
    Chronos3Model(Chronos3Config(**make_chronos_config_options(3))).save_pretrained(directory)
    model, context = fit_fast_model(
        make_three_item_sales(),
        model="chronos",
        known="offer",
        today=get_date(0),
        horizon=3,
        pretrained=str(directory),
    )

    def predict_first_origin(origins):
        series = np.zeros(len(origins), int)
        return model.predict(context, series, np.array(origins), 3).conditional_mean[0]

    return predict_first_origin


def test_chronos_3_forecast_ignores_other_windows_in_batch(predict_chronos_3):
    assert predict_chronos_3([80]) == approx(predict_chronos_3([80, 83]), rel=1e-4)


def test_chronos_3_deciles_are_not_snapped_to_integers(predict_chronos_3):
    # The mean of nine integers would be a multiple of 1/9.
    assert (predict_chronos_3([80]) * 9 % 1).any()


def test_chronos_rejects_directory_without_checkpoint(tmp_path, rng):
    with pytest.raises(InputError, match="cannot be loaded") as raised:
        shelfcast.forecast(make_poisson_sales(rng, [10]), model="chronos", pretrained=tmp_path)
    assert (raised.value.code, raised.value.option) == ("unreadable_source", "pretrained")
    assert "`pretrained`" in raised.value.hint


@pytest.mark.parametrize("hub_name", [None, "amazon/chronos-bolt-tiny"])
def test_chronos_quantiles_match_library(hub_name, tiny_chronos_checkpoint, rng):
    import torch
    from chronos import BaseChronosPipeline

    checkpoint = hub_name or tiny_chronos_checkpoint
    units = rng.gamma(100, np.tile(WEEKDAY_MEANS, 9) / 10).round(2)
    sales = pl.DataFrame({"date": [get_date(offset) for offset in range(-63, 0)], "units": units})
    options = {"model": "chronos", "pretrained": checkpoint, "quantiles": list(DECILES)}
    try:
        forecast = shelfcast.forecast(sales, horizon=7, quiet=True, **options)
    except InputError as error:
        if hub_name:
            pytest.skip(str(error))
        raise

    # Chronos-Bolt takes [series, period], and Chronos-2 takes [series, variate, period].
    inputs = torch.tensor(units).float().reshape((1, -1) if hub_name else (1, 1, -1))
    pipeline = BaseChronosPipeline.from_pretrained(checkpoint)
    library_quantiles, _ = pipeline.predict_quantiles(inputs, 7, DECILES.tolist())
    expected = np.sort(library_quantiles[0].reshape(7, 9).numpy())
    assert forecast[:, -9:].to_numpy() == approx(expected, rel=1e-3)
