"""The `chronos` model: zero-shot forecasts from a pretrained Chronos checkpoint."""

from dataclasses import dataclass, replace
from functools import cache
from inspect import signature
from typing import Any, ClassVar, NamedTuple

import numpy as np
lazy import torch

from shelfcast.arrays import Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.accuracy_metrics import DECILES, MEDIAN_DECILE_INDEX
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import LOG_DISPERSION_GRID, ResidualQuantileTable
from shelfcast.distributions.tabulated_distribution import TabulatedDistribution
from shelfcast.errors import InputError, OptionName
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.running_sums import gather_cells
from shelfcast.models.distribution_builder import (
    MIN_DISTRIBUTION_PARAMETER,
    DistributionParameters,
    build_demand_distribution,
    compute_jittered_baseline_scale,
    get_default_on_sale_probability,
)
from shelfcast.models.lookback import find_unique_windows
from shelfcast.models.openmp_isolation import call_with_openmp_isolation
from shelfcast.models.window_sampler import WindowSampler
from shelfcast.optional_dependencies import require_model_extras
from shelfcast.run_log import RunLog
from shelfcast.runtime.system import wrap_native_import

CHRONOS_BATCH_SIZE = 64  # The forecasts that are computed in one call of the model.
MAX_CHRONOS_COVARIATES = 8  # Only this many of the known covariates are passed to the model.
MIN_CHRONOS_OBSERVED_PERIODS = 3  # With fewer, the forecast falls back to the baseline level.
CHRONOS_PERIOD_CORRELATION = 0.2  # It is fixed, because too few forecasts are made to estimate it.
DECILE_MAD_CORRECTION = 1.2  # A normal variable's mean absolute deviation ÷ that of its deciles.

# A blend needs a residual table, which is averaged from this many short past forecasts.
RESIDUAL_FIT_WINDOW_COUNT = 16
RESIDUAL_FIT_LOOK_BACK_PERIODS = 256

# A batch mixes origins, so cross learning could leak a series' later sales to it. Snapping deciles
# to integers would bias the mean.
DISABLED_CHRONOS_OPTIONS = ("cross_learning", "snap_integers")


class _InferenceOptions(NamedTuple):
    checkpoint_name: str
    look_back: int  # The maximum number of past periods to read.
    levels: Floats  # The quantile levels to predict.
    horizon: int


