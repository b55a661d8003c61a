"""Casting and dictionary encoding of long columns that have few distinct values."""

import polars as pl

# From this length on, the parallelism of a streaming query outweighs its overhead.
LARGE_COLUMN_ROWS = 100_000


def cast_column(column: pl.Series, dtype: pl.DataType, strict: bool = True) -> pl.Series:
    """Return `column` as `dtype`. Unless `strict`, a value that cannot be cast becomes null.

    A large column is cast by a query, which uses every core; `Series.cast` uses only one.
    """
    if len(column) < LARGE_COLUMN_ROWS:
        return column.cast(dtype, strict=strict)
    query = column.to_frame().lazy().select(pl.first().cast(dtype, strict=strict))
    return query.collect(engine="streaming").to_series()


def get_distinct_values(column: pl.Series) -> pl.Series:
    """Return the distinct non-null values of `column`, with an enum decoded to strings.

    Fewer than `LARGE_COLUMN_ROWS` values are sorted, so that messages that cite the first of them
    are deterministic.
    """
    if len(column) >= LARGE_COLUMN_ROWS:
        column = column.to_frame().lazy().unique().collect(engine="streaming").to_series()
    values = decode_enum_columns(column.unique().drop_nulls().to_frame()).to_series()
    return values.sort() if len(values) < LARGE_COLUMN_ROWS else values


def encode_as_indices(column: pl.Series, categories: pl.Series) -> pl.Series:
    """Return the index in `categories` of each value of `column`, as UInt32. Nulls stay null."""
    if isinstance(column.dtype, pl.Enum):
        indices = column.dtype.categories.cast(pl.Enum(categories), strict=False).to_physical()
        return indices.cast(pl.UInt32).gather(column.to_physical())
    return cast_column(column, pl.Enum(categories)).to_physical().cast(pl.UInt32)


def decode_enum_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Return `table` with each enum column cast to strings."""
    return table.cast({name: pl.String for name, dtype in table.schema.items() if dtype == pl.Enum})
