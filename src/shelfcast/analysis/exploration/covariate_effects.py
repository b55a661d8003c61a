"""Model-free estimates of the effect of each known covariate on sales."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.analysis.exploration.outliers import flag_extreme_outliers
from shelfcast.analysis.known_covariates import KnownCovariate, list_known_covariates
from shelfcast.arrays import Bools, Floats
from shelfcast.features.feature_context import FeatureContext
from shelfcast.panel.panel import Panel

# A stratum is one series on one weekday over this many weeks, or over this many longer periods.
CYCLES_PER_STRATUM = 13
COVARIATE_EFFECT_SCHEMA = pl.Schema(
    {
        "column": pl.String,
        "when": pl.String,
        "value": pl.Float64,
        "against": pl.Float64,
        "periods": pl.Int64,
        "lift": pl.Float64,
        "low": pl.Float64,
        "high": pl.Float64,
        "closed": pl.Float64,
        "closed_otherwise": pl.Float64,
    }
)


class _Contrast(NamedTuple):
    """The cells where a covariate is in some state, and the cells to compare them with."""

    label: str
    state: str
    is_exposed: Bools  # [past period, series]
    is_control: Bools  # [past period, series]
    values: Floats | None = None  # [past period, series], only for a numeric covariate


def estimate_covariate_effects(context: FeatureContext) -> pl.DataFrame:
    """Return the lift in sales for each indicator, category and numeric covariate of `context`.

    Each period is compared with nearby periods of the same series and weekday. For an indicator,
    `closed` and `closed_otherwise` are the fractions of store closures with and without it.
    """
    panel, activity = context.panel, context.activity
    is_observed = activity.is_on_sale_in_hindsight & ~flag_extreme_outliers(panel.units)
    units = np.nan_to_num(panel.units)
    is_closed = activity.is_store_closed[:, context.store_grouping.group_indices]

    def compute_closed_fraction(cell_mask: Bools) -> float:
        is_eligible = cell_mask & activity.is_eligible
        return (is_eligible & is_closed).sum() / max(is_eligible.sum().item(), 1)

    rows = []
    for contrast in _iter_contrasts(panel, is_observed):
        is_exposed = contrast.is_exposed & is_observed
        is_control = contrast.is_control & is_observed
        row = {
            "column": contrast.label,
            "when": contrast.state,
            "periods": int(is_exposed.any(1).sum()),
        }
        row |= _estimate_lift(
            units, is_exposed, is_control, contrast.values, panel.periods.cycle_length
        )
        if contrast.values is None:
            row["closed"] = compute_closed_fraction(contrast.is_exposed)
            row["closed_otherwise"] = compute_closed_fraction(contrast.is_control)
        rows.append(row)
    table = pl.DataFrame(rows, COVARIATE_EFFECT_SCHEMA)
    return table.with_columns(pl.col(pl.Float64).round(4).fill_nan(None))


def _iter_contrasts(panel: Panel, is_observed: Bools) -> Iterator[_Contrast]:
    for covariate in list_known_covariates(panel):
        past_arrays = {
            name: np.broadcast_to(values[: panel.today_index], is_observed.shape)
            for name, values in covariate.arrays.items()
        }
        if covariate.is_binary:
            yield from _iter_indicator_contrasts(covariate, past_arrays)
        else:
            values = past_arrays[covariate.label]
            yield _build_numeric_contrast(covariate.label, values, is_observed, panel)
    if holiday_periods := [period for period in panel.holidays if period < panel.today_index]:
        is_holiday = np.isin(np.arange(panel.today_index), holiday_periods)
        is_exposed = np.broadcast_to(is_holiday[:, None], is_observed.shape)
        yield _Contrast("public holiday", "on", is_exposed, ~is_exposed)


def _iter_indicator_contrasts(
    covariate: KnownCovariate, past_arrays: dict[str, Floats]
) -> Iterator[_Contrast]:
    """Yield a contrast with the baseline for each other state of `covariate`."""
    baselines = covariate.baseline_values
    is_baseline = np.logical_and.reduce(
        [values == baselines[name] for name, values in past_arrays.items()]
    )
    for category, name in (covariate.category_flag_names or {"on": covariate.label}).items():
        is_on_at_baseline = baselines[name].any()
        if covariate.is_categorical and is_on_at_baseline:
            continue
        state = "off" if is_on_at_baseline else category
        yield _Contrast(covariate.label, state, past_arrays[name] != baselines[name], is_baseline)


def _build_numeric_contrast(
    label: str, values: Floats, is_observed: Bools, panel: Panel
) -> _Contrast:
    """Return the contrast of the cells above their stratum's mean, or below it for the price."""
    cycle_length = panel.periods.cycle_length
    stratified_mask = _reshape_to_strata(is_observed, cycle_length)
    counts = stratified_mask.sum(1, keepdims=True)
    sums = _reshape_to_strata(values * is_observed, cycle_length).sum(1, keepdims=True)
    stratum_means = np.broadcast_to(sums / counts.clip(1), stratified_mask.shape)
    deviations = values - stratum_means.reshape(-1, panel.series_count)[: panel.today_index]
    state, sign = ("lower", -1) if label == "price" else ("higher", 1)
    is_exposed = sign * deviations > 1e-5 * np.abs(values)  # the margin ignores rounding errors
    return _Contrast(label, state, is_exposed, ~is_exposed, values)


