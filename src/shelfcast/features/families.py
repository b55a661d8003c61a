"""The registry of feature families."""

from collections.abc import Iterable, Iterator
from importlib import import_module

import numpy as np

from shelfcast.features import availability
from shelfcast.features.feature_index import Feature, FeatureIndex

# The module of each family, by its name in the `features` option. It is imported on first use.
FAMILY_MODULE_NAMES = {
    "attributes": "static_covariates",
    "calendar": "calendar",
    "holidays": "public_holidays",
    "known": "known_covariates",
    "lags": "lags",
    "levels": "moving_averages",
    "months": "monthly_statistics",
    "peers": "peer_trends",
    "seasons": "yearly_seasonality",
    "similar": "cluster_trends",
    "weekday": "weekday_seasonality",
}


def generate_family_features(
    feature_index: FeatureIndex, families: Iterable[str]
) -> Iterator[Feature]:
    """Yield the features that every model needs, then those of each of `families`."""
    log_horizon = np.log1p(feature_index.periods_ahead, dtype=np.float32)
    yield Feature(
        "periods ahead",
        "recent level",
        log_horizon,
        mean_prior=0,
        scale_prior=0.05,
        on_sale_prior=0,
    )
    log_level = np.log(feature_index.baseline_level)
    yield Feature("level", "recent level", log_level, mean_prior=0, scale_prior=0, on_sale_prior=0)
    yield from availability.generate_features(feature_index)
    for family in families:
        module = import_module(f"shelfcast.features.{FAMILY_MODULE_NAMES[family]}")
        yield from module.generate_features(feature_index)
