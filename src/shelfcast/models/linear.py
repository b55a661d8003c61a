"""The `linear` model: a ridge autoregression, with separate coefficients for each period ahead."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable
from shelfcast.errors import InputError, OptionName
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.models.design_matrix import DesignMatrix
from shelfcast.models.distribution_builder import (
    DistributionParameters,
    build_demand_distribution,
    calibrate_residuals,
    compute_jittered_baseline_scale,
    get_default_on_sale_probability,
    select_index_rows,
)
from shelfcast.models.error_correlation import fit_period_correlations
from shelfcast.models.lookback import LookBackWindow, find_unique_windows
from shelfcast.models.window_sampler import MAX_WINDOW_TARGET_RATIO, WindowExamples, WindowSampler
from shelfcast.run_log import RunLog

LINEAR_FEATURE_FAMILIES = ("weekday", "known", "holidays")  # The inputs besides the lags.
LINEAR_LOOK_BACK_DAYS = 28  # The default length of the window of lags, for daily data.
MAX_FEATURE_MAGNITUDE = 8  # The inputs besides the lags are clipped to this magnitude.
WINDOWS_PER_DRAW = 5000  # The limit on the look-back windows in one draw of examples.
ROWS_PER_WINDOW = 8  # The target periods that are sampled for each window.
TRAINING_DRAW_COUNT = 4  # The draws whose moments are summed to fit the coefficients.
PENALTY_ITERATIONS = 4  # The solves, each with the penalty scaled by the last residual variance.
MAX_MOMENT_MATRIX_VALUES = 25_000_000  # The limit on horizon × look-back².
MIN_FORECAST_LEVEL_RATIO = 0.02  # The floor on the forecast mean ÷ the baseline level.
VOLATILITY_PSEUDO_COUNT = 5  # The weight, in periods, of a volatility of 1.


class LinearInputs(NamedTuple):
    """The inputs of the regression for some rows."""

    matrix: Floats  # [row, term]: the lags, the features, and a constant
    base_ratio: Floats  # [row]: the ratio to the baseline level that the regression corrects
    volatility: Floats  # [row]: the window's mean absolute deviation ÷ that of a typical series


@dataclass(frozen=True)
class LinearFeatures:
    """The definition of the regression's terms."""

    look_back: LookBackWindow
    feature_families: list[str]
    feature_names: list[str]  # Features of the target period.

    def build_inputs(self, feature_index: FeatureIndex) -> LinearInputs:
        """Return the inputs for the rows of `feature_index`."""
        series, origins, window_index = find_unique_windows(feature_index)
        lags = self.look_back.extract_lags(feature_index.context, series, origins)
        features = DesignMatrix.from_index(feature_index, self.feature_families).to_array(
            self.feature_names
        )
        features = np.nan_to_num(features).T.clip(-MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE)
        constant = np.ones((len(window_index), 1), np.float32)
        matrix = np.hstack([self.look_back.transform_lags(lags)[window_index], features, constant])

        deviation_sums = np.abs(lags.level_ratios - 1).sum(1)[window_index]
        observed_counts = lags.is_observed.sum(1)[window_index]
        level = feature_index.baseline_level
        typical_deviation = compute_jittered_baseline_scale(feature_index, level) / level
        volatility = (deviation_sums / typical_deviation + VOLATILITY_PSEUDO_COUNT) / (
            observed_counts + VOLATILITY_PSEUDO_COUNT
        )
        return LinearInputs(matrix, self.look_back.compute_base_ratio(feature_index), volatility)


