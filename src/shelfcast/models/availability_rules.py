"""The rules that override any model's on-sale probability: closures, the menu and new items."""

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features.availability import (
    adjust_for_ongoing_closure,
    is_certainly_closed,
    is_reopening,
)
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.running_sums import gather_cells


def build_forecast_index(
    context: FeatureContext, series: Ints, origins: Ints, horizon: int
) -> FeatureIndex:
    """Return `horizon` consecutive rows for each pair of `series` and `origins`.

    A period beyond the panel's known future is replaced by the same weekday of its last cycle.
    """
    periods = origins[:, None] + np.arange(horizon)
    cycle_length = context.panel.periods.cycle_length
    excess_periods = (periods + 1 - context.panel.period_count).clip(0)
    excess_cycles = -(-excess_periods // cycle_length)  # Ceiling division.
    periods = np.maximum(periods - excess_cycles * cycle_length, origins[:, None])
    return FeatureIndex(context, series.repeat(horizon), origins.repeat(horizon), periods.ravel())


def apply_availability_rules(feature_index: FeatureIndex, probability: Floats) -> Floats:
    """Return the [row] on-sale `probability`, overridden by the menu, the calendar and closures.

    A series that has never sold is on sale only if it is on the menu or is about to be launched.
    """
    context, series = feature_index.context, feature_index.series
    panel = context.panel
    has_started = feature_index.get_values_at_origin(context.activity.has_started)
    is_launching = context.has_unscheduled_launch.take(series) & (
        feature_index.origin >= panel.today_index
    )
    probability = np.where(has_started, probability, is_launching)
    probability = np.where(feature_index.is_on_menu | is_reopening(feature_index), 1, probability)
    probability = adjust_for_ongoing_closure(feature_index, probability)
    is_unavailable = gather_cells(panel.is_unavailable, feature_index.target_period, series)
    is_off_sale = is_unavailable | is_certainly_closed(feature_index)
    return np.where(is_off_sale, 0, probability).astype(np.float32)
