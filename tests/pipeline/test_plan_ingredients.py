"""The ingredient purchases of `plan`, compared with manual calculations."""

import numpy as np
import polars as pl
import pytest
from support.factories import get_date, make_poisson_sales, make_products, make_sales

import shelfcast

RECIPES_CSV = """\
recipe,ingredient,quantity,unit,yield
a,Sauce,100,g,
b,sauce,0.2,kg,
sauce,tomato,900,g,75%
a,egg,2,,
b,basil,5,g,
b,fish,1,,
"""
INGREDIENTS_CSV = """\
ingredient,unit,pack_size,on_hand,lead_time,shelf_life,cost
sauce,kg,,3,,,
tomato,kg,5,2,,,1.5
egg,,30,,,,
basil,g,1000,,,2,
fish,,1,,3,,
"""


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kitchen")
    (directory / "recipes.csv").write_text(RECIPES_CSV)
    (directory / "ingredients.csv").write_text(INGREDIENTS_CSV)
    return shelfcast.plan(
        make_poisson_sales(np.random.default_rng(0), (10, 20, 5), 70),
        make_products("a", "b", "c", shelf_life=2),
        recipes=directory / "recipes.csv",
        ingredients=directory / "ingredients.csv",
        model="seasonal-naive",
        quiet=True,
    )


@pytest.fixture(scope="module")
def cooked_units(plan):
    return dict(plan.cook_list.group_by("recipe").agg(pl.sum("units")).rows())


def get_purchases(plan, ingredient):
    return plan.ingredients.filter(ingredient=ingredient).sort("cook_date")


def test_purchases_include_batch_surplus_of_every_kitchen():
    plan = shelfcast.plan(
        pl.concat(make_sales([10] * 56, store=store) for store in "xy"),
        make_products(shelf_life=1, shelf_capacity=10),
        locations=pl.DataFrame({"store": ["x", "y"], "kitchen": ["North", "South"]}),
        kitchens=pl.DataFrame({"kitchen": "North", "batch_size": 12}),
        recipes=pl.DataFrame({"recipe": "soup", "ingredient": "leek", "quantity": 2}),
        model="seasonal-naive",
        quiet=True,
    )
    total_units = plan.cook_list["units"] + plan.cook_list["spare"].fill_null(0)
    assert plan.cook_list["spare"].sum() > 0
    assert plan.ingredients["needed"].to_list() == (2 * total_units).to_list()


def test_nested_requirement_is_netted_and_rounded_to_packs(plan, cooked_units):
    tomato = get_purchases(plan, "tomato")
    expected_kilograms = (0.1 * cooked_units["a"] + 0.2 * cooked_units["b"] - 3) * 0.9 / 0.75
    assert tomato["needed"].sum() == pytest.approx(expected_kilograms, abs=0.01)
    assert tomato["packs"].sum() == np.ceil((expected_kilograms - 2) / 5)
    assert tomato["cost"].sum() == tomato["packs"].sum() * 7.5


def test_direct_requirement_is_proportional_to_cook_list(plan, cooked_units):
    assert get_purchases(plan, "egg")["needed"].sum() == 2 * cooked_units["a"]


def test_sub_recipe_is_not_purchased(plan):
    assert "sauce" not in plan.ingredients["ingredient"]


def test_pack_remainder_is_used_only_until_it_expires(plan):
    assert plan.ingredients.filter(ingredient="basil")["packs"].to_list() == [1, 0, 1, 0, 1, 0, 1]


def test_purchase_dates_are_offset_by_lead_time(plan):
    fish = get_purchases(plan, "fish")
    assert fish["order_date"].to_list() == [get_date(max(day - 3, 0)) for day in range(7)]
    assert fish["late"].to_list() == [True] * 3 + [False] * 4
    assert fish["firm"].to_list() == [True] + [False] * 6


def test_purchase_for_provisional_orders_includes_safety_stock(plan):
    fish = get_purchases(plan, "fish")
    variance = 3 * 2 * 20  # Three days, each forecast from one Poisson day of the last week.
    assert fish["reserve"][3] == pytest.approx(1.65 * np.sqrt(variance), rel=0.25)
    assert 0 <= fish["packs"].sum() - fish["needed"].sum() - fish["reserve"][-1] < 3


def test_purchase_without_lead_time_has_no_safety_stock(plan):
    assert get_purchases(plan, "egg")["reserve"].sum() == 0


def test_missing_recipe_warning_names_product_row(plan):
    assert any("no recipe" in warning and "c (row " in warning for warning in plan.warnings)
