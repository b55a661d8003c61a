"""The command, the Python API, its steps and the app's worker give exactly the same orders.

The generated chain uses the default model, with kitchens, substitution and LIFO picking.
"""

import os
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shelfcast

OPTIONS = {"sample": 20_000, "substitution": 0.5, "pick": 0.3, "journal": "none"}
# Python runs in a process whose BLAS has several threads, as in a notebook.
PYTHON_PROGRAM = """
import sys
import shelfcast

options = {"settings": sys.argv[1], "quiet": True, **eval(sys.argv[2])}
shelfcast.order(**options).write_parquet("order.parquet")
data = shelfcast.read(out=None, **options)
forecast = shelfcast.Forecaster().fit(data).predict()
orders = shelfcast.choose_orders(forecast, shelfcast.estimate_stock(data))
orders.table().write_parquet("steps.parquet")
"""


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("parity")


@pytest.fixture(scope="module")
def command_orders(retailer_settings_path, output_directory):
    flags = [f"--{name}={value}" for name, value in OPTIONS.items()]
    command = [
        "-m",
        "shelfcast",
        "order",
        "--settings",
        retailer_settings_path,
        "--out",
        "command.parquet",
    ]
    subprocess.run([sys.executable, *command, *flags, "--quiet"], cwd=output_directory, check=True)
    return pl.read_parquet(output_directory / "command.parquet")


@pytest.fixture(scope="module")
def python_orders(retailer_settings_path, output_directory):
    subprocess.run(
        [sys.executable, "-c", PYTHON_PROGRAM, retailer_settings_path, repr(OPTIONS)],
        cwd=output_directory,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"},
        check=True,
    )
    return {
        name: pl.read_parquet(output_directory / f"{name}.parquet") for name in ("order", "steps")
    }


@pytest.mark.parametrize("interface", ["order", "steps"])
def test_python_orders_equal_command_orders(interface, python_orders, command_orders):
    assert command_orders["units"].sum() > 0
    assert_frame_equal(python_orders[interface], command_orders, check_exact=True)


def test_plan_orders_equal_order_command(retailer_settings_path, command_orders, tmp_path):
    plan = shelfcast.plan(settings=retailer_settings_path, out=tmp_path, quiet=True, **OPTIONS)
    assert_frame_equal(plan.orders, command_orders, check_exact=True)
