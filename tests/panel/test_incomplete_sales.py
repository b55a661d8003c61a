"""Detection of sales exports that are late, truncated or lack a store."""

import numpy as np
import polars as pl
import pytest
from support.factories import TODAY, get_date, make_poisson_sales, make_products, make_sales
from support.file_formats import build_panel_and_log

import shelfcast
from shelfcast import InputError

DATE = pl.col("date")
IS_SOUTH = pl.col("store") == "south"
IS_LAST_DAY = pl.col("date") == get_date(-1)
IS_SUNDAY = DATE.dt.weekday() == 7
CONSTANT_SALES = pl.concat(make_sales([40] * 112, store=store) for store in ("north", "south"))


@pytest.fixture
def sales(rng):
    """Return 112 days of Poisson sales of three items at the stores north and south."""
    return pl.concat(
        make_poisson_sales(rng, [20, 40, 60], 112, store) for store in ("north", "south")
    )


@pytest.fixture
def weekly_sales(rng):
    """Return 30 weekly rows of Poisson sales with mean 700."""
    return make_sales(rng.poisson(700, 7 * 30), end_offset=6)[::7]


@pytest.fixture(scope="module")
def baseline_orders():
    """Return the units of the firm orders for `CONSTANT_SALES`."""
    return compute_firm_orders(CONSTANT_SALES)


def get_unknown_periods(panel):
    """Return, by store, the offsets from today of the periods with unknown sales."""
    offsets_by_store = {}
    for period, series_index in np.argwhere(np.isnan(panel.units)):
        store = panel.series["store"][int(series_index)]
        offsets_by_store.setdefault(store, set()).add(period - panel.today_index)
    return offsets_by_store


def detect_unknown_periods(sales, **options):
    """Return the periods that are unknown in the panel built from `sales` with `options`."""
    panel, _ = build_panel_and_log(sales, **options)
    return get_unknown_periods(panel)


def scale_units(sales, predicate, factor):
    """Return `sales` with the units multiplied by `factor` where `predicate` holds."""
    return sales.with_columns(
        units=pl.when(predicate).then(pl.col("units") * factor).otherwise("units")
    )


def drop_recent_south_rows(sales, day_count):
    """Return `sales` without the last `day_count` days of the store south."""
    return sales.filter(~(IS_SOUTH & (get_date(-day_count) <= DATE)))


def compute_firm_orders(sales):
    """Return the units of each firm order that is planned from `sales`."""
    orders = shelfcast.order(sales, make_products(), today=TODAY, threads=1, quiet=True)
    return orders.filter("firm")["units"].to_list()


@pytest.mark.parametrize("seed", range(10))
def test_complete_export_has_no_unknown_periods(seed):
    rng = np.random.default_rng(seed)
    sales = pl.concat(
        make_poisson_sales(rng, [level, level], 100, str(level)) for level in (0.3, 1, 4, 50)
    )
    assert detect_unknown_periods(sales) == {}


def test_truncation_is_detected_for_chain(sales):
    panel, log_text = build_panel_and_log(scale_units(sales, IS_LAST_DAY, 0.5))
    assert get_unknown_periods(panel) == {"north": {-1}, "south": {-1}}
    assert f"{get_date(-1)} look cut off" in log_text


def test_truncation_is_detected_for_one_store(sales):
    assert detect_unknown_periods(scale_units(sales, IS_LAST_DAY & IS_SOUTH, 0.3))["south"] == {-1}


def test_truncation_is_not_detected_in_complete_week(weekly_sales):
    assert detect_unknown_periods(weekly_sales) == {}


def test_truncation_is_detected_in_partial_week(weekly_sales):
    truncated_sales = scale_units(weekly_sales, weekly_sales["date"].max() == DATE, 0.3)
    assert detect_unknown_periods(truncated_sales) == {"high street": {-1}}


def test_truncation_ignores_weekly_low(sales):
    assert detect_unknown_periods(scale_units(sales, IS_SUNDAY, 0.3)) == {}


