"""The contributions and importances of the default model's trees, against independent answers."""

from itertools import combinations
from math import factorial

import lightgbm
import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.analysis_sales import EXPLAIN_OPTIONS
from support.factories import make_sales
from support.model_inputs import prepare_model_inputs

import shelfcast
from shelfcast import models
from shelfcast.models.availability_rules import build_forecast_index
from shelfcast.models.default.contributions import compute_tree_shap
from shelfcast.models.design_matrix import DesignMatrix

MODEL_OPTIONS = {"known": "promo", "leaves": 4, "trees": 8, **EXPLAIN_OPTIONS}


@pytest.fixture(scope="module")
def sales():
    """The promotion has an effect only at the weekend, an interaction that needs trees."""
    rng = np.random.default_rng(7)
    promotion_masks = rng.random((6, 280)) < 0.4
    is_weekend = np.arange(280) % 7 > 4
    return pl.concat(
        make_sales(
            rng.poisson(np.where(is_promoted & is_weekend, 120, 40)),
            str(index),
            promo=is_promoted.astype(int),
        )
        for index, is_promoted in enumerate(promotion_masks)
    )


@pytest.fixture(scope="module")
def context_and_model(sales):
    """Return the feature context of `sales` and a model fitted to it."""
    context, horizon, settings = prepare_model_inputs(sales, **MODEL_OPTIONS)
    return context, models.fit(context, horizon, settings)


def collect_split_features(node):
    """Return the indices of the features on which the subtree at `node` splits."""
    if "leaf_value" in node:
        return set()
    return {
        node["split_feature"],
        *collect_split_features(node["left_child"]),
        *collect_split_features(node["right_child"]),
    }


def compute_conditional_expectation(node, row, known_features):
    """Return the tree's expected output, if only `known_features` of `row` are known."""
    if "leaf_value" in node:
        return node["leaf_value"]
    children = node["left_child"], node["right_child"]
    if node["split_feature"] in known_features:
        child = children[int(row[node["split_feature"]] > node["threshold"])]
        return compute_conditional_expectation(child, row, known_features)
    counts = [child.get("internal_count", child.get("leaf_count")) for child in children]
    values = [compute_conditional_expectation(child, row, known_features) for child in children]
    return np.average(values, weights=counts)


def compute_shapley_values(root, row):
    """Return the Shapley value of each feature of `row`, by enumerating every coalition."""
    shapley_values = np.zeros(len(row))
    features = collect_split_features(root)
    for feature in features:
        for size in range(len(features)):
            weight = (
                factorial(size) * factorial(len(features) - size - 1) / factorial(len(features))
            )
            for coalition in combinations(features - {feature}, size):
                with_feature = compute_conditional_expectation(root, row, {*coalition, feature})
                without_feature = compute_conditional_expectation(root, row, coalition)
                shapley_values[feature] += weight * (with_feature - without_feature)
    return shapley_values


def test_tree_shap_matches_brute_force_shapley_values(context_and_model):
    context, model = context_and_model
    saturday = 278
    promoted_series = context.panel.known_covariates["promo"][saturday].argmax()
    rows = build_forecast_index(context, np.array([promoted_series]), np.array([saturday]), 1)
    design = DesignMatrix.from_index(rows, model.feature_families)
    row = design.to_array(model.tree_feature_names)[:, 0]
    booster = lightgbm.Booster(model_str=model.mean_component.booster.model_string)
    expected = sum(
        compute_shapley_values(tree["tree_structure"], row)
        for tree in booster.dump_model()["tree_info"]
    )
    assert np.abs(expected).max() > 1e-3
    actual = compute_tree_shap(model.mean_component, design, model)[:-1, 0]
    assert actual == approx(expected, abs=1e-6)


def test_importance_table_accounts_for_all_gain_and_splits(sales, context_and_model):
    _, model = context_and_model
    importance = shelfcast.explain(sales, **MODEL_OPTIONS).importance
    assert importance["gain"].sum() == approx(1, abs=1e-4)
    assert importance["splits"].sum() == model.mean_component.booster.get_feature_importance().sum()
