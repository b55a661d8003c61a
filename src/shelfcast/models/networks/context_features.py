"""A network's features of the target period, which are mostly those of the default model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.config.models import ModelSettings
from shelfcast.features.availability import ON_SALE_PRIOR_LOG_ODDS
from shelfcast.features.calendar import generate_weekday_indicators
from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.known_covariates import generate_covariate_features
from shelfcast.features.running_sums import gather_cells
from shelfcast.models.design_matrix import ComponentName, DesignMatrix
from shelfcast.panel.periods import get_day_of_month

MODEL_COMPONENT_NAMES: tuple[ComponentName, ...] = ("on_sale", "mean", "scale")
MIN_CONTEXT_FEATURE_STD = 0.1  # Features are log ratios; a nearly constant one is not amplified.
MAX_CONTEXT_Z_SCORE = 8  # A standardized feature is clipped to this magnitude.
# Comparing a covariate with its past needs arrays as large as the sales, so only a few get that.
MAX_EXPANDED_COVARIATES = 5
# A cycle gets Fourier terms only if the history is longer than this.
MIN_MONTHLY_CYCLE_DAYS = 120
MIN_ANNUAL_CYCLE_YEARS = 1.5
FOURIER_HARMONICS = (1, 2)


@dataclass(frozen=True)
class ContextFeatures:
    """The features' names, priors and training statistics. The statistics are [feature]."""

    feature_families: tuple[str, ...]
    feature_names: list[str]
    prior_coefficients: Floats  # [component, feature]
    feature_min: Floats
    feature_max: Floats
    feature_mean: Floats
    feature_std: Floats

    @classmethod
    def from_index(cls, feature_index: FeatureIndex, settings: ModelSettings) -> Self:
        """Return the features that `settings` select, measured on the rows of `feature_index`."""
        design = _build_design_matrix(feature_index, settings.features)
        design.drop_features(settings.drop_features)
        names = list(design.features)
        prior_coefficients = [
            [priors.get(name, 0) for name in names]
            for priors in map(design.get_prior_coefficients, MODEL_COMPONENT_NAMES)
        ]
        values = np.nan_to_num(design.to_array(names))
        return cls(
            feature_families=settings.features,
            feature_names=names,
            prior_coefficients=np.array(prior_coefficients, np.float32),
            feature_min=values.min(1),
            feature_max=values.max(1),
            feature_mean=values.mean(1),
            feature_std=values.std(1).clip(MIN_CONTEXT_FEATURE_STD),
        )

    def build_inputs(self, feature_index: FeatureIndex) -> tuple[Floats, Floats]:
        """Return the standardized [row, feature] inputs, and the [row, component] prior scores.

        The inputs are clipped to the range that was seen in training.
        """
        values = _build_design_matrix(feature_index, self.feature_families).to_array(
            self.feature_names
        )
        values[np.isnan(values)] = 0
        intercepts = np.array([ON_SALE_PRIOR_LOG_ODDS, 0, 0], np.float32)
        prior_scores = (self.prior_coefficients @ values).T + intercepts
        values.clip(self.feature_min[:, None], self.feature_max[:, None], out=values)
        values -= self.feature_mean[:, None]
        values /= self.feature_std[:, None]
        values.clip(-MAX_CONTEXT_Z_SCORE, MAX_CONTEXT_Z_SCORE, out=values)
        return values.T, prior_scores


def _build_design_matrix(feature_index: FeatureIndex, families: Sequence[str]) -> DesignMatrix:
    """Return the features of `families`, with two families in forms that suit a network."""
    overrides = {"calendar": _generate_calendar_features, "known": _generate_known_features}
    standard_families = [family for family in families if family not in overrides]
    design = DesignMatrix.from_index(feature_index, standard_families)
    for family, generate_features in overrides.items():
        if family in families:
            for feature in generate_features(feature_index):
                design.add_feature(feature)
    return design


def _generate_known_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    covariates = feature_index.context.panel.known_covariates
    for index, (name, covariate) in enumerate(covariates.items()):
        if index < MAX_EXPANDED_COVARIATES:
            yield from generate_covariate_features(feature_index, name, name)
        else:
            values = gather_cells(covariate, feature_index.target_period, feature_index.series)
            yield Feature(f"known {name}", name, values)


def _generate_calendar_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield weekday indicators and Fourier terms, instead of the ordinals that trees use."""
    yield from generate_weekday_indicators(feature_index)
    panel = feature_index.context.panel
    periods = panel.periods
    dates = periods.to_dates(np.arange(panel.period_count))
    history_days = panel.today_index * periods.days_per_period
    phases = {}
    if periods.unit != "month" and history_days > MIN_MONTHLY_CYCLE_DAYS:
        phases["month"] = get_day_of_month(dates) / 31
    if panel.today_index > MIN_ANNUAL_CYCLE_YEARS * periods.periods_per_year:
        phases["year"] = (dates - dates.astype("datetime64[Y]")).astype(int) / 365.25
    for cycle, harmonic, function in product(phases, FOURIER_HARMONICS, (np.sin, np.cos)):
        values = function(2 * np.pi * harmonic * phases[cycle]).astype(np.float32)
        name = f"{function.__name__} {harmonic} of the {cycle}"
        yield Feature(name, "season", values.take(feature_index.target_period))
