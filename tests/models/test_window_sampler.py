"""The training and validation examples of `WindowSampler`."""

import numpy as np
import polars as pl
import pytest
from support.factories import make_poisson_sales, make_sales
from support.model_inputs import prepare_model_inputs

from shelfcast.models.window_sampler import WindowSampler

HORIZON = 14


@pytest.fixture(scope="module", params=[False, True], ids=["one series", "mixed series"])
def examples_by_split(request):
    """Examples of two series, the second of which was off the menu for 30 days."""
    rng = np.random.default_rng(7)
    units = rng.poisson(30, 140)
    units[60:90] = 0
    sales = pl.concat([make_poisson_sales(rng, [20]), make_sales(units)])
    context, _, settings = prepare_model_inputs(sales)
    sampler = WindowSampler(context, HORIZON, settings)
    splits = {"training": sampler.training_periods, "validation": sampler.validation_periods}
    return {
        name: sampler.sample_examples(periods, 500, 8, mix_series=request.param)
        for name, periods in splits.items()
    }


def test_training_targets_precede_validation_targets(examples_by_split):
    training_periods, validation_periods = (
        examples.feature_index.target_period[examples.is_usable]
        for examples in examples_by_split.values()
    )
    assert training_periods.max() < validation_periods.min()


def test_training_targets_cover_horizon(examples_by_split):
    examples = examples_by_split["training"]
    assert set(examples.feature_index.periods_ahead[examples.is_usable]) == set(range(HORIZON))


def test_off_menu_targets_have_no_weight(examples_by_split):
    examples = examples_by_split["training"]
    is_off_menu = (examples.feature_index.series == 1) & (examples.units == 0)
    assert is_off_menu.any()
    assert not examples.sample_weight[is_off_menu].any()
