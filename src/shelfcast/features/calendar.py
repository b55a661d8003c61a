"""The `calendar` family: a period's position in its week, month, quarter and year."""

from collections.abc import Iterator

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features.feature_context import FeatureContext, cache_per_context
from shelfcast.features.feature_index import Feature, FeatureIndex, compute_log_ratio
from shelfcast.features.running_sums import gather_cells
from shelfcast.features.smoothed_level import SLOW_SPAN_INDEX
from shelfcast.panel.panel import Panel
from shelfcast.panel.periods import ONE_MONTH, get_day_of_month, get_weekday

# Features of the day of the month need a history longer than this.
MIN_DAY_OF_MONTH_HISTORY_DAYS = 120
# The weight of a month relative to the following one, in the day-of-month effects.
MONTHLY_DECAY_FACTOR = 0.93
# In those effects, a day's units are capped at this multiple of the expected units plus a margin.
UNITS_CAP_EXPECTED_MULTIPLE = 2
UNITS_CAP_EXTRA_UNITS = 3
# The effects shrink towards 0 with a pseudo-count of these units plus this fraction of the expected
# units.
DAY_OF_MONTH_PRIOR_UNITS = 20
DAY_OF_MONTH_PRIOR_FRACTION = 0.3
MIN_DAYS_PER_MONTH = 28


def generate_features(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield the date features of the target period."""
    panel = feature_index.context.panel
    for name, cause, values in _iter_date_columns(panel):
        yield Feature(name, cause, values.astype(np.float32).take(feature_index.target_period))
    yield from generate_weekday_indicators(feature_index)
    if panel.periods.unit == "day" and panel.today_index > MIN_DAY_OF_MONTH_HISTORY_DAYS:
        yield from _generate_day_of_month_effects(feature_index)


def generate_weekday_indicators(feature_index: FeatureIndex) -> Iterator[Feature]:
    """Yield a one-hot encoding of the target's weekday, since weekdays have no numeric order."""
    panel = feature_index.context.panel
    if panel.periods.unit == "day":
        dates = panel.periods.to_dates(np.arange(panel.period_count))
        weekdays = get_weekday(dates).take(feature_index.target_period)
        for weekday in range(7):
            flag = (weekdays == weekday).astype(np.float32)
            yield Feature(f"weekday {weekday + 1}", "weekday", flag, is_tree_input=False)


def _iter_date_columns(panel: Panel) -> Iterator[tuple[str, str, Ints]]:
    """Yield the name, the cause and the [period] values of each applicable date feature."""
    periods = panel.periods
    dates = periods.to_dates(np.arange(panel.period_count))
    if periods.unit == "day":
        yield "day of the week", "weekday", get_weekday(dates)
    history_days = panel.today_index * periods.days_per_period
    if periods.unit != "month" and history_days > MIN_DAY_OF_MONTH_HISTORY_DAYS:
        yield "day of the month", "season", get_day_of_month(dates)
    # In a shorter history, the annual features would only enumerate the days.
    if panel.today_index > 1.5 * periods.periods_per_year:
        months = dates.astype("datetime64[M]")
        next_months = months + ONE_MONTH
        next_quarters = months + ONE_MONTH * (3 - months.astype(int) % 3)
        yield "day of the year", "season", (dates - dates.astype("datetime64[Y]")).astype(int)
        yield "month", "season", months.astype(int) % 12
        yield "days to the month's end", "season", (next_months - dates).astype(int).clip(0, 4)
        yield "days to the quarter's end", "season", (next_quarters - dates).astype(int).clip(0, 4)


def _generate_day_of_month_effects(feature_index: FeatureIndex) -> Iterator[Feature]:
    context, panel = feature_index.context, feature_index.context.panel
    days_of_month = get_day_of_month(panel.periods.to_dates(np.arange(panel.period_count)))
    target_days = days_of_month.take(feature_index.target_period)
    latest_periods = _find_latest_periods(context)[feature_index.origin, target_days]
    for level_index, smoothed_level in enumerate(context.smoothed_levels):
        log_lift = gather_cells(
            _estimate_day_of_month_effects(context, level_index),
            latest_periods + 1,
            feature_index.get_group_indices(smoothed_level),
        )
        name = f"{smoothed_level.name} sales on this day of the month"
        yield Feature(name, "season", log_lift, mean_prior=0.1, is_tree_input=False)


@cache_per_context
def _find_latest_periods(context: FeatureContext) -> Ints:
    """Return [origin, day of the month]: the latest earlier period on that day, or -1."""
    period_indices = np.arange(context.panel.today_index)
    days_of_month = get_day_of_month(context.panel.periods.to_dates(period_indices))
    latest_periods = np.full((len(period_indices) + 1, 32), -1)
    latest_periods[period_indices + 1, days_of_month] = period_indices
    return np.maximum.accumulate(latest_periods)


@cache_per_context
def _estimate_day_of_month_effects(context: FeatureContext, level_index: int) -> Floats:
    """Return [past + 1, group]: the log lift of a day of the month, such as a payday.

    Row `t + 1` covers period `t` and the same day of earlier months.
    """
    smoothed_level = context.smoothed_levels[level_index]
    period_indices = np.arange(context.panel.today_index)
    days_of_month = get_day_of_month(context.panel.periods.to_dates(period_indices))
    previous_periods = _find_latest_periods(context)[period_indices, days_of_month]
    expected = smoothed_level.compute_ewma(SLOW_SPAN_INDEX)[:-1] * smoothed_level.exposure
    sums = np.zeros((2, len(period_indices) + 1, expected.shape[1]), np.float32)
    units_cap = UNITS_CAP_EXPECTED_MULTIPLE * expected + UNITS_CAP_EXTRA_UNITS
    sums[:, 1:] = smoothed_level.units.clip(0, units_cap) * (expected > 0), expected
    del units_cap
    # No day of the month repeats within a chunk, so the recursion is vectorized over each.
    for start in range(0, len(period_indices), MIN_DAYS_PER_MONTH):
        stop = start + MIN_DAYS_PER_MONTH
        previous_sums = sums[:, previous_periods[start:stop] + 1]
        sums[:, start + 1 : stop + 1] += MONTHLY_DECAY_FACTOR * previous_sums
    unit_sums, expected_sums = sums
    pseudo_count = DAY_OF_MONTH_PRIOR_UNITS + DAY_OF_MONTH_PRIOR_FRACTION * expected_sums
    return compute_log_ratio(unit_sums, expected_sums, pseudo_count)
