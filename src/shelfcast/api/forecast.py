"""A forecast to inspect, sum, plot and order from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Generic, Self, Unpack

import numpy as np
import polars as pl
lazy from plotly.graph_objects import Figure

from shelfcast.api.selection import build_id_mask
from shelfcast.arrays import Floats, Ints
from shelfcast.config import Settings
from shelfcast.config.argument_types import FileSources, Frame, Names
from shelfcast.config.keywords import FormatOptions
from shelfcast.config.loader import parse_options
from shelfcast.config.signatures import expand_option_signature
from shelfcast.distributions.forecast_tables import append_forecast_columns
from shelfcast.distributions.joint_sampling import CopulaFactor, sample_joint_paths
from shelfcast.errors import InputError
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.ingest.external_forecast import FORECAST_SCHEMA, parse_forecast_table
from shelfcast.ingest.input_table import InputTable
from shelfcast.models.external_forecast import PrecomputedForecast
from shelfcast.pipeline.context import FrameConverter, make_frame_converter
from shelfcast.pipeline.forecast_history import ForecastHistory
from shelfcast.reports.notebook import render_result_html
lazy from shelfcast.reports.forecast_figure import INTERVAL_QUANTILE_LEVELS, build_forecast_figure

# The quantiles of a total come from this many sample paths, or fewer for very many totals.
MAX_TOTAL_PATH_COUNT = 1000
MIN_TOTAL_PATH_COUNT = 100
# These bound the memory of a table of paths, and of the path sums behind the totals.
MAX_PATH_ROWS = 100_000_000
MAX_PATH_SUMS = 25_000_000

type QuantileLevels = Sequence[float] | float | str


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(PrecomputedForecast, Generic[Frame]):
    """The distribution of demand for each store, item and date.

    It comes from `Forecaster.predict` or `Forecast.from_table`. Its tables are pandas frames if
    the sales or that table were one, and otherwise Polars frames.
    """

    default_levels: tuple[float, ...] = Settings().quantiles
    convert_frame: FrameConverter = field(default_factory=lambda: make_frame_converter(None))
    history: ForecastHistory | None = None
    history_indices: Ints | None = None  # [row]: the index of its series in `history`

    @staticmethod
    @expand_option_signature
    def from_table(
        table: Frame | FileSources, *, model: str | None = None, **options: Unpack[FormatOptions]
    ) -> Forecast[Frame]:
        """Return another tool's forecast, from a `table` with a row for each store, item and date.

        Quantiles may be named `q10`, `p10`, `0.1` or `model-lo-80`. Samples are `sample_1`,
        `sample_2` and so on, or rows with a column `sample`. A lone mean m gets a gamma
        distribution of variance m + (0.15 m)². `model` chooses among several in one table.
        """
        settings = Settings(**parse_options({"forecast": table, **options}))
        rows = parse_forecast_table(InputTable(settings.forecast, FORECAST_SCHEMA, settings), model)
        forecast = PrecomputedForecast.from_rows(rows)
        values = {
            base_field.name: getattr(forecast, base_field.name) for base_field in fields(forecast)
        }
        return Forecast(
            **values,
            default_levels=tuple(rows.quantile_columns) or settings.quantiles,
            convert_frame=make_frame_converter(table),
        )

    def table(self, quantiles: QuantileLevels | None = None) -> Frame:
        """Return a row for each store, item and date, with its `mean` and `quantiles`, in units."""
        return self.convert_frame(self._build_quantile_table(self._parse_levels(quantiles)))

    def paths(self, count: int = 100, seed: int = 0) -> Frame:
        """Return `count` equally likely sample paths: the keys, `date`, `path` and `units`.

        Days, stores and items are correlated within a path, so sum a path before taking
        quantiles. `seed` selects the paths. A forecast made of samples gives its first `count`.
        """
        if not all(isinstance(value, Integral) and value >= 0 for value in (count, seed)):
            raise InputError(
                "invalid_argument",
                f"The count and seed are {count} and {seed}, but must be whole numbers.",
            )
        if self.samples is not None:
            count = min(count, self.samples.shape[-1])
        if not 0 < count * self.is_present.size <= MAX_PATH_ROWS:
            raise InputError(
                "limit_exceeded",
                f"{count:,} paths of this forecast must make 1 to {MAX_PATH_ROWS:,} rows.",
                hint="Ask for another count, or select some stores or items.",
            )
        path_chunks = [
            paths[self.is_present[rows], :count] for rows, paths in self._sample_paths(count, seed)
        ]
        cells = self._build_key_table()
        table = cells[np.arange(len(cells)).repeat(count)].with_columns(
            path=np.tile(np.arange(count), len(cells)),
            units=np.concatenate(path_chunks).ravel().astype(float).round(4),
        )
        return self.convert_frame(table)

    def total(self, by: str | Sequence[str] = (), quantiles: QuantileLevels | None = None) -> Frame:
        """Return the sum for each value of the columns `by`, with `quantiles` from sample paths.

        `total("date")` sums over stores and items, and `total(["store", "item"])` over dates.
        """
        group_columns = [by] if isinstance(by, str) else list(dict.fromkeys(by))
        levels = self._parse_levels(quantiles)
        return self.convert_frame(self._build_total_table(group_columns, levels))

    def select(self, *, store: Names | None = None, item: Names | None = None) -> Self:
        """Return the forecast of the given `store` and `item`, each one id or several."""
        is_selected = self.is_present.any(1)
        for key, ids in {"store": store, "item": item}.items():
            if ids is not None:
                is_selected = is_selected & build_id_mask(self.series, key, ids, "The forecast")
        if not is_selected.any():
            raise InputError(
                "unknown_id",
                "The forecast has no such item in such a store.",
                hint="Select others.",
            )
        return self._select_rows(np.flatnonzero(is_selected))

    def plot(self, *, store: Names | None = None, item: Names | None = None) -> Figure:
        """Return a Plotly figure of the mean, its 50% and 80% intervals and the latest sales.

        The series of `store` and `item` are summed.
        """
        selection = self.select(store=store, item=item)
        sales = None
        if selection.history and selection.history_indices is not None:
            sales = selection.history.sum_recent_sales(selection.history_indices)
        if len(selection.is_present) == 1:
            table = selection._build_quantile_table(INTERVAL_QUANTILE_LEVELS)
        else:
            table = selection._build_total_table(["date"], INTERVAL_QUANTILE_LEVELS)
        title = ", ".join(map(_describe_key_column, selection.series))
        return build_forecast_figure(table, sales, title)

    def __repr__(self) -> str:
        series = format_count(self.is_present.any(1).sum(), "series", "series")
        return f"Forecast of {series}, from {self.dates[0]} to {self.dates[-1]}"

    def _repr_html_(self) -> str:
        first_series = self._select_rows(np.flatnonzero(self.is_present.any(1))[:1])
        table = first_series._build_quantile_table(self.default_levels)
        return render_result_html(repr(self), {"The first series": table})

    def _select_rows(self, rows: Ints) -> Self:
        return replace(
            self,
            series=self.series[rows] if self.series.width else self.series,
            demand=self.demand.select_rows(rows),
            is_present=self.is_present[rows],
            samples=None if self.samples is None else self.samples[rows],
            history_indices=None if self.history_indices is None else self.history_indices[rows],
        )

    def _parse_levels(self, quantiles: QuantileLevels | None) -> tuple[float, ...]:
        if quantiles is None:
            return self.default_levels
        levels = quantiles if isinstance(quantiles, str) else np.ravel(quantiles).tolist()
        return parse_options({"quantiles": levels})["quantiles"]

    def _build_key_table(self) -> pl.DataFrame:
        rows, periods = self.is_present.nonzero()
        key_columns = [column.gather(rows) for column in self.series]
        return pl.DataFrame([*key_columns, pl.Series("date", self.dates[periods])])

    def _build_quantile_table(self, levels: Sequence[float]) -> pl.DataFrame:
        quantile_chunks = [
            self.demand.select_rows(rows).compute_quantiles(levels)[self.is_present[rows]]
            for rows in self.demand.get_row_chunks() or [slice(None)]
        ]
        mean = self.demand.mean[self.is_present]
        quantiles = np.concatenate(quantile_chunks)
        return append_forecast_columns(self._build_key_table(), mean, quantiles, levels)

    def _sample_paths(self, count: int, seed: int) -> Iterator[tuple[slice, Floats]]:
        """Yield chunks of rows, each with its [row, period, path] array."""
        if self.samples is not None:
            return iter([(slice(None), self.samples)])
        factors = []
        if self.history and len(self.is_present) > 1:
            factors = [
                CopulaFactor(factor.group_indices[self.history_indices], factor.variance_fraction)
                for factor in self.history.copula_factors
            ]
        return sample_joint_paths(self.demand, factors, count, seed)

    def _build_total_table(self, group_columns: list[str], levels: Sequence[float]) -> pl.DataFrame:
        cells, is_present = self._build_key_table(), self.is_present
        if unknown_columns := [name for name in group_columns if name not in cells.columns]:
            raise InputError(
                "missing_column",
                f"The forecast has no {unknown_columns[0]}.",
                hint=f"Sum by {format_truncated_list(cells.columns)}.",
            )
        groups = pl.DataFrame()
        group_indices = np.zeros(is_present.shape, int)
        if group_columns:
            groups = cells.select(group_columns).unique().sort(group_columns)
            ranks = cells.select(pl.struct(group_columns).rank("dense") - 1)
            group_indices[is_present] = ranks.to_series()
        group_count = max(len(groups), 1)
        if self.samples is None:
            affordable_count = max(MAX_PATH_SUMS // group_count, MIN_TOTAL_PATH_COUNT)
            path_count = min(MAX_TOTAL_PATH_COUNT, affordable_count)
        else:
            path_count = self.samples.shape[-1]
        path_sums = np.zeros((group_count, path_count))
        for rows, paths in self._sample_paths(path_count, seed=0):
            np.add.at(path_sums, group_indices[rows][is_present[rows]], paths[is_present[rows]])
        mean = np.bincount(group_indices[is_present], self.demand.mean[is_present], group_count)
        quantiles = np.quantile(path_sums, levels, 1, method="nearest").T
        return append_forecast_columns(groups, mean.astype(float), quantiles, levels)


def _describe_key_column(column: pl.Series) -> str:
    """Return `store north` for a single id, or a count such as `3 stores`."""
    if column.n_unique() == 1:
        return f"{column.name} {column[0]}"
    return format_count(column.n_unique(), column.name)
