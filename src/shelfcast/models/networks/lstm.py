"""The `lstm` model: stacked long short-term memory layers, which may differ in width."""

from itertools import pairwise

from torch import Tensor, nn

from shelfcast.config.models import ModelSettings
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.networks.config import NetworkConfig
from shelfcast.models.networks.neural_model import NeuralModel
from shelfcast.models.networks.training import ArchitectureDefaults, train_neural_model
from shelfcast.run_log import RunLog

LSTM_DEFAULTS = ArchitectureDefaults(look_back_days=56, layer_widths=(32,))


class Encoder(nn.Module):
    """Encodes a window as the last layer's final hidden state."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.LSTM(input_size, width, batch_first=True)
            for input_size, width in pairwise((config.input_size, *config.layer_widths))
        )
        self.dropout = nn.Dropout(config.dropout)
        self.output_size = config.layer_widths[-1]

    def forward(self, sequences: Tensor) -> Tensor:
        """Return the [window, unit] last hidden state of [window, period, input] `sequences`."""
        hidden = sequences
        for depth, layer in enumerate(self.layers):
            hidden, _ = layer(self.dropout(hidden) if depth else hidden)
        return self.dropout(hidden[:, -1])


def fit(context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog) -> NeuralModel:
    """Return an LSTM that is trained on `context` for up to `horizon` periods."""
    return train_neural_model(context, horizon, settings, log, LSTM_DEFAULTS)
