"""The schemas of the recipes and ingredients, and the bill of materials that they define."""

from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import polars as pl

from shelfcast.errors import OptionName
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.ingredient_table import (
    INGREDIENT_AMOUNT_COLUMNS,
    INGREDIENT_INVENTORY_DTYPES,
    normalize_names,
    parse_ingredients_table,
)
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.recipe_units import (
    compute_conversion_ratios,
    convert_to_row_units,
    parse_amounts,
    repeat_header_unit,
)
from shelfcast.ingest.schemas import TableSchema
from shelfcast.tables.bill_of_materials import BillOfMaterials
from shelfcast.tables.keys import normalize_id
from shelfcast.tables.units_of_measure import DEFAULT_COUNT_UNIT, estimate_unit_grams

_SHARED_ALIASES = {
    "ingredient": "component material ingredient_name",
    "unit": "uom unit_of_measure",
}
RECIPES_SCHEMA = TableSchema(
    "recipes",
    ("recipe", "ingredient", "quantity"),
    ("unit", "yield", "makes"),
    {
        "recipe": "dish item product recipe_name",
        "quantity": "qty amount",
        "makes": "serves servings portions batch_size",
        **_SHARED_ALIASES,
    },
)
INGREDIENTS_SCHEMA = TableSchema(
    "ingredients",
    ("ingredient",),
    (
        "kitchen",
        "unit",
        "pack_size",
        "on_hand",
        "on_order",
        "lead_time",
        "shelf_life",
        "supplier",
        "cost",
    ),
    {
        "pack_size": "pack case_size",
        "on_hand": "stock in_stock",
        "supplier": "vendor",
        **_SHARED_ALIASES,
    },
)
# A recipe line with such a quantity is ignored.
UNMEASURED_AMOUNT_PATTERN = r"(?i)^(to taste|as (needed|required))$"
NUMBER_WITH_UNIT_PATTERN = r"\d ?\p{L}"
# A larger yield is probably a percentage without its percent sign.
MAX_YIELD_RATIO = 10
# The weight of a sub-recipe's ingredients must be within this factor of the weight that it makes.
MAX_RECIPE_WEIGHT_RATIO = 8


class _BatchSizes(NamedTuple):
    """The quantity that each recipe makes, and the declared units of recipes and ingredients."""

    size_by_recipe: dict[str, float]
    declared_units: dict[str, str]


def parse_bill_of_materials(
    table: InputTable,
    ingredients_table: InputTable | None,
    products_table: InputTable | None,
    id_resolver: IdResolver,
) -> BillOfMaterials:
    """Return the recipes of `table`, with every quantity in the unit of its ingredient.

    An ingredient's unit is that of `ingredients_table`, else of its batch size if it is a
    sub-recipe, else of its first recipe line. `products_table` supplies row numbers for messages.
    """
    # A recipe may be named on only the first of its rows.
    recipe_names = table.parse_text("recipe").forward_fill()
    table.replace_column(recipe_names.alias(table.header_by_column["recipe"]))
    if ingredients_table is None:
        inventory = INGREDIENT_INVENTORY_DTYPES.to_frame()
    else:
        inventory = parse_ingredients_table(ingredients_table, id_resolver)
    batch_size_column = _detect_batch_size_column(table)
    size_by_recipe, declared_units = _parse_batch_sizes(
        table, batch_size_column, _get_first_units(inventory, "name")
    )
    _drop_unmeasured_rows(table)
    lines = _parse_recipe_lines(table, size_by_recipe, has_yields=batch_size_column != "yield")
    display_names = _build_display_names(table, ingredients_table)
    sorted_recipes = _sort_recipes(table, lines, display_names)

    unit_by_ingredient = _get_first_units(lines, "ingredient") | declared_units
    unit_ratios = _compute_unit_ratios(table, lines, unit_by_ingredient, declared_units)
    lines = lines.with_columns(unit_ratio=unit_ratios)
    _validate_mixed_units(table, lines, inventory)
    _validate_recipe_weights(table, lines, unit_by_ingredient, declared_units)
    return BillOfMaterials(
        components=_sum_components(lines, sorted_recipes),
        ingredient_inventory=inventory,
        unit_by_ingredient=unit_by_ingredient,
        display_names=display_names,
        product_row_numbers=_get_product_row_numbers(products_table, id_resolver),
    )


def _get_first_units(rows: pl.DataFrame, name_column: str) -> dict[str, str]:
    """Return the first non-null `unit` in `rows` for each value of `name_column`."""
    return dict(rows.drop_nulls("unit").reverse().select(name_column, "unit").rows())


def _detect_batch_size_column(table: InputTable) -> str:
    """Return "makes", or "yield" if that column holds batch sizes such as `2 kg` instead."""
    if table.has_column("makes"):
        return "makes"
    has_units = table.parse_text("yield").str.contains(NUMBER_WITH_UNIT_PATTERN).any()
    return "yield" if has_units else "makes"


