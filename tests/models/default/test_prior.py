"""The default model on irregular synthetic demand, for which it relies on its prior."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import make_poisson_sales, make_sales
from support.model_inputs import forecast_with_small_sample, make_identical_items

from shelfcast.models.default.prior import PRIOR_WEIGHTS_PATH, load_bundled_prior
from shelfcast.synthetic import prior as prior_training


def forecast_with_bulk_orders(rng, level, bulk_days, bulk_units, horizon):
    """Return the forecast means of an item that sold `bulk_units` on the indices `bulk_days`."""
    units = rng.poisson(level, 100)
    units[bulk_days] = bulk_units
    sales = pl.concat([make_sales(units), make_poisson_sales(rng, [9, 9], 100)])
    return forecast_with_small_sample(sales, horizon).filter(item="soup")["mean"]


@pytest.mark.parametrize("level", [20, 120])
def test_forecast_after_level_shift_has_scale_of_new_level(rng, level):
    forecast = forecast_with_small_sample(make_identical_items(rng, [50] * 150 + [level] * 16))
    assert forecast["q50"].mean() == approx(level, rel=0.12)
    assert forecast["q10"].min() >= 0.5 * level
    assert forecast["q90"].max() <= 1.7 * level


@pytest.mark.parametrize("daily_means", [[14, 14, 16, 18, 24, 34], [40, 30, 22, 20, 16, 14, 12]])
def test_forecast_does_not_extrapolate_first_week_as_trend(rng, daily_means):
    forecast = forecast_with_small_sample(make_identical_items(rng, daily_means), 7)
    assert forecast["mean"].mean() == approx(np.mean(daily_means), rel=0.2)


def test_forecast_of_other_weekdays_ignores_bulk_orders(rng):
    means = forecast_with_bulk_orders(rng, level=6, bulk_days=[-3, -10], bulk_units=250, horizon=4)
    assert means.mean() == approx(6, rel=0.3)


@pytest.mark.parametrize("bulk_days", [[-1], [-2, -5]])
def test_forecast_does_not_repeat_isolated_bulk_order(rng, bulk_days):
    means = forecast_with_bulk_orders(rng, level=6, bulk_days=bulk_days, bulk_units=250, horizon=7)
    assert means.max() < 11


def test_forecast_repeats_weekly_bulk_order_on_its_weekday(rng):
    means = forecast_with_bulk_orders(
        rng, level=20, bulk_days=[-2, -9, -16], bulk_units=500, horizon=6
    )
    assert means[:5].mean() == approx(20, rel=0.3)
    assert means[5] == approx(500, rel=0.25)


@pytest.mark.parametrize(("units", "other_levels"), [(10, []), (3, []), (200, []), (10, [9, 30])])
def test_forecast_of_constant_sales_is_exact(rng, units, other_levels):
    other_sales = [make_sales(rng.poisson(level, 84), str(level)) for level in other_levels]
    sales = pl.concat([make_sales([units] * 84), *other_sales])
    forecast = forecast_with_small_sample(sales, 14).filter(item="soup")
    assert forecast["mean"].to_numpy() == approx(units, rel=0.03 if other_levels else 0.002)
    assert set(forecast["q20"]) | set(forecast["q80"]) == {units}


def test_forecast_does_not_infer_weekly_closure_from_year_end(rng):
    dates = pl.date_range(date(2023, 11, 1), date(2024, 1, 2), eager=True)
    is_closed = dates.is_in([date(2023, 12, 25), date(2023, 12, 26), date(2024, 1, 1)]).to_numpy()
    daily_means = np.where(is_closed, 0, 20)
    sales = pl.concat(
        pl.DataFrame({"date": dates, "item": str(index), "units": rng.poisson(daily_means)})
        for index in range(12)
    )
    means = forecast_with_small_sample(sales, 7).group_by("date").agg(pl.mean("mean"))["mean"]
    assert means.to_numpy() == approx(20, rel=0.15)


def test_bundled_prior_is_smaller_than_two_megabytes():
    assert PRIOR_WEIGHTS_PATH.stat().st_size < 2e6


def test_bundled_prior_has_current_feature_names():
    assert list(prior_training.get_prior_feature_causes()) == load_bundled_prior().feature_names


def test_prior_training_is_reproducible(tmp_path, monkeypatch):
    monkeypatch.setattr(prior_training, "PANEL_SPECIFICATIONS", [("day", 30, 31, 7, 1.0)])
    monkeypatch.setattr(prior_training, "SERIES_PER_PANEL", 10)
    first_path, second_path = tmp_path / "first.npz", tmp_path / "second.npz"
    for path in (first_path, second_path):
        prior_training.main(["--panels", "1", "--passes", "3", "--out", str(path)])
    with np.load(first_path) as first, np.load(second_path) as second:
        assert first["arr_2"].any()
        assert np.array_equal(first["arr_2"], second["arr_2"])
