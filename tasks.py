"""Run a development task in .venv, which is created and filled if necessary.

    python tasks.py {demo,serve,test,lint,generate,bench} [ARGUMENT ...]

The Makefile only calls this script, so Windows needs no `make`. It must run on Python 3.7 and
later, so that an old interpreter can find a newer one or report which version is missing.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

ROOT_DIRECTORY = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT_DIRECTORY / ".venv"
BIN_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")
VENV_PYTHON = str(BIN_DIRECTORY / "python")
LINTED_PATHS = ["src", "tests", "benchmarks", "scripts", "tasks.py"]
COMMANDS_BY_TASK = {
    "demo": [["shelfcast", "demo"]],
    "serve": [["shelfcast", "serve", "demo"]],
    # With `loadfile`, one worker runs a whole file, so each module-scoped fixture is built once.
    "test": [["pytest", "-q", "-n", "logical", "--maxprocesses", "4", "--dist", "loadfile"]],
    "lint": [
        ["ruff", "check", *LINTED_PATHS],
        ["ruff", "format", "--check", *LINTED_PATHS],
        ["mypy"],
        ["lint-imports"],
    ],
    "generate": [["python", "scripts/generate_options.py"]],
    "bench": [["python", "benchmarks/speed.py"], ["python", "benchmarks/app.py"]],
}
TASKS_WITH_DEV_DEPENDENCIES = ("test", "lint")
REQUIREMENT_FILE_NAMES = ("pyproject.toml", "constraints.txt")
# The tests already run one process on each core, so more threads would only compete.
TEST_THREAD_LIMITS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}
REQUIRED_PYTHON_VERSION = (ROOT_DIRECTORY / ".python-version").read_text().strip()
PRINT_VERSION_SCRIPT = "import sys; print('%d.%d' % sys.version_info[:2])"
INSTALL_HINT_BY_PLATFORM = {
    "darwin": f"brew install python@{REQUIRED_PYTHON_VERSION}",
    "win32": f"winget install Python.Python.{REQUIRED_PYTHON_VERSION}",
}
DEFAULT_INSTALL_HINT = "from your system's packages, or with pyenv or uv"


def has_required_version(python_command: list[str]) -> bool:
    """Return True if `python_command` starts the Python version in .python-version."""
    try:
        output = subprocess.check_output(
            [*python_command, "-c", PRINT_VERSION_SCRIPT], stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return False
    return output.decode().strip() == REQUIRED_PYTHON_VERSION


def find_python() -> list[str]:
    """Return the command of this interpreter if it has the required version, or else of another.

    On macOS, `python3` is the system's old version even if a newer one is installed.
    """
    if os.name == "nt":
        versioned_command = ["py", f"-{REQUIRED_PYTHON_VERSION}"]
    else:
        versioned_command = [f"python{REQUIRED_PYTHON_VERSION}"]
    for python_command in ([sys.executable], versioned_command):
        if has_required_version(python_command):
            return python_command
    install_hint = INSTALL_HINT_BY_PLATFORM.get(sys.platform, DEFAULT_INSTALL_HINT)
    sys.exit(
        f"shelfcast needs Python {REQUIRED_PYTHON_VERSION}, and this is {sys.version.split()[0]}. "
        f"Install it ({install_hint}), and run this again."
    )


def ensure_venv() -> None:
    """Create .venv, unless it has the required Python and pip, which its creation adds last."""
    if has_required_version([VENV_PYTHON]) and shutil.which("pip", path=BIN_DIRECTORY):
        return
    has_files = VENV_DIRECTORY.exists() and any(VENV_DIRECTORY.iterdir())
    if has_files and not (VENV_DIRECTORY / "pyvenv.cfg").exists():
        sys.exit(
            f"{VENV_DIRECTORY} is not a virtual environment. Move it away, and run this again."
        )
    run_command([*find_python(), "-m", "venv", "--clear", str(VENV_DIRECTORY)])


def install_requirements(*, with_dev_dependencies: bool) -> None:
    """Install the project into .venv, unless a stamp file shows that it is up to date."""
    requirements = b"".join((ROOT_DIRECTORY / name).read_bytes() for name in REQUIREMENT_FILE_NAMES)
    digest = sha256(requirements).hexdigest()
    stamp_paths = [VENV_DIRECTORY / "installed"]
    if with_dev_dependencies:
        stamp_paths.append(VENV_DIRECTORY / "installed-dev")
    if stamp_paths[-1].exists() and stamp_paths[-1].read_text() == digest:
        return
    print("Installing into .venv ...", flush=True)
    pip_command = [VENV_PYTHON, "-m", "pip", "install", "-q", "--prefer-binary"]
    target = ".[dev]" if with_dev_dependencies else "."
    run_command([*pip_command, "-c", "constraints.txt", "-e", target])
    for stamp_path in stamp_paths:
        stamp_path.write_text(digest)


def run_command(command: list[str], environment: dict[str, str] | None = None) -> None:
    """Run `command` in the repository's root, and exit with its exit code if it fails."""
    exit_code = subprocess.call(command, cwd=ROOT_DIRECTORY, env=environment)
    if exit_code:
        sys.exit(exit_code)


def main(task: str = "", *extra_arguments: str) -> None:
    if task not in COMMANDS_BY_TASK:
        sys.exit(f"Name a task: {', '.join(COMMANDS_BY_TASK)}.")
    ensure_venv()
    install_requirements(with_dev_dependencies=task in TASKS_WITH_DEV_DEPENDENCIES)
    # pip does not compile an editable install, nor does Python under PYTHONDONTWRITEBYTECODE.
    run_command([VENV_PYTHON, "-m", "compileall", "-q", "src"])
    # An existing demo is kept, because generating it again would replace its journal.
    if task == "serve" and not (ROOT_DIRECTORY / "demo" / "chain.toml").exists():
        run_command([str(BIN_DIRECTORY / "shelfcast"), "demo"])
    environment = {**TEST_THREAD_LIMITS, **os.environ} if task == "test" else None
    for program, *arguments in COMMANDS_BY_TASK[task]:
        run_command([str(BIN_DIRECTORY / program), *arguments, *extra_arguments], environment)


if __name__ == "__main__":
    main(*sys.argv[1:])
