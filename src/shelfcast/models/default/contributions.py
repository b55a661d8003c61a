"""Attribution of the default model's forecast to its features, in units.

The log of the mean is additive. Ridge terms are exact, the MLP is attributed by integrated
gradients, and the trees by TreeSHAP.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.features.availability import AVAILABILITY_CAUSE
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.models.availability_rules import build_forecast_index
from shelfcast.models.default.boosting import AdditiveComponent
from shelfcast.models.default.model import HybridModel
from shelfcast.models.design_matrix import DesignMatrix

ATTRIBUTION_CHUNK_ROWS = 20_000  # The rows attributed at a time, which bounds the memory use.
BACKGROUND_ROW_COUNT = 3000  # The sampled rows whose average is the reference for contributions.
SCORE_TOLERANCE = 1e-4  # An unattributed score below this is float32 rounding error.
HOLIDAY_CAUSE_NAME = "holiday"
OTHER_CAUSE_NAME = "other"
ON_SALE_CONTRIBUTION_NAME = "chance of being on sale"
CLIPPING_CONTRIBUTION_NAME = "limits on the forecast"


@dataclass(frozen=True)
class FeatureContributions:
    """A decomposition in which `base_units` + the sum of `units` equals the forecast mean.

    A row is one series in one period.
    """

    base_units: Floats  # [row]
    feature_causes: dict[str, str]  # The cause of each feature, in the order of the arrays.
    units: Floats  # [feature, row]
    feature_values: Floats  # [feature, row]


class _ScoreAttributor:
    """Splits the mean component's score among features, relative to a `background` sample."""

    def __init__(self, model: HybridModel, background: DesignMatrix) -> None:
        self.model = model
        component = model.mean_component
        ridge, mlp = component.ridge, component.mlp
        mlp_names = mlp.feature_names if mlp else []
        self.feature_names = list(
            dict.fromkeys([*model.tree_feature_names, *ridge.feature_names, *mlp_names])
        )
        self.mean_ridge_terms = ridge.compute_terms(background).mean(1)
        expected_tree_score = float(compute_tree_shap(component, DesignMatrix({}, 1), model)[-1, 0])
        self.expected_score = ridge.intercept + self.mean_ridge_terms.sum() + expected_tree_score
        if mlp:
            self.mlp_baseline = mlp.build_inputs(background).mean(1, keepdims=True)
            self.expected_score += mlp.forward(self.mlp_baseline).item()

    def compute_scores(self, design: DesignMatrix) -> Floats:
        """Return [feature, row]: what each of `feature_names` adds to `expected_score`."""
        component = self.model.mean_component
        ridge, mlp = component.ridge, component.mlp
        scores = np.zeros((len(self.feature_names), design.row_count), np.float32)
        tree_feature_count = len(self.model.tree_feature_names)
        scores[:tree_feature_count] = compute_tree_shap(component, design, self.model)[:-1]

        def add_terms(names: list[str], terms: Floats) -> None:
            for name, term in zip(names, terms, strict=True):
                scores[self.feature_names.index(name)] += term

        add_terms(ridge.feature_names, ridge.compute_terms(design) - self.mean_ridge_terms[:, None])
        if mlp:
            inputs = mlp.build_inputs(design)
            add_terms(
                mlp.feature_names, mlp.compute_integrated_gradients(inputs, self.mlp_baseline)
            )
        return scores


def is_event_feature(name: str, cause: str, covariate_names: Collection[str]) -> bool:
    """Return True if the feature `name` reads one of `covariate_names` or the named holidays.

    A feature that reads the sales of the same date in other years is not an event feature.
    """
    has_event_cause = cause == HOLIDAY_CAUSE_NAME or cause in covariate_names
    return has_event_cause and cause in name and not name.startswith("prior")


