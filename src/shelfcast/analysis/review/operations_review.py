"""The review of one partition of stores, and the chain's review assembled from all partitions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from shelfcast.analysis.review.forecast_accuracy import (
    ForecastActuals,
    build_forecast_actuals,
    score_stored_forecasts,
)
from shelfcast.analysis.review.inventory_flows import compute_stock_flows
from shelfcast.analysis.review.ledger import (
    add_week_column,
    aggregate_ledger,
    build_review_ledger,
    find_short_deliveries,
)
from shelfcast.analysis.review.override_impact import evaluate_overrides
from shelfcast.analysis.review.response_dataset import ResponseHistory, build_response_history
from shelfcast.arrays import Bools, Floats
from shelfcast.inventory.estimation.discrepancy_rates import (
    DISCREPANCY_NAMES,
    PRIOR_DISCREPANCY_RATES,
)
from shelfcast.inventory.estimation.opening_inventory import estimate_opening_inventory
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.panel.panel import Panel, PanelIndex
from shelfcast.tables.inputs import Inputs

# The keys of the summary whose values are estimated, not recorded.
ESTIMATED_METRICS = (
    "demand",
    "lost",
    "wasted",
    "missing",
    "on_hand",
    "sell_outs",
    "fill_rate",
    "waste",
    "waste_cost",
    "holding_cost",
    "lost_margin",
    "missing_cost",
    "total_cost",
    "profit",
    "gain",
    "sales_gained",
    "waste_added",
    "chain_wape",
    "bias",
    "rate",
    "switched",
    "bargains",
    "sold_at_cut",
    "markdown_cost",
    "net_markdown_cost",
)


class PartitionMerger(Protocol):
    """Merges one value for each partition into one value in the chain's order of series."""

    def merge_arrays(self, arrays: Sequence[Any], axis: int = 0, /) -> Any:
        """Return the merged `arrays`, whose series lie along `axis`."""

    def merge_tables(self, tables: Sequence[pl.DataFrame], /) -> pl.DataFrame:
        """Return the merged `tables`, with their `series` column renumbered and sorted."""


class JournalHistory(NamedTuple):
    """What a review reads from the journal, besides the entries' lines."""

    entry_headers: pl.DataFrame
    forecasts: Iterable[tuple[int, pl.DataFrame]]  # Each planning period, with its stored forecast.


@dataclass(frozen=True)
class ReviewFindings:
    """The parts of a review that can be computed for each partition separately."""

    start_period: int  # The first reviewed period.
    ledger: pl.DataFrame
    overrides: pl.DataFrame
    actuals: ForecastActuals
    is_contradicted: Bools  # [series]: its store's sales contradicted the records on most days.
    response_history: ResponseHistory | None  # None if no customer response is to be measured.

    @classmethod
    def from_panel(
        cls,
        panel: Panel,
        inputs: Inputs,
        policy: OrderingPolicy,
        discrepancy_rates: Floats,
        reviewed_periods: range,
        include_response: bool,
    ) -> Self:
        """Return the findings of one partition's `panel` in `reviewed_periods`."""
        start_period, stop_period = reviewed_periods.start, reviewed_periods.stop
        policy = policy.with_prices_and_menu(panel)
        inventory = estimate_opening_inventory(
            panel, inputs, policy, discrepancy_rates, start_period
        )
        flows = compute_stock_flows(panel, inputs.entries, inventory, start_period, stop_period)
        return cls(
            start_period,
            build_review_ledger(flows, policy, panel),
            evaluate_overrides(flows, inventory.delivery_lines, inputs.entries, policy, panel),
            build_forecast_actuals(flows, panel),
            flows.is_contradicted.mean(0) > 0.5,
            build_response_history(flows, panel) if include_response else None,
        )

    @classmethod
    def from_partitions(cls, partitions: Sequence[Self], merger: PartitionMerger) -> Self:
        """Return the chain's findings, from those of its `partitions`."""

        def merge_fields(array_tuples: Iterable[Sequence[Any]]) -> list[Any]:
            return [merger.merge_arrays(arrays, -1) for arrays in zip(*array_tuples, strict=True)]

        response_fields = merge_fields(findings.response_history or () for findings in partitions)
        return cls(
            partitions[0].start_period,
            merger.merge_tables([findings.ledger for findings in partitions]),
            merger.merge_tables([findings.overrides for findings in partitions]),
            ForecastActuals._make(merge_fields(findings.actuals for findings in partitions)),
            merger.merge_arrays([findings.is_contradicted for findings in partitions]),
            ResponseHistory._make(response_fields) if response_fields else None,
        )


