"""The series and the availability that the menu, the calendar and the future rows declare."""

import polars as pl
import pytest
from support.factories import get_date
from support.file_formats import build_panel_and_log
from support.panel_data import HISTORY_DAYS, LOCATIONS, SALES, SERIES_PAIRS, get_future_values
from support.planning_harness import make_table


@pytest.fixture(scope="module")
def menu_panel_and_log():
    """Return the panel and log for a menu in which tart replaces pie at store b."""
    menu = make_table(
        "item from to store like scale",
        ("pie", None, get_date(1), None, None, None),
        ("tart", get_date(2), None, "b", "Pie", 2.0),
    )
    return build_panel_and_log(SALES, menu=menu)


@pytest.fixture(scope="module")
def calendar_panel_and_log():
    """Return the panel and log for overlapping closures by chain, market, store and weekday."""
    calendar = make_table(
        "date store market closed",
        (get_date(1), "a", None, "no"),
        (get_date(1), None, None, "yes"),
        (get_date(2), None, "WEST", "x"),
        (get_date(3), "a", None, "no"),
        (get_date(3), "c", None, "yes"),
    )
    locations = LOCATIONS.with_columns(closed_days=pl.Series(["mon,thu", None]))
    return build_panel_and_log(SALES, calendar=calendar, locations=locations)


def test_menu_adds_cold_start_series_with_analog(menu_panel_and_log):
    panel, _ = menu_panel_and_log
    assert panel.series.select("store", "item").rows() == [*SERIES_PAIRS, ("b", "tart")]
    assert (panel.is_cold_start[4], panel.analog_series[4], panel.analog_scale[4]) == (True, 2, 2)


def test_menu_date_ranges_set_availability(menu_panel_and_log):
    panel, _ = menu_panel_and_log
    pie, soup, tart = [False, False, True, True], [False] * 4, [True, True, False, False]
    future_rows = panel.is_unavailable[HISTORY_DAYS : HISTORY_DAYS + 4]
    assert future_rows.T.tolist() == [pie, soup, pie, soup, tart]
    assert not panel.is_unavailable[:HISTORY_DAYS, :4].any()


def test_menu_omitting_selling_item_is_logged(menu_panel_and_log):
    _, log_text = menu_panel_and_log
    assert "not in the menu, so taken to stay on sale: soup" in log_text


def test_calendar_precedence_is_store_then_chain_then_closed_days(calendar_panel_and_log):
    panel, _ = calendar_panel_and_log
    store_a, store_b = [True, False, False, False], [False, True, True, False]
    assert get_future_values(panel.is_unavailable) == [store_a, store_a, store_b, store_b]


def test_calendar_with_unknown_store_is_logged(calendar_panel_and_log):
    _, log_text = calendar_panel_and_log
    assert "stores that have no sales: c" in log_text


def test_future_rows_add_new_series():
    future = make_table("date item", (get_date(0), "tart"), (get_date(0), "pie"))
    panel, _ = build_panel_and_log(SALES, future=future)
    expected = sorted([*SERIES_PAIRS, ("a", "tart"), ("b", "tart")])
    assert panel.series.select("store", "item").rows() == expected