@dataclass(frozen=True)
class PretrainedModel:
    """A reference to a checkpoint, whose weights are loaded at the first forecast."""

    checkpoint_name: str
    look_back: int
    scale_multiplier: float
    residual_table: ResidualQuantileTable
    # Models of file formats 1 and 2 take their quantiles from `residual_table` instead.
    uses_native_quantiles: bool = False
    feature_families: ClassVar[tuple[str, ...]] = ()

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the distribution of demand. See `FittedModel.predict`."""
        return call_with_openmp_isolation(
            "torch", self._predict_in_process, context, series, origins, horizon
        )

    def _predict_in_process(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        levels = _get_native_levels(self.checkpoint_name) if self.uses_native_quantiles else DECILES
        options = _InferenceOptions(self.checkpoint_name, self.look_back, levels, horizon)
        quantiles = np.full((len(series), horizon, len(levels)), np.nan, np.float32)
        row_by_window = {key: row for row, key in enumerate(zip(series, origins, strict=True))}

        def find_rows(window_series: Ints, window_origins: Ints) -> list[int]:
            return [row_by_window[key] for key in zip(window_series, window_origins, strict=True)]

        def predict_parameters(feature_index: FeatureIndex) -> DistributionParameters:
            """Return the moments of the forecast, and record its quantiles in `quantiles`."""
            windows = find_unique_windows(feature_index)
            window_quantiles = _predict_quantiles(options, context, windows.series, windows.origins)
            quantiles[find_rows(windows.series, windows.origins)] = window_quantiles
            steps = feature_index.periods_ahead.clip(0)
            deciles = window_quantiles[windows.window_index, steps][:, np.isin(levels, DECILES)]
            return _convert_deciles_to_parameters(deciles, feature_index)

        demand = build_demand_distribution(
            predict_parameters, self.residual_table, context, series, origins, horizon
        )
        if not self.uses_native_quantiles:
            return replace(demand, scale=demand.scale * np.float32(self.scale_multiplier))

        quantiles = quantiles[find_rows(series, origins)]  # Rows with the same window share it.
        quantiles = np.where(
            np.isnan(quantiles), demand.compute_conditional_quantiles(levels), quantiles
        )
        return replace(
            TabulatedDistribution.from_quantiles(levels, quantiles, demand.on_sale_probability > 0),
            on_sale_probability=demand.on_sale_probability,
            is_integer=demand.is_integer,
            residual_table=self.residual_table,
        )


def fit(
    context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog
) -> PretrainedModel:
    """Return the checkpoint `settings.pretrained`, with a residual table of its own forecasts.

    It is not calibrated on the sales, since a few weeks of errors would only add noise.
    """
    checkpoint_name = settings.pretrained
    look_back = settings.look_back or _load_pipeline(checkpoint_name).model_context_length
    sampler = WindowSampler(context, horizon, settings)
    feature_index = sampler.sample_examples(
        sampler.validation_periods, RESIDUAL_FIT_WINDOW_COUNT, horizon
    ).feature_index
    series, origins, window_index = find_unique_windows(feature_index)
    short_look_back = min(look_back, RESIDUAL_FIT_LOOK_BACK_PERIODS)
    options = _InferenceOptions(checkpoint_name, short_look_back, DECILES, horizon)
    deciles = _predict_quantiles(options, context, series, origins)
    deciles = deciles[window_index, feature_index.periods_ahead.clip(0)]

    has_forecast = ~np.isnan(deciles[:, MEDIAN_DECILE_INDEX])
    parameters = _convert_deciles_to_parameters(deciles, feature_index)
    residual_table = ResidualQuantileTable.from_quantiles(
        DECILES,
        deciles[has_forecast],
        parameters.conditional_mean[has_forecast].clip(MIN_DISTRIBUTION_PARAMETER),
        parameters.scale[has_forecast].clip(MIN_DISTRIBUTION_PARAMETER),
    )
    correlations = np.full(len(LOG_DISPERSION_GRID), CHRONOS_PERIOD_CORRELATION)
    return PretrainedModel(
        checkpoint_name,
        look_back,
        scale_multiplier=1.0,
        residual_table=replace(residual_table, period_correlations=correlations),
        uses_native_quantiles=True,
    )


def _get_native_levels(checkpoint_name: str) -> Floats:
    """Return the deciles, and any levels beyond them that the checkpoint was trained on."""
    trained_levels = getattr(_load_pipeline(checkpoint_name), "quantiles", ())
    return np.sort([*DECILES, *(level for level in trained_levels if not 0.09 < level < 0.91)])


def _convert_deciles_to_parameters(
    deciles: Floats, feature_index: FeatureIndex
) -> DistributionParameters:
    """Return the moments of `deciles` [row, 9], or the baseline's where they are NaN."""
    is_missing = np.isnan(deciles[:, MEDIAN_DECILE_INDEX])
    mean = np.where(is_missing, feature_index.baseline_level, deciles.mean(1))
    decile_scale = DECILE_MAD_CORRECTION * np.abs(deciles - mean[:, None]).mean(1)
    baseline_scale = compute_jittered_baseline_scale(feature_index, mean)
    scale = np.where(is_missing, baseline_scale, np.hypot(decile_scale, baseline_scale / 5))
    return DistributionParameters(get_default_on_sale_probability(feature_index), mean, scale)


