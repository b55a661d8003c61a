"""A NumPy MLP with one hidden layer. It learns smooth interactions from fewer rows than trees."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.models.default.losses import LossFunction
from shelfcast.models.design_matrix import DesignMatrix

HIDDEN_UNIT_COUNT = 32  # The width of the only hidden layer.
MLP_CHUNK_ROWS = 4000  # The rows whose features fit in the processor's cache.

# Standardization of the inputs.
MAX_STATISTICS_ROWS = 20_000  # The rows on which the means and standard deviations are measured.
MIN_MLP_FEATURE_STD = 0.3  # Features are log ratios, and a nearly constant one is not amplified.
MAX_FEATURE_Z_SCORE = 5

# A round of training takes TARGET_STEPS_PER_ROUND, as far as the limits on epochs allow.
MLP_BATCH_SIZE = 512
TARGET_STEPS_PER_ROUND = 300
MIN_EPOCHS_PER_ROUND = 1.3
MAX_EPOCHS_PER_ROUND = 8
MLP_LEARNING_RATE = 0.005
WARMUP_STEPS = 20
FIRST_MOMENT_RATE = 0.1  # 1 − β₁ of Adam.
SECOND_MOMENT_RATE = 0.01  # 1 − β₂ of Adam.
AVERAGING_WINDOW_FRACTION = 0.4  # The span of the weights' moving average ÷ the steps of a round.
TRAINING_SCORE_RANGE = (-8, 4)

# Regularization is interpolated by effective sample size. A smaller sample gets more.
SAMPLE_SIZE_KNOTS = (3000, 15_000)
DROPOUT_AT_KNOTS = (0.3, 0.15)
WEIGHT_DECAY_AT_KNOTS = (2.0, 1.0)

# This is added to the validated output multiplier, so that a few atypical weeks cannot zero it.
OUTPUT_MULTIPLIER_BIAS = 0.5


@dataclass(frozen=True)
class ResidualMLP:
    """Score = output_weights · ReLU(hidden_weights · inputs + hidden_bias) + intercept.

    The inputs are clipped to the range that was seen in training.
    """

    feature_names: list[str]
    feature_min: Floats  # [feature]
    feature_max: Floats  # [feature]
    hidden_weights: Floats  # [unit, feature]
    hidden_bias: Floats  # [unit]
    output_weights: Floats  # [unit]
    intercept: float

    def build_inputs(self, design: DesignMatrix, rows: slice = slice(None)) -> Floats:
        """Return the clipped [feature, row] inputs for the `rows` of `design`.

        They are float64, so that rounding cannot make a row's score depend on its batch.
        """
        inputs = design.to_array(self.feature_names, rows)
        inputs.clip(self.feature_min[:, None], self.feature_max[:, None], out=inputs)
        inputs[[name not in design.features for name in self.feature_names]] = 0
        return inputs.astype(float)

    def compute_score(self, design: DesignMatrix) -> Floats:
        """Return the float32 [row] scores of `design`."""
        scores = [self.forward(self.build_inputs(design, rows)) for rows in _split_rows(design)]
        return np.concatenate(scores, dtype=np.float32)

    def forward(self, inputs: Floats) -> Floats:
        """Return the [row] scores of `inputs` [feature, row]."""
        activations = np.maximum(self._compute_preactivations(inputs), 0)
        return self.output_weights @ activations + self.intercept

    def compute_integrated_gradients(self, inputs: Floats, baseline: Floats) -> Floats:
        """Return [feature, row]: what each feature adds from `baseline` [feature, 1] to `inputs`.

        These are integrated gradients (Sundararajan, Taly and Yan, 2017). They have a closed form
        here, since each ReLU is active on a known fraction of the straight path.
        """
        start, end = self._compute_preactivations(baseline), self._compute_preactivations(inputs)
        active_fraction = (start.clip(0) + end.clip(0)) / (np.abs(start) + np.abs(end)).clip(1e-30)
        mean_gradients = self.hidden_weights.T @ (self.output_weights[:, None] * active_fraction)
        return (inputs - baseline) * mean_gradients

    def _compute_preactivations(self, inputs: Floats) -> Floats:
        return self.hidden_weights @ inputs + self.hidden_bias[:, None]


class _LayerViews(NamedTuple):
    """Writable views of the parts of a flat weight vector."""

    hidden_weights: Floats  # [feature, unit]
    hidden_bias: Floats  # [unit]
    output_weights: Floats  # [unit]
    intercept: Floats  # [1]


class ResidualMLPTrainer:
    """Trains by AdamW with input dropout, and keeps a moving average of the weights.

    `correction` holds the averaged network's [row] outputs, before `output_multiplier`.
    """

    def __init__(
        self,
        design: DesignMatrix,
        loss: LossFunction,
        target: Floats,
        effective_sample_size: float,
        seed: int,
    ) -> None:
        self.loss = loss
        self.target = target
        self.rng = np.random.default_rng(seed)
        self.feature_names = design.get_mlp_feature_names()
        feature_count = len(self.feature_names)

        stride = design.row_count // MAX_STATISTICS_ROWS + 1
        subsample = design.to_array(self.feature_names, slice(None, None, stride))
        self.feature_mean = subsample.mean(1)
        self.feature_std = subsample.std(1).clip(MIN_MLP_FEATURE_STD)
        columns = (design.features[name].values for name in self.feature_names)
        ranges = [(values.min(), values.max()) for values in columns]
        minimum, maximum = np.array(ranges, np.float32).T
        max_deviation = MAX_FEATURE_Z_SCORE * self.feature_std
        self.feature_min = np.maximum(minimum, self.feature_mean - max_deviation)
        self.feature_max = np.minimum(maximum, self.feature_mean + max_deviation)
        self.standardized_inputs = self._standardize_inputs(design)

        # Only the hidden weights are random, so the initial score is 0.
        hidden_weight_count = feature_count * HIDDEN_UNIT_COUNT
        self.weights = np.zeros(hidden_weight_count + 2 * HIDDEN_UNIT_COUNT + 1, np.float32)
        self.weights[:hidden_weight_count] = self.rng.normal(
            0, 0.2 / np.sqrt(feature_count), hidden_weight_count
        )
        self.averaged_weights = self.weights.copy()
        self.first_moment, self.second_moment = np.zeros((2, len(self.weights)), np.float32)
        self.step_count = 0
        self.output_multiplier = 1.0
        self.correction: Floats = np.zeros(design.row_count, np.float32)

        dropout, self.weight_decay = (
            float(np.interp(effective_sample_size, SAMPLE_SIZE_KNOTS, knot_values))
            for knot_values in (DROPOUT_AT_KNOTS, WEIGHT_DECAY_AT_KNOTS)
        )
        # The masks are drawn once, and each batch uses a random slice of them.
        is_kept = self.rng.random((4 * MLP_BATCH_SIZE, feature_count), np.float32) >= dropout
        self.dropout_masks = is_kept / np.float32(1 - dropout)

    def train_round(self, offset: Floats, sample_weight: Floats) -> None:
        """Continue training to correct the scores `offset` [row], and update `correction`."""
        rows = np.flatnonzero(sample_weight > 0)
        epochs = np.clip(
            TARGET_STEPS_PER_ROUND * MLP_BATCH_SIZE / len(rows),
            MIN_EPOCHS_PER_ROUND,
            MAX_EPOCHS_PER_ROUND,
        )
        shuffled_rows = np.concatenate([self.rng.permutation(rows) for _ in range(int(epochs) + 1)])
        example_count = int(epochs * len(rows))
        batches = np.array_split(shuffled_rows[:example_count], example_count // MLP_BATCH_SIZE + 1)
        averaging_window = AVERAGING_WINDOW_FRACTION * len(batches) + 1
        for batch in batches:
            self._apply_gradient(self._compute_gradient(batch, offset[batch], sample_weight[batch]))
            averaged_steps = min(averaging_window, self.step_count)
            self.averaged_weights += (self.weights - self.averaged_weights) / averaged_steps

        hidden_weights, hidden_bias, output_weights, intercept = _split_weights(
            self.averaged_weights
        )
        self.correction = (
            np.maximum(self.standardized_inputs @ hidden_weights + hidden_bias, 0) @ output_weights
            + intercept
        )
        # Without dropout the network is slightly biased. A Newton step on the intercept fixes that.
        gradient, hessian = self.loss.compute_gradient_and_hessian(
            offset + self.correction, self.target
        )
        bias = sample_weight @ gradient / (sample_weight @ hessian)
        intercept -= bias
        self.correction -= bias

    def calibrate_output_multiplier(self, offset: Floats, validation_weight: Floats) -> Floats:
        """Set `output_multiplier` by a Newton step on unseen rows. Return the scaled correction."""
        gradient, hessian = self.loss.compute_gradient_and_hessian(offset, self.target)
        slope = -(validation_weight * gradient) @ self.correction
        curvature = (validation_weight * hessian) @ self.correction**2 + 1e-9
        self.output_multiplier = float(np.clip(slope / curvature + OUTPUT_MULTIPLIER_BIAS, 0, 1))
        return self.correction * self.output_multiplier

    def build_model(self) -> ResidualMLP:
        """Return the averaged network, with standardization and `output_multiplier` folded in."""
        layers = _split_weights(self.averaged_weights.astype(float))
        hidden_weights = layers.hidden_weights.T / self.feature_std
        return ResidualMLP(
            feature_names=self.feature_names,
            feature_min=self.feature_min,
            feature_max=self.feature_max,
            hidden_weights=hidden_weights,
            hidden_bias=layers.hidden_bias - hidden_weights @ self.feature_mean,
            output_weights=layers.output_weights * self.output_multiplier,
            intercept=layers.intercept.item() * self.output_multiplier,
        )

    def _standardize_inputs(self, design: DesignMatrix) -> Floats:
        """Return the [row, feature] z-scores of the clipped features."""
        inputs = np.empty((design.row_count, len(self.feature_names)), np.float32)
        for rows in _split_rows(design):
            chunk = design.to_array(self.feature_names, rows)
            chunk.clip(self.feature_min[:, None], self.feature_max[:, None], out=chunk)
            chunk -= self.feature_mean[:, None]
            np.divide(chunk.T, self.feature_std, out=inputs[rows])
        return inputs

    def _compute_gradient(self, batch: Ints, offset: Floats, sample_weight: Floats) -> Floats:
        """Return the gradient of the loss of `batch`, in the layout of `weights`."""
        hidden_weights, hidden_bias, output_weights, intercept = _split_weights(self.weights)
        inputs = self.standardized_inputs.take(batch, axis=0)
        mask_start = self.rng.integers(3 * MLP_BATCH_SIZE)
        inputs *= self.dropout_masks[mask_start : mask_start + len(inputs)]
        activations = np.maximum(inputs @ hidden_weights + hidden_bias, 0)
        score = (offset + activations @ output_weights + intercept).clip(*TRAINING_SCORE_RANGE)

        loss_gradient, _ = self.loss.compute_gradient_and_hessian(score, self.target[batch])
        score_gradient = loss_gradient * sample_weight
        gated_gradient = (activations > 0) * score_gradient[:, None]
        layer_gradients = (
            (inputs.T @ gated_gradient) * output_weights,
            gated_gradient.sum(0) * output_weights,
            score_gradient @ activations,
            score_gradient.sum(),
        )
        return np.concatenate([gradient.ravel() for gradient in layer_gradients])

    def _apply_gradient(self, gradient: Floats) -> None:
        self.step_count += 1
        self.first_moment += FIRST_MOMENT_RATE * (gradient - self.first_moment)
        second_moment_rate = max(SECOND_MOMENT_RATE, 1 / self.step_count)
        self.second_moment += second_moment_rate * (gradient**2 - self.second_moment)
        learning_rate = MLP_LEARNING_RATE * min(1, self.step_count / WARMUP_STEPS)
        direction = self.first_moment / (np.sqrt(self.second_moment) + 1e-6)
        self.weights -= learning_rate * (direction + self.weight_decay * self.weights)


def _split_rows(design: DesignMatrix) -> list[slice]:
    """Return at least one slice, each of at most MLP_CHUNK_ROWS rows."""
    starts = range(0, max(design.row_count, 1), MLP_CHUNK_ROWS)
    return [slice(start, start + MLP_CHUNK_ROWS) for start in starts]


def _split_weights(weights: Floats) -> _LayerViews:
    unit_rows = weights[:-1].reshape(-1, HIDDEN_UNIT_COUNT)
    return _LayerViews(unit_rows[:-2], unit_rows[-2], unit_rows[-1], weights[-1:])
