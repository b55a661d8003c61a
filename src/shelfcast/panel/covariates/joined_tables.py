"""Extract covariates from the tables of the option `join`.

A table with dates gives known future covariates, and one without gives static covariates.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.panel.alignment import (
    SERIES_MATCH_COLUMNS,
    compute_period_ranges,
    match_rows_to_series,
    sum_over_period_ranges,
)
from shelfcast.panel.builder import PanelSources
from shelfcast.panel.covariates.columns import get_covariate_label
from shelfcast.panel.covariates.imputation import coalesce_values

# Sums over period ranges are cumulative. Rounding to this many decimals removes their residue.
RANGE_SUM_DECIMALS = 9


class JoinedGrid(NamedTuple):
    """One covariate of a dated table, before imputation."""

    values: Floats  # [period, series or 1]; NaN where the table has no value
    is_flag: bool  # Every value in the table's rows is 0 or 1.


class ObservationCounts(NamedTuple):
    """How many series of a grid have a value."""

    series_count_by_period: Ints  # [period]
    observed_series_count: int  # The series that have a value in any of those periods.


def build_static_covariates(
    table: pl.DataFrame, columns: Iterable[str], series: pl.DataFrame
) -> dict[str, pl.Series]:
    """Return the `columns` of the undated `table` by label, with a value for each of `series`.

    Where several rows match a series, it gets the mean of numbers, or the first text in sort order.
    """
    rows = match_rows_to_series(table, series)
    covariates = {}
    for column in columns:
        aggregation = pl.col(column).mean() if rows[column].dtype.is_numeric() else pl.min(column)
        aggregated = rows.group_by("series").agg(aggregation)
        values = aggregated[column].clear(len(series))
        label = get_covariate_label(column)
        covariates[label] = values.scatter(aggregated["series"], aggregated[column])
    return covariates


def is_chain_wide(table: pl.DataFrame) -> bool:
    """Return True if no row of `table` names a store, an item or a market."""
    return all(table[key].is_null().all() for key in SERIES_MATCH_COLUMNS)


def build_range_rows(sources: PanelSources, table_index: int, chain_wide: bool) -> pl.DataFrame:
    """Return the rows of the joined table at `table_index`, with their `series` and period range.

    A row applies from `first_period` to before `stop_period`. It is repeated for each series that
    it matches, or with `chain_wide`, for the first series only.
    """
    series = sources.series[:1] if chain_wide else sources.series
    rows = match_rows_to_series(sources.inputs.joins[table_index], series)
    first_periods, stop_periods = compute_period_ranges(
        rows, sources.timeline.periods, sources.period_count
    )
    return rows.with_columns(first_period=first_periods, stop_period=stop_periods)


def has_multi_period_rows(range_rows: pl.DataFrame) -> bool:
    """Return True if any of `range_rows` applies to more than one period."""
    return (range_rows["stop_period"] - range_rows["first_period"] > 1).any()


def build_joined_grid(
    sources: PanelSources, range_rows: pl.DataFrame, expression: pl.Expr, chain_wide: bool
) -> JoinedGrid:
    """Return the mean of `expression` over the `range_rows` that apply to each period and series.

    With `chain_wide`, the grid has one column for all series.
    """
    rows = range_rows.select("first_period", "stop_period", "series", value=expression).drop_nulls()
    first_periods, stop_periods, series_indices, values = (column.to_numpy() for column in rows)
    shape = (sources.period_count, 1) if chain_wide else sources.shape
    sums = sum_over_period_ranges(first_periods, stop_periods, series_indices, values, shape)
    counts = sum_over_period_ranges(first_periods, stop_periods, series_indices, 1.0, shape)
    means = np.where(counts > 0, sums.round(RANGE_SUM_DECIMALS) / counts.clip(1), np.nan)
    return JoinedGrid(means.astype(np.float32), is_flag=bool(np.isin(values, (0, 1)).all()))


def merge_category_flags(flag_grid: Floats, previous_grid: Floats | np.float32) -> Floats:
    """Return a grid that is 1 where `flag_grid` is positive, and `previous_grid` elsewhere."""
    return np.maximum(flag_grid > 0, previous_grid)


def count_observations(grid: Floats, period_count: int) -> ObservationCounts:
    """Return how many series have a value in the first `period_count` periods of `grid`."""
    is_observed = ~np.isnan(grid[:period_count])
    return ObservationCounts(is_observed.sum(1), int(is_observed.any(0).sum()))


def compute_coverage(partition_counts: Sequence[ObservationCounts], period_count: int) -> float:
    """Return the fraction of the first `period_count` periods in which a series has a value.

    Series without any value are excluded. So are the periods before the first value, but at most
    half of all periods: otherwise a promotion that has just begun would appear to have no gaps.
    """
    count_by_period = np.sum([counts.series_count_by_period for counts in partition_counts], 0)
    series_count = sum(counts.observed_series_count for counts in partition_counts)
    start_period = min(int(np.argmax(count_by_period > 0)), period_count // 2)
    return float(np.mean(count_by_period[start_period:]) / max(series_count, 1))


def build_regular_prices(
    series: pl.DataFrame, products: pl.DataFrame | None, static_prices: pl.Series | None
) -> Floats:
    """Return the [series] prices outside promotions: `static_prices`, or else those of `products`.

    A series with neither gets NaN.
    """
    prices = np.full(len(series), np.nan, np.float32)
    if products is not None:
        rows = products.select("store", "item", "price").drop_nulls("price")
        rows = match_rows_to_series(rows, series)
        prices[rows["series"]] = rows["price"]
    if static_prices is None:
        return prices
    return coalesce_values(static_prices.to_numpy().astype(np.float32), prices)
