"""The input tables that the app can edit, each with the parser that `plan` uses for it."""

from collections.abc import Callable
from typing import NamedTuple

from shelfcast.errors import InputError
from shelfcast.ingest import demand_tables, recipe_tables, schemas, supply_tables
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.schemas import TableSchema


class EditableTableSpec(NamedTuple):
    """How the editor locates, validates and presents one input table."""

    title: str
    option_name: str  # The setting that names the table's file.
    schema: TableSchema
    parser: Callable[[InputTable, IdResolver], object]  # Called only to validate the table.
    default_columns: str  # Space-separated. The editor shows these even if the file lacks them.
    help_text: str


def _parse_products(table: InputTable, id_resolver: IdResolver) -> object:
    return supply_tables.parse_products_table(table, id_resolver, {})


def _parse_recipes(table: InputTable, id_resolver: IdResolver) -> object:
    ingredients = None
    if (source := table.settings.ingredients) is not None:
        ingredients = InputTable(source, recipe_tables.INGREDIENTS_SCHEMA, table.settings)
    return recipe_tables.parse_bill_of_materials(table, ingredients, None, id_resolver)


def _parse_ingredients(table: InputTable, id_resolver: IdResolver) -> object:
    if (source := table.settings.recipes) is None:
        raise InputError(
            "missing_option",
            "There are no recipes yet.",
            option="recipes",
            hint="Fill in the recipes first.",
        )
    recipes = InputTable(source, recipe_tables.RECIPES_SCHEMA, table.settings)
    return recipe_tables.parse_bill_of_materials(recipes, table, None, id_resolver)


# The keys are the tables' names in URLs.
EDITABLE_TABLE_SPECS = {
    "products": EditableTableSpec(
        title="Products",
        option_name="products",
        schema=schemas.PRODUCTS_SCHEMA,
        parser=_parse_products,
        default_columns="item name shelf_life price cost case_size markdowns",
        help_text="Shelf life is in selling days, with the day of arrival. Empty means that it "
        "keeps. An item without a price and a cost is not ordered. Markdowns are the cuts in price "
        "that are allowed on its last day, such as 30%.",
    ),
    "stores": EditableTableSpec(
        title="Stores",
        option_name="locations",
        schema=schemas.LOCATIONS_SCHEMA,
        parser=demand_tables.parse_locations_table,
        default_columns="store kitchen deliveries lead_time closed_days",
        help_text="Write days as mon,wed,fri or mon-sat. An empty cell takes the chain's setting.",
    ),
    "menu": EditableTableSpec(
        title="Menu",
        option_name="menu",
        schema=schemas.MENU_SCHEMA,
        parser=demand_tables.parse_menu_table,
        default_columns="item store first_day last_day like",
        help_text="An item that is listed here is on sale only on these days. An empty store means "
        "all. A new item is forecast from the one that it is like.",
    ),
    "promotions": EditableTableSpec(
        title="Promotions",
        option_name="join",
        schema=schemas.JOIN_SCHEMA,
        parser=demand_tables.parse_join_table,
        default_columns="item store first_day last_day promotion",
        help_text="Write 1, or the kind of offer. Keep the past ones, since their effect is "
        "learned.",
    ),
    "closures": EditableTableSpec(
        title="Closures",
        option_name="calendar",
        schema=schemas.CALENDAR_SCHEMA,
        parser=demand_tables.parse_calendar_table,
        default_columns="date store closed delivery",
        help_text="Write yes under closed, or no under delivery for a van that is called off. "
        "An empty store means all.",
    ),
    "events": EditableTableSpec(
        title="Events",
        option_name="overrides",
        schema=schemas.OVERRIDES_SCHEMA,
        parser=supply_tables.parse_overrides_table,
        default_columns="item store first_day last_day scale units note",
        help_text="A scale of 1.5 expects half as much demand again. Units fix the order. "
        "Give one of them.",
    ),
    "kitchens": EditableTableSpec(
        title="Kitchens",
        option_name="kitchens",
        schema=schemas.KITCHENS_SCHEMA,
        parser=supply_tables.parse_kitchens_table,
        default_columns="kitchen date recipe capacity batch_size cook_days",
        help_text="Capacity is in units a day. An empty date or recipe means all.",
    ),
    "recipes": EditableTableSpec(
        title="Recipes",
        option_name="recipes",
        schema=recipe_tables.RECIPES_SCHEMA,
        parser=_parse_recipes,
        default_columns="recipe ingredient quantity unit yield",
        help_text="What one unit of each product takes. With these, each kitchen gets a buying "
        "list.",
    ),
    "larder": EditableTableSpec(
        title="Larder",
        option_name="ingredients",
        schema=recipe_tables.INGREDIENTS_SCHEMA,
        parser=_parse_ingredients,
        default_columns="ingredient kitchen unit pack_size on_hand on_order lead_time supplier "
        "cost",
        help_text="Bring what is on hand, and on order, up to date each morning. An empty kitchen "
        "means all.",
    ),
}
