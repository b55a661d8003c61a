"""Interpretation of the columns that mark lines as voided, cancelled, refunded or failed."""

import re
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from typing import NoReturn

import polars as pl

from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest.cell_parsing import NONE_TOKENS, TRUE_TOKENS
from shelfcast.ingest.date_parsing import is_date_text
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.sales.pos_formats import find_matching_header
from shelfcast.tables.categorical import get_distinct_values
from shelfcast.tables.keys import USER_COLUMN_PREFIX, normalize_header


class TransactionStatus(Enum):
    """The status of a line. Except for `REFUNDED`, the value names the option that assigns it."""

    SOLD = "sold"  # The line counts as written.
    VOID = "void"  # The sale did not happen.
    REFUNDED = "refunded"  # The line is a sale that was later reversed.
    RETURN = "returns"  # The line reverses an earlier sale.


STATUS_PATTERNS = {
    TransactionStatus.VOID: r"void(ed|s)?|cancell?(ed|ations?)?|fail(ed|ure)|declined|"
    r"deleted|storn\w+|"
    r"annul[éel]\w*|(anul|cancel)ad[oa]|geannuleerd",
    TransactionStatus.REFUNDED: "refunded|returned|reversed|exchanged|erstattet|"
    "remboursée?|reembolsad[oa]",
    TransactionStatus.RETURN: r"refunds?|returns?|retouren?|retour|(rück)?erstattung|"
    r"remboursement|reembolso|"
    "devoluci[oó]n",
}
ANY_STATUS_PATTERN = "|".join(STATUS_PATTERNS.values())
# These words void a line only as values under a header such as Status.
FAILED_PAYMENT_PATTERN = "rejected|denied|abandoned|aborted|expired|draft|trash|chargeback"
SOLD_STATUS_PATTERN = (
    r"ok|sales?|sold|paid|unpaid|payment|complete\w*|closed|open|done|success\w*|succeeded|settled|"
    "captured|authori[sz]ed|approved|accepted|confirmed|pending|processing|processed|hold|new|"
    "placed|ready|served|(un)?fulfilled|shipped|dispatched|delivered|collected|picked|invoiced|"
    "posted|final|finished|valid|normal|regular|(in)?active|discontinued|bezahlt|verkauf|"
    "abgeschlossen|vente|payée?|venta|pagado|not|no|non|partial|partially|partly"
)
NEGATION_WORDS = {"not", "no", "non", "partial", "partially"}
# These words do not change the meaning of a header: "Is Order Voided" is equivalent to "Voided".
HEADER_STOP_WORDS = (
    "is was has order line lineitem item transaction txn payment financial sale sales receipt "
    "check ticket invoice fulfillment fulfilment record row document doc event flag ind indicator "
    "yn y n"
)
TIMESTAMP_HEADER_WORDS = {"at", "on", "date", "time", "datetime", "timestamp"}
REASON_HEADER_WORDS = {"reason", "by", "user"}
STATUS_HEADER_WORDS = {"status", "state", "type", "kind", "action", "result"}
AMOUNT_HEADER_WORDS = {"qty", "quantity", "amount", "count", "units", "total", "value"}
PLURAL_STATUS_PATTERN = "voids|refunds|returns|cancellations|retouren"

# This maps a case-folded value to its status. The key None applies to the entire column.
type StatusRules = dict[str | None, TransactionStatus]
type StatusMasks = dict[TransactionStatus, pl.Series]


