"""A demand distribution with separate quantiles for each cell, for forecasts of other tools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
lazy from scipy.special import gammaincinv

from shelfcast.arrays import Bools, Floats, Ints, concatenate_in_order
from shelfcast.distributions.demand_distribution import CERTAIN_PROBABILITY, DemandDistribution
from shelfcast.distributions.lattice_sampling import PATH_QUANTILE_LEVELS, compute_normal_scores
from shelfcast.distributions.residual_quantiles import (
    KNOT_LEVELS,
    LOG_DISPERSION_GRID,
    ResidualQuantileTable,
)

DEFAULT_PERIOD_CORRELATION = 0.1  # Used if the forecast has no samples to estimate it from.
POINT_FORECAST_LEVEL_CV = 0.15  # A point forecast m is given the variance m + (this × m)².
GAMMA_QUANTILE_LEVELS = np.array(
    [0.004, 0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98, 0.99, 0.996]
)
# Moments are computed for this many rows at a time, which bounds the temporary arrays.
MOMENT_CHUNK_ROWS = 1000


@dataclass(frozen=True)
class TabulatedDistribution(DemandDistribution):
    """A distribution whose quantile function is piecewise linear in the normal score.

    Of `residual_table`, only the period correlations are used.
    """

    quantile_levels: Floats  # [level]: at least two, in ascending order
    residuals: Floats  # [row, period, level]: (quantile − conditional_mean) ÷ scale

    @classmethod
    def from_quantiles(
        cls,
        levels: Floats,
        quantiles: Floats,
        is_present: Bools,
        mean: Floats | None = None,
        correlation: float = DEFAULT_PERIOD_CORRELATION,
    ) -> Self:
        """Return the distribution with `quantiles` [row, period, level] at `levels`.

        Crossing quantiles are sorted. Demand is 0 where `is_present` [row, period] is false.
        `mean` [row, period] defaults to the mean of the interpolated quantile function.
        """
        quantiles = np.sort(quantiles.astype(np.float32))
        conditional_mean, scale = np.zeros((2, *is_present.shape), np.float32)
        for start in range(0, len(quantiles), MOMENT_CHUNK_ROWS):
            chunk = slice(start, start + MOMENT_CHUNK_ROWS)
            units = _interpolate_quantiles(levels, quantiles[chunk], PATH_QUANTILE_LEVELS).clip(0)
            conditional_mean[chunk] = units.mean(-1) if mean is None else mean[chunk].clip(0)
            scale[chunk] = np.abs(units - conditional_mean[chunk, :, None]).mean(-1).clip(1e-3)
        residual_table = ResidualQuantileTable(
            np.zeros((2, len(LOG_DISPERSION_GRID), len(KNOT_LEVELS)), np.float32),
            np.full(len(LOG_DISPERSION_GRID), correlation),
        )
        return cls(
            on_sale_probability=is_present.astype(np.float32),
            conditional_mean=conditional_mean,
            scale=scale,
            is_integer=np.zeros(len(is_present), bool),
            residual_table=residual_table,
            quantile_levels=levels,
            residuals=(quantiles - conditional_mean[..., None]) / scale[..., None],
        )

    @classmethod
    def from_samples(cls, samples: Floats, is_present: Bools) -> Self:
        """Return the empirical distribution of `samples` [row, period, sample].

        It keeps their average correlation between periods.
        """
        mean = samples.mean(-1)
        quantiles = np.quantile(samples, PATH_QUANTILE_LEVELS, -1, method="inverted_cdf")
        quantiles = np.moveaxis(quantiles, 0, -1)
        z_scores = (samples - mean[..., None]) / samples.std(-1, keepdims=True).clip(1e-9)
        varying_period_counts = (samples.std(-1) > 0).sum(1)
        product_sum = (z_scores.sum(1) ** 2).mean(-1).sum() - varying_period_counts.sum()
        pair_count = (varying_period_counts * (varying_period_counts - 1)).sum()
        correlation = float(np.clip(product_sum / max(pair_count, 1), 0, 0.9))
        return cls.from_quantiles(PATH_QUANTILE_LEVELS, quantiles, is_present, mean, correlation)

    @classmethod
    def from_mean(cls, mean: Floats, is_present: Bools) -> Self:
        """Return a gamma distribution around the point forecast `mean` [row, period].

        Its variance is a Poisson variable's, plus the uncertainty of the level.
        """
        mean = mean.clip(0)
        shape_grid = np.geomspace(1e-3, POINT_FORECAST_LEVEL_CV**-2, 400)
        quantile_ratios = gammaincinv(shape_grid, GAMMA_QUANTILE_LEVELS[:, None]) / shape_grid
        gamma_shapes = mean / (1 + POINT_FORECAST_LEVEL_CV**2 * mean)
        quantiles = np.stack(
            [mean * np.interp(gamma_shapes, shape_grid, ratios) for ratios in quantile_ratios], -1
        )
        return cls.from_quantiles(GAMMA_QUANTILE_LEVELS, quantiles, is_present, mean)

    @staticmethod
    def concatenate_rows(distributions: Sequence[Any], order: Ints) -> TabulatedDistribution:
        """Return the rows of `distributions`, permuted by `order`.

        All must come from one forecast, and cover the same periods.
        """
        arrays = (
            (
                demand.on_sale_probability,
                demand.conditional_mean,
                demand.scale,
                demand.is_integer,
                demand.residuals,
            )
            for demand in distributions
        )
        probability, mean, scale, is_integer, residuals = concatenate_in_order(arrays, order)
        return TabulatedDistribution(
            on_sale_probability=probability,
            conditional_mean=mean,
            scale=scale,
            is_integer=is_integer,
            residual_table=distributions[0].residual_table,
            quantile_levels=distributions[0].quantile_levels,
            residuals=residuals,
        )

    def with_integer_mask(self, is_integer: Bools) -> Self:
        """Return the distribution with its quantiles rounded in the rows where `is_integer`."""
        return replace(self, is_integer=is_integer)

    def select_rows(self, rows: Any, periods: Any = slice(None)) -> Self:
        """Return the distribution of `rows` and `periods`, each of which is a NumPy index."""
        residuals = self.residuals[rows][:, periods]
        return replace(super().select_rows(rows, periods), residuals=residuals)

    def gather_periods(self, periods: Ints) -> Self:
        """Return the distribution at the indices `periods` [row, period], which vary by row."""
        residuals = np.take_along_axis(self.residuals, periods[..., None], 1)
        return replace(super().gather_periods(periods), residuals=residuals)

    def compute_quantiles(self, levels: Sequence[float] | Floats) -> Floats:
        """Return the [row, period, level] unconditional quantiles at `levels`, in units."""
        levels = np.asarray(levels)
        is_possible = self.on_sale_probability > 0
        quantiles = self.compute_conditional_quantiles(levels) * is_possible[..., None]
        is_uncertain = is_possible & (self.on_sale_probability < CERTAIN_PROBABILITY)
        for probability in np.unique(self.on_sale_probability[is_uncertain]):
            conditional_levels = 1 - (1 - levels) / probability
            cell_mask = self.on_sale_probability == probability
            row_mask = cell_mask.any(1)
            row_quantiles = self.select_rows(row_mask).compute_conditional_quantiles(
                conditional_levels.clip(1e-6)
            )
            quantiles[cell_mask] = row_quantiles[cell_mask[row_mask]] * (conditional_levels > 0)
        return quantiles

    def compute_conditional_quantiles(self, levels: Floats) -> Floats:
        """Return the [row, period, level] quantiles at `levels`, given that the item is on sale."""
        quantiles = _interpolate_quantiles(self.quantile_levels, self.residuals, levels)
        quantiles = quantiles * self.scale[..., None]
        quantiles = np.ascontiguousarray((quantiles + self.conditional_mean[..., None]).clip(0))
        return np.rint(quantiles, out=quantiles, where=self.is_integer[:, None, None])


def _interpolate_quantiles(levels: Floats, quantiles: Floats, target_levels: Floats) -> Floats:
    """Interpolate or extrapolate `quantiles` [..., level], linearly in the normal score."""
    scores, target_scores = compute_normal_scores(levels), compute_normal_scores(target_levels)
    lower = (scores.searchsorted(target_scores) - 1).clip(0, len(scores) - 2)
    fraction = ((target_scores - scores[lower]) / np.diff(scores)[lower]).astype(np.float32)
    return quantiles[..., lower] * (1 - fraction) + quantiles[..., lower + 1] * fraction
