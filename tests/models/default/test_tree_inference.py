"""`BitParallelForest`, against LightGBM's predictions."""

import lightgbm
import numpy as np
import pytest

from shelfcast.models.default.tree_inference import BitParallelForest


def make_inputs(rng, row_count):
    """Return [row, 6], with an integer column, a binary column and a column with NaN."""
    inputs = rng.normal(size=(row_count, 6)).astype(np.float32)
    inputs[:, 1] = inputs[:, 1].round()
    inputs[:, 2] = inputs[:, 2] > 1
    inputs[rng.random(row_count) < 0.2, 3] = np.nan
    return inputs


@pytest.mark.parametrize(
    ("leaf_count", "tree_count", "row_count"),
    [(2, 3, 1), (31, 40, 9000), (300, 4, 700), (15, 0, 5), (15, 5, 0)],
)
def test_forest_scores_match_lightgbm(leaf_count, tree_count, row_count, rng):
    inputs = make_inputs(rng, 4000)
    target = (
        inputs[:, 0] * inputs[:, 1]
        + inputs[:, 2]
        + np.nan_to_num(inputs[:, 3], nan=5)
        + np.sin(3 * inputs[:, 4])
    )
    params = {
        "num_leaves": leaf_count,
        "min_data_in_leaf": 3,
        "min_gain_to_split": 2,
        "verbosity": -1,
    }
    booster = lightgbm.Booster(params, lightgbm.Dataset(inputs, target, params=params))
    for _ in range(tree_count):
        booster.update()

    test_inputs = make_inputs(rng, row_count)
    test_inputs[::7, 4] = np.nan  # This column had no NaN in training.
    if tree_count and row_count:  # Include the float32 that is nearest to a threshold.
        root = booster.dump_model()["tree_info"][0]["tree_structure"]
        test_inputs[0, root["split_feature"]] = root["threshold"]
    expected = booster.predict(test_inputs, raw_score=True) if row_count else np.zeros(0)
    forest = BitParallelForest.from_model_string(booster.model_to_string())
    scores = forest.compute_score(np.ascontiguousarray(test_inputs.T))
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_forest_scores_single_leaf_tree():
    inputs = np.zeros((50, 2), np.float32)
    booster = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(inputs, np.full(50, 2.5)), 3)
    forest = BitParallelForest.from_model_string(booster.model_to_string())
    assert forest.compute_score(inputs.T).tolist() == [2.5] * 50
