"""The `seasonal-naive` model: a day repeats the previous week's, a week or month last year's."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.moving_averages import compute_baseline_scale
from shelfcast.features.running_sums import gather_cells
from shelfcast.models.distribution_builder import (
    MEAN_ABSOLUTE_JITTER,
    DistributionParameters,
    build_demand_distribution,
    calibrate_residuals,
    get_default_on_sale_probability,
)
from shelfcast.models.error_correlation import fit_period_correlations
from shelfcast.models.window_sampler import WindowSampler
from shelfcast.panel.panel import Panel
from shelfcast.run_log import RunLog

# The size of the sample on which the residuals are measured.
CALIBRATION_WINDOW_COUNT = 5000
CALIBRATION_ROWS_PER_WINDOW = 4


@dataclass(frozen=True)
class SeasonalNaiveModel:
    """A model whose mean is the latest observation at the same point of the season."""

    season_length: int  # In periods.
    scale_multiplier: float
    residual_table: ResidualQuantileTable
    feature_families: ClassVar[tuple[str, ...]] = ()

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the distribution of demand. See `FittedModel.predict`."""

        def predict_parameters(feature_index: FeatureIndex) -> DistributionParameters:
            parameters = _predict_uncalibrated_parameters(feature_index, self.season_length)
            return parameters._replace(scale=parameters.scale * self.scale_multiplier)

        return build_demand_distribution(
            predict_parameters, self.residual_table, context, series, origins, horizon
        )


def fit(
    context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog
) -> SeasonalNaiveModel:
    """Return the model, with its residuals measured on all past periods of `context`."""
    season_length = _choose_season_length(context.panel)
    sampler = WindowSampler(context, horizon, settings)
    examples = sampler.sample_examples(
        sampler.all_periods, CALIBRATION_WINDOW_COUNT, CALIBRATION_ROWS_PER_WINDOW
    )
    parameters = _predict_uncalibrated_parameters(examples.feature_index, season_length)
    model = SeasonalNaiveModel(season_length, *calibrate_residuals(examples, parameters))
    rng = np.random.default_rng(settings.seed)
    return replace(model, residual_table=fit_period_correlations(model, context, horizon, rng))


def _choose_season_length(panel: Panel) -> int:
    """Return a week for daily data, else a year if the history is longer than that, else 1."""
    if panel.periods.cycle_length > 1:
        return panel.periods.cycle_length
    if panel.today_index > panel.periods.periods_per_year:
        return panel.periods.periods_per_year
    return 1


def _predict_uncalibrated_parameters(
    feature_index: FeatureIndex, season_length: int
) -> DistributionParameters:
    level = feature_index.baseline_level
    seasonal_lags = _build_seasonal_lags(feature_index.context, season_length)
    periods = feature_index.origin + feature_index.periods_ahead % season_length
    mean = gather_cells(seasonal_lags, periods, feature_index.series)
    mean = np.where(np.isnan(mean), level, mean)
    scale = np.hypot(compute_baseline_scale((mean + level) / 2), np.float32(MEAN_ABSOLUTE_JITTER))
    return DistributionParameters(get_default_on_sale_probability(feature_index), mean, scale)


@cache_per_context
def _build_seasonal_lags(context: FeatureContext, season_length: int) -> Floats:
    """Return [past + season, series]: the last observed demand at that point of the season."""
    panel = context.panel
    demand = np.where(context.activity.is_open, context.demand.expected, np.nan)
    lags = np.full((panel.today_index + season_length, panel.series_count), np.nan, np.float32)
    for period, units in enumerate(demand):
        lags[period + season_length] = np.where(np.isnan(units), lags[period], units)
    return lags
