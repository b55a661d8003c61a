"""Assembly and calibration of a demand distribution from a model's per-row parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.moving_averages import compute_baseline_scale
from shelfcast.models.availability_rules import apply_availability_rules, build_forecast_index
from shelfcast.models.window_sampler import WindowExamples

PREDICTION_CHUNK_ROWS = 50_000  # The rows predicted at a time, which bounds the memory use.
MIN_DISTRIBUTION_PARAMETER = 1e-3  # The floor on a conditional mean and a scale, in units.
MEAN_ABSOLUTE_JITTER = 0.25  # The mean absolute value of the jitter on integer sales, in units.
ON_SALE_ROUNDING_THRESHOLD = 0.995  # A predicted on-sale probability above this is rounded to 1.
MAX_CALIBRATION_ERROR = 12  # The cap on a standardized error when the scale is calibrated.
CALIBRATION_PSEUDO_COUNT = 2  # The weight, in residuals, of a scale multiplier of 1.


class DistributionParameters(NamedTuple):
    """A model's [row] outputs. The fields are those of `DemandDistribution`."""

    on_sale_probability: Floats
    conditional_mean: Floats
    scale: Floats


class ResidualCalibration(NamedTuple):
    """The factor that corrects a model's scale, and the residuals under the corrected scale."""

    scale_multiplier: float
    residual_table: ResidualQuantileTable


def build_demand_distribution(
    predict_parameters: Callable[[FeatureIndex], DistributionParameters],
    residual_table: ResidualQuantileTable,
    context: FeatureContext,
    series: Ints,
    origins: Ints,
    horizon: int,
) -> DemandDistribution:
    """Return the [row, period] distribution for `series` from `origins`, over `horizon` periods.

    `predict_parameters` is called in chunks, and only for cells in which the item can be on sale.
    The availability rules override its on-sale probability.
    """
    probability = np.zeros(len(series) * horizon, np.float32)
    mean, scale = np.full((2, len(probability)), MIN_DISTRIBUTION_PARAMETER, np.float32)
    chunk_size = max(PREDICTION_CHUNK_ROWS // horizon, 1)
    for start in range(0, len(series), chunk_size):
        chunk = slice(start, start + chunk_size)
        feature_index = build_forecast_index(context, series[chunk], origins[chunk], horizon)
        max_probability = np.ones(len(feature_index.series), np.float32)
        available_rows = np.flatnonzero(apply_availability_rules(feature_index, max_probability))
        if not len(available_rows):
            continue
        feature_index = select_index_rows(feature_index, available_rows)
        parameters = predict_parameters(feature_index)
        cells = start * horizon + available_rows
        probability[cells] = apply_availability_rules(feature_index, parameters.on_sale_probability)
        mean[cells] = parameters.conditional_mean.clip(MIN_DISTRIBUTION_PARAMETER)
        scale[cells] = parameters.scale.clip(MIN_DISTRIBUTION_PARAMETER)
    return DemandDistribution(
        on_sale_probability=probability.reshape(-1, horizon),
        conditional_mean=mean.reshape(-1, horizon),
        scale=scale.reshape(-1, horizon),
        is_integer=context.is_integer[origins, series],
        residual_table=residual_table,
    )


def select_index_rows(feature_index: FeatureIndex, rows: Ints | slice) -> FeatureIndex:
    """Return the subset `rows` of `feature_index`."""
    return FeatureIndex(
        feature_index.context,
        feature_index.series[rows],
        feature_index.origin[rows],
        feature_index.target_period[rows],
    )


def get_default_on_sale_probability(feature_index: FeatureIndex) -> Floats:
    """Return [row]: 0 for a dormant series and otherwise 1, for models that do not learn it."""
    is_dormant = feature_index.get_values_at_origin(feature_index.context.activity.is_dormant)
    return 1 - is_dormant.astype(np.float32)


def compute_jittered_baseline_scale(feature_index: FeatureIndex, mean: Floats) -> Floats:
    """Return the [row] scale of a typical series around `mean`, including any integer jitter."""
    is_integer = feature_index.get_values_at_origin(feature_index.context.is_integer)
    jitter = np.where(is_integer, np.float32(MEAN_ABSOLUTE_JITTER), np.float32(0))
    return np.hypot(compute_baseline_scale(mean), jitter)


def calibrate_residuals(
    examples: WindowExamples, parameters: DistributionParameters
) -> ResidualCalibration:
    """Return the calibration of a model that predicted `parameters` for `examples`."""
    feature_index = examples.feature_index
    context = feature_index.context
    cells = feature_index.target_period * context.panel.series_count + feature_index.series
    # A cell that was sampled twice is still one residual.
    distinct_cell_count = len(np.unique(cells[examples.is_on_sale]))
    weight = np.sqrt(examples.sample_weight)
    weight *= distinct_cell_count / max(weight.sum(), 1e-9)

    mean = parameters.conditional_mean.clip(MIN_DISTRIBUTION_PARAMETER)
    scale = parameters.scale.clip(MIN_DISTRIBUTION_PARAMETER)
    errors = (np.abs(examples.jittered_units - mean) / scale).clip(0, MAX_CALIBRATION_ERROR)
    scale_multiplier = float(
        (weight @ errors + CALIBRATION_PSEUDO_COUNT) / (weight.sum() + CALIBRATION_PSEUDO_COUNT)
    )
    is_integer = feature_index.get_values_at_origin(context.is_integer)
    residual_table = ResidualQuantileTable.fit(
        examples.jittered_units, mean, scale * scale_multiplier, is_integer, weight
    )
    return ResidualCalibration(scale_multiplier, residual_table)
