"""The probability that a store that currently has no sales is open in a future period."""

from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.feature_context import (
    Aggregate,
    AggregateStage,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.running_sums import (
    compute_prefix_sums,
    count_since_last_event,
    gather_cells,
)
from shelfcast.panel.incomplete_sales import MAX_CLOSURE_PERIODS

# A run of this many days without sales is longer than a weekend or a holiday.
MIN_EXTENDED_CLOSURE_DAYS = 4
# From this many days of recorded zeros, the store may stay closed.
UNCERTAIN_REOPENING_DAYS = 7
# An annual closure may start this many days earlier or later than a year ago.
ANNUAL_CLOSURE_TOLERANCE_DAYS = 10
# The probability that an annual closure ends when it did a year ago.
ANNUAL_REOPENING_PROBABILITY = 0.9


class DaysWithoutSales(NamedTuple):
    """Counts of shape [origin, store]."""

    run_length: Ints  # Consecutive days that were closed or unknown.
    recorded_run_length: Ints  # Those of them that have sales rows.
    extended_closure_days: Ints  # The cumulative days in an extended closure.


def estimate_open_probability(feature_index: FeatureIndex) -> Floats:
    """Return [row]: the probability that the store is open, or NaN if its state implies nothing.

    A closure that also occurred a year ago ends as that one did. For any other, the remaining
    duration grows with the elapsed duration. Days without rows may be due to a late export, so
    they count only towards an annual closure.
    """
    context, year_length = (
        feature_index.context,
        feature_index.context.panel.periods.periods_per_year,
    )
    probability = np.full(len(feature_index.series), np.nan, np.float32)
    if context.panel.periods.unit != "day":
        return probability
    counts, store_indices = count_days_without_sales(context), feature_index.store_indices
    run_length = gather_cells(counts.run_length, feature_index.origin, store_indices)
    row_indices = np.flatnonzero(run_length >= MIN_EXTENDED_CLOSURE_DAYS)
    if not len(row_indices):
        return probability
    origin, days_ahead = feature_index.origin[row_indices], feature_index.periods_ahead[row_indices]
    run_length, store_indices = run_length[row_indices], store_indices[row_indices]

    recorded_days = gather_cells(counts.recorded_run_length, origin, store_indices)
    excess_days = (recorded_days + 1 - UNCERTAIN_REOPENING_DAYS).clip(0)
    duration_probability = 1 - np.sqrt(excess_days / (excess_days + days_ahead + 1))
    duration_probability[(excess_days == 0) | (recorded_days > MAX_CLOSURE_PERIODS)] = np.nan

    def get_year_earlier(table: Ints, offset_days: int = 0) -> Ints:
        return gather_cells(table, (origin - year_length + offset_days).clip(0), store_indices)

    closure_days, tolerance = counts.extended_closure_days, ANNUAL_CLOSURE_TOLERANCE_DAYS
    is_annual = get_year_earlier(closure_days, tolerance) > get_year_earlier(
        closure_days, -tolerance
    )
    previous_target = origin + days_ahead - year_length
    was_open = (
        gather_cells(
            context.store_trading.has_sale, previous_target.clip(0, origin - 1), store_indices
        )
        > 0
    )
    # If the store was open a year before the origin, this closure has already outlasted that one.
    is_annual &= ~was_open | (get_year_earlier(counts.run_length) > 0)
    is_annual &= (days_ahead < year_length) & (previous_target >= 0) & (run_length < year_length)
    annual_probability = np.where(was_open, ANNUAL_REOPENING_PROBABILITY, 0)
    probability[row_indices] = np.where(is_annual, annual_probability, duration_probability)
    return probability


@cache_per_context
def count_days_without_sales(context: FeatureContext) -> DaysWithoutSales:
    """Return the current and the cumulative days without sales of each store."""
    unknown_counts, row_counts = context.get_group_sums(context.store_grouping, _SALES_COVERAGE)
    trading = context.store_trading
    ends_run = trading.has_sale + trading.is_newly_explained > 0
    has_opened = compute_prefix_sums(ends_run)[1:] > 0
    lacks_sales = context.activity.is_store_closed | ((unknown_counts > 0) & has_opened)
    run_length = count_since_last_event(ends_run, lacks_sales)
    return DaysWithoutSales(
        run_length,
        count_since_last_event(ends_run, lacks_sales & (row_counts > 0)),
        compute_prefix_sums(run_length[1:] >= MIN_EXTENDED_CLOSURE_DAYS, np.int32),
    )


def _compute_coverage_terms(context: FeatureContext) -> list[Bools]:
    """Return [past, series]: the sales are unknown although available, and they have a row."""
    panel = context.panel
    return [np.isnan(panel.units) & ~panel.is_unavailable[: panel.today_index], panel.has_sales_row]


_SALES_COVERAGE = Aggregate(_compute_coverage_terms, AggregateStage.BASE)
