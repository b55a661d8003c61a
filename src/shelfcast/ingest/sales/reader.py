"""Reading of all sales sources into one `SalesData`, with each file parsed by its own worker."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from shelfcast.arrays import Ints
from shelfcast.config.inputs import InputSettings
from shelfcast.config.loader import strip_tables
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.executor import Executor
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.ingest.cell_parsing import NONE_TOKENS, normalize_none_tokens
from shelfcast.ingest.formats.file_discovery import expand_sources, get_dataset_key
from shelfcast.ingest.formats.limits import check_row_limit
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.ingest.formats.source_reader import is_scalar_column
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.sales import transaction_lines
from shelfcast.ingest.sales.cleaning import PartitionedSalesRows, clean_sales_rows, sum_aggregates
from shelfcast.ingest.sales.duplicate_detection import drop_rows_by_index, find_duplicate_rows
from shelfcast.ingest.sales.overlapping_files import merge_sales_files
from shelfcast.ingest.sales.summary import build_sales_summary
from shelfcast.ingest.sales.table_layouts import parse_sales_rows
from shelfcast.ingest.schemas import SALES_SCHEMA
from shelfcast.run_log import RunLog
from shelfcast.tables.categorical import cast_column
from shelfcast.tables.keys import SERIES_KEYS, USER_COLUMN_PREFIX, normalize_header
from shelfcast.tables.sales import (
    DUPLICATE_EXPORT_REASON,
    DroppedLines,
    SalesData,
    extract_store_markets,
)

# These columns are stored as enums, which need a quarter of the memory of text.
ENUM_ID_COLUMNS = (*SERIES_KEYS, "market")
MAX_FILE_WARNINGS = 3
# Negative units above this fraction of the positive units suggest that the column is wrong.
MAX_RETURN_FRACTION = 0.25


class _FileMetadata(NamedTuple):
    """What must be known about every file before the rows of any file are parsed."""

    label: str
    digest: str
    mapping_description: str
    columns: set[str]
    has_unmatched_headers: bool
    ids_by_column: dict[str, set[str]]
    warnings: list[str]


class _ParsedFile(NamedTuple):
    rows: pl.DataFrame
    dropped_lines: list[DroppedLines]


def read_sales(
    settings: InputSettings,
    log: RunLog,
    id_resolver: IdResolver,
    executor: Executor,
    *,
    with_summary: bool = False,
) -> SalesData:
    """Return the merged and cleaned rows of `settings.sales`, partitioned on `executor`.

    Register their stores, items and markets with `id_resolver`. If `with_summary` is true, the
    result includes totals by store, date and item.
    """
    sources = _list_sources(settings)
    worker_sources = [
        source.absolute() if settings.cluster and isinstance(source, Path) else source
        for source in sources
    ]
    tables = executor.scatter(worker_sources).map(_open_sales_table, strip_tables(settings))
    file_metadata = tables.map_and_collect(_extract_metadata)
    first_file = file_metadata[0]
    keys = _get_common_keys(file_metadata)
    missing_keys = tuple(key for key in SERIES_KEYS if key not in keys)
    label = _format_label(sources, first_file)

    file_resolvers = tables.scatter(
        [_register_file_ids(metadata, id_resolver) for metadata in file_metadata]
    )
    enum_dtypes = {
        column: pl.Enum(sorted(id_resolver.known_ids[column] | {""})) for column in ENUM_ID_COLUMNS
    }
    parsed_files = tables.map(_parse_file, file_resolvers, enum_dtypes)
    del tables  # Each intermediate collection is as large as the rows, so it is released early.
    file_rows = parsed_files.map(attrgetter("rows"))
    dropped_by_file = parsed_files.map_and_collect(attrgetter("dropped_lines"))
    dropped_lines = [lines for file_lines in dropped_by_file for lines in file_lines]
    del parsed_files
    if not settings.cluster:
        check_row_limit(label, sum(file_rows.map_and_collect(len)))
    dataset_keys = [
        get_dataset_key(source) if isinstance(source, Path) else (str(index),)
        for index, source in enumerate(sources)
    ]
    rows, overlapping_lines = merge_sales_files(file_rows, dataset_keys, label, settings, log)
    del file_rows

    log.info(
        f"Read {format_count(sum(rows.map_and_collect(len)), 'row')} from {label}: "
        f"{first_file.mapping_description}."
    )
    _log_file_warnings(file_metadata, log)
    _log_dropped_lines(dropped_lines, log)
    _log_missing_columns(first_file, missing_keys, log)

    rows, excluded_lines = clean_sales_rows(rows, id_resolver, label, settings, log)
    _check_not_empty(rows, label)
    id_resolver.missing_keys = missing_keys
    id_resolver.known_ids.update({key: {""} for key in missing_keys})
    _check_negative_units(rows, label, log)
    if settings.future is not None or settings.known:
        rows = _normalize_text_columns(rows, id_resolver)
    summary = build_sales_summary(rows, keys) if with_summary else None
    markets = pl.concat(rows.map_and_collect(extract_store_markets))
    return SalesData(
        label,
        keys,
        rows,
        markets,
        dropped_lines=(*dropped_lines, *overlapping_lines, *excluded_lines),
        summary=summary,
        source_digests=_collect_digests(sources, file_metadata),
    )


def _list_sources(settings: InputSettings) -> list[Any]:
    """Return the distinct files, databases and frames that `settings.sales` specifies."""
    source_by_identity = {
        source.resolve() if isinstance(source, Path) else id(source): source
        for source in expand_sources(settings.sales)
    }
    if not source_by_identity:
        raise InputError(
            "insufficient_data",
            "the directory holds no files.",
            source=settings.sales[0],
            option="sales",
            hint="Check the path of the sales.",
        )
    return list(source_by_identity.values())


def _open_sales_table(source: object, settings: InputSettings) -> InputTable:
    table = InputTable(source, SALES_SCHEMA, settings)
    transaction_lines.normalize_transaction_lines(table)
    return table


def _extract_metadata(table: InputTable) -> _FileMetadata:
    ids_by_column = {column: table.get_distinct_text(column) for column in ENUM_ID_COLUMNS}
    columns = set(table.header_by_column)
    if table.item_headers:
        ids_by_column["item"] |= {header.strip() for header in table.item_headers}
        columns |= {"item", "units"}
    return _FileMetadata(
        label=table.label,
        digest=table.digest,
        mapping_description=table.mapping_description,
        columns=columns,
        has_unmatched_headers=bool(table.unmatched_headers) and not table.pos_format,
        ids_by_column=ids_by_column,
        warnings=table.warnings,
    )


def _get_common_keys(file_metadata: list[_FileMetadata]) -> tuple[str, ...]:
    """Return the series keys that the files have, or raise `InputError` if these differ."""
    first_file = file_metadata[0]
    keys = tuple(key for key in SERIES_KEYS if key in first_file.columns)
    for metadata in file_metadata:
        if metadata.columns & set(SERIES_KEYS) != set(keys):
            raise InputError(
                "missing_column",
                f"this table and {first_file.label} do not have the same store and item columns.",
                source=metadata.label,
                hint="Export both in the same way.",
            )
    return keys


def _format_label(sources: list[Any], first_file: _FileMetadata) -> str:
    label = str(sources[0]) if isinstance(sources[0], Path) else first_file.label
    return f"{label} and {len(sources) - 1} more" if len(sources) > 1 else label


def _collect_digests(
    sources: list[Any], file_metadata: list[_FileMetadata]
) -> dict[Path | str, str]:
    return {
        source if isinstance(source, Path) else metadata.label: metadata.digest
        for source, metadata in zip(sources, file_metadata, strict=True)
        if metadata.digest
    }


def _register_file_ids(metadata: _FileMetadata, id_resolver: IdResolver) -> IdResolver:
    """Add a file's ids to `id_resolver`, and return the resolver with which to parse that file.

    The result knows the ids of the earlier files only if this file's ids must be matched to them.
    """
    earlier_ids = {
        column: id_resolver.known_ids[column].copy() for column in metadata.ids_by_column
    }
    # This is a list, because `any` would stop a generator before all columns are registered.
    has_matches = [
        any(id_resolver.register_ids(column, ids)) for column, ids in metadata.ids_by_column.items()
    ]
    return IdResolver(known_ids=earlier_ids) if any(has_matches) else IdResolver()


def _parse_file(
    table: InputTable, id_resolver: IdResolver, enum_dtypes: dict[str, pl.Enum]
) -> _ParsedFile:
    """Return the parsed rows of `table`. Neither `table` nor `id_resolver` is modified."""
    table = table.copy()
    rows = parse_sales_rows(table, replace(deepcopy(id_resolver), enum_dtypes=enum_dtypes))
    rows = rows.with_columns(
        cast_column(rows[column], dtype)
        for column, dtype in enum_dtypes.items()
        if column in rows.columns
    )
    if table.settings.overlap != "add":
        rows = _drop_duplicate_export(table, rows)
    return _ParsedFile(rows.drop(ROW_NUMBER_COLUMN), table.dropped_lines)


def _drop_duplicate_export(table: InputTable, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` without the copies from a repeated export, and record those in `table`."""

    def hash_source_rows(row_indices: Ints) -> pl.Series:
        row_numbers = rows[ROW_NUMBER_COLUMN].gather(row_indices)
        source_indices = table.frame[ROW_NUMBER_COLUMN].search_sorted(row_numbers)
        cells = table.frame[source_indices].drop(ROW_NUMBER_COLUMN)
        return pl.DataFrame(list(filter(is_scalar_column, cells))).hash_rows()

    duplicate_indices = find_duplicate_rows(rows, hash_source_rows)
    if not len(duplicate_indices):
        return rows
    table.record_dropped_rows(
        rows[ROW_NUMBER_COLUMN].gather(duplicate_indices),
        DUPLICATE_EXPORT_REASON,
        float(rows["units"].gather(duplicate_indices).sum()),
    )
    return drop_rows_by_index(rows, duplicate_indices)


