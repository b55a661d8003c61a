"""Parsing of the stock table."""

from support.factories import get_date
from support.ingest_harness import assert_input_error


def test_stock_parser_normalizes_manually_formatted_csv(read_table):
    content = (
        "Store,Item,On hand,Expires,Arrives\n"
        f'northend,7,"1,200",{get_date(1):%d %b %Y},\n'
        "12,soup,,,\n"
        f"12,SOUP,2,n/a,{get_date(1)}\n"
        "Total,,9,,\n"
    )
    assert read_table("stock", content).rows() == [
        ("North End", "007", 1200, get_date(1), None),
        ("12", "Soup", 2, None, get_date(1)),
    ]


def test_stock_parser_rejects_error_cell_in_expiry_date(read_table):
    with assert_input_error("invalid_value", "#N/A", filename="stock.csv", row=2, column="expires"):
        read_table("stock", "store,item,units,expires\n12,Soup,2,#N/A\n")


def test_stock_parser_requires_store_column_for_several_stores(read_table):
    with assert_input_error("missing_column", "no store column", filename="stock.csv"):
        read_table("stock", "item,units\nSoup,1\n")
