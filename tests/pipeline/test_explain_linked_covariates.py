"""explain on sales in which a categorical promotion always comes with a lower price."""

import re

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.analysis_sales import EXPLAIN_HISTORY_DAYS, EXPLAIN_HORIZON, split_sales_and_future
from support.factories import get_date, make_sales

import shelfcast

PROMOTION_DATE = get_date(5)
SCENARIOS = [
    "offer=bogo",
    "offer=BOGO and price=-20%",
    "offer=BOGO & price=+0%",
    "offer=none",
    "price=-20%",
]


@pytest.fixture(scope="module")
def inputs():
    """Every BOGO has a 20% lower price and a lift of 60%. A leaflet has no effect."""
    rng = np.random.default_rng(6)
    day_count = EXPLAIN_HISTORY_DAYS + EXPLAIN_HORIZON
    is_holiday = np.isin(np.arange(day_count), [20, 61, 90, 125, 164])
    tables = []
    for index in range(8):
        offer = rng.choice(["", "BOGO", "Leaflet"], day_count, p=[0.7, 0.2, 0.1])
        offer[EXPLAIN_HISTORY_DAYS:] = ["", "", "", "", "", "BOGO", ""]
        units = rng.poisson(60 * np.where(offer == "BOGO", 1.6, 1) * np.where(is_holiday, 0.4, 1))
        price = (4 + index) * np.where(offer == "BOGO", 0.8, 1)
        columns = {"offer": offer, "price": price, "holiday": is_holiday.astype(int)}
        tables.append(make_sales(units, f"kit{index}", end_offset=EXPLAIN_HORIZON, **columns))
    return split_sales_and_future(tables)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("explain")


@pytest.fixture(scope="module")
def explanation(inputs, output_directory):
    return shelfcast.explain(**inputs, what_if=SCENARIOS, out=output_directory)


@pytest.fixture(scope="module")
def lifts(explanation):
    """The relative lift of each of `SCENARIOS`, on the days without a planned promotion."""
    rows = explanation.what_if.filter(pl.col("date") != PROMOTION_DATE)
    return rows.group_by("change", maintain_order=True).agg(pl.sum("lift") / pl.sum("mean"))["lift"]


def test_promotion_scenario_applies_linked_price(explanation, lifts):
    assert lifts[0] == approx(0.6, abs=0.06)
    assert lifts[1] == approx(lifts[0], abs=0.005)
    assert "price 20% lower" in explanation.findings[-5]


def test_explicit_price_overrides_linked_price(lifts):
    assert lifts[2] < 0.5


def test_price_scenario_suggests_linked_promotion(explanation):
    assert 'ask for "price=-20% and offer=BOGO"' in explanation.findings[-1]


def test_removing_promotion_restores_baseline_demand(explanation):
    rows = explanation.what_if.filter(change="offer=none", date=PROMOTION_DATE)
    assert rows["changed_mean"].mean() == approx(60, rel=0.06)


def test_covariates_contribute_only_on_their_dates(explanation):
    rows = explanation.contributions.filter(pl.col("contribution") != 0)
    assert set(rows.filter(pl.col("cause").is_in(["offer", "price"]))["date"]) == {PROMOTION_DATE}
    assert not rows["cause"].str.contains("holiday").any()


def test_explain_report_describes_selected_promotion_day(
    explanation, output_directory, open_report
):
    with open_report(output_directory / "report.html", width=375) as page:
        page.select_option("#key-1", "kit1")
        page.select_option("#day", "5")
        text = page.inner_text("#forecast-description")
        assert "offer BOGO" in text
        assert "price 4.00 (usually 5.00)" in text
        matches = re.findall(r"(forecast is|base is|adds|takes off) (\d+(?:\.\d+)?)", text)
        total, *terms = (
            -float(number) if verb == "takes off" else float(number) for verb, number in matches
        )
        assert sum(terms) == approx(total)
        page.select_option("#day", "2")
        page.go_back()
        assert (page.input_value("#day"), page.inner_text("#forecast-description")) == ("5", text)


def test_what_if_rejects_unknown_category(inputs):
    with pytest.raises(shelfcast.InputError, match="knows offer as BOGO, Leaflet") as raised:
        shelfcast.explain(**inputs, what_if="offer=1")
    assert (raised.value.code, raised.value.option) == ("invalid_option", "what_if")
