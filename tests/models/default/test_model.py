"""The default model, on synthetic sales whose true demand is known."""

from datetime import date
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_poisson_sales, make_sales

import shelfcast


def run_forecast(sales, **options):
    return shelfcast.forecast(sales, quiet=True, **options)


def get_average_mean(forecast, **keys):
    return forecast.filter(**keys)["mean"].mean()


def get_item_means(forecast, item):
    return forecast.filter(item=item)["mean"].to_numpy()


@pytest.fixture(scope="module")
def negative_binomial_case():
    """A forecast of twelve items with a weekly pattern, its true means, and 500 true outcomes."""
    rng = np.random.default_rng(7)
    weekday_factors, levels = (
        np.array([0.6, 0.8, 0.8, 1, 1.3, 1.8, 0.7]),
        np.geomspace(0.5, 200, 12),
    )
    true_means = levels[:, None] * np.tile(weekday_factors, 32)
    demand = rng.negative_binomial(20, 20 / (20 + true_means))
    sales = pl.concat(make_sales(units, f"{index:02}") for index, units in enumerate(demand))
    future_means = true_means[:, :14].ravel()
    outcomes = rng.negative_binomial(20, 20 / (20 + future_means), (500, len(future_means)))
    return SimpleNamespace(forecast=run_forecast(sales), true_means=future_means, outcomes=outcomes)


@pytest.fixture(scope="module")
def lifecycle_forecast():
    """A forecast of items that stopped selling, were delisted, returned, or never sold."""
    rng = np.random.default_rng(7)
    units, days = rng.poisson(18, 140), np.arange(140)
    sales = [
        make_poisson_sales(rng, [25, 25]),
        make_sales(np.where(days < 100, units, 0), "stopped"),
        make_sales(units[:100], "delisted", end_offset=-40),
        make_sales(np.where((days < 70) | (days > 136), units, 0), "back"),
        make_sales(np.zeros(140), "never"),
    ]
    return run_forecast(pl.concat(sales))


@pytest.fixture(scope="module")
def menu_forecast():
    """A forecast with a menu that ends `a`, resumes `paused`, and launches `new` at half of `a`."""
    rng = np.random.default_rng(7)
    paused_sales = make_sales(rng.poisson(18, 100), "paused", end_offset=-40)
    menu_rows = [
        ("a", None, get_date(2), None, None),
        ("b", None, None, None, None),
        ("paused", get_date(5), None, None, None),
        ("new", get_date(3), None, "a", 0.5),
    ]
    menu = pl.DataFrame(menu_rows, ["item", "first_day", "last_day", "like", "scale"], orient="row")
    return run_forecast(pl.concat([make_poisson_sales(rng, [40, 9]), paused_sales]), menu=menu)


@pytest.fixture(scope="module")
def closure_forecast():
    """A forecast from 17 December, after closures on Sundays, at Christmas and once in a storm."""
    dates = pl.date_range(date(2023, 9, 1), date(2024, 12, 16), eager=True)
    sales = pl.DataFrame({"date": dates, "units": np.random.default_rng(7).poisson(50, len(dates))})
    is_closed = pl.col("date").is_in([date(2023, 12, 25), date(2023, 12, 19)])
    is_sunday = pl.col("date").dt.weekday() == 7
    return run_forecast(sales.filter(~is_closed & ~is_sunday))


def test_forecast_recovers_levels_and_weekday_pattern(negative_binomial_case):
    true_means = negative_binomial_case.true_means
    errors = negative_binomial_case.forecast["mean"].to_numpy() - true_means
    assert np.abs(errors).sum() / true_means.sum() < 0.08


@pytest.mark.parametrize("percentile", [10, 50, 90])
def test_forecast_quantiles_are_calibrated(negative_binomial_case, percentile):
    quantiles = negative_binomial_case.forecast[f"q{percentile}"].to_numpy()
    outcomes = negative_binomial_case.outcomes
    assert (outcomes < quantiles).mean() - 0.04 < percentile / 100
    assert (outcomes <= quantiles).mean() + 0.04 > percentile / 100


def test_forecast_does_not_overfit_single_noisy_series(rng):
    means = run_forecast(make_sales(rng.poisson(20, 900)), horizon=28)["mean"]
    assert means.mean() == approx(20, rel=0.08)
    assert means.std() < 1.2


def test_forecast_of_stopped_item_is_near_zero(lifecycle_forecast):
    assert get_average_mean(lifecycle_forecast, item="stopped") < 1


def test_forecast_of_item_without_sales_is_zero(lifecycle_forecast):
    assert get_average_mean(lifecycle_forecast, item="never") == 0


def test_forecast_of_returned_item_has_previous_level(lifecycle_forecast):
    assert get_average_mean(lifecycle_forecast, item="back") == approx(18, rel=0.2)


def test_forecast_omits_delisted_item(lifecycle_forecast):
    assert "delisted" not in lifecycle_forecast["item"]


def test_forecast_is_zero_outside_menu_dates(menu_forecast):
    assert not get_item_means(menu_forecast, "a")[3:].any()
    assert not get_item_means(menu_forecast, "paused")[:5].any()
    assert not get_item_means(menu_forecast, "new")[:3].any()


def test_forecast_resumes_paused_item_on_menu(menu_forecast):
    assert get_item_means(menu_forecast, "paused")[5:].mean() == approx(18, rel=0.25)


def test_forecast_of_new_item_scales_its_analog(menu_forecast):
    assert get_item_means(menu_forecast, "new")[3:].mean() == approx(20, rel=0.25)


