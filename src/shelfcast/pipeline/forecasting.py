"""Fit the run's model, and select and predict the series that are on sale."""

import numpy as np
import polars as pl

from shelfcast import models
from shelfcast.arrays import Bools
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.features.feature_context import FeatureContext
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.models import FittedModel
from shelfcast.panel.alignment import match_rows_to_series
from shelfcast.panel.panel import Panel, PanelIndex
from shelfcast.pipeline.context import RunContext
from shelfcast.run_log import RunLog
from shelfcast.runtime.system import release_freed_memory
from shelfcast.tables.inputs import Inputs
lazy from shelfcast.pipeline.user_model import UserModelAdapter


def fit_model(
    context: RunContext, partitioned_panel: PartitionedPanel, horizon: int
) -> FittedModel:
    """Return the run's model for `horizon` periods, fitted on the panel's training subsample."""
    model = fit_model_on_subsample(
        context, partitioned_panel.build_training_subsample(context.settings), horizon
    )
    if len(partitioned_panel.panels) > 1:  # The subsample was a copy, and is now freed.
        release_freed_memory()
    return model


def fit_model_on_subsample(
    context: RunContext, subsample: FeatureContext, horizon: int
) -> FittedModel:
    """Return a model fitted on `subsample`, or the run's saved model if it is applicable."""
    if context.artifact:
        check_saved_model(context, subsample.panel, horizon, context.log)
        return context.artifact.model
    with context.log.track_step("Fitting the model"):
        if context.user_models:
            user_model = next(iter(context.user_models.values()))
            return UserModelAdapter.fit(user_model, subsample, context.frame_converter)
        return models.fit(subsample, horizon, context.settings, context.log)


def check_saved_model(context: RunContext, panel: Panel, horizon: int, log: RunLog) -> None:
    """Raise `InputError` unless the run's saved model can forecast `panel`."""
    assert context.artifact is not None
    context.artifact.check_applicability(
        panel, horizon, context.settings, log, is_model_named="model" in context.arguments
    )


def predict_demand(
    partitioned_panel: PartitionedPanel, model: FittedModel, horizon: int
) -> DemandDistribution:
    """Return the demand of every series for `horizon` periods from the planning date."""
    origin = partitioned_panel.panel_index.today_index
    return partitioned_panel.predict_all_series(model, origin, horizon)


def select_active_series(partitioned_panel: PartitionedPanel, horizon: int, log: RunLog) -> Bools:
    """Return the mask of `find_active_series`, and log the series that it leaves out."""
    is_active = find_active_series(partitioned_panel, horizon)
    if not is_active.all():
        panel_index = partitioned_panel.panel_index
        series_name = pl.concat_str(panel_index.key_columns or "item", separator=" ")
        inactive_names = panel_index.series.filter(~is_active).select(series_name).to_series()
        log.info(
            f"Left out {format_count(len(inactive_names), 'series', 'series')} not on sale: "
            f"{format_truncated_list(inactive_names)}."
        )
    return is_active


def find_active_series(partitioned_panel: PartitionedPanel, horizon: int) -> Bools:
    """Return a [series] mask of the series that matter in the next `horizon` periods.

    A series is inactive if it has stopped selling, has no recent row, and is not on the menu.
    """
    panels = partitioned_panel.panels
    has_any_row = np.any(panels.map_and_collect(lambda panel: panel.has_sales_row.any(1)), axis=0)
    periods_since_last_row = int(np.argmax(np.flip(has_any_row)))
    return partitioned_panel.collect_from_contexts(
        _find_active_in_partition, horizon, periods_since_last_row
    )


def resolve_future_cells(inputs: Inputs, panel_index: PanelIndex, horizon: int) -> pl.DataFrame:
    """Return the `series` and periods `ahead` of the future table's rows, in their order.

    Rows in the same period become one, unless their ids differ. Rows past `horizon` are dropped.
    """
    assert inputs.future is not None
    columns = ["store", "item", "date", ROW_NUMBER_COLUMN]
    if "id" in inputs.future.columns:
        columns.append("id")
    cells = match_rows_to_series(inputs.future.select(columns), panel_index.series)
    periods, today_index = panel_index.periods, panel_index.today_index
    cells = cells.with_columns(ahead=periods.to_index(cells["date"].to_numpy()) - today_index)
    if len(past_cells := cells.filter(pl.col("ahead") < 0)):
        raise InputError(
            "date_out_of_range",
            f"{past_cells['date'][0]} is before today, {periods.to_date(today_index)}.",
            source=inputs.source_labels["future"],
            row=past_cells[ROW_NUMBER_COLUMN][0],
            hint=t"Remove the row, or set {OptionName('today')}.",
        )
    cells = cells.filter(pl.col("ahead") < horizon).sort(ROW_NUMBER_COLUMN, maintain_order=True)
    if cells.n_unique(["ahead", "date"]) > cells["ahead"].n_unique():
        cells = cells.drop("id", strict=False)  # No single day's id fits the sum of a period.
    return cells.drop(ROW_NUMBER_COLUMN, "date").unique(maintain_order=True)


def _find_active_in_partition(
    feature_context: FeatureContext, horizon: int, periods_since_last_row: int
) -> Bools:
    panel, activity = feature_context.panel, feature_context.activity
    horizon_periods = slice(panel.today_index, panel.today_index + horizon)
    recent_period_count = panel.periods.cycle_length + periods_since_last_row
    has_recent_row = panel.has_sales_row[-recent_period_count:].any(0)
    is_on_menu = panel.is_on_menu[horizon_periods].any(0)
    is_selling = (activity.has_started[-1] | panel.is_cold_start) & ~activity.is_dormant[-1]
    is_available = ~panel.is_unavailable[horizon_periods].all(0)
    return has_recent_row | is_on_menu | (is_selling & is_available)
