"""The options of the journal, and of an entry to record in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shelfcast.config import parsers
from shelfcast.config.declaration import COMMON_GROUP, SALES_COMMANDS, declare_option

RECORD_KINDS = (
    "order",
    "delivery",
    "count",
    "waste",
    "transfer",
    "stop",
    "markdown",
    "approval",
    "undo",
)
JOURNAL_FILE_NAME = "journal.db"
NO_JOURNAL = "none"


def parse_journal_path(value: Any) -> Path | str:
    """Return the path in `value`, or `NO_JOURNAL`."""
    return NO_JOURNAL if str(value).strip().lower() == NO_JOURNAL else parsers.parse_path(value)


def parse_table_or_entry_id(value: Any) -> Any:
    """Return an integer `value` as it is, and any other as a table source."""
    return value if type(value) is int else parsers.parse_table_source(value)


@dataclass(frozen=True, eq=False)
class JournalSettings:
    """The journal's path, and the kind, rows and author of an entry."""

    journal: Path | str | None = declare_option(
        group=COMMON_GROUP,
        metavar="FILE",
        parse=parse_journal_path,
        help=f"the chain's journal, or none (default for plan: {JOURNAL_FILE_NAME} in --out)",
        commands=(*SALES_COMMANDS, "record"),
        keyword_type="FilePath",
    )
    kind: str | None = declare_option(
        group=COMMON_GROUP,
        metavar="KIND",
        parse=parsers.ChoiceParser(RECORD_KINDS),
        help=f"what to record: {', '.join(RECORD_KINDS)}",
        commands=("record",),
        positional_count="?",
    )
    table: Any = declare_option(
        group=COMMON_GROUP,
        metavar="FILE",
        parse=parse_table_or_entry_id,
        help="the rows to record; for undo, an entry's number",
        commands=("record",),
        positional_count="?",
    )
    author: str | None = declare_option(
        group=COMMON_GROUP,
        metavar="NAME",
        parse=parsers.parse_text,
        help="who makes the entry (default: your login name)",
        commands=("plan", "record"),
    )
