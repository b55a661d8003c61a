"""Generated sales with known clusters and known data problems, for the tests of explore."""

import numpy as np
import polars as pl
from support.factories import get_date, make_sales

STORE_LEVELS = {"s1": 10, "s2": 10, "s3": 10, "s4": 25, "s5": 25, "s6": 60}
ITEM_FACTORS = {"a": 1, "b": 1, "c": 4, "d": 4}
MARKETS = {"s1": "east", "s2": "west", "s3": "west", "s4": "north", "s5": "north", "s6": "south"}
WEEKDAY_FACTORS = np.array([0.9, 0.9, 0.9, 0.9, 1.0, 1.4, 1.0])


def match_rows(store, item=None, first_offset=None, last_offset=None):
    """Return a predicate for `store`, and optionally for `item` and one day or a range of days."""
    predicate = pl.col("store") == store
    if item is not None:
        predicate &= pl.col("item") == item
    if first_offset is not None:
        last_date = get_date(first_offset if last_offset is None else last_offset)
        predicate &= pl.col("date").is_between(get_date(first_offset), last_date)
    return predicate


def replace_units(sales, predicate, units):
    return sales.with_columns(units=pl.when(predicate).then(units).otherwise("units"))


def make_clean_sales():
    """Return 20 weeks of Poisson sales, without any data problem."""
    rng = np.random.default_rng(3)
    day_factors = np.tile(WEEKDAY_FACTORS, 20)
    return pl.concat(
        make_sales(rng.poisson(level * factor * day_factors), item, store, market=MARKETS[store])
        for store, level in STORE_LEVELS.items()
        for item, factor in ITEM_FACTORS.items()
    )


def make_faulty_sales():
    """Return the clean sales with closures, a gap, an outlier and several other problems."""
    clean_sales = make_clean_sales()
    is_closed = match_rows("s2", None, -50, -48) | (pl.col("date") == get_date(-90))
    sales = replace_units(clean_sales, is_closed, 0)
    sales = replace_units(sales, match_rows("s4", "b", -30), 400)
    sales = replace_units(sales, match_rows("s5", "c", -80, -61), 0)
    sales = sales.filter(~match_rows("s1", None, -20, -17), ~match_rows("s3", "d"))
    duplicate_row = clean_sales.filter(match_rows("s6", "b", -40))
    return_row = clean_sales.filter(match_rows("s6", "a", -9)).with_columns(units=-3.0)
    return pl.concat([sales, duplicate_row, return_row])
