"""Inference of the periods, resampling, and the validation of dates."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from support.factories import TODAY, get_date, make_sales
from support.file_formats import build_panel_and_log
from support.panel_data import SALES

from shelfcast import InputError

INCREASING_SALES = make_sales(np.arange(1, 101))  # They start on 22 February.


def test_resampled_weeks_end_on_day_before_today():
    panel, _ = build_panel_and_log(INCREASING_SALES, frequency="week")
    assert panel.periods.to_date(panel.today_index) == TODAY
    assert panel.units[:, 0].tolist() == np.arange(3, 101).reshape(14, 7).sum(1).tolist()


def test_resampled_months_are_complete():
    panel, _ = build_panel_and_log(INCREASING_SALES, frequency="month")
    assert panel.periods.to_date(0) == date(2025, 3, 1)
    expected = [sum(range(8, 39)), sum(range(39, 69)), sum(range(69, 100))]
    assert panel.units[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("dates", "expected_unit", "expected_today"),
    [
        ([date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 31)], "month", date(2024, 4, 30)),
        ([date(2023, 2, 1), date(2023, 3, 1)], "month", date(2023, 4, 1)),
        ([get_date(-28), get_date(-21), get_date(-7)], "week", TODAY),
        ([date(2025, 1, 1), *(get_date(-7 * week) for week in range(1, 25))], "week", TODAY),
        ([get_date(-9), get_date(-2), get_date(-1)], "day", TODAY),
    ],
)
def test_periods_are_inferred_from_dates(dates, expected_unit, expected_today):
    panel, _ = build_panel_and_log(pl.DataFrame({"date": dates, "units": 5}))
    assert panel.periods.unit == expected_unit
    assert panel.periods.to_date(panel.today_index) == expected_today


@pytest.mark.parametrize(
    ("sales", "options", "code", "message"),
    [
        (
            pl.concat([SALES, make_sales([1], end_offset=365)]),
            {},
            "date_out_of_range",
            "may be mistyped",
        ),
        (
            pl.concat([SALES, make_sales([1], end_offset=-40_000)]),
            {},
            "date_out_of_range",
            "may be mistyped",
        ),
        (make_sales([1] * 15_000), {}, "limit_exceeded", "limit of 40 years"),
        (make_sales([1] * 140)[::14], {}, "invalid_format", "every 14 days"),
        (make_sales([1] * 140)[::7], {"frequency": "day"}, "invalid_option", "cannot be summed"),
        (SALES, {"today": get_date(-99)}, "insufficient_data", "no sales before"),
        (
            SALES,
            {"future": pl.DataFrame({"date": [get_date(9000)]})},
            "date_out_of_range",
            "400 days later",
        ),
    ],
)
def test_timeline_rejects_invalid_dates(sales, options, code, message):
    with pytest.raises(InputError, match=message) as raised:
        build_panel_and_log(sales, **options)
    assert raised.value.code == code
    assert raised.value.source is not None


def test_horizon_above_limit_is_rejected():
    with pytest.raises(InputError, match="1 to 400"):
        build_panel_and_log(SALES, horizon=401)
