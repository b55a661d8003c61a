"""Resolution of the periods, the planning date and the horizon from the sales and settings."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from shelfcast.arrays import Dates, Ints
from shelfcast.config.panel import MAX_HORIZON, PanelSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_count
from shelfcast.panel.periods import DAYS_PER_PERIOD, ONE_DAY, Periods, infer_periods
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs

# Sales whose dates span more than this many years are rejected.
MAX_HISTORY_YEARS = 40
# The sales may end at most this many days before the planning date.
MAX_SALES_DELAY_DAYS = 7
# A longer gap between consecutive dates indicates a mistyped date.
MAX_DATE_GAP_DAYS = 3 * 365
DEFAULT_HORIZON = 14  # In periods.


@dataclass(frozen=True)
class Timeline:
    """The time axis of a run."""

    periods: Periods
    recorded_period_count: int  # The sales cover the periods before this index.
    today_index: int
    horizon: int
    is_resampled: bool  # The sales have a finer frequency than `periods`.
    source_periods: Periods  # The periods of the sales rows themselves.
    last_sales_date: date  # The latest date with a sale or an explicit 0.


def build_timeline(inputs: Inputs, settings: PanelSettings, log: RunLog) -> Timeline:
    """Return the timeline, or raise `InputError` if the sales' dates do not fit `settings`."""
    source = inputs.sales.label
    row_counts = inputs.sales.daily_row_counts
    if settings.today:
        row_counts = row_counts.filter(pl.col("date") < settings.today)
    if row_counts.is_empty():
        date_limit = f" before {settings.today}" if settings.today else ""
        raise InputError(
            "insufficient_data",
            f"There are no sales{date_limit}.",
            source=source,
            hint=t"Check the file and {OptionName('today')}.",
        )
    dates = row_counts["date"].to_numpy()
    source_periods = infer_periods(dates)
    _check_date_gaps(dates, row_counts["len"].to_numpy(), source, settings.today is None)
    _check_date_range(dates, source_periods, source)
    unit = settings.frequency or source_periods.unit
    _check_frequency(source_periods.unit, unit, source)
    if settings.today:
        _check_sales_delay(dates[-1], source_periods, settings.today, source, log)

    is_resampled = unit != source_periods.unit
    if is_resampled:
        periods = _build_complete_periods(unit, dates, settings.today)
        recorded_period_count = int(periods.to_index(dates[-1] + ONE_DAY))
        if recorded_period_count < 1:
            raise InputError(
                "insufficient_data",
                f"The sales cover no complete {unit}.",
                source=source,
                option="frequency",
                hint=t"Omit {OptionName('frequency')}.",
            )
    else:
        periods = source_periods
        recorded_period_count = int(periods.to_index(dates[-1])) + 1
    today_index = int(periods.to_index(settings.today)) if settings.today else recorded_period_count
    if today_index < 1:
        raise InputError(
            "insufficient_data",
            t"The sales cover no complete {unit} before {OptionName('today')}.",
            source=source,
            option="today",
            hint="Check the file and the date.",
        )
    horizon = _resolve_horizon(inputs, settings, periods, today_index)
    if not is_resampled:
        dates = dates[periods.to_index(dates) < today_index]
    return Timeline(
        periods=periods,
        recorded_period_count=min(recorded_period_count, today_index),
        today_index=today_index,
        horizon=horizon,
        is_resampled=is_resampled,
        source_periods=source_periods,
        last_sales_date=dates[-1].item(),
    )


def _check_date_gaps(dates: Dates, row_counts: Ints, source: str, is_today_inferred: bool) -> None:
    """Reject a gap that suggests a mistyped date. `row_counts` has one element per date."""
    gaps = np.diff(dates).astype(int)
    median_gap = np.median(gaps) if len(gaps) else 1
    # A few rows long after the rest would move the planning date and make all items look dormant.
    later_row_counts = row_counts[::-1].cumsum()[::-1][1:]
    has_few_later_rows = 2 * later_row_counts <= np.median(row_counts)
    is_suspect = (gaps > MAX_DATE_GAP_DAYS) | (
        has_few_later_rows & (gaps > max(28, 8 * median_gap))
    )
    if is_today_inferred and len(gaps) >= 14:
        # The last date sets the planning date, so any gap longer than all earlier ones is suspect.
        longest_earlier_gap = np.maximum.accumulate(np.r_[3 * median_gap, gaps[:-1]])
        is_suspect |= has_few_later_rows & (gaps > longest_earlier_gap)
        is_suspect |= (later_row_counts == 1) & (gaps > 3 * longest_earlier_gap)
    if is_suspect.any():
        gap_index = is_suspect.argmax()
        raise InputError(
            "date_out_of_range",
            f"There is no row between {dates[gap_index]} and {dates[gap_index + 1]}, "
            "so a date may be mistyped.",
            source=source,
            hint=t"Correct it, or exclude rows with {OptionName('since')} "
            t"or {OptionName('today')}.",
        )


