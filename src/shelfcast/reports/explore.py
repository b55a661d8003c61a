"""The report of `explore`: data problems, then the patterns in the sales.

A large data set is truncated to fit the page. Each function that truncates something appends a
sentence about it to its `sampling_notices` argument, and the page lists those sentences.
"""

from typing import Any

import numpy as np
import polars as pl

from shelfcast.analysis.exploration.sales_profile import MAX_CORRELATED_GROUPS, SalesProfile
from shelfcast.analysis.exploration.tables import (
    SEASONAL_CYCLE_LABELS,
    ExplorationResult,
    list_seasonal_cycles,
)
from shelfcast.features.similarity_clustering import (
    MAX_COMPARED_GROUPS,
    MIN_COMPARISON_PERIODS,
    get_comparison_window,
)
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.reports.chart_data import list_product_names, to_compact_list, to_json_columns
from shelfcast.reports.explore_findings import (
    DATA_PROBLEM_DESCRIPTIONS,
    describe_exploration,
    format_problem_count,
)
from shelfcast.reports.rendering import render_report
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs

# The maximum number of values in the charts of one dimension, and in all sparkline grids.
MAX_EXPLORE_CHART_VALUES = 250_000
# The maximum number of groups of one dimension, such as stores, that can be charted.
MAX_CHARTED_GROUPS = 200
# The maximum numbers of rows in the tables of statistics, of problems and of pairwise tests.
MAX_SUMMARY_ROWS = 2000
MAX_PROBLEM_ROWS = 500
MAX_PAIR_ROWS = 1500
# The maximum numbers of items and of periods in one store's sparkline grid.
MAX_GRID_ITEMS = 24
MAX_GRID_PERIODS = 182
# The maximum number of items in the chart of on-sale intervals.
MAX_MENU_CHART_ITEMS = 50


def render_explore_report(
    exploration: ExplorationResult, inputs: Inputs, target: str, log: RunLog
) -> bytes:
    """Return the report of `exploration` as HTML.

    `inputs` supplies the product names, and `target` is "units" or "revenue".
    """
    context = exploration.overall_profile.feature_context
    panel, tables, profiles = context.panel, exploration.tables, exploration.group_profiles
    sampling_notices: list[str] = []
    data = {
        "period_unit": panel.periods.unit,
        "target_label": target.title(),
        "dates": panel.periods.to_dates(np.arange(panel.today_index)).astype(str).tolist(),
        "cycle_labels": {
            cycle: SEASONAL_CYCLE_LABELS[cycle] for cycle in list_seasonal_cycles(context)
        },
        "product_names": list_product_names(inputs, panel.series["item"]),
        "problems": _group_problems(
            tables["problems"], exploration.source_period_unit, sampling_notices
        ),
        "total_profile": _encode_profiles(exploration.overall_profile, sampling_notices)[0],
        "group_profiles": {
            dimension: _encode_profiles(profile, sampling_notices)
            for dimension, profile in profiles.items()
        },
        "statistics": {
            dimension: _encode_statistics(tables[f"by_{dimension}"], sampling_notices)
            for dimension in profiles
        },
        "group_counts": {
            dimension: profile.grouping.group_count for dimension, profile in profiles.items()
        },
        "sparkline_grids": _build_sparkline_grids(exploration, sampling_notices),
        "availability": _build_availability_chart(exploration, sampling_notices),
        "correlations": _encode_correlations(exploration, sampling_notices),
        "similarity": _encode_similarity(exploration, sampling_notices),
        "autocorrelation": to_json_columns(tables["autocorrelation"]),
        "covariate_effects": to_json_columns(tables.get("effects", pl.DataFrame())),
        "lag_regressions": to_json_columns(tables["lags"]),
    }
    comparison_periods = min(get_comparison_window(context), panel.today_index)
    return render_report(
        "explore",
        "What is in the sales",
        log,
        data,
        findings=describe_exploration(exploration, target),
        sampling_notices=sampling_notices,
        target=target,
        overall_statistics=tables["overall"].row(0, named=True),
        dates=tables["totals"]["date"],
        comparison_window=format_count(comparison_periods, panel.periods.unit),
        min_comparison_periods=MIN_COMPARISON_PERIODS,
        has_products=inputs.products is not None,
    )


