"""Find the features of the default model that a search may try to drop."""

from collections import Counter

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.default.contributions import compute_split_importance, sample_background_rows
from shelfcast.models.default.model import HybridModel
from shelfcast.models.design_matrix import DesignMatrix

# A feature is weak below this fraction of both the trees' split gain and the variance of the
# regression's and the network's terms.
MIN_FEATURE_IMPORTANCE = 0.003
# A feature repeats a more important one above this absolute Pearson correlation.
MAX_FEATURE_CORRELATION = 0.95
# Features with these causes are never dropped: a few weeks of validation cannot evaluate them.
YEARLY_CAUSES = ("holiday", "season")


def find_redundant_features(
    model: HybridModel, context: FeatureContext, horizon: int
) -> dict[str, list[str]]:
    """Return the names of the features of `model` that are candidates for dropping.

    The key `weak` lists those of low importance, and `repeats` those that are correlated with a
    more important one. Both are measured on a sample of forecasts of `context` within `horizon`.
    """
    design = model.build_design_matrix(sample_background_rows(context, horizon))
    importance = _compute_feature_importance(model, design)
    names = [name for name in importance if name in design.features]
    names.sort(key=lambda name: -importance[name])
    is_correlated = np.abs(_compute_correlations(design, names)) > MAX_FEATURE_CORRELATION
    names_in_other_components = {
        *model.on_sale_component.ridge.feature_names,
        *model.scale_component.ridge.feature_names,
    }
    is_kept = np.zeros(len(names), bool)
    redundant_features: dict[str, list[str]] = {"weak": [], "repeats": []}
    for index, name in enumerate(names):
        is_protected = (
            name in names_in_other_components
            or design.features[name].is_prior_output
            or design.features[name].cause in YEARLY_CAUSES
            or "," in name  # `drop_features` is split at commas, so it could not hold this name
        )
        if is_protected:
            is_kept[index] = True
        elif importance[name] < MIN_FEATURE_IMPORTANCE:
            redundant_features["weak"].append(name)
        elif (is_correlated[index] & is_kept).any():
            redundant_features["repeats"].append(name)
        else:
            is_kept[index] = True
    return redundant_features


def _compute_feature_importance(model: HybridModel, design: DesignMatrix) -> dict[str, float]:
    """Return the larger of each feature's share of the terms' variance and of the split gain."""
    ridge = model.mean_component.ridge
    ridge_variances = ridge.compute_terms(design).var(1)
    variances = Counter(dict(zip(ridge.feature_names, ridge_variances, strict=True)))
    if mlp := model.mean_component.mlp:
        inputs = mlp.build_inputs(design)
        attributions = mlp.compute_integrated_gradients(inputs, inputs.mean(1, keepdims=True))
        variances.update(dict(zip(mlp.feature_names, attributions.var(1), strict=True)))
    total_variance = max(variances.total(), 1e-12)
    importance = {name: variance / total_variance for name, variance in variances.items()}
    for name, (gain, _) in compute_split_importance(model).items():
        importance[name] = max(importance.get(name, 0), gain)
    return importance


def _compute_correlations(design: DesignMatrix, names: list[str]) -> Floats:
    """Return the [feature, feature] Pearson correlations, which are 0 for a constant feature."""
    values = design.to_array(names).astype(float)
    values -= values.mean(1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)
    return values @ values.T
