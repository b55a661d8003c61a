"""The cutoffs of rolling-origin windows."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shelfcast.analysis.backtest.windows import compute_cutoffs
from shelfcast.panel.periods import Periods

DAILY_PERIODS = Periods("day", np.datetime64("2024-01-01"))


@given(st.integers(60, 200), st.integers(1, 10), st.integers(1, 4), st.integers(1, 10))
def test_compute_cutoffs_steps_back_from_end_of_sales(end, horizon, window_count, step):
    cutoffs = compute_cutoffs(end, DAILY_PERIODS, horizon, window_count, step)
    assert np.diff(cutoffs).tolist() == [step] * (window_count - 1)
    assert cutoffs[-1] + horizon == end


@given(st.integers(7, 59), st.integers(1, 10), st.integers(1, 10))
def test_compute_cutoffs_covers_all_periods_from_first_cutoff(first_cutoff, horizon, step):
    end = 60
    cutoffs = compute_cutoffs(
        end, DAILY_PERIODS, horizon, step=min(step, horizon), first_cutoff=first_cutoff
    )
    tested_periods = {cutoff + offset for cutoff in cutoffs for offset in range(horizon)}
    assert tested_periods >= set(range(first_cutoff, end))
    assert min(tested_periods) == first_cutoff
    assert cutoffs[-1] < end
    assert all(cutoff + horizon < end for cutoff in cutoffs[:-1])
