"""The data behind a day's order lines, small enough to keep: no model, and little history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.errors import InputError
from shelfcast.execution.daily_plan import PartitionedPlan
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState
from shelfcast.inventory.ordering.daily_plan import DailyPlan
from shelfcast.inventory.ordering.overrides import PlannerOverrides
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.inventory.supply_shortfall import compute_expected_shortfall
from shelfcast.panel.panel import Panel, PanelIndex

# The periods of sales history that are kept for a line's chart.
HISTORY_PERIODS = 56
# A line that is fixed at exactly 0 would be costed without markdowns.
MIN_FIXED_UNITS = 1e-12
UNBOUNDED_STOP_PERIOD = 2**31
# A batch that expires later than this is shown without an expiry date.
MAX_EXPIRY_YEARS = 10


class Outcome(NamedTuple):
    """The expected result of one order line, in units unless stated.

    `lost_sales` and the probability `stockout_risk` run until the next delivery. `cost` is the
    money of waste, holding, markdowns and lost margin, as the optimizer weighs them.
    """

    expected_sales: float
    expected_waste: float
    lost_sales: float
    stockout_risk: float
    cost: float


class _PartitionHistory(NamedTuple):
    last_menu_period: Ints | None  # [series]
    sales: Floats  # [series, period]
    is_stockout: Bools  # [series, period]


@dataclass(frozen=True, repr=False)
class PlanDiagnostics:
    """Answers questions about one series of a plan. A key that the sales lack is ""."""

    index: PanelIndex
    policy: OrderingPolicy
    plan: DailyPlan
    recent_sales: Floats  # [series, period]
    is_stockout: Bools  # [series, period]

    @classmethod
    def from_plan(cls, partitioned_panel: PartitionedPanel, plan: PartitionedPlan) -> Self:
        """Return the diagnostics of `plan`, with the recent history of `partitioned_panel`."""
        policy = plan.problem.policy
        partition_policies = partitioned_panel.scatter_by_series(policy.select_series)
        histories = partitioned_panel.panels.map_and_collect(_extract_history, partition_policies)
        merge_arrays = partitioned_panel.partition_index.merge_arrays
        history = _PartitionHistory._make(map(merge_arrays, zip(*histories, strict=True)))
        return cls(
            partitioned_panel.panel_index,
            replace(policy, last_menu_period=history.last_menu_period),
            plan.daily_plan,
            history.sales,
            history.is_stockout,
        )

    def evaluate_quantities(
        self, store: str, item: str, units: Sequence[float], delivery_date: date | None = None
    ) -> list[Outcome]:
        """Return the outcome of one line for each of `units`, with all other lines unchanged.

        The line is that of `delivery_date`, or else the first of the series.
        """
        series_index = self._find_series(store, item)
        quantities = np.array(units, float)
        series_lines = self.plan.order_lines.filter(
            pl.col("unorderable_reason").is_null(), series=series_index
        )
        matches = (
            series_lines.filter(delivery_date=delivery_date) if delivery_date else series_lines
        )
        if matches.is_empty():
            raise InputError(
                "not_found",
                f"{store} {item} has no such line to order.",
                hint="Check its delivery date.",
            )
        if not (np.isfinite(quantities) & (quantities >= 0)).all():
            raise InputError("invalid_argument", "An order must be a number of units, 0 or more.")
        line = matches.row(0, named=True)
        order_period, arrival_period = line["order_period"], line["arrival_period"]
        earlier_lines = series_lines.filter(pl.col("arrival_period") < arrival_period)
        inventory = self._project_inventory(
            series_index, earlier_lines, order_period, len(quantities)
        )
        sample_paths = self._build_sample_paths(series_index, order_period, len(quantities))
        policy = self._build_fixed_policy(series_index, quantities, line["margin"])
        batches, next_delivery_period = next(
            (batches, next_period)
            for batches, next_period in policy.iter_due_orders(order_period)
            if batches.arrival_period[0] == arrival_period
        )
        decisions = policy.optimize_order_round(
            inventory, sample_paths, batches, next_delivery_period
        ).decisions
        columns = [decisions[name] for name in ("waste", "lost_sales", "risk", "cost")]
        rows = np.stack([quantities - decisions["waste"], *columns], 1).round(9)
        return list(map(Outcome._make, rows.tolist()))

    def get_sales_history(self, store: str, item: str) -> pl.DataFrame:
        """Return the `date`, `units` and `sold_out` of the series' latest periods."""
        series_index, today_index = self._find_series(store, item), self.index.today_index
        periods = np.arange(today_index - self.recent_sales.shape[1], today_index)
        columns = {
            "date": self.index.periods.to_dates(periods),
            "units": self.recent_sales[series_index],
            "sold_out": self.is_stockout[series_index],
        }
        return pl.DataFrame(columns).fill_nan(None)

    def get_forecast(self, store: str, item: str) -> pl.DataFrame:
        """Return the `date`, `mean`, `q10` and `q90` of the series' forecast."""
        demand = self.plan.demand.select_rows([self._find_series(store, item)])
        mean = demand.mean[0]
        lower, upper = demand.compute_quantiles([0.1, 0.9])[0].T
        dates = self.index.periods.to_dates(self.index.today_index + np.arange(len(mean)))
        return pl.DataFrame({"date": dates, "mean": mean, "q10": lower, "q90": upper})

    def get_inventory(self, store: str, item: str) -> pl.DataFrame:
        """Return the series' batches, on hand and in transit, as `build_batch_table` does."""
        return build_batch_table(self._select_batches(self._find_series(store, item)), self.index)

    def _find_series(self, store: str, item: str) -> int:
        series = self.index.series
        matches = ((series["store"] == store) & (series["item"] == item)).arg_true()
        if matches.is_empty():
            raise InputError(
                "unknown_id",
                f"The plan has no {item} in {store or 'its store'}.",
                hint="Check the store and the item.",
            )
        return int(matches[0])

    def _select_batches(self, series_index: int) -> InventoryBatches:
        batches = self.plan.inventory_batches
        return batches.filter_batches(batches.series_index == series_index)

    def _project_inventory(
        self, series_index: int, earlier_lines: pl.DataFrame, order_period: int, copy_count: int
    ) -> InventoryState:
        """Return `copy_count` copies of the series' inventory at `order_period`, at mean demand."""
        batches = self._select_batches(series_index)
        batch_rows = [
            *zip(batches.units, batches.arrival_period, batches.expiry_period, strict=True),
            *earlier_lines.select("units", "arrival_period", "expiry_period").rows(),
        ]
        inventory = InventoryState(copy_count)
        for batch_row in batch_rows:
            columns = (np.full(copy_count, value) for value in batch_row)
            inventory.add_batches(InventoryBatches(np.arange(copy_count), *columns))
        today_index = self.index.today_index
        mean_demand = self.plan.demand.select_rows([series_index]).mean[0]
        shortfall = compute_expected_shortfall(self.plan.shortfall[[series_index]])
        for period in range(today_index, order_period):
            period_shortfall = shortfall if period == today_index else np.zeros_like(shortfall)
            outflow = mean_demand[period - today_index] + period_shortfall
            inventory.simulate_day(period, outflow.repeat(copy_count), self.policy.lifo_fraction)
        return inventory

    def _build_sample_paths(
        self, series_index: int, order_period: int, copy_count: int
    ) -> SamplePaths:
        periods_ahead = order_period - self.index.today_index
        demand = self.plan.demand.select_rows([series_index])
        return SamplePaths(
            order_period,
            demand.select_rows(slice(None), slice(periods_ahead, None)),
            np.zeros(copy_count, int),
            self.index.periods.cycle_length,
            shortfall=self.plan.shortfall[[series_index]] if periods_ahead == 0 else None,
        )

    def _build_fixed_policy(
        self, series_index: int, quantities: Floats, margin: float
    ) -> OrderingPolicy:
        """Return a policy for copies of one series, which orders one of `quantities` for each.

        A lost margin counts once, so that the cost is in money.
        """
        copy_indices = np.full(len(quantities), series_index)
        policy = self.policy.select_independent_series(copy_indices)
        overrides = pl.DataFrame(
            {
                "series": np.arange(len(quantities)),
                "first_period": 0,
                "stop_period": UNBOUNDED_STOP_PERIOD,
                "units": quantities.clip(MIN_FIXED_UNITS),
            }
        )
        parameters = policy.item_parameters
        last_menu_period, markdown_policy = (
            self.policy.last_menu_period,
            self.policy.markdown_policy,
        )
        return replace(
            policy,
            item_parameters=replace(parameters, price=parameters.cost + margin),
            shortage_multiplier=1.0,
            last_menu_period=None if last_menu_period is None else last_menu_period[copy_indices],
            overrides=PlannerOverrides.concatenate_tables(overrides),
            markdown_policy=markdown_policy and markdown_policy.select_series(copy_indices),
        )


