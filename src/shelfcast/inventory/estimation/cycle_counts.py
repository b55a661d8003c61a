"""The cycle count list: the series whose count before the next delivery has the highest value."""

import numpy as np
import polars as pl

from shelfcast.arrays import Floats
from shelfcast.inventory.estimation.filter_state import SHRINKAGE_INDEX
from shelfcast.inventory.estimation.filter_updates import ASSUMED_DELIVERY_ERROR
from shelfcast.inventory.estimation.opening_inventory import OpeningInventory
from shelfcast.inventory.estimation.posterior import InventoryPosterior
from shelfcast.inventory.estimation.uncertainty import compute_inventory_uncertainty
from shelfcast.inventory.inventory_state import InventoryBatches
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem

# A store's list is limited to this fraction of its active series, or this count if that is more.
COUNTED_SERIES_FRACTION = 0.05
MIN_COUNTS_PER_STORE = 3
# A count with a lower value than this, in money, is not listed.
MIN_COUNT_VALUE = 0.005
# After this many periods, the sales reveal an inventory error without a count.
MAX_ERROR_DURATION_PERIODS = 10
# A count that finds stock this many periods into a run without sales covers the rest of the run.
COUNT_EVIDENCE_MIN_PERIODS = 1.5
# At least this fraction of the series that stop selling are out of stock, whatever the records say.
MIN_PHANTOM_PROBABILITY = 0.3


def build_cycle_count_list(
    opening: OpeningInventory,
    batches: InventoryBatches,
    order_lines: pl.DataFrame,
    problem: ReplenishmentProblem,
    discrepancy_rates: Floats,
    planning_period: int,
) -> pl.DataFrame:
    """Return a row for each series to count, by store and then by descending `worth`.

    `batches` is the inventory on hand and on order, and `order_lines` are the planned orders.
    `worth` is the expected cost that the count avoids, and `units` is empty for the store to fill.
    """
    posterior, items = opening.posterior, problem.policy.item_parameters
    states = posterior.final_states
    uncertainty = compute_inventory_uncertainty(
        opening, batches, discrepancy_rates, planning_period
    )
    delivery_variance = np.where(
        opening.is_delivery_assumed[0],
        (ASSUMED_DELIVERY_ERROR * uncertainty.delivery_units) ** 2,
        uncertainty.delivery_variance,
    )
    shrinkage_variance = discrepancy_rates[SHRINKAGE_INDEX] * (
        uncertainty.carryover_units + uncertainty.delivery_units
    )
    inventory_variance = uncertainty.on_hand_variance + delivery_variance + shrinkage_variance
    margin = (items.price - items.cost).clip(0) * items.is_orderable
    error_periods = (items.shelf_life - 1).clip(1, MAX_ERROR_DURATION_PERIODS)

    # Inventory uncertainty causes a share of each order's expected loss, in proportion to variance.
    total_variance = 2 * states["demand_variance"] + inventory_variance + 1e-9
    period_loss = _compute_loss_per_period(order_lines, len(states))
    uncertainty_cost = period_loss * inventory_variance / total_variance * error_periods
    uncertainty_cost = uncertainty_cost * (1 - states["pause_probability"]) * (margin > 0)
    # Phantom inventory costs more: it blocks orders, and thus sales, until it would have expired.
    phantom_probability = _estimate_phantom_probability(posterior)
    phantom_probability *= uncertainty.carryover_units > 0
    phantom_cost = phantom_probability * states["demand_level"] * margin * error_periods

    has_inventory = uncertainty.on_hand + uncertainty.delivery_units > 0
    has_demand = (states["demand_level"] > 0) & ~posterior.series_days[-2]["is_unavailable"]
    candidates = problem.series_table.select("store", "item", "name", series=pl.int_range(pl.len()))
    candidates = candidates.with_columns(
        units=pl.lit(None, pl.Float64),
        on_hand=uncertainty.on_hand.round(2),
        give_or_take=states["on_hand_std"].round(1),
        worth=(uncertainty_cost + phantom_cost).round(3),
        why=_select_count_reasons(posterior, phantom_probability, delivery_variance),
        is_active=has_inventory | has_demand,
    )
    return _limit_counts_per_store(candidates)


def _compute_loss_per_period(order_lines: pl.DataFrame, series_count: int) -> Floats:
    """Return the expected lost margin and waste cost per period of each series' next order."""
    loss = pl.col("lost_sales") * pl.col("margin").clip(0) + pl.col("waste") * pl.col("waste_cost")
    cover_periods = (pl.col("last_covered_period") - pl.col("arrival_period") + 1).clip(1)
    next_orders = order_lines.unique("series", keep="first").select(
        "series", loss=(loss / cover_periods).fill_nan(0)
    )
    return np.bincount(next_orders["series"], next_orders["loss"], series_count).astype(float)


def _estimate_phantom_probability(posterior: InventoryPosterior) -> Floats:
    """Return the probability [series] of being out of stock, whatever the book inventory is."""
    states = posterior.final_states
    periods_since_count = len(posterior.series_days) - 1 - states["last_count_day"]
    is_unverified = periods_since_count > states["zero_sales_periods"] - COUNT_EVIDENCE_MIN_PERIODS
    return np.maximum(
        posterior.series_days[-2]["stockout_probability"],
        MIN_PHANTOM_PROBABILITY * states["pause_probability"] * is_unverified,
    )


def _select_count_reasons(
    posterior: InventoryPosterior, phantom_probability: Floats, delivery_variance: Floats
) -> np.ndarray:
    """Return the text [series] of the first reason for a count that applies."""
    states, series_days = posterior.final_states, posterior.series_days
    has_unexplained_sales = series_days["unexplained_probability"][-4:].max(0) > 0.5
    may_be_phantom = (phantom_probability > 0.05) & (series_days[-2]["sales"] == 0)
    mask_by_reason = {
        "Its last delivery may not have come.": states["failure_probability"] > 0.3,
        "More was sold than the records allow.": has_unexplained_sales,
        "It is not selling, so it may not be there.": may_be_phantom,
        "There is no record of its deliveries.": states["is_delivery_assumed"],
        "Much rests on today's delivery.": delivery_variance > states["on_hand_std"] ** 2,
    }
    default_reason = "Its figure may have drifted."
    return np.select(list(mask_by_reason.values()), list(mask_by_reason), default_reason)


def _limit_counts_per_store(candidates: pl.DataFrame) -> pl.DataFrame:
    active_count = pl.col("is_active").sum().over("store")
    max_counts = (COUNTED_SERIES_FRACTION * active_count).ceil().clip(MIN_COUNTS_PER_STORE)
    return (
        candidates.with_columns(max_counts=max_counts)
        .filter(pl.col("worth") >= MIN_COUNT_VALUE)
        .sort("store", "worth", "item", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("store") < pl.col("max_counts"))
        .drop("max_counts", "is_active")
    )
