"""Merging of several sales files into one table, in which overlapping days count once."""

from collections import Counter
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.config.inputs import InputSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.store_shuffle import assign_contiguous_partitions, shuffle_by_store
from shelfcast.formatting import format_count
from shelfcast.ingest.sales.cleaning import normalize_case_and_spaces, summarize_dropped_lines
from shelfcast.ingest.sales.duplicate_detection import drop_rows_by_index, find_duplicate_rows
from shelfcast.run_log import RunLog
from shelfcast.tables.keys import SERIES_KEYS, normalize_header
from shelfcast.tables.sales import DroppedLines

# Files that mostly disagree, on at least this many dates, are not two exports of the same sales.
MIN_CONFLICTING_DAYS = 7
SERIES_DAY_KEYS = (*SERIES_KEYS, "date")

type DatasetKey = tuple[str, ...]


class _Coverage(NamedTuple):
    """The last date with non-null units, and the total units. A greater value takes precedence."""

    last_date: date
    units: float


class _FileExtent(NamedTuple):
    coverage: _Coverage
    empty_frame: pl.DataFrame
    row_count_by_store: dict[str, int]


def merge_sales_files(
    files: PartitionedCollection[pl.DataFrame],
    dataset_keys: list[DatasetKey],
    label: str,
    settings: InputSettings,
    log: RunLog,
) -> tuple[PartitionedCollection[pl.DataFrame], list[DroppedLines]]:
    """Return the rows of `files`, partitioned by store, and a record of the dropped lines.

    Files with equal `dataset_keys` add up. Where datasets overlap, the one that ends latest takes
    precedence, since its days are the most complete. `settings.overlap` overrides the keys: "add"
    makes all files one dataset, and "latest" makes each file a dataset.
    """
    if len(files) == 1:
        return files, []
    extents = files.map_and_collect(_compute_extent)
    if settings.overlap == "add":
        dataset_keys = [()] * len(files)
    elif settings.overlap == "latest":
        dataset_keys = [(str(file_index),) for file_index in range(len(files))]
    file_ranks = _rank_files(dataset_keys, extents)
    rows = _combine_ranked_files(files, extents, file_ranks, settings.block_size)
    is_selected = rows.map(_mask_highest_ranked_rows, len(files))
    overlap_counts = (
        pl.concat(rows.map_and_collect(_count_overlapping_values, is_selected))
        .group_by("date")
        .sum()
        .sort("date")
    )
    conflicts = overlap_counts.filter(pl.col("conflict_count") > 0)
    if not settings.overlap:
        _check_conflicts(overlap_counts, conflicts, label)
    kept_rows = rows.map(lambda frame, mask: frame.filter(mask).drop("file_rank"), is_selected)
    if len(set(dataset_keys)) < len(files) and not settings.overlap:
        # Only their paths suggest that some files are parts of a dataset, so they may be copies.
        kept_rows = kept_rows.map(_drop_duplicate_rows)
    dropped = summarize_dropped_lines(rows, kept_rows, label, "another file holds that day too")
    _log_overlap(dropped.line_count, conflicts, log)
    return kept_rows, [dropped] if dropped.line_count else []


def _compute_extent(rows: pl.DataFrame) -> _FileExtent:
    last_date = pl.col("date").filter(pl.col("units").is_not_null()).max().fill_null(date.min)
    coverage = _Coverage(*rows.select(last_date, pl.col("units").sum()).row(0))
    return _FileExtent(coverage, rows.clear(), dict(rows.group_by("store").len().rows()))


def _rank_files(dataset_keys: list[DatasetKey], extents: list[_FileExtent]) -> list[int]:
    """Return the rank of each file's dataset, in ascending order of coverage."""
    coverage_by_dataset: dict[DatasetKey, _Coverage] = {}
    for dataset_key, extent in zip(dataset_keys, extents, strict=True):
        last_date, units = coverage_by_dataset.get(dataset_key, _Coverage(date.min, 0))
        coverage_by_dataset[dataset_key] = _Coverage(
            max(last_date, extent.coverage.last_date), units + extent.coverage.units
        )
    sorted_keys = sorted(coverage_by_dataset, key=coverage_by_dataset.__getitem__)
    rank_by_dataset = {dataset_key: rank for rank, dataset_key in enumerate(sorted_keys)}
    return [rank_by_dataset[dataset_key] for dataset_key in dataset_keys]


def _combine_ranked_files(
    files: PartitionedCollection[pl.DataFrame],
    extents: list[_FileExtent],
    file_ranks: list[int],
    block_size: int,
) -> PartitionedCollection[pl.DataFrame]:
    """Return the rows of `files`, partitioned by store, with common headers and a `file_rank`."""
    file_order = sorted(range(len(files)), key=file_ranks.__getitem__)
    extents = [extents[file_index] for file_index in file_order]
    file_ranks = [file_ranks[file_index] for file_index in file_order]
    header_mappings = _build_header_mappings(extents)
    ranked_files = files.select_partitions(file_order).map(
        _add_file_rank, files.scatter(header_mappings), files.scatter(file_ranks)
    )
    empty_frames = [
        _add_file_rank(extent.empty_frame, header_mapping, rank)
        for extent, header_mapping, rank in zip(extents, header_mappings, file_ranks, strict=True)
    ]
    empty_frame = pl.concat(empty_frames, how="diagonal_relaxed")
    partition_by_store = _assign_store_partitions(extents, block_size)
    return shuffle_by_store(ranked_files, partition_by_store, empty_frame)


