"""The `tcn` model: a temporal convolutional network, with causal dilations 1, 2, 4 and so on."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from shelfcast.config.models import ModelSettings
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.networks.config import NetworkConfig
from shelfcast.models.networks.neural_model import NeuralModel
from shelfcast.models.networks.training import ArchitectureDefaults, train_neural_model
from shelfcast.run_log import RunLog

TCN_DEFAULTS = ArchitectureDefaults(look_back_days=120, layer_widths=(16,) * 6)


class Encoder(nn.Module):
    """Dilated causal convolutions, of which only the outputs that the head reads are computed.

    Counting back from the last period, each layer reads every second output of the layer before.
    Each is therefore an undilated convolution of stride 2, and six cost as much as one full layer.
    """

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths = config.layer_widths
        self.kernel_size = config.kernel_size
        self.layers = nn.ModuleList(
            nn.Linear(self.kernel_size * input_size, width)
            for input_size, width in pairwise((config.input_size, *widths))
        )
        self.dropout = nn.Dropout(config.dropout)
        self.output_size = widths[-1] * math.ceil(config.look_back.length / 2 ** len(widths))

    def forward(self, sequences: Tensor) -> Tensor:
        """Return the [window, unit] encoding of the [window, period, input] `sequences`."""
        hidden = sequences
        for depth, layer in enumerate(self.layers):
            length = hidden.shape[1]
            start = (length - 1) % 2  # The stride must land on the last period.
            padded = nn.functional.pad(hidden, (0, 0, self.kernel_size - 1, 0))
            taps = [padded[:, start + tap : length + tap : 2] for tap in range(self.kernel_size)]
            hidden = torch.relu(layer(torch.cat(taps, 2)))
            if depth and hidden.shape == taps[-1].shape:
                hidden = hidden + taps[-1]  # A residual connection.
        return self.dropout(hidden.flatten(1))


def fit(context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog) -> NeuralModel:
    """Return a TCN that is trained on `context` for up to `horizon` periods."""
    return train_neural_model(context, horizon, settings, log, TCN_DEFAULTS)
