"""A chain with a journal of fixed plans, whose inventory is simulated independently of `review`."""

from typing import NamedTuple

import numpy as np
import polars as pl
from support.factories import get_date, make_products, make_sales

import shelfcast
from shelfcast.journal import plan_repository
from shelfcast.journal.repository import open_journal

HISTORY_DAYS = 56  # Days of sales before the first plan.
PLANNED_DAYS = 14
PRICE, COST = 10.0, 4.0
MEAN_DEMAND = 20
# The mean and the quantiles of a Poisson distribution with `MEAN_DEMAND`.
STORED_FORECAST = {"mean": 20.0, "q10": 14.0, "q50": 20.0, "q90": 26.0}


class SeriesKey(NamedTuple):
    store: str
    item: str


SOUP = SeriesKey("north", "soup")
PIE = SeriesKey("south", "<b>pie")  # The markup checks that the report escapes names.


class ReviewHarness:
    """Series with a daily delivery from day 0 on, and FIFO issuing.

    `demand` maps each `SeriesKey` to its units on all days. `delivered_units` and
    `overridden_units` are keyed by a `SeriesKey` and a day.
    """

    def __init__(self, directory, demand, suggested_units, shelf_life):
        self.directory = directory
        self.journal_path = directory / "journal.db"
        self.demand = demand
        self.suggested_units = suggested_units
        self.shelf_life = shelf_life
        self.delivered_units = {
            (key, day): float(suggested_units) for key in demand for day in range(PLANNED_DAYS)
        }

    def write_plans(self, overridden_units=None):
        """Store a plan for each day and a count of zero on the first, and return the harness."""
        overridden_units = overridden_units or {}
        keys = pl.DataFrame(list(self.demand), ["store", "item"], orient="row")
        with open_journal(self.journal_path, writable=True) as journal:
            journal.add_known_ids({column: keys[column] for column in keys.columns})
            for day in range(PLANNED_DAYS):
                units = pl.Series(
                    [overridden_units.get((key, day), self.suggested_units) for key in self.demand]
                )
                lines = keys.with_columns(
                    day=get_date(day), written=units, units=units, suggested=self.suggested_units
                )
                dates = pl.DataFrame({"day": map(get_date, range(day, day + 7))})
                forecast = keys.join(dates, how="cross").with_columns(**STORED_FORECAST)
                plan_repository.add_plan(journal, get_date(day), lines, {"forecast": forecast})
        self.delivered_units |= overridden_units
        self.record_entry("count", keys.with_columns(units=0, date=get_date(0)))
        return self

    def record_entry(self, kind, rows, author="Ana"):
        table = pl.DataFrame(rows)
        shelfcast.record(kind, table, journal=self.journal_path, author=author, quiet=True)

    def record_line(self, kind, key, day, units, **columns):
        """Record an order or a delivery of `units`, and deliver that quantity."""
        self.delivered_units[key, day] = units
        line = key._asdict() | {"delivery_date": get_date(day), "units": units}
        self.record_entry(kind, [line | columns])

    def simulate_sales(self):
        """Return the sales table, and the true total waste."""
        tables, total_waste = [], 0
        for key, demand in self.demand.items():
            batches, sales = [0] * self.shelf_life, list(demand[:HISTORY_DAYS])
            for day, demand_units in enumerate(demand[HISTORY_DAYS:]):
                batches[-1] = self.delivered_units[key, day]
                unmet_demand = demand_units
                for index, units in enumerate(batches):
                    batches[index] = max(units - unmet_demand, 0)
                    unmet_demand = max(unmet_demand - units, 0)
                sales.append(demand_units - unmet_demand)
                total_waste += batches[0]
                batches = [*batches[1:], 0]
            tables.append(make_sales(sales, key.item, key.store, end_offset=PLANNED_DAYS))
        return pl.concat(tables), total_waste

    def run_review(self, sales=None, **options):
        items = {key.item for key in self.demand}
        defaults = {
            "products": make_products(*items, shelf_life=self.shelf_life, price=PRICE, cost=COST),
            "journal": self.journal_path,
            "lead_time": 0,
            "threads": 1,
            "quiet": True,
        }
        if sales is None:
            sales, _ = self.simulate_sales()
        return shelfcast.review(sales, **defaults | options)


def make_constant_harness(directory, suggested_units=20, shelf_life=2):
    """Return a harness in which `SOUP` and `PIE` have a constant demand."""
    demand = {key: np.full(HISTORY_DAYS + PLANNED_DAYS, MEAN_DEMAND) for key in (SOUP, PIE)}
    return ReviewHarness(directory, demand, suggested_units, shelf_life)


def make_poisson_harness(directory, suggested_units=22, shelf_life=2, store_count=2):
    """Return a harness in which every store has Poisson demand for both items."""
    rng = np.random.default_rng(3)
    demand = {
        SeriesKey(store, item): rng.poisson(MEAN_DEMAND, HISTORY_DAYS + PLANNED_DAYS)
        for store in ("north", "south", *"abcdefgh")[:store_count]
        for item in (SOUP.item, PIE.item)
    }
    return ReviewHarness(directory, demand, suggested_units, shelf_life)
