"""`DeliverySchedule`, compared with a day-by-day search of the calendar."""

from itertools import count

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from shelfcast.inventory.replenishment_problem import (
    build_delivery_schedule,
    build_weekly_delivery_mask,
)
from shelfcast.panel.periods import Periods

PERIODS = Periods("day", np.datetime64("2025-06-02"))  # Period 0 is a Monday.
WEEKDAY_MASKS = st.integers(1, 127)


def is_in_mask(day, weekday_mask):
    """Return whether the bit of the weekday of `day` is set in `weekday_mask`."""
    return bool(weekday_mask >> day % 7 & 1)


def find_first_day(days, weekday_mask):
    """Return the first of `days` whose weekday is in `weekday_mask`."""
    return next(day for day in days if is_in_mask(day, weekday_mask))


@given(WEEKDAY_MASKS, WEEKDAY_MASKS, WEEKDAY_MASKS, st.integers(0, 9))
def test_schedule_orders_every_delivery_once_before_its_cook_day(
    delivery_days, order_days, cook_days, lead_time
):
    calendar_table = pl.DataFrame(
        {
            "deliveries": delivery_days,
            "order_days": order_days,
            "cook_days": cook_days,
            "lead_time": lead_time,
            "closed_days": 0,
        }
    )
    has_delivery = build_weekly_delivery_mask(calendar_table, PERIODS, 100)
    schedule = build_delivery_schedule(has_delivery, calendar_table, PERIODS)
    orders = [
        (arrival_periods[0], day)
        for day in range(10, 60)
        for _, arrival_periods in schedule.iter_due_deliveries(day)
    ]
    for arrival_day in range(40, 54):
        cook_day = find_first_day(count(arrival_day - min(lead_time, 1), -1), cook_days)
        order_day = find_first_day(count(min(arrival_day - lead_time, cook_day), -1), order_days)
        expected_order_days = [order_day] if is_in_mask(arrival_day, delivery_days) else []
        next_delivery_day = find_first_day(count(arrival_day + 1), delivery_days)
        assert [day for arrival, day in orders if arrival == arrival_day] == expected_order_days
        assert schedule.cook_period[arrival_day, 0] == cook_day
        assert schedule.next_delivery_period[arrival_day, 0] == next_delivery_day
