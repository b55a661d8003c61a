"""The progress callback of the Python API."""

import pickle

import pytest
from support.factories import make_products, make_sales

import shelfcast

SALES = make_sales([5] * 30)


@pytest.fixture
def plan_events(capsys):
    events = []
    products = make_products("soup")
    plan = shelfcast.plan(
        SALES.vstack(make_sales([3] * 30, "unlisted")),
        products,
        model="seasonal-naive",
        progress=events.append,
    )
    return plan, events, capsys.readouterr()


def test_callback_receives_each_step_start_and_finish(plan_events):
    _, events, _ = plan_events
    started = [event.text for event in events if event.kind == "step_started"]
    finished = [event.text for event in events if event.kind == "step_finished"]
    assert (
        started == finished == ["Reading", "Laying out the sales", "Fitting the model", "Ordering"]
    )


def test_callback_receives_each_warning(plan_events):
    plan, events, _ = plan_events
    assert plan.warnings
    assert [event.text for event in events if event.kind == "warning"] == plan.warnings


def test_callback_replaces_console_output(plan_events):
    _, _, output = plan_events
    assert (output.out, output.err) == ("", "")


def test_forecaster_reports_to_its_callback():
    events = []
    shelfcast.Forecaster(model="seasonal-naive", progress=events.append).fit(SALES).predict(3)
    assert shelfcast.ProgressEvent("step_finished", "Forecasting") in events


def test_progress_must_be_callable():
    with pytest.raises(shelfcast.InputError) as error_info:
        shelfcast.forecast(SALES, progress=True)
    assert error_info.value.code == "invalid_argument"


@pytest.mark.parametrize("uses_read", [False, True])
def test_forecaster_and_forecast_pickle_without_their_callback(uses_read):
    sales = SALES
    if uses_read:
        sales = shelfcast.read(SALES, make_products("soup"), progress=lambda event: None)
    forecaster = shelfcast.Forecaster(model="seasonal-naive", progress=lambda event: None)
    forecast = forecaster.fit(sales).predict(3)
    restored_forecaster, restored_forecast = pickle.loads(pickle.dumps((forecaster, forecast)))
    assert restored_forecaster.predict(3).table().equals(restored_forecast.table())
