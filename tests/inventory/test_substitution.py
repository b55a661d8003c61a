from dataclasses import replace

import numpy as np
import pytest
from markdown_optimum import compute_poisson_pmf
from optimum import InventoryCase
from scipy import stats

from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.inventory.simulation.steady_state import SIMULATION_START_PERIOD
from shelfcast.inventory.substitution import SubstitutionGroups

# The rows are demand, sellable units and mean demand. The first series is 8 units short.
STOCKOUT_DAY = np.array([[10, 0, 1, 1, 3], [2, 9, 9, 9, 3], [5, 5, 1, 3, 5]], float)


def make_groups(*group_indices):
    """Return the groups with one of `group_indices` per series and a substitution rate of 0.5."""
    return SubstitutionGroups(0.5, np.array(group_indices), np.zeros(len(group_indices), int))


def test_substitution_demand_goes_to_in_stock_items_by_mean_demand():
    groups = make_groups(0, 1, 0, 0, 0)
    assert groups.sample_substitution_demand(*STOCKOUT_DAY, None).tolist() == [0, 0, 1, 3, 0]


def test_sampled_substitution_demand_has_expected_mean():
    groups = make_groups(0, 1, 0, 0, 0).repeat_series(4000)
    rng = np.random.default_rng(0)
    samples = groups.sample_substitution_demand(*np.tile(STOCKOUT_DAY, 4000), rng)
    assert samples.reshape(-1, 5).mean(0) == pytest.approx([0, 0, 1, 3, 0], rel=0.05)


def test_lost_margin_fraction_is_one_only_without_substitutes():
    mean_demand, margin = np.array([4.0, 4, 4, 0, 4]), np.array([6.0, 3, 6, 6, 6])
    fractions = make_groups(0, 0, 1, 1, 2).compute_lost_margin_fraction(mean_demand, margin, 1)
    assert fractions[[0, 1, 2, 4]] == pytest.approx([1 - 1 / 6, 1 - 2 / 3, 1, 1], abs=1e-4)


def test_inflow_rate_matches_expected_substitution_demand():
    groups = make_groups(0, 0, 0, 1)
    mean_demand, unmet_demand = np.array([10.0, 10, 20, 5]), np.array([3.0, 0, 0, 2])
    expected = groups.sample_substitution_demand(
        mean_demand + unmet_demand, mean_demand + np.array([0, 9, 9, 0]), mean_demand, None
    )
    inflow_rate = groups.compute_inflow_rate(mean_demand, unmet_demand)
    assert inflow_rate * mean_demand == pytest.approx(expected)


def test_place_orders_covers_substitution_inflow():
    case = InventoryCase(np.full(7, 30.0), compute_poisson_pmf, 1, 60)
    policy = case.build_policy().select_independent_series(np.zeros(2, int))
    policy = replace(policy, substitution_inflow_rate=np.array([0, 0.2]))
    paths = SamplePaths(
        SIMULATION_START_PERIOD, case.weekly_demand.select_rows([0, 0]), np.arange(2), 7, 1
    )
    units = policy.place_orders(InventoryState(2), paths)[0].batches.units
    assert units == pytest.approx(stats.poisson.ppf(0.6, [30, 36]), abs=1)
