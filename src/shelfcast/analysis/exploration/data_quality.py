"""Find the problems in the input files that should be reviewed before a forecast is trusted."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from shelfcast.analysis.exploration.boolean_runs import fill_unobserved_state, find_true_runs
from shelfcast.analysis.exploration.outliers import flag_extreme_outliers
from shelfcast.arrays import Bools, accumulate_any
from shelfcast.config.parsers import WEEKDAY_NAMES
from shelfcast.features.feature_context import FeatureContext
from shelfcast.formatting import format_truncated_list
from shelfcast.inventory.item_parameters import resolve_product_rows
from shelfcast.panel.incomplete_sales import ZERO_SALES_SURPRISAL_THRESHOLD
from shelfcast.panel.panel import Panel
from shelfcast.panel.periods import get_weekday
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS
from shelfcast.tables.sales import DUPLICATE_EXPORT_REASON, SalesData

# A null store or item stands for all. `count` counts periods, rows or stores, by the problem.
DATA_PROBLEM_SCHEMA = pl.Schema(
    {
        "problem": pl.String,
        "store": pl.String,
        "item": pl.String,
        "from": pl.Date,
        "to": pl.Date,
        "count": pl.Int64,
        "units": pl.Float64,
        "detail": pl.String,
    }
)
# If more than this fraction of series-days have several rows, the rows are POS transaction lines.
POS_MULTI_ROW_FRACTION = 0.3
# A store that is closed on this fraction of one weekday's dates has a regular weekly closure.
WEEKLY_CLOSURE_FRACTION = 0.8
# A sale is an outlier above this multiple of its capped value. Less is only a busy day.
OUTLIER_CAP_RATIO = 1.5
# A series' probability of a zero is estimated from this many periods up to its last sale.
STOP_LOOKBACK_PERIODS = 56
# Lines that were dropped for these reasons are no problem, because an option requested it.
REQUESTED_DROP_REASONS = ("before --since", "named by --exclude")
# A store lacks an item if it traded for this many periods in which most stores sold the item. A
# series also needs this many periods without a zero to count as steady.
MIN_MISSED_PERIODS = 7


def find_data_problems(
    inputs: Inputs,
    context: FeatureContext,
    warnings: Iterable[str],
    sales_with_duplicates: SalesData | None = None,
) -> pl.DataFrame:
    """Return a row of `DATA_PROBLEM_SCHEMA` for each problem in `inputs` and each of `warnings`.

    `context` holds the panel of `inputs`. `sales_with_duplicates` is the sales as read without
    deduplicating overlapping files, and identifies the rows that were counted only once.
    """
    panel = context.panel
    rows = inputs.sales.collect_rows().select(*SERIES_KEYS, "date", "units")
    is_past = pl.col("date") < panel.periods.to_date(panel.today_index)
    empty_rows = rows.filter(pl.col("units").is_null())
    if panel.known_covariates:
        # Future rows without a quantity supply the planned values of the covariates.
        empty_rows = empty_rows.filter(is_past)
    rows = rows.filter(is_past).drop_nulls("units")
    tables = [
        pl.DataFrame(schema=DATA_PROBLEM_SCHEMA),
        *_find_store_gaps_and_closures(context),
        *_find_incomplete_final_periods(context, rows),
        _label_daily_rows(empty_rows.with_columns(count=1), "empty"),
        _find_duplicate_rows(rows),
    ]
    if sales_with_duplicates:
        tables.append(_find_deduplicated_rows(sales_with_duplicates, inputs.sales))
    warning_texts = pl.Series("detail", list(dict.fromkeys(warnings)), pl.String)
    tables += [
        _list_dropped_lines(inputs.sales),
        _label_daily_rows(rows.filter(pl.col("units") < 0).with_columns(count=1), "return"),
        _find_outliers(context),
        _find_paused_series(context),
        _find_stopped_series(context),
        _find_product_problems(inputs.products, panel),
        _find_assortment_gaps(context),
        warning_texts.to_frame().with_columns(problem=pl.lit("warning")),
    ]
    typed_tables = (
        table.cast({name: DATA_PROBLEM_SCHEMA[name] for name in table.columns}) for table in tables
    )
    absent_keys = set(SERIES_KEYS) - set(inputs.sales.key_columns)
    return pl.concat(typed_tables, how="diagonal").drop(absent_keys)


def _build_span_rows(panel: Panel, problem: str, keys: pl.DataFrame, mask: Bools) -> pl.DataFrame:
    """Return a row for each run in `mask` [period, column]. `keys` has a row for each column."""
    runs = find_true_runs(mask)
    dates = {
        "from": panel.periods.to_dates(runs.first_period),
        "to": panel.periods.to_dates(runs.last_period),
    }
    lengths = runs.last_period - runs.first_period + 1
    return keys[runs.column].with_columns(problem=pl.lit(problem), count=lengths, **dates)


def _label_daily_rows(rows: pl.DataFrame, problem: str) -> pl.DataFrame:
    """Return `rows`, sorted, as problems that each last for their one `date`."""
    rows = rows.sort("date", *SERIES_KEYS, "units").rename({"date": "from"})
    return rows.with_columns(problem=pl.lit(problem), to="from")


def _get_store_keys(panel: Panel) -> pl.DataFrame:
    return panel.series.select("store").unique(maintain_order=True)


def _find_store_gaps_and_closures(context: FeatureContext) -> list[pl.DataFrame]:
    """Return the periods in which a store sold nothing.

    Rows of zeros or the user's calendar indicate a closure. A period without any row is a gap,
    which may be a fault of the export.
    """
    panel, activity, stores = context.panel, context.activity, context.store_grouping
    store_keys = _get_store_keys(panel)
    # The masks are [past period, store], except `is_zero`, which is [past period, series].
    is_trading = stores.sum_by_group(activity.has_sale) > 0
    has_opened = accumulate_any(is_trading)
    offers_nothing = stores.sum_by_group(~panel.is_unavailable[: panel.today_index]) == 0
    is_declared_closed = has_opened & ~is_trading & offers_nothing
    has_rows = stores.sum_by_group(panel.has_sales_row) > 0
    is_inactive = activity.is_store_closed | is_declared_closed
    # A small store may sell nothing by chance, but a file that records zeros would then have rows.
    is_zero = activity.is_on_sale_in_hindsight & ~activity.has_sale
    if 2 * (is_zero & panel.has_sales_row).sum() > is_zero.sum():
        is_inactive |= ~has_rows
    # Periods with unknown sales are reported by `_find_incomplete_final_periods`.
    is_inactive &= has_opened & (stores.sum_by_group(np.isnan(panel.units)) == 0)
    tables = []
    if panel.periods.unit == "day":
        tables += _extract_weekly_closures(panel, is_inactive, has_opened)
    is_gap = is_inactive & ~has_rows & ~is_declared_closed
    for problem, mask in (("gap", is_gap), ("closure", is_inactive & ~is_gap)):
        store_counts = mask.sum(1, keepdims=True)
        affects_all = (store_counts == has_opened.sum(1, keepdims=True)) & (store_counts > 1)
        tables.append(_build_span_rows(panel, problem, store_keys.clear(1), affects_all))
        tables.append(_build_span_rows(panel, problem, store_keys, mask & ~affects_all))
    return tables


def _extract_weekly_closures(
    panel: Panel, is_inactive: Bools, has_opened: Bools
) -> list[pl.DataFrame]:
    """Return the regular weekly closures, and clear them in `is_inactive` [day, store]."""
    store_keys = _get_store_keys(panel)
    weekdays = get_weekday(panel.periods.to_dates(np.arange(panel.today_index)))
    tables = []
    for weekday, weekday_name in enumerate(WEEKDAY_NAMES):
        is_weekday = weekdays == weekday
        closure_counts = is_inactive[is_weekday].sum(0)
        min_counts = np.maximum(WEEKLY_CLOSURE_FRACTION * has_opened[is_weekday].sum(0), 2)
        other_day_rates = is_inactive[~is_weekday].sum(0) / has_opened[~is_weekday].sum(0).clip(1)
        is_regular = (closure_counts >= min_counts) & (other_day_rates < 0.5)
        is_inactive[np.ix_(is_weekday, is_regular)] = False
        closures = store_keys.with_columns(
            problem=pl.lit("closure"),
            count=closure_counts,
            detail=pl.lit(f"on {weekday_name.title()}s"),
        )
        tables.append(closures.filter(is_regular))
    return tables


def _find_incomplete_final_periods(
    context: FeatureContext, rows: pl.DataFrame
) -> list[pl.DataFrame]:
    """Return the last periods of each store that the sales `rows` omit, or cover only in part."""
    panel = context.panel
    is_unknown = context.store_grouping.sum_by_group(np.isnan(panel.units)) > 0
    if not is_unknown.any():
        return []
    store_keys = _get_store_keys(panel)
    first_unknown_date = panel.periods.to_date(int(is_unknown.any(1).argmax()))
    rows = rows.filter(pl.col("date") >= first_unknown_date)
    rows = rows.join(store_keys.with_row_index("store_index"), "store")
    periods = panel.periods.to_index(rows["date"].to_numpy())
    sold_units = np.zeros(is_unknown.shape)
    np.add.at(sold_units, (periods, rows["store_index"].to_numpy()), rows["units"].to_numpy())
    # Periods after the last row are unknown only because the option `today` is a later date.
    last_period = periods.max(initial=panel.recorded_period_count - 1)
    is_unknown[last_period + 1 :] = False
    is_truncated = is_unknown & (sold_units > 0)
    runs = find_true_runs(is_truncated)
    truncated_units = sold_units[runs.first_period, runs.column].round(4)
    truncated_rows = _build_span_rows(panel, "cut off", store_keys, is_truncated)
    return [
        _build_span_rows(panel, "missing end", store_keys, is_unknown & ~is_truncated),
        truncated_rows.with_columns(units=truncated_units),
    ]


def _find_duplicate_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the series-days with several `rows`, unless those are POS transaction lines."""
    days = (
        rows.filter(pl.col("units") > 0)
        .group_by(*SERIES_KEYS, "date")
        .agg(pl.sum("units"), count=pl.len(), is_equal=pl.min("units") == pl.max("units"))
    )
    repeated_days = days.filter(pl.col("count") > 1)
    # Transaction lines differ in quantity, or are each of one unit. Copied rows are neither.
    copy_count = len(repeated_days.filter("is_equal", pl.col("units") > pl.col("count")))
    pair_count = len(repeated_days.filter("is_equal", pl.col("count") == 2))
    are_copies = copy_count > 0.5 * len(repeated_days) or pair_count >= 0.9 * len(repeated_days)
    if len(repeated_days) > POS_MULTI_ROW_FRACTION * len(days) and not are_copies:
        repeated_days = repeated_days.clear()
    detail = pl.when("is_equal").then(pl.lit("equal rows")).otherwise(pl.lit("rows that differ"))
    duplicates = repeated_days.with_columns(detail=detail).drop("is_equal")
    return _label_daily_rows(duplicates, "duplicate")


