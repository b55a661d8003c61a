"""The read model behind all pages: the latest plan, combined with the entries made since."""

import tomllib
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.ingest.cell_parsing import parse_text_cells
from shelfcast.journal import plan_repository
from shelfcast.journal.plan_repository import DELIVERY_KEY
from shelfcast.journal.repository import MAX_ENTRY_ID, Journal, open_journal
from shelfcast.panel import delivery_lines
from shelfcast.panel.periods import Periods
from shelfcast.panel.sales_stops import compute_stop_ranges
from shelfcast.panel.timeline import MAX_SALES_DELAY_DAYS
from shelfcast.tables.entries import RECORDED_LINE_DTYPES, cast_entry_lines
from shelfcast.tables.keys import SERIES_KEYS

PLAN_RUN_RECORD_FILE = "plan.run.toml"
LIST_TEXT_COLUMNS = (
    *SERIES_KEYS,
    "name",
    "kitchen",
    "recipe",
    "code",
    "text",
    "why",
    "reason",
    "ingredient",
)
# A plan that is made longer than this after its planning date is a trial on an old export.
MAX_LIVE_PLAN_DELAY = timedelta(MAX_SALES_DELAY_DAYS)
PLANNER_ENTRY_KINDS = ("order", "stop")
STORE_ENTRY_KINDS = ("count", "delivery", "waste", "transfer", "markdown")
# The lists that not every plan writes, each with the column that shows whether its file is current.
OPTIONAL_LIST_DATE_COLUMNS = {"markdowns": "date", "ingredients": "cook_date"}
STOP_HORIZON_DAYS = 1000  # The number of days over which a stop's range is evaluated.
EMPTY_ORDERS = pl.DataFrame(
    schema={
        **dict.fromkeys((*SERIES_KEYS, "name", "reason", "limited_by", "stock_source"), pl.String),
        **dict.fromkeys(("order_date", "delivery_date", "covers_until"), pl.Date),
        "firm": pl.Boolean,
        **dict.fromkeys(("units", "on_hand", "incoming", "forecast_demand"), pl.Float64),
        **dict.fromkeys(("expected_waste", "stockout_risk", "suggested_units"), pl.Float64),
    }
)


class PlanKey(NamedTuple):
    """Identifies a plan in the caches. `digest` tells a replaced journal's entry from the old."""

    journal_path: Path
    entry_id: int
    digest: str


def load_plan_read_model(journal_path: Path, output_directory: Path) -> PlanReadModel | None:
    """Return the read model of the journal's latest plan, or None if there is no plan yet."""
    if not journal_path.is_file():
        return None
    with open_journal(journal_path) as journal:
        last_entry_id, planning_date = journal.last_entry_id, journal.latest_planning_date
    if not planning_date:
        return None
    lists_mtime_ns = 0
    with suppress(OSError):
        lists_mtime_ns = (output_directory / PLAN_RUN_RECORD_FILE).stat().st_mtime_ns
    return _get_cached_read_model(
        journal_path, output_directory, last_entry_id, planning_date, lists_mtime_ns
    )


