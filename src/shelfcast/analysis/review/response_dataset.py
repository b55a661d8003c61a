"""The regression dataset for customer response: each series' sales, and what was known before."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from shelfcast.analysis.review.inventory_flows import StockFlows
from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.running_sums import compute_decayed_sums, count_since_last_event
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.item_parameters import WEIGHED_ITEM_CASE_SIZE
from shelfcast.inventory.markdown_history import MARKDOWN_HISTORY_DTYPE
from shelfcast.panel.panel import Panel

# The baseline demand is warmed up on this many periods before the review.
BASELINE_WARM_UP_PERIODS = 84
# Inventory above this many days of demand suggests that whoever ordered expects a peak. Less
# inventory only suggests that it has been selling.
HIGH_COVER_DAYS = 2.2
# A larger chain is represented by a sample of its stores.
MAX_RESPONSE_OBSERVATIONS = 150_000
# A store's day is excluded if a larger fraction of its active series has an unreliable inventory.
MAX_UNRELIABLE_SERIES_FRACTION = 0.1
# The grouping and the smoothing span, in periods, of each covariate that predicts the day's demand:
# from the recent residuals of the baseline, and from the recent censored demand.
TREND_COVARIATE_SPANS = (
    ("series", 3),
    ("store", 1.5),
    ("store", 6),
    ("group", 3),
    ("market_item", 2),
    ("item", 2),
)
STOCKOUT_COVARIATE_SPANS = (("group", 2), ("group", 28), ("series", 4), ("series", 28))
# The span, in weeks, of the store's censored demand on the same weekday.
WEEKDAY_STOCKOUT_SPAN = 10
# Those covariates shrink towards 0 with this pseudo-count, in units.
COVARIATE_PRIOR_UNITS = 5
# The smoothing span of the baseline's levels, in periods.
LEVEL_SPAN_PERIODS = 28
# A series' level shrinks towards that of its peers with this pseudo-count, in units.
LEVEL_PRIOR_UNITS = 8


class ResponseHistory(NamedTuple):
    """Arrays [period, series], from up to `BASELINE_WARM_UP_PERIODS` before the review."""

    demand: Floats  # The sales plus the censored demand; NaN where the sales are uninformative.
    stock: Floats  # After the delivery; NaN where unreliable, and before the review.
    sold: Floats
    has_delivery: Bools  # Its store had a delivery.
    markdown_history: np.ndarray  # Of `MARKDOWN_HISTORY_DTYPE`.
    units_per_customer: Floats


def build_response_history(flows: StockFlows, panel: Panel) -> ResponseHistory:
    """Return the history up to the end of `flows`. It does not depend on any assumed response."""
    context = FeatureContext(replace(panel, non_primary_sales=None))
    stores = context.store_grouping
    first_period = max(flows.start_period - BASELINE_WARM_UP_PERIODS, 0)
    periods = slice(first_period, flows.stop_period)
    reviewed_periods = slice(flows.start_period, flows.stop_period)
    warm_up_padding = ((flows.start_period - first_period, 0), (0, 0))
    sold = np.nan_to_num(panel.units[periods])
    if panel.markdowns is None:
        markdowns = np.zeros(sold.shape, MARKDOWN_HISTORY_DTYPE)
    else:
        markdowns = panel.markdowns[periods]

    stock = (flows.opening + flows.delivered + flows.transferred).clip(0)
    is_active = context.activity.is_active[reviewed_periods]
    is_unreliable = (
        flows.is_delivery_assumed
        | flows.is_delivery_lost
        | flows.is_contradicted
        | np.isnan(flows.real_sales)
        | (flows.sold > 1.1 * stock + 1.5)
    )
    max_unreliable_count = MAX_UNRELIABLE_SERIES_FRACTION * stores.sum_by_group(is_active)
    is_store_unreliable = stores.sum_by_group(is_unreliable & is_active) > max_unreliable_count
    is_unreliable |= is_store_unreliable[:, stores.group_indices]
    has_demand = is_active | (~panel.is_unavailable[reviewed_periods] & flows.is_stockout)
    reliable_stock = np.where(has_demand & ~is_unreliable, stock, np.nan)

    is_informative = context.is_observed[periods] & (markdowns["units"] == 0)
    has_delivery = (stores.sum_by_group(flows.delivered) > 0)[:, stores.group_indices]
    is_integer = context.has_only_integer_sales[1:][periods]
    return ResponseHistory(
        demand=np.where(is_informative, context.demand.capped[periods], np.nan),
        stock=np.pad(reliable_stock, warm_up_padding, constant_values=np.nan),
        sold=sold,
        has_delivery=np.pad(has_delivery, warm_up_padding),
        markdown_history=markdowns,
        units_per_customer=np.where(is_integer, 1, np.float32(WEIGHED_ITEM_CASE_SIZE)),
    )


@dataclass(frozen=True)
class ResponseDataset:
    """Arrays [observation], where an observation is a series on a day with a reliable inventory.

    Quantities are in customers, except those in `markdown_history`, which are in units.
    """

    day: Ints
    store: Ints
    group: Ints  # Shared by the observations of one substitution group, store and day.
    units_per_customer: Floats
    stock: Floats
    sold: Floats
    baseline_demand: Floats  # A simple forecast from the earlier days.
    markdown_history: np.ndarray  # Of `MARKDOWN_HISTORY_DTYPE`.
    covariates: Floats  # [observation, covariate]: other predictors that were known in advance.
    log_peer_cover: Floats  # One more predictor: the stock ÷ demand of the rest of its group.

    @classmethod
    def from_history(
        cls, history: ResponseHistory, series: pl.DataFrame, group_indices: Ints, cycle_length: int
    ) -> Self:
        """Return the observations in `history`.

        `series` has the store, item and market of each series, and `group_indices` [series] its
        substitution group.
        """
        stores = SeriesGrouping.from_labels("store", series["store"])
        is_sampled = _sample_stores(history.stock, stores)
        history = ResponseHistory._make(values[:, is_sampled] for values in history)
        series = series.with_columns(group=group_indices).filter(is_sampled)
        groupings = _build_groupings(series)
        baseline = _estimate_baseline_demand(
            history.demand, groupings["store"], groupings["item"], cycle_length
        )

        days, series_indices = cells = np.nonzero(~np.isnan(history.stock) & (baseline > 0))
        group_keys = days * len(series) + groupings["group"].group_indices[series_indices]
        group = np.unique(group_keys, return_inverse=True)[1]
        units_per_customer = history.units_per_customer[cells].astype(float)
        stock, sold, baseline_demand = (
            units[cells] / units_per_customer for units in (history.stock, history.sold, baseline)
        )
        delivery_age = count_since_last_event(history.has_delivery, ~history.has_delivery)[1:][
            cells
        ]
        log_excess_cover = np.log((stock + 1) / (baseline_demand + 1) / HIGH_COVER_DAYS).clip(0)
        covariates = [
            *_build_lagged_covariates(history, baseline, groupings, cells, cycle_length),
            *(days % cycle_length == weekday for weekday in range(cycle_length)),
            *(delivery_age.clip(max=3) == age for age in (1, 2, 3)),
            log_excess_cover,
            np.where(delivery_age == 0, log_excess_cover, 0),
        ]
        return cls(
            day=days,
            store=groupings["store"].group_indices[series_indices],
            group=group,
            units_per_customer=units_per_customer,
            stock=stock,
            sold=sold,
            baseline_demand=baseline_demand,
            markdown_history=history.markdown_history[cells],
            covariates=np.column_stack(covariates),
            log_peer_cover=_compute_log_peer_cover(group, stock, baseline_demand),
        )


def sum_over_peers(group: Ints, values: Floats) -> Floats:
    """Return the sum of `values` over the other observations of each observation's `group`."""
    return (np.bincount(group, values)[group] - values).clip(0)


