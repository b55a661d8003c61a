"""Detect a covariate whose values are shared by a group of series, such as one store's weather."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats, Ints


class GroupValues(NamedTuple):
    """The values that the series of each group share within one partition."""

    group_indices: Ints  # [group of the partition]: its index among all groups
    values: Floats  # [period, group of the partition]; NaN where no series has a value


def find_group_values(grid: Floats, group_by_series: Ints) -> GroupValues | None:
    """Return each group's values in `grid`, or None if two series of a group ever differ.

    `grid` has shape [period, series], and `group_by_series` [series]. NaN agrees with any value.

    >>> grid = np.array([[1.0, np.nan, 5.0]])
    >>> find_group_values(grid, np.array([0, 0, 1])).values.tolist()
    [[1.0, 5.0]]
    >>> find_group_values(grid, np.array([0, 0, 0])) is None
    True
    """
    sort_order = np.argsort(group_by_series, kind="stable")
    group_indices, group_starts = np.unique(group_by_series[sort_order], return_index=True)
    if (np.diff(group_by_series) < 0).any():
        grid = grid.take(sort_order, 1)
    minima = np.fmin.reduceat(grid, group_starts, axis=1)
    maxima = np.fmax.reduceat(grid, group_starts, axis=1)
    if not np.array_equal(minima, maxima, equal_nan=True):
        return None
    return GroupValues(group_indices, minima)


def merge_group_values(
    partition_results: Iterable[GroupValues | None], group_count: int
) -> Floats | None:
    """Return the [period, group] values of all partitions, or None if any group has a conflict.

    `partition_results` holds results of `find_group_values`, and is read up to the first conflict.
    """
    merged_values = None
    for result in partition_results:
        if result is None:
            return None
        group_indices, values = result
        if merged_values is None:
            merged_values = np.full((len(values), group_count), np.nan, np.float32)
        if (np.abs(merged_values[:, group_indices] - values) > 0).any():
            return None
        merged_values[:, group_indices] = np.fmin(merged_values[:, group_indices], values)
    return merged_values


def replace_leading_periods(grid: Floats, leading_values: Floats) -> Floats:
    """Return `grid` with its first periods taken from `leading_values`, which may have 1 column."""
    period_count = len(leading_values)
    leading_grid = np.broadcast_to(leading_values, grid[:period_count].shape)
    return np.vstack([leading_grid, grid[period_count:]])
