"""The exit code and the message with which the command rejects bad input."""

import sys

import numpy as np
import polars as pl
import pytest
from support.factories import get_date
from support.python_scripts import run_python_script

PEAK_MEMORY_SCRIPT = """
import shelfcast.cli
exit_code = shelfcast.cli.main()
peak_memory_kib = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(exit_code, peak_memory_kib)
"""


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["forecast", "--out", "-"], "No sales were given"),
        (["forecast", "sales.csv"], "Add --out"),
        (["forecast", "nowhere.csv", "--out", "-"], "nowhere.csv: No such file"),
        (["forecast", "sales.csv", "--today", "1/2/25", "--out", "-"], "year first"),
        (["forecast", "sales.csv", "--lead-time", "2"], "--help"),
        (["fit", "sales.csv", "--out", "-"], "needs an output file"),
    ],
)
def test_main_reports_input_error_in_one_line_with_exit_code_2(
    run_command, arguments, expected_text
):
    output = run_command(*arguments, expected_exit_code=2)
    assert expected_text in output.err
    assert output.err.count("\n") == 1
    assert not output.out


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_main_rejects_oversized_panel_before_allocating_it(tmp_path):
    """300,000 receipt numbers mistaken for items, over 30 years, would make 3 billion values."""
    receipt_numbers = np.arange(300_000)
    dates = np.datetime64(get_date(0)) - receipt_numbers % 11_000
    sales_path = tmp_path / "sales"
    pl.DataFrame({"item": receipt_numbers, "date": dates, "units": 1}).write_parquet(sales_path)
    process = run_python_script(PEAK_MEMORY_SCRIPT, "check", sales_path, "--threads", "1")
    exit_code, peak_memory_kib = map(int, process.stdout.splitlines()[-1].split())
    assert exit_code == 2
    assert peak_memory_kib < 512 * 1024