def _sample_stores(stock: Floats, stores: SeriesGrouping) -> Bools:
    """Return a mask [series] of random stores with about `MAX_RESPONSE_OBSERVATIONS` in all."""
    order = np.random.default_rng(0).permutation(stores.group_count)
    observation_counts = stores.sum_by_group(~np.isnan(stock)).sum(0)[order]
    preceding_counts = observation_counts.cumsum() - observation_counts
    return np.isin(stores.group_indices, order[preceding_counts < MAX_RESPONSE_OBSERVATIONS])


def _build_groupings(series: pl.DataFrame) -> dict[str, SeriesGrouping]:
    labels = series.with_columns(
        market_item=pl.struct("item", "market").rank("dense"), series=pl.int_range(pl.len())
    )
    return {
        name: SeriesGrouping.from_labels(name, labels[name])
        for name in ("series", "group", "store", "item", "market_item")
    }


def _build_lagged_covariates(
    history: ResponseHistory,
    baseline: Floats,
    groupings: dict[str, SeriesGrouping],
    cells: tuple[Ints, ...],
    cycle_length: int,
) -> list[Floats]:
    """Return the recent residuals and censored demand at `cells`, relative to `baseline`."""
    days, series_indices = cells
    is_observed = ~np.isnan(history.demand) & (baseline > 0)
    demand = np.nan_to_num(history.demand)
    residuals, censored_demand = demand - baseline, (demand - history.sold).clip(0)

    def compute_recent_ratio(values: Floats, name: str, span: float, stride: int = 1) -> Floats:
        grouping = groupings[name]
        numerator, denominator = _smooth_group_sums(
            grouping, values * is_observed, baseline * is_observed, span, stride
        )
        ratio = numerator / (denominator + COVARIATE_PRIOR_UNITS)
        return ratio[days, grouping.group_indices[series_indices]]

    covariates = [
        np.log1p(compute_recent_ratio(residuals, name, span))
        for name, span in TREND_COVARIATE_SPANS
    ]
    covariates += [
        compute_recent_ratio(censored_demand, name, span) for name, span in STOCKOUT_COVARIATE_SPANS
    ]
    covariates.append(
        compute_recent_ratio(censored_demand, "store", WEEKDAY_STOCKOUT_SPAN, cycle_length)
    )
    return covariates


