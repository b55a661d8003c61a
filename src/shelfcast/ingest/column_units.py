"""Conversion of numbers from the unit that a header or a cell names to their column's base unit.

The base units are days for durations, the major currency unit for money, single units for
quantities, and 1 for fractions.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from shelfcast.ingest.cell_parsing import InvalidCellError

SHELF_LIFE_COLUMNS = ("shelf_life", "life_after_cook")
DURATION_COLUMNS = (*SHELF_LIFE_COLUMNS, "lead_time")
MONEY_COLUMNS = ("price", "cost", "salvage", "holding_cost", "delivery_cost")
QUANTITY_COLUMNS = (
    "units",
    "delivered",
    "case_size",
    "min_order",
    "min_display",
    "shelf_capacity",
    "capacity",
    "batch_size",
)
FRACTION_COLUMNS = ("stockout", "scale")
HOURS_PER_DAY = 24
TIME_UNIT_NAMES_BY_HOURS = {
    1 / 60: "min mins minute minutes",
    1: "h hr hrs hour hours std stunde stunden heure heures hora horas ore uur",
    24: "d day days tag tage j jour jours dia dias día días giorni dagen",
    24 * 7: "w wk wks week weeks woche wochen semaine semaines semana semanas weken",
    24 * 30: "mo mos mth mths month months monat monate mois mes meses",
    24 * 365: "y yr yrs year years jahr jahre an ans",
}
HOURS_PER_TIME_UNIT = {
    name: hours for hours, names in TIME_UNIT_NAMES_BY_HOURS.items() for name in names.split()
}
# For each group of columns, the first pattern that matches a header's unit gives its factor. None
# means that the unit cannot be converted.
UNIT_FACTOR_RULES: dict[tuple[str, ...], dict[str, float | None]] = {
    MONEY_COLUMNS: {
        r"^(in )?(%|percent)|000|\bthousands?\b|\bk\b|"
        r"(\bper\b|(?<!\bw)/)(?! ?(unit|item|piece|pc|each|portion|day|delivery|stop|van)\b)|"
        r"\b(case|box|crate|tray|dozen)\b": None,
        r"\b(cents?|ct|pence|øre|öre)\b|¢|^[cp]$": 0.01,
    },
    QUANTITY_COLUMNS: {
        r"[%$€£¥]|^(usd|eur|gbp|chf|cad|aud|sek|nok|dkk|pln)$|"
        r"\b(cases?|box(es)?|crates?|trays?|pallets?|cartons?|batch(es)?)\b": None,
        r"\b(dozens?|doz|dz)\b": 12,
        r"^(in |x ?)?['’]?(1[,. ]?)?000s?$|\bthousands?\b|^k$": 1000,
    },
    FRACTION_COLUMNS: {r"%|percent": 0.01, r"\b(h|hrs?|hours?|min|minutes?)\b": None},
}
BRACKETED_UNIT_PATTERN = r"(.*?)\s*[(\[\uff08](.*)[)\]\uff09]\s*"
DURATION_CELL_PATTERN = r"^(.*\d)\s*(\p{L}+)\.?\s*$"

type NumberParser = Callable[[pl.Series], pl.Series]


class HeaderParts(NamedTuple):
    """A header's `name`, and its `unit` in lower case, which is empty if it names none."""

    name: str
    unit: str


def split_header_unit(header: str) -> HeaderParts:
    """Return the name and the unit of `header`. The unit is in brackets, or is the last word.

    >>> split_header_unit("Price (€)")
    HeaderParts(name='Price', unit='€')
    >>> split_header_unit("Lead time in weeks")
    HeaderParts(name='lead time', unit='weeks')
    >>> split_header_unit("ShelfLifeHours")
    HeaderParts(name='shelf life', unit='hours')
    """
    if match := re.fullmatch(BRACKETED_UNIT_PATTERN, header):
        return HeaderParts(match[1], match[2].strip().lower())
    spaced_header = re.sub(r"(?<=[a-z])(?=[A-Z])|[_,/.-]", " ", header)
    *name_words, last_word = spaced_header.lower().split() or [""]
    if name_words and last_word in (*HOURS_PER_TIME_UNIT, "cents", "pence"):
        return HeaderParts(" ".join(name_words).removesuffix(" in"), last_word)
    return HeaderParts(header, "")


def get_unit_factor(column: str, unit: str) -> float | None:
    """Return the factor from `unit` to the base unit of `column`, or None if there is none."""
    if column in DURATION_COLUMNS:
        return _get_days_per_unit(unit)
    rules = next((rules for columns, rules in UNIT_FACTOR_RULES.items() if column in columns), {})
    for pattern, factor in rules.items():
        if re.search(pattern, unit):
            # In "Case size (box)", the bracket names the container and not the unit of the count.
            is_container = factor is None and column == "case_size" and "%" not in unit
            return 1 if is_container else factor
    return 1


def _get_days_per_unit(unit: str) -> float | None:
    if not unit:
        return 1
    time_units = [word for word in re.findall(r"[^\W\d]+", unit) if word in HOURS_PER_TIME_UNIT]
    if len(time_units) != 1 or re.search(r"work|business|\d", unit):
        return None
    return HOURS_PER_TIME_UNIT[time_units[0]] / HOURS_PER_DAY


def convert_to_column_unit(
    cells: pl.Series, column: str, default_factor: float, parse_numbers: NumberParser
) -> pl.Series:
    """Return `cells`, parsed by `parse_numbers`, in the base unit of `column`.

    A cell that names no unit is multiplied by `default_factor`. Durations are rounded to days.
    """
    if cells.dtype != pl.String:
        return _round_durations(parse_numbers(cells) * default_factor, column)
    factors = pl.repeat(float(default_factor), len(cells), eager=True)
    if column in DURATION_COLUMNS:
        groups = cells.str.to_lowercase().str.extract_groups(DURATION_CELL_PATTERN).struct
        amounts, time_units = groups[0], groups[1]
        hours = time_units.replace_strict(
            HOURS_PER_TIME_UNIT, default=None, return_dtype=pl.Float64
        )
        cells = amounts.zip_with(hours.is_not_null(), cells)
        factors = (hours / HOURS_PER_DAY).fill_null(default_factor)
    is_percentage = cells.str.contains("%").fill_null(False)
    if column in (*DURATION_COLUMNS, *MONEY_COLUMNS, *QUANTITY_COLUMNS) and is_percentage.any():
        raise InvalidCellError(
            cells.filter(is_percentage)[0], "is a percentage", hint="Write an absolute amount."
        )
    is_in_cents = cells.str.contains("¢").fill_null(False)
    factors = factors.set(is_percentage, 1.0).set(is_in_cents, 0.01)
    return _round_durations(parse_numbers(cells) * factors, column)


def _round_durations(values: pl.Series, column: str) -> pl.Series:
    """Round a shelf life down and a lead time up. The `values` of other columns are unchanged.

    A shelf life of a few hours becomes 1: the item is sold only on its day of delivery.
    """
    if column not in DURATION_COLUMNS:
        return values
    days = values.round(6)
    rounded_days = days.floor().clip(1) if column in SHELF_LIFE_COLUMNS else days.ceil()
    return rounded_days.zip_with(days > 0, days).alias(values.name)
