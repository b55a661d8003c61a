"""The sales and the past errors behind a forecast, computed when first needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shelfcast.arrays import Ints
from shelfcast.distributions.joint_sampling import CopulaFactor, estimate_copula_factors
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.models import FittedModel

# Correlations between series are measured on this many past forecasts, of at most this horizon.
ERROR_ORIGIN_COUNT = 4
MAX_ERROR_HORIZON = 7
# Standardized errors are clipped here, so that one outlier cannot decide a correlation.
MAX_STANDARDIZED_ERROR = 5
# A plot shows this many seasonal cycles of sales, and at least this many periods.
PLOTTED_CYCLE_COUNT = 8
MIN_PLOTTED_PERIODS = 26


@dataclass(frozen=True)
class ForecastHistory:
    """The model that made a forecast, and the panel that it was made from."""

    model: FittedModel
    partitioned_panel: PartitionedPanel

    def sum_recent_sales(self, series_indices: Ints) -> pl.DataFrame:
        """Return the latest `date`s, and the total `units` of `series_indices` on each."""
        panel_index = self.partitioned_panel.panel_index
        cycle_length = panel_index.periods.cycle_length
        period_count = max(PLOTTED_CYCLE_COUNT * cycle_length, MIN_PLOTTED_PERIODS)
        periods = np.arange(panel_index.today_index)[-period_count:]
        (units,) = self.partitioned_panel.collect_series_rows(
            series_indices, lambda panel, local_indices: [panel.units[periods].T[local_indices]]
        )
        dates = panel_index.periods.to_dates(periods)
        return pl.DataFrame({"date": dates, "units": units.sum(0)}).fill_nan(None)

    @cached_property
    def copula_factors(self) -> list[CopulaFactor]:
        """The chain, store and item factors of the model's errors in the latest periods."""
        partitioned_panel = self.partitioned_panel
        panel_index = partitioned_panel.panel_index
        today_index = panel_index.today_index
        horizon = min(MAX_ERROR_HORIZON, max(today_index // (2 * ERROR_ORIGIN_COUNT), 1))
        candidates = range(today_index - ERROR_ORIGIN_COUNT * horizon, today_index, horizon)
        origins = [origin for origin in candidates if origin > 0]
        if not origins:
            return []
        forecasts = [
            partitioned_panel.predict_all_series(self.model, origin, horizon) for origin in origins
        ]
        mean = np.hstack([forecast.conditional_mean for forecast in forecasts])
        scale = np.hstack([forecast.scale for forecast in forecasts])
        on_sale_probability = np.hstack([forecast.on_sale_probability for forecast in forecasts])
        units = partitioned_panel.collect_from_panels(lambda panel: panel.units[origins[0] :].T)
        errors = ((units - mean) / scale).clip(-MAX_STANDARDIZED_ERROR, MAX_STANDARDIZED_ERROR)
        is_observed = (on_sale_probability > 0.5) & ~np.isnan(units)
        stores = SeriesGrouping.from_labels("store", panel_index.series["store"])
        items = SeriesGrouping.from_labels("item", panel_index.series["item"])
        return estimate_copula_factors(
            errors, is_observed, stores.group_indices, items.group_indices
        )
