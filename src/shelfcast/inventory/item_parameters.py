"""The price, costs, shelf life and order constraints of each series."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.panel import PanelIndex

# The shelf life of goods that do not expire.
UNLIMITED_PERIODS = 1_000_000
# The default case size of an item that is sold by weight.
WEIGHED_ITEM_CASE_SIZE = 0.1


@dataclass(frozen=True)
class ItemParameters:
    """Each field is [series]. Times are in periods, and money is per unit."""

    shelf_life: Ints
    life_after_cook: Ints
    price: Floats
    cost: Floats
    salvage: Floats
    holding_cost: Floats
    case_size: Floats
    min_order: Floats
    min_display: Floats
    shelf_capacity: Floats
    is_orderable: Bools

    def select_series(self, series_indices: Ints) -> Self:
        """Return the parameters of `series_indices`."""
        columns = {field.name: getattr(self, field.name)[series_indices] for field in fields(self)}
        return replace(self, **columns)

    @property
    def waste_cost(self) -> Floats:
        """[series]: the loss on a unit that expires."""
        return self.cost - self.salvage


def resolve_product_rows(products: pl.DataFrame, panel_index: PanelIndex) -> pl.DataFrame:
    """Return one row of `products` for each series of `panel_index`, in order.

    A row for one store takes precedence, and its nulls are filled from the row for all stores.
    The added column `has_product_row` is null if the series has no row. `unorderable_reason` says
    why the series cannot be ordered, and is null if it can.
    """
    matches = (
        match_rows_to_series(products, panel_index.series)
        .group_by("series")
        .agg(pl.all().drop_nulls().last())
        .with_columns(has_product_row=True)
    )
    series = panel_index.series.select("item", series=pl.int_range(pl.len()))
    rows = series.join(matches, on="series", how="left", maintain_order="left")
    unorderable_reason = (
        pl.when(pl.col("has_product_row").is_null())
        .then(pl.lit("it has no product row"))
        .when(pl.col("price").is_null())
        .then(pl.lit("its price is empty"))
        .when(pl.col("cost").is_null())
        .then(pl.lit("its cost is empty"))
        .when(pl.col("cost") > pl.col("price"))
        .then(pl.lit("it costs more than it sells for"))
    )
    name = pl.coalesce("name", "item")
    return rows.with_columns(
        unorderable_reason=unorderable_reason, name=name, recipe=pl.coalesce("recipe", name)
    )


def compute_shelf_lives(product_rows: pl.DataFrame, panel_index: PanelIndex) -> tuple[Ints, Ints]:
    """Return the shelf life and the life after cooking of `product_rows`, in periods.

    If the periods of `panel_index` are longer than a day, the shelf life holds both limits,
    rounded down, and the life after cooking is unlimited.
    """
    shelf_life = product_rows["shelf_life"].fill_null(np.inf).to_numpy()
    life_after_cook = product_rows["life_after_cook"].fill_null(np.inf).to_numpy()
    days_per_period = panel_index.periods.days_per_period
    if days_per_period > 1:
        shelf_life = np.floor(np.minimum(shelf_life, life_after_cook - 1) / days_per_period).clip(1)
        life_after_cook = np.full(len(shelf_life), np.inf)
    return (
        shelf_life.clip(max=UNLIMITED_PERIODS).astype(int),
        life_after_cook.clip(max=UNLIMITED_PERIODS).astype(int),
    )


def build_item_parameters(
    product_rows: pl.DataFrame, panel_index: PanelIndex, is_integer: Bools
) -> ItemParameters:
    """Return the parameters in `product_rows`, which has a row for each series of `panel_index`.

    `is_integer` [series] is false for items sold by weight, whose default case is smaller.
    """

    def get_column(name: str, default: float = 0) -> Floats:
        return product_rows[name].fill_null(default).to_numpy()

    shelf_life, life_after_cook = compute_shelf_lives(product_rows, panel_index)
    case_size = get_column("case_size")
    default_case_size = np.where(is_integer, 1, WEIGHED_ITEM_CASE_SIZE)
    return ItemParameters(
        shelf_life=shelf_life,
        life_after_cook=life_after_cook,
        price=get_column("price"),
        cost=get_column("cost"),
        salvage=get_column("salvage"),
        holding_cost=get_column("holding_cost"),
        case_size=np.where(case_size > 0, case_size, default_case_size),
        min_order=get_column("min_order"),
        min_display=get_column("min_display"),
        shelf_capacity=get_column("shelf_capacity", np.inf),
        is_orderable=product_rows["unorderable_reason"].is_null().to_numpy(),
    )
