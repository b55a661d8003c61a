"""Splitting a table into the partitions that its stores are assigned to."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import polars as pl

from shelfcast.tables.categorical import encode_as_indices, get_distinct_values

# Slicing is cheaper than copying if runs of one partition's rows are this long on average.
MIN_SLICE_ROWS = 200
NO_PARTITION = -1


def split_rows_by_store(
    rows: pl.DataFrame, partition_by_store: Mapping[str, int]
) -> dict[int, pl.DataFrame]:
    """Return the `rows` of each partition that has any, by partition index.

    A row is dropped if its store is null or is not in `partition_by_store`.
    """
    stores = get_distinct_values(rows["store"])
    store_partitions = [partition_by_store.get(store, NO_PARTITION) for store in stores]
    lookup_table = np.array([*store_partitions, NO_PARTITION], np.int32)  # The last is for nulls.
    row_partitions = lookup_table[
        encode_as_indices(rows["store"], stores).fill_null(len(stores)).to_numpy()
    ]
    run_starts = np.flatnonzero(np.r_[len(rows) > 0, row_partitions[1:] != row_partitions[:-1]])
    if len(run_starts) * MIN_SLICE_ROWS > len(rows):
        groups = rows.with_columns(_partition=row_partitions).partition_by(
            "_partition", as_dict=True
        )
        return {index: group.drop("_partition") for (index,), group in groups.items() if index >= 0}
    slices_by_partition = defaultdict(list)
    for start, stop in zip(run_starts, np.r_[run_starts[1:], len(rows)], strict=False):
        slices_by_partition[int(row_partitions[start])].append(rows[start:stop])
    return {index: pl.concat(slices) for index, slices in slices_by_partition.items() if index >= 0}
