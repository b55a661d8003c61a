"""The default model, `lightgbm`: one global, direct forecaster for all series and horizons.

It is a hurdle model of three additive components: the log odds of being on sale, the log of the
conditional mean ÷ the baseline level, and the log of the scale ÷ the baseline scale. The last two
start from the pretrained prior.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable, add_integer_jitter
from shelfcast.features.availability import ON_SALE_PRIOR_LOG_ODDS
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.prior_features import LEVEL_CAUSE
from shelfcast.models.default import regularization
from shelfcast.models.default.boosting import AdditiveComponent, ComponentTask, ComponentTrainer
from shelfcast.models.default.losses import LogisticLoss, TweedieLoss, compute_sigmoid
from shelfcast.models.default.prior import (
    PRIOR_SCALE_FEATURE_NAME,
    PriorNetwork,
    load_bundled_prior,
)
from shelfcast.models.default.ridge import RidgeModel
from shelfcast.models.design_matrix import DesignMatrix
from shelfcast.models.distribution_builder import (
    MEAN_ABSOLUTE_JITTER,
    ON_SALE_ROUNDING_THRESHOLD,
    DistributionParameters,
    build_demand_distribution,
    compute_jittered_baseline_scale,
)
from shelfcast.models.error_correlation import fit_period_correlations
from shelfcast.models.training_sample import (
    DORMANT_SAMPLING_FRACTION,
    LEVEL_WEIGHT_OFFSET,
    TrainingSample,
    draw_training_sample,
)
from shelfcast.run_log import RunLog

MAX_LOG_FACTOR = 4.0  # No forecast exceeds e⁴ times its baseline level.
MAX_TARGET_RATIO = 10.0  # The cap on demand ÷ baseline level, and on error ÷ baseline scale.

# The on-sale component.
MAX_ON_SALE_MAJORITY_ROWS = 12_000  # The majority class is subsampled to about this many rows.
MIN_OFF_SALE_ROWS = 50  # Trees are trained only if there are more off-sale rows than this.
MAX_ON_SALE_TREES = 30
ON_SALE_RIDGE_PENALTY = 1.5
ON_SALE_LIGHTGBM_PARAMS = {
    "num_leaves": 15,
    "learning_rate": 0.25,
    "min_sum_hessian_in_leaf": 5,
    "lambda_l2": 5,
    "max_delta_step": 3,
}

# The mean component.
MEAN_TWEEDIE_POWER = 1.3
MIN_NONLINEAR_PERIODS = 42  # With no more periods, an MLP or trees could only memorize them.
MIN_NONLINEAR_SERIES = 10  # With fewer series they fit noise, unless known covariates interact.
MIN_TREE_GAIN_FRACTION = 2e-3  # A tree that removes less of the validation error has fitted noise.

# The scale component.
SCALE_TWEEDIE_POWER = 1.9
SCALE_RIDGE_PENALTY = 100
# The scale is inflated by the ratio of validation error to training error, to this power. The rest
# of the ratio is attributed to noise in the validation periods.
SCALE_INFLATION_EXPONENT = 0.7
SCALE_INFLATION_PSEUDO_COUNT = 30  # The weight, in independent rows, of an error ratio of 1.


@dataclass(frozen=True)
class HybridModel:
    """A fitted default model."""

    feature_families: tuple[str, ...]
    tree_feature_names: list[str]
    on_sale_component: AdditiveComponent
    mean_component: AdditiveComponent
    scale_component: AdditiveComponent
    residual_table: ResidualQuantileTable
    thread_count: int = 0  # For LightGBM. 0 selects its default.
    prior: PriorNetwork | None = None  # Models of file formats 1 and 2 have none.

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the distribution of demand. See `FittedModel.predict`."""
        return build_demand_distribution(
            self._predict_parameters, self.residual_table, context, series, origins, horizon
        )

    def build_design_matrix(self, feature_index: FeatureIndex) -> DesignMatrix:
        """Return the model's input features for the rows of `feature_index`."""
        return _build_design_matrix(feature_index, self.feature_families, self.prior)

    def _predict_parameters(self, feature_index: FeatureIndex) -> DistributionParameters:
        design = self.build_design_matrix(feature_index)
        tree_inputs = design.to_array(self.tree_feature_names)

        probability = compute_sigmoid(self.on_sale_component.compute_score(design, tree_inputs))
        prior_probability = compute_sigmoid(_build_on_sale_prior(design).compute_score(design))
        # An export of the current assortment has only the dormant items that returned. To avoid
        # this survivorship bias, a dormant item's probability may not exceed the prior's.
        probability = np.where(
            feature_index.get_values_at_origin(feature_index.context.activity.is_dormant),
            np.minimum(probability, prior_probability),
            np.where(probability > ON_SALE_ROUNDING_THRESHOLD, 1, probability),
        )

        mean_score = self.mean_component.compute_score(design, tree_inputs)
        mean: Floats = feature_index.baseline_level * _convert_score_to_factor(mean_score)
        _add_scale_features(design, feature_index, mean_score, mean)
        baseline_scale = compute_jittered_baseline_scale(feature_index, mean)
        if self.prior:
            mean = regularization.cap_weekly_peaks(feature_index, design, mean)

        scale_score = self.scale_component.compute_score(design, tree_inputs)
        scale = baseline_scale * _convert_score_to_factor(scale_score)
        return DistributionParameters(probability, mean, scale)


