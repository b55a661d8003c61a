"""The lazily computed statistics that all feature families share, and sums by group."""

from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from functools import cached_property, wraps
from typing import Any, Concatenate, NamedTuple, Protocol

import numpy as np

from shelfcast.arrays import Bools, Floats, accumulate_any
from shelfcast.features.activity import (
    ActivityState,
    ClosureIndicatorMasks,
    TradingStatistics,
    apply_closure_indicators,
    compute_trading_statistics,
)
from shelfcast.features.censored_demand import UncensoredDemand, estimate_uncensored_demand
from shelfcast.features.indicator_covariates import (
    ClosureIndicator,
    build_closure_evidence,
    detect_closure_indicators,
)
from shelfcast.features.running_sums import compute_decayed_sums, compute_prefix_sums
from shelfcast.features.series_groups import GroupingSet, SeriesGrouping
from shelfcast.features.smoothed_level import (
    EWMA_SPANS,
    LONG_RUN_SPAN_INDEX,
    DormancyMasks,
    SmoothedLevel,
)
from shelfcast.panel.panel import Panel

# The decay span of the weekday factors.
WEEKDAY_FACTOR_SPAN_WEEKS = 20
# The shorter and the longer span with which features compare the weekday factors.
WEEKDAY_COMPARISON_SPANS_WEEKS = (4, 60)
# A store serves as a peer group if stores average at least this many series.
MIN_PEER_GROUP_SIZE = 5
# A series enters its groups' levels once its long-run decayed exposure exceeds this.
MIN_ESTABLISHED_EXPOSURE = 3


class AggregateStage(Enum):
    """The order in which partitions compute aggregates.

    A partition holds complete stores, so sums by store, and hence `activity` and `demand`, are
    available at every stage.
    """

    BASE = auto()  # The terms need no sum across stores.
    DERIVED = auto()  # The terms need BASE aggregates, as `series_level` does.


class Aggregate(NamedTuple):
    """The declaration of a sum over the series of each group.

    `compute_terms(context, *arguments)` returns the arrays to sum, each with the series on axis 1.
    It must be a module-level function, so that it can be sent to a worker process.
    """

    compute_terms: Callable[..., Sequence[Any]]
    stage: AggregateStage


class AggregateKey(NamedTuple):
    """An aggregate for one grouping and one set of arguments."""

    grouping_name: str
    aggregate: Aggregate
    arguments: tuple[Any, ...]


# Each array has the groups of the whole chain on axis 1.
type GlobalAggregates = dict[AggregateKey, list[Floats]]


class AggregateProvider(Protocol):
    """A source of the aggregates that are absent from a context's `global_aggregates`."""

    def get_global_sums(self, context: FeatureContext, key: AggregateKey) -> list[Floats]:
        """Return the sums for `key`, with the groups of the whole chain on axis 1."""


class MissingAggregateError(LookupError):
    """A partition needs a sum across partitions that it was not given. This is a defect."""


class DatasetFlags(NamedTuple):
    """Properties that hold for at least one series of the chain."""

    has_closures: bool
    has_menu: bool
    has_fractional_units: bool


