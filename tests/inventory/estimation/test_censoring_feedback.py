"""A closed loop over 26 weeks, in which the forecast learns only from the sales of its orders.

Without stockout inference, censored sales would lower the forecast, which would lower the orders
and censor the sales further: the spiral-down effect.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from pytest import approx

from shelfcast.features.feature_context import FeatureContext
from shelfcast.inventory.estimation.discrepancy_rates import estimate_discrepancy_rates
from shelfcast.inventory.estimation.stockout_inference import (
    build_supply_history,
    infer_panel_stockouts,
    sample_discrepancy_evidence,
)
from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.pipeline.context import create_context
from shelfcast.pipeline.forecasting import fit_model_on_subsample
from shelfcast.pipeline.ordering import build_problem
from shelfcast.pipeline.panel import prepare_ordering_data
from shelfcast.synthetic.retailer import generate_retailer

SIMULATED_DAYS = 182
# With two deliveries a week, the model is refitted every four weeks.
PLANS_PER_FIT = 8
FIT_HORIZON = 14
# The last 20 plans are scored. They come from the last three fits.
SCORED_PLAN_COUNT = 20


class ClosedLoopResult(NamedTuple):
    """The demand, sales and forecast totals of a closed-loop simulation, in units."""

    daily_demand: np.ndarray
    daily_sales: np.ndarray
    # The totals over the week after each scored plan:
    forecast: float
    uncensored_forecast: float
    demand: float


def infer_stockouts(panel, inputs):
    """Estimate the discrepancy rates from `panel` and mark its stockouts, as every run does."""
    supply = build_supply_history(panel, inputs, lifo_fraction=0)
    evidence = sample_discrepancy_evidence(panel, supply, panel.series_count)
    return infer_panel_stockouts(panel, supply, estimate_discrepancy_rates([evidence]))


def get_true_demand(retailer, panel, start_period):
    """Return the demand [period, series] of the stores that were open before `start_period`."""
    store_indices = panel.series["store"].replace_strict(retailer.stores["store"], range(6))
    item_indices = panel.series["item"].replace_strict(retailer.products["item"], range(46))
    is_open = retailer.is_on_sale[start_period - 1].any(1)[store_indices.to_numpy()]
    return retailer.demand[:, store_indices.to_numpy(), item_indices.to_numpy()] * is_open


def sum_uncensored_forecasts(run, panel, demand, planning_periods):
    """Return the total forecast of models with the same refit dates that saw the true demand."""
    units = demand[: panel.today_index].astype("f")
    context = FeatureContext(replace(panel, units=units, stockout_fraction=None))
    total = 0
    for first_plan_index in range(0, len(planning_periods), PLANS_PER_FIT):
        origins = planning_periods[first_plan_index : first_plan_index + PLANS_PER_FIT]
        model = fit_model_on_subsample(
            run, FeatureContext(context.panel.slice_before(origins[0])), FIT_HORIZON
        )
        series_indices = np.tile(np.arange(panel.series_count), len(origins))
        forecast = model.predict(context, series_indices, origins.repeat(panel.series_count), 7)
        total += forecast.mean.sum()
    return total


@pytest.fixture(scope="module")
def closed_loop(retailer_settings_path):
    """Return the result of a simulation whose forecasts are fitted to its own censored sales."""
    retailer = generate_retailer(seed=1, store_count=6, day_count=200)
    stores = retailer.stores.with_columns(deliveries=pl.lit("mon,fri"))
    options = {
        "settings": retailer_settings_path,
        "locations": stores,
        "quiet": True,
        "sample": 10_000,
    }
    run = create_context("order", options)
    prepared, _ = prepare_ordering_data(run)
    panel = prepared.partitioned_panel.collect_panel()
    inputs = replace(prepared.inputs, entries=prepared.inputs.entries.clear())
    start_period = panel.today_index - SIMULATED_DAYS
    demand = get_true_demand(retailer, panel, start_period)
    problem = build_problem(
        prepared, start_period, np.ones(panel.series_count, bool), run.settings, run.log
    )
    policy = problem.policy.with_prices_and_menu(panel)

    sales, deliveries = panel.units.copy(), np.nan_to_num(panel.delivered_units)
    simulated_panel = replace(
        panel, units=sales, delivered_units=deliveries, stockout_fraction=None
    )
    inventory = InventoryState(panel.series_count)
    forecast_by_period = {}
    for period in range(start_period, panel.today_index):
        ordering_series = policy.get_forecast_requirements(period)[0]
        if len(ordering_series):
            context = FeatureContext(infer_stockouts(simulated_panel.slice_before(period), inputs))
            if len(forecast_by_period) % PLANS_PER_FIT == 0:
                model = fit_model_on_subsample(run, context, FIT_HORIZON)
            demand_source = PolicyDemandSource(model, context)
            policy.place_orders(inventory, demand_source.predict_sample_paths(policy, period))
            forecast = demand_source.predict_demand(np.arange(panel.series_count), period, 7)
            forecast_by_period[period] = forecast.mean.sum()
        flows = inventory.simulate_day(period, demand[period])
        sales[period], deliveries[period] = flows.sold, flows.delivered

    scored_periods = np.array(list(forecast_by_period)[-SCORED_PLAN_COUNT:])
    return ClosedLoopResult(
        daily_demand=demand[start_period : panel.today_index].sum(1),
        daily_sales=sales[start_period:].sum(1),
        forecast=sum(forecast_by_period[period] for period in scored_periods),
        uncensored_forecast=sum_uncensored_forecasts(run, panel, demand, scored_periods),
        demand=demand[scored_periods[:, None] + np.arange(7)].sum(),
    )


def test_closed_loop_forecast_does_not_spiral_down(closed_loop):
    # The rise in autumn is new to any model, so the reference is a model that saw no censoring.
    assert closed_loop.forecast == approx(closed_loop.uncensored_forecast, rel=0.04)
    assert closed_loop.forecast > 0.9 * closed_loop.demand


def test_closed_loop_fill_rate_does_not_spiral_down(closed_loop):
    early_fill_rate, late_fill_rate = (
        closed_loop.daily_sales[days].sum() / closed_loop.daily_demand[days].sum()
        for days in (slice(14, 70), slice(-56, None))
    )
    assert late_fill_rate > max(0.87, early_fill_rate - 0.025)
