"""Measures of how well the past values of a time series predict it."""

import numpy as np
import polars as pl

from shelfcast.arrays import Floats

# The highest order of the autoregressions that are fitted to the differenced series.
MAX_AUTOREGRESSION_LAGS = 12


def compute_autocorrelation(values: Floats, max_lag: int) -> pl.DataFrame:
    """Return the sample autocorrelation of `values` [period] at each lag from 1 to `max_lag`.

    Lags beyond half the length are omitted, and so are all lags if `values` is constant.

    >>> compute_autocorrelation(np.array([1.0, 3, 1, 3]), 7)["autocorrelation"].to_list()
    [-0.75, 0.5]
    """
    deviations = values - values.mean()
    lag_count = min(max_lag, len(deviations) // 2) if np.ptp(deviations) > 0 else 0
    lags = np.arange(1, lag_count + 1)
    sum_of_squares = deviations @ deviations
    correlations = [deviations[lag:] @ deviations[:-lag] / sum_of_squares for lag in lags]
    return pl.DataFrame({"lag": lags, "autocorrelation": np.array(correlations)})


def fit_autoregressions(values: Floats) -> pl.DataFrame:
    """Return the adjusted R² of autoregressions on the first differences of `values` [period].

    There is one least-squares fit for each order up to `MAX_AUTOREGRESSION_LAGS`. All fits use the
    same rows, so that they can be compared.
    """
    differences = np.diff(values)
    # A third of the length leaves at least twice as many rows as lags.
    max_lag = min(MAX_AUTOREGRESSION_LAGS, len(differences) // 3)
    target = differences[max_lag:]
    lag_count = max_lag if len(target) > 2 and np.ptp(target) > 0 else 0
    lags = np.arange(1, lag_count + 1)
    lagged_columns = [differences[max_lag - lag : -lag] for lag in lags]
    design = np.column_stack([np.ones(len(target)), *lagged_columns])
    adjusted_r2 = []
    for column_count in lags + 1:
        coefficients, _, rank, _ = np.linalg.lstsq(design[:, :column_count], target)
        residuals = target - design[:, :column_count] @ coefficients
        residual_variance = residuals @ residuals / (len(target) - rank)
        adjusted_r2.append(1 - residual_variance / target.var(ddof=1))
    return pl.DataFrame({"lags": lags, "adjusted_r2": np.array(adjusted_r2)})