def _find_deduplicated_rows(sales_with_duplicates: SalesData, sales: SalesData) -> pl.DataFrame:
    """Return the series-days that have more rows in `sales_with_duplicates` than in `sales`."""
    keys = [*SERIES_KEYS, "date"]

    def count_daily_rows(sales_data: SalesData) -> pl.DataFrame:
        return sales_data.collect_rows().group_by(keys).agg(count=pl.len(), units=pl.sum("units"))

    days = count_daily_rows(sales_with_duplicates).join(
        count_daily_rows(sales), keys, suffix="_kept"
    )
    days = days.filter(pl.col("count") > pl.col("count_kept"))
    duplicates = days.select(*keys, "count", "units", detail=pl.lit("counted once"))
    return _label_daily_rows(duplicates, "duplicate")


def _list_dropped_lines(sales: SalesData) -> pl.DataFrame:
    """Return the lines that the reader dropped, except duplicates and requested exclusions."""
    rows = []
    for lines in sales.dropped_lines:
        if lines.reason == DUPLICATE_EXPORT_REASON or lines.reason in REQUESTED_DROP_REASONS:
            continue
        detail = f"{lines.source_label}: {lines.reason}"
        if lines.first_row_numbers:
            detail += f"; rows {format_truncated_list(lines.first_row_numbers, 10)}"
            if lines.line_count > len(lines.first_row_numbers):
                detail += " and more"
        rows.append(("left out", lines.line_count, lines.units, detail))
    schema = {name: DATA_PROBLEM_SCHEMA[name] for name in ("problem", "count", "units", "detail")}
    return pl.DataFrame(rows, schema, orient="row")


