"""Convert a flag's text, a TOML value or a Python argument into a validated setting.

A parser raises `ValueError` with the end of the sentence "OPTION is VALUE, but ...".
"""

import codecs
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

from shelfcast.config.addresses import DatabaseAddress

# Frames are recognized by package and class name, so that pandas is never imported.
FRAME_TYPES = {("pandas", "DataFrame"), ("polars", "DataFrame"), ("polars", "LazyFrame")}
WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAILY_WEEKDAY_MASK = 0b1111111
# A null byte, a URL or a password never belongs to a path, and must not be printed as one.
NON_PATH_PATTERN = re.compile(r"\0|\w\w://|password=")
LIFO_FRACTION_BY_WORD = {"oldest": 0.0, "freshest": 1.0}


@dataclass(frozen=True)
class IntegerParser:
    """Accepts an integer from `minimum` to `maximum`, inclusive."""

    minimum: int
    maximum: int

    def __call__(self, value: Any) -> int:
        number = _to_float(value)
        if not (self.minimum <= number <= self.maximum and number.is_integer()):
            raise ValueError(f"must be a whole number from {self.minimum} to {self.maximum:,}")
        return int(number)


@dataclass(frozen=True)
class ChoiceParser:
    """Accepts one of the lower-case `choices`, in any case."""

    choices: tuple[str, ...]

    def __call__(self, value: Any) -> str:
        if (choice := parse_text(value).lower()) not in self.choices:
            raise ValueError(f"must be one of {', '.join(self.choices)}")
        return choice


def parse_text(value: Any) -> str:
    """Return `value` as a string without leading or trailing whitespace."""
    return str(value).strip()


def parse_path(value: Any) -> Path:
    """Return `value` as a path, with a leading `~` expanded."""
    if not isinstance(value, str | os.PathLike) or NON_PATH_PATTERN.search(str(value)):
        raise ValueError("must be a path")
    # `Path.expanduser` raises for a file name such as ~sales.csv.
    return Path(os.path.expanduser(value))  # noqa: PTH111


