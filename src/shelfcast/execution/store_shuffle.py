"""Repartitioning of rows, so that all rows of a store are in one partition."""

from collections.abc import Mapping
from operator import getitem

import numpy as np
import polars as pl

from shelfcast.arrays import Ints
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.tables.store_split import split_rows_by_store


def assign_contiguous_partitions(sizes: Ints, max_partition_count: int) -> Ints:
    """Return a partition index for each of `sizes`, so that partitions have similar total sizes.

    Each partition is a contiguous, non-empty range, and there are at most `max_partition_count`.

    >>> assign_contiguous_partitions(np.array([1, 1, 2, 20, 1]), 3)
    array([0, 0, 0, 1, 2])
    """
    midpoints = sizes.cumsum() - sizes / 2
    bin_indices = (midpoints * max_partition_count / max(sizes.sum().item(), 1)).astype(int)
    _, partition_indices = np.unique(bin_indices, return_inverse=True)
    return partition_indices


def shuffle_by_store(
    rows: PartitionedCollection[pl.DataFrame],
    partition_by_store: Mapping[str, int],
    empty_frame: pl.DataFrame,
) -> PartitionedCollection[pl.DataFrame]:
    """Return `rows` repartitioned by `partition_by_store`, with the schema of `empty_frame`."""
    chunks_by_target = rows.map(split_rows_by_store, partition_by_store)
    transfers = [
        (source_index, target_index)
        for source_index, target_indices in enumerate(chunks_by_target.map_and_collect(sorted))
        for target_index in target_indices
    ]
    source_indices = [source_index for source_index, _ in transfers]
    target_indices = [target_index for _, target_index in transfers]
    chunks = chunks_by_target.select_partitions(source_indices).map(
        getitem, rows.scatter(target_indices)
    )
    chunk_groups: list[list[int]] = [[] for _ in range(max(partition_by_store.values()) + 1)]
    for chunk_index, target_index in enumerate(target_indices):
        chunk_groups[target_index].append(chunk_index)
    return chunks.combine_partitions(
        chunk_groups, lambda *frames: pl.concat([empty_frame, *frames], how="diagonal_relaxed")
    )
