"""The estimated effects of the days around a holiday whose date changes from year to year."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.model_inputs import build_feature_context

from shelfcast.features.event_effects import estimate_series_event_effects
from shelfcast.panel.holiday_calendar import get_movable_holidays


@pytest.mark.parametrize(
    ("region", "name", "factor_by_offset"),
    [
        ("GR", "Easter", {-6: 1.6, -2: 2.5, 1: 0.5}),
        ("TR", "Eid al-Fitr", dict.fromkeys(range(-29, 0), 1.7)),
        ("KR", "Chuseok", {-5: 1.5, -2: 2.5, 0: 0.4}),
        ("US", "Thanksgiving Day", {-2: 2, -1: 3}),
    ],
)
def test_event_effects_follow_movable_holiday(rng, region, name, factor_by_offset):
    holidays = get_movable_holidays(region, range(2021, 2026))
    (start_dates,) = (holiday.start_dates for holiday in holidays if holiday.name == name)
    factor_by_date = {
        start_date + timedelta(offset): factor
        for start_date in start_dates
        for offset, factor in factor_by_offset.items()
    }
    today, horizon = start_dates[-1] - timedelta(35), 42
    dates = pl.date_range(date(2021, 1, 1), today, closed="left", eager=True)
    units = rng.poisson([400 * factor_by_date.get(day, 1) for day in dates])
    sales = pl.DataFrame({"date": dates, "units": units})
    context = build_feature_context(sales, holidays=region, horizon=horizon)

    log_effects = estimate_series_event_effects(context)[len(dates) : len(dates) + horizon, 0]
    expected = [factor_by_date.get(today + timedelta(offset), 1) for offset in range(horizon)]
    assert np.exp(log_effects) == approx(expected, rel=0.12)