def _log_file_warnings(file_metadata: list[_FileMetadata], log: RunLog) -> None:
    warnings = [warning for metadata in file_metadata for warning in metadata.warnings]
    for warning in warnings[:MAX_FILE_WARNINGS]:
        log.warning(warning)


def _log_dropped_lines(dropped_lines: list[DroppedLines], log: RunLog) -> None:
    line_count_by_reason = Counter[str]()
    for lines in dropped_lines:
        line_count_by_reason[lines.reason] += lines.line_count
    if duplicate_count := line_count_by_reason.pop(DUPLICATE_EXPORT_REASON, 0):
        source_labels = format_truncated_list(
            lines.source_label for lines in dropped_lines if lines.reason == DUPLICATE_EXPORT_REASON
        )
        log.warning(
            f"An export seems to be pasted twice into {source_labels}: "
            f"{format_count(duplicate_count, 'repeated row')} "
            "counted once. If they are all sales, give --overlap add."
        )
    for reason, line_count in line_count_by_reason.items():
        log.info(f"Left out {format_count(line_count, 'line')}: {reason}.")


def _log_missing_columns(
    metadata: _FileMetadata, missing_keys: tuple[str, ...], log: RunLog
) -> None:
    if "date" not in metadata.columns:  # The table has one column for each date.
        return
    if "units" not in metadata.columns:
        log.info("There is no quantity, so each row counts as one unit.")
    if missing_keys and metadata.has_unmatched_headers:
        flags = " or ".join(f"--{key}" for key in missing_keys)
        log.info(f"No {' or '.join(missing_keys)} column was found. If there is one, use {flags}.")


