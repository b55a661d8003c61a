"""Run one model through the backtest windows, and pair its forecasts with the actual sales."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import polars as pl

from shelfcast.analysis.backtest.windows import BacktestWindow
from shelfcast.analysis.panel_source import InMemoryPanelSource
from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.accuracy_metrics import DECILES, ForecastOutcomes, compute_metric_terms
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models import FittedModel

# These bound the sample of forecasts that measures a model's error on its own training periods.
MIN_IN_SAMPLE_ORIGINS = 12
MIN_IN_SAMPLE_ROWS = 100
MAX_IN_SAMPLE_CELLS = 20_000


@runtime_checkable
class UserModelWrapper(Protocol):
    """A fitted model that passes data frames to a user's own model."""

    @property
    def convert_frame(self) -> Callable[[pl.DataFrame], Any]:
        """The conversion to the type of frame that the user's model takes."""


class BacktestCells(NamedTuple):
    """The cells with known sales, which all models of a backtest share. Each field is [cell].

    A cell is one series in one period, forecast from one origin.
    """

    series: Ints
    origin: Ints
    period: Ints
    units: Floats
    stockout: Floats
    mase_scale: Floats
    is_scored: Bools

    @classmethod
    def from_windows(cls, windows: Sequence[BacktestWindow]) -> Self:
        """Return the cells of `windows`, ordered by window, row and period."""
        window_columns = map(_build_cell_columns, windows)
        return cls(*map(np.concatenate, zip(*window_columns, strict=True)))

    def select_scored(self) -> BacktestCells:
        """Return the cells where `is_scored` is true."""
        return BacktestCells._make(column[self.is_scored] for column in self)


class BacktestForecasts(NamedTuple):
    """One model's forecasts of the `BacktestCells`, in units."""

    mean: Floats  # [cell]
    scale: Floats  # [cell]: the mean absolute deviation, conditional on being on sale
    deciles: Floats  # [cell, 9]
    quantiles: Floats  # [cell, level]: at the levels that the user requested


@dataclass(frozen=True)
class BacktestResult:
    """The backtest of one model."""

    model_name: str
    cells: BacktestCells
    forecasts: BacktestForecasts
    training_outcomes: ForecastOutcomes  # in-sample, on periods that the model was fitted on
    learning_curves: list[dict[str, Any]]  # the losses of each neural network, by epoch

    @cached_property
    def outcomes(self) -> ForecastOutcomes:
        """The actual sales and the forecasts of the scored cells."""
        cells, forecasts = self.cells, self.forecasts
        columns = cells.units, forecasts.mean, forecasts.deciles, cells.mase_scale
        return ForecastOutcomes._make(column[cells.is_scored] for column in columns)

    @cached_property
    def score_terms(self) -> dict[str, Floats]:
        """The additive terms of the accuracy metrics, each [scored cell]."""
        return compute_metric_terms(self.outcomes)


def backtest_model(
    model_name: str,
    fit_model: Callable[[FeatureContext], FittedModel],
    windows: Sequence[BacktestWindow],
    cells: BacktestCells,
    settings: ModelSettings,
    quantile_levels: Sequence[float],
) -> BacktestResult:
    """Return the result of calling `fit_model` for each of `windows` and forecasting `cells`.

    `settings` determines the training subsample, and `quantile_levels` the quantiles to keep.
    """
    forecasts, training_outcomes, learning_curves = [], [], []
    for window in windows:
        context = window.training_panel.build_training_subsample(settings)
        model = fit_model(context)
        forecasts.append(_forecast_window(window, model, quantile_levels))
        training_outcomes.append(_compute_in_sample_outcomes(window, model, context))
        learning_curves += [
            {"origin": window.cutoffs[0], **point}
            for point in _iter_learning_curve_points(model_name, model)
        ]
        if len(windows) > 1:
            window.release_training_panel()
    return BacktestResult(
        model_name,
        cells,
        BacktestForecasts._make(map(np.concatenate, zip(*forecasts, strict=True))),
        ForecastOutcomes._make(map(np.concatenate, zip(*training_outcomes, strict=True))),
        learning_curves,
    )


def _build_known_sales_mask(window: BacktestWindow) -> Bools:
    return ~np.isnan(window.actuals.units)


def _build_cell_columns(window: BacktestWindow) -> list[Any]:
    """Return the fields of `BacktestCells` for one window."""
    rows, actuals = window.test_rows, window.actuals
    origins = rows.origins[:, None]
    columns = np.broadcast_arrays(
        rows.series[:, None],
        origins,
        origins + np.arange(window.horizon),
        actuals.units,
        actuals.stockout,
        actuals.mase_scales[:, None],
        actuals.is_scored,
    )
    is_known = _build_known_sales_mask(window)
    return [column[is_known] for column in columns]


def _forecast_window(
    window: BacktestWindow, model: FittedModel, quantile_levels: Sequence[float]
) -> BacktestForecasts:
    """Return the forecasts rounded as they are written, so that the file reproduces the scores."""
    demand = window.predict_demand(model)
    is_known = _build_known_sales_mask(window)
    unique_levels, level_indices = np.unique(np.r_[DECILES, quantile_levels], return_inverse=True)
    quantiles = np.concatenate(
        [
            demand.select_rows(chunk).compute_quantiles(unique_levels)[is_known[chunk]]
            for chunk in demand.get_row_chunks() or [slice(None)]
        ]
    )
    quantiles = quantiles.astype(float).round(4)
    decile_indices, requested_indices = np.split(level_indices, [len(DECILES)])
    return BacktestForecasts(
        mean=demand.mean[is_known].astype(float).round(4),
        scale=demand.scale[is_known],
        deciles=quantiles[:, decile_indices],
        quantiles=quantiles[:, requested_indices],
    )


def _compute_in_sample_outcomes(
    window: BacktestWindow, model: FittedModel, training_context: FeatureContext
) -> ForecastOutcomes:
    """Return a sample of forecasts within the last year, or half, of the training periods."""
    if isinstance(model, UserModelWrapper):
        # A user's model may be slow, and may forecast only the periods after its training data.
        empty = np.zeros(0)
        return ForecastOutcomes(empty, empty, np.zeros((0, len(DECILES))), empty)
    panel, horizon = training_context.panel, window.horizon
    first_origin = max(panel.today_index - panel.periods.periods_per_year, panel.today_index // 2)
    last_origin = max(panel.today_index - horizon, first_origin + 1)
    origin_count = max(
        MIN_IN_SAMPLE_ORIGINS, MAX_IN_SAMPLE_CELLS // (10 * horizon * panel.series_count)
    )
    origins = np.unique(np.linspace(first_origin, last_origin, origin_count).astype(int))
    max_rows = min(
        MAX_IN_SAMPLE_CELLS // horizon, max(len(window.test_rows.series), MIN_IN_SAMPLE_ROWS)
    )
    in_sample_window = BacktestWindow(
        InMemoryPanelSource(training_context), tuple(origins.tolist()), horizon, max_rows
    )
    return in_sample_window.build_outcomes(in_sample_window.predict_demand(model))


def _iter_learning_curve_points(model_name: str, model: Any) -> Iterator[dict[str, Any]]:
    """Yield the losses by epoch of `model` if it is a network, or of its members if a blend."""
    for point in getattr(model, "learning_curve", ()):
        yield {"network": model_name, **point}
    for index, member in enumerate(getattr(model, "members", ())):
        yield from _iter_learning_curve_points(model.member_names[index], member)
