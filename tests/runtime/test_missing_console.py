"""Runs without standard streams, as under pythonw, or with a closed pipe."""

import sys
from unittest.mock import Mock

import pytest
from support.factories import make_poisson_sales

import shelfcast
from shelfcast import InputError
from shelfcast.run_log import RunLog

FORECAST_OPTIONS = {"model": "seasonal-naive", "horizon": 3}


def remove_standard_streams(monkeypatch):
    """Set `sys.stdout` and `sys.stderr` to None, as in a process without a console."""
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(sys, "stdout", None)


def test_forecast_runs_without_standard_streams(rng, tmp_path, monkeypatch):
    remove_standard_streams(monkeypatch)
    sales = make_poisson_sales(rng, [5], 30)
    assert len(shelfcast.forecast(sales, out=tmp_path / "forecast.csv", **FORECAST_OPTIONS)) == 3


def test_forecast_rejects_missing_standard_output_as_destination(rng, monkeypatch):
    remove_standard_streams(monkeypatch)
    with pytest.raises(InputError, match="no standard output"):
        shelfcast.forecast(make_poisson_sales(rng, [5], 30), out="-", **FORECAST_OPTIONS)


@pytest.mark.parametrize("stderr", [None, Mock(write=Mock(side_effect=BrokenPipeError))])
def test_run_log_records_warnings_that_it_cannot_print(stderr, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stderr)
    log = RunLog()
    log.warning("a delivery is late")
    assert log.warnings == ["a delivery is late"]
    assert not capsys.readouterr().out
