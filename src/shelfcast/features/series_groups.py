"""Groupings of series by store, item, market or the value of a categorical static covariate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.panel.panel import PanelIndex

FULL_SLICE = slice(None)
# At most this many categorical static covariates define a grouping.
MAX_CATEGORICAL_GROUPINGS = 4


@dataclass(frozen=True, eq=False)
class SeriesGrouping:
    """An assignment of series to groups, such as by store."""

    name: str
    group_indices: Ints  # [series]
    global_group_indices: Any  # [group], or a slice: the indices among the whole chain's groups
    global_group_count: int
    pretest_group_count: int = 0  # Groups that exist before the test; this selects the features.
    is_complete: bool = True  # No group has further series in another partition.

    @classmethod
    def from_labels(
        cls, name: str, labels: pl.Series, exists_before_test: Bools | slice = FULL_SLICE
    ) -> Self:
        """Return one group for each distinct value of `labels` [series], sorted with null first."""
        ranks, group_indices = np.unique(labels.rank("dense").fill_null(0), return_inverse=True)
        pretest_group_count = len(np.unique(group_indices[exists_before_test]))
        return cls(name, group_indices, FULL_SLICE, len(ranks), pretest_group_count)

    def select_series(self, series_indices: Ints) -> Self:
        """Return this grouping of a whole chain, restricted to `series_indices`."""
        global_indices, group_indices = np.unique(
            self.group_indices[series_indices], return_inverse=True
        )
        is_complete = bool(self._group_sizes[global_indices].sum() == len(series_indices))
        return replace(
            self,
            group_indices=group_indices,
            global_group_indices=global_indices,
            is_complete=is_complete,
        )

    @cached_property
    def _group_sizes(self) -> Ints:
        return np.bincount(self.group_indices)

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return len(self._group_sizes)

    def sum_by_group(self, table: Any) -> Floats:
        """Return the float32 sums [row, group] of `table` [row, series]."""
        if self.group_count == 1:
            return table.sum(1, keepdims=True, dtype=np.float32)
        order = np.argsort(self.group_indices, kind="stable")
        if (np.diff(order) != 1).any():
            table = table.take(order, axis=1)
        group_starts = np.flatnonzero(np.diff(self.group_indices[order], prepend=-1))
        return np.add.reduceat(table, group_starts, axis=1, dtype=np.float32)


@dataclass(frozen=True)
class GroupingSet:
    """All groupings of a chain. A partition has the same groupings as the whole chain."""

    by_name: dict[str, SeriesGrouping]
    covariate_grouping_names: tuple[str, ...]  # The groupings by a static covariate.
    global_series_count: int
    pretest_series_count: int  # The chain's series that exist before the test.

    @classmethod
    def from_panel_index(cls, panel_index: PanelIndex, exists_before_test: Bools) -> Self:
        """Return the groupings of a whole chain. `exists_before_test` is [series]."""
        pretest_series_count = int(exists_before_test.sum())
        chain = SeriesGrouping("chain", np.zeros(panel_index.series_count, int), FULL_SLICE, 1, 1)
        stores, items, markets = (
            SeriesGrouping.from_labels(key, panel_index.series[key], exists_before_test)
            for key in ("store", "item", "market")
        )
        # A covariate with as many values as there are stores or items probably repeats that key.
        key_group_counts = stores.pretest_group_count, items.pretest_group_count
        candidates = []
        for name, values in panel_index.static_covariates.items():
            if not values.dtype.is_numeric():
                grouping = SeriesGrouping.from_labels(f"same {name}", values, exists_before_test)
                group_count = grouping.pretest_group_count
                if (
                    1 < group_count <= pretest_series_count / 2
                    and group_count not in key_group_counts
                ):
                    candidates.append(grouping)
        candidates.sort(key=lambda grouping: grouping.pretest_group_count)
        covariate_groupings = candidates[:MAX_CATEGORICAL_GROUPINGS]
        groupings = chain, stores, items, markets, *covariate_groupings
        return cls(
            by_name={grouping.name: grouping for grouping in groupings},
            covariate_grouping_names=tuple(grouping.name for grouping in covariate_groupings),
            global_series_count=panel_index.series_count,
            pretest_series_count=pretest_series_count,
        )

    def select_series(self, series_indices: Ints) -> Self:
        """Return these groupings of a whole chain, restricted to `series_indices`."""
        by_name = {
            name: grouping.select_series(series_indices) for name, grouping in self.by_name.items()
        }
        return replace(self, by_name=by_name)