def fit(context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog) -> HybridModel:
    """Return the default model, trained on a sample of `context` for up to `horizon` periods."""
    rng = np.random.default_rng(settings.seed)
    prior = load_bundled_prior()
    sample = draw_training_sample(context, horizon, settings, rng)
    design = _build_design_matrix(sample.feature_index, settings.features, prior)
    design.drop_features(
        name for name in settings.drop_features if name != PRIOR_SCALE_FEATURE_NAME
    )
    sample = _adjust_weights_by_prior_errors(sample, design)

    trainer = ComponentTrainer(design, sample, _build_lightgbm_params(settings, sample), log)
    on_sale_component = _fit_on_sale_component(trainer, rng)
    mean_component, holdout_mean_score = _fit_mean_component(trainer, settings)
    scale_component, residual_table = _fit_scale_component(trainer, holdout_mean_score, rng)
    model = HybridModel(
        feature_families=settings.features,
        tree_feature_names=trainer.tree_feature_names,
        on_sale_component=on_sale_component,
        mean_component=mean_component,
        scale_component=scale_component,
        residual_table=residual_table,
        thread_count=settings.threads or 0,
        prior=prior,
    )
    return replace(model, residual_table=fit_period_correlations(model, context, horizon, rng))


def _build_design_matrix(
    feature_index: FeatureIndex, families: tuple[str, ...], prior: PriorNetwork | None
) -> DesignMatrix:
    design = DesignMatrix.from_index(feature_index, families)
    if prior:
        for feature in prior.compute_features(feature_index, families):
            design.add_feature(feature)
    return design


def _adjust_weights_by_prior_errors(sample: TrainingSample, design: DesignMatrix) -> TrainingSample:
    """Return `sample` with less weight on the weeks that were far from the prior's forecast."""
    feature_index = sample.feature_index
    prior_score = regularization.build_initial_ridge(design, "mean").compute_score(design)
    prior_mean = feature_index.baseline_level * _convert_score_to_factor(prior_score)
    scale_factor = _convert_score_to_factor(design.features[PRIOR_SCALE_FEATURE_NAME].values)
    prior_scale = compute_jittered_baseline_scale(feature_index, prior_mean) * scale_factor
    return regularization.reduce_anomalous_week_weights(sample, prior_mean, prior_scale)


def _build_on_sale_prior(design: DesignMatrix) -> RidgeModel:
    return RidgeModel.from_priors(design.get_prior_coefficients("on_sale"), ON_SALE_PRIOR_LOG_ODDS)


