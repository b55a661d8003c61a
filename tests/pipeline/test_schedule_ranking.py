"""The table and the report of `schedule`, on demand whose costs can be computed by hand."""

import polars as pl
import pytest
from pytest import approx
from support.factories import make_poisson_sales, make_products, make_sales

import shelfcast
from shelfcast.inventory.simulation import schedule_search


def run_schedule(sales, products, **options):
    """Use the seasonal naive model, which forecasts constant sales exactly."""
    return shelfcast.schedule(sales, products, model="seasonal-naive", quiet=True, **options)


@pytest.mark.parametrize("batch_size", [1, 10**6])
def test_schedule_keeps_stores_separate_within_a_batch(monkeypatch, batch_size):
    monkeypatch.setattr(schedule_search, "SIMULATION_BATCH_SERIES", batch_size)
    daily_units = {("x", "a"): 10, ("y", "a"): 30, ("z", "a"): 5, ("z", "b"): 15}
    sales = pl.concat(
        make_sales([units] * 84, item, store) for (store, item), units in daily_units.items()
    )
    locations = pl.DataFrame(
        {"store": list("xyz"), "lead_time": [1, 9, 2], "allowed_days": [None, "mon-fri", None]}
    )
    products = make_products("a", "b", shelf_life=1)

    ranking = run_schedule(sales, products, locations=locations, delivery_cost=1)

    assert len(ranking) == 127 + 32 + 127
    # Each day without a delivery loses a margin of 6 on all of the store's demand.
    store_demand = ranking["store"].replace_strict({"x": 10, "y": 30, "z": 20})
    stockout_days = ranking["lost_margin"] / (6 * store_demand)
    assert stockout_days.to_numpy() == approx(7 - ranking["deliveries"].to_numpy(), abs=0.1)


def test_schedule_computes_costs_of_best_schedule_for_constant_demand():
    ranking = run_schedule(make_sales([100] * 84), make_products(), delivery_cost=700)
    best = ranking.row(0, named=True)
    # Two deliveries leave one stockout day, which loses a margin of 600. One leaves three more.
    assert (best["deliveries"], best["total_cost"]) == (2, approx(2000, abs=30))
    assert (best["best_from"], best["best_until"]) == approx((600, 1800), abs=30)
    assert best["saving"] == approx(7 * 700 - 2000, abs=30)


def test_schedule_limits_candidates_to_days_allowed_in_all_stores_of_route(rng):
    sales = pl.concat(make_poisson_sales(rng, [6], store=store) for store in "xyz")
    locations = pl.DataFrame(
        {
            "store": list("xyz"),
            "route": ["r", "r", None],
            "closed_days": ["sun", None, None],
            "allowed_days": [None, "tue-sun", "mon,thu"],
            "deliveries": ["tue", "tue", "mon"],
        }
    )

    ranking = run_schedule(sales, make_products("a"), locations=locations, delivery_cost=5)

    schedules = {store: ranking.filter(store=store)["days"].to_list() for store in "xyz"}
    assert schedules["x"] == schedules["y"]
    assert len(schedules["x"]) == 31
    assert not any("mon" in days or "sun" in days for days in schedules["x"])
    assert schedules["z"][0] == "mon,thu"
    assert sorted(schedules["z"]) == ["mon", "mon,thu", "thu"]
    assert ranking.filter("current")["days"].to_list() == ["tue", "tue", "mon"]


def test_schedule_gives_same_advice_to_all_stores_of_a_route():
    sales = pl.concat(make_sales([10] * 28, store=store) for store in "wxyz")
    locations = pl.DataFrame(
        {
            "store": list("wxyz"),
            "route": list("aabb"),
            "deliveries": ["mon,thu", "mon", "mon", "thu"],
            "allowed_days": ["mon,thu", "mon,thu", "mon", "thu"],
        }
    )
    ranking = run_schedule(sales, make_products(), locations=locations, delivery_cost=5)
    assert ranking.drop_nulls("advice").select("days", "advice").rows() == [
        ("mon,thu", "shared"),
        ("mon,thu", "shared"),
        ("mon", "none allowed"),
        ("thu", "none allowed"),
    ]


def test_schedule_excludes_wait_for_first_delivery():
    sales, products = make_sales([10] * 140), make_products(shelf_life=1)
    ranking = run_schedule(sales, products, lead_time=30, delivery_cost=1)
    assert ranking.select("deliveries", "fill_rate").row(0) == approx((7, 1), abs=0.02)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({}, "delivery[-_]cost"), ({"frequency": "week"}, "daily sales")],
)
def test_schedule_rejects_input_that_cannot_be_ranked(options, expected_message):
    with pytest.raises(shelfcast.InputError, match=expected_message):
        shelfcast.schedule(make_sales([10] * 84), make_products(), quiet=True, **options)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("schedule")


@pytest.fixture(scope="module")
def recommendations(output_directory):
    """One store on disallowed days, a route with a big and a small store, and nine others."""
    daily_units = {"barred": 10, "big": 40, "small": 1} | {f"s{index}": 10 for index in range(9)}
    sales = pl.concat(make_sales([units] * 28, store=store) for store, units in daily_units.items())
    locations = pl.DataFrame(
        {
            "store": list(daily_units),
            "route": [None, "north", "north"] + [None] * 9,
            "deliveries": ["mon,thu", "mon", "mon"] + ["mon,thu"] * 9,
            "allowed_days": ["tue"] + ["mon,thu"] * 11,
        }
    )
    ranking = run_schedule(
        sales, make_products(), locations=locations, delivery_cost=50, out=output_directory
    )
    return ranking.drop_nulls("advice")


def test_schedule_advice_distinguishes_forced_changes_from_savings(recommendations):
    assert recommendations["advice"].to_list() == ["barred", "pays", "pays"] + ["keep"] * 9
    # A second delivery costs 50, and adds three days of sales at a margin of 6.
    savings = recommendations["saving"].to_list()[:3]
    assert savings == approx([50 - 180, 720 - 50, 18 - 50], abs=12)


def test_schedule_report_separates_forced_changes_and_routes(
    recommendations, output_directory, open_report
):
    forced_saving, big_saving, small_saving, *_ = recommendations["saving"]
    with open_report(output_directory / "report.html", width=375) as page:
        findings = page.inner_text(".findings")
        assert "forced in 1 of 12 stores" in findings
        assert f"cost about {-forced_saving:.0f} a week more" in findings
        assert "pays in" not in findings
        assert f"a loss of {-small_saving:.0f} in small" in findings
        assert page.inner_text("#routes tbody td >> nth=-1") == f"{big_saving + small_saving:.0f}"


@pytest.mark.usefixtures("recommendations")
def test_schedule_report_shows_selected_store(output_directory, open_report):
    with open_report(output_directory / "report.html", width=375) as page:
        page.click("#stores td >> text='big'")
        assert page.inner_text("#store-title").endswith(": big, on route north")
        assert 0 <= page.locator("#store-title").bounding_box()["y"] < 850
        assert page.locator("#costs .bars .point").count() == 3 * 2


@pytest.mark.usefixtures("recommendations")
def test_schedule_report_prints_all_stores_with_headings(output_directory, open_report):
    with open_report(output_directory / "report.html", width=375) as page:
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#stores tbody tr").count() == 12
        page.emulate_media(media="print")
        # The heading must be generated content, because a button prints on the first page only.
        heading = "getComputedStyle(document.querySelector('#stores th'), '::before').content"
        assert page.evaluate(heading) == '"Store"'
