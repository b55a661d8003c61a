"""Parsing of text, number and boolean cells, in the notations that people and spreadsheets use."""

from collections.abc import Callable
from string.templatelib import Template
from typing import ClassVar, NamedTuple

import polars as pl

from shelfcast.errors import ErrorCode, OptionName
from shelfcast.tables.categorical import (
    LARGE_COLUMN_ROWS,
    cast_column,
    encode_as_indices,
    get_distinct_values,
)

# A spreadsheet evaluates a CSV cell that starts with one of these characters as a formula.
FORMULA_PREFIX_PATTERN = r"[=+\-@\t\r]"
NULL_TOKENS = ["", "-", "–", "—", "na", "n/a", "#n/a", r"\n", "nan", "nat", "null", "none", "<na>"]
# The error values of spreadsheets, such as #REF!, in several of their languages.
SPREADSHEET_ERROR_PATTERN = (
    r"^\s*(#[¡¿]?[\p{Lu}/0_]{3,}[!?]|#N/?[ABDV]|#{3,}|#GETTING_DATA|Err:\d+)\s*$"
)
TRUE_TOKENS = ["true", "t", "yes", "y", "x", "wahr", "ja"]
FALSE_TOKENS = ["false", "f", "no", "n", "falsch", "nein"]
# In a text column, these say that there is no promotion, event, variant or status.
NONE_TOKENS = [*NULL_TOKENS, "no", "false", "nein", "0", "0.0"]
CURRENCY_PATTERN = (
    r"(?i)(\b(us|[acr]|nz))?\p{Sc}|usd|eur|gbp|chf|cad|aud|sek|nok|dkk|pln|zł|kr\.?|fr\."
)
# A number that matches one of these two patterns identifies its decimal separator.
DECIMAL_COMMA_PATTERN = r",(\d{1,2}|\d{4,})$|^[-+]?(0|\d{4,})?,|\..*[.,]\d+$"
DECIMAL_POINT_PATTERN = r"\.(\d{0,2}|\d{4,})$|^[-+]?(0|\d{4,})?\.|,.*[.,]\d+$|\d[eE]"
GROUPED_DIGITS_PATTERN = r"^[-+]?\d{1,3}(,\d{2,3})*,\d{3}(\.\d*)?$"
MONEY_PATTERN_BY_SEPARATOR = {
    "comma": r"^[-\p{Sc} ]*\d[\d.]*,\d\d?\s*[\p{Sc}%]?$",
    "point": r"^[-\p{Sc} ]*\d[\d,]*\.\d\d?\s*[\p{Sc}%]?$",
}
NUMBER_PATTERN = r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"
# Fewer than three digits after a space are a second number, and not a group of thousands.
TWO_NUMBERS_PATTERN = r"\d[\s'’]+\d\d?($|\D)"
# The stride of the sample that seeds a dictionary encoding.
DICTIONARY_SAMPLE_STRIDE = 97

# Given cells such as `1,234`, this returns "point" or "comma", or None if it cannot tell.
type DecimalSeparatorResolver = Callable[[pl.Series], str | None]
type CellParser = Callable[[pl.Series], pl.Series]


class InvalidCellError(ValueError):
    """A cell that cannot be parsed. `InputTable` locates it, and raises an `InputError`.

    `reason` is a predicate that follows the cell's `text`, without a full stop. `hint` is the
    remedy, as complete sentences. `option` is the option that sets how the cell is parsed, if the
    remedy refers to one.
    """

    code: ClassVar[ErrorCode] = "invalid_value"

    def __init__(
        self, text: str, reason: str, hint: str | Template = "", option: str | None = None
    ) -> None:
        self.text = text
        self.reason = reason
        self.hint = hint
        self.option = option


class AmbiguousCellError(InvalidCellError):
    """A cell that has two valid interpretations."""

    code = "ambiguous_value"


