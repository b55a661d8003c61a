"""A forecast that was computed elsewhere, and the adapter that lets it replace a fitted model."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Dates, Floats, Ints
from shelfcast.config.panel import MAX_HORIZON
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.tabulated_distribution import TabulatedDistribution
from shelfcast.errors import InputError, OptionName
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.running_sums import gather_cells
from shelfcast.formatting import format_truncated_list
from shelfcast.models.series_matching import match_forecast_series
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.periods import infer_periods
from shelfcast.tables.external_forecast import ExternalForecastTable
from shelfcast.tables.keys import SERIES_KEYS

MAX_FORECAST_PERIODS = 2 * MAX_HORIZON
RECENT_SALES_CYCLES = 4  # A forecast must cover the weekdays that had sales in this many cycles.


@dataclass(frozen=True, eq=False)
class PrecomputedForecast:
    """A demand distribution for named series and consecutive periods."""

    label: str  # The name of the forecast in messages.
    series: pl.DataFrame  # [row]: the series' keys
    dates: Dates  # [period]
    demand: DemandDistribution
    is_present: Bools  # [row, period]: the source has a value for the cell
    samples: Floats | None = None  # [row, period, sample], if the source has samples

    @classmethod
    def from_rows(cls, table: ExternalForecastTable) -> Self:
        """Return the forecast in `table`, from its samples, else its quantiles, else its mean."""
        rows = table.rows
        keys = [key for key in SERIES_KEYS if key in rows.columns]
        series = rows.select(keys).unique().sort(keys)
        dates = rows["date"].to_numpy()
        periods = infer_periods(np.unique(dates))
        period_indices = periods.to_index(dates)
        if period_indices.max() > MAX_FORECAST_PERIODS:
            raise InputError(
                "limit_exceeded",
                f"{table.label} runs from {dates.min()} to {dates.max()}, which is more than "
                f"{MAX_FORECAST_PERIODS} {periods.unit}s.",
                hint="Keep only the rows of future periods.",
            )
        series_indices = _rank_keys(rows, keys)
        is_present = np.zeros((series_indices.max() + 1, period_indices.max() + 1), bool)
        is_present[series_indices, period_indices] = True

        def pivot_columns(columns: list[str]) -> Floats:
            values = np.zeros((*is_present.shape, len(columns)), np.float32)
            values[series_indices, period_indices] = rows.select(columns).to_numpy()
            return values

        samples = pivot_columns(table.sample_columns).clip(0) if table.sample_columns else None
        mean = pivot_columns([table.mean_column])[..., 0] if table.mean_column else None
        if "path" in rows.columns:
            path_indices = _rank_keys(rows, ["path"])
            path_count = path_indices.max() + 1
            if len(rows) != is_present.sum() * path_count:
                raise InputError(
                    "incompatible_forecast",
                    f"{table.label} lacks some days of some samples.",
                    hint="Give every sample path a row for each series and date.",
                )
            samples = np.zeros((*is_present.shape, path_count), np.float32)
            units = rows[str(table.mean_column)].clip(0)
            samples[series_indices, period_indices, path_indices] = units

        if samples is not None:
            demand = TabulatedDistribution.from_samples(samples, is_present)
        elif table.quantile_columns:
            levels = np.array(list(table.quantile_columns))
            quantiles = pivot_columns(list(table.quantile_columns.values()))
            demand = TabulatedDistribution.from_quantiles(levels, quantiles, is_present, mean)
        else:
            assert mean is not None
            demand = TabulatedDistribution.from_mean(mean, is_present)
        period_dates = periods.to_dates(np.arange(is_present.shape[1]))
        return cls(table.label, series, period_dates, demand, is_present, samples)


class _ForecastCells(NamedTuple):
    """The location of a panel's cells in a `PrecomputedForecast`."""

    row_indices: Ints  # [series]: -1 if the forecast does not have the series
    period_indices: Ints  # [series or 1, period]
    is_present: Bools  # [series, period]


