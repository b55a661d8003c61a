"""The network that combines an encoder's output with the features of each target period."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from shelfcast.arrays import Floats
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.models.distribution_builder import (
    ON_SALE_ROUNDING_THRESHOLD,
    DistributionParameters,
    compute_jittered_baseline_scale,
)
from shelfcast.models.networks.batches import BatchLoader, NetworkBatch
from shelfcast.models.networks.config import NetworkConfig
from shelfcast.models.networks.context_features import MODEL_COMPONENT_NAMES
from shelfcast.models.registry import import_model_module

HEAD_WIDTH = 64  # The units in each hidden layer of the head.
NETWORK_BATCH_ROWS = 2048  # The rows in one forward pass at prediction time.
CORRECTION_MULTIPLIER = 0.3  # It scales the outputs down, since most log corrections are small.
SCALE_MEAN_EXPONENT = 0.7  # The scale grows as the mean to this power.
MAX_NETWORK_LOG_FACTOR = 4.0  # No forecast exceeds e⁴ times its baseline level.


class ForecastNetwork(nn.Module):
    """Predicts corrections to the prior scores. Its output layers start at 0."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        feature_count = len(config.context.feature_names)
        component_count = len(MODEL_COMPONENT_NAMES)
        # These attribute names are keys in stored model files.
        self.encoder = import_model_module(config.model_name).Encoder(config)
        self.summary = nn.Linear(self.encoder.output_size, HEAD_WIDTH, bias=False)
        self.gains = nn.Parameter(torch.zeros(len(config.channel_names) + 1, HEAD_WIDTH))
        self.context = nn.Linear(feature_count, HEAD_WIDTH)
        self.hidden = nn.Linear(HEAD_WIDTH, HEAD_WIDTH)
        self.dropout = nn.Dropout(config.dropout)
        self.out = nn.Linear(HEAD_WIDTH, component_count)
        self.direct = nn.Linear(feature_count, component_count, bias=False)
        for parameter in (*self.out.parameters(), self.direct.weight):
            nn.init.zeros_(parameter)

    @classmethod
    def from_weights(cls, config: NetworkConfig, weights: Mapping[str, Floats]) -> Self:
        """Return the network with the state `weights`, leaving PyTorch's random state unchanged."""
        with torch.random.fork_rng([]):
            network = cls(config)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network.to(select_torch_device())

    def forward(self, batch: NetworkBatch) -> Tensor:
        """Return [3, row]: the on-sale log odds, and the log factors of the mean and the scale."""
        sequences, window_index, channel_index, context_features, prior_scores = (
            torch.as_tensor(array, device=self.gains.device) for array in batch
        )
        embedding = self.summary(self.encoder(sequences)).index_select(0, window_index)
        if self.config.channel_names:  # Each series gates the embedding of the shared window.
            embedding = embedding * self.gains.index_select(0, channel_index)
        hidden = self.dropout(torch.relu(embedding + self.context(context_features)))
        hidden = hidden + torch.relu(self.hidden(hidden))
        correction = self.out(hidden) + CORRECTION_MULTIPLIER * self.direct(context_features)

        log_odds, log_mean, log_scale = prior_scores.unbind(1)
        log_mean = log_mean + CORRECTION_MULTIPLIER * correction[:, 1]
        log_scale = log_scale + CORRECTION_MULTIPLIER * correction[:, 2]
        log_scale = log_scale + SCALE_MEAN_EXPONENT * log_mean.detach()
        log_factors = torch.stack([log_mean, log_scale]).clamp(
            -2 * MAX_NETWORK_LOG_FACTOR, MAX_NETWORK_LOG_FACTOR
        )
        return torch.cat([(log_odds + correction[:, 0])[None], log_factors])


def select_torch_device() -> torch.device:
    """Return the CUDA device if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_network_scores(network: ForecastNetwork, loader: BatchLoader) -> Tensor:
    """Return the [3, row] outputs of `network` for all rows of `loader`, in evaluation mode."""
    network.eval()
    starts = range(0, len(loader.prior_scores), NETWORK_BATCH_ROWS)
    batches = (loader.get_batch(slice(start, start + NETWORK_BATCH_ROWS)) for start in starts)
    with torch.no_grad():
        return torch.cat([network(batch) for batch in batches], 1)


def predict_network_parameters(
    network: ForecastNetwork, feature_index: FeatureIndex
) -> DistributionParameters:
    """Return the uncalibrated parameters that `network` predicts for `feature_index`."""
    scores = compute_network_scores(network, BatchLoader(network.config, feature_index)).cpu()
    probability = scores[0].sigmoid().numpy()
    mean_factor, scale_factor = scores[1:].exp().numpy()
    level = feature_index.baseline_level
    return DistributionParameters(
        on_sale_probability=np.where(probability > ON_SALE_ROUNDING_THRESHOLD, 1, probability),
        conditional_mean=level * mean_factor,
        scale=compute_jittered_baseline_scale(feature_index, level) * scale_factor,
    )
