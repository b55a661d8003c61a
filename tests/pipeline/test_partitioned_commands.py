"""Each command gives the same result for a partitioned and an unpartitioned chain."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.factories import get_date, make_poisson_sales, make_products, make_sales
from support.partitioned_chain import ITEM_COUNT, enable_small_partitions, make_chain_options

import shelfcast

# This splits the latest 90 days into three partitions.
PARTITION_OPTIONS = {"block_size": 1900}
FAST_FIT_OPTIONS = {"sample": 1000, "trees": 10}


class ResultPair(NamedTuple):
    unpartitioned: Any
    partitioned: Any


@pytest.fixture(scope="module", autouse=True)
def small_partitions():
    with enable_small_partitions():
        yield


@pytest.fixture(scope="module")
def chain_options():
    """Only the latest 90 days. `tests/execution` compares the features over a longer history."""
    options = make_chain_options()
    return options | {
        "sales": options["sales"].filter(pl.col("date") >= get_date(-90)),
        "join": [],
        "holidays": None,
        "features": "levels,peers,known",
        "quiet": True,
    }


@pytest.fixture(scope="module")
def stored_model_options(chain_options, tmp_path_factory):
    """The chain with one fitted model, so that only the partitions differ between two runs."""
    model_path = shelfcast.fit(
        **chain_options | FAST_FIT_OPTIONS | {"future": None},
        today=get_date(-28),
        out=tmp_path_factory.mktemp("model") / "chain.model",
    )
    return chain_options | {"model_file": model_path}


@pytest.fixture(scope="module")
def limited_kitchen_options(stored_model_options):
    store_kitchens = pl.Series("kitchen", ["north", "south", "free"] * 3)
    items = [f"i{item}" for item in range(ITEM_COUNT)]
    override = {"store": ["s5"], "item": "i2", "from": get_date(1), "to": get_date(1), "units": 77}
    return stored_model_options | {
        "locations": stored_model_options["locations"].with_columns(store_kitchens),
        "kitchens": pl.DataFrame({"kitchen": ["north", "south"], "capacity": 25}),
        "products": make_products(*items, "new", cost=1.0),
        "overrides": pl.DataFrame(override),
    }


@pytest.fixture(scope="module")
def limited_kitchen_plans(limited_kitchen_options):
    stock = pl.DataFrame({"store": ["s3", "s7"], "item": "i4", "units": [5, 9]})
    return run_both_layouts(shelfcast.plan, limited_kitchen_options | {"stock": stock})


@pytest.fixture(scope="module")
def edge_case_options():
    """A chain with a closed store, a new one, one without deliveries and one without a product."""
    rng = np.random.default_rng(7)
    sales = pl.concat(
        [
            *(make_poisson_sales(rng, [9, 14], 70, store) for store in ("busy", "other", "remote")),
            make_sales([8] * 30, "a", "closed", end_offset=-40),
            make_sales([8] * 70, "unpriced", "odd"),
        ]
    )
    menu = {"store": ["new"], "item": "b", "from": get_date(1), "to": get_date(60)}
    sent_orders = {"store": ["busy"], "item": "a", "delivery_date": get_date(-3), "units": 30}
    return {
        "sales": sales.with_columns(note=pl.when(pl.col("units") > 15).then(pl.lit("fair"))),
        "known": "note",
        "products": make_products("a", "b"),
        "menu": pl.DataFrame(menu),
        "locations": pl.DataFrame({"store": ["remote"], "closed_days": "mon-sun"}),
        "sent": pl.DataFrame(sent_orders),
        "model": "seasonal-naive",
        "features": "levels,known",
        "quiet": True,
    }


@pytest.fixture
def store_partition_options(tmp_path):
    """Partitions of about one store, whose files are also written."""
    return {"block_size": 100, "out": tmp_path}


def run_both_layouts(command, options, partition_options=PARTITION_OPTIONS):
    return ResultPair(command(**options), command(**options | partition_options))


def assert_tables_close(actual, expected):
    """Allow a few differences: sums in another order can round a quantile or an order otherwise."""
    assert actual.shape == expected.shape
    assert len(actual) > 0
    for actual_column, expected_column in zip(actual, expected, strict=True):
        if actual_column.dtype.is_numeric():
            is_match = np.isclose(
                actual_column, expected_column, rtol=0.02, atol=0.02, equal_nan=True
            )
        else:
            is_match = actual_column.eq_missing(expected_column)
        assert is_match.mean() > 0.97, actual_column.name


def test_forecast_is_independent_of_partitions(stored_model_options):
    unpartitioned, partitioned = run_both_layouts(shelfcast.forecast, stored_model_options)
    assert_tables_close(partitioned, unpartitioned)


# A single window is forecast from a panel that ends at its cutoff, which is another code path.
@pytest.mark.parametrize("window_count", [2, 1])
def test_backtest_is_independent_of_partitions(stored_model_options, window_count):
    unpartitioned, partitioned = run_both_layouts(
        shelfcast.backtest, stored_model_options | {"windows": window_count}
    )
    assert_tables_close(
        unpartitioned.forecasts.filter(model="stored"), partitioned.forecasts.filter(model="stored")
    )


@pytest.mark.parametrize("table_name", ["orders", "pack_list", "forecast"])
def test_plan_table_is_independent_of_partitions(limited_kitchen_plans, table_name):
    unpartitioned, partitioned = limited_kitchen_plans
    assert_tables_close(getattr(partitioned, table_name), getattr(unpartitioned, table_name))


def test_plan_warnings_are_independent_of_partitions(limited_kitchen_plans):
    unpartitioned, partitioned = limited_kitchen_plans
    assert partitioned.warnings == unpartitioned.warnings


def test_partitioned_plan_applies_override(limited_kitchen_plans):
    orders = limited_kitchen_plans.partitioned.orders
    assert orders.filter(store="s5", item="i2")["units"].item() == 77


def test_partitioned_plan_respects_kitchen_capacity(limited_kitchen_plans):
    cook_list = limited_kitchen_plans.partitioned.cook_list
    assert 24 <= cook_list.filter("firm", kitchen="south")["units"].sum() <= 25


def test_replay_is_independent_of_partitions(limited_kitchen_options):
    unpartitioned, partitioned = run_both_layouts(
        shelfcast.replay, limited_kitchen_options | {"start": get_date(-5)}
    )
    assert_tables_close(partitioned.ledger, unpartitioned.ledger)
    policy_pairs = zip(
        partitioned.summary["policies"], unpartitioned.summary["policies"], strict=True
    )
    for actual, expected in policy_pairs:
        assert actual["total_cost"] == pytest.approx(expected["total_cost"], rel=0.01)


def test_plan_handles_partitions_of_edge_case_stores(edge_case_options, store_partition_options):
    unpartitioned, partitioned = run_both_layouts(
        shelfcast.plan, edge_case_options, store_partition_options
    )
    assert {"new", "odd"} <= set(partitioned.orders["store"])
    assert partitioned.warnings == unpartitioned.warnings
    columns = ["store", "item", "delivery_date", "firm", "stock_source"]
    assert_frame_equal(partitioned.orders[columns], unpartitioned.orders[columns])
    np.testing.assert_allclose(partitioned.orders["units"], unpartitioned.orders["units"], atol=2)


def test_replay_handles_partitions_of_edge_case_stores(edge_case_options, store_partition_options):
    unpartitioned, partitioned = run_both_layouts(
        shelfcast.replay, edge_case_options | {"start": get_date(-7)}, store_partition_options
    )
    expected_fill_rate = unpartitioned.summary["fill_rate"]
    assert partitioned.summary["fill_rate"] == pytest.approx(expected_fill_rate, abs=0.02)


def test_backtest_handles_partitions_of_edge_case_stores(
    edge_case_options, store_partition_options
):
    unpartitioned, partitioned = run_both_layouts(
        shelfcast.backtest, edge_case_options | {"windows": 1}, store_partition_options
    )
    columns = ["store", "item", "date", "mean"]
    assert_frame_equal(partitioned.forecasts[columns], unpartitioned.forecasts[columns])


@pytest.mark.parametrize("model_name", ["lightgbm", "linear+seasonal-naive", "mlp", "tcn-channels"])
def test_backtest_accuracy_is_preserved_by_training_subsample(chain_options, model_name):
    model_options = {"model": model_name, "epochs": 1, "look_back": 14, "windows": 1}
    results = run_both_layouts(shelfcast.backtest, chain_options | FAST_FIT_OPTIONS | model_options)
    unpartitioned_loss, partitioned_loss = (
        result.scores.filter(by="overall", model=model_name)["wql"].item() for result in results
    )
    assert partitioned_loss == pytest.approx(unpartitioned_loss, rel=0.08)


def test_partitioned_explain_contributions_sum_to_forecast(chain_options):
    options = chain_options | FAST_FIT_OPTIONS | PARTITION_OPTIONS
    key_columns = ["store", "item", "date"]

    explanation = shelfcast.explain(**options, most_rows=70, what_if="offer=1")

    sums = explanation.contributions.group_by(key_columns).agg(pl.sum("contribution"))
    comparison = sums.join(shelfcast.forecast(**options), key_columns)
    assert len(comparison) > 30
    assert explanation.what_if["lift"].mean() > 0
    np.testing.assert_allclose(comparison["contribution"], comparison["mean"], atol=0.01)


def test_partitioned_backtest_ignores_sales_after_cutoff(chain_options):
    options = chain_options | FAST_FIT_OPTIONS | PARTITION_OPTIONS | {"windows": 1}
    is_after_cutoff = pl.col("date") >= get_date(-7)
    changed_sales = options["sales"].with_columns(
        units=pl.when(is_after_cutoff).then(pl.col("units") * 2).otherwise("units")
    )

    original = shelfcast.backtest(**options).forecasts
    changed = shelfcast.backtest(**options | {"sales": changed_sales}).forecasts

    assert original["mean"].equals(changed["mean"])
    assert not original["units"].equals(changed["units"])


def test_partitioned_replay_ignores_later_item_launch(chain_options, monkeypatch):
    # The training subsample then has half of the series.
    monkeypatch.setattr("shelfcast.execution.partitioned_panel.CELLS_PER_TRAINING_ROW", 2)
    sales, launch_date, new_item = chain_options["sales"], get_date(-2), "0 new"
    launch_sales = sales.filter(date=launch_date, item=sales["item"][0])
    launch_sales = launch_sales.with_columns(item=pl.lit(new_item))
    options = chain_options | FAST_FIT_OPTIONS | PARTITION_OPTIONS
    options |= {"start": get_date(-6), "products": make_products(*sales["item"].unique())}

    def replay_deliveries_before_launch(replayed_sales):
        ledger = shelfcast.replay(**options | {"sales": replayed_sales}).ledger
        return ledger.filter(pl.col("date") < launch_date, pl.col("item") != new_item)["delivered"]

    expected = replay_deliveries_before_launch(sales)
    actual = replay_deliveries_before_launch(pl.concat([sales, launch_sales]))

    assert actual.equals(expected)
    assert expected.sum() > 0
