"""The interface that every fitted model implements."""

from typing import Protocol

from shelfcast.arrays import Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.features.feature_context import FeatureContext


class FittedModel(Protocol):
    """A trained model, which can forecast any series from any origin."""

    @property
    def feature_families(self) -> tuple[str, ...]:
        """The names of the feature families that the model reads."""

    def predict(
        self, context: FeatureContext, series: Ints, origins: Ints, horizon: int, /
    ) -> DemandDistribution:
        """Return the [row, period] distribution of demand for `horizon` periods.

        `series` and `origins` are [row] indices into the panel of `context`. A row's forecast
        starts at its origin, and uses no sales from that period or later.
        """
