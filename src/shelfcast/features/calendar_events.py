"""Alignment of each period with the same holiday, date or week of earlier years."""

from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.feature_context import FeatureContext
from shelfcast.panel.holiday_calendar import (
    EASTER_NAME,
    AnnualHoliday,
    get_fixed_holiday_dates,
    get_movable_holidays,
)
from shelfcast.panel.periods import Periods

# A period is matched with its counterparts in at most this many earlier years.
SEASONAL_LOOKBACK_YEARS = 4
# The weight of a year relative to the following one.
ANNUAL_DECAY_FACTOR = 0.8
# Days from Easter Sunday: Carnival, Holy Week, Ascension, Whitsun and Corpus Christi.
EASTER_EVENT_OFFSET_DAYS = (-48, -47, *range(-4, 4), 38, 39, 40, 41, 48, 49, 50, 60)
# The days around a movable holiday that may follow it instead of their date.
PRE_HOLIDAY_WINDOW_DAYS = 10
POST_HOLIDAY_WINDOW_DAYS = 3
RAMADAN_WINDOW_DAYS = 31
# The days around a holiday of a fixed week, such as Thanksgiving, that never follow their date.
FIXED_WEEK_HOLIDAY_OFFSET_DAYS = range(-3, 3)
# The maximum number of candidate alignments of one period.
MAX_EVENT_ALIGNMENTS = 4


class CalendarEventAlignment(NamedTuple):
    """The candidate alignments of each period. A day may be both Carnival and a holiday's eve."""

    matching_periods: Ints  # [alignment, year, period]: an index or -1; nearest holiday first
    is_movable_holiday: Bools  # [period]: its sales follow a movable holiday, not its date
    is_easter: Bools  # [period]


class _Candidate(NamedTuple):
    """One alignment of a period."""

    distance: float  # Alignments are ranked by ascending distance.
    matching_periods: list[int]  # [year]


def align_calendar_events(context: FeatureContext) -> CalendarEventAlignment:
    """Return the alignment of the panel's periods. It is cached, and must not be modified."""
    panel = context.panel
    return _build_alignment(panel.periods, panel.period_count, panel.holiday_region)


def get_movable_holiday_mask(context: FeatureContext) -> Bools:
    """Return [period]: the sales follow a movable holiday."""
    return align_calendar_events(context).is_movable_holiday


def find_same_week_periods(context: FeatureContext) -> Ints:
    """Return [year, period]: the same weekday of the same week in earlier years, or -1."""
    return _match_by_week(context.panel.periods, get_movable_holiday_mask(context))


def get_max_seasonal_horizon(context: FeatureContext) -> int:
    """Return the horizon up to which last year's matching period and its window are all past."""
    periods = context.panel.periods
    half_window = {"day": 7, "week": 1, "month": 0}[periods.unit]
    max_shift_days = 96 if context.panel.holiday_region else 36
    return periods.periods_per_year - half_window - max_shift_days // periods.days_per_period


def sum_over_previous_years(table: Floats, matching_periods: Ints) -> Floats:
    """Return [period, group]: the decayed sum of `table` [past, group] over earlier years.

    `matching_periods` is [year, period].
    """
    sums = np.zeros((matching_periods.shape[1], table.shape[1]), np.float32)
    for year_index, source_periods in enumerate(matching_periods):
        targets = np.flatnonzero((source_periods >= 0) & (source_periods < len(table)))
        sums[targets] += table[source_periods[targets]] * np.float32(
            ANNUAL_DECAY_FACTOR**year_index
        )
    return sums


@lru_cache(maxsize=8)
def _build_alignment(
    periods: Periods, period_count: int, region: str | None
) -> CalendarEventAlignment:
    # The extra years reveal which holidays move, however short the history is.
    years = range(periods.to_date(0).year - 3, periods.to_date(period_count).year + 2)
    candidates, is_movable, is_easter = _match_by_holiday(periods, period_count, region, years)
    dates: list[date] = periods.to_dates(np.arange(period_count)).tolist()
    fixed_dates = get_fixed_holiday_dates(region, years)
    is_fixed_holiday = np.array([(day.month, day.day) in fixed_dates for day in dates], bool)
    follows_date = ~is_movable | is_fixed_holiday
    if periods.cycle_length > 1:
        date_matches = _match_by_date(dates, follows_date)
    else:
        date_matches = _match_by_week(periods, is_movable)
    alignment_count = MAX_EVENT_ALIGNMENTS if region else 1
    matching_periods = np.full((alignment_count, SEASONAL_LOOKBACK_YEARS, period_count), -1)
    for period, date_match in enumerate(date_matches.T.tolist()):
        date_candidate = _Candidate(-1 if follows_date[period] else np.inf, date_match)
        ranked = sorted([*candidates[period], date_candidate], key=lambda match: match.distance)
        for alignment, (_, matches) in zip(matching_periods, ranked, strict=False):
            alignment[: len(matches), period] = matches
    return CalendarEventAlignment(matching_periods, is_movable, is_easter)


