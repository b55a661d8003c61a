"""Stockout-based substitution between the items of one group in one store."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON

# A lost sale costs at least this fraction of the margin of the demand that does not substitute,
# so that the policy drops no item from the assortment.
MIN_LOST_MARGIN_FRACTION = 0.5
# The lower bound on the lost margin fraction when nearly all demand substitutes.
LOST_MARGIN_FRACTION_FLOOR = 0.02
# A higher inflow comes in bursts from a far larger item, and does not justify a larger order.
MAX_SUBSTITUTION_INFLOW_RATE = 0.3


def encode_substitution_groups(stores: pl.Series, group_names: pl.Series) -> Ints:
    """Return [series]: an index for each distinct pair of `stores` and `group_names`.

    A series whose group name is null forms a group by itself.
    """
    rows = pl.DataFrame({"store": stores, "name": group_names}).with_row_index("row")
    first_row = (
        pl.when(pl.col("name").is_null()).then("row").otherwise(pl.min("row").over("store", "name"))
    )
    return rows.select(first_row.rank("dense") - 1).to_series().to_numpy().astype(int)


@dataclass(frozen=True)
class SubstitutionGroups:
    """The substitution groups of many series. Arrays in the methods are [series]."""

    substitution_rate: float  # The fraction of unmet demand that tries another item of the group.
    group_indices: Ints  # [series]: unique to a group in one store.
    group_name_indices: Ints  # [series]: the same for a group's name in all stores.

    @classmethod
    def from_group_names(
        cls, substitution_rate: float, stores: pl.Series, group_names: pl.Series
    ) -> Self | None:
        """Return the groups that `stores` and `group_names` define for each series.

        Return None if `substitution_rate` is 0, or if no two series share a group.
        """
        if not substitution_rate or not group_names.count():
            return None
        group_indices = encode_substitution_groups(stores, group_names)
        if group_indices.max() + 1 == len(group_indices):
            return None
        group_name_indices = group_names.rank("dense").fill_null(0).to_numpy().astype(int)
        return cls(substitution_rate, group_indices, group_name_indices)

    def select_series(self, series_indices: Ints) -> Self:
        """Return the groups of `series_indices`, renumbered from 0."""
        group_indices = np.unique(self.group_indices[series_indices], return_inverse=True)[1]
        group_name_indices = self.group_name_indices[series_indices]
        return replace(self, group_indices=group_indices, group_name_indices=group_name_indices)

    def repeat_series(self, copy_count: int) -> Self:
        """Return `copy_count` consecutive copies of all series, which share no group."""
        offsets = (self.group_indices.max() + 1) * np.arange(copy_count)[:, None]
        return replace(
            self,
            group_indices=(self.group_indices + offsets).ravel(),
            group_name_indices=np.tile(self.group_name_indices, copy_count),
        )

    def _sum_by_group(self, values: Floats | Ints) -> Floats:
        return np.bincount(self.group_indices, values)

    def sum_over_substitutes(self, values: Floats) -> Floats:
        """Return the sum of `values` over the other series of each series' group."""
        return (self._sum_by_group(values)[self.group_indices] - values).clip(0)

    def allocate_to_stockouts(self, unmet_demand: Floats, values: Floats) -> Floats:
        """Return each group's sum of `values`, divided in proportion to `unmet_demand`.

        `unmet_demand` is negative for a series that served the demand of its substitutes.
        """
        tie_breaker = QUANTITY_EPSILON * (np.abs(unmet_demand) + QUANTITY_EPSILON)
        weight = unmet_demand.clip(0) + tie_breaker
        value_per_weight = self._sum_by_group(values) / self._sum_by_group(weight)
        return weight * value_per_weight[self.group_indices]

    def compute_lost_margin_fraction(
        self, mean_demand: Floats, margin: Floats, recovery_fraction: Floats | float
    ) -> Floats:
        """Return the fraction of its `margin` that a lost sale costs after substitution.

        A substituted unit earns `recovery_fraction` of the substitutes' mean margin, as far as
        their safety stock can absorb this item's unmet demand. Both of those are proportional to
        the square root of `mean_demand`.
        """
        safety_stock = self.sum_over_substitutes(np.sqrt(mean_demand))
        overflow = self.substitution_rate * np.sqrt(mean_demand)
        absorbed_fraction = safety_stock / (safety_stock + overflow + QUANTITY_EPSILON)
        recovered_margin = (
            recovery_fraction
            * self.substitution_rate
            * absorbed_fraction
            * self.sum_over_substitutes(mean_demand * margin)
            / (self.sum_over_substitutes(mean_demand) + QUANTITY_EPSILON)
        )
        min_fraction = max(
            MIN_LOST_MARGIN_FRACTION * (1 - self.substitution_rate), LOST_MARGIN_FRACTION_FLOOR
        )
        return (1 - recovered_margin / margin.clip(QUANTITY_EPSILON)).clip(min_fraction, 1)

    def compute_inflow_rate(self, mean_demand: Floats, unmet_demand: Floats) -> Floats:
        """Return the substitution demand per unit of `mean_demand` that `unmet_demand` causes."""
        substitute_demand = self.sum_over_substitutes(mean_demand)
        outflow = np.where(
            substitute_demand > QUANTITY_EPSILON, self.substitution_rate * unmet_demand, 0
        )
        outflow_rate = outflow / substitute_demand.clip(QUANTITY_EPSILON)
        return self.sum_over_substitutes(outflow_rate).clip(max=MAX_SUBSTITUTION_INFLOW_RATE)

    def sample_substitution_demand(
        self,
        demand: Floats,
        sellable_units: Floats,
        mean_demand: Floats,
        rng: np.random.Generator | None,
    ) -> Floats:
        """Return the demand that each series receives from the stockouts of its substitutes.

        Each substituting unit makes one attempt. It chooses among the series whose
        `sellable_units` exceed their `demand`, in proportion to `mean_demand`. Fractional units,
        and all units if `rng` is None, are divided by their expectation.
        """
        unmet_demand = (demand - sellable_units).clip(0)
        weight = np.where(sellable_units > demand + QUANTITY_EPSILON, mean_demand, 0)
        group_weight = self._sum_by_group(weight)
        probability = weight / group_weight[self.group_indices].clip(QUANTITY_EPSILON)

        def compute_expected_inflow(units: Floats) -> Floats:
            group_outflow = self._sum_by_group(self.substitution_rate * units)
            return group_outflow[self.group_indices] * probability

        if rng is None:
            return compute_expected_inflow(unmet_demand)
        integer_units = np.floor(unmet_demand + QUANTITY_EPSILON)
        fractional_inflow = compute_expected_inflow((unmet_demand - integer_units).clip(0))
        outflow = rng.binomial(integer_units.astype(int), self.substitution_rate)
        group_outflow = self._sum_by_group(outflow).astype(int)
        draw_counts = np.where(group_weight > QUANTITY_EPSILON, group_outflow, 0)
        return fractional_inflow + self._sample_multinomial(draw_counts, probability, rng)

    def _sample_multinomial(
        self, draw_counts: Ints, probability: Floats, rng: np.random.Generator
    ) -> Ints:
        """Return how many of its group's `draw_counts` [group] choose each series."""
        group_by_draw = np.repeat(np.arange(len(draw_counts)), draw_counts)
        sort_order = np.argsort(self.group_indices, kind="stable")
        group_probability = self._sum_by_group(probability)
        group_offsets = np.cumsum(group_probability) - group_probability
        variates = group_offsets[group_by_draw] + rng.random(len(group_by_draw))
        positions = probability[sort_order].cumsum().searchsorted(variates)
        series_by_draw = sort_order[positions.clip(max=len(sort_order) - 1)]
        return np.bincount(series_by_draw, minlength=len(sort_order))
