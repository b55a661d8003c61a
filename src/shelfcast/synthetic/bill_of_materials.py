"""The recipes and ingredients of the synthetic retailer. The quantities are not real recipes."""

from typing import NamedTuple

import polars as pl

from shelfcast.synthetic.retailer import SyntheticRetailer


class MainIngredientQuantity(NamedTuple):
    """The main ingredient in one meal kit."""

    grams: int
    yield_percent: int  # the percentage that remains after trimming


class PurchasedIngredient(NamedTuple):
    """The purchasing parameters of an ingredient. The fields are the table's column names."""

    unit: str
    pack_size: float
    lead_time: int  # in days
    shelf_life: int | None  # in days; None if it does not expire
    supplier: str
    cost: float  # per unit
    on_hand: float  # a kitchen's inventory for each store that it supplies


MAIN_INGREDIENT_QUANTITIES = {
    "chicken": MainIngredientQuantity(340, 95),
    "salmon": MainIngredientQuantity(300, 90),
    "steak": MainIngredientQuantity(320, 90),
    "shrimp": MainIngredientQuantity(280, 85),
    "tofu": MainIngredientQuantity(350, 100),
    "pork": MainIngredientQuantity(340, 92),
    "turkey": MainIngredientQuantity(340, 95),
    "mushroom": MainIngredientQuantity(400, 90),
}
# The ingredient, quantity and unit of everything else in one meal kit of each dish.
DISH_INGREDIENTS = {
    "tacos": (("tortillas", 6, "each"), ("salsa", 120, "g")),
    "stir-fry": (("rice", 180, "g"), ("broccoli", 8, "oz"), ("soy sauce", 3, "tbsp")),
    "curry": (("rice", 180, "g"), ("curry sauce", 300, "ml")),
    "risotto": (("rice", 200, "g"), ("parmesan", 40, "g"), ("onion", 80, "g")),
    "noodle bowl": (("noodles", 220, "g"), ("broccoli", 5, "oz"), ("soy sauce", 2, "tbsp")),
    "enchiladas": (("tortillas", 4, "each"), ("salsa", 250, "g")),
}
RECIPE_COLUMNS = ("recipe", "ingredient", "quantity", "unit", "yield")
# Rows of `RECIPE_COLUMNS`, for one kilogram or one litre of each sauce.
SAUCE_RECIPE_ROWS = (
    ("salsa", "tomato", 850, "g", "90%"),
    ("salsa", "onion", 150, "g", "85%"),
    ("curry sauce", "coconut milk", 700, "ml", None),
    ("curry sauce", "onion", 200, "g", "85%"),
    ("curry sauce", "tomato", 150, "g", "90%"),
)
PURCHASED_INGREDIENTS = {
    "chicken": PurchasedIngredient("kg", 5, 1, 4, "Butcher", 7.5, 7),
    "steak": PurchasedIngredient("kg", 5, 1, 5, "Butcher", 16, 5),
    "pork": PurchasedIngredient("kg", 5, 1, 4, "Butcher", 8, 5),
    "turkey": PurchasedIngredient("kg", 5, 1, 4, "Butcher", 9, 5),
    "salmon": PurchasedIngredient("kg", 4, 0, 2, "Fishmonger", 17, 0),
    "shrimp": PurchasedIngredient("kg", 2, 0, 2, "Fishmonger", 15, 0),
    "tofu": PurchasedIngredient("kg", 3, 2, 21, "Grocer", 5, 6),
    "mushroom": PurchasedIngredient("kg", 2.5, 0, 4, "Greengrocer", 6, 0),
    "broccoli": PurchasedIngredient("kg", 8, 0, 5, "Greengrocer", 3.5, 0.2),
    "tomato": PurchasedIngredient("kg", 10, 0, 5, "Greengrocer", 3, 0.2),
    "onion": PurchasedIngredient("kg", 20, 0, 30, "Greengrocer", 1.2, 0.5),
    "tortillas": PurchasedIngredient("each", 144, 2, 20, "Grocer", 0.1, 300),
    "rice": PurchasedIngredient("kg", 25, 3, None, "Grocer", 1.8, 15),
    "noodles": PurchasedIngredient("kg", 10, 3, None, "Grocer", 3, 5),
    "parmesan": PurchasedIngredient("kg", 2, 2, 60, "Grocer", 19, 0.6),
    "soy sauce": PurchasedIngredient("l", 5, 3, None, "Grocer", 4, 1.5),
    "coconut milk": PurchasedIngredient("l", 12, 3, None, "Grocer", 3.2, 10),
}
PREPARED_INGREDIENT_UNITS = {"salsa": "kg", "curry sauce": "l"}


def generate_recipe_table(retailer: SyntheticRetailer) -> pl.DataFrame:
    """Return the bill of materials of each product of `retailer`, and of each sauce."""
    rows: list[tuple[str, str, int, str, str | None]] = []
    for recipe in retailer.products["recipe"].sort():
        main_ingredient, dish = recipe.lower().split(" ", 1)
        grams, yield_percent = MAIN_INGREDIENT_QUANTITIES[main_ingredient]
        rows.append((recipe, main_ingredient, grams, "g", f"{yield_percent}%"))
        for ingredient, quantity, unit in DISH_INGREDIENTS[dish]:
            rows.append((recipe, ingredient, quantity, unit, None))
    return pl.DataFrame([*rows, *SAUCE_RECIPE_ROWS], RECIPE_COLUMNS, orient="row")


def generate_ingredient_table(retailer: SyntheticRetailer) -> pl.DataFrame:
    """Return a row of parameters for each ingredient, then the inventory of each kitchen."""
    purchased = pl.DataFrame(
        [(name, *parameters) for name, parameters in PURCHASED_INGREDIENTS.items()],
        ["ingredient", *PurchasedIngredient._fields],
        orient="row",
    )
    prepared = pl.DataFrame(
        list(PREPARED_INGREDIENT_UNITS.items()), ["ingredient", "unit"], orient="row"
    )
    kitchens = retailer.stores.group_by("kitchen", maintain_order=True).len("store_count")
    inventory = kitchens.join(purchased, how="cross").select(
        "ingredient", "kitchen", on_hand=(pl.col("on_hand") * pl.col("store_count")).round()
    )
    return pl.concat([purchased.drop("on_hand"), prepared, inventory], how="diagonal")
