"""Repeat the inventory estimate and the orders of one planning date as the journal changes."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Ints
from shelfcast.execution.daily_plan import PartitionedPlan
from shelfcast.execution.partition_layout import assign_colocation_groups
from shelfcast.ingest.item_replacement import apply_item_replacements
from shelfcast.inventory.estimation.opening_inventory import (
    OpeningInventory,
    estimate_opening_inventory,
)
from shelfcast.inventory.ordering.rolling_horizon import compute_planning_horizon
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.journal.repository import open_journal
from shelfcast.models.external_forecast import ExternalForecastAdapter, PrecomputedForecast
from shelfcast.panel.builder import apply_entries_to_panel, has_past_deliveries
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.diagnostics import PlanDiagnostics
from shelfcast.pipeline.inputs import load_ordering_inputs
from shelfcast.pipeline.journal_snapshot import load_journal_snapshot
from shelfcast.pipeline.ordering import (
    OrderingScope,
    build_ordering_scope,
    build_orders_table,
    calibrate_problem,
    compute_training_horizon,
    get_discrepancy_rates,
    optimize_orders,
    validate_forecast_coverage,
)
from shelfcast.pipeline.panel import (
    LAYOUT_STEP,
    PreparedData,
    build_sales_panel,
    compute_ordering_lookahead,
    correct_demand,
)
from shelfcast.run_log import RunLog


@dataclass(frozen=True, eq=False)
class SessionState:
    """The whole chain's data and ordering scope as of the journal's entry `last_entry_id`."""

    last_entry_id: int
    prepared: PreparedData
    scope: OrderingScope


@dataclass(frozen=True, eq=False)
class InventoryEstimate:
    """The inventory of some stores, and of all stores that must be ordered together with them.

    `series_indices` are their series in the whole chain, `prepared` holds only those series, and
    `is_requested` marks the ones that belong to the requested stores.
    """

    state: SessionState
    series_indices: Ints
    is_requested: Bools
    prepared: PreparedData

    @cached_property
    def opening_inventory(self) -> OpeningInventory:
        """The estimated inventory of `series_indices` at the start of the planning date."""
        panel = self.prepared.partitioned_panel.collect_feature_context().panel
        policy = self.state.scope.problem.policy.select_series(self.series_indices)
        return estimate_opening_inventory(
            panel,
            self.prepared.inputs,
            policy.with_prices_and_menu(panel),
            get_discrepancy_rates(self.prepared),
        )


@dataclass(frozen=True, eq=False)
class SelectedOrders:
    """The `plan` of the series of an inventory `estimate`."""

    estimate: InventoryEstimate
    plan: PartitionedPlan

    @property
    def order_lines(self) -> pl.DataFrame:
        """The lines of the requested stores, with every internal column."""
        lines = self.plan.daily_plan.order_lines
        return lines.filter(self.estimate.is_requested[lines["series"].to_numpy()])

    @cached_property
    def diagnostics(self) -> PlanDiagnostics:
        """The diagnostics of `plan`, collected from all partitions."""
        return PlanDiagnostics.from_plan(self.estimate.prepared.partitioned_panel, self.plan)

    def build_table(self) -> pl.DataFrame:
        """Return the lines of the requested stores, as the `order` command writes them."""
        return build_orders_table(self.order_lines, self.plan.panel_index)


@dataclass(frozen=True)
class _Calibration:
    """A problem calibrated for a forecast, which holds while the sales stops are unchanged."""

    adapter: ExternalForecastAdapter
    problem: ReplenishmentProblem
    stop_entries: pl.DataFrame


class PlanningSession:
    """The inputs of one planning date, read once as `plan` reads them.

    After new journal entries, `estimate_inventory` repeats every step that depends on them, but
    reads no sales and fits no model. Its orders then equal those of a new run with that forecast.
    """

    def __init__(self, context: RunContext) -> None:
        self.context = context
        settings, log = context.settings, context.log
        loaded = load_ordering_inputs(context, is_writer=True)
        lookahead_days = compute_ordering_lookahead(loaded.inputs, settings)
        with log.track_step(LAYOUT_STEP):
            self._uncorrected = build_sales_panel(
                context, loaded.inputs, lookahead_days=lookahead_days
            )
            prepared = correct_demand(self._uncorrected, settings, log)
        stores = prepared.panel_index.series.select("store").unique()
        self._file_inputs = loaded.file_inputs.with_store_placeholders(stores)
        self._id_resolver = loaded.id_resolver
        self._snapshot = loaded.snapshot
        self._calibrations = WeakKeyDictionary[PrecomputedForecast, _Calibration]()
        self.initial_state = SessionState(
            loaded.snapshot.last_entry_id if loaded.snapshot else 0,
            prepared,
            build_ordering_scope(prepared, settings, log),
        )
        self._latest_state = self.initial_state

    def __getstate__(self) -> dict[str, object]:
        """Pickle everything but the cache of calibrations, whose keys are weak references."""
        return {name: value for name, value in vars(self).items() if name != "_calibrations"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._calibrations = WeakKeyDictionary()

    @property
    def planning_date(self) -> date:
        """The date of the period that is planned."""
        panel_index = self.initial_state.prepared.panel_index
        return panel_index.periods.to_date(panel_index.today_index)

    @property
    def training_horizon(self) -> int:
        """The periods for which `plan` would fit its model."""
        state = self.initial_state
        return compute_training_horizon(state.scope.problem, state.prepared)

    @cached_property
    def ordering_horizon(self) -> int:
        """The periods of forecast that a week's orders need."""
        scope, panel_index = self.initial_state.scope, self.initial_state.prepared.panel_index
        _, horizon = compute_planning_horizon(
            scope.problem.policy,
            panel_index.today_index,
            panel_index.periods.cycle_length,
            scope.series_mask,
        )
        return horizon

    def estimate_inventory(self, is_requested: Bools) -> InventoryEstimate:
        """Return the inventory of the stores in the [series] mask, with the latest entries."""
        state = self._refresh_state()
        prepared = state.prepared
        groups = assign_colocation_groups(
            prepared.inputs, prepared.panel_index.series, self.planning_date
        )
        series_indices = np.flatnonzero(np.isin(groups, groups[is_requested]))
        selected = prepared.select_series(series_indices, self.context.executor)
        return InventoryEstimate(state, series_indices, is_requested[series_indices], selected)

    def choose_orders(
        self, forecast: PrecomputedForecast, estimate: InventoryEstimate, log: RunLog
    ) -> SelectedOrders:
        """Return the orders of the series of `estimate`. `forecast` may omit other stores."""
        state = estimate.state
        calibration = self._calibrate_for_forecast(forecast, state)
        is_unchecked = np.zeros_like(state.scope.series_mask)
        is_unchecked[estimate.series_indices] = True
        is_unchecked &= state.scope.orderable_mask & ~_is_store_covered(calibration.adapter)
        if is_unchecked.any():
            validate_forecast_coverage(calibration.adapter, state.prepared, is_unchecked)
        scope = replace(state.scope, problem=calibration.problem)
        scope = scope.select_series(estimate.series_indices)
        plan = optimize_orders(estimate.prepared, scope, calibration.adapter, log)
        return SelectedOrders(estimate, plan)

    def _refresh_state(self) -> SessionState:
        """Return the state as of the journal's last entry, computed once for each entry."""
        snapshot, state = self._snapshot, self._latest_state
        if snapshot is None or not snapshot.path.exists():
            return state
        with open_journal(snapshot.path) as journal:
            if journal.last_entry_id == state.last_entry_id:
                return state
        settings, silent_log = self.context.settings, RunLog()
        merged_inputs, snapshot = load_journal_snapshot(
            self._file_inputs, self._id_resolver, snapshot.planning_date, settings, is_writer=True
        )
        entries = apply_item_replacements(merged_inputs, silent_log).entries
        prepared = _replace_entries(self._uncorrected, entries)
        prepared = correct_demand(prepared, settings, silent_log)
        scope = build_ordering_scope(prepared, settings, silent_log)
        state = self._latest_state = SessionState(snapshot.last_entry_id, prepared, scope)
        return state

    def _calibrate_for_forecast(
        self, forecast: PrecomputedForecast, state: SessionState
    ) -> _Calibration:
        prepared, panel_index = state.prepared, state.prepared.panel_index
        stop_entries = prepared.inputs.entries.filter(kind="stop")
        calibration = self._calibrations.get(forecast)
        if calibration is not None and calibration.stop_entries.equals(stop_entries):
            return calibration
        today_index = panel_index.today_index
        adapter = ExternalForecastAdapter.from_forecast(forecast, panel_index, today_index)
        is_covered = state.scope.orderable_mask & _is_store_covered(adapter)
        validate_forecast_coverage(adapter, prepared, is_covered)
        settings, log = self.context.settings, self.context.log
        problem = calibrate_problem(
            prepared, state.scope.problem, adapter, today_index, settings, log
        )
        calibration = self._calibrations[forecast] = _Calibration(adapter, problem, stop_entries)
        return calibration


