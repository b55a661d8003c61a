"""Merging of several sales files whose dates overlap."""

from datetime import timedelta

import polars as pl
import pytest
from support.file_formats import (
    SERIALIZERS_BY_FORMAT,
    format_sales_csv,
    read_sales_inputs,
    read_unit_totals,
    write_input_file,
)
from support.ingest_harness import (
    SALE_DATE,
    SALES_ROWS,
    assert_input_error,
    compute_unit_totals,
    index_units_by_key,
    make_daily_sales,
)

EXPECTED_TOTALS = index_units_by_key(SALES_ROWS)


@pytest.fixture(scope="module")
def overlapping_paths(tmp_path_factory):
    """Two files that cover `SALES_ROWS` and share four days, in a directory with non-data files.

    The last day of the first file is incomplete, and the second spells the store ids differently.
    """
    directory = tmp_path_factory.mktemp("overlap")
    incomplete_date = SALE_DATE + timedelta(3)
    earlier_rows = [
        (store, item, day, units / 2 if day == incomplete_date else units)
        for store, item, day, units in SALES_ROWS
        if day <= incomplete_date
    ]
    store_aliases = {"007": "7", "north": "NORTH"}
    later_rows = [
        (store_aliases[store], item, day, units)
        for store, item, day, units in SALES_ROWS
        if day >= SALE_DATE
    ]
    write_input_file(directory / "~$b.xlsx", "a lock file")
    write_input_file(directory / "Icon\r", "")
    write_input_file(directory / "chain.toml", "seed = 1")
    return [
        write_input_file(directory / "a [1].csv", format_sales_csv(earlier_rows)),
        write_input_file(directory / "b.xlsx", SERIALIZERS_BY_FORMAT["excel"](later_rows)),
    ]


@pytest.fixture
def conflicting_frames(tmp_path, rng):
    """Two independent samples for the same items and dates, written to files under `tmp_path`."""
    frames = [make_daily_sales(rng), make_daily_sales(rng, day_count=61)]
    for filename, frame in zip(["a.csv", "b.csv"], frames, strict=True):
        write_input_file(tmp_path / "2024" / filename, frame.write_csv())
    return frames


def test_merge_counts_shared_days_once_for_path_list(overlapping_paths):
    assert read_unit_totals(overlapping_paths) == EXPECTED_TOTALS


def test_merge_counts_repeated_path_once(overlapping_paths):
    assert read_unit_totals([*overlapping_paths, overlapping_paths[0]]) == EXPECTED_TOTALS


def test_merge_counts_shared_days_once_for_directory(overlapping_paths):
    assert read_unit_totals(overlapping_paths[0].parent) == EXPECTED_TOTALS


def test_merge_counts_shared_days_once_for_glob_pattern(overlapping_paths):
    assert read_unit_totals(overlapping_paths[0].parent / "*.*") == EXPECTED_TOTALS


def test_merge_keeps_files_of_different_stores(tmp_path):
    paths = []
    for store in ("007", "north"):
        store_rows = [row for row in SALES_ROWS if row[0] == store]
        paths.append(write_input_file(tmp_path / store, format_sales_csv(store_rows)))
    assert read_unit_totals(paths) == EXPECTED_TOTALS


@pytest.mark.usefixtures("conflicting_frames")
def test_merge_requires_overlap_option_for_conflicting_files(tmp_path):
    with assert_input_error(
        "conflicting_rows", "`overlap='add'`", "`overlap='latest'`", option="overlap"
    ):
        read_sales_inputs(tmp_path)


def test_overlap_add_sums_conflicting_files(tmp_path, conflicting_frames):
    expected = compute_unit_totals(pl.concat(conflicting_frames))
    assert read_unit_totals(tmp_path, overlap="add") == expected


def test_overlap_latest_keeps_later_file(tmp_path, conflicting_frames):
    expected = compute_unit_totals(conflicting_frames[-1])
    assert read_unit_totals(tmp_path, overlap="latest") == expected
