"""Detect sales that are far above the rest of their series."""

import numpy as np

from shelfcast.arrays import Bools, Floats

# A sale is an extreme outlier above this multiple of the 90th percentile of its series' sales.
EXTREME_OUTLIER_RATIO = 10


def flag_extreme_outliers(units: Floats) -> Bools:
    """Return the mask of the extreme outliers in `units` [past period, series].

    The threshold uses the entire history, so an outlier is detected even if it comes first or is
    repeated.

    >>> units = np.array([[99_999, 99_999, 4, 6, 5, 0, 7]], np.float32).T
    >>> np.flatnonzero(flag_extreme_outliers(units))
    array([0, 1])
    """
    sorted_negatives = np.sort(-np.nan_to_num(units), axis=0)
    sale_counts = (sorted_negatives < 0).sum(0)
    # Skip the top tenth of the sales, and at least three of them, but never more than half.
    ranks = np.minimum(np.maximum(sale_counts // 10, 3), sale_counts // 2)
    upper_deciles = -sorted_negatives[ranks.clip(max=len(units) - 1), np.arange(units.shape[1])]
    has_few_sales = sale_counts < 2
    if has_few_sales.any() and not has_few_sales.all():
        # A single sale can only be compared with the other series.
        upper_deciles[has_few_sales] = EXTREME_OUTLIER_RATIO * upper_deciles[~has_few_sales].max()
    return units > EXTREME_OUTLIER_RATIO * (upper_deciles + 2)
