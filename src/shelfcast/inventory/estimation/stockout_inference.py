"""Inference of past stockouts, so that the forecast treats their sales as censored demand."""

from dataclasses import dataclass, replace

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints, accumulate_any
from shelfcast.features.running_sums import (
    compute_decayed_sums,
    compute_prefix_sums,
    count_since_last_event,
)
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.estimation.discrepancy_rates import (
    DiscrepancyEvidence,
    sample_series_by_hash,
)
from shelfcast.inventory.estimation.filter_state import LINE_ASSUMED
from shelfcast.inventory.estimation.observations import (
    InventoryObservations,
    build_inventory_observations,
)
from shelfcast.inventory.estimation.posterior import (
    CONTRADICTION_SPAN_PERIODS,
    InventoryPosterior,
    filter_inventory,
)
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.item_parameters import (
    UNLIMITED_PERIODS,
    compute_shelf_lives,
    resolve_product_rows,
)
from shelfcast.panel.alignment import filter_rows_before_period
from shelfcast.panel.delivery_lines import resolve_delivery_lines
from shelfcast.panel.panel import Panel
from shelfcast.tables.inputs import Inputs

# Without a products table, a series gets the shortest of these shelf lives, in periods, that
# explains this fraction of the sales that an unlimited one explains.
CANDIDATE_SHELF_LIVES = (1, 2, 3, 4, 5, 7, 10, 14)
MIN_EXPLAINED_SALES_FRACTION = 0.995
# A period is marked above this stockout probability. The threshold is lower without a sale,
# because the mark then only excludes the period.
STOCKOUT_THRESHOLD = 0.5
ZERO_SALES_STOCKOUT_THRESHOLD = 0.4
# A series with a larger recent fraction of unexplained sales has another source of supply.
MAX_UNEXPLAINED_PERIOD_FRACTION = 0.4
# Inventory from before the first record may still be selling for at most this many periods.
MAX_INITIAL_STOCK_PERIODS = 14
# An unplanned item that is absent from this many deliveries in a row is taken to be delisted.
DELISTING_DELIVERY_COUNT = 2
# A count that finds phantom inventory marks at most this many preceding periods.
MAX_PHANTOM_PERIODS = 7


@dataclass(frozen=True)
class SupplyHistory:
    """The filter's inputs over the entire span of the delivery records."""

    observations: InventoryObservations
    is_planned: Bools  # [past period, series]: a plan had a line for it, even one of zero units.
    first_reliable_period: Ints  # [series]: from here on, the records cover all its inventory.


def build_supply_history(panel: Panel, inputs: Inputs, lifo_fraction: float) -> SupplyHistory:
    """Return the supply history of `panel`, where `lifo_fraction` of sales take the freshest unit.

    Each series is tracked from its store's first delivery record.
    """
    delivered_units = panel.delivered_units
    if delivered_units is None:
        delivered_units = np.full(panel.units.shape, np.nan)
    stores = SeriesGrouping.from_labels("store", panel.series["store"])
    has_store_record = stores.sum_by_group(~np.isnan(delivered_units)) > 0
    is_tracked = accumulate_any(has_store_record)[:, stores.group_indices]
    first_record = panel.today_index - is_tracked.sum(0)
    if inputs.products is None:
        shelf_life = _infer_shelf_lives(
            np.nan_to_num(delivered_units), np.nan_to_num(panel.units) * is_tracked, lifo_fraction
        )
    else:
        products = resolve_product_rows(inputs.products, panel)
        life_after_arrival, life_after_cook = compute_shelf_lives(products, panel)
        shelf_life = np.minimum(life_after_arrival, life_after_cook - 1).clip(1)[None]

    lines = filter_rows_before_period(resolve_delivery_lines(inputs, panel), panel.today_index)
    observations = build_inventory_observations(
        panel, inputs, lines, (first_record - 1).clip(0), shelf_life - 1, lifo_fraction
    )
    observations = observations.with_assumed_initial_stock(
        (first_record > 0) & (first_record < panel.today_index)
    )
    planned_lines = lines.drop_nulls("planned_units")
    is_planned = np.zeros(panel.units.shape, bool)
    is_planned[planned_lines["period"], planned_lines["series"]] = True
    first_reliable_period = first_record + shelf_life[0].clip(max=MAX_INITIAL_STOCK_PERIODS) - 1
    return SupplyHistory(observations, is_planned, first_reliable_period)


def sample_discrepancy_evidence(
    panel: Panel, supply: SupplyHistory, total_series_count: int
) -> DiscrepancyEvidence | None:
    """Return the evidence of `panel`, a part of `total_series_count` series, or None.

    In a replay or a backtest, the evidence ends before the first test period.
    """
    series_indices = sample_series_by_hash(panel.series, total_series_count)
    stop_period = panel.today_index if panel.test_start_index is None else panel.test_start_index
    observations = supply.observations.select_series(series_indices)
    return DiscrepancyEvidence.from_observations(observations, stop_period)


