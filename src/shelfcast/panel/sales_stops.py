"""Sales stops, such as recalls: periods in which an item is neither sold nor delivered."""

import numpy as np
import polars as pl

from shelfcast.arrays import Bools
from shelfcast.panel.alignment import compute_period_ranges, match_rows_to_series
from shelfcast.panel.periods import Periods


def compute_stop_ranges(
    entries: pl.DataFrame, series: pl.DataFrame, periods: Periods, period_count: int
) -> pl.DataFrame:
    """Return the `series`, `discard`, `note`, `first_period` and `stop_period` of each stop.

    A stop that begins within the range of an earlier entry ends that range.
    """
    stop_entries = entries.filter(kind="stop").rename({"day": "first_day", "until": "last_day"})
    rows = match_rows_to_series(stop_entries, series).sort("entry", maintain_order=True)
    starts, stops = compute_period_ranges(rows, periods, period_count)
    rows_by_series: dict[int, list[int]] = {}
    for row, series_index in enumerate(rows["series"]):
        earlier_rows = rows_by_series.setdefault(series_index, [])
        for earlier_row in earlier_rows:
            if starts[earlier_row] <= starts[row] < stops[earlier_row]:
                stops[earlier_row] = starts[row]
        earlier_rows.append(row)
    return rows.select("series", "discard", "note").with_columns(
        first_period=starts, stop_period=stops
    )


def build_stop_mask(
    entries: pl.DataFrame, series: pl.DataFrame, periods: Periods, period_count: int
) -> Bools:
    """Return [period, series]: a stop among `entries` is in effect."""
    is_stopped = np.zeros((period_count, len(series)), bool)
    if "stop" in entries["kind"]:
        ranges = compute_stop_ranges(entries, series, periods, period_count)
        ranges = ranges.select("series", "first_period", "stop_period")
        for series_index, start, stop in ranges.rows():
            is_stopped[start:stop, series_index] = True
    return is_stopped