def test_forecast_ignores_menu_in_permanently_closed_store(rng):
    closed_sales = make_poisson_sales(rng, [20], store="gone").filter(
        pl.col("date") < get_date(-30)
    )
    menu = pl.DataFrame({"item": "a", "first_day": get_date(-200), "last_day": get_date(99)})
    forecast = run_forecast(pl.concat([closed_sales, make_poisson_sales(rng, [20])]), menu=menu)
    assert forecast.filter(store="gone")["mean"].sum() < 14
    assert get_average_mean(forecast, store="high street") > 14


def test_forecast_repeats_sunday_and_christmas_closures(closure_forecast):
    closed_dates = closure_forecast.filter(pl.col("q95") == 0)["date"]
    assert closed_dates.dt.day().to_list() == [22, 25, 29]


def test_forecast_does_not_repeat_isolated_closure(closure_forecast):
    assert closure_forecast.filter(date=date(2024, 12, 19))["q50"].item() == approx(50, rel=0.15)


def test_forecast_moves_peak_with_movable_holiday(rng):
    dates = pl.date_range(date(2021, 6, 1), date(2024, 11, 20), eager=True)
    thanksgiving_eves = [date(2021, 11, 24), date(2022, 11, 23), date(2023, 11, 22)]
    daily_means = np.where(dates.is_in(thanksgiving_eves).to_numpy(), 100, 40)
    sales = pl.concat(
        pl.DataFrame({"item": item, "date": dates, "units": rng.poisson(daily_means)})
        for item in "abcd"
    )
    forecast = run_forecast(sales, holidays="US")
    assert get_average_mean(forecast, date=date(2024, 11, 27)) > 70
    assert get_average_mean(forecast, date=date(2024, 11, 22)) == approx(40, rel=0.15)


def test_forecast_applies_uplift_of_planned_promotion(rng):
    offers = rng.random((6, 154)) < 0.15
    offers[:, -14:] = np.arange(14) % 5 == 0
    rows = pl.concat(
        make_sales(rng.poisson(np.where(offer, 20, 10)), str(index), end_offset=14, offer=offer)
        for index, offer in enumerate(offers)
    )
    is_past = pl.col("date") < get_date(0)
    future = rows.filter(~is_past).drop("units")
    means = run_forecast(rows.filter(is_past), future=future)["mean"].to_numpy()
    is_promoted = future["offer"].to_numpy()
    assert (means[is_promoted].mean(), means[~is_promoted].mean()) == approx((20, 10), rel=0.12)


def test_forecast_never_falls_with_lower_price(rng):
    is_discounted = np.arange(200) // 20 % 3 == 1  # The price was reduced whenever sales were low.
    daily_means, prices = np.where(is_discounted, 14, 20), np.where(is_discounted, 4.0, 5)
    sales = pl.concat(make_sales(rng.poisson(daily_means), item, price=prices) for item in "abcd")
    future = pl.DataFrame({"date": [get_date(0)]})
    discounted_total, regular_total = (
        run_forecast(sales, future=future.with_columns(price=price))["mean"].sum()
        for price in (4, 5)
    )
    assert discounted_total >= regular_total


def test_forecast_never_rises_with_higher_price(rng):
    sales = pl.concat(
        make_sales(rng.poisson(prices**2), str(index), price=prices)
        for index, prices in enumerate(rng.choice([4.0, 5.0, 6.0], (4, 200)))
    )
    future = sales.select("store", "item").unique().with_columns(date=get_date(0))
    low_price_means, high_price_means = (
        run_forecast(sales, future=future.with_columns(price=price))["mean"] for price in (4.0, 6.0)
    )
    assert (high_price_means <= low_price_means * 1.001).all()


def test_forecast_level_is_robust_to_outlier_and_returns(rng):
    units = rng.poisson(12, 140)
    units[[-2, -9]] = 900, -200
    forecast = run_forecast(pl.concat([make_poisson_sales(rng, [12, 12]), make_sales(units)]))
    assert get_average_mean(forecast, item="soup") == approx(12, rel=0.3)


def test_forecast_rounds_only_integer_series(rng):
    weighed_sales = make_sales(rng.gamma(9, 0.05, 140).round(3), "cheese")
    forecast = run_forecast(pl.concat([make_poisson_sales(rng, [5]), weighed_sales]))
    assert (forecast.filter(item="a")["q50"] % 1 == 0).all()
    assert forecast.filter(item="cheese")["q50"].mean() == approx(0.43, abs=0.07)


def test_total_interval_widens_when_level_drifts(rng):
    def compute_relative_width(levels):
        """Return the width of the weekly total's 80% interval ÷ the sum of the daily widths."""
        sales = pl.concat(
            make_sales(rng.poisson(daily_means), str(index))
            for index, daily_means in enumerate(levels)
        )
        daily, total = run_forecast(sales, horizon=7), run_forecast(sales, horizon=7, total=True)
        return (total["q90"] - total["q10"]).sum() / (daily["q90"] - daily["q10"]).sum()

    assert compute_relative_width(np.full((10, 300), 50)) == approx(7**-0.5, abs=0.1)
    assert compute_relative_width(200 * np.exp(rng.normal(0, 0.06, (10, 300)).cumsum(1))) > 0.65


def test_monthly_forecast_keeps_annual_seasonality(rng):
    months = pl.date_range(date(2019, 1, 1), date(2024, 10, 1), "1mo", eager=True)
    true_means = 500 * np.where(months.dt.month() == 12, 1.8, 1)
    sales = pl.DataFrame({"date": months, "units": rng.poisson(true_means)})
    assert run_forecast(sales, horizon=3)["mean"].to_list() == approx([500, 900, 500], rel=0.15)


def test_forecast_ignores_row_order(rng):
    sales = make_poisson_sales(rng, [3, 30, 300])
    shuffled_sales = sales.sample(fraction=1, shuffle=True, seed=1)
    assert run_forecast(shuffled_sales).equals(run_forecast(sales))
