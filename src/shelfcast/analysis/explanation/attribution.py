"""Select the forecasts to explain, attribute them to their causes, and tabulate the result."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from shelfcast.analysis.backtest.windows import BacktestWindow, compute_cutoffs
from shelfcast.analysis.explanation.forecast_conditions import ForecastConditions
from shelfcast.analysis.explanation.permutation_importance import (
    compute_ablation_contributions,
    compute_permutation_importance,
)
from shelfcast.analysis.explanation.what_if import ScenarioPredictor, WhatIfScenario
from shelfcast.analysis.panel_source import PanelSource
from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config.analysis import AnalysisSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.models.default.contributions import (
    FeatureContributions,
    compute_feature_contributions,
    compute_split_importance,
)
from shelfcast.models.default.model import HybridModel
from shelfcast.panel.panel import PanelIndex
from shelfcast.tables.keys import SERIES_KEYS, normalize_id

BASELINE_CAUSE = "base"
# A cause is omitted if its absolute contributions sum to no more than this, in units.
NEGLIGIBLE_CONTRIBUTION_UNITS = 1e-6


class ForecastAttribution(NamedTuple):
    """The forecast means, their decomposition, and the importance of each feature."""

    mean: Floats  # [row]
    contributions: FeatureContributions
    importance: pl.DataFrame


@dataclass(frozen=True)
class ForecastExplanation:
    """An explained forecast. A row is one series in one period, ordered by series, then period."""

    conditions: ForecastConditions
    mean: Floats  # [row]
    contributions: FeatureContributions
    importance: pl.DataFrame
    scenarios: list[WhatIfScenario]
    actual_sales: Floats | None  # [row], only for a past forecast; NaN where a row is not scored
    candidate_count: int  # the number of series that the explained ones were sampled from

    @property
    def predictor(self) -> ScenarioPredictor:
        """The predictor that evaluates the explained model under changed conditions."""
        return self.conditions.predictor

    @property
    def is_exact(self) -> bool:
        """Whether the contributions come from the model's own terms, rather than from ablation."""
        return isinstance(self.predictor.model, HybridModel)

    @cached_property
    def cause_contributions(self) -> dict[str, Floats]:
        """The [row] units of each cause that has an effect, by descending absolute total."""
        units_by_cause = self.conditions.sum_contributions_by_cause(self.contributions, self.mean)
        magnitudes = {cause: np.abs(units).sum() for cause, units in units_by_cause.items()}
        return {
            cause: units_by_cause[cause]
            for cause in sorted(magnitudes, key=lambda cause: -magnitudes[cause])
            if magnitudes[cause] > NEGLIGIBLE_CONTRIBUTION_UNITS
        }

    @cached_property
    def row_keys(self) -> pl.DataFrame:
        """The key columns and the date of each row."""
        panel, series = self.predictor.feature_context.panel, self.predictor.series
        periods = panel.today_index + np.arange(self.predictor.horizon)
        return panel.build_key_frame(series.repeat(len(periods)), np.tile(periods, len(series)))

    def build_contributions_table(self) -> pl.DataFrame:
        """Return the units of the base and of each cause, for each row, in long format."""
        causes = [BASELINE_CAUSE, *self.cause_contributions]
        units = np.stack([self.contributions.base_units, *self.cause_contributions.values()], 1)
        row_indices, cause_indices = np.divmod(np.arange(units.size), len(causes))
        return self.row_keys[row_indices].with_columns(
            cause=pl.Series(causes).gather(cause_indices),
            contribution=units.ravel().astype(float).round(6) + 0,  # adding 0 turns -0.0 into 0.0
        )

    def build_what_if_table(self) -> pl.DataFrame:
        """Return the planned mean, the changed mean and their difference, by scenario and row."""
        mean = self.mean.astype(float).round(4)
        tables = [
            self.row_keys.with_columns(
                change=pl.lit(scenario.name),
                mean=mean,
                changed_mean=scenario.mean.ravel().astype(float).round(4),
            )
            for scenario in self.scenarios
        ]
        if not tables:
            empty = pl.DataFrame(schema={"change": pl.String, "mean": float, "changed_mean": float})
            tables = [self.row_keys.clear().hstack(empty)]
        lift = pl.col("changed_mean") - pl.col("mean")
        return pl.concat(tables).with_columns(lift=lift.round(4))


