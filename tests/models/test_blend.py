"""The weights and the averaged distribution of a blend."""

import numpy as np
import pytest
from pytest import approx
from support.factories import make_poisson_sales
from support.model_inputs import prepare_model_inputs

from shelfcast import models
from shelfcast.distributions.accuracy_metrics import DECILES
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable
from shelfcast.models.blend import blend_distributions, optimize_blend_weights
from shelfcast.run_log import RunLog


@pytest.mark.parametrize(
    ("member_biases", "expected_weights"),
    [((60, 0), [0, 1]), ((0, 0), [0.5, 0.5]), ((70, -30), [0.3, 0.7])],
)
def test_blend_weights_cancel_member_biases(rng, member_biases, expected_weights):
    units = rng.normal(100, 10, 2000)
    true_deciles = np.tile(np.quantile(units, DECILES), (len(units), 1))
    member_deciles = np.array([true_deciles + bias for bias in member_biases])
    assert optimize_blend_weights(units, member_deciles) == approx(expected_weights)


def test_blend_distributions_averages_means():
    ones, empty = np.ones((1, 2), np.float32), np.zeros(0, np.float32)
    residual_table = ResidualQuantileTable.fit(empty, empty, empty, empty.astype(bool), empty)
    members = [
        DemandDistribution(ones, mean * ones, ones, np.array([False]), residual_table)
        for mean in (10, 30)
    ]
    assert blend_distributions(members, np.array([0.25, 0.75])).mean == approx(25 * ones)


def test_blend_reports_weights_to_log(rng):
    inputs = prepare_model_inputs(make_poisson_sales(rng, [10], 60), model="linear+seasonal-naive")
    events = []
    models.fit(*inputs, RunLog(events.append))
    (event,) = events
    assert event.text.startswith("The blend's weights: linear ")
