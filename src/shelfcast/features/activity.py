"""Classification of zero sales as a store closure, a dormant item or an ordinary zero.

The state at an origin uses only earlier periods, so that replays have no look-ahead.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from shelfcast.arrays import Bools, Ints, accumulate_any, accumulate_in_place
from shelfcast.features.indicator_covariates import ClosureIndicator, build_observable_mask
from shelfcast.features.running_sums import (
    compute_decayed_sums,
    compute_prefix_sums,
    count_since_last_event,
)
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.panel.incomplete_sales import MAX_CLOSURE_PERIODS, ZERO_SALES_SURPRISAL_THRESHOLD
from shelfcast.panel.panel import Panel

# A series without a sale for this many open days is dormant, however slowly it sells.
MAX_DAYS_WITHOUT_SALE = 182
# The decay span, in periods with sales, of a store's baseline volume.
STORE_VOLUME_SPAN = 14
# The decay span, in periods with sales, of a series' gap statistics.
SALES_GAP_SPAN = 40


class TradingStatistics(NamedTuple):
    """Arrays of shape [past, series], or their sums of shape [past, store]."""

    has_sale: Any
    units: Any
    is_offered: Any  # A sale was possible.
    is_newly_explained: Any  # As in `ClosureIndicatorMasks`.


class ClosureIndicatorMasks(NamedTuple):
    """[past, series]: what closure indicators imply, given the data up to the period's end."""

    is_unavailable: Bools
    is_newly_explained: Bools  # An indicator was just detected, and explains the preceding zeros.


def apply_closure_indicators(
    panel: Panel, store_grouping: SeriesGrouping, indicators: list[ClosureIndicator]
) -> ClosureIndicatorMasks:
    """Return the union of the masks that `indicators` imply."""
    is_unavailable, is_newly_explained = np.zeros((2, *panel.units.shape), bool)
    for indicator in indicators:
        is_set = indicator.is_set(panel.known_covariates[indicator.name][: panel.today_index])
        is_newly_detected = indicator.implies_closed[1:] & ~indicator.implies_closed[:-1]
        is_unavailable |= is_set & indicator.implies_closed[1:, store_grouping.group_indices]
        is_newly_explained |= is_set & is_newly_detected[:, store_grouping.group_indices]
    return ClosureIndicatorMasks(is_unavailable, is_newly_explained)


def compute_trading_statistics(
    panel: Panel, indicator_masks: ClosureIndicatorMasks
) -> TradingStatistics:
    """Return the [past, series] statistics whose sums by store reveal closures."""
    has_sale = panel.units > 0
    has_started = accumulate_any(has_sale | panel.is_on_menu[: panel.today_index])
    is_offered = has_sale | (
        has_started & build_observable_mask(panel) & ~indicator_masks.is_unavailable
    )
    return TradingStatistics(
        has_sale, np.where(has_sale, panel.units, 0), is_offered, indicator_masks.is_newly_explained
    )


