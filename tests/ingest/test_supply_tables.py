"""Parsing of the products, kitchens and overrides tables."""

import pytest
from support.factories import get_date
from support.file_formats import make_workbook_bytes
from support.ingest_harness import PRODUCTS_COLUMNS, PRODUCTS_CSV_HEADER, assert_input_error

CANONICAL_PRODUCTS_CSV = PRODUCTS_CSV_HEADER + "007,3,1200.5,2\nSoup,,4,2\n"


def test_products_parser_reads_header_aliases_with_costs_and_exclude_options(read_table):
    content = (
        "Product_ID\tCook Products\tSales Product\t"
        "ShelfLife_after_Cook\tShelfLife_WFM\tPrice\tCost\n"
        "007\tStew\tStew, for two\t6\t4\t$19.99\t\n"
        "900\tPie\tPie\t\t\t\t\n"
    )
    products = read_table("products", content, costs={7: 8.5}, exclude="0900")
    columns = ["item", "recipe", "name", "life_after_cook", "shelf_life", "price", "cost"]
    assert products.select(columns).rows() == [("007", "Stew", "Stew, for two", 6, 4, 19.99, 8.5)]


def test_products_parser_normalizes_manually_formatted_csv(read_table):
    content = (
        "Our range\n"
        "\n"
        "Item;Shelf life (days);Price (€);Cost\n"
        "7.0;3 days;1.200,50 €;2,-\n"
        ";;;\n"
        " SOUP ;-;4,00;2\n"
        "soup;;4;2\n"
        "Total;;1204,5;4\n"
    )
    assert read_table("products", content).equals(read_table("products", CANONICAL_PRODUCTS_CSV))


def test_products_parser_reads_products_sheet_of_workbook(read_table):
    workbook = make_workbook_bytes(
        {
            "Sales": [["item", "price"]],
            "Products": [PRODUCTS_COLUMNS, [7, 3, 1200.5, 2], ["soup", None, 4, 2]],
        }
    )
    assert read_table("products", workbook).equals(read_table("products", CANONICAL_PRODUCTS_CSV))


@pytest.mark.parametrize(
    ("line", "column", "fragment"),
    [
        ("Soup,0,4,2\n", "shelf_life", "'0'"),
        ("Soup,#N/A,4,2\n", "shelf_life", "error"),
        ("Soup,2,ask,2\n", "price", "'ask'"),
    ],
)
def test_products_parser_rejects_invalid_cell(read_table, line, column, fragment):
    with assert_input_error(
        "invalid_value", fragment, filename="products.csv", row=2, column=column
    ):
        read_table("products", PRODUCTS_CSV_HEADER + line)


def test_products_parser_rejects_conflicting_rows_of_one_item(read_table):
    with assert_input_error(
        "conflicting_rows", "different values", filename="products.csv", row=3, column="item"
    ):
        read_table("products", PRODUCTS_CSV_HEADER + "Soup,3,4,2\nsoup,3,5,2\n")


def test_products_parser_requires_shelf_life_column(read_table):
    with assert_input_error("missing_column", "no shelf_life column", filename="products.csv"):
        read_table("products", "item,price,cost\nSoup,4,2\n")


def test_kitchens_parser_rejects_batch_size_above_capacity(read_table):
    with assert_input_error(
        "invalid_value", "capacity", filename="kitchens.csv", row=2, column="batch_size"
    ):
        read_table("kitchens", "kitchen,capacity,batch_size\nK,5,8\n")


def test_overrides_parser_rejects_row_with_units_and_scale(read_table):
    content = f"item,from,to,units,scale\nSoup,{get_date(1)},{get_date(2)},3,2\n"
    with assert_input_error("invalid_value", "exactly one", filename="overrides.csv", row=2):
        read_table("overrides", content)
