"""Store and read each planning date's plan, and the orders that were sent."""

from collections.abc import Mapping
from datetime import date

import polars as pl

from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.journal.repository import EntryHeader, Journal
from shelfcast.tables.entries import (
    AFTER_DELIVERY,
    BEFORE_DELIVERY,
    RECORDED_LINE_DTYPES,
    cast_entry_lines,
)
from shelfcast.tables.keys import SERIES_KEYS

# The columns that identify one delivery line.
DELIVERY_KEY = (*SERIES_KEYS, "day")


def add_plan(
    journal: Journal,
    planning_date: date,
    lines: pl.DataFrame,
    output_tables: Mapping[str, pl.DataFrame | PartitionedTable] | None = None,
    source: str | None = None,
) -> int:
    """Add a plan for `planning_date` to `journal`, and return the id of its entry.

    `lines` are the firm order lines, with the columns of `DELIVERY_KEY` and three quantities:
    `written` is in the plan's files, `units` applies if the journal's other entries are undone,
    and `suggested` is the optimizer's. `output_tables` are stored with them by name, and `source`
    says where an imported plan came from.

    A plan that equals the latest one for `planning_date` is not added, and that one's id is
    returned.
    """
    lines = lines.select(*DELIVERY_KEY, pl.col("written", "units", "suggested").cast(pl.Float64))
    tables: dict[str, pl.DataFrame | PartitionedTable] = {"lines": lines, **(output_tables or {})}
    digest = "-".join(
        PartitionedTable.from_table(table).compute_digest() for table in tables.values()
    )
    latest_entry = journal.find_latest_entry("plan", planning_date)
    if latest_entry is not None and latest_entry["digest"] == digest:
        return int(latest_entry["entry"])
    last_day = max([planning_date, *lines["day"].unique()])
    header = EntryHeader("plan", planning_date, source=source, digest=digest, last_day=last_day)
    return journal.add_entry(header, tables=tables)


def list_effective_plans(journal: Journal, since: date = date.min) -> pl.DataFrame:
    """Return the header of each planning date's latest plan that reaches `since`, by date."""
    return journal.list_entries("plan", since).unique("morning", keep="last").sort("morning")


def read_planned_lines(journal: Journal, plan_entries: pl.DataFrame) -> pl.DataFrame:
    """Return the firm lines of the plans whose headers are `plan_entries`.

    Each plan also has a marker row of the kind `morning`, since it may have no firm line.
    """
    markers = plan_entries.select("entry", "morning", kind=pl.lit("morning"))
    marker_lines = cast_entry_lines(markers, RECORDED_LINE_DTYPES)
    lines = journal.read_table("lines", plan_entries["entry"])
    if lines is None:
        return marker_lines
    lines = lines.join(markers, on="entry", maintain_order="left").with_columns(kind=pl.lit("plan"))
    return pl.concat([marker_lines, cast_entry_lines(lines, RECORDED_LINE_DTYPES)])


def add_sent_orders(journal: Journal, planning_date: date, lines: pl.DataFrame) -> None:
    """Add the `units` of `lines` to `journal` as sent orders, unless `lines` is empty."""
    if lines.is_empty():
        return
    header = EntryHeader("sent", planning_date, last_day=max(lines["day"].unique()))
    journal.add_entry(header, tables={"lines": lines.select(*DELIVERY_KEY, "units")})


def read_sent_lines(journal: Journal, since: date) -> pl.DataFrame:
    """Return the lines of sent orders with a delivery date from `since` on."""
    lines = journal.read_table("lines", journal.list_entries("sent", since)["entry"])
    if lines is None:
        return RECORDED_LINE_DTYPES.to_frame()
    lines = lines.filter(pl.col("day") >= since).with_columns(kind=pl.lit("sent"))
    return cast_entry_lines(lines, RECORDED_LINE_DTYPES)


def read_effective_lines(journal: Journal, since: date) -> pl.DataFrame:
    """Return the lines from `since` on of the plans, sent orders, approvals and user entries.

    Superseded plans and undone entries are left out. The schema is `RECORDED_LINE_DTYPES`.
    """
    planned_lines = read_planned_lines(journal, list_effective_plans(journal, since))
    sent_lines = read_sent_lines(journal, since)
    approvals = journal.list_entries("approval", since).select("kind", "entry", "morning")
    approval_lines = cast_entry_lines(approvals, RECORDED_LINE_DTYPES)
    user_lines = _split_transfers(journal.read_lines(since))
    return pl.concat([planned_lines, sent_lines, approval_lines, user_lines])


def _split_transfers(lines: pl.DataFrame) -> pl.DataFrame:
    """Replace each transfer in `lines` by an outgoing and an incoming line with the same `id`.

    The units leave their store before its delivery, and reach the other store after its delivery.
    """
    is_transfer = pl.col("kind") == "transfer"
    outgoing_lines = lines.filter(is_transfer).with_columns(
        id=pl.int_range(pl.len()).cast(pl.String), moment=pl.lit(BEFORE_DELIVERY)
    )
    incoming_lines = outgoing_lines.with_columns(
        store="to_store", to_store="store", moment=pl.lit(AFTER_DELIVERY)
    )
    return pl.concat([lines.filter(~is_transfer), outgoing_lines, incoming_lines])
