"""Plausibility checks on a complete sales table."""

from datetime import timedelta

import polars as pl
import pytest
from support.file_formats import build_panel_and_log, read_sales_inputs
from support.ingest_harness import START_DATE, assert_input_error, make_daily_sales

import shelfcast


def test_sales_reader_rejects_table_without_rows(write_sales):
    with assert_input_error("insufficient_data", "no sales", filename="sales.csv"):
        read_sales_inputs(write_sales("item,date,units\n"))


def test_sales_reader_warns_about_frequent_negative_quantities(rng):
    sales = make_daily_sales(rng).with_columns(pl.col("units") - 20)
    assert "negative" in " ".join(shelfcast.check(sales, quiet=True).warnings)


@pytest.mark.parametrize(("item_count", "gap_days"), [(3, 4), (3, 18), (1, 12)])
def test_date_range_check_rejects_isolated_last_row(rng, item_count, gap_days):
    sales = make_daily_sales(rng, item_count)
    outlier = sales.tail(1).with_columns(pl.col("date") + timedelta(gap_days))
    with assert_input_error("date_out_of_range", str(outlier["date"].item())):
        build_panel_and_log(pl.concat([sales, outlier]))


def test_date_range_check_accepts_complete_day_after_closure(rng):
    is_closed = pl.col("date").is_between(START_DATE + timedelta(45), START_DATE + timedelta(58))
    panel, _ = build_panel_and_log(make_daily_sales(rng, day_count=60).filter(~is_closed))
    assert panel.today_index == 60
