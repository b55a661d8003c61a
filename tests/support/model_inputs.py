"""Synthetic sales and feature contexts for the tests of the models."""

import numpy as np
import polars as pl
from support.factories import make_sales

import shelfcast
from shelfcast import models
from shelfcast.pipeline import panel as panel_steps
from shelfcast.pipeline.context import create_context
from shelfcast.pipeline.forecasting import fit_model
from shelfcast.pipeline.inputs import load_inputs

FAST_MODEL_OPTIONS = {"epochs": 2, "threads": 1, "quiet": True, "look_back": 21, "sample": 5000}
WEEKDAY_MEANS = np.array([20, 20, 20, 20, 40, 60, 20])  # From Monday.


def prepare_model_inputs(sales, **options):
    """Return the feature context, the horizon and the settings of a forecast of `sales`."""
    run = create_context("forecast", {"sales": sales, "quiet": True} | options)
    context, horizon = panel_steps.build_feature_context(run, load_inputs(run).inputs)
    return context, horizon, run.settings


def build_feature_context(sales, **options):
    context, _, _ = prepare_model_inputs(sales, **options)
    return context


def fit_fast_model(sales, **options):
    """Return a model that is fitted with FAST_MODEL_OPTIONS, and its feature context."""
    context, horizon, settings = prepare_model_inputs(sales, **FAST_MODEL_OPTIONS | options)
    return models.fit(context, horizon, settings), context


def fit_before_period(sales, stop_period, horizon, **options):
    """Return a model that is fitted as in a backtest, and the feature context of all `sales`."""
    run = create_context("forecast", {"sales": sales, "quiet": True} | options)
    partitioned_panel = panel_steps.build_panel(
        run, load_inputs(run).inputs, select_test_start=lambda _: stop_period
    ).partitioned_panel
    model = fit_model(run, partitioned_panel.slice_before(stop_period), horizon)
    return model, partitioned_panel.collect_feature_context()


def forecast_with_small_sample(sales, horizon=3, **options):
    return shelfcast.forecast(sales, quiet=True, horizon=horizon, sample=8000, **options)


def make_identical_items(rng, daily_means, item_count=4, **columns):
    """Return independent Poisson sales around `daily_means` for the items `0`, `1` and so on."""
    return pl.concat(
        make_sales(rng.poisson(daily_means), str(index), **columns) for index in range(item_count)
    )


def make_three_item_sales():
    """Return 140 past and 14 future days of three items, with the covariate `offer`.

    Bread follows WEEKDAY_MEANS and doubles on offer, soup has just returned to the menu, and cake
    is discontinued.
    """
    rng = np.random.default_rng(1)
    offer = (rng.random(154) < 0.25).astype(int)
    offer[-14:] = np.arange(14) == 2
    soup, cake = rng.poisson(30, (2, 154))
    soup[90:134], cake[60:] = 0, 0
    bread = rng.poisson(np.tile(WEEKDAY_MEANS, 22) * (1 + offer))
    no_offer = np.zeros_like(offer)
    return pl.concat(
        [
            make_sales(bread, "bread", end_offset=14, offer=offer),
            make_sales(soup, "soup", end_offset=14, offer=no_offer),
            make_sales(cake, "cake", end_offset=14, offer=no_offer),
        ]
    )


def make_chronos_config_options(version, **chronos_options):
    """Return the constructor arguments for the configuration of a minimal Chronos `version`."""
    patch_sizes = dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 16)
    quantile_levels = [index / 10 for index in range(1, 10)]
    return {
        "d_model": 8,
        "d_kv": 4,
        "d_ff": 8,
        "num_layers": 1,
        "num_heads": 2,
        "chronos_config": {
            "context_length": 64,
            "quantiles": quantile_levels,
            **patch_sizes,
            **chronos_options,
        },
        "chronos_pipeline_class": f"Chronos{version}Pipeline",
    }
