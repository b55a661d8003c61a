"""Matching of an external forecast's series ids to the series of a panel."""

import polars as pl

from shelfcast.errors import InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.panel.panel import PanelIndex
from shelfcast.tables.keys import SERIES_KEYS, normalize_id

type SeriesId = tuple[str, ...]

# The separators that may join the store and the item in a single id.
SERIES_ID_SEPARATORS = ("_", "/", "-", "|", "__", ":", " ")


def match_forecast_series(
    forecast_series: pl.DataFrame, forecast_row_count: int, label: str, panel_index: PanelIndex
) -> pl.DataFrame:
    """Return the panel's series keys with `row`: the index in `forecast_series`, or null.

    A tool with one id per series may have joined the store and the item in it, so several id
    formats are tried, and the first that matches the largest number of series is used.
    `forecast_series` has no columns if the forecast is one unnamed series, so the count of its
    rows is passed separately. `label` names the forecast in the error if no series matches.
    """
    panel_series = panel_index.series.select(SERIES_KEYS)
    forecast_keys = [key for key in SERIES_KEYS if key in forecast_series.columns]
    varying_keys = [key for key in SERIES_KEYS if panel_series[key].n_unique() > 1]
    shared_keys = [key for key in forecast_keys if key in panel_index.key_columns]
    if not varying_keys and forecast_row_count == 1 and not shared_keys:
        return panel_series.with_columns(row=0)

    # Each candidate is the forecast's id columns, and the expressions for the panel's equivalent.
    candidates: list[tuple[list[str], list[pl.Expr]]] = []
    if set(varying_keys) <= set(forecast_keys):
        candidates.append((shared_keys, [pl.col(key) for key in shared_keys]))
    if len(forecast_keys) == 1:
        if len(varying_keys) == 1:
            candidates.append((forecast_keys, [pl.col(varying_keys[0])]))
        candidates += [
            (forecast_keys, [pl.concat_str(key_order, separator=separator)])
            for key_order in (SERIES_KEYS, SERIES_KEYS[::-1])
            for separator in SERIES_ID_SEPARATORS
        ]

    best_rows: list[int | None] = []
    for forecast_columns, panel_expressions in candidates:
        rows = _look_up_ids(
            forecast_series.select(forecast_columns).rows(),
            panel_series.select(panel_expressions).rows(),
        )
        if _count_matches(rows) > _count_matches(best_rows):
            best_rows = rows
        if best_rows and None not in best_rows:
            break
    if not best_rows:
        example = " and ".join(f"{key} {panel_series[key][0]}" for key in panel_index.key_columns)
        columns = format_truncated_list([*panel_index.key_columns, "date"])
        raise InputError(
            "incompatible_forecast",
            f"{label} names no series of the sales, such as {example or 'their only series'}.",
            hint=f"Give it the columns {columns}, with the ids spelled as in the sales.",
        )
    return panel_series.with_columns(row=pl.Series(best_rows, dtype=pl.Int64))


def _count_matches(rows: list[int | None]) -> int:
    return sum(row is not None for row in rows)


def _look_up_ids(forecast_ids: list[SeriesId], panel_ids: list[SeriesId]) -> list[int | None]:
    """Return the index in `forecast_ids` of each of `panel_ids`, or None if absent or ambiguous.

    An id without an exact match is compared after normalization, since a spreadsheet may have
    changed it.
    """
    exact_index = _index_unique_ids(forecast_ids)
    panel_id_set = set(panel_ids)
    normalized_index = _index_unique_ids(
        [
            () if series_id in panel_id_set else _normalize_series_id(series_id)
            for series_id in forecast_ids
        ]
    )
    return [
        exact_index.get(series_id, normalized_index.get(_normalize_series_id(series_id)))
        for series_id in panel_ids
    ]


def _index_unique_ids(series_ids: list[SeriesId]) -> dict[SeriesId, int | None]:
    """Map each of `series_ids` to its index, or to None if it occurs more than once."""
    index_by_id: dict[SeriesId, int | None] = {}
    for index, series_id in enumerate(series_ids):
        index_by_id[series_id] = None if series_id in index_by_id else index
    return index_by_id


def _normalize_series_id(series_id: SeriesId) -> SeriesId:
    return tuple(map(normalize_id, series_id))
