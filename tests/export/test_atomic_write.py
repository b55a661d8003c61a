"""Output files are replaced all or none, despite a full disk, a crash or a file lock."""

import errno
import os
import signal
import stat
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest
from support.command_inputs import read_directory_contents
from support.file_formats import write_input_file
from support.python_scripts import run_python_script

from shelfcast import InputError
from shelfcast.export import atomic_write

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")

# More failed attempts than a write ever makes.
PERMANENT_LOCK_ATTEMPTS = 99
WRITER_SCRIPT_TEMPLATE = """
import os, resource, signal, sys
from pathlib import Path
from shelfcast.config import load_settings
from shelfcast.export.output_files import write_files
from shelfcast.export.run_record import RunManifest

sys.dont_write_bytecode = True
directory = Path(sys.argv[1])
settings = load_settings("demo", {{"out": directory}})
files = {{directory / "small": b"new", directory / "large": bytes(10_000)}}
{fault_statement}
write_files(files, settings, RunManifest())
"""


def run_failing_writer(directory, fault_statement, expected_exit_code):
    """Write the files `small` and `large` in a subprocess that first runs `fault_statement`."""
    script = WRITER_SCRIPT_TEMPLATE.format(fault_statement=fault_statement)
    return run_python_script(script, directory, expected_exit_code=expected_exit_code)


@pytest.fixture
def existing_paths(tmp_path):
    """Earlier versions of the two files of `run_failing_writer`."""
    return [write_input_file(tmp_path / name, "old") for name in ("small", "large")]


@pytest.fixture
def killed_writer(tmp_path, existing_paths):
    """A writer that was killed while it flushed its first temporary file."""
    fault_statement = "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)"
    return run_failing_writer(tmp_path, fault_statement, -signal.SIGKILL)


@pytest.fixture
def locked_attempts(monkeypatch):
    """The number of attempts to replace a file that will fail, by file name.

    This imitates a virus scanner on Windows. A write retries three times, without delay.
    """
    remaining_failures = Counter()

    def replace_unless_locked(source_path, target_path):
        if remaining_failures[target_path.name]:
            remaining_failures[target_path.name] -= 1
            raise PermissionError(errno.EACCES, "Access is denied", str(source_path))
        os.replace(source_path, target_path)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr(atomic_write, "REPLACE_RETRY_DELAYS_SECONDS", (0, 0, 0))
    return remaining_failures


@pytest.fixture(params=[True, False], ids=["hard links", "no hard links"])
def plan_files(request, tmp_path, monkeypatch):
    """New content for two existing files and a new one, on both kinds of file system."""
    supports_hard_links = request.param
    if not supports_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", Mock(side_effect=OSError(errno.EPERM, "FAT")))
    for name in ("orders.csv", "plan.xlsx"):
        write_input_file(tmp_path / name, "old")
    return {tmp_path / name: b"new" for name in ("orders.csv", "first.csv", "plan.xlsx")}


@requires_posix
@pytest.mark.usefixtures("existing_paths")
def test_write_on_full_disk_changes_no_file(tmp_path):
    original_contents = read_directory_contents(tmp_path)
    fault_statement = "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    process = run_failing_writer(tmp_path, fault_statement, expected_exit_code=1)
    assert "InputError" in process.stderr
    assert "large cannot be written" in process.stderr
    assert read_directory_contents(tmp_path) == original_contents


@requires_posix
@pytest.mark.usefixtures("killed_writer")
def test_killed_write_changes_no_file(existing_paths):
    assert [path.read_text() for path in existing_paths] == ["old", "old"]


@requires_posix
@pytest.mark.usefixtures("killed_writer")
def test_write_removes_stale_temp_file(tmp_path, existing_paths, write_outputs):
    (temp_path,) = tmp_path.glob(".*.part")
    os.utime(temp_path, (0, 0))
    write_outputs({existing_paths[0]: b"new"})
    assert sorted(tmp_path.iterdir()) == sorted(existing_paths)


@requires_posix
def test_write_preserves_symlink_and_permissions(tmp_path, write_outputs):
    target_path = write_input_file(tmp_path / "target", "old")
    target_path.chmod(0o600)
    link_path = tmp_path / "link"
    link_path.symlink_to(target_path)
    write_outputs({link_path: b"new"})
    assert target_path.read_text() == "new"
    assert stat.S_IMODE(target_path.stat().st_mode) == 0o600
    assert link_path.is_symlink()


def test_write_rolls_back_if_file_stays_locked(
    tmp_path, plan_files, locked_attempts, write_outputs
):
    original_contents = read_directory_contents(tmp_path)
    locked_attempts["plan.xlsx"] = PERMANENT_LOCK_ATTEMPTS
    with pytest.raises(InputError) as raised:
        write_outputs(plan_files)
    assert raised.value.code == "write_failed"
    assert raised.value.message.endswith(f"{os.sep}plan.xlsx cannot be written: Access is denied.")
    assert "Close the file" in raised.value.hint
    assert read_directory_contents(tmp_path) == original_contents


def test_write_retries_until_lock_is_released(tmp_path, plan_files, locked_attempts, write_outputs):
    locked_attempts["plan.xlsx"] = 3
    write_outputs(plan_files)
    assert read_directory_contents(tmp_path) == {Path(path.name): b"new" for path in plan_files}


def test_failed_rollback_names_replaced_files(
    tmp_path, monkeypatch, locked_attempts, write_outputs
):
    def lock_replaced_file(delay_seconds):
        locked_attempts["a.csv"] = PERMANENT_LOCK_ATTEMPTS

    files = {write_input_file(tmp_path / name, "old"): b"new" for name in ("a.csv", "b.csv")}
    locked_attempts["b.csv"] = PERMANENT_LOCK_ATTEMPTS
    monkeypatch.setattr(atomic_write.time, "sleep", lock_replaced_file)
    with pytest.raises(InputError, match=r"Only these are of this run: a\.csv\.") as raised:
        write_outputs(files)
    assert raised.value.code == "write_failed"
