"""The default model's residual MLP and its trainer."""

from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from shelfcast.features.feature_index import Feature
from shelfcast.models.default.losses import TweedieLoss
from shelfcast.models.default.residual_mlp import ResidualMLPTrainer
from shelfcast.models.design_matrix import DesignMatrix

ROW_COUNT = 40_000
BASELINE = np.array([[0.2], [95.0], [0.0]])
INPUTS = np.array([[1.0], [120.0], [-1.0]])


def make_design(**columns):
    features = {
        name: Feature(name, name, values.astype(np.float32)) for name, values in columns.items()
    }
    return DesignMatrix(features, len(next(iter(columns.values()))))


def make_trainer(design, target):
    return ResidualMLPTrainer(
        design, TweedieLoss(1.3), target, effective_sample_size=ROW_COUNT, seed=0
    )


@pytest.fixture(scope="module")
def interaction_fit():
    """Sales rise by half where two signs are equal, which no additive model can represent."""
    rng = np.random.default_rng(1)
    first_sign, second_sign, noise = rng.choice([-1, 1], (3, ROW_COUNT))
    design = make_design(first=first_sign, second=100 + 20 * second_sign, noise=noise)
    true_factors = 1.5 ** (first_sign == second_sign)
    trainer = make_trainer(design, (rng.poisson(20 * true_factors) / 20).astype(np.float32))
    trainer.train_round(np.zeros(ROW_COUNT, np.float32), np.ones(ROW_COUNT, np.float32))
    return SimpleNamespace(
        design=design,
        correction=trainer.correction,
        mlp=trainer.build_model(),
        true_factors=true_factors,
    )


def test_trainer_learns_interaction(interaction_fit):
    assert np.exp(interaction_fit.correction) == approx(interaction_fit.true_factors, rel=0.08)


def test_built_model_reproduces_trainer_correction(interaction_fit):
    scores = interaction_fit.mlp.compute_score(interaction_fit.design)
    assert scores == approx(interaction_fit.correction, abs=1e-4)


def test_trainer_discards_correction_that_validation_contradicts(rng):
    sign = rng.choice([-1, 1], ROW_COUNT)
    is_validation = np.arange(ROW_COUNT) > 0.9 * ROW_COUNT
    design, offset = make_design(sign=sign), np.zeros(ROW_COUNT, np.float32)
    target = (1 + 0.2 * np.where(is_validation, -sign, sign)).astype(np.float32)
    trainer = make_trainer(design, target)
    trainer.train_round(offset, ~is_validation)
    assert trainer.correction.std() > 0.1
    assert not trainer.calibrate_output_multiplier(offset, is_validation).any()
    assert not trainer.build_model().compute_score(design).any()


@pytest.mark.parametrize("row_count", [1, 7, 130])
def test_score_does_not_depend_on_other_rows(interaction_fit, row_count):
    design, mlp, rows = interaction_fit.design, interaction_fit.mlp, slice(3, 3 + row_count)
    subset = make_design(
        **{name: feature.values[rows] for name, feature in design.features.items()}
    )
    assert mlp.compute_score(subset).tolist() == mlp.compute_score(design)[rows].tolist()


def test_score_clips_inputs_to_training_range(interaction_fit):
    design = make_design(first=np.ones(2), second=np.array([120, 1e9]), noise=np.ones(2))
    score_at_maximum, score_beyond_maximum = interaction_fit.mlp.compute_score(design)
    assert score_at_maximum == score_beyond_maximum


def test_integrated_gradients_match_numerical_integration(interaction_fit):
    mlp, step_count = interaction_fit.mlp, 20_000
    path = BASELINE + (INPUTS - BASELINE) * (np.arange(step_count) + 0.5) / step_count
    half_steps = np.eye(3)[:, :, None] * (INPUTS - BASELINE) / step_count / 2
    expected = [(mlp.forward(path + step) - mlp.forward(path - step)).sum() for step in half_steps]
    assert mlp.compute_integrated_gradients(INPUTS, BASELINE).ravel() == approx(expected, abs=1e-4)


def test_integrated_gradients_sum_to_score_difference(interaction_fit):
    mlp = interaction_fit.mlp
    expected = (mlp.forward(INPUTS) - mlp.forward(BASELINE)).item()
    assert mlp.compute_integrated_gradients(INPUTS, BASELINE).sum() == approx(expected)
