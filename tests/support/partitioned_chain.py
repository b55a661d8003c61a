"""A generated chain that is small enough to build both partitioned and unpartitioned."""

from contextlib import contextmanager
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.factories import get_date

from shelfcast.config.models import FEATURE_FAMILIES
from shelfcast.panel.panel import Panel
from shelfcast.pipeline.context import create_context
from shelfcast.pipeline.inputs import load_inputs
from shelfcast.pipeline.panel import build_panel

STORE_COUNT = 9
ITEM_COUNT = 6
PAST_DAY_COUNT = 420
FUTURE_DAY_COUNT = 7
# This splits the complete history into three partitions.
THREE_PARTITION_BLOCK_SIZE = 8000


@contextmanager
def enable_small_partitions():
    """Partition any chain that is larger than one `block_size`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shelfcast.execution.partition_layout.MAX_UNPARTITIONED_BLOCKS", 1)
        yield


def make_chain_options():
    """Return the chain's tables and holiday region as the options of a command.

    The sales have rows only for days with a sale, so covariates must be filled from other series.
    """
    rows = _generate_daily_rows()
    is_past = pl.col("date") < get_date(0)
    stores = rows["store"].unique().sort()
    menu = {
        "item": ["i0", "new"],
        "from": [get_date(-200), get_date(2)],
        "to": get_date(90),
        "like": [None, "i3"],
    }
    chain_events = {"date": [get_date(-30), get_date(3)]}
    store_events = {
        "store": ["s1", "s7"],
        "from": get_date(-9),
        "to": get_date(4),
        "kind": ["a", "b"],
    }
    return {
        "sales": rows.filter(is_past, pl.col("units") > 0),
        "future": rows.filter(~is_past).drop("units", "range"),
        "locations": pl.DataFrame({"store": stores, "market": ["a", "b", "c"] * 3}),
        "menu": pl.DataFrame(menu),
        "join": [pl.DataFrame(chain_events), pl.DataFrame(store_events)],
        "holidays": "DE",
    }


def build_panel_with_log(**options):
    """Return the partitioned panel of a forecast with `options`, and the run's log."""
    context = create_context("forecast", {"quiet": True, "features": FEATURE_FAMILIES, **options})
    return build_panel(context, load_inputs(context).inputs).partitioned_panel, context.log


def assert_panels_equal(actual, expected):
    for field in fields(Panel):
        actual_value, expected_value = getattr(actual, field.name), getattr(expected, field.name)
        if field.name == "series":
            assert_frame_equal(actual_value, expected_value)
        elif field.name == "static_covariates":
            assert_frame_equal(pl.DataFrame(actual_value), pl.DataFrame(expected_value))
        else:
            np.testing.assert_equal(actual_value, expected_value, field.name)


def _generate_daily_rows():
    rng = np.random.default_rng(3)
    day_count = PAST_DAY_COUNT + FUTURE_DAY_COUNT
    stores, items, days = np.indices((STORE_COUNT, ITEM_COUNT, day_count)).reshape(3, -1)
    is_on_offer = (rng.random((ITEM_COUNT, day_count)) < 0.1)[items, days]
    rain = rng.random((STORE_COUNT, day_count)).round(2)[stores, days]
    weekday_factors = np.where(days % 7 == 2, 1.3, 1.0)
    means = (0.4 + stores) * (0.2 + items) / 4 * (1 + is_on_offer) * weekday_factors
    is_weekly_closure = (stores == 2) & (days % 7 == 0)
    is_before_opening = (stores == 8) & (days < 380)
    means[is_weekly_closure | is_before_opening] = 0
    return pl.DataFrame(
        {
            "store": [f"s{store}" for store in stores],
            "item": [f"i{item}" for item in items],
            "date": [get_date(day - PAST_DAY_COUNT) for day in days.tolist()],
            "offer": is_on_offer,
            "rain": rain,
            "festival": np.where(days % 45 == 0, "fair", np.where(days % 31 == 0, "market", "")),
            "price": (2 + items + rng.random(len(days))).round(1),
            "units": rng.poisson(means) * np.where(items == 5, 0.3, 1),
            "range": np.where(items < 2, "soup", "salad"),
        }
    )
