"""Known future covariates, regrouped into the user's columns, and their baseline values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.panel.panel import Panel

# The baseline of a numeric covariate is its median over this many of the latest periods.
BASELINE_MEDIAN_PERIODS = 28
# The fraction of values that must be exactly 0 or 1 for a covariate to count as binary. It is
# lower for weeks and months, which hold the fraction of their days that were flagged.
MIN_BINARY_FRACTION_DAILY = 0.95
MIN_BINARY_FRACTION_AGGREGATED = 0.3


@dataclass(frozen=True)
class KnownCovariate:
    """One input column that is known in advance, with the panel's arrays that encode it.

    A numeric or binary column has one array, named `label`. A categorical column has an indicator
    `LABEL: CATEGORY` for each category, and may have `any LABEL` too.
    """

    label: str
    arrays: dict[str, Floats]  # [period, series or 1], keyed by their names in the panel
    today_index: int
    is_daily: bool

    @property
    def is_categorical(self) -> bool:
        """Whether the column is encoded as one indicator for each category."""
        return self.label not in self.arrays

    @property
    def category_flag_names(self) -> dict[str, str]:
        """The name of each category's indicator array, keyed by the category."""
        prefix = f"{self.label}: "
        return {name.removeprefix(prefix): name for name in self.arrays if name.startswith(prefix)}

    @cached_property
    def is_binary(self) -> bool:
        """Whether the arrays are indicators, as they are for every categorical column."""
        if self.is_categorical:
            return True
        values = next(iter(self.arrays.values()))
        is_in_unit_interval = values.min() >= 0 and values.max() <= 1
        binary_fraction = ((values == 0) | (values == 1)).mean()
        threshold = MIN_BINARY_FRACTION_DAILY if self.is_daily else MIN_BINARY_FRACTION_AGGREGATED
        return bool(self.label != "price" and is_in_unit_interval and binary_fraction >= threshold)

    @cached_property
    def baseline_values(self) -> dict[str, Floats]:
        """[series or 1] for each array: an indicator's mode, or a number's recent median."""
        past_arrays = {name: values[: self.today_index] for name, values in self.arrays.items()}
        if not self.is_binary:
            return {
                name: np.median(values[-BASELINE_MEDIAN_PERIODS:], axis=0)
                for name, values in past_arrays.items()
            }
        frequencies = {name: float(values.mean()) for name, values in past_arrays.items()}
        states = {name: frequency > 0.5 for name, frequency in frequencies.items()}
        if flag_names := list(self.category_flag_names.values()):
            modal_name = max(flag_names, key=lambda name: frequencies[name])
            blank_frequency = 1 - sum(frequencies[name] for name in flag_names)
            states |= dict.fromkeys(flag_names, False)
            states[modal_name] = frequencies[modal_name] > blank_frequency
        return {name: np.full(1, state, np.float32) for name, state in states.items()}


def list_known_covariates(panel: Panel) -> list[KnownCovariate]:
    """Return the arrays of `panel.known_covariates`, grouped by the column that they encode."""
    labels = {name: name.partition(": ")[0] for name in panel.known_covariates}
    categorical_labels = {label for name, label in labels.items() if name != label}
    arrays_by_label: dict[str, dict[str, Floats]] = {}
    for name, label in labels.items():
        if label.removeprefix("any ") in categorical_labels:
            label = label.removeprefix("any ")
        arrays_by_label.setdefault(label, {})[name] = panel.known_covariates[name]
    is_daily = panel.periods.unit == "day"
    return [
        KnownCovariate(label, arrays, panel.today_index, is_daily)
        for label, arrays in arrays_by_label.items()
    ]


def replace_future_covariates(panel: Panel, future_values: dict[str, Floats]) -> Panel:
    """Return a copy of `panel` whose covariates take `future_values` from today on.

    Each of `future_values` must broadcast to [future period, series].
    """
    covariates = dict(panel.known_covariates)
    for name, values in future_values.items():
        column_count = max(covariates[name].shape[1], np.shape(values)[-1])
        shape = (panel.period_count, column_count)
        covariates[name] = np.broadcast_to(covariates[name], shape).copy()
        covariates[name][panel.today_index :] = values
    return replace(panel, known_covariates=covariates)