def _find_outliers(context: FeatureContext) -> pl.DataFrame:
    """Return the sales that the model's moving averages cap substantially, and extreme outliers."""
    panel, capped_units = context.panel, context.demand.capped
    is_capped = panel.units > OUTLIER_CAP_RATIO * capped_units
    periods, series = np.nonzero(is_capped | flag_extreme_outliers(panel.units))
    details = [f"counted as {value:,.0f}" for value in capped_units[periods, series]]
    rows = panel.series.select(SERIES_KEYS)[series].with_columns(
        date=panel.periods.to_dates(periods),
        count=1,
        units=panel.units[periods, series].astype(float).round(4),
        detail=pl.Series(details, dtype=pl.String),
    )
    return _label_daily_rows(rows, "outlier")


def _flag_periods_through_last_sale(has_sale: Bools) -> Bools:
    return accumulate_any(has_sale[::-1])[::-1]


def _find_paused_series(context: FeatureContext) -> pl.DataFrame:
    """Return the runs without a sale that are too long for chance, and are followed by a sale."""
    panel, activity = context.panel, context.activity
    is_off_sale = fill_unobserved_state(~activity.is_on_sale_in_hindsight, activity.is_open)
    is_paused = is_off_sale & _flag_periods_through_last_sale(activity.has_sale)
    return _build_span_rows(panel, "pause", panel.series.select(SERIES_KEYS), is_paused)


