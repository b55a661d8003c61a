"""Rolling forecast origins, and the sales that followed them.

Backtests, tuning and explanations of past forecasts all split the history here, so that no model
can see sales from after its origin.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from shelfcast.analysis.panel_source import PanelSource
from shelfcast.arrays import Bools, Floats, Ints, accumulate_any, concatenate_in_order
from shelfcast.distributions.accuracy_metrics import (
    DECILES,
    ForecastOutcomes,
    compute_accuracy_metrics,
)
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.errors import InputError, OptionName
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.running_sums import compute_prefix_sums, gather_cells
from shelfcast.formatting import format_count
from shelfcast.models import FittedModel
from shelfcast.panel.periods import Periods

# The maximum number of backtest windows if the `windows` option is not set.
DEFAULT_WINDOW_COUNT = 3


def compute_cutoffs(
    end: int,
    periods: Periods,
    horizon: int,
    window_count: int | None = None,
    step: int | None = None,
    first_cutoff: int | None = None,
) -> list[int]:
    """Return the index of the first forecast period of each window, in ascending order.

    The sales cover the periods before `end`. Windows are `horizon` periods long and `step` periods
    apart (default: `horizon`). If `first_cutoff` is set, they run from it until the sales end.
    Otherwise `window_count` of them are counted back from `end`; the default is as many as leave
    half of the sales for training, from 1 to `DEFAULT_WINDOW_COUNT`.
    """
    step = step or horizon
    min_training_periods = max(periods.cycle_length, 2)
    sales_range = f"the sales run from {periods.to_date(0)} to {periods.to_date(end - 1)}"
    if first_cutoff is not None:
        if not min_training_periods <= first_cutoff < end:
            raise InputError(
                "date_out_of_range",
                f"A test from {periods.to_date(first_cutoff)} needs "
                f"{format_count(min_training_periods, periods.unit)} for training and one for "
                f"scoring, but {sales_range}.",
                option="test_from",
                hint=t"Set {OptionName('test_from')} to a date within that range.",
            )
        last_cutoff = max(end - horizon, first_cutoff)
        return list(range(first_cutoff, min(last_cutoff + step, end), step))
    if not window_count:
        window_count = int(np.clip((end // 2 - horizon) // step + 1, 1, DEFAULT_WINDOW_COUNT))
    required_periods = min_training_periods + horizon + (window_count - 1) * step
    if required_periods > end:
        raise InputError(
            "insufficient_data",
            f"Testing on {format_count(window_count, 'window')} of "
            f"{format_count(horizon, periods.unit)} needs "
            f"{format_count(required_periods, periods.unit)}, but {sales_range}.",
            option="windows",
            hint=t"Lower {OptionName('horizon')} or {OptionName('windows')}.",
        )
    return [end - horizon - offset * step for offset in reversed(range(window_count))]


class WindowRows(NamedTuple):
    """The rows of a window. A row is one series at one forecast origin."""

    series: Ints  # [row]
    origins: Ints  # [row]


class WindowActuals(NamedTuple):
    """The sales that followed each row's origin.

    A cell is not scored if it had a stockout, which censors demand, or if it was declared
    unavailable and had no sale, which needs no forecast.
    """

    units: Floats  # [row, horizon]; NaN where unknown
    stockout: Floats  # [row, horizon]: the stockout fraction; NaN if the sales do not record it
    is_scored: Bools  # [row, horizon]
    mase_scales: Floats  # [row]: the mean absolute seasonal difference before the origin


@dataclass(frozen=True)
class BacktestWindow:
    """One fit on `training_panel`, followed by a forecast from each of `cutoffs`."""

    panel_source: PanelSource
    cutoffs: tuple[int, ...]
    horizon: int
    max_rows: int | None = None  # if set, a random sample of this many rows is tested

    @cached_property
    def training_panel(self) -> PanelSource:
        """What was known at the first cutoff, which excludes even the names of later series."""
        cutoff = self.cutoffs[0]
        if not self.training_series_mask.any():
            cutoff_date = self.panel_source.panel_index.periods.to_date(cutoff)
            raise InputError(
                "insufficient_data",
                f"No sales come before {cutoff_date}.",
                hint="Start the test later.",
            )
        period_count = cutoff + self.horizon + 1
        return self.panel_source.slice_as_of(cutoff, period_count, self.training_series_mask)

    @cached_property
    def training_series_mask(self) -> Bools:
        """[series]: True for the series that `training_panel` includes."""
        cutoff = self.cutoffs[0]
        stop = cutoff + self.horizon
        return self.panel_source.collect_from_panels(
            lambda panel: panel.has_sales_row[:cutoff].any(0) | panel.is_on_menu[:stop].any(0)
        )

    @cached_property
    def test_rows(self) -> WindowRows:
        """The rows to forecast, ordered by origin and then by series."""
        origins = np.array(self.cutoffs)
        is_tested = self.panel_source.collect_from_contexts(_build_test_mask, origins, self.horizon)
        flat_indices = np.flatnonzero(is_tested.T)
        if self.max_rows:
            rng = np.random.default_rng(0)
            flat_indices = np.sort(rng.permutation(flat_indices)[: self.max_rows])
        cutoff_indices, series = np.divmod(flat_indices, self.panel_source.panel_index.series_count)
        return WindowRows(series, origins[cutoff_indices])

    @cached_property
    def actuals(self) -> WindowActuals:
        """The sales that followed each of `test_rows`."""
        series, origins = self.test_rows
        partition_actuals, row_order = self.panel_source.map_selected_series(
            series, partial(_gather_actuals, horizon=self.horizon), origins
        )
        return WindowActuals._make(concatenate_in_order(partition_actuals, row_order))

    def predict_demand(self, model: FittedModel) -> DemandDistribution:
        """Return the [row, horizon] forecast of `model` for `test_rows`."""
        series, origins = self.test_rows
        if len(self.cutoffs) > 1:
            return self.panel_source.predict(model, series, origins, self.horizon)
        training_series = np.flatnonzero(self.training_series_mask).searchsorted(series)
        return self.training_panel.predict(model, training_series, origins, self.horizon)

    def build_outcomes(self, demand: DemandDistribution) -> ForecastOutcomes:
        """Return the scored cells of `demand` [row, horizon], paired with the actual sales."""
        actuals = self.actuals
        is_scored = actuals.is_scored
        mase_scales = np.broadcast_to(actuals.mase_scales[:, None], is_scored.shape)
        deciles = demand.compute_quantiles(DECILES)[is_scored]
        return ForecastOutcomes(
            actuals.units[is_scored], demand.mean[is_scored], deciles, mase_scales[is_scored]
        )

    def score_model(self, model: FittedModel) -> dict[str, float]:
        """Return every accuracy metric of `model` on this window, keyed by name."""
        return compute_accuracy_metrics(self.build_outcomes(self.predict_demand(model)))

    def release_training_panel(self) -> None:
        """Free the cached `training_panel`, whose features are as large as the entire history's."""
        vars(self).pop("training_panel", None)


