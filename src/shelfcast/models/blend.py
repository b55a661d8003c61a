"""A weighted average of several models, with weights optimized on the latest periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.accuracy_metrics import DECILES, compute_pinball_loss
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.running_sums import gather_cells
from shelfcast.models import registry
from shelfcast.models.fitted_model import FittedModel
from shelfcast.run_log import RunLog

BLEND_VALIDATION_DAYS = 56  # The latest days, on which the members' weights are fitted.
MIN_VALIDATION_PERIODS = 6  # The floor on the length of that window, in periods.
MAX_VALIDATION_FORECASTS = 600  # The limit on the (origin, series) pairs sampled from it.
WEIGHT_SEARCH_STEP = 0.1  # The weight that one step of the search moves between two members.
UNEVEN_WEIGHT_PENALTY = 0.04  # The relative gain in loss needed to drop one of two members.


@dataclass(frozen=True)
class BlendModel:
    """An ensemble of fitted models."""

    member_names: list[str]
    members: list[FittedModel]
    weights: Floats  # [member]: positive, with a sum of 1

    @property
    def feature_families(self) -> tuple[str, ...]:
        """The feature families that any member uses."""
        families = (family for member in self.members for family in member.feature_families)
        return tuple(dict.fromkeys(families))

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the weighted average of the members' forecasts. See `FittedModel.predict`."""
        forecasts = [member.predict(context, series, origins, horizon) for member in self.members]
        return blend_distributions(forecasts, self.weights)


def fit(context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog) -> BlendModel:
    """Return the blend that `settings.model` names as `a+b`, without members of weight 0."""
    names = settings.model.split("+")
    weights = _estimate_member_weights(names, context, horizon, settings)
    named_weights = list(zip(names, weights, strict=True))
    summary = ", ".join(f"{name} {weight:.0%}" for name, weight in named_weights)
    log.report_progress(f"The blend's weights: {summary}.")
    member_names = [name for name, weight in named_weights if weight]
    members = [
        registry.fit(context, horizon, replace(settings, model=name), log) for name in member_names
    ]
    return BlendModel(member_names, members, weights[weights > 0])


def blend_distributions(
    distributions: Sequence[DemandDistribution], weights: Floats
) -> DemandDistribution:
    """Return the distribution whose parameters are averaged with `weights` [member].

    This approximates averaging each quantile (Vincentization).
    """

    def average_arrays(arrays: list[Floats]) -> Floats:
        # Averaging differences is exact where all members agree, as on a probability of 1.
        reference = arrays[0]
        return reference + sum(
            float(weight) * (array - reference)
            for weight, array in zip(weights, arrays, strict=True)
        )

    probability = average_arrays([demand.on_sale_probability for demand in distributions])
    residual_tables = [demand.residual_table for demand in distributions]
    return DemandDistribution(
        on_sale_probability=probability.clip(0, 1),
        conditional_mean=average_arrays([demand.conditional_mean for demand in distributions]),
        scale=average_arrays([demand.scale for demand in distributions]),
        is_integer=distributions[0].is_integer,
        residual_table=ResidualQuantileTable(
            average_arrays([table.quantiles for table in residual_tables]),
            average_arrays([table.period_correlations for table in residual_tables]),
        ),
    )


def optimize_blend_weights(units: Floats, deciles: Floats) -> Floats:
    """Return [member] weights that minimize the pinball loss of `deciles` [member, row, 9].

    `units` [row] is the actual demand. The search is greedy, from uniform weights. A few weeks of
    validation can mislead, so departures from uniform weights are penalized.
    """
    member_count = len(deciles)
    uniform_weights = np.full(member_count, 1 / member_count)
    unit_vectors = np.eye(member_count)

    def compute_penalized_loss(candidate: Floats) -> float:
        penalty = 1 + 2 * UNEVEN_WEIGHT_PENALTY * ((candidate - uniform_weights) ** 2).sum()
        blended_deciles = np.tensordot(candidate, deciles, 1)
        return float(compute_pinball_loss(units, blended_deciles).sum() * penalty)

    weights = uniform_weights
    while True:
        candidates = []
        for source, destination in np.ndindex(member_count, member_count):
            step = min(WEIGHT_SEARCH_STEP, weights[source])
            candidates.append(weights + step * (unit_vectors[destination] - unit_vectors[source]))
        best_weights = min(candidates, key=compute_penalized_loss)
        if not compute_penalized_loss(best_weights) < compute_penalized_loss(weights):
            return weights.round(9)
        weights = best_weights


def _estimate_member_weights(
    names: list[str], context: FeatureContext, horizon: int, settings: ModelSettings
) -> Floats:
    """Fit each member briefly on the earlier periods, and weight it by the latest periods."""
    panel = context.panel
    if context.global_aggregates:
        # Chain-wide aggregates cannot be truncated, so the subsample represents the chain here.
        context = FeatureContext(panel)
    validation_length = min(
        max(
            BLEND_VALIDATION_DAYS // panel.periods.days_per_period, horizon, MIN_VALIDATION_PERIODS
        ),
        panel.today_index // 5,
    )
    validation_start = panel.today_index - validation_length
    validation_horizon = min(horizon, validation_length)
    origin_stop = panel.today_index - validation_horizon + 1
    is_usable = context.activity.is_open & context.demand.is_informative
    cells = np.flatnonzero(context.activity.has_started[validation_start:origin_stop])
    if not validation_length or not len(cells):
        return np.full(len(names), 1 / len(names))

    rng = np.random.default_rng(settings.seed)
    cells = np.sort(rng.permutation(cells)[:MAX_VALIDATION_FORECASTS])
    series, origins = cells % panel.series_count, cells // panel.series_count + validation_start
    target_cells = origins[:, None] + np.arange(validation_horizon), series[:, None]
    is_observed = gather_cells(is_usable, *target_cells)

    trial_settings = replace(settings, epochs=-(-settings.epochs // 3), sample=settings.sample // 2)
    training_context = FeatureContext(panel.slice_before(validation_start))
    deciles_by_name = {}
    # On macOS, only the first OpenMP library runs in this process. It should be PyTorch, which is
    # also needed to forecast, so LightGBM goes last.
    for name in sorted(names, key=lambda name: name == "lightgbm"):
        model = registry.fit(training_context, horizon, replace(trial_settings, model=name))
        demand = model.predict(context, series, origins, validation_horizon)
        deciles_by_name[name] = demand.compute_quantiles(DECILES)[is_observed]
    units = gather_cells(context.demand.expected, *target_cells)[is_observed]
    return optimize_blend_weights(units, np.array([deciles_by_name[name] for name in names]))
