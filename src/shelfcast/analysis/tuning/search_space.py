"""The hyperparameter values that a search may try, centred on the initial settings."""

from dataclasses import dataclass
from typing import Any

lazy from optuna import Trial

from shelfcast.config import Settings
from shelfcast.config.declaration import DEFAULT_MODEL_GROUP
from shelfcast.config.models import FEATURE_FAMILIES
from shelfcast.config.settings import OPTIONS

TUNED_OPTION_NAMES = tuple(
    name for name, option in OPTIONS.items() if option.group == DEFAULT_MODEL_GROUP
)
# A bound is the initial value multiplied or divided by the first of these that gives a valid value.
SEARCH_RANGE_FACTORS = (4, 2, 1)
# The weights of the prior and of old sales affect accuracy the most, so they get a wider range.
WIDE_RANGE_OPTIONS = ("penalty", "half_life")
WIDE_RANGE_FACTOR = 16
# These families are never removed: a few weeks of validation cannot evaluate them.
YEARLY_FEATURE_FAMILIES = ("holidays", "seasons")
# The defaults of these options trade a little accuracy for speed. Fitting time grows with them.
CAPACITY_OPTIONS = ("sample", "trees")
# The keys of `SearchSpace.redundant_features` that each value of the parameter `drop` removes.
FEATURE_DROP_CHOICES = {
    "none": (),
    "weak": ("weak",),
    "repeats": ("repeats",),
    "both": ("weak", "repeats"),
}


@dataclass(frozen=True)
class SearchSpace:
    """The Optuna parameters of a search, and their translation into settings.

    The parameters are the numeric options, a flag for each unused feature family, `without` (one
    family to remove) and `drop` (a key of `FEATURE_DROP_CHOICES`).
    """

    initial_settings: Settings
    redundant_features: dict[str, list[str]]  # as returned by `find_redundant_features`

    @property
    def initial_values(self) -> dict[str, Any]:
        """The value of each tuned option in `initial_settings`, by option name."""
        return {name: getattr(self.initial_settings, name) for name in TUNED_OPTION_NAMES}

    @property
    def numeric_options(self) -> dict[str, float]:
        """The initial values that are positive numbers, and can be searched on a log scale."""
        return {
            name: value
            for name, value in self.initial_values.items()
            if type(value) in (int, float) and value > 0
        }

    @property
    def unused_families(self) -> list[str]:
        """The names of the feature families that `initial_settings` does not enable."""
        return [
            family for family in FEATURE_FAMILIES if family not in self.initial_settings.features
        ]

    def compute_bounds(self, name: str) -> tuple[Any, Any]:
        """Return the lowest and the highest value to try for the numeric option `name`."""
        factors: tuple[int, ...] = SEARCH_RANGE_FACTORS
        if name in WIDE_RANGE_OPTIONS:
            factors = (WIDE_RANGE_FACTOR, *factors)
        lower_candidates = (self._scale_option(name, 1 / factor) for factor in factors)
        upper_candidates = (self._scale_option(name, factor) for factor in factors)
        return next(filter(None, lower_candidates)), next(filter(None, upper_candidates))

    def build_initial_trials(self) -> list[dict[str, Any]]:
        """Return the parameters to try before any are sampled.

        The first are the initial settings. The rest are the changes that are most likely to help.
        """
        numeric_options = self.numeric_options
        baseline: dict[str, Any] = {"without": "none", "drop": "none", **numeric_options}
        baseline |= dict.fromkeys(self.unused_families, False)
        changes: list[dict[str, Any]] = [dict.fromkeys(self.unused_families, True)]
        for name, choose_bound in (("penalty", max), ("half_life", min), ("penalty", min)):
            if name in numeric_options:
                changes.append({name: choose_bound(self.compute_bounds(name))})
        doubled_capacity = {
            name: min(2 * value, max(self.compute_bounds(name)))
            for name, value in numeric_options.items()
            if name in CAPACITY_OPTIONS
        }
        changes += [doubled_capacity, {"drop": "both"}]
        return [baseline, *(baseline | change for change in changes if change)]

    def sample_parameters(self, trial: Trial) -> dict[str, Any]:
        """Return the value that `trial` suggests for each of `TUNED_OPTION_NAMES`."""
        values = self.initial_values
        for name in self.numeric_options:
            values[name] = self._sample_number(trial, name)
        values["features"] = self._sample_feature_families(trial)
        drop_choice = trial.suggest_categorical("drop", list(FEATURE_DROP_CHOICES))
        for reason in FEATURE_DROP_CHOICES[drop_choice]:
            values["drop_features"] = (*values["drop_features"], *self.redundant_features[reason])
        return values

    def _scale_option(self, name: str, factor: float) -> float | None:
        """Return the initial value of `name` times `factor`, or None if that is 0 or invalid."""
        initial_value = self.numeric_options[name]
        try:
            return OPTIONS[name].parse(type(initial_value)(initial_value * factor)) or None
        except ValueError:
            return None

    def _sample_number(self, trial: Trial, name: str) -> float:
        """Return a suggestion, rounded to two significant digits unless it is the initial value."""
        initial_value = self.numeric_options[name]
        low, high = self.compute_bounds(name)
        suggest = trial.suggest_int if isinstance(initial_value, int) else trial.suggest_float
        value = suggest(name, low, high, log=True)
        if value == initial_value:
            return initial_value
        rounded_value = type(initial_value)(float(f"{value:.2g}"))
        return min(max(rounded_value, low), high)

    def _sample_feature_families(self, trial: Trial) -> tuple[str, ...]:
        """Return the families to use. At most one is removed, because most are known to help."""
        initial_families = self.initial_settings.features
        removable = [family for family in initial_families if family not in YEARLY_FEATURE_FAMILIES]
        removed_family = trial.suggest_categorical("without", ["none", *removable])
        added_families = [
            family
            for family in self.unused_families
            if trial.suggest_categorical(family, [False, True])
        ]
        kept_families = [family for family in initial_families if family != removed_family]
        return (*kept_families, *added_families)
