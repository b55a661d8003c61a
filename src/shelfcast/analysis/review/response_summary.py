"""The customer responses that the settings assume, beside those measured in the chain's data."""

from typing import Any

import numpy as np

from shelfcast.analysis.review.response_dataset import ResponseDataset, ResponseHistory
from shelfcast.analysis.review.response_estimation import (
    RESPONSE_CONFIDENCE_LEVEL,
    ResponseInterval,
    estimate_customer_response,
)
from shelfcast.arrays import Ints
from shelfcast.config.ordering import OrderSettings
from shelfcast.inventory.markdown_history import MarkdownResponse
from shelfcast.panel.panel import PanelIndex

# An estimate is not reported if its interval is wider than this. The lift's interval may also be as
# wide as the estimate.
MAX_SUBSTITUTION_INTERVAL = 0.65
MAX_LIFT_INTERVAL = 2.0


def summarize_customer_response(
    history: ResponseHistory,
    panel_index: PanelIndex,
    group_indices: Ints | None,
    has_markdowns: bool,
    settings: OrderSettings,
) -> dict[str, Any]:
    """Return the assumed and the measured value of each response, by the name of its option.

    `substitution` is included if `group_indices` [series] gives substitution groups, and
    `markdown_lift` if `has_markdowns`.
    """
    dataset = ResponseDataset.from_history(
        history,
        panel_index.series,
        np.arange(panel_index.series_count) if group_indices is None else group_indices,
        panel_index.periods.cycle_length,
    )
    assumed_response = MarkdownResponse.from_settings(settings)
    substitution, lift = None, None
    if len(dataset.day):
        substitution, lift = estimate_customer_response(dataset, assumed_response)

    summary = {}
    if group_indices is not None:
        has_substitutes = np.bincount(dataset.group)[dataset.group] > 1
        stockout_count = int((has_substitutes & (dataset.sold >= dataset.stock - 0.5)).sum())
        summary["substitution"] = _summarize_interval(
            settings.substitution, substitution, MAX_SUBSTITUTION_INTERVAL, stockout_count
        )
    if has_markdowns:
        markdowns = dataset.markdown_history
        markdown_count = int((markdowns["is_recorded"] & (markdowns["units"] > 0)).sum())
        max_width = max(MAX_LIFT_INTERVAL, lift.estimate if lift else 0)
        summary["markdown_lift"] = _summarize_interval(
            assumed_response.demand_lift, lift, max_width, markdown_count
        )
    return summary


def _summarize_interval(
    assumed_value: float, interval: ResponseInterval | None, max_width: float, case_count: int
) -> dict[str, Any]:
    """Return one response's summary. `case_count` counts the stockouts or markdowns behind it."""
    measured = low = high = None
    if interval is not None:
        low, high = round(interval.low, 2), round(interval.high, 2)
        # An imprecise estimate also has a narrow interval where a bound truncates it.
        if max(interval.high - interval.low, 2 * interval.sampling_margin) < max_width:
            measured = round(interval.estimate, 2)
    return {
        "assumed": assumed_value,
        "measured": measured,
        "low": low,
        "high": high,
        "level": RESPONSE_CONFIDENCE_LEVEL,
        "cases": case_count,
    }
