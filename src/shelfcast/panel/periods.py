"""Conversion between dates and the indices of daily, weekly or monthly periods."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from shelfcast.arrays import Dates, Ints

DAYS_PER_PERIOD = {"day": 1, "week": 7, "month": 30}
ONE_DAY = np.timedelta64(1, "D")
ONE_MONTH = np.timedelta64(1, "M")
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday.


@dataclass(frozen=True)
class Periods:
    """Consecutive periods of one `unit`. Period 0 is dated `start_date`.

    A day or a week starts on its date. A month is a calendar month, whichever day dates it.

    >>> months = Periods("month", np.datetime64("2024-01-31"))
    >>> months.to_index(date(2024, 3, 5)).item(), str(months.to_dates(1))
    (2, '2024-02-29')
    """

    unit: str
    start_date: np.datetime64

    @property
    def days_per_period(self) -> int:
        """The nominal length of a period in days; actual months vary."""
        return DAYS_PER_PERIOD[self.unit]

    @property
    def cycle_length(self) -> int:
        """The length of the shortest seasonal cycle: 7 for daily periods, and otherwise 1."""
        return 7 if self.unit == "day" else 1

    @property
    def periods_per_year(self) -> int:
        """The number of periods in 52 weeks, so that a lag of one year keeps the weekday."""
        return 364 // self.days_per_period

    def to_index(self, dates: Any) -> Ints:
        """Return the index of the period that contains each of `dates`."""
        dates = np.asarray(dates, dtype="datetime64[D]")
        if self.unit == "month":
            start_month = self.start_date.astype("datetime64[M]")
            return (dates.astype("datetime64[M]") - start_month).astype(int)
        day_offsets = (dates - self.start_date).astype(int, copy=False)
        return day_offsets if self.unit == "day" else day_offsets // self.days_per_period

    def to_dates(self, indices: Any) -> Dates:
        """Return the date of the period at each of `indices`."""
        if self.unit != "month":
            return self.start_date + np.asarray(indices) * self.days_per_period * ONE_DAY
        start_month = self.start_date.astype("datetime64[M]")
        months = start_month + np.asarray(indices) * ONE_MONTH
        month_ends = (months + ONE_MONTH).astype("datetime64[D]") - ONE_DAY
        if get_day_of_month(self.start_date + ONE_DAY) == 1:
            return month_ends
        day_offset = self.start_date - start_month
        return np.minimum(months.astype("datetime64[D]") + day_offset, month_ends)

    def to_date(self, index: int) -> date:
        """Return the date of the period at `index`."""
        period_date: Any = self.to_dates(index).item()
        return period_date

    def get_date_range(self, period_count: int) -> tuple[date, date]:
        """Return the first and the last day of the first `period_count` periods."""
        day_offsets = np.arange(-31, (period_count + 1) * (self.days_per_period + 1))
        dates = self.start_date + day_offsets * ONE_DAY
        indices = self.to_index(dates)
        covered_dates = dates[(indices >= 0) & (indices < period_count)]
        return covered_dates[0].item(), covered_dates[-1].item()

    def with_start_index(self, index: int) -> Periods:
        """Return the same periods, renumbered so that `index` becomes 0."""
        return Periods(self.unit, np.datetime64(self.to_date(index)))


def get_weekday(dates: Any) -> Ints:
    """Return the weekday of each of `dates`. Monday is 0."""
    return (dates.astype(int) + EPOCH_WEEKDAY) % 7


def get_day_of_month(dates: Any) -> Ints:
    """Return the day of the month, from 1 to 31, of each of `dates`."""
    return (dates - dates.astype("datetime64[M]")).astype(int) + 1


def infer_periods(dates: Dates) -> Periods:
    """Return the periods that match the spacing of the sorted, distinct `dates`."""
    gaps = np.diff(dates).astype(int)
    if not len(gaps):
        return Periods("day", dates[0])
    has_distinct_months = len(np.unique(dates.astype("datetime64[M]"))) == len(dates)
    if has_distinct_months and np.median(gaps) >= 28 and ((gaps % 7).any() or len(dates) == 2):
        return Periods("month", dates[0])
    weekday_counts = np.bincount(get_weekday(dates))
    # Some dates may deviate, because weekly exports often start a short week on 1 January.
    if weekday_counts.max() == len(dates) or weekday_counts.max() >= max(0.9 * len(dates), 8):
        days_into_week = (get_weekday(dates[0]) - weekday_counts.argmax()) % 7
        return Periods("week", dates[0] - days_into_week * ONE_DAY)
    return Periods("day", dates[0])
