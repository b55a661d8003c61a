"""SVG coordinates for the chart of one series, which a phone can draw without a chart library."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

PLOT_LEFT_PX = 34
PLOT_RIGHT_PX = 634
PLOT_TOP_PX = 10
PLOT_BOTTOM_PX = 160
MIN_CHART_HISTORY_PERIODS = 14  # At least these past periods are shown, even without sales.
BAR_WIDTH_FRACTION = 0.7  # The fraction of a period's width that its bar fills.
MAX_GRIDLINE_INTERVALS = 4  # The most intervals into which gridlines divide the y axis.
MAX_WEEKLY_LABELED_PERIODS = 35  # A longer chart has a date label every 14 periods instead of 7.


class SalesBar(NamedTuple):
    """The bar of one period's sales. `x` and `y` are SVG coordinates."""

    x: float
    y: float
    period: dict[str, Any]


class Gridline(NamedTuple):
    """A horizontal gridline at the SVG coordinate `y`, which stands for `units`."""

    y: float
    units: int


class DateLabel(NamedTuple):
    """A label of the time axis, at the SVG coordinate `x`."""

    x: float
    date: date


@dataclass(frozen=True)
class ChartLayout:
    """The marks of the chart, in pixels. The `*_points` are SVG `points` attributes."""

    bars: list[SalesBar]
    bar_width: float
    today_x: float
    mean_points: str
    interval_points: str
    gridlines: list[Gridline]
    date_labels: list[DateLabel]
    left: int = PLOT_LEFT_PX
    right: int = PLOT_RIGHT_PX
    top: int = PLOT_TOP_PX
    bottom: int = PLOT_BOTTOM_PX


def compute_chart_layout(series_detail: dict[str, list[dict[str, Any]]]) -> ChartLayout:
    """Return the layout for the `sales` and `forecast` rows of `series_detail`."""
    sales, forecast = _trim_leading_zeros(series_detail["sales"]), series_detail["forecast"]
    periods = [*sales, *forecast]
    plotted_units = [period["units"] or 0 for period in sales]
    plotted_units += [period[column] for period in forecast for column in ("q90", "mean")]
    max_units = max([1, *plotted_units])
    tick_interval = round_tick_interval(max_units / MAX_GRIDLINE_INTERVALS)
    tick_count = math.ceil(max_units / tick_interval)
    axis_max_units = tick_count * tick_interval
    period_width = (PLOT_RIGHT_PX - PLOT_LEFT_PX) / len(periods)
    # The labels are aligned on today, and keep two periods away from both ends of the axis.
    label_interval = 7 if len(periods) <= MAX_WEEKLY_LABELED_PERIODS else 14
    label_indices = range((len(sales) - 2) % label_interval + 2, len(periods) - 2, label_interval)

    def compute_x(period_index: int) -> float:
        return round(PLOT_LEFT_PX + (period_index + 0.5) * period_width, 1)

    def compute_y(units: float) -> float:
        return round(PLOT_BOTTOM_PX - (PLOT_BOTTOM_PX - PLOT_TOP_PX) * units / axis_max_units, 1)

    def format_points(column: str) -> list[str]:
        return [
            f"{compute_x(index)},{compute_y(period[column])}"
            for index, period in enumerate(forecast, len(sales))
        ]

    return ChartLayout(
        bars=[
            SalesBar(compute_x(index), compute_y(period["units"] or 0), period)
            for index, period in enumerate(sales)
        ],
        bar_width=round(BAR_WIDTH_FRACTION * period_width, 1),
        today_x=round(PLOT_LEFT_PX + len(sales) * period_width, 1),
        mean_points=" ".join(format_points("mean")),
        interval_points=" ".join([*format_points("q90"), *reversed(format_points("q10"))]),
        gridlines=[
            Gridline(compute_y(units), units)
            for units in range(0, axis_max_units + 1, tick_interval)
        ],
        date_labels=[
            DateLabel(compute_x(index), periods[index]["date"]) for index in label_indices
        ],
    )


def round_tick_interval(min_interval: float) -> int:
    """Return the smallest of 1, 2, 5, 10, 20, 50 and so on that is at least `min_interval`.

    >>> [round_tick_interval(interval) for interval in (0.25, 3, 12, 70)]
    [1, 5, 20, 100]
    """
    magnitude = 10 ** max(math.floor(math.log10(min_interval)), 0)
    candidates = (factor * magnitude for factor in (1, 2, 5, 10))
    return next(interval for interval in candidates if interval >= min_interval)


def _trim_leading_zeros(sales: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop the periods before the first sale, since a new item has no history to show."""
    first_sale_index = next((index for index, period in enumerate(sales) if period["units"]), 0)
    max_start_index = max(len(sales) - MIN_CHART_HISTORY_PERIODS, 0)
    return sales[min(first_sale_index, max_start_index) :]
