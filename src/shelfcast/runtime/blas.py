"""Run BLAS on one thread, so that results do not depend on the number of cores.

A multithreaded BLAS rounds its sums differently for each thread count, which changes a fitted
model as another seed would, and it gains nothing on matrices of shelfcast's size.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import numpy  # noqa: F401 (only a library that is already loaded can be limited)
lazy from threadpoolctl import threadpool_limits

# Importing threadpoolctl sets this variable, which the caller's child processes would inherit.
OPENMP_DUPLICATE_VARIABLE = "KMP_DUPLICATE_LIB_OK"


class _SharedLimit:
    """The limit applies to the whole process, so the last of concurrent callers lifts it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._holder_count = 0
        self._exit_stack = ExitStack()

    def acquire_limit(self) -> None:
        with self._lock:
            if self._holder_count == 0:
                was_variable_set = OPENMP_DUPLICATE_VARIABLE in os.environ
                self._exit_stack.enter_context(threadpool_limits(limits=1, user_api="blas"))
                if not was_variable_set:
                    os.environ.pop(OPENMP_DUPLICATE_VARIABLE, None)
            self._holder_count += 1

    def release_limit(self) -> None:
        with self._lock:
            self._holder_count -= 1
            if self._holder_count == 0:
                self._exit_stack.close()


_SHARED_LIMIT = _SharedLimit()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within a `with` block or a decorated function, then restore it."""
    _SHARED_LIMIT.acquire_limit()
    try:
        yield
    finally:
        _SHARED_LIMIT.release_limit()
