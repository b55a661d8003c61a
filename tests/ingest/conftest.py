"""Fixtures that write an input table to a file and read it."""

import polars as pl
import pytest
from support.factories import make_sales
from support.file_formats import read_sales_inputs, write_input_file

# These sales establish the ids that the other tables are resolved to.
DEFAULT_SALES = pl.concat(
    [make_sales([3] * 20, "007", "North End"), make_sales([4] * 20, "Soup", "12")]
)


@pytest.fixture
def write_sales(tmp_path):
    """Return a function that writes text or bytes to `sales.csv` and returns the path."""
    return lambda content: write_input_file(tmp_path / "sales.csv", content)


@pytest.fixture
def read_table(tmp_path):
    """Return a function that writes `content` to `<table_name>.csv` and returns it as parsed."""

    def write_and_parse_table(table_name, content, sales=DEFAULT_SALES, **options):
        path = write_input_file(tmp_path / f"{table_name}.csv", content)
        inputs = read_sales_inputs(sales, **{table_name: path}, **options)
        if table_name == "stock":
            return inputs.entries.select("store", "item", "units", "expires", "day")
        if table_name == "join":
            return inputs.joins[0]
        return getattr(inputs, table_name)

    return write_and_parse_table