def split_at_date[Source: PanelSource](
    panel_source: Source, as_of: date | None, horizon: int
) -> tuple[Source, Floats | None]:
    """Return what was known at the end of `as_of`, as a backtest splits it, and the later sales.

    The sales are [series, `horizon`], with NaN where a backtest would not score them. If `as_of` is
    None or the last period before today, return `panel_source` itself and None.
    """
    panel_index = panel_source.panel_index
    periods = panel_index.periods
    if as_of is None or (origin := int(periods.to_index(as_of)) + 1) == panel_index.today_index:
        return panel_source, None
    end = panel_source.recorded_period_count
    try:
        compute_cutoffs(end, periods, horizon, first_cutoff=origin)
    except InputError:
        raise InputError(
            "date_out_of_range",
            t"{OptionName('as_of')} is {as_of}, but the sales run from {periods.to_date(0)} to "
            t"{periods.to_date(end - 1)}.",
            option="as_of",
            hint="Choose a date within that range, with enough sales before it for training.",
        ) from None
    window = BacktestWindow(panel_source, (origin,), horizon)
    actuals = window.actuals
    sales = np.full((panel_index.series_count, horizon), np.nan)
    sales[window.test_rows.series] = np.where(actuals.is_scored, actuals.units, np.nan)
    return cast(Source, window.training_panel), sales[window.training_series_mask]


def build_requested_series_mask(panel_index: PanelIndex, settings: AnalysisSettings) -> Bools:
    """Return the [series] mask that `settings.only_stores` and `settings.only_items` select."""
    series_mask = np.ones(panel_index.series_count, bool)
    requested_id_lists = (settings.only_stores, settings.only_items)
    for key, requested_ids in zip(SERIES_KEYS, requested_id_lists, strict=True):
        if requested_ids:
            ids = panel_index.series[key]
            series_mask &= ids.is_in(_resolve_requested_ids(key, requested_ids, ids)).to_numpy()
    if not series_mask.any():
        raise InputError(
            "conflicting_options",
            t"None of {OptionName('only_stores')} sells any of {OptionName('only_items')}.",
            option="only_items",
            hint="Omit one of the two options.",
        )
    return series_mask


def _resolve_requested_ids(key: str, requested_ids: tuple[str, ...], ids: pl.Series) -> list[str]:
    """Return the `ids` that match `requested_ids` exactly or, failing that, once normalized."""
    known_ids = ids.unique().sort().to_list()
    matched_ids, unknown_ids = [], []
    for requested_id in dict.fromkeys(requested_ids):
        if requested_id in known_ids:
            matched_ids.append(requested_id)
            continue
        normalized_id = normalize_id(requested_id)
        matches = [known_id for known_id in known_ids if normalize_id(known_id) == normalized_id]
        matched_ids += matches
        if not matches:
            unknown_ids.append(requested_id)
    if unknown_ids:
        option = f"only_{key}s"
        available = format_truncated_list(known_ids) if any(known_ids) else f"no {key} column"
        raise InputError(
            "unknown_id",
            t"{OptionName(option)} names {format_truncated_list(unknown_ids)}, but the sales have "
            t"{available}.",
            option=option,
            hint="Check the spelling.",
        )
    return matched_ids


def sample_by_priority(priorities: Floats, sample_size: int, rng: np.random.Generator) -> Ints:
    """Return up to `sample_size` sorted indices: half by highest `priorities`, half at random."""
    order = np.argsort(-priorities, kind="stable")
    top_count = (sample_size + 1) // 2
    random_indices = rng.permutation(order[top_count:])[: sample_size - top_count]
    return np.sort(np.r_[order[:top_count], random_indices])


def compute_series_priorities(mean: Floats, actual_sales: Floats | None) -> Floats:
    """Return each series' total forecast or, if there are `actual_sales`, its largest error.

    `mean` and `actual_sales` are [series, horizon].
    """
    if actual_sales is None:
        return mean.sum(1)
    return np.nan_to_num(np.abs(actual_sales - mean)).max(1)


def attribute_forecast(
    conditions: ForecastConditions, rng: np.random.Generator
) -> ForecastAttribution:
    """Return the forecast of `conditions.predictor`, decomposed by feature.

    The default model is decomposed exactly. Any other is explained by ablation and by permutation
    importance, which draws from `rng`.
    """
    predictor = conditions.predictor
    demand = predictor.predict_demand()
    if isinstance(predictor.model, HybridModel):
        contributions = compute_feature_contributions(
            predictor.model,
            predictor.feature_context,
            predictor.series,
            demand,
            conditions.baseline_context,
            conditions.is_near_holiday,
        )
        importance = _build_importance_table(predictor.model, contributions)
    else:
        contributions = compute_ablation_contributions(predictor, demand)
        importance = compute_permutation_importance(predictor, rng)
    importance = importance.sort("units", descending=True, maintain_order=True)
    importance = importance.with_columns(pl.col(pl.Float64).round(6))
    return ForecastAttribution(demand.mean.ravel(), contributions, importance)


def _build_importance_table(
    model: HybridModel, contributions: FeatureContributions
) -> pl.DataFrame:
    """Return each feature's mean absolute contribution, and its gain and splits in the trees."""
    split_importance = compute_split_importance(model)
    features = list(contributions.feature_causes)
    gains, split_counts = zip(
        *(split_importance.get(feature, (0.0, 0)) for feature in features), strict=True
    )
    return pl.DataFrame(
        {
            "feature": features,
            "cause": list(contributions.feature_causes.values()),
            "units": np.abs(contributions.units).mean(1, dtype=float),
            "gain": gains,
            "splits": split_counts,
        }
    )
