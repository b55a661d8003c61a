"""Stagewise training of one component: a ridge regression, then an MLP, then boosted trees.

Each stage fits the residuals of the stages before it. It is trained first without the validation
rows, which decide how much of it to keep, and then with them, so that it learns the latest periods.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.models.default.booster_model import BoosterModel
from shelfcast.models.default.losses import MAX_SCORE_MAGNITUDE, LossFunction
from shelfcast.models.default.residual_mlp import ResidualMLP, ResidualMLPTrainer
from shelfcast.models.default.ridge import INTERCEPT_NAME, RidgeModel, RidgeSolver
from shelfcast.models.design_matrix import DesignMatrix
from shelfcast.models.training_sample import TrainingSample
from shelfcast.run_log import RunLog
from shelfcast.runtime.lightgbm_library import Booster

EARLY_STOPPING_PATIENCE_TREES = 8  # The validation loss is noisy, and often falls again.
REFIT_TREE_FRACTION = 0.4  # The trees to add on all rows, as a fraction of those that were kept.
MIN_NONLINEAR_ROWS = 300  # With fewer rows, an MLP or trees could only memorize them.


@dataclass(frozen=True)
class AdditiveComponent:
    """A regression, and the MLP and trees that correct it. Its score is the sum of theirs."""

    ridge: RidgeModel
    booster: BoosterModel | None = None
    mlp: ResidualMLP | None = None

    def compute_score(self, design: DesignMatrix, tree_inputs: Floats) -> Floats:
        """Return the [row] scores of `design`. `tree_inputs` [feature, row] are for the trees."""
        score = self.ridge.compute_score(design)
        if self.mlp is not None:
            score += self.mlp.compute_score(design)
        if self.booster is not None:
            score += self.booster.forest.compute_score(tree_inputs)
        return score


@dataclass(frozen=True)
class ComponentTask:
    """The objective and the hyperparameters of one component."""

    loss: LossFunction
    target: Floats  # [row]
    sample_weight: Floats  # [row]: a weight of 0 excludes the row
    ridge_penalty: float
    max_trees: int = 0
    lightgbm_params: dict[str, Any] = field(default_factory=dict)  # They override the trainer's.
    min_gain: float = 0  # The fraction of the validation error that each tree must remove.
    use_mlp: bool = False  # The MLP trains on all rows, and the trees then on the thinned rows.
    penalty_multipliers: dict[str, float] = field(default_factory=dict)  # By ridge term.
    excluded_tree_features: Collection[str] = ()


class ComponentTrainer:
    """Fits components to `design`, the features of the rows of `sample`."""

    def __init__(
        self,
        design: DesignMatrix,
        sample: TrainingSample,
        lightgbm_params: dict[str, Any],
        log: RunLog,
    ) -> None:
        self.design = design
        self.sample = sample
        self.log = log
        self.tree_feature_names = design.get_tree_feature_names()
        self.lightgbm_params = dict(lightgbm_params)
        constraints = [
            -1 if design.features[name].is_monotone_decreasing else 0
            for name in self.tree_feature_names
        ]
        if any(constraints):
            self.lightgbm_params["monotone_constraints"] = constraints

    def fit(
        self, initial_ridge: RidgeModel, task: ComponentTask
    ) -> tuple[AdditiveComponent, Floats]:
        """Return the component, and its [row] scores from before it saw the validation rows."""
        self.log.check_cancellation()
        rows = np.flatnonzero(task.sample_weight > 0)
        if not len(rows):
            return AdditiveComponent(initial_ridge), initial_ridge.compute_score(self.design)

        is_validation = self.sample.is_validation
        training_weight = np.where(is_validation, 0, task.sample_weight)
        term_names = (*initial_ridge.feature_names, INTERCEPT_NAME)
        multipliers = np.array([task.penalty_multipliers.get(name, 1) for name in term_names])
        penalties = task.ridge_penalty * multipliers
        solver = RidgeSolver(initial_ridge, self.design, task.loss, task.target, task.sample_weight)
        holdout_score = solver.fit(training_weight, penalties).compute_score(self.design)
        ridge = solver.fit(task.sample_weight, penalties)
        if violations := self._find_monotonicity_violations(ridge):
            return self.fit(_exclude_terms(initial_ridge, violations), task)

        has_validation_split = 0 < is_validation[rows].sum() < len(rows)
        if len(rows) < MIN_NONLINEAR_ROWS or not has_validation_split:
            return AdditiveComponent(ridge), holdout_score

        final_score = ridge.compute_score(self.design)
        mlp, booster = None, None
        if task.use_mlp:
            mlp = self._fit_mlp(task, holdout_score, final_score)
            rows = rows[self.sample.thinning_mask[rows]]
        if task.max_trees:
            booster = self._fit_booster(task, rows, holdout_score, final_score)
        return AdditiveComponent(ridge, booster, mlp), holdout_score

    def _find_monotonicity_violations(self, ridge: RidgeModel) -> set[str]:
        """Return the features that must not raise the score, but have a positive coefficient."""
        coefficients = ridge.prior_coefficients + ridge.learned_coefficients
        return {
            name
            for name, coefficient in zip(ridge.feature_names, coefficients, strict=True)
            if coefficient > 0 and self.design.features[name].is_monotone_decreasing
        }

    def _fit_mlp(
        self, task: ComponentTask, holdout_score: Floats, final_score: Floats
    ) -> ResidualMLP:
        """Return the MLP, and add its corrections to `holdout_score` and `final_score` in place."""
        trainer = ResidualMLPTrainer(
            self.design,
            task.loss,
            task.target,
            self.sample.effective_sample_size,
            self.lightgbm_params["seed"],
        )
        is_validation = self.sample.is_validation
        trainer.train_round(holdout_score, np.where(is_validation, 0, task.sample_weight))
        validation_weight = np.where(is_validation, task.sample_weight, 0)
        holdout_score += trainer.calibrate_output_multiplier(holdout_score, validation_weight)
        trainer.train_round(final_score, task.sample_weight)
        final_score += trainer.correction * trainer.output_multiplier
        return trainer.build_model()

    def _fit_booster(
        self, task: ComponentTask, rows: Ints, holdout_score: Floats, final_score: Floats
    ) -> BoosterModel | None:
        """Return the trees, or None if none helps. `holdout_score` is corrected in place."""
        # No feature is named "", so an excluded one becomes a constant and keeps its column index.
        column_names = [
            "" if name in task.excluded_tree_features else name for name in self.tree_feature_names
        ]
        matrix = self.design.to_array(column_names, rows).T
        booster = Booster(matrix, self.lightgbm_params, self.lightgbm_params | task.lightgbm_params)
        trainer = _BoosterTrainer(booster, task, rows, self.log)
        tree_count, holdout_score[rows] = trainer.fit_with_early_stopping(
            holdout_score[rows], self.sample.is_validation[rows]
        )
        if not tree_count:
            return None
        trainer.add_trees(final_score[rows], int(tree_count * REFIT_TREE_FRACTION) + 1)
        # The parameters section includes the thread count, which must not change a stored model.
        return BoosterModel(booster.serialize_model().partition("\nparameters:")[0])


class _BoosterTrainer:
    """Adds trees to a `Booster` whose data set is the `rows` of `task`."""

    def __init__(self, booster: Booster, task: ComponentTask, rows: Ints, log: RunLog) -> None:
        self.log = log
        self.booster = booster
        self.task = task
        self.target = task.target[rows]
        self.sample_weight = task.sample_weight[rows]

    def fit_with_early_stopping(self, offset: Floats, is_validation: Bools) -> tuple[int, Floats]:
        """Boost from the scores `offset` without the validation rows, and keep the best iteration.

        Return the number of trees that were kept, and the scores that they give.
        """
        loss = self.task.loss
        training_weight = np.where(is_validation, 0, self.sample_weight)
        validation_rows = np.flatnonzero(is_validation & (self.sample_weight != 0))
        target, weight = self.target[validation_rows], self.sample_weight[validation_rows]
        gradient, hessian = loss.compute_gradient_and_hessian(offset[validation_rows], target)
        # This is the second-order estimate of the loss that a perfect fit would remove.
        weighted_errors = weight * gradient**2 / hessian.clip(1e-6)
        penalty_per_tree = self.task.min_gain * weighted_errors.sum(dtype=float) / 2
        penalized_losses: list[float] = []
        best_score = offset

        def evaluate_objective(correction: Floats) -> tuple[Floats, Floats]:
            """Record the validation loss of the trees so far, and return the next derivatives."""
            nonlocal best_score
            score = offset + correction.astype(np.float32)
            row_losses = weight * loss.compute_loss(score[validation_rows], target)
            tree_penalty = penalty_per_tree * len(penalized_losses)
            penalized_losses.append(row_losses.sum(dtype=float) + tree_penalty)
            if penalized_losses[-1] <= min(penalized_losses):
                best_score = score
            return self._compute_derivatives(score, training_weight)

        for _ in range(self.task.max_trees):
            is_finished = self.booster.add_tree(evaluate_objective)
            trees_since_best = len(penalized_losses) - np.argmin(penalized_losses)
            if is_finished or trees_since_best > EARLY_STOPPING_PATIENCE_TREES:
                break
        tree_count = min(int(np.argmin(penalized_losses)), self.booster.tree_count)
        for _ in range(self.booster.tree_count - tree_count):
            self.booster.remove_last_tree()
        return tree_count, best_score

    def add_trees(self, offset: Floats, tree_count: int) -> None:
        """Add `tree_count` trees that are trained on all rows, from the scores `offset`."""

        def evaluate_objective(correction: Floats) -> tuple[Floats, Floats]:
            score = offset + correction.astype(np.float32)
            return self._compute_derivatives(score, self.sample_weight)

        for _ in range(tree_count):
            self.booster.add_tree(evaluate_objective)

    def _compute_derivatives(self, score: Floats, weight: Floats) -> tuple[Floats, Floats]:
        self.log.check_cancellation()  # This runs once for each tree.
        score = score.clip(-MAX_SCORE_MAGNITUDE, MAX_SCORE_MAGNITUDE)
        gradient, hessian = self.task.loss.compute_gradient_and_hessian(score, self.target)
        return gradient * weight, hessian * weight


def _exclude_terms(initial_ridge: RidgeModel, excluded_names: set[str]) -> RidgeModel:
    priors = zip(initial_ridge.feature_names, initial_ridge.prior_coefficients, strict=True)
    remaining_priors = {name: prior for name, prior in priors if name not in excluded_names}
    return RidgeModel.from_priors(remaining_priors, initial_ridge.intercept)
