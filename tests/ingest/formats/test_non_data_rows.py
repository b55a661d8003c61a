"""Detection of separator lines, code fences and subtotal rows."""

import pytest
from support.factories import get_date
from support.ingest_harness import PRODUCTS_CSV_HEADER


def test_reader_skips_backtick_fence_and_separator_line(read_table):
    content = f"```csv\n{PRODUCTS_CSV_HEADER}----,----------,-----,----\nSoup,3,4,2\n```\n"
    assert read_table("products", content).select("item", "shelf_life").rows() == [("Soup", 3)]


def test_reader_skips_tilde_fence(read_table):
    assert read_table("locations", "~~~\nstore\n12\n~~~\n")["store"].to_list() == ["12"]


def test_reader_keeps_product_with_total_in_name_and_no_store(read_table):
    content = "name,item,store,shelf_life,price,cost\nTotal yogurt,007,,3,4,2\n,Soup,,3,4,2\n"
    assert read_table("products", content)["item"].to_list() == ["007", "Soup"]


def test_reader_keeps_menu_item_with_sum_in_name_and_no_store(read_table):
    content = f"item,store,from,to,like\nDim Sum,,{get_date(1)},,Soup\n"
    assert read_table("menu", content)["item"].to_list() == ["Dim Sum"]


@pytest.mark.parametrize(
    "content",
    [
        "item,store,units\nSoup,12,2\nSoup Total,,2\n",
        "store,item,units\n12,,\n12,Soup,2\n12 Total,,2\n",
    ],
    ids=["item_subtotal", "store_subtotal"],
)
def test_reader_skips_subtotal_row(read_table, content):
    assert read_table("stock", content).select("item", "units").rows() == [("Soup", 2)]
