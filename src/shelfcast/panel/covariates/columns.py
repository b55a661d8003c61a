"""Find a table's covariate columns, and encode text columns as indicator flags."""

from collections.abc import Iterable

import polars as pl

from shelfcast.panel.assortment import get_location_column
from shelfcast.tables.keys import USER_COLUMN_PREFIX, normalize_header

# A text column yields one flag for each of this many of its most frequent categories.
MAX_CATEGORY_FLAGS = 8


def find_covariate_columns(table: pl.DataFrame | None) -> dict[str, str]:
    """Return the price column and the user's extra columns of `table`, by normalized name."""
    if table is None:
        return {}
    return {
        normalize_header(get_covariate_label(column)): column
        for column in table.columns
        if column.startswith(USER_COLUMN_PREFIX) or column == "price"
    }


def get_covariate_label(column: str) -> str:
    """Return the header of `column` as the user wrote it."""
    return column.removeprefix(USER_COLUMN_PREFIX)


def build_location_covariates(
    locations: pl.DataFrame | None, series: pl.DataFrame
) -> dict[str, pl.Series]:
    """Return the market and each extra column of `locations`, with a value for each of `series`."""
    covariates = {"market": series["market"]}
    if locations is not None:
        for column in find_covariate_columns(locations).values():
            covariates[get_covariate_label(column)] = get_location_column(locations, series, column)
    return covariates


def count_categories(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """Return each non-empty `category` of the text `column`, with its row count as `len`."""
    return rows.group_by(category=_select_category(column)).len().drop_nulls()


def build_category_flags(
    label: str, column: str, category_counts: Iterable[pl.DataFrame]
) -> dict[str, pl.Expr]:
    """Return a 0/1 expression for each frequent category of `column`, by covariate name.

    `category_counts` holds results of `count_categories`, which are summed. If there are more than
    `MAX_CATEGORY_FLAGS` categories, a further flag marks every row that has any category.

    >>> counts = count_categories(pl.DataFrame({"kind": ["fair", "", "match", "fair"]}), "kind")
    >>> list(build_category_flags("event", "kind", [counts]))
    ['event: fair', 'event: match']
    """
    totals = pl.concat(category_counts).group_by("category").sum()
    ranked_categories = totals.sort("len", "category", descending=True)["category"]
    row_category = _select_category(column)
    flags = {}
    if len(ranked_categories) > MAX_CATEGORY_FLAGS:
        flags[f"any {label}"] = row_category.is_not_null()
    for category in ranked_categories[:MAX_CATEGORY_FLAGS]:
        flags[f"{label}: {category}"] = row_category.eq_missing(category)
    return {name: flag.cast(pl.Float64) for name, flag in flags.items()}


def _select_category(column: str) -> pl.Expr:
    return pl.col(column).replace("", None)
