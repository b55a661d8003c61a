"""Parsing of number and text cells."""

from datetime import timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from support.file_formats import (
    SALES_HEADER,
    build_panel_and_log,
    make_workbook_bytes,
    read_sales_inputs,
    read_unit_totals,
)
from support.ingest_harness import (
    SALE_DATE,
    START_DATE,
    VALID_SALES_CSV,
    assert_input_error,
    make_daily_sales,
)

from shelfcast.ingest.formats.database import convert_query_rows


def make_two_item_rows(units_cells):
    return [["n", item, SALE_DATE, cell] for item, cell in zip("ab", units_cells, strict=True)]


def read_units_in_key_order(sales, **options):
    return [units for _, units in sorted(read_unit_totals(sales, **options).items())]


@pytest.mark.parametrize(
    ("cell", "fragment"),
    [("3 4", "not a number"), ("inf", "not a number"), ("4006381333931", "too large")],
)
def test_number_parser_rejects_invalid_quantity(write_sales, cell, fragment):
    path = write_sales(f"{VALID_SALES_CSV}soup,2024-03-26,{cell}\n")
    with assert_input_error("invalid_value", fragment, filename="sales.csv", row=3, column="units"):
        read_sales_inputs(path)


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_number_parser_rejects_ambiguous_separator(write_sales, delimiter):
    path = write_sales("item,date,units\na,2024-03-25,1.234\n".replace(",", delimiter))
    with assert_input_error(
        "ambiguous_value", "`decimal='comma'`", filename="sales.csv", row=2, column="units"
    ):
        read_sales_inputs(path)


@pytest.mark.parametrize(("decimal", "expected_units"), [("comma", 1234), ("point", 1.234)])
def test_decimal_option_resolves_ambiguous_separator(write_sales, decimal, expected_units):
    path = write_sales("item;date;units\na;2024-03-25;1.234\n")
    assert read_unit_totals(path, decimal=decimal) == {("", "a", SALE_DATE): expected_units}


@pytest.mark.parametrize(
    ("content", "expected_units"),
    [
        ("item;date;units;price\na;2024-03-25;1.234;3,50 €\n", 1234),
        ('item,date,units\na,2024-03-25,"1,234"\n', 1234),
        ('item,date,units,price\na,2024-03-25,"1,234","3,50"\n', 1.234),
    ],
)
def test_number_parser_infers_separator_from_rest_of_file(write_sales, content, expected_units):
    assert read_unit_totals(write_sales(content)) == {("", "a", SALE_DATE): expected_units}


@pytest.mark.parametrize("source_type", ["workbook", "pandas"])
@pytest.mark.parametrize(
    ("units_cells", "options", "expected_units"),
    [
        ((11.125, 2), {"decimal": "comma"}, [11.125, 2]),
        ((11.25, "1.234"), {"decimal": "comma"}, [11.25, 1234]),
        ((1.234, "3,5"), {}, [1.234, 3.5]),
    ],
)
def test_decimal_comma_applies_to_text_cells_only(
    write_sales, source_type, units_cells, options, expected_units
):
    rows = make_two_item_rows(units_cells)
    if source_type == "workbook":
        sales = write_sales(make_workbook_bytes({"Export": [SALES_HEADER, *rows]}))
    else:
        sales = pd.DataFrame(rows, columns=SALES_HEADER)
    assert read_units_in_key_order(sales, **options) == expected_units


@pytest.mark.parametrize("make_frame", [pd.DataFrame, convert_query_rows])
def test_decimal_comma_does_not_apply_to_decimal_objects(make_frame):
    frame = make_frame(make_two_item_rows([Decimal("11.250"), Decimal("2.000")]))
    frame.columns = SALES_HEADER
    assert read_units_in_key_order(frame, decimal="comma") == [11.25, 2]


@pytest.mark.parametrize(
    "content",
    [
        make_workbook_bytes({"Export": [SALES_HEADER, [12, 4006381333931, SALE_DATE, 1.234]]}),
        "store,item,date,units\n12.0,4006381333931.0,2024-03-25,1.234\n",
    ],
    ids=["workbook", "csv"],
)
def test_text_parser_formats_numeric_ids_as_integers(write_sales, content):
    assert read_unit_totals(write_sales(content)) == {("12", "4006381333931", SALE_DATE): 1.234}


def test_text_parser_rejects_id_in_scientific_notation(write_sales):
    path = write_sales(VALID_SALES_CSV + "4.00638E+12,2024-03-26,1\n")
    with assert_input_error(
        "invalid_value", "Excel has rounded", filename="sales.csv", row=3, column="item"
    ):
        read_sales_inputs(path)


@pytest.mark.parametrize(
    ("past_token", "future_token"), [("none", "none"), ("no", "No"), ("none", None)]
)
def test_none_tokens_map_to_one_category_in_sales_and_future(rng, past_token, future_token):
    offers = pl.Series(["BOGO", past_token, past_token] * 20)
    sales = make_daily_sales(rng, item_count=1, day_count=60).with_columns(offer=offers)
    future = pl.DataFrame({"date": [START_DATE + timedelta(60)], "offer": [future_token]})
    panel, _ = build_panel_and_log(sales, future=future)
    future_values = {name: values[60, 0] for name, values in panel.known_covariates.items()}
    assert future_values == {"offer: BOGO": 0, f"offer: {past_token}": 1}