@dataclass(frozen=True)
class PlanReadModel:
    """A snapshot of the journal as of `last_entry_id`, and of the lists in `output_directory`."""

    journal_path: Path
    output_directory: Path
    last_entry_id: int
    planning_date: date
    lists_mtime_ns: int  # When the lists were written, or 0 if they are missing.

    def is_live(self, today: date) -> bool:
        """Return True if the plans follow the clock, unlike a weekly plan or an old export's."""
        first_timestamp = self.entries.filter(kind="plan", morning=self.planning_date)["made"][0]
        creation_date = datetime.fromisoformat(first_timestamp).date()
        return (
            creation_date <= self.planning_date + MAX_LIVE_PLAN_DELAY
            and today >= self.window_start_date
            and _is_daily_plan(self._plan_key)
        )

    def get_business_date(self, today: date) -> date:
        """Return the date of new entries: `today` for a live plan, else the planning date."""
        return today if self.is_live(today) else self.planning_date

    def is_current(self, today: date) -> bool:
        """Return True unless the day of this plan is over."""
        return self.get_business_date(today) <= self.planning_date

    @property
    def window_start_date(self) -> date:
        """The day before the planning date, since a plan may be made on the previous evening."""
        return self.planning_date - timedelta(1)

    @cached_property
    def entries(self) -> pl.DataFrame:
        """The recent entries that are in effect."""
        with self._open_snapshot() as journal:
            return journal.list_entries(since=self.planning_date - MAX_LIVE_PLAN_DELAY)

    @cached_property
    def plan_entry(self) -> dict[str, Any]:
        """The latest plan entry of the planning date, or an empty dictionary."""
        return self._find_latest_entry("plan") or {}

    @cached_property
    def approval_entry(self) -> dict[str, Any] | None:
        """The latest approval of the planning date, or None if the plan is unapproved."""
        return self._find_latest_entry("approval")

    @cached_property
    def is_first_plan(self) -> bool:
        with self._open_snapshot() as journal:
            return plan_repository.list_effective_plans(journal).height == 1

    @cached_property
    def last_applied_entry_id(self) -> int:
        """The last entry that the lists include, according to their run record."""
        with suppress(OSError, KeyError, ValueError):
            path = self.output_directory / PLAN_RUN_RECORD_FILE
            run_record = tomllib.loads(path.read_text("utf-8"))
            for digest in run_record["record"]["inputs"].values():
                if digest.startswith("entry "):
                    return int(digest.removeprefix("entry "))
        return 0

    def get_unapplied_entries(self, kinds: tuple[str, ...]) -> pl.DataFrame:
        """Return the entries of `kinds` that the lists lack. An undo has the kind it reverts."""
        entries = self.entries.filter(pl.col("entry") > self.last_applied_entry_id)
        if "undo" in entries["kind"]:
            with self._open_snapshot(self.last_applied_entry_id) as journal:
                applied_entries = journal.list_entries().select(undoes="entry", undone="kind")
            entries = entries.join(applied_entries, "undoes", "left")
            entries = entries.with_columns(kind=pl.coalesce("undone", "kind"))
        return entries.filter(pl.col("kind").is_in(kinds))

    @cached_property
    def has_stale_lists(self) -> bool:
        """Whether the lists lack a planner's entry, or a run died before it wrote them."""
        # The run that wrote the lists added one plan entry after the last entry that it read.
        later_plans = self.get_unapplied_entries(("plan",)).filter(pl.col("source").is_null())
        return (
            len(later_plans) > 1
            or not self.lists_mtime_ns
            or len(self.get_unapplied_entries(PLANNER_ENTRY_KINDS)) > 0
        )

    @cached_property
    def revision(self) -> str:
        """A token that changes when an open page of a kitchen or a store becomes outdated."""
        is_relevant = ~pl.col("kind").is_in([*STORE_ENTRY_KINDS, "undo"])
        entry_ids = self.entries.filter(is_relevant)["entry"]
        return f"{entry_ids.max()!s}-{len(entry_ids)}-{self.lists_mtime_ns}"

    def is_planner_entry(self, entry_id: int) -> bool:
        """Return True if the kind of entry `entry_id` is in `PLANNER_ENTRY_KINDS`."""
        return bool(self.entries.filter(entry=entry_id)["kind"].is_in(PLANNER_ENTRY_KINDS).any())

    @cached_property
    def known_ids(self) -> dict[str, list[str]]:
        """The sorted IDs by key column. A key that the sales lack has only the empty ID."""
        with open_journal(self.journal_path) as journal:
            return {key: sorted(journal.get_known_ids(key)) for key in SERIES_KEYS}

    @property
    def key_columns(self) -> list[str]:
        """Those of `SERIES_KEYS` that the sales have."""
        return [key for key in SERIES_KEYS if self.known_ids[key] != [""]]

    def read_stored_table(self, name: str) -> pl.DataFrame | None:
        """Return the table `name` that the journal stores with this plan, if it does."""
        return _read_stored_table(self._plan_key, name)

    @cached_property
    def planned_orders(self) -> pl.DataFrame:
        """The order lines as the plan wrote them, without later entries."""
        orders = self.read_stored_table("orders")
        return EMPTY_ORDERS if orders is None else orders

    @cached_property
    def item_names(self) -> dict[str, str]:
        """The display name of each item that has one."""
        return dict(self.planned_orders.select("item", "name").drop_nulls().unique("item").rows())

    def get_item_name(self, item: str) -> str:
        """Return the display name of `item`, or else its ID. An empty `item` means all items."""
        return self.item_names.get(item) or item or "All items"

    def add_item_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with a `name` column, which falls back to the item's ID."""
        return rows.with_columns(name=pl.col("item").replace(self.item_names))

    def read_exported_list(self, name: str) -> pl.DataFrame | None:
        """Return the CSV list `name`, or None if this plan did not write it."""
        path = self.output_directory / f"{name}.csv"
        try:
            rows = _read_list_file(path, path.stat().st_mtime_ns)
        except OSError, pl.exceptions.PolarsError:
            return None
        if (date_column := OPTIONAL_LIST_DATE_COLUMNS.get(name)) is None:
            return rows
        # The file may be an earlier plan's, or one of the user's with the same name.
        has_dates = rows.schema.get(date_column) == pl.Date
        return rows if has_dates and (rows[date_column] >= self.planning_date).all() else None

    @cached_property
    def stores_by_kitchen(self) -> dict[str, list[str]]:
        """The stores to which each kitchen delivers in the coming week."""
        store_sets: dict[str, set[str]] = {}
        for table in (self.read_exported_list("pack_list"), self.read_stored_table("ahead")):
            if table is None:
                continue
            routes = add_missing_key_columns(table).select("kitchen", "store").unique()
            for kitchen, store in routes.rows():
                store_sets.setdefault(kitchen or "", set()).add(store)
        return {kitchen: sorted(store_sets[kitchen]) for kitchen in sorted(store_sets)}

    @cached_property
    def reported_lines(self) -> pl.DataFrame:
        """Users' lines from `window_start_date` on, and all stops, with `author` and `made`."""
        with self._open_snapshot() as journal:
            lines, entries = journal.read_lines(self.window_start_date), journal.list_entries()
        return lines.join(entries.select("entry", "author", "made"), "entry", maintain_order="left")

    @cached_property
    def stop_lines(self) -> pl.DataFrame:
        """The reported lines of the kind "stop", which suspend an item's orders."""
        return self.reported_lines.filter(kind="stop")

    @cached_property
    def deliveries(self) -> pl.DataFrame:
        """The result of `resolve_deliveries` as of the last entry."""
        return self.resolve_deliveries(self.last_entry_id)

    def resolve_deliveries(
        self, as_of_entry_id: int = MAX_ENTRY_ID, excluded_kind: str = ""
    ) -> pl.DataFrame:
        """Return each delivery line's effective `units`, and the `kind` and `entry` that set them.

        Entries after `as_of_entry_id`, and those of `excluded_kind`, are ignored.
        """
        with self._open_snapshot(as_of_entry_id) as journal:
            effective_lines = plan_repository.read_effective_lines(journal, self.window_start_date)
        lines = effective_lines.filter(
            pl.col("day") >= self.window_start_date,
            pl.col("kind") != excluded_kind,
            pl.col("kind").is_in(delivery_lines.DELIVERY_KIND_PRECEDENCE),
        )
        lines = delivery_lines.select_effective_deliveries(lines, list(DELIVERY_KEY))
        lines = lines.group_by(DELIVERY_KEY).agg(pl.sum("units"), pl.first("kind", "entry", "note"))
        return _apply_stops(lines, effective_lines.filter(kind="stop"), self.window_start_date)

    @cached_property
    def order_lines(self) -> pl.DataFrame:
        """The planned orders with their effective `units`.

        `planned` is the plan's quantity, and `stands` the kind of entry that is in effect. `seen`
        is the line's latest order entry, or 0, and `author` is set while that is in effect.
        """
        delivery_date = pl.col("day").alias("delivery_date")
        deliveries = self.deliveries.select(
            *SERIES_KEYS, delivery_date, effective_units="units", stands="kind"
        )
        overrides = self.reported_lines.filter(kind="order").unique(DELIVERY_KEY, keep="last")
        overrides = overrides.select(*SERIES_KEYS, delivery_date, seen="entry", author="author")
        line_key = [*SERIES_KEYS, "delivery_date"]
        return (
            self.planned_orders.rename({"units": "planned"})
            .join(deliveries, line_key, "left", maintain_order="left")
            .join(overrides, line_key, "left", maintain_order="left")
            .with_columns(
                pl.col("seen").fill_null(0),
                units=pl.coalesce("effective_units", "planned"),
                author=pl.when(stands="order").then("author"),
            )
            .drop("effective_units")
        )

    def get_order_changes_since(self, entry_id: int) -> pl.DataFrame:
        """Return the lines whose ordered `units` differ from `old_units`, as of `entry_id`."""
        old_orders = self.resolve_deliveries(entry_id, excluded_kind="delivery")
        new_orders = self.resolve_deliveries(self.last_entry_id, excluded_kind="delivery")
        lines = new_orders.join(
            old_orders.select(*DELIVERY_KEY, old_units="units"), DELIVERY_KEY, "full", coalesce=True
        )
        changes = lines.with_columns(pl.col("units", "old_units").fill_null(0)).filter(
            pl.col("units") != pl.col("old_units"), pl.col("day") >= self.planning_date
        )
        return self.add_item_names(changes.sort("day", *SERIES_KEYS))

    def get_provisional_orders(self, last_order_date: date) -> pl.DataFrame:
        """Return what this plan expected to order after its own date, up to `last_order_date`.

        A line is `ordered` if the journal already has a quantity for it.
        """
        lines = self.read_stored_table("ahead")
        if lines is None or "order_date" not in lines.columns:
            lines = self.planned_orders
        lines = lines.filter(
            pl.col("order_date").is_between(self.planning_date, last_order_date, "right"),
            pl.col("delivery_date") >= last_order_date,
        ).with_columns(day="delivery_date", kind=None)
        lines = _apply_stops(lines, self.stop_lines, self.planning_date).filter(pl.col("units") > 0)
        deliveries = self.deliveries.select(*DELIVERY_KEY, effective_units="units")
        return lines.join(deliveries, DELIVERY_KEY, "left", maintain_order="left").select(
            *SERIES_KEYS,
            "name",
            "delivery_date",
            units=pl.coalesce("effective_units", "units"),
            ordered=pl.col("effective_units").is_not_null(),
        )

    @property
    def _plan_key(self) -> PlanKey:
        return PlanKey(self.journal_path, self.plan_entry["entry"], self.plan_entry["digest"])

    def _open_snapshot(self, entry_id: int | None = None) -> AbstractContextManager[Journal]:
        """Open the journal as of `entry_id`, which defaults to `last_entry_id`."""
        as_of_entry_id = self.last_entry_id if entry_id is None else entry_id
        return open_journal(self.journal_path, as_of_entry_id=as_of_entry_id)

    def _find_latest_entry(self, kind: str) -> dict[str, Any] | None:
        entries = self.entries.filter(kind=kind, morning=self.planning_date)
        return None if entries.is_empty() else entries.row(-1, named=True)


