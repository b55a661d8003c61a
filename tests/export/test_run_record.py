"""The run record: a settings file that identifies a run's inputs and repeats the run."""

import hashlib
import tomllib

import numpy as np
import pytest
from support.command_inputs import read_directory_contents
from support.factories import get_date, make_poisson_sales
from support.file_formats import write_input_file

import shelfcast


@pytest.fixture
def record_path(sales_path, tmp_path):
    """The record of a forecast that read a directory, with options of several Python types."""
    shelfcast.forecast(
        sales_path.parent,
        out=tmp_path / "output" / "forecast.csv",
        horizon=np.int64(3),
        quantiles=(0.25, 0.5),
        today=get_date(-2),
        threads=1,
    )
    return tmp_path / "output" / "forecast.csv.run.toml"


def compute_recorded_digests(sales, directory):
    """Forecast from the frame `sales`, and return the input digests of the run's record."""
    shelfcast.forecast(sales, model="seasonal-naive", out=directory / "forecast.csv", quiet=True)
    return tomllib.loads((directory / "forecast.csv.run.toml").read_text())["record"]["inputs"]


def test_run_record_holds_version_and_input_digests(record_path, sales_path):
    digest = hashlib.sha256(sales_path.read_bytes()).hexdigest()
    assert tomllib.loads(record_path.read_text())["record"] == {
        "version": shelfcast.__version__,
        "inputs": {sales_path.resolve().as_posix(): f"sha256:{digest}"},
    }


def test_run_record_reproduces_outputs_from_same_files(run_command, record_path, sales_path):
    output_directory = record_path.parent
    original_contents = read_directory_contents(output_directory)
    (output_directory / "forecast.csv").unlink()
    write_input_file(sales_path.parent / "later.csv", "a file that the first run did not read")
    assert "Check:" not in run_command("forecast", "--settings", record_path).err
    assert read_directory_contents(output_directory) == original_contents


def test_repeated_run_warns_about_changed_input(run_command, record_path, sales_path):
    sales_path.write_text(sales_path.read_text() + f"high street,a,{get_date(-9)},1\n")
    assert "Not as they were" in run_command("forecast", "--settings", record_path).err


def test_frame_digest_depends_on_values_but_not_row_order(tmp_path, rng):
    sales = make_poisson_sales(rng, [5], 30)
    digests = compute_recorded_digests(sales, tmp_path)
    assert compute_recorded_digests(sales.reverse(), tmp_path) == digests
    assert compute_recorded_digests(sales.with_columns(units=1.0), tmp_path) != digests
