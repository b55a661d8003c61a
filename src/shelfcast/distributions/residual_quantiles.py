"""The empirical distribution of standardized residuals, as a function of dispersion.

Integer sales are jittered uniformly by up to half a unit before anything is measured, and
quantiles are rounded again at the end. One table of continuous quantiles then serves both
slow-moving and fast-moving items. Dispersion is scale ÷ mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.distributions.lattice_sampling import PATH_QUANTILE_LEVELS, compute_normal_scores

KNOT_LEVELS = np.r_[0.0005, PATH_QUANTILE_LEVELS, 0.9995]
# The spacing of the grid of log(scale / mean) on which residual quantiles are tabulated.
LOG_DISPERSION_STEP = 0.25
LOG_DISPERSION_GRID = np.arange(-4.0, 3.6, LOG_DISPERSION_STEP)
NORMAL_MAD_TO_STD_RATIO = 0.7979  # Mean absolute deviation ÷ standard deviation.

# The weight of the gamma prior at each knot, in residuals. It is larger in the tails, which a
# single period could otherwise determine.
GAMMA_PRIOR_PSEUDO_COUNTS = 60 / np.sqrt(2 * np.minimum(KNOT_LEVELS, 1 - KNOT_LEVELS))
# Above this log dispersion, counts are small and their distribution changes quickly, so residuals
# are pooled over a narrower kernel.
SMALL_COUNT_LOG_DISPERSION = -1.3

# The rounding bias is measured on a limited number of rows whose mean is below this many units.
MAX_ROUNDING_BIAS_MEAN = 10
MAX_ROUNDING_BIAS_ROWS = 3000
ROUNDING_BIAS_ITERATIONS = 6


@dataclass(frozen=True)
class ResidualQuantileTable:
    """Quantiles of (demand − mean) ÷ scale at KNOT_LEVELS, for each of LOG_DISPERSION_GRID."""

    quantiles: Floats  # [is_integer, dispersion, knot]
    period_correlations: Floats  # [dispersion]: the correlation between two periods of a forecast

    @classmethod
    def fit(
        cls, jittered_units: Floats, mean: Floats, scale: Floats, is_integer: Bools, weight: Floats
    ) -> Self:
        """Return the kernel-weighted quantiles of the residuals, shrunk towards a gamma prior.

        All arguments are [row]. `jittered_units` come from `add_integer_jitter`, and a `weight` of
        1 is one independent residual. The period correlations are left at 0.
        """
        residuals = (jittered_units - mean) / scale
        order = residuals.argsort(kind="stable")
        residuals, weight, is_integer = residuals[order], weight[order], is_integer[order]
        dispersion_index = compute_dispersion_index(mean, scale)[order]

        quantiles = np.stack([_compute_gamma_quantiles(), _compute_gamma_quantiles()])
        for integer_flag, grid_index in np.ndindex(quantiles.shape[:2]):
            bandwidth = 1 if LOG_DISPERSION_GRID[grid_index] > SMALL_COUNT_LOG_DISPERSION else 3
            distance = np.abs(dispersion_index - grid_index)
            neighbors = np.flatnonzero((is_integer == integer_flag) & (distance < bandwidth))
            kernel_weights = weight[neighbors] * (1 - distance[neighbors] / bandwidth)
            total_weight = kernel_weights.sum()
            if total_weight > 0:
                empirical_quantiles = np.interp(
                    KNOT_LEVELS * total_weight,
                    kernel_weights.cumsum() - kernel_weights / 2,
                    residuals[neighbors],
                )
                credibility = total_weight / (total_weight + GAMMA_PRIOR_PSEUDO_COUNTS)
                curve = quantiles[integer_flag, grid_index]
                curve += credibility * (empirical_quantiles - curve)
        quantiles.sort()
        quantiles -= quantiles[..., 1:-1].mean(-1, keepdims=True)

        table = cls(quantiles.astype(np.float32), np.zeros(len(LOG_DISPERSION_GRID)))
        is_small_count = is_integer & (weight > 0) & (mean[order] < MAX_ROUNDING_BIAS_MEAN)
        rows = np.flatnonzero(is_small_count)
        rows = order[rows[:: len(rows) // MAX_ROUNDING_BIAS_ROWS + 1]]
        table._remove_rounding_bias(mean[rows], scale[rows])
        return table

    @classmethod
    def from_quantiles(cls, levels: Floats, quantiles: Floats, mean: Floats, scale: Floats) -> Self:
        """Return the average standardized form of the forecasts `quantiles` [row, level].

        `mean` and `scale` are [row]. Beyond `levels`, the tails are linear in the normal score.
        """
        kernel_weights = compute_dispersion_kernel(mean, scale, bandwidth=2)
        prior_curves = np.stack(
            [np.interp(levels, KNOT_LEVELS, curve) for curve in _compute_gamma_quantiles()]
        )
        residuals = (quantiles - mean[:, None]) / scale[:, None]
        total_weights = kernel_weights.sum(1, keepdims=True) + 1
        curves = (kernel_weights @ residuals + prior_curves) / total_weights

        level_scores = compute_normal_scores(levels)
        knot_scores = compute_normal_scores(KNOT_LEVELS)
        lower = (level_scores.searchsorted(knot_scores) - 1).clip(0, len(level_scores) - 2)
        slopes = np.diff(curves) / np.diff(level_scores)
        knot_curves = curves[:, lower] + slopes[:, lower] * (knot_scores - level_scores[lower])
        return cls(
            np.stack([knot_curves, knot_curves]).astype(np.float32),
            np.zeros(len(LOG_DISPERSION_GRID)),
        )

    def interpolate_residuals(
        self, mean: Floats, scale: Floats, is_integer: Bools, levels: Floats
    ) -> Floats:
        """Return the [..., level] residual quantiles at `levels`, for `mean` and `scale` [...]."""
        curves = self.quantiles.reshape(-1, len(KNOT_LEVELS))
        knot, knot_fraction = _locate_knots(levels)
        curves = curves[:, knot] + knot_fraction * (curves[:, knot + 1] - curves[:, knot])
        curves = np.ascontiguousarray(curves, np.float32)
        curve_index, curve_fraction = _locate_curves(mean, scale, is_integer)
        residuals = np.diff(curves, axis=0).take(curve_index, 0)
        residuals *= curve_fraction[..., None]
        residuals += curves.take(curve_index, 0)
        return residuals

    def interpolate_row_residuals(
        self, mean: Floats, scale: Floats, is_integer: Bools, levels: Floats
    ) -> Floats:
        """Return the [row, level] residual quantiles at each row's `levels` [row, level]."""
        curve_index, curve_fraction = _locate_curves(mean, scale, is_integer)
        knot, knot_fraction = _locate_knots(levels)
        flat_quantiles = self.quantiles.ravel()

        def interpolate_knots(flat_index: Ints) -> Floats:
            start = flat_quantiles[flat_index]
            return start + knot_fraction * (flat_quantiles[flat_index + 1] - start)

        lower_index = curve_index[..., None] * len(KNOT_LEVELS) + knot
        lower = interpolate_knots(lower_index)
        upper = interpolate_knots(lower_index + len(KNOT_LEVELS))
        return lower + curve_fraction[..., None] * (upper - lower)

    def _remove_rounding_bias(self, mean: Floats, scale: Floats) -> None:
        """Shift the integer curves in place, so that clipping and rounding preserve `mean`.

        They would otherwise add demand to slow-moving items.
        """
        kernel_weights = compute_dispersion_kernel(mean, scale, bandwidth=1)
        is_integer = np.ones(len(mean), bool)
        for _ in range(ROUNDING_BIAS_ITERATIONS):
            residuals = self.interpolate_residuals(mean, scale, is_integer, PATH_QUANTILE_LEVELS)
            units = mean[:, None] + scale[:, None] * residuals
            bias = np.rint(units.clip(0)).mean(1) - mean
            self.quantiles[1] -= (kernel_weights @ bias / (kernel_weights @ scale + 1))[:, None]


