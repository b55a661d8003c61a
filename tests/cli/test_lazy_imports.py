"""The command imports only the libraries that it needs, since each adds to its start-up time."""

from support.command_inputs import write_sales_file
from support.python_scripts import run_python_script

PRINT_MODULES_SCRIPT = """
import sys, shelfcast.cli
try:
    sys.exit(shelfcast.cli.main())
finally:
    print(*sys.modules)
"""


def list_imported_modules(*arguments):
    """Run the command line `arguments` in a new process, and return the modules it imported."""
    process = run_python_script(PRINT_MODULES_SCRIPT, *arguments)
    return set(process.stdout.splitlines()[-1].split())


def test_help_imports_no_numerical_library():
    assert not {"numpy", "polars", "lightgbm"} & list_imported_modules("plan", "--help")


def test_forecast_imports_no_unneeded_library(tmp_path, rng):
    sales_path = write_sales_file(tmp_path / "sales.csv", rng, [5, 9, 7])
    modules = list_imported_modules(
        "forecast", sales_path, "--threads", "1", "--out", tmp_path / "forecast.csv"
    )
    unneeded = {"pandas", "scipy", "narwhals", "numba", "torch", "bs4", "plotly", "sqlalchemy"}
    assert "shelfcast.models.default.boosting" in modules  # The default model was fitted.
    assert not unneeded & modules
    assert "shelfcast.journal.repository" not in modules
