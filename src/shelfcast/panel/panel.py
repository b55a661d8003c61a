"""The panel: all the data that a model may use, as period × series arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.panel.periods import Periods

# The [past, series] fields of `Panel`.
OBSERVED_ARRAY_FIELDS = (
    "units",
    "has_sales_row",
    "stockout_fraction",
    "is_stockout_inferred",
    "delivered_units",
    "non_primary_sales",
    "received_units",
    "markdowns",
)
# The [period, series] fields of `Panel`.
SCHEDULED_ARRAY_FIELDS = ("is_unavailable", "is_on_menu", "is_open_by_calendar")
# The fields that can be sliced and concatenated along their last axis without reindexing.
PER_SERIES_ARRAY_FIELDS = (
    *OBSERVED_ARRAY_FIELDS,
    *SCHEDULED_ARRAY_FIELDS,
    "is_cold_start",
    "analog_scale",
)


@dataclass(frozen=True)
class PanelIndex:
    """The series and periods of a chain, without their sales."""

    series: pl.DataFrame  # The sorted `store`, `item` and `market` of each series.
    key_columns: tuple[str, ...]  # The columns of `series` that outputs show.
    static_covariates: dict[str, pl.Series]  # [series]
    periods: Periods
    today_index: int  # The sales end before this period.
    period_count: int  # The data that is known in advance ends before this period.

    @property
    def series_count(self) -> int:
        """The number of series, which is the number of rows of `series`."""
        return len(self.series)

    def select_subindex(self, series_indices: Ints) -> PanelIndex:
        """Return the index of the series at `series_indices`."""
        return PanelIndex(
            self.series[series_indices],
            self.key_columns,
            self._select_static_covariates(series_indices),
            self.periods,
            self.today_index,
            self.period_count,
        )

    def build_key_frame(
        self, series_indices: Ints, period_indices: Ints, date_column: str = "date"
    ) -> pl.DataFrame:
        """Return the key columns and the date for pairs of series and period indices."""
        dates = pl.Series(date_column, self.periods.to_dates(np.asarray(period_indices)))
        keys = [self.series[key].gather(series_indices) for key in self.key_columns]
        return pl.DataFrame([*keys, dates])

    def _select_static_covariates(self, series_indices: Ints) -> dict[str, pl.Series]:
        return {
            name: values.gather(series_indices) for name, values in self.static_covariates.items()
        }


@dataclass(frozen=True)
class Panel(PanelIndex):
    """The sales and covariates of a chain, or of a partition of its stores."""

    units: Floats  # [past, series]; NaN where unknown
    has_sales_row: Bools  # [past, series]
    is_unavailable: Bools  # [period, series]: declared closed, stopped or off the menu
    is_on_menu: Bools  # [period, series]: listed in the menu
    is_cold_start: Bools  # [series]: no sales yet, but in the menu or the future rows
    analog_series: Ints  # [series]: the index of the series that a new one resembles, or -1
    analog_scale: Floats  # [series]: its demand relative to its analog's or its peers'
    stockout_fraction: Floats | None = None  # [past, series]: of the period without stock
    is_stockout_inferred: Bools | None = None  # [past, series]: not reported by the sales
    delivered_units: Floats | None = None  # [past, series]; NaN where unknown
    received_units: Floats | None = None  # [past, series]: the sales' `delivered` column alone
    known_covariates: dict[str, Floats] = field(default_factory=dict)  # [period, series or 1]
    holidays: dict[int, str] = field(default_factory=dict)  # Names by period index.
    holiday_region: str | None = None
    is_open_by_calendar: Bools | None = None  # [period, series]: explicitly declared open
    non_primary_sales: Floats | None = None  # [past, series]: due to substitution or markdowns
    markdowns: Any = None  # [past, series] of MARKDOWN_HISTORY_DTYPE, if there were any
    test_start_index: int | None = None  # The first origin of a replay or backtest.

    @property
    def primary_sales(self) -> Floats:
        """[past, series]: the units sold to customers who came for this item at full price."""
        return self.units if self.non_primary_sales is None else self.units - self.non_primary_sales

    @property
    def exists_before_test(self) -> Bools:
        """[series]: it appears before `test_start_index`. Other series must not affect the test."""
        if self.test_start_index is None:
            return np.ones(self.series_count, bool)
        before_test = slice(self.test_start_index)
        return self.has_sales_row[before_test].any(0) | self.is_on_menu[before_test].any(0)

    @property
    def recorded_period_count(self) -> int:
        """The index after the last period with known sales."""
        return int(np.flatnonzero(~np.isnan(self.units).all(1)).max(initial=-1)) + 1

    def get_arrays(self, field_names: Iterable[str]) -> dict[str, Any]:
        """Return those of `field_names` that are not None, by name."""
        return {name: array for name in field_names if (array := getattr(self, name)) is not None}

    def slice_before(self, today_index: int, period_count: int | None = None) -> Self:
        """Return the panel with only the observations before `today_index`.

        With `period_count`, also truncate the data known in advance, and recompute `is_cold_start`.
        """
        observed_arrays = _truncate_arrays(self.get_arrays(OBSERVED_ARRAY_FIELDS), today_index)
        panel = replace(self, today_index=min(today_index, self.today_index), **observed_arrays)
        if period_count is None:
            return panel
        return replace(
            panel,
            period_count=min(period_count, self.period_count),
            is_cold_start=~np.logical_or.reduce(panel.has_sales_row),
            known_covariates=_truncate_arrays(self.known_covariates, period_count),
            holidays={
                period: name for period, name in self.holidays.items() if period < period_count
            },
            **_truncate_arrays(self.get_arrays(SCHEDULED_ARRAY_FIELDS), period_count),
        )

    def select_series(self, series_indices: Ints) -> Self:
        """Return the series at `series_indices`, in order. An unselected analog becomes -1."""
        if np.array_equal(series_indices, np.arange(self.series_count)):
            return self
        new_indices = np.full(self.series_count + 1, -1)  # The extra element maps -1 to -1.
        new_indices[series_indices] = np.arange(len(series_indices))
        return replace(
            self,
            series=self.series[series_indices],
            static_covariates=self._select_static_covariates(series_indices),
            analog_series=new_indices[self.analog_series[series_indices]],
            known_covariates={
                name: values if values.shape[1] == 1 else values.take(series_indices, 1)
                for name, values in self.known_covariates.items()
            },
            **{
                name: array.take(series_indices, -1)
                for name, array in self.get_arrays(PER_SERIES_ARRAY_FIELDS).items()
            },
        )

    @staticmethod
    def concatenate_series(panels: Sequence[Panel]) -> Panel:
        """Return one panel with the series of all `panels`, which must share their periods."""
        first_panel = panels[0]
        if len(panels) == 1:
            return first_panel
        offsets = np.cumsum([0, *(panel.series_count for panel in panels[:-1])])
        analog_series = [
            np.where(panel.analog_series < 0, -1, panel.analog_series + offset)
            for panel, offset in zip(panels, offsets, strict=True)
        ]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(panel, name) for panel in panels], -1)
            for name in first_panel.get_arrays(PER_SERIES_ARRAY_FIELDS)
        }
        return replace(
            first_panel,
            series=pl.concat(panel.series for panel in panels),
            static_covariates={
                name: pl.concat([panel.static_covariates[name] for panel in panels])
                for name in first_panel.static_covariates
            },
            analog_series=np.concatenate(analog_series),
            known_covariates={
                name: _concatenate_covariate(panels, name) for name in first_panel.known_covariates
            },
            **arrays,
        )


def _truncate_arrays(arrays: dict[str, Any], row_count: int) -> dict[str, Any]:
    return {name: array[:row_count] for name, array in arrays.items()}


def _concatenate_covariate(panels: Sequence[Panel], name: str) -> Floats:
    """Return the covariate `name` of all `panels`, as a single column if they share one."""
    arrays = [panel.known_covariates[name] for panel in panels]
    if all(array.shape[1] == 1 and np.array_equal(array, arrays[0]) for array in arrays):
        return arrays[0]
    return np.hstack(
        [
            np.broadcast_to(array, panel.is_unavailable.shape)
            for array, panel in zip(arrays, panels, strict=True)
        ]
    )
