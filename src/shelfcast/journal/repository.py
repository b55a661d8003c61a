"""Append entries to an open journal, and query them.

An entry has a header, and may have lines and tables. Lines are short reports, with an SQL row
each. Tables are long and are read in full, so each is one Parquet blob.
"""

import getpass
import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from shelfcast.execution.partitioned_table import PartitionedTable, encode_parquet
from shelfcast.journal.sqlite_storage import JournalCorruptionError, open_transaction
from shelfcast.tables.entries import ENTRY_LINE_DTYPES, RECORDED_LINE_DTYPES, cast_entry_lines
from shelfcast.tables.keys import SERIES_KEYS

# An upper bound on entry ids that fits in an SQLite integer.
MAX_ENTRY_ID = 2**62
ENTRY_HEADER_SCHEMA = pl.Schema(
    {
        "entry": pl.Int64,  # The id, which increases with each entry.
        "kind": pl.String,
        "author": pl.String,
        "made": pl.String,  # The creation time, in ISO 8601 and UTC.
        "morning": pl.Date,  # The planning date.
        "source": pl.String,
        "digest": pl.String,  # A hash of the content, which detects a repeated entry.
        "last_day": pl.Date,  # The latest date that the content refers to.
        "undoes": pl.Int64,  # For the kind `undo`, the id of the entry that it cancels.
    }
)
# The types in which SQLite returns the values that it has no type for.
SQLITE_STORAGE_DTYPES = {pl.Date: pl.String, pl.Boolean: pl.Int64}


@dataclass(frozen=True)
class EntryHeader:
    """The header of a new entry; see `ENTRY_HEADER_SCHEMA`. The journal adds its id and time."""

    kind: str
    planning_date: date | None
    author: str | None = None  # By default, the operating system's user.
    source: str | None = None
    digest: str = ""
    last_day: date | None = None
    undone_entry_id: int | None = None


@contextmanager
def open_journal(
    path: Path,
    writable: bool = False,
    verify_integrity: bool = False,
    as_of_entry_id: int = MAX_ENTRY_ID,
) -> Iterator[Journal]:
    """Yield the journal at `path` for one transaction. Queries end at `as_of_entry_id`.

    See `open_transaction` for `writable`, `verify_integrity` and the errors.
    """
    with open_transaction(path, writable, verify_integrity) as connection:
        yield Journal(connection, as_of_entry_id)


