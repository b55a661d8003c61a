"""Generate the stores, products, menu and true demand of a synthetic meal-kit retailer.

Expected demand is a product of store, item and calendar factors, and demand is a gamma-Poisson draw
around it. The order of the random draws determines the data of each seed, so it must not change.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.panel.holiday_calendar import get_holidays_by_period
from shelfcast.panel.periods import Periods, get_weekday


class MarketSpecification(NamedTuple):
    """The size and the supply of one market."""

    store_weight: int  # stores are assigned to the markets in proportion to it
    kitchen: str
    delivery_days: str


SYNTHETIC_PLANNING_DATE = date(2026, 10, 15)
# The menu, the promotions and the demand extend this many days past the planning date.
MENU_HORIZON_DAYS = 63
MARKET_SPECIFICATIONS = {
    "Austin": MarketSpecification(9, "Austin kitchen", "mon-sat"),
    "Dallas": MarketSpecification(13, "Dallas kitchen", "mon,wed,fri"),
    "Fort Worth": MarketSpecification(6, "Dallas kitchen", "tue,thu,sat"),
    "Houston": MarketSpecification(13, "Houston kitchen", "mon,wed,fri"),
    "San Antonio": MarketSpecification(6, "Austin kitchen", "mon,fri"),
}
PRODUCT_COUNT = 46
MAIN_INGREDIENTS = ("chicken", "salmon", "steak", "shrimp", "tofu", "pork", "turkey", "mushroom")
VEGETARIAN_INGREDIENTS = ("tofu", "mushroom")
DISH_NAMES = ("tacos", "stir-fry", "curry", "risotto", "noodle bowl", "enchiladas")
# The expected daily units of an item in a store when every other factor is 1.
BASE_DAILY_DEMAND_UNITS = 1.55
# The median income at which a store has the base demand.
REFERENCE_INCOME = 85_000
# The probability that an item on the menu is promoted in a market in any one week, and the factor
# on its demand if so.
PROMOTION_PROBABILITY = 0.07
PROMOTION_DEMAND_FACTOR = 1.6
# The daily autocorrelation of the drift in demand, which has a time constant of about two months.
DRIFT_AUTOCORRELATION = 0.985
# From Monday. Demand peaks on Sunday and Monday, when shoppers buy the week's dinners.
MEAL_KIT_WEEKDAY_FACTORS = np.array([1.2, 1.05, 0.9, 0.8, 0.8, 0.9, 1.35])
# From three days before a holiday to the day after it. The stores are closed where a factor is 0.
HOLIDAY_DEMAND_FACTORS = {
    "Thanksgiving Day": (0.8, 0.7, 0.6, 0, 0.5),
    "Christmas Day": (0.9, 0.8, 0.6, 0, 0.6),
    "New Year's Day": (1, 1, 1.2, 0.7, 1.4),
    "Independence Day": (1, 0.9, 0.8, 0.55, 0.9),
    "Memorial Day": (0.9, 0.85, 0.7, 0.9, 1.25),
    "Labor Day": (0.9, 0.85, 0.7, 0.95, 1.3),
}


class TrueShopperResponse(NamedTuple):
    """The true values of the options `substitution` and `markdown_lift`."""

    substitution: float
    markdown_lift: float


@dataclass(frozen=True)
class SyntheticRetailer:
    """The ground truth of a retailer. Days extend `MENU_HORIZON_DAYS` past `today_index`."""

    periods: Periods
    today_index: int  # the day index of `SYNTHETIC_PLANNING_DATE`
    stores: pl.DataFrame
    products: pl.DataFrame
    is_on_menu: Bools  # [day, item]
    is_promoted: Bools  # [day, item, market]
    is_closed: Bools  # [day]
    is_on_sale: Bools  # [day, store, item]
    demand: Floats  # [day, store, item]
    expected_demand: Floats  # [day, store, item]
    shopper_response: TrueShopperResponse | None  # None means no substitution and no markdowns


def generate_retailer(
    seed: int = 0,
    store_count: int = 47,
    day_count: int = 578,
    shopper_response: TrueShopperResponse | None = None,
) -> SyntheticRetailer:
    """Return the retailer of `seed`, with `store_count` stores and `day_count` days of history.

    `shopper_response` does not affect its demand, only the sales that are simulated from it.
    """
    rng = np.random.default_rng(seed)
    periods = Periods("day", np.datetime64(SYNTHETIC_PLANNING_DATE - timedelta(day_count)))
    period_count = day_count + MENU_HORIZON_DAYS
    stores = _generate_stores(store_count, rng)
    products = _generate_products(rng)
    is_on_menu = _generate_menu(periods, period_count, rng)
    is_promoted = _generate_promotions(periods, is_on_menu, rng)
    holiday_factors = _compute_holiday_factors(periods, period_count)
    is_closed = holiday_factors == 0
    opens_late = rng.random(store_count) < 0.3
    opening_days = np.where(opens_late, rng.integers(0, int(day_count * 0.9), store_count), 0)
    is_store_open = (np.arange(period_count)[:, None] >= opening_days) & ~is_closed[:, None]
    is_on_sale = is_on_menu[:, None] & is_store_open[..., None]

    market_indices = np.array(
        [list(MARKET_SPECIFICATIONS).index(name) for name in stores["market"]]
    )
    store_factors = _sample_store_factors(stores, market_indices, periods, period_count, rng)
    item_factors = _sample_item_factors(is_on_menu, rng)
    # The items of a larger menu take demand from each other.
    cannibalization = (12 / is_on_menu.sum(1)) ** 0.4
    day_factors = _compute_annual_factors(periods, period_count) * holiday_factors * cannibalization
    mean = (
        BASE_DAILY_DEMAND_UNITS
        * day_factors[:, None, None]
        * store_factors[..., None]
        * item_factors[:, None]
    )
    store_item_factors = rng.lognormal(0, 0.22, (store_count, PRODUCT_COUNT))
    is_promoted_in_store = is_promoted[..., market_indices].transpose(0, 2, 1)
    mean *= store_item_factors * np.where(is_promoted_in_store, PROMOTION_DEMAND_FACTOR, 1)
    mean[~is_on_sale] = 0
    demand = rng.poisson(mean * rng.gamma(9, 1 / 9, mean.shape)).astype(float)
    return SyntheticRetailer(
        periods=periods,
        today_index=day_count,
        stores=stores,
        products=products,
        is_on_menu=is_on_menu,
        is_promoted=is_promoted,
        is_closed=is_closed,
        is_on_sale=is_on_sale,
        demand=demand,
        expected_demand=mean,
        shopper_response=shopper_response,
    )


def _generate_stores(store_count: int, rng: np.random.Generator) -> pl.DataFrame:
    weighted_markets = [
        name for name, market in MARKET_SPECIFICATIONS.items() for _ in range(market.store_weight)
    ]
    markets = [
        weighted_markets[index * len(weighted_markets) // store_count]
        for index in range(store_count)
    ]
    populations = rng.lognormal(10.6, 0.4, store_count)
    incomes = REFERENCE_INCOME * rng.lognormal(0, 0.3, store_count)
    return pl.DataFrame(
        {
            "store": [str(10_001 + 7 * index) for index in range(store_count)],
            "market": markets,
            "kitchen": [MARKET_SPECIFICATIONS[name].kitchen for name in markets],
            "deliveries": [MARKET_SPECIFICATIONS[name].delivery_days for name in markets],
            "population": populations.astype(int),
            "median_income": incomes.round(-2).astype(int),
            "median_age": rng.normal(36, 4, store_count).round(1),
            "household_size": rng.normal(2.5, 0.3, store_count).round(2),
        }
    )


def _generate_products(rng: np.random.Generator) -> pl.DataFrame:
    candidate_recipes = [
        f"{ingredient} {dish}".capitalize()
        for ingredient, dish in product(MAIN_INGREDIENTS, DISH_NAMES)
    ]
    recipes = rng.permutation(candidate_recipes)[:PRODUCT_COUNT].tolist()
    prices = rng.choice([15.99, 17.99, 19.99, 22.99], PRODUCT_COUNT)
    shelf_lives = rng.choice([4, 5, 5, 6], PRODUCT_COUNT)
    substitution_groups = [
        "Vegetarian" if recipe.lower().startswith(VEGETARIAN_INGREDIENTS) else "Meat and fish"
        for recipe in recipes
    ]
    return pl.DataFrame(
        {
            "item": [f"0{7100 + 3 * index}" for index in range(PRODUCT_COUNT)],
            "recipe": recipes,
            "group": substitution_groups,
            "name": [f"{recipe} kit" for recipe in recipes],
            "shelf_life": shelf_lives,
            "life_after_cook": shelf_lives + 2,
            "price": prices,
            "cost": (prices * rng.uniform(0.38, 0.55, PRODUCT_COUNT)).round(2),
        }
    )


def _generate_menu(periods: Periods, period_count: int, rng: np.random.Generator) -> Bools:
    """Return the [day, item] mask of a rotating menu of 10 to 16 items.

    Every second Monday, some of its oldest items are replaced by those that have been off it the
    longest. The first three items are always on it.
    """
    is_on_menu = np.zeros((period_count, PRODUCT_COUNT), bool)
    active_items, queued_items = list(range(11)), list(range(11, PRODUCT_COUNT))
    is_on_menu[:, active_items] = True
    mondays = np.flatnonzero(get_weekday(periods.to_dates(np.arange(period_count))) == 0)
    for change_day in mondays[1::2]:
        for _ in range(rng.integers(1, 3)):
            queued_items.append(active_items.pop(rng.integers(3, 6)))
        target_size = rng.choice(np.arange(10, 17), p=[0.3, 0.28, 0.2, 0.1, 0.06, 0.03, 0.03])
        menu_size = max(int(np.clip(target_size, len(active_items), len(active_items) + 4)), 10)
        while len(active_items) < menu_size:
            active_items.append(queued_items.pop(0))
        is_on_menu[change_day:] = np.isin(np.arange(PRODUCT_COUNT), active_items)
    return is_on_menu


def _generate_promotions(periods: Periods, is_on_menu: Bools, rng: np.random.Generator) -> Bools:
    """Return the [day, item, market] mask of promotions, which last a week from a Wednesday."""
    wednesday = 2
    weeks = (np.arange(len(is_on_menu)) + get_weekday(periods.start_date) - wednesday) // 7 + 1
    shape = (weeks.max() + 1, PRODUCT_COUNT, len(MARKET_SPECIFICATIONS))
    return (rng.random(shape) < PROMOTION_PROBABILITY)[weeks] & is_on_menu[..., None]


def _compute_holiday_factors(periods: Periods, period_count: int) -> Floats:
    factors = np.ones(period_count + 1)  # the extra day follows a holiday on the last day
    for day, name in get_holidays_by_period("US", periods, period_count).items():
        if name in HOLIDAY_DEMAND_FACTORS and 3 <= day < period_count:
            factors[day - 3 : day + 2] *= HOLIDAY_DEMAND_FACTORS[name]
    return factors[:period_count]


def _compute_annual_factors(periods: Periods, period_count: int) -> Floats:
    """Return a [day] cosine with its peak at the end of January."""
    dates = periods.to_dates(np.arange(period_count))
    elapsed_days = (dates - np.datetime64("2000-01-01")).astype(int)
    return 1 + 0.12 * np.cos(2 * np.pi * (elapsed_days - 30) / 365.25)


def _sample_store_factors(
    stores: pl.DataFrame,
    market_indices: Ints,
    periods: Periods,
    period_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return the [day, store] product of size, weekday pattern, the market's weather and drift."""
    store_count = len(stores)
    weekday_factors = MEAL_KIT_WEEKDAY_FACTORS ** rng.uniform(0.5, 1.5, (store_count, 1))
    weekday_factors *= rng.lognormal(0, 0.05, (store_count, 7))
    weather = rng.lognormal(0, 0.08, (period_count, len(MARKET_SPECIFICATIONS)))[:, market_indices]
    income_factors = (stores["median_income"].to_numpy() / REFERENCE_INCOME) ** 0.9
    sizes = income_factors * rng.lognormal(0, 0.3, store_count)
    weekdays = get_weekday(periods.to_dates(np.arange(period_count)))
    drift = _sample_drift(period_count, store_count, 0.12, rng)
    return sizes * weekday_factors.T[weekdays] * weather * drift


def _sample_item_factors(is_on_menu: Bools, rng: np.random.Generator) -> Floats:
    """Return the [day, item] product of popularity, a lift that decays after launch, and drift."""
    total_menu_days = is_on_menu.cumsum(0)
    days_before_launch = np.maximum.accumulate(np.where(is_on_menu, 0, total_menu_days))
    novelty = 1 + 0.45 * np.exp(-(total_menu_days - days_before_launch) / 9)
    popularity = rng.lognormal(0, 0.35, PRODUCT_COUNT)
    return popularity * novelty * _sample_drift(len(is_on_menu), PRODUCT_COUNT, 0.1, rng)


def _sample_drift(
    period_count: int, column_count: int, log_std: float, rng: np.random.Generator
) -> Floats:
    """Return [day, column] factors whose logarithms are stationary AR(1) processes."""
    log_factors = rng.normal(0, log_std, (period_count, column_count))
    innovation_scale = (1 - DRIFT_AUTOCORRELATION**2) ** 0.5
    for day in range(1, period_count):
        log_factors[day] = (
            DRIFT_AUTOCORRELATION * log_factors[day - 1] + innovation_scale * log_factors[day]
        )
    return np.exp(log_factors)
