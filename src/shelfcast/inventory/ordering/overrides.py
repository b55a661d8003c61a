"""A planner's overrides: fixed order quantities, and scale factors on the forecast."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.inventory.ordering.perishable_newsvendor import LIMIT_OVERRIDE
from shelfcast.panel.alignment import compute_period_ranges, match_rows_to_series
from shelfcast.panel.panel import PanelIndex

OVERRIDE_SCHEMA = pl.Schema(
    {
        "series": pl.Int64,
        "first_period": pl.Int64,  # The first period to which the row applies.
        "stop_period": pl.Int64,  # The period after the last.
        "units": pl.Float64,  # The order for each delivery that arrives in those periods.
        "scale": pl.Float64,  # The factor on the forecast of those periods.
        "note": pl.String,
        "limit_code": pl.Int64,  # The limit code that the order reports.
    }
)
# An override without an end date lasts this long past the end of the panel.
OPEN_ENDED_OVERRIDE_PERIODS = 1000


@dataclass(frozen=True)
class PlannerOverrides:
    """Overrides by series and range of periods. Where `rows` overlap, the later one applies.

    In the lookup methods, `series_indices` and the periods are arrays of the same length.
    """

    rows: pl.DataFrame  # Of `OVERRIDE_SCHEMA`.

    @classmethod
    def from_table(cls, table: pl.DataFrame, panel_index: PanelIndex) -> Self:
        """Return the overrides in `table` for the series of `panel_index`.

        A row that names the store takes precedence over one for all stores.
        """
        rows = match_rows_to_series(table, panel_index.series)
        period_count = panel_index.period_count + OPEN_ENDED_OVERRIDE_PERIODS
        first_period, stop_period = compute_period_ranges(rows, panel_index.periods, period_count)
        rows = rows.with_columns(
            first_period=first_period, stop_period=stop_period, limit_code=LIMIT_OVERRIDE
        )
        return cls(rows.select(OVERRIDE_SCHEMA.names()).cast(OVERRIDE_SCHEMA))

    @classmethod
    def concatenate_tables(cls, *tables: pl.DataFrame) -> Self | None:
        """Return the overrides in `tables`, or None if they have no rows.

        A later table takes precedence. Columns of `OVERRIDE_SCHEMA` that a table omits are null.
        """
        rows = pl.concat([OVERRIDE_SCHEMA.to_frame(), *tables], how="diagonal_relaxed")
        if rows.is_empty():
            return None
        return cls(rows.select(OVERRIDE_SCHEMA.names()).cast(OVERRIDE_SCHEMA))

    def select_series(self, series_indices: Ints) -> Self:
        """Return the overrides of the sorted `series_indices`, renumbered from 0."""
        rows = self.rows.filter(np.isin(self.rows["series"], series_indices))
        positions = series_indices.searchsorted(rows["series"].to_numpy())
        return type(self)(rows.with_columns(series=positions))

    def _look_up_values(
        self, override_column: str, series_indices: Ints, periods: Ints, result_column: str
    ) -> pl.Series:
        """Return `result_column` of the last matching row that sets `override_column`, or null."""
        cells = pl.DataFrame({"series": series_indices, "period": periods}).with_row_index("cell")
        matches = (
            self.rows.drop_nulls(override_column)
            .join(cells, on="series", maintain_order="left")
            .filter(pl.col("period").is_between("first_period", "stop_period", closed="left"))
            .unique("cell", keep="last")
        )
        values = matches[result_column]
        return values.clear(len(cells)).scatter(matches["cell"], values)

    def get_order_units(self, series_indices: Ints, arrival_period: Ints) -> Floats:
        """Return the fixed order of each delivery, or NaN if it has none."""
        return self._look_up_values("units", series_indices, arrival_period, "units").to_numpy()

    def get_limit_codes(self, series_indices: Ints, arrival_period: Ints) -> Ints:
        """Return the limit code of each delivery's fixed order, by default `LIMIT_OVERRIDE`."""
        limit_codes = self._look_up_values("units", series_indices, arrival_period, "limit_code")
        return limit_codes.fill_null(LIMIT_OVERRIDE).to_numpy()

    def get_notes(self, series_indices: Ints, arrival_period: Ints) -> pl.Series:
        """Return the note of each delivery's fixed order, or else that of its forecast scale."""
        order_notes = self._look_up_values("units", series_indices, arrival_period, "note")
        scale_notes = self._look_up_values("scale", series_indices, arrival_period, "note")
        return order_notes.fill_null(scale_notes)

    def get_forecast_scales(self, series_indices: Ints, periods: Ints) -> Floats:
        """Return the factor on the forecast of each series and period, by default 1."""
        scales = self._look_up_values("scale", series_indices, periods, "scale")
        return scales.fill_null(1).to_numpy()

    def scale_demand(
        self, demand: DemandDistribution, series_indices: Ints, first_period: int
    ) -> DemandDistribution:
        """Return `demand`, the forecast of `series_indices` from `first_period`, scaled."""
        if not self.rows["scale"].count():
            return demand
        horizon = demand.conditional_mean.shape[1]
        periods = np.tile(first_period + np.arange(horizon), len(series_indices))
        scales = self.get_forecast_scales(series_indices.repeat(horizon), periods)
        return demand.scale_demand(scales.astype(np.float32).reshape(-1, horizon))