@dataclass(frozen=True)
class LinearModel:
    """A fitted direct multi-horizon regression of demand ÷ baseline level."""

    features: LinearFeatures
    coefficients: Floats  # [periods ahead, term]
    scale_multiplier: float
    residual_table: ResidualQuantileTable

    @property
    def feature_families(self) -> tuple[str, ...]:
        """The feature families that the model uses besides the lags."""
        return tuple(self.features.feature_families)

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the distribution of demand. See `FittedModel.predict`."""

        def predict_parameters(feature_index: FeatureIndex) -> DistributionParameters:
            return _predict_parameters(self.features, self.coefficients, feature_index)

        demand = build_demand_distribution(
            predict_parameters, self.residual_table, context, series, origins, horizon
        )
        return replace(demand, scale=demand.scale * np.float32(self.scale_multiplier))


def fit(context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog) -> LinearModel:
    """Return a regression trained on all of `context`, and calibrated on its latest periods."""
    # With a full cycle of coefficients, any later period can reuse those of its weekday.
    horizon = max(horizon, context.panel.periods.cycle_length)
    sampler = WindowSampler(context, horizon, settings)
    features = _select_features(sampler, settings)
    _validate_look_back(features.look_back.length, horizon)

    training_coefficients = _fit_coefficients(features, sampler, sampler.training_periods, settings)
    coefficients = _fit_coefficients(features, sampler, sampler.all_periods, settings)
    validation_examples = sampler.sample_examples(
        sampler.validation_periods, WINDOWS_PER_DRAW, ROWS_PER_WINDOW
    )
    scale_multiplier, residual_table = calibrate_residuals(
        validation_examples,
        _predict_parameters(features, training_coefficients, validation_examples.feature_index),
    )
    model = LinearModel(features, coefficients, scale_multiplier, residual_table)
    residual_table = fit_period_correlations(model, context, horizon, sampler.rng)
    return replace(model, residual_table=residual_table)


def _select_features(sampler: WindowSampler, settings: ModelSettings) -> LinearFeatures:
    families = [family for family in LINEAR_FEATURE_FAMILIES if family in settings.features]
    single_example = sampler.sample_examples(sampler.all_periods, 1, 1)
    design = DesignMatrix.from_index(single_example.feature_index, families)
    design.drop_features(settings.drop_features)
    names = [
        name
        for name in design.get_prior_coefficients("mean")
        if name not in ("periods ahead", "level")
    ]
    look_back = LookBackWindow.from_context(sampler.context, settings, LINEAR_LOOK_BACK_DAYS)
    return LinearFeatures(look_back, families, names)


def _validate_look_back(lag_count: int, horizon: int) -> None:
    if horizon * lag_count**2 > MAX_MOMENT_MATRIX_VALUES:
        max_lag_count = int((MAX_MOMENT_MATRIX_VALUES / horizon) ** 0.5)
        raise InputError(
            "limit_exceeded",
            f"The linear model cannot hold {lag_count:,} lags for each of {horizon} periods ahead.",
            option="look_back",
            hint=t"Lower {OptionName('look_back')} to {max_lag_count:,} or less.",
        )


def _predict_parameters(
    features: LinearFeatures, coefficients: Floats, feature_index: FeatureIndex
) -> DistributionParameters:
    inputs = features.build_inputs(feature_index)
    cycle_length = feature_index.context.panel.periods.cycle_length
    periods_ahead, last_step = feature_index.periods_ahead, len(coefficients) - 1
    # Beyond the trained horizon, use the last coefficients of the same weekday.
    steps = np.where(
        periods_ahead <= last_step,
        periods_ahead,
        last_step - (last_step - periods_ahead) % cycle_length,
    )
    ratio = inputs.base_ratio + np.einsum("rt,rt->r", inputs.matrix, coefficients[steps])
    mean = feature_index.baseline_level * ratio.clip(MIN_FORECAST_LEVEL_RATIO)
    scale = compute_jittered_baseline_scale(feature_index, mean) * inputs.volatility
    return DistributionParameters(get_default_on_sale_probability(feature_index), mean, scale)


def _fit_coefficients(
    features: LinearFeatures, sampler: WindowSampler, periods: range, settings: ModelSettings
) -> Floats:
    """Return the [periods ahead, term] ridge coefficients for the targets in `periods`.

    The penalty is proportional to the residual variance, so the two are found by iteration.
    """
    # More windows than this would only repeat the same rows.
    exhaustive_window_count = sampler.window_count * -(-sampler.horizon // ROWS_PER_WINDOW) + 100
    window_count = min(WINDOWS_PER_DRAW, exhaustive_window_count)
    draws = (
        sampler.sample_examples(periods, window_count, ROWS_PER_WINDOW)
        for _ in range(TRAINING_DRAW_COUNT)
    )
    moments = np.sum(
        [_compute_moments(features, examples, sampler.horizon) for examples in draws],
        axis=0,
        dtype=float,
    )
    gram_matrices, target_products = moments[:, :-1, :-1], moments[:, :-1, -1:]
    total_sum_of_squares = moments[:, -1, -1].sum()
    total_weight = gram_matrices[:, -1, -1].sum() + 1  # The last term is the constant.
    # A short history is sampled many times over, which must not weaken the penalty.
    oversampling_factor = max(total_weight / sampler.horizon / max(sampler.window_count, 1), 1)

    identity = np.eye(gram_matrices.shape[1])
    residual_sum_of_squares = total_sum_of_squares
    for _ in range(PENALTY_ITERATIONS):
        penalty = settings.penalty * oversampling_factor * residual_sum_of_squares / total_weight
        coefficients = np.linalg.solve(gram_matrices + (penalty + 1e-3) * identity, target_products)
        explained_sum_of_squares = (coefficients * target_products).sum()
        residual_sum_of_squares = max(total_sum_of_squares - explained_sum_of_squares, 0)
    return coefficients[..., 0].astype(np.float32)


def _compute_moments(features: LinearFeatures, examples: WindowExamples, horizon: int) -> Floats:
    """Return [periods ahead, term + 1, term + 1]: weighted cross products, the target last."""
    order = examples.feature_index.periods_ahead.argsort(kind="stable")
    feature_index = select_index_rows(examples.feature_index, order)
    inputs = features.build_inputs(feature_index)
    ratio = examples.units[order] / feature_index.baseline_level
    target = np.minimum(ratio, MAX_WINDOW_TARGET_RATIO) - inputs.base_ratio
    root_weights = np.sqrt(examples.sample_weight[order])[:, None]
    weighted_rows = np.column_stack([inputs.matrix, target]) * root_weights
    step_starts = feature_index.periods_ahead.searchsorted(np.arange(1, horizon))
    return np.array([rows.T @ rows for rows in np.split(weighted_rows, step_starts)])
