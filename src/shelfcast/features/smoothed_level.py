"""Exponentially weighted moving averages (EWMA) of the demand of series or groups of series."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.running_sums import compute_prefix_sums, gather_cells

# The decay spans of the EWMAs, in periods. The level is the mean of the fast and the slow one.
EWMA_SPANS = {
    "day": (2, 5, 10, 20, 40, 120, 500),
    "week": (2, 3, 5, 8, 16, 30, 80),
    "month": (1.5, 2, 3, 5, 8, 12, 30),
}
FAST_SPAN_INDEX = 2
SLOW_SPAN_INDEX = 4
LONG_RUN_SPAN_INDEX = 6


class DormancyMasks(NamedTuple):
    """[past, series]: the events by which a level is rolled back to the last sale."""

    has_sale: Bools
    becomes_dormant: Bools


@dataclass(frozen=True, eq=False)
class SmoothedLevel:
    """A level of units per exposure, so that a busy weekday has more weight but adds no bias."""

    name: str  # The prefix of the names of its features.
    group_indices: Ints  # [series]
    units: Floats  # [past, group]; 0 where not observed
    exposure: Floats  # [past, group]; 0 where not observed
    is_observed: Bools  # [past, group]
    spans: tuple[float, ...]
    dormancy_masks: DormancyMasks | None = None

    @cached_property
    def decayed_sums(self) -> Floats:
        """[origin, 2, span, group]: the decayed sums of the units (0) and the exposure (1)."""
        period_count, group_count = self.units.shape
        sums = np.zeros((period_count + 1, 2, len(self.spans), group_count), np.float32)
        rates = 1 / np.array(self.spans, np.float32)[:, None]
        increments = np.stack([self.units, self.exposure], 1)[:, :, None]
        is_fully_observed = np.logical_and.reduce(self.is_observed, axis=1)
        origin_after_last_sale = np.zeros(group_count, int)
        for period in range(period_count):
            next_sums = sums[period + 1]
            decay = 1 - rates if is_fully_observed[period] else 1 - rates * self.is_observed[period]
            np.multiply(sums[period], decay, out=next_sums)
            next_sums += increments[period]
            if self.dormancy_masks is not None:
                # The zeros that preceded the detection of dormancy did not reflect demand either.
                dormant_indices = self.dormancy_masks.becomes_dormant[period].nonzero()[0]
                if len(dormant_indices):
                    restored = sums[origin_after_last_sale[dormant_indices], ..., dormant_indices]
                    next_sums[..., dormant_indices] = restored.transpose(1, 2, 0)
                origin_after_last_sale[self.dormancy_masks.has_sale[period]] = period + 1
        return sums

    def get_decayed_sums(
        self, origins: Ints, series_indices: Ints, span_index: int
    ) -> tuple[Floats, Floats]:
        """Return the decayed units and exposure for pairs of `origins` and `series_indices`."""
        table = self.decayed_sums.reshape(-1, self.units.shape[1])
        unit_rows = origins * (2 * len(self.spans)) + span_index
        group_indices = self.group_indices.take(series_indices)
        return (
            gather_cells(table, unit_rows, group_indices),
            gather_cells(table, unit_rows + len(self.spans), group_indices),
        )

    def compute_ewma(self, span_index: int) -> Floats:
        """Return [origin, group]: the EWMA of units per exposure for `spans[span_index]`."""
        return self.decayed_sums[:, 0, span_index] / self.decayed_sums[:, 1, span_index].clip(1e-9)

    @cached_property
    def level(self) -> Floats:
        """[origin, group]: the mean of the fast and the slow EWMA."""
        return (self.compute_ewma(FAST_SPAN_INDEX) + self.compute_ewma(SLOW_SPAN_INDEX)) / 2

    @cached_property
    def expected_units(self) -> Floats:
        """[past, group]: the one-step-ahead prediction for each observed period."""
        return self.level[:-1] * self.exposure

    def compute_centered_level(self, half_window: int, is_included: Bools) -> Floats:
        """Return [past, group]: the level within `half_window` periods, or 0 without exposure.

        Only periods with `is_included` [past] count. A window that holds too few of them is widened
        to the included periods on either side.
        """
        period_count = len(self.units)
        period_indices = np.arange(period_count)
        starts = (period_indices - half_window).clip(0)
        stops = (period_indices + half_window + 1).clip(0, period_count)
        if half_window > 0:
            included_counts = compute_prefix_sums(is_included, np.int32)
            included_periods = np.r_[0, np.flatnonzero(is_included), period_count]
            is_sparse = included_counts[stops] - included_counts[starts] < min(half_window + 1, 4)
            wide_starts = included_periods.take(included_counts[:-1] + 1 - half_window, mode="clip")
            wide_stops = included_periods.take(included_counts[:-1] + half_window, mode="clip") + 1
            starts = np.where(is_sparse, np.minimum(starts, wide_starts), starts)
            stops = np.where(is_sparse, np.maximum(stops, wide_stops), stops).clip(max=period_count)

        def sum_windows(table: Floats) -> Floats:
            prefix_sums = compute_prefix_sums(table * is_included[:, None], np.float64)
            return (prefix_sums[stops] - prefix_sums[starts]).astype(np.float32)

        return sum_windows(self.units) / sum_windows(self.exposure).clip(1e-6)
