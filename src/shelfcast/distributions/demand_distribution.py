"""The forecast distribution of demand: its means, quantiles and sample paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints, concatenate_in_order
from shelfcast.distributions.lattice_sampling import (
    CORRELATION_STEP,
    LATTICE_DIMENSIONS,
    LATTICE_PATH_COUNT,
    PATH_QUANTILE_LEVELS,
    compute_midpoint_levels,
    compute_path_level_indices,
    get_lattice_permutation,
)
from shelfcast.distributions.residual_quantiles import (
    LOG_DISPERSION_GRID,
    ResidualQuantileTable,
    compute_dispersion_index,
)

CERTAIN_PROBABILITY = 0.999  # An on-sale probability of at least this is treated as 1.
SAMPLING_LEVEL_COUNT = 512  # The quantile levels that random paths are drawn from.
CACHE_CHUNK_PATH_VALUES = 250_000  # The path values that fit in one core's cache.
# The limit on rows x periods x paths in one chunk of rows, which bounds the memory of paths.
MAX_PATH_VALUES_IN_MEMORY = 4_000_000
STD_TO_MAD_RATIO = 1.25  # A normal variable's standard deviation ÷ its mean absolute deviation.
SCALE_GROWTH_EXPONENT = 0.75  # Multiplying demand by f multiplies its scale by f to this power.
CORRELATION_LOOKUP_PERIODS = 7  # The leading periods whose dispersion selects a row's correlation.


@dataclass(frozen=True)
class DemandDistribution:
    """A zero-inflated location-scale distribution of demand, in units.

    A row is one series forecast from one origin. Demand is 0 unless the item is on sale. On sale,
    it is `conditional_mean + scale × residual`, with the residual distributed as in
    `residual_table`, clipped at 0, and rounded if `is_integer`.
    """

    on_sale_probability: Floats  # [row, period]
    conditional_mean: Floats  # [row, period]: the mean when on sale
    scale: Floats  # [row, period]: the mean absolute deviation when on sale
    is_integer: Bools  # [row]: the series is sold in integer quantities
    residual_table: ResidualQuantileTable

    @property
    def mean(self) -> Floats:
        """The [row, period] unconditional mean."""
        return self.on_sale_probability * self.conditional_mean

    @property
    def period_correlation(self) -> Floats:
        """The [row] copula correlation between any two periods of a row."""
        total_mean, total_scale = (
            (values * self.on_sale_probability)[:, :CORRELATION_LOOKUP_PERIODS].sum(1)
            for values in (self.conditional_mean, self.scale)
        )
        return np.interp(
            compute_dispersion_index(total_mean, total_scale),
            np.arange(len(LOG_DISPERSION_GRID)),
            self.residual_table.period_correlations,
        )

    def select_rows(self, rows: Any, periods: Any = slice(None)) -> Self:
        """Return the distribution of `rows` and `periods`, each of which is a NumPy index."""
        return replace(
            self,
            on_sale_probability=self.on_sale_probability[rows][:, periods],
            conditional_mean=self.conditional_mean[rows][:, periods],
            scale=self.scale[rows][:, periods],
            is_integer=self.is_integer[rows],
        )

    @staticmethod
    def concatenate_rows(
        distributions: Sequence[DemandDistribution], order: Ints
    ) -> DemandDistribution:
        """Return the rows of `distributions`, permuted by `order`, for the periods that all cover.

        All `distributions` must come from one model, since they share the first's residual table.
        """
        if len(distributions) == 1:
            return distributions[0]
        period_count = min(demand.conditional_mean.shape[1] for demand in distributions)
        truncated = (
            demand.select_rows(slice(None), slice(period_count)) for demand in distributions
        )
        arrays = (
            (demand.on_sale_probability, demand.conditional_mean, demand.scale, demand.is_integer)
            for demand in truncated
        )
        probability, mean, scale, is_integer = concatenate_in_order(arrays, order)
        residual_table = distributions[0].residual_table
        return DemandDistribution(probability, mean, scale, is_integer, residual_table)

    def gather_periods(self, periods: Ints) -> Self:
        """Return the distribution at the indices `periods` [row, period], which vary by row."""
        return replace(
            self,
            on_sale_probability=np.take_along_axis(self.on_sale_probability, periods, 1),
            conditional_mean=np.take_along_axis(self.conditional_mean, periods, 1),
            scale=np.take_along_axis(self.scale, periods, 1),
        )

    def scale_demand(self, factor: Floats) -> Self:
        """Return the distribution with its mean multiplied by `factor`. The scale grows slower."""
        return replace(
            self,
            conditional_mean=self.conditional_mean * factor,
            scale=self.scale * factor**SCALE_GROWTH_EXPONENT,
            on_sale_probability=np.where(factor > 0, self.on_sale_probability, 0),
        )

    def compute_quantiles(self, levels: Sequence[float] | Floats) -> Floats:
        """Return the [row, period, level] unconditional quantiles at `levels`."""
        levels = np.asarray(levels)
        quantiles = self.compute_conditional_quantiles(levels)
        is_uncertain = self.on_sale_probability < CERTAIN_PROBABILITY
        if is_uncertain.any():
            probability = self.on_sale_probability[is_uncertain]
            mean, scale = self.conditional_mean[is_uncertain], self.scale[is_uncertain]
            is_integer = np.broadcast_to(self.is_integer[:, None], is_uncertain.shape)[is_uncertain]
            # Levels up to 1 − probability fall in the point mass at 0.
            conditional_levels = 1 - (1 - levels) / probability[:, None].clip(1e-9)
            residuals = self.residual_table.interpolate_row_residuals(
                mean, scale, is_integer, conditional_levels
            )
            units = _convert_residuals_to_units(mean, scale, is_integer, residuals)
            quantiles[is_uncertain] = np.where(conditional_levels > 0, units, 0)
        return quantiles

    def compute_conditional_quantiles(self, levels: Floats) -> Floats:
        """Return the [row, period, level] quantiles at `levels`, given that the item is on sale."""
        is_integer = self.is_integer[:, None]
        residuals = self.residual_table.interpolate_residuals(
            self.conditional_mean, self.scale, is_integer, levels
        )
        return _convert_residuals_to_units(self.conditional_mean, self.scale, is_integer, residuals)

    def generate_lattice_paths(self) -> Floats:
        """Return [row, period, path]: equally likely, deterministic quasi-Monte Carlo paths.

        Quantiles do not add up over periods, so sum along each path before taking quantiles.
        """
        row_count, period_count = self.conditional_mean.shape
        values_per_row = period_count * LATTICE_PATH_COUNT
        paths = np.empty((row_count, period_count, LATTICE_PATH_COUNT), np.float32)

        # Rows with the same rounded correlation share their lattice, so process them together.
        correlation_steps = np.rint(self.period_correlation / CORRELATION_STEP).astype(int)
        row_order = correlation_steps.argsort(kind="stable")
        chunk_size = max(CACHE_CHUNK_PATH_VALUES // values_per_row, 1)
        for chunk_rows in np.split(row_order, range(chunk_size, row_count, chunk_size)):
            quantiles = (
                self.select_rows(chunk_rows)
                .compute_conditional_quantiles(PATH_QUANTILE_LEVELS)
                .reshape(len(chunk_rows), values_per_row)
            )
            groups = np.unique(correlation_steps[chunk_rows], return_index=True, return_counts=True)
            for step_count, group_start, group_size in zip(*groups, strict=True):
                group = slice(group_start, group_start + group_size)
                level_indices = compute_path_level_indices(period_count, int(step_count))
                paths[chunk_rows[group]] = quantiles[group].take(level_indices, axis=1, mode="wrap")

        is_uncertain = (self.on_sale_probability < CERTAIN_PROBABILITY).any(1)
        if is_uncertain.any():
            uniform_variates = PATH_QUANTILE_LEVELS[get_lattice_permutation(LATTICE_DIMENSIONS - 1)]
            is_on_sale = uniform_variates < self.on_sale_probability[is_uncertain][..., None]
            paths[is_uncertain] *= is_on_sale
        return paths

    def draw_random_paths(self, path_count: int, rng: np.random.Generator) -> Floats:
        """Return [row, period, path]: `path_count` random paths, stratified within each period."""
        row_count, period_count = self.conditional_mean.shape
        shape = (row_count, period_count, path_count)
        row_shape = (row_count, 1, path_count)
        correlation = self.period_correlation[:, None, None]
        normal_scores = np.sqrt(1 - correlation) * rng.standard_normal(shape)
        normal_scores += np.sqrt(correlation) * rng.standard_normal(row_shape)
        levels = (normal_scores.argsort(2).argsort(2) + rng.random(shape)) / path_count
        quantiles = self.compute_conditional_quantiles(
            compute_midpoint_levels(SAMPLING_LEVEL_COUNT)
        )
        paths = np.take_along_axis(quantiles, (levels * SAMPLING_LEVEL_COUNT).astype(int), axis=2)
        is_on_sale = rng.random(row_shape) < self.on_sale_probability[..., None]
        return paths * is_on_sale

    def get_row_chunks(self) -> list[slice]:
        """Return slices of rows whose lattice paths fit in MAX_PATH_VALUES_IN_MEMORY."""
        row_count, period_count = self.conditional_mean.shape
        chunk_size = max(MAX_PATH_VALUES_IN_MEMORY // (period_count * LATTICE_PATH_COUNT), 1)
        return [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]

    def compute_total_quantiles(self, levels: Sequence[float], period_mask: Bools) -> Floats:
        """Return the [row, level] quantiles of demand summed over `period_mask` [row, period]."""
        chunk_totals = (
            (self.select_rows(chunk).generate_lattice_paths() * period_mask[chunk, :, None]).sum(1)
            for chunk in self.get_row_chunks()
        )
        return np.concatenate(
            [np.quantile(totals, levels, axis=1, method="nearest").T for totals in chunk_totals]
        )


def _convert_residuals_to_units(
    mean: Floats, scale: Floats, is_integer: Bools, residuals: Floats
) -> Floats:
    """Overwrite the standardized `residuals` [..., level] with demand in units, and return them."""
    residuals *= scale[..., None]
    residuals += mean[..., None]
    np.maximum(residuals, 0, out=residuals)
    if is_integer.all():
        return np.rint(residuals, out=residuals)
    integer_rows = np.flatnonzero(is_integer)
    residuals[integer_rows] = np.rint(residuals[integer_rows])
    return residuals
