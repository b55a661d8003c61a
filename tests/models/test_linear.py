"""The linear model."""

import numpy as np
import pytest
from pytest import approx
from support.factories import make_poisson_sales, make_sales
from support.model_inputs import FAST_MODEL_OPTIONS

import shelfcast


def test_linear_learns_cycle_from_lags(rng):
    # The counts are large, because the look-back holds only four cycles to average over.
    daily_means = np.tile([200, 600, 400, 1000, 300], 61)
    sales = make_sales(rng.poisson(daily_means[:300]))
    forecast = shelfcast.forecast(sales, model="linear", horizon=5, **FAST_MODEL_OPTIONS)
    assert forecast["mean"].to_numpy() == approx(daily_means[300:], rel=0.12)


def test_linear_rejects_excessive_look_back(rng):
    with pytest.raises(shelfcast.InputError) as raised:
        shelfcast.forecast(
            make_poisson_sales(rng, [10]), model="linear", look_back=2000, quiet=True
        )
    assert (raised.value.code, raised.value.option) == ("limit_exceeded", "look_back")
    assert "Lower `look_back` to 1,336" in raised.value.hint
