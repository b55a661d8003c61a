"""Sums over groups of series."""

import numpy as np
import polars as pl

from shelfcast.features.series_groups import SeriesGrouping


def test_sum_by_group_sorts_labels_with_null_first():
    grouping = SeriesGrouping.from_labels("store", pl.Series(["b", "a", None, "b"]))
    assert grouping.sum_by_group(np.array([[1, 10, 100, 1000]])).tolist() == [[100, 10, 1001]]
