"""Parsing of dates in all common notations, with the order of day and month inferred per column."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

import polars as pl

from shelfcast.errors import OptionName
from shelfcast.ingest.cell_parsing import NULL_TOKENS, AmbiguousCellError, InvalidCellError
from shelfcast.tables.categorical import encode_as_indices, get_distinct_values

TIME_SUFFIX_PATTERN = r"(?i)[T ,_]+(at )?(\d\d?:\d\d.*|\d\d? ?[ap]m)$|T\d{6}Z?$"
ENGLISH_MONTH_NAMES = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
WEEKDAY_PREFIX_PATTERN = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
YEAR_LAST_PATTERN = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
YEAR_FIRST_PATTERN = re.compile(r"(\d{4})[-/.] ?(\d\d?)(?:[-/.] ?(\d\d?))?\.?")
COMPACT_DATE_PATTERN = re.compile(r"(\d{4})(\d\d)(\d\d)(?:\.0)?")
SHORT_YEAR_FIRST_PATTERN = re.compile(r"([1-9]\d)[-/.](\d\d)[-/.](\d\d)")
MONTH_YEAR_PATTERN = re.compile(r"(\d\d?)[-/.](\d{4})")
ISO_WEEK_PATTERN = re.compile(r"(\d{4})-?w(\d\d)")
# A date cell that lost its number format is exported as the number of days since `EXCEL_EPOCH`.
EXCEL_SERIAL_PATTERN = re.compile(r"[2-6]\d{4}(\.\d+)?")
EXCEL_EPOCH = date(1899, 12, 30)
# A two-digit year below this is in the 2000s, and any other in the 1900s, as in `strptime`.
CENTURY_PIVOT_YEAR = 69
# A column holds dates if more than this fraction of its first cells are plausible dates.
MIN_DATE_FRACTION = 0.7
# Dates are suspected of having a two-digit year first only if that gives so many days of the month.
MIN_DISTINCT_MONTH_DAYS = 14


class _DateCandidates(NamedTuple):
    """The date that a text means under each order of day and month, or None if it is invalid."""

    day_first: date | None
    month_first: date | None


def parse_date_cells(cells: pl.Series, date_format: str | None) -> pl.Series:
    """Return `cells` as dates, trying the `strptime` format `date_format` first if there is one.

    A time of day is discarded. Raise `InvalidCellError` for an invalid or ambiguous cell.
    """
    if cells.dtype == pl.Date:
        return cells
    if cells.dtype == pl.Datetime:
        return cells.dt.date()  # With a time zone, this is the local date.
    texts = cells.cast(pl.String).str.strip_chars()
    if not (date_format and re.search("%[HITR]", date_format)):
        texts = texts.str.replace(TIME_SUFFIX_PATTERN, "")
    distinct_texts = get_distinct_values(texts)
    dates = pl.Series(_parse_distinct_dates(distinct_texts.to_list(), date_format), dtype=pl.Date)
    return dates.gather(encode_as_indices(texts, distinct_texts))


def is_date_text(text: str) -> bool:
    """Return whether `text` is a date in any supported notation except an Excel serial number."""
    text = re.sub(TIME_SUFFIX_PATTERN, "", text.strip())
    return not re.fullmatch(r"\d{5}(\.\d+)?", text) and any(_parse_date_candidates(text))


def is_date_column(cells: pl.Series) -> bool:
    """Return whether most of the first `cells` are dates, and not hours, prices or receipt ids."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.null_count() < len(cells)
    if cells.dtype != pl.String and not cells.dtype.is_integer():
        return False
    texts = cells.head(200).cast(pl.String).str.strip_chars().drop_nulls().head(20).to_list()
    return sum(map(_is_plausible_date, texts)) > MIN_DATE_FRACTION * len(texts)


def _is_plausible_date(text: str) -> bool:
    latest_date = max(filter(None, _parse_date_candidates(text)), default=date.min)
    return 1990 < latest_date.year < 2100 and not re.fullmatch(r"\d{1,5}(\.\d+)?", text)


def _parse_distinct_dates(texts: list[str], date_format: str | None) -> list[date | None]:
    """Return the date of each of a column's distinct `texts`, under one order of day and month."""
    if not date_format and _is_year_first_sequence(texts):
        raise AmbiguousCellError(
            texts[0],
            "is ambiguous: the year may come first or last",
            option="date_format",
            hint=t"Specify {OptionName('date_format')}, such as %y-%m-%d or %d-%m-%y.",
        )
    candidates_by_text = {text: _require_date_candidates(text, date_format) for text in texts}
    if _is_month_first(candidates_by_text):
        return [candidates.month_first for candidates in candidates_by_text.values()]
    return [candidates.day_first for candidates in candidates_by_text.values()]


def _require_date_candidates(text: str, date_format: str | None) -> _DateCandidates:
    """Return the candidates of `text`, which must be a date or a null token."""
    candidates = _parse_date_candidates(text, date_format)
    if any(candidates) or text.lower() in NULL_TOKENS:
        return candidates
    if date_format:
        raise InvalidCellError(
            text,
            f"does not match the date format {date_format}",
            option="date_format",
            hint=t"Correct the cell or {OptionName('date_format')}.",
        )
    raise InvalidCellError(
        text,
        "is not a date",
        option="date_format",
        hint=t"Correct it, or specify {OptionName('date_format')}.",
    )


