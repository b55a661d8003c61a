"""The journal's SQLite file: its schema, its migrations, its transactions and its errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from shelfcast.errors import CommandName, InputError, OptionName

# The value of `PRAGMA application_id` that identifies a journal: "SHLF" in ASCII.
APPLICATION_ID = 0x53484C46
# How long a transaction waits for another writer's lock.
LOCK_TIMEOUT_SECONDS = 120
# Prefixes of SQLite's error names, by cause.
FILE_ACCESS_ERROR_PREFIXES = (
    "SQLITE_FULL",
    "SQLITE_IOERR",
    "SQLITE_CANTOPEN",
    "SQLITE_READONLY",
    "SQLITE_PERM",
)
LOCK_ERROR_PREFIXES = ("SQLITE_BUSY", "SQLITE_LOCKED")
# The statements at index n upgrade format n to n + 1. A released migration must never change.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE entries (
            entry INTEGER PRIMARY KEY, kind TEXT NOT NULL, author TEXT NOT NULL,
            made TEXT NOT NULL, morning TEXT, source TEXT, digest TEXT NOT NULL, last_day TEXT,
            undoes INTEGER REFERENCES entries)""",
        """CREATE TABLE lines (
            entry INTEGER NOT NULL REFERENCES entries, kind TEXT NOT NULL, store TEXT, item TEXT,
            day TEXT, units REAL, expires TEXT, until TEXT, to_store TEXT, moment TEXT,
            discard INTEGER, note TEXT, id TEXT, cut REAL)""",
        """CREATE TABLE tables (
            entry INTEGER NOT NULL REFERENCES entries, name TEXT NOT NULL, crc32 INTEGER NOT NULL,
            parquet BLOB NOT NULL, PRIMARY KEY (entry, name))""",
        "CREATE TABLE names (kind TEXT, name TEXT, PRIMARY KEY (kind, name)) WITHOUT ROWID",
        "CREATE INDEX entries_by_kind ON entries (kind, morning)",
        "CREATE INDEX lines_by_entry ON lines (entry)",
        "CREATE INDEX lines_by_day ON lines (day)",
        "CREATE INDEX lines_by_id ON lines (id) WHERE id IS NOT NULL",
        *(
            f"""CREATE TRIGGER no_{operation.lower()}_of_{table} BEFORE {operation} ON {table}
            BEGIN SELECT RAISE(ABORT, 'A correction is a later entry'); END"""
            for table in ("entries", "lines", "tables")
            for operation in ("UPDATE", "DELETE")
        ),
    ),
]


class JournalCorruptionError(sqlite3.DatabaseError):
    """Corruption for which SQLite raises no error itself, such as a failed checksum."""


@contextmanager
def open_transaction(
    path: Path, writable: bool = False, verify_integrity: bool = False
) -> Iterator[sqlite3.Connection]:
    """Yield a connection to the journal at `path`, migrated to the current format.

    The transaction commits if the `with` block succeeds, and otherwise rolls back. With `writable`,
    it takes the write lock at once, and creates a missing file. With `verify_integrity`, SQLite
    first checks the file's structure.

    Raise `InputError` if the journal is missing, inaccessible, locked, corrupt or too new.
    """
    if not writable and not path.is_file():
        raise InputError(
            "unreadable_source",
            "There is no journal at this path.",
            source=path,
            option="journal",
            hint=t"Check {OptionName('journal')}, or run {CommandName('plan')} to create one.",
        )
    try:
        if writable:
            path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)
        with closing(connection):
            _start_transaction(connection, path, writable)
            if verify_integrity:
                _check_integrity(connection)
            # Another process may have migrated the file while this one waited for the lock.
            _apply_migrations(connection, _read_format_version(connection, path))
            yield connection
            connection.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise _translate_error(error, path, writable) from None


def _start_transaction(connection: sqlite3.Connection, path: Path, writable: bool) -> None:
    """Begin a transaction, with the write lock if `writable` is set or a migration is due."""
    connection.execute("BEGIN IMMEDIATE" if writable else "BEGIN")
    needs_migration = _read_format_version(connection, path) < len(MIGRATIONS)
    if needs_migration and not writable:
        connection.execute("ROLLBACK")
        connection.execute("BEGIN IMMEDIATE")


def _check_integrity(connection: sqlite3.Connection) -> None:
    (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise JournalCorruptionError(result.splitlines()[-1])


def _read_format_version(connection: sqlite3.Connection, path: Path) -> int:
    """Return the journal's format, or 0 for an empty file. Refuse a foreign or newer database."""
    (application_id,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    (object_count,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    is_empty = not (application_id or version or object_count)
    if application_id != APPLICATION_ID and not is_empty:
        raise InputError(
            "corrupt_file",
            "The file is an SQLite database, but contains no journal.",
            source=path,
            option="journal",
            hint=t"Name another file with {OptionName('journal')}.",
        )
    if version > len(MIGRATIONS):
        raise InputError(
            "incompatible_version",
            f"The journal has format {version}, which is newer than this release reads. "
            "It was not modified.",
            source=path,
            hint="Upgrade shelfcast.",
        )
    return int(version)


def _apply_migrations(connection: sqlite3.Connection, current_version: int) -> None:
    for version, statements in enumerate(MIGRATIONS[current_version:], current_version + 1):
        for statement in statements:
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {version}")


def _translate_error(error: sqlite3.Error | OSError, path: Path, writable: bool) -> Exception:
    """Return `error` as an `InputError`, unless it is a defect in shelfcast's SQL."""
    error_name = getattr(error, "sqlite_errorname", "")
    if isinstance(error, OSError) or error_name.startswith(FILE_ACCESS_ERROR_PREFIXES):
        cause = getattr(error, "strerror", error)
        return InputError(
            "write_failed" if writable else "unreadable_source",
            f"The journal cannot be used: {cause}. Nothing was recorded.",
            source=path,
            hint="Check its permissions and the free disk space, and try again.",
        )
    if error_name.startswith(LOCK_ERROR_PREFIXES):
        return InputError(
            "resource_busy",
            f"Another program has locked the journal for {LOCK_TIMEOUT_SECONDS} seconds. "
            "Nothing was recorded.",
            source=path,
            hint="Close that program, and try again.",
        )
    if isinstance(error, sqlite3.ProgrammingError):
        return error
    return InputError(
        "corrupt_file",
        f"The journal is damaged ({error}). It was not modified.",
        source=path,
        hint="Restore it from a backup, or move it away to start a new one.",
    )