def add_integer_jitter(units: Floats, is_integer: Bools, rng: np.random.Generator) -> Floats:
    """Return `units` [row] plus uniform noise on [−0.5, 0.5) where `is_integer`."""
    return units + np.where(is_integer, rng.random(len(units), np.float32) - 0.5, 0)


def compute_dispersion_index(mean: Floats, scale: Floats) -> Floats:
    """Return the fractional index of log(`scale` ÷ `mean`) in LOG_DISPERSION_GRID.

    It is below the last index, so that interpolation always has a next curve.
    """
    log_dispersion = np.log(scale.clip(1e-9) / mean.clip(1e-9))
    index = (log_dispersion - float(LOG_DISPERSION_GRID[0])) / LOG_DISPERSION_STEP
    return index.clip(0, len(LOG_DISPERSION_GRID) - 1.001)


def compute_dispersion_kernel(mean: Floats, scale: Floats, bandwidth: int) -> Floats:
    """Return [dispersion, row]: triangular weights that reach 0 at `bandwidth` grid steps."""
    grid_indices = np.arange(len(LOG_DISPERSION_GRID))[:, None]
    distance = np.abs(compute_dispersion_index(mean, scale) - grid_indices)
    return (1 - distance / bandwidth).clip(0)


def _locate_curves(mean: Floats, scale: Floats, is_integer: Bools) -> tuple[Ints, Floats]:
    """Return the flat index of the curve below each dispersion, and the fraction to the next."""
    dispersion_index = compute_dispersion_index(mean, scale)
    table_offset = np.where(is_integer, len(LOG_DISPERSION_GRID), 0)
    return dispersion_index.astype(int) + table_offset, dispersion_index % 1


def _locate_knots(levels: Floats) -> tuple[Ints, Floats]:
    """Return the index of the knot below each of `levels`, and the fraction to the next."""
    position = np.interp(levels, KNOT_LEVELS, np.arange(len(KNOT_LEVELS)))
    knot = position.astype(int).clip(max=len(KNOT_LEVELS) - 2)
    return knot, position - knot


def _compute_gamma_quantiles() -> Floats:
    """Return [dispersion, knot]: standardized gamma quantiles, by Wilson and Hilferty's cube.

    The dispersion is capped, so that no curve is more skewed than a jittered Poisson variable.
    """
    dispersion = np.exp(LOG_DISPERSION_GRID)[:, None]
    skew = (np.minimum(dispersion, 0.6) / NORMAL_MAD_TO_STD_RATIO / 3) * 0.75
    quantiles = (1 - skew**2 + skew * compute_normal_scores(KNOT_LEVELS)).clip(0) ** 3
    quantiles -= quantiles[:, 1:-1].mean(1, keepdims=True)
    return quantiles / np.abs(quantiles[:, 1:-1]).mean(1, keepdims=True)
