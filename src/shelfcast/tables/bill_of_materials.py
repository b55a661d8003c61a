"""The bill of materials: what each recipe consumes, and the inventory of its ingredients."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class BillOfMaterials:
    """Recipes and ingredients, keyed by `normalize_id` so that case and spaces do not matter.

    Attributes:
        components: For each recipe, the quantity of each component in one unit of the recipe. A
            recipe precedes the sub-recipes that it uses.
        ingredient_inventory: One row per ingredient and kitchen, with its unit, supplier, pack
            size, stock, cost, lead time and shelf life.
        unit_by_ingredient: The unit of each component for which any row names one.
        display_names: The user's spelling of each normalized name.
        product_row_numbers: The row of each item in the products table, for messages.
    """

    components: dict[str, dict[str, float]]
    ingredient_inventory: pl.DataFrame
    unit_by_ingredient: dict[str, str]
    display_names: dict[str, str]
    product_row_numbers: dict[str, int]
