"""The periods in which deliveries arrive, and in which each is ordered and cooked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shelfcast.arrays import Bools, Ints

# The longest time that one delivery has to cover, however late the next one is.
MAX_DELIVERY_GAP_PERIODS = 28
# A schedule must start this long before the first order that is used.
SCHEDULE_PADDING_PERIODS = 7
# Lead times are measured over this many final periods, which the start cannot distort.
LEAD_TIME_SAMPLE_PERIODS = 14


@dataclass(frozen=True)
class DeliverySchedule:
    """The delivery calendars of many series. Series with the same terms share a calendar.

    The first four fields are [arrival period, calendar].
    """

    has_delivery: Bools
    order_period: Ints
    cook_period: Ints
    next_delivery_period: Ints
    calendar_index: Ints  # [series]

    @classmethod
    def from_masks(
        cls,
        has_delivery: Bools,
        is_order_period: Bools,
        is_cook_period: Bools,
        lead_time: Ints,
        cook_lead_time: Ints,
    ) -> Self:
        """Return a schedule with one series for each calendar. The masks are [period, calendar].

        A delivery is cooked at least `cook_lead_time` [calendar] periods before it arrives. It is
        ordered by then, and at least `lead_time` [calendar] periods before it arrives.
        """
        period_count, calendar_count = has_delivery.shape
        periods = np.arange(period_count)[:, None]
        cook_period = _find_latest_period(is_cook_period, periods - cook_lead_time)
        order_deadline = np.minimum(periods - lead_time, cook_period)
        order_period = _find_latest_period(is_order_period, order_deadline)

        next_delivery = np.full(has_delivery.shape, period_count + MAX_DELIVERY_GAP_PERIODS)
        delivery_periods = np.where(has_delivery, periods, next_delivery)
        next_delivery[:-1] = np.minimum.accumulate(delivery_periods[::-1])[-2::-1]
        next_delivery = np.minimum(next_delivery, periods + MAX_DELIVERY_GAP_PERIODS)
        return cls(
            has_delivery, order_period, cook_period, next_delivery, np.arange(calendar_count)
        )

    def select_series(self, series_indices: Ints) -> Self:
        """Return the schedule of `series_indices`, with all calendars."""
        return replace(self, calendar_index=self.calendar_index[series_indices])

    def select_series_and_calendars(self, series_indices: Ints) -> Self:
        """Return the schedule of `series_indices`, with only the calendars that they use."""
        used_calendars, calendar_index = np.unique(
            self.calendar_index[series_indices], return_inverse=True
        )
        return type(self)(
            self.has_delivery.take(used_calendars, 1),
            self.order_period.take(used_calendars, 1),
            self.cook_period.take(used_calendars, 1),
            self.next_delivery_period.take(used_calendars, 1),
            calendar_index,
        )

    def iter_due_deliveries(self, planning_period: int) -> Iterator[tuple[Ints, Ints]]:
        """Yield the series indices and arrival periods of the orders due in `planning_period`.

        A series may order several deliveries at once. Round n holds the nth of each series.
        """
        window = slice(max(planning_period, 0), planning_period + self.max_lead_time + 1)
        is_due = self.has_delivery[window] & (self.order_period[window] == planning_period)
        round_numbers = np.where(is_due, is_due.cumsum(0), 0)
        for round_number in range(1, round_numbers.max(initial=0) + 1):
            is_in_round = round_numbers == round_number
            series_indices = np.flatnonzero(is_in_round.any(0)[self.calendar_index])
            if len(series_indices):
                offsets = is_in_round.argmax(0)[self.calendar_index[series_indices]]
                yield series_indices, window.start + offsets

    @property
    def max_lead_time(self) -> int:
        """The longest time from an order to its arrival, in periods."""
        lead_times = np.arange(len(self.has_delivery))[:, None] - self.order_period
        return int(lead_times[-LEAD_TIME_SAMPLE_PERIODS:].max(initial=0))


def _find_latest_period(is_allowed: Bools, deadline: Ints) -> Ints:
    """Return [period, calendar]: the last allowed period that is no later than `deadline`."""
    periods = np.arange(len(is_allowed))[:, None]
    last_allowed = np.maximum.accumulate(np.where(is_allowed, periods, -SCHEDULE_PADDING_PERIODS))
    return np.minimum(np.take_along_axis(last_allowed, deadline.clip(0), axis=0), deadline)
