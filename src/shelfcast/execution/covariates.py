"""Classify the user's extra columns as static or known future covariates, and build them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from shelfcast.config.panel import PanelSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.covariate_values import (
    PartitionedGrid,
    broadcast_shared_values,
    encode_category_flags,
    impute_covariate,
)
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.joined_covariates import JoinedCovariateBuilder
from shelfcast.execution.partition_layout import PartitionLayout
from shelfcast.formatting import format_truncated_list
from shelfcast.panel.alignment import filter_rows_before_period
from shelfcast.panel.covariates.columns import (
    build_location_covariates,
    find_covariate_columns,
    get_covariate_label,
)
from shelfcast.panel.covariates.sales_columns import (
    build_value_grid,
    detect_variation,
    fill_null_values,
    find_constant_values,
    has_only_binary_values,
    select_known_value_rows,
    select_past_value_rows,
)
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import PRICE_ALIASES, normalize_header

# For each partition, a table with the columns `series`, `period` and `value`.
type PartitionedValueRows = PartitionedCollection[pl.DataFrame]

# In a numeric column with more than this fraction of nulls, a null means 0 and is not a gap.
MAX_MEASUREMENT_NULL_FRACTION = 0.4
# A log message lists at most this many covariates.
MAX_LISTED_COVARIATES = 10


class Covariates(NamedTuple):
    """The covariates of a chain, by name."""

    known: dict[str, PartitionedGrid]
    static: dict[str, pl.Series]  # [series of the chain]


@dataclass(frozen=True)
class CovariateBuilder:
    """Builds the covariates of `layout` from its sales, future, locations and joined tables.

    `test_start_index` is the first period that a replay or a backtest tests. If it is set, only
    earlier rows decide how a column is classified and encoded.
    """

    layout: PartitionLayout
    test_start_index: int | None = None

    @property
    def inputs(self) -> Inputs:
        """The input tables of `layout`."""
        return self.layout.inputs

    def build_covariates(self, settings: PanelSettings, log: RunLog) -> Covariates:
        """Return the covariates, and report to `log` how each column is used.

        Raise `InputError` if `settings.known` names a column that no table has.
        """
        declared_names = self._resolve_declared_names(settings)
        known_covariates: dict[str, PartitionedGrid] = {}
        static_covariates = build_location_covariates(self.inputs.locations, self.layout.series)
        unused_columns = [
            column
            for name, column in self._future_columns.items()
            if name not in self._sales_columns
        ]
        unused_columns += self._add_sales_columns(
            Covariates(known_covariates, static_covariates), declared_names
        )
        joined_builder = JoinedCovariateBuilder(
            self.layout, known_covariates, static_covariates, self.test_start_index
        )
        for table_index in range(len(self.inputs.joins)):
            unused_columns += joined_builder.add_table(table_index, declared_names)
        informative_static_covariates = {
            name: values for name, values in static_covariates.items() if values.n_unique() > 1
        }
        covariates = Covariates(known_covariates, informative_static_covariates)
        self._log_covariates(covariates, unused_columns, log)
        return covariates

    @cached_property
    def _sales_columns(self) -> dict[str, str]:
        return find_covariate_columns(self.inputs.sales.empty_frame)

    @cached_property
    def _future_columns(self) -> dict[str, str]:
        return find_covariate_columns(self.inputs.future)

    @cached_property
    def _joined_names(self) -> set[str]:
        return {name for table in self.inputs.joins for name in find_covariate_columns(table)}

    @cached_property
    def _names_with_history(self) -> set[str]:
        """The normalized names of the columns that can hold past values."""
        return {*self._sales_columns, *self._joined_names}

    def _resolve_declared_names(self, settings: PanelSettings) -> set[str]:
        """Return the normalized names of the columns in `settings.known`."""
        price_aliases = _get_price_aliases(settings) - self._names_with_history
        name_by_header = {}
        for header in settings.known:
            name = normalize_header(header)
            name_by_header[header] = "price" if name in price_aliases else name
        missing_headers = [
            header
            for header, name in name_by_header.items()
            if name not in self._names_with_history
        ]
        if missing_headers:
            labels = [get_covariate_label(column) for column in self._sales_columns.values()]
            raise InputError(
                "missing_column",
                t"{OptionName('known')} names {format_truncated_list(missing_headers)}, "
                t"which this table lacks.",
                source=self.inputs.sales.label,
                option="known",
                hint=f"Its other columns are: {format_truncated_list(labels) or 'none'}.",
            )
        return set(name_by_header.values())

    def _add_sales_columns(self, covariates: Covariates, declared_names: set[str]) -> list[str]:
        """Add the sales' extra columns to `covariates`, and return those that cannot be used."""
        unused_columns = []
        for name, column in self._sales_columns.items():
            label, future_column = get_covariate_label(column), self._future_columns.get(name)
            if name in declared_names or future_column is not None:
                self._add_known_column(covariates, column, future_column)
                continue
            past_rows = self.layout.panel_sources.map(select_past_value_rows, column)
            static_values = self._find_static_values(past_rows)
            if static_values is not None:
                covariates.static[label] = static_values
            elif name not in self._joined_names:
                unused_columns.append(column)
        return unused_columns

    def _add_known_column(
        self, covariates: Covariates, column: str, future_column: str | None
    ) -> None:
        """Add a column that is known in advance: as a static covariate if it never changes."""
        label, dtype = get_covariate_label(column), self._resolve_dtype(column, future_column)
        rows = self.layout.panel_sources.map(select_known_value_rows, column, future_column, dtype)
        if column != "price":
            rows = self._fill_implicit_values(rows, dtype)
        # In a test, a column that is constant so far may still change in the tested periods.
        static_values = self._find_static_values(rows) if self.test_start_index is None else None
        if static_values is None:
            covariates.known.update(self._build_grids(label, rows, dtype))
        else:
            covariates.static[label] = static_values

    def _resolve_dtype(self, column: str, future_column: str | None) -> pl.DataType:
        """Return the type that holds both the sales' `column` and `future_column`."""
        dtype, future = self.inputs.sales.empty_frame[column].dtype, self.inputs.future
        if future_column is None or future is None or future[future_column].dtype == dtype:
            return dtype
        value_counts = self.layout.panel_sources.map_and_collect(
            lambda sources: sources.sales_rows[column].count()
        )
        # An empty column is read as numeric, so its type is no conflict.
        if dtype.is_numeric() and any(value_counts):
            raise InputError(
                "invalid_value",
                "The column holds text, but numbers in the sales.",
                source=self.inputs.source_labels["future"],
                column=get_covariate_label(future_column),
                hint="Use the same type of value in both tables.",
            )
        return pl.String()

    def _fill_implicit_values(
        self, rows: PartitionedValueRows, dtype: pl.DataType
    ) -> PartitionedValueRows:
        """Replace the nulls that mean "none", and keep those that are gaps in a measurement.

        Users often mark the days of a promotion, and leave the other cells empty.
        """
        if not any(rows.map_and_collect(lambda table: table["value"].has_nulls())):
            return rows
        if dtype == pl.String:
            return rows.map(fill_null_values, "")
        training_rows = self._select_training_rows(rows)
        null_count = sum(training_rows.map_and_collect(lambda table: table["value"].null_count()))
        row_count = sum(training_rows.map_and_collect(len))
        is_sparse = null_count > MAX_MEASUREMENT_NULL_FRACTION * row_count
        if is_sparse or all(training_rows.map_and_collect(has_only_binary_values)):
            return rows.map(fill_null_values, 0)
        return rows

    def _select_training_rows(self, rows: PartitionedValueRows) -> PartitionedValueRows:
        if self.test_start_index is None:
            return rows
        return rows.map(filter_rows_before_period, self.test_start_index)

    def _find_static_values(self, rows: PartitionedValueRows) -> pl.Series | None:
        """Return the value of each series of the chain, or None if any series has two."""
        training_rows = self._select_training_rows(rows)
        partition_values = []
        for values in self.layout.panel_sources.iter_results(find_constant_values, training_rows):
            if values is None:
                return None
            partition_values.append(values)
        return pl.concat(partition_values).gather(self.layout.partition_index.merge_order)

    def _build_grids(
        self, label: str, rows: PartitionedValueRows, dtype: pl.DataType
    ) -> dict[str, PartitionedGrid]:
        """Return one imputed grid for a numeric column, or one for each flag of a text column."""
        layout, test_start_index = self.layout, self.test_start_index
        if dtype.is_numeric():
            expressions = {label: pl.col("value")}
        else:
            expressions = encode_category_flags(label, self._select_training_rows(rows), "value")
        grids_by_name = {}
        for name, expression in expressions.items():
            grids = layout.panel_sources.map(build_value_grid, rows, expression)
            grids = broadcast_shared_values(grids, layout, test_start_index)
            grids_by_name[name] = impute_covariate(name, grids, layout, test_start_index)
        return grids_by_name

    def _log_covariates(
        self, covariates: Covariates, unused_columns: list[str], log: RunLog
    ) -> None:
        if covariates.known:
            names = format_truncated_list(covariates.known, MAX_LISTED_COVARIATES)
            log.info(f"Known in advance: {names}.")
        if unlearnable_names := self._find_unlearnable_names(covariates.known):
            log.warning(
                f"The sales show no change in {format_truncated_list(unlearnable_names)} to learn "
                "from, so the coming one does not move the forecast. If you expect an effect, "
                "scale the orders with --overrides."
            )
        if future_only_labels := self._find_future_only_labels():
            log.warning(
                f"The sales lack {format_truncated_list(future_only_labels)}, so its coming "
                "values do not move the forecast. Add its past values to the sales."
            )
        if covariates.static:
            names = format_truncated_list(covariates.static, MAX_LISTED_COVARIATES)
            log.info(f"Attributes: {names}.")
        if unused_columns:
            labels = [get_covariate_label(column) for column in unused_columns]
            names = format_truncated_list(labels, MAX_LISTED_COVARIATES)
            log.info(f"Not used, for want of past and future values (see --known): {names}.")

    def _find_unlearnable_names(self, known_covariates: dict[str, PartitionedGrid]) -> list[str]:
        """Return the covariates that first change in the future. The price has a prior effect."""
        recorded_count = self.layout.timeline.recorded_period_count
        names = []
        for name, grids in known_covariates.items():
            variations = grids.map_and_collect(detect_variation, recorded_count)
            varies_in_past = any(variation.varies_in_past for variation in variations)
            varies_anywhere = any(variation.varies_anywhere for variation in variations)
            if varies_anywhere and not varies_in_past and name != "price":
                names.append(name)
        return names

    def _find_future_only_labels(self) -> list[str]:
        """Return the labels of the future table's varying columns that have no past values."""
        future = self.inputs.future
        if future is None:
            return []
        return [
            get_covariate_label(column)
            for name, column in self._future_columns.items()
            if name not in self._names_with_history and future[column].n_unique() > 1
        ]


def _get_price_aliases(settings: PanelSettings) -> set[str]:
    """Return the normalized headers that the sales' price column may have had."""
    return set(map(normalize_header, ("price", *PRICE_ALIASES, settings.price or "price")))
