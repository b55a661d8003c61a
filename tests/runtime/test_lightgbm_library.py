"""Training through LightGBM's C API gives the same trees as its Python package."""

import lightgbm
import numpy as np
import pytest

from shelfcast.runtime.lightgbm_library import Booster

DATASET_PARAMS = {"verbosity": -1, "max_bin": 63, "num_threads": 1, "force_col_wise": True}
BOOSTER_PARAMS = DATASET_PARAMS | {
    "num_leaves": 7,
    "feature_fraction": 0.6,
    "seed": 3,
    "monotone_constraints": [0, -1, 0],
}
ROW_COUNT = 500


def remove_params(model_string):
    """Return `model_string` up to its section of training parameters."""
    return model_string.partition("\nparameters:")[0]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_booster_matches_the_python_package(dtype, order, rng):
    matrix = np.asarray(rng.normal(size=(ROW_COUNT, 3)), dtype, order=order)
    target = matrix[:, 0] ** 2 - matrix[:, 1]
    matrix[::7, 0] = np.nan

    def compute_gradient_and_hessian(scores, dataset=None):
        return scores - target, np.ones(ROW_COUNT)

    dataset = lightgbm.Dataset(matrix, np.zeros(ROW_COUNT), params=DATASET_PARAMS)
    expected = lightgbm.Booster(BOOSTER_PARAMS, dataset)
    booster = Booster(matrix, DATASET_PARAMS, BOOSTER_PARAMS)
    for _ in range(5):
        is_finished = expected.update(fobj=compute_gradient_and_hessian)
        assert booster.add_tree(compute_gradient_and_hessian) == is_finished
    expected.rollback_one_iter()
    booster.remove_last_tree()
    assert booster.tree_count == expected.current_iteration() == 4
    assert remove_params(booster.serialize_model()) == remove_params(expected.model_to_string())


def test_add_tree_reports_that_no_split_exists(rng):
    booster = Booster(rng.normal(size=(ROW_COUNT, 3)), DATASET_PARAMS, BOOSTER_PARAMS)
    assert booster.add_tree(lambda scores: (np.zeros(ROW_COUNT), np.ones(ROW_COUNT)))


def test_add_tree_rejects_a_gradient_of_the_wrong_length(rng):
    booster = Booster(rng.normal(size=(ROW_COUNT, 3)), DATASET_PARAMS, BOOSTER_PARAMS)
    with pytest.raises(ValueError, match="must have shape"):
        booster.add_tree(lambda scores: (np.zeros(3), np.ones(3)))


def test_booster_raises_lightgbm_errors(rng):
    with pytest.raises(RuntimeError, match="num_leaves"):
        Booster(rng.normal(size=(ROW_COUNT, 3)), DATASET_PARAMS, {"num_leaves": 1})