def test_truncation_ignores_sustained_decline(sales):
    assert detect_unknown_periods(scale_units(sales, get_date(-5) <= DATE, 0.3)) == {}


def test_truncation_ignores_stockout(sales):
    censored_sales = scale_units(sales, IS_LAST_DAY, 0.3).with_columns(stockout=IS_LAST_DAY)
    assert detect_unknown_periods(censored_sales) == {}


def test_truncation_ignores_items_that_left_menu(sales):
    menu = pl.DataFrame({"item": ["b", "c"], "from": None, "to": get_date(-2)})
    remaining_sales = sales.filter(~IS_LAST_DAY | (pl.col("item") == "a"))
    assert detect_unknown_periods(remaining_sales, menu=menu) == {}


@pytest.mark.parametrize("has_zero_rows", [False, True])
@pytest.mark.parametrize("day_count", [1, 3, 14])
def test_missing_store_is_detected(sales, day_count, has_zero_rows):
    is_missing = IS_SOUTH & (get_date(-day_count) <= DATE)
    export = scale_units(sales, is_missing, 0) if has_zero_rows else sales.filter(~is_missing)
    panel, log_text = build_panel_and_log(export)
    assert get_unknown_periods(panel) == {"south": set(range(-day_count, 0))}
    assert f"no sales in south from {get_date(-day_count)} on" in log_text


def test_missing_store_detection_ignores_weekly_closing_day(sales):
    assert detect_unknown_periods(sales.filter(~(IS_SOUTH & IS_SUNDAY))) == {}


def test_missing_store_detection_ignores_permanent_closure(sales):
    assert detect_unknown_periods(drop_recent_south_rows(sales, 30)) == {}


def test_missing_store_detection_ignores_calendar_closure(sales):
    calendar = pl.DataFrame(
        {"date": [get_date(-2), get_date(-1)], "store": "south", "closed": True}
    )
    assert detect_unknown_periods(drop_recent_south_rows(sales, 2), calendar=calendar) == {}


def test_missing_store_detection_ignores_intermittent_sales(sales, rng):
    slow_sales = make_sales([*rng.poisson(1.5, 110), 0, 0], store="kiosk")
    lumpy_sales = make_sales([*(40 * rng.integers(0, 2, 109)), 40, 0, 0], store="caterer")
    assert detect_unknown_periods(pl.concat([sales, slow_sales, lumpy_sales])) == {}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"by": "total"}, {"": {-2, -1}}),
        ({"by": "store"}, {"south": {-2, -1}}),
        ({"frequency": "week"}, {"south": {-1}}),
    ],
)
def test_missing_store_is_detected_before_aggregation(sales, options, expected):
    assert detect_unknown_periods(drop_recent_south_rows(sales, 2), **options) == expected


def test_export_delayed_by_one_week_is_accepted(sales):
    panel, log_text = build_panel_and_log(sales, today=get_date(7))
    assert get_unknown_periods(panel)["north"] == set(range(-7, 0))
    assert "7 days short of today" in log_text


@pytest.mark.parametrize("frequency", ["day", "month"])
def test_export_delayed_by_over_one_week_is_rejected(sales, frequency):
    with pytest.raises(InputError, match="8 days short of today") as raised:
        build_panel_and_log(sales, today=get_date(8), frequency=frequency)
    assert (raised.value.code, raised.value.option) == ("date_out_of_range", "today")


def test_orders_from_complete_export_match_demand(baseline_orders):
    assert baseline_orders == pytest.approx([40, 40], abs=6)


@pytest.mark.parametrize(
    "export",
    [
        pytest.param(scale_units(CONSTANT_SALES, IS_LAST_DAY, 0.25), id="truncated"),
        pytest.param(drop_recent_south_rows(CONSTANT_SALES, 3), id="missing_store"),
        pytest.param(CONSTANT_SALES.filter(get_date(-4) > DATE), id="delayed"),
    ],
)
def test_orders_from_incomplete_export_match_baseline(baseline_orders, export):
    assert compute_firm_orders(export) == pytest.approx(baseline_orders, abs=4)