# Requests share an instance, and so its cached properties, until the journal or the lists change.
_get_cached_read_model = lru_cache(2)(PlanReadModel)


def add_missing_key_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with an empty string for each key that the sales lack, as in the journal."""
    return rows.with_columns(
        pl.lit("").alias(key) for key in SERIES_KEYS if key not in rows.columns
    )


@lru_cache(4)
def _read_stored_table(plan_key: PlanKey, name: str) -> pl.DataFrame | None:
    with open_journal(plan_key.journal_path) as journal:
        table = journal.read_table(name, [plan_key.entry_id])
    return None if table is None else add_missing_key_columns(table.drop("entry"))


@lru_cache(4)
def _is_daily_plan(plan_key: PlanKey) -> bool:
    if (forecast := _read_stored_table(plan_key, "forecast")) is None:
        return True
    date_gaps = forecast["day"].unique().sort().diff().drop_nulls()
    return date_gaps.is_empty() or bool((date_gaps < timedelta(7)).any())


@lru_cache(16)
def _read_list_file(path: Path, mtime_ns: int) -> pl.DataFrame:
    """Read an exported list. `mtime_ns` serves only as part of the cache key."""
    rows = pl.read_csv(
        path.read_bytes(),
        schema_overrides=dict.fromkeys(LIST_TEXT_COLUMNS, pl.String),
        try_parse_dates=True,
        infer_schema_length=None,
    )
    empty_columns = [
        column.name
        for column in rows
        if column.name not in LIST_TEXT_COLUMNS and not column.count()
    ]
    rows = rows.with_columns(
        parse_text_cells(rows[name]) for name in LIST_TEXT_COLUMNS if name in rows.columns
    )
    return rows.with_columns(pl.col(name).cast(_infer_dtype(name)) for name in empty_columns)


def _infer_dtype(column_name: str) -> type[pl.DataType]:
    """Return the type of a list's column that has no value to infer it from."""
    if column_name.endswith("date") or column_name == "expires":
        return pl.Date
    return pl.Boolean if column_name == "firm" else pl.Float64


