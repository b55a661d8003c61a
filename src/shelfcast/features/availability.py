"""Features and rules for whether an item will be on sale: dormancy and recurring closures."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features import store_closures
from shelfcast.features.calendar_events import align_calendar_events, sum_over_previous_years
from shelfcast.features.feature_context import (
    Aggregate,
    AggregateStage,
    FeatureContext,
    cache_per_context,
)
from shelfcast.features.feature_index import Feature, FeatureIndex
from shelfcast.features.indicator_covariates import ClosureIndicator
from shelfcast.features.running_sums import (
    compute_decayed_sums,
    compute_prefix_sums,
    count_since_last_event,
    gather_cells,
)
from shelfcast.panel.incomplete_sales import MAX_CLOSURE_PERIODS

AVAILABILITY_CAUSE = "availability"
# The prior log odds that an item that is selling stays on sale.
ON_SALE_PRIOR_LOG_ODDS = 8.0
# For this many periods, a reopened store may have no sales because it awaits a delivery.
REOPENING_GRACE_PERIODS = 3
# Beyond this horizon, the matching day of the previous year may not precede the origin.
MAX_ANNUAL_CLOSURE_HORIZON = 320
# A store must be closed on a weekday this many times in a row for that to be a rule.
MIN_WEEKLY_CLOSURE_COUNT = 3
YEAR_END_DATES = ((12, 24), (12, 25), (12, 26), (12, 31), (1, 1), (1, 2))
CHRISTMAS_AND_NEW_YEAR_DATES = ((12, 25), (1, 1))


class _MenuLaunches(NamedTuple):
    counts: Ints  # [period + 1, series]: cumulative launches
    exclusive_counts: Ints  # [period + 1, series]: those that no other store shares
    is_chain_in_business: Bools  # [origin]


class _AnnualClosures(NamedTuple):
    frequency: Floats  # [period, store]: of closures on this day in earlier years
    is_rule: Bools  # [period, store]


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the features of the series' dormancy and of its store's closures."""
    context, activity, cause = (
        feature_index.context,
        feature_index.context.activity,
        AVAILABILITY_CAUSE,
    )
    periods_since_sale = feature_index.get_values_at_origin(activity.periods_since_sale)
    log_gap = np.log1p(periods_since_sale, dtype=np.float32)
    is_dormant = feature_index.get_values_at_origin(activity.is_dormant) & ~feature_index.is_on_menu
    dormant_flag = is_dormant.astype(np.float32)
    log_horizon = np.log1p(feature_index.periods_ahead, dtype=np.float32)
    yield Feature("time since a sale", cause, log_gap, mean_prior=0, on_sale_prior=0)
    yield Feature(
        "stopped selling",
        cause,
        dormant_flag,
        mean_prior=0,
        scale_prior=0,
        on_sale_prior=2.5 - ON_SALE_PRIOR_LOG_ODDS,
    )
    yield Feature(
        "time since it stopped",
        cause,
        dormant_flag * log_gap,
        on_sale_prior=-2.3,
        is_tree_input=False,
    )
    yield Feature(
        "time to come back",
        cause,
        dormant_flag * log_horizon,
        on_sale_prior=0.3,
        is_tree_input=False,
    )
    log_missed_units = np.log1p(periods_since_sale * feature_index.baseline_level, dtype=np.float32)
    yield Feature(
        "sales missed since the last",
        cause,
        log_missed_units * (1 - dormant_flag),
        mean_prior=0,
        on_sale_prior=0,
    )
    # Partitions receive only the aggregates that features request, and the rules below need these.
    store_closures.count_days_without_sales(context)
    if context.dataset_flags.has_menu:
        _count_menu_launches(context)
    if context.dataset_flags.has_closures:
        yield from _generate_closure_features(feature_index)


def _generate_closure_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    context, store_indices, cause = (
        feature_index.context,
        feature_index.store_indices,
        AVAILABILITY_CAUSE,
    )
    may_be_closed = ~_is_confirmed_open(feature_index)
    weekday_rate = gather_cells(
        _compute_weekday_closure_rate(context), feature_index.same_weekday_period, store_indices
    )
    values = np.log1p(100 * (weekday_rate * may_be_closed))
    yield Feature("closed on this weekday", cause, values, on_sale_prior=-1.5)
    annual_rate = gather_cells(
        _detect_annual_closures(context).frequency, feature_index.target_period, store_indices
    )
    values = (annual_rate * (_is_previous_year_past(feature_index) & may_be_closed)).clip(0, 1)
    yield Feature("closed on this day in past years", cause, values, on_sale_prior=-3)
    values = _get_closure_length(feature_index).clip(0, 3).astype(np.float32)
    yield Feature("closed of late", cause, values, mean_prior=0, scale_prior=0)


