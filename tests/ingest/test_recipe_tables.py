"""Parsing of the recipes and ingredients tables."""

import pytest
from support.ingest_harness import assert_input_error

from shelfcast.config import load_settings
from shelfcast.errors import InputError
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.recipe_tables import (
    INGREDIENTS_SCHEMA,
    RECIPES_SCHEMA,
    parse_bill_of_materials,
)

RECIPES_HEADER = "recipe,ingredient,quantity,unit,yield\n"
BATCH_RECIPES_HEADER = "recipe,ingredient,quantity,unit,makes\n"
INVENTORY_HEADER = "ingredient,pack_size,on_hand\n"


def parse_csv_texts(directory, recipes_csv, ingredients_csv):
    tables = []
    for schema, content in ((RECIPES_SCHEMA, recipes_csv), (INGREDIENTS_SCHEMA, ingredients_csv)):
        path = directory / f"{schema.name}.csv"
        path.write_text(content)
        tables.append(InputTable(path, schema, load_settings("plan", {"sales": path})))
    return parse_bill_of_materials(*tables, None, IdResolver())


def test_recipe_parser_rejects_cycle(tmp_path):
    recipes_csv = RECIPES_HEADER + "a,sauce,1,,\nsauce,stock,1,,\nstock,Sauce,1,,\n"
    with pytest.raises(InputError, match=r"cycle.*needs") as exception_info:
        parse_csv_texts(tmp_path, recipes_csv, "ingredient,unit\n")
    assert exception_info.value.code == "conflicting_rows"
    # Either edge of the cycle may be reported.
    assert exception_info.value.row in (3, 4)


def test_recipe_parser_rejects_unit_incompatible_with_ingredient(tmp_path):
    recipes_csv = RECIPES_HEADER + "a,rice,1,kg,\na,oil,5,g,\n"
    with assert_input_error("invalid_value", "does not convert to l", row=3, column="unit"):
        parse_csv_texts(tmp_path, recipes_csv, "ingredient,unit\noil,l\n")


def test_recipe_parser_rejects_missing_unit_if_ingredient_has_several(tmp_path):
    recipes_csv = RECIPES_HEADER + "a,rice,150,g,\nb,rice,150,,\n"
    with assert_input_error("ambiguous_value", "has no unit", row=3, column="ingredient"):
        parse_csv_texts(tmp_path, recipes_csv, "ingredient,unit\nrice,kg\n")


def test_recipe_parser_rejects_yield_percentage_without_percent_sign(tmp_path):
    with assert_input_error("invalid_value", "'80'", row=2, column="yield"):
        parse_csv_texts(tmp_path, RECIPES_HEADER + "a,rice,1,kg,80\n", "ingredient,unit\n")


def test_recipe_parser_rejects_sub_recipe_without_batch_size(tmp_path):
    recipes_csv = RECIPES_HEADER + "a,sauce,100,g,\nsauce,tomato,800,g,\n"
    with assert_input_error("invalid_value", "implausible for 1 g", row=3, column="recipe"):
        parse_csv_texts(tmp_path, recipes_csv, "ingredient,unit\n")


def test_recipe_parser_reads_units_from_headers(tmp_path):
    recipes_csv = "Recipe,Ingredient,Quantity (g),Yield (%)\na,Rice,160,80\n"
    bill_of_materials = parse_csv_texts(tmp_path, recipes_csv, "ingredient,unit\nrice,kg\n")
    assert bill_of_materials.components == {"a": {"rice": pytest.approx(0.2)}}


@pytest.mark.parametrize(
    ("quantity", "expected_grams"),
    [
        ("150g", 150),
        ("1/2 kg", 500),
        ("1½ kg", 1500),
        ("1 1/4 kg", 1250),
        ("¾ kg", 750),
        ("11/2 g", 5.5),
        ("2 x 400 g", 800),
        ("1 200 g", 1200),
        ('"0,25 kg"', 250),
        (".5 kg", 500),
    ],
)
def test_recipe_parser_accepts_culinary_quantity_notations(tmp_path, quantity, expected_grams):
    recipes_csv = f"recipe,ingredient,quantity\na,rice,{quantity}\na,salt,To taste\n"
    bill_of_materials = parse_csv_texts(tmp_path, recipes_csv, "ingredient,unit\nrice,g\n")
    assert bill_of_materials.components == {"a": {"rice": pytest.approx(expected_grams)}}


@pytest.mark.parametrize("portions_header", ["Serves", "Yield"])
def test_recipe_parser_scales_recipe_card_to_one_portion(tmp_path, portions_header):
    recipes_csv = (
        f"Dish,{portions_header},Ingredient,Qty\nCurry,20 portions,,\n,,sauce,5000 ml\n,,egg,40\n"
        "Sauce,4 l,onion,1 kg\n,,oil,2 T\n,,Oil,2 t\n"
    )
    bill_of_materials = parse_csv_texts(tmp_path, recipes_csv, "ingredient,unit\noil,tsp\n")
    assert bill_of_materials.components == {
        "curry": {"sauce": pytest.approx(0.25), "egg": 2},
        "sauce": {"onion": 0.25, "oil": pytest.approx(2)},
    }


def test_ingredient_parser_converts_inventory_from_units_and_packs(tmp_path):
    ingredients_csv = (
        "ingredient,unit,pack,stock,on_order\nrice,kg,6 x 500 g,2 packs,750g\noil,,5 l,1/2 l,0\n"
    )
    bill_of_materials = parse_csv_texts(
        tmp_path, RECIPES_HEADER + "a,rice,1,kg,\n", ingredients_csv
    )
    rows = bill_of_materials.ingredient_inventory.select("unit", "pack_size", "on_hand", "on_order")
    assert rows.rows() == [("kg", 3, 6, 0.75), ("l", 5, 0.5, 0)]


@pytest.mark.parametrize(
    ("recipe_rows", "fragment"),
    [
        ("a,rice,2-3,,\n", "not a number"),
        ("a,rice,1/0,,\n", "not a number"),
        ("a,rice,some,,\na,oil,1 l,,\n", "not a number"),
        ("a,rice,400 g,can,\n", "'400 g' does not convert"),
    ],
)
def test_recipe_parser_rejects_invalid_quantity(tmp_path, recipe_rows, fragment):
    with assert_input_error(
        "invalid_value", fragment, filename="recipes.csv", row=2, column="quantity"
    ):
        parse_csv_texts(tmp_path, BATCH_RECIPES_HEADER + recipe_rows, INVENTORY_HEADER)


def test_recipe_parser_rejects_conflicting_batch_sizes(tmp_path):
    recipes_csv = BATCH_RECIPES_HEADER + "a,rice,1,,4\na,oil,1,,6\n"
    with assert_input_error("conflicting_rows", "differs", row=3, column="makes"):
        parse_csv_texts(tmp_path, recipes_csv, INVENTORY_HEADER)


@pytest.mark.parametrize(
    ("ingredient_row", "code", "fragment"),
    [
        ("rice,500 g,2\n", "ambiguous_value", "ambiguous unit"),
        ("rice,,2 cases\n", "invalid_value", "pack_size"),
    ],
)
def test_ingredient_parser_rejects_on_hand_in_unknown_unit(
    tmp_path, ingredient_row, code, fragment
):
    recipes_csv = BATCH_RECIPES_HEADER + "a,rice,1,,\n"
    with assert_input_error(code, fragment, filename="ingredients.csv", row=2, column="on_hand"):
        parse_csv_texts(tmp_path, recipes_csv, INVENTORY_HEADER + ingredient_row)
