"""Determine a chain's series, and assign its stores and their rows to partitions."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from math import ceil
from typing import cast

import numpy as np
import polars as pl

from shelfcast.arrays import Ints
from shelfcast.config.panel import PanelSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.partition_index import PartitionIndex
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.execution.store_shuffle import assign_contiguous_partitions, shuffle_by_store
from shelfcast.panel.assortment import build_series_table, find_new_stores, get_store_kitchens
from shelfcast.panel.builder import PanelSources
from shelfcast.panel.incomplete_sales import detect_sales_gaps, summarize_recent_sales
from shelfcast.panel.timeline import Timeline
from shelfcast.run_log import RunLog
from shelfcast.tables.categorical import decode_enum_columns
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS
from shelfcast.tables.store_split import split_rows_by_store

# Without a cluster, a panel may have this many series, and this many cells (series × periods).
MAX_LOCAL_SERIES = 1_000_000
MAX_LOCAL_PANEL_CELLS = 300_000_000
# A chain of up to this many times `block_size` cells is faster as one partition.
MAX_UNPARTITIONED_BLOCKS = 6
# Concurrent local tasks cover at most this many times `block_size` cells, whatever the CPU count.
MAX_CONCURRENT_BLOCKS = 32
# A co-location group is split if it is at least this many times the size of an average partition.
MIN_SPLIT_GROUP_SIZE = 1.5


@dataclass(frozen=True)
class LayoutOptions:
    """What a command requires of its panel, beyond the settings.

    Covariates, closures and the menu extend over the horizon, or `lookahead_days` if that is
    longer. With `single_partition`, the chain is one partition whatever its size.
    `select_test_start` returns the first period that a replay or a backtest tests. If it is set,
    no co-location group is split.
    """

    lookahead_days: int = 0
    single_partition: bool = False
    select_test_start: Callable[[Timeline], int] | None = None


@dataclass(frozen=True)
class PartitionLayout:
    """A chain's series and periods, and the tables from which each partition builds its panel."""

    inputs: Inputs
    series: pl.DataFrame  # The result of `build_series_table`.
    timeline: Timeline
    period_count: int  # The past periods, and the future ones that the panel covers.
    partition_index: PartitionIndex
    partition_inputs: PartitionedCollection[Inputs]
    panel_sources: PartitionedCollection[PanelSources]


def build_partition_layout(
    inputs: Inputs, timeline: Timeline, settings: PanelSettings, log: RunLog, options: LayoutOptions
) -> PartitionLayout:
    """Return `inputs` split into partitions of about `settings.block_size` cells each.

    Report gaps in the sales to `log`. Raise `InputError` if the panel is too large for one machine
    and `settings` names no cluster.
    """
    lookahead_periods = ceil(options.lookahead_days / timeline.periods.days_per_period)
    period_count = timeline.today_index + max(timeline.horizon, lookahead_periods) + 1
    series = _collect_series_table(inputs, timeline)
    if not settings.cluster:
        _check_local_limits(len(series), period_count, timeline.periods.unit, inputs.sales.label)

    stores = series.group_by("store", maintain_order=True).len()
    store_partitions = _assign_store_partitions(
        inputs,
        stores,
        _choose_partition_count(len(series), timeline, settings, options),
        timeline.periods.to_date(timeline.today_index),
        can_split_groups=options.select_test_start is None,
    )
    partition_by_store = dict(zip(stores["store"], store_partitions.tolist(), strict=True))
    partition_index = PartitionIndex.from_assignments(store_partitions.repeat(stores["len"]))
    series_by_partition = partition_index.series_by_partition

    sales_rows = cast(PartitionedCollection[pl.DataFrame], inputs.sales.rows)
    if len(sales_rows) + len(series_by_partition) > 2:
        sales_rows = shuffle_by_store(sales_rows, partition_by_store, inputs.sales.empty_frame)
    max_partition_cells = max(map(len, series_by_partition)) * period_count
    sales_rows = sales_rows.limit_concurrency(
        MAX_CONCURRENT_BLOCKS * settings.block_size // max_partition_cells
    )
    partition_inputs = sales_rows.scatter(inputs.split_by_partition(partition_by_store))

    sales_gaps = inputs.sales.gaps
    if sales_gaps is None:
        summaries = sales_rows.map_and_collect(summarize_recent_sales, partition_inputs, timeline)
        sales_gaps = detect_sales_gaps(summaries, timeline, log)
    gaps_by_partition = split_rows_by_store(sales_gaps, partition_by_store)
    partition_series = sales_rows.scatter(series[indices] for indices in series_by_partition)
    partition_gaps = sales_rows.scatter(
        gaps_by_partition.get(partition, sales_gaps.clear()) for partition in range(len(sales_rows))
    )
    panel_sources = partition_inputs.map(
        PanelSources.from_tables,
        partition_series,
        sales_rows,
        partition_gaps,
        timeline,
        period_count,
    )
    return PartitionLayout(
        inputs, series, timeline, period_count, partition_index, partition_inputs, panel_sources
    )


