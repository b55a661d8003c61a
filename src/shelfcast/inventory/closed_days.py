"""Detection of the days after the last sale on which every store is closed.

A sales file has no rows for such days, so they must not be mistaken for missing data when the
planning date is inferred.
"""

from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Ints
from shelfcast.config.ordering import OrderSettings
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.replenishment_problem import build_replenishment_problem
from shelfcast.panel.assortment import build_closure_mask, join_markets
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.periods import Periods
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS

# A weekday without a sale in this many days counts as closed.
CLOSURE_LOOKBACK_DAYS = 21
# Closures and deliveries are examined this many days ahead.
CLOSURE_LOOKAHEAD_DAYS = 70
CLOSURE_WINDOW_DAYS = CLOSURE_LOOKBACK_DAYS + CLOSURE_LOOKAHEAD_DAYS


class ClosedDayCounts(NamedTuple):
    """The length of a closure of all stores, in days."""

    total: int
    before_next_order: int  # The leading days of the closure on which no order is due.


def count_closed_days(inputs: Inputs, settings: OrderSettings, first_date: date) -> ClosedDayCounts:
    """Return the number of consecutive days from `first_date` on which every store is closed.

    The counts are 0 unless the sales in `inputs` reach back into the first week of the lookback.
    `settings` gives the default delivery schedule, which determines when an order is due.
    """
    periods = Periods("day", np.datetime64(first_date - timedelta(CLOSURE_LOOKBACK_DAYS)))
    select_recent = partial(inputs.sales.select_distinct_sold, periods.to_date(0), first_date)
    sale_days = periods.to_index(select_recent("date")["date"].to_numpy())
    if not len(sale_days) or sale_days.min() > 6:
        return ClosedDayCounts(0, 0)
    series = join_markets(select_recent(*SERIES_KEYS).sort(SERIES_KEYS), inputs)
    is_closed = _build_all_closed_mask(inputs, series.unique("store"), periods, sale_days)
    closed_count = int(is_closed[CLOSURE_LOOKBACK_DAYS:].argmin())
    if not closed_count:
        return ClosedDayCounts(0, 0)

    panel_index = PanelIndex(
        series, inputs.sales.key_columns, {}, periods, CLOSURE_LOOKBACK_DAYS, CLOSURE_WINDOW_DAYS
    )
    is_integer = np.ones(len(series), bool)
    problem = build_replenishment_problem(
        replace(inputs, overrides=None), panel_index, is_integer, settings, RunLog()
    )
    for day_offset in range(closed_count):
        if _is_order_due(problem.policy, CLOSURE_LOOKBACK_DAYS + day_offset, is_closed):
            return ClosedDayCounts(closed_count, day_offset)
    return ClosedDayCounts(closed_count, closed_count)


def _build_all_closed_mask(
    inputs: Inputs, stores: pl.DataFrame, periods: Periods, sale_days: Ints
) -> Bools:
    """Return [day]: all `stores` are closed, by declaration or because the weekday has no sales."""
    days = np.arange(CLOSURE_WINDOW_DAYS)
    is_closed = build_closure_mask(inputs, stores, periods, CLOSURE_WINDOW_DAYS).all(1)
    is_closed |= ~np.isin(days % 7, sale_days % 7)
    if inputs.calendar is not None:
        open_dates = inputs.calendar.filter(~pl.col("closed"))["date"].to_numpy()
        is_closed &= ~np.isin(days, periods.to_index(open_dates))
    return is_closed


def _is_order_due(policy: OrderingPolicy, period: int, is_closed: Bools) -> bool:
    """Return True if an order for an open day is placed in `period`."""
    return any(
        not is_closed[batches.arrival_period.clip(max=len(is_closed) - 1)].all()
        for batches, _ in policy.iter_due_orders(period)
    )


def append_zero_sales_days(inputs: Inputs, first_date: date, day_count: int) -> Inputs:
    """Return `inputs` with sales that also cover the `day_count` days from `first_date`."""
    last_date = first_date + timedelta(day_count - 1)

    def append_zero_rows(rows: pl.DataFrame) -> pl.DataFrame:
        previous_day_rows = rows.filter(pl.col("date") == first_date - timedelta(1))
        dates = pl.date_range(first_date, last_date, eager=True).to_frame("date")
        zero_rows = previous_day_rows.head(1).select(SERIES_KEYS).join(dates, how="cross")
        zero_rows = zero_rows.with_columns(units=pl.lit(0, rows["units"].dtype))
        return pl.concat([rows, zero_rows], how="diagonal")

    sales = replace(inputs.sales, rows=inputs.sales.rows.map(append_zero_rows))
    return replace(inputs, sales=sales)
