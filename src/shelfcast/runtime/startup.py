"""Process-wide settings, which only the command line and its worker processes apply."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from shelfcast.config import Settings
from shelfcast.config.declaration import MODEL_COMMANDS
from shelfcast.runtime.system import get_cpu_count, load_glibc, wrap_native_import

# These modules import NumPy, which must not be loaded before `limit_threads` has run.
lazy from shelfcast.runtime.jit import initialize_numba
lazy from shelfcast.runtime.lightgbm_library import load_library

FITTING_COMMANDS = ("demo", *MODEL_COMMANDS)
ORDERING_COMMANDS = ("demo", "plan", "order", "replay", "schedule")
# The CPUs count as contended above this ratio of run-queue time to running time.
MAX_UNCONTENDED_WAIT_RATIO = 0.4
M_ARENA_MAX = -8  # The `mallopt` parameter, from glibc's malloc.h.


def configure_process(command: str, settings: Settings, module_name: str) -> None:
    """Prepare this process for `command`, and import `module_name`, which implements it."""
    fits_model = command in FITTING_COMMANDS and not (settings.model_file or settings.forecast)
    fits_trees = fits_model and settings.model == "lightgbm"
    limit_threads(settings.threads, fits_trees)
    use_single_malloc_arena()
    with _exclude_new_objects_from_gc(), wrap_native_import():
        if fits_trees:
            load_library()
        import_module(module_name)
        if command in ORDERING_COMMANDS:
            start_background_compilation(settings.threads)
            _import_scipy_blas()
            initialize_numba()


def limit_threads(threads: int | None, fits_trees: bool) -> None:
    """Limit the thread pools of BLAS, Polars and OpenMP, which are sized when first imported.

    `threads` is None for no limit. `fits_trees` is whether the process will train LightGBM.
    """
    # More BLAS threads would change the rounding of sums, and are no faster on small matrices.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if threads:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
        os.environ["OMP_NUM_THREADS"] = str(threads)
    elif fits_trees and is_cpu_contended():
        # LightGBM's threads synchronize thousands of times a second, and would all wait for one
        # that has no CPU. Unlike PyTorch's results, LightGBM's do not depend on the thread count.
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def is_cpu_contended(schedstat_path: str = "/proc/thread-self/schedstat") -> bool:
    """Return whether this thread has had to wait for a CPU. Only Linux reports that."""
    try:
        running_time, waiting_time = map(int, Path(schedstat_path).read_text().split()[:2])
    except OSError, ValueError:
        return False
    return waiting_time > MAX_UNCONTENDED_WAIT_RATIO * running_time


def start_background_compilation(threads: int | None) -> None:
    """Shorten the first run after an installation, if `threads` allows it and a CPU is idle."""
    if (threads or get_cpu_count()) > 1 and not is_cpu_contended():
        import_module("shelfcast.inventory.ordering.precompile").start_background_compilation()


def use_single_malloc_arena() -> None:
    """Make all threads share one glibc heap, so that they reuse the memory that the fit freed."""
    if glibc := load_glibc():
        glibc.mallopt(M_ARENA_MAX, 1)


@contextmanager
def _exclude_new_objects_from_gc() -> Iterator[None]:
    """Exempt the objects of imported modules from garbage collection, now and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_scipy_blas() -> None:
    """Import SciPy's BLAS wrappers, with SciPy's own imports made lazy (PEP 810).

    Numba imports them as it initializes, only to learn whether BLAS exists. An eager import also
    loads much of SciPy and every submodule of NumPy, and takes about a tenth of a small plan's run.
    """
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: str(importer).partition(".")[0] == "scipy")
    sys.set_lazy_imports("all")
    try:
        with suppress(Exception):  # Numba then repeats the import eagerly.
            import_module("scipy.linalg.cython_blas")
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)