def _parse_batch_sizes(
    table: InputTable, column: str, inventory_units: dict[str, str]
) -> _BatchSizes:
    """Return the batch sizes in `column`, which any row of a recipe may state.

    A recipe's unit is that in `inventory_units`, else the first that its batch sizes name.
    """
    sizes, cell_units = parse_amounts(table, column)
    table.raise_for_invalid_rows(
        column,
        sizes == 0,
        "is impossible",
        hint="Specify the number of units that the recipe makes.",
        code="ambiguous_value",
    )
    recipes = normalize_names(table.parse_text("recipe").fill_null(""))
    rows = pl.DataFrame({"recipe": recipes, "unit": cell_units})
    declared_units = _get_first_units(rows, "recipe") | inventory_units
    recipe_units = pl.Series([declared_units.get(recipe) for recipe in recipes], dtype=pl.String)
    ratios = compute_conversion_ratios(cell_units, recipe_units)
    table.raise_for_invalid_rows(
        column,
        ratios.is_null(),
        "does not convert to the recipe's unit",
        hint="Use the recipe's unit.",
    )
    rows = rows.with_columns(batch_size=sizes * ratios)
    first_size = pl.col("batch_size").drop_nulls().first().over("recipe")
    table.raise_for_invalid_rows(
        column,
        rows.select(pl.col("batch_size") != first_size).to_series(),
        "differs from the recipe's earlier row",
        hint="Give it once.",
        code="conflicting_rows",
    )
    size_by_recipe = dict(rows.select("recipe", "batch_size").drop_nulls().rows())
    return _BatchSizes(size_by_recipe, declared_units)


def _drop_unmeasured_rows(table: InputTable) -> None:
    """Drop the rows with neither ingredient nor quantity, and those such as `salt, to taste`."""
    has_ingredient = table.parse_text("ingredient").is_not_null()
    quantity_texts = table.parse_text("quantity")
    is_unmeasured = quantity_texts.str.contains(UNMEASURED_AMOUNT_PATTERN).fill_null(False)
    table.filter_rows((has_ingredient | quantity_texts.is_not_null()) & ~is_unmeasured)


def _parse_recipe_lines(
    table: InputTable, size_by_recipe: dict[str, float], *, has_yields: bool
) -> pl.DataFrame:
    """Return the `recipe`, `ingredient`, `quantity`, `unit` and `yield_ratio` of each row.

    The names are normalized, and `quantity` is in `unit`, per unit of the recipe. `yield_ratio` is
    1 unless the column `yield` holds usable fractions (`has_yields`).
    """
    recipes = normalize_names(table.parse_text("recipe", required=True))
    ingredients = normalize_names(table.parse_text("ingredient", required=True))
    quantities, cell_units = parse_amounts(table, "quantity")
    table.raise_for_invalid_rows(
        "quantity", quantities.is_null(), "is empty", hint="Fill it in, or remove the row."
    )
    row_units = table.parse_text("unit").fill_null(cell_units)
    row_units = row_units.fill_null(repeat_header_unit(table, "quantity"))
    quantities = convert_to_row_units(table, "quantity", quantities, cell_units, row_units)
    batch_size = pl.col("recipe").replace_strict(
        size_by_recipe, default=1.0, return_dtype=pl.Float64
    )
    return pl.DataFrame({"recipe": recipes, "ingredient": ingredients}).with_columns(
        quantity=quantities / batch_size,
        unit=row_units,
        yield_ratio=_parse_yields(table) if has_yields else 1.0,
    )


def _parse_yields(table: InputTable) -> pl.Series:
    """Return the usable fraction of each row's ingredient, which defaults to 1."""
    yields = table.parse_numbers("yield", minimum=0)
    if "%" in table.header_by_column.get("yield", ""):
        has_percent_sign = table.parse_text("yield").str.contains("%").fill_null(False)
        yields = yields.zip_with(has_percent_sign, yields / 100)
    table.raise_for_invalid_rows(
        "yield", yields == 0, "is zero", hint="Specify the usable fraction, such as 80%."
    )
    table.raise_for_invalid_rows(
        "yield", yields > MAX_YIELD_RATIO, "is too high", hint="Write a fraction as 80% or 0.8."
    )
    return yields.fill_null(1)


def _build_display_names(table: InputTable, ingredients_table: InputTable | None) -> dict[str, str]:
    """Return each ingredient's spelling in `ingredients_table`, else its first in `table`."""
    names = list(table.parse_text("ingredient").reverse())
    if ingredients_table is not None:
        names.extend(ingredients_table.parse_text("ingredient"))
    return {normalize_id(name): name for name in names}


def _sort_recipes(
    table: InputTable, lines: pl.DataFrame, display_names: dict[str, str]
) -> list[str]:
    """Return the recipes in topological order, each before its sub-recipes. A cycle is an error."""
    parents_by_recipe: dict[str, list[str]] = {recipe: [] for recipe in lines["recipe"]}
    for recipe, ingredient in lines.select("recipe", "ingredient").rows():
        if ingredient in parents_by_recipe:
            parents_by_recipe[ingredient].append(recipe)
    try:
        return list(TopologicalSorter(parents_by_recipe).static_order())
    except CycleError as error:
        cycle = error.args[1]
        table.raise_for_invalid_rows(
            "ingredient",
            (lines["recipe"] == cycle[-2]) & (lines["ingredient"] == cycle[-1]),
            f"creates a cycle of recipes: {' needs '.join(display_names[name] for name in cycle)}",
            hint="Remove the row, or rename the purchased ingredient.",
            code="conflicting_rows",
        )
        raise