def parse_table_source(value: Any) -> Any:
    """Return `value` as a path, a `DatabaseAddress`, or a pandas or Polars frame."""
    if isinstance(value, str) and (url_match := re.match(r"([\w+]{2,})://", value)):
        scheme = url_match[1]
        if scheme == "sqlite":
            return parse_path(value.removeprefix("sqlite://").removeprefix("/"))
        if scheme.partition("+")[0] not in ("postgresql", "postgres"):
            raise ValueError("must be a file on this machine, or a postgresql:// address")
        return DatabaseAddress.from_url(value)
    if isinstance(value, str | os.PathLike):
        return parse_path(value)
    type_names = {
        (base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__
    }
    if ("pandas", "Series") in type_names:  # Its index holds the dates.
        return value.to_frame(value.name or "units")
    if type_names.isdisjoint(FRAME_TYPES) and not isinstance(value, DatabaseAddress):
        raise ValueError("must be a path, or a pandas or Polars frame")
    return value


def parse_table_sources(value: Any) -> tuple[Any, ...]:
    """Return the table sources in `value`, which is one source or a list of them."""
    return tuple(map(parse_table_source, value if isinstance(value, list | tuple) else [value]))


def parse_names(value: Any) -> tuple[str, ...]:
    """Return the non-empty names in a collection, or in comma-separated text."""
    elements = value if isinstance(value, list | tuple | set) else str(value).split(",")
    return tuple(name for element in elements if (name := parse_text(element)))


def parse_headers(value: Any) -> str:
    """Return one header, which may contain a comma, or a list of them joined by commas."""
    return ",".join(parse_names(value)) if isinstance(value, list | tuple) else parse_text(value)


def parse_boolean(value: Any) -> bool:
    """Return `value`. Raise `ValueError` unless it is a `bool`."""
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def parse_date(value: Any) -> date:
    """Return the date of an ISO 8601 date or timestamp."""
    try:
        return datetime.fromisoformat(parse_text(value)).date()
    except ValueError:
        raise ValueError("must be a date written year first, such as 2024-09-12") from None


def parse_non_negative(value: Any) -> float:
    """Return `value` as a finite number, 0 or more."""
    if not 0 <= (number := _to_float(value)) < math.inf:
        raise ValueError("must be a number, 0 or more")
    return number


def parse_fraction(value: Any) -> float:
    """Return `value` as a number strictly between 0 and 1."""
    if not 0 < (number := _to_float(value)) < 1:
        raise ValueError("must be above 0 and below 1. For 95%, write 0.95")
    return number


def parse_quantile_levels(value: Any) -> tuple[float, ...]:
    """Return the distinct quantile levels in `value`, in ascending order."""
    if not (levels := sorted(set(map(parse_fraction, parse_names(value))))):
        raise ValueError("must name at least one level, such as 0.1,0.5,0.9")
    return tuple(levels)


def parse_lifo_fraction(value: Any) -> float:
    """Return the fraction of shoppers who take the freshest unit."""
    fraction = LIFO_FRACTION_BY_WORD.get(parse_text(value).lower(), _to_float(value))
    if not 0 <= fraction <= 1:
        raise ValueError(
            "must be oldest, freshest, or the share from 0 to 1 that takes the freshest"
        )
    return fraction


def parse_encoding(value: Any) -> str:
    """Return the canonical name of the text encoding in `value`."""
    name = parse_text(value)
    try:
        "".encode(name)  # This raises for a codec that is not for text, such as base64.
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("no encoding has that name. Try utf-8, utf-16 or cp1252") from None


def parse_costs(value: Any) -> dict[str, float]:
    """Return the cost of each item, from a mapping or from text such as `1001=4.20,1002=3`."""
    pairs: Any
    if isinstance(value, Mapping):
        pairs = value.items()
    else:
        pairs = [assignment.rsplit("=", 1) for assignment in parse_names(value)]
    try:
        return {parse_text(item): parse_non_negative(cost) for item, cost in pairs}
    except ValueError:
        raise ValueError("must give each item a cost of 0 or more, as in 1001=4.20") from None


def parse_weekday_mask(value: Any) -> int:
    """Return the weekdays in `value` as a bit mask, with Monday in the lowest bit.

    >>> [bin(parse_weekday_mask(days)) for days in ("mon,wed", "Sat - Mon", "daily")]
    ['0b101', '0b1100001', '0b1111111']
    """
    text = ",".join(parse_names(value)).lower()
    if text in ("daily", "all", "every day", "everyday"):
        return DAILY_WEEKDAY_MASK
    if text == "none":
        return 0
    text = re.sub(r"weekends?", "sat-sun", text.replace("weekdays", "mon-fri"))
    text = text.replace("days", "day").replace("weds", "wed")
    text = re.sub(r"\s*(?:-|–|\bto\b)\s*", "-", text)
    mask = 0
    for day_range in re.split(r"(?:[\s,;/|+&.]|\band\b)+", text.strip(".")):
        first_name, _, last_name = day_range.partition("-")
        first_day, last_day = _parse_weekday(first_name), _parse_weekday(last_name or first_name)
        for offset in range((last_day - first_day) % 7 + 1):
            mask |= 1 << (first_day + offset) % 7
    return mask


def _parse_weekday(prefix: str) -> int:
    """Return the index, from 0 for Monday, of the weekday that starts with `prefix`."""
    for index, name in enumerate(WEEKDAY_NAMES):
        if len(prefix) > 1 and name.startswith(prefix):
            return index
    raise ValueError("must be days of the week, such as mon,wed,fri or mon-sat")


def _to_float(value: Any) -> float:
    """Return `value` as a number, or NaN if it is a boolean or no number."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except TypeError, ValueError:
        return math.nan
