"""A planning session over a chain in several partitions."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.factories import get_date, make_poisson_sales, make_products

import shelfcast
from shelfcast.models.external_forecast import ExternalForecastAdapter
from shelfcast.pipeline.forecasting import predict_demand

FAST_OPTIONS = {"model": "seasonal-naive", "quiet": True, "threads": 1}
PRODUCTS = make_products("a", "b")


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(5)
    return pl.concat(
        make_poisson_sales(rng, [20, 8], 120, store) for store in ("east", "north", "west")
    )


@pytest.mark.parametrize(("block_size", "partition_count"), [(100, 3), (10**6, 1)])
def test_external_forecast_is_unchanged_by_partitioning(sales, block_size, partition_count):
    table = shelfcast.forecast(sales, **FAST_OPTIONS)
    data = shelfcast.read(sales, PRODUCTS, block_size=block_size, **FAST_OPTIONS)
    prepared = data.session.initial_state.prepared
    adapter = ExternalForecastAdapter.from_forecast(
        shelfcast.Forecast.from_table(table), prepared.panel_index, prepared.panel_index.today_index
    )
    demand = predict_demand(prepared.partitioned_panel, adapter, 14)
    assert len(prepared.partitioned_panel.panels) == partition_count
    assert demand.compute_quantiles([0.9]).ravel().tolist() == table["q90"].to_list()


def test_partitioned_session_follows_journal_as_new_run_does(sales, tmp_path):
    arguments = {"journal": tmp_path / "journal.db", "block_size": 100, **FAST_OPTIONS}
    shelfcast.plan(sales, PRODUCTS, **arguments)
    data = shelfcast.read(sales, PRODUCTS, **arguments)
    forecast = shelfcast.Forecaster().fit(data).predict()
    delivery = pl.DataFrame({"store": "west", "item": ["b"], "date": get_date(-1), "units": 90})
    shelfcast.record("delivery", delivery, journal=arguments["journal"], quiet=True)
    actual = shelfcast.choose_orders(forecast, shelfcast.estimate_stock(data)).table()
    expected = shelfcast.order(sales, PRODUCTS, forecast=forecast, **arguments)
    assert_frame_equal(actual, expected, check_exact=True)
