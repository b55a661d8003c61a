"""tasks.py, the script that `make` calls: its choice of Python, and its virtual environment."""

import importlib.util
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

REPOSITORY_DIRECTORY = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses shell scripts as stubs")


def write_stub_executable(path, output=""):
    """Write a program that only prints `output`, and return its `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {output}\n")
    path.chmod(0o755)
    return path


def write_stub_venv(tasks, python_version):
    write_stub_executable(tasks.BIN_DIRECTORY / "python", python_version)
    write_stub_executable(tasks.BIN_DIRECTORY / "pip")


def get_commands(tasks):
    """Return each command that `tasks` would have run, as a list of arguments."""
    return [call.args[0] for call in tasks.run_command.call_args_list]


def get_install_targets(tasks):
    return [command[-1] for command in get_commands(tasks) if command[1:3] == ["-m", "pip"]]


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """A copy of the module in `tmp_path`, as if started by Python 3.9, that runs no command."""
    for name in ("tasks.py", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(REPOSITORY_DIRECTORY / name, tmp_path)
    module_spec = importlib.util.spec_from_file_location("tasks", tmp_path / "tasks.py")
    module = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    module.run_command = Mock()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sys, "executable", str(write_stub_executable(tmp_path / "python3", "3.9")))
    return module


def test_main_exits_without_changes_if_required_python_is_missing(tasks, tmp_path):
    write_stub_executable(tmp_path / "bin" / "python3.14", "3.14")
    with pytest.raises(SystemExit, match=r"needs Python 3\.15, .* Install it"):
        tasks.main("demo")
    assert not get_commands(tasks)
    assert not tasks.VENV_DIRECTORY.exists()


def test_ensure_venv_never_clears_directory_that_is_no_venv(tasks, tmp_path):
    write_stub_venv(tasks, "3.9")
    write_stub_executable(tmp_path / "bin" / "python3.15", "3.15")
    with pytest.raises(SystemExit, match="not a virtual environment"):
        tasks.ensure_venv()
    assert not get_commands(tasks)


def test_ensure_venv_recreates_venv_of_older_python(tasks, tmp_path):
    write_stub_venv(tasks, "3.9")
    (tasks.VENV_DIRECTORY / "pyvenv.cfg").touch()
    write_stub_executable(tmp_path / "bin" / "python3.15", "3.15")
    tasks.ensure_venv()
    expected = ["python3.15", "-m", "venv", "--clear", str(tasks.VENV_DIRECTORY)]
    assert get_commands(tasks) == [expected]


def test_main_installs_dependencies_only_once(tasks):
    write_stub_venv(tasks, "3.15")
    for task in ("demo", "demo", "test", "demo", "test"):
        tasks.main(task)
    assert get_install_targets(tasks) == [".", ".[dev]"]


def test_main_reinstalls_after_constraints_change(tasks, tmp_path):
    write_stub_venv(tasks, "3.15")
    tasks.main("test")
    (tmp_path / "constraints.txt").write_text("")
    tasks.main("demo")
    assert get_install_targets(tasks) == [".[dev]", "."]


def test_generate_task_runs_option_generator(tasks):
    write_stub_venv(tasks, "3.15")
    tasks.main("generate")
    assert get_commands(tasks)[-1] == [tasks.VENV_PYTHON, "scripts/generate_options.py"]
