"""Decorators that compile functions with Numba.

A kernel is called from Python, and its machine code is cached on disk (see `kernel_cache`). A
subroutine is called from kernels and other subroutines, and is compiled into each kernel that
uses it.
"""

import os
import pickle
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path
from threading import Lock
from typing import Any, overload

import numpy as np

from shelfcast.runtime.kernel_cache import KernelCache, list_kernel_caches
from shelfcast.runtime.system import wrap_native_import

with wrap_native_import():
    import numba
    from numba.extending import register_jitable

TOOLCHAIN_VERSIONS = (sys.version, numba.__version__, np.__version__)
# Numba raises these if a cache file cannot be read or written. No kernel raises them.
CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)

_numba_config: Any = numba.config  # Its attributes are created at run time.
_dispatcher_creation_lock = Lock()


@overload
def compile_kernel[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def compile_kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def compile_kernel(function: Any = None, /, **options: Any) -> Any:
    """Return `function` as a `Kernel`, compiled with the `options` of `numba.njit`.

    A kernel releases the GIL. Only Python code can call it.
    """
    if function is None:
        return partial(compile_kernel, **options)
    return Kernel(function, {"nogil": True} | options)


@overload
def compile_subroutine[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def compile_subroutine[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def compile_subroutine(function: Any = None, /, **options: Any) -> Any:
    """Return `function`, registered so that compiled code can call it.

    `options` are those of `numba.njit`. In compiled code, division by zero gives infinity or NaN,
    as in NumPy. A call from Python runs `function` in the interpreter.
    """
    if function is None:
        return partial(compile_subroutine, **options)
    return register_jitable(error_model="numpy", **options)(function)


def is_kernel_cached(kernel: Any) -> bool:
    """Return whether the cache holds machine code for some signature of `kernel`."""
    return any(cache.is_intact() for cache in kernel.candidate_caches)


class Kernel:
    """A function that is compiled, or loaded from the cache, when it is first called.

    An unwritable or damaged cache costs a compilation, and never fails a call.
    """

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.options = options
        # The source is hashed now, because an upgrade may replace it before the first call.
        self.candidate_caches = list_kernel_caches(
            Path(function.__code__.co_filename),
            function.__module__,
            function.__name__,
            toolchain=(TOOLCHAIN_VERSIONS, os.environ.get("NUMBA_BOUNDSCHECK")),
        )
        self._cache: KernelCache | None = None
        self._dispatcher: Any = None
        self._signature_count = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._dispatcher is None:
            self._ensure_dispatcher()
        try:
            result = self._dispatcher(*args, **kwargs)
        except CACHE_ERRORS:
            self._cache = None
            self._dispatcher = numba.njit(**self.options)(self.py_func)
            return self._dispatcher(*args, **kwargs)
        if self._cache and len(self._dispatcher.signatures) != self._signature_count:
            self._signature_count = len(self._dispatcher.signatures)
            if self._dispatcher.stats.cache_misses:
                self._cache.commit_files()
        return result

    def __reduce__(self) -> str:
        """Pickle the kernel by name, as a function is."""
        return self.py_func.__qualname__

    def _ensure_dispatcher(self) -> None:
        with _dispatcher_creation_lock:
            if self._dispatcher is not None:
                return
            if _numba_config.DISABLE_JIT:
                self._dispatcher = self.py_func
                return
            self._cache = next(filter(KernelCache.prepare_directory, self.candidate_caches), None)
            self._dispatcher = _build_dispatcher(self.py_func, self.options, self._cache)


def _build_dispatcher(function: Any, options: dict[str, Any], cache: KernelCache | None) -> Any:
    """Return a Numba dispatcher for `function` that stores its machine code in `cache`."""
    if cache is None:
        return numba.njit(**options)(function)
    # Numba reads this setting only as it decorates, so other functions keep their directory.
    previous_directory = _numba_config.CACHE_DIR
    _numba_config.CACHE_DIR = str(cache.directory)
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no writable directory.
        return numba.njit(**options)(function)
    finally:
        _numba_config.CACHE_DIR = previous_directory


@compile_kernel
def initialize_numba() -> None:
    """Do nothing, as a kernel. Numba imports most of its modules for the first kernel call."""
