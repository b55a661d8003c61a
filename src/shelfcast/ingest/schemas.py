"""The columns of each input table, and the aliases that their headers may use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from shelfcast.tables.keys import PRICE_ALIASES, SERIES_KEYS, normalize_header

# The space-separated aliases of each column. They are compared by `normalize_header`.
COLUMN_ALIASES = {
    "store": "locationno store_nbr shop_id sales_loc store_id store_no store_number location "
    "location_id shop branch outlet site store_code filiale",
    "item": "productid family item_id unique_id sku product item_nbr item_no item_number "
    "product_code item_code article artikel",
    "date": "saledate ds sales_date order_date transaction_date datetime timestamp datum",
    "units": "unit_gross_sales sales item_cnt_day y quantity qty units_sold unit_sales sold "
    "quantity_sold qty_sold demand menge",
    "price": " ".join(PRICE_ALIASES),
    "stockout": "sold_out out_of_stock",
    "shelf_life": "shelflife_wfm shelf_life_days",
    "cost": "unit_cost",
    "name": "sales_product product_name item_name",
    "recipe": "cook_products",
    "life_after_cook": "shelflife_after_cook",
    "kitchen": "cook_loc",
    "deliveries": "delivery_days",
    "expires": "expiry expiry_date use_by",
    "first_day": "from start start_date",
    "last_day": "to end end_date",
}
# These match a column only if neither its name nor one of its `COLUMN_ALIASES` does.
FALLBACK_COLUMN_ALIASES = {
    "date": "day week month period",
    "item": "product_name item_name",
    "store": "store_name shop_name",
    "units": "net_quantity net_items_sold items_sold quantity_ordered transaction_qty",
}
# If no alias matches the item either, the first of these headers that the table has is used.
ITEM_CODE_HEADERS = (
    "stock_code|menu_item|plu|barcode|ean|upc|gtin|product_title|item_description|dish"
)


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The `required` and `optional` columns of the table `name`.

    `alias_overrides` replaces the `COLUMN_ALIASES` of the columns that it lists.
    """

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    alias_overrides: Mapping[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...]:
        """The required columns, followed by the optional ones."""
        return self.required + self.optional

    @cache  # noqa: B019 (schemas are module constants, so the cache leaks nothing)
    def get_ranked_aliases(self, column: str) -> list[set[str]]:
        """Return the normalized headers of `column` by precedence: name, aliases and fallbacks."""
        aliases = self.alias_overrides.get(column, COLUMN_ALIASES.get(column, ""))
        alias_groups = (column, aliases, FALLBACK_COLUMN_ALIASES.get(column, ""))
        return [set(map(normalize_header, group.split())) for group in alias_groups]

    def count_matching_columns(self, headers: list[str]) -> int:
        """Return the number of columns that have their name or an alias among `headers`."""
        normalized_headers = set(map(normalize_header, headers))
        return sum(
            any(normalized_headers & aliases for aliases in self.get_ranked_aliases(column))
            for column in self.columns
        )


# No column is required: the sales may have one column per date, or one line per unit sold.
SALES_SCHEMA = TableSchema(
    "sales", (), ("date", "units", *SERIES_KEYS, "price", "stockout", "delivered", "market")
)
FUTURE_SCHEMA = TableSchema("future", ("date",), (*SERIES_KEYS, "id", "price", "market", "units"))
PRODUCTS_SCHEMA = TableSchema(
    "products",
    ("item", "shelf_life", "price", "cost"),
    (
        "store",
        "name",
        "recipe",
        "life_after_cook",
        "case_size",
        "min_order",
        "min_display",
        "shelf_capacity",
        "salvage",
        "holding_cost",
        "lead_time",
        "replaces",
        "group",
        "markdowns",
        "markdown_days",
        "full_price_days",
    ),
)
LOCATIONS_SCHEMA = TableSchema(
    "locations",
    ("store",),
    (
        "kitchen",
        "market",
        "deliveries",
        "lead_time",
        "order_days",
        "closed_days",
        "route",
        "delivery_cost",
        "allowed_days",
        "opens",
        "like",
        "scale",
    ),
)
MENU_SCHEMA = TableSchema(
    "menu", ("item", "first_day", "last_day"), ("store", "market", "like", "scale")
)
CALENDAR_SCHEMA = TableSchema("calendar", ("date",), ("store", "market", "closed", "delivery"))
JOIN_SCHEMA = TableSchema(
    "join", (), (*SERIES_KEYS, "market", "date", "first_day", "last_day", "price")
)
KITCHENS_SCHEMA = TableSchema(
    "kitchens", ("kitchen",), ("date", "recipe", "capacity", "batch_size", "cook_days")
)
OVERRIDES_SCHEMA = TableSchema(
    "overrides", ("item", "first_day", "last_day"), ("store", "units", "scale", "note")
)