def compute_feature_contributions(
    model: HybridModel,
    context: FeatureContext,
    series: Ints,
    demand: DemandDistribution,
    neutral_context: FeatureContext,
    is_near_holiday: Bools,
) -> FeatureContributions:
    """Return the decomposition of `demand`, the forecast of `model` for `series` from today.

    `neutral_context` is `context` with every known covariate at its default value from today on,
    and `is_near_holiday` is [row]. The score that a promotion or holiday feature has when there is
    no such event is moved to the base, so that the feature contributes only where the event occurs.
    """
    panel, horizon = context.panel, demand.conditional_mean.shape[1]
    origins = np.full(len(series), panel.today_index)
    feature_index = build_forecast_index(context, series, origins, horizon)
    background = model.build_design_matrix(sample_background_rows(context, horizon))
    attributor = _ScoreAttributor(model, background)
    names = attributor.feature_names
    # A stored model may name a feature that cannot be computed from this panel.
    causes = {
        name: background.features[name].cause if name in background.features else OTHER_CAUSE_NAME
        for name in names
    }
    event_indices = np.flatnonzero(
        [is_event_feature(name, cause, panel.known_covariates) for name, cause in causes.items()]
    )
    event_names = [names[index] for index in event_indices]
    is_holiday_event = np.array([causes[name] == HOLIDAY_CAUSE_NAME for name in event_names], bool)
    base_units = (feature_index.baseline_level * np.exp(attributor.expected_score)).astype(float)

    def build_design(source_context: FeatureContext, rows: Ints) -> DesignMatrix:
        source_index = FeatureIndex(
            source_context,
            feature_index.series[rows],
            feature_index.origin[rows],
            feature_index.target_period[rows],
        )
        return model.build_design_matrix(source_index)

    def compute_no_event_scores(rows: Ints, event_scores: Floats, event_values: Floats) -> Floats:
        """Return [event feature, row]: the scores of the event features if there were no event."""
        is_holiday = is_holiday_event[:, None] & is_near_holiday[rows]
        no_event_scores = np.where(is_holiday, 0, event_scores)
        if panel.known_covariates:
            neutral_values = build_design(neutral_context, rows).to_array(event_names)
            is_changed = ~np.isclose(neutral_values, event_values, equal_nan=True)
            changed_rows = np.flatnonzero(is_changed.any(0))
            if len(changed_rows):
                neutral_design = build_design(neutral_context, rows[changed_rows])
                no_event_scores[:, changed_rows] = np.where(
                    is_changed[:, changed_rows],
                    attributor.compute_scores(neutral_design)[event_indices],
                    no_event_scores[:, changed_rows],
                )
        return no_event_scores

    # Two extra features follow the model's: the on-sale probability, and the effect of clipping.
    feature_count = len(names)
    on_sale_index, clipping_index = feature_count, feature_count + 1
    scores, values = np.zeros((2, feature_count + 2, len(base_units)), np.float32)
    probability = demand.on_sale_probability.ravel()
    available_rows = np.flatnonzero(probability > 0)
    for start in range(0, len(available_rows), ATTRIBUTION_CHUNK_ROWS):
        rows = available_rows[start : start + ATTRIBUTION_CHUNK_ROWS]
        design = build_design(context, rows)
        values[:feature_count, rows] = design.to_array(names)
        chunk_scores = attributor.compute_scores(design)
        no_event_scores = compute_no_event_scores(
            rows, chunk_scores[event_indices], values[np.ix_(event_indices, rows)]
        )
        chunk_scores[event_indices] -= no_event_scores
        scores[:feature_count, rows] = chunk_scores
        base_units[rows] *= np.exp(no_event_scores.sum(0, dtype=float))

    conditional_mean = np.where(probability > 0, demand.conditional_mean.ravel(), base_units)
    scores[clipping_index] = np.log(conditional_mean / base_units) - scores.sum(0, dtype=float)
    units = convert_log_scores_to_units(base_units, scores)
    units[on_sale_index] = demand.mean.ravel() - conditional_mean
    values[on_sale_index] = probability
    causes[ON_SALE_CONTRIBUTION_NAME] = AVAILABILITY_CAUSE
    if np.abs(scores[clipping_index]).max(initial=0) > SCORE_TOLERANCE:
        causes[CLIPPING_CONTRIBUTION_NAME] = OTHER_CAUSE_NAME
    return FeatureContributions(base_units, causes, units[: len(causes)], values[: len(causes)])


def convert_log_scores_to_units(base_units: Floats, scores: Floats) -> Floats:
    """Return `base_units` × (exp(Σ `scores`) − 1), split in proportion to `scores` [feature, row].

    The split does not depend on the order of the features. From a base of 10, a promotion that
    doubles demand and a Monday that reduces it by a fifth give 16:

    >>> convert_log_scores_to_units(np.array([10.0]), np.log([[2.0], [0.8]])).round(2).ravel()
    array([ 8.85, -2.85])
    """
    total_score = scores.sum(0, dtype=float)
    total_score = np.where(np.abs(total_score) < 1e-9, 1e-9, total_score)
    return (scores * (base_units * np.expm1(total_score) / total_score)).astype(scores.dtype)


def compute_tree_shap(
    component: AdditiveComponent, design: DesignMatrix, model: HybridModel
) -> Floats:
    """Return [tree feature + 1, row]: LightGBM's SHAP values, and last the expected score."""
    if component.booster is None:
        return np.zeros((len(model.tree_feature_names) + 1, design.row_count))
    matrix = np.ascontiguousarray(design.to_array(model.tree_feature_names).T)
    shap_values = component.booster.predict(
        matrix, pred_contrib=True, num_threads=model.thread_count
    )
    return np.asarray(shap_values).T


def compute_split_importance(model: HybridModel) -> dict[str, tuple[float, int]]:
    """Return each feature's fraction of the gain, and its split count, in the trees of the mean."""
    booster = model.mean_component.booster
    if booster is None:
        return dict.fromkeys(model.tree_feature_names, (0.0, 0))
    gains = booster.get_feature_importance("gain")
    split_counts = booster.get_feature_importance("split")
    gain_fractions = gains / max(gains.sum(), 1e-12)
    importances = zip(gain_fractions.tolist(), split_counts.tolist(), strict=True)
    return dict(zip(model.tree_feature_names, importances, strict=True))


def sample_background_rows(context: FeatureContext, horizon: int) -> FeatureIndex:
    """Return random on-sale cells of the last year, with origins up to `horizon` periods earlier.

    The sample is fixed, and does not depend on which series are being explained.
    """
    panel, rng = context.panel, np.random.default_rng(0)
    first_period = max(panel.today_index - panel.periods.periods_per_year, 1)
    is_on_sale = context.activity.is_on_sale_in_hindsight[first_period:]
    cells = np.flatnonzero(is_on_sale) + first_period * panel.series_count
    if not len(cells):
        today_origin = np.full(1, panel.today_index)
        return build_forecast_index(context, np.zeros(1, int), today_origin, horizon)
    periods, series = np.divmod(rng.choice(cells, BACKGROUND_ROW_COUNT), panel.series_count)
    origins = periods - rng.integers(np.minimum(horizon, periods))
    return FeatureIndex(context, series, origins, periods)
