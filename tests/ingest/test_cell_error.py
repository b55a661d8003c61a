"""The location that an error in one cell reports."""

from support.file_formats import read_sales_inputs
from support.ingest_harness import VALID_SALES_CSV, assert_input_error


def test_cell_error_has_source_row_and_original_header(read_table, tmp_path):
    with assert_input_error(
        "invalid_value",
        "column Unit cost (cost): '-2'",
        source=str(tmp_path / "products.csv"),
        row=2,
        column="Unit cost",
    ):
        read_table("products", "item,shelf_life,price,Unit cost\nSoup,3,4,-2\n")


def test_cell_error_row_number_includes_title_and_blank_lines(write_sales):
    path = write_sales(f"Title\n\n{VALID_SALES_CSV}\nsoup,2024-03-26,many\n")
    with assert_input_error("invalid_value", "'many'", filename="sales.csv", row=6, column="units"):
        read_sales_inputs(path)