def _fit_on_sale_component(
    trainer: ComponentTrainer, rng: np.random.Generator
) -> AdditiveComponent:
    sample, design = trainer.sample, trainer.design
    feature_index = sample.feature_index
    # Nearly all rows are active and on sale, and a subsample of those is as informative as all.
    is_dormant_at_origin = feature_index.get_values_at_origin(
        feature_index.context.activity.is_dormant
    )
    is_majority = sample.is_on_sale & ~is_dormant_at_origin
    majority_fraction = min(1, MAX_ON_SALE_MAJORITY_ROWS / max(len(is_majority), 1))
    keep_probability = np.where(is_majority, majority_fraction, 1)
    dormancy_correction = np.where(sample.is_dormant, 1 / DORMANT_SAMPLING_FRACTION, 1)
    weight = sample.sample_weight * dormancy_correction / keep_probability
    weight = np.where(rng.random(len(weight)) < keep_probability, weight, 0).astype(np.float32)

    # Trend features say little about being on sale, and binning them dominates the trees' time.
    trend_names = {
        name
        for name, feature in design.features.items()
        if feature.cause == LEVEL_CAUSE and feature.on_sale_prior is None
    }
    task = ComponentTask(
        loss=LogisticLoss(),
        target=sample.is_on_sale.astype(np.float32),
        sample_weight=weight,
        ridge_penalty=ON_SALE_RIDGE_PENALTY / sample.effective_sample_size,
        max_trees=MAX_ON_SALE_TREES if (~sample.is_on_sale).sum() > MIN_OFF_SALE_ROWS else 0,
        lightgbm_params=ON_SALE_LIGHTGBM_PARAMS,
        excluded_tree_features=trend_names,
    )
    component, _ = trainer.fit(_build_on_sale_prior(design), task)
    return component


def _fit_mean_component(
    trainer: ComponentTrainer, settings: ModelSettings
) -> tuple[AdditiveComponent, Floats]:
    """Return the component, and its scores from before it saw the validation rows."""
    sample, design = trainer.sample, trainer.design
    level = sample.feature_index.baseline_level
    # A high-volume series is more informative than a small one, and a stable than a volatile one.
    prior_log_scale = design.features[PRIOR_SCALE_FEATURE_NAME].values
    precision = np.sqrt(level + np.float32(LEVEL_WEIGHT_OFFSET)) * np.exp(-prior_log_scale)
    weight = _normalize_weights(np.where(sample.is_on_sale, sample.sample_weight * precision, 0))
    level_ratio = np.minimum(sample.units / level, np.float32(MAX_TARGET_RATIO))
    noise_variance = float(weight @ (level_ratio - 1) ** 2 / max(weight.sum().item(), 1)) + 0.01

    covariate_causes = {
        feature.cause for feature in design.features.values() if feature.uses_known_covariate
    }
    has_enough_series = sample.mean_series_per_period >= MIN_NONLINEAR_SERIES
    can_have_interactions = has_enough_series or bool(covariate_causes - {"price"})
    use_mlp = sample.period_count > MIN_NONLINEAR_PERIODS and can_have_interactions
    # Without covariates, the prior and the MLP leave only noise for the trees to fit.
    has_covariates = bool(covariate_causes or sample.feature_index.context.panel.static_covariates)
    task = ComponentTask(
        loss=TweedieLoss(MEAN_TWEEDIE_POWER),
        target=level_ratio,
        sample_weight=weight,
        ridge_penalty=settings.penalty * noise_variance / sample.effective_sample_size,
        max_trees=settings.trees if use_mlp and has_covariates else 0,
        min_gain=MIN_TREE_GAIN_FRACTION,
        use_mlp=use_mlp,
        penalty_multipliers=regularization.compute_penalty_multipliers(design, sample),
    )
    return trainer.fit(regularization.build_initial_ridge(design, "mean"), task)


