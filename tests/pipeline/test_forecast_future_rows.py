"""`forecast` with a table of future rows."""

import pytest
from support.factories import TODAY, get_date
from support.panel_data import SALES
from support.planning_harness import make_table

import shelfcast
from shelfcast import InputError

FUTURE = make_table(
    "id store item date", ("09", "b", "soup", get_date(3)), ("01", "a", "pie", get_date(0))
)
OPTIONS = {"future": FUTURE, "model": "seasonal-naive", "quiet": True}


def test_submission_follows_order_of_future_rows():
    submission = shelfcast.forecast(SALES, submission=True, **OPTIONS)
    assert submission.columns == ["id", "sales"]
    assert dict(submission.rows()) == pytest.approx({"09": 4, "01": 1}, abs=0.1)
    assert submission["id"].to_list() == ["09", "01"]


def test_weekly_forecast_maps_future_row_to_its_week():
    forecast = shelfcast.forecast(SALES, frequency="week", **OPTIONS)
    assert forecast.select("date", "mean").rows()[0] == (TODAY, pytest.approx(28, abs=0.5))


def test_future_row_before_today_is_rejected():
    with pytest.raises(InputError, match=r"row 1.*before today"):
        shelfcast.forecast(SALES, today=get_date(1), **OPTIONS)
