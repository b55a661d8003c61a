"""The inventory filter's step for a store's sales. `filter_state` defines the records."""

import math
from typing import Any

import numpy as np

from shelfcast.inventory.estimation import (
    batch_ages,
    demand_smoothing,
    filter_updates,
    probability_grid,
)
from shelfcast.inventory.estimation.demand_smoothing import DemandMoments, compute_tail_probability
from shelfcast.inventory.estimation.filter_state import (
    DEMAND_PAUSE_INDEX,
    SHRINKAGE_INDEX,
    DayRecords,
)
from shelfcast.inventory.estimation.filter_updates import MISREPORT_LIKELIHOOD
from shelfcast.inventory.estimation.probability_grid import (
    DELIVERED,
    DELIVERY_MISMATCH,
    GRID_CELL_COUNT,
    LINE_MISSING,
    UNINFORMATIVE,
    CellLikelihoods,
    sum_state_probability,
)
from shelfcast.runtime.jit import compile_subroutine

# The prior probability that a store is closed without notice.
STORE_CLOSURE_PROBABILITY = 0.003
# The logarithm of that prior grows by this much for each preceding day without sales.
CLOSURE_LOG_GROWTH_PER_DAY = 1.4
# A closure is considered only if a day without sales has a lower likelihood than this.
MAX_OPEN_STORE_LIKELIHOOD = 0.05
# After this many weeks without sales on a weekday, the store is taken to close on that weekday.
WEEKLY_CLOSURE_MIN_WEEKS = 2
# The probability per period that a series' entire inventory is lost.
TOTAL_LOSS_PROBABILITY = 0.0005
# The lower bound, in units, on the mean demand of a series without any earlier sales.
MIN_INITIAL_DEMAND = 0.2


@compile_subroutine
def process_sales(store: Any, series_states: np.ndarray, records: DayRecords) -> None:
    """Condition each series' inventory on the day's sales, then update its demand estimate.

    The second pass needs the store's mismatch probability, to which all series contribute.
    """
    day, store_day, series_days = records
    is_closed = _detect_store_closure(store, series_states, records)
    for index in range(len(series_states)):
        series, series_day = series_states[index], series_days[index]
        if day >= series.start_day and _is_on_sale(series_day, is_closed):
            _update_inventory(store, series, store_day, series_day, day)
    for index in range(len(series_states)):
        series, series_day = series_states[index], series_days[index]
        if not math.isnan(series_day.sales) and _is_on_sale(series_day, is_closed):
            _update_demand(store, series, series_day, day)


@compile_subroutine
def _is_on_sale(series_day: Any, is_store_closed: bool) -> bool:
    if series_day.sales > 0:
        return True
    if series_day.is_unavailable:
        return False
    return not is_store_closed or math.isnan(series_day.sales)


@compile_subroutine
def _detect_store_closure(store: Any, series_states: np.ndarray, records: DayRecords) -> bool:
    """Return True if the store sold nothing because it was closed, not out of stock or demand.

    Also update the store's runs of days and weeks without sales.
    """
    day, store_day, series_days = records
    weekday = day % store.cycle_length
    for index in range(len(series_states)):
        if series_days[index].sales > 0:
            store.zero_sales_days = 0
            store.zero_sales_weeks[weekday] = 0
            return False

    zero_sales_days = store.zero_sales_days
    is_weekly_closure = (
        store.zero_sales_weeks[weekday] >= WEEKLY_CLOSURE_MIN_WEEKS
        and zero_sales_days < store.cycle_length - 2
    )
    store.zero_sales_weeks[weekday] += 1
    if is_weekly_closure:
        return True
    store.zero_sales_days += 1

    # The likelihoods that an open store sells nothing, by the outcome of its latest delivery.
    matched = mismatched = 1.0
    for index in range(len(series_states)):
        series, series_day = series_states[index], series_days[index]
        if series_day.sales == 0 and not series_day.is_unavailable:
            demand = demand_smoothing.compute_demand_moments(series, weekday)
            demand_probability = compute_tail_probability(series.min_cell_size / 2, demand)
            in_stock_matched = sum_state_probability(series, DELIVERED, 1, GRID_CELL_COUNT)
            in_stock_matched += sum_state_probability(series, LINE_MISSING, 1, GRID_CELL_COUNT)
            in_stock_mismatched = sum_state_probability(
                series, DELIVERY_MISMATCH, 1, GRID_CELL_COUNT
            )
            matched *= 1 - demand_probability * in_stock_matched
            mismatched *= 1 - demand_probability * in_stock_mismatched
    open_likelihood = matched + store.mismatch_probability * (mismatched - matched)
    prior_growth = math.exp(CLOSURE_LOG_GROWTH_PER_DAY * min(zero_sales_days, 9))
    prior = min(STORE_CLOSURE_PROBABILITY * prior_growth, 0.5)
    if matched < MAX_OPEN_STORE_LIKELIHOOD and prior > (1 - prior) * open_likelihood:
        store_day.log_likelihood += math.log(prior)
        return True
    return False


