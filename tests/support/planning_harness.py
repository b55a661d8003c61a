"""A synthetic chain that is planned on consecutive days.

Each of two items sells 10 units a day in each of two stores. The shelf capacity is also 10, so
that every order is 10.
"""

import shutil
from copy import copy

import polars as pl
from support.factories import get_date, make_products, make_sales

import shelfcast

STORE_ITEM_PAIRS = [(store, item) for store in ("north", "south") for item in ("pie", "soup")]
DAILY_UNITS = 10


def make_table(columns, *rows):
    """Return a table of `rows`, with the space-separated names in `columns`."""
    return pl.DataFrame(list(rows), columns.split(), orient="row")


class PlanningHarness:
    """Holds the chain's sales and products, and plans into a subdirectory of `directory`."""

    def __init__(self, directory, shelf_life=3, lead_time=1):
        self.output_directory = directory / "plan"
        self.day_offset = 0
        self.lead_time = lead_time
        self.sales = pl.concat(
            make_sales([DAILY_UNITS] * 56, item, store) for store, item in STORE_ITEM_PAIRS
        )
        self.products = make_products(
            "pie", "soup", shelf_life=shelf_life, shelf_capacity=DAILY_UNITS
        )

    @property
    def journal_path(self):
        return self.output_directory / "journal.db"

    def copy_to(self, directory):
        """Return an independent harness with a copy of the outputs under `directory`."""
        harness = copy(self)
        harness.output_directory = shutil.copytree(self.output_directory, directory / "plan")
        return harness

    def run_plan(self, **options):
        """Return the current day's plan. The first has no stock, and 10 units in every delivery."""
        if not self.output_directory.exists():
            options.setdefault("stock", self._make_initial_stock())
        defaults = {
            "model": "seasonal-naive",
            "lead_time": self.lead_time,
            "quiet": True,
            "threads": 1,
        }
        return shelfcast.plan(
            self.sales, self.products, out=self.output_directory, **defaults | options
        )

    def _make_initial_stock(self):
        on_order = [
            (store, item, DAILY_UNITS, get_date(day_offset))
            for store, item in STORE_ITEM_PAIRS
            for day_offset in range(self.lead_time)
        ]
        on_hand = [(store, item, 0, None) for store, item in STORE_ITEM_PAIRS]
        return make_table("store item units arrives", *on_order, *on_hand)

    def record_entry(self, kind, columns, *rows, **options):
        """Record `rows` in the journal. Except for a stop, the store defaults to north."""
        table = make_table(columns, *rows)
        if "store" not in table.columns and kind != "stop":
            table = table.with_columns(store=pl.lit("north"))
        return shelfcast.record(kind, table, journal=self.journal_path, quiet=True, **options)

    def advance_day(self, **north_sales):
        """Append one day of sales. `north_sales` overrides that store's units, by item."""
        self.day_offset += 1
        tables = [self.sales]
        for store, item in STORE_ITEM_PAIRS:
            units = north_sales.get(item, DAILY_UNITS) if store == "north" else DAILY_UNITS
            tables.append(make_sales([units], item, store, self.day_offset))
        self.sales = pl.concat(tables)

    @staticmethod
    def get_order_value(plan, column, store="north", item="soup"):
        """Return `column` of the first order line of `store` and `item` in `plan`."""
        return plan.orders.filter(store=store, item=item)[column][0]
