"""Named feature columns, and their conversion to the matrices that models take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features.families import generate_family_features
from shelfcast.features.feature_index import Feature, FeatureIndex

type ComponentName = Literal["on_sale", "mean", "scale"]

FEATURE_DECAY_PERIODS = 5.0  # The periods ahead over which a decaying feature falls to 1/e.
PRIOR_GETTERS = {
    "on_sale": attrgetter("on_sale_prior"),
    "mean": attrgetter("mean_prior"),
    "scale": attrgetter("scale_prior"),
}


@dataclass(frozen=True)
class DesignMatrix:
    """Features by name, each with `row_count` values."""

    features: dict[str, Feature]
    row_count: int

    @classmethod
    def from_index(cls, feature_index: FeatureIndex, families: Iterable[str]) -> DesignMatrix:
        """Return the features of `families` for the rows of `feature_index`.

        A feature that decays with the horizon is followed by an exponentially decayed copy.
        """
        features = {}
        decay = np.exp(feature_index.periods_ahead.astype(np.float32) / -FEATURE_DECAY_PERIODS)
        for feature in generate_family_features(feature_index, families):
            features[feature.name] = feature
            if feature.decays_with_horizon:
                decayed_name = f"{feature.name}, fading"
                features[decayed_name] = Feature(
                    decayed_name,
                    feature.cause,
                    feature.values * decay,
                    mean_prior=0,
                    is_tree_input=False,
                    uses_known_covariate=feature.uses_known_covariate,
                )
        return cls(features, len(feature_index.series))

    def add_feature(self, feature: Feature) -> None:
        """Add `feature`, or replace the one that has its name."""
        self.features[feature.name] = feature

    def drop_features(self, names: Iterable[str]) -> None:
        """Remove the features `names`, except `periods ahead`: LightGBM needs one feature."""
        for name in set(names) - {"periods ahead"}:
            self.features.pop(name, None)

    def get_prior_coefficients(self, component: ComponentName) -> dict[str, float]:
        """Return the prior coefficient of each feature in the regression of `component`."""
        get_prior = PRIOR_GETTERS[component]
        priors = {name: get_prior(feature) for name, feature in self.features.items()}
        return {name: prior for name, prior in priors.items() if prior is not None}

    def get_tree_feature_names(self) -> list[str]:
        """Return the names of the features that boosted trees may split on."""
        return [name for name, feature in self.features.items() if feature.is_tree_input]

    def get_mlp_feature_names(self) -> list[str]:
        """Return the names of the residual MLP's inputs.

        It cannot take static covariates, which may be missing, nor enforce the monotone constraint
        that price needs.
        """
        excluded_causes = {"attributes"} | {
            feature.cause for feature in self.features.values() if feature.is_monotone_decreasing
        }
        return [
            name for name, feature in self.features.items() if feature.cause not in excluded_causes
        ]

    def to_array(self, names: Sequence[str], rows: Ints | slice = slice(None)) -> Floats:
        """Return the float32 [feature, row] values of `names`, with 0 for an absent feature."""
        row_count = len(range(self.row_count)[rows] if isinstance(rows, slice) else rows)
        matrix = np.zeros((len(names), row_count), np.float32)
        for values, name in zip(matrix, names, strict=True):
            if name in self.features:
                values[:] = self.features[name].values[rows]
        return matrix
