"""Matching of a table's headers to the columns of its schema."""

import re
from string.templatelib import Template
from typing import NamedTuple

import polars as pl

from shelfcast.config import parsers
from shelfcast.config.inputs import InputSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest.column_units import DURATION_COLUMNS, MONEY_COLUMNS, split_header_unit
from shelfcast.ingest.date_parsing import is_date_column, is_date_text
from shelfcast.ingest.sales.pos_formats import (
    PosExportFormat,
    detect_pos_format,
    find_matching_header,
)
from shelfcast.ingest.schemas import ITEM_CODE_HEADERS, TableSchema
from shelfcast.tables.keys import normalize_header

# Each of these columns has an option of the same name that configures its header.
COLUMNS_WITH_OPTIONS = ("store", "item", "date", "units", "price")
# An alias of these columns may be followed by a unit. For other columns that would mismatch:
# "Sales ($)" is not a quantity, and "Product (type)" is not an item.
COLUMNS_WITH_UNITS = (*MONEY_COLUMNS, *DURATION_COLUMNS, "expires", "deliveries")
DATE_PART_HEADERS = ("year", "month", "day")
NUMERIC_HEADER_PATTERN = r"[$€£]?-?[\d.,]+ *"
# This value of the option `units` means that each line of the sales is one unit.
ONE_UNIT_PER_LINE = "1"
# The number of a table's headers that an error message lists.
MAX_LISTED_HEADERS = 12
# The indices into `TableSchema.get_ranked_aliases`.
NAME_RANK, ALIAS_RANK, FALLBACK_RANK = range(3)


class MatchRule(NamedTuple):
    """Compare headers with the aliases of `alias_rank`, without their units if `strips_unit`."""

    alias_rank: int
    strips_unit: bool


# In order of precedence: each rule is tried on all unmatched columns before the next.
MATCH_RULES = (
    MatchRule(NAME_RANK, strips_unit=False),
    MatchRule(ALIAS_RANK, strips_unit=False),
    MatchRule(FALLBACK_RANK, strips_unit=False),
    MatchRule(NAME_RANK, strips_unit=True),
    MatchRule(ALIAS_RANK, strips_unit=True),
)


