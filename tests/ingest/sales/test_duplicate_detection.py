"""Detection of exports that are repeated within one sales table."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from support.file_formats import read_unit_totals
from support.ingest_harness import (
    START_DATE,
    compute_unit_totals,
    make_daily_sales,
    make_transaction_lines,
)

import shelfcast

# The bounds of the date range that two overlapping exports share.
SECOND_EXPORT_START = START_DATE + timedelta(40)
FIRST_EXPORT_END = START_DATE + timedelta(50)
IS_IN_SECOND_EXPORT = pl.col("date") >= SECOND_EXPORT_START


@pytest.fixture
def daily_sales(rng):
    return make_daily_sales(rng)


@pytest.fixture
def timestamped_lines(rng):
    return make_transaction_lines(rng, item_count=5, lines_per_day=30, has_time_of_day=True)


def assert_totals_equal(sales, expected_sales, **options):
    assert read_unit_totals(sales, **options) == compute_unit_totals(expected_sales)


def test_deduplication_drops_repeated_export(daily_sales):
    assert_totals_equal(pl.concat([daily_sales, daily_sales]), daily_sales)


def test_deduplication_drops_repeated_export_after_sorting(daily_sales):
    assert_totals_equal(pl.concat([daily_sales, daily_sales]).sort("date"), daily_sales)


def test_deduplication_drops_repeated_item(daily_sales):
    assert_totals_equal(pl.concat([daily_sales, daily_sales.filter(item="kit1")]), daily_sales)


def test_deduplication_drops_repeated_day(daily_sales):
    repeated_day = daily_sales.filter(date=FIRST_EXPORT_END)
    assert_totals_equal(pl.concat([daily_sales, repeated_day]), daily_sales)


def test_deduplication_replaces_incomplete_last_day_of_earlier_export(daily_sales):
    first_export = daily_sales.filter(pl.col("date") <= FIRST_EXPORT_END).with_columns(
        units=pl.when(date=FIRST_EXPORT_END).then(1.0).otherwise("units")
    )
    second_export = daily_sales.filter(IS_IN_SECOND_EXPORT)
    assert_totals_equal(pl.concat([first_export, second_export]), daily_sales)


def test_deduplication_merges_rolling_seven_day_exports(daily_sales):
    exports = [
        daily_sales.filter(pl.col("date").is_between(end_date - timedelta(6), end_date))
        for end_date in daily_sales["date"].unique().sort()
    ]
    assert_totals_equal(pl.concat(exports), daily_sales)


def test_deduplication_drops_overlap_of_constant_sales(daily_sales):
    sales = daily_sales.with_columns(units=20.0)
    assert_totals_equal(pl.concat([sales, sales.filter(IS_IN_SECOND_EXPORT)]), sales)


def test_deduplication_drops_repeated_timestamped_lines(timestamped_lines):
    assert_totals_equal(pl.concat([timestamped_lines, timestamped_lines]), timestamped_lines)


def test_deduplication_merges_overlapping_timestamped_exports(timestamped_lines):
    exports = [timestamped_lines.head(1517), timestamped_lines.filter(IS_IN_SECOND_EXPORT)]
    assert_totals_equal(pl.concat(exports), timestamped_lines)


def test_deduplication_warning_names_overlap_option(daily_sales):
    result = shelfcast.check(pl.concat([daily_sales, daily_sales]), quiet=True)
    assert "--overlap add" in result.warnings[0]


def test_overlap_add_disables_deduplication(daily_sales):
    sales = pl.concat([daily_sales, daily_sales])
    assert_totals_equal(sales, sales, overlap="add")


@pytest.mark.parametrize("item_count", [1, 2, 10])
@pytest.mark.parametrize("lines_per_day", [0.5, 2, 8, 40])
def test_deduplication_keeps_coincidentally_identical_lines(rng, item_count, lines_per_day):
    lines = make_transaction_lines(
        rng, item_count, lines_per_day, has_time_of_day=False, day_count=300
    )
    assert_totals_equal(lines, lines)
    assert_totals_equal(lines.sample(fraction=1, shuffle=True, seed=0), lines)


@pytest.mark.parametrize("item_count", [1, 2, 10])
def test_deduplication_keeps_pairs_of_single_unit_lines(rng, item_count):
    lines = make_daily_sales(rng, item_count).with_columns(units=1.0)
    sales = pl.concat([lines, lines]).sort("date")
    assert_totals_equal(sales, sales)


def test_deduplication_keeps_rows_that_differ_in_extra_column():
    channel_sales = make_daily_sales(np.random.default_rng(1))
    sales = pl.concat(channel_sales.with_columns(way=pl.lit(channel)) for channel in "ab")
    assert_totals_equal(sales, sales)
