"""Parsing of date cells, and inference of the order of day, month and year."""

from datetime import date, timedelta

import pytest
from support.file_formats import format_sales_csv, read_sales_inputs, read_unit_totals
from support.ingest_harness import (
    SALE_DATE,
    VALID_SALES_CSV,
    assert_input_error,
    index_units_by_key,
)

DAILY_ROWS = [("north", "a", SALE_DATE + timedelta(offset), 1.0) for offset in range(40)]
MONTHLY_ROWS = [
    ("north", "a", date(year, month, 1), 1.0)
    for year in range(2001, 2021)
    for month in range(1, 13)
]
YEAR_FIRST_CSV = format_sales_csv(DAILY_ROWS, format_date="{:%y-%m-%d}".format)


def assert_date_error(code, fragment, row):
    return assert_input_error(code, fragment, filename="sales.csv", row=row, column="date")


@pytest.mark.parametrize(
    ("cell", "fragment"), [("2024-02-30", "2024-02-30"), ("2204-03-26", "mistyped year")]
)
def test_date_parser_rejects_invalid_date(write_sales, cell, fragment):
    with assert_date_error("invalid_value", fragment, row=3):
        read_sales_inputs(write_sales(f"{VALID_SALES_CSV}soup,{cell},1\n"))


def test_date_parser_rejects_ambiguous_day_month_order(write_sales):
    with assert_date_error("ambiguous_value", "`date_format=", row=2):
        read_sales_inputs(write_sales("item,date,units\na,03/04/2024,1\n"))


def test_date_parser_rejects_mixed_day_month_orders(write_sales):
    with assert_date_error("invalid_value", "different order", row=2):
        read_sales_inputs(write_sales("item,date,units\na,13/04/2024,1\na,04/14/2024,1\n"))


def test_date_parser_rejects_ambiguous_leading_two_digit_year(write_sales):
    with assert_date_error("ambiguous_value", "`date_format`, such as %y-%m-%d", row=2):
        read_sales_inputs(write_sales(YEAR_FIRST_CSV))


@pytest.mark.parametrize("rows", [DAILY_ROWS, MONTHLY_ROWS], ids=["daily", "monthly"])
def test_date_parser_infers_trailing_two_digit_year(write_sales, rows):
    path = write_sales(format_sales_csv(rows, format_date="{:%d.%m.%y}".format))
    assert read_unit_totals(path) == index_units_by_key(rows)


def test_date_format_option_resolves_leading_two_digit_year(write_sales):
    totals = read_unit_totals(write_sales(YEAR_FIRST_CSV), date_format="%y-%m-%d")
    assert totals == index_units_by_key(DAILY_ROWS)


def test_date_format_option_supports_day_of_year(write_sales):
    path = write_sales("item,date,units\na,24|85,2\n")
    assert read_unit_totals(path, date_format="%y|%j") == {("", "a", SALE_DATE): 2}


def test_date_format_option_rejects_mismatching_date(write_sales):
    path = write_sales("item,date,units\na,04/12/2024,1\na,04/13/2024,1\n")
    with assert_date_error("invalid_value", "`date_format`", row=3):
        read_sales_inputs(path, date_format="%d/%m/%Y")
