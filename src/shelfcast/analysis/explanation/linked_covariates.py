"""Find the covariates that changed together with an indicator, such as a promotion's price."""

from typing import NamedTuple

import numpy as np

from shelfcast.analysis.known_covariates import KnownCovariate
from shelfcast.arrays import Bools, Floats

# A covariate is linked if the mean sign of its change in the flagged periods reaches these. The
# threshold is higher for an indicator, which a scenario cannot switch partly on.
MIN_NUMERIC_SIGN_IMBALANCE = 0.3
MIN_BINARY_SIGN_IMBALANCE = 0.7
# The mean sign must also be this many standard errors from 0.
MIN_LINK_Z_SCORE = 3.0
# The standard error assumes that a covariate changes in at least this fraction of periods.
MIN_CHANGE_RATE = 0.05
# A link is multiplicative if more than this fraction of the compared values are positive.
MIN_POSITIVE_FRACTION = 0.9


class LinkedCovariate(NamedTuple):
    """The change of one covariate that accompanies an indicator."""

    name: str  # its key in `Panel.known_covariates`
    value: float  # a factor on the planned value if `is_factor`, else the value itself
    is_factor: bool


def find_linked_covariates(
    indicator: KnownCovariate, flag_name: str, candidates: list[KnownCovariate], is_on_sale: Bools
) -> list[LinkedCovariate]:
    """Return the arrays of `candidates` that changed when `indicator.arrays[flag_name]` was set.

    This is a sign test. It compares each flagged period with the latest baseline period of the same
    series, over the cells of `is_on_sale` [past period, series].
    """

    def slice_past(values: Floats) -> Floats:
        return np.broadcast_to(values[: len(is_on_sale)], is_on_sale.shape)

    is_baseline = is_on_sale.copy()
    for name, values in indicator.arrays.items():
        is_baseline &= slice_past(values) == indicator.baseline_values[name]
    period_indices = np.arange(len(is_on_sale))[:, None]
    latest_baseline_period = np.maximum.accumulate(np.where(is_baseline, period_indices, -1))
    deviation = slice_past(indicator.arrays[flag_name]) - indicator.baseline_values[flag_name]
    is_flagged = is_on_sale & (np.abs(deviation) >= 0.5) & (latest_baseline_period >= 0)
    periods, series = np.nonzero(is_flagged)
    if not len(periods):
        return []
    reference_periods = latest_baseline_period[is_flagged]
    # Series that are promoted in the same periods are not independent evidence.
    event_count = len(np.unique(reference_periods))
    is_baseline_pair = is_baseline[1:] & is_baseline[:-1]
    links = []
    for covariate in candidates:
        threshold = MIN_BINARY_SIGN_IMBALANCE if covariate.is_binary else MIN_NUMERIC_SIGN_IMBALANCE
        for name, values in covariate.arrays.items():
            values = slice_past(values)
            flagged_values = values[periods, series]
            reference_values = values[reference_periods, series]
            mean_sign = np.sign(flagged_values - reference_values).mean()
            change_count = ((values[1:] != values[:-1]) & is_baseline_pair).sum()
            change_rate = change_count / max(is_baseline_pair.sum(), 1)
            standard_error = np.sqrt(max(change_rate, MIN_CHANGE_RATE) / event_count)
            if abs(mean_sign) < max(threshold, MIN_LINK_Z_SCORE * standard_error):
                continue
            if covariate.is_binary:
                links.append(LinkedCovariate(name, float(mean_sign > 0), is_factor=False))
            else:
                links.append(_estimate_numeric_link(name, flagged_values, reference_values))
    return links


def _estimate_numeric_link(
    name: str, flagged_values: Floats, reference_values: Floats
) -> LinkedCovariate:
    """Return the geometric mean ratio of the values if they are positive, else the flagged mean."""
    is_positive = (flagged_values > 0) & (reference_values > 0)
    if is_positive.mean() > MIN_POSITIVE_FRACTION:
        factor = np.exp(np.log(flagged_values[is_positive] / reference_values[is_positive]).mean())
        return LinkedCovariate(name, round(float(factor), 3), is_factor=True)
    return LinkedCovariate(name, float(f"{flagged_values.mean():.3g}"), is_factor=False)
