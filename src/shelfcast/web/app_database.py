"""The SQLite database for the app's state outside the journal: users, tokens and notifications."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shelfcast.errors import InputError

APPLICATION_ID = 0x53484C41  # "SHLA" in ASCII.
LOCK_TIMEOUT_SECONDS = 60  # How long a query waits for another connection's lock.
# Migration n upgrades format n to n + 1, and never changes once released. `guesses` holds failed
# login attempts, `clashes` edit conflicts, `alarms` notifications, and `facts` metadata.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE users (
            key TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, sites TEXT NOT NULL,
            password TEXT NOT NULL)""",
        """CREATE TABLE tokens (
            digest TEXT PRIMARY KEY, key TEXT NOT NULL, kind TEXT NOT NULL, made REAL NOT NULL)""",
        "CREATE TABLE guesses (key TEXT PRIMARY KEY, wrong INTEGER NOT NULL, last REAL NOT NULL)",
        "CREATE TABLE changes (made TEXT NOT NULL, author TEXT NOT NULL, what TEXT NOT NULL)",
        """CREATE TABLE clashes (
            id TEXT PRIMARY KEY, store TEXT NOT NULL, item TEXT NOT NULL, day TEXT NOT NULL,
            units REAL, note TEXT, author TEXT NOT NULL, made TEXT NOT NULL,
            settled INTEGER NOT NULL)""",
        """CREATE TABLE alarms (
            day TEXT, way TEXT, subject TEXT, event TEXT NOT NULL, text TEXT NOT NULL, due REAL,
            tries INTEGER NOT NULL, PRIMARY KEY (day, way, subject))""",
        "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ),
]


@dataclass(frozen=True)
class AppDatabase:
    """The database at `path`. Each operation opens its own connection, so threads may share it."""

    path: Path

    @classmethod
    def open_or_create(cls, path: Path) -> AppDatabase:
        """Return the database at `path`, after creating it or migrating it to the latest format."""
        app_database = cls(path)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
            with app_database.open_write_transaction() as connection:
                _apply_migrations(connection, path)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(
                "unreadable_source",
                f"The database of the app's users cannot be used: {cause}.",
                source=path,
                hint="Check its permissions, or restore it from a backup.",
            ) from None
        return app_database

    @contextmanager
    def open_write_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection that holds the write lock. An exception discards its changes."""
        with closing(self._open_connection()) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.execute("COMMIT")

    def execute_query(self, query: str, *parameters: Any) -> list[dict[str, Any]]:
        """Execute `query` with `parameters` in a transaction of its own, and return its rows."""
        with closing(self._open_connection()) as connection:
            return [dict(row) for row in connection.execute(query, parameters)]

    def get_metadata(self, name: str) -> str:
        """Return the value that is stored as `name`, or "" if there is none."""
        rows = self.execute_query("SELECT value FROM facts WHERE name = ?", name)
        return rows[0]["value"] if rows else ""

    def set_metadata(self, name: str, value: object) -> None:
        """Store `value` as text under `name`, replacing any earlier value."""
        self.execute_query("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, str(value))

    def log_change(self, author: str, description: str) -> None:
        """Log a change that has no journal entry, such as one to a table, a setting or a user."""
        self.execute_query(
            "INSERT INTO changes VALUES (?, ?, ?)", get_utc_timestamp(), author, description
        )

    def _open_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)
        connection.row_factory = sqlite3.Row
        return connection


def get_utc_timestamp() -> str:
    """Return the current time in ISO 8601 format, with milliseconds."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _apply_migrations(connection: sqlite3.Connection, path: Path) -> None:
    application_id = connection.execute("PRAGMA application_id").fetchone()[0]
    format_version = connection.execute("PRAGMA user_version").fetchone()[0]
    if application_id != APPLICATION_ID and (application_id or format_version):
        raise InputError(
            "invalid_format",
            "The database belongs to another application.",
            source=path,
            hint="Move it away.",
        )
    if format_version > len(MIGRATIONS):
        raise InputError(
            "incompatible_version",
            f"The database has format {format_version}, which is newer than this release reads. "
            "It was left unchanged.",
            source=path,
            hint="Upgrade shelfcast.",
        )
    for new_version, statements in enumerate(MIGRATIONS[format_version:], format_version + 1):
        for statement in statements:
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {new_version}")
