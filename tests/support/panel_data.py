"""A small sales table with constant units, and helpers to inspect its panel."""

import numpy as np
import polars as pl
from support.factories import make_sales

HISTORY_DAYS = 28
# In this order, the series sell 1, 2, 3 and 4 units a day.
SERIES_PAIRS = [(store, item) for store in "ab" for item in ("pie", "soup")]
SALES = pl.concat(
    make_sales([units] * HISTORY_DAYS, item, store)
    for units, (store, item) in enumerate(SERIES_PAIRS, 1)
)
LOCATIONS = pl.DataFrame({"store": ["a", "b"], "market": ["east", "west"]})


def get_future_values(table, day_count=4):
    """Return [series][day]: the values of a [period, series or 1] `table` from today on."""
    future_rows = table[HISTORY_DAYS : HISTORY_DAYS + day_count]
    return np.broadcast_to(future_rows, (day_count, len(SERIES_PAIRS))).T.tolist()