class FeatureContext:
    """The statistics of `panel`, each computed on first use.

    If `panel` holds only some of a chain's series, `groupings` must be selected from the chain's,
    and the chain's sums must come from `global_aggregates` or from `aggregate_provider`.
    """

    def __init__(
        self,
        panel: Panel,
        groupings: GroupingSet | None = None,
        global_aggregates: GlobalAggregates | None = None,
        *,
        aggregate_provider: AggregateProvider | None = None,
    ) -> None:
        self.panel = panel
        self.groupings = groupings or GroupingSet.from_panel_index(panel, panel.exists_before_test)
        self.global_aggregates = global_aggregates or {}
        self.chain_grouping = self.groupings.by_name["chain"]
        self.store_grouping = self.groupings.by_name["store"]
        self.item_grouping = self.groupings.by_name["item"]
        self.market_grouping = self.groupings.by_name["market"]
        self.ewma_spans = EWMA_SPANS[panel.periods.unit]
        self.cache: dict[Hashable, Any] = {}
        self._aggregate_provider = aggregate_provider
        self._parent: FeatureContext | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the inputs, since the statistics are faster to recompute than to send."""
        return FeatureContext, (self.panel, self.groupings, self.global_aggregates)

    @property
    def has_all_series(self) -> bool:
        """Whether the panel holds every series of the chain, rather than a subset."""
        return self.panel.series_count == self.groupings.global_series_count

    def with_global_aggregates(self, global_aggregates: GlobalAggregates) -> FeatureContext:
        """Return a short-lived context for the same complete stores, with `global_aggregates`.

        The statistics that are expensive but small (closure indicators, `activity` and `demand`)
        are cached in this context. All others are freed with the returned one.
        """
        context = FeatureContext(self.panel, self.groupings, global_aggregates)
        context._parent = self
        return context

    def get_group_sums(
        self, grouping: SeriesGrouping, aggregate: Aggregate, *arguments: Any
    ) -> list[Floats]:
        """Return the chain-wide sums of `aggregate`, with this context's groups on axis 1.

        Features must sum over series only through this method or `get_global_group_sums`, so that
        they do not depend on the partitioning.
        """
        key = AggregateKey(grouping.name, aggregate, arguments)
        if key not in self.cache:
            is_supplied = key in self.global_aggregates or self._aggregate_provider is not None
            if grouping.is_complete and not is_supplied:
                self.cache[key] = self.compute_local_group_sums(key)
            else:
                self.cache[key] = [
                    np.ascontiguousarray(sums[:, grouping.global_group_indices])
                    for sums in self.get_global_group_sums(grouping, aggregate, *arguments)
                ]
        return self.cache[key]

    def get_global_group_sums(
        self, grouping: SeriesGrouping, aggregate: Aggregate, *arguments: Any
    ) -> list[Floats]:
        """Return the chain-wide sums of `aggregate`, with all the chain's groups on axis 1."""
        key = AggregateKey(grouping.name, aggregate, arguments)
        if key in self.global_aggregates:
            return self.global_aggregates[key]
        if self._aggregate_provider is not None:
            return self._aggregate_provider.get_global_sums(self, key)
        if not self.has_all_series:
            raise MissingAggregateError(key)
        return self.get_group_sums(grouping, aggregate, *arguments)

    def compute_local_group_sums(self, key: AggregateKey) -> list[Floats]:
        """Return the sums for `key` over this context's series only."""
        grouping = self.groupings.by_name[key.grouping_name]
        terms = key.aggregate.compute_terms(self, *key.arguments)
        return [grouping.sum_by_group(term) for term in terms]

    def get_group_level(self, grouping: SeriesGrouping) -> SmoothedLevel:
        """Return each group's level: an index near 1 that is stable when series join or leave."""
        return _build_group_level(self, grouping)

    @cached_property
    def hierarchy_groupings(self) -> list[SeriesGrouping]:
        """The chain, store and item groupings, omitting the trivial ones."""
        series_count = self.groupings.pretest_series_count
        groupings = [self.chain_grouping] if series_count > 1 else []
        for grouping in self.store_grouping, self.item_grouping:
            if 1 < grouping.pretest_group_count < series_count:
                groupings.append(grouping)
        return groupings

    @cached_property
    def dataset_flags(self) -> DatasetFlags:
        """The properties that hold for at least one series of the chain."""
        series_counts = self.get_group_sums(self.chain_grouping, _DATASET_FLAGS)
        return DatasetFlags(*(bool(count.any()) for count in series_counts))

    @cached_property
    def peer_grouping(self) -> SeriesGrouping:
        """The groups that share demand shocks: the stores if they have many items, or the chain."""
        max_store_count = self.groupings.pretest_series_count / MIN_PEER_GROUP_SIZE
        if 1 < self.store_grouping.pretest_group_count <= max_store_count:
            return self.store_grouping
        return self.chain_grouping

    @cached_property
    def closure_indicators(self) -> list[ClosureIndicator]:
        """The known covariates whose zero or nonzero values predict zero sales."""
        if self._parent is not None:
            return self._parent.closure_indicators
        if not self.panel.known_covariates:
            return []
        store_evidence = self.get_group_sums(self.store_grouping, _CLOSURE_EVIDENCE)
        return detect_closure_indicators(self.panel, store_evidence)

    @cached_property
    def closure_indicator_masks(self) -> ClosureIndicatorMasks:
        """The [past, series] masks that `closure_indicators` imply."""
        if self._parent is not None:
            return self._parent.closure_indicator_masks
        return apply_closure_indicators(self.panel, self.store_grouping, self.closure_indicators)

    @cached_property
    def store_trading(self) -> TradingStatistics:
        """The trading statistics summed over each store's series, as [past, store] arrays."""
        return TradingStatistics(*self.get_group_sums(self.store_grouping, _TRADING_STATISTICS))

    @cached_property
    def activity(self) -> ActivityState:
        """When each store was open and each series was on sale."""
        if self._parent is not None:
            return self._parent.activity
        return ActivityState.from_panel(
            self.panel, self.store_grouping, self.store_trading, self.closure_indicator_masks
        )

    @cached_property
    def has_unscheduled_launch(self) -> Bools:
        """[series]: a cold-start series for which the menu gives no launch date."""
        panel = self.panel
        stays_unavailable = panel.is_unavailable[-panel.periods.cycle_length :].all(0)
        return panel.is_cold_start & ~panel.is_on_menu.any(0) & ~stays_unavailable

    @cached_property
    def has_only_integer_sales(self) -> Bools:
        """[origin, series]: all earlier sales were integers."""
        is_integer = np.ones((self.panel.today_index + 1, self.panel.series_count), bool)
        if (is_fractional := np.abs(self.panel.units - np.rint(self.panel.units)) > 0).any():
            is_integer[1:] = ~accumulate_any(is_fractional)
        return is_integer

    @cached_property
    def is_integer(self) -> Bools:
        """[origin, series]: demand is an integer. A series yet to start follows the majority."""
        if not self.dataset_flags.has_fractional_units:
            return self.has_only_integer_sales
        integer_count, started_count = self.get_group_sums(self.chain_grouping, _INTEGER_SERIES)
        is_majority_integer = 2 * integer_count >= started_count
        return self.has_only_integer_sales & (self.activity.has_started | is_majority_integer)

    @cached_property
    def demand(self) -> UncensoredDemand:
        """The [past, series] demand estimates in units, with censored demand imputed."""
        if self._parent is not None:
            return self._parent.demand
        return estimate_uncensored_demand(
            self.panel, self.activity, self.has_only_integer_sales[1:]
        )

    @cached_property
    def is_observed(self) -> Bools:
        """[past, series]: the period enters the averages."""
        return self.activity.is_active & self.demand.is_informative

    @cached_property
    def units(self) -> Floats:
        """[past, series]: the capped demand in observed periods, and 0 in the others."""
        return self.demand.capped * self.is_observed

    @cached_property
    def trailing_week_mean(self) -> tuple[Floats, Bools]:
        """[past, series]: the mean of the 7 days up to each day, and whether it is usable."""
        sums = compute_prefix_sums(self.units, np.float64)
        day_counts = compute_prefix_sums(self.is_observed)
        sums[7:] = sums[7:] - sums[:-7]
        day_counts[7:] = day_counts[7:] - day_counts[:-7]
        means = sums[1:].astype(np.float32) / day_counts[1:].clip(1)
        return means, self.is_observed & (day_counts[1:] >= 4)

    @cached_property
    def weekday_factors(self) -> Floats:
        """[past + cycle, series]: each period's weekday factor, as known one cycle earlier.

        A series' factor is shrunk towards its store's and item's, and those towards the chain's.
        """
        if self.panel.periods.cycle_length == 1:
            return np.ones((self.panel.today_index + 1, self.panel.series_count), np.float32)
        span = WEEKDAY_FACTOR_SPAN_WEEKS
        units, means = self.get_group_sums(self.chain_grouping, WEEKDAY_SUMS, span)
        prior = chain_factors = (units + 20) / (means + 20)
        for grouping in self.hierarchy_groupings[1:]:
            units, means = self.get_group_sums(grouping, WEEKDAY_SUMS, span)
            relative_factors = (units + 60 * chain_factors) / (means + 60) / chain_factors
            prior = prior * relative_factors[:, grouping.group_indices]
        units, means = compute_weekday_sums(self, span)
        # The pseudo-count is about two weeks of data, so the prior loses weight as weeks accrue.
        _, is_usable = self.trailing_week_mean
        week_counts = compute_decayed_sums(np.ones_like(self.units), is_usable, span, 7)
        pseudo_count = 2 * means / week_counts.clip(1) + 25
        return ((units + pseudo_count * prior) / (means + pseudo_count)).clip(0.01)

    @cached_property
    def series_level(self) -> SmoothedLevel:
        """The level of each series, adjusted for the weekday."""
        is_dormant = self.activity.is_dormant
        return SmoothedLevel(
            "own",
            np.arange(self.panel.series_count),
            self.units,
            self.weekday_factors[: self.panel.today_index] * self.is_observed,
            self.is_observed,
            self.ewma_spans,
            DormancyMasks(self.activity.has_sale, is_dormant[1:] & ~is_dormant[:-1]),
        )

    @cached_property
    def smoothed_levels(self) -> list[SmoothedLevel]:
        """`series_level`, followed by the level of each of `hierarchy_groupings`."""
        return [self.series_level, *map(self.get_group_level, self.hierarchy_groupings)]


