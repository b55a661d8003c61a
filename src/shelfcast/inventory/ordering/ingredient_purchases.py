"""The ingredients that each kitchen must buy for its cook list.

The method is material requirements planning (MRP): requirements are netted against inventory at
each level of the bill of materials, offset by the lead time, and rounded up to full packs.
Periods are counted from the planning period.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from math import ceil, inf
from typing import Any

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import STD_TO_MAD_RATIO, DemandDistribution
from shelfcast.formatting import format_truncated_list
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON
from shelfcast.inventory.delivery_schedule import DeliverySchedule
from shelfcast.panel.panel import PanelIndex
from shelfcast.tables.bill_of_materials import BillOfMaterials
from shelfcast.tables.keys import normalize_id
from shelfcast.tables.units_of_measure import estimate_unit_grams

PURCHASE_SCHEMA = pl.Schema(
    {
        "kitchen": pl.String,
        "supplier": pl.String,
        "ingredient": pl.String,
        "unit": pl.String,
        "order_date": pl.Date,
        "cook_date": pl.Date,
        "needed": pl.Float64,
        "packs": pl.Int64,
        "firm": pl.Boolean,
        "reserve": pl.Float64,
        "cost": pl.Float64,
        "late": pl.Boolean,
        "pack_size": pl.Float64,
    }
)
# Safety stock in standard deviations. It covers 95% of days, because one missing ingredient
# stops an entire recipe.
INGREDIENT_SAFETY_FACTOR = 1.65
# The standard deviation of one day's common change in all stores' forecasts, relative to demand.
SHARED_DAILY_DRIFT_FRACTION = 0.04
# A warning lists at most this many recipes or ingredients.
MAX_LISTED_NAMES = 12


@dataclass
class MaterialRequirement:
    """The requirement for one recipe or ingredient in one kitchen."""

    units: Floats  # [cook period]
    provisional_units: Floats  # [cook period]: the part of `units` whose orders are not yet firm.
    # [cook period, purchase period]: the standard deviation of `units` at the time of purchase.
    deviation_by_dish: dict[str, Floats]

    @classmethod
    def create_empty(cls, period_count: int) -> MaterialRequirement:
        """Return a requirement of 0 in each of `period_count` periods."""
        return cls(np.zeros(period_count), np.zeros(period_count), {})

    def add_requirement(self, other: MaterialRequirement, quantity: float) -> None:
        """Add `quantity` units for each unit of `other`."""
        self.units += quantity * other.units
        self.provisional_units += quantity * other.provisional_units
        for dish, deviation in other.deviation_by_dish.items():
            previous_deviation = self.deviation_by_dish.get(dish, 0)
            self.deviation_by_dish[dish] = previous_deviation + quantity * deviation

    def compute_safety_stock(self, cook_period: int, purchase_period: int) -> float:
        """Return the units that cover growth of the orders of `cook_period` after the purchase.

        The purchase is made in `purchase_period`. The result is at most the provisional units.
        """
        provisional_units = self.provisional_units[cook_period]
        variance = sum(
            deviation[cook_period, purchase_period] ** 2
            for deviation in self.deviation_by_dish.values()
        )
        if variance > 0:
            daily_drift_variance = (SHARED_DAILY_DRIFT_FRACTION * provisional_units) ** 2
            variance += daily_drift_variance * (cook_period - purchase_period)
        return float(min(INGREDIENT_SAFETY_FACTOR * np.sqrt(variance), provisional_units))


@dataclass(frozen=True)
class IngredientTerms:
    """A row of the ingredients table. None stands for an empty cell, and times are in days."""

    supplier: str | None = None
    pack_size: float | None = None
    cost: float | None = None
    on_hand: float | None = None
    on_order: float | None = None
    lead_time: float | None = None
    shelf_life: float | None = None


@dataclass(order=True)
class IngredientLot:
    """Units of an ingredient with the same last usable period."""

    expiry_period: float
    units: float


@dataclass
class IngredientInventory:
    """The lots of one ingredient in one kitchen, which are used in order of expiry."""

    lots: list[IngredientLot]
    lead_time: int  # In periods.
    shelf_life: float  # In periods; infinite if it does not expire.

    @classmethod
    def from_terms(cls, terms: IngredientTerms, days_per_period: int) -> IngredientInventory:
        """Return the opening inventory in `terms`. Units on hand count as new in period 0."""
        lead_time = ceil((terms.lead_time or 0) / days_per_period)
        shelf_life = max(terms.shelf_life // days_per_period, 1) if terms.shelf_life else inf
        lots = [
            IngredientLot(shelf_life - 1, terms.on_hand or 0),
            IngredientLot(max(lead_time - 1, 0) + shelf_life - 1, terms.on_order or 0),
        ]
        return cls(lots, lead_time, shelf_life)

    def compute_available_units(self, period: int) -> float:
        """Return the units that have not expired before `period`."""
        return sum(lot.units for lot in self.lots if lot.expiry_period >= period)

    def receive_units(self, period: int, units: float) -> None:
        """Add a lot of `units` that arrives in `period`."""
        self.lots.append(IngredientLot(period + self.shelf_life - 1, units))

    def withdraw_units(self, period: int, units: float) -> float:
        """Remove up to `units` in `period`, and return the shortage."""
        for lot in sorted(lot for lot in self.lots if lot.expiry_period >= period):
            withdrawn_units = min(lot.units, units)
            lot.units -= withdrawn_units
            units -= withdrawn_units
        return units


@dataclass(frozen=True)
class PurchasePlan:
    """The purchase list, and the warnings about its inputs."""

    table: pl.DataFrame  # Of `PURCHASE_SCHEMA`.
    warnings: list[str]


def plan_purchases(
    production_batches: pl.DataFrame,
    bill_of_materials: BillOfMaterials,
    demand: DemandDistribution,
    schedule: DeliverySchedule,
    panel_index: PanelIndex,
    source_labels: dict[str, str],
) -> PurchasePlan:
    """Return the purchases that `production_batches` require, according to `bill_of_materials`.

    `demand` and `schedule` cover the series of `panel_index`, and determine the safety stock for
    provisional batches. `source_labels` names the input tables in the warnings.
    """
    dishes = _match_items_to_dishes(production_batches, bill_of_materials)
    batches = production_batches.join(dishes.drop_nulls("dish"), on=["item", "name", "recipe"])
    rows: list[dict[str, Any]] = []
    for (kitchen,), kitchen_batches in batches.group_by("kitchen"):
        requirements = _compute_dish_requirements(
            kitchen_batches, demand, schedule, panel_index.today_index
        )
        rows += _iter_kitchen_purchases(requirements, bill_of_materials, kitchen, panel_index)
    purchases = pl.DataFrame(rows, PURCHASE_SCHEMA).sort(
        "kitchen", "order_date", "supplier", "ingredient", "cook_date"
    )
    warnings = list(_iter_recipe_warnings(dishes.sort("item"), bill_of_materials, source_labels))
    warnings += _iter_late_purchase_warnings(purchases)
    if "ingredients" in source_labels:
        kitchens = set(production_batches["kitchen"])
        warnings += _iter_ingredient_table_warnings(
            purchases, bill_of_materials, kitchens, source_labels["ingredients"]
        )
    return PurchasePlan(purchases, warnings)


def _match_items_to_dishes(
    production_batches: pl.DataFrame, bill_of_materials: BillOfMaterials
) -> pl.DataFrame:
    """Return each item with its `dish`: its key in `bill_of_materials`, or null if it has none."""

    def find_dish(*names: str) -> str | None:
        keys = map(normalize_id, names)
        return next((key for key in keys if key in bill_of_materials.components), None)

    items = production_batches.select("item", "name", "recipe").unique()
    dishes = [find_dish(recipe, name, item) for item, name, recipe in items.rows()]
    return items.with_columns(dish=pl.Series(dishes, dtype=pl.String))


def _compute_dish_requirements(
    batches: pl.DataFrame,
    demand: DemandDistribution,
    schedule: DeliverySchedule,
    planning_period: int,
) -> dict[str, MaterialRequirement]:
    """Return the requirement for each dish in one kitchen's `batches`.

    A provisional order will replace what sells until it is placed, so it has the variance of that
    demand.
    """
    period_count = int(batches["cook_period"].to_numpy().max()) - planning_period + 1
    requirements = {}
    for (dish,), rows in batches.group_by("dish"):
        series_indices, units = rows["series"].to_numpy(), rows["units"].to_numpy()
        cook_period = rows["cook_period"].to_numpy() - planning_period
        is_firm = rows["firm"].to_numpy()
        calendar_index = schedule.calendar_index[series_indices]
        order_period = schedule.order_period[rows["arrival_period"].to_numpy(), calendar_index]
        periods_to_order = np.where(is_firm, 0, order_period - planning_period)
        variance = np.zeros((period_count, period_count))
        np.add.at(
            variance,
            cook_period,
            _compute_demand_variance(demand, series_indices, periods_to_order, period_count),
        )
        requirements[dish] = MaterialRequirement(
            np.bincount(cook_period, units, period_count).astype(float),
            np.bincount(cook_period, np.where(is_firm, 0, units), period_count).astype(float),
            {dish: np.sqrt(variance)},
        )
    return requirements


def _compute_demand_variance(
    demand: DemandDistribution, series_indices: Ints, stop_period: Ints, period_count: int
) -> Floats:
    """Return [row, period]: the variance of the demand from that period up to `stop_period`."""
    periods = np.arange(period_count)
    deviation = STD_TO_MAD_RATIO * demand.scale[series_indices]
    variance = deviation**2 * demand.on_sale_probability[series_indices]
    variance = variance[:, periods.clip(max=demand.scale.shape[1] - 1)]
    variance = variance * (periods < stop_period[:, None])
    return variance[:, ::-1].cumsum(1)[:, ::-1]


def _resolve_ingredient_terms(
    bill_of_materials: BillOfMaterials, kitchen: str
) -> defaultdict[str, IngredientTerms]:
    """Return the terms of each ingredient in `kitchen`.

    A row for that kitchen takes precedence, and its nulls are filled from the row for all.
    """
    rows = (
        bill_of_materials.ingredient_inventory.filter(
            pl.col("kitchen").fill_null(kitchen) == kitchen
        )
        .sort("kitchen")
        .group_by("name")
        .agg(pl.all().drop_nulls().last())
    )
    columns = [field.name for field in fields(IngredientTerms)]
    terms = {
        row["name"]: IngredientTerms(**{column: row[column] for column in columns})
        for row in rows.iter_rows(named=True)
    }
    return defaultdict(IngredientTerms, terms)


def _iter_kitchen_purchases(
    dish_requirements: dict[str, MaterialRequirement],
    bill_of_materials: BillOfMaterials,
    kitchen: str,
    panel_index: PanelIndex,
) -> Iterator[dict[str, Any]]:
    """Yield the rows of `PURCHASE_SCHEMA` that meet the `dish_requirements` of `kitchen`."""
    period_count = len(next(iter(dish_requirements.values())).units)
    days_per_period = panel_index.periods.days_per_period
    terms = _resolve_ingredient_terms(bill_of_materials, kitchen)
    requirements = defaultdict(
        lambda: MaterialRequirement.create_empty(period_count), dish_requirements
    )
    # Each recipe precedes its components, so its requirement is complete when it is reached.
    for recipe, components in bill_of_materials.components.items():
        if requirement := requirements.pop(recipe, None):
            inventory = IngredientInventory.from_terms(terms[recipe], days_per_period)
            net_requirement = _subtract_inventory(requirement, inventory)
            for component, quantity in components.items():
                requirements[component].add_requirement(net_requirement, quantity)
    for ingredient, requirement in requirements.items():
        labels = {
            "kitchen": kitchen,
            "supplier": terms[ingredient].supplier,
            "ingredient": bill_of_materials.display_names[ingredient],
            "unit": bill_of_materials.unit_by_ingredient.get(ingredient),
        }
        for row in _iter_pack_purchases(requirement, terms[ingredient], panel_index):
            yield row | labels


def _subtract_inventory(
    requirement: MaterialRequirement, inventory: IngredientInventory
) -> MaterialRequirement:
    """Withdraw `requirement` from `inventory`, and return the net requirement."""
    net_units = np.array(
        [inventory.withdraw_units(period, units) for period, units in enumerate(requirement.units)]
    )
    provisional_units = np.minimum(requirement.provisional_units, net_units)
    return MaterialRequirement(net_units, provisional_units, requirement.deviation_by_dish)


def _iter_pack_purchases(
    requirement: MaterialRequirement, terms: IngredientTerms, panel_index: PanelIndex
) -> Iterator[dict[str, Any]]:
    """Yield the dates and quantities of a purchase for each period that has a `requirement`."""
    periods, planning_period = panel_index.periods, panel_index.today_index
    inventory = IngredientInventory.from_terms(terms, periods.days_per_period)
    pack_size = terms.pack_size or 1
    for cook_period in np.flatnonzero(requirement.units > QUANTITY_EPSILON).tolist():
        units = float(requirement.units[cook_period])
        purchase_period = max(cook_period - inventory.lead_time, 0)
        is_within_lead_time = cook_period < inventory.lead_time
        safety_stock = 0.0
        if not is_within_lead_time:
            safety_stock = requirement.compute_safety_stock(cook_period, purchase_period)
        shortage = units + safety_stock - inventory.compute_available_units(cook_period)
        pack_count = max(ceil(shortage / pack_size - QUANTITY_EPSILON), 0)
        inventory.receive_units(cook_period, pack_count * pack_size)
        inventory.withdraw_units(cook_period, units)
        yield {
            "order_date": periods.to_date(planning_period + purchase_period),
            "cook_date": periods.to_date(planning_period + cook_period),
            "needed": round(units, 4),
            "packs": pack_count,
            "firm": bool(requirement.provisional_units[cook_period] <= QUANTITY_EPSILON),
            "reserve": round(safety_stock, 4),
            "cost": None if terms.cost is None else round(pack_count * pack_size * terms.cost, 2),
            "late": pack_count > 0 and is_within_lead_time,
            "pack_size": pack_size,
        }


def _iter_recipe_warnings(
    dishes: pl.DataFrame, bill_of_materials: BillOfMaterials, source_labels: dict[str, str]
) -> Iterator[str]:
    """Yield warnings about `dishes` that have no recipe, or whose recipe is by weight."""
    row_numbers = bill_of_materials.product_row_numbers
    missing_recipes = [
        f"{recipe} (row {row_numbers[item]})" if item in row_numbers else recipe
        for item, recipe in dishes.filter(pl.col("dish").is_null()).select("item", "recipe").rows()
    ]
    if missing_recipes:
        yield (
            f"{source_labels['recipes']} has no recipe for these items of "
            f"{source_labels['products']}, so nothing is bought for them: "
            f"{format_truncated_list(missing_recipes, MAX_LISTED_NAMES)}."
        )
    unit_by_recipe = {
        recipe: bill_of_materials.unit_by_ingredient.get(dish)
        for recipe, dish in dishes.select("recipe", "dish").rows()
    }
    weighed_recipes = [
        f"1 {unit} of {recipe}"
        for recipe, unit in unit_by_recipe.items()
        if unit and estimate_unit_grams(unit)
    ]
    if weighed_recipes:
        recipe_list = format_truncated_list(weighed_recipes, MAX_LISTED_NAMES)
        yield f"One unit on the cook list is taken to be: {recipe_list}."


def _iter_late_purchase_warnings(purchases: pl.DataFrame) -> Iterator[str]:
    late_ingredients = purchases.filter("late")["ingredient"].unique().sort()
    if len(late_ingredients):
        yield (
            "Needed sooner than its lead time allows: "
            f"{format_truncated_list(late_ingredients, MAX_LISTED_NAMES)}. "
            "If it is already ordered, give that as on_order."
        )


def _iter_ingredient_table_warnings(
    purchases: pl.DataFrame, bill_of_materials: BillOfMaterials, kitchens: set[str], source: str
) -> Iterator[str]:
    """Yield warnings about rows of the ingredients table `source` that are missing or ambiguous."""
    table, display_names = bill_of_materials.ingredient_inventory, bill_of_materials.display_names
    listed_ingredients = {display_names[name] for name in table["name"]}
    if unlisted_ingredients := sorted(set(purchases["ingredient"]) - listed_ingredients):
        yield (
            f"Not in {source}, so bought by the unit with none on hand: "
            f"{format_truncated_list(unlisted_ingredients, MAX_LISTED_NAMES)}."
        )
    unused_kitchens = sorted(set(table["kitchen"].drop_nulls()) - kitchens)
    if kitchens and unused_kitchens:
        kitchen_list = format_truncated_list(unused_kitchens)
        yield f"{source} has rows for a kitchen that cooks nothing: {kitchen_list}."
    shared_rows = table.filter(pl.col("kitchen").is_null(), pl.col("on_hand") > 0)
    if len(kitchens) > 1 and len(shared_rows):
        name_list = format_truncated_list([display_names[name] for name in shared_rows["name"]])
        yield f"{source} names no kitchen, so each holds the stock of: {name_list}."