class HeaderMatcher:
    """The matcher of one table's headers to the columns of `schema`.

    Attributes:
        configured_headers: The headers that options such as `store` name, by column. The sales
            must have them, and other tables may.
        pos_format: The POS export format that `match_headers` detected, if any.
        item_headers: The headers that `match_headers` identified as item names, in sales with one
            column per item.
    """

    def __init__(self, schema: TableSchema, settings: InputSettings) -> None:
        self.schema = schema
        self.is_sales = schema.name == "sales"
        self.configured_headers = {
            column: header
            for column in COLUMNS_WITH_OPTIONS
            if column in schema.columns and (header := getattr(settings, column))
        }
        self.pos_format: PosExportFormat | None = None
        self.item_headers: list[str] = []

    def score_header_row(self, row: list[str]) -> int:
        """Return the number of known headers in `row`, plus 1 for sales with a column per date."""
        configured_names = [
            *self.configured_headers.values(),
            *parsers.parse_names(self.configured_headers.get("units", "")),
        ]
        normalized_cells = set(map(normalize_header, row)) - {ONE_UNIT_PER_LINE}
        configured_matches = set(map(normalize_header, configured_names)) & normalized_cells
        score = self.schema.count_matching_columns(row) + len(configured_matches)
        # The last cell is ignored, because it may be a total.
        has_date_headers = self.is_sales and len(row) > 3 and all(map(is_date_text, row[-4:-1]))
        return score + 1 if has_date_headers else score

    def match_headers(self, frame: pl.DataFrame, label: str) -> dict[str, str]:
        """Return the header of each schema column that `frame` has. `label` names it in errors.

        Configured headers take precedence, then those of a POS export format, then `MATCH_RULES`.
        """
        self._require_header_row(frame, label)
        header_by_column = self._match_configured_headers(frame.columns, label)
        if self.is_sales and (pos_format := detect_pos_format(frame.columns)):
            self.pos_format = pos_format
            self._add_pos_headers(header_by_column, pos_format, frame.columns)
        used_headers = {*header_by_column.values(), *self.item_headers}
        unused_headers = [header for header in frame.columns if header not in used_headers]
        resolved_columns = {*header_by_column, *self._get_reserved_columns()}
        for rule in MATCH_RULES:
            for column in self.schema.columns:
                if column in resolved_columns:
                    continue
                if header := self._match_column(column, rule, unused_headers, frame, label):
                    header_by_column[column] = header
                    resolved_columns.add(column)
                    unused_headers.remove(header)
        accepts_item_code = "item" in self.schema.columns and self.schema.name != "join"
        if (
            accepts_item_code
            and "item" not in resolved_columns
            and (header := find_matching_header(ITEM_CODE_HEADERS, unused_headers))
        ):
            header_by_column["item"] = header
        if self.is_sales and "date" not in resolved_columns:
            header_by_column |= self._match_date_by_values(frame, unused_headers, label)
        return header_by_column

    def _match_configured_headers(self, source_headers: list[str], label: str) -> dict[str, str]:
        """Return the header of each configured column, and set `item_headers`.

        The option `units` may list several headers, each of which is then an item.
        """
        header_by_column: dict[str, str] = {}
        for column, configured_name in self.configured_headers.items():
            header = _find_header(configured_name, source_headers)
            if header and header not in header_by_column.values():
                header_by_column[column] = header
                continue
            if not self.is_sales or (column, configured_name) == ("units", ONE_UNIT_PER_LINE):
                continue
            may_list_items = column == "units" and not header
            item_names = parsers.parse_names(configured_name) if may_list_items else ()
            if not item_names:
                raise _build_missing_header_error(label, column, configured_name, source_headers)
            item_headers = []
            for item_name in item_names:
                if not (item_header := _find_header(item_name, source_headers)):
                    raise _build_missing_header_error(label, column, item_name, source_headers)
                item_headers.append(item_header)
            self.item_headers = list(dict.fromkeys(item_headers))
        return header_by_column

    def _add_pos_headers(
        self,
        header_by_column: dict[str, str],
        pos_format: PosExportFormat,
        source_headers: list[str],
    ) -> None:
        """Add the headers of `pos_format` to `header_by_column`, except for configured columns."""
        for column in COLUMNS_WITH_OPTIONS:
            if column in self.configured_headers:
                continue
            header = find_matching_header(getattr(pos_format, column), source_headers)
            if header and header not in header_by_column.values():
                header_by_column[column] = header

    def _get_reserved_columns(self) -> set[str]:
        """Return the columns that no alias may match, even if they have no header."""
        columns = set(self.configured_headers) if self.is_sales else set()
        if self.item_headers:
            columns.add("item")
        if self.pos_format:  # The export's other headers may equal an alias by coincidence.
            columns |= {"item", "date", "units"}
            if self.pos_format.line_total:
                columns.add("price")
        return columns

    def _match_column(
        self,
        column: str,
        rule: MatchRule,
        unused_headers: list[str],
        frame: pl.DataFrame,
        label: str,
    ) -> str | None:
        """Return the one of `unused_headers` that matches `column` under `rule`, if any."""
        aliases = self.schema.get_ranked_aliases(column)[rule.alias_rank]
        if rule.strips_unit:
            matches = _match_headers_with_units(column, aliases, unused_headers)
            if rule.alias_rank == ALIAS_RANK and (
                column not in COLUMNS_WITH_UNITS or len(matches) > 1
            ):
                return None
        else:
            matches = [header for header in unused_headers if normalize_header(header) in aliases]
        if not matches:
            return None
        is_uncertain = rule.alias_rank == FALLBACK_RANK or len(matches) > 1
        if self.is_sales and column == "date" and is_uncertain:
            # The values decide, because a column such as "Day" may hold weekdays.
            date_headers = [header for header in matches if is_date_column(frame[header])]
            if date_headers or any(is_date_column(frame[header]) for header in unused_headers):
                matches = date_headers
        if len(matches) > 1:
            raise self._build_ambiguity_error(label, matches, column)
        return matches[0] if matches else None

    def _match_date_by_values(
        self, frame: pl.DataFrame, unused_headers: list[str], label: str
    ) -> dict[str, str]:
        """Return `{"date": header}` if one of `unused_headers` holds dates, else an empty dict."""
        if any(map(is_date_text, unused_headers)):  # The table has one column per date.
            return {}
        matches = [header for header in unused_headers if is_date_column(frame[header])]
        if len(matches) > 1:
            raise self._build_ambiguity_error(label, matches, "date")
        return {"date": matches[0]} if matches else {}

    def _require_header_row(self, frame: pl.DataFrame, label: str) -> None:
        """Raise `InputError` if the headers of `frame` are the values of a data row."""
        has_date = any(is_date_text(cells.name) and is_date_column(cells) for cells in frame)
        has_number = any(re.fullmatch(NUMERIC_HEADER_PATTERN, header) for header in frame.columns)
        if has_date or (
            has_number and not self.is_sales and not self.score_header_row(frame.columns)
        ):
            example_headers = ", ".join(self.schema.required or self.schema.columns[:4])
            raise InputError(
                "invalid_format",
                "the table has no header: it starts with the values "
                f"{format_truncated_list(frame.columns)}.",
                source=label,
                hint=f"Add a first row that names each column, such as {example_headers}.",
            )

    def _build_ambiguity_error(self, label: str, matches: list[str], column: str) -> InputError:
        return InputError(
            "ambiguous_column",
            f"the columns {format_truncated_list(map(repr, matches))} could each be the {column}.",
            source=label,
            option=self.get_column_option(column),
            hint=self.format_hint(column),
        )

    def get_column_option(self, column: str) -> str | None:
        """Return the option that designates the header of `column`, or None if there is none."""
        return column if self.is_sales and column in COLUMNS_WITH_OPTIONS else None

    def format_hint(self, column: str) -> Template:
        """Return the hint that tells the user how to designate the header of `column`."""
        if option := self.get_column_option(column):
            return t"Name the correct column with {OptionName(option)}."
        return t"Give one column the header {column!r}."