def is_certainly_closed(feature_index: FeatureIndex) -> Bools:
    """Return [row]: closed permanently, by a closure indicator, or by a weekly or annual rule."""
    context, store_indices = feature_index.context, feature_index.store_indices
    is_closed = _is_permanently_closed(feature_index)
    if is_closed.any():
        may_reopen = store_closures.estimate_open_probability(feature_index) > 0
        is_closed &= ~is_reopening(feature_index) & ~may_reopen
    for indicator in context.closure_indicators:
        implies_closed = gather_cells(indicator.implies_closed, feature_index.origin, store_indices)
        is_closed |= _is_indicator_set(feature_index, indicator) & implies_closed
    if context.panel.periods.unit != "day" or not context.dataset_flags.has_closures:
        return is_closed
    is_weekly_closure = gather_cells(
        _detect_weekly_closures(context), feature_index.same_weekday_period, store_indices
    )
    is_annual_closure = _is_previous_year_past(feature_index) & gather_cells(
        _detect_annual_closures(context).is_rule, feature_index.target_period, store_indices
    )
    is_recurring_closure = is_weekly_closure | is_annual_closure
    return is_closed | (is_recurring_closure & ~_is_confirmed_open(feature_index))


def is_reopening(feature_index: FeatureIndex) -> Bools:
    """Return [row]: the store seems permanently closed, but the calendar or menu reopens it.

    A chain-wide menu launch is no evidence about one closed store, unless all stores are closed.
    """
    is_permanently_closed = _is_permanently_closed(feature_index)
    if not is_permanently_closed.any():
        return is_permanently_closed
    context, panel = feature_index.context, feature_index.context.panel

    def has_event_since(cumulative_counts: Ints, start_period: Ints) -> Bools:
        """Return [row]: an event occurs between `start_period` and the target, inclusive."""
        series, stop_period = feature_index.series, feature_index.target_period + 1
        start_counts = gather_cells(cumulative_counts, start_period, series)
        return gather_cells(cumulative_counts, stop_period, series) > start_counts

    will_resume = np.zeros_like(is_permanently_closed)
    if panel.is_open_by_calendar is not None:
        open_day_counts = compute_prefix_sums(panel.is_open_by_calendar, np.int32)
        will_resume = has_event_since(open_day_counts, feature_index.origin)
        will_resume &= _has_stopped_with_store(feature_index)
    if context.dataset_flags.has_menu:
        launches = _count_menu_launches(context)
        grace_start = (feature_index.origin - REOPENING_GRACE_PERIODS).clip(0)
        is_chain_closed = ~launches.is_chain_in_business.take(feature_index.origin)
        is_launched = has_event_since(launches.exclusive_counts, grace_start) | (
            has_event_since(launches.counts, grace_start) & is_chain_closed
        )
        will_resume |= is_launched & feature_index.get_values_at_target(panel.is_on_menu)
    return is_permanently_closed & will_resume


def adjust_for_ongoing_closure(feature_index: FeatureIndex, on_sale_probability: Floats) -> Floats:
    """Return `on_sale_probability` [row], adjusted for a store closure of unknown length."""
    open_probability = store_closures.estimate_open_probability(feature_index)
    if np.isnan(open_probability).all():
        return on_sale_probability
    probability = np.where(
        _is_permanently_closed(feature_index) & (open_probability > 0),
        _has_stopped_with_store(feature_index),
        on_sale_probability,
    )
    is_unaffected = (
        np.isnan(open_probability) | _is_confirmed_open(feature_index) | is_reopening(feature_index)
    )
    return np.where(is_unaffected, probability, probability * open_probability)


@cache_per_context
def find_short_closures(context: FeatureContext) -> Bools:
    """Return [past, store]: the first or second period of a closure."""
    activity = context.activity
    return activity.is_store_closed & (activity.closure_length[1:] <= 2)


def build_year_end_mask(
    context: FeatureContext, month_days: tuple[tuple[int, int], ...] = YEAR_END_DATES
) -> Bools:
    """Return [period]: the period's month and day are among `month_days`."""
    dates = context.panel.periods.to_dates(np.arange(context.panel.period_count)).tolist()
    return np.array([(day.month, day.day) in month_days for day in dates])


def _get_closure_length(feature_index: FeatureIndex) -> Ints:
    closure_length = feature_index.context.activity.closure_length
    return gather_cells(closure_length, feature_index.origin, feature_index.store_indices)


def _has_stopped_with_store(feature_index: FeatureIndex) -> Bools:
    """Return [row]: the series was selling until its store's current closure began."""
    activity = feature_index.context.activity
    periods_since_sale = feature_index.get_values_at_origin(activity.periods_since_sale)
    has_started = feature_index.get_values_at_origin(activity.has_started)
    return (periods_since_sale <= _get_closure_length(feature_index)) & has_started


def _is_permanently_closed(feature_index: FeatureIndex) -> Bools:
    return _get_closure_length(feature_index) > MAX_CLOSURE_PERIODS


def _is_previous_year_past(feature_index: FeatureIndex) -> Bools:
    return feature_index.periods_ahead < MAX_ANNUAL_CLOSURE_HORIZON


def _is_indicator_set(feature_index: FeatureIndex, indicator: ClosureIndicator) -> Bools:
    values = feature_index.context.panel.known_covariates[indicator.name]
    return indicator.is_set(feature_index.get_values_at_target(values))