def cache_per_context[**P, T](
    function: Callable[Concatenate[FeatureContext, P], T],
) -> Callable[Concatenate[FeatureContext, P], T]:
    """Return `function` memoized in the `cache` of the context that is its first argument."""

    @wraps(function)
    def wrapper(context: FeatureContext, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, args, *kwargs.items())
        if key not in context.cache:
            context.cache[key] = function(context, *args, **kwargs)
        return context.cache[key]

    return wrapper


@cache_per_context
def compute_weekday_sums(context: FeatureContext, span_weeks: float) -> tuple[Floats, Floats]:
    """Return [past + 7, series]: decayed sums by weekday of the units and of their weeks' means."""
    means, is_usable = context.trailing_week_mean
    return (
        compute_decayed_sums(context.units, is_usable, span_weeks, 7),
        compute_decayed_sums(means, is_usable, span_weeks, 7),
    )


@cache_per_context
def compute_size_weighted_sales(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return [past, series]: the units, and the exposure weighted by the long-run level.

    Both are 0 until the series is established.
    """
    series_level = context.series_level
    is_established = (
        series_level.decayed_sums[:-1, 1, LONG_RUN_SPAN_INDEX] > MIN_ESTABLISHED_EXPOSURE
    )
    return (
        context.units * is_established,
        series_level.compute_ewma(LONG_RUN_SPAN_INDEX)[:-1]
        * series_level.exposure
        * is_established,
    )


@cache_per_context
def _build_group_level(context: FeatureContext, grouping: SeriesGrouping) -> SmoothedLevel:
    units, exposure = context.get_group_sums(grouping, SIZE_WEIGHTED_SALES)
    return SmoothedLevel(
        grouping.name, grouping.group_indices, units, exposure, exposure > 0, context.ewma_spans
    )


def _compute_trading_terms(context: FeatureContext) -> Sequence[Any]:
    return compute_trading_statistics(context.panel, context.closure_indicator_masks)


def _compute_closure_evidence_terms(context: FeatureContext) -> list[Bools]:
    return build_closure_evidence(context.panel)


def _compute_dataset_flag_terms(context: FeatureContext) -> list[Any]:
    """Return a [1, series] mask for each field of `DatasetFlags`."""
    is_closed = context.activity.is_store_closed[:, context.store_grouping.group_indices]
    masks = is_closed, context.panel.is_on_menu, ~context.has_only_integer_sales[-1:]
    return [mask.any(0, keepdims=True) for mask in masks]


def _compute_integer_series_terms(context: FeatureContext) -> tuple[Bools, Bools]:
    has_started = context.activity.has_started
    return context.has_only_integer_sales & has_started, has_started


WEEKDAY_SUMS = Aggregate(compute_weekday_sums, AggregateStage.BASE)
SIZE_WEIGHTED_SALES = Aggregate(compute_size_weighted_sales, AggregateStage.DERIVED)
_TRADING_STATISTICS = Aggregate(_compute_trading_terms, AggregateStage.BASE)
_CLOSURE_EVIDENCE = Aggregate(_compute_closure_evidence_terms, AggregateStage.BASE)
_DATASET_FLAGS = Aggregate(_compute_dataset_flag_terms, AggregateStage.BASE)
_INTEGER_SERIES = Aggregate(_compute_integer_series_terms, AggregateStage.BASE)
