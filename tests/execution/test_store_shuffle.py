"""The shuffle moves the rows of the sales to the partitions of their stores."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.execution.executor import Executor
from shelfcast.execution.store_shuffle import shuffle_by_store

STORES = "abcde"


@settings(max_examples=25)
@given(
    store_lists=st.lists(st.lists(st.sampled_from(STORES), max_size=6), min_size=1, max_size=4),
    partition_by_store=st.fixed_dictionaries({store: st.integers(0, 2) for store in STORES}),
    # Long runs of one store are sliced, and short ones are copied.
    run_length=st.sampled_from([1, 300]),
)
def test_shuffle_by_store_moves_rows_to_assigned_partition(
    store_lists, partition_by_store, run_length
):
    tables = [
        pl.DataFrame(
            {"store": np.repeat(stores, run_length).tolist()}, {"store": pl.String}
        ).with_row_index()
        for stores in store_lists
    ]

    shuffled = shuffle_by_store(Executor().scatter(tables), partition_by_store, tables[0].clear())

    for partition, rows in enumerate(shuffled.collect_values()):
        expected_stores = [store for store in STORES if partition_by_store[store] == partition]
        assert rows.equals(pl.concat(tables).filter(pl.col("store").is_in(expected_stores)))