def _is_confirmed_open(feature_index: FeatureIndex) -> Bools:
    """Return [row]: open by the calendar, or by an indicator that explains the store's closures."""
    context, store_indices = feature_index.context, feature_index.store_indices
    is_open = np.zeros(len(store_indices), bool)
    if context.panel.is_open_by_calendar is not None:
        is_open |= feature_index.get_values_at_target(context.panel.is_open_by_calendar)
    for indicator in context.closure_indicators:
        is_reliable = gather_cells(indicator.explains_closures, feature_index.origin, store_indices)
        is_open |= ~_is_indicator_set(feature_index, indicator) & is_reliable
    return is_open


@cache_per_context
def _count_menu_launches(context: FeatureContext) -> _MenuLaunches:
    (is_launch,) = _compute_launch_terms(context)
    (launching_stores,) = context.get_group_sums(context.item_grouping, _LAUNCHES)
    (in_business_counts,) = context.get_group_sums(context.chain_grouping, _SERIES_IN_BUSINESS)
    is_exclusive = is_launch & (launching_stores == 1)[:, context.item_grouping.group_indices]
    return _MenuLaunches(
        compute_prefix_sums(is_launch, np.int32),
        compute_prefix_sums(is_exclusive, np.int32),
        in_business_counts[:, 0] > 0,
    )


@cache_per_context
def _compute_weekday_closure_rate(context: FeatureContext) -> Floats:
    """Return [past + cycle, store]: the recent rate of short closures on each weekday."""
    is_closed, cycle_length = find_short_closures(context), context.panel.periods.cycle_length
    is_ordinary_closure = is_closed
    if cycle_length > 1:
        is_holiday = _build_holiday_mask(context) | build_year_end_mask(context)
        is_ordinary_closure = is_closed & ~is_holiday[: len(is_closed), None]
    is_counted = is_ordinary_closure | (context.store_trading.has_sale > 0)
    closure_counts = compute_decayed_sums(is_closed, is_counted, 8, cycle_length)
    return closure_counts / (compute_decayed_sums(is_counted, is_counted, 8, cycle_length) + 1)


@cache_per_context
def _detect_weekly_closures(context: FeatureContext) -> Bools:
    """Return [past + 7, store]: closed on the latest such weekdays, in weeks with sales."""
    has_sale, activity = context.store_trading.has_sale > 0, context.activity
    is_closed = activity.is_store_closed & (activity.closure_length[1:] < 7)
    is_closed &= ~_build_holiday_mask(context)[: len(is_closed), None]
    is_weekly_closure = np.zeros((len(is_closed) + 7, is_closed.shape[1]), bool)
    for offset in range(7):
        closure_counts = count_since_last_event(has_sale[offset::7], is_closed[offset::7])
        is_weekly_closure[offset::7] = closure_counts >= MIN_WEEKLY_CLOSURE_COUNT
    return is_weekly_closure


@cache_per_context
def _detect_annual_closures(context: FeatureContext) -> _AnnualClosures:
    """Return the closures on each period's matching days of earlier years.

    One closure makes a rule for a holiday. Other dates need more, because storms do not recur.
    """
    panel, activity = context.panel, context.activity
    is_closed = activity.is_store_closed & (activity.closure_length[1:] <= 4)
    if panel.periods.unit == "day":
        is_closed = is_closed & ~_detect_weekly_closures(context)[: panel.today_index]
    has_sale = context.store_trading.has_sale > 0
    matching_periods = align_calendar_events(context).matching_periods[0]
    closed_years = sum_over_previous_years(is_closed.astype(np.float32), matching_periods)
    open_years = sum_over_previous_years(has_sale.astype(np.float32), matching_periods[:2])
    min_closed_years = np.where(_build_holiday_mask(context), 0.7, 1.9)[:, None]
    return _AnnualClosures(
        frequency=closed_years / (closed_years + open_years + 0.5),
        is_rule=(open_years == 0) & (closed_years > min_closed_years),
    )


@cache_per_context
def _build_holiday_mask(context: FeatureContext) -> Bools:
    """Return [period]: a public holiday, Easter Sunday, Christmas Day or New Year's Day.

    The last two share a weekday, which must not be mistaken for a weekly closing day.
    """
    panel = context.panel
    is_holiday = build_year_end_mask(context, CHRISTMAS_AND_NEW_YEAR_DATES)
    is_holiday |= align_calendar_events(context).is_easter
    is_holiday[[period for period in panel.holidays if period < panel.period_count]] = True
    return is_holiday


def _compute_launch_terms(context: FeatureContext) -> list[Bools]:
    is_launch = context.panel.is_on_menu.copy()
    is_launch[1:] &= ~context.panel.is_on_menu[:-1]
    return [is_launch]


def _compute_in_business_terms(context: FeatureContext) -> list[Bools]:
    return [context.activity.is_in_business[:, context.store_grouping.group_indices]]


_LAUNCHES = Aggregate(_compute_launch_terms, AggregateStage.BASE)
_SERIES_IN_BUSINESS = Aggregate(_compute_in_business_terms, AggregateStage.BASE)
