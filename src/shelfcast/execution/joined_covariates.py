"""Add the tables of the option `join` to the covariates of a partitioned chain."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.execution.covariate_values import (
    PartitionedGrid,
    encode_category_flags,
    impute_covariate,
)
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.partition_layout import PartitionLayout
from shelfcast.panel.covariates.columns import find_covariate_columns, get_covariate_label
from shelfcast.panel.covariates.imputation import coalesce_values
from shelfcast.panel.covariates.joined_tables import (
    JoinedGrid,
    build_joined_grid,
    build_range_rows,
    build_regular_prices,
    build_static_covariates,
    compute_coverage,
    count_observations,
    has_multi_period_rows,
    is_chain_wide,
    merge_category_flags,
)

# A column that covers more than this fraction of past periods is a measurement, whose gaps are
# imputed. Any other is a list of events, whose gaps mean that there was no event.
MAX_EVENT_COVERAGE = 0.6
# The same limit for a table with rows of several periods, since long events cover more.
MAX_MULTI_PERIOD_EVENT_COVERAGE = 0.95


@dataclass(frozen=True)
class JoinedCovariateBuilder:
    """Adds joined tables to `known_covariates` and `static_covariates`, which it mutates.

    `test_start_index` has the same meaning as in `CovariateBuilder`.
    """

    layout: PartitionLayout
    known_covariates: dict[str, PartitionedGrid]
    static_covariates: dict[str, pl.Series]
    test_start_index: int | None = None

    def add_table(self, table_index: int, declared_names: set[str]) -> list[str]:
        """Add the joined table at `table_index`, and return its columns that cannot be used.

        A dated column is used if the table reaches the planning date, or if `declared_names` has
        its normalized name. A table of dates without other columns gives one flag.
        """
        table, timeline = self.layout.inputs.joins[table_index], self.layout.timeline
        columns_by_name = find_covariate_columns(table)
        if "first_day" not in table.columns:
            self.static_covariates.update(
                build_static_covariates(table, columns_by_name.values(), self.layout.series)
            )
            return []
        planning_date = timeline.periods.to_date(timeline.today_index)
        reaches_planning_date = (table["last_day"] >= planning_date).fill_null(True).any()
        usable_columns = [
            column
            for name, column in columns_by_name.items()
            if reaches_planning_date or name in declared_names
        ]
        if usable_columns or reaches_planning_date:
            self._add_dated_columns(table_index, usable_columns)
        return [column for column in columns_by_name.values() if column not in usable_columns]

    def _add_dated_columns(self, table_index: int, columns: list[str]) -> None:
        table, panel_sources = self.layout.inputs.joins[table_index], self.layout.panel_sources
        chain_wide = is_chain_wide(table)
        range_rows = panel_sources.map(build_range_rows, table_index, chain_wide)
        if any(range_rows.map_and_collect(has_multi_period_rows)):
            max_event_coverage = MAX_MULTI_PERIOD_EVENT_COVERAGE
        else:
            max_event_coverage = MAX_EVENT_COVERAGE

        def build_grids(expression: pl.Expr) -> PartitionedCollection[JoinedGrid]:
            return panel_sources.map(build_joined_grid, range_rows, expression, chain_wide)

        for column in columns:
            label = get_covariate_label(column)
            if table[column].dtype.is_numeric():
                self._add_numeric_covariate(label, build_grids(pl.col(column)), max_event_coverage)
            else:
                for name, flag in encode_category_flags(label, range_rows, column).items():
                    self._add_category_flag(name, build_grids(flag))
        if not columns:
            self._add_numeric_covariate(
                f"event {table_index + 1}",
                build_grids(pl.repeat(1.0, pl.len())),
                max_event_coverage,
            )

    def _add_category_flag(
        self, name: str, joined_grids: PartitionedCollection[JoinedGrid]
    ) -> None:
        """Set the flag `name` wherever this table or an earlier one sets it."""
        previous_grids = self.known_covariates.get(name, np.float32(0))
        grids = joined_grids.map(lambda grid: grid.values)
        self._store_imputed_covariate(name, grids.map(merge_category_flags, previous_grids))

    def _add_numeric_covariate(
        self, name: str, joined_grids: PartitionedCollection[JoinedGrid], max_event_coverage: float
    ) -> None:
        """Add the covariate `name`. Where this table has a value, it overrides an earlier one."""
        grids = joined_grids.map(lambda grid: grid.values)
        if name in self.known_covariates:
            grids = grids.map(coalesce_values, self.known_covariates[name])
        elif name == "price":
            if self._compute_coverage(grids) <= max_event_coverage:
                grids = self._fill_regular_prices(grids)
        else:
            is_flag = all(joined_grids.map_and_collect(lambda grid: grid.is_flag))
            if is_flag or self._compute_coverage(grids) <= max_event_coverage:
                grids = grids.map(np.nan_to_num)
        self._store_imputed_covariate(name, grids)

    def _store_imputed_covariate(self, name: str, grids: PartitionedGrid) -> None:
        self.known_covariates[name] = impute_covariate(
            name, grids, self.layout, self.test_start_index
        )

    def _compute_coverage(self, grids: PartitionedGrid) -> float:
        period_count = self.test_start_index or self.layout.timeline.recorded_period_count
        partition_counts = grids.map_and_collect(count_observations, period_count)
        return compute_coverage(partition_counts, period_count)

    def _fill_regular_prices(self, promotion_prices: PartitionedGrid) -> PartitionedGrid:
        """Return `promotion_prices` with the regular price in the periods between promotions."""
        layout = self.layout
        regular_prices = build_regular_prices(
            layout.series, layout.inputs.products, self.static_covariates.get("price")
        )
        if np.isnan(regular_prices).all():
            return promotion_prices
        partition_prices = promotion_prices.scatter(
            layout.partition_index.split_array(regular_prices)
        )
        return promotion_prices.map(coalesce_values, partition_prices)