def _find_stopped_series(context: FeatureContext) -> pl.DataFrame:
    """Return the final runs without a sale that neither chance nor the menu explains."""
    panel, activity, stores = context.panel, context.activity, context.store_grouping
    is_store_trading = (stores.sum_by_group(activity.has_sale) > 0)[:, stores.group_indices]
    is_observed = is_store_trading & activity.is_eligible
    is_trailing_zero = is_observed & ~_flag_periods_through_last_sale(activity.has_sale)
    run_lengths = is_trailing_zero.sum(0)

    is_lookback = is_observed & ~is_trailing_zero
    is_lookback &= is_lookback[::-1].cumsum(0, dtype=np.int32)[::-1] <= STOP_LOOKBACK_PERIODS
    period_counts = is_lookback.sum(0)
    zero_counts = (is_lookback & ~activity.has_sale).sum(0)
    units = np.where(is_lookback, context.demand.capped, 0)
    mean = units.sum(0) / period_counts.clip(1)
    variance = (units**2).sum(0) / period_counts.clip(1) - mean**2

    # The surprisal of one zero comes from the frequency of zeros. For a steady series without any,
    # a normal approximation is used too, so that one zero of a best seller is enough.
    empirical_surprisal = -np.log((zero_counts + 0.5) / (period_counts + 1))
    normal_surprisal = mean**2 / np.maximum(variance, mean).clip(1e-9) / 2
    is_steady = (zero_counts == 0) & (period_counts >= MIN_MISSED_PERIODS)
    surprisal = np.maximum(empirical_surprisal, np.where(is_steady, normal_surprisal, 0))
    # The logarithm is a Bonferroni correction for testing every series.
    threshold = ZERO_SALES_SURPRISAL_THRESHOLD + np.log(panel.series_count)
    series = np.flatnonzero((run_lengths * surprisal >= threshold) & (mean > 0))

    first_periods = is_trailing_zero.argmax(0)[series]
    last_periods = panel.today_index - 1 - is_trailing_zero[::-1].argmax(0)[series]
    has_rows = np.logical_or.reduce(is_trailing_zero & panel.has_sales_row)[series]
    return panel.series.select(SERIES_KEYS)[series].with_columns(
        pl.Series("from", panel.periods.to_dates(first_periods)),
        pl.Series("to", panel.periods.to_dates(last_periods)),
        problem=pl.lit("stopped"),
        count=run_lengths[series],
        units=(mean * run_lengths)[series].astype(float).round(),
        detail=pl.Series(np.where(has_rows, "rows without a sale", "no rows"), dtype=pl.String),
    )


def _find_product_problems(products: pl.DataFrame | None, panel: Panel) -> pl.DataFrame:
    """Return the items of `panel` whose row in `products` is missing or invalid."""
    if products is None:
        return pl.DataFrame()
    sold_units = np.nansum(panel.units, 0, dtype=float)
    rows = resolve_product_rows(products, panel).with_columns(units=sold_units)
    rows = rows.drop_nulls("unorderable_reason")
    problem = pl.when("has_product_row").then(pl.lit("cost")).otherwise(pl.lit("no product row"))
    return (
        rows.group_by("item", problem=problem, detail="unorderable_reason")
        .agg(pl.sum("units").round(4), count=pl.len())
        .sort("problem", "item", "detail")
    )


def _find_assortment_gaps(context: FeatureContext) -> pl.DataFrame:
    """Return the items that a store never sold, though it traded while most stores sold them."""
    panel, activity = context.panel, context.activity
    stores, items = context.store_grouping, context.item_grouping
    is_trading = stores.sum_by_group(activity.has_sale) > 0  # [period, store]
    stocking_store_counts = items.sum_by_group(activity.is_on_sale_in_hindsight)  # [period, item]
    is_widely_stocked = stocking_store_counts > is_trading.sum(1, keepdims=True) / 2
    missed_periods = is_trading.T.astype(np.float32) @ is_widely_stocked.astype(np.float32)
    is_explained = activity.has_sale.any(0) | panel.is_unavailable[: panel.today_index].all(0)
    missed_periods[stores.group_indices[is_explained], items.group_indices[is_explained]] = 0
    is_gap = missed_periods >= min(MIN_MISSED_PERIODS, panel.today_index)  # [store, item]
    store_indices, item_indices = np.nonzero(is_gap)
    store_ids = panel.series["store"].unique().sort().gather(store_indices)
    item_ids = panel.series["item"].unique().sort().gather(item_indices)
    return pl.DataFrame([store_ids, item_ids]).with_columns(
        problem=pl.lit("lacking"), count=missed_periods[store_indices, item_indices]
    )
