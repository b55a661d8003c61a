"""Resolution of the ids in an input table to the spellings in the sales."""

import polars as pl
from support.factories import make_sales
from support.ingest_harness import PRODUCTS_CSV_HEADER, assert_input_error


def test_id_resolver_keeps_two_spellings_in_one_table_distinct(read_table):
    products = read_table("products", PRODUCTS_CSV_HEADER + "7,1,9,2\n007,3,4,2\n")
    assert products.select("item", "shelf_life").rows() == [("7", 1), ("007", 3)]


def test_id_resolver_rejects_id_with_two_matches(read_table):
    sales = pl.concat([make_sales([3] * 20, "007"), make_sales([3] * 20, "07")])
    with assert_input_error(
        "ambiguous_value", "'7' could be 007, 07", filename="stock.csv", row=3, column="item"
    ):
        read_table("stock", "item,units\n07,1\n7,1\n", sales)
