"""Encode and impute covariate values, so that every partition applies the same rule.

Each function collects a summary from the partitions, takes a decision for the chain from it, and
maps that decision over the partitions. `shelfcast.panel.covariates` has the computations.
"""

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.partition_layout import PartitionLayout
from shelfcast.panel.covariates.columns import build_category_flags, count_categories
from shelfcast.panel.covariates.imputation import (
    CovariateProfile,
    count_sales_rows_by_flag,
    fill_future_opening_flag,
    fill_missing_values,
    find_open_flag_value,
    sample_observed_values,
)
from shelfcast.panel.covariates.shared_values import (
    find_group_values,
    merge_group_values,
    replace_leading_periods,
)
from shelfcast.tables.keys import SERIES_KEYS

# For each partition, an array of shape [period, series], or [period, 1] if its series share it.
type PartitionedGrid = PartitionedCollection[Floats]

# About this many values decide whether a covariate is a flag, and give its median.
COVARIATE_SAMPLE_SIZE = 50_000


def encode_category_flags(
    label: str, rows: PartitionedCollection[pl.DataFrame], column: str
) -> dict[str, pl.Expr]:
    """Return a 0/1 expression for each frequent category of `column` in `rows`, by name.

    `label` is the prefix of the names.
    """
    return build_category_flags(label, column, rows.map_and_collect(count_categories, column))


def broadcast_shared_values(
    grids: PartitionedGrid, layout: PartitionLayout, test_start_index: int | None
) -> PartitionedGrid:
    """Return `grids` with gaps filled from the series that always have the same value.

    A period without a sale often has no row, and so no value. The series that share a value may
    be those of the chain, of a store or of an item. The periods before `test_start_index` are
    decided on their own, so that later rows cannot change them.
    """
    if test_start_index is None:
        return _broadcast_within_groups(grids, layout)
    training_grids = _broadcast_within_groups(
        grids.map(lambda grid: grid[:test_start_index]), layout
    )
    return _broadcast_within_groups(grids, layout).map(replace_leading_periods, training_grids)


def impute_covariate(
    name: str, grids: PartitionedGrid, layout: PartitionLayout, test_start_index: int | None
) -> PartitionedGrid:
    """Return the `grids` of the covariate `name` without NaN. See `fill_missing_values`.

    The values before `test_start_index`, or else the recorded ones, decide the rule. A covariate
    that has no value in any period is 0.
    """
    recorded_count = layout.timeline.recorded_period_count
    training_stop = test_start_index or recorded_count
    sample = _sample_values(grids, training_stop)
    if len(sample) == 0:
        sample = _sample_values(grids, None)
    if len(sample) == 0:
        return grids.map(np.zeros_like)

    profile = CovariateProfile.from_sample(name, sample)
    imputed_grids = grids.map(fill_missing_values, profile, recorded_count)
    if not profile.is_flag or not _has_missing_values(grids, slice(recorded_count, None)):
        return imputed_grids

    sales_row_counts = layout.panel_sources.map_and_collect(
        count_sales_rows_by_flag, imputed_grids, training_stop
    )
    open_value = find_open_flag_value(np.sum(sales_row_counts, 0))
    if open_value is None:
        return imputed_grids
    return layout.panel_sources.map(fill_future_opening_flag, grids, imputed_grids, open_value)


def _broadcast_within_groups(grids: PartitionedGrid, layout: PartitionLayout) -> PartitionedGrid:
    """Use the first grouping in which no series conflict: the chain, then stores, then items."""
    series = layout.series
    chain_values = _find_shared_values(grids, layout, np.zeros(len(series), int))
    if chain_values is not None:
        return grids.map(lambda _: chain_values)
    if not _has_missing_values(grids, slice(layout.timeline.recorded_period_count)):
        return grids
    for key in SERIES_KEYS:
        group_by_series = series[key].rank("dense").to_numpy().astype(int) - 1
        group_values = _find_shared_values(grids, layout, group_by_series)
        if group_values is not None:
            partition_groups = grids.scatter(layout.partition_index.split_array(group_by_series))
            return partition_groups.map(group_values.take, 1)
    return grids


def _find_shared_values(
    grids: PartitionedGrid, layout: PartitionLayout, group_by_series: Ints
) -> Floats | None:
    """Return the [period, group] values, or None if two series of a group ever differ."""
    partition_groups = grids.scatter(layout.partition_index.split_array(group_by_series))
    partition_results = grids.iter_results(find_group_values, partition_groups)
    return merge_group_values(partition_results, group_by_series.max() + 1)


def _sample_values(grids: PartitionedGrid, stop_period: int | None) -> Floats:
    size_per_partition = COVARIATE_SAMPLE_SIZE // len(grids) + 1
    samples = grids.map_and_collect(sample_observed_values, stop_period, size_per_partition)
    return np.concatenate(samples)


def _has_missing_values(grids: PartitionedGrid, periods: slice) -> bool:
    return any(grids.map_and_collect(lambda grid: np.isnan(grid[periods]).any()))
