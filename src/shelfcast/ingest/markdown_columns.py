"""Parsing of the columns of the products table that define the allowed markdowns."""

import re

import polars as pl

from shelfcast.ingest.input_table import DASH_TOKENS, InputTable

# The number of different depths that one product may allow, and the smallest valid depth.
MAX_MARKDOWN_DEPTHS = 5
MIN_MARKDOWN_DEPTH = 0.01
NO_MARKDOWN_TOKENS = (*DASH_TOKENS, "no", "none", "false")
# A comma separates depths, except before a single digit of a percentage (`12,5%`) or after the
# leading zero of a fraction (`0,3`).
PERCENT_DECIMAL_COMMA_PATTERN = r"(?<=\d),(?=\d(?![\d.]))"
FRACTION_DECIMAL_COMMA_PATTERN = r"(?<=0)(?<![\d.]0),(?=\d+(?![\d.]))"
DEPTH_SEPARATOR_PATTERN = r"[\s,;/|&%]|\bor\b|\band\b|\boff\b"
DEPTH_PATTERN = r"[-−]?(\d+\.?\d*|\.\d+)"


def parse_markdown_depths(text: str, is_percent: bool = False) -> list[float] | None:
    """Return the depths in `text` as ascending fractions of the price, or None if it is invalid.

    The numbers are percentages if `is_percent`, or if `text` contains a percent sign.

    >>> texts = "50%, 25%", "25/50 %", "0,3", "12,5%", "-30% off", "30"
    >>> [parse_markdown_depths(text) for text in texts]
    [[0.25, 0.5], [0.25, 0.5], [0.3], [0.125], [0.3], None]
    """
    text = text.lower()
    if text in NO_MARKDOWN_TOKENS:
        return []
    if is_percent or "%" in text:
        divisor, decimal_comma_pattern = 100, PERCENT_DECIMAL_COMMA_PATTERN
    else:
        divisor, decimal_comma_pattern = 1, FRACTION_DECIMAL_COMMA_PATTERN
    text = re.sub(decimal_comma_pattern, ".", text)
    tokens = [token for token in re.split(DEPTH_SEPARATOR_PATTERN, text) if token]
    if not all(re.fullmatch(DEPTH_PATTERN, token) for token in tokens):
        return None
    depths = sorted({round(float(token.lstrip("-−")) / divisor, 6) for token in tokens} - {0})
    return depths if all(MIN_MARKDOWN_DEPTH <= depth < 1 for depth in depths) else None


def parse_markdown_columns(table: InputTable) -> list[pl.Series]:
    """Return the columns `markdowns`, `markdown_days` and `full_price_days` of `table`."""
    depths = _parse_depth_column(table)
    markdown_days = table.parse_numbers("markdown_days", minimum=0, require_integer=True)
    full_price_days = table.parse_numbers("full_price_days", minimum=1, require_integer=True)
    # A store's row needs no depths, because it inherits those of the row for all stores.
    is_for_all_stores = table.parse_text("store").is_null()
    has_no_depths = depths.list.len().fill_null(0) == 0
    table.raise_for_invalid_rows(
        "full_price_days",
        full_price_days.is_not_null() & is_for_all_stores & has_no_depths,
        "requires a markdown depth",
        hint="Specify one in the column markdowns.",
    )
    return [depths, markdown_days, full_price_days]


def _parse_depth_column(table: InputTable) -> pl.Series:
    """Return the column `markdowns` as lists of depths, with null for an empty cell."""
    texts = table.parse_text("markdowns")
    is_percent = "%" in table.header_by_column.get("markdowns", "")
    depths_by_text = {
        text: parse_markdown_depths(text, is_percent)
        for text in table.get_distinct_text("markdowns")
    }
    depths = pl.Series(
        "markdowns", [depths_by_text.get(text) for text in texts], pl.List(pl.Float64)
    )
    table.raise_for_invalid_rows(
        "markdowns",
        texts.is_not_null() & depths.is_null(),
        "is not a markdown depth, or a list of depths",
        hint="Write 30%, or 25%,50%.",
    )
    table.raise_for_invalid_rows(
        "markdowns",
        depths.list.len() > MAX_MARKDOWN_DEPTHS,
        f"allows more than {MAX_MARKDOWN_DEPTHS} markdown depths",
        hint="Keep those that the stores use.",
        code="limit_exceeded",
    )
    return depths
