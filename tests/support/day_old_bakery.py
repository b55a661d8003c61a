"""A simulated bakery that sells its unsold loaves at half price on the next day."""

from typing import NamedTuple

import numpy as np
from support.factories import make_products, make_sales

DAILY_DELIVERY = 118
# Regular demand is LIFO and ignores the markdown, which induces a fifth as much again.
BAKERY_OPTIONS = {"pick": "freshest", "markdown_switch": 0, "markdown_lift": 0.4, "lead_time": 0}


class BakeryHistory(NamedTuple):
    arguments: dict  # For `plan` or `review`. No markdown is recorded.
    markdown_sales: int  # In the last 56 days.
    wasted_units: int  # In the last 56 days.
    final_day_old_units: int


def make_bakery_products():
    return make_products("rye", shelf_life=2, price=4, cost=1.2, markdowns="50%", full_price_days=1)


def simulate_bakery():
    """Return 70 days with a mean regular demand of 100, and a mean induced demand of 20."""
    rng, day_old_units, rows = np.random.default_rng(0), 0, []
    for _ in range(70):
        regular_demand, induced_demand = rng.poisson([100, 20])
        unmet_demand = max(regular_demand - DAILY_DELIVERY, 0)
        markdown_sales = min(day_old_units, unmet_demand + induced_demand)
        total_sales = min(regular_demand, DAILY_DELIVERY) + markdown_sales
        rows.append((total_sales, markdown_sales, day_old_units - markdown_sales))
        day_old_units = max(DAILY_DELIVERY - regular_demand, 0)
    total_sales, markdown_sales, wasted_units = np.transpose(rows)
    arguments = {
        "sales": make_sales(total_sales, "rye", delivered=DAILY_DELIVERY),
        "products": make_bakery_products(),
        **BAKERY_OPTIONS,
    }
    return BakeryHistory(
        arguments, markdown_sales[-56:].sum(), wasted_units[-56:].sum(), day_old_units
    )
