"""Render a synthetic retailer as the input files and settings that its planner would have."""

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats
from shelfcast.synthetic.bill_of_materials import generate_ingredient_table, generate_recipe_table
from shelfcast.synthetic.retailer import MARKET_SPECIFICATIONS, SyntheticRetailer, generate_retailer
from shelfcast.synthetic.sales_simulation import SimulatedSales, simulate_baseline_sales

RETAILER_SETTINGS_FILENAME = "chain.toml"
# The sales include an item from a third party, so that the settings can demonstrate `exclude`.
THIRD_PARTY_ITEM_ID = "09900"
THIRD_PARTY_ITEM_PRICE = 6.99
THIRD_PARTY_ROW_COUNT = 2000
KITCHEN_CAPACITY_UNITS_PER_STORE = 150
RETAILER_TOML_TEMPLATE = """\
# A generated chain: no store, kit or sale here is real.
sales = "WFM_Sales.txt"
products = "WFM_Products"
locations = "locations.csv"
menu = "menu.csv"
calendar = "calendar.csv"
join = ["promotions.csv"]
kitchens = "kitchens.csv"
sent = ["deliveries.csv"]
{journal}{shopper_response}holidays = "US-TX"
exclude = ["{third_party_item}"]  # bought in, not cooked
costs = {{ {costs} }}  # missing from the products

[plan]
out = "."
{purchasing}
[review]
out = "review"

[replay]
out = "replay"

[schedule]
out = "schedule"
delivery_cost = 35

[serve]
plan_at = "none"  # no new sales come
"""
SHOPPER_TOML_TEMPLATE = """\
substitution = {substitution:g}  # assumed, as is the next: review measures both
markdown_lift = {markdown_lift:g}
"""
PURCHASING_TOML = """\
recipes = "recipes.csv"
ingredients = "larder.csv"
"""
MARKDOWN_DEPTHS_TEXT = "30%,50%"


def generate_retailer_files(
    seed: int = 0, store_count: int = 47, day_count: int = 578
) -> dict[str, bytes]:
    """Return the files, by name, of a retailer that has only ever used its baseline policy.

    `seed`, `store_count` and `day_count` are passed to `generate_retailer`.
    """
    retailer = generate_retailer(seed, store_count, day_count)
    return render_retailer_files(retailer, simulate_baseline_sales(retailer))


def render_retailer_files(
    retailer: SyntheticRetailer,
    sales: SimulatedSales,
    first_day: int = 0,
    journal_filename: str = "",
) -> dict[str, bytes]:
    """Return the files of `retailer`, by name, with its `sales` from the day index `first_day` on.

    The settings file refers to `journal_filename` unless that is empty.
    """
    is_included = np.arange(retailer.today_index + 1)[:, None, None] >= first_day
    has_sales_row = retailer.is_on_sale[: retailer.today_index] & is_included[:-1]
    has_delivery_row = (sales.shipped_units > 0) & is_included
    deliveries = build_units_table(retailer, sales.shipped_units, has_delivery_row)
    kitchens = retailer.stores.group_by("kitchen", maintain_order=True).agg(
        capacity=pl.len() * KITCHEN_CAPACITY_UNITS_PER_STORE
    )
    closure_dates = retailer.periods.to_dates(np.flatnonzero(retailer.is_closed))
    true_demand = retailer.demand[: retailer.today_index]
    tables = {
        "locations.csv": retailer.stores.rename(
            {"store": "Sales_Loc", "kitchen": "Cook_Loc", "market": "Market"}
        ),
        "menu.csv": build_date_range_table(retailer, retailer.is_on_menu),
        "promotions.csv": _build_promotion_table(retailer),
        "calendar.csv": pl.DataFrame({"date": closure_dates}).with_columns(closed=True),
        "kitchens.csv": kitchens,
        "deliveries.csv": deliveries.rename({"date": "delivery_date"}),
        "true_demand.csv": build_units_table(retailer, true_demand, has_sales_row),
    }
    if retailer.shopper_response:
        tables["recipes.csv"] = generate_recipe_table(retailer)
        tables["larder.csv"] = generate_ingredient_table(retailer)
    # Two costs are in the settings instead of the product table, to demonstrate the option `costs`.
    uncosted_products = retailer.products.filter(retailer.is_on_menu[retailer.today_index])[:2]
    sales_table = _build_sales_table(retailer, sales.sold_units, has_sales_row)
    product_table = _build_product_table(retailer, uncosted_products["item"])
    texts = {name: table.write_csv() for name, table in tables.items()} | {
        "WFM_Sales.txt": sales_table.write_csv(separator="\t"),
        "WFM_Products": product_table.write_csv(separator="\t"),
        RETAILER_SETTINGS_FILENAME: _format_settings(retailer, uncosted_products, journal_filename),
    }
    return {name: text.encode() for name, text in texts.items()}