def _smooth_group_sums(
    grouping: SeriesGrouping, values: Floats, exposure: Floats, span: float, stride: int
) -> tuple[Floats, Floats]:
    """Return the decayed sums [period, group] of `values` and `exposure` over earlier periods."""
    value_sums, exposure_sums = grouping.sum_by_group(values), grouping.sum_by_group(exposure)
    has_exposure = exposure_sums > 0
    return (
        compute_decayed_sums(value_sums, has_exposure, span, stride)[:-stride],
        compute_decayed_sums(exposure_sums, has_exposure, span, stride)[:-stride],
    )


def _compute_log_peer_cover(group: Ints, stock: Floats, baseline_demand: Floats) -> Floats:
    """Return the log of the peers' stock ÷ demand, centered on the well-stocked observations."""
    peer_stock = sum_over_peers(group, stock) + 1
    log_cover = np.log(peer_stock / (sum_over_peers(group, baseline_demand) + 1))
    weights = np.where(stock > 1.5 * baseline_demand + 1, baseline_demand, 0)
    return log_cover - log_cover @ weights / max(weights.sum(), 1e-9)


def _estimate_baseline_demand(
    demand: Floats, stores: SeriesGrouping, items: SeriesGrouping, cycle_length: int
) -> Floats:
    """Return a forecast [period, series] of `demand`, which is NaN where it is unobserved.

    It is the store's weekday factor times the series' level, which shrinks towards the level that
    its store and item imply.
    """
    is_observed = ~np.isnan(demand)
    demand = np.nan_to_num(demand)

    def estimate_factor(
        grouping: SeriesGrouping, expected: Floats, span: float, prior_units: float, stride: int = 1
    ) -> Floats:
        is_counted = is_observed & (expected > 0)
        demand_sums, expected_sums = _smooth_group_sums(
            grouping, demand * is_counted, expected * is_counted, span, stride
        )
        factors = (demand_sums + prior_units) / (expected_sums + prior_units + 1e-9)
        return factors[:, grouping.group_indices]

    store_level = estimate_factor(
        stores, is_observed.astype(np.float32), span=LEVEL_SPAN_PERIODS, prior_units=0
    )
    if cycle_length > 1:
        weekday_factor = estimate_factor(
            stores, store_level, span=10, prior_units=30, stride=cycle_length
        )
    else:
        weekday_factor = np.ones_like(store_level)
    peer_level = store_level * estimate_factor(
        items, store_level * weekday_factor, span=14, prior_units=1
    )
    demand_sums = compute_decayed_sums(demand, is_observed, LEVEL_SPAN_PERIODS)[:-1]
    exposure = compute_decayed_sums(weekday_factor, is_observed, LEVEL_SPAN_PERIODS)[:-1]
    exposure = exposure + LEVEL_PRIOR_UNITS / peer_level.clip(1e-9)
    return weekday_factor * (demand_sums + LEVEL_PRIOR_UNITS) / exposure * (peer_level > 0)
