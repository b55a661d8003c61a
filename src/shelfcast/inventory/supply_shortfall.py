"""The distribution of units that are assumed to be in stock today, but may be missing.

An order allows for the shortfall by treating it as additional demand on the first day.
"""

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.distributions.lattice_sampling import (
    PATH_QUANTILE_LEVELS,
    compute_normal_scores,
    get_lattice_permutation,
)

SHORTFALL_DTYPE = np.dtype(
    [
        ("delivery_units", "f4"),  # The units of an unconfirmed delivery.
        ("failure_probability", "f4"),  # The probability that none of them arrived.
        # The probability that a uniformly distributed fraction of them is missing.
        ("short_probability", "f4"),
        ("shrinkage", "f4"),  # The expected shrinkage, in units.
        ("on_hand_std", "f4"),  # The standard deviation of the units on hand.
    ]
)
# Lattice dimensions that no forecast period uses, so the shortfall is independent of demand.
DELIVERY_LOSS_DIMENSION = 1000
INVENTORY_ERROR_DIMENSION = 1001


def compute_expected_shortfall(shortfall: np.ndarray) -> Floats:
    """Return the mean missing units of each element of `shortfall`, of `SHORTFALL_DTYPE`."""
    lost_fraction = shortfall["failure_probability"] + shortfall["short_probability"] / 2
    return shortfall["delivery_units"] * lost_fraction + shortfall["shrinkage"]


def sample_shortfall_paths(shortfall: np.ndarray) -> Floats:
    """Return [row, path]: the missing units of `shortfall` [row] on each sample path.

    A delivery of 40 units that is lost with probability 1/8, and is short with probability 1/4:

    >>> missing = sample_shortfall_paths(np.array([(40, 0.125, 0.25, 0, 0)], SHORTFALL_DTYPE))
    >>> float((missing == 40).mean()), float((missing == 0).mean()), round(float(missing.mean()))
    (0.125, 0.625, 10)
    """
    rows = shortfall[:, None]
    loss_variates = PATH_QUANTILE_LEVELS[get_lattice_permutation(DELIVERY_LOSS_DIMENSION)]
    loss_probability = rows["failure_probability"] + rows["short_probability"]
    lost_fraction = (loss_probability - loss_variates) / rows["short_probability"].clip(1e-9)
    error_permutation = get_lattice_permutation(INVENTORY_ERROR_DIMENSION)
    error_scores = compute_normal_scores(PATH_QUANTILE_LEVELS)[error_permutation]
    return (
        rows["delivery_units"] * lost_fraction.clip(0, 1)
        + rows["shrinkage"]
        + rows["on_hand_std"] * error_scores
    )
