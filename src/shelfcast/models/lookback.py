"""The look-back window of recent periods that the linear model and the networks read.

Closed periods, off-menu periods and periods before the history are gaps. A gap has the value 0,
and is flagged as unobserved.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.running_sums import gather_cells

DEFAULT_LOOK_BACK_PERIODS = {"week": 52, "month": 12}  # For daily data, each model has a default.
MAX_WINDOW_INPUT_MAGNITUDE = 6.0  # A window's inputs are clipped to this magnitude.
MAX_WINDOW_COVARIATES = 4  # The limit within the window. The target period reads all covariates.
MIN_WEEKDAY_FACTOR = 0.3  # The floor on the factor that deseasonalizes the last observation.


class LagWindows(NamedTuple):
    """Lagged demand. All fields are [window, period], with the oldest period first."""

    periods: Ints
    level_ratios: Floats  # Demand ÷ the baseline level at the origin, or 1 in a gap.
    is_observed: Bools


class UniqueWindows(NamedTuple):
    """The distinct pairs of series and origin among some rows."""

    series: Ints  # [window]
    origins: Ints  # [window]
    window_index: Ints  # [row]


@dataclass(frozen=True)
class LookBackWindow:
    """The length of a window in periods, and the transformations of its values."""

    length: int
    scaling: str  # A method of `scale_windows`.
    is_differenced: bool
    covariate_statistics: dict[str, list[float]]  # Each covariate's mean and standard deviation.

    @classmethod
    def from_context(
        cls, context: FeatureContext, settings: ModelSettings, default_days: int
    ) -> Self:
        """Return the window of `settings`. In daily data, its default length is `default_days`."""
        panel = context.panel
        past_values = {
            name: values[: panel.today_index] for name, values in panel.known_covariates.items()
        }
        varying_names = [
            name for name, values in past_values.items() if (values != values[0]).any()
        ]
        statistics = {
            name: [float(past_values[name].mean()), float(past_values[name].std())]
            for name in varying_names[:MAX_WINDOW_COVARIATES]
        }
        default_length = DEFAULT_LOOK_BACK_PERIODS.get(panel.periods.unit, default_days)
        length = settings.look_back or default_length
        return cls(length, settings.scaling, settings.difference, statistics)

    @property
    def input_size(self) -> int:
        """The size of the last axis of `build_sequences`."""
        return 3 + len(self.covariate_statistics)

    def extract_lags(self, context: FeatureContext, series: Ints, origins: Ints) -> LagWindows:
        """Return the `length` + 1 periods before `origins`. Differencing needs the extra one."""
        periods = origins[:, None] + np.arange(-self.length - 1, 0)
        clipped_periods = periods.clip(0)
        cells = clipped_periods, series[:, None]
        is_observed = gather_cells(context.is_observed, *cells) & (periods >= 0)
        origin_index = FeatureIndex(context, series, origins, origins)
        noise_floor = origin_index.noise_floor[:, None]
        level = origin_index.baseline_level[:, None]
        ratios = (gather_cells(context.units, *cells) + noise_floor) / (level + noise_floor)
        ratios = np.where(is_observed, ratios, 1).astype(np.float32)
        return LagWindows(clipped_periods, ratios, is_observed)

    def transform_lags(self, lags: LagWindows) -> Floats:
        """Return [window, length]: `lags` scaled and, if `is_differenced`, differenced."""
        values = scale_windows(lags.level_ratios, lags.is_observed, self.scaling)
        if self.is_differenced:
            values = np.diff(np.take_along_axis(values, _find_last_observed(lags.is_observed), 1))
        return _clip_inputs(values[:, -self.length :])

    def compute_base_ratio(self, feature_index: FeatureIndex) -> Floats:
        """Return [row]: the multiple of the baseline level to which a model adds its correction.

        It is 1, unless `is_differenced`. Differencing is inverted by starting from the last
        observation, divided by its weekday factor.
        """
        if not self.is_differenced:
            return np.ones(len(feature_index.series), np.float32)
        context = feature_index.context
        series, origins, window_index = find_unique_windows(feature_index)
        lags = self.extract_lags(context, series, origins)
        last_cells = np.arange(len(series)), _find_last_observed(lags.is_observed)[:, -1]
        weekday_factors = np.where(
            lags.is_observed[last_cells],
            gather_cells(context.weekday_factors, lags.periods[last_cells], series),
            1,
        )
        ratios = lags.level_ratios[last_cells] / weekday_factors.clip(MIN_WEEKDAY_FACTOR)
        return ratios[window_index]

    def build_sequences(self, feature_index: FeatureIndex) -> tuple[Floats, Ints]:
        """Return the [window, length, input] sequences of `feature_index`, and each row's window.

        The inputs are the transformed demand, the observed flag, the weekday factor minus 1, and
        the standardized covariates. A covariate that the panel lacks is taken to be at its mean.
        """
        context = feature_index.context
        series, origins, window_index = find_unique_windows(feature_index)
        lags = self.extract_lags(context, series, origins)
        periods, is_observed = lags.periods[:, 1:], lags.is_observed[:, 1:]
        inputs = [
            self.transform_lags(lags),
            is_observed,
            gather_cells(context.weekday_factors, periods, series[:, None]) - 1,
        ]
        for name, (mean, std) in self.covariate_statistics.items():
            covariate = context.panel.known_covariates.get(name)
            if covariate is None:
                values = np.full(periods.shape, mean)
            else:
                values = gather_cells(covariate, periods, series[:, None])
            inputs.append(_clip_inputs((values - mean) / max(std, 1e-9)) / 2)
        sequences = np.stack(inputs, axis=2, dtype=np.float32) * is_observed[..., None]
        return sequences, window_index


def find_unique_windows(feature_index: FeatureIndex) -> UniqueWindows:
    """Return the distinct windows of `feature_index`, ordered by origin and then by series."""
    series_count = feature_index.context.panel.series_count
    row_cells = feature_index.origin * series_count + feature_index.series
    cells, window_index = np.unique(row_cells, return_inverse=True)
    return UniqueWindows(cells % series_count, cells // series_count, window_index)


def scale_windows(ratios: Floats, is_observed: Bools, scaling: str) -> Floats:
    """Return `ratios` [window, period] scaled by `level`, `log`, `standard` or `minmax`.

    Each window uses only its own statistics, so later sales cannot leak into it. Gaps become 0.

    >>> scale_windows(np.array([[1.0, 9.0, 2.0, 3.0]]), np.array([[1, 0, 1, 1]]) > 0, "minmax")
    array([[-1.,  0.,  0.,  1.]])
    """
    if scaling == "level":
        values = ratios - 1
    elif scaling == "log":
        values = np.log(ratios)
    elif scaling == "standard":
        counts = is_observed.sum(1, keepdims=True, dtype=np.float32).clip(1)
        values = ratios - (ratios * is_observed).sum(1, keepdims=True) / counts
        values /= np.sqrt((values**2 * is_observed).sum(1, keepdims=True) / counts).clip(1e-3)
    else:
        maximum = ratios.max(1, keepdims=True, where=is_observed, initial=0)
        minimum = np.where(is_observed, ratios, maximum).min(1, keepdims=True)
        values = (2 * ratios - maximum - minimum) / (maximum - minimum).clip(1e-3)
    return values * is_observed


def _clip_inputs(values: Floats) -> Floats:
    return values.clip(-MAX_WINDOW_INPUT_MAGNITUDE, MAX_WINDOW_INPUT_MAGNITUDE)


def _find_last_observed(is_observed: Bools) -> Ints:
    """Return [window, period]: the index of the last observation so far, or else of the first."""
    observed_indices = np.where(is_observed, np.arange(is_observed.shape[1]), 0)
    last_indices = np.maximum.accumulate(observed_indices, axis=1)
    return np.maximum(last_indices, is_observed.argmax(1)[:, None])
