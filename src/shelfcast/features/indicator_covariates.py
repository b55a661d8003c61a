"""Detection of known covariates that indicate a closed store or an item that is not on sale.

A covariate's name is ignored. In each store, it must have been seen to coincide with zero sales.
"""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats
from shelfcast.features.running_sums import compute_decayed_sums, compute_prefix_sums
from shelfcast.panel.incomplete_sales import ZERO_SALES_SURPRISAL_THRESHOLD
from shelfcast.panel.panel import Panel

# An indicator must have been set in this many periods before it is trusted.
MIN_CLOSURE_EVIDENCE_PERIODS = 4
# A closed store may still record this fraction of its baseline sales.
MAX_CLOSED_SALES_FRACTION = 0.05
# An indicator explains a store's closures if it covers this fraction of its zero-sales periods.
MIN_EXPLAINED_CLOSURE_FRACTION = 0.9


class ClosureIndicator(NamedTuple):
    """A covariate whose zero or nonzero values predict zero sales."""

    name: str
    is_set_at_zero: bool  # Otherwise, it is set at nonzero values.
    implies_closed: Bools  # [origin, store]: nothing sells when it is set
    explains_closures: Bools  # [origin, store]: and the store nearly always sells when it is not

    def is_set(self, values: Floats) -> Bools:
        """Return where the covariate's `values` indicate a closure."""
        return (values == 0) == self.is_set_at_zero


class _SeriesCounts(NamedTuple):
    """[past, store]: the numbers of series that were observable and that had a sale."""

    observable: Floats
    selling: Floats


def build_closure_evidence(panel: Panel) -> list[Bools]:
    """Return pairs of [past, series] masks: the series is observable, and it has a sale.

    The first pair is unconditional. One pair follows for each covariate, where that is nonzero.
    """
    has_sale = panel.units > 0
    has_earlier_sale = compute_prefix_sums(has_sale, np.int32)[:-1] > 0
    is_observable = has_sale | (build_observable_mask(panel) & has_earlier_sale)
    masks = [is_observable, has_sale]
    for name in _list_candidate_names(panel):
        is_nonzero = panel.known_covariates[name][: panel.today_index] != 0
        masks += [is_observable & is_nonzero, has_sale & is_nonzero]
    return masks


def build_observable_mask(panel: Panel) -> Bools:
    """Return [past, series]: zero sales in the period would be evidence of zero demand."""
    is_observable = ~np.isnan(panel.units) & ~panel.is_unavailable[: panel.today_index]
    if panel.stockout_fraction is None:
        return is_observable
    return is_observable & (panel.stockout_fraction == 0)


def detect_closure_indicators(panel: Panel, store_evidence: list[Floats]) -> list[ClosureIndicator]:
    """Return the indicators that imply a closure for some store at some origin.

    `store_evidence` holds the sums by store of `build_closure_evidence(panel)`.
    """
    indicators: list[ClosureIndicator] = []
    total = _SeriesCounts(*store_evidence[:2])
    for pair_index, name in enumerate(_list_candidate_names(panel), start=1):
        at_nonzero = _SeriesCounts(*store_evidence[2 * pair_index : 2 * pair_index + 2])
        at_zero = _SeriesCounts(
            total.observable - at_nonzero.observable, total.selling - at_nonzero.selling
        )
        for is_set_at_zero in True, False:
            when_set, when_unset = (
                (at_zero, at_nonzero) if is_set_at_zero else (at_nonzero, at_zero)
            )
            if ((when_set.observable > 0) & (when_set.selling == 0)).any():
                masks = _evaluate_indicator(when_set, when_unset)
                indicators.append(ClosureIndicator(name, is_set_at_zero, *masks))
    return [indicator for indicator in indicators if indicator.implies_closed.any()]


def _evaluate_indicator(when_set: _SeriesCounts, when_unset: _SeriesCounts) -> tuple[Bools, Bools]:
    """Return the `implies_closed` and `explains_closures` of a `ClosureIndicator`."""
    # A store that has no sales at either value gives no evidence about the covariate.
    is_trading = compute_decayed_sums(when_unset.selling > 0, when_unset.observable > 0, 1)[1:] > 0
    sale_rate = compute_prefix_sums(when_unset.selling) / (
        compute_prefix_sums(when_unset.observable) + 1
    )
    trial_count = compute_prefix_sums(when_set.observable * is_trading)
    evidence_periods = compute_prefix_sums((when_set.observable > 0) & is_trading)
    max_sale_count = MAX_CLOSED_SALES_FRACTION * trial_count * sale_rate
    implies_closed = (
        (evidence_periods >= MIN_CLOSURE_EVIDENCE_PERIODS)
        & (compute_prefix_sums(when_set.selling) <= max_sale_count)
        & (trial_count * -np.log1p(-sale_rate) >= ZERO_SALES_SURPRISAL_THRESHOLD)
    )
    has_zero_sales = (when_set.selling + when_unset.selling == 0) & (
        when_set.observable + when_unset.observable > 0
    )
    explained_count = compute_prefix_sums(has_zero_sales & (when_unset.observable == 0))
    min_explained_count = MIN_EXPLAINED_CLOSURE_FRACTION * compute_prefix_sums(has_zero_sales)
    return implies_closed, implies_closed & (explained_count >= min_explained_count)


def _list_candidate_names(panel: Panel) -> list[str]:
    return [name for name in panel.known_covariates if name != "price"]