def _check_date_range(dates: Dates, source_periods: Periods, source: str) -> None:
    """Reject a history that is too long, or whose regular spacing is no supported frequency."""
    gaps = np.diff(dates).astype(int)
    if gaps.sum() > MAX_HISTORY_YEARS * 366:
        raise InputError(
            "limit_exceeded",
            f"The sales run from {dates[0]} to {dates[-1]}, "
            f"which exceeds the limit of {MAX_HISTORY_YEARS} years.",
            source=source,
            option="since",
            hint=t"Exclude old rows with {OptionName('since')}.",
        )
    min_unsupported_gap = max(2 * source_periods.days_per_period, 14)
    if len(gaps) >= 5 and gaps.min() >= min_unsupported_gap and np.ptp(gaps) <= 3:
        raise InputError(
            "invalid_format",
            f"There is a row every {np.median(gaps):.0f} days, which is not a supported frequency.",
            source=source,
            hint="Export the sales by day, week or month.",
        )


def _check_frequency(source_unit: str, unit: str, source: str) -> None:
    is_finer = DAYS_PER_PERIOD[unit] < DAYS_PER_PERIOD[source_unit]
    if is_finer or (source_unit, unit) == ("week", "month"):
        raise InputError(
            "invalid_option",
            f"The sales have one row per {source_unit}, which cannot be summed to {unit}s.",
            source=source,
            option="frequency",
            hint=t"Omit {OptionName('frequency')}, or export daily sales.",
        )


def _check_sales_delay(
    last_date: np.datetime64, periods: Periods, today: date, source: str, log: RunLog
) -> None:
    """Warn if the sales end before `today`, or reject them beyond `MAX_SALES_DELAY_DAYS`."""
    missing_period_count = int(periods.to_index(today)) - int(periods.to_index(last_date)) - 1
    if missing_period_count <= 0:
        return
    delay = f"{last_date}, {format_count(missing_period_count, periods.unit)} short of today"
    if missing_period_count * periods.days_per_period > MAX_SALES_DELAY_DAYS:
        raise InputError(
            "date_out_of_range",
            f"The sales end on {delay}.",
            source=source,
            option="today",
            hint=t"Export the sales again, or check {OptionName('today')}.",
        )
    log.warning(
        f"{source} ends on {delay}. Those {periods.unit}s count as unknown, not as no sale."
    )


def _build_complete_periods(unit: str, dates: Dates, today: date | None) -> Periods:
    """Return periods that start with the first complete week or month of `dates`.

    Weeks end on the day before `today`, so that none of the latest sales is discarded.
    """
    if unit == "month":
        first_month = (dates[0] - ONE_DAY).astype("datetime64[M]") + np.timedelta64(1, "M")
        return Periods(unit, first_month.astype("datetime64[D]"))
    end_date = np.datetime64(today or dates[-1].item() + timedelta(days=1))
    return Periods(unit, dates[0] + (end_date - dates[0]).astype(int) % 7 * ONE_DAY)


def _resolve_horizon(
    inputs: Inputs, settings: PanelSettings, periods: Periods, today_index: int
) -> int:
    """Return `settings.horizon`, or else the number of periods that the future rows cover."""
    if settings.horizon or inputs.future is None:
        return settings.horizon or DEFAULT_HORIZON
    last_date = inputs.future["date"].max()
    horizon = int(periods.to_index(last_date)) + 1 - today_index
    if not 0 < horizon <= MAX_HORIZON:
        raise InputError(
            "date_out_of_range",
            f"The last date is {last_date!s}, but must be between {periods.to_date(today_index)} "
            f"and {MAX_HORIZON} {periods.unit}s later.",
            source=inputs.source_labels["future"],
            option="future",
            hint=t"Check its dates and {OptionName('today')}.",
        )
    return horizon