def _build_test_mask(context: FeatureContext, origins: Ints, horizon: int) -> Bools:
    """Return the [series, origin] mask of the rows to test.

    A series that is dormant at the origin is tested only if it has a sales row or a menu entry
    within `horizon` periods.
    """
    panel = context.panel
    stops = origins + horizon
    sales_row_counts = compute_prefix_sums(panel.has_sales_row, np.int32)
    menu_counts = compute_prefix_sums(panel.is_on_menu, np.int32)
    has_history = sales_row_counts[origins] > 0
    has_later_row = sales_row_counts[stops.clip(max=panel.today_index)] > sales_row_counts[origins]
    is_active = has_history & (has_later_row | ~context.activity.is_dormant[origins])
    is_on_menu = menu_counts[stops.clip(max=panel.period_count)] > menu_counts[origins]
    return (is_active | is_on_menu).T


def _gather_actuals(
    context: FeatureContext, series: Ints, origins: Ints, horizon: int
) -> WindowActuals:
    panel = context.panel
    target_periods = origins[:, None] + np.arange(horizon)

    def gather_targets(values: Floats | Bools) -> Any:
        return gather_cells(values, target_periods.clip(max=len(values) - 1), series[:, None])

    units = np.where(target_periods < panel.today_index, gather_targets(panel.units), np.nan)
    if panel.stockout_fraction is None:
        stockout = np.full_like(units, np.nan)
    else:
        stockout = gather_targets(panel.stockout_fraction)
    is_available = (units > 0) | ~gather_targets(panel.is_unavailable)
    is_scored = ~np.isnan(units) & is_available & ~(stockout > 0)
    difference_sums, difference_counts = (
        gather_cells(prefix_sums, origins, series)
        for prefix_sums in _accumulate_seasonal_differences(context)
    )
    return WindowActuals(units, stockout, is_scored, difference_sums / difference_counts.clip(1))


@cache_per_context
def _accumulate_seasonal_differences(context: FeatureContext) -> tuple[Floats, Floats]:
    """Return the prefix sums and counts of absolute seasonal differences since the first sale.

    Both are [past period + 1, series]. Their ratio is the denominator of MASE.
    """
    units = context.panel.units
    lag = context.panel.periods.cycle_length
    differences = np.full(units.shape, np.nan, np.float32)
    has_started = accumulate_any(units[:-lag] > 0)
    differences[lag:] = np.where(has_started, np.abs(units[lag:] - units[:-lag]), np.nan)
    sums = compute_prefix_sums(np.nan_to_num(differences), np.float64)
    counts = compute_prefix_sums(~np.isnan(differences))
    return sums, counts