def assign_colocation_groups(inputs: Inputs, rows: pl.DataFrame, planning_date: date) -> Ints:
    """Return the [row] co-location group, numbered from 0, of each `store` in `rows`.

    The stores of a group must be ordered for together. They share a kitchen that has a capacity or
    a batch size, or one is new on `planning_date` and takes its forecast from the other.
    """
    stores = rows.select("store").unique(maintain_order=True)
    group_by_store = np.arange(len(stores))
    if inputs.kitchens is not None:
        has_limit = pl.coalesce("capacity", "batch_size").is_not_null()
        limited_kitchens = inputs.kitchens.filter(has_limit)["kitchen"]
        store_kitchens = get_store_kitchens(inputs, stores).to_numpy()
        _, first_store_by_kitchen, kitchen_indices = np.unique(
            store_kitchens, return_index=True, return_inverse=True
        )
        group_by_store = np.where(
            np.isin(store_kitchens, limited_kitchens),
            first_store_by_kitchen[kitchen_indices],
            group_by_store,
        )
    index_by_store = {store: index for index, store in enumerate(stores["store"])}
    for new_store, analog_store, _ in find_new_stores(inputs, planning_date).rows():
        if new_store in index_by_store and analog_store in index_by_store:
            is_in_new_store_group = group_by_store == group_by_store[index_by_store[new_store]]
            group_by_store[is_in_new_store_group] = group_by_store[index_by_store[analog_store]]
    store_indices = rows["store"].replace_strict(index_by_store, return_dtype=pl.Int64).to_numpy()
    return _encode_group_labels(group_by_store)[store_indices]


def group_colocated_partitions(
    partitioned_panel: PartitionedPanel, inputs: Inputs
) -> list[list[int]]:
    """Return the partitions of each co-location group that was split, and each other one alone."""
    panel_index = partitioned_panel.panel_index
    planning_date = panel_index.periods.to_date(panel_index.today_index)
    group_by_series = assign_colocation_groups(inputs, panel_index.series, planning_date)
    series_by_partition = partitioned_panel.partition_index.series_by_partition
    partitions_by_group = defaultdict(list)
    for partition, series_indices in enumerate(series_by_partition):
        partitions_by_group[group_by_series[series_indices[0]]].append(partition)
    return list(partitions_by_group.values())


def _collect_series_table(inputs: Inputs, timeline: Timeline) -> pl.DataFrame:
    """Return the series that have a sales row in the recorded periods, or are announced."""
    first_date, last_date = timeline.periods.get_date_range(timeline.recorded_period_count)
    key_tables = inputs.sales.rows.map_and_collect(_select_series_keys, first_date, last_date)
    planning_date = timeline.periods.to_date(timeline.today_index)
    return build_series_table(inputs, pl.concat(key_tables).unique(), planning_date)


def _select_series_keys(rows: pl.DataFrame, first_date: date, last_date: date) -> pl.DataFrame:
    is_in_range = pl.col("date").is_between(first_date, last_date)
    keys = rows.lazy().filter(is_in_range).select(SERIES_KEYS).unique()
    return decode_enum_columns(keys.collect(engine="streaming"))


def _check_local_limits(
    series_count: int, period_count: int, period_unit: str, sales_label: str
) -> None:
    if series_count > MAX_LOCAL_SERIES or series_count * period_count > MAX_LOCAL_PANEL_CELLS:
        raise InputError(
            "limit_exceeded",
            f"The sales have {series_count:,} series of {period_count:,} {period_unit}s, past the "
            f"limit of {MAX_LOCAL_SERIES:,} series or {MAX_LOCAL_PANEL_CELLS:,} values.",
            source=sales_label,
            option="since",
            hint=t"Check {OptionName('store')} and {OptionName('item')}, or use "
            t"{OptionName('since')}, {OptionName('frequency')}, fewer stores or "
            t"{OptionName('cluster')}.",
        )


def _choose_partition_count(
    series_count: int, timeline: Timeline, settings: PanelSettings, options: LayoutOptions
) -> int:
    # The lookahead is left out, so that a plan and a forecast have the same partitions.
    size_in_blocks = series_count * (timeline.today_index + timeline.horizon) / settings.block_size
    if options.single_partition or size_in_blocks <= MAX_UNPARTITIONED_BLOCKS:
        return 1
    return round(size_in_blocks)


def _assign_store_partitions(
    inputs: Inputs,
    stores: pl.DataFrame,
    partition_count: int,
    planning_date: date,
    *,
    can_split_groups: bool,
) -> Ints:
    """Return the [store] partition of each of `stores`, whose column `len` counts its series.

    A co-location group stays in one partition, unless it is large and `can_split_groups` is set.
    It then gets partitions that hold no other store, which `group_colocated_partitions` finds
    again. A new store always stays with its analog. `partition_count` is approximate.
    """
    series_counts = stores["len"].to_numpy()
    colocation_groups = assign_colocation_groups(inputs, stores, planning_date)
    analog_groups = assign_colocation_groups(replace(inputs, kitchens=None), stores, planning_date)
    if can_split_groups:
        group_series_counts = np.bincount(colocation_groups, series_counts)
        relative_group_sizes = group_series_counts * partition_count / series_counts.sum()
        is_in_split_group = (relative_group_sizes >= MIN_SPLIT_GROUP_SIZE)[colocation_groups]
    else:
        is_in_split_group = np.zeros(len(stores), bool)

    # Each split group is a pool that is partitioned on its own. Pool -1 holds all other stores.
    pool_by_store = np.where(is_in_split_group, colocation_groups, -1)
    indivisible_groups = np.where(is_in_split_group, analog_groups, colocation_groups)
    store_partitions = np.full(len(stores), -1)
    for pool in np.unique(pool_by_store):
        is_in_pool = pool_by_store == pool
        pool_groups = _encode_group_labels(indivisible_groups[is_in_pool])
        pool_series_counts = series_counts[is_in_pool]
        pool_partition_count = max(
            round(partition_count * pool_series_counts.sum() / series_counts.sum()), 1
        )
        group_partitions = assign_contiguous_partitions(
            np.bincount(pool_groups, pool_series_counts).astype(int), pool_partition_count
        )
        store_partitions[is_in_pool] = store_partitions.max() + 1 + group_partitions[pool_groups]
    return store_partitions


def _encode_group_labels(group_labels: Ints) -> Ints:
    """Return `group_labels` as consecutive integers from 0, in the same order."""
    return np.unique(group_labels, return_inverse=True)[1]