@compile_subroutine
def _update_inventory(store: Any, series: Any, store_day: Any, series_day: Any, day: int) -> None:
    """Apply one period's pauses and shrinkage, then condition on the sales and subtract them."""
    sales = float(series_day.sales)  # NaN if unknown, so that every comparison is false.
    filter_updates.apply_pause_transition(series, store.discrepancy_rates[DEMAND_PAUSE_INDEX])
    if not series.max_cell and not sales > 0:
        return
    demand = demand_smoothing.compute_demand_moments(series, day % store.cycle_length)
    if not series.demand_exposure and sales >= 0:
        # There is no estimate of the demand yet, so center a wide one on the sales.
        initial_mean = max(sales, MIN_INITIAL_DEMAND)
        demand = DemandMoments(initial_mean, initial_mean + sales * sales / 4)
    if sales > 0 and (sales != math.floor(sales) or not series.max_cell):
        probability_grid.rescale_grid(series, sales, store)
    probability_grid.apply_shrinkage(
        series, store.discrepancy_rates[SHRINKAGE_INDEX], TOTAL_LOSS_PROBABILITY
    )
    if series_day.lifo_fraction > 0:
        lifo_units = series_day.lifo_fraction * (sales if sales >= 0 else demand.mean)
        batch_ages.remove_batch_units(series, lifo_units, day, True)

    if math.isnan(sales):
        # Subtract the mean demand instead. Rounding a small mean would bias it.
        imputed_sales = demand.mean
        if demand.mean > 3:
            step_count = probability_grid.round_to_cell(demand.mean, series.min_cell_size)
            imputed_sales = step_count * series.min_cell_size
        cell_count = probability_grid.adjust_book_inventory(series, -imputed_sales)
        probability_grid.subtract_cells(series, cell_count, UNINFORMATIVE)
        return

    half_cell = (series.cell_size if sales > 0 else series.min_cell_size) / 2
    tail_probability = 1.0
    if sales > half_cell:
        tail_probability = compute_tail_probability(sales - half_cell, demand)
    hazard = max(1 - compute_tail_probability(sales + half_cell, demand) / tail_probability, 1e-5)
    unexplained_likelihood = filter_updates.update_with_sales(
        series, sales, hazard, max(demand.mean, sales)
    )
    if series_day.is_stockout:
        probability_grid.subtract_cells(series, 0, CellLikelihoods(1.0, MISREPORT_LIKELIHOOD))
    # This factor is common to all hidden states, but it depends on the discrepancy rates.
    store_day.log_likelihood += math.log(tail_probability)
    likelihood = filter_updates.normalize_and_update_store(store, series, store_day)
    series_day.unexplained_probability = unexplained_likelihood / likelihood


@compile_subroutine
def _update_demand(store: Any, series: Any, series_day: Any, day: int) -> None:
    """Record the stockout probability and the lost demand, and update the demand estimate."""
    sales = float(series_day.sales)
    weekday = day % store.cycle_length
    if sales != math.floor(sales):
        series.min_cell_size = probability_grid.FRACTIONAL_CELL_SIZE

    stockout_probability = 1.0 if series_day.is_stockout else 0.0
    active_probability = 1.0
    if day >= series.start_day:
        mismatch_probability = store.mismatch_probability
        if not series.is_delivery_assumed:
            zero_probability = probability_grid.get_cell_probability(
                series, 0, mismatch_probability
            )
            stockout_probability = max(stockout_probability, zero_probability)
        if not sales > 0:
            active_probability -= filter_updates.sum_pause_probability(series, mismatch_probability)
        series_day.stockout_probability = stockout_probability

    if sales > 0:
        series.zero_sales_periods = 0.0
        series.stockout_periods = 0.0
    else:
        series.zero_sales_periods = series.zero_sales_periods + 1 - stockout_probability
        series.stockout_periods = series.stockout_periods + 1 if stockout_probability > 0.5 else 0.0
        if not series.demand_exposure:
            return

    demand = demand_smoothing.compute_demand_moments(series, weekday)
    censored_demand = 0.0  # The demand beyond the sales, if there was a stockout.
    tail_probability = 1.0
    if stockout_probability > 0.01 and series.demand_exposure:
        censored_demand = demand.mean
        if sales > 0:
            min_demand = max(sales - series.min_cell_size / 2, 0.0)
            tail_probability = compute_tail_probability(min_demand, demand)
            tail_demand = demand_smoothing.estimate_tail_demand(sales, tail_probability, demand)
            censored_demand = tail_demand - sales
        series_day.lost_demand = stockout_probability * censored_demand * active_probability

    weight = 1.0
    if series.demand_exposure:
        # A stockout at a level that demand nearly always reaches carries almost no information.
        censoring = stockout_probability * tail_probability * tail_probability
        weight = active_probability * (1 - censoring)
    error = sales - demand.mean
    censored_error = sales + censored_demand - demand.mean
    squared_error = (1 - stockout_probability) * error * error
    squared_error += stockout_probability * max(demand.variance, censored_error * censored_error)
    expected_demand = sales + stockout_probability * censored_demand
    demand_smoothing.update_demand_estimate(series, weekday, expected_demand, squared_error, weight)
