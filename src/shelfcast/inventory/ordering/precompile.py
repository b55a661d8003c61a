"""Compile the ordering kernels in a child process, while the parent reads the sales and fits."""

import atexit
import subprocess
import sys
from contextlib import suppress

import numpy as np

from shelfcast.distributions.tabulated_distribution import TabulatedDistribution
from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.perishable_newsvendor import (
    ORDER_LINE_DTYPE,
    optimize_order_lines,
)
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.runtime.jit import is_kernel_cached


def start_background_compilation() -> None:
    """Start a process that fills the kernel cache, unless the cache is already filled.

    If that process fails or finishes late, this one compiles the kernels when it needs them.
    """
    if is_kernel_cached(optimize_order_lines):
        return
    script = (
        f"import sys; sys.path[:] = {sys.path!r}; "
        f"from {__name__} import compile_order_kernels; compile_order_kernels()"
    )
    with suppress(OSError):
        process = subprocess.Popen(
            [sys.executable, "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(process.wait)
        atexit.register(process.kill)  # Exit handlers run in reverse order.


def compile_order_kernels() -> None:
    """Solve a minimal problem through the kernels' real callers, so that the signatures match."""
    inventory = InventoryState(1)
    inventory.add_batches(inventory.get_batches())
    quantiles = np.ones((1, 1, 2), np.float32)
    inventory.simulate_day(0, quantiles[0, :, 0])
    demand = TabulatedDistribution.from_quantiles(
        np.array([0.1, 0.9]), quantiles, np.ones((1, 1), bool)
    )
    sample_paths = SamplePaths(0, demand, np.zeros(1, int), 7)
    sample_paths.optimize_orders(np.zeros(1, ORDER_LINE_DTYPE), inventory, 0)
