"""Simulate the last weeks of a synthetic retailer, in which it ordered with shelfcast.

The orders meet the true demand and the true inventory. Scripted overrides and supply disruptions
produce entries of every kind for the demo's journal.
"""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.inventory.ordering.forecast_snapshot import (
    FORECAST_SNAPSHOT_PERIODS,
    build_forecast_snapshot,
)
from shelfcast.inventory.ordering.order_table import build_planned_order_table
from shelfcast.inventory.ordering.overrides import PlannerOverrides
from shelfcast.inventory.ordering.perishable_newsvendor import LIMIT_STOP
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.ordering.rolling_horizon import plan_markdowns
from shelfcast.panel.panel import Panel
from shelfcast.synthetic.retailer import SyntheticRetailer
from shelfcast.synthetic.sales_simulation import (
    ShopperSimulator,
    SimulatedSales,
    count_units_expiring_on,
)
from shelfcast.tables.entries import BEFORE_DELIVERY

SIMULATED_PLAN_DAYS = 24  # the first is a Monday
# The simulated day of each disruption. Those of deliveries avoid Sundays, which have none.
SHORT_DELIVERY_DAY_INDEX = 4
TRANSFER_DAY_INDEX = 8
LOST_DELIVERY_DAY_INDEX = 9
RECALL_DAY_INDEX = 14
UNRECORDED_LOSS_DAY_INDEX = 21
RECALL_DURATION_DAYS = 3
PLANNER_AUTHOR = "planner"
KITCHEN_AUTHOR = "kitchen"
STORE_AUTHOR = "stores"
# Every second day, the planner applies one of these factors, with its note, to one order line of at
# least `MIN_OVERRIDDEN_UNITS`.
SIMULATED_OVERRIDES = ((1.5, "A busy day is expected"), (0.5, "The shelf looked full"))
MIN_OVERRIDDEN_UNITS = 4
# One store in this many records its waste.
WASTE_RECORDING_STORE_STRIDE = 4


@dataclass(frozen=True)
class SimulatedEntry:
    """A journal entry that a simulated user made."""

    kind: str
    author: str
    lines: pl.DataFrame


@dataclass(frozen=True)
class SimulatedPlan:
    """The plan and the journal entries of one simulated day."""

    planning_date: date
    order_lines: pl.DataFrame  # as suggested, before any override
    forecast: pl.DataFrame
    entries: list[SimulatedEntry]


class _SimulatedDay(NamedTuple):
    plan: SimulatedPlan
    shipped_units: Floats  # [series]: as recorded by the kitchens
    sold_units: Floats  # [series]


def simulate_daily_plans(
    retailer: SyntheticRetailer,
    baseline_sales: SimulatedSales,
    policy: OrderingPolicy,
    demand_source: PolicyDemandSource,
    seed: int,
) -> tuple[SimulatedSales, list[SimulatedPlan]]:
    """Return the history of `retailer` with `policy` ordering on its last days, and their plans.

    The last `SIMULATED_PLAN_DAYS` of `baseline_sales` are replaced, starting from its handover
    inventory. `demand_source` supplies the forecasts, and `seed` selects the disrupted lines.
    """
    panel = demand_source.feature_context.panel
    retailer_series = _find_retailer_series(retailer, panel)
    panel_series = np.full(len(retailer.stores) * len(retailer.products), -1)
    panel_series[retailer_series] = np.arange(panel.series_count)
    period_offset = int(panel.periods.to_index(retailer.periods.to_date(0)))
    handover = baseline_sales.handover_inventory
    simulator = _PlanningSimulator(
        panel=panel,
        policy=policy.with_prices_and_menu(panel),
        demand_source=demand_source,
        shoppers=ShopperSimulator(retailer, retailer_series),
        period_offset=period_offset,
        batches=InventoryBatches(
            panel_series[handover.series_index],
            handover.units,
            handover.arrival_period + period_offset,
            handover.expiry_period + period_offset,
        ),
        rng=np.random.default_rng(seed),
    )
    shipped_units = baseline_sales.shipped_units.copy()
    sold_units = baseline_sales.sold_units.copy()
    stores, items = np.divmod(retailer_series, len(retailer.products))
    plans = []
    planned_days = range(retailer.today_index - SIMULATED_PLAN_DAYS, retailer.today_index)
    for day_index, day in enumerate(planned_days):
        result = simulator.simulate_day(day_index, day + period_offset)
        plans.append(result.plan)
        shipped_units[day, stores, items] = result.shipped_units
        sold_units[day, stores, items] = result.sold_units
    arrives_today = simulator.batches.arrival_period == retailer.today_index + period_offset
    shipped_units[retailer.today_index, stores, items] = simulator.sum_units(arrives_today)
    return baseline_sales._replace(shipped_units=shipped_units, sold_units=sold_units), plans


