"""The `option` field of input errors, which names the option that resolves the error."""

import pytest
from support.file_formats import make_workbook_bytes, read_sales_inputs
from support.ingest_harness import PRODUCTS_COLUMNS, assert_input_error


@pytest.mark.parametrize(
    ("content", "code", "expected_option"),
    [
        ("item,date,units\na,03/04/2024,1\n", "ambiguous_value", "date_format"),
        ("item,date,units\na,soon,1\n", "invalid_value", "date_format"),
        ("item,03/04/2024,04/04/2024,05/04/2024\na,1,2,3\n", "ambiguous_value", "date_format"),
        ("item;date;units\na;2024-03-25;1,234\n", "ambiguous_value", "decimal"),
        ("item,date,units\na,2024-03-25,many\n", "invalid_value", None),
        ("item,units\na,1\n", "missing_column", "date"),
        ("item,date,qty,quantity\na,2024-03-25,1,2\n", "ambiguous_column", "units"),
        (bytes(range(256)), "invalid_format", "encoding"),
    ],
    ids=[
        "ambiguous_date",
        "invalid_date",
        "ambiguous_date_header",
        "ambiguous_separator",
        "invalid_number",
        "missing_column",
        "ambiguous_column",
        "unknown_encoding",
    ],
)
def test_sales_error_names_option(write_sales, content, code, expected_option):
    with assert_input_error(code, option=expected_option):
        read_sales_inputs(write_sales(content))


def test_date_format_mismatch_names_option(write_sales):
    path = write_sales("item,date,units\na,04/13/2024,1\n")
    with assert_input_error("invalid_value", option="date_format"):
        read_sales_inputs(path, date_format="%d/%m/%Y")


def test_missing_products_column_names_no_option(read_table):
    with assert_input_error("missing_column", option=None):
        read_table("products", "shelf_life,price,cost\n3,4,2\n")


def test_ambiguous_products_sheet_names_no_option(read_table):
    workbook = make_workbook_bytes({"Jan": [PRODUCTS_COLUMNS], "Feb": [PRODUCTS_COLUMNS]})
    with assert_input_error("ambiguous_value", option=None):
        read_table("products", workbook)
