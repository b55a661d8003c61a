"""Map each series to its partition, and merge the partitions' results into the chain's order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shelfcast.arrays import Ints
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.partitioned_table import PartitionedTable, RowRange


@dataclass(frozen=True)
class PartitionIndex:
    """The location of each of the chain's series. Every partition has at least one series.

    A series has a global index in the chain, and a local index in its partition.

    >>> partition_index = PartitionIndex.from_assignments(np.array([1, 0, 1]))
    >>> partition_index.local_indices.tolist()
    [0, 0, 1]
    >>> partition_index.merge_arrays([np.array([20]), np.array([10, 30])]).tolist()
    [10, 20, 30]
    """

    series_by_partition: list[Ints]  # [partition]: its global series indices, ascending

    @classmethod
    def from_assignments(cls, partition_by_series: Ints) -> Self:
        """Return the index in which series `i` is in the partition `partition_by_series[i]`."""
        partition_stops = np.bincount(partition_by_series).cumsum()
        return cls(np.split(partition_by_series.argsort(kind="stable"), partition_stops[:-1]))

    @cached_property
    def partition_by_series(self) -> Ints:
        """The [series] partition of each series."""
        return self.merge_arrays(
            [
                np.full(len(series_indices), partition)
                for partition, series_indices in enumerate(self.series_by_partition)
            ]
        )

    @cached_property
    def local_indices(self) -> Ints:
        """The [series] index of each series within its partition."""
        return self.merge_arrays(
            [np.arange(len(series_indices)) for series_indices in self.series_by_partition]
        )

    @cached_property
    def merge_order(self) -> Ints:
        """The permutation that sorts the partitions' concatenated series by global index."""
        return np.concatenate(self.series_by_partition).argsort(kind="stable")

    def split_array(self, values: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Yield each partition's elements of the [series] array `values`."""
        return (values[series_indices] for series_indices in self.series_by_partition)

    def merge_arrays(self, arrays: Sequence[Any], axis: int = 0) -> Any:
        """Return the partitions' `arrays`, whose series lie along `axis`, as one array."""
        if len(arrays) == 1:
            return arrays[0]
        return np.concatenate(arrays, axis).take(self.merge_order, axis)

    def merge_tables(self, tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Return the partitions' `tables` as one, with `series` made global and sorted."""
        if len(tables) == 1:
            return tables[0]
        merged_table = pl.concat(
            table.with_columns(series=series_indices[table["series"].to_numpy()])
            for table, series_indices in zip(tables, self.series_by_partition, strict=True)
        )
        if merged_table["series"].is_sorted():
            return merged_table
        return merged_table.sort("series", maintain_order=True)

    def build_partitioned_table(
        self, tables: PartitionedCollection[pl.DataFrame]
    ) -> PartitionedTable:
        """Return `tables` in the order of `merge_tables`, but with the rows left in partitions.

        Each table must be sorted by its local `series` column, which the result drops.
        """
        # A segment is a maximal range of consecutive series that are in the same partition.
        segment_starts = np.flatnonzero(np.diff(self.partition_by_series, prepend=-1))
        segment_partitions = self.partition_by_series[segment_starts]
        local_segment_starts = tables.scatter(
            self.local_indices[segment_starts[segment_partitions == partition]]
            for partition in range(len(tables))
        )
        boundaries = tables.map_and_collect(_find_row_boundaries, local_segment_starts)
        range_iterators = list(map(pairwise, boundaries))
        row_ranges = [
            RowRange(partition, *next(range_iterators[partition]))
            for partition in segment_partitions.tolist()
        ]
        return PartitionedTable(tables.map(pl.DataFrame.drop, "series"), row_ranges)

    def combine_partitions(
        self, groups: Sequence[Sequence[int]]
    ) -> tuple[PartitionIndex, list[Ints]]:
        """Return the index in which each of `groups` is one partition, and their merge orders.

        A group's merge order sorts the concatenated series of its partitions by global index.
        """
        series_by_group = [
            np.concatenate([self.series_by_partition[partition] for partition in group])
            for group in groups
        ]
        combined_index = PartitionIndex(list(map(np.sort, series_by_group)))
        return combined_index, list(map(np.argsort, series_by_group))

    def map_selected_series[T, U](
        self,
        collection: PartitionedCollection[T],
        series_indices: Ints,
        function: Callable[..., U],
        *row_arrays: Ints,
    ) -> tuple[list[U], Ints]:
        """Call `function(value, local_indices, *row_arrays)` in the partitions of some series.

        `series_indices` and each of `row_arrays` have shape [row], and a partition receives only
        its rows. Return the results, and the permutation that restores the order of the rows once
        the results are concatenated. Without rows, the first partition gives an empty result.
        """
        row_index = PartitionIndex.from_assignments(self.partition_by_series[series_indices])
        rows_by_partition = row_index.series_by_partition
        partitions = [partition for partition, rows in enumerate(rows_by_partition) if len(rows)]
        if not partitions:
            partitions = [0]
        arguments = [
            collection.scatter(array[rows_by_partition[partition]] for partition in partitions)
            for array in (self.local_indices[series_indices], *row_arrays)
        ]
        results = collection.select_partitions(partitions).map_and_collect(function, *arguments)
        return results, row_index.merge_order


def _find_row_boundaries(table: pl.DataFrame, segment_starts: Ints) -> list[int]:
    """Return the first row of `table` at or after each series in `segment_starts`, and its end."""
    return [*table["series"].to_numpy().searchsorted(segment_starts).tolist(), len(table)]
