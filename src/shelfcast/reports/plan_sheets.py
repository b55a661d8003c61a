"""The plan's tables, split into a printable sheet for each kitchen and each store."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.panel.periods import Periods

# The maximum number of rows in all store sheets together. It also limits the number of cells in
# all production schedules together.
MAX_PLAN_SHEET_ROWS = 20_000
STORE_TABLE_NAMES = ("pack_list", "count_list", "attention", "markdowns")
KITCHEN_TABLE_NAMES = ("cook_list", "pack_list", "ingredients")

type Row = dict[str, Any]


@dataclass(frozen=True)
class StoreSheet:
    """One store's rows of the plan's tables."""

    name: str
    kitchen: str
    tables: dict[str, pl.DataFrame]
    next_order: Row | None  # The dates of the first order that is not yet firm.


@dataclass(frozen=True)
class KitchenSheet:
    """One kitchen's rows of the plan's tables. Its cook list holds only the firm rows."""

    name: str
    tables: dict[str, pl.DataFrame]
    omitted_store_count: int


@dataclass(frozen=True)
class PlanSheets:
    """All sheets. A store's sheet that exceeds the row limit is omitted, never truncated."""

    kitchens: list[KitchenSheet]
    stores: list[StoreSheet]
    omitted_store_count: int


@dataclass(frozen=True)
class ProductionSchedule:
    """One kitchen's production by recipe and date. The other lists align with `cook_dates`."""

    kitchen: str
    cook_dates: list[date]
    cells_by_recipe: dict[str, list[Row | None]]  # The largest recipes, in descending order.
    recipe_count: int  # This includes the recipes that are not shown.
    daily_totals: list[Row]
    capacities: list[float | None]  # None means unlimited.


def build_plan_sheets(
    tables: Mapping[str, pl.DataFrame], series_table: pl.DataFrame, order_lines: pl.DataFrame
) -> PlanSheets:
    """Split `tables` into sheets for the stores of `order_lines` and for their kitchens.

    `series_table` maps each store to its kitchen. The page copies a kitchen's deliveries from the
    sheets of its stores, so an omitted store is also missing from its kitchen's sheet.
    """
    store_kitchens = series_table.select("store", "kitchen").unique(maintain_order=True)
    has_order_lines = pl.col("store").is_in(order_lines["store"].unique().implode())
    store_kitchens = store_kitchens.filter(has_order_lines)

    store_sheets = _build_store_sheets(tables, store_kitchens, order_lines)
    row_counts = [sum(map(len, sheet.tables.values())) for sheet in store_sheets]
    included_count = max(int(np.cumsum(row_counts).searchsorted(MAX_PLAN_SHEET_ROWS, "right")), 1)
    omitted_store_kitchens = store_kitchens[included_count:]["kitchen"].to_list()

    kitchens = store_kitchens["kitchen"].unique().sort().to_list()
    tables_by_kitchen = _split_tables(tables, KITCHEN_TABLE_NAMES, "kitchen", kitchens)
    kitchen_sheets = []
    for kitchen, kitchen_tables in tables_by_kitchen.items():
        kitchen_tables["cook_list"] = kitchen_tables["cook_list"].filter("firm")
        omitted_count = omitted_store_kitchens.count(kitchen)
        kitchen_sheets.append(KitchenSheet(kitchen, kitchen_tables, omitted_count))
    return PlanSheets(kitchen_sheets, store_sheets[:included_count], len(omitted_store_kitchens))


def _build_store_sheets(
    tables: Mapping[str, pl.DataFrame], store_kitchens: pl.DataFrame, order_lines: pl.DataFrame
) -> list[StoreSheet]:
    stores = store_kitchens["store"].to_list()
    tables_by_store = _split_tables(tables, STORE_TABLE_NAMES, "store", stores)
    next_orders = (
        order_lines.filter(~pl.col("firm"), pl.col("units") > 0)
        .sort("delivery_date")
        .unique("store", keep="first")
        .select("store", "order_date", "delivery_date")
        .rows_by_key("store", named=True, unique=True)
    )
    return [
        StoreSheet(store, kitchen, tables_by_store[store], next_orders.get(store))
        for store, kitchen in store_kitchens.rows()
    ]


def _split_tables(
    tables: Mapping[str, pl.DataFrame],
    table_names: tuple[str, ...],
    key_column: str,
    locations: list[str],
) -> dict[str, dict[str, pl.DataFrame]]:
    """Return, for each of `locations`, its rows of those `table_names` that are in `tables`."""
    partitions_by_table = {
        name: _partition_table(tables[name], key_column, locations)
        for name in table_names
        if name in tables
    }
    return {
        location: {name: partitions[location] for name, partitions in partitions_by_table.items()}
        for location in locations
    }


def _partition_table(
    table: pl.DataFrame, key_column: str, locations: list[str]
) -> dict[str, pl.DataFrame]:
    if key_column not in table:  # The tables of a single store have no store column.
        return dict.fromkeys(locations, table)
    partitions = table.partition_by(key_column, as_dict=True)
    return {location: partitions.get((location,), table.clear()) for location in locations}


def build_production_schedules(
    cook_list: pl.DataFrame, problem: ReplenishmentProblem, periods: Periods
) -> list[ProductionSchedule]:
    """Return the schedule of each kitchen in `cook_list`, with the capacities of `problem`."""
    quantity_columns = [name for name in ("units", "batches", "spare") if name in cook_list]
    aggregations = (
        *(
            pl.when(pl.col(column).count() > 0).then(pl.sum(column)).round(6)
            for column in quantity_columns
        ),
        pl.col("firm").all(),
        pl.max("order_date"),
    )
    rows_by_kitchen = cook_list.partition_by("kitchen", as_dict=True)
    schedules = []
    for (kitchen,), kitchen_rows in rows_by_kitchen.items():
        daily_totals = kitchen_rows.group_by("cook_date").agg(aggregations).sort("cook_date")
        cook_dates = daily_totals["cook_date"].to_list()
        recipe_totals = kitchen_rows.group_by("recipe").agg(pl.sum("units"))
        recipes = recipe_totals.sort("units", "recipe", descending=[True, False])["recipe"]
        max_recipes = max(MAX_PLAN_SHEET_ROWS // (len(cook_dates) * len(rows_by_kitchen)), 1)
        cells = (
            kitchen_rows.group_by("recipe", "cook_date")
            .agg(aggregations)
            .rows_by_key(["recipe", "cook_date"], named=True, unique=True)
        )
        schedule = ProductionSchedule(
            kitchen=kitchen,
            cook_dates=cook_dates,
            cells_by_recipe={
                recipe: [cells.get((recipe, cook_date)) for cook_date in cook_dates]
                for recipe in recipes.head(max_recipes)
            },
            recipe_count=len(recipes),
            daily_totals=daily_totals.rows(named=True),
            capacities=[
                _get_capacity(problem, kitchen, int(periods.to_index(cook_date)))
                for cook_date in cook_dates
            ],
        )
        schedules.append(schedule)
    return schedules


def _get_capacity(problem: ReplenishmentProblem, kitchen: str, period: int) -> float | None:
    """Return the capacity of `kitchen` in `period`, in units, or None if it is unlimited."""
    constraints = problem.policy.kitchen_constraints
    if not constraints:
        return None
    capacity = constraints.get_capacity(kitchen, None, period)
    return None if np.isinf(capacity) else capacity
