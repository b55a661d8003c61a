"""The running sums, compared with naive implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shelfcast.features.running_sums import compute_decayed_sums, count_since_last_event

VALUE_TABLES = arrays(int, (20, 3), elements=st.integers(0, 9))
MASKS = arrays(bool, (20, 3))


@given(VALUE_TABLES, MASKS, st.integers(1, 7))
def test_compute_decayed_sums_matches_naive_sum(values, is_counted, stride):
    sums = compute_decayed_sums(values, is_counted, 4, stride)
    for origin, column in np.ndindex(21, 3):
        rows = [row for row in range(origin - stride, -1, -stride) if is_counted[row, column]]
        expected = sum(values[row, column] * 0.75**age for age, row in enumerate(rows))
        assert sums[origin, column] == pytest.approx(expected, rel=1e-5)


@given(VALUE_TABLES, MASKS)
def test_count_since_last_event_matches_naive_count(values, is_counted):
    events = values > 6
    counts = count_since_last_event(events, is_counted)
    for origin, column in np.ndindex(21, 3):
        last_event = max((row for row in range(origin) if events[row, column]), default=-1)
        assert counts[origin, column] == is_counted[last_event + 1 : origin, column].sum()
