"""What the core may do with the rows of the sales, wherever those are held."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import polars as pl


class RowPartitions(Protocol):
    """A table in one or more partitions, which may be held by other processes.

    A `function` must only compute its result, since it may run elsewhere and more than once.
    """

    def map(self, function: Callable[..., pl.DataFrame], /, *args: Any) -> RowPartitions:
        """Return the table whose partitions are `function(partition, *args)`."""

    def map_and_collect[T](self, function: Callable[..., T], /, *args: Any) -> list[T]:
        """Return `function(partition, *args)` for each partition, in order."""

    def select_partitions(self, indices: Iterable[int], /) -> RowPartitions:
        """Return the table that consists of the partitions at `indices`."""

    def collect_values(self) -> list[pl.DataFrame]:
        """Return every partition."""


@dataclass(frozen=True)
class InMemoryRows:
    """The `RowPartitions` of frames that this process holds."""

    frames: list[pl.DataFrame]

    def map(self, function: Callable[..., pl.DataFrame], /, *args: Any) -> InMemoryRows:
        """Return the table whose partitions are `function(frame, *args)` for each of `frames`."""
        return InMemoryRows(self.map_and_collect(function, *args))

    def map_and_collect[T](self, function: Callable[..., T], /, *args: Any) -> list[T]:
        """Return `function(frame, *args)` for each of `frames`, in order."""
        return [function(frame, *args) for frame in self.frames]

    def select_partitions(self, indices: Iterable[int], /) -> InMemoryRows:
        """Return the table that consists of the frames at `indices`."""
        return InMemoryRows([self.frames[index] for index in indices])

    def collect_values(self) -> list[pl.DataFrame]:
        """Return `frames`, without copying them."""
        return self.frames
