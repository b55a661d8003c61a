"""Write the generated CSV files that the manual's examples use. No sale in them is real.

Usage: python docs/generate_example_data.py OUTPUT_DIRECTORY

Three stores sell four items for 16 weeks. Demand is Poisson, and depends on the weekday, on
promotions and on the temperature. Stores receive deliveries on Monday, Wednesday and Friday, and
sell FIFO, so the sales are censored on days with a stockout.
"""

import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

PLANNING_DATE = date(2026, 10, 15)
HISTORY_DAYS = 112
FUTURE_DAYS = 14
STORE_SCALES = {"north": 1.0, "south": 0.7, "station": 1.4}
WEEKDAY_FACTORS = np.array([0.9, 0.85, 0.9, 1.0, 1.2, 1.3, 0.85])  # Monday first
PROMOTION_LIFT = 0.5
PROMOTION_PROBABILITY = 0.1
DAYS_COVERED_BY_WEEKDAY = {0: 2, 2: 2, 4: 3}  # from each delivery until the next one
SAFETY_FACTOR = 1.3  # order-up-to level ÷ expected demand
PRODUCTS = pl.DataFrame(
    [
        ("curry", "Chicken curry", 3, 9.0, 4.0),
        ("risotto", "Mushroom risotto", 3, 8.0, 3.5),
        ("salad", "Greek salad", 3, 7.0, 3.0),
        ("soup", "Leek soup", 4, 5.0, 2.0),
    ],
    schema=["item", "name", "shelf_life", "price", "cost"],
    orient="row",
)
MEAN_DAILY_DEMAND = {"curry": 12, "risotto": 8, "salad": 15, "soup": 10}
LOG_DEMAND_PER_DEGREE = {"curry": 0.0, "risotto": 0.0, "salad": 0.05, "soup": -0.05}
REFERENCE_TEMPERATURE = 18


def simulate_series(
    dates: list[date], expected_demand: np.ndarray, shelf_life: int, rng: np.random.Generator
) -> tuple[list[int], list[int]]:
    """Return the units delivered and the units sold on each of the first HISTORY_DAYS `dates`."""
    batch_units = np.zeros(shelf_life, dtype=int)  # oldest batch first
    delivered_units, sold_units = [], []
    for day_index, day in enumerate(dates[:HISTORY_DAYS]):
        days_covered = DAYS_COVERED_BY_WEEKDAY.get(day.weekday(), 0)
        target_level = SAFETY_FACTOR * expected_demand[day_index : day_index + days_covered].sum()
        batch_units[-1] = max(round(target_level) - batch_units.sum(), 0)
        delivered_units.append(int(batch_units[-1]))
        sold = min(rng.poisson(expected_demand[day_index]), batch_units.sum())
        sold_units.append(int(sold))
        remaining_units = np.diff((batch_units.cumsum() - sold).clip(0), prepend=0)
        batch_units = np.append(remaining_units[1:], 0)
    return delivered_units, sold_units


def generate_tables() -> dict[str, pl.DataFrame]:
    """Return the example tables by file name."""
    rng = np.random.default_rng(0)
    dates = [PLANNING_DATE + timedelta(offset) for offset in range(-HISTORY_DAYS, FUTURE_DAYS)]
    temperatures = rng.normal(REFERENCE_TEMPERATURE, 5, len(dates)).round()
    weekday_factors = WEEKDAY_FACTORS[[day.weekday() for day in dates]]
    promotion_tables, series_tables = [], []
    for item, shelf_life in PRODUCTS.select("item", "shelf_life").rows():
        is_promoted = rng.random(len(dates)) < PROMOTION_PROBABILITY
        promotions = pl.DataFrame({"item": item, "date": dates, "promotion": 1})
        promotion_tables.append(promotions.filter(is_promoted))
        item_demand = (
            MEAN_DAILY_DEMAND[item]
            * weekday_factors
            * (1 + PROMOTION_LIFT * is_promoted)
            * np.exp(LOG_DEMAND_PER_DEGREE[item] * (temperatures - REFERENCE_TEMPERATURE))
        )
        for store, store_scale in STORE_SCALES.items():
            delivered, sold = simulate_series(dates, store_scale * item_demand, shelf_life, rng)
            keys = {"date": dates[:HISTORY_DAYS], "store": store, "item": item}
            series_tables.append(pl.DataFrame({**keys, "units": sold, "delivered": delivered}))
    history = pl.concat(series_tables).sort("date", "store", "item")
    history = history.filter(pl.col("date") > dates[0])  # start on the first delivery, a Friday
    return {
        "sales.csv": history.drop("delivered"),
        "products.csv": PRODUCTS,
        "deliveries.csv": history.filter(pl.col("delivered") > 0).select(
            "store", "item", delivery_date="date", units="delivered"
        ),
        "promotions.csv": pl.concat(promotion_tables),
        "weather.csv": pl.DataFrame({"date": dates, "temperature": temperatures}),
    }


def write_example_files(output_directory: Path) -> None:
    """Write the example tables to `output_directory`, replacing files of the same names."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_name, table in generate_tables().items():
        table.write_csv(output_directory / file_name)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_example_files(Path(sys.argv[1]))