def _replace_entries(prepared: PreparedData, entries: pl.DataFrame) -> PreparedData:
    """Return the uncorrected `prepared` with the deliveries and stops of `entries`."""
    inputs, partitioned_panel = (
        replace(prepared.inputs, entries=entries),
        prepared.partitioned_panel,
    )
    partition_by_store = dict(
        zip(
            prepared.panel_index.series["store"],
            partitioned_panel.partition_index.partition_by_series.tolist(),
            strict=True,
        )
    )
    partition_inputs = partitioned_panel.panels.scatter(
        inputs.split_by_partition(partition_by_store)
    )
    # Decided for the whole chain, since every partition must have the same arrays.
    planning_date = prepared.panel_index.periods.to_date(prepared.panel_index.today_index)
    has_deliveries = has_past_deliveries(inputs, planning_date)
    panels = partitioned_panel.panels.map(apply_entries_to_panel, partition_inputs, has_deliveries)
    return replace(
        prepared,
        inputs=inputs,
        partition_inputs=partition_inputs,
        partitioned_panel=replace(partitioned_panel, panels=panels),
    )


def _is_store_covered(adapter: ExternalForecastAdapter) -> Bools:
    """Return a [series] mask of the series whose store has any row in the forecast."""
    has_rows = pl.col("row").count().over("store") > 0
    return adapter.series_mapping.select(has_rows).to_series().to_numpy()