def _find_retailer_series(retailer: SyntheticRetailer, panel: Panel) -> Ints:
    """Return the index of each series of `panel` in the flattened [store, item] of `retailer`."""
    keys = retailer.stores.select("store").join(retailer.products.select("item"), how="cross")
    matches = panel.series.join(keys.with_row_index(), on=["store", "item"], maintain_order="left")
    return matches["index"].to_numpy()


@dataclass
class _PlanningSimulator:
    """The true state of the retailer, indexed by the series and periods of `panel`."""

    panel: Panel
    policy: OrderingPolicy
    demand_source: PolicyDemandSource
    shoppers: ShopperSimulator
    period_offset: int  # the period of `panel` that is the retailer's day 0
    batches: InventoryBatches  # on hand and on order
    rng: np.random.Generator
    period: int = 0  # the period that is being simulated
    is_recalled: Bools | None = None  # [series]
    entries: list[SimulatedEntry] = field(default_factory=list)  # of `period`

    def simulate_day(self, day_index: int, period: int) -> _SimulatedDay:
        """Count, order, deliver and sell in `period`, which is the simulation's day `day_index`."""
        self.period = period
        self.entries = []
        self._record_cycle_count(day_index)
        self._apply_recorded_disruption(day_index)
        order_lines, demand = self._place_orders(with_override=day_index % 2 == 1)
        shipped_units = self.sum_units(self.batches.arrival_period == period)
        if day_index == UNRECORDED_LOSS_DAY_INDEX:
            self._reduce_delivery(0, is_recorded=False)
        is_on_sale: Bools | bool = True
        if self.is_recalled is not None and day_index < RECALL_DAY_INDEX + RECALL_DURATION_DAYS:
            is_on_sale = ~self.is_recalled
        inventory = InventoryState(self.panel.series_count, self.batches)
        markdown_depths = self._apply_markdowns(inventory, demand)
        flows = self.shoppers.simulate_day(
            inventory, period - self.period_offset, markdown_depths, self.period_offset, is_on_sale
        )
        self.batches = inventory.get_batches()
        self._record_waste(flows.wasted)
        forecast = build_forecast_snapshot(demand, self.panel, period).drop("series")
        planning_date = self.panel.periods.to_date(period)
        plan = SimulatedPlan(planning_date, order_lines, forecast, self.entries)
        return _SimulatedDay(plan, shipped_units, flows.sold)

    def sum_units(self, batch_mask: Bools) -> Floats:
        """Return the [series] units of the batches in `batch_mask`."""
        units = np.where(batch_mask, self.batches.units, 0)
        return np.bincount(self.batches.series_index, units, self.panel.series_count).astype(float)

    def _record_cycle_count(self, day_index: int) -> None:
        """Count every store on the first day, and one store in rotation on each later day."""
        on_hand = self.sum_units(self.batches.arrival_period < self.period)
        is_counted = ~self.panel.is_unavailable[self.period] | (on_hand > 0)
        if day_index > 0:
            stores = self.panel.series["store"]
            store_ids = stores.unique(maintain_order=True)
            is_counted &= (stores == store_ids[day_index % len(store_ids)]).to_numpy()
        series = np.flatnonzero(is_counted)
        self._record_entry(
            "count", STORE_AUTHOR, series, units=on_hand[series], moment=pl.lit(BEFORE_DELIVERY)
        )

    def _record_waste(self, wasted_units: Floats) -> None:
        stores = self.panel.series["store"]
        store_ids = stores.unique(maintain_order=True).gather_every(WASTE_RECORDING_STORE_STRIDE)
        series = np.flatnonzero(stores.is_in(store_ids.implode()).to_numpy() & (wasted_units > 0))
        self._record_entry(
            "waste", STORE_AUTHOR, series, units=wasted_units[series], note=pl.lit("expired")
        )

    def _apply_recorded_disruption(self, day_index: int) -> None:
        if day_index == SHORT_DELIVERY_DAY_INDEX:
            self._reduce_delivery(0.5, is_recorded=True)
        elif day_index == TRANSFER_DAY_INDEX:
            self._transfer_inventory()
        elif day_index == LOST_DELIVERY_DAY_INDEX:
            self._reduce_delivery(0, is_recorded=True)
        elif day_index == RECALL_DAY_INDEX:
            self._withdraw_best_seller()

    def _place_orders(self, with_override: bool) -> tuple[pl.DataFrame, DemandDistribution]:
        """Add the day's orders to `batches`. Return the suggested lines and the forecast."""
        panel, period = self.panel, self.period
        is_unavailable = panel.is_unavailable[period : period + FORECAST_SNAPSHOT_PERIODS]
        is_offered = np.logical_or.reduce(~is_unavailable)
        series, horizon = self.policy.get_forecast_requirements(period, is_offered)
        demand = self.demand_source.predict_demand(
            np.arange(panel.series_count), period, max(horizon, FORECAST_SNAPSHOT_PERIODS)
        )
        orders = []
        if len(series):
            sample_paths = self.demand_source.build_sample_paths(
                demand.select_rows(series), series, period
            )
            inventory = InventoryState(panel.series_count, self.batches)
            orders = self.policy.place_orders(inventory, sample_paths, is_offered)
        order_table = build_planned_order_table(orders)
        suggested = InventoryBatches._make(
            order_table[name].to_numpy()
            for name in ("series", "units", "arrival_period", "expiry_period")
        )
        self._add_batches(self._override_order_line(suggested) if with_override else suggested)
        order_lines = panel.series[suggested.series_index].with_columns(
            day=panel.periods.to_dates(suggested.arrival_period),
            written=suggested.units,
            units=suggested.units,
            suggested=suggested.units,
        )
        return order_lines, demand

    def _override_order_line(self, orders: InventoryBatches) -> InventoryBatches:
        """Return `orders` with one random line changed by the planner, and record the change."""
        candidate_lines = np.flatnonzero(orders.units >= MIN_OVERRIDDEN_UNITS)
        if not len(candidate_lines):
            return orders
        line = self.rng.choice(candidate_lines, 1)
        factor, note = SIMULATED_OVERRIDES[self.rng.integers(len(SIMULATED_OVERRIDES))]
        units = orders.units.copy()
        units[line] = np.floor(units[line] * factor)
        self._record_entry(
            "order",
            PLANNER_AUTHOR,
            orders.series_index[line],
            units=units[line],
            day=self.panel.periods.to_dates(orders.arrival_period[line]),
            note=pl.lit(note),
        )
        return orders._replace(units=units)

    def _apply_markdowns(self, inventory: InventoryState, demand: DemandDistribution) -> Floats:
        """Record the recommended markdowns as made, and return their [series] depths."""
        markdowns = plan_markdowns(
            self.policy, inventory, self.demand_source, demand, planning_period=self.period
        )
        if markdowns is None:
            return np.zeros(inventory.series_count)
        series = np.flatnonzero(markdowns.depth)
        units = count_units_expiring_on(inventory, self.period)
        self._record_entry(
            "markdown", STORE_AUTHOR, series, units=units[series], cut=markdowns.depth[series]
        )
        return markdowns.depth

    def _reduce_delivery(self, delivered_fraction: float, is_recorded: bool) -> None:
        """Reduce today's delivery to one random store to `delivered_fraction` of each line."""
        batches = self.batches
        arrives_today = batches.arrival_period == self.period
        if not arrives_today.any():
            return
        stores = self.panel.series["store"].to_numpy()
        store = stores[self.rng.choice(batches.series_index[arrives_today])]
        is_reduced = arrives_today & (stores[batches.series_index] == store)
        units = np.where(is_reduced, np.floor(batches.units * delivered_fraction), batches.units)
        self.batches = batches._replace(units=units)
        if is_recorded:
            series = batches.series_index[is_reduced]
            self._record_entry("delivery", KITCHEN_AUTHOR, series, units=units[is_reduced])

    def _transfer_inventory(self) -> None:
        """Move half of the oldest batch of the largest inventory to the store with the least."""
        batches = self.batches
        is_on_hand = batches.arrival_period < self.period
        on_hand = self.sum_units(is_on_hand)
        stores, items = self.panel.series.select("store", "item")
        source = int(on_hand.argmax())
        candidates = np.flatnonzero((items == items[source]) & (stores != stores[source]))
        candidates = candidates[self._get_recent_sales()[:, candidates].any(0)]
        if not len(candidates):
            return
        destination = candidates[[on_hand[candidates].argmin()]]
        batch = np.flatnonzero(is_on_hand & (batches.series_index == source))[:1]
        units = np.ceil(batches.units[batch] / 2)
        batches.units[batch] -= units
        self._add_batches(
            InventoryBatches(
                destination, units, batches.arrival_period[batch], batches.expiry_period[batch]
            )
        )
        self._record_entry(
            "transfer", STORE_AUTHOR, np.array([source]), units=units, to_store=stores[destination]
        )

    def _withdraw_best_seller(self) -> None:
        """Recall the recent best seller: discard it in every store, and stop its orders."""
        stop_period = self.period + RECALL_DURATION_DAYS
        upcoming_periods = slice(self.period, stop_period + FORECAST_SNAPSHOT_PERIODS)
        leaves_menu = self.panel.is_unavailable[upcoming_periods].any(0)
        recent_sales = np.nan_to_num(self._get_recent_sales()).sum(0)
        items = self.panel.series["item"]
        item = items[int(np.where(leaves_menu, 0, recent_sales).argmax())]
        self.is_recalled = (items == item).to_numpy()
        self.batches = self.batches.filter_batches(~self.is_recalled[self.batches.series_index])
        rules = pl.DataFrame({"series": np.flatnonzero(self.is_recalled)})
        rules = rules.with_columns(
            first_period=self.period, stop_period=stop_period, units=0.0, limit_code=LIMIT_STOP
        )
        self.policy = replace(self.policy, overrides=PlannerOverrides.concatenate_tables(rules))
        line = {
            "kind": "stop",
            "item": item,
            "until": self.panel.periods.to_date(stop_period - 1),
            "discard": True,
            "note": "Recalled by the supplier.",
        }
        self.entries.append(SimulatedEntry("stop", PLANNER_AUTHOR, pl.DataFrame([line])))

    def _get_recent_sales(self) -> Floats:
        return self.panel.units[self.period - FORECAST_SNAPSHOT_PERIODS : self.period]

    def _add_batches(self, new_batches: InventoryBatches) -> None:
        columns = zip(self.batches, new_batches, strict=True)
        self.batches = InventoryBatches._make(map(np.concatenate, columns))

    def _record_entry(
        self, kind: str, author: str, series: Ints, **columns: pl.Expr | pl.Series | np.ndarray
    ) -> None:
        """Add an entry with a line for each of `series`, unless that is empty."""
        if len(series):
            keys = self.panel.series.select("store", "item")[series]
            lines = keys.with_columns(kind=pl.lit(kind), **columns)
            self.entries.append(SimulatedEntry(kind, author, lines))
