"""Assemble the output tables of the command `explore`."""

import calendar
from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.analysis.exploration.autocorrelation import (
    compute_autocorrelation,
    fit_autoregressions,
)
from shelfcast.analysis.exploration.covariate_effects import estimate_covariate_effects
from shelfcast.analysis.exploration.sales_profile import SalesProfile
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.similarity_clustering import (
    PAIRWISE_TEST_NAMES,
    SimilarityClusters,
    cluster_similar_groups,
    get_comparable_groupings,
)

MAX_AUTOCORRELATION_LAGS = {"day": 28, "week": 56, "month": 24}
SEASONAL_CYCLE_LABELS = {
    "weekday": tuple(calendar.day_abbr),
    "month": tuple(calendar.month_abbr)[1:],
}


@dataclass(frozen=True)
class ExplorationResult:
    """The sales profiles and the output tables of an exploration."""

    overall_profile: SalesProfile
    group_profiles: dict[str, SalesProfile]  # for each key column of the sales, and the market
    tables: dict[str, pl.DataFrame]  # by name; tables that do not apply to the sales are omitted
    source_period_unit: str  # the period before aggregation, which the problems are counted in


def explore_sales(
    context: FeatureContext, problems: pl.DataFrame, source_period_unit: str
) -> ExplorationResult:
    """Return the profiles and tables of the sales in `context`.

    `problems` is the table of `find_data_problems`, which counts periods of `source_period_unit`.
    """
    panel = context.panel
    overall_profile = SalesProfile(context, context.chain_grouping)
    group_profiles = _build_group_profiles(context)
    totals = np.nansum(panel.units[: panel.recorded_period_count], 1, dtype=float)
    dates = panel.periods.to_dates(np.arange(len(totals)))
    max_lag = MAX_AUTOCORRELATION_LAGS[panel.periods.unit]
    tables = {
        "problems": problems,
        "totals": pl.DataFrame({"date": dates, "units": totals.round(4)}),
        "overall": overall_profile.build_summary_table().drop(overall_profile.dimension),
        **{f"by_{name}": profile.build_summary_table() for name, profile in group_profiles.items()},
        "shapes": _build_seasonality_table(overall_profile),
        "autocorrelation": compute_autocorrelation(totals, max_lag),
        "lags": fit_autoregressions(totals),
    }
    if len(effects := estimate_covariate_effects(context)):
        tables["effects"] = effects
    if "item" in group_profiles:
        tables["on_sale"] = group_profiles["item"].find_on_sale_spans()
    tables |= _build_comparison_tables(context, list(group_profiles.values()))
    return ExplorationResult(overall_profile, group_profiles, tables, source_period_unit)


def list_seasonal_cycles(context: FeatureContext) -> list[str]:
    """Return the keys of `SEASONAL_CYCLE_LABELS` that the periods of `context` can resolve."""
    if context.panel.periods.unit == "day":
        return ["weekday", "month"]
    return ["month"]


def _build_group_profiles(context: FeatureContext) -> dict[str, SalesProfile]:
    groupings = (context.store_grouping, context.item_grouping, *get_comparable_groupings(context))
    dimensions = {*context.panel.key_columns, "market"}
    return {
        grouping.name: SalesProfile(context, grouping)
        for grouping in groupings
        if grouping.name in dimensions
    }


def _build_seasonality_table(overall_profile: SalesProfile) -> pl.DataFrame:
    tables = (
        pl.DataFrame(
            {
                "cycle": cycle,
                "name": SEASONAL_CYCLE_LABELS[cycle],
                "index": overall_profile.compute_seasonal_index(cycle)[:, 0],
                "units": overall_profile.sum_sales_by_cycle(cycle)[:, 0],
            }
        )
        for cycle in list_seasonal_cycles(overall_profile.feature_context)
    )
    rounded_columns = pl.col("index", "units").cast(float).round(4)
    return pl.concat(tables).with_columns(rounded_columns).drop_nans("index")


def _build_comparison_tables(
    context: FeatureContext, profiles: list[SalesProfile]
) -> dict[str, pl.DataFrame]:
    """Return the tables that compare the groups within each of `profiles` that has several."""
    cluster_tables, pair_tables, correlation_tables = [], [], []
    for profile in profiles:
        if profile.grouping.group_count < 2:
            continue
        clusters = cluster_similar_groups(context, profile.grouping, context.panel.today_index)
        cluster_tables.append(_build_cluster_table(profile, clusters))
        pair_tables.append(_build_pair_table(profile, clusters))
        if profile.dimension != "item":
            correlation_tables.append(profile.compute_rank_correlations())
    tables = {"groups": cluster_tables, "pairs": pair_tables, "correlations": correlation_tables}
    return {name: pl.concat(frames) for name, frames in tables.items() if frames}


def _build_cluster_table(profile: SalesProfile, clusters: SimilarityClusters) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "kind": pl.repeat(profile.dimension, len(clusters.group_indices), eager=True),
            "name": profile.group_names.gather(clusters.group_indices),
            "group": clusters.cluster_labels + 1,
            "mean": clusters.means.round(4),
            "shapiro_p": clusters.pairwise_tests.shapiro_p_value,
        }
    ).sort("group", maintain_order=True)


def _build_pair_table(profile: SalesProfile, clusters: SimilarityClusters) -> pl.DataFrame:
    tests = clusters.pairwise_tests
    pairs = np.triu_indices(len(clusters.group_indices), 1)
    first_names, second_names = (
        profile.group_names.gather(clusters.group_indices[indices]) for indices in pairs
    )
    return pl.DataFrame(
        {
            "kind": pl.repeat(profile.dimension, len(first_names), eager=True),
            "first": first_names,
            "second": second_names,
            "levene_p": tests.levene_p_value[pairs].round(12),
            "test": pl.Series(PAIRWISE_TEST_NAMES).gather(tests.test_index[pairs]),
            "p": tests.p_value[pairs].round(12),
            "corrected_p": tests.corrected_p_value[pairs].round(12),
            "effect": tests.effect_size[pairs].round(6),
            "alike": tests.is_similar[pairs],
        }
    )
