"""Detection of recent periods for which the sales export is truncated or lacks a store.

Read as actual sales, such periods would lower the forecast and overstate the inventory.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats
from shelfcast.formatting import format_truncated_list
from shelfcast.panel.alignment import sum_by_cell
from shelfcast.panel.assortment import build_availability_masks, encode_series_keys, join_markets
from shelfcast.panel.periods import Periods
from shelfcast.panel.timeline import Timeline
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs


class TruncationThresholds(NamedTuple):
    """A period is truncated if its sales fall short of the baseline by both criteria."""

    max_baseline_fraction: float
    min_standard_deviations: float


# The length of the history that is analysed: weeks for daily sales, and periods otherwise.
GAP_LOOKBACK_CYCLES = 14
# A store without sales for more periods than this is considered permanently closed.
MAX_CLOSURE_PERIODS = 14
# A run of zero sales is significant if its negative log probability exceeds this.
ZERO_SALES_SURPRISAL_THRESHOLD = 7.0
# A store's thresholds are stricter than the chain's, because many stores are tested at once.
CHAIN_TRUNCATION_THRESHOLDS = TruncationThresholds(0.7, 2.5)
STORE_TRUNCATION_THRESHOLDS = TruncationThresholds(0.5, 5.0)
# The number of earlier cycles from which a period's baseline is computed.
BASELINE_CYCLE_COUNT = 4
# The standard deviation of a normal distribution divided by its median absolute deviation.
MAD_TO_STANDARD_DEVIATION = 1.48


class RecentStoreSales(NamedTuple):
    """A summary of the most recent periods of some stores."""

    store_ids: Any  # [store]
    is_missing: Bools  # [period, store]: part of a significant run of zero sales
    total_units: Floats  # [period, store]: of the series that were on sale in the last period
    is_closed: Bools  # [store]: declared unavailable in the last period


def summarize_recent_sales(
    rows: pl.DataFrame, inputs: Inputs, timeline: Timeline
) -> RecentStoreSales | None:
    """Return the summary of one partition's sales `rows`, or None if none of them is recent."""
    periods = _get_lookback_periods(timeline)
    period_count = int(periods.to_index(timeline.last_sales_date)) + 1
    rows = rows.select("store", "item", "date", "units", pl.col("^stockout$"))
    rows = rows.filter(pl.col("date").is_between(*periods.get_date_range(period_count)))
    if rows.is_empty():
        return None
    series, series_indices = encode_series_keys(rows)
    cell_indices = periods.to_index(rows["date"].to_numpy()) * len(series) + series_indices
    shape = period_count, len(series)
    units = sum_by_cell(cell_indices, rows["units"].fill_null(0).to_numpy(), shape).clip(0)
    is_unavailable = build_availability_masks(
        inputs, join_markets(series, inputs), periods, period_count, period_count
    ).is_unavailable
    stockouts = np.zeros(shape, np.float32)
    if "stockout" in rows.columns:
        stockouts = sum_by_cell(cell_indices, rows["stockout"].fill_null(0).to_numpy(), shape)

    store_starts = np.flatnonzero(series["store"].is_first_distinct())
    store_stops = [*store_starts[1:], len(series)]
    is_missing = np.zeros((period_count, len(store_starts)), bool)
    for store_index in np.flatnonzero(np.add.reduceat(units[-1], store_starts) == 0):
        columns = slice(store_starts[store_index], store_stops[store_index])
        is_zero_expected = is_unavailable[:, columns] | (stockouts[:, columns] >= 1)
        is_missing[:, store_index] = _flag_missing_periods(
            units[:, columns], is_zero_expected, periods
        )
    is_on_sale = ~(is_unavailable[-1] | (stockouts[-1] > 0))
    return RecentStoreSales(
        store_ids=series["store"].gather(store_starts).to_numpy(),
        is_missing=is_missing,
        total_units=np.add.reduceat(units * is_on_sale, store_starts, axis=1),
        is_closed=np.logical_and.reduceat(is_unavailable[-1], store_starts),
    )


def detect_sales_gaps(
    summaries: list[RecentStoreSales | None], timeline: Timeline, log: RunLog
) -> pl.DataFrame:
    """Return the `store` and `date` of each period with incomplete sales, and log warnings.

    `summaries` holds each partition's result of `summarize_recent_sales`.
    """
    periods = _get_lookback_periods(timeline)
    store_ids, is_missing, total_units, is_closed = _merge_summaries(summaries)
    stores = pl.Series(store_ids, dtype=pl.String)
    chain_units = total_units[:, total_units[-1] > 0].sum(1, keepdims=True)
    is_truncated = _flag_truncation(total_units, periods.cycle_length, STORE_TRUNCATION_THRESHOLDS)
    (is_chain_truncated,) = _flag_truncation(
        chain_units, periods.cycle_length, CHAIN_TRUNCATION_THRESHOLDS
    )

    def format_location(store_mask: Bools) -> str:
        return f" in {format_truncated_list(stores.filter(store_mask))}" if len(stores) > 1 else ""

    treatment = "as unknown, not as a fall in demand"
    if is_missing.any():
        first_date = periods.to_date(int(is_missing.any(1).argmax()))
        log.warning(
            f"There are no sales{format_location(is_missing.sum(0) > 0)} from {first_date} on. "
            f"Those {periods.unit}s count {treatment}. "
            "If that is a closure, give it in --calendar."
        )
    if is_chain_truncated or is_truncated.any():
        location = "" if is_chain_truncated else format_location(is_truncated)
        log.warning(
            f"The sales of {timeline.last_sales_date} look cut off{location}. "
            f"They count {treatment}. If that {periods.unit} is still running, give it as --today."
        )
    is_missing[-1] |= is_truncated
    if is_chain_truncated:  # This includes a low-volume store that has no sale yet.
        is_missing[-1] |= (total_units[-1] > 0) | ~is_closed
    period_indices, store_indices = is_missing.nonzero()
    return pl.DataFrame(
        {"store": stores.gather(store_indices), "date": periods.to_dates(period_indices)}
    )


