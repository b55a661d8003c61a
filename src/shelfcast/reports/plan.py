"""The report of `plan`: alerts, orders, and the pack, cook, markdown and purchase lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.inventory.simulation.customer_response import describe_response_assumptions
from shelfcast.panel.panel import Panel
from shelfcast.reports.chart_data import encode_csv_rows, to_json_columns
from shelfcast.reports.plan_sheets import build_plan_sheets, build_production_schedules
from shelfcast.reports.rendering import format_long_date, format_short_date, render_report
from shelfcast.run_log import RunLog

# The maximum number of rows that the page embeds for each of its interactive tables.
MAX_PLAN_REPORT_LINES = 20_000
# The numbers of past and of forecast periods in a chart.
PLAN_CHART_HISTORY_PERIODS = 56
PLAN_CHART_FORECAST_PERIODS = 28
# The columns of the order lines that plan.js reads.
PLAN_REPORT_COLUMNS = (
    "store",
    "item",
    "name",
    "order_date",
    "delivery_date",
    "covers_until",
    "firm",
    "units",
    "on_hand",
    "incoming",
    "stock_source",
    "forecast_demand",
    "expected_waste",
    "stockout_risk",
    "suggested_units",
    "limited_by",
    "reason",
)


class DeliverySummary(NamedTuple):
    """The total units of some deliveries, and display texts for their stores and dates."""

    units: float
    store_count_text: str
    delivery_dates_text: str


class PackSummary(NamedTuple):
    """The deliveries that one kitchen packs on one date."""

    pack_date: date
    kitchen: str
    deliveries: DeliverySummary


@dataclass(frozen=True)
class PlanReport:
    """The inputs of the report. `tables` holds the exported lists, by the stem of their file."""

    partitioned_panel: PartitionedPanel
    problem: ReplenishmentProblem
    demand: DemandDistribution
    order_lines: pl.DataFrame
    tables: Mapping[str, pl.DataFrame]

    def render_html(self, log: RunLog) -> bytes:
        """Return the report as HTML, with the messages of `log`."""
        panel_index = self.partitioned_panel.panel_index
        planning_date = panel_index.periods.to_date(panel_index.today_index)
        pack_list = self.tables["pack_list"]
        alerts = self.tables["attention"].filter(pl.col("code") != "check")
        firm_lines = self.order_lines.filter("firm")
        has_firm_lines = len(firm_lines) > 0
        due_lines = firm_lines if has_firm_lines else self.order_lines
        due_lines = due_lines.filter(pl.col("unorderable_reason").is_null())
        due_demand = max(float(due_lines["forecast_demand"].sum()), 1e-9)
        is_counted = self.order_lines["stock_source"].str.starts_with("counted")
        return render_report(
            "plan",
            f"Plan for {format_long_date(planning_date)}",
            log,
            self._build_script_data(alerts, pack_list),
            period_unit=panel_index.periods.unit,
            planning_date=planning_date,
            has_firm_lines=has_firm_lines,
            packed=_summarize_deliveries(pack_list.filter(pack_date=planning_date)),
            pack_summaries=_summarize_pack_list(pack_list),
            ordered=_summarize_deliveries(due_lines.filter(pl.col("units") > 0)),
            fill_rate=1 - float(due_lines["lost_sales"].sum()) / due_demand,
            expected_waste=due_lines["expected_waste"].sum(),
            waste_cost=(due_lines["expected_waste"] * due_lines["waste_cost"]).sum(),
            coverage_gap_warning=self._describe_coverage_gaps(due_lines),
            alerts=alerts,
            has_estimated_stock=not is_counted.all(),
            production_schedules=build_production_schedules(
                self.tables["cook_list"], self.problem, panel_index.periods
            ),
            markdowns=self.tables.get("markdowns"),
            purchases=self.tables.get("ingredients"),
            assumptions=describe_response_assumptions(self.problem.policy),
            has_substitution=self.problem.policy.substitution_groups is not None,
            sheets=build_plan_sheets(self.tables, self.problem.series_table, self.order_lines),
        )

    def _build_script_data(self, alerts: pl.DataFrame, pack_list: pl.DataFrame) -> dict[str, Any]:
        displayed_lines = self._select_displayed_lines(alerts)
        return {
            "key_columns": self.partitioned_panel.panel_index.key_columns,
            "order_lines": to_json_columns(displayed_lines.select(PLAN_REPORT_COLUMNS)),
            "alerts": to_json_columns(alerts.head(MAX_PLAN_REPORT_LINES)),
            "pack_list": to_json_columns(pack_list.head(MAX_PLAN_REPORT_LINES)),
            "row_counts": {
                "order_lines": len(self.order_lines),
                "alerts": len(alerts),
                "pack_list": len(pack_list),
            },
            **self._build_chart_data(displayed_lines["series"].to_numpy()),
        }

    def _select_displayed_lines(self, alerts: pl.DataFrame) -> pl.DataFrame:
        """Return the order lines that fit, by the cost of their `alerts` and then by demand."""
        if len(self.order_lines) <= MAX_PLAN_REPORT_LINES:
            return self.order_lines
        alert_costs = alerts.group_by("store", "item").agg(pl.sum("money"))
        return (
            self.order_lines.join(alert_costs, on=["store", "item"], how="left")
            .top_k(MAX_PLAN_REPORT_LINES, by=[pl.col("money").fill_null(-1), "forecast_demand"])
            .sort("series", "arrival_period")
        )

    def _build_chart_data(self, series_indices: Ints) -> dict[str, Any]:
        """Return the sales and the forecast of each of `series_indices`, and of the total."""
        panel_index = self.partitioned_panel.panel_index
        planning_period = panel_index.today_index
        first_period = max(planning_period - PLAN_CHART_HISTORY_PERIODS, 0)
        history_length = planning_period - first_period

        demand = self.demand.select_rows(series_indices, slice(PLAN_CHART_FORECAST_PERIODS))
        quantiles = demand.compute_quantiles((0.1, 0.9))
        sales, stockout_fractions = self.partitioned_panel.collect_series_rows(
            series_indices, partial(_extract_recent_sales, first_period=first_period)
        )
        partition_totals = self.partitioned_panel.panels.map_and_collect(
            lambda panel: panel.units[first_period:].sum(1)
        )
        total_sales = np.sum(partition_totals, axis=0)
        total_mean = self.demand.mean[:, :PLAN_CHART_FORECAST_PERIODS].sum(0)
        end_period = planning_period + demand.conditional_mean.shape[1]
        dates = panel_index.periods.to_dates(np.arange(first_period, end_period)).astype(str)
        return {
            "history_dates": dates[:history_length].tolist(),
            "forecast_dates": dates[history_length:].tolist(),
            "sales": encode_csv_rows(sales),
            "stockout_periods": [
                row.nonzero()[0].tolist() for row in stockout_fractions if len(row)
            ],
            "mean": encode_csv_rows(demand.mean),
            "lower_quantile": encode_csv_rows(quantiles[..., 0]),
            "upper_quantile": encode_csv_rows(quantiles[..., 1]),
            "total_sales": encode_csv_rows(total_sales[None])[0],
            "total_mean": encode_csv_rows(total_mean[None])[0],
        }

    def _describe_coverage_gaps(self, due_lines: pl.DataFrame) -> str:
        """Return a warning about `due_lines` that expire before the next delivery, or ""."""
        schedule = self.problem.policy.delivery_schedule
        next_delivery_periods = schedule.next_delivery_period[
            due_lines["arrival_period"], schedule.calendar_index[due_lines["series"]]
        ]
        expires_early = pl.col("expiry_period") + 1 < next_delivery_periods
        gap_lines = due_lines.filter(expires_early & ~pl.col("is_unavailable"))
        if gap_lines.is_empty():
            return ""
        item_names = format_truncated_list(gap_lines["name"].unique().sort(), 3)
        return (
            f"On {format_count(len(gap_lines), 'line')} the food expires before the next delivery, "
            f"so the shelf will be bare in between: {item_names}. "
            "The availability above leaves those days out; shelfcast schedule prices another van."
        )


def _summarize_deliveries(lines: pl.DataFrame) -> DeliverySummary:
    delivery_dates: list[date] = lines["delivery_date"].unique().sort().to_list()
    store_count = lines["store"].n_unique() if "store" in lines else min(len(lines), 1)
    return DeliverySummary(
        units=float(lines["units"].sum()),
        store_count_text=format_count(store_count, "store"),
        delivery_dates_text=format_truncated_list(map(format_short_date, delivery_dates), 3),
    )


def _summarize_pack_list(pack_list: pl.DataFrame) -> list[PackSummary]:
    keys = ["pack_date", "kitchen"]
    groups = pack_list.sort(keys).partition_by(keys, as_dict=True)
    return [
        PackSummary(pack_date, kitchen, _summarize_deliveries(lines))
        for (pack_date, kitchen), lines in groups.items()
    ]


def _extract_recent_sales(
    panel: Panel, series_indices: Ints, first_period: int
) -> tuple[Floats, Floats]:
    """Return the sales and the stockout fractions from `first_period` on, as [series, period].

    Sales are NaN where a series was unavailable and sold nothing. The stockout fractions have no
    columns if `panel` does not record them.
    """
    units = panel.units[first_period:, series_indices].T
    is_unavailable = panel.is_unavailable[first_period : panel.today_index, series_indices].T
    if panel.stockout_fraction is None:
        stockout_fractions = units[:, :0]
    else:
        stockout_fractions = panel.stockout_fraction[first_period:, series_indices].T
    return np.where(is_unavailable & ~(units > 0), np.nan, units), stockout_fractions
