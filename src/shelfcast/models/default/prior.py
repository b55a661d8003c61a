"""The pretrained prior: a network that was trained on synthetic retail sales.

The network outputs a coefficient for each input feature, as a function of all of them. Its
forecast is therefore a sum of terms, which can be attributed exactly to causes such as the weekday.
`python -m shelfcast.generated.prior` trains the bundled weights.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features import adjusted_levels
from shelfcast.features.feature_index import Feature, FeatureIndex, compute_log_ratio
from shelfcast.features.moving_averages import compute_baseline_scale
from shelfcast.features.prior_features import (
    HOLIDAY_CAUSE,
    PRIOR_CAUSES,
    compute_baseline_log_factors,
    compute_unshrunk_event_effect,
    generate_prior_features,
)
from shelfcast.features.running_sums import gather_cells
from shelfcast.features.smoothed_level import SLOW_SPAN_INDEX

PRIOR_WEIGHTS_PATH = Path(__file__).with_suffix(".npz")
PRIOR_SCALE_FEATURE_NAME = "prior spread"
PRIOR_CHUNK_ROWS = 2048  # The rows whose activations fit in the processor's cache.
MAX_PRIOR_INPUT_MAGNITUDE = 4.0  # The network's inputs are clipped to this magnitude.
MAX_PRIOR_LOG_CORRECTION = 2.5  # The limit on the network's total change to the log of the mean.

# An array of log factors has a row for each of PRIOR_CAUSES, and then one for the scale.
LEVEL_ROW = 0
SCALE_ROW = -1

# These are added to the log scale of a series without sales: with an analog series, and without.
COLD_START_LOG_SCALE_OFFSETS = (0.15, 0.6)

# The absolute log ratios of the level to its slow average that suggest and confirm a shift.
LEVEL_SHIFT_LOG_THRESHOLDS = (0.2, 0.4)
LEVEL_SHIFT_WINDOW_PERIODS = 10  # The recent periods on which the scale is measured after a shift.
LEVEL_SHIFT_SCALE_WEIGHT = 0.6  # The weight of that measurement after a confirmed shift.
LEVEL_SHIFT_DECAY_PERIODS = 14  # The periods ahead over which that weight falls to 1/e.

# The numbers of consecutive equal quantities that suggest a standing order, and that confirm it.
STANDING_ORDER_RUN_LENGTHS = (7, 21)
STANDING_ORDER_RELATIVE_SCALE = 0.02  # A standing order's scale ÷ its quantity.
MAX_STANDING_ORDER_SCALE = 0.2  # In units.


@dataclass(frozen=True)
class PriorNetwork:
    """A ReLU network. It outputs a coefficient for each leading feature, then the log scale."""

    feature_names: list[str]
    cause_indices: Ints  # [leading feature]: indices into PRIOR_CAUSES
    layer_weights: list[Floats]  # Each is [output, input + 1], with the bias in the last column.

    def compute_features(
        self, feature_index: FeatureIndex, families: Collection[str]
    ) -> list[Feature]:
        """Return the prior's forecast for `feature_index`, as features of the default model.

        They are each cause's log factor on the baseline level, the unshrunk effect of the calendar
        event, and the log factor on the baseline scale. Only `families` are used as inputs.
        """
        has_started = feature_index.context.activity.has_started
        is_cold_start = ~feature_index.get_values_at_origin(has_started)
        analog_series = feature_index.context.panel.analog_series[feature_index.series]
        has_analog = analog_series >= 0
        uses_analog = is_cold_start & has_analog
        if uses_analog.any():  # Until a series has sales, it follows its analog series.
            series = np.where(uses_analog, analog_series, feature_index.series)
            feature_index = replace(feature_index, series=series)

        log_factors = self._compute_log_factors(
            build_prior_inputs(feature_index, families, self.feature_names)
        )
        log_factors[:, ~feature_index.get_values_at_origin(has_started)] = (
            0  # There are no inputs yet.
        )
        cold_start_offsets = np.where(has_analog, *COLD_START_LOG_SCALE_OFFSETS)
        log_factors[SCALE_ROW] += np.where(is_cold_start, cold_start_offsets, 0)
        log_factors[:SCALE_ROW] += [*compute_baseline_log_factors(feature_index, families).values()]
        _adjust_scale_after_level_shifts(feature_index, log_factors)
        _adjust_for_standing_orders(feature_index, log_factors)

        cause_features = [
            Feature(
                f"prior for the {cause}",
                cause,
                values,
                mean_prior=1,
                is_tree_input=False,
                is_prior_output=True,
            )
            for cause, values in zip(PRIOR_CAUSES, log_factors[:SCALE_ROW], strict=True)
        ]
        event_feature = Feature(
            "usual effect of this occasion",
            HOLIDAY_CAUSE,
            compute_unshrunk_event_effect(feature_index, families),
            mean_prior=0,
            is_tree_input=False,
            is_prior_output=True,
        )
        scale_feature = Feature(
            PRIOR_SCALE_FEATURE_NAME,
            PRIOR_CAUSES[LEVEL_ROW],
            log_factors[SCALE_ROW],
            scale_prior=1,
            is_prior_output=True,
        )
        return [*cause_features, event_feature, scale_feature]

    def _compute_log_factors(self, inputs: Floats) -> Floats:
        """Return [cause + 1, row] for `inputs` [feature, row]."""
        row_count = inputs.shape[1]
        is_in_cause = self.cause_indices == np.arange(len(PRIOR_CAUSES))[:, None]
        cause_membership = is_in_cause.astype(np.float32)
        log_factors = np.empty((len(PRIOR_CAUSES) + 1, row_count), np.float32)
        for start in range(0, row_count, PRIOR_CHUNK_ROWS):
            chunk = slice(start, start + PRIOR_CHUNK_ROWS)
            outputs = self._run_layers(inputs[:, chunk])
            terms = outputs[:SCALE_ROW] * inputs[: len(self.cause_indices), chunk]
            log_factors[:SCALE_ROW, chunk] = cause_membership @ terms
            log_factors[SCALE_ROW, chunk] = outputs[SCALE_ROW]
        total_correction = np.abs(log_factors[:SCALE_ROW].sum(0))
        log_factors[:SCALE_ROW] /= (total_correction / np.float32(MAX_PRIOR_LOG_CORRECTION)).clip(1)
        return log_factors

    def _run_layers(self, inputs: Floats) -> Floats:
        activations = inputs
        for layer in self.layer_weights:
            activations = layer[:, :-1] @ activations
            activations += layer[:, -1:]
            if layer is not self.layer_weights[-1]:
                np.maximum(activations, 0, out=activations)
        return activations


def build_prior_inputs(
    feature_index: FeatureIndex, families: Collection[str], names: list[str]
) -> Floats:
    """Return the clipped [feature, row] inputs `names`. One that `families` do not give is 0."""
    inputs = np.zeros((len(names), len(feature_index.series)), np.float32)
    index_by_name = {name: index for index, name in enumerate(names)}
    for feature in generate_prior_features(feature_index, families):
        if feature.name in index_by_name:
            inputs[index_by_name[feature.name]] = feature.values
    return inputs.clip(-MAX_PRIOR_INPUT_MAGNITUDE, MAX_PRIOR_INPUT_MAGNITUDE, out=inputs)


@cache
def load_bundled_prior() -> PriorNetwork:
    """Return the network in PRIOR_WEIGHTS_PATH."""
    with np.load(PRIOR_WEIGHTS_PATH) as archive:
        layers = [
            archive[name].astype(np.float32) for name in archive.files if name.startswith("arr")
        ]
        return PriorNetwork(archive["names"].tolist(), archive["causes"], layers)


def _adjust_scale_after_level_shifts(feature_index: FeatureIndex, log_factors: Floats) -> None:
    """Reduce the scale in `log_factors` towards the errors measured around the new level.

    After a level shift, the past errors that the network reads mostly reflect the shift itself.
    """
    origins, series = feature_index.origin, feature_index.series
    smoothed_level = adjusted_levels.build_adjusted_series_level(feature_index.context)
    level = feature_index.baseline_level * np.exp(log_factors[LEVEL_ROW])
    units, exposure = smoothed_level.get_decayed_sums(origins, series, SLOW_SPAN_INDEX)
    log_shift = np.abs(compute_log_ratio(units, exposure * level, 2 * exposure.clip(1)))
    has_window = origins >= LEVEL_SHIFT_WINDOW_PERIODS
    rows = np.flatnonzero((log_shift > LEVEL_SHIFT_LOG_THRESHOLDS[0]) & has_window)

    window_periods = origins[rows] - np.arange(1, LEVEL_SHIFT_WINDOW_PERIODS + 1)[:, None]
    cells = window_periods, series[rows]
    expected_units = level[rows] * gather_cells(smoothed_level.exposure, *cells)
    error_sums = np.abs(gather_cells(smoothed_level.units, *cells) - expected_units).sum(0)
    expected_error_sums = compute_baseline_scale(expected_units).sum(0)
    prior_errors = 2 * compute_baseline_scale(level[rows])
    measured_log_scale = np.log((error_sums + prior_errors) / (expected_error_sums + prior_errors))

    weight = np.interp(log_shift[rows], LEVEL_SHIFT_LOG_THRESHOLDS, (0, LEVEL_SHIFT_SCALE_WEIGHT))
    weight *= np.exp(feature_index.periods_ahead[rows] / -LEVEL_SHIFT_DECAY_PERIODS)
    reduction = np.minimum(measured_log_scale - log_factors[SCALE_ROW, rows], 0)
    log_factors[SCALE_ROW, rows] += weight * reduction


def _adjust_for_standing_orders(feature_index: FeatureIndex, log_factors: Floats) -> None:
    """Move `log_factors` towards a point forecast where the same quantity sells in every period.

    Such demand is not random, and the synthetic training data have no example of it.
    """
    quantities, run_lengths = map(
        feature_index.get_values_at_origin,
        adjusted_levels.count_repeated_quantities(feature_index.context),
    )
    rows = np.flatnonzero(run_lengths > STANDING_ORDER_RUN_LENGTHS[0])
    if not len(rows):
        return
    quantities = quantities[rows]
    scale = np.minimum(STANDING_ORDER_RELATIVE_SCALE * quantities, MAX_STANDING_ORDER_SCALE)
    exact_log_factors = np.zeros((len(log_factors), len(rows)), np.float32)
    exact_log_factors[LEVEL_ROW] = np.log(quantities / feature_index.baseline_level[rows])
    exact_log_factors[SCALE_ROW] = np.log(scale / compute_baseline_scale(quantities))
    weight = np.interp(run_lengths[rows], STANDING_ORDER_RUN_LENGTHS, (0, 1))
    log_factors[:, rows] += weight * (exact_log_factors - log_factors[:, rows])
