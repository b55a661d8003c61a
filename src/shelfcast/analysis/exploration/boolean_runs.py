"""Runs of consecutive true values in [period, column] masks."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Ints


class BooleanRuns(NamedTuple):
    """Runs, ordered by column and then by period. Each field is [run]."""

    column: Ints
    first_period: Ints
    last_period: Ints  # inclusive


def find_true_runs(mask: Bools) -> BooleanRuns:
    """Return the maximal runs of true values in each column of `mask` [period, column].

    >>> find_true_runs(np.array([[True, True, False, True]]).T)
    BooleanRuns(column=array([0, 0]), first_period=array([0, 3]), last_period=array([1, 3]))
    """
    transitions = np.diff(mask.T.astype(np.int8), prepend=np.int8(0), append=np.int8(0))
    columns, first_periods = np.nonzero(transitions > 0)
    _, stop_periods = np.nonzero(transitions < 0)
    return BooleanRuns(columns, first_periods, stop_periods - 1)


def fill_unobserved_state(state: Bools, is_observed: Bools) -> Bools:
    """Return `state` [period, column], forward-filled where `is_observed` is false."""
    filled_state = state & is_observed
    for period in range(1, len(filled_state)):
        filled_state[period] |= filled_state[period - 1] & ~is_observed[period]
    return filled_state
