"""Sheet selection, error cells and merged cells in Excel workbooks."""

import pytest
from support.file_formats import (
    SALES_HEADER,
    make_workbook_bytes,
    read_sales_inputs,
    read_unit_totals,
)
from support.ingest_harness import PRODUCTS_COLUMNS, SALE_DATE, assert_input_error


def test_workbook_reader_rejects_ambiguous_sheet(write_sales):
    path = write_sales(make_workbook_bytes({"Jan": [SALES_HEADER], "Feb": [SALES_HEADER]}))
    with assert_input_error(
        "ambiguous_value", "Jan, Feb", "`sheet`", filename="sales.csv", option="sheet"
    ):
        read_sales_inputs(path)


def test_sheet_option_selects_sheet_ignoring_case(write_sales):
    workbook = make_workbook_bytes(
        {"Jan": [SALES_HEADER], "Feb": [["item", "date", "units"], ["a", SALE_DATE, 5]]}
    )
    assert read_unit_totals(write_sales(workbook), sheet="feb") == {("", "a", SALE_DATE): 5}


def test_workbook_reader_rejects_cell_far_outside_table(write_sales):
    rows = [SALES_HEADER, ["n", "a", SALE_DATE, 1]]
    path = write_sales(make_workbook_bytes({"Jan": rows}, XFD1048576="note"))
    with assert_input_error("limit_exceeded", "XFD1048576", filename="sales.csv"):
        read_sales_inputs(path)


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "=Z9*2"])
@pytest.mark.parametrize("empty_column_count", [0, 2])
def test_workbook_reader_rejects_error_cell_in_shelf_life(read_table, cell, empty_column_count):
    """An error cell must not be read as an empty cell, which means an unlimited shelf life."""
    rows = [[], PRODUCTS_COLUMNS, [7, None, 4, "#N/A"], ["Soup", cell, 4, 2]]
    shifted_rows = [[None] * empty_column_count + row for row in rows]
    with assert_input_error("invalid_value", "error", row=4, column="shelf_life"):
        read_table("products", make_workbook_bytes({"Range": shifted_rows}))


def test_workbook_reader_copies_merged_cell_to_all_its_rows(read_table):
    rows = [PRODUCTS_COLUMNS, [7, 3, 4, 2], ["Soup", None, 5, 2], ["Salt", None, 1, 1]]
    products = read_table("products", make_workbook_bytes({"Range": rows}, merged_ranges=["B2:B3"]))
    assert products["shelf_life"].to_list() == [3, 3, None]


def test_workbook_reader_counts_merged_quantity_once(read_table):
    rows = [["store", "item", "units"], [12, "Soup", 6], [None, 7, None], [None, 7, 1]]
    workbook = make_workbook_bytes({"Count": rows}, merged_ranges=["A2:A4", "C2:C3"])
    stock = read_table("stock", workbook)
    assert stock["store", "item", "units"].rows() == [("12", "Soup", 6), ("12", "007", 1)]
