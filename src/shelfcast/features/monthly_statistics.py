"""The `months` family: statistics of the three calendar months before the origin's."""

from collections.abc import Iterator

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.feature_index import Feature, FeatureIndex, compute_log_ratio
from shelfcast.features.running_sums import compute_prefix_sums, gather_cells
from shelfcast.features.smoothed_level import SmoothedLevel

CAUSE = "recent level"


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield each month's mean relative to the level, and the last one's relative dispersion."""
    context, panel = feature_index.context, feature_index.context.panel
    origin_months = panel.periods.to_dates(np.arange(panel.today_index + 1)).astype("datetime64[M]")

    def find_month_start(month_lag: int) -> Ints:
        lagged_months = origin_months - np.timedelta64(month_lag, "M")
        return origin_months.searchsorted(lagged_months).take(feature_index.origin)

    smoothed_levels = list(context.smoothed_levels)
    if context.market_grouping.pretest_group_count > 1:
        smoothed_levels.append(context.get_group_level(context.market_grouping))
    for smoothed_level in smoothed_levels:
        group_indices = feature_index.get_group_indices(smoothed_level)
        level = gather_cells(smoothed_level.level, feature_index.origin, group_indices)
        for month_lag in (1, 2, 3):
            start, stop = find_month_start(month_lag), find_month_start(month_lag - 1)
            units, exposure, squares = (
                _sum_range(prefix_sums, start, stop, group_indices)
                for prefix_sums in _accumulate_moments(context, smoothed_level)
            )
            name = f"{smoothed_level.name} mean, month −{month_lag}"
            yield Feature(name, CAUSE, compute_log_ratio(units, exposure * level, 2), mean_prior=0)
            if month_lag == 1:
                variation = np.sqrt((squares * exposure / units.clip(1e-6) ** 2 - 1).clip(0, 100))
                yield Feature(f"{smoothed_level.name} spread, month −1", CAUSE, variation)


def _sum_range(prefix_sums: Floats, start: Ints, stop: Ints, group_indices: Ints) -> Floats:
    start_sums = gather_cells(prefix_sums, start, group_indices)
    return (gather_cells(prefix_sums, stop, group_indices) - start_sums).astype(np.float32)


@cache_per_context
def _accumulate_moments(context: FeatureContext, smoothed_level: SmoothedLevel) -> list[Floats]:
    """Return [origin, group]: the prefix sums of units, exposure and squared units per exposure."""
    units, exposure = smoothed_level.units, smoothed_level.exposure
    tables = units, exposure, units**2 / exposure.clip(1e-6)
    return [compute_prefix_sums(table, np.float64) for table in tables]
