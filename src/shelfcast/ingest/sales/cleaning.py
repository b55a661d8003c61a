"""Removal of total rows and excluded rows from the sales, and normalization of id spellings."""

import re
from collections import defaultdict

import numpy as np
import polars as pl

from shelfcast.config.inputs import InputSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.ingest.formats.non_data_rows import TOTAL_LABEL_PATTERN
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.run_log import RunLog
from shelfcast.tables.categorical import decode_enum_columns
from shelfcast.tables.keys import SERIES_KEYS, normalize_id
from shelfcast.tables.sales import DroppedLines

# Total rows sum to one of these multiples of the other rows: one for each level of totals, such
# as by store, by item and overall.
TOTAL_ROW_MULTIPLES = (1, 2, 3)
# A spelling is a typo if another spelling has more than this many times as many rows.
TYPO_FREQUENCY_RATIO = 5

type PartitionedSalesRows = PartitionedCollection[pl.DataFrame]


def clean_sales_rows(
    rows: PartitionedSalesRows,
    id_resolver: IdResolver,
    label: str,
    settings: InputSettings,
    log: RunLog,
) -> tuple[PartitionedSalesRows, list[DroppedLines]]:
    """Return the cleaned `rows`, and a record of the lines dropped from the source `label`.

    Drop totals, rows before `settings.since` and items in `settings.exclude`, and give each id
    one spelling. Ids that are dropped or respelled are removed from `id_resolver`.
    """
    dropped_lines = []

    def record_dropped_lines(kept_rows: PartitionedSalesRows, reason: str) -> PartitionedSalesRows:
        if kept_rows is not rows:
            summary = summarize_dropped_lines(rows, kept_rows, label, reason)
            if summary.line_count:
                dropped_lines.append(summary)
        return kept_rows

    rows = record_dropped_lines(_drop_total_rows(rows, id_resolver, log), "the total of other rows")
    for key, other_key in (SERIES_KEYS, SERIES_KEYS[::-1]):
        rows = _normalize_spellings(rows, key, other_key, id_resolver, log)
    if settings.since:
        recent_rows = rows.map(pl.DataFrame.filter, pl.col("date") >= settings.since)
        dropped_count = sum(rows.map_and_collect(len)) - sum(recent_rows.map_and_collect(len))
        log.info(f"Left out {format_count(dropped_count, 'row')} before {settings.since}.")
        rows = record_dropped_lines(recent_rows, "before --since")
    if settings.exclude:
        rows = record_dropped_lines(
            _drop_excluded_items(rows, settings.exclude, id_resolver, log), "named by --exclude"
        )
    return rows, dropped_lines


def summarize_dropped_lines(
    all_rows: PartitionedSalesRows, kept_rows: PartitionedSalesRows, label: str, reason: str
) -> DroppedLines:
    """Return the number of lines and units by which `all_rows` exceeds `kept_rows`."""
    totals = pl.len().cast(pl.Int64), pl.sum("units")
    difference = sum_aggregates(all_rows, *totals) - sum_aggregates(kept_rows, *totals)
    line_count, units = difference.row(0)
    return DroppedLines(label, reason, line_count, units)


def sum_aggregates(rows: PartitionedSalesRows, *aggregations: pl.Expr) -> pl.DataFrame:
    """Return one row with the sum of each of `aggregations` over the partitions of `rows`."""
    return pl.concat(rows.map_and_collect(pl.DataFrame.select, aggregations)).sum()


def normalize_case_and_spaces(name: str) -> str:
    """Return `name` case-folded and without whitespace."""
    return "".join(name.split()).casefold()


def _drop_total_rows(
    rows: PartitionedSalesRows, id_resolver: IdResolver, log: RunLog
) -> PartitionedSalesRows:
    """Drop the rows of a store or item named like "Total", if they are the sum of the others."""
    total_ids = {
        key: [name for name in id_resolver.known_ids[key] if re.match(TOTAL_LABEL_PATTERN, name)]
        for key in SERIES_KEYS
    }
    if not any(total_ids.values()):
        return rows
    is_total = pl.any_horizontal(pl.col(key).is_in(total_ids[key]) for key in SERIES_KEYS)
    total_units, other_units, total_row_count = sum_aggregates(
        rows,
        pl.col("units").filter(is_total).sum(),
        pl.col("units").filter(~is_total).sum().alias("other_units"),
        is_total.sum(),
    ).row(0)
    if not other_units:
        return rows
    if not np.isclose(total_units / other_units, TOTAL_ROW_MULTIPLES, rtol=1e-4).any():
        return rows
    for key in SERIES_KEYS:
        id_resolver.known_ids[key] -= set(total_ids[key])
    log.info(f"Left out {format_count(total_row_count, 'row')} of totals.")
    return rows.map(pl.DataFrame.filter, ~is_total)


