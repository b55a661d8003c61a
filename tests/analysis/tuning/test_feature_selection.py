"""The detection of weak and repeated features."""

import numpy as np
import pytest
from support.analysis_sales import TUNE_HISTORY_DAYS, TUNE_OPTIONS, make_promoted_sales
from support.model_inputs import prepare_model_inputs

from shelfcast import models
from shelfcast.analysis.tuning.feature_selection import find_redundant_features


@pytest.fixture(scope="module")
def model_and_redundant_features():
    """A model with a promotion, an exact copy of it and a column of noise as covariates."""
    noise = np.random.default_rng(7).integers(0, 2, 3 * TUNE_HISTORY_DAYS)
    sales = make_promoted_sales().with_columns(copy="promo", noise=noise)
    options = {name: value for name, value in TUNE_OPTIONS.items() if name != "budget"}
    context, horizon, settings = prepare_model_inputs(
        sales, known="promo,copy,noise", trees=0, **options
    )
    model = models.fit(context, horizon, settings)
    return model, find_redundant_features(model, context, horizon)


def has_promotion_feature(names):
    """Return whether any of `names` is a feature of the promotion or of its copy."""
    return any("promo" in name or "copy" in name for name in names)


def test_find_redundant_features_reports_noise_as_weak(model_and_redundant_features):
    _, redundant_features = model_and_redundant_features
    assert any("noise" in name for name in redundant_features["weak"])


def test_find_redundant_features_keeps_one_of_two_copies(model_and_redundant_features):
    model, redundant_features = model_and_redundant_features
    assert has_promotion_feature(redundant_features["repeats"])
    kept_names = set(model.mean_component.ridge.feature_names).difference(
        model.scale_component.ridge.feature_names, *redundant_features.values()
    )
    assert has_promotion_feature(kept_names)