@dataclass(frozen=True)
class ExternalForecastAdapter:
    """A `FittedModel` that returns a precomputed forecast, and then repeats its last cycle."""

    forecast: PrecomputedForecast
    series_mapping: pl.DataFrame  # The columns store, item, and row: an index into `forecast`.
    start_period: int  # The panel's index of the forecast's first period.
    feature_families: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def from_forecast(
        cls, forecast: PrecomputedForecast, panel_index: PanelIndex, origin: int
    ) -> Self:
        """Return `forecast` aligned with `panel_index`, for use from the period `origin` on."""
        periods = panel_index.periods
        period_indices = periods.to_index(forecast.dates)
        if (np.diff(period_indices) != 1).any():
            raise InputError(
                "incompatible_forecast",
                f"{forecast.label} is not by {periods.unit}, which is the frequency of this run.",
                option="frequency",
                hint=t"Forecast the same periods, or set {OptionName('frequency')}.",
            )
        if period_indices[-1] < origin:
            raise InputError(
                "date_out_of_range",
                f"{forecast.label} ends on {forecast.dates[-1]}, but is needed from "
                f"{periods.to_date(origin)} on.",
                hint=t"Compute a newer forecast, or check {OptionName('today')}.",
            )
        series_mapping = match_forecast_series(
            forecast.series, len(forecast.is_present), forecast.label, panel_index
        )
        return cls(forecast, series_mapping, int(period_indices[0]))

    @property
    def stop_period(self) -> int:
        """The panel's index of the period after the forecast's last."""
        return self.start_period + len(self.forecast.dates)

    def validate_coverage(self, context: FeatureContext, series_mask: Bools, origin: int) -> None:
        """Raise `InputError` if a cell of `series_mask` that should have demand has no forecast.

        From `origin` on, a cell should have demand if it is on the menu, or if its series is not
        dormant and sold on that weekday recently. Any other missing cell means zero demand.
        """
        panel = context.panel
        cycle_length = panel.periods.cycle_length
        periods = np.arange(origin, min(self.stop_period, panel.period_count))
        recent_periods = np.arange(max(origin - RECENT_SALES_CYCLES * cycle_length, 0), origin)
        has_weekday_sales = np.array(
            [
                (panel.units[recent_periods[recent_periods % cycle_length == weekday]] > 0).any(0)
                for weekday in range(cycle_length)
            ]
        )
        is_active = has_weekday_sales[periods % cycle_length] & ~context.activity.is_dormant[origin]
        is_required = (
            (is_active | panel.is_on_menu[periods]) & ~panel.is_unavailable[periods] & series_mask
        )
        cells = self._locate_cells(panel, np.arange(panel.series_count), periods[None])
        is_missing = is_required.T & ~cells.is_present
        if not is_missing.any():
            return
        series_names = panel.series.filter(is_missing.any(1)).select(
            pl.concat_str(panel.key_columns or "item", separator=" ")
        )
        series_text = format_truncated_list(series_names.to_series()) or "the sales"
        first_date = panel.periods.to_date(int(periods[is_missing.any(0).argmax()]))
        raise InputError(
            "incompatible_forecast",
            f"{self.forecast.label} lacks rows for {series_text}, first on {first_date}.",
            hint=t"Add the rows, with 0 where there is no demand, or use {OptionName('exclude')}.",
        )

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the forecast's cells, with 0 in unavailable ones. See `FittedModel.predict`."""
        panel = context.panel
        periods = origins[:, None] + np.arange(horizon)
        cells = self._locate_cells(panel, series, periods)
        demand = self.forecast.demand.select_rows(cells.row_indices)
        demand = demand.gather_periods(cells.period_indices)
        is_unavailable = gather_cells(
            panel.is_unavailable, periods.clip(max=panel.period_count - 1), series[:, None]
        )
        probability = np.where(cells.is_present & ~is_unavailable, demand.on_sale_probability, 0)
        demand = replace(demand, on_sale_probability=probability)
        if isinstance(demand, TabulatedDistribution):
            return demand.with_integer_mask(context.is_integer[origins, series])
        return demand

    def _locate_cells(self, panel_index: PanelIndex, series: Ints, periods: Ints) -> _ForecastCells:
        mapping = panel_index.series.join(
            self.series_mapping, on=SERIES_KEYS, how="left", maintain_order="left"
        )
        row_indices = mapping["row"].fill_null(-1).to_numpy()[series]
        cycle_length = panel_index.periods.cycle_length
        offsets = periods - self.start_period
        last_offset = len(self.forecast.dates) - 1
        # Step back by cycles into the forecast. If it lacks that weekday, use its last period.
        wrapped = offsets + (last_offset - offsets).clip(max=0) // cycle_length * cycle_length
        offsets = np.where((wrapped < 0) & (offsets > last_offset), last_offset, wrapped)
        period_indices = offsets.clip(0)
        is_present = self.forecast.is_present[row_indices[:, None], period_indices]
        is_present = is_present & (row_indices >= 0)[:, None] & (offsets >= 0)
        return _ForecastCells(row_indices, period_indices, is_present)


def _rank_keys(rows: pl.DataFrame, keys: list[str]) -> Ints:
    """Return the zero-based dense rank of the columns `keys` in each of `rows`."""
    if not keys:
        return np.zeros(len(rows), int)
    return rows.select(pl.struct(keys).rank("dense")).to_series().to_numpy().astype(int) - 1
