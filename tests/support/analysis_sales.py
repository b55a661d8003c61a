"""Generated sales with known effects, for the tests of explain, explore and tune."""

import numpy as np
import polars as pl
from support.factories import get_date, make_sales

# An ID that breaks a page if it is not escaped.
HTML_ID = "<img src=x onerror=alert(1)> <b>pie</b>"

ROW_KEYS = ["store", "item", "date"]
EXPLAIN_OPTIONS = {"quiet": True, "threads": 1, "sample": 8000}
EXPLAIN_HISTORY_DAYS = 168
EXPLAIN_HORIZON = 7
PROMOTION_LIFT = 0.5

TUNE_OPTIONS = {"quiet": True, "threads": 1, "sample": 2000, "horizon": 7, "budget": 3600}
TUNE_HISTORY_DAYS = 140


def split_sales_and_future(tables):
    """Return the arguments `sales` and `future` for `tables`, with `EXPLAIN_OPTIONS`."""
    rows = pl.concat(tables)
    is_past = pl.col("date") < get_date(0)
    future = rows.filter(~is_past).drop("units")
    return {"sales": rows.filter(is_past), "future": future, **EXPLAIN_OPTIONS}


def make_price_and_promotion_inputs():
    """Return arguments with a promotion lift of `PROMOTION_LIFT` and a price elasticity of -1."""
    rng = np.random.default_rng(5)
    day_count = EXPLAIN_HISTORY_DAYS + EXPLAIN_HORIZON
    weekday_factors = np.resize([1, 1, 1, 1, 1, 1.5, 0.5], day_count)
    tables = []
    for store in ("north", "south"):
        for item, level in {"soup": 8, "salad": 30, HTML_ID: 90}.items():
            promo = (rng.random(day_count) < 0.2).astype(int)
            price = rng.choice([4.0, 5.0, 6.0], day_count)
            units = rng.poisson(level * weekday_factors * (1 + PROMOTION_LIFT * promo) * 5 / price)
            tables.append(make_sales(units, item, store, EXPLAIN_HORIZON, promo=promo, price=price))
    return split_sales_and_future(tables)


def sum_contributions(explanation):
    """Return the total contribution of each row of `explanation`, sorted by `ROW_KEYS`."""
    return explanation.contributions.group_by(ROW_KEYS).agg(pl.sum("contribution")).sort(ROW_KEYS)


def make_promoted_sales(effective_days=TUNE_HISTORY_DAYS):
    """Return three items whose promotions double sales during the first `effective_days`."""
    rng = np.random.default_rng(2)
    is_effective = np.arange(TUNE_HISTORY_DAYS) < effective_days
    promotion_masks = rng.random((3, TUNE_HISTORY_DAYS)) < 0.3
    tables = []
    for item, is_promoted in zip("abc", promotion_masks, strict=True):
        units = rng.poisson(30, TUNE_HISTORY_DAYS) * np.where(is_promoted & is_effective, 2, 1)
        tables.append(make_sales(units, item, promo=is_promoted.astype(int)))
    return pl.concat(tables)
