"""Time function calls and Python subprocesses, for the benchmarks.

On Linux a child process inherits its parent's peak memory. This module therefore imports no
numerical library, and data is generated in a separate process.
"""

import compileall
import multiprocessing
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import shelfcast

# `ru_maxrss` is in bytes on macOS, and in KiB on Linux.
MAXRSS_UNITS_PER_GIB = 2 ** (30 if sys.platform == "darwin" else 20)


class ProcessUsage(NamedTuple):
    """The time and memory that one process used."""

    wall_seconds: float
    cpu_seconds: float
    peak_memory_gib: float


def measure_seconds(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    """Call `function`, and return the wall time of the call."""
    start_time = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start_time


def measure_python_process(
    arguments: list[str], working_directory: Path, numba_cache_directory: Path | None = None
) -> ProcessUsage:
    """Run Python with `arguments`, and return its resource usage. Exit if it fails."""
    environment = dict(os.environ)
    if numba_cache_directory is not None:
        environment["NUMBA_CACHE_DIR"] = str(numba_cache_directory)
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=working_directory, env=environment, stdin=subprocess.PIPE
    )
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(secrets.token_hex().encode())  # `shelfcast user` reads a password.
    _, wait_status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start_time
    if wait_status:
        raise SystemExit(f"The process failed: {arguments}")
    return ProcessUsage(
        wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / MAXRSS_UNITS_PER_GIB
    )


def run_in_subprocess(function: Callable[..., None], *arguments: object) -> None:
    """Call `function` in a new process, so that this one's peak memory stays low."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"{function.__name__} failed.")


def compile_package_bytecode() -> None:
    """Compile shelfcast as an install does. Under PYTHONDONTWRITEBYTECODE, each run would."""
    compileall.compile_dir(Path(shelfcast.__file__).parent, quiet=1)
