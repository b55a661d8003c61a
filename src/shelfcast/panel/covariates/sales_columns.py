"""Extract a covariate from a column of the sales and of the future table.

The intermediate form is called value rows: a table with the columns `series`, `period` and `value`.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats
from shelfcast.panel.alignment import (
    average_by_cell,
    filter_rows_before_period,
    match_rows_to_series,
)
from shelfcast.panel.builder import PanelSources

# This many leading rows are enough to show that most columns vary within a series.
CONSTANCY_PRECHECK_ROWS = 5000


class GridVariation(NamedTuple):
    """Whether a grid differs from its first period, in the recorded periods and in any period."""

    varies_in_past: bool
    varies_anywhere: bool


def select_past_value_rows(sources: PanelSources, column: str) -> pl.DataFrame:
    """Return the value rows of the sales' `column` before the planning period."""
    rows = sources.sales_rows.select("series", "period", value=column)
    return filter_rows_before_period(rows, sources.timeline.today_index)


def select_known_value_rows(
    sources: PanelSources, column: str, future_column: str | None, dtype: pl.DataType
) -> pl.DataFrame:
    """Return the value rows of the sales' `column`, which is known in advance, cast to `dtype`.

    If `future_column` is set, that column of the future table supplies the periods after the
    recorded ones. Otherwise any later rows of the sales do.
    """
    timeline, future = sources.timeline, sources.inputs.future
    rows = sources.sales_rows.select("series", "period", value=pl.col(column).cast(dtype))
    if future_column is None or future is None:
        return rows
    future_rows = match_rows_to_series(
        future.select("store", "item", "date", value=future_column), sources.series
    )
    future_rows = future_rows.with_columns(
        period=timeline.periods.to_index(future_rows["date"].to_numpy())
    )
    future_rows = future_rows.select(rows.columns).filter(
        pl.col("period").is_between(timeline.recorded_period_count, sources.period_count - 1)
    )
    if future_rows["value"].dtype != dtype:
        # The sales hold text, so the number 2.0 must match the category "2".
        future_rows = future_rows.with_columns(
            pl.col("value").cast(pl.String).str.strip_suffix(".0")
        )
    return pl.concat([filter_rows_before_period(rows, timeline.recorded_period_count), future_rows])


def fill_null_values(rows: pl.DataFrame, default: str | int) -> pl.DataFrame:
    """Return the value rows `rows` with each null value replaced by `default`."""
    return rows.with_columns(pl.col("value").fill_null(default))


def has_only_binary_values(rows: pl.DataFrame) -> bool:
    """Return True if each value of the value rows `rows` is 0, 1 or null."""
    return rows["value"].drop_nulls().is_in([0.0, 1.0]).all()


def find_constant_values(sources: PanelSources, rows: pl.DataFrame) -> pl.Series | None:
    """Return the one value that each series has in the value rows `rows`, or None if any has two.

    A series without a value gets null.
    """
    if rows["value"].has_nulls():
        rows = rows.drop_nulls("value")
    leading_rows = rows.head(CONSTANCY_PRECHECK_ROWS)
    if leading_rows.n_unique(["series", "value"]) > leading_rows["series"].n_unique():
        return None
    series_indices = rows["series"].to_numpy()
    # A series without a row points one past the last row, where a null is appended.
    row_by_series = np.full(len(sources.series), len(rows))
    row_by_series[series_indices] = np.arange(len(rows))
    values = rows["value"].extend_constant(None, 1).gather(row_by_series)
    return values if values.gather(series_indices).equals(rows["value"]) else None


def build_value_grid(sources: PanelSources, rows: pl.DataFrame, expression: pl.Expr) -> Floats:
    """Return the [period, series] means of `expression` over `rows`, with NaN where no row is."""
    cells = rows["period"].to_numpy() * len(sources.series) + rows["series"].to_numpy()
    return average_by_cell(cells, rows.select(expression).to_series().to_numpy(), sources.shape)


def detect_variation(grid: Floats, recorded_period_count: int) -> GridVariation:
    """Return whether the imputed `grid` varies over time, and within the recorded periods."""
    differs_from_first_period = (grid != grid[0]).any(1)
    return GridVariation(
        varies_in_past=bool(differs_from_first_period[:recorded_period_count].any()),
        varies_anywhere=bool(differs_from_first_period.any()),
    )
