"""Limits on the size of one input table."""

from shelfcast.errors import InputError

# A table with more rows, or a file with more bytes, is rejected.
MAX_INPUT_ROWS = 50_000_000
MAX_INPUT_BYTES = 4 * 2**30


def check_row_limit(label: str, row_count: int) -> None:
    """Raise `InputError` for the source `label` if `row_count` exceeds `MAX_INPUT_ROWS`."""
    if row_count > MAX_INPUT_ROWS:
        raise InputError(
            "limit_exceeded",
            f"the table has more than the limit of {MAX_INPUT_ROWS:,} rows.",
            source=label,
            hint="Export fewer stores or days, or sum the POS lines by day.",
        )


def check_byte_limit(label: str, byte_count: int) -> None:
    """Raise `InputError` for the source `label` if `byte_count` exceeds `MAX_INPUT_BYTES`."""
    if byte_count > MAX_INPUT_BYTES:
        raise InputError(
            "limit_exceeded",
            f"the file exceeds the limit of {MAX_INPUT_BYTES / 2**30:g} GiB.",
            source=label,
            hint="Export fewer stores, days or columns.",
        )