def _group_problems(
    problems: pl.DataFrame, period_unit: str, sampling_notices: list[str]
) -> list[dict[str, Any]]:
    """Return the description and the largest rows of each type of problem that occurs."""
    magnitude = pl.coalesce(pl.col("units").abs(), "count")
    groups = []
    for problem_type, description in DATA_PROBLEM_DESCRIPTIONS.items():
        rows = problems.filter(problem=problem_type).drop("problem")
        if rows.is_empty():
            continue
        title = format_problem_count(problem_type, len(rows))
        if len(rows) > MAX_PROBLEM_ROWS:
            sampling_notices.append(f"Of {title}, the {MAX_PROBLEM_ROWS} largest.")
        sorted_rows = rows.sort(magnitude, descending=True, maintain_order=True)
        groups.append(
            {
                "title": title,
                "count_label": description.count_label.format(unit=period_unit).title(),
                "explanation": description.explanation.format(unit=period_unit),
                "rows": to_json_columns(sorted_rows.head(MAX_PROBLEM_ROWS)),
                "row_count": len(rows),
            }
        )
    return groups


def _describe_truncation(profile: SalesProfile, max_groups: int, section: str) -> list[str]:
    """Return a notice for `section` if `profile` has more than `max_groups` groups."""
    group_count = profile.grouping.group_count
    if group_count <= max_groups:
        return []
    return [f"{section}: the {max_groups:,} best-selling of {group_count:,} {profile.dimension}s."]


def _encode_profiles(profile: SalesProfile, sampling_notices: list[str]) -> list[dict[str, Any]]:
    """Return the sales, histogram and seasonality of the best-selling groups of `profile`."""
    group_capacity = MAX_EXPLORE_CHART_VALUES // len(profile.period_totals)
    max_groups = int(np.clip(group_capacity, 1, MAX_CHARTED_GROUPS))
    sampling_notices += _describe_truncation(profile, max_groups, "Charts")
    cycles = list_seasonal_cycles(profile.feature_context)
    seasonal_indices = {cycle: profile.compute_seasonal_index(cycle) for cycle in cycles}
    seasonal_totals = {cycle: profile.sum_sales_by_cycle(cycle) for cycle in cycles}
    groups = []
    for group_index in profile.indices_by_sales[:max_groups].tolist():
        bin_width, bin_counts = profile.compute_histogram(group_index)
        groups.append(
            {
                "name": profile.group_names[group_index] or "(none)",
                "sales": to_compact_list(profile.period_totals[:, group_index]),
                "bin_width": bin_width,
                "bin_counts": bin_counts.tolist(),
                "seasonal_indices": {
                    cycle: to_compact_list(indices[:, group_index])
                    for cycle, indices in seasonal_indices.items()
                },
                "seasonal_totals": {
                    cycle: to_compact_list(totals[:, group_index])
                    for cycle, totals in seasonal_totals.items()
                },
            }
        )
    return groups


def _encode_statistics(
    statistics: pl.DataFrame, sampling_notices: list[str]
) -> dict[str, list[Any]]:
    """Return the rows of `statistics` for the best-selling groups."""
    if len(statistics) > MAX_SUMMARY_ROWS:
        dimension = statistics.columns[0]
        sampling_notices.append(
            f"Figures: the {MAX_SUMMARY_ROWS:,} best-selling of {len(statistics):,} {dimension}s."
        )
    sorted_statistics = statistics.sort("sum", descending=True, maintain_order=True)
    return to_json_columns(sorted_statistics.head(MAX_SUMMARY_ROWS))