@dataclass(frozen=True)
class OperationsReview:
    """Everything that the review's files and report show."""

    first_date: date
    last_date: date
    period_unit: str
    key_columns: tuple[str, ...]  # The key columns of the ledger, besides `date`.
    item_names: pl.DataFrame  # The `name` of each `item`.
    ledger: pl.DataFrame
    overrides: pl.DataFrame
    accuracy: pl.DataFrame
    discrepancies: pl.DataFrame
    entry_counts: pl.DataFrame  # The number of journal entries by author and kind.
    planned_day_count: int
    customer_response: dict[str, Any]  # From `summarize_customer_response`.

    @classmethod
    def from_findings(
        cls,
        findings: ReviewFindings,
        problem: ReplenishmentProblem,
        panel_index: PanelIndex,
        discrepancy_rates: Floats | None,
        journal_history: JournalHistory,
        customer_response: dict[str, Any],
    ) -> Self:
        """Return the review of `findings` and `journal_history`.

        `discrepancy_rates` is None if none were estimated.
        """
        periods, start_period = panel_index.periods, findings.start_period
        entries, forecasts = journal_history
        first_date = periods.to_date(start_period)
        last_date = periods.get_date_range(start_period + len(findings.actuals.sold))[1]
        authors = entries.select("entry", "author", "made")
        overrides = findings.overrides.join(authors, on="entry", how="left", maintain_order="left")
        reviewed_entries = entries.filter(pl.col("morning").is_between(first_date, last_date))
        user_entries = reviewed_entries.filter(~pl.col("kind").is_in(["plan", "sent"]))
        entry_counts = user_entries.group_by("author", "kind").len("entries")
        item_names = problem.series_table.select("item", "name").unique("item", keep="first")
        return cls(
            first_date=first_date,
            last_date=last_date,
            period_unit=periods.unit,
            key_columns=panel_index.key_columns,
            item_names=item_names.sort("item"),
            ledger=findings.ledger.drop("series"),
            overrides=overrides.drop("series"),
            accuracy=score_stored_forecasts(forecasts, findings.actuals, start_period, panel_index),
            discrepancies=_build_discrepancy_table(discrepancy_rates),
            entry_counts=entry_counts.sort("author", "kind"),
            planned_day_count=reviewed_entries.filter(kind="plan")["morning"].n_unique(),
            customer_response=customer_response,
        )

    def compute_totals(self, *group_columns: str) -> pl.DataFrame:
        """Return the ledger's totals by `group_columns`: `key_columns`, `date` or `week`."""
        return aggregate_ledger(add_week_column(self.ledger, self.period_unit), *group_columns)

    def build_summary(self) -> dict[str, Any]:
        """Return the content of the review's `summary.json`."""
        return {
            "from": str(self.first_date),
            "to": str(self.last_date),
            "period": self.period_unit,
            "mornings": self.planned_day_count,
            **self.compute_totals().row(0, named=True),
            "estimates": list(ESTIMATED_METRICS),
            "overrides": self._summarize_overrides(),
            "forecasts": _to_json_rows(self.accuracy),
            "shoppers": self.customer_response,
            "mishaps": _to_json_rows(self.discrepancies),
            "short_vans": _to_json_rows(find_short_deliveries(self.ledger)),
            "entries": _to_json_rows(self.entry_counts),
            **{
                f"by_{column}": _to_json_rows(self.compute_totals(column))
                for column in ("week", *self.key_columns)
            },
        }

    def _summarize_overrides(self) -> dict[str, Any]:
        aggregations = {
            "changes": pl.len(),
            "gained": (pl.col("gain") > 0).sum(),
            "lost": (pl.col("gain") < 0).sum(),
            "not_final": (~pl.col("final")).sum(),
            **{name: pl.sum(name).round(2) for name in ("gain", "sales_gained", "waste_added")},
        }
        totals = self.overrides.select(**aggregations).row(0, named=True)
        by_author = self.overrides.group_by("author").agg(**aggregations).sort("author")
        return totals | {"by_author": _to_json_rows(by_author)}


def _build_discrepancy_table(discrepancy_rates: Floats | None) -> pl.DataFrame:
    """Return each estimated rate beside its prior, or no rows if `discrepancy_rates` is None."""
    if discrepancy_rates is None:
        return _build_discrepancy_table(PRIOR_DISCREPANCY_RATES).clear()
    return pl.DataFrame(
        {
            "mishap": DISCREPANCY_NAMES,
            "rate": np.round(discrepancy_rates, 4),
            "prior": PRIOR_DISCREPANCY_RATES,
        }
    )


def _to_json_rows(table: pl.DataFrame) -> list[dict[str, Any]]:
    return table.with_columns(pl.col(pl.Date).cast(pl.String)).to_dicts()
