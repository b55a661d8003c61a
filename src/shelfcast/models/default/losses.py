"""Loss functions of a raw score, with their gradients and expected Hessians."""

from typing import Protocol

import numpy as np

from shelfcast.arrays import Floats

MAX_SCORE_MAGNITUDE = 25  # Trainers clip a score to this, so that its exponential stays finite.
MAX_LOG_ODDS = 30  # Log odds are clipped to this magnitude before they are exponentiated.


class LossFunction(Protocol):
    """A loss that is a sum over rows. `score`, `target` and all results are [row]."""

    def compute_gradient_and_hessian(self, score: Floats, target: Floats) -> tuple[Floats, Floats]:
        """Return the first and the expected second derivative with respect to `score`."""

    def compute_loss(self, score: Floats, target: Floats) -> Floats:
        """Return the loss, up to a term that does not depend on `score`."""


class TweedieLoss:
    """The Tweedie loss with a log link. The variance is proportional to the mean to `power`."""

    def __init__(self, power: float) -> None:
        self.power = power

    def compute_gradient_and_hessian(self, score: Floats, target: Floats) -> tuple[Floats, Floats]:
        """Return the [row] gradient and expected Hessian with respect to `score`, the log mean."""
        mean = np.exp(score)
        mean_to_variance_ratio = np.exp(score * np.float32(1 - self.power))
        return (mean - target) * mean_to_variance_ratio, mean * mean_to_variance_ratio

    def compute_loss(self, score: Floats, target: Floats) -> Floats:
        """Return the [row] negative log likelihood of `target`, up to a constant in `score`."""
        mean_to_variance_ratio = np.exp(score * np.float32(1 - self.power))
        return mean_to_variance_ratio * (
            np.exp(score) / (2 - self.power) + target / (self.power - 1)
        )


class LogisticLoss:
    """The log loss of a target of 0 or 1, whose predicted log odds are the score."""

    def compute_gradient_and_hessian(self, score: Floats, target: Floats) -> tuple[Floats, Floats]:
        """Return the [row] gradient and Hessian with respect to `score`, the log odds."""
        probability = compute_sigmoid(score)
        return probability - target, probability * (1 - probability)

    def compute_loss(self, score: Floats, target: Floats) -> Floats:
        """Return the [row] negative log likelihood of `target`, capped near `MAX_LOG_ODDS`."""
        return np.log1p(np.exp((score * (1 - 2 * target)).clip(max=MAX_LOG_ODDS)))


def compute_sigmoid(log_odds: Floats) -> Floats:
    """Return the probabilities that have `log_odds`."""
    return 1 / (1 + np.exp(-log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))