def _is_month_first(candidates_by_text: dict[str, _DateCandidates]) -> bool:
    """Return whether the month precedes the day, judging by the texts valid in only one order."""
    day_first_texts, month_first_texts = [], []
    for text, (day_first, month_first) in candidates_by_text.items():
        if day_first and not month_first:
            day_first_texts.append(text)
        elif month_first and not day_first:
            month_first_texts.append(text)
    if day_first_texts and month_first_texts:
        minority, majority = sorted((day_first_texts, month_first_texts), key=len)
        raise InvalidCellError(
            minority[0],
            f"has day and month in a different order than {majority[0]!r}",
            hint="Write all dates in one format.",
        )
    if not day_first_texts and not month_first_texts:
        for text, (day_first, month_first) in candidates_by_text.items():
            if day_first != month_first:
                raise AmbiguousCellError(
                    text,
                    "is ambiguous: it is valid both as day/month and as month/day",
                    option="date_format",
                    hint=t"Specify {OptionName('date_format', '%d/%m/%Y')} "
                    t"or {OptionName('date_format', '%m/%d/%Y')}.",
                )
    return bool(month_first_texts)


def _is_year_first_sequence(texts: list[str]) -> bool:
    """Return whether `texts` such as 24-09-12 are nearly consecutive days if the year is first.

    With the year last, as is assumed otherwise, such dates would be spread over decades.
    """
    matches = filter(None, map(SHORT_YEAR_FIRST_PATTERN.fullmatch, texts))
    dates = [_make_date(match[1], int(match[2]), int(match[3])) for match in matches]
    valid_dates = sorted(filter(None, dates))
    month_days = {valid_date.day for valid_date in valid_dates}
    if len(valid_dates) < len(dates) or len(month_days) < MIN_DISTINCT_MONTH_DAYS:
        return False
    return (valid_dates[-1] - valid_dates[0]).days < 2 * len(valid_dates)


def _parse_date_candidates(text: str, date_format: str | None = None) -> _DateCandidates:
    """Return the date of `text` under each order. They are equal if its notation fixes the order.

    >>> [str(candidate) for candidate in _parse_date_candidates("3/4/24")]
    ['2024-04-03', '2024-03-04']
    >>> str(_parse_date_candidates("Sep 12th, 2024").day_first)
    '2024-09-12'
    """
    if date_format:
        with suppress(ValueError, re.error):
            exact_date = datetime.strptime(text, date_format).date()
            return _DateCandidates(exact_date, exact_date)
    text = WEEKDAY_PREFIX_PATTERN.sub("", re.sub(TIME_SUFFIX_PATTERN, "", text).lower().lstrip("'"))
    if not (match := YEAR_LAST_PATTERN.fullmatch(text)):
        parsed_date = _parse_unambiguous_date(text)
        return _DateCandidates(parsed_date, parsed_date)
    first_number, separator, second_number, year = match.groups()
    day_first = _make_date(year, int(second_number), int(first_number))
    month_first = _make_date(year, int(first_number), int(second_number))
    if separator == ".":  # The notation month.day.year is not in use.
        return _DateCandidates(day_first, day_first)
    if first_directive := re.match(r"%-?([dm])\W+%-?[dm]", date_format or ""):
        parsed_date = day_first if first_directive[1] == "d" else month_first
        return _DateCandidates(parsed_date, parsed_date)
    return _DateCandidates(day_first, month_first)


def _parse_unambiguous_date(text: str) -> date | None:
    """Return the date of lower-case `text`. A month or an ISO week gives its first day."""
    if match := YEAR_FIRST_PATTERN.fullmatch(text) or COMPACT_DATE_PATTERN.fullmatch(text):
        return _make_date(match[1], int(match[2]), int(match[3] or 1))
    if match := MONTH_YEAR_PATTERN.fullmatch(text):
        return _make_date(match[2], int(match[1]), 1)
    if match := ISO_WEEK_PATTERN.fullmatch(text):
        try:
            return date.fromisocalendar(int(match[1]), int(match[2]), 1)
        except ValueError:
            return None
    if EXCEL_SERIAL_PATTERN.fullmatch(text):
        return EXCEL_EPOCH + timedelta(days=int(float(text)))
    return _parse_date_with_month_name(text)


def _parse_date_with_month_name(text: str) -> date | None:
    words = re.findall(r"[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    numbers = re.findall(r"\d+", text)
    if len(words) != 1 or len(words[0]) < 3 or len(numbers) not in (1, 2) or len(text) > 30:
        return None
    months = [
        month for month, name in enumerate(ENGLISH_MONTH_NAMES, 1) if name.startswith(words[0])
    ]
    if not months:
        return None
    if len(numbers) == 1:
        return _make_date(numbers[0], months[0], 1) if len(numbers[0]) == 4 else None
    day, year = sorted(numbers, key=lambda number: len(number) == 4)
    return _make_date(year, months[0], int(day))


def _make_date(year_digits: str, month: int, day: int) -> date | None:
    """Return the date, or None if it does not exist. A short year gets its century added."""
    year = int(year_digits)
    if len(year_digits) != 4:
        year += 2000 if year < CENTURY_PIVOT_YEAR else 1900
    try:
        return date(year, month, day)
    except ValueError, OverflowError:
        return None
