"""The summary of the sales that `check` reports, and the products template that it writes."""

from datetime import timedelta

import polars as pl
import pytest
from support.file_formats import read_sales_inputs
from support.ingest_harness import START_DATE, assert_input_error, make_daily_sales
from support.pos_exports import format_pos_export

import shelfcast


@pytest.fixture
def shopify_path(write_sales):
    return write_sales(format_pos_export("Shopify"))


@pytest.fixture
def priced_sales(rng):
    """Sales in which `kit2` is discontinued on day 20, and all prices increase after day 90."""
    is_listed = (pl.col("item") != "kit2") | (pl.col("date") < START_DATE + timedelta(20))
    price = pl.when(pl.col("date") > START_DATE + timedelta(90)).then(3.5).otherwise(2.5)
    return make_daily_sales(rng, day_count=120).filter(is_listed).with_columns(price=price)


@pytest.fixture(params=["products.csv", "products.xlsx"])
def template_path(request, tmp_path, priced_sales):
    """The path of a products template that `check` has written."""
    path = tmp_path / request.param
    shelfcast.check(priced_sales, products=path, write_products=path, quiet=True)
    return path


def test_summary_lists_first_rows(shopify_path):
    assert shelfcast.check(shopify_path, quiet=True).first_rows.rows() == [
        ("Quay", "Pie", START_DATE, 2, 4),
        ("Quay", "Pie", START_DATE, 1, 4),
    ]


def test_summary_lists_dropped_lines_by_reason(shopify_path):
    assert shelfcast.check(shopify_path, quiet=True).dropped.drop("file").rows() == [
        ("Cancelled at marks it as no sale", 2, 8, "4, 5"),
        ("Financial Status marks it as refunded", 1, 1, "6"),
    ]


def test_check_command_prints_first_rows_and_totals(shopify_path, run_command):
    stderr = " ".join(run_command("check", shopify_path).err.split())
    assert "Quay Pie 2024-03-05 2 4.00" in stderr
    assert "lines units takings 2 3 12.00" in stderr


def test_products_template_lists_active_items_at_latest_price(priced_sales, template_path):
    products = read_sales_inputs(priced_sales, products=template_path).products
    assert products["item", "price"].rows() == [("kit0", 3.5), ("kit1", 3.5)]


def test_write_products_does_not_overwrite_existing_file(priced_sales, template_path):
    original_content = template_path.read_bytes()
    with assert_input_error("invalid_output", "must be a new", option="write_products"):
        shelfcast.check(priced_sales, write_products=template_path)
    assert template_path.read_bytes() == original_content
