"""Factories of small sales and product tables, dated relative to a fixed planning date."""

from datetime import date, timedelta
from string import ascii_lowercase

import numpy as np
import polars as pl

TODAY = date(2025, 6, 2)  # A Monday.


def get_date(offset):
    """Return the date `offset` days after `TODAY`."""
    return TODAY + timedelta(days=offset)


def make_sales(units, item="soup", store="high street", end_offset=0, **columns):
    """Return the daily `units` of one series, which end on the day before `end_offset`."""
    dates = pl.date_range(get_date(end_offset - len(units)), get_date(end_offset - 1), eager=True)
    required_columns = {
        "store": store,
        "item": item,
        "date": dates,
        "units": np.asarray(units, float),
    }
    return pl.DataFrame(required_columns | columns)


def make_poisson_sales(rng, levels, day_count=140, store="high street"):
    """Return Poisson sales of the items `a`, `b` and so on, whose daily means are `levels`."""
    return pl.concat(
        make_sales(rng.poisson(level, day_count), item, store)
        for item, level in zip(ascii_lowercase, levels, strict=False)
    )


def make_products(*items, shelf_life=3, price=10.0, cost=4.0, **columns):
    """Return a product table with a row for each of `items`, by default only `soup`."""
    item_parameters = {"shelf_life": shelf_life, "price": price, "cost": cost, **columns}
    return pl.DataFrame({"item": list(items or ["soup"]), **item_parameters})
