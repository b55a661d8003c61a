"""Estimation of the correlation between the errors of different periods of one forecast."""

from dataclasses import replace

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.lattice_sampling import compute_midpoint_levels, compute_normal_scores
from shelfcast.distributions.residual_quantiles import (
    ResidualQuantileTable,
    add_integer_jitter,
    compute_dispersion_kernel,
)
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.running_sums import gather_cells
from shelfcast.models.fitted_model import FittedModel

MAX_CORRELATION_FORECASTS = 1200  # The past forecasts that are sampled for the estimate.
MAX_CORRELATION_HORIZON = 7  # The limit on the horizon of those forecasts, in periods.
MIN_ORIGIN_WINDOW_PERIODS = 60  # Origins span this many periods, or the last fifth if it is longer.
PRIOR_PERIOD_CORRELATION = 0.1  # The pooled estimate is shrunk toward this correlation.
CORRELATION_PSEUDO_COUNT = 30  # The weight of PRIOR_PERIOD_CORRELATION, in forecasts.
MAX_PERIOD_CORRELATION = 0.9  # Each estimated correlation is clipped to between 0 and this.
RANK_LEVEL_COUNT = 40  # The quantiles among which a residual is ranked.


def fit_period_correlations(
    model: FittedModel, context: FeatureContext, horizon: int, rng: np.random.Generator
) -> ResidualQuantileTable:
    """Return the residual table of `model` with its period correlations filled in.

    They are the correlations of the residuals' normal scores in forecasts from recent origins.
    Each dispersion's estimate is shrunk towards the pooled one, and that towards a prior.
    """
    horizon = min(max(horizon, 2), MAX_CORRELATION_HORIZON)
    last_origin = context.panel.today_index - horizon
    first_origin = max(1, min(last_origin - MIN_ORIGIN_WINDOW_PERIODS, int(0.8 * last_origin)))
    is_usable = context.activity.is_on_sale_in_hindsight & context.demand.is_informative
    cells = np.flatnonzero(is_usable[first_origin : max(last_origin + 1, 0)])
    cells = rng.permutation(cells)[:MAX_CORRELATION_FORECASTS]
    origin_offsets, series = np.divmod(cells, context.panel.series_count)
    origins = origin_offsets + first_origin
    demand = model.predict(context, series, origins, horizon)

    periods = origins[:, None] + np.arange(horizon)
    is_observed = gather_cells(is_usable, periods, series[:, None])
    is_observed = is_observed & (demand.on_sale_probability > 0.5)
    units = gather_cells(context.demand.sampled, periods, series[:, None]).ravel()
    units = add_integer_jitter(units, demand.is_integer.repeat(horizon), rng).reshape(periods.shape)
    scores = np.where(is_observed, _compute_residual_normal_scores(demand, units), 0)

    # For each forecast: the sum of products over pairs of periods, and its value at correlation 1.
    square_sums = (scores**2).sum(1)
    product_sums = scores.sum(1) ** 2 - square_sums
    pair_weights = square_sums * (is_observed.sum(1) - 1).clip(0)
    prior_weight = CORRELATION_PSEUDO_COUNT * horizon * (horizon - 1)
    pooled_correlation = (product_sums.sum() + prior_weight * PRIOR_PERIOD_CORRELATION) / (
        pair_weights.sum() + prior_weight
    )
    kernel_weights = compute_dispersion_kernel(
        demand.conditional_mean.sum(1), demand.scale.sum(1), bandwidth=4
    )
    pooled_weight = 3 * prior_weight
    correlations = (kernel_weights @ product_sums + pooled_weight * pooled_correlation) / (
        kernel_weights @ pair_weights + pooled_weight
    )
    correlations = correlations.clip(0, MAX_PERIOD_CORRELATION)
    return replace(demand.residual_table, period_correlations=correlations)


def _compute_residual_normal_scores(demand: DemandDistribution, units: Floats) -> Floats:
    """Return the normal score of the rank of `units` [row, period] within its forecast."""
    residual_quantiles = demand.residual_table.interpolate_residuals(
        demand.conditional_mean,
        demand.scale,
        demand.is_integer[:, None],
        compute_midpoint_levels(RANK_LEVEL_COUNT),
    )
    residuals = (units - demand.conditional_mean) / demand.scale
    ranks = (residuals[..., None] > residual_quantiles).sum(-1)
    return compute_normal_scores(compute_midpoint_levels(RANK_LEVEL_COUNT + 1))[ranks]
