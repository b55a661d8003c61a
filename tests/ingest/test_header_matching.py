"""Matching of a table's headers to the columns of its schema."""

import pytest
from support.factories import get_date
from support.file_formats import read_sales_inputs, read_unit_totals
from support.ingest_harness import SALE_DATE, assert_input_error


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(
            "StockCode,InvoiceDate,units,Invoice\na,2024-03-25 10:00,2,536365\n", id="aliases"
        ),
        pytest.param("item,Day,Sold on,units\na,Monday,25.03.2024,2\n", id="weekday_column"),
        pytest.param("item,Year,Month,Day,units\na,2024,3,25,2\n", id="date_components"),
        pytest.param(",item,units\n2024-03-25,a,2\n", id="unnamed_date_column"),
        pytest.param("store,item,date,units\n,a,2024-03-25,2\n", id="empty_store_column"),
        pytest.param("item,date,units,sales\na,2024-03-25,2,9.98\n", id="revenue_column"),
    ],
)
def test_header_matcher_identifies_sales_columns(write_sales, content):
    assert read_unit_totals(write_sales(content)) == {("", "a", SALE_DATE): 2}


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        ("sku,product,date,units\na,b,2024-03-25,1\n", ["'sku', 'product'", "`item`"]),
        ("item,made,paid,units\na,2024-03-25,2024-03-26,4\n", ["'made', 'paid'", "`date`"]),
    ],
    ids=["item", "date"],
)
def test_header_matcher_rejects_several_candidate_columns(write_sales, content, fragments):
    with assert_input_error("ambiguous_column", *fragments, filename="sales.csv"):
        read_sales_inputs(write_sales(content))


def test_header_matcher_lists_headers_if_date_column_is_missing(write_sales):
    with assert_input_error("missing_column", "when", "`date`", filename="sales.csv"):
        read_sales_inputs(write_sales("item,when,units\na,Monday,4\n"))


def test_header_matcher_rejects_sales_without_header(write_sales):
    with assert_input_error("invalid_format", "no header", filename="sales.csv"):
        read_sales_inputs(write_sales("2024-03-25,09:10,1,Bun\n2024-03-26,09:10,2,Bun\n"))


def test_header_matcher_rejects_products_without_header(read_table):
    with assert_input_error("invalid_format", "no header", filename="products.csv"):
        read_table("products", "Soup,3,4,2\nPie,2,5,1\n")


def test_header_matcher_accepts_price_aliases_with_currency_suffix(read_table):
    products = read_table("products", "item,shelf_life,Unit price ($),Unit cost [$]\nSoup,3,4,2\n")
    assert products.select("price", "cost").rows() == [(4, 2)]


def test_header_matcher_accepts_date_alias_with_format_suffix(read_table):
    stock = read_table("stock", f"store,item,units,Expiry date (y-m-d)\n12,Soup,2,{get_date(1)}\n")
    assert stock["expires"].to_list() == [get_date(1)]


def test_header_matcher_accepts_weekdays_alias_with_range_suffix(read_table):
    locations = read_table("locations", "store,Delivery days (Mon-Sun)\n12,tue\n")
    assert locations["deliveries"][0] == 0b10


def test_header_matcher_does_not_match_currency_column_to_units(read_table):
    with assert_input_error("missing_column", "no units column", filename="stock.csv"):
        read_table("stock", "store,item,Stock ($)\n12,Soup,8\n")
