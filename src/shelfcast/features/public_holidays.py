"""The `holidays` family: public holidays, and the periods around them."""

from collections.abc import Iterator

import numpy as np

from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.known_covariates import generate_covariate_features

# Larger distances from a holiday, in periods, are not distinguished.
MAX_HOLIDAY_DISTANCE = 8
# A period index beyond any panel, which bounds the search for the nearest holiday.
SENTINEL_PERIOD = 10**6


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the holiday flag's covariate features, and the distances to the nearest holidays."""
    panel = feature_index.context.panel
    if not panel.holidays:
        return
    yield from generate_covariate_features(feature_index, "public holiday", "holiday")
    holiday_periods = np.array([-SENTINEL_PERIOD, *sorted(panel.holidays), SENTINEL_PERIOD])
    period_indices = np.arange(panel.period_count)
    next_indices = holiday_periods.searchsorted(period_indices)
    for direction, distances in (
        ("to", holiday_periods[next_indices] - period_indices),
        ("since", period_indices - holiday_periods[next_indices - 1]),
    ):
        values = distances.clip(0, MAX_HOLIDAY_DISTANCE).astype(np.float32)
        name = f"{panel.periods.unit}s {direction} a holiday"
        yield Feature(name, "holiday", values.take(feature_index.target_period))
