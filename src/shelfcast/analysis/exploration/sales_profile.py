"""Descriptive statistics of the sales of each store, item or market."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shelfcast.analysis.exploration.boolean_runs import fill_unobserved_state, find_true_runs
from shelfcast.arrays import Floats, Ints
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.panel.periods import get_weekday

# A histogram has at most about this many bins.
SALES_HISTOGRAM_BINS = 30
# Only this many of the best-selling groups are correlated, because a larger heatmap is unreadable.
MAX_CORRELATED_GROUPS = 60
# A correlation is omitted if its two groups share fewer periods than this.
MIN_CORRELATION_PERIODS = 8
SUMMARY_STATISTICS = ("count", "sum", "mean", "median", "std", "min", "max")


@dataclass(frozen=True)
class SalesProfile:
    """The sales of each group of series in `grouping`, over the periods when they were on sale."""

    feature_context: FeatureContext
    grouping: SeriesGrouping

    @property
    def dimension(self) -> str:
        """The name of the grouping, such as `store`."""
        return self.grouping.name

    @cached_property
    def group_names(self) -> pl.Series:
        """[group]: each group's name, or only "all" if `dimension` is not a series column."""
        series_keys = self.feature_context.panel.series
        if self.dimension not in series_keys.columns:
            return pl.Series(self.dimension, ["all"])
        _, first_series = np.unique(self.grouping.group_indices, return_index=True)
        return series_keys[self.dimension].gather(first_series)

    @cached_property
    def period_totals(self) -> Floats:
        """The units sold, [past period, group]; NaN where the group had nothing on sale."""
        context = self.feature_context
        totals = self.grouping.sum_by_group(np.nan_to_num(context.panel.units))
        on_sale_counts = self.grouping.sum_by_group(context.activity.is_on_sale_in_hindsight)
        return np.where(on_sale_counts > 0, totals, np.nan)

    @cached_property
    def indices_by_sales(self) -> Ints:
        """The indices of the groups, by descending total sales."""
        return np.argsort(-np.nansum(self.period_totals, 0), kind="stable")

    def get_group_sales(self, group_index: int) -> Floats:
        """Return a flat array of the units in every on-sale cell of the group `group_index`."""
        context = self.feature_context
        series = np.flatnonzero(self.grouping.group_indices == group_index)
        is_on_sale = context.activity.is_on_sale_in_hindsight[:, series]
        return context.panel.units[:, series][is_on_sale].astype(float)

    def build_summary_table(self) -> pl.DataFrame:
        """Return the name and the `SUMMARY_STATISTICS` of each group."""
        rows = [
            _compute_summary_statistics(self.get_group_sales(group_index))
            for group_index in range(self.grouping.group_count)
        ]
        table = pl.DataFrame(np.array(rows, float).round(4), SUMMARY_STATISTICS, orient="row")
        return table.fill_nan(None).cast({"count": pl.Int64}).insert_column(0, self.group_names)

    def compute_histogram(self, group_index: int) -> tuple[float, Ints]:
        """Return the bin width in units, and the counts of the sales of `group_index` from 0 up.

        The width is 1, 2 or 5 times a power of ten. The last bin also holds all larger sales.
        """
        units = self.get_group_sales(group_index)
        if not len(units):
            return 1, np.zeros(1, int)
        upper_limit = np.quantile(units, 0.995, method="higher")
        min_width = float(upper_limit) / SALES_HISTOGRAM_BINS
        if (units == units.round()).all():
            min_width = max(min_width, 1.0)
        round_widths = np.outer(10.0 ** np.arange(-3, 13), [1, 2, 5]).ravel()
        width = float(round_widths[round_widths.searchsorted(min_width)])
        # The margin keeps a value on a bin's lower edge in that bin, despite rounding errors.
        bin_indices = (np.minimum(units, upper_limit) / width + 1e-4).astype(int)
        return width, np.bincount(bin_indices)

    def sum_sales_by_cycle(self, cycle: str) -> Floats:
        """Return the total units, [weekday or month, group], for `cycle` "weekday" or "month"."""
        return self._encode_cycle(cycle).T @ np.nan_to_num(self.period_totals)

    def compute_seasonal_index(self, cycle: str) -> Floats:
        """Return the seasonal index, [weekday or month, group], for `cycle` "weekday" or "month".

        The index is the ratio of the sales to what the same series would have sold at their means.
        """
        context = self.feature_context
        indicators = self._encode_cycle(cycle).T.astype(np.float32)
        units = indicators @ np.nan_to_num(context.panel.units)
        on_sale_counts = indicators @ context.activity.is_on_sale_in_hindsight
        expected_units = self.grouping.sum_by_group(
            on_sale_counts * units.sum(0) / on_sale_counts.sum(0).clip(1)
        )
        expected_units = np.where(expected_units > 0, expected_units, np.nan)
        return self.grouping.sum_by_group(units) / expected_units

    def find_on_sale_spans(self) -> pl.DataFrame:
        """Return the date ranges in which each group had something on sale.

        A period in which no store sold anything does not end a range.
        """
        context = self.feature_context
        is_trading = context.chain_grouping.sum_by_group(context.activity.has_sale) > 0
        runs = find_true_runs(fill_unobserved_state(~np.isnan(self.period_totals), is_trading))
        dates = {
            "from": context.panel.periods.to_dates(runs.first_period),
            "to": context.panel.periods.to_dates(runs.last_period),
        }
        return self.group_names.gather(runs.column).to_frame().with_columns(**dates)

    def compute_rank_correlations(self) -> pl.DataFrame:
        """Return Spearman's correlation of each pair of the largest groups, over shared periods."""
        groups = np.sort(self.indices_by_sales[:MAX_CORRELATED_GROUPS])
        totals = self.period_totals[:, groups]
        first_indices, second_indices = np.triu_indices(len(groups), 1)
        expressions = (
            pl.corr(pl.nth(first), pl.nth(second), method="spearman")
            .cast(pl.Float64)
            .alias(f"{first} {second}")
            for first, second in zip(first_indices.tolist(), second_indices.tolist(), strict=True)
        )
        correlations = pl.DataFrame(totals, orient="row").fill_nan(None).select(expressions).row(0)
        is_observed = (~np.isnan(totals)).astype(np.float32)
        shared_periods = (is_observed.T @ is_observed)[first_indices, second_indices].astype(int)
        has_enough_periods = shared_periods >= MIN_CORRELATION_PERIODS
        return pl.DataFrame(
            {
                "kind": [self.dimension] * len(first_indices),
                "first": self.group_names.gather(groups[first_indices]),
                "second": self.group_names.gather(groups[second_indices]),
                "periods": shared_periods,
                "spearman": np.where(has_enough_periods, np.array(correlations, float), np.nan),
            }
        ).fill_nan(None)

    def _encode_cycle(self, cycle: str) -> Floats:
        """Return the one-hot encoding of each past period, [past period, weekday or month]."""
        panel = self.feature_context.panel
        dates = panel.periods.to_dates(np.arange(panel.today_index))
        if cycle == "weekday":
            return np.eye(7)[get_weekday(dates)]
        return np.eye(12)[dates.astype("datetime64[M]").astype(int) % 12]


def _compute_summary_statistics(units: Floats) -> list[float]:
    if not len(units):
        return [0, 0, np.nan, np.nan, np.nan, np.nan, np.nan]
    std = units.std(ddof=1) if len(units) > 1 else np.nan
    statistics = units.sum(), units.mean(), np.median(units), std, units.min(), units.max()
    return [len(units), *map(float, statistics)]
