"""Run a script in a new interpreter, for tests of imports and of process-wide state."""

import subprocess
import sys


def run_python_script(script, *arguments, expected_exit_code=0):
    """Run the source text `script` with `arguments`, and return the completed process."""
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert process.returncode == expected_exit_code, process.stderr
    return process