@dataclass(frozen=True)
class Journal:
    """A journal within a transaction, as it was after the entry `as_of_entry_id`.

    An entry is effective if no entry up to `as_of_entry_id` undoes it.
    """

    connection: sqlite3.Connection
    as_of_entry_id: int = MAX_ENTRY_ID

    @property
    def last_entry_id(self) -> int:
        """The id of the latest entry, or 0 if there is none."""
        query = f"SELECT max(entry) FROM entries WHERE entry <= {self.as_of_entry_id}"
        return self._query_scalar(query) or 0

    @property
    def latest_planning_date(self) -> date | None:
        """The latest date that has a plan, or None if there is none."""
        iso_date = self._query_scalar(
            "SELECT max(morning) FROM entries "
            f"WHERE kind = 'plan' AND entry <= {self.as_of_entry_id}"
        )
        return date.fromisoformat(iso_date) if iso_date else None

    def get_known_ids(self, key: str) -> set[str]:
        """Return the ids that any plan has had for `key`, which is `store` or `item`."""
        rows = self.connection.execute("SELECT name FROM names WHERE kind = ?", [key])
        return {known_id for (known_id,) in rows}

    def list_entries(self, kind: str | None = None, since: date = date.min) -> pl.DataFrame:
        """Return the headers of the effective entries that refer to `since` or later, by id.

        With `kind`, return only the entries of that kind.
        """
        columns = ", ".join(ENTRY_HEADER_SCHEMA)
        query = f"""SELECT {columns} FROM entries WHERE {self._effective_entry_condition}
            AND kind = coalesce(?, kind) AND coalesce(last_day, morning, '9999') >= ?
            ORDER BY entry"""
        return self.query_frame(ENTRY_HEADER_SCHEMA, query, kind, str(since))

    def find_latest_entry(self, kind: str, planning_date: date) -> dict[str, Any] | None:
        """Return the header of the last effective `kind` entry of `planning_date`, or None."""
        headers = self.list_entries(kind, planning_date).filter(morning=planning_date)
        return None if headers.is_empty() else headers.row(-1, named=True)

    def read_lines(self, since: date = date.min) -> pl.DataFrame:
        """Return the effective lines dated `since` or later, and all stops, which may persist."""
        stop_entries = "SELECT entry FROM entries WHERE kind = 'stop'"
        return self._query_lines(f"(day >= ? OR entry IN ({stop_entries}))", str(since))

    def find_lines_by_id(self, line_ids: Iterable[str]) -> pl.DataFrame:
        """Return the lines whose `id` is one of `line_ids`.

        Undone lines are included, so that a late retry does not restore them.
        """
        # One JSON parameter holds any number of ids, while SQLite limits the number of parameters.
        id_list = pl.lit(pl.Series(list(line_ids), dtype=pl.String)).implode()
        ids_json = pl.select(ids=id_list).write_ndjson()
        condition = "id IN (SELECT value FROM json_each(?, '$.ids'))"
        return self._query_lines(condition, ids_json, include_undone=True)

    def read_table(
        self, name: str, entry_ids: Iterable[int], columns: Sequence[str] | None = None
    ) -> pl.DataFrame | None:
        """Return the concatenated tables `name` of `entry_ids`, or None if no entry has one.

        The result has the column `entry`, and either `columns` or all others. Raise
        `JournalCorruptionError` if a table fails its checksum.
        """
        query = "SELECT crc32, parquet FROM tables WHERE entry = ? AND name = ?"
        parquet_blobs = []
        for entry_id in entry_ids:
            for checksum, blob in self.connection.execute(query, [entry_id, name]):
                if not isinstance(blob, bytes) or zlib.crc32(blob) != checksum:
                    raise JournalCorruptionError(f"entry {entry_id} fails its checksum")
                parquet_blobs.append(blob)
        if not parquet_blobs:
            return None
        table = pl.scan_parquet(parquet_blobs, missing_columns="insert", extra_columns="ignore")
        if columns is not None:
            table = table.select("entry", *columns)
        return table.collect()

    def query_frame(self, schema: pl.Schema, query: str, *parameters: Any) -> pl.DataFrame:
        """Return the rows of the SQL `query` with `parameters`, as a table of `schema`.

        Raise `JournalCorruptionError` if a value does not have its column's type.
        """
        storage_schema = {
            name: SQLITE_STORAGE_DTYPES.get(type(dtype), dtype) for name, dtype in schema.items()
        }
        date_columns = [name for name, dtype in schema.items() if dtype == pl.Date]
        column_values = list(zip(*self.connection.execute(query, parameters), strict=True))
        try:
            table = pl.DataFrame(column_values or None, storage_schema, orient="col")
            return table.with_columns(pl.col(*date_columns).str.to_date("%Y-%m-%d")).cast(schema)
        except TypeError, pl.exceptions.PolarsError:
            raise JournalCorruptionError("a stored value has the wrong type") from None

    def add_entry(
        self,
        header: EntryHeader,
        *,
        lines: pl.DataFrame | None = None,
        tables: Mapping[str, pl.DataFrame | PartitionedTable] | None = None,
    ) -> int:
        """Append an entry with `header`, `lines` and the named `tables`, and return its id."""
        header_values = (
            header.kind,
            header.author or _get_system_user(),
            datetime.now(UTC).isoformat(timespec="milliseconds"),
            _format_date(header.planning_date),
            header.source,
            header.digest,
            _format_date(header.last_day),
            header.undone_entry_id,
        )
        cursor = self.connection.execute(
            "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", header_values
        )
        entry_id = cursor.lastrowid or 0
        if lines is not None:
            self._insert_lines(entry_id, lines)
        for name, table in (tables or {}).items():
            self._insert_table(entry_id, name, table)
        return entry_id

    def add_known_ids(self, ids_by_key: Mapping[str, Iterable[str]]) -> None:
        """Add the `store` and `item` ids of `ids_by_key` to those that entries may name."""
        rows = ((key, known_id) for key in SERIES_KEYS for known_id in ids_by_key[key])
        self.connection.executemany("INSERT OR IGNORE INTO names VALUES (?, ?)", rows)

    @property
    def _effective_entry_condition(self) -> str:
        is_visible = f"entry <= {self.as_of_entry_id}"
        undone_entries = f"SELECT undoes FROM entries WHERE kind = 'undo' AND {is_visible}"
        return f"{is_visible} AND entry NOT IN ({undone_entries})"

    def _query_lines(
        self, condition: str, parameter: str, *, include_undone: bool = False
    ) -> pl.DataFrame:
        """Return the lines that meet the SQL `condition`, which has one `parameter`, in order."""
        schema = pl.Schema(
            {name: RECORDED_LINE_DTYPES[name] for name in (*ENTRY_LINE_DTYPES, "entry", "morning")}
        )
        columns = ", ".join(f"lines.{column}" for column in ENTRY_LINE_DTYPES)
        entry_condition = "1" if include_undone else self._effective_entry_condition
        query = f"""SELECT {columns}, entry, morning FROM lines JOIN entries USING (entry)
            WHERE {condition} AND {entry_condition} ORDER BY lines.rowid"""
        return cast_entry_lines(self.query_frame(schema, query, parameter), RECORDED_LINE_DTYPES)

    def _query_scalar(self, query: str) -> Any:
        return self.connection.execute(query).fetchone()[0]

    def _insert_lines(self, entry_id: int, lines: pl.DataFrame) -> None:
        rows = cast_entry_lines(lines).with_columns(pl.col(pl.Date).cast(pl.String))
        placeholders = ", ".join("?" for _ in ENTRY_LINE_DTYPES)
        statement = f"INSERT INTO lines VALUES ({entry_id}, {placeholders})"
        self.connection.executemany(statement, rows.iter_rows())

    def _insert_table(
        self, entry_id: int, name: str, table: pl.DataFrame | PartitionedTable
    ) -> None:
        rows = PartitionedTable.from_table(table).to_lazy_frame()
        rows = rows.with_columns(entry=pl.lit(entry_id, pl.Int64))
        blob = encode_parquet(rows, statistics=False)
        self.connection.execute(
            "INSERT INTO tables VALUES (?, ?, ?, ?)", (entry_id, name, zlib.crc32(blob), blob)
        )


def compute_table_digest(table: pl.DataFrame) -> str:
    """Return the SHA-256 digest of the values of `table`, regardless of the order of its rows."""
    return hashlib.sha256(table.sort(pl.all()).write_csv().encode()).hexdigest()


def _format_date(value: date | None) -> str | None:
    return None if value is None else value.isoformat()


def _get_system_user() -> str:
    with suppress(OSError, KeyError):  # The user of a container may have no name.
        return getpass.getuser()
    return "unknown"
