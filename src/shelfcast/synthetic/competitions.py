"""Synthetic sales in the file layouts of three public competitions. They contain no real sale."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints

COMPETITION_WEEKDAY_FACTORS = np.array([0.9, 0.85, 0.9, 0.95, 1.05, 1.25, 1.1])  # from Monday
NATIONAL_HOLIDAY_MONTH_DAYS = ((1, 1), (5, 1), (5, 24), (8, 10), (10, 9), (11, 2), (12, 25))
LOCAL_EVENT_TYPES = ("Holiday", "Event", "Additional", "Transfer", "Work Day", "Bridge")
STORE_SALES_TEST_DAYS = 16
STORE_ITEM_TEST_DAYS = 90


def write_store_sales_files(
    output_directory: Path, store_count: int, family_count: int, day_count: int
) -> None:
    """Write train.csv, test.csv, stores.csv, oil.csv and holidays_events.csv.

    train.csv has `day_count` days of sales for `store_count` stores and `family_count` families.
    """
    rng = np.random.default_rng(0)
    dates = _build_date_range(date(2017, 8, 31), day_count + STORE_SALES_TEST_DAYS)
    store_factors = rng.lognormal(0, 0.5, store_count)
    levels = np.outer(store_factors, rng.lognormal(3, 1.5, family_count)).ravel()
    shape = (len(dates), len(levels))
    promotion_counts = rng.poisson(3, shape)
    promotion_counts = np.where(rng.random(shape) < 0.2, promotion_counts, 0)
    holiday_factors = np.where(_flag_national_holidays(dates), 1.3, 1)
    mean = (_compute_seasonal_factors(dates) * holiday_factors)[:, None] * levels
    mean *= 1 + 0.15 * promotion_counts
    store_numbers = range(1, store_count + 1)
    families = _build_numbered_names("FAMILY", family_count)
    rows = (
        _build_key_grid(dates, store_nbr=store_numbers, family=families)
        .with_columns(
            sales=_sample_sales(mean, rng).astype(float), onpromotion=promotion_counts.ravel()
        )
        .with_row_index("id")
    )
    training_row_count = day_count * len(levels)
    rows[:training_row_count].write_csv(output_directory / "train.csv")
    rows[training_row_count:].drop("sales").write_csv(output_directory / "test.csv")

    cities = _build_numbered_names("City", 22)
    stores = {
        "store_nbr": store_numbers,
        "city": rng.choice(cities, store_count),
        "state": rng.choice(_build_numbered_names("State", 16), store_count),
        "type": rng.choice(list("ABCDE"), store_count),
        "cluster": rng.integers(1, 18, store_count),
    }
    pl.DataFrame(stores).write_csv(output_directory / "stores.csv")
    _generate_oil_prices(dates, rng).write_csv(output_directory / "oil.csv")
    event_dates = pl.date_range(dates[0], date(2017, 12, 31), eager=True)
    _generate_events(event_dates, cities, rng).write_csv(output_directory / "holidays_events.csv")


def write_store_item_files(
    output_directory: Path, store_count: int, item_count: int, day_count: int
) -> None:
    """Write train.csv (`day_count` days of `store_count` × `item_count` series) and test.csv."""
    rng = np.random.default_rng(0)
    dates = _build_date_range(date(2018, 3, 31), day_count + STORE_ITEM_TEST_DAYS)
    store_factors = rng.uniform(0.7, 1.3, store_count)
    levels = np.outer(store_factors, rng.uniform(15, 80, item_count)).ravel()
    rows = _build_key_grid(dates, store=range(1, store_count + 1), item=range(1, item_count + 1))
    sales = rng.poisson(_compute_seasonal_factors(dates)[:, None] * levels).ravel()
    training_row_count = day_count * len(levels)
    rows.with_columns(sales=sales)[:training_row_count].write_csv(output_directory / "train.csv")
    rows[training_row_count:].with_row_index("id").write_csv(output_directory / "test.csv")


def write_revenue_file(
    output_directory: Path, store_count: int, item_count: int, day_count: int
) -> None:
    """Write sales_train.csv, with `day_count` days of `store_count` × `item_count` series.

    It has dd.mm.yyyy dates, prices and returns, and no row for a day without a sale.
    """
    rng = np.random.default_rng(0)
    dates = _build_date_range(date(2015, 10, 31), day_count)
    levels = rng.lognormal(0, 0.7, store_count * item_count)
    mean = _compute_seasonal_factors(dates)[:, None] * levels
    is_return = rng.random(mean.size) < 0.005
    units = np.where(is_return, -1, _sample_sales(mean, rng))
    prices = np.tile(rng.integers(1, 30, item_count) * 50.0 - 1, len(dates) * store_count)
    rows = _build_key_grid(dates, shop_id=range(store_count), item_id=range(item_count))
    rows = rows.with_columns(item_price=prices, item_cnt_day=units.astype(float))
    rows.filter(units != 0).write_csv(output_directory / "sales_train.csv", date_format="%d.%m.%Y")


def _build_date_range(last_date: date, day_count: int) -> pl.Series:
    return pl.date_range(last_date - timedelta(day_count - 1), last_date, eager=True).alias("date")


def _build_numbered_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix} {number}" for number in range(1, count + 1)]


def _build_key_grid(dates: pl.Series, **keys: range | list[str]) -> pl.DataFrame:
    """Return the Cartesian product of `dates` and `keys`, in which the last key varies fastest."""
    rows = dates.to_frame()
    for name, values in keys.items():
        rows = rows.join(pl.DataFrame({name: values}), how="cross", maintain_order="left_right")
    return rows


def _compute_seasonal_factors(dates: pl.Series) -> Floats:
    """Return the [day] product of a weekly pattern, a summer peak and 8% of growth per year."""
    weekday_factors = COMPETITION_WEEKDAY_FACTORS[dates.dt.weekday().to_numpy() - 1]
    annual_factors = 1 - 0.2 * np.cos(2 * np.pi * dates.dt.ordinal_day().to_numpy() / 365)
    trend = 1.08 ** (np.arange(len(dates)) / 365)
    return weekday_factors * annual_factors * trend


def _sample_sales(mean: Floats, rng: np.random.Generator) -> Ints:
    """Return a flat array of gamma-Poisson (negative binomial) draws with this `mean`."""
    return rng.poisson(mean * rng.gamma(50, 1 / 50, mean.shape)).ravel()


def _flag_national_holidays(dates: pl.Series) -> Bools:
    return np.array([(day.month, day.day) in NATIONAL_HOLIDAY_MONTH_DAYS for day in dates])


def _generate_oil_prices(dates: pl.Series, rng: np.random.Generator) -> pl.DataFrame:
    """Return a random walk without rows for weekends, and with 3% of its values missing."""
    prices = (60 + rng.normal(0, 0.5, len(dates)).cumsum()).round(2)
    prices[rng.random(len(dates)) < 0.03] = np.nan
    table = pl.DataFrame({"date": dates, "dcoilwtico": prices}).fill_nan(None)
    return table.filter(pl.col("date").dt.weekday() < 6)


def _generate_events(dates: pl.Series, cities: list[str], rng: np.random.Generator) -> pl.DataFrame:
    """Return the national holidays, which raise sales, and local events, which have no effect."""
    rows = [
        (day, "Holiday", "National", "Nation", f"Holiday of {day:%d %B}", False)
        for day in dates.filter(_flag_national_holidays(dates))
    ]
    for index, day in enumerate(dates.filter(rng.random(len(dates)) < 0.13)):
        event_type = LOCAL_EVENT_TYPES[index % len(LOCAL_EVENT_TYPES)]
        city = cities[index % len(cities)]
        locale = "Regional" if index % 5 == 0 else "Local"
        is_transferred = index % 30 == 0
        rows.append((day, event_type, locale, city, f"Fair of {city}", is_transferred))
    columns = ["date", "type", "locale", "locale_name", "description", "transferred"]
    return pl.DataFrame(rows, columns, orient="row").sort("date", maintain_order=True)