class DictionaryEncoding(NamedTuple):
    """A column's `distinct_values` and, if already computed, the index of each cell among them."""

    distinct_values: pl.Series
    indices: pl.Series | None = None

    @classmethod
    def from_column(cls, cells: pl.Series) -> DictionaryEncoding:
        """Return the encoding of `cells`.

        A sample contains nearly all ids or dates of a large column, so encoding by the sample's
        values and then adding the rest saves one pass over the column.
        """
        if len(cells) < LARGE_COLUMN_ROWS or cells.dtype != pl.String:
            return cls(get_distinct_values(cells))
        sample = cells.gather_every(DICTIONARY_SAMPLE_STRIDE)
        values = get_distinct_values(sample)
        if len(values) > len(sample) / 10:  # The sample would miss too many values.
            return cls(get_distinct_values(cells))
        indices = cast_column(cells, pl.Enum(values), strict=False).to_physical()
        if indices.null_count() > cells.null_count():
            missed_rows = (indices.is_null() & cells.is_not_null()).arg_true()
            missed_cells = cells.gather(missed_rows)
            values = pl.concat([values, get_distinct_values(missed_cells)])
            missed_indices = encode_as_indices(missed_cells, values)
            indices = indices.cast(pl.UInt32).scatter(missed_rows, missed_indices)
        return cls(values, indices)


def map_distinct_values(
    cells: pl.Series, parse: CellParser, encoding: DictionaryEncoding | None = None
) -> pl.Series:
    """Return `parse(cells)`, parsing each distinct value once. `encoding` is that of `cells`.

    Exports repeat a few values millions of times.
    """
    if encoding is None:
        encoding = DictionaryEncoding(get_distinct_values(cells))
    values, indices = encoding
    if len(values) >= LARGE_COLUMN_ROWS:
        return parse(cells)
    parsed_values = parse(values)
    if parsed_values.dtype == cells.dtype and parsed_values.equals(values):
        return cells
    if indices is None:
        indices = encode_as_indices(cells, values)
    return parsed_values.gather(indices).alias(cells.name)


def parse_text_cells(cells: pl.Series) -> pl.Series:
    """Return `cells` as trimmed, NFC-normalized strings, with null for an empty one.

    Spreadsheet escapes such as `'=a` and `="007"` are removed. `007` stays `007`, but `7.0` becomes
    `7` in a column that holds only such numbers.
    """
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype != pl.String:
        return cells.cast(pl.String)
    texts = cells.str.replace_all(r"[\u200b\ufeff]", "").str.replace_all(r"\r\n|\s", " ")
    texts = texts.str.strip_chars().str.replace(f"^'('*{FORMULA_PREFIX_PATTERN})", "$1")
    texts = texts.str.replace(r'^="(.*)"$', "$1").str.normalize("NFC").replace("", None)
    return texts.str.strip_suffix(".0") if texts.str.contains(r"^\d+\.0$").all() else texts


def try_cast_numbers(cells: pl.Series) -> pl.Series | None:
    """Return `cells` as floats if every non-null one is a finite float literal, else None."""
    for candidate_cells in (cells.head(100), cells):  # The head rejects most text columns early.
        numbers = cast_column(candidate_cells, pl.Float64(), strict=False)
        if numbers.null_count() > candidate_cells.null_count():
            return None
    return numbers if numbers.is_finite().all() else None


