"""Lay the input tables out as a partitioned panel, and correct its demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shelfcast import models
from shelfcast.arrays import Floats, Ints
from shelfcast.config import Settings
from shelfcast.execution.executor import Executor, PartitionedCollection
from shelfcast.execution.panel_builder import build_partitioned_panel
from shelfcast.execution.partition_layout import LayoutOptions
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.features.feature_context import FeatureContext
from shelfcast.formatting import format_count
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.timeline import Timeline
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.inputs import load_ordering_inputs
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs
lazy from shelfcast.execution.demand_correction import (
    apply_partition_markdowns,
    estimate_partition_demand,
    infer_partition_stockouts,
)
lazy from shelfcast.pipeline.journal_snapshot import JournalSnapshot

# For orders, closures and the menu are laid out this many days past the longest lead time.
ORDERING_LOOKAHEAD_DAYS = 42
LAYOUT_STEP = "Laying out the sales"

# Returns the index of the first period that a backtest or a replay tests.
type TestStartSelector = Callable[[Timeline], int]


@dataclass(frozen=True)
class PreparedData:
    """The panel of a run, with the other tables, whole and for each partition.

    `inputs` no longer holds the rows of the sales. `horizon` is in periods. `discrepancy_rates`
    is None unless deliveries are on record.
    """

    inputs: Inputs
    partition_inputs: PartitionedCollection[Inputs]
    partitioned_panel: PartitionedPanel
    horizon: int
    discrepancy_rates: Floats | None = None

    @property
    def panel_index(self) -> PanelIndex:
        return self.partitioned_panel.panel_index

    def select_series(self, series_indices: Ints, executor: Executor) -> Self:
        """Return the data of the complete stores at `series_indices`, as one local partition."""
        stores = self.panel_index.series["store"].gather(series_indices).unique()
        inputs = self.inputs.filter_entries_by_store(stores)
        feature_context = FeatureContext(self.partitioned_panel.collect_panel(series_indices))
        return replace(
            self,
            inputs=inputs,
            partition_inputs=executor.scatter([inputs]),
            partitioned_panel=PartitionedPanel.from_feature_context(feature_context),
        )


def build_panel(
    context: RunContext,
    inputs: Inputs,
    *,
    lookahead_days: int = 0,
    single_partition: bool = False,
    select_test_start: TestStartSelector | None = None,
) -> PreparedData:
    """Return `inputs` as a panel with corrected demand. See `build_sales_panel`."""
    with context.log.track_step(LAYOUT_STEP):
        prepared = build_sales_panel(
            context,
            inputs,
            lookahead_days=lookahead_days,
            single_partition=single_partition,
            select_test_start=select_test_start,
        )
        return correct_demand(prepared, context.settings, context.log)


def prepare_ordering_data(
    context: RunContext,
    *,
    is_writer: bool = False,
    with_summary: bool = False,
    select_test_start: TestStartSelector | None = None,
) -> tuple[PreparedData, JournalSnapshot | None]:
    """Load the inputs of a command that orders, and return their panel and journal snapshot."""
    ordering_inputs = load_ordering_inputs(context, is_writer=is_writer, with_summary=with_summary)
    prepared = build_panel(
        context,
        ordering_inputs.inputs,
        lookahead_days=compute_ordering_lookahead(ordering_inputs.inputs, context.settings),
        select_test_start=select_test_start,
    )
    return prepared, ordering_inputs.snapshot


def build_feature_context(context: RunContext, inputs: Inputs) -> tuple[FeatureContext, int]:
    """Return all series of `inputs` in one feature context, and the horizon in periods."""
    prepared = build_panel(context, inputs, single_partition=True)
    return prepared.partitioned_panel.collect_feature_context(), prepared.horizon


def build_sales_panel(
    context: RunContext,
    inputs: Inputs,
    *,
    lookahead_days: int = 0,
    single_partition: bool = False,
    select_test_start: TestStartSelector | None = None,
) -> PreparedData:
    """Return `inputs` as a panel of the sales as they were recorded.

    Covariates, closures and the menu extend over the horizon, or `lookahead_days` if that is
    longer. The panel has one partition if `single_partition` is set or the model requires it.
    """
    settings, external_forecast = context.settings, context.external_forecast
    if models.needs_all_series(context.model_name) or context.user_models or external_forecast:
        single_partition = True
    partitioned_panel, partition_inputs, horizon = build_partitioned_panel(
        inputs,
        settings,
        context.log,
        LayoutOptions(lookahead_days, single_partition, select_test_start),
    )
    if external_forecast and not settings.horizon:  # Show no period that was not forecast.
        panel_index = partitioned_panel.panel_index
        last_period = int(panel_index.periods.to_index(external_forecast.dates[-1]))
        horizon = int(np.clip(last_period + 1 - panel_index.today_index, 1, horizon))
    partitioned_panel = replace(partitioned_panel, feature_families=context.feature_families)
    return PreparedData(inputs.without_sales_rows, partition_inputs, partitioned_panel, horizon)


def correct_demand(prepared: PreparedData, settings: Settings, log: RunLog) -> PreparedData:
    """Return `prepared` with stockouts marked, and markdown and substitution sales removed.

    Where deliveries are on record, this also estimates the chain's discrepancy rates.
    """
    partitioned_panel, partition_inputs = prepared.partitioned_panel, prepared.partition_inputs
    periods = prepared.panel_index.periods
    has_markdowns = _has_markdowns(prepared.inputs) and periods.days_per_period == 1
    if has_markdowns:
        partitioned_panel = apply_partition_markdowns(partitioned_panel, partition_inputs, settings)
    discrepancy_rates = None
    if has_delivery_records(partitioned_panel):
        partitioned_panel, discrepancy_rates, stockout_count = infer_partition_stockouts(
            partitioned_panel, partition_inputs, settings.pick
        )
        stockout_periods = format_count(stockout_count, f"store-item {periods.unit}")
        log.info(f"The deliveries show an empty shelf on {stockout_periods}.")
    if settings.substitution or has_markdowns:
        partitioned_panel = estimate_partition_demand(partitioned_panel, partition_inputs, settings)
    return replace(
        prepared, partitioned_panel=partitioned_panel, discrepancy_rates=discrepancy_rates
    )


def has_delivery_records(partitioned_panel: PartitionedPanel) -> bool:
    """Return True if any partition records what was delivered."""
    panels = partitioned_panel.panels
    return any(panels.map_and_collect(lambda panel: panel.delivered_units is not None))


def compute_ordering_lookahead(inputs: Inputs, settings: Settings) -> int:
    """Return the number of future days that a panel needs for any order."""
    return ORDERING_LOOKAHEAD_DAYS + get_max_lead_time(inputs, settings)


def get_max_lead_time(inputs: Inputs, settings: Settings) -> int:
    """Return the longest lead time of the settings, the locations and the products, in days."""
    lead_times = [settings.lead_time]
    for table in (inputs.locations, inputs.products):
        if table is not None:
            lead_times.extend(table["lead_time"].drop_nulls().unique())
    return int(max(lead_times))


def _has_markdowns(inputs: Inputs) -> bool:
    """Return True if the products require markdowns, or the journal records any."""
    if inputs.products is not None and inputs.products["full_price_days"].count() > 0:
        return True
    return (inputs.entries["kind"] == "markdown").any()
