"""Adapt a user's model, which takes frames and returns a table, to the `FittedModel` protocol."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Ints, concatenate_in_order
from shelfcast.config.argument_types import Model
from shelfcast.config.inputs import InputSettings
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.lattice_sampling import PATH_QUANTILE_LEVELS
from shelfcast.distributions.tabulated_distribution import TabulatedDistribution
from shelfcast.features.feature_context import FeatureContext
from shelfcast.ingest.external_forecast import FORECAST_SCHEMA, parse_forecast_table
from shelfcast.ingest.input_table import InputTable
from shelfcast.models.external_forecast import ExternalForecastAdapter, PrecomputedForecast
from shelfcast.panel.panel import Panel
from shelfcast.pipeline.context import FrameConverter, get_user_model_name


@dataclass(frozen=True)
class UserModelAdapter:
    """A fitted copy of a user's model. `convert_frame` gives the frames that it works with."""

    model: Model
    convert_frame: FrameConverter
    feature_families: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def fit(cls, model: Model, context: FeatureContext, convert_frame: FrameConverter) -> Self:
        """Fit a deep copy of `model` on the sales of `context`, since a replay holds several."""
        model = deepcopy(model)
        model.fit(convert_frame(_build_sales_frame(context.panel, context.panel.today_index)))
        return cls(model, convert_frame)

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return a row for each of `series` from its origin, calling the model once per origin."""
        distinct_origins = np.unique(origins) if len(origins) else [context.panel.today_index]
        rows_by_origin = [np.flatnonzero(origins == origin) for origin in distinct_origins]
        forecasts = [
            self._predict_from_origin(context, series[rows], int(origin), horizon)
            for rows, origin in zip(rows_by_origin, distinct_origins, strict=True)
        ]
        if len(forecasts) == 1:
            return forecasts[0]
        return _merge_forecasts(forecasts, np.concatenate(rows_by_origin).argsort())

    def _predict_from_origin(
        self, context: FeatureContext, series: Ints, origin: int, horizon: int
    ) -> DemandDistribution:
        panel = context.panel
        periods = np.arange(origin, min(origin + horizon, panel.period_count))
        has_history = panel.has_sales_row[:origin].any(0)
        is_known = has_history | panel.is_on_menu[periods].any(0)
        cell_mask = np.broadcast_to(is_known, (len(periods), panel.series_count))
        sales = self.convert_frame(_build_sales_frame(panel, origin))
        future = self.convert_frame(_build_covariate_frame(panel, cell_mask, origin))
        forecast = self.model.predict(sales, future)
        if not isinstance(forecast, PrecomputedForecast):
            table = InputTable(forecast, FORECAST_SCHEMA, InputSettings())
            table.label = f"The forecast of {get_user_model_name(self.model)}"
            forecast = PrecomputedForecast.from_rows(parse_forecast_table(table))
        adapter = ExternalForecastAdapter.from_forecast(forecast, panel, origin)
        adapter.validate_coverage(context, has_history, origin)
        return adapter.predict(context, series, np.full(len(series), origin), horizon)


def _merge_forecasts(forecasts: list[DemandDistribution], row_order: Ints) -> DemandDistribution:
    """Concatenate `forecasts` in `row_order`, at their quantile levels if they share them."""
    quantile_levels = _get_quantile_levels(forecasts[0])
    if not all(
        np.array_equal(_get_quantile_levels(forecast), quantile_levels) for forecast in forecasts
    ):
        quantile_levels = PATH_QUANTILE_LEVELS
    arrays_by_forecast = (
        (
            forecast.compute_conditional_quantiles(quantile_levels),
            forecast.on_sale_probability > 0,
            forecast.conditional_mean,
            forecast.is_integer,
        )
        for forecast in forecasts
    )
    quantiles, is_present, mean, is_integer = concatenate_in_order(arrays_by_forecast, row_order)
    merged = TabulatedDistribution.from_quantiles(quantile_levels, quantiles, is_present, mean)
    return merged.with_integer_mask(is_integer)


def _get_quantile_levels(demand: DemandDistribution) -> Any:
    if isinstance(demand, TabulatedDistribution):
        return demand.quantile_levels
    return PATH_QUANTILE_LEVELS


def _build_sales_frame(panel: Panel, origin: int) -> pl.DataFrame:
    """Return each period from a series' first row to `origin`, unless its sales are unknown."""
    has_started = np.logical_or.accumulate(panel.has_sales_row[:origin])
    cell_mask = has_started & ~np.isnan(panel.units[:origin])
    frame = _build_covariate_frame(panel, cell_mask, 0)
    series, periods = np.nonzero(cell_mask.T)
    units = pl.Series("units", panel.units[periods, series])
    frame = frame.insert_column(len(panel.key_columns) + 1, units)
    if panel.stockout_fraction is not None:
        frame = frame.with_columns(stockout=panel.stockout_fraction[periods, series])
    return frame.cast({pl.Float32: pl.Float64})


def _build_covariate_frame(panel: Panel, cell_mask: Bools, first_period: int) -> pl.DataFrame:
    """Return the keys, date and covariates of each cell of the [period, series] `cell_mask`."""
    series, offsets = np.nonzero(cell_mask.T)
    periods = first_period + offsets
    # A covariate that all series share has a single column.
    covariates = (
        pl.Series(name, values[periods, series % values.shape[1]], pl.Float64)
        for name, values in panel.known_covariates.items()
    )
    return panel.build_key_frame(series, periods).with_columns(covariates)