def _get_lookback_periods(timeline: Timeline) -> Periods:
    """Return the sales' own periods, renumbered from the start of the lookback window."""
    periods = timeline.source_periods
    stop = int(periods.to_index(timeline.last_sales_date)) + 1
    return periods.with_start_index(max(stop - GAP_LOOKBACK_CYCLES * periods.cycle_length, 0))


def _merge_summaries(summaries: list[RecentStoreSales | None]) -> RecentStoreSales:
    """Return the concatenation of `summaries`, sorted by store."""
    fields = [np.concatenate(arrays, -1) for arrays in zip(*filter(None, summaries), strict=True)]
    store_order = fields[0].argsort()
    return RecentStoreSales(*(array[..., store_order] for array in fields))


def _flag_missing_periods(units: Floats, is_zero_expected: Bools, periods: Periods) -> Bools:
    """Return [period]: the trailing zeros of a store's `units` [period, series], if significant."""
    cycle_length, period_count = periods.cycle_length, len(units)
    has_sale = units.sum(1) > 0
    gap_start = period_count - int(has_sale[::-1].argmax())
    max_gap_length = max(MAX_CLOSURE_PERIODS // periods.days_per_period, 1)
    if not has_sale.any() or period_count - gap_start > max_gap_length:
        return np.zeros(period_count, bool)
    first_sale = int(has_sale.argmax())
    baseline = np.zeros(period_count)
    for period in range(gap_start, period_count):
        same_weekdays = np.arange(period % cycle_length, gap_start, cycle_length)
        same_weekdays = same_weekdays[same_weekdays >= first_sale][-BASELINE_CYCLE_COUNT:]
        # Without a sale on the last two such weekdays, this is a weekly closing day.
        if len(same_weekdays) and (cycle_length == 1 or has_sale[same_weekdays[-2:]].any()):
            baseline[period] = units[same_weekdays].mean(0) @ ~is_zero_expected[period]

    # With lumpy demand, runs of zeros begin more often than a Poisson mean implies, so the
    # surprisal of a period is capped by the observed rate at which such runs begin.
    history = np.arange(first_sale, gap_start)
    weekdays = history % cycle_length
    sale_counts = np.array(
        [has_sale[history[weekdays == day]].sum() for day in range(cycle_length)]
    )
    outcomes = has_sale[history[(sale_counts[weekdays] > 0) & ~is_zero_expected[history].all(1)]]
    gap_rate = (outcomes[:-1] & ~outcomes[1:]).sum() / max(outcomes.sum().item(), 1)
    surprisal = baseline if gap_rate <= 0.1 else np.minimum(baseline, -np.log(gap_rate))
    if surprisal.sum() >= ZERO_SALES_SURPRISAL_THRESHOLD:
        return baseline > 0
    return np.zeros(period_count, bool)


def _flag_truncation(
    total_units: Floats, cycle_length: int, thresholds: TruncationThresholds
) -> Bools:
    """Return [store]: the last period of `total_units` is positive, but far below its baseline."""
    store_count = total_units.shape[1]
    if len(total_units) < 2 * cycle_length + 3:
        return np.zeros(store_count, bool)
    units = np.where(total_units > 0, total_units, np.nan)
    padded = np.vstack([np.full((BASELINE_CYCLE_COUNT * cycle_length, store_count), np.nan), units])
    lagged = [padded[cycle * cycle_length :][: len(units)] for cycle in range(BASELINE_CYCLE_COUNT)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All-NaN medians.
        baseline = np.nanmedian(lagged, axis=0)
        # A decline that began in earlier periods is not a truncation.
        baseline[-1] *= np.fmin(np.nanmedian((units / baseline)[-4:-1], axis=0), 1)
        # On this scale a Poisson count has a standard deviation of 1, which is the minimum assumed.
        shortfall = 2 * (np.sqrt(baseline) - np.sqrt(units))
        deviation = MAD_TO_STANDARD_DEVIATION * np.nanmedian(np.abs(shortfall[:-1]), axis=0)
    is_low = units[-1] < thresholds.max_baseline_fraction * baseline[-1]
    return is_low & (shortfall[-1] > thresholds.min_standard_deviations * np.maximum(deviation, 1))
