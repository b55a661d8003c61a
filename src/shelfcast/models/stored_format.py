"""The names in a model file, and the classes and attributes that they stand for.

The tags and keys are the file format, and never change. When a class or an attribute is renamed,
change only the value that its tag or key maps to.
"""

from typing import NamedTuple


class StoredClass(NamedTuple):
    """A dataclass that a model file may hold. Its module is imported only when a file needs it."""

    module_name: str
    class_name: str
    attribute_by_key: dict[str, str]


STORED_CLASSES = {
    "Blend": StoredClass(
        "shelfcast.models.blend",
        "BlendModel",
        {"names": "member_names", "members": "members", "weights": "weights"},
    ),
    "Blueprint": StoredClass(
        "shelfcast.models.networks.config",
        "NetworkConfig",
        {
            "model": "model_name",
            "layers": "layer_widths",
            "kernel": "kernel_size",
            "dropout": "dropout",
            "look_back": "look_back",
            "context": "context",
            "channels": "channel_names",
        },
    ),
    "Context": StoredClass(
        "shelfcast.models.networks.context_features",
        "ContextFeatures",
        {
            "families": "feature_families",
            "names": "feature_names",
            "priors": "prior_coefficients",
            "low": "feature_min",
            "high": "feature_max",
            "centre": "feature_mean",
            "deviation": "feature_std",
        },
    ),
    "Linear": StoredClass(
        "shelfcast.models.linear",
        "LinearModel",
        {
            "terms": "features",
            "coefficients": "coefficients",
            "widening": "scale_multiplier",
            "shape": "residual_table",
        },
    ),
    "LookBack": StoredClass(
        "shelfcast.models.lookback",
        "LookBackWindow",
        {
            "length": "length",
            "scaling": "scaling",
            "difference": "is_differenced",
            "known": "covariate_statistics",
        },
    ),
    "Naive": StoredClass(
        "shelfcast.models.seasonal_naive",
        "SeasonalNaiveModel",
        {"season": "season_length", "widening": "scale_multiplier", "shape": "residual_table"},
    ),
    "Network": StoredClass(
        "shelfcast.models.networks.neural_model",
        "NeuralModel",
        {
            "config": "config",
            "weights": "weights",
            "widening": "scale_multiplier",
            "shape": "residual_table",
            "curve": "learning_curve",
        },
    ),
    "Part": StoredClass(
        "shelfcast.models.default.boosting",
        "AdditiveComponent",
        {"ridge": "ridge", "trees": "booster", "network": "mlp"},
    ),
    "Perceptron": StoredClass(
        "shelfcast.models.default.residual_mlp",
        "ResidualMLP",
        {
            "names": "feature_names",
            "low": "feature_min",
            "high": "feature_max",
            "inner": "hidden_weights",
            "bias": "hidden_bias",
            "outer": "output_weights",
            "intercept": "intercept",
        },
    ),
    "Pretrained": StoredClass(
        "shelfcast.models.pretrained",
        "PretrainedModel",
        {
            "name": "checkpoint_name",
            "look_back": "look_back",
            "widening": "scale_multiplier",
            "shape": "residual_table",
            "verbatim": "uses_native_quantiles",
        },
    ),
    "Prior": StoredClass(
        "shelfcast.models.default.prior",
        "PriorNetwork",
        {"names": "feature_names", "causes": "cause_indices", "layers": "layer_weights"},
    ),
    "Ridge": StoredClass(
        "shelfcast.models.default.ridge",
        "RidgeModel",
        {
            "names": "feature_names",
            "prior": "prior_coefficients",
            "learned": "learned_coefficients",
            "low": "feature_min",
            "high": "feature_max",
            "intercept": "intercept",
        },
    ),
    "Shape": StoredClass(
        "shelfcast.distributions.residual_quantiles",
        "ResidualQuantileTable",
        {"table": "quantiles", "correlations": "period_correlations"},
    ),
    "Terms": StoredClass(
        "shelfcast.models.linear",
        "LinearFeatures",
        {"look_back": "look_back", "families": "feature_families", "names": "feature_names"},
    ),
    "Trees": StoredClass(
        "shelfcast.models.default.model",
        "HybridModel",
        {
            "families": "feature_families",
            "names": "tree_feature_names",
            "chance": "on_sale_component",
            "mean": "mean_component",
            "spread": "scale_component",
            "shape": "residual_table",
            "prior": "prior",
        },
    ),
}

# The keys of the manifest's `about` object, and the attributes of `ModelMetadata`.
METADATA_ATTRIBUTE_BY_KEY = {
    "model": "model_name",
    "unit": "period_unit",
    "target": "target",
    "by": "by",
    "last_day": "last_sales_date",
    "horizon": "horizon",
    "known": "covariate_names",
}

# Keys of formats 1 and 2, and the keys that replaced them in format 3.
LEGACY_KEYS = {"blueprint": "config"}

# An attribute that is not stored, but set by the run that loads the model.
THREAD_COUNT_ATTRIBUTE = "thread_count"
