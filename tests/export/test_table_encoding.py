"""The output formats, and the byte order mark that Excel needs in a non-ASCII CSV file."""

import codecs

import polars as pl
import pytest
from support.command_inputs import NAIVE_MODEL_FLAGS, write_products_file, write_sales_file
from support.factories import get_date


@pytest.fixture
def run_order(run_command, tmp_path, rng):
    """A function that runs `order` for a store with a non-ASCII name, and returns its stdout."""
    sales_path = write_sales_file(tmp_path / "sales.csv", rng, [5, 9], 40, store="Zürich")
    products_path = write_products_file(tmp_path / "products.csv", "a", "b")
    arguments = ["order", sales_path, "--products", products_path, *NAIVE_MODEL_FLAGS]
    return lambda *flags: run_command(*arguments, *flags).out


@pytest.mark.parametrize(
    ("table", "expected_prefix"),
    [
        (pl.DataFrame({"item": ["rye", None, "oat", "Café"]}), codecs.BOM_UTF8),
        (pl.DataFrame({"item": ["rye", "pierożki"]}, {"item": pl.Categorical}), codecs.BOM_UTF8),
        (pl.DataFrame({"Größe": [1]}), codecs.BOM_UTF8),
        (pl.DataFrame({"item": ["rye", None, "oat"], "units": 1}), b""),
        (pl.DataFrame({"item": []}, {"item": pl.Enum(["é"])}), b""),
    ],
)
def test_csv_has_bom_only_with_non_ascii_text(
    table, expected_prefix, tmp_path, monkeypatch, write_outputs
):
    monkeypatch.setattr("shelfcast.execution.partitioned_table.STREAM_CHUNK_ROWS", 2)
    output_path = tmp_path / "table.csv"
    write_outputs({output_path: table})
    assert output_path.read_bytes() == expected_prefix + table.write_csv().encode()


@pytest.mark.parametrize(("flags", "expected_prefix"), [([], codecs.BOM_UTF8), (["--no-bom"], b"")])
def test_csv_file_differs_from_stdout_only_by_bom(run_order, tmp_path, flags, expected_prefix):
    output_path = tmp_path / "orders.csv"
    run_order("--today", get_date(-1), "--out", output_path, *flags)
    printed_table = run_order("--today", get_date(-1), "--out", "-").encode()
    assert output_path.read_bytes() == expected_prefix + printed_table


def test_csv_with_bom_is_read_back_as_sent_orders(run_order, tmp_path):
    bom_path, no_bom_path = tmp_path / "bom.csv", tmp_path / "no_bom.csv"
    run_order("--today", get_date(-1), "--out", bom_path)
    run_order("--today", get_date(-1), "--out", no_bom_path, "--no-bom")
    orders = run_order("--sent", bom_path, "--out", "-")
    assert orders == run_order("--sent", no_bom_path, "--out", "-")
    assert orders != run_order("--out", "-")


@pytest.mark.parametrize(
    ("suffix", "read_table"), [(".parquet", pl.read_parquet), (".xlsx", pl.read_excel)]
)
def test_output_format_holds_same_rows_as_csv(
    run_command, sales_path, tmp_path, suffix, read_table
):
    arguments = ["forecast", sales_path, *NAIVE_MODEL_FLAGS]
    csv_text = run_command(*arguments, "--out", "-").out
    expected_rows = pl.read_csv(csv_text.encode(), try_parse_dates=True).rows()
    output_path = tmp_path / f"forecast{suffix}"
    run_command(*arguments, "--out", output_path)
    assert read_table(output_path).rows() == expected_rows
