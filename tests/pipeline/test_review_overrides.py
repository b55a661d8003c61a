"""The gains and losses that `review` attributes to overrides."""

import pytest
from pytest import approx
from support.factories import get_date
from support.review_harness import COST, PIE, PLANNED_DAYS, PRICE, SOUP, make_constant_harness


@pytest.mark.parametrize(
    ("suggested_units", "units", "shelf_life", "expected_sales", "expected_waste"),
    [
        (20, 30, 1, 0, 10),  # All added units are wasted.
        (15, 30, 1, 5, 10),  # Some of them sell.
        (20, 70, 2, 0, 30),  # The 20 that sell on the next day only displace another delivery.
        (30, 22, 1, 0, -8),  # A reduction avoids waste.
    ],
)
def test_override_is_credited_with_its_batch(
    tmp_path, suggested_units, units, shelf_life, expected_sales, expected_waste
):
    harness = make_constant_harness(tmp_path, suggested_units, shelf_life).write_plans()
    harness.record_line("order", SOUP, 5, units)

    (row,) = harness.run_review().overrides.to_dicts()

    assert (row["suggested_units"], row["units"], row["author"]) == (suggested_units, units, "Ana")
    assert row["sales_gained"] == approx(expected_sales, abs=1.5)
    assert row["waste_added"] == approx(expected_waste, abs=1.5)
    assert row["gain"] == approx(expected_sales * (PRICE - COST) - expected_waste * COST, abs=8)
    assert row["final"]


def test_override_is_not_final_while_its_batch_is_in_stock(tmp_path):
    harness = make_constant_harness(tmp_path, shelf_life=3).write_plans()
    harness.record_line("order", SOUP, PLANNED_DAYS - 1, 90)
    assert harness.run_review().overrides.select("gain", "final").rows() == [(0, False)]


@pytest.fixture(scope="module")
def overrides(tmp_path_factory):
    harness = make_constant_harness(tmp_path_factory.mktemp("overrides"), 24, shelf_life=1)
    harness.write_plans(overridden_units={(PIE, 3): 8})
    harness.record_line("order", SOUP, 1, 50)
    harness.record_line("order", SOUP, 1, 24)  # Reverts the previous override.
    harness.record_line("order", SOUP, 6, 50)
    harness.record_line("delivery", SOUP, 6, 24)  # Ignores the previous override.
    return harness.run_review().overrides


def test_reverted_override_is_omitted(overrides):
    assert overrides["delivery_date"].to_list() == [get_date(6), get_date(3)]


def test_override_that_delivery_ignored_has_no_gain(overrides):
    assert overrides.select("delivery_date", "gain").row(0) == (get_date(6), 0)


def test_override_from_overrides_table_is_evaluated(overrides):
    row = overrides.row(1, named=True)
    assert (row["source"], row["units"]) == ("overrides", 8)
    assert row["gain"] == approx(4 * COST - 12 * (PRICE - COST), abs=12)
