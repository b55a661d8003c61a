"""Removal of total rows and excluded rows from the sales, and normalization of item ids."""

from datetime import timedelta

from support.file_formats import format_sales_csv, read_unit_totals
from support.ingest_harness import SALE_DATE, SALES_ROWS, index_units_by_key


def test_cleaning_drops_total_row_that_equals_sum_of_items(write_sales):
    path = write_sales("item,date,units\na,2024-03-25,2\nTotal,2024-03-25,2\n")
    assert read_unit_totals(path) == {("", "a", SALE_DATE): 2}


def test_cleaning_keeps_item_named_total_that_differs_from_sum(write_sales):
    path = write_sales("item,date,units\na,2024-03-25,5\nTotal,2024-03-25,2\n")
    assert read_unit_totals(path) == {("", "a", SALE_DATE): 5, ("", "Total", SALE_DATE): 2}


def test_cleaning_merges_ids_that_differ_in_case_or_whitespace(write_sales):
    spellings = ["Rye loaf", "rye loaf", "Rye\N{NO-BREAK SPACE}loaf", "Rye  loaf "]
    rows = [
        ("north", spelling, SALE_DATE + timedelta(offset), 1.0)
        for offset, spelling in enumerate(spellings)
    ]
    totals = read_unit_totals(write_sales(format_sales_csv(rows)))
    assert {item for _, item, _ in totals} == {"Rye loaf"}


def test_cleaning_merges_rare_spelling_in_transaction_lines(write_sales):
    spellings = ["PIE", *["Pie"] * 6]
    rows = [("north", item, SALE_DATE, units) for units, item in enumerate(spellings, start=1)]
    totals = read_unit_totals(write_sales(format_sales_csv(rows)))
    assert totals == {("north", "Pie", SALE_DATE): 28}


def test_cleaning_keeps_case_variants_with_separate_daily_rows(write_sales):
    rows = [("north", "aB1", SALE_DATE, 1.0), ("north", "Ab1", SALE_DATE, 2.0)]
    assert read_unit_totals(write_sales(format_sales_csv(rows))) == index_units_by_key(rows)


def test_since_and_exclude_options_filter_rows(write_sales):
    expected = {
        (store, item, day): units
        for store, item, day, units in SALES_ROWS
        if day >= SALE_DATE and item != "crème brûlée"
    }
    path = write_sales(format_sales_csv(SALES_ROWS))
    assert read_unit_totals(path, since=SALE_DATE, exclude="Crème Brûlée") == expected
