"""A panel that is built in partitions equals the unpartitioned one."""

import numpy as np
import polars as pl
import pytest
from support.factories import get_date
from support.partitioned_chain import (
    THREE_PARTITION_BLOCK_SIZE,
    assert_panels_equal,
    build_panel_with_log,
    enable_small_partitions,
    make_chain_options,
)

IS_LAST_DAY = pl.col("date") == get_date(-1)


@pytest.fixture(scope="module", autouse=True)
def small_partitions():
    """Allow partitions that are small enough for the test data."""
    with enable_small_partitions():
        yield


@pytest.fixture(scope="module")
def chain_options():
    """Return the inputs and options of the test chain."""
    return make_chain_options()


@pytest.fixture(scope="module")
def unpartitioned_build(chain_options):
    """Return the test chain's panel and log, built with the default `block_size`."""
    return build_panel_with_log(**chain_options)


@pytest.fixture(scope="module")
def partitioned_build(chain_options):
    """Return the test chain's panel and log, built in three partitions."""
    return build_panel_with_log(**chain_options, block_size=THREE_PARTITION_BLOCK_SIZE)


@pytest.fixture(scope="module")
def sales_with_store_gap(chain_options):
    """Return the test chain's sales without the last day of store s6."""
    return chain_options["sales"].filter(~(IS_LAST_DAY & (pl.col("store") == "s6")))


def collect_partitioned_panel(sales):
    """Return the panel of `sales`, built in partitions and then merged."""
    partitioned_panel, _ = build_panel_with_log(sales=sales, block_size=THREE_PARTITION_BLOCK_SIZE)
    return partitioned_panel.collect_panel()


def test_build_panel_partitions_by_block_size(unpartitioned_build, partitioned_build):
    unpartitioned_panel, _ = unpartitioned_build
    partitioned_panel, _ = partitioned_build
    assert len(unpartitioned_panel.panels) == 1
    assert len(partitioned_panel.panels) == 3


def test_build_panel_finds_covariates_in_sales_and_joined_tables(unpartitioned_build):
    unpartitioned_panel, _ = unpartitioned_build
    expected_names = {"offer", "rain", "festival: fair", "event 1", "kind: b"}
    assert set(unpartitioned_panel.collect_panel().known_covariates) >= expected_names


def test_build_panel_result_is_independent_of_partitions(unpartitioned_build, partitioned_build):
    unpartitioned_panel, _ = unpartitioned_build
    partitioned_panel, _ = partitioned_build
    assert_panels_equal(partitioned_panel.collect_panel(), unpartitioned_panel.collect_panel())


def test_build_panel_log_is_independent_of_partitions(unpartitioned_build, partitioned_build):
    _, expected_log = unpartitioned_build
    _, actual_log = partitioned_build
    assert actual_log == expected_log


@pytest.mark.parametrize("partition_column", ["store", "date", "market"])
def test_build_panel_from_hive_directory_equals_panel_from_frame(
    chain_options, tmp_path, partition_column
):
    sales = chain_options["sales"].filter(pl.col("date") >= get_date(-30))
    sales = sales.with_columns(store="00" + pl.col("store").str.tail(1))
    sales = sales.with_columns(market=pl.when(pl.col("store") < "004").then(pl.lit("a/b c")))
    sales_directory = tmp_path / "sales"
    sales.write_parquet(sales_directory, partition_by=partition_column)
    # Spark and Dask keep the partition column only in the path, and add a marker file.
    for path in sales_directory.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop(partition_column).write_parquet(path)
    (sales_directory / "_SUCCESS").touch()

    expected, _ = build_panel_with_log(sales=sales, block_size=200)
    actual, _ = build_panel_with_log(sales=sales_directory, block_size=200)

    assert actual.panel_index.series["store"][0] == "000"
    assert_panels_equal(actual.collect_panel(), expected.collect_panel())


def test_build_panel_marks_only_the_missing_store_as_unknown(sales_with_store_gap):
    panel = collect_partitioned_panel(sales_with_store_gap)
    assert set(panel.series["store"].filter(np.isnan(panel.units[-1]))) == {"s6"}


def test_build_panel_marks_incomplete_day_as_unknown_in_all_partitions(sales_with_store_gap):
    reduced_units = pl.when(IS_LAST_DAY).then(pl.col("units") * 0.4).otherwise("units")
    panel = collect_partitioned_panel(sales_with_store_gap.with_columns(units=reduced_units))
    assert np.isnan(panel.units[-1]).all()
