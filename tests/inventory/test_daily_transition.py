from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shelfcast.inventory.daily_transition import sample_lifo_demand


@given(st.integers(0, 40), st.sampled_from([0.1, 0.4, 0.83]), st.floats(0.001, 0.999))
def test_sample_lifo_demand_returns_binomial_quantile(demand, lifo_fraction, variate):
    low, high = stats.binom.ppf([variate - 1e-9, variate + 1e-9], demand, lifo_fraction)
    assert low <= sample_lifo_demand(float(demand), lifo_fraction, variate) <= high
