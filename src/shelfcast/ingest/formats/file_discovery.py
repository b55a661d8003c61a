"""Expansion of directories and glob patterns into files, and parsing of partitioned paths."""

import glob
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from shelfcast.errors import InputError

# These mark documents, and the metadata files of operating systems, Excel and Spark.
IGNORED_FILE_SUFFIXES = (
    ".toml",
    ".html",
    ".json",
    ".md",
    ".pdf",
    ".log",
    ".ini",
    ".lnk",
    ".crc",
    ".url",
    ".webloc",
    ".ico",
    ".png",
    ".jpg",
    ".jpeg",
    "thumbs.db",
    "icon\r",
    "icon\uf00d",
    "zone.identifier",
)
IGNORED_FILE_PREFIXES = (
    ".",
    "~$",
    "_SUCCESS",
    "_metadata",
    "_common_metadata",
    "_started_",
    "_committed_",
)
PART_NUMBER_PATTERN = re.compile(r"(?i)(?<![a-z])(part|chunk|shard|page|split)[-_. ]?\d+")
# DuckDB, Polars, Hive and Arrow give these names to the files of one dataset.
PARQUET_PART_PATTERN = re.compile(
    r"(data_\d{1,5}|0\d*(_\d+)?|\d{1,3}|[0-9a-f]{32}-\d+)(\.\w+)?\.parquet"
)
JOB_UUID_PATTERN = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}.*")
# Partitions by one of these keys are successive exports of the same sales, and do not add up.
SNAPSHOT_KEY_PATTERN = re.compile(
    r"(?i)export|extract|snapshot|load|ingest|run|version|batch|date|as_?of|^d[st]$"
)


def expand_sources(sources: Iterable[Any]) -> list[Any]:
    """Return `sources` with each directory or glob pattern replaced by its sorted table files.

    A pattern that matches no file is kept, so that reading it reports the missing path.
    """
    expanded_sources: list[Any] = []
    for source in sources:
        try:
            if isinstance(source, Path) and source.is_dir():
                expanded_sources += _filter_table_files(_walk_directory(source))
            elif isinstance(source, Path) and not source.exists():
                expanded_sources += _filter_table_files(_expand_glob(source)) or [source]
            else:
                expanded_sources.append(source)
        except OSError as error:
            raise InputError(
                "unreadable_source", f"{error.strerror}.", source=source, hint="Check the path."
            ) from None
    return expanded_sources


def _expand_glob(pattern: Path) -> Iterator[Path]:
    """Return the matches of `pattern`. Existing parents, such as `Plans [2027]`, are literal."""
    root = next((parent for parent in pattern.parents if parent.is_dir()), pattern.parents[-1])
    relative_pattern = str(pattern.relative_to(root))
    matches = glob.glob(relative_pattern, root_dir=root, recursive=True)  # noqa: PTH207
    return map(root.joinpath, matches)


def _walk_directory(directory: Path) -> Iterator[Path]:
    """Yield the entries of `directory`, descending only into partition directories.

    A Hive partition such as `store=7` always qualifies. A date such as `2026/10` qualifies only
    if `directory` has no table file.
    """
    paths = list(directory.iterdir())
    has_table_files = bool(_filter_table_files(paths))
    for path in paths:
        is_date_partition = not has_table_files and re.fullmatch(r"\d[\d_-]*", path.name)
        if ("=" in path.name or is_date_partition) and path.is_dir():
            yield from _walk_directory(path)
        else:
            yield path


def _filter_table_files(paths: Iterable[Path]) -> list[Path]:
    return sorted(
        path
        for path in paths
        if path.is_file()
        and not path.name.startswith(IGNORED_FILE_PREFIXES)
        and not path.name.lower().endswith(IGNORED_FILE_SUFFIXES)
    )


def parse_hive_partitions(path: Path) -> dict[str, str | None]:
    """Return the partition values in the directories of `path`, as in `store=007/part.parquet`.

    The values stay text, whereas Polars would read that store as 7.
    """
    names = takewhile(lambda name: "=" in name, path.absolute().parent.parts[::-1])
    pairs = (map(unquote, name.split("=", 1)) for name in names)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def get_dataset_key(path: Path) -> tuple[str, ...]:
    """Return a key that is equal for the paths of files whose rows add up to one dataset.

    These are numbered parts, and partitions such as `pos=1` and `pos=2`.

    >>> get_dataset_key(Path("pos=1/part-0.csv")) == get_dataset_key(Path("pos=2/part-1.csv"))
    True
    >>> get_dataset_key(Path("week-36.csv")) == get_dataset_key(Path("week-37.csv"))
    False
    """
    partitions = parse_hive_partitions(path)
    snapshot_partitions = [
        f"{key}={value}" for key, value in partitions.items() if SNAPSHOT_KEY_PATTERN.search(key)
    ]
    name_pattern = PART_NUMBER_PATTERN.sub("*", path.name)
    if PARQUET_PART_PATTERN.fullmatch(name_pattern):
        name_pattern = "*"
    elif "*" in name_pattern:
        name_pattern = JOB_UUID_PATTERN.sub("", name_pattern)
    root_components = path.absolute().parts[: -1 - len(partitions)]
    return (*root_components, *snapshot_partitions, name_pattern)
