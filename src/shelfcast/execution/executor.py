"""The local executor, and the collection with one value for each partition that it works on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from typing import Any

from shelfcast.runtime.system import get_cpu_count


class Executor:
    """Runs functions on `threads` local threads, by default one for each CPU.

    An executor refers to each value by a handle. Here the handle is the value itself, and in
    `DaskExecutor` it is a future.
    """

    is_local = True

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or get_cpu_count()
        self.max_concurrency = self.threads

    def scatter[T](self, values: Iterable[T], /) -> PartitionedCollection[T]:
        """Return a collection with one partition for each of `values`."""
        return PartitionedCollection(self, list(values))

    def submit_calls(
        self, function: Callable[..., Any], calls: Sequence[Sequence[Any]], /
    ) -> list[Any]:
        """Call `function` with each sequence of handles in `calls`, and return result handles."""
        return list(self.iter_results(function, calls))

    def iter_results(
        self, function: Callable[..., Any], calls: Sequence[Sequence[Any]], /
    ) -> Iterator[Any]:
        """Call `function` with each sequence of handles in `calls`, and yield results in order."""
        if min(self.max_concurrency, len(calls)) < 2:
            yield from (function(*arguments) for arguments in calls)
            return
        with ThreadPoolExecutor(self.max_concurrency) as pool:
            yield from pool.map(lambda arguments: function(*arguments), calls)

    def close(self) -> None:
        """Release the executor's resources. The local executor holds none."""


@dataclass(frozen=True)
class PartitionedCollection[T]:
    """One value for each partition, stored where `executor` runs its tasks.

    A mapped function may run more than once and in another process, so it must have no side
    effects. It receives the partition's value and then the further arguments. An argument that is
    itself a `PartitionedCollection` is replaced by its value for the same partition.

    >>> numbers = Executor().scatter([1, 2, 3])
    >>> numbers.map(pow, 2).map_and_collect(lambda square, number: square - number, numbers)
    [0, 2, 6]
    """

    executor: Executor
    handles: list[Any]

    def __len__(self) -> int:
        return len(self.handles)

    @property
    def threads_per_task(self) -> int:
        """The number of threads that each of the concurrent tasks may use."""
        concurrent_task_count = min(len(self), self.executor.max_concurrency)
        return max(self.executor.threads // concurrent_task_count, 1)

    def scatter[U](self, values: Iterable[U]) -> PartitionedCollection[U]:
        """Return the local `values`, one for each partition, as a collection on this executor."""
        return self.executor.scatter(values)

    def limit_concurrency(self, max_task_count: int) -> PartitionedCollection[T]:
        """Return this collection, limited to `max_task_count` concurrent local tasks.

        Collections that are derived from the result inherit the limit. A cluster ignores it.
        """
        executor = copy(self.executor)
        executor.max_concurrency = max(min(executor.max_concurrency, max_task_count), 1)
        return PartitionedCollection(executor, self.handles)

    def map[U](self, function: Callable[..., U], *args: Any) -> PartitionedCollection[U]:
        """Return the collection of `function(value, *args)`, whose values stay on the executor."""
        task, calls = _bind_shared_arguments(function, (self, *args))
        return PartitionedCollection(self.executor, self.executor.submit_calls(task, calls))

    def iter_results[U](self, function: Callable[..., U], *args: Any) -> Iterator[U]:
        """Yield `function(value, *args)` for each partition, for results too large to list."""
        task, calls = _bind_shared_arguments(function, (self, *args))
        return self.executor.iter_results(task, calls)

    def map_and_collect[U](self, function: Callable[..., U], *args: Any) -> list[U]:
        """Return `function(value, *args)` for each partition, in this process."""
        return list(self.iter_results(function, *args))

    def collect_values(self) -> list[T]:
        """Return the value of each partition, in this process."""
        return self.map_and_collect(lambda value: value)

    def select_partitions(self, partitions: Iterable[int]) -> PartitionedCollection[T]:
        """Return the values at the indices `partitions`, which may repeat."""
        return PartitionedCollection(self.executor, [self.handles[index] for index in partitions])

    def combine_partitions[U](
        self, groups: Iterable[Iterable[int]], combine: Callable[..., U]
    ) -> PartitionedCollection[U]:
        """Return a collection with `combine(*values)` for each group of partitions in `groups`."""
        calls = [self.select_partitions(group).handles for group in groups]
        return PartitionedCollection(self.executor, self.executor.submit_calls(combine, calls))


def _bind_shared_arguments[U](
    function: Callable[..., U], args: Sequence[Any]
) -> tuple[Callable[..., U], list[tuple[Any, ...]]]:
    """Return `function` with its unpartitioned `args` bound, and each partition's handles.

    A cluster then serializes the bound arguments once, instead of once for each partition.
    """
    partitioned_positions = [
        position
        for position, argument in enumerate(args)
        if isinstance(argument, PartitionedCollection)
    ]
    shared_arguments = {
        position: argument
        for position, argument in enumerate(args)
        if position not in partitioned_positions
    }

    def call_function(*partition_values: Any) -> U:
        partition_arguments = dict(zip(partitioned_positions, partition_values, strict=True))
        arguments = shared_arguments | partition_arguments
        return function(*(arguments[position] for position in sorted(arguments)))

    handle_lists = (args[position].handles for position in partitioned_positions)
    return call_function, list(zip(*handle_lists, strict=True))
