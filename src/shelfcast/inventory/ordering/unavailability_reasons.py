"""The reasons why an item is not on sale in the periods that an order would cover."""

import numpy as np
import polars as pl

from shelfcast.arrays import Bools
from shelfcast.features.availability import is_certainly_closed
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.running_sums import gather_cells
from shelfcast.panel.assortment import build_closure_mask
from shelfcast.panel.incomplete_sales import MAX_CLOSURE_PERIODS
from shelfcast.panel.sales_stops import build_stop_mask
from shelfcast.tables.inputs import Inputs


def explain_unavailability(
    lines: pl.DataFrame, context: FeatureContext, inputs: Inputs
) -> pl.Series:
    """Return the reason why each of the order `lines` is not on sale, or null if it is.

    The text lists the distinct reasons of the covered periods, in order. They come from the
    stops and closures in `inputs`, and from the menu and sales in `context`.
    """
    reasons = pl.repeat(None, len(lines), dtype=pl.String, eager=True)
    unavailable_lines = lines.with_row_index("line").filter("is_unavailable")
    if unavailable_lines.is_empty():
        return reasons
    cells = unavailable_lines.select(
        "line", "series", period=pl.int_ranges("arrival_period", pl.col("last_covered_period") + 1)
    ).explode("period")
    feature_index = FeatureIndex(
        context,
        cells["series"].to_numpy(),
        np.full(len(cells), context.panel.today_index),
        cells["period"].to_numpy().clip(max=context.panel.period_count - 1),
    )
    masks_by_reason = _build_reason_masks(feature_index, inputs)
    first_match = np.argmax(list(masks_by_reason.values()), axis=0)
    line_reasons = (
        cells.with_columns(reason=pl.Series(list(masks_by_reason)).gather(first_match))
        .group_by("line")
        .agg(pl.col("reason").unique(maintain_order=True).str.join(", and then "))
        .sort("line")
    )
    return reasons.scatter(line_reasons["line"], line_reasons["reason"])


def _build_reason_masks(feature_index: FeatureIndex, inputs: Inputs) -> dict[str, Bools]:
    """Return the rows of `feature_index` to which each reason applies, in order of precedence.

    Reasons that the user declared precede those that are inferred from sales.
    """
    context = feature_index.context
    panel, activity = context.panel, context.activity
    cells = feature_index.target_period, feature_index.series
    is_closed = build_closure_mask(inputs, panel.series, panel.periods, panel.period_count)[cells]
    is_stopped = build_stop_mask(inputs.entries, panel.series, panel.periods, panel.period_count)[
        cells
    ]
    store_index = context.store_grouping.group_indices.take(feature_index.series)
    periods_without_sales = gather_cells(activity.closure_length, feature_index.origin, store_index)
    is_assumed_closed = periods_without_sales > MAX_CLOSURE_PERIODS
    is_unlisted = ~feature_index.is_on_menu
    return {
        "it is stopped": is_stopped,
        "the store is closed": is_closed,
        "it is off the menu": panel.is_unavailable[cells],
        "the store has sold nothing for so long that it is taken as closed": is_assumed_closed,
        "it has never sold here": ~feature_index.get_values_at_origin(activity.has_started)
        & is_unlisted,
        "it has stopped selling": feature_index.get_values_at_origin(activity.is_dormant)
        & is_unlisted,
        "the store is usually closed then": is_certainly_closed(feature_index),
        "the store has sold nothing of late": periods_without_sales > 0,
        "past sales make it unlikely to be on sale then": np.ones(len(store_index), bool),
    }
