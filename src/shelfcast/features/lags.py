"""The `lags` family: the latest periods, and the latest ones on the target's weekday."""

from collections.abc import Iterator

from shelfcast.arrays import Floats, Ints
from shelfcast.features.feature_index import Feature, FeatureIndex, compute_log_ratio
from shelfcast.features.running_sums import gather_cells


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the log ratios of lagged sales to the baseline level."""
    unit = feature_index.context.panel.periods.unit
    values = _compute_lag_ratio(feature_index, feature_index.origin - 1)
    yield Feature(f"last {unit}", "recent level", values, mean_prior=0, decays_with_horizon=True)
    if unit != "day":
        values = _compute_lag_ratio(feature_index, feature_index.origin - 2)
        yield Feature(f"{unit} before last", "recent level", values, mean_prior=0)
        return
    for name, lag in (("last such weekday", 7), ("such weekday before last", 14)):
        values = _compute_lag_ratio(feature_index, feature_index.same_weekday_period - lag)
        yield Feature(name, "weekday", values, mean_prior=0, is_tree_input=False)


def _compute_lag_ratio(feature_index: FeatureIndex, period_indices: Ints) -> Floats:
    """Return [row]: the log ratio of units to their expectation, or 0 for a negative index."""
    context, valid_indices = feature_index.context, period_indices.clip(0)
    units = gather_cells(context.units, valid_indices, feature_index.series)
    exposure = gather_cells(context.series_level.exposure, valid_indices, feature_index.series)
    expected = exposure * feature_index.baseline_level
    return compute_log_ratio(units, expected, 2 * feature_index.noise_floor) * (period_indices >= 0)
