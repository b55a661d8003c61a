"""A long table whose rows stay in the partitions that computed them, and are encoded there."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import polars as pl

from shelfcast.execution.executor import Executor, PartitionedCollection

# One task encodes at most this many rows, which bounds the text that it holds in memory.
STREAM_CHUNK_ROWS = 500_000


class RowRange(NamedTuple):
    """The rows of one partition from `start` to before `stop`."""

    partition: int
    start: int
    stop: int


@dataclass(frozen=True)
class PartitionedTable:
    """The table that results from concatenating the `row_ranges` of `partitions` in order.

    >>> partitions = Executor().scatter([pl.DataFrame({"n": [1, 3]}), pl.DataFrame({"n": [2]})])
    >>> row_ranges = [RowRange(0, 0, 1), RowRange(1, 0, 1), RowRange(0, 1, 2)]
    >>> PartitionedTable(partitions, row_ranges).collect_rows()["n"].to_list()
    [1, 2, 3]
    """

    partitions: PartitionedCollection[pl.DataFrame]
    row_ranges: list[RowRange]

    @classmethod
    def from_table(cls, table: pl.DataFrame | Self) -> Self:
        """Return `table` as one local partition, or unchanged if it is already partitioned."""
        if isinstance(table, pl.DataFrame):
            return cls(Executor(1).scatter([table]), [RowRange(0, 0, len(table))])
        return table

    def map_chunks[T](self, function: Callable[[pl.DataFrame], T]) -> Iterator[T]:
        """Yield `function(chunk)` for each chunk of rows in order. An empty table has one chunk."""
        chunks = [
            RowRange(partition, chunk_start, min(chunk_start + STREAM_CHUNK_ROWS, stop))
            for partition, start, stop in self.row_ranges
            for chunk_start in range(start, stop, STREAM_CHUNK_ROWS)
        ]
        if not chunks:
            chunks = [RowRange(0, 0, 0)]
        tables = self.partitions.select_partitions(chunk.partition for chunk in chunks)
        row_slices = self.partitions.scatter(slice(chunk.start, chunk.stop) for chunk in chunks)
        return tables.iter_results(lambda table, row_slice: function(table[row_slice]), row_slices)

    def collect_rows(self) -> pl.DataFrame:
        """Return all rows in this process."""
        return pl.concat(self.map_chunks(lambda chunk: chunk))

    def to_lazy_frame(self) -> pl.LazyFrame:
        """Return all rows. From a cluster they arrive as Parquet, and are decoded when scanned."""
        if self.partitions.executor.is_local:
            return self.collect_rows().lazy()
        return pl.scan_parquet(list(self.map_chunks(lambda chunk: encode_parquet(chunk.lazy()))))

    def compute_digest(self) -> str:
        """Return a hash of the rows that depends on neither their order nor their partitions.

        It is not stable across releases of Polars.
        """
        hash_sums = self.partitions.map_and_collect(_sum_row_hashes)
        return str(sum(hash_sums) % 2**64)


def encode_parquet(table: pl.LazyFrame, statistics: bool = True) -> bytes:
    """Return `table` as a Parquet file, which has column statistics if `statistics` is set."""
    buffer = io.BytesIO()
    table.sink_parquet(buffer, statistics=statistics)
    return buffer.getvalue()


def _sum_row_hashes(table: pl.DataFrame) -> int:
    return int(table.hash_rows().to_numpy().sum())
