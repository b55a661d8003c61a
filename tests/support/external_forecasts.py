"""One series' sales, and the keys of a forecast for the following week."""

import polars as pl
from support.factories import get_date, make_sales

SOUP_SALES = make_sales([50] * 30)
WEEK_KEYS = pl.DataFrame({"item": "soup", "date": [get_date(offset) for offset in range(7)]})
