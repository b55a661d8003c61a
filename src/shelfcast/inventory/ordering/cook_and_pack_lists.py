"""The production batches of a plan, and their two summaries: the cook list and the pack list."""

import numpy as np
import polars as pl

from shelfcast.inventory.inventory_state import InventoryBatches
from shelfcast.inventory.ordering.kitchen_capacity import KitchenConstraints
from shelfcast.inventory.ordering.perishable_newsvendor import MAX_SHELF_LIFE_PERIODS
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.panel.panel import PanelIndex


def build_production_batches(
    planned_orders: pl.DataFrame,
    batches: InventoryBatches,
    problem: ReplenishmentProblem,
    panel_index: PanelIndex,
) -> pl.DataFrame:
    """Return a row for each batch that is still to be cooked, with its labels from `problem`.

    The rows are the firm ones of `planned_orders`, the provisional ones that are cooked within a
    cycle of the planning period of `panel_index`, and the earlier orders among `batches`.
    `expires` is the last selling date, and is null for a non-perishable item.
    """
    planning_period, periods = panel_index.today_index, panel_index.periods
    earlier_orders = pl.DataFrame(
        {
            "series": batches.series_index,
            "units": batches.units,
            "arrival_period": batches.arrival_period,
            "expiry_period": batches.expiry_period,
        }
    )
    earlier_orders = earlier_orders.filter(pl.col("arrival_period") > planning_period)
    earlier_orders = earlier_orders.with_columns(firm=True)
    new_orders = (
        planned_orders.with_columns(firm=pl.col("order_period") == planning_period)
        .select(earlier_orders.columns)
        .with_columns(order_date=periods.to_dates(planned_orders["order_period"].to_numpy()))
    )
    rows = pl.concat([earlier_orders, new_orders], how="diagonal").filter(pl.col("units") > 0)

    series_indices, arrival_period = rows["series"].to_numpy(), rows["arrival_period"].to_numpy()
    cook_period = problem.policy.get_cook_period(series_indices, arrival_period)
    expiry_period = np.minimum(
        rows["expiry_period"].to_numpy(), arrival_period + MAX_SHELF_LIFE_PERIODS
    )
    expiry_date = pl.Series(periods.to_dates(expiry_period + 1) - np.timedelta64(1, "D"))
    is_perishable = pl.col("expiry_period") - pl.col("arrival_period") < MAX_SHELF_LIFE_PERIODS
    rows = rows.hstack(problem.series_table[series_indices]).with_columns(
        cook_period=cook_period,
        order_date=pl.when(~pl.col("firm")).then("order_date"),
        cook_date=periods.to_dates(cook_period),
        delivery_date=periods.to_dates(arrival_period),
        expires=pl.when(is_perishable).then(expiry_date),
    )
    is_uncooked = pl.col("cook_period") >= planning_period
    is_within_cycle = pl.col("cook_period") < planning_period + periods.cycle_length
    return rows.filter(is_uncooked & (is_within_cycle | pl.col("firm")))


def aggregate_production_runs(production_batches: pl.DataFrame) -> pl.DataFrame:
    """Return the units of `production_batches` by kitchen, recipe, cook date and firmness."""
    keys = "kitchen", "recipe", "cook_date", "cook_period", "firm"
    return production_batches.group_by(keys).agg(pl.sum("units").round(6), pl.max("order_date"))


def build_cook_list(
    production_batches: pl.DataFrame, problem: ReplenishmentProblem
) -> pl.DataFrame:
    """Return the cook list of `production_batches`.

    `order_date` is the planning date by which all of a provisional row is firm. If `problem` has
    batch sizes, the list also has the columns `batches` and `spare`.
    """
    rows = aggregate_production_runs(production_batches).sort(
        "kitchen", "cook_date", "recipe", "firm", descending=[False, False, False, True]
    )
    columns = ["kitchen", "recipe", "cook_date", "units", "firm"]
    constraints = problem.policy.kitchen_constraints
    if constraints is not None and constraints.batch_sizes:
        rows = _add_batch_counts(rows, constraints)
        columns += ["batches", "spare"]
    return rows.select(*columns, "order_date")


def _add_batch_counts(rows: pl.DataFrame, constraints: KitchenConstraints) -> pl.DataFrame:
    """Return `rows` with the `batches` that each starts, and the `spare` units of each run.

    A run's firm row must precede its provisional row, whose units first fill its last batch.
    """
    run_keys = "kitchen", "recipe", "cook_period"
    batch_sizes = [constraints.get_batch_size(*key) or None for key in rows.select(run_keys).rows()]
    rows = rows.with_columns(
        batch_size=pl.Series(batch_sizes, dtype=pl.Float64),
        cumulative_units=pl.col("units").cum_sum().over(run_keys),
    )
    batch_size, cumulative_units = pl.col("batch_size"), pl.col("cumulative_units")
    cumulative_batches = (cumulative_units / batch_size).round(6).ceil()
    earlier_batches = ((cumulative_units - pl.col("units")) / batch_size).round(6).ceil()
    surplus_units = (cumulative_batches * batch_size - cumulative_units).clip(0)
    # The product is null for a recipe without a batch size, and 0 before a run's last row.
    run_surplus = surplus_units * pl.struct(run_keys).is_last_distinct()
    return rows.with_columns(
        batches=cumulative_batches - earlier_batches, spare=run_surplus.round(6)
    )


def add_batch_surplus(production_batches: pl.DataFrame, cook_list: pl.DataFrame) -> pl.DataFrame:
    """Return `production_batches`, scaled up to include the `spare` units of `cook_list`.

    Those units are cooked too, so they consume ingredients.
    """
    if "spare" not in cook_list:
        return production_batches
    keys = ["kitchen", "recipe", "cook_date", "firm"]
    surplus = cook_list.select(
        *keys, surplus_fraction=(pl.col("spare") / pl.col("units")).fill_null(0)
    )
    rows = production_batches.join(surplus, on=keys, nulls_equal=True, maintain_order="left")
    rows = rows.with_columns(pl.col("units") * (1 + pl.col("surplus_fraction")))
    return rows.drop("surplus_fraction")


def build_pack_list(production_batches: pl.DataFrame, panel_index: PanelIndex) -> pl.DataFrame:
    """Return the firm `production_batches` by delivery and by the key columns of `panel_index`.

    Food is packed on the day that it is cooked.
    """
    keys = "kitchen", "delivery_date", *panel_index.key_columns, "name"
    return (
        production_batches.filter("firm")
        .group_by(*keys, "expires", pack_date="cook_date")
        .agg(pl.sum("units").round(6))
        .select(*keys, "units", "expires", "pack_date")
        .sort(*keys, "expires")
    )
