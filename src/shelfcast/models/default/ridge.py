"""A generalized linear model whose ridge penalty shrinks towards prior coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.features.prior_features import LEVEL_CAUSE
from shelfcast.models.default.losses import MAX_SCORE_MAGNITUDE, LossFunction
from shelfcast.models.design_matrix import DesignMatrix

INTERCEPT_NAME = ""  # The intercept's key in a mapping of terms.
MAX_RIDGE_ROWS = 60_000  # More rows would hardly change so few coefficients.
MAX_LEVEL_Z_SCORE = 3  # A level feature's learned effect is constant beyond this z-score.
REFERENCE_FEATURE_RANGE = 4.0  # A feature with a wider range is penalized as if rescaled to this.
MAX_NEWTON_ITERATIONS = 12  # Newton's method ends after this many, even if it has not converged.
MIN_NEWTON_STEP = 1e-4  # The line search ends when no coefficient would change by more.
LOSS_TOLERANCE = 3e-5  # Newton's method ends when an iteration reduces the loss by less.


@dataclass(frozen=True)
class RidgeModel:
    """Score = intercept + prior_coefficients · inputs + learned_coefficients · clipped inputs.

    Inputs are clipped to the range seen in training, so only the prior extrapolates. All arrays
    are [feature].
    """

    feature_names: list[str]
    prior_coefficients: Floats
    learned_coefficients: Floats
    feature_min: Floats
    feature_max: Floats
    intercept: float

    @classmethod
    def from_priors(cls, priors: Mapping[str, float], intercept: float) -> Self:
        """Return the untrained model with the coefficients `priors`, by feature name."""
        zeros = np.zeros(len(priors), np.float32)
        return cls(
            feature_names=list(priors),
            prior_coefficients=np.array(list(priors.values()), np.float32),
            learned_coefficients=zeros,
            feature_min=zeros,
            feature_max=zeros,
            intercept=intercept,
        )

    def compute_terms(self, design: DesignMatrix) -> Floats:
        """Return [feature, row]: what each feature of `design` adds to the score."""
        inputs = design.to_array(self.feature_names)
        clipped_inputs = inputs.clip(self.feature_min[:, None], self.feature_max[:, None])
        prior_terms = self.prior_coefficients[:, None] * inputs
        return prior_terms + self.learned_coefficients[:, None] * clipped_inputs

    def compute_score(self, design: DesignMatrix) -> Floats:
        """Return the [row] scores of `design`. A feature that it lacks adds nothing."""
        score = np.full(design.row_count, self.intercept, np.float32)
        # A matrix product's rounding would make a row's score depend on its batch.
        for index, name in enumerate(self.feature_names):
            if name not in design.features:
                continue
            values = design.features[name].values.astype(np.float32, copy=False)
            clipped_values = values.clip(self.feature_min[index], self.feature_max[index])
            score += self.learned_coefficients[index] * clipped_values
            if self.prior_coefficients[index]:
                score += self.prior_coefficients[index] * values
        return score


class RidgeSolver:
    """Fits one regression repeatedly with different weights, each time from the last solution."""

    def __init__(
        self,
        initial_model: RidgeModel,
        design: DesignMatrix,
        loss: LossFunction,
        target: Floats,
        sample_weight: Floats,
    ) -> None:
        rows = np.flatnonzero(sample_weight > 0)
        rows = rows[:: len(rows) // MAX_RIDGE_ROWS + 1]
        self.row_indices = rows
        self.initial_model = initial_model
        self.loss = loss
        self.target = target[rows]

        features = [design.features[name] for name in initial_model.feature_names]
        inputs = np.ones((len(features) + 1, len(rows)), np.float32)
        feature_inputs = inputs[:-1]  # A view without the last row, which is the intercept's.
        for values, feature in zip(feature_inputs, features, strict=True):
            values[:] = feature.values.take(rows)
        prior_score = initial_model.prior_coefficients @ feature_inputs
        self.offset = prior_score + np.float32(initial_model.intercept)

        # What stable weeks show about a level feature does not apply to a level shift.
        normalized_weight = sample_weight[rows] / sample_weight[rows].sum()
        for values, feature in zip(feature_inputs, features, strict=True):
            if feature.cause == LEVEL_CAUSE:
                mean = values @ normalized_weight
                limit = MAX_LEVEL_Z_SCORE * np.sqrt((values - mean) ** 2 @ normalized_weight)
                values.clip(mean - limit, mean + limit, out=values)

        self.feature_min = feature_inputs.min(1)
        self.feature_max = feature_inputs.max(1)
        self.feature_mean = feature_inputs.mean(1)
        feature_inputs -= self.feature_mean[:, None]
        self.centered_inputs = inputs
        self.coefficients = np.zeros(len(inputs))

    def fit(self, sample_weight: Floats, penalty: float | Floats) -> RidgeModel:
        """Return the model that minimizes the weighted mean loss plus the ridge `penalty`.

        `sample_weight` is [row], and `penalty` is a scalar or [feature + 1], the intercept last.
        The method is Fisher scoring, with each step halved until the loss decreases.
        """
        weight = sample_weight[self.row_indices]
        weight = weight / max(weight.sum().item(), 1e-9)
        relative_ranges = ((self.feature_max - self.feature_min) / REFERENCE_FEATURE_RANGE).clip(1)
        penalties = penalty * np.r_[relative_ranges**2, 1]

        def evaluate_objective(coefficients: Floats) -> tuple[float, Floats]:
            """Return the penalized loss and the [row] scores."""
            score = self.offset + coefficients.astype(np.float32) @ self.centered_inputs
            score = score.clip(-MAX_SCORE_MAGNITUDE, MAX_SCORE_MAGNITUDE)
            mean_loss = (weight * self.loss.compute_loss(score, self.target)).sum(dtype=float)
            return mean_loss + penalties @ coefficients**2 / 2, score

        objective, score = evaluate_objective(self.coefficients)
        for _ in range(MAX_NEWTON_ITERATIONS):
            step = self._compute_newton_step(score, weight, penalties)
            new_objective, score = evaluate_objective(self.coefficients - step)
            while new_objective > objective and np.abs(step).max() > MIN_NEWTON_STEP:
                step /= 2
                new_objective, score = evaluate_objective(self.coefficients - step)
            self.coefficients -= step
            if objective - new_objective < LOSS_TOLERANCE:
                break
            objective = new_objective
        return self._build_model()

    def _compute_newton_step(self, score: Floats, weight: Floats, penalties: Floats) -> Floats:
        row_gradients, row_hessians = self.loss.compute_gradient_and_hessian(score, self.target)
        weighted_inputs = self.centered_inputs * np.sqrt(weight * row_hessians)
        gradient = self.centered_inputs @ (weight * row_gradients) + penalties * self.coefficients
        hessian = weighted_inputs @ weighted_inputs.T + np.diag(penalties + 1e-7)
        return np.linalg.solve(hessian, gradient)

    def _build_model(self) -> RidgeModel:
        learned_coefficients = self.coefficients[:-1].astype(np.float32)
        centering_offset = learned_coefficients @ self.feature_mean
        intercept = self.initial_model.intercept + self.coefficients[-1] - centering_offset
        return RidgeModel(
            feature_names=self.initial_model.feature_names,
            prior_coefficients=self.initial_model.prior_coefficients,
            learned_coefficients=learned_coefficients,
            feature_min=self.feature_min,
            feature_max=self.feature_max,
            intercept=float(intercept),
        )
