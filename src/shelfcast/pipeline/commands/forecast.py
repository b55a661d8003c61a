"""The `forecast` command: the demand distribution of each series and period."""

import polars as pl

from shelfcast.arrays import Bools
from shelfcast.distributions.forecast_tables import (
    build_forecast_cells,
    build_forecast_table,
    build_totals_table,
)
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.partitioned_panel import predict_from_origin
from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.export.output_files import validate_output_file, write_table
from shelfcast.features.feature_context import FeatureContext
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import (
    fit_model,
    predict_demand,
    resolve_future_cells,
    select_active_series,
)
from shelfcast.pipeline.inputs import load_aggregated_inputs
from shelfcast.pipeline.panel import PreparedData, build_panel


def run_forecast(context: RunContext) -> PartitionedTable:
    """Write the forecast table if `out` is set, and return it in its partitions."""
    validate_output_file(context.settings.out)
    table = _compute_forecast_table(context, build_panel(context, load_aggregated_inputs(context)))
    write_table(table, "forecast", context.settings, context.manifest)
    return table


def _compute_forecast_table(context: RunContext, prepared: PreparedData) -> PartitionedTable:
    settings, partitioned_panel = context.settings, prepared.partitioned_panel
    horizon, levels, origin = prepared.horizon, settings.quantiles, prepared.panel_index.today_index
    cells = None
    if prepared.inputs.future is not None:
        cells = resolve_future_cells(prepared.inputs, prepared.panel_index, horizon)
    if settings.submission and (cells is None or "id" not in cells.columns or settings.total):
        raise InputError(
            "conflicting_options",
            t"{OptionName('submission')} needs {OptionName('future')} with an id column, and no "
            t"{OptionName('total')}, {OptionName('by')} or {OptionName('frequency')}.",
            option="submission",
        )
    model = fit_model(context, partitioned_panel, horizon)
    build_table = build_totals_table if settings.total else build_forecast_table

    def forecast_partition(feature_context: FeatureContext, series_mask: Bools) -> pl.DataFrame:
        demand = predict_from_origin(feature_context, model, origin, horizon)
        partition_cells = build_forecast_cells(series_mask, horizon)
        return build_table(feature_context.panel, demand, partition_cells, levels)

    with context.log.track_step("Forecasting"):
        if cells is None:
            is_active = select_active_series(partitioned_panel, horizon, context.log)
            series_masks = partitioned_panel.scatter_by_series(is_active.take)
            tables = partitioned_panel.map(forecast_partition, series_masks)
            return partitioned_panel.partition_index.build_partitioned_table(tables)
        # The future table is in this process already, and sets the order of the rows.
        demand = predict_demand(partitioned_panel, model, horizon)
        table = build_table(prepared.panel_index, demand, cells, levels)
    if settings.submission:
        return PartitionedTable.from_table(table.select("id", sales="mean"))
    return PartitionedTable.from_table(table.drop("series"))