@dataclass(frozen=True)
class ActivityState:
    """When each store was open and each series was on sale, as inferred from the sales."""

    is_store_closed: Bools  # [past, store]
    closure_length: Ints  # [origin, store]: consecutive closed periods
    is_in_business: Bools  # [origin, store]: it has opened, and has not closed permanently
    has_sale: Bools  # [past, series]
    is_eligible: Bools  # [past, series]: started, and neither unavailable nor out of stock
    is_open: Bools  # [past, series]: eligible, in an open store
    has_started: Bools  # [origin, series]: it has had a sale or been on the menu
    periods_since_sale: Ints  # [origin, series]: open periods since the last sale
    is_dormant: Bools  # [origin, series]: in a significantly long run of zero sales

    @classmethod
    def from_panel(
        cls,
        panel: Panel,
        store_grouping: SeriesGrouping,
        store_trading: TradingStatistics,
        indicator_masks: ClosureIndicatorMasks,
    ) -> Self:
        """Return the state of `panel`. `store_trading` holds sums by `store_grouping`."""
        store_indices = store_grouping.group_indices
        is_store_closed = _detect_store_closures(store_trading)
        closure_length = count_since_last_event(
            store_trading.has_sale + store_trading.is_newly_explained > 0, is_store_closed
        )
        has_opened = compute_prefix_sums(store_trading.has_sale) > 0
        is_in_business = has_opened & (closure_length <= MAX_CLOSURE_PERIODS)

        has_sale = panel.units > 0
        # The menu does not apply to a store that has yet to open.
        is_listed = panel.is_on_menu[: panel.today_index] & has_opened[1:, store_indices]
        has_started = np.zeros((panel.today_index + 1, panel.series_count), bool)
        has_started[1:] = accumulate_any(has_sale | is_listed)
        is_eligible = _build_eligibility_mask(panel, has_sale, has_started[1:]) & (
            has_sale | ~indicator_masks.is_unavailable
        )
        is_open = is_eligible & ~is_store_closed[:, store_indices]

        is_permanently_closed = closure_length[1:] > MAX_CLOSURE_PERIODS
        is_counted = is_open | (is_eligible & is_permanently_closed[:, store_indices])
        if panel.stockout_fraction is not None:  # A stockout is no evidence that demand stopped.
            is_counted &= panel.stockout_fraction == 0
        is_launch = is_listed.copy()
        is_launch[1:] &= ~is_listed[:-1]
        periods_since_sale = count_since_last_event(
            has_sale | is_launch | indicator_masks.is_newly_explained, is_counted
        )
        is_dormant = _flag_significant_gaps(periods_since_sale, has_sale) | (
            periods_since_sale * panel.periods.days_per_period > MAX_DAYS_WITHOUT_SALE
        )
        is_dormant[1:] &= ~(is_listed & is_in_business[1:, store_indices])
        return cls(
            is_store_closed=is_store_closed,
            closure_length=closure_length,
            is_in_business=is_in_business,
            has_sale=has_sale,
            is_eligible=is_eligible,
            is_open=is_open,
            has_started=has_started,
            periods_since_sale=periods_since_sale,
            is_dormant=is_dormant,
        )

    @cached_property
    def is_active(self) -> Bools:
        """[past, series]: on sale, given the data up to the end of the period."""
        return self.is_open & ~self.is_dormant[1:]

    @cached_property
    def is_on_sale_in_hindsight(self) -> Bools:
        """[past, series]: on sale, given all data. Valid as a training target, not as a feature."""
        return self.is_open & (
            _find_next_event(self.has_sale) <= _find_next_event(self.is_dormant[1:])
        )


def _find_next_event(events: Bools) -> Ints:
    """Return the index of the first event at or after each row, or the number of rows."""
    row_indices = np.arange(len(events), dtype=np.int32)[:, None]
    event_indices = np.where(events, row_indices, len(events))
    return accumulate_in_place(np.minimum, event_indices[::-1])[::-1]


def _build_eligibility_mask(panel: Panel, has_sale: Bools, has_started: Bools) -> Bools:
    is_available = has_sale | ~panel.is_unavailable[: panel.today_index]
    is_eligible = has_started & ~np.isnan(panel.units) & is_available
    if panel.stockout_fraction is None:
        return is_eligible
    return is_eligible & (has_sale | (panel.stockout_fraction < 1))


def _detect_store_closures(store_trading: TradingStatistics) -> Bools:
    """Return [past, store]: no sale at all, although the baseline volume makes that improbable.

    The volume is the larger of the units and the number of selling items. Its mean is the Poisson
    surprisal of a zero.
    """
    volume = np.maximum(store_trading.units, store_trading.has_sale)
    has_sale = store_trading.has_sale > 0
    weights = compute_decayed_sums(np.ones_like(volume), has_sale, STORE_VOLUME_SPAN)
    baseline = compute_decayed_sums(volume, has_sale, STORE_VOLUME_SPAN) / weights.clip(1)
    is_zero_improbable = baseline[:-1] >= ZERO_SALES_SURPRISAL_THRESHOLD
    return ~has_sale & is_zero_improbable & (store_trading.is_offered > 0)


def _flag_significant_gaps(periods_since_sale: Ints, has_sale: Bools) -> Bools:
    """Return [origin, series]: the current gap between sales is improbably long.

    Gaps are modelled as geometric, with a Beta prior from the series' recent gaps.
    """
    follows_gap = periods_since_sale[:-1] > 0
    gap_counts = compute_decayed_sums(follows_gap, has_sale, SALES_GAP_SPAN) + 0.5
    no_gap_counts = compute_decayed_sums(~follows_gap, has_sale, SALES_GAP_SPAN) + 0.5
    cell_indices = np.flatnonzero(periods_since_sale > 1)
    gap_length = periods_since_sale.ravel()[cell_indices].astype(np.float32)
    surprisal = gap_length * np.log1p(
        no_gap_counts.ravel()[cell_indices]
        / (gap_counts.ravel()[cell_indices] + (gap_length - 1) / 2)
    )
    is_significant = np.zeros(periods_since_sale.shape, bool)
    is_significant.ravel()[cell_indices] = surprisal > ZERO_SALES_SURPRISAL_THRESHOLD
    return is_significant
