"""A forecast as a Plotly figure, for display in a notebook."""

from html import escape
from typing import NamedTuple

import polars as pl
from plotly.graph_objects import Figure


class _IntervalBand(NamedTuple):
    label: str
    lower_column: str
    upper_column: str
    opacity: float


# The quantile levels whose columns `_INTERVAL_BANDS` refers to.
INTERVAL_QUANTILE_LEVELS = (0.1, 0.25, 0.75, 0.9)
_INTERVAL_BANDS = (
    _IntervalBand("80%", "q10", "q90", opacity=0.15),
    _IntervalBand("50%", "q25", "q75", opacity=0.25),
)
FORECAST_RGB = "31, 122, 90"
SALES_LINE_COLOR = "#1d2a26"


def build_forecast_figure(forecast: pl.DataFrame, sales: pl.DataFrame | None, title: str) -> Figure:
    """Return a figure of the mean and the prediction intervals, after the past `sales`, if any.

    `forecast` has one row per `date`, with `mean` and a column for each of
    `INTERVAL_QUANTILE_LEVELS`. `sales` has the columns `date` and `units`.
    """
    figure = Figure()
    dates = forecast["date"].to_list()
    if sales is not None:
        figure.add_scatter(
            x=sales["date"].to_list(),
            y=sales["units"].to_list(),
            name="Sold",
            mode="lines",
            line={"color": SALES_LINE_COLOR, "width": 1.2},
        )
    for band in _INTERVAL_BANDS:
        options = {"x": dates, "mode": "lines", "line": {"width": 0}, "legendgroup": band.label}
        figure.add_scatter(
            y=forecast[band.upper_column].to_list(),
            name=band.upper_column,
            showlegend=False,
            **options,
        )
        figure.add_scatter(
            y=forecast[band.lower_column].to_list(),
            name=f"{band.label} interval",
            fill="tonexty",
            fillcolor=f"rgba({FORECAST_RGB}, {band.opacity})",
            hovertemplate=f"{band.lower_column}: %{{y}}<extra></extra>",
            **options,
        )
    figure.add_scatter(
        x=dates,
        y=forecast["mean"].to_list(),
        name="Mean",
        mode="lines+markers",
        line_color=f"rgb({FORECAST_RGB})",
    )
    return figure.update_layout(
        title=escape(title, quote=False),
        template="plotly_white",
        hovermode="x unified",
        yaxis={"rangemode": "tozero"},
        legend={"orientation": "h", "traceorder": "normal"},
    )
