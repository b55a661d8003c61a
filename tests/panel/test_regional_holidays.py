"""The movable holidays and the weekends of different regions."""

from datetime import date

from shelfcast.panel.holiday_calendar import get_movable_holidays, get_weekend_days


def get_start_dates_by_name(region):
    """Return the start dates from 2022 to 2029 of each movable holiday of `region`."""
    holidays = get_movable_holidays(region, range(2022, 2030))
    return {holiday.name: holiday.start_dates for holiday in holidays}


def test_easter_follows_regional_calendar():
    assert date(2024, 5, 5) in get_start_dates_by_name("GR")["Easter"]
    assert date(2024, 3, 31) in get_start_dates_by_name("DE")["Easter"]


def test_easter_is_listed_only_where_celebrated():
    assert "Easter" in get_start_dates_by_name("US")
    assert "Easter" not in get_start_dates_by_name("IL")


def test_movable_holiday_includes_estimated_dates():
    assert len(get_start_dates_by_name("PH")["Eid al-Fitr"]) == 8


def test_multi_day_holiday_is_listed_by_its_first_day():
    assert date(2024, 2, 10) in get_start_dates_by_name("CN")["Chinese New Year"]


def test_weekend_days_follow_region():
    assert get_weekend_days("SA", 2025) == (4, 5)
