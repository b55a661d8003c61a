"""Conversion from the unit that a header or a cell names to the column's base unit."""

import pytest
from support.file_formats import read_unit_totals
from support.ingest_harness import PRODUCTS_CSV_HEADER, SALE_DATE, assert_input_error


@pytest.mark.parametrize(
    ("header", "cell", "expected_days"),
    [
        ("Shelf life (hours)", "24", 1),
        ("Shelf life [h]", "71", 2),
        ("shelf_life_hrs", "6", 1),
        ("Shelf life in weeks", "1.5", 10),
        ("ShelfLifeMonths", "2", 60),
        ("Shelf life (days)", "48 h", 2),
        ("Shelf life (hours)", "3 days", 3),
        ("shelf_life", "1 Woche", 7),
        ("shelf_life", "2.5", 2),
        ("Shelf life,Shelf life unit", "48,Hours", 2),
    ],
)
def test_shelf_life_is_converted_to_days_rounding_down(read_table, header, cell, expected_days):
    products = read_table("products", f"item,{header},price,cost\nSoup,{cell},4,2\n")
    assert products["shelf_life"].to_list() == [expected_days]


def test_prices_and_min_order_are_converted_to_base_units(read_table):
    content = "item,shelf_life,Price (pence),cost,Min order (dozen)\nSoup,3,450,75¢,2\n"
    assert read_table("products", content)["price", "cost", "min_order"].rows() == [(4.5, 0.75, 24)]


def test_lead_time_is_converted_to_days_rounding_up(read_table):
    locations = read_table("locations", "store,lead_time_hours\n12,36\n")
    assert locations["lead_time"].to_list() == [2]


def test_scale_is_converted_from_percent(read_table):
    menu = read_table("menu", "item,from,to,Scale (%)\nSoup,,,80\n007,,,50%\n")
    assert menu["scale"].to_list() == [0.8, 0.5]


def test_sales_quantity_is_converted_from_dozens(write_sales):
    path = write_sales("item,date,Units (dozen)\na,2024-03-25,2\n")
    assert read_unit_totals(path) == {("", "a", SALE_DATE): 24}


@pytest.mark.parametrize(
    ("table_name", "content_template", "column", "unit"),
    [
        ("products", "item,{},price,cost\nSoup,3,4,2\n", "Shelf life (shifts)", "shifts"),
        ("products", "item,shelf_life,price,{}\nSoup,3,4,2\n", "Cost (per case)", "per case"),
        ("stock", "store,item,{}\n12,Soup,2\n", "Units (cases)", "cases"),
    ],
)
def test_unit_conversion_rejects_unknown_unit_in_header(
    read_table, table_name, content_template, column, unit
):
    with assert_input_error(
        "invalid_value", f"'{unit}' cannot", filename=f"{table_name}.csv", column=column
    ):
        read_table(table_name, content_template.format(column))


@pytest.mark.parametrize(
    ("line", "column", "fragment"),
    [("Soup,3 shifts,4,2\n", "shelf_life", "'3 shifts'"), ("Soup,3,4,30%\n", "cost", "percentage")],
)
def test_unit_conversion_rejects_incompatible_unit_in_cell(read_table, line, column, fragment):
    with assert_input_error(
        "invalid_value", fragment, filename="products.csv", row=2, column=column
    ):
        read_table("products", PRODUCTS_CSV_HEADER + line)
