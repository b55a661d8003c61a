"""Validate users' entries and write them to the journal, with the `record` command's parsers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from threading import Lock
from typing import Any
from uuid import uuid4

import polars as pl

from shelfcast.config import Settings
from shelfcast.errors import InputError
from shelfcast.formatting import format_count
from shelfcast.ingest import entry_tables
from shelfcast.journal import user_entries
from shelfcast.journal.plan_repository import DELIVERY_KEY
from shelfcast.journal.repository import Journal, open_journal
from shelfcast.journal.user_entries import RecordResult
from shelfcast.pipeline.entries import load_id_resolver, read_entry_lines
from shelfcast.web.app_database import AppDatabase, get_utc_timestamp
from shelfcast.web.error_messages import relabel_error_source
from shelfcast.web.http_errors import ConflictError, ForbiddenError
from shelfcast.web.plan_read_model import PlanReadModel
from shelfcast.web.request_rows import make_empty_entry_error, parse_request_rows
from shelfcast.web.users import ROLE_KITCHEN, ROLE_PLANNER, ROLE_STORE, User

ENTRY_KINDS_BY_ROLE = {
    ROLE_PLANNER: tuple(entry_tables.ENTRY_PARSERS),
    ROLE_KITCHEN: ("delivery",),
    ROLE_STORE: ("delivery", "count", "waste", "transfer", "markdown"),
}
WEB_ENTRY_SOURCE = "the app"
MAX_EXPECTED_VERSION = 2**62  # A larger `seen` is clipped, so that it fits an Int64 column.
JOURNAL_WRITE_LOCK = Lock()  # Waiting on a lock is fairer than SQLite's busy retries.

type RequestRows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class EntryService:
    """The journal operations of `user`. A line without a date is dated `business_date`."""

    read_model: PlanReadModel
    app_database: AppDatabase
    user: User
    business_date: date

    def record_entry(self, kind: str, rows: Any) -> RecordResult:
        """Record all of `rows` as one entry of `kind`, or none of them, and return the result.

        An order's row may carry `seen`, the ID of the last entry that the client saw for its line.
        Raise `ConflictError` if that line has a later entry (optimistic concurrency control).
        """
        if kind not in entry_tables.ENTRY_PARSERS:
            kinds = ", ".join(entry_tables.ENTRY_PARSERS)
            raise InputError("invalid_argument", f"The kind must be one of {kinds}.")
        if kind not in ENTRY_KINDS_BY_ROLE.get(self.user.role, ()):
            raise ForbiddenError(f"A {self.user.role} cannot record an entry of kind {kind}.")
        lines = self._parse_lines(kind, rows)
        self._authorize_stores(lines["store"])
        if self.user.role == ROLE_STORE and (lines["day"] > self.business_date).any():
            raise ForbiddenError("A store can record only what has happened, up to today.")
        with self._open_writable_journal() as (journal, planning_date):
            if kind == "order":
                self._reject_stale_orders(journal, lines, rows)
            result = user_entries.record_entry(
                journal, kind, lines, planning_date, self.user.name, WEB_ENTRY_SOURCE
            )
        if kind == "order" and result.entry and self.list_edit_conflicts():
            self._resolve_edit_conflicts(lines)
        return result

    def list_edit_conflicts(self) -> list[dict[str, Any]]:
        """Return the quantities that were rejected as stale, and whose lines have no new order."""
        query = """SELECT store, item, day, units, note, author, made FROM clashes
            WHERE NOT settled AND day >= ? ORDER BY made"""
        return self.app_database.execute_query(query, str(self.read_model.planning_date))

    def order_provisional_lines(self, order_date: date) -> RecordResult:
        """Order the last plan's provisional lines, because `order_date` has no plan of its own."""
        planning_date = self.read_model.planning_date
        if order_date != self.business_date or order_date <= planning_date:
            raise ConflictError(
                "There is a plan for that day, or the day is not today.", hint="Reload the page."
            )
        lines = self.read_model.get_provisional_orders(order_date)
        lines = lines.filter(~pl.col("ordered")).drop("name", "ordered")
        if lines.is_empty():
            return RecordResult(None, 0, 0)
        note = pl.lit(f"Provisional, from the plan of {planning_date}.")
        return self.record_entry("order", lines.with_columns(note=note).to_dicts())

    def approve_plan(self, planning_date: date, plan_entry_id: int | None = None) -> RecordResult:
        """Approve the plan of `planning_date`, and return the result.

        Raise `ConflictError` if a later plan exists, or if `plan_entry_id` has been superseded.
        """
        with self._open_writable_journal() as (journal, latest_planning_date):
            if planning_date != latest_planning_date:
                raise ConflictError(
                    f"The latest plan is that of {latest_planning_date}.", hint="Review it first."
                )
            latest_plan = journal.find_latest_entry("plan", planning_date)
            is_superseded = plan_entry_id and latest_plan and latest_plan["entry"] != plan_entry_id
            if is_superseded and not self.read_model.approval_entry:
                raise ConflictError(
                    "The plan was made again since you opened it.", hint="Review it again."
                )
            return user_entries.record_approval(journal, planning_date, self.user.name)

    def undo_entry(self, entry_id: int) -> RecordResult:
        """Undo `entry_id`. A planner may undo any entry, and other users only their own."""
        if self.user.role != ROLE_PLANNER:
            self._authorize_undo(entry_id)
        with self._open_writable_journal() as (journal, planning_date):
            return user_entries.record_undo(journal, entry_id, planning_date, self.user.name)

    @contextmanager
    def _open_writable_journal(self) -> Iterator[tuple[Journal, date]]:
        """Yield the journal and its latest planning date, which may be after the read model's."""
        path = self.read_model.journal_path
        with JOURNAL_WRITE_LOCK, open_journal(path, writable=True) as journal:
            yield journal, journal.latest_planning_date or self.read_model.planning_date

    def _parse_lines(self, kind: str, rows: RequestRows) -> pl.DataFrame:
        with open_journal(self.read_model.journal_path) as journal:
            id_resolver = load_id_resolver(journal)
        cells = parse_request_rows(rows).drop(*id_resolver.missing_keys, "seen", strict=False)
        try:
            lines, _ = read_entry_lines(
                kind, cells, id_resolver, self.read_model.planning_date, Settings(decimal="point")
            )
        except InputError as parser_error:
            # The request is the only source, and a single row needs no number.
            error = relabel_error_source(parser_error, f"the {kind} frame", "the request")
            error.source = None
            if len(rows) == 1:
                error.row = None
            raise error from None
        if lines.is_empty():
            raise make_empty_entry_error()
        return lines.with_columns(pl.col("day").fill_null(self.business_date))

    def _authorize_stores(self, stores: Iterable[str | None]) -> None:
        """Raise `ForbiddenError` unless the user may record entries for all of `stores`."""
        role, sites = self.user.role, self.user.sites
        if role == ROLE_PLANNER or (role == ROLE_KITCHEN and not sites):
            return
        if role == ROLE_KITCHEN:
            stores_by_kitchen = self.read_model.stores_by_kitchen
            allowed_stores = {
                store for kitchen in sites for store in stores_by_kitchen.get(kitchen, ())
            }
        else:
            allowed_stores = set(sites)
        if not {store or "" for store in stores} <= allowed_stores:
            raise ForbiddenError("That store is not yours.")

    def _authorize_undo(self, entry_id: int) -> None:
        """Check the entry's kind and stores as well as its author.

        The `record` command accepts any author name, and a user may have moved to another store.
        """
        query = """SELECT DISTINCT entries.kind, author, store
            FROM entries LEFT JOIN lines USING (entry) WHERE entry = ?"""
        with open_journal(self.read_model.journal_path) as journal:
            rows = journal.connection.execute(query, [entry_id]).fetchall()
        allowed_kinds = ENTRY_KINDS_BY_ROLE.get(self.user.role, ())
        if not rows or any(
            kind not in allowed_kinds or author != self.user.name for kind, author, _ in rows
        ):
            raise ForbiddenError("You can undo only your own entries.")
        self._authorize_stores(store for *_, store in rows)

    def _reject_stale_orders(
        self, journal: Journal, lines: pl.DataFrame, rows: RequestRows
    ) -> None:
        """Save the stale `lines` as edit conflicts, and raise `ConflictError` if there are any."""
        expected_versions = [row.get("seen") for row in rows]
        if all(version is None for version in expected_versions):
            return
        stale_lines = _find_stale_lines(journal, lines, expected_versions)
        if stale_lines.is_empty():
            return
        self._save_edit_conflicts(stale_lines)
        first_line = stale_lines.row(0, named=True)
        author = journal.list_entries("order").filter(entry=first_line["entry"])["author"][0]
        if first_line["units_current"] is None:
            change = "went back to the suggestion"
        else:
            change = f"set {first_line['units_current']:g}"
        subject = self.read_model.get_item_name(first_line["item"])
        if len(stale_lines) > 1:
            subject += f", and {format_count(len(stale_lines) - 1, 'more line')}"
        raise ConflictError(
            f"While you were editing, {author} {change} for {subject}. That change is in effect.",
            hint="Your number is kept, and either of you can still choose it.",
        )

    def _save_edit_conflicts(self, stale_lines: pl.DataFrame) -> None:
        statement = "INSERT OR IGNORE INTO clashes VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)"
        with self.app_database.open_write_transaction() as connection:
            for line in stale_lines.iter_rows(named=True):
                delivery_key = [line[column] for column in DELIVERY_KEY]
                conflict_id = f"{line['id'] or uuid4()} {delivery_key}"  # A retry has the same ID.
                details = line["units"], line["note"], self.user.name, get_utc_timestamp()
                connection.execute(statement, (conflict_id, *map(str, delivery_key), *details))

    def _resolve_edit_conflicts(self, lines: pl.DataFrame) -> None:
        statement = "UPDATE clashes SET settled = 1 WHERE store = ? AND item = ? AND day = ?"
        with self.app_database.open_write_transaction() as connection:
            connection.executemany(statement, lines.select(DELIVERY_KEY).cast(pl.String).rows())


def _find_stale_lines(
    journal: Journal, lines: pl.DataFrame, expected_versions: list[Any]
) -> pl.DataFrame:
    """Return the `lines` that have an order entry later than their expected version.

    Each is joined with that order, whose quantity is `units_current`. A retry is not stale.
    """
    version_texts = [str(version) for version in expected_versions]
    if len(lines) != len(version_texts) or not all(map(str.isdecimal, version_texts)):
        raise InputError(
            "invalid_value",
            "Each line must appear once, with the number of the last entry that you have seen.",
            column="seen",
        )
    versions = pl.Series([min(int(text), MAX_EXPECTED_VERSION) for text in version_texts])
    retried_lines = journal.find_lines_by_id(lines["id"].drop_nulls()).select(*DELIVERY_KEY, "id")
    orders = journal.read_lines(min(lines["day"])).filter(kind="order")
    return (
        lines.with_columns(expected_version=versions)
        .join(retried_lines, [*DELIVERY_KEY, "id"], "anti")
        .join(orders.unique(DELIVERY_KEY, keep="last"), DELIVERY_KEY, suffix="_current")
        .filter(pl.col("entry") > pl.col("expected_version"))
    )