def infer_panel_stockouts(panel: Panel, supply: SupplyHistory, discrepancy_rates: Floats) -> Panel:
    """Return `panel` with the inferred stockouts added. Reported stockouts are kept unchanged."""
    observations = supply.observations
    posterior = filter_inventory(observations, discrepancy_rates)
    series_days = posterior.series_days
    has_delivery = (observations.units > 0) & (observations.line_status != LINE_ASSUMED)
    has_sales = observations.sales > 0
    periods = np.arange(observations.first_period, panel.today_index + 1)[:, None]
    is_reliable = periods >= supply.first_reliable_period

    threshold = np.where(has_sales, STOCKOUT_THRESHOLD, ZERO_SALES_STOCKOUT_THRESHOLD)
    is_stockout = series_days["stockout_probability"] > threshold
    del threshold
    is_stockout &= series_days["unexplained_probability"] < 0.5
    # A count is also evidence about earlier periods, which would leak into a replay or a backtest.
    if panel.test_start_index is None and series_days["is_phantom"].any():
        is_stockout |= _mark_periods_before_counts(series_days["is_phantom"], has_sales)
    is_contradicted = _mark_contradicted_periods(
        posterior, is_reliable & accumulate_any(has_delivery), has_sales
    )
    is_stockout &= is_reliable & ~is_contradicted & ~observations.is_unavailable

    past = slice(observations.first_period, panel.today_index)
    is_listed = _mark_listed_periods(panel, supply, has_delivery[:-1], has_sales[:-1])
    is_inferred = np.zeros(panel.units.shape, bool)
    is_inferred[past] = is_stockout[:-1] & (is_listed | panel.is_on_menu[past])
    reported = panel.stockout_fraction
    if reported is None:
        reported = np.zeros(is_inferred.shape, np.float32)
    is_inferred &= ~(reported > 0)
    return replace(
        panel, stockout_fraction=reported + is_inferred, is_stockout_inferred=is_inferred
    )


def _mark_contradicted_periods(
    posterior: InventoryPosterior, is_supplied: Bools, has_sales: Bools
) -> Bools:
    """Return [day, series]: the sales of the series or of its store contradict the records."""
    on_day, in_recent_days = posterior.detect_contradictions(is_supplied)
    is_store_contradicted = (on_day | in_recent_days)[:, posterior.observations.store_indices]
    recent_unexplained, recent_selling = (
        compute_decayed_sums(values, has_sales, CONTRADICTION_SPAN_PERIODS)[1:]
        for values in (posterior.series_days["unexplained_probability"], has_sales)
    )
    has_other_supply = recent_unexplained > MAX_UNEXPLAINED_PERIOD_FRACTION * recent_selling
    return is_store_contradicted | has_other_supply


def _mark_listed_periods(
    panel: Panel, supply: SupplyHistory, has_delivery: Bools, has_sales: Bools
) -> Bools:
    """Return [past day, series]: the item had been launched, and had not been delisted."""
    past = slice(supply.observations.first_period, panel.today_index)
    stores = supply.observations.store_grouping
    is_active = has_delivery | has_sales | supply.is_planned[past]
    has_store_delivery = (stores.sum_by_group(has_delivery) > 0)[:, stores.group_indices]
    is_listed = count_since_last_event(is_active, has_store_delivery)[1:] < DELISTING_DELIVERY_COUNT
    is_listed &= count_since_last_event(is_active, ~is_active)[1:] <= 2 * panel.periods.cycle_length
    # A plan has lines of zero units for an item that is still to be launched.
    return is_listed & (accumulate_any(has_delivery) | accumulate_any(panel.units > 0)[past])


def _mark_periods_before_counts(has_count: Bools, has_sales: Bools) -> Bools:
    """Return [day, series]: the runs without sales that lead up to the days of `has_count`."""
    is_marked = np.zeros_like(has_count)
    for _ in range(MAX_PHANTOM_PERIODS):
        is_marked[:-1] = (has_count | is_marked)[1:] & ~has_sales[:-1]
    return is_marked


def _infer_shelf_lives(delivered_units: Floats, sales: Floats, lifo_fraction: float) -> Ints:
    """Return [past period + 1, series]: the shortest shelf life that explains the earlier sales."""
    period_count, series_count = sales.shape
    candidates = np.array([UNLIMITED_PERIODS, *CANDIDATE_SHELF_LIVES[::-1]])
    # Every series is simulated once for each candidate.
    shelf_life = candidates.repeat(series_count)
    inventory = InventoryState(len(shelf_life))
    simulated_sales = np.zeros((period_count, len(shelf_life)), np.float32)
    for period in range(int(delivered_units.any(1).argmax()), period_count):
        batches = InventoryBatches(
            series_index=np.arange(len(shelf_life)),
            units=np.tile(delivered_units[period], len(candidates)),
            arrival_period=np.full(len(shelf_life), period),
            expiry_period=period + shelf_life - 1,
        )
        inventory.add_batches(batches)
        demand = np.tile(sales[period], len(candidates))
        simulated_sales[period] = inventory.simulate_day(period, demand, lifo_fraction).sold
    cumulative = compute_prefix_sums(simulated_sales).reshape(-1, len(candidates), series_count)
    del simulated_sales
    is_sufficient = cumulative >= MIN_EXPLAINED_SALES_FRACTION * cumulative[:, :1] - 1e-3
    return candidates[is_sufficient.cumprod(1).sum(1) - 1]
