"""The commands as Python functions."""

import pandas as pd
import polars as pl
import pytest
from support.command_inputs import NAIVE_MODEL_OPTIONS
from support.factories import make_poisson_sales

import shelfcast
from shelfcast.config.declaration import COMMAND_SUMMARIES


@pytest.mark.parametrize("command_name", COMMAND_SUMMARIES)
def test_command_function_has_docstring(command_name):
    assert getattr(shelfcast, command_name).__doc__


def test_forecast_returns_frame_type_of_sales(rng):
    polars_sales = make_poisson_sales(rng, [5], 30)
    pandas_sales = pd.DataFrame(polars_sales.to_dict(as_series=False))
    polars_forecast = shelfcast.forecast(polars_sales, **NAIVE_MODEL_OPTIONS)
    pandas_forecast = shelfcast.forecast(pandas_sales, **NAIVE_MODEL_OPTIONS)
    assert isinstance(polars_forecast, pl.DataFrame)
    assert isinstance(pandas_forecast, pd.DataFrame)
    assert pandas_forecast["mean"].tolist() == polars_forecast["mean"].to_list()
    assert pandas_forecast["date"].dt.date.tolist() == polars_forecast["date"].to_list()