def _check_not_empty(rows: PartitionedSalesRows, label: str) -> None:
    if not any(rows.map_and_collect(len)):
        raise InputError(
            "insufficient_data",
            "there are no sales to train on.",
            source=label,
            hint=t"Check the data, {OptionName('since')} and {OptionName('exclude')}.",
        )


def _check_negative_units(rows: PartitionedSalesRows, label: str, log: RunLog) -> None:
    """Warn if the negative units are too many to be returns."""
    if not any(rows.map_and_collect(lambda partition: (partition["units"] < 0).any())):
        return
    units = pl.col("units")
    sold_units, returned_units = sum_aggregates(
        rows, units.clip(0).sum(), -units.clip(None, 0).sum().alias("returned_units")
    ).row(0)
    if returned_units > MAX_RETURN_FRACTION * sold_units:
        log.warning(
            f"{label} has negative quantities of {format_count(returned_units, 'unit')}, "
            f"beside {sold_units:,.0f} sold. "
            "They count as returns, but are too many. See that --units names what was sold."
        )


def _normalize_text_columns(
    rows: PartitionedSalesRows, id_resolver: IdResolver
) -> PartitionedSalesRows:
    """Make empty cells and tokens such as "none" equal in each user-defined text column.

    The column's most frequent token is stored in `id_resolver`, for use in the future table.
    """
    schema = rows.select_partitions([0]).map_and_collect(attrgetter("schema"))[0]
    for column, dtype in schema.items():
        if not column.startswith(USER_COLUMN_PREFIX) or dtype != pl.String:
            continue
        token_counts = (
            pl.concat(rows.map_and_collect(_count_none_tokens, column))
            .group_by(column)
            .sum()
            .sort("len", column)
        )
        none_token = token_counts[column][-1] if len(token_counts) else None
        normalized_header = normalize_header(column.removeprefix(USER_COLUMN_PREFIX))
        id_resolver.none_token_by_column[normalized_header] = none_token
        rows = rows.map(_replace_none_tokens, column, none_token)
    return rows


def _count_none_tokens(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    return rows.group_by(column).len().filter(pl.col(column).str.to_lowercase().is_in(NONE_TOKENS))


def _replace_none_tokens(rows: pl.DataFrame, column: str, none_token: str | None) -> pl.DataFrame:
    return rows.with_columns(normalize_none_tokens(rows[column], none_token))
