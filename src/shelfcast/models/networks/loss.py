"""The training objective of the networks."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from shelfcast.models.distribution_builder import compute_jittered_baseline_scale
from shelfcast.models.networks.head import select_torch_device
from shelfcast.models.window_sampler import MAX_WINDOW_TARGET_RATIO, WindowExamples

NETWORK_TWEEDIE_POWER = 1.3  # The loss of the mean assumes a variance of the mean to this power.
MAX_LAPLACE_ERROR = 12  # The cap on a standardized error in the loss of the scale.
# The weights of the other two losses, relative to the loss of the mean.
SCALE_LOSS_WEIGHT = 0.05
ON_SALE_LOSS_WEIGHT = 0.1


class NetworkTargets(NamedTuple):
    """The [row] float32 tensors that the loss needs."""

    is_usable: Tensor
    is_on_sale: Tensor
    sample_weight: Tensor
    level_ratio: Tensor  # Demand ÷ baseline level.
    scaled_units: Tensor  # Jittered demand ÷ baseline scale.
    scaled_level: Tensor  # Baseline level ÷ baseline scale.

    @classmethod
    def from_examples(cls, examples: WindowExamples) -> Self:
        """Return the targets of `examples`, on the training device."""
        level = examples.feature_index.baseline_level
        baseline_scale = compute_jittered_baseline_scale(examples.feature_index, level)
        columns = [
            examples.is_usable,
            examples.is_on_sale,
            examples.sample_weight,
            np.minimum(examples.units / level, MAX_WINDOW_TARGET_RATIO),
            examples.jittered_units / baseline_scale,
            level / baseline_scale,
        ]
        return cls(*torch.as_tensor(np.array(columns, np.float32), device=select_torch_device()))

    def select_rows(self, rows: slice) -> NetworkTargets:
        """Return the targets of `rows`."""
        return NetworkTargets(*(column[rows] for column in self))


def compute_network_loss(scores: Tensor, targets: NetworkTargets) -> Tensor:
    """Return the mean loss of `scores`, the [3, row] output of `ForecastNetwork`.

    It sums the Tweedie deviance of the mean, the Laplace loss of the scale, and the log loss of
    the on-sale probability. Closed and off-menu periods have no weight in the first two.
    """
    log_odds, log_mean, log_scale = scores
    power, ratio, weight = NETWORK_TWEEDIE_POWER, targets.level_ratio, targets.sample_weight
    mean_loss = (
        ratio ** (2 - power) / ((1 - power) * (2 - power))
        + ratio * torch.exp((1 - power) * log_mean) / (power - 1)
        + torch.exp((2 - power) * log_mean) / (2 - power)
    )
    errors = (targets.scaled_units - targets.scaled_level * log_mean.detach().exp()).abs()
    scale_loss = (errors * torch.exp(-log_scale)).clamp(max=MAX_LAPLACE_ERROR) + log_scale
    on_sale_loss = binary_cross_entropy_with_logits(
        log_odds, targets.is_on_sale, targets.is_usable, reduction="none"
    )
    row_losses = (
        weight * mean_loss
        + SCALE_LOSS_WEIGHT * weight.sqrt() * scale_loss
        + ON_SALE_LOSS_WEIGHT * on_sale_loss
    )
    return row_losses.mean()
