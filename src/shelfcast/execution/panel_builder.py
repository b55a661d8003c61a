"""Compute what all partitions must agree on, and then build the panel of each."""

from typing import NamedTuple

import numpy as np

from shelfcast.config.panel import PanelSettings
from shelfcast.execution.covariates import CovariateBuilder
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.partition_layout import (
    LayoutOptions,
    PartitionLayout,
    build_partition_layout,
)
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.panel.assortment import resolve_analog_series
from shelfcast.panel.builder import assemble_panel, has_past_deliveries
from shelfcast.panel.holiday_calendar import get_holidays_by_period
from shelfcast.panel.panel import Panel, PanelIndex
from shelfcast.panel.stock_counts import check_stock_counts
from shelfcast.panel.timeline import build_timeline
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs

DEFAULT_LAYOUT_OPTIONS = LayoutOptions()


class PanelBuildResult(NamedTuple):
    """A partitioned panel, each partition's rows of the other tables, and the horizon."""

    partitioned_panel: PartitionedPanel
    partition_inputs: PartitionedCollection[Inputs]
    horizon: int  # in periods


class _AssembledPanel(NamedTuple):
    """The result of `assemble_panel` for one partition."""

    panel: Panel
    return_row_count: int
    unlisted_items: set[str]  # These are selling, but are not in the menu.


def build_partitioned_panel(
    inputs: Inputs,
    settings: PanelSettings,
    log: RunLog,
    options: LayoutOptions = DEFAULT_LAYOUT_OPTIONS,
) -> PanelBuildResult:
    """Return `inputs` as a panel, partitioned as `settings` and `options` require.

    Report to `log` how the inputs were understood.
    """
    timeline = build_timeline(inputs, settings, log)
    test_start_index = options.select_test_start(timeline) if options.select_test_start else None
    layout = build_partition_layout(inputs, timeline, settings, log, options)
    series, partition_index = layout.series, layout.partition_index
    planning_date = timeline.periods.to_date(timeline.today_index)

    check_stock_counts(inputs.entries, series, planning_date, log)
    analog_series, analog_scale = resolve_analog_series(inputs, series, planning_date, log)
    local_analogs = np.where(analog_series < 0, -1, partition_index.local_indices[analog_series])
    covariates = CovariateBuilder(layout, test_start_index).build_covariates(settings, log)
    holidays = get_holidays_by_period(settings.holidays, timeline.periods, layout.period_count)
    panel_fields = layout.panel_sources.scatter(
        {
            "analog_series": local_analogs[series_indices],
            "analog_scale": analog_scale[series_indices],
            "static_covariates": {
                name: values.gather(series_indices) for name, values in covariates.static.items()
            },
            "holidays": holidays,
            "holiday_region": settings.holidays,
            "test_start_index": test_start_index,
        }
        for series_indices in partition_index.series_by_partition
    )
    # This is decided for the chain, since every partition's panel must have the same arrays.
    has_deliveries = has_past_deliveries(inputs, planning_date)
    assembled_panels = layout.panel_sources.map(
        assemble_panel,
        panel_fields,
        has_deliveries,
        list(covariates.known),
        *covariates.known.values(),
    ).map(_AssembledPanel._make)
    _log_sales_anomalies(assembled_panels, inputs, log)
    log.info(_describe_layout(layout))

    panel_index = PanelIndex(
        series=series.drop("is_cold_start"),
        key_columns=inputs.sales.key_columns,
        static_covariates=covariates.static,
        periods=timeline.periods,
        today_index=timeline.today_index,
        period_count=layout.period_count,
    )
    panels = assembled_panels.map(lambda assembled: assembled.panel)
    return PanelBuildResult(
        PartitionedPanel(panel_index, partition_index, panels),
        layout.partition_inputs,
        timeline.horizon,
    )


def _log_sales_anomalies(
    assembled_panels: PartitionedCollection[_AssembledPanel], inputs: Inputs, log: RunLog
) -> None:
    """Report the rows of returns, and the items that are selling but are not in the menu."""
    row_counts = assembled_panels.map_and_collect(lambda assembled: assembled.return_row_count)
    if any(row_counts):
        return_rows = format_count(sum(row_counts), "row")
        log.info(f"Netted off {return_rows} of returns; no period counts below 0.")
    if inputs.menu is None:
        return
    item_sets = assembled_panels.map_and_collect(lambda assembled: assembled.unlisted_items)
    if unlisted_items := sorted(set().union(*item_sets)):
        item_list = format_truncated_list(unlisted_items)
        log.warning(f"Selling but not in the menu, so taken to stay on sale: {item_list}.")


def _describe_layout(layout: PartitionLayout) -> str:
    """Return the log message that gives the number of series, and their range of dates."""
    series, timeline, periods = layout.series, layout.timeline, layout.timeline.periods
    subject = format_count(len(series), "series", "series")
    if series["is_cold_start"].any():
        subject += f" ({series['is_cold_start'].sum():,} new)"
    if key_columns := layout.inputs.sales.key_columns:
        key_counts = [format_count(series[key].n_unique(), key) for key in key_columns]
        subject += f" of {' and '.join(key_counts)}"
    frequency = f"summed by {periods.unit}" if timeline.is_resampled else f"by {periods.unit}"
    last_date = periods.to_date(timeline.recorded_period_count - 1)
    planning_date = periods.to_date(timeline.today_index)
    return (
        f"{subject}, {frequency} from {periods.to_date(0)} to {last_date}. "
        f"Today is {planning_date:%A %Y-%m-%d}."
    )
