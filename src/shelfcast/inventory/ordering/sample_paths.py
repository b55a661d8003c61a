"""The sample paths of one forecast, and the threads that run order kernels over them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.perishable_newsvendor import (
    ORDER_DECISION_DTYPE,
    DemandPaths,
    optimize_order_lines,
)
from shelfcast.inventory.supply_shortfall import sample_shortfall_paths
from shelfcast.runtime.system import get_cpu_count

# Further chunks of paths are generated again on each use, which bounds the memory.
MAX_CACHED_PATH_CHUNKS = 8
# Fewer lines than this do not repay the start of a thread.
MIN_LINES_PER_THREAD = 2000
# Each thread gets several tasks, which balances their load.
TASKS_PER_THREAD = 4


@dataclass
class SamplePaths:
    """A forecast from `planning_period` on, whose sample paths are generated when needed."""

    planning_period: int
    demand: DemandDistribution
    demand_row_index: Ints  # [series]: the row in `demand`, or -1.
    cycle_length: int
    thread_count: int | None = None  # None uses all CPUs.
    shortfall: np.ndarray | None = None  # [row], of `SHORTFALL_DTYPE`.
    path_cache: dict[int, Floats] = field(default_factory=dict)  # By the first row of the chunk.
    scaled_copy_cache: dict[bytes, Self] = field(default_factory=dict)  # By the row factors.

    def scale_demand(self, factors: Floats) -> Self:
        """Return a copy whose demand is multiplied by `factors` [series].

        Copies with equal factors share their cached paths.
        """
        row_factors = np.ones((len(self.demand.conditional_mean), 1), np.float32)
        has_row = self.demand_row_index >= 0
        row_factors[self.demand_row_index[has_row], 0] = factors[has_row]
        cache_key = row_factors.tobytes()
        if cache_key not in self.scaled_copy_cache:
            self.scaled_copy_cache[cache_key] = type(self)(
                self.planning_period,
                self.demand.scale_demand(row_factors),
                self.demand_row_index,
                self.cycle_length,
                self.thread_count,
                self.shortfall,
            )
        return replace(
            self.scaled_copy_cache[cache_key],
            planning_period=self.planning_period,
            demand_row_index=self.demand_row_index,
        )

    def _iter_path_chunks(self) -> Iterator[tuple[int, Floats]]:
        """Yield the first row of each chunk of `demand`, and its paths [row, day, scenario]."""
        for chunk in self.demand.get_row_chunks():
            paths = self.path_cache.get(chunk.start)
            if paths is None:
                paths = self.demand.select_rows(chunk).generate_lattice_paths()
                if self.shortfall is not None and self.shortfall[chunk].view("f4").any():
                    paths[:, 0] = (
                        paths[:, 0] + sample_shortfall_paths(self.shortfall[chunk])
                    ).clip(0)
                if len(self.path_cache) < MAX_CACHED_PATH_CHUNKS:
                    self.path_cache[chunk.start] = paths
            yield chunk.start, paths

    def sum_expected_demand(self, series_indices: Ints, first_day: Ints, last_day: Ints) -> Floats:
        """Return the mean demand of each of `series_indices` from `first_day` to `last_day`.

        The days are inclusive, counted from the planning period, and clipped to the forecast.
        """
        cumulative_demand = np.pad(self.demand.mean.cumsum(1, dtype=float), ((0, 0), (1, 0)))
        rows, horizon = self.demand_row_index[series_indices], cumulative_demand.shape[1] - 1
        start = first_day.clip(0, horizon)
        stop = (last_day + 1).clip(first_day, None).clip(0, horizon)
        return cumulative_demand[rows, stop] - cumulative_demand[rows, start]

    def compute_max_on_sale_probability(
        self, series_indices: Ints, first_day: Ints, last_day: Ints
    ) -> Floats:
        """Return the highest on-sale probability of each of `series_indices` in a range of days.

        `first_day` and `last_day` are as in `sum_expected_demand`.
        """
        probability = self.demand.on_sale_probability
        rows, last_column = self.demand_row_index[series_indices], probability.shape[1] - 1
        max_probability = np.zeros(len(series_indices), np.float32)
        for step in range((last_day - first_day).max() + 1):
            days = np.minimum(first_day + step, last_day).clip(max=last_column)
            np.maximum(max_probability, probability[rows, days], out=max_probability)
        return max_probability

    def optimize_orders(
        self, lines: np.ndarray, inventory: InventoryState, lifo_fraction: float
    ) -> np.ndarray:
        """Return the decisions of `optimize_order_lines` for `lines`, without markdowns."""

        def fill_decisions(paths: DemandPaths, lines: np.ndarray, decisions: np.ndarray) -> None:
            optimize_order_lines(
                lines, inventory.kernel_arrays, paths, float(lifo_fraction), decisions
            )

        return self.run_kernel(fill_decisions, lines, ORDER_DECISION_DTYPE)

    def run_kernel(
        self,
        kernel: Callable[..., None],
        lines: np.ndarray,
        dtype: np.dtype,
        *line_arrays: np.ndarray,
        cost_per_line: int = 1,
    ) -> np.ndarray:
        """Return the results [line] of `dtype` that `kernel` fills for `lines`.

        `kernel(paths, lines, results, *line_arrays)` is called on matching subsets of the arrays,
        with `path_row` set in the lines. `cost_per_line` is its run time relative to
        `optimize_order_lines`, and determines the number of threads.
        """
        results = np.zeros(len(lines), dtype)
        if not len(lines):
            return results
        demand_rows = self.demand_row_index[lines["series_index"]]
        for first_row, values in self._iter_path_chunks():
            is_in_chunk = (demand_rows >= first_row) & (demand_rows < first_row + len(values))
            selection = slice(None) if is_in_chunk.all() else is_in_chunk
            chunk_lines, chunk_results = lines[selection], results[selection]
            chunk_lines["path_row"] = demand_rows[selection] - first_row
            arrays = [chunk_lines, chunk_results, *(array[selection] for array in line_arrays)]
            paths = DemandPaths(values, self.planning_period, self.cycle_length)
            self._run_in_threads(partial(kernel, paths), arrays, cost_per_line)
            results[selection] = chunk_results
        return results

    def _run_in_threads(
        self, kernel: Callable[..., None], arrays: list[np.ndarray], cost_per_line: int
    ) -> None:
        """Call `kernel` on matching slices of `arrays`, concurrently if there is enough work."""
        line_count = len(arrays[0])
        useful_thread_count = cost_per_line * line_count // MIN_LINES_PER_THREAD
        thread_count = min(self.thread_count or get_cpu_count(), useful_thread_count)
        if thread_count < 2:
            kernel(*arrays)
            return
        task_size = -(-line_count // (TASKS_PER_THREAD * thread_count))

        def run_task(start: int) -> None:
            kernel(*(array[start : start + task_size] for array in arrays))

        with ThreadPoolExecutor(thread_count) as executor:
            list(executor.map(run_task, range(0, line_count, task_size)))