def _fit_scale_component(
    trainer: ComponentTrainer, holdout_mean_score: Floats, rng: np.random.Generator
) -> tuple[AdditiveComponent, ResidualQuantileTable]:
    """Return a regression of the absolute errors of the mean, and the standardized residuals.

    Trees do not improve this component.
    """
    sample, design = trainer.sample, trainer.design
    feature_index = sample.feature_index
    mean = feature_index.baseline_level * _convert_score_to_factor(holdout_mean_score)
    _add_scale_features(design, feature_index, holdout_mean_score, mean)
    baseline_scale = compute_jittered_baseline_scale(feature_index, mean)
    is_integer = feature_index.get_values_at_origin(feature_index.context.is_integer)
    jittered_units = add_integer_jitter(sample.units, is_integer, rng)
    errors = np.minimum(np.abs(jittered_units - mean), MAX_TARGET_RATIO * baseline_scale)

    volume_weight = (feature_index.baseline_level + LEVEL_WEIGHT_OFFSET) ** 0.25
    is_used = sample.is_on_sale & sample.thinning_mask
    weight = _normalize_weights(np.where(is_used, sample.sample_weight * volume_weight, 0))
    penalty = SCALE_RIDGE_PENALTY * regularization.compute_short_history_penalty(sample)
    task = ComponentTask(
        loss=TweedieLoss(SCALE_TWEEDIE_POWER),
        target=errors / baseline_scale,
        sample_weight=weight,
        ridge_penalty=penalty / sample.effective_sample_size,
    )
    initial_ridge = regularization.build_initial_ridge(design, "scale")
    component, holdout_score = trainer.fit(initial_ridge, task)

    # Errors on the rows that trained the mean are too small. The validation rows show by how much.
    scale = baseline_scale * _convert_score_to_factor(holdout_score)
    prior_weight = (SCALE_INFLATION_PSEUDO_COUNT * weight.sum() + 1) / sample.effective_sample_size
    validation_ratio, training_ratio = (
        (weight[mask] @ (errors / scale)[mask] + prior_weight) / (weight[mask].sum() + prior_weight)
        for mask in (sample.is_validation, ~sample.is_validation)
    )
    log_inflation = float(np.log(max(validation_ratio / training_ratio, 1)))
    intercept = component.ridge.intercept + SCALE_INFLATION_EXPONENT * log_inflation

    scale *= np.where(sample.is_validation, validation_ratio, training_ratio)
    thinned_row_count = max(sample.thinning_mask.sum().item(), 1)
    independent_fraction = min(1, 3 * sample.effective_sample_size / thinned_row_count)
    residual_table = ResidualQuantileTable.fit(
        jittered_units, mean, scale, is_integer, weight * independent_fraction
    )
    return AdditiveComponent(replace(component.ridge, intercept=intercept)), residual_table


def _add_scale_features(
    design: DesignMatrix, feature_index: FeatureIndex, mean_score: Floats, mean: Floats
) -> None:
    """Add to `design` the terms through which the scale depends on the forecast mean."""
    is_integer = feature_index.get_values_at_origin(feature_index.context.is_integer)
    jitter = MEAN_ABSOLUTE_JITTER * is_integer.astype(np.float32)
    make_scale_feature = partial(Feature, scale_prior=0, is_tree_input=False)
    design.add_feature(make_scale_feature("forecast", LEVEL_CAUSE, mean_score))
    design.add_feature(make_scale_feature("forecast, either way", LEVEL_CAUSE, np.abs(mean_score)))
    design.add_feature(make_scale_feature("blur", "", jitter / (jitter + mean)))


def _convert_score_to_factor(score: Floats) -> Floats:
    return np.exp(score.clip(-3 * MAX_LOG_FACTOR, MAX_LOG_FACTOR))


def _normalize_weights(weight: Floats) -> Floats:
    """Return `weight` as float32, scaled so that its nonzero values have a mean of 1."""
    return (weight * (np.count_nonzero(weight) / max(weight.sum().item(), 1e-9))).astype(np.float32)


def _build_lightgbm_params(settings: ModelSettings, sample: TrainingSample) -> dict[str, Any]:
    # A leaf with fewer rows than three periods have could memorize a single period.
    min_leaf_rows = min(3 * len(sample.units) / sample.period_count, 400)
    return {
        "objective": "none",
        "num_leaves": settings.leaves,
        "learning_rate": settings.shrinkage,
        "min_sum_hessian_in_leaf": max(settings.leaf_size, min_leaf_rows),
        "min_data_in_leaf": 0,
        "lambda_l2": 100,
        "feature_fraction": 0.4,
        "max_bin": 63,
        "bin_construct_sample_cnt": 4000,
        "feature_pre_filter": False,
        "enable_bundle": False,
        "is_enable_sparse": False,
        "force_col_wise": True,
        "deterministic": True,
        "seed": settings.seed,
        "num_threads": settings.threads or 0,
        "verbosity": -1,
    }
