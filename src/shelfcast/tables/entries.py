"""The schema that the lines of all entries share: counts, orders, deliveries, waste and others."""

import polars as pl

ENTRY_LINE_DTYPES = pl.Schema(
    {
        "kind": pl.String,
        "store": pl.String,
        "item": pl.String,
        "day": pl.Date,
        "units": pl.Float64,
        "expires": pl.Date,
        "until": pl.Date,
        "to_store": pl.String,
        "moment": pl.String,
        "discard": pl.Boolean,
        "note": pl.String,
        "id": pl.String,
        "cut": pl.Float64,
    }
)

# A recorded line also has the id of its entry. A plan's line has its planning date (`morning`) and
# the quantity that shelfcast suggested.
RECORDED_LINE_DTYPES = pl.Schema(
    [
        *ENTRY_LINE_DTYPES.items(),
        ("entry", pl.Int64),
        ("morning", pl.Date),
        ("suggested", pl.Float64),
    ]
)

# The entry id of a line from this run's input files. It sorts after every entry of a journal.
UNRECORDED_ENTRY_ID = 2**62

# The values of the column `moment`, which says when in its day a count was taken.
BEFORE_DELIVERY = "before"
AFTER_DELIVERY = "after"
AT_CLOSING = "closing"


def cast_entry_lines(rows: pl.DataFrame, schema: pl.Schema = ENTRY_LINE_DTYPES) -> pl.DataFrame:
    """Return `rows` with exactly the columns of `schema`. A missing column is filled with nulls."""
    missing_columns = [pl.lit(None).alias(column) for column in schema if column not in rows]
    return rows.with_columns(missing_columns).select(
        pl.col(column).cast(dtype) for column, dtype in schema.items()
    )
