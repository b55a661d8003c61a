"""The validation of output paths, and printing to standard output."""

import errno
import sys
from unittest.mock import Mock

import pytest
from support.command_inputs import NAIVE_MODEL_FLAGS, read_directory_contents, write_products_file
from support.factories import get_date
from support.file_formats import write_input_file

import shelfcast
from shelfcast import InputError
from shelfcast.export.output_files import print_bytes


@pytest.fixture
def failing_stdout(tmp_path):
    """A function that returns a stream whose `flush` fails with an error number."""
    with (tmp_path / "stdout").open("wb") as file:
        yield lambda error_number: Mock(
            fileno=file.fileno, flush=Mock(side_effect=OSError(error_number, "failed"))
        )


@pytest.fixture
def run_rejected_command(run_command, tmp_path):
    """A function that returns the error of a command line, and asserts that no file changed."""

    def run_and_get_error(*arguments):
        original_contents = read_directory_contents(tmp_path)
        error_text = run_command(*arguments, expected_exit_code=2).err
        assert read_directory_contents(tmp_path) == original_contents
        return error_text

    return run_and_get_error


@pytest.mark.parametrize("error_number", [errno.EPIPE, errno.EINVAL], ids=["POSIX", "Windows"])
def test_print_bytes_ignores_closed_pipe(error_number, failing_stdout, monkeypatch):
    monkeypatch.setattr(sys, "stdout", failing_stdout(error_number))
    print_bytes(b"item")


def test_print_bytes_reports_full_disk(failing_stdout, monkeypatch):
    monkeypatch.setattr(sys, "stdout", failing_stdout(errno.ENOSPC))
    with pytest.raises(InputError) as raised:
        print_bytes(b"item")
    assert raised.value.code == "write_failed"


def test_output_to_stdout_writes_no_file(run_command, sales_path, tmp_path):
    run_command("forecast", sales_path, *NAIVE_MODEL_FLAGS, "--out", "-")
    assert list(read_directory_contents(tmp_path)) == [sales_path.relative_to(tmp_path)]


def test_output_with_unknown_suffix_is_rejected(sales_path, tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.parquet or \.xlsx") as raised:
        shelfcast.forecast(sales_path, out=tmp_path / "forecast.txt")
    assert (raised.value.code, raised.value.option) == ("invalid_output", "out")


@pytest.mark.usefixtures("sales_path")
@pytest.mark.parametrize(
    ("sales_source", "output_name"),
    [
        ("input/sales.csv", "input/../input/sales.csv"),
        ("input/*.csv", "input/sales.csv"),
        ("input", "input/forecast.csv"),
    ],
)
def test_output_among_sales_files_is_rejected(
    run_rejected_command, tmp_path, sales_source, output_name
):
    error_text = run_rejected_command(
        "forecast", tmp_path / sales_source, *NAIVE_MODEL_FLAGS, "--out", tmp_path / output_name
    )
    assert "--out" in error_text


def test_output_never_replaces_model_file(run_rejected_command, sales_path, tmp_path):
    model_path = tmp_path / "model.csv"
    shelfcast.fit(sales_path, model="seasonal-naive", out=model_path, quiet=True)
    error_text = run_rejected_command(
        "forecast", sales_path, "--model-file", model_path, "--out", model_path
    )
    assert "--out" in error_text


def test_output_never_replaces_settings_file(run_rejected_command, sales_path, tmp_path):
    settings_path = write_input_file(tmp_path / "chain.toml", "seed = 1")
    error_text = run_rejected_command(
        "fit", sales_path, *NAIVE_MODEL_FLAGS, "--settings", settings_path, "--out", settings_path
    )
    assert "--out" in error_text


@pytest.mark.parametrize(
    ("command_name", "output_name"), [("order", "sent/orders.csv"), ("plan", "sent")]
)
def test_output_never_replaces_sent_orders_in_directory_named_sent(
    run_command, run_rejected_command, sales_path, tmp_path, command_name, output_name
):
    products_path = write_products_file(tmp_path / "products.csv", "a", "b")
    input_arguments = [sales_path, "--products", products_path, *NAIVE_MODEL_FLAGS]
    sent_path = tmp_path / "sent" / "orders.csv"
    run_command("order", *input_arguments, "--today", get_date(-1), "--out", sent_path)
    error_text = run_rejected_command(
        command_name, *input_arguments, "--sent", sent_path, "--out", tmp_path / output_name
    )
    assert "is an input" in error_text