def _find_header(name: str, headers: list[str]) -> str | None:
    """Return `name` if it is in `headers`, else the first that equals it when normalized."""
    if name in headers:
        return name
    normalized_name = normalize_header(name)
    return next((header for header in headers if normalize_header(header) == normalized_name), None)


def _match_headers_with_units(column: str, aliases: set[str], headers: list[str]) -> list[str]:
    """Return the `headers` that are among `aliases` without their unit, such as "Price ($)"."""
    matches = [
        header for header in headers if normalize_header(split_header_unit(header).name) in aliases
    ]
    if column in (*DURATION_COLUMNS, *MONEY_COLUMNS):
        return matches
    # For other columns a unit must be in brackets: the last word of "Units day" is not one.
    return [header for header in matches if header.strip().endswith((")", "]"))]


def _build_missing_header_error(
    label: str, option: str, name: str, source_headers: list[str]
) -> InputError:
    header_list = format_truncated_list(source_headers, MAX_LISTED_HEADERS)
    return InputError(
        "missing_column",
        f"the table has no column {name!r}.",
        source=label,
        option=option,
        hint=t"Set {OptionName(option)} to one of {header_list}.",
    )


def combine_date_parts(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with its year, month and day columns combined, unless it has a date column."""
    matches = [find_matching_header(name, frame.columns) for name in DATE_PART_HEADERS]
    if (
        not all(matches)
        or any(map(is_date_column, frame))
        or find_matching_header("date", frame.columns)
    ):
        return frame
    headers = list(map(str, matches))
    components = (pl.col(header).cast(pl.String).str.strip_suffix(".0") for header in headers)
    return frame.with_columns(date=pl.concat_str(components, separator="-")).drop(headers)
