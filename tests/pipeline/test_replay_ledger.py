"""The ledger of `replay`, and its comparison with the actual deliveries."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support.factories import get_date, make_poisson_sales, make_products, make_sales

import shelfcast

DELIVERY_DATE = pl.col("delivery_date")
FLOW_COLUMNS = ["delivered", "demand", "sold", "lost", "wasted", "on_hand"]


def run_replay(sales, products, start_day=-21, **options):
    return shelfcast.replay(sales, products, start=get_date(start_day), quiet=True, **options)


def sample_optional(*values):
    return st.sampled_from([None, *values])


PRODUCT_COLUMNS = st.fixed_dictionaries(
    {
        "shelf_life": sample_optional(1, 2, 5, 21),
        "life_after_cook": sample_optional(4),
        "case_size": sample_optional(0.5, 4),
        "min_order": sample_optional(6),
        "min_display": sample_optional(5),
        "shelf_capacity": sample_optional(12),
        "salvage": sample_optional(2),
        "holding_cost": sample_optional(0.3),
    }
)
REPLAY_OPTIONS = st.fixed_dictionaries(
    {
        "deliveries": sample_optional("mon,thu", "sat"),
        "lead_time": sample_optional(0, 3),
        "pick": sample_optional("freshest", 0.4),
        "frequency": sample_optional(None, "week"),
        "fill_rate": sample_optional(None, None, None, 0.9),
        "kitchens": sample_optional(
            {"kitchen": "k", "capacity": 17, "batch_size": 4},
            {"kitchen": "k", "cook_days": "wed,sun"},
        ),
        "overrides": sample_optional(
            {"item": "a", "from": get_date(-9), "to": get_date(-8), "units": 4}
        ),
        "calendar": sample_optional({"date": get_date(-11), "closed": True}),
    }
)


def assert_units_conserved(series_ledger):
    flows = series_ledger.select(FLOW_COLUMNS).to_numpy()
    delivered, demand, sold, lost, wasted, on_hand = flows.T
    available = np.r_[0, on_hand[:-1]] + delivered
    assert flows.min() >= 0
    assert sold + lost == approx(demand, abs=1e-3)
    assert sold == approx(np.minimum(available, demand), abs=1e-3)
    assert available == approx(sold + wasted + on_hand, abs=1e-3)


def assert_order_limits_met(delivered, product, default_case_size):
    cases = delivered / (product["case_size"] or default_case_size)
    assert cases == approx(cases.round(), abs=1e-3)
    assert delivered.max() <= (product["shelf_capacity"] or np.inf)
    assert ((delivered == 0) | (delivered >= (product["min_order"] or 0))).all()


@pytest.mark.usefixtures("short_calibration")
@settings(max_examples=10)
@given(PRODUCT_COLUMNS, REPLAY_OPTIONS, st.sampled_from([1, 0.37]))
def test_replay_ledger_is_feasible_under_all_options(product, options, unit_weight):
    sales = make_poisson_sales(np.random.default_rng(0), [1, 9], 84)
    sales = sales.with_columns(pl.col("units") * unit_weight)
    tables = {name: pl.DataFrame(row) for name, row in options.items() if isinstance(row, dict)}

    ledger = run_replay(
        sales, make_products(*"ab", **product), -35, model="seasonal-naive", **options | tables
    ).ledger

    for series_ledger in ledger.partition_by("item"):
        assert_units_conserved(series_ledger)
        if not product["shelf_life"] and not product["life_after_cook"]:
            assert not series_ledger["wasted"].to_numpy().any()
        if not options["overrides"]:
            delivered = series_ledger["delivered"].to_numpy()
            assert_order_limits_met(delivered, product, 1 if unit_weight == 1 else 0.1)
    if "capacity" in (options["kitchens"] or {}):
        assert ledger.group_by("date").agg(pl.sum("delivered"))["delivered"].max() <= 17.001


@pytest.mark.usefixtures("short_calibration")
@pytest.mark.parametrize("options", [{}, {"fill_rate": 0.9, "pick": 0.5}])
def test_replay_orders_use_no_later_sales(rng, options):
    sales = make_poisson_sales(rng, [2, 15, 60]).with_columns(delivered=pl.lit(16))
    is_late = pl.col("date") >= get_date(-10)
    raised_units = pl.when(is_late).then(pl.col("units") * 3 + 0.5).otherwise("units")
    original, raised = (
        run_replay(table, make_products(*"abc"), sample=3000, **options).ledger
        for table in (sales, sales.with_columns(units=raised_units))
    )
    is_ordered_earlier = pl.col("date") <= get_date(-9)
    expected = original.filter(is_ordered_earlier)["delivered"].to_list()
    assert raised.filter(is_ordered_earlier)["delivered"].to_list() == expected
    assert raised["delivered"].sum() > original["delivered"].sum()


def test_replay_first_order_equals_order_command(rng):
    sales, products = make_poisson_sales(rng, [2, 15, 60]), make_products(*"abc")
    ledger = run_replay(sales, products).ledger.filter(date=get_date(-20))
    no_stock = pl.DataFrame({"item": list("abc"), "units": 0, "arrives": get_date(-21)})
    orders = shelfcast.order(sales, products, today=get_date(-21), stock=no_stock, quiet=True)
    assert ledger["delivered"].to_list() == orders["units"].to_list()


def test_replay_computes_cost_of_actual_deliveries():
    result = run_replay(make_sales([10] * 84, delivered=13), make_products(shelf_life=1))
    optimized, baseline, actual = result.summary["policies"]
    assert (optimized["total_cost"], baseline["total_cost"]) == (0, 0)
    # The first of the 21 days is not scored.
    assert (actual["wasted"], actual["total_cost"]) == (3 * 20, 3 * 20 * 4)
    assert result.savings["saved_on_really_sent"].item() == 240


def replay_with_partial_records(is_recorded):
    """Replay two stores that sell 10 and receive 13 a day, with only some deliveries on record."""
    sales = pl.concat(make_sales([10] * 56, store=store) for store in "xy")
    deliveries = sales.select("store", "item", delivery_date="date", units=13).filter(is_recorded)
    return run_replay(sales, make_products(shelf_life=1), sent=deliveries, model="seasonal-naive")


@pytest.mark.parametrize(
    ("is_recorded", "covered_days"),
    [
        (pl.lit(True), {"x": 20, "y": 20}),
        (get_date(-7) <= DELIVERY_DATE, {"x": 7, "y": 7}),
        (get_date(-14) > DELIVERY_DATE, {"x": 6, "y": 6}),
        (pl.col("store") == "x", {"x": 20, "y": None}),
        (
            ~DELIVERY_DATE.is_between(get_date(-15), get_date(-6)) | (pl.col("store") == "x"),
            {"x": 20, "y": 10},
        ),
    ],
)
def test_replay_compares_only_days_with_delivery_records(is_recorded, covered_days):
    result = replay_with_partial_records(is_recorded)
    expected_waste = {
        store: None if day_count is None else 3 * day_count
        for store, day_count in covered_days.items()
    }
    waste_saved = dict(result.savings.select("store", "waste_saved_on_really_sent").rows())
    assert waste_saved == expected_waste
    total_waste = sum(units or 0 for units in expected_waste.values())
    assert result.summary["money_saved"]["really sent"] == 4 * total_waste
    assert result.summary["record"]["whole"] == (covered_days == {"x": 20, "y": 20})


def test_replay_omits_comparison_if_records_end_before_start():
    result = replay_with_partial_records(get_date(-40) > DELIVERY_DATE)
    assert list(result.summary["money_saved"]) == ["usual rule"]
    assert "no comparison" in result.warnings[-1]


def test_replay_excludes_only_days_that_an_unrecorded_delivery_served():
    """Deliveries are on Monday and Thursday, which no option says. The shelf life is 4 days."""
    sales = make_sales([10] * 84)
    deliveries = sales.select("item", delivery_date="date", units=50).filter(
        DELIVERY_DATE.dt.weekday().is_in([1, 4]), get_date(-11) != DELIVERY_DATE
    )
    products = make_products(shelf_life=4)
    ledger = run_replay(sales, products, sent=deliveries, model="seasonal-naive").ledger
    excluded_dates = ledger.filter("counted", ~pl.col("on_record"))["date"]
    assert excluded_dates.to_list() == [get_date(day) for day in range(-11, -7)]


def test_replay_estimates_demand_only_on_stockout_days(rng):
    demand, delivered = rng.poisson(20, 200), rng.integers(12, 30, 200)
    sales = make_sales(np.minimum(demand, delivered), delivered=delivered)

    ledger = run_replay(sales, make_products(shelf_life=1), -100).ledger

    demand, delivered = demand[100:], delivered[100:]
    is_stockout, estimated_demand = demand >= delivered, ledger["demand"].to_numpy()
    assert ledger["estimated"].to_list() == is_stockout.tolist()
    assert (estimated_demand == demand)[~is_stockout].all()
    assert (estimated_demand >= delivered)[is_stockout].all()
    assert estimated_demand.sum() == approx(demand.sum(), rel=0.04)


def test_replay_delivers_nothing_before_store_opening_or_item_launch():
    sales = pl.concat([make_sales([10] * 84), make_sales([10] * 7, store="new")])
    menu = pl.DataFrame(
        {"item": ["soup", "pie"], "first_day": [get_date(-90), get_date(5)], "last_day": None}
    )
    ledger = run_replay(sales, make_products("soup", "pie"), menu=menu).ledger
    is_before_opening = (pl.col("store") == "new") & (pl.col("date") <= get_date(-6))
    assert ledger.filter(is_before_opening | (pl.col("item") == "pie"))["delivered"].sum() == 0
    assert ledger.filter(store="new")["delivered"].sum() > 40


def test_replay_rejects_start_after_the_sales():
    with pytest.raises(shelfcast.InputError, match=r"--from|`start"):
        run_replay(make_sales([10] * 84), make_products(), start_day=3)
