"""The data problems that explore reports."""

import numpy as np
import polars as pl
import pytest
from support.explore_sales import make_clean_sales, make_faulty_sales, match_rows, replace_units
from support.factories import get_date, make_poisson_sales, make_products, make_sales

import shelfcast


def find_problems(sales, **options):
    return shelfcast.explore(sales, quiet=True, **options).tables["problems"]


def test_explore_reports_no_problem_in_clean_sales():
    assert find_problems(make_clean_sales()).is_empty()


def test_explore_reports_exactly_the_injected_problems():
    products = make_products("a", "b", "c", cost=[4.0, None, 12.0])
    problems = find_problems(make_faulty_sales(), products=products)
    assert set(problems.select("problem", "store", "item", "from", "to").rows()) == {
        ("gap", "s1", None, get_date(-20), get_date(-17)),
        ("closure", "s2", None, get_date(-50), get_date(-48)),
        ("closure", None, None, get_date(-90), get_date(-90)),
        ("duplicate", "s6", "b", get_date(-40), get_date(-40)),
        ("return", "s6", "a", get_date(-9), get_date(-9)),
        ("outlier", "s4", "b", get_date(-30), get_date(-30)),
        ("pause", "s5", "c", get_date(-80), get_date(-61)),
        ("lacking", "s3", "d", None, None),
        ("cost", None, "b", None, None),
        ("cost", None, "c", None, None),
        ("no product row", None, "d", None, None),
    }


def assert_problem_is_reported(sales, problem, store):
    result = shelfcast.explore(sales, quiet=True)
    assert store in result.tables["problems"].filter(problem=problem)["store"]
    assert result.findings[0].startswith("To look at")
    assert result.tables["totals"]["units"].is_finite().all()


@pytest.mark.parametrize(
    ("store", "item", "day_count", "problem"),
    [
        ("s2", None, 3, "missing end"),
        ("s2", None, 40, "gap"),
        ("s6", "c", 1, "stopped"),
        ("s1", "c", 30, "stopped"),
    ],
)
def test_explore_reports_missing_final_rows(store, item, day_count, problem):
    sales = make_clean_sales().filter(~match_rows(store, item, -day_count, -1))
    assert_problem_is_reported(sales, problem, store)


@pytest.mark.parametrize(
    ("store", "item", "day_offsets", "units", "problem"),
    [
        pytest.param("s6", None, (-1, -1), 9, "cut off", id="partial last day"),
        pytest.param("s1", "a", (-139, -139), 99_999, "outlier", id="early outlier"),
        pytest.param("s1", "a", (-124, -123), 99_999, "outlier", id="consecutive outliers"),
        pytest.param("s3", "b", (-9, -8), None, "empty", id="empty quantities"),
    ],
)
def test_explore_reports_corrupted_quantities(store, item, day_offsets, units, problem):
    sales = replace_units(make_clean_sales(), match_rows(store, item, *day_offsets), units)
    assert_problem_is_reported(sales, problem, store)


def test_explore_reports_rows_exported_three_times():
    sales = make_clean_sales()
    early_rows = sales.filter(pl.col("date") < get_date(-80))
    assert_problem_is_reported(pl.concat([sales, early_rows, early_rows]), "duplicate", "s1")


def test_explore_reports_early_outlier_in_weekly_sales(rng):
    dates = pl.date_range(get_date(-210), get_date(-7), "1w", eager=True)
    sales = make_sales(np.r_[50, 55, 99_999, rng.poisson(50, 27)]).with_columns(date=dates)
    assert find_problems(sales).select("problem", "units").rows() == [("outlier", 99_999)]


def test_explore_reports_voided_lines(rng):
    sales = make_poisson_sales(rng, (20,), 30).with_columns(status=pl.lit("Completed"))
    voided_lines = sales[3:5].with_columns(status=pl.lit("Voided"), units=2.0)
    problems = find_problems(pl.concat([sales, voided_lines]))
    assert problems.select("problem", "count", "units").rows() == [("left out", 2, 4)]


def test_explore_counts_warning_as_problem(rng):
    result = shelfcast.explore(make_poisson_sales(rng, (20,)), exclude="stew", quiet=True)
    assert result.findings[0] == "To look at: 1 warning."


@pytest.fixture(scope="module")
def unaggregated_tables():
    return shelfcast.explore(make_faulty_sales(), quiet=True).tables


def test_explore_by_market_reports_problems_of_original_rows(unaggregated_tables):
    tables = shelfcast.explore(make_faulty_sales(), by="market", quiet=True).tables
    assert tables["problems"].equals(unaggregated_tables["problems"])
    assert tables["by_market"]["count"].max() <= 140
    assert tables["by_market"]["sum"].equals(unaggregated_tables["by_market"]["sum"])


def test_explore_by_week_reports_problems_of_original_rows(unaggregated_tables):
    tables = shelfcast.explore(make_faulty_sales(), frequency="week", quiet=True).tables
    assert tables["problems"].equals(unaggregated_tables["problems"])
    assert len(tables["totals"]) == 20


def test_explore_reports_weekly_closure_once(rng):
    sales = make_poisson_sales(rng, (20, 30)).filter(pl.col("date").dt.weekday() < 7)
    tables = shelfcast.explore(sales, quiet=True).tables
    assert tables["problems"].select("problem", "detail").rows() == [("closure", "on Sundays")]
    assert len(tables["on_sale"]) == 2


@pytest.fixture
def low_volume_sales(rng):
    """Sales with many zeros, and without rows for two days."""
    return make_poisson_sales(rng, (0.8,)).filter(~match_rows("high street", None, -20, -19))


def test_missing_days_are_gap_if_file_records_zeros(low_volume_sales):
    gaps = find_problems(low_volume_sales).filter(problem="gap")
    assert gaps.select("from", "to").rows() == [(get_date(-20), get_date(-19))]


def test_missing_days_are_no_gap_if_file_omits_zeros(low_volume_sales):
    sales = low_volume_sales.filter((pl.col("units") > 0) | pl.col("units").is_first_distinct())
    assert "gap" not in find_problems(sales)["problem"]


def test_later_today_adds_only_warnings(low_volume_sales):
    problems = find_problems(low_volume_sales, today=get_date(2))
    assert problems.filter(pl.col("problem") != "warning").equals(find_problems(low_volume_sales))


def test_transaction_lines_are_not_duplicates(rng):
    sales = make_poisson_sales(rng, (4, 6), 30)
    lines = sales[np.arange(len(sales)).repeat(sales["units"].cast(int))].drop("units")
    assert find_problems(lines).filter(problem="duplicate").is_empty()


def test_doubled_table_is_reported_as_duplicates(rng):
    sales = make_poisson_sales(rng, (4, 6), 30)
    assert len(find_problems(pl.concat([sales, sales])).filter(problem="duplicate")) == len(sales)
