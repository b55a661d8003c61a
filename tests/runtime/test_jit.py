"""Compiled code is reused while its source is unchanged, and a cache fault never fails a call."""

import errno
import os
import pickle
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import NamedTuple

import numba
import pytest
from numba.core import event

from shelfcast.runtime import jit, kernel_cache

KERNEL_SOURCE = """
from shelfcast.runtime.jit import compile_kernel
from sample_package.constants import (
    INCREMENT,
)
@compile_kernel
def add_increment(number):
    return number + INCREMENT
"""
CONSTANTS_SOURCE = "from sample_package import defaults\nINCREMENT = defaults.INCREMENT\n"


class KernelRun(NamedTuple):
    """The result of a kernel call, and whether Numba compiled anything for it."""

    result: int
    was_compiled: bool


COMPILED = KernelRun(11, was_compiled=True)
LOADED = KernelRun(11, was_compiled=False)


@pytest.fixture
def package_directory(tmp_path, monkeypatch):
    """Yield the directory of an importable sample package, with an isolated kernel cache."""
    directory = tmp_path / "sample_package"
    directory.mkdir()
    (directory / "kernels.py").write_text(KERNEL_SOURCE)
    (directory / "constants.py").write_text(CONSTANTS_SOURCE)
    (directory / "defaults.py").write_text("INCREMENT = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(kernel_cache, "get_user_cache_directory", lambda: tmp_path / "user_cache")
    yield directory
    remove_sample_modules()


def remove_sample_modules():
    """Remove the sample package from `sys.modules`, so that it is imported again."""
    for name in [name for name in sys.modules if name.startswith("sample_package")]:
        del sys.modules[name]


def import_kernel():
    """Import the sample kernel as a new process would."""
    remove_sample_modules()
    kernel_cache.compute_source_hash.cache_clear()
    kernel_cache._scan_module.cache_clear()
    kernel_cache._find_module_files.cache_clear()
    invalidate_caches()
    return import_module("sample_package.kernels").add_increment


def run_kernel():
    """Return the `KernelRun` of one call, asserting that it leaves `os.environ` unchanged."""
    environment = dict(os.environ)
    with event.install_recorder("numba:compile") as recorder:
        result = import_kernel()(10)
    assert os.environ == environment
    return KernelRun(result, was_compiled=bool(recorder.buffer))


def test_kernel_is_loaded_after_an_unrelated_module_changes(package_directory):
    assert [run_kernel(), run_kernel()] == [COMPILED, LOADED]
    (package_directory / "unrelated.py").write_text("INCREMENT = 5\n")
    assert run_kernel() == LOADED


def test_kernel_is_replaced_after_a_transitive_import_changes(package_directory):
    run_kernel()
    (package_directory / "defaults.py").write_text("INCREMENT = 2\n")
    assert [run_kernel(), run_kernel()] == [(12, True), (12, False)]
    assert len(list(package_directory.rglob("*.nbc"))) == 1


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_cache_file_is_replaced(pattern, kept_fraction, package_directory):
    run_kernel()
    (path,) = package_directory.rglob(pattern)
    os.truncate(path, int(path.stat().st_size * kept_fraction))
    assert [run_kernel(), run_kernel()] == [COMPILED, LOADED]


def test_corrupt_machine_code_is_replaced(package_directory):
    run_kernel()
    (path,) = package_directory.rglob("*.nbc")
    with path.open("r+b") as file:
        file.seek(200)
        file.write(b"\xff" * 200)
    assert [run_kernel(), run_kernel()] == [COMPILED, LOADED]


def test_read_only_installation_uses_the_user_cache(package_directory):
    (package_directory / "__pycache__").touch()  # Unlike permissions, a file also stops root.
    assert [run_kernel(), run_kernel()] == [COMPILED, LOADED]


def test_kernel_runs_without_a_writable_cache(package_directory, tmp_path):
    (package_directory / "__pycache__").touch()
    (tmp_path / "user_cache").touch()
    assert [run_kernel(), run_kernel()] == [COMPILED, COMPILED]


def test_directory_with_a_denying_acl_is_tried_once(package_directory, monkeypatch):
    """Under Program Files, `os.access` reports such a directory as writable."""
    attempted_directories = []

    def raise_access_denied(path, content):
        attempted_directories.append(path.parent)
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "write_bytes", raise_access_denied)
    assert run_kernel() == COMPILED
    assert len(attempted_directories) == len(set(attempted_directories)) == 2


def test_kernel_runs_if_the_cache_cannot_be_saved(package_directory, monkeypatch):
    def raise_disk_full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert run_kernel() == COMPILED


def test_kernel_is_cached_in_numba_cache_dir(package_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "configured"))
    run_kernel()
    (path,) = tmp_path.rglob("*.nbc")
    assert path.is_relative_to(tmp_path / "configured")


def test_kernel_leaves_numba_cache_setting_unchanged(package_directory):
    numba.config.reload_config()
    expected = numba.config.CACHE_DIR
    run_kernel()
    assert expected == numba.config.CACHE_DIR


def test_concurrent_processes_fill_one_cache(package_directory, tmp_path):
    script = "from sample_package.kernels import add_increment; assert add_increment(10) == 11"
    processes = [subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert run_kernel().result == 11
    assert run_kernel() == LOADED


def test_is_kernel_cached_is_true_after_the_first_call(package_directory):
    assert not jit.is_kernel_cached(import_kernel())
    run_kernel()
    assert jit.is_kernel_cached(import_kernel())


def test_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(jit.initialize_numba)) is jit.initialize_numba