def _predict_quantiles(
    options: _InferenceOptions, context: FeatureContext, series: Ints, origins: Ints
) -> Floats:
    """Return [window, periods ahead, level], with NaN for windows with too few observations."""
    quantiles = np.empty((len(series), options.horizon, len(options.levels)), np.float32)
    for start in range(0, len(series), CHRONOS_BATCH_SIZE):
        batch = slice(start, start + CHRONOS_BATCH_SIZE)
        # Padding costs as much to process as sales, so read no further back than the history.
        look_back = int(min(options.look_back, max(origins[batch].max().item(), 1)))
        batch_options = options._replace(look_back=look_back)
        quantiles[batch] = _predict_batch(batch_options, context, series[batch], origins[batch])
    return np.sort(quantiles).clip(0)


def _predict_batch(
    options: _InferenceOptions, context: FeatureContext, series: Ints, origins: Ints
) -> Floats:
    pipeline = _load_pipeline(options.checkpoint_name)
    periods = origins[:, None] + np.arange(-options.look_back, options.horizon)
    past_periods = periods[:, : options.look_back]
    past_cells = past_periods.clip(0), series[:, None]
    is_observed = gather_cells(context.is_observed, *past_cells) & (past_periods >= 0)
    targets = np.where(is_observed, gather_cells(context.demand.expected, *past_cells), np.nan)
    has_enough_history = is_observed.sum(1) >= MIN_CHRONOS_OBSERVED_PERIODS
    targets[~has_enough_history] = 1  # A placeholder, whose forecast is discarded.

    supported_options = signature(pipeline.predict).parameters
    disabled_options = {
        name: False for name in DISABLED_CHRONOS_OPTIONS if name in supported_options
    }
    is_multivariate = "cross_learning" in supported_options  # True from Chronos-2 on.
    inputs: Any
    if not is_multivariate:
        inputs = torch.tensor(targets)
    elif context.panel.known_covariates:
        inputs = _build_covariate_inputs(context, targets, series, periods)
    else:
        inputs = torch.tensor(targets)[:, None]

    with torch.random.fork_rng([]):
        torch.manual_seed(0)  # The first Chronos models draw samples.
        predictions, _ = pipeline.predict_quantiles(
            inputs,
            prediction_length=options.horizon,
            quantile_levels=options.levels.tolist(),
            **disabled_options,
        )
    quantiles = np.stack(
        [tensor.float().cpu().numpy().reshape(options.horizon, -1) for tensor in predictions]
    )
    return np.where(has_enough_history[:, None, None], quantiles, np.nan)


def _build_covariate_inputs(
    context: FeatureContext, targets: Floats, series: Ints, periods: Ints
) -> list[dict[str, Any]]:
    """Return an input for each window. `periods` covers `targets` and then the horizon."""
    panel, look_back = context.panel, targets.shape[1]
    cells = periods.clip(0, panel.period_count - 1), series[:, None]
    covariates = {
        name: np.where(periods < 0, np.nan, gather_cells(values, *cells))
        for name, values in list(panel.known_covariates.items())[:MAX_CHRONOS_COVARIATES]
    }
    return [
        {
            "target": target,
            "past_covariates": {
                name: values[row, :look_back] for name, values in covariates.items()
            },
            "future_covariates": {
                name: values[row, look_back:] for name, values in covariates.items()
            },
        }
        for row, target in enumerate(targets)
    ]


@cache
def _load_pipeline(checkpoint_name: str) -> Any:
    require_model_extras("chronos")
    with wrap_native_import():
        from chronos import BaseChronosPipeline
        from transformers.utils import logging

        from shelfcast.models.networks.head import select_torch_device

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    device = str(select_torch_device())
    try:
        return BaseChronosPipeline.from_pretrained(checkpoint_name, device_map=device)
    except (OSError, ValueError, AssertionError) as error:
        raise InputError(
            "unreadable_source",
            f"The Chronos model {checkpoint_name} cannot be loaded: {str(error).splitlines()[0]}",
            option="pretrained",
            hint=t"Set {OptionName('pretrained')} to the name of a model on Hugging Face, or to a "
            t"directory that contains one.",
        ) from None
