"""Running sums along the first axis. Row `t` of a result uses only the rows before `t`."""

from math import prod
from typing import Any

import numpy as np

from shelfcast.arrays import ROW_LOOP_MIN_COLUMNS, Bools, Floats, Ints, accumulate_in_place


def gather_cells(table: Any, row_indices: Ints, column_indices: Ints) -> Any:
    """Return `table[row_indices, column_indices]`, several times faster than by indexing.

    A table with a single column is broadcast to all column indices.
    """
    column_count = table.shape[1]
    if column_count > 1:
        return table.ravel().take(row_indices * column_count + column_indices)
    return table.ravel().take(row_indices)


def compute_prefix_sums(values: Any, dtype: type = np.float32) -> Any:
    """Return the cumulative sums of `values`, preceded by a row of zeros.

    >>> compute_prefix_sums(np.array([1, 2, 3]))
    array([0., 1., 3., 6.], dtype=float32)
    """
    sums = np.zeros((len(values) + 1, *values.shape[1:]), dtype)
    sums[1:] = values
    return accumulate_in_place(np.add, sums)


def count_since_last_event(events: Bools, is_counted: Bools) -> Ints:
    """Return the number of rows with `is_counted` since the last of `events`, with an extra row.

    >>> count_since_last_event(np.array([1, 0, 0, 1, 0]) > 0, np.array([1, 1, 0, 1, 1]) > 0)
    array([0, 0, 1, 1, 0, 1], dtype=int32)
    """
    counts = compute_prefix_sums(is_counted, np.int32)
    counts[1:] -= accumulate_in_place(np.maximum, counts[1:] * events)
    return counts


def compute_decayed_sums(
    values: Floats | Bools, is_counted: Bools, span: float, stride: int = 1
) -> Floats:
    """Return sums of `values` that decay by 1 / `span` at rows with `is_counted` and skip others.

    The result has `stride` more rows than `values`. A stride of 7 gives one sum per weekday.

    >>> compute_decayed_sums(np.array([4.0, 9.0, 1.0]), np.array([True, False, True]), span=2)
    array([0., 4., 4., 3.], dtype=float32)
    """
    row_count = len(values)
    cycle_count = -(-row_count // stride) + 1
    row_shape = np.broadcast_shapes(values.shape, is_counted.shape)[1:]
    # For narrow tables the call overhead dominates, and it is lowest without broadcasting.
    decay_shape = row_shape if prod(row_shape) < ROW_LOOP_MIN_COLUMNS else is_counted.shape[1:]
    decay_by_cycle = np.zeros((cycle_count, stride, *decay_shape), np.float32)
    sums_by_cycle = np.zeros((cycle_count, stride, *row_shape), np.float32)
    decay = decay_by_cycle.reshape(cycle_count * stride, *decay_shape)
    sums = sums_by_cycle.reshape(cycle_count * stride, *row_shape)
    decay[:row_count] = 1 - is_counted * np.float32(1 / span)
    np.multiply(values, is_counted, out=sums[stride : stride + row_count])
    buffer = np.empty_like(sums_by_cycle[0])
    for previous, current, factor in zip(
        sums_by_cycle, sums_by_cycle[1:], decay_by_cycle, strict=False
    ):
        current += np.multiply(factor, previous, buffer)
    return sums[: row_count + stride]