def tokenize_words(text: str) -> list[str]:
    """Return the lower-case words of `text`, split at non-letters and camel-case boundaries."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def parse_transaction_status(text: str) -> TransactionStatus | None:
    """Return the status that `text` denotes, or None if it is unknown or ambiguous.

    >>> texts = ("wc-cancelled", "partially_refunded", "Refund failed")
    >>> [parse_transaction_status(text) for text in texts]
    [<TransactionStatus.VOID: 'void'>, <TransactionStatus.SOLD: 'sold'>, None]
    """
    words = tokenize_words(text)
    if text.lower() in NONE_TOKENS or NEGATION_WORDS & set(words):
        return TransactionStatus.SOLD
    if statuses := _find_statuses(words):
        return statuses.pop() if len(statuses) == 1 else None
    if _has_matching_word(FAILED_PAYMENT_PATTERN, words):
        return TransactionStatus.VOID
    if _has_matching_word(SOLD_STATUS_PATTERN, words):
        return TransactionStatus.SOLD
    return None


def _find_statuses(words: list[str]) -> set[TransactionStatus]:
    return {
        status for status, pattern in STATUS_PATTERNS.items() if _has_matching_word(pattern, words)
    }


def _has_matching_word(pattern: str, words: Iterable[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)


def is_status_flag_header(header: str) -> bool:
    """Return True if `header` itself names a status, as "Voided" does."""
    return _has_matching_word(ANY_STATUS_PATTERN, tokenize_words(header))


def is_status_header(header: str) -> bool:
    """Return True if `header` names a status, or a column of statuses such as "Order State"."""
    return is_status_flag_header(header) or bool(STATUS_HEADER_WORDS & set(tokenize_words(header)))


def parse_status_rules(table: InputTable) -> dict[str, StatusRules]:
    """Return the rules of the options `void`, `returns` and `sold`, by the header in `table`.

    A rule is `HEADER` or `HEADER=VALUE`. A bare name that matches no header is a further value
    of the previous header, as V is in `Status=C,V`.
    """
    rules_by_header: dict[str, StatusRules] = {}
    for status in (TransactionStatus.VOID, TransactionStatus.RETURN, TransactionStatus.SOLD):
        header = None
        for rule in getattr(table.settings, status.value):
            name, separator, value = (token.strip() for token in rule.partition("="))
            if matching_header := find_matching_header(name, table.source_headers):
                header = matching_header
                rule_key = value.casefold() if separator else None
                rules_by_header.setdefault(header, {})[rule_key] = status
            elif header and not separator:
                rules_by_header[header][name.casefold()] = status
            else:
                raise InputError(
                    "missing_column",
                    f"the table has no column {name!r}.",
                    source=table.label,
                    option=status.value,
                    hint=t"Set {OptionName(status.value)} to one of "
                    t"{format_truncated_list(table.source_headers, 12)}.",
                )
    return rules_by_header


class StatusColumn:
    """A user-defined column of `table` that may assign statuses to its lines.

    In a flag column the header names the status, and the cells select the lines. In a value
    column each cell names a status. `cells` is a result of `InputTable.parse_user_columns`.
    `qualifier_words` are the words of the header that are neither statuses nor stop words.
    """

    def __init__(self, table: InputTable, cells: pl.Series, rules: StatusRules) -> None:
        self.table = table
        self.cells = cells
        self.rules = rules
        self.header = cells.name.removeprefix(USER_COLUMN_PREFIX)
        self.header_words = tokenize_words(self.header)
        self.header_statuses = _find_statuses(self.header_words)
        self.qualifier_words = {
            word for word in self.header_words if not re.fullmatch(ANY_STATUS_PATTERN, word)
        } - set(HEADER_STOP_WORDS.split())

    @property
    def is_amount(self) -> bool:
        """True if the column holds the reversed quantity or amount, as "Void Qty" does."""
        if not self.cells.dtype.is_numeric():
            return False
        if self.qualifier_words & (TIMESTAMP_HEADER_WORDS | REASON_HEADER_WORDS):
            return False
        return bool(
            _has_matching_word(PLURAL_STATUS_PATTERN, self.header_words)
            or self.qualifier_words & AMOUNT_HEADER_WORDS
            or (~self.cells.is_in([-1.0, 0.0, 1.0])).any()
        )

    def compute_status_masks(self) -> StatusMasks:
        """Return the mask of the lines with each status other than `SOLD`.

        Raise `InputError` if the column may hold statuses, but its meaning is ambiguous.
        """
        configured_status = self.rules.get(None)
        if configured_status is TransactionStatus.SOLD:
            return {}
        if configured_status:
            return {configured_status: self._mask_flagged_lines()}
        if self.header_statuses and not self.rules:
            return self._infer_flag_masks()
        if self.rules or (self.qualifier_words and self.qualifier_words <= STATUS_HEADER_WORDS):
            return self._compute_value_masks()
        self._check_free_text()
        return {}

    def _check_free_text(self) -> None:
        """Raise `InputError` if a cell of this unrecognized column starts with a status word."""
        if self.cells.dtype != pl.String:
            return
        texts = get_distinct_values(self.cells)
        matches = texts.filter(texts.str.contains(rf"(?i)^\W*({ANY_STATUS_PATTERN})(\b|_)"))
        if len(matches):
            self.raise_ambiguous_status(
                f"{matches[0]!r} may mean that a line is not a sale", matches[0]
            )

    @cached_property
    def _flag_statuses(self) -> dict[str, TransactionStatus | None]:
        """The status that each text of a flag column denotes, which is None for a date.

        Zero dates such as 0000-00-00 stand for null, and are omitted.
        """
        if self.cells.dtype.is_numeric():
            return {}
        return {
            text: None if is_date_text(text) else parse_transaction_status(text)
            for text in get_distinct_values(self.cells)
            if not text.startswith("0000")
        }

    def _mask_flagged_lines(self) -> pl.Series:
        if self.cells.dtype.is_numeric():
            return self.cells.fill_null(0) != 0
        flag_texts = [
            text
            for text, status in self._flag_statuses.items()
            if status is not TransactionStatus.SOLD
        ]
        return self.cells.is_in(flag_texts).fill_null(False)

    def _infer_flag_masks(self) -> StatusMasks:
        """Return the mask of a flag column for which no option specifies a rule."""
        is_flagged = self._mask_flagged_lines()
        if not is_flagged.any():
            return {}
        if self.is_amount:
            self._check_amount_column()
            return {}
        recognized_words = TIMESTAMP_HEADER_WORDS | REASON_HEADER_WORDS | STATUS_HEADER_WORDS
        if self.qualifier_words - recognized_words or len(self.header_statuses) > 1:
            self._check_unrecognized_header()
            return {}
        self._check_flag_values()
        (status,) = self.header_statuses
        if status is TransactionStatus.RETURN and self.qualifier_words:
            status = TransactionStatus.REFUNDED  # A header such as "Refund Date" marks the sale.
        return {status: is_flagged}

    def _check_amount_column(self) -> None:
        """Raise `InputError` unless the amounts clearly need not be subtracted from the units."""
        has_net_units = "net" in tokenize_words(self.table.header_by_column.get("units", ""))
        # In a bakery, "returns" are the unsold units.
        is_unsold_units = self.header_words in (["returns"], ["retouren"])
        if not (has_net_units or is_unsold_units or self.table.pos_format):
            self.raise_ambiguous_status("it holds amounts, which may or may not be in the quantity")

    def _check_unrecognized_header(self) -> None:
        """Raise `InputError` unless the header is clearly no status, like "Return Customer"."""
        has_refund_word = _has_matching_word("refunds?", self.header_words)
        is_unrelated = self.header_statuses == {TransactionStatus.RETURN} and not has_refund_word
        if not (is_unrelated or self.table.pos_format):
            self.raise_ambiguous_status("it may mark lines that are not sales")

    def _check_flag_values(self) -> None:
        """Raise `InputError` for a text that is not a boolean, a status, a date or a reason."""
        if self.table.pos_format or self.qualifier_words & REASON_HEADER_WORDS:
            return
        for text, status in self._flag_statuses.items():
            if not (status or is_date_text(text) or text.lower() in TRUE_TOKENS):
                self.raise_ambiguous_status(f"{text!r} is neither yes nor no", text)

    def _compute_value_masks(self) -> StatusMasks:
        cells = self.table.parse_text(USER_COLUMN_PREFIX + self.header)
        texts = get_distinct_values(cells)
        has_only_statuses = "status" in self.header_words
        # A header such as "Type" may classify products, or anything else.
        if not has_only_statuses and not self.rules:
            if not texts.str.contains(rf"(?i){ANY_STATUS_PATTERN}|^sales?$").any():
                return {}
            has_only_statuses = texts.str.contains("(?i)^sales?$").any()
        status_by_text = {
            text: self.rules.get(text.casefold()) or parse_transaction_status(text)
            for text in texts
        }
        self._check_unknown_values(status_by_text, has_only_statuses)
        masks = {}
        for status in STATUS_PATTERNS:
            if status_texts := [text for text in texts if status_by_text[text] is status]:
                masks[status] = cells.is_in(status_texts).fill_null(False)
        return masks

    def _check_unknown_values(
        self, status_by_text: dict[str, TransactionStatus | None], has_only_statuses: bool
    ) -> None:
        """Raise `InputError` for an unknown status, unless a POS format or a rule makes it a sale.

        A column with a single value distinguishes no lines, and is accepted.
        """
        has_exclusion_rule = set(self.rules.values()) - {TransactionStatus.SOLD}
        if self.table.pos_format or has_exclusion_rule or len(status_by_text) <= 1:
            return
        unknown_texts = [
            text
            for text, status in status_by_text.items()
            if not status and (has_only_statuses or _find_statuses(tokenize_words(text)))
        ]
        if not unknown_texts:
            return
        if "0" in status_by_text and "0" not in self.rules:
            unknown_texts.append("0")  # Among unknown codes, 0 may be one more code.
        self.raise_ambiguous_status(
            f"it is not known whether {format_truncated_list(map(repr, unknown_texts))} is a sale",
            unknown_texts[0],
        )

    def has_explicit_rule(self, status: TransactionStatus) -> bool:
        """Return True if an option assigns `status` to this column or to one of its values."""
        return status in self.rules.values()

    def get_example_value(self, mask: pl.Series) -> str | None:
        """Return the first text under `mask`, for use in a hint, or None for a flag column."""
        if self.header_statuses:
            return None
        return self.table.parse_text(USER_COLUMN_PREFIX + self.header).filter(mask)[0]

    def raise_ambiguous_status(self, reason: str, value: str | None = None) -> NoReturn:
        """Raise `InputError` for `reason`, with a hint that lists the rules for `value`."""
        header = self.header.strip()
        rule = f"{header}={value}" if value else header
        raise InputError(
            "ambiguous_value",
            f"{reason}.",
            source=self.table.label,
            column=header,
            option="void",
            hint=t"Specify {OptionName('void', rule)} to drop such lines, "
            t"{OptionName('returns', rule)} to subtract them from the sales, or "
            t"{OptionName('sold', rule)} to count them as written.",
        )


def find_status_columns(table: InputTable, user_columns: list[pl.Series]) -> list[StatusColumn]:
    """Return the columns of `table` that may hold statuses.

    These are `user_columns`, or in a POS export only the columns with a status header. Columns in
    `settings.known` are omitted, but a column that a rule names is always included.
    """
    rules_by_header = parse_status_rules(table)
    if table.pos_format:
        status_headers = {
            find_matching_header(alternatives, table.unmatched_headers)
            for alternatives in (*table.pos_format.status_headers, "Status")
        }
        user_columns = table.parse_user_columns(
            [
                header
                for header in table.unmatched_headers
                if header in status_headers or is_status_flag_header(header)
            ]
        )
    covariate_headers = set(map(normalize_header, table.settings.known))
    cells_by_header = {
        header: cells
        for header, cells in _index_by_header(user_columns).items()
        if normalize_header(header) not in covariate_headers
    }
    cells_by_header |= _index_by_header(table.parse_user_columns(list(rules_by_header)))
    return [
        StatusColumn(table, cells, rules_by_header.get(header, {}))
        for header, cells in cells_by_header.items()
    ]


def _index_by_header(user_columns: list[pl.Series]) -> dict[str, pl.Series]:
    return {column.name.removeprefix(USER_COLUMN_PREFIX): column for column in user_columns}
