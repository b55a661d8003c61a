"""The machine: its CPUs, its memory allocator, and the system libraries that native code needs."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shelfcast.errors import InputError

# Iterations for which an idle GNU OpenMP thread spins before it sleeps.
OPENMP_SPIN_COUNT = 2000


class SystemLibrary(NamedTuple):
    """A library that the operating system provides, rather than a Python package."""

    name: str
    loader_error_pattern: str  # Matches the dynamic loader's message if the library is missing.
    install_hint: str


SYSTEM_LIBRARIES = (
    SystemLibrary(
        name="OpenMP (libgomp)",
        loader_error_pattern=r"libgomp\.so",
        install_hint="Install it: `sudo apt install libgomp1` on Debian and Ubuntu, or "
        "`sudo dnf install libgomp` on Fedora and Red Hat.",
    ),
    SystemLibrary(
        name="OpenMP (libomp)",
        loader_error_pattern=r"libomp\.dylib",
        install_hint="Install it with Homebrew: `brew install libomp`.",
    ),
    SystemLibrary(
        name="Microsoft's Visual C++ runtime",
        loader_error_pattern=r"\.dll\b|DLL load failed",
        install_hint="Install it: `winget install Microsoft.VCRedist.2015+.x64`, or from "
        "https://aka.ms/vc14/vc_redist.x64.exe.",
    ),
)


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, which a container can restrict."""
    return os.process_cpu_count() or 1


def load_glibc() -> ctypes.CDLL | None:
    """Return the C library if it is glibc, and otherwise None."""
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    """Return glibc's free heap memory to the operating system.

    glibc retains the memory of freed small arrays, which neither large arrays nor Polars can reuse.
    """
    if glibc := load_glibc():
        glibc.malloc_trim(0)


@contextmanager
def wrap_native_import() -> Iterator[None]:
    """Wrap the loading of LightGBM, PyTorch or Numba.

    Limit OpenMP's spinning, and raise `InputError` if one of `SYSTEM_LIBRARIES` is missing.
    """
    try:
        with _limit_openmp_spinning():
            yield
    except (OSError, ImportError) as error:
        for library in SYSTEM_LIBRARIES:
            if re.search(library.loader_error_pattern, str(error)):
                raise InputError(
                    "missing_dependency",
                    f"This machine lacks {library.name}.",
                    hint=library.install_hint,
                ) from error
        raise


@contextmanager
def _limit_openmp_spinning() -> Iterator[None]:
    """Set `GOMP_SPINCOUNT` temporarily, unless the user has configured how OpenMP waits.

    By default, GNU OpenMP's threads spin for a long time at a barrier. That makes LightGBM many
    times slower if another program occupies a core. OpenMP reads the variable once, when loaded.
    """
    if {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys():
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = str(OPENMP_SPIN_COUNT)
    try:
        yield
    finally:
        os.environ.pop("GOMP_SPINCOUNT", None)
