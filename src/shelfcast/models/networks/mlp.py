"""The `mlp` model: a multilayer perceptron on the flattened window."""

from torch import nn

from shelfcast.config.models import ModelSettings
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.networks.config import NetworkConfig
from shelfcast.models.networks.neural_model import NeuralModel
from shelfcast.models.networks.training import ArchitectureDefaults, train_neural_model
from shelfcast.run_log import RunLog

MLP_DEFAULTS = ArchitectureDefaults(look_back_days=56, layer_widths=(64, 32))


class Encoder(nn.Sequential):
    """Encodes a window with fully connected ReLU layers."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(nn.Flatten())
        self.output_size = config.look_back.length * config.input_size
        for width in config.layer_widths:
            self.extend([nn.Linear(self.output_size, width), nn.ReLU(), nn.Dropout(config.dropout)])
            self.output_size = width


def fit(context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog) -> NeuralModel:
    """Return an MLP that is trained on `context` for up to `horizon` periods."""
    return train_neural_model(context, horizon, settings, log, MLP_DEFAULTS)
