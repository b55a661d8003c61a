"""Estimation of primary demand: sales without substitution and markdown-induced sales."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.running_sums import compute_decayed_sums
from shelfcast.features.series_groups import SeriesGrouping
from shelfcast.inventory.induced_sales import MarkdownSales, sample_induced_sales
from shelfcast.inventory.item_parameters import resolve_product_rows
from shelfcast.inventory.markdown_history import MarkdownResponse
from shelfcast.inventory.substitution import encode_substitution_groups
from shelfcast.panel.panel import Panel, PanelIndex
from shelfcast.tables.inputs import Inputs

# On the day of its own stockout, an item gets this fraction of its share of substitution demand.
STOCKOUT_SUBSTITUTION_WEIGHT = 0.3
# Larger sales, and sales by weight, are split into this many equal steps instead of single units.
MAX_SALES_SPLIT_STEPS = 60
# The spans of the exponential averages in the baseline forecast.
BASELINE_LEVEL_SPAN_PERIODS = 14
BASELINE_WEEKDAY_SPAN_CYCLES = 8
# The pseudo-count, in units, that shrinks a store's weekday factors towards 1.
WEEKDAY_FACTOR_PSEUDO_COUNT = 10
# Irrational daily increments, which give each use its own low-discrepancy sequence.
SUBSTITUTION_VARIATE_STRIDE = 0.7548776662
MARKDOWN_VARIATE_STRIDE = 0.6180339887


def find_substitution_groups(panel_index: PanelIndex, inputs: Inputs) -> Ints | None:
    """Return the group index of each series of `panel_index`, from the products of `inputs`.

    Return None unless two items of a store share a group.
    """
    if inputs.products is None or not inputs.products["group"].count():
        return None
    group_names = resolve_product_rows(inputs.products, panel_index)["group"]
    group_indices = encode_substitution_groups(panel_index.series["store"], group_names)
    return group_indices if group_indices.max() + 1 < len(group_indices) else None


def estimate_primary_demand(
    panel: Panel, inputs: Inputs, substitution_rate: float, response: MarkdownResponse
) -> Panel:
    """Return `panel` with `non_primary_sales` [past period, series], in units.

    Those are the sales that markdowns induced, according to `response`, and the sales to the
    `substitution_rate` of the demand that a stockout in the item's group left unmet. The groups
    come from the products of `inputs`.
    """
    panel = replace(panel, non_primary_sales=np.zeros(panel.units.shape, np.float32))
    if panel.markdowns is not None and panel.markdowns["units"].any():
        panel = _remove_induced_sales(panel, response)
    if not substitution_rate or panel.stockout_fraction is None:
        return panel
    group_indices = find_substitution_groups(panel, inputs)
    if group_indices is None:
        return panel
    return _remove_substitution_sales(panel, group_indices, substitution_rate)


def _remove_substitution_sales(
    panel: Panel, group_indices: Ints, substitution_rate: float
) -> Panel:
    """Return `panel` with the substitution sales added to `non_primary_sales`."""
    assert panel.non_primary_sales is not None
    context, sales = FeatureContext(panel), np.nan_to_num(panel.primary_sales)
    units = sales * _estimate_substitution_fraction(context, group_indices, substitution_rate)
    # Stochastic rounding keeps integer sales integer without changing their mean.
    rounded_units = np.floor(units + _generate_uniform_variates(panel, SUBSTITUTION_VARIATE_STRIDE))
    rounded_units = rounded_units.clip(max=sales)
    units = np.where(context.has_only_integer_sales[1:], rounded_units, units).astype(np.float32)
    return replace(panel, non_primary_sales=panel.non_primary_sales + units)


def _remove_induced_sales(panel: Panel, response: MarkdownResponse) -> Panel:
    """Return `panel` with a sample of the markdown-induced sales as `non_primary_sales`.

    Induced demand is served last, so a stockout on a day with induced sales censored no primary
    demand, and is cleared.
    """
    assert panel.markdowns is not None
    markdowns, sales = panel.markdowns.copy(), np.nan_to_num(panel.units)
    context = FeatureContext(replace(panel, non_primary_sales=markdowns["induced_sales"]))
    cell_mask = (markdowns["units"] > 0) & (sales > 0)
    baseline = _forecast_baseline_demand(context)
    baseline = np.where(baseline > 0, baseline, sales - markdowns["induced_sales"])
    baseline = baseline[cell_mask].clip(1e-3)
    sold_units, depth = sales[cell_mask], markdowns["depth"][cell_mask]
    if panel.stockout_fraction is None:
        is_stockout = np.zeros(len(sold_units), bool)
    else:
        is_stockout = panel.stockout_fraction[cell_mask] > 0

    is_integer = context.has_only_integer_sales[1:][cell_mask]
    step_size = sold_units / np.where(
        is_integer, sold_units.clip(1, MAX_SALES_SPLIT_STEPS), MAX_SALES_SPLIT_STEPS
    )
    sales_in_steps = MarkdownSales(
        sold_units=np.rint(sold_units / step_size).astype(int),
        markdown_units=np.rint(markdowns["units"][cell_mask] / step_size).astype(int),
        mean_regular_demand=baseline / step_size,
        mean_induced_demand=response.demand_lift * depth * baseline / step_size,
        lifo_fraction=response.compute_lifo_fraction(depth),
        is_stockout=is_stockout,
    )
    uniform_variate = _generate_uniform_variates(panel, MARKDOWN_VARIATE_STRIDE)[cell_mask]
    induced_sales = step_size * sample_induced_sales(sales_in_steps, uniform_variate)
    markdowns["induced_sales"][cell_mask] = np.where(
        is_integer, induced_sales.round(), induced_sales
    )
    markdowns["sold_at_markdown"] = response.estimate_markdown_sales(sales, markdowns)

    stockout_fraction = panel.stockout_fraction
    if stockout_fraction is not None:
        stockout_fraction = np.where(markdowns["induced_sales"] == 0, stockout_fraction, 0)
    return replace(
        panel,
        markdowns=markdowns,
        stockout_fraction=stockout_fraction,
        non_primary_sales=markdowns["induced_sales"].copy(),
    )


def _forecast_baseline_demand(context: FeatureContext) -> Floats:
    """Return [past period, series]: the smoothed level times the store's weekday factor.

    Each period's forecast uses only earlier periods.
    """
    is_observed, demand = context.is_observed, context.demand.capped
    stores, cycle_length = context.store_grouping, context.panel.periods.cycle_length

    def sum_recent_periods(values: Floats | Bools) -> Floats:
        return compute_decayed_sums(values, is_observed, BASELINE_LEVEL_SPAN_PERIODS)[:-1]

    level = sum_recent_periods(demand) / sum_recent_periods(is_observed).clip(1)
    has_level = is_observed & (level > 0)
    store_demand = stores.sum_by_group(demand * has_level)
    store_level = stores.sum_by_group(level * has_level)

    def sum_recent_cycles(values: Floats) -> Floats:
        sums = compute_decayed_sums(
            values, store_level > 0, BASELINE_WEEKDAY_SPAN_CYCLES, cycle_length
        )
        return sums[:-cycle_length] + WEEKDAY_FACTOR_PSEUDO_COUNT

    weekday_factors = sum_recent_cycles(store_demand) / sum_recent_cycles(store_level)
    return level * weekday_factors[:, stores.group_indices]


def _estimate_substitution_fraction(
    context: FeatureContext, group_indices: Ints, substitution_rate: float
) -> Floats:
    """Return [past period, series]: the fraction of sales due to stockouts of substitutes."""
    panel, groups = context.panel, SeriesGrouping.from_labels("group", pl.Series(group_indices))
    assert panel.stockout_fraction is not None

    def sum_over_group(values: Floats) -> Floats:
        return groups.sum_by_group(values)[:, groups.group_indices]

    sales = np.nan_to_num(panel.primary_sales)
    unmet_demand = context.demand.expected - sales
    baseline = _forecast_baseline_demand(context)
    is_in_stock: Bools = context.activity.is_active & (panel.stockout_fraction == 0)
    weight = np.where(is_in_stock, 1, np.float32(STOCKOUT_SUBSTITUTION_WEIGHT) * (sales > 0))
    inflow = substitution_rate * weight * (sum_over_group(unmet_demand) - unmet_demand).clip(0)
    group_baseline = sum_over_group(weight * baseline)
    return inflow / (group_baseline + inflow).clip(1e-9) * (baseline > 0)


def _generate_uniform_variates(panel: Panel, stride: float) -> Floats:
    """Return [past period, series] in [0, 1): an additive recurrence with the step `stride`.

    A value depends only on its store, item and date, so it is the same in any partition and on
    any later planning date.
    """
    keys = panel.series.select(pl.concat_str("store", "item", separator="\t")).to_series()
    offsets = np.array([crc32(key.encode()) for key in keys]) / 2**32
    day_numbers = panel.periods.to_dates(np.arange(panel.today_index)).astype(int)
    return (day_numbers[:, None] * stride + offsets) % 1