def _reshape_to_strata(values: Floats | Bools, cycle_length: int) -> Floats:
    """Return `values` [period, series], zero-padded, as [block, cycle, weekday, series].

    Axis 1 runs over the cells of one stratum.
    """
    period_count, series_count = values.shape
    padding = -period_count % (CYCLES_PER_STRATUM * cycle_length)
    padded = np.zeros((period_count + padding, series_count), np.float32)
    padded[:period_count] = values
    return padded.reshape(-1, CYCLES_PER_STRATUM, cycle_length, series_count)


def _estimate_lift(
    units: Floats, is_exposed: Bools, is_control: Bools, values: Floats | None, cycle_length: int
) -> dict[str, float]:
    """Return the Mantel-Haenszel rate ratio minus 1 as `lift`, with a 95% interval if possible.

    The standard error is clustered by period, because the errors of one day's series are
    correlated. If `values` is set, `value` and `against` are its weighted means in the exposed and
    the control cells. All arrays are [period, series].

    Two series rise from 10 to 16 and from 100 to 160:

    >>> units = np.array([[10, 100], [16, 160]])
    >>> is_exposed = np.array([[False, False], [True, True]])
    >>> round(_estimate_lift(units, is_exposed, ~is_exposed, None, 1)["lift"], 4)
    0.6
    """
    sales = _reshape_to_strata(units, cycle_length)
    exposed = _reshape_to_strata(is_exposed, cycle_length)
    control = _reshape_to_strata(is_control, cycle_length)
    exposed_counts = exposed.sum(1, keepdims=True)
    control_counts = control.sum(1, keepdims=True)
    exposed_fraction = exposed_counts / (exposed_counts + control_counts).clip(1)
    exposed_weights = exposed * (1 - exposed_fraction)
    control_weights = control * exposed_fraction
    exposed_sales = (exposed_weights * sales).sum(dtype=float)
    control_sales = (control_weights * sales).sum(dtype=float)
    if control_sales <= 0:
        return {}
    ratio = float(exposed_sales / control_sales)
    estimates = {"lift": ratio - 1}
    if values is not None:
        for name, weights in (("value", exposed_weights), ("against", control_weights)):
            weighted_sum = (weights * _reshape_to_strata(values, cycle_length)).sum(dtype=float)
            estimates[name] = float(weighted_sum / weights.sum(dtype=float))
    stratum_sales = (sales * (exposed + control)).sum(1, keepdims=True)
    control_rate = stratum_sales / (control_counts + ratio * exposed_counts).clip(1e-9)
    weighted_residuals = (exposed_weights - ratio * control_weights) * (
        sales - control_rate * (control + ratio * exposed)
    )
    period_count = int(np.count_nonzero(exposed_weights.any(3)))
    if exposed_sales > 0 and period_count > 2:
        sum_of_squares = (weighted_residuals.sum(3, dtype=float) ** 2).sum()
        log_error = np.sqrt(sum_of_squares * period_count / (period_count - 2)) / exposed_sales
        estimates["low"] = ratio * np.exp(-2 * log_error) - 1
        estimates["high"] = ratio * np.exp(2 * log_error) - 1
    return estimates
