"""A fitted network. Its weights are NumPy arrays, so PyTorch is imported only to run it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.distributions.residual_quantiles import ResidualQuantileTable
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.distribution_builder import build_demand_distribution
from shelfcast.models.networks.config import NetworkConfig
from shelfcast.models.openmp_isolation import call_with_openmp_isolation
from shelfcast.optional_dependencies import require_model_extras
from shelfcast.runtime.system import wrap_native_import


@dataclass(frozen=True)
class NeuralModel:
    """The configuration, weights and calibration of a `ForecastNetwork`."""

    config: NetworkConfig
    weights: dict[str, Floats]  # The network's `state_dict`.
    scale_multiplier: float
    residual_table: ResidualQuantileTable
    learning_curve: list[dict[str, Any]]  # Each `epoch`, with its `training` and `validation` loss.

    @property
    def feature_families(self) -> tuple[str, ...]:
        """The feature families of the network's context inputs."""
        return self.config.context.feature_families

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        """Return the distribution of demand. See `FittedModel.predict`."""
        require_model_extras(self.config.model_name)
        return call_with_openmp_isolation(
            "torch", self._predict_in_process, context, series, origins, horizon
        )

    def _predict_in_process(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int
    ) -> DemandDistribution:
        with wrap_native_import():
            from shelfcast.models.networks.head import ForecastNetwork, predict_network_parameters

        network = ForecastNetwork.from_weights(self.config, self.weights)
        predict_parameters = partial(predict_network_parameters, network)
        demand = build_demand_distribution(
            predict_parameters, self.residual_table, context, series, origins, horizon
        )
        return replace(demand, scale=demand.scale * np.float32(self.scale_multiplier))