def _build_sparkline_grids(
    exploration: ExplorationResult, sampling_notices: list[str]
) -> list[dict[str, Any]]:
    """Return, for each of the best-selling stores, the recent sales of its best-selling items."""
    context = exploration.overall_profile.feature_context
    if context.item_grouping.group_count == 1:
        return []
    profile = exploration.group_profiles.get("store")
    if profile is None:
        profile = SalesProfile(context, context.store_grouping)
    is_on_sale = context.activity.is_on_sale_in_hindsight[-MAX_GRID_PERIODS:]
    units = np.where(is_on_sale, context.panel.units[-MAX_GRID_PERIODS:], np.nan)
    series_totals = np.nansum(units, 0)
    store_indices = profile.grouping.group_indices
    items_per_grid = min(MAX_GRID_ITEMS, int(np.bincount(store_indices).max()))
    max_stores = MAX_EXPLORE_CHART_VALUES // (len(units) * items_per_grid)
    sampling_notices += _describe_truncation(profile, max_stores, "Grids")
    grids = []
    for store_index in profile.indices_by_sales[:max_stores].tolist():
        series_indices = np.flatnonzero((store_indices == store_index) & (series_totals > 0))
        sort_order = np.argsort(-series_totals[series_indices], kind="stable")
        top_indices = series_indices[sort_order[:MAX_GRID_ITEMS]]
        grids.append(
            {
                "store": profile.group_names[store_index],
                "item_count": len(series_indices),
                "item_ids": context.panel.series["item"].gather(top_indices).to_list(),
                "sales": [to_compact_list(units[:, index]) for index in top_indices],
            }
        )
    return grids


def _build_availability_chart(
    exploration: ExplorationResult, sampling_notices: list[str]
) -> dict[str, Any] | None:
    """Return the items that were always on sale, and the on-sale intervals of the others."""
    intervals = exploration.tables.get("on_sale", pl.DataFrame())
    if intervals.is_empty():
        return None
    is_permanent = (pl.col("from") == pl.min("from")) & (pl.col("to") == pl.max("to"))
    permanent_items = intervals.filter(is_permanent)["item"]
    intervals = intervals.filter(~is_permanent)
    profile = exploration.group_profiles["item"]
    items = profile.group_names.gather(profile.indices_by_sales)
    items = items.filter(items.is_in(intervals["item"].implode()))
    if len(items) > MAX_MENU_CHART_ITEMS:
        sampling_notices.append(
            f"When on sale: the {MAX_MENU_CHART_ITEMS} largest "
            f"of {len(items):,} items that came or went."
        )
    intervals = intervals.filter(pl.col("item").is_in(items.head(MAX_MENU_CHART_ITEMS).implode()))
    return {
        "permanent_items": format_truncated_list(permanent_items),
        "intervals": to_json_columns(intervals.sort("from", "to", "item")),
    }


def _encode_correlations(
    exploration: ExplorationResult, sampling_notices: list[str]
) -> dict[str, Any]:
    """Return the pairwise Spearman correlations of each dimension that has any."""
    correlations = exploration.tables.get("correlations", pl.DataFrame({"kind": []}))
    pairs_by_dimension = {}
    for (dimension,), pairs in correlations.group_by("kind", maintain_order=True):
        profile = exploration.group_profiles[dimension]
        sampling_notices += _describe_truncation(profile, MAX_CORRELATED_GROUPS, "Correlations")
        if pairs["spearman"].count():
            pairs_by_dimension[dimension] = to_json_columns(
                pairs.select("first", "second", pl.col("spearman").round(2))
            )
    return pairs_by_dimension


def _encode_similarity(
    exploration: ExplorationResult, sampling_notices: list[str]
) -> dict[str, Any]:
    """Return, per dimension, the clusters' members and the tests of the most similar pairs."""
    pair_tests = exploration.tables.get("pairs", pl.DataFrame({"kind": []}))
    similarity = {}
    for (dimension,), pairs in pair_tests.group_by("kind", maintain_order=True):
        members = exploration.tables["groups"].filter(kind=dimension)
        if len(members) == MAX_COMPARED_GROUPS:
            profile = exploration.group_profiles[dimension]
            sampling_notices += _describe_truncation(profile, MAX_COMPARED_GROUPS, "Groups")
        if len(pairs) > MAX_PAIR_ROWS:
            sampling_notices.append(
                f"Tests: the {MAX_PAIR_ROWS:,} closest of {len(pairs):,} pairs of {dimension}s."
            )
        closest_pairs = (
            pairs.sort(pl.col("effect").abs(), maintain_order=True)
            .head(MAX_PAIR_ROWS)
            .drop("kind")
            .with_columns(pl.col(pl.Float64).round(4))
        )
        similarity[dimension] = {
            "members": to_json_columns(members.select("name", "group", "mean")),
            "pairs": to_json_columns(closest_pairs),
            "pair_count": len(pairs),
        }
    return similarity
