"""The behavior that every model must have, whichever name selects it."""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.factories import get_date, make_poisson_sales, make_products, make_sales
from support.model_inputs import (
    FAST_MODEL_OPTIONS,
    WEEKDAY_MEANS,
    build_feature_context,
    fit_fast_model,
    make_three_item_sales,
)

import shelfcast
from shelfcast.distributions.accuracy_metrics import DECILES
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models import FittedModel
from shelfcast.models.serialization import ModelSerializer, deserialize_model_value

TRAINED_MODEL_NAMES = ["linear", "mlp", "tcn", "tcn-channels", "lstm", "lightgbm+mlp"]
TODAY_INDEX = 140


class ModelCase(NamedTuple):
    name: str
    model: FittedModel
    context: FeatureContext


def get_model_options(model_name, request):
    if model_name == "chronos":
        checkpoint = request.getfixturevalue("tiny_chronos_checkpoint")
        return {"model": model_name, "pretrained": checkpoint}
    return {"model": model_name}


def predict_next_week(model, context):
    return model.predict(context, np.arange(3), np.full(3, TODAY_INDEX), 7)


@pytest.fixture(scope="module", params=[*TRAINED_MODEL_NAMES, "chronos"])
def case(request):
    model, context = fit_fast_model(
        make_three_item_sales(),
        known="offer",
        today=get_date(0),
        horizon=7,
        epochs=6,
        **get_model_options(request.param, request),
    )
    return ModelCase(request.param, model, context)


def test_predict_recovers_weekdays_offer_and_menu(case):
    bread, cake, soup = predict_next_week(case.model, case.context).mean
    assert cake.max() < 1.5
    assert soup.mean() == approx(30, rel=0.25)
    if case.name != "chronos":  # Its weights are random in this test.
        assert bread == approx(WEEKDAY_MEANS * [1, 1, 2, 1, 1, 1, 1], rel=0.4)


def test_serialization_round_trip_preserves_forecast(case):
    serializer = ModelSerializer()
    text = json.dumps(serializer.serialize_value(case.model))
    restored_model = deserialize_model_value(json.loads(text), serializer.blobs, 1)
    np.testing.assert_array_equal(
        predict_next_week(restored_model, case.context).generate_lattice_paths(),
        predict_next_week(case.model, case.context).generate_lattice_paths(),
    )


def test_feature_families_list_known_covariates_if_used(case):
    assert ("known" in case.model.feature_families) == (case.name != "chronos")


def test_predict_ignores_sales_from_origin_on(case):
    units = case.context.panel.units.copy()
    units[100:] = units[100:] * 3 + 7
    changed_context = FeatureContext(replace(case.context.panel, units=units))
    series, origins = np.array([0, 1, 2, 0]), np.array([100, 100, 100, 50])
    np.testing.assert_array_equal(
        case.model.predict(changed_context, series, origins, 7).compute_quantiles(DECILES),
        case.model.predict(case.context, series, origins, 7).compute_quantiles(DECILES),
    )


def test_predict_supports_long_horizon_and_first_origin(case):
    demand = case.model.predict(case.context, np.array([0, 0]), np.array([TODAY_INDEX, 1]), 40)
    deciles = demand.compute_quantiles(DECILES)
    assert deciles.shape == (2, 40, 9)
    assert 5 < deciles[0, :, 4].mean() < 60
    assert (deciles >= 0).all()
    assert (np.diff(deciles) >= 0).all()


def test_predict_supports_zero_rows(case):
    no_rows = np.zeros(0, int)
    demand = case.model.predict(case.context, no_rows, no_rows, 5)
    assert demand.compute_quantiles(DECILES).shape == (0, 5, 9)


def test_predict_supports_unseen_series_and_missing_covariates(case, rng):
    future = make_sales([0] * 7, "new", "quay", end_offset=7).drop("units")
    context = build_feature_context(make_poisson_sales(rng, [20, 20], store="quay"), future=future)
    assert predict_next_week(case.model, context).mean.mean(1) == approx([20, 20, 20], rel=0.6)


@pytest.mark.parametrize("model_name", [*TRAINED_MODEL_NAMES, "seasonal-naive", "chronos"])
def test_order_supports_history_shorter_than_look_back(model_name, request):
    options = FAST_MODEL_OPTIONS | {"epochs": 1} | get_model_options(model_name, request)
    stock = pl.DataFrame({"store": "high street", "item": "soup", "units": [0]})
    sales = make_sales([18, 22, 20, 19, 21, 20])
    orders = shelfcast.order(sales, make_products(shelf_life=1), stock=stock, **options)
    assert 12 <= orders["units"].item() <= 32


@pytest.mark.parametrize("units", [[5], [5, 5], [0] * 20, [0] * 19 + [5]])
@pytest.mark.parametrize("model_name", ["linear+tcn-channels", "mlp"])
def test_forecast_of_sparse_history_is_small(model_name, units):
    options = FAST_MODEL_OPTIONS | {"epochs": 1}
    forecast = shelfcast.forecast(make_sales(units), model=model_name, **options)
    assert len(forecast) == 14
    assert forecast["mean"].is_between(0, 12).all()


@pytest.mark.parametrize("model_name", ["lightgbm", "seasonal-naive"])
@pytest.mark.parametrize("units", [[4], [4, 4], [4] * 9, [0] * 30, [4] * 400])
def test_forecast_of_constant_history_equals_its_level(units, model_name):
    forecast = shelfcast.forecast(make_sales(units), model=model_name, quiet=True)
    assert forecast["mean"].mean() == approx(units[0], abs=0.5)
