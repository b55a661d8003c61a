"""Alignment of a table's rows with the series and periods of a panel."""

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints, accumulate_in_place
from shelfcast.panel.periods import Periods

SERIES_MATCH_COLUMNS = ("store", "item", "market")
# Where several rows match a series, the row whose non-null keys weigh most takes precedence.
KEY_SPECIFICITY_WEIGHTS = {"store": 4, "item": 2, "market": 1}


def match_rows_to_series(rows: pl.DataFrame, series: pl.DataFrame) -> pl.DataFrame:
    """Return each of `rows` once per matching row of `series`, with a `series` index column.

    A null key is a wildcard. More specific rows come later, so that they overwrite the others when
    the result is assigned to an array. The key columns are dropped.
    """
    keys = [key for key in SERIES_MATCH_COLUMNS if key in rows.columns and key in series.columns]
    indexed_series = series.select(keys).with_columns(series=pl.int_range(len(series)))
    specificity = pl.sum_horizontal(
        0, *(pl.col(key).is_not_null() * KEY_SPECIFICITY_WEIGHTS[key] for key in keys)
    )
    matches = [rows.clear().drop(keys).with_columns(series=pl.lit(0, pl.Int64))]
    rows = rows.with_columns(specificity=specificity)
    if len(rows) and all(rows[key].null_count() in (0, len(rows)) for key in keys):
        partitions = [rows]
    else:
        partitions = rows.sort("specificity", maintain_order=True).partition_by("specificity")
    for partition in partitions:
        join_keys = [key for key in keys if partition[key][0] is not None]
        candidates = indexed_series.select(*join_keys, "series")
        if join_keys:
            joined = partition.join(candidates, on=join_keys, maintain_order="left")
        else:
            joined = partition.join(candidates, how="cross", maintain_order="left_right")
        matches.append(joined.drop(*keys, "specificity"))
    return pl.concat(matches)


def filter_rows_before_period(rows: pl.DataFrame, stop: int) -> pl.DataFrame:
    """Return the `rows` whose `period` is at least 0 and less than `stop`."""
    is_in_range = rows["period"].is_between(0, stop - 1)
    return rows if is_in_range.all() else rows.filter(is_in_range)


def compute_period_ranges(
    rows: pl.DataFrame, periods: Periods, period_count: int
) -> tuple[Ints, Ints]:
    """Return the half-open period range of each of `rows`, clipped to `period_count`.

    The range runs from the column `first_day` to `last_day`. A null date leaves that end unbounded.
    """

    def to_period_indices(column: str, null_index: int) -> Ints:
        dates = rows[column].to_numpy()
        is_null = np.isnat(dates)
        indices = periods.to_index(np.where(is_null, periods.start_date, dates))
        return np.where(is_null, null_index, indices)

    starts = to_period_indices("first_day", 0)
    stops = to_period_indices("last_day", period_count) + 1
    return starts.clip(0, period_count), stops.clip(0, period_count)


def sum_over_period_ranges(
    starts: Ints, stops: Ints, series_indices: Ints, values: Floats | float, shape: tuple[int, int]
) -> Floats:
    """Return a [period, series] array with each of `values` added from its start to its stop."""
    differences = np.zeros((shape[0] + 1, shape[1]))
    np.add.at(differences, (starts, series_indices), values)
    np.subtract.at(differences, (stops, series_indices), values)
    return accumulate_in_place(np.add, differences)[:-1]


def sum_by_cell(cell_indices: Ints, values: Floats | None, shape: tuple[int, int]) -> Floats:
    """Return the sums of `values` by flat `cell_indices`, or the counts if `values` is None."""
    return np.bincount(cell_indices, values, shape[0] * shape[1]).reshape(shape).astype(np.float32)


def average_by_cell(cell_indices: Ints, values: Floats, shape: tuple[int, int]) -> Floats:
    """Return the means of the non-NaN `values` by flat `cell_indices`; NaN in empty cells."""
    if (is_missing := np.isnan(values)).any():
        cell_indices, values = cell_indices[~is_missing], values[~is_missing]
    with np.errstate(invalid="ignore"):
        return sum_by_cell(cell_indices, values, shape) / sum_by_cell(cell_indices, None, shape)