def _build_header_mappings(extents: list[_FileExtent]) -> list[dict[str, str]]:
    """Return, for each file, a mapping from its headers to their first spelling in any file.

    The mapping is empty if it would give two columns of the file the same name.
    """
    first_spellings: dict[str, str] = {}
    mappings = []
    for extent in extents:
        mapping = {
            header: first_spellings.setdefault(normalize_header(header), header)
            for header in extent.empty_frame.columns
        }
        mappings.append(mapping if len(set(mapping.values())) == len(mapping) else {})
    return mappings


def _add_file_rank(rows: pl.DataFrame, header_mapping: dict[str, str], rank: int) -> pl.DataFrame:
    return rows.rename(header_mapping).with_columns(file_rank=pl.lit(rank, pl.Int32))


def _assign_store_partitions(extents: list[_FileExtent], block_size: int) -> dict[str, int]:
    """Return the partition index of each store, for partitions of about `block_size` rows.

    Ids that differ only in case or spaces share a partition, since they may be the same store.
    """
    row_counts = Counter[str]()
    for extent in extents:
        for store, row_count in extent.row_count_by_store.items():
            row_counts[normalize_case_and_spaces(store)] += row_count
    normalized_ids = sorted(row_counts)
    partition_count = -(-row_counts.total() // block_size)
    partition_indices = assign_contiguous_partitions(
        np.array([row_counts[store] for store in normalized_ids]), partition_count
    )
    partition_by_normalized_id = dict(zip(normalized_ids, partition_indices.tolist(), strict=True))
    partition_by_store = {
        store: partition_by_normalized_id[normalize_case_and_spaces(store)]
        for extent in extents
        for store in extent.row_count_by_store
    }
    return partition_by_store or {"": 0}


def _mask_highest_ranked_rows(rows: pl.DataFrame, file_count: int) -> pl.Series:
    """Return a mask of the `rows` from the highest-ranked dataset for their series and date."""
    rank = pl.col("file_rank")
    # Non-null units outrank null units from any file.
    priority = rank + file_count * pl.col("units").is_not_null()
    is_overlapping = rows.select((rank.n_unique() > 1).over("store", "date")).to_series()
    best_rank = priority.max().over(SERIES_DAY_KEYS) % file_count
    has_best_rank = rows.filter(is_overlapping).select(rank == best_rank).to_series()
    return (~is_overlapping).scatter(is_overlapping.arg_true(), has_best_rank)


def _count_overlapping_values(rows: pl.DataFrame, is_selected: pl.Series) -> pl.DataFrame:
    """Return, by date, how many series are in several datasets, and how many of them conflict."""
    rows = rows.clear() if is_selected.all() else rows.drop_nulls("units")
    dataset_units = rows.group_by(*SERIES_DAY_KEYS, "file_rank").agg(pl.col("units").sum().round(6))
    return (
        dataset_units.group_by(SERIES_DAY_KEYS)
        .agg(dataset_count=pl.len(), has_conflict=pl.col("units").n_unique() > 1)
        .filter(pl.col("dataset_count") > 1)
        .group_by("date")
        .agg(overlap_count=pl.len(), conflict_count=pl.sum("has_conflict"))
    )


def _check_conflicts(overlap_counts: pl.DataFrame, conflicts: pl.DataFrame, label: str) -> None:
    """Raise `InputError` if the files disagree too often to be exports of the same sales."""
    if (
        len(conflicts) >= MIN_CONFLICTING_DAYS
        and overlap_counts["conflict_count"].sum() > overlap_counts["overlap_count"].sum() / 2
    ):
        raise InputError(
            "conflicting_rows",
            "the files hold different units for the same stores, items and days, "
            f"from {conflicts['date'][0]} on.",
            source=label,
            option="overlap",
            hint=t"Specify {OptionName('overlap', 'add')} if they are parts, such as the "
            t"sales of two registers, or {OptionName('overlap', 'latest')} if a later "
            t"export corrects an earlier one.",
        )


def _drop_duplicate_rows(rows: pl.DataFrame) -> pl.DataFrame:
    duplicate_indices = find_duplicate_rows(rows, lambda row_indices: rows[row_indices].hash_rows())
    return drop_rows_by_index(rows, duplicate_indices)


def _log_overlap(dropped_count: int, conflicts: pl.DataFrame, log: RunLog) -> None:
    if dropped_count:
        log.info(f"The files overlap: {format_count(dropped_count, 'repeated row')} counted once.")
    if len(conflicts):
        conflict_count = conflicts["conflict_count"].to_numpy().sum()
        log.warning(
            f"The files disagree on {format_count(conflict_count, 'figure')} "
            f"from {conflicts['date'][0]} on. "
            "The file that reaches latest was believed. "
            "If they are parts that add up, give --overlap add."
        )