def build_units_table(retailer: SyntheticRetailer, units: Floats, has_row: Bools) -> pl.DataFrame:
    """Return a row with the `units` of each cell of `has_row`. Both are [day, store, item]."""
    days, store_indices, item_indices = has_row.nonzero()
    return pl.DataFrame(
        {
            "store": retailer.stores["store"].gather(store_indices),
            "item": retailer.products["item"].gather(item_indices),
            "date": retailer.periods.to_dates(days),
            "units": units[has_row].astype(int),
        }
    )


def build_date_range_table(retailer: SyntheticRetailer, is_active: Bools) -> pl.DataFrame:
    """Return the item, first day and last day of each run of days in `is_active` [day, item]."""
    transitions = np.diff(is_active.astype(int), axis=0, prepend=0, append=0).T
    item_indices, first_days = np.nonzero(transitions > 0)
    _, stop_days = np.nonzero(transitions < 0)
    return pl.DataFrame(
        {
            "item": retailer.products["item"].gather(item_indices),
            "first_day": retailer.periods.to_dates(first_days),
            "last_day": retailer.periods.to_dates(stop_days - 1),
        }
    )


def _format_settings(
    retailer: SyntheticRetailer, uncosted_products: pl.DataFrame, journal_filename: str
) -> str:
    costs = uncosted_products.select("item", "cost").rows()
    response = retailer.shopper_response
    return RETAILER_TOML_TEMPLATE.format(
        third_party_item=THIRD_PARTY_ITEM_ID,
        costs=", ".join(f'"{item}" = {cost}' for item, cost in costs),
        journal=f'journal = "{journal_filename}"\n' if journal_filename else "",
        shopper_response=SHOPPER_TOML_TEMPLATE.format(**response._asdict()) if response else "",
        purchasing=PURCHASING_TOML if response else "",
    )


def _build_sales_table(
    retailer: SyntheticRetailer, sold_units: Floats, has_row: Bools
) -> pl.DataFrame:
    rows = build_units_table(retailer, sold_units, has_row)
    third_party_rows = (
        rows.filter(item=retailer.products["item"][0])
        .tail(THIRD_PARTY_ROW_COUNT)
        .with_columns(item=pl.lit(THIRD_PARTY_ITEM_ID))
    )
    price = pl.col("price").fill_null(THIRD_PARTY_ITEM_PRICE)
    return (
        pl.concat([rows, third_party_rows])
        .join(retailer.stores, on="store")
        .join(retailer.products.select("item", "price"), on="item", how="left")
        .sort("date", "store", "item")
        .select(
            LOCATIONNO="store",
            MARKET="market",
            SALEDATE="date",
            PRODUCTID="item",
            UNIT_GROSS_SALES="units",
            GROSS_SALES=(pl.col("units") * price).round(2),
        )
    )


def _build_product_table(retailer: SyntheticRetailer, uncosted_items: pl.Series) -> pl.DataFrame:
    shopper_columns = {}
    if retailer.shopper_response:
        shopper_columns = {"Group": pl.col("group"), "Markdowns": pl.lit(MARKDOWN_DEPTHS_TEXT)}
    return retailer.products.select(
        pl.col("item").alias("Product_ID"),
        pl.col("recipe").alias("Cook Products"),
        pl.col("name").alias("Sales Product"),
        ShelfLife_after_Cook="life_after_cook",
        ShelfLife_WFM="shelf_life",
        Price=pl.format("${}", "price"),
        Cost=pl.when(~pl.col("item").is_in(uncosted_items.implode())).then("cost"),
        **shopper_columns,
    )


def _build_promotion_table(retailer: SyntheticRetailer) -> pl.DataFrame:
    tables = (
        build_date_range_table(retailer, retailer.is_promoted[..., market_index]).with_columns(
            market=pl.lit(market), promotion=1
        )
        for market_index, market in enumerate(MARKET_SPECIFICATIONS)
    )
    promotions = pl.concat(tables).rename({"first_day": "from", "last_day": "to"})
    return promotions.sort("from", "item", "market")
