"""The tables of a backtest: accuracy by group, and bootstrap comparisons of pairs of models."""

import calendar
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.analysis.backtest.evaluation import BacktestCells, BacktestResult
from shelfcast.arrays import Floats, Ints
from shelfcast.distributions.accuracy_metrics import (
    compute_metric_terms,
    compute_metrics_from_sums,
    sum_metric_terms_by_group,
)
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.periods import get_weekday

COMPARED_METRICS = ("wql", "mae", "rmse")
# The number of bootstrap resamples in a comparison. More reduce its Monte Carlo error.
BOOTSTRAP_RESAMPLE_COUNT = 1000
# If there are more series than this, they are resampled in this many groups.
MAX_BOOTSTRAP_SERIES_GROUPS = 300
# With fewer blocks of periods than this, the bootstrap is unreliable and no interval is given.
MIN_BOOTSTRAP_PERIOD_BLOCKS = 7
COMPARISON_SCHEMA = pl.Schema(
    {
        "model": pl.String,
        "against": pl.String,
        "score": pl.String,
        "difference": pl.Float64,
        "low": pl.Float64,
        "high": pl.Float64,
        "gain": pl.Float64,
    }
)


class _CellGrouping(NamedTuple):
    name: str
    labels: pl.Series  # [group]
    group_indices: Ints  # [cell]


def build_score_table(results: Sequence[BacktestResult], panel_index: PanelIndex) -> pl.DataFrame:
    """Return the accuracy metrics of `results`, with a row for each model and group of cells.

    The column `by` names the grouping. The rows with `by` equal to `training` are in-sample.
    """
    tables = []
    for grouping in _iter_groupings(results[0].cells.select_scored(), panel_index):
        for result in results:
            tables.append(_score_groups(result.model_name, result.score_terms, grouping))
        if grouping.name == "overall":
            tables += [_score_training_outcomes(result) for result in results]
    return pl.concat(tables).filter(pl.col("rows") > 0)


def get_cutoff_dates(panel_index: PanelIndex, origins: Ints) -> pl.Series:
    """Return the date of the last observed period before each of `origins`."""
    return pl.Series("cutoff", panel_index.periods.to_dates(origins - 1))


def _build_single_group(name: str, cell_count: int) -> _CellGrouping:
    return _CellGrouping(name, pl.Series([None], dtype=pl.String), np.zeros(cell_count, int))


def _iter_groupings(cells: BacktestCells, panel_index: PanelIndex) -> Iterator[_CellGrouping]:
    yield _build_single_group("overall", len(cells.series))
    origins, origin_indices = np.unique(cells.origin, return_inverse=True)
    cutoff_labels = get_cutoff_dates(panel_index, origins).cast(pl.String)
    yield _CellGrouping("cutoff", cutoff_labels, origin_indices)
    steps_ahead = cells.period - cells.origin
    horizon_labels = pl.Series(np.arange(steps_ahead.max() + 1) + 1).cast(pl.String)
    yield _CellGrouping("horizon", horizon_labels, steps_ahead)
    if panel_index.periods.unit == "day":
        weekdays = get_weekday(panel_index.periods.to_dates(cells.period))
        yield _CellGrouping("weekday", pl.Series(calendar.day_abbr[:]), weekdays)
    for key in dict.fromkeys((*panel_index.key_columns, "market")):
        values = panel_index.series[key]
        if values.is_not_null().any():
            labels = values.unique().sort()
            group_by_series = labels.search_sorted(values).to_numpy().astype(int)
            yield _CellGrouping(key, labels, group_by_series[cells.series])


def _score_groups(
    model_name: str, score_terms: Mapping[str, Floats], grouping: _CellGrouping
) -> pl.DataFrame:
    sums = sum_metric_terms_by_group(score_terms, grouping.group_indices, len(grouping.labels))
    columns = {
        "model": model_name,
        "by": grouping.name,
        "group": grouping.labels,
        "rows": sums["rows"].astype(int),
    }
    metrics = {name: values.round(6) for name, values in compute_metrics_from_sums(sums).items()}
    return pl.DataFrame(columns | metrics).fill_nan(None)


def _score_training_outcomes(result: BacktestResult) -> pl.DataFrame:
    outcomes = result.training_outcomes
    grouping = _build_single_group("training", len(outcomes.units))
    return _score_groups(result.model_name, compute_metric_terms(outcomes), grouping)


def compare_models(
    results: Sequence[BacktestResult], panel_index: PanelIndex, seed: int
) -> pl.DataFrame:
    """Return the difference in each metric for each pair of `results`, with a 95% interval.

    A negative `difference` means that `model` is better than `against`. `gain` is the reduction as
    a fraction of the metric of `against`.

    Errors are correlated within a series and within a week, so the interval comes from the
    pigeonhole bootstrap (Owen, 2007): series and blocks of periods are resampled independently,
    and a cell's weight is the product of their counts. All models share the resamples of `seed`.
    """
    cells = results[0].cells.select_scored()
    series_ranks = np.unique(cells.series, return_inverse=True)[1]
    period_ranks = np.unique(cells.period, return_inverse=True)[1]
    block_length = np.clip(
        (period_ranks.max() + 1) // MIN_BOOTSTRAP_PERIOD_BLOCKS, 1, panel_index.periods.cycle_length
    )
    series_groups = series_ranks % MAX_BOOTSTRAP_SERIES_GROUPS
    period_blocks = period_ranks // block_length
    group_count, block_count = int(series_groups.max()) + 1, int(period_blocks.max()) + 1
    rng = np.random.default_rng(seed)
    group_weights = _sample_bootstrap_weights(group_count, rng)
    block_weights = _sample_bootstrap_weights(block_count, rng)

    def bootstrap_metrics(result: BacktestResult) -> dict[str, Floats]:
        term_sums = sum_metric_terms_by_group(
            result.score_terms,
            series_groups * block_count + period_blocks,
            group_count * block_count,
        )
        resampled_sums = {
            name: (group_weights @ sums.reshape(group_count, block_count) * block_weights).sum(1)
            for name, sums in term_sums.items()
        }
        return compute_metrics_from_sums(resampled_sums)

    metrics = {result.model_name: bootstrap_metrics(result) for result in results}
    rows = []
    for model_name, reference_name in combinations(metrics, 2):
        for metric in COMPARED_METRICS:
            differences = metrics[model_name][metric] - metrics[reference_name][metric]
            if not np.isfinite(differences[0]):
                continue
            low = high = np.nan
            if block_count >= MIN_BOOTSTRAP_PERIOD_BLOCKS:
                low, high = np.nanquantile(differences, [0.025, 0.975])
            reference_score = metrics[reference_name][metric][0]
            gain = -differences[0] / reference_score if reference_score else np.nan
            statistics = np.round([differences[0], low, high, gain], 6).tolist()
            rows.append((model_name, reference_name, metric, *statistics))
    return pl.DataFrame(rows, COMPARISON_SCHEMA, orient="row").fill_nan(None)


def _sample_bootstrap_weights(size: int, rng: np.random.Generator) -> Floats:
    """Return the [1 + resample, `size`] counts of each element. Row 0 is the original sample."""
    counts = rng.multinomial(size, np.full(size, 1 / size), BOOTSTRAP_RESAMPLE_COUNT)
    return np.vstack([np.ones(size), counts])
