"""Assembly of the batches that a network reads."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.models.distribution_builder import select_index_rows
from shelfcast.models.networks.config import NetworkConfig
from shelfcast.models.networks.context_features import MODEL_COMPONENT_NAMES

MEAN_SCORE_INDEX = MODEL_COMPONENT_NAMES.index("mean")


class NetworkBatch(NamedTuple):
    """The inputs of `ForecastNetwork.forward`. Several rows may share one window."""

    sequences: Floats  # [window, period, input]
    window_index: Ints  # [row]
    channel_index: Ints  # [row]: the series' channel, counted from 1, or 0 if it has none
    context_features: Floats  # [row, feature]
    prior_scores: Floats  # [row, component]: the scores that the network corrects


class BatchLoader:
    """Holds the context features of all rows, and extracts windows one batch at a time."""

    def __init__(self, config: NetworkConfig, feature_index: FeatureIndex) -> None:
        self.config = config
        self.feature_index = feature_index
        self.context_features, self.prior_scores = config.context.build_inputs(feature_index)
        base_ratio = config.look_back.compute_base_ratio(feature_index)
        self.prior_scores[:, MEAN_SCORE_INDEX] += np.log(base_ratio)

    def get_batch(self, rows: slice) -> NetworkBatch:
        """Return the batch of `rows`."""
        feature_index, config = select_index_rows(self.feature_index, rows), self.config
        if config.channel_names:
            sequences, window_index = _build_channel_sequences(feature_index, config)
            series_channels = _get_series_channels(feature_index.context, config.channel_names)
            channel_index = series_channels[feature_index.series]
        else:
            sequences, window_index = config.look_back.build_sequences(feature_index)
            channel_index = np.zeros_like(feature_index.series)
        return NetworkBatch(
            sequences,
            window_index,
            channel_index,
            self.context_features[rows],
            self.prior_scores[rows],
        )


def get_channel_names(context: FeatureContext) -> tuple[str, ...]:
    """Return a name for each series of `context` that identifies it in any other panel."""
    return tuple(map(repr, context.panel.series.select("store", "item").rows()))


def _build_channel_sequences(
    feature_index: FeatureIndex, config: NetworkConfig
) -> tuple[Floats, Ints]:
    """Return one window for each origin, and each row's window. An absent series is all gaps."""
    context, look_back = feature_index.context, config.look_back
    series_channels = _get_series_channels(context, config.channel_names)
    series = np.flatnonzero(series_channels)
    origins, window_index = np.unique(feature_index.origin, return_inverse=True)
    sequences = np.zeros((len(origins), look_back.length, len(config.channel_names)), np.float32)
    for sequence, origin in zip(sequences, origins, strict=True):
        lags = look_back.extract_lags(context, series, np.full(len(series), origin))
        sequence[:, series_channels[series] - 1] = look_back.transform_lags(lags).T
    return sequences, window_index


@cache_per_context
def _get_series_channels(context: FeatureContext, channel_names: tuple[str, ...]) -> Ints:
    """Return [series]: its position in `channel_names`, counted from 1, or 0 if it is absent."""
    channel_by_name = {name: channel for channel, name in enumerate(channel_names, 1)}
    return np.array([channel_by_name.get(name, 0) for name in get_channel_names(context)])