def build_batch_table(batches: InventoryBatches, panel_index: PanelIndex) -> pl.DataFrame:
    """Return the keys, `arrives`, `expires` and `units` of `batches`.

    `arrives` is null for a batch on hand, and `expires` for one that keeps for years.
    """
    periods, today_index = panel_index.periods, panel_index.today_index
    max_expiry_period = today_index + MAX_EXPIRY_YEARS * periods.periods_per_year
    expiry_dates = pl.Series(periods.to_dates(batches.expiry_period.clip(max=max_expiry_period)))
    table = panel_index.build_key_frame(batches.series_index, batches.arrival_period, "arrives")
    return table.with_columns(
        arrives=pl.when(pl.Series(batches.arrival_period >= today_index)).then("arrives"),
        expires=pl.when(pl.Series(batches.expiry_period < max_expiry_period)).then(expiry_dates),
        units=batches.units.astype(float).round(2),
    )


def _extract_history(panel: Panel, policy: OrderingPolicy) -> _PartitionHistory:
    sales = panel.units[-HISTORY_PERIODS:].T.copy()
    is_stockout = np.zeros(sales.shape, bool)
    if panel.stockout_fraction is not None:
        is_stockout = panel.stockout_fraction[-HISTORY_PERIODS:].T > 0
    return _PartitionHistory(
        policy.with_prices_and_menu(panel).last_menu_period, sales, is_stockout
    )
