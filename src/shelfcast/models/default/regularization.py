"""The penalties, weights and caps that limit how far sales can move the model from its prior."""

from dataclasses import replace

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.features.availability import AVAILABILITY_CAUSE
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.prior_features import (
    HOLIDAY_CAUSE,
    LEVEL_CAUSE,
    PRIOR_WEEKLY_LAG_COUNT,
    SEASON_CAUSE,
    WEEKDAY_CAUSE,
)
from shelfcast.features.running_sums import gather_cells
from shelfcast.models.default.ridge import INTERCEPT_NAME, RidgeModel
from shelfcast.models.design_matrix import ComponentName, DesignMatrix
from shelfcast.models.training_sample import TrainingSample

# Causes that the prior already models are penalized more than known covariates are.
CAUSE_PENALTY_MULTIPLIERS = {
    LEVEL_CAUSE: 40,
    AVAILABILITY_CAUSE: 40,
    SEASON_CAUSE: 10,
    HOLIDAY_CAUSE: 10,
    WEEKDAY_CAUSE: 3,
}
# A shorter history has only one or two random fluctuations, which any of those features could fit.
SHORT_HISTORY_PERIODS = 30
# A week whose mean error is this multiple of the median week's has half of its weight.
ANOMALOUS_WEEK_ERROR_RATIO = 5
HORIZON_BUCKET_COUNT = 4  # Weeks are judged separately for 0, 1, 2 and 3 or more weeks ahead.
MAX_STANDARDIZED_ERROR = 10
# A weekday log factor that exceeds the measured one by this much indicates a weekly bulk order.
WEEKLY_PEAK_LOG_THRESHOLD = 1.0


def build_initial_ridge(design: DesignMatrix, component: ComponentName) -> RidgeModel:
    """Return the untrained regression of `component`, whose score is the prior's forecast.

    Known covariates, which the prior does not read, start from the series' past response to them.
    """
    priors = design.get_prior_coefficients(component)
    for name in priors:
        feature = design.features[name]
        if not (feature.is_prior_output or feature.uses_known_covariate):
            priors[name] = 0
        elif name.startswith("own past response") and feature.cause != "price":
            priors[name] = 1
    return RidgeModel.from_priors(priors, intercept=0)


def compute_penalty_multipliers(design: DesignMatrix, sample: TrainingSample) -> dict[str, float]:
    """Return the multiplier of the ridge penalty for each feature, and for INTERCEPT_NAME."""
    history_multiplier = compute_short_history_penalty(sample)
    multipliers = {INTERCEPT_NAME: history_multiplier}
    for name, feature in design.features.items():
        if feature.uses_known_covariate:
            multipliers[name] = 1
        elif feature.is_prior_output:
            multipliers[name] = history_multiplier
        else:
            multipliers[name] = CAUSE_PENALTY_MULTIPLIERS.get(feature.cause, 1) * history_multiplier
    return multipliers


def compute_short_history_penalty(sample: TrainingSample) -> float:
    """Return a penalty multiplier: 2 at SHORT_HISTORY_PERIODS, and near 1 for a long `sample`."""
    return 1 + (SHORT_HISTORY_PERIODS / sample.period_count) ** 4


def cap_weekly_peaks(feature_index: FeatureIndex, design: DesignMatrix, mean: Floats) -> Floats:
    """Cap `mean` [row] in place at the largest recent weekly bulk order, and return it.

    A linear model of logarithms can extrapolate such an order above any that was ever placed.
    """
    context, series = feature_index.context, feature_index.series
    weekday_periods = feature_index.same_weekday_period
    measured_log_factors = np.log(gather_cells(context.weekday_factors, weekday_periods, series))
    prior_log_factors = design.features[f"prior for the {WEEKDAY_CAUSE}"].values
    is_peak = prior_log_factors > measured_log_factors.clip(0) + WEEKLY_PEAK_LOG_THRESHOLD
    rows = np.flatnonzero(is_peak)
    lag_periods = weekday_periods[rows] - 7 * np.arange(1, PRIOR_WEEKLY_LAG_COUNT + 1)[:, None]
    max_demand = gather_cells(context.demand.expected, lag_periods.clip(0), series[rows]).max(0)
    mean[rows] = np.minimum(mean[rows], np.maximum(max_demand, feature_index.baseline_level[rows]))
    return mean


def reduce_anomalous_week_weights(
    sample: TrainingSample, prior_mean: Floats, prior_scale: Floats
) -> TrainingSample:
    """Return `sample` with less weight on weeks in which the chain was far from `prior_mean`.

    No feature predicted such weeks, and a history has too few to learn from, so the model would
    only overfit them. `prior_mean` and `prior_scale` are [row].
    """
    feature_index = sample.feature_index
    weight = np.where(sample.is_on_sale, sample.sample_weight, 0)
    if not weight.any():
        return sample
    panel = feature_index.context.panel
    week_length = max(panel.periods.cycle_length, 2)
    weeks_ago = (panel.today_index - 1 - feature_index.target_period) // week_length
    weeks_ahead = np.minimum(feature_index.periods_ahead // week_length, HORIZON_BUCKET_COUNT - 1)
    group_indices = weeks_ago * HORIZON_BUCKET_COUNT + weeks_ahead

    errors = (sample.units - prior_mean) / prior_scale
    errors = errors.clip(-MAX_STANDARDIZED_ERROR, MAX_STANDARDIZED_ERROR)
    group_weights = np.bincount(group_indices, weight)
    group_bias = np.abs(np.bincount(group_indices, weight * errors) / (group_weights + 1e-9))
    median_bias = np.quantile(group_bias, 0.5, weights=group_weights, method="inverted_cdf")
    multipliers = 1 / (1 + (group_bias / (ANOMALOUS_WEEK_ERROR_RATIO * median_bias + 1e-3)) ** 4)
    sample_weight = (sample.sample_weight * multipliers[group_indices]).clip(1e-6)
    return replace(sample, sample_weight=sample_weight.astype(np.float32))
