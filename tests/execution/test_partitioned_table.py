"""A table whose rows stay in partitions is written in the chain's order."""

import codecs

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.config import Settings
from shelfcast.execution.executor import Executor
from shelfcast.execution.partition_index import PartitionIndex
from shelfcast.export.output_files import write_table
from shelfcast.export.run_record import RunManifest


@pytest.mark.parametrize(
    ("suffix", "read_file", "expected_prefix"),
    [("csv", pl.read_csv, codecs.BOM_UTF8), ("parquet", pl.read_parquet, b"PAR1")],
    ids=["csv", "parquet"],
)
def test_write_table_restores_order_of_interleaved_partitions(
    tmp_path, monkeypatch, suffix, read_file, expected_prefix
):
    monkeypatch.setattr("shelfcast.execution.partitioned_table.STREAM_CHUNK_ROWS", 2)
    partition_index = PartitionIndex.from_assignments(np.array([1, 1, 0, 2, 0, 1]))
    rows = pl.DataFrame({"series": [0, 0, 0, 1, 2, 4, 4, 5], "name": list("abcdeéfg")})
    local_series = pl.col("series").rank("dense") - 1
    partitions = Executor().scatter(
        rows.filter(pl.col("series").is_in(series_indices)).with_columns(local_series)
        for series_indices in partition_index.series_by_partition
    )
    path = tmp_path / f"table.{suffix}"

    table = partition_index.build_partitioned_table(partitions)
    write_table(table, "table", Settings(out=path), RunManifest())

    assert_frame_equal(read_file(path), rows.drop("series"))
    assert path.read_bytes().startswith(expected_prefix)
