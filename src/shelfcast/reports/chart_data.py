"""Compact encodings of tables and arrays for the JSON data that a report embeds."""

import math
from typing import Any

import numpy as np
import polars as pl

from shelfcast.arrays import Floats
from shelfcast.tables.inputs import Inputs

# `to_compact_list` rounds values of at least this magnitude to integers.
INTEGER_ROUNDING_THRESHOLD = 1000


def to_json_columns(table: pl.DataFrame) -> dict[str, list[Any]]:
    """Return the columns of `table` as lists, with dates as ISO strings and NaN as None.

    `convertToRows` in common.js turns the result back into rows.
    """
    table = table.with_columns(
        pl.col(pl.Date).cast(pl.String), pl.col(pl.Float32, pl.Float64).fill_nan(None)
    )
    return table.to_dict(as_series=False)


def to_compact_list(values: Floats, decimals: int = 2) -> list[float | None]:
    """Return the 1-D `values`, rounded to `decimals`, in their shortest JSON form.

    >>> to_compact_list(np.array([3.0, 0.126, 1234.56, np.nan]))
    [3, 0.13, 1235, None]
    """
    is_small = np.abs(values) < INTEGER_ROUNDING_THRESHOLD
    rounded = np.where(is_small, values.astype(float).round(decimals), values.round())
    return [
        None if math.isnan(value) else int(value) if value.is_integer() else value
        for value in rounded.tolist()
    ]


def encode_csv_rows(matrix: Floats) -> list[str]:
    """Return each row of the 2-D `matrix` as comma-separated numbers with at most two decimals.

    Such strings are much faster to build than JSON lists. `parseCsvRow` in common.js decodes one.

    >>> encode_csv_rows(np.array([[3.0, np.nan, 0.126]]))
    ['3,,0.13']
    """
    if not matrix.size:
        return [""] * len(matrix)
    unique_values, inverse_indices = np.unique(matrix.astype(float).round(2), return_inverse=True)
    unique_texts = pl.Series(unique_values, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
    cells = unique_texts.fill_null("").gather(inverse_indices.ravel())
    return cells.reshape(matrix.shape).arr.join(",").to_list()


def list_product_names(inputs: Inputs, items: pl.Series) -> list[tuple[str, str]]:
    """Return (item, name) for each of `items` that has a name in `inputs.products`."""
    if inputs.products is None:
        return []
    named_products = inputs.products.select("item", "name").drop_nulls()
    return named_products.filter(pl.col("item").is_in(items.unique().implode())).rows()
