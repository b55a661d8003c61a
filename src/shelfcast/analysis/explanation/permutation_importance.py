"""Model-agnostic explanations: perturb one input, and measure the change in the forecast."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.analysis.backtest.windows import BacktestWindow
from shelfcast.analysis.explanation.what_if import ScenarioPredictor
from shelfcast.analysis.known_covariates import list_known_covariates, replace_future_covariates
from shelfcast.analysis.panel_source import InMemoryPanelSource
from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.availability_rules import build_forecast_index
from shelfcast.models.default.contributions import FeatureContributions
from shelfcast.panel.panel import OBSERVED_ARRAY_FIELDS, SCHEDULED_ARRAY_FIELDS, Panel

REMAINDER_CAUSE = "past sales and calendar"
PERMUTATION_IMPORTANCE_SCHEMA = {
    "feature": pl.String,
    "cause": pl.String,
    "units": float,
    "error_increase": float,
}


class _Permutation(NamedTuple):
    feature: str
    cause: str
    panel: Panel


def compute_ablation_contributions(
    predictor: ScenarioPredictor, demand: DemandDistribution
) -> FeatureContributions:
    """Return the contribution of each known covariate to `demand`, the forecast of `predictor`.

    The covariates are set to their baselines one after another, and each is credited with the
    change in the mean. The remaining difference from the base level goes to `REMAINDER_CAUSE`.
    """
    context, series = predictor.feature_context, predictor.series
    panel = context.panel
    origins = np.full(len(series), panel.today_index)
    base_units = build_forecast_index(context, series, origins, predictor.horizon).baseline_level
    mean = demand.mean.ravel().astype(float)
    feature_causes, units, feature_values = {}, [], []
    for covariate in list_known_covariates(panel):
        panel = replace_future_covariates(panel, covariate.baseline_values)
        ablated_mean = predictor.predict_demand(panel).mean.ravel().astype(float)
        first_array = next(iter(covariate.arrays.values()))
        feature_causes[f"known {covariate.label}"] = covariate.label
        units.append(mean - ablated_mean)
        feature_values.append(predictor.get_future_values(first_array).ravel())
        mean = ablated_mean
    return FeatureContributions(
        base_units,
        feature_causes | {REMAINDER_CAUSE: REMAINDER_CAUSE},
        np.array([*units, mean - base_units]),
        np.array([*feature_values, base_units]),
    )


def compute_permutation_importance(
    predictor: ScenarioPredictor, rng: np.random.Generator
) -> pl.DataFrame:
    """Return the effect of permuting each input on a forecast of the latest recorded periods.

    `units` is the mean absolute change in the forecast of `predictor`, and `error_increase` is the
    increase in its mean absolute error. The permutations are drawn from `rng`.
    """
    context = predictor.feature_context
    end = context.panel.recorded_period_count
    horizon = min(predictor.horizon, end // 2)
    origin = end - horizon
    window = BacktestWindow(InMemoryPanelSource(context), (origin,), horizon)
    row_mask = np.isin(window.test_rows.series, predictor.series)
    is_scored = window.actuals.is_scored[row_mask]
    if not is_scored.any():
        return pl.DataFrame(schema=PERMUTATION_IMPORTANCE_SCHEMA)
    sales = window.actuals.units[row_mask][is_scored]
    panel = context.panel.slice_before(origin)
    past_predictor = ScenarioPredictor(
        predictor.model, FeatureContext(panel), window.test_rows.series[row_mask], horizon
    )
    original_mean = past_predictor.predict_demand().mean[is_scored]
    original_error = np.abs(original_mean - sales).mean()
    rows = []
    for permutation in _iter_permutations(panel, rng):
        mean = past_predictor.predict_demand(permutation.panel).mean[is_scored]
        mean_change = float(np.abs(mean - original_mean).mean())
        error_increase = float(np.abs(mean - sales).mean() - original_error)
        rows.append((permutation.feature, permutation.cause, mean_change, error_increase))
    return pl.DataFrame(rows, PERMUTATION_IMPORTANCE_SCHEMA, orient="row")


def _iter_permutations(panel: Panel, rng: np.random.Generator) -> Iterator[_Permutation]:
    """Yield copies of `panel` with one input permuted.

    Inputs are permuted over periods, because series differ too much in scale to be exchangeable.
    """
    cycle_length = panel.periods.cycle_length
    cycle_count = min(panel.today_index, panel.periods.periods_per_year) // cycle_length
    recent_periods = np.arange(panel.today_index - cycle_count * cycle_length, panel.today_index)
    cycles = recent_periods.reshape(cycle_count, cycle_length)
    cycle_unit = "week" if cycle_length > 1 else panel.periods.unit
    order = rng.permutation(cycles).ravel()
    yield _Permutation(f"order of the {cycle_unit}s", "recent level", _permute_past(panel, order))
    if cycle_length > 1:
        order = rng.permuted(cycles, axis=1).ravel()
        yield _Permutation("order of the days in each week", "weekday", _permute_past(panel, order))
    random_periods = rng.integers(panel.period_count, size=panel.period_count - panel.today_index)
    for covariate in list_known_covariates(panel):
        future_values = {name: values[random_periods] for name, values in covariate.arrays.items()}
        yield _Permutation(
            f"known {covariate.label}",
            covariate.label,
            replace_future_covariates(panel, future_values),
        )
    if panel.holidays:
        holiday_periods = rng.permutation(panel.period_count)[: len(panel.holidays)].tolist()
        holidays = dict(zip(holiday_periods, panel.holidays.values(), strict=False))
        yield _Permutation(
            "public holidays", "holiday", replace(panel, holidays=holidays, holiday_region=None)
        )


def _permute_past(panel: Panel, order: Ints) -> Panel:
    """Return `panel` with the latest past periods of every array replaced by those of `order`."""

    def permute_periods(values: Floats) -> Floats:
        values = values.copy()
        values[panel.today_index - len(order) : panel.today_index] = values[order]
        return values

    field_names = (*OBSERVED_ARRAY_FIELDS, *SCHEDULED_ARRAY_FIELDS)
    arrays: dict[str, Any] = {
        name: permute_periods(values) for name, values in panel.get_arrays(field_names).items()
    }
    covariates = {name: permute_periods(values) for name, values in panel.known_covariates.items()}
    return replace(panel, known_covariates=covariates, **arrays)