def _normalize_spellings(
    rows: PartitionedSalesRows, key: str, other_key: str, id_resolver: IdResolver, log: RunLog
) -> PartitionedSalesRows:
    """Replace ids of `key` that differ only in case or spaces by their most frequent spelling.

    Spellings that occur with the same `other_key` and date stay distinct, unless one is a typo.
    """
    group_by_spelling = _group_similar_ids(id_resolver.known_ids[key])
    if not group_by_spelling:
        return rows
    counts = (
        pl.concat(rows.map_and_collect(_count_spellings, key, other_key, group_by_spelling))
        .group_by("group", key)
        .agg(pl.sum("len"), pl.any("shares_day"))
    )
    # A rare spelling of a name is a typo. In a code with digits, the case may be significant.
    has_rare_spelling = TYPO_FREQUENCY_RATIO * pl.col("len").min() < pl.col("len").max()
    is_typo = has_rare_spelling & ~pl.col(key).str.contains(r"\d").any()
    is_distinct = (pl.col("shares_day").any() & ~is_typo).over("group")
    if distinct_ids := sorted(counts.filter(is_distinct)[key]):
        log.warning(
            f"These {key}s look alike, but share days and so are kept apart: "
            f"{format_truncated_list(distinct_ids)}."
        )
    counts = counts.filter(~is_distinct).sort("len", key)
    spellings = counts.select(key, canonical_id=pl.col(key).last().over("group")).rows()
    canonical_ids = {alias: canonical for alias, canonical in spellings if alias != canonical}
    if not canonical_ids:
        return rows
    replacements = (f"{alias} = {canonical}" for alias, canonical in canonical_ids.items())
    log.info(f"Read as one {key}: {format_truncated_list(replacements)}.")
    id_resolver.known_ids[key] -= set(canonical_ids)
    return rows.map(pl.DataFrame.with_columns, pl.col(key).replace(canonical_ids))


def _group_similar_ids(ids: set[str]) -> dict[str, str]:
    """Return the normalized form of each of `ids` that shares this form with another id."""
    spellings_by_group = defaultdict(list)
    for spelling in ids:
        spellings_by_group[normalize_case_and_spaces(spelling)].append(spelling)
    return {
        spelling: group
        for group, spellings in spellings_by_group.items()
        if len(spellings) > 1
        for spelling in spellings
    }


def _count_spellings(
    rows: pl.DataFrame, key: str, other_key: str, group_by_spelling: dict[str, str]
) -> pl.DataFrame:
    """Return the row count of each spelling, and whether it shares a day with another one."""
    rows = rows.filter(pl.col(key).is_in(list(group_by_spelling)))
    rows = decode_enum_columns(rows.select(key, other_key, "date"))
    rows = rows.with_columns(group=pl.col(key).replace(group_by_spelling))
    rows = rows.with_columns(shares_day=pl.col(key).n_unique().over("group", other_key, "date") > 1)
    return rows.group_by("group", key).agg(pl.len(), pl.col("shares_day").any())


def _drop_excluded_items(
    rows: PartitionedSalesRows,
    excluded_names: tuple[str, ...],
    id_resolver: IdResolver,
    log: RunLog,
) -> PartitionedSalesRows:
    items = sorted(id_resolver.known_ids["item"])
    matches_by_name = {name: _find_matching_items(name, items) for name in excluded_names}
    for name, matches in matches_by_name.items():
        if len(matches) > 1:
            raise InputError(
                "ambiguous_value",
                t"{OptionName('exclude', name)} could be {format_truncated_list(matches)}.",
                option="exclude",
                hint="Write the id in full.",
            )
    if unknown_names := [name for name, matches in matches_by_name.items() if not matches]:
        log.warning(
            f"--exclude names items that have no sales: {format_truncated_list(unknown_names)}."
        )
    excluded_items = [item for matches in matches_by_name.values() for item in matches]
    if not excluded_items:
        return rows
    id_resolver.known_ids["item"] -= set(excluded_items)
    log.info(f"Left out as asked: {format_truncated_list(excluded_items)}.")
    return rows.map(pl.DataFrame.filter, ~pl.col("item").is_in(excluded_items))


def _find_matching_items(name: str, items: list[str]) -> list[str]:
    """Return the exact match of `name` in `items`, or else all matches after normalization."""
    if name in items:
        return [name]
    return [item for item in items if normalize_id(item) == normalize_id(name)]
