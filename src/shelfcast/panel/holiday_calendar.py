"""A region's public holidays, its movable holidays and its weekend."""

import re
from datetime import date
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from dateutil.easter import EASTER_ORTHODOX, easter
lazy import holidays

from shelfcast.errors import InputError, OptionName
from shelfcast.panel.periods import Periods

EASTER_NAME = "Easter"
# Dates with the same name that are at most this far apart form one multi-day holiday.
HOLIDAY_MERGE_WINDOW_DAYS = 7
# A name that recurs sooner than this is not an annual holiday.
MIN_ANNUAL_INTERVAL_DAYS = 300
# A holiday that always starts this close to another is treated as part of it.
HOLIDAY_OVERLAP_DAYS = 4
CHRISTMAS_DAY = (12, 25)
SUNDAY = 6


class AnnualHoliday(NamedTuple):
    """A holiday that occurs once a year, with its start date in each year."""

    name: str
    start_dates: tuple[date, ...]
    duration_days: int = 1


def get_holidays_by_period(
    region: str | None, periods: Periods, period_count: int
) -> dict[int, str]:
    """Return the name of the first holiday in each period, for a `region` such as US-TX.

    The result extends at least a year beyond `period_count`.
    """
    if region is None:
        return {}
    years = range(periods.to_date(0).year, periods.to_date(period_count).year + 2)
    calendar = _load_calendar(region, years)
    names_by_period = {
        int(periods.to_index(day)): calendar.get_list(day)[0]
        for day in sorted(calendar, reverse=True)
    }
    return {period: name for period, name in sorted(names_by_period.items()) if period >= 0}


@cache
def get_movable_holidays(region: str | None, years: range) -> tuple[AnnualHoliday, ...]:
    """Return the Easter that `region` observes, if any, followed by its other movable holidays.

    >>> holiday = get_movable_holidays("GR", range(2023, 2026))[0]
    >>> holiday.name, str(holiday.start_dates[-1])
    ('Easter', '2025-04-20')
    """
    candidates = list(filter(_is_movable, _list_annual_holidays(region, years)))
    western = AnnualHoliday(EASTER_NAME, tuple(easter(year) for year in years))
    orthodox = AnnualHoliday(EASTER_NAME, tuple(easter(year, EASTER_ORTHODOX) for year in years))
    easter_variants = [western] if western == orthodox else [western, orthodox]
    selected = [
        variant
        for variant in easter_variants
        if any(_is_part_of(candidate, variant) for candidate in candidates)
    ]
    if not selected and (region is None or CHRISTMAS_DAY in get_fixed_holiday_dates(region, years)):
        # Easter affects sales even where it is not a public holiday, as in the United States.
        selected = [western]
    candidates.sort(
        key=lambda holiday: (-len(holiday.start_dates), len(holiday.name), holiday.name)
    )
    for candidate in candidates:
        if not any(_is_part_of(candidate, holiday) for holiday in selected):
            selected.append(candidate)
    return tuple(selected)


def get_fixed_holiday_dates(region: str | None, years: range) -> set[tuple[int, int]]:
    """Return the month and day of each fixed-date holiday of `region`."""
    return {
        (holiday.start_dates[0].month, holiday.start_dates[0].day)
        for holiday in _list_annual_holidays(region, years)
        if not _is_movable(holiday)
    }


def get_weekend_days(region: str | None, year: int) -> tuple[int, int]:
    """Return the day before the last weekend day of `region`, and that last day. Monday is 0.

    >>> get_weekend_days(None, 2025), get_weekend_days("IL", 2025)
    ((5, 6), (4, 5))
    """
    weekend = _load_calendar(region, range(year, year + 1)).weekend if region else {SUNDAY}
    last_day = max(day for day in weekend if (day + 1) % 7 not in weekend)
    return (last_day - 1) % 7, last_day


@cache
def _load_calendar(region: str, years: range) -> Any:
    country, _, subdivision = region.upper().replace("_", "-").partition("-")
    try:
        # Sales follow the holiday itself, not the substitute day on which it is observed.
        return holidays.country_holidays(
            country, subdivision or None, years, expand=False, observed=False, language="en_US"
        )
    except NotImplementedError:
        raise InputError(
            "invalid_option",
            t"{OptionName('holidays')} is {region!r}, which is not a known region.",
            option="holidays",
            hint="Use an ISO 3166 country code with an optional subdivision, such as DE or US-TX.",
        ) from None


def _list_annual_holidays(region: str | None, years: range) -> list[AnnualHoliday]:
    if region is None:
        return []
    calendar = _load_calendar(region, years)
    occurrences_by_name: dict[str, list[list[date]]] = {}
    for day in sorted(calendar):
        for name in calendar.get_list(day):
            # A date that depends on a moon sighting is marked "(estimated)" until it has passed.
            occurrences = occurrences_by_name.setdefault(re.sub(r"\s*\(.*\)", "", name), [])
            if occurrences and (day - occurrences[-1][-1]).days <= HOLIDAY_MERGE_WINDOW_DAYS:
                occurrences[-1].append(day)
            else:
                occurrences.append([day])
    annual_holidays = []
    for name, occurrences in occurrences_by_name.items():
        start_dates = tuple(dates[0] for dates in occurrences)
        intervals = ((later - earlier).days for earlier, later in pairwise(start_dates))
        if all(interval >= MIN_ANNUAL_INTERVAL_DAYS for interval in intervals):
            duration_days = min((dates[-1] - dates[0]).days for dates in occurrences) + 1
            annual_holidays.append(AnnualHoliday(name, start_dates, duration_days))
    return annual_holidays


def _is_movable(holiday: AnnualHoliday) -> bool:
    """Return True if the date changes in at least half of the years; a fixed one may shift once."""
    month_days = [(day.month, day.day) for day in holiday.start_dates]
    change_count = sum(earlier != later for earlier, later in pairwise(month_days))
    return 2 * change_count >= max(len(month_days) - 1, 1)


def _is_part_of(holiday: AnnualHoliday, other: AnnualHoliday) -> bool:
    return all(
        any(abs((day - other_day).days) <= HOLIDAY_OVERLAP_DAYS for other_day in other.start_dates)
        for day in holiday.start_dates
    )
