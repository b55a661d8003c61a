"""The `tcn-channels` model: a multivariate TCN, in which every series is an input channel."""

from shelfcast.config.models import ModelSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.networks.batches import get_channel_names
from shelfcast.models.networks.neural_model import NeuralModel
from shelfcast.models.networks.tcn import TCN_DEFAULTS
from shelfcast.models.networks.tcn import Encoder as Encoder
from shelfcast.models.networks.training import ArchitectureDefaults, train_neural_model
from shelfcast.run_log import RunLog

MAX_CHANNEL_COUNT = 5000  # Each series is an input channel, and more than this are rejected.
TCN_CHANNELS_DEFAULTS = ArchitectureDefaults(TCN_DEFAULTS.look_back_days, layer_widths=(64, 64, 64))


def fit(context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog) -> NeuralModel:
    """Return a TCN in which the forecast of each series of `context` reads all other series."""
    series_count = context.panel.series_count
    if series_count > MAX_CHANNEL_COUNT:
        raise InputError(
            "limit_exceeded",
            f"tcn-channels needs a channel for each series, and {series_count:,} series exceed "
            f"its limit of {MAX_CHANNEL_COUNT:,}.",
            option="model",
            hint=t"Use {OptionName('model', 'tcn')}, or sum the series with {OptionName('by')}.",
        )
    return train_neural_model(
        context, horizon, settings, log, TCN_CHANNELS_DEFAULTS, get_channel_names(context)
    )
