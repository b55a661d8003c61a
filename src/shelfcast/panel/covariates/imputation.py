"""Impute the missing values of a covariate grid."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints, accumulate_in_place
from shelfcast.panel.alignment import filter_rows_before_period
from shelfcast.panel.builder import PanelSources

# A missing future measurement is the median of this many latest recorded periods.
RECENT_MEDIAN_PERIODS = 28
# A flag marks closures if one of its values has less than this fraction of the rows with a sale.
CLOSED_FLAG_SALES_FRACTION = 0.005
# A weekday is expected to be open if it was open at least this fraction as often as the weekday
# that was open most, after the margin is subtracted from that weekday's count.
OPEN_WEEKDAY_MIN_FRACTION = 0.2
OPEN_WEEKDAY_COUNT_MARGIN = 2


class CovariateProfile(NamedTuple):
    """The properties of a covariate, over all series, that decide how it is imputed."""

    is_price: bool
    is_flag: bool  # Every sampled value is 0 or 1.
    median: float

    @classmethod
    def from_sample(cls, name: str, sample: Floats) -> Self:
        """Return the profile of the covariate `name`, from a non-empty `sample` of its values."""
        return cls(
            is_price=name == "price",
            is_flag=bool(np.isin(sample, (0, 1)).all()),
            median=float(np.median(sample)),
        )


def sample_observed_values(grid: Floats, stop_period: int | None, max_size: int) -> Floats:
    """Return up to `max_size` evenly spaced non-NaN values of `grid` before `stop_period`."""
    observed_values = grid[:stop_period][~np.isnan(grid[:stop_period])]
    stride = len(observed_values) // max_size + 1
    return observed_values[::stride].copy()  # A view would keep all the values in memory.


def fill_missing_values(
    grid: Floats, profile: CovariateProfile, recorded_period_count: int
) -> Floats:
    """Return `grid`, of shape [period, series or 1], with every NaN imputed.

    In the first `recorded_period_count` periods, the last observation is carried forward. After
    them, a price is still carried forward, a flag is 0, and any other covariate has its recent
    median.

    >>> grid = np.array([[2.0], [np.nan], [8.0], [np.nan]])
    >>> measurement = CovariateProfile(is_price=False, is_flag=False, median=5.0)
    >>> fill_missing_values(grid, measurement, 3).ravel().tolist()
    [2.0, 2.0, 8.0, 2.0]
    """
    is_missing = np.isnan(grid)
    if profile.is_price or is_missing[:recorded_period_count].any():
        grid = np.nan_to_num(_fill_from_last_observation(grid, is_missing), nan=profile.median)
    if profile.is_price:
        return grid
    past, future = grid[:recorded_period_count], grid[recorded_period_count:]
    future_default = 0.0 if profile.is_flag else np.median(past[-RECENT_MEDIAN_PERIODS:], axis=0)
    return np.vstack([past, np.where(is_missing[recorded_period_count:], future_default, future)])


def coalesce_values(values: Floats, fallback_values: Floats) -> Floats:
    """Return `values` with each NaN replaced from `fallback_values`, which is broadcast."""
    return np.where(np.isnan(values), fallback_values, values)


def count_sales_rows_by_flag(sources: PanelSources, flag_grid: Floats, stop_period: int) -> Ints:
    """Return the counts of rows with a sale before `stop_period` where the flag is 0, and 1."""
    rows = sources.sales_rows.select("period", "series", "units")
    rows = filter_rows_before_period(rows, stop_period).filter(pl.col("units") > 0)
    grid_columns = rows["series"].to_numpy() if flag_grid.shape[1] > 1 else 0
    flag_values = flag_grid[rows["period"].to_numpy(), grid_columns]
    return np.bincount(flag_values > 0, minlength=2)


def find_open_flag_value(sales_row_counts: Ints) -> int | None:
    """Return the flag value that means open, or None if there are sales under both values.

    `sales_row_counts` is the result of `count_sales_rows_by_flag`, summed over all partitions.
    """
    if sales_row_counts.min() < CLOSED_FLAG_SALES_FRACTION * sales_row_counts.sum():
        return int(sales_row_counts.argmax())
    return None


def fill_future_opening_flag(
    sources: PanelSources, raw_grid: Floats, imputed_grid: Floats, open_value: int
) -> Floats:
    """Return `imputed_grid` with the future gaps of `raw_grid` filled by the weekly pattern.

    The grids hold a flag that is `open_value` while a store trades. For such a flag, the default
    of 0 could close the store in every future period.
    """
    recorded_count = sources.timeline.recorded_period_count
    cycle_length = sources.timeline.periods.cycle_length
    open_counts = np.stack(
        [
            (imputed_grid[weekday:recorded_count:cycle_length] == open_value).sum(0)
            for weekday in range(cycle_length)
        ]
    )
    min_open_count = OPEN_WEEKDAY_MIN_FRACTION * (open_counts.max(0) - OPEN_WEEKDAY_COUNT_MARGIN)
    values_by_weekday = np.where(open_counts >= min_open_count, open_value, 1 - open_value)
    future_weekdays = np.arange(recorded_count, len(imputed_grid)) % cycle_length
    filled_grid = imputed_grid.copy()
    filled_grid[recorded_count:] = np.where(
        np.isnan(raw_grid[recorded_count:]),
        values_by_weekday[future_weekdays],
        imputed_grid[recorded_count:],
    )
    return filled_grid


def _fill_from_last_observation(grid: Floats, is_missing: Bools) -> Floats:
    """Carry each column's observations forward, and its first one backward."""
    period_indices = np.arange(len(grid), dtype=np.int32)[:, None]
    last_observed_periods = accumulate_in_place(np.maximum, np.where(is_missing, 0, period_indices))
    first_observed_periods = (~is_missing).argmax(0)
    source_periods = np.maximum(last_observed_periods, first_observed_periods)
    return np.take_along_axis(grid, source_periods, axis=0)
