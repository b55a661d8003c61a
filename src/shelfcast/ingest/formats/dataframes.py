"""Conversion of a caller's data frames to and from Polars, without requiring pyarrow."""

from numbers import Number
from typing import Any, NamedTuple

import polars as pl
lazy import pandas as pd


class FrameColumns(NamedTuple):
    """The `columns` of a data frame and their `headers`.

    `numeric_cell_texts` holds the text of each number that was in a column of mixed types.
    """

    headers: list[str]
    columns: list[pl.Series]
    numeric_cell_texts: frozenset[str]


def is_pandas_frame(table: Any) -> bool:
    """Return True if `table` is a pandas object, without importing pandas."""
    return any(base.__module__.partition(".")[0] == "pandas" for base in type(table).__mro__)


def extract_frame_columns(table: Any) -> FrameColumns:
    """Return the columns of `table`, a pandas or Polars frame, as Polars series.

    A level of a pandas index is included if it has a name or holds dates.
    """
    if not is_pandas_frame(table):
        frame = table.lazy().collect()
        return FrameColumns(frame.columns, frame.get_columns(), frozenset())
    named_columns = [(str(name), column) for name, column in table.items()]
    for level_index, name in enumerate(table.index.names):
        level = table.index.get_level_values(level_index)
        if not name and level.inferred_type in ("datetime64", "date", "period"):
            name = "date"
        if name and name not in table.columns:
            named_columns.append((str(name), level.to_series()))
    numeric_cell_texts: set[str] = set()
    columns = [_convert_pandas_column(column, numeric_cell_texts) for _, column in named_columns]
    return FrameColumns([name for name, _ in named_columns], columns, frozenset(numeric_cell_texts))


def _convert_pandas_column(column: Any, numeric_cell_texts: set[str]) -> pl.Series:
    """Return `column` as a Polars series. Add numbers that become text to `numeric_cell_texts`."""
    if column.dtype.kind == "M" and getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_localize(None)
    if column.dtype.kind in "biufM":
        values = column.to_numpy()
        if values.dtype.kind == "M":
            return pl.Series(values.astype("datetime64[us]"))
        if values.dtype.kind != "O":
            return pl.Series(values, nan_to_null=True)
    try:
        codes, distinct_values = column.factorize()
    except TypeError:  # The values are unhashable, as lists are.
        codes, distinct_values = column.map(str).factorize()
    texts = [
        str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
        for value in distinct_values
    ]
    numeric_cell_texts.update(str(value) for value in distinct_values if isinstance(value, Number))
    # The code of a missing value is -1, which selects the appended None.
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def convert_to_input_frame_type(input_table: Any, table: pl.DataFrame) -> Any:
    """Return `table` as a pandas frame if `input_table` is one, and unchanged otherwise."""
    if not is_pandas_frame(input_table):
        return table
    return pd.DataFrame({column.name: column.to_numpy(writable=True) for column in table})