def _match_by_holiday(
    periods: Periods, period_count: int, region: str | None, years: range
) -> tuple[list[list[_Candidate]], Bools, Bools]:
    """Return each period's alignments by movable holiday, `is_movable_holiday` and `is_easter`."""
    candidates: list[list[_Candidate]] = [[] for _ in range(period_count)]
    is_movable, is_easter = np.zeros((2, period_count), bool)
    if periods.unit == "month":
        return candidates, is_movable, is_easter
    half_period = np.timedelta64(periods.days_per_period // 2, "D")
    midpoints = periods.to_dates(np.arange(period_count)) + half_period
    for holiday in get_movable_holidays(region, years):
        offsets, certain_offsets = _get_holiday_window(holiday, region is not None)
        tie_penalty = 0.5 if holiday.name == EASTER_NAME else 0.0
        start_dates = np.array(holiday.start_dates, "datetime64[D]")
        for year_index, start_date in enumerate(start_dates):
            lags = start_date - start_dates[:year_index][::-1][:SEASONAL_LOOKBACK_YEARS]
            window_periods = periods.to_index(start_date + np.array(offsets, "m8[D]")).tolist()
            visited_periods = set()
            for period, offset in zip(window_periods, offsets, strict=True):
                if not 0 <= period < period_count:
                    continue
                is_movable[period] |= offset in certain_offsets
                is_easter[period] |= holiday.name == EASTER_NAME and offset == 0
                if period not in visited_periods:
                    visited_periods.add(period)
                    distance = min(abs(offset), PRE_HOLIDAY_WINDOW_DAYS) + tie_penalty
                    matches = periods.to_index(midpoints[period] - lags).clip(-1).tolist()
                    candidates[period].append(_Candidate(distance, matches))
    return candidates, is_movable, is_easter


def _get_holiday_window(holiday: AnnualHoliday, has_region: bool) -> tuple[list[int], set[int]]:
    """Return the day offsets that may follow `holiday`, nearest first, and those that always do."""
    offsets: set[int] = set()
    if has_region:
        lead_days = RAMADAN_WINDOW_DAYS if "Fitr" in holiday.name else PRE_HOLIDAY_WINDOW_DAYS
        offsets = set(range(-lead_days, holiday.duration_days + POST_HOLIDAY_WINDOW_DAYS))
    if holiday.name == EASTER_NAME:
        offsets |= set(EASTER_EVENT_OFFSET_DAYS)
    date_spread = np.ptp([day.timetuple().tm_yday for day in holiday.start_dates])
    has_fixed_week = date_spread <= 7 and holiday.name != EASTER_NAME
    certain_offsets = set(FIXED_WEEK_HOLIDAY_OFFSET_DAYS) if has_fixed_week else offsets
    return sorted(offsets, key=abs), certain_offsets


def _match_by_date(dates: list[date], follows_date: Bools) -> Ints:
    """Return [year, period]: the earlier periods on the same date where `follows_date`, or -1."""
    latest_by_date: dict[tuple[int, int], int] = {}
    previous_periods = np.full(len(dates) + 1, -1)  # The extra element maps -1 to -1.
    for period, day in enumerate(dates):
        previous_periods[period] = latest_by_date.get((day.month, day.day), -1)
        if follows_date[period]:
            latest_by_date[day.month, day.day] = period
    matches = [previous_periods[:-1]]
    for _ in range(SEASONAL_LOOKBACK_YEARS - 1):
        matches.append(previous_periods[matches[-1]])
    return np.stack(matches)


def _match_by_week(periods: Periods, is_movable: Bools) -> Ints:
    """Return [year, period]: the period whole years earlier, or -1 where that `is_movable`."""
    lags = periods.periods_per_year * np.arange(1, SEASONAL_LOOKBACK_YEARS + 1)[:, None]
    matches = (np.arange(len(is_movable)) - lags).clip(-1)
    return np.where(is_movable[matches], -1, matches)
