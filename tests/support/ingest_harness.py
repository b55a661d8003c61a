"""Generated sales and an error assertion for the tests of `shelfcast.ingest`."""

from contextlib import contextmanager
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast import InputError

# 25 is not a month, so no notation of this date is ambiguous between day/month and month/day.
SALE_DATE = date(2024, 3, 25)
SALES_ROWS = [
    (store, item, SALE_DATE + timedelta(offset), float(offset * 400 + len(item)))
    for store in ("007", "north")
    for item in ("crème brûlée", "soup, large")
    for offset in range(-3, 9)
]
# A header and one valid row. A row that a test appends is row 3 of the file.
VALID_SALES_CSV = "item,date,units\nsoup,2024-03-25,1\n"
PRODUCTS_COLUMNS = ["item", "shelf_life", "price", "cost"]
PRODUCTS_CSV_HEADER = "item,shelf_life,price,cost\n"

# The first date of the generated sales, and the date of all lines in the POS exports.
START_DATE = date(2024, 3, 5)
SECONDS_PER_DAY = 86_400


@contextmanager
def assert_input_error(code, *fragments, filename=None, **expected_fields):
    """Assert that the block raises an `InputError` with `code` and `expected_fields`.

    The error's text must contain each of `fragments`, and its `source` must end with `filename`.
    """
    with pytest.raises(InputError) as exception_info:
        yield
    error = exception_info.value
    assert error.code == code, f"expected the code {code}, got {error.code}: {error}"
    fields = {name: getattr(error, name) for name in expected_fields}
    assert fields == expected_fields, f"expected {expected_fields}, got {fields}: {error}"
    if filename is not None:
        assert error.source.endswith(filename), f"expected the source {filename}: {error}"
    for fragment in fragments:
        assert fragment in str(error), f"expected the text {fragment!r}: {error}"


def index_units_by_key(rows):
    """Return the units of (store, item, date, units) `rows`, keyed by (store, item, date)."""
    return {(store, item, day): units for store, item, day, units in rows}


def compute_unit_totals(sales, store=""):
    """Return the total units of the frame `sales`, keyed by (`store`, item, date)."""
    totals = sales.group_by("item", pl.col("date").cast(pl.Date)).agg(pl.sum("units"))
    return {(store, item, day): units for item, day, units in totals.rows()}


def make_daily_sales(rng, item_count=3, day_count=60):
    """Return one row per item and day from `START_DATE`, with Poisson(20) units."""
    rows = [
        (f"kit{item_index}", START_DATE + timedelta(offset), float(rng.poisson(20)))
        for item_index in range(item_count)
        for offset in range(day_count)
    ]
    return pl.DataFrame(rows, ["item", "date", "units"], orient="row")


def make_transaction_lines(rng, item_count, lines_per_day, *, has_time_of_day, day_count=60):
    """Return POS lines from `START_DATE`, sorted by date, with Zipf-distributed items."""
    line_count = int(lines_per_day * day_count)
    offset_seconds = SECONDS_PER_DAY * np.sort(rng.integers(0, day_count, line_count))
    time_of_day_seconds = rng.integers(0, SECONDS_PER_DAY, line_count)
    if has_time_of_day:
        offset_seconds += time_of_day_seconds
    timestamps = np.datetime64(START_DATE, "ms") + offset_seconds.astype("timedelta64[s]")
    items = [f"kit{item_index}" for item_index in rng.zipf(1.5, line_count) % item_count]
    units = rng.choice([1.0] * 9 + [2.0], line_count)
    return pl.DataFrame({"item": items, "date": timestamps, "units": units}).sort("date")
