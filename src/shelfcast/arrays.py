"""Aliases for array types, and array operations that several packages use."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Dates = NDArray[np.datetime64]

# The row width from which a Python loop over rows is faster than `ufunc.accumulate`.
ROW_LOOP_MIN_COLUMNS = 150


def accumulate_in_place(operation: np.ufunc, array: NDArray[Any]) -> Any:
    """Overwrite `array` with `operation.accumulate` along its first axis, and return it.

    NumPy accumulates one column at a time, which is slow for wide arrays.

    >>> accumulate_in_place(np.add, np.ones((3, ROW_LOOP_MIN_COLUMNS), int))[:, 0]
    array([1, 2, 3])
    """
    if array.size < ROW_LOOP_MIN_COLUMNS * len(array):
        return operation.accumulate(array, axis=0, dtype=array.dtype, out=array)
    for previous_row, row in pairwise(array):
        operation(previous_row, row, out=row)
    return array


def accumulate_any(events: Bools) -> Bools:
    """Return the cumulative OR of `events` along its first axis, as a new array."""
    return accumulate_in_place(np.logical_or, events.copy())


def concatenate_in_order(partitions: Iterable[Sequence[Any]], order: Ints) -> list[Any]:
    """Return each array concatenated across `partitions`, with its rows permuted by `order`.

    Every partition holds the same sequence of arrays, for different rows.

    >>> concatenate_in_order([([1], [10]), ([2, 3], [20, 30])], np.array([1, 0, 2]))
    [array([2, 1, 3]), array([20, 10, 30])]
    """
    return [np.concatenate(chunks)[order] for chunks in zip(*partitions, strict=True)]
