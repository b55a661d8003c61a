"""Quoting, line endings and malformed rows in delimited text."""

import csv
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.file_formats import read_sales_inputs, read_unit_totals, write_input_file
from support.ingest_harness import SALE_DATE, VALID_SALES_CSV, assert_input_error

from shelfcast.export.table_encoding import encode_csv

FORMULA_LIKE_ITEMS_STRATEGY = st.lists(
    st.text("=+-@'1a,\"", min_size=1, max_size=4).map(lambda prefix: f"{prefix}z"),
    min_size=1,
    max_size=6,
)


@pytest.fixture(scope="module")
def sales_path(tmp_path_factory):
    """A module-scoped path, because Hypothesis does not reset function-scoped fixtures."""
    return tmp_path_factory.mktemp("delimited") / "sales"


def encode_sales_csv(items):
    return encode_csv(pl.DataFrame({"item": items, "date": SALE_DATE, "units": 1}))


@settings(max_examples=40)
@given(st.lists(st.text("ab\"' ", min_size=1, max_size=4), min_size=1, max_size=6))
def test_csv_reader_keeps_rows_with_unescaped_quotes(sales_path, suffixes):
    items = [f"x{index}{suffix}" for index, suffix in enumerate(suffixes)]
    body = "".join(f"{item},2024-03-{index + 10},{index}\n" for index, item in enumerate(items))
    write_input_file(sales_path, "item,date,units\n" + body)
    rows = read_sales_inputs(sales_path).sales.collect_rows()
    assert rows["item"].to_list() == [item.strip() for item in items]
    assert rows["units"].to_list() == list(range(len(items)))


@given(FORMULA_LIKE_ITEMS_STRATEGY)
def test_csv_encoder_escapes_formula_prefixes(items):
    rows = csv.reader(io.StringIO(encode_sales_csv(items).decode()))
    assert not any(row[0][0] in "=+-@" for row in rows)


@given(FORMULA_LIKE_ITEMS_STRATEGY)
def test_csv_reader_unescapes_formula_prefixes(sales_path, items):
    write_input_file(sales_path, encode_sales_csv(items))
    assert read_sales_inputs(sales_path).sales.collect_rows()["item"].to_list() == items


def test_csv_reader_accepts_byte_order_mark_before_quoted_header(write_sales):
    path = write_sales('"item","date","units"\n"crème",2024-03-25,2\n'.encode("utf-8-sig"))
    assert read_unit_totals(path) == {("", "crème", SALE_DATE): 2}


def test_csv_reader_accepts_cr_line_endings_with_lf_in_cell(write_sales):
    path = write_sales('item,date,note,units\ra,2024-03-25,"ring\ntwice",2\ra,2024-03-25,,1\r')
    assert read_unit_totals(path) == {("", "a", SALE_DATE): 3}


def test_csv_reader_accepts_space_between_delimiter_and_quote(write_sales):
    path = write_sales('item, date, units\n"a", 2024-03-25, "1,234.5"\n')
    assert read_unit_totals(path) == {("", "a", SALE_DATE): 1234.5}


def test_csv_reader_rejects_row_with_extra_cell(write_sales):
    path = write_sales(VALID_SALES_CSV + "soup, large,2024-03-26,1\n")
    with assert_input_error("invalid_format", "4 cells", "quotes", filename="sales.csv", row=3):
        read_sales_inputs(path)


@pytest.mark.parametrize("next_line", ["soup,2024-03-27,1\n", '"pie,2024-03-27,1\n'])
def test_csv_reader_rejects_unclosed_quote(write_sales, next_line):
    path = write_sales(VALID_SALES_CSV + '"soup,2024-03-26,1\n' + next_line)
    with assert_input_error("invalid_format", "quote", filename="sales.csv", row=3):
        read_sales_inputs(path)
