"""A forecast that another tool made, as a validated table."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class ExternalForecastTable:
    """One row per series and date or, if there is a column `path`, per sample path of those.

    Attributes:
        label: The name of the source in messages.
        rows: The key columns that the source has, `date`, and the value columns named below.
        quantile_columns: The column of each quantile level, in ascending order of level.
        sample_columns: The columns that hold one sample path each.
        mean_column: The column of the point forecast, if there is one.
    """

    label: str
    rows: pl.DataFrame
    quantile_columns: dict[float, str]
    sample_columns: list[str]
    mean_column: str | None
