"""The layouts of a sales table: a row per sale, a column per item, or a column per date."""

import pytest
from support.file_formats import read_sales_inputs, read_unit_totals
from support.ingest_harness import SALE_DATE, VALID_SALES_CSV, assert_input_error


@pytest.mark.parametrize(
    ("line", "column"), [("soup,,1\n", "date"), (",2024-03-26,1\n", "item")], ids=["date", "item"]
)
def test_long_layout_rejects_empty_key_cell(write_sales, line, column):
    with assert_input_error("invalid_value", "empty", filename="sales.csv", row=3, column=column):
        read_sales_inputs(write_sales(VALID_SALES_CSV + line))


@pytest.mark.parametrize("cell", ["4", "4 pcs"])
def test_long_layout_suggests_unrecognized_quantity_column(write_sales, cell):
    with assert_input_error(
        "missing_column", "Stück", "`units`", filename="sales.csv", option="units"
    ):
        read_sales_inputs(write_sales(f"item,date,Stück\na,2024-03-25,{cell}\n"))


@pytest.mark.parametrize(("units_option", "expected_units"), [("1", 2), ("STÜCK", 8)])
def test_units_option_counts_rows_or_selects_column(write_sales, units_option, expected_units):
    path = write_sales("item,date,Stück\na,2024-03-25,4\na,2024-03-25,4\n")
    assert read_unit_totals(path, units=units_option) == {("", "a", SALE_DATE): expected_units}


def test_long_layout_counts_receipt_line_without_quantity_as_one_unit(write_sales):
    path = write_sales("item,date,Receipt No\na,2024-03-25 09:00,17\na,2024-03-25 09:00,17\n")
    assert read_unit_totals(path) == {("", "a", SALE_DATE): 2}


def test_item_column_layout_requires_units_option(write_sales):
    with assert_input_error(
        "missing_column", "`units='bun,pie'`", filename="sales.csv", option="units"
    ):
        read_sales_inputs(write_sales("date,total,bun,pie\n2024-03-25,3,1,2\n"))


@pytest.mark.parametrize("units_option", ["bun,rye loaf", ["bun", "Rye loaf"]])
def test_item_column_layout_unpivots_selected_columns(write_sales, units_option):
    path = write_sales(
        "Sales\nwhen,total,bun,Rye loaf\n2024-03-25 09:00,6,4,2\n2024-03-25 15:00,1,,1\n"
    )
    assert read_unit_totals(path, units=units_option) == {
        ("", "bun", SALE_DATE): 4,
        ("", "Rye loaf", SALE_DATE): 3,
    }


def test_date_column_layout_rejects_invalid_date_header(write_sales):
    with assert_input_error("invalid_value", "2024-03-52", "mistyped", filename="sales.csv"):
        read_sales_inputs(write_sales("item,2024-03-24,2024-03-52,2024-03-26\na,1,2,3\n"))
