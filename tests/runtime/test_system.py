"""Missing system libraries, simulated for each platform, and the CPU count."""

import os
import subprocess
import sys
from importlib import import_module

import pytest

from shelfcast import InputError
from shelfcast.execution.executor import Executor
from shelfcast.runtime.system import wrap_native_import


@pytest.mark.parametrize(
    ("loader_error", "expected_hint"),
    [
        (OSError("libgomp.so.1: cannot open shared object file"), "apt install libgomp1"),
        (OSError("dlopen(...): Library not loaded: @rpath/libomp.dylib"), "brew install libomp"),
        (FileNotFoundError("Could not find module 'lib_lightgbm.dll' (or one of"), "VCRedist"),
        (ImportError("DLL load failed while importing _typeconv"), "VCRedist"),
    ],
)
def test_wrap_native_import_names_the_missing_library(loader_error, expected_hint):
    with pytest.raises(InputError) as raised, wrap_native_import():
        raise loader_error
    assert raised.value.code == "missing_dependency"
    assert expected_hint in raised.value.hint


def test_wrap_native_import_restores_the_environment_after_another_error(monkeypatch):
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    expected_environment = dict(os.environ)
    with pytest.raises(ModuleNotFoundError), wrap_native_import():
        assert "GOMP_SPINCOUNT" in os.environ
        import_module("no_such_library")
    assert os.environ == expected_environment


def test_demo_without_openmp_prints_one_line_and_writes_nothing(tmp_path):
    script = """
import ctypes, shelfcast.cli
def raise_loader_error(path):
    raise OSError(f"dlopen({path}): Library not loaded: @rpath/libomp.dylib")
ctypes.cdll.LoadLibrary = raise_loader_error
raise SystemExit(shelfcast.cli.main())"""
    arguments = [sys.executable, "-c", script, "demo"]
    process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "brew install libomp" in process.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires Linux")
def test_executor_thread_count_follows_cpu_affinity(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    allowed_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed_cpus)})
    try:
        assert Executor().threads == 1
    finally:
        os.sched_setaffinity(0, allowed_cpus)