def parse_number_cells(cells: pl.Series, resolve_separator: DecimalSeparatorResolver) -> pl.Series:
    """Return `cells` as floats, accepting currencies, digit grouping and percentages.

    `resolve_separator` decides what values such as `1,234` mean, if no other cell does. Raise
    `InvalidCellError` for the first cell that is neither a finite number nor a null token.
    """
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return _cast_finite_floats(cells)
    texts = cells.cast(pl.String)
    literals = _strip_number_formatting(texts)
    is_percentage = literals.str.ends_with("%")
    literals = literals.str.strip_suffix("%")
    is_empty = literals.str.to_lowercase().is_in(NULL_TOKENS)
    is_invalid = ~(is_empty | literals.str.contains(NUMBER_PATTERN))
    is_invalid |= texts.str.contains(TWO_NUMBERS_PATTERN)
    if not is_invalid.any():
        if _detect_decimal_separator(texts, literals, resolve_separator) == "comma":
            literals = literals.str.replace_many([".", ","], [",", "."])
        is_grouped = literals.str.contains(GROUPED_DIGITS_PATTERN)
        literals = literals.str.replace_all(",", "").zip_with(is_grouped, literals)
        numbers = literals.cast(pl.Float64, strict=False).fill_nan(None)
        is_invalid = ~(numbers.is_finite().fill_null(False) | is_empty)
        if not is_invalid.any():
            divisors = pl.repeat(1.0, len(numbers), eager=True).scatter(
                is_percentage.arg_true(), 100.0
            )
            return numbers / divisors
    raise InvalidCellError(
        texts.filter(is_invalid)[0], "is not a number", hint="Correct it, or leave the cell empty."
    )


def _cast_finite_floats(cells: pl.Series) -> pl.Series:
    """Return numeric `cells` as Float64, with null for NaN. An infinity is an error."""
    numbers = cells.cast(pl.Float64)
    if not cells.dtype.is_float() or numbers.is_finite().all():
        return numbers
    if len(infinities := cells.filter(cells.is_infinite())):
        raise InvalidCellError(str(infinities[0]), "is not a finite number", hint="Correct it.")
    return numbers.fill_nan(None)


def _strip_number_formatting(texts: pl.Series) -> pl.Series:
    """Remove currencies, spaces and the `,-` of `2,-`, and rewrite `(2)` and `2-` as `-2`."""
    texts = texts.str.replace_all(CURRENCY_PATTERN, "").str.replace_all(r"[\s'’]", "")
    texts = texts.str.replace("−", "-").str.replace(r"(\d)[.,][-–]$", "$1")
    return texts.str.replace(r"^\((.+)\)$", "-$1").str.replace(r"^([\d.,%]+)-$", "-$1")


def _detect_decimal_separator(
    texts: pl.Series, literals: pl.Series, resolve_separator: DecimalSeparatorResolver
) -> str:
    """Return "point" or "comma" by a majority of the unambiguous `literals`.

    The cells of the minority then fail to parse. `texts` are the cells with their formatting.
    """
    point_count = literals.str.contains(DECIMAL_POINT_PATTERN).sum()
    comma_count = literals.str.contains(DECIMAL_COMMA_PATTERN).sum()
    if point_count or comma_count:
        return "comma" if comma_count > point_count else "point"
    ambiguous_texts = texts.filter(literals.str.contains("[.,]"))
    if ambiguous_texts.is_empty():
        return "point"
    if separator := resolve_separator(ambiguous_texts):
        return separator
    raise AmbiguousCellError(
        ambiguous_texts[0],
        "is ambiguous: its separator may be a thousands separator or a decimal separator",
        option="decimal",
        hint=t"Specify {OptionName('decimal', 'point')} or {OptionName('decimal', 'comma')}.",
    )


def normalize_none_tokens(texts: pl.Series, none_token: str | None) -> pl.Series:
    """Return `texts` with nulls and `NONE_TOKENS` replaced by `none_token`, unless it is None."""
    if none_token is None:
        return texts

    def replace_tokens(values: pl.Series) -> pl.Series:
        return values.set(values.str.to_lowercase().is_in(NONE_TOKENS), none_token)

    return map_distinct_values(texts, replace_tokens).fill_null(none_token)


def encode_boolean_tokens(cells: pl.Series) -> pl.Series:
    """Return `cells` with yes and no written as "1" and "0", so that they parse as numbers."""
    if cells.dtype != pl.String:
        return cells
    digit_by_token = dict.fromkeys(TRUE_TOKENS, "1") | dict.fromkeys(FALSE_TOKENS, "0")
    tokens = cells.str.strip_chars().str.to_lowercase()
    return tokens.replace(digit_by_token).zip_with(tokens.is_in(list(digit_by_token)), cells)
