"""The structured dtypes that hold the inventory filter's inputs, state and outputs.

Numba compiles code over a few records far faster than over many separate arrays. A "day" is a
period, counted from the first period of the observations.
"""

from typing import Any, NamedTuple

import numpy as np

from shelfcast.inventory.estimation.batch_ages import BATCH_AGE_FIELDS
from shelfcast.inventory.estimation.demand_smoothing import SMOOTHING_FIELDS
from shelfcast.inventory.estimation.probability_grid import (
    GRID_CELL_COUNT,
    GRID_FIELDS,
    HIDDEN_STATE_COUNT,
)

# The sentinel for a day that is not set.
NO_DAY = -(10**6)

# Line statuses: what is known of a series' delivery on one day. From `LINE_ASSUMED` on, the
# quantity has no record and is estimated.
NO_DELIVERY = 0
LINE_ORDERED = 1  # An order or a shipment is on record.
LINE_CONFIRMED = 2  # The store recorded its receipt.
LINE_ASSUMED = 3  # A delivery was scheduled, but has no record.
LINE_UNPLANNED = 4  # A delivery was scheduled, but no plan was made on its order date.

# Indices into an array of discrepancy rates.
SHORT_LINE_INDEX = 0  # Per line: only some of its units arrive.
MISSING_LINE_INDEX = 1  # Per line: none of its units arrive.
LOST_DELIVERY_INDEX = 2  # Per delivery: none of its lines arrive.
SHRINKAGE_INDEX = 3  # Per unit and period: it disappears without a record.
DEMAND_PAUSE_INDEX = 4  # Per series and period: its demand stops.
DISCREPANCY_TYPE_COUNT = 5

# Kinds of reported events, in the order in which they apply within a day.
EVENT_DISCARD = 0
EVENT_COUNT_BEFORE = 1  # The day's delivery follows this kind.
EVENT_ADD_STOCK = 2
EVENT_TRANSFER_OUT = 3
EVENT_COUNT_AFTER = 4  # The day's sales follow this kind.
EVENT_WASTE = 5
EVENT_COUNT_CLOSING = 6
# One event of this kind directly follows a count for each of its batches with an expiry date.
EVENT_DATED_BATCH = 7

INVENTORY_EVENT_DTYPE = np.dtype(
    [
        ("day", "i8"),
        ("kind", "i8"),
        ("series_index", "i8"),  # Within the store.
        ("units", "f8"),
        # For a count, the units without an expiry date. For waste, those that may have expired.
        ("undated_units", "f8"),
        ("expiry_day", "i8"),  # For `EVENT_TRANSFER_OUT`, this is an output.
    ]
)

SERIES_DAY_DTYPE = np.dtype(
    [
        # Inputs.
        ("sales", "f4"),  # NaN if unknown.
        ("delivery_units", "f4"),  # For a line without a record, the periods that it must cover.
        ("expiry_day", "i4"),  # The last selling day of units that arrive on this day.
        ("lifo_fraction", "f4"),  # The fraction of the sales that took the freshest unit.
        ("line_status", "i1"),
        ("is_unavailable", "?"),  # The item was not on sale.
        ("is_stockout", "?"),  # The sales data reports a stockout.
        # Outputs.
        ("stockout_probability", "f4"),
        ("unexplained_probability", "f4"),  # That more was sold than the records allow.
        ("on_hand", "f4"),
        ("wasted_units", "f4"),
        ("lost_demand", "f4"),
        ("is_phantom", "?"),  # A count found none of the book inventory.
    ],
    align=True,
)

STORE_DAY_DTYPE = np.dtype([("log_likelihood", "f8"), ("mismatch_probability", "f8")])

SERIES_STATE_DTYPE = np.dtype(
    [
        *GRID_FIELDS,
        *BATCH_AGE_FIELDS,
        *SMOOTHING_FIELDS,
        ("start_day", "i8"),  # Before this day, only the demand is estimated.
        ("safety_factor", "f8"),  # Standard deviations of safety stock in an assumed delivery.
        ("pending_delivery_day", "i8"),  # The day of the delivery whose outcome is unresolved.
        ("unreported_expired_units", "f8"),  # Expired yesterday, and not yet reported as waste.
        ("last_count_day", "i8"),
        ("zero_sales_periods", "f8"),  # Periods with stock since the last sale.
        ("stockout_periods", "f8"),  # The length of the current run of periods without stock.
        # These five are outputs, set at the end of the run.
        ("on_hand_std", "f8"),
        ("pause_probability", "f8"),
        ("failure_probability", "f8"),  # That its line was missing from the latest delivery.
        ("demand_level", "f8"),
        ("demand_variance", "f8"),
        # The estimate rests on an assumed delivery, so sales are no evidence of the inventory.
        ("is_delivery_assumed", "?"),
        ("is_unplanned", "?"),  # The latest line arrived only in the `DELIVERY_MISMATCH` states.
        ("has_counted_expiries", "?"),  # The latest count gave an expiry date for every unit.
    ],
    align=True,
)

STORE_STATE_DTYPE = np.dtype(
    [
        ("cycle_length", "i8"),
        ("discrepancy_rates", "f8", DISCREPANCY_TYPE_COUNT),
        ("scratch", "f8", (GRID_CELL_COUNT, HIDDEN_STATE_COUNT)),
        # The posterior that the latest delivery did not match its record, in two forms.
        ("mismatch_log_odds", "f8"),
        ("mismatch_probability", "f8"),
        # The current runs without any sale: of days, and of weeks for each weekday.
        ("zero_sales_days", "i8"),
        ("zero_sales_weeks", "i8", 7),
    ]
)


class DayRecords(NamedTuple):
    """The inputs and outputs of one store on one day."""

    day: int
    store_day: Any  # A record of `STORE_DAY_DTYPE`.
    series_days: np.ndarray  # [series] of `SERIES_DAY_DTYPE`