def _compute_unit_ratios(
    table: InputTable,
    lines: pl.DataFrame,
    unit_by_ingredient: dict[str, str],
    declared_units: dict[str, str],
) -> pl.Series:
    """Return the factor from each line's unit to its ingredient's, or 1 if the line has none."""
    ingredient_units = pl.Series(map(unit_by_ingredient.get, lines["ingredient"]), dtype=pl.String)
    ratios = compute_conversion_ratios(lines["unit"], ingredient_units)
    if ratios.has_nulls():
        ingredient = lines["ingredient"][ratios.is_null().arg_true()[0]]
        origin = "in which it is bought" if ingredient in declared_units else "of an earlier row"
        table.raise_for_invalid_rows(
            "unit",
            ratios.is_null(),
            f"does not convert to {unit_by_ingredient[ingredient]}, the unit {origin}",
            hint="Use the same unit for both.",
        )
    return ratios


def _validate_mixed_units(table: InputTable, lines: pl.DataFrame, inventory: pl.DataFrame) -> None:
    """Raise `CellError` if an ingredient is used in several units, and an amount of it has none."""
    converted_ingredients = lines.filter(pl.col("unit_ratio") != 1)["ingredient"]
    has_mixed_units = lines["ingredient"].is_in(converted_ingredients.implode())
    table.raise_for_invalid_rows(
        "ingredient",
        has_mixed_units & lines["unit"].is_null(),
        "has no unit in this row, but several units in other rows",
        hint="Specify its unit.",
        code="ambiguous_value",
    )
    unitless_inventory = inventory.filter(
        pl.col("unit").is_null(), pl.any_horizontal(pl.col(INGREDIENT_AMOUNT_COLUMNS) > 0)
    )
    table.raise_for_invalid_rows(
        "ingredient",
        has_mixed_units & lines["ingredient"].is_in(unitless_inventory["name"].implode()),
        "is used in several units, but its pack size and stock have no unit",
        hint=t"Specify their unit in {OptionName('ingredients')}.",
        code="ambiguous_value",
    )


def _validate_recipe_weights(
    table: InputTable,
    lines: pl.DataFrame,
    unit_by_ingredient: dict[str, str],
    declared_units: dict[str, str],
) -> None:
    """Raise `CellError` if a sub-recipe without a declared unit has an implausible weight.

    For example, a sauce that is used by the gram is often written for one kilogram.
    """
    for recipe in lines["recipe"].unique(maintain_order=True):
        if recipe in declared_units or recipe not in unit_by_ingredient:
            continue
        unit = unit_by_ingredient[recipe]
        output_grams = estimate_unit_grams(unit)
        if not output_grams:
            continue
        line_grams = _estimate_line_grams(lines.filter(recipe=recipe), unit_by_ingredient)
        input_grams = sum(line_grams)
        is_too_light = all(line_grams) and input_grams < output_grams / MAX_RECIPE_WEIGHT_RATIO
        if is_too_light or input_grams > output_grams * MAX_RECIPE_WEIGHT_RATIO:
            table.raise_for_invalid_rows(
                "recipe",
                lines["recipe"] == recipe,
                f"is used in {unit}, but its ingredient quantities are implausible for 1 {unit}",
                hint="Specify the quantity that they make in the column makes.",
            )


def _estimate_line_grams(lines: pl.DataFrame, unit_by_ingredient: dict[str, str]) -> list[float]:
    """Return the gross weight of each of `lines` in grams, or 0 if its unit has no weight."""
    gross_lines = lines.select("ingredient", "unit", pl.col("quantity") / pl.col("yield_ratio"))
    line_grams = []
    for ingredient, line_unit, gross_quantity in gross_lines.rows():
        unit = line_unit or unit_by_ingredient.get(ingredient, DEFAULT_COUNT_UNIT)
        line_grams.append(gross_quantity * (estimate_unit_grams(unit) or 0))
    return line_grams


def _sum_components(lines: pl.DataFrame, recipes: list[str]) -> dict[str, dict[str, float]]:
    """Return the gross quantity of each ingredient in one unit of each of `recipes`."""
    components: dict[str, dict[str, float]] = {recipe: {} for recipe in recipes}
    rows = lines.select("recipe", "ingredient", "quantity", "unit_ratio", "yield_ratio").rows()
    for recipe, ingredient, quantity, unit_ratio, yield_ratio in rows:
        gross_quantity = quantity * unit_ratio / yield_ratio
        components[recipe][ingredient] = components[recipe].get(ingredient, 0) + gross_quantity
    return components


def _get_product_row_numbers(
    products_table: InputTable | None, id_resolver: IdResolver
) -> dict[str, int]:
    if products_table is None:
        return {}
    items = id_resolver.resolve_column(products_table, "item")
    return dict(zip(items, products_table.frame[ROW_NUMBER_COLUMN], strict=True))
