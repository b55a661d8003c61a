"""The `peers` family: trends of the series' store, of its item and of the chain."""

from collections.abc import Iterator

import numpy as np

from shelfcast.arrays import Bools, Floats
from shelfcast.features.dormancy import generate_peer_dormancy_features
from shelfcast.features.feature_context import Aggregate, AggregateStage, FeatureContext
from shelfcast.features.feature_index import Feature, FeatureIndex, compute_log_ratio
from shelfcast.features.running_sums import gather_cells
from shelfcast.features.smoothed_level import SmoothedLevel

CAUSE = "recent level"
# The lags from the origin, in periods, over which a store's baseline menu size is averaged.
MENU_SIZE_LAGS = (1, 10, 25)


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the trends, levels, dormancy and menu size of the series' groups."""
    context = feature_index.context
    for grouping in context.hierarchy_groupings:
        group_level = context.get_group_level(grouping)
        yield from generate_trend_features(feature_index, group_level, span_indices=(0, 2, 5))
    if context.hierarchy_groupings:
        log_ratio = np.log(feature_index.peer_level / feature_index.baseline_level).clip(-3, 3)
        yield Feature("level of its peers", CAUSE, log_ratio, mean_prior=0)
    if context.item_grouping in context.hierarchy_groupings:
        yield from generate_peer_dormancy_features(feature_index)
    if context.dataset_flags.has_menu:
        size_change = _compute_menu_size_change(feature_index)
        yield Feature("change in the number of items on sale", "menu", size_change, mean_prior=0)


def generate_trend_features(
    feature_index: FeatureIndex, group_level: SmoothedLevel, span_indices: tuple[int, ...]
) -> Iterator[Feature]:
    """Yield, for each of `span_indices`, the log ratio of the group's EWMA to its level."""
    unit, origin = feature_index.context.panel.periods.unit, feature_index.origin
    level = gather_cells(group_level.level, origin, feature_index.get_group_indices(group_level))
    for span_index in span_indices:
        units, exposure = group_level.get_decayed_sums(origin, feature_index.series, span_index)
        name = f"{group_level.name}'s {group_level.spans[span_index]:g}-{unit} average"
        log_ratio = compute_log_ratio(units, exposure * level, 5)
        yield Feature(name, CAUSE, log_ratio, mean_prior=0, decays_with_horizon=span_index < 3)


def _compute_menu_size_change(feature_index: FeatureIndex) -> Floats:
    """Return [row]: the log change in the number of items that compete for a store's customers."""
    context, store_indices = feature_index.context, feature_index.store_indices
    (menu_sizes,) = context.get_group_sums(context.store_grouping, _MENU_SIZE)
    earlier_sizes = [
        gather_cells(menu_sizes, (feature_index.origin - lag).clip(0), store_indices)
        for lag in MENU_SIZE_LAGS
    ]
    target_size = gather_cells(menu_sizes, feature_index.target_period, store_indices)
    return compute_log_ratio(target_size, np.mean(earlier_sizes, axis=0), 3)


def _get_menu_terms(context: FeatureContext) -> list[Bools]:
    return [context.panel.is_on_menu]


_MENU_SIZE = Aggregate(_get_menu_terms, AggregateStage.BASE)
