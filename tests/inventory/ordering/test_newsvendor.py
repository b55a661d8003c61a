import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import shelfcast


@pytest.mark.parametrize(
    ("costs", "demand", "expected"),
    [
        ((0.18, 0.70), {"mean": 50, "sd": 8}, (56.603956, 1.997605)),
        ((0.18, 0.70), {"mean": 50}, (56, 1.797235)),
        ((1, 4), {"mean": 6}, (8, 3.570107)),
        ((1, 4), {"mean": 0}, (0, 0)),
    ],
)
def test_newsvendor_matches_textbook_solutions(costs, demand, expected):
    assert shelfcast.newsvendor(*costs, **demand) == pytest.approx(expected, abs=1e-6)


@given(st.floats(0.01, 1e6), st.integers(1, 9))
def test_newsvendor_poisson_order_matches_scipy_quantile(mean, shortage_cost):
    critical_ratio = shortage_cost / (shortage_cost + 1)
    low, high = stats.poisson.ppf(critical_ratio + np.array([-1e-7, 1e-7]), mean)
    assert low <= shelfcast.newsvendor(1, shortage_cost, mean=mean).order <= high


@given(st.lists(st.integers(0, 20), min_size=1, max_size=12), st.integers(1, 5), st.integers(1, 5))
def test_newsvendor_empirical_order_is_smallest_minimizer(samples, leftover_cost, shortage_cost):
    def compute_cost(order, demand):
        return max(leftover_cost * (order - demand), shortage_cost * (demand - order))

    costs = [sum(compute_cost(order, demand) for demand in samples) for order in range(21)]
    solution = shelfcast.newsvendor(leftover_cost, shortage_cost, samples=samples)
    assert solution == pytest.approx((np.argmin(costs), min(costs) / len(samples)))


@pytest.mark.parametrize(
    "demand", [{}, {"sd": 2}, {"mean": -1}, {"samples": []}, {"mean": 3, "samples": [1]}]
)
def test_newsvendor_rejects_invalid_demand(demand):
    with pytest.raises(shelfcast.InputError) as raised:
        shelfcast.newsvendor(1, 1, **demand)
    assert raised.value.code == "invalid_argument"