def _apply_stops(lines: pl.DataFrame, stops: pl.DataFrame, start_date: date) -> pl.DataFrame:
    """Return `lines` with 0 units and the kind `stop` within `stops`, unless delivered."""
    lines = lines.with_columns(pl.col("kind").cast(pl.String))
    if stops.is_empty():
        return lines
    periods = Periods("day", np.datetime64(start_date))
    stop_ranges = compute_stop_ranges(
        cast_entry_lines(stops, RECORDED_LINE_DTYPES),
        lines.select(SERIES_KEYS),
        periods,
        STOP_HORIZON_DAYS,
    )
    line_indices = stop_ranges["series"].to_numpy()  # Each line was passed as a series of its own.
    day_indices = periods.to_index(lines["day"].to_numpy())[line_indices]
    range_starts = stop_ranges["first_period"].to_numpy()
    range_ends = stop_ranges["stop_period"].to_numpy()
    stopped_indices = line_indices[(range_starts <= day_indices) & (day_indices < range_ends)]
    is_stopped = pl.lit(pl.Series(np.isin(np.arange(len(lines)), stopped_indices)))
    is_stopped &= pl.col("kind").ne_missing("delivery")
    return lines.with_columns(
        units=pl.when(is_stopped).then(0.0).otherwise("units"),
        kind=pl.when(is_stopped).then(pl.lit("stop")).otherwise("kind"),
    )
