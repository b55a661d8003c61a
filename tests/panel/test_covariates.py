"""Known future covariates and static covariates, from joined tables and from the sales."""

import numpy as np
import polars as pl
import pytest
from support.factories import TODAY, get_date, make_products, make_sales
from support.file_formats import build_panel_and_log
from support.panel_data import HISTORY_DAYS, LOCATIONS, SALES, get_future_values
from support.planning_harness import make_table

from shelfcast import InputError

PAST_EVENTS = pl.DataFrame({"date": [get_date(-9), get_date(-2)], "fair": 1})


@pytest.fixture(scope="module")
def joined_panel():
    """Return the panel with joined offers, weather, store sizes and events."""
    offers = make_table(
        "market item from to off kind",
        ("east", "pie", get_date(-3), get_date(1), 10, "ad"),
        ("east", "pie", get_date(1), get_date(2), 30, "deal"),
    )
    weather_dates = [get_date(offset) for offset in range(-HISTORY_DAYS, 4) if offset != -9]
    weather = pl.DataFrame({"date": weather_dates, "heat": 20.0})
    sizes = make_table("store size", ("a", 1), ("a", 3), ("b", 9))
    events = pl.DataFrame({"date": [get_date(2)]})
    panel, _ = build_panel_and_log(
        SALES, join=[offers, weather, sizes, events], locations=LOCATIONS
    )
    return panel


@pytest.fixture(scope="module")
def extra_columns_panel_and_log():
    """Return the panel and log for sales with extra columns, and future promotions."""
    sales = SALES.with_columns(
        aisle=pl.col("item") + "s",
        visitors=pl.col("date").dt.day(),
        promo=(pl.col("date") == get_date(-2)) & (pl.col("item") == "pie"),
    )
    future = make_table("date item PROMO", (get_date(1), "pie", "yes"), (get_date(3), "soup", None))
    return build_panel_and_log(sales, future=future)


def test_join_does_not_duplicate_sales(joined_panel):
    assert joined_panel.units.tolist() == [[1, 2, 3, 4]] * HISTORY_DAYS


def test_join_averages_overlapping_numeric_values(joined_panel):
    expected = [[10, 20, 30, 0]] + [[0] * 4] * 3
    assert get_future_values(joined_panel.known_covariates["off"]) == expected


def test_join_encodes_categories_as_indicators(joined_panel):
    assert get_future_values(joined_panel.known_covariates["kind: ad"])[0] == [1, 1, 0, 0]
    assert get_future_values(joined_panel.known_covariates["kind: deal"])[0] == [0, 1, 1, 0]


def test_join_fills_missing_dates_of_continuous_covariate(joined_panel):
    assert (joined_panel.known_covariates["heat"] == 20).all()


def test_join_with_only_dates_becomes_event_indicator(joined_panel):
    assert get_future_values(joined_panel.known_covariates["event 4"])[3] == [0, 0, 1, 0]


def test_join_without_dates_becomes_averaged_static_covariate(joined_panel):
    assert joined_panel.static_covariates["size"].to_list() == [2, 2, 9, 9]


def test_join_ending_before_today_is_not_known_by_default():
    panel, _ = build_panel_and_log(SALES, join=PAST_EVENTS)
    assert not panel.known_covariates


def test_join_ending_before_today_is_known_if_declared():
    panel, _ = build_panel_and_log(SALES, join=PAST_EVENTS, known="Fair")
    assert panel.known_covariates["fair"].sum() == 2


def test_known_option_rejects_unknown_column():
    with pytest.raises(InputError, match=r"known.*promo"):
        build_panel_and_log(SALES, known="promo")


def test_price_defaults_to_product_price_outside_offer():
    offer = make_table("item from to price", ("pie", get_date(1), get_date(2), 7.0))
    panel, _ = build_panel_and_log(SALES, join=offer, products=make_products("pie", "soup"))
    assert get_future_values(panel.known_covariates["price"]) == [[10, 7, 7, 10], [10] * 4] * 2


def test_sales_column_constant_per_series_is_static_covariate(extra_columns_panel_and_log):
    panel, _ = extra_columns_panel_and_log
    assert panel.static_covariates["aisle"].to_list() == ["pies", "soups"] * 2


def test_sales_column_in_future_rows_is_known_covariate(extra_columns_panel_and_log):
    panel, _ = extra_columns_panel_and_log
    assert list(panel.known_covariates) == ["promo"]
    assert get_future_values(panel.known_covariates["promo"]) == [[0, 1, 0, 0], [0] * 4] * 2


def test_future_rows_set_period_count(extra_columns_panel_and_log):
    panel, _ = extra_columns_panel_and_log
    assert panel.period_count == HISTORY_DAYS + 4 + 1


def test_sales_column_without_future_values_is_logged_as_unused(extra_columns_panel_and_log):
    _, log_text = extra_columns_panel_and_log
    assert "(see --known): visitors" in log_text


@pytest.mark.parametrize(
    ("cell_text", "covariate_name", "expected_value"),
    [("x", "promo", 1), ("20%", "promo", 0.2), ("deal", "promo: deal", 1)],
)
def test_sparse_promotion_column_is_zero_where_null(cell_text, covariate_name, expected_value):
    promo = pl.when(pl.col("date") == get_date(-9)).then(pl.lit(cell_text))
    panel, _ = build_panel_and_log(SALES.with_columns(promo=promo), known="promo")
    values = panel.known_covariates[covariate_name][:, 0].tolist()
    assert values == pytest.approx([0] * 19 + [expected_value] + [0] * 23)


def test_sales_rows_without_units_supply_future_covariates():
    prices = np.arange(30.0)
    sales = make_sales([5] * 28 + [np.nan] * 2, end_offset=2, **{"Unit Price": prices})
    panel, _ = build_panel_and_log(sales, known="unit price")
    assert panel.periods.to_date(panel.today_index) == TODAY
    assert panel.known_covariates["price"][:32, 0].tolist() == [*prices, 29, 29]
