"""The parser of another tool's forecast, as point forecasts, quantiles, intervals or samples."""

import re
from typing import NamedTuple

import polars as pl

from shelfcast.errors import InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest.header_matching import MAX_LISTED_HEADERS
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.schemas import COLUMN_ALIASES, TableSchema
from shelfcast.ingest.table_validation import deduplicate_by_key
from shelfcast.tables.external_forecast import ExternalForecastTable
from shelfcast.tables.keys import SERIES_KEYS, USER_COLUMN_PREFIX, normalize_header

FORECAST_SCHEMA = TableSchema(
    "forecast",
    ("date",),
    (*SERIES_KEYS, "mean", "path"),
    {"mean": "", "path": "sample sample_id draw", "item": f"{COLUMN_ALIASES['item']} series"},
)
POINT_FORECAST_HEADERS = {
    "forecast",
    "prediction",
    "predictions",
    "yhat",
    "units",
    "value",
    "demand",
}
# A numeric column with one of these normalized headers is a row index, and not a forecast.
INDEX_HEADERS = ("id", "index", "")
MEDIAN_LEVEL = 0.5
LEVEL_NUMBER_PATTERN = r"\d+(?:\.\d+)?"
QUANTILE_HEADER_PATTERN = re.compile(
    rf"(?:(?P<model>.+?)[-_])??(?:q|p|quantile|ql)[-_ ]?(?P<number>{LEVEL_NUMBER_PATTERN})|"
    rf"(?P<fraction>0?[.,]\d+)|(?P<percent>{LEVEL_NUMBER_PATTERN}) ?%"
)
INTERVAL_HEADER_PATTERN = re.compile(
    rf"(?:(?P<model>.+)-)?(?P<bound>lo|hi)-(?P<coverage>{LEVEL_NUMBER_PATTERN})"
)
MEDIAN_HEADER_PATTERN = re.compile(r"(?:(?P<model>.+)[-_])?median")
SAMPLE_HEADER_PATTERN = re.compile(r"(?:sample|path|draw|s)[-_ ]?\d+|\d+")
# The bounds of Prophet's prediction interval, at its default coverage of 80%.
PROPHET_QUANTILE_LEVELS = {"yhat_lower": 0.1, "yhat_upper": 0.9}


class QuantileHeader(NamedTuple):
    """The `model` that a header names, in lower case or empty, and its quantile `level`."""

    model: str
    level: float


class _ValueHeaders(NamedTuple):
    """The headers of a forecast's `quantiles` (by ascending level), `samples` and `mean`."""

    quantiles: dict[float, str]
    samples: list[str]
    mean: str | None


def parse_forecast_table(table: InputTable, model: str | None = None) -> ExternalForecastTable:
    """Return the forecast in `table`. `model` selects the columns of one of several models."""
    if table.frame.is_empty():
        raise InputError(
            "insufficient_data",
            "the table has no rows.",
            source=table.label,
            hint="Give a forecast for each item and day.",
        )
    key_columns = _parse_series_keys(table)
    quantile_headers, sample_headers, mean_header = _find_value_headers(table, model)
    if table.has_column("path") and mean_header and not quantile_headers and not sample_headers:
        key_columns.append(table.parse_text("path", required=True))
    key_columns.append(table.parse_dates("date", required=True))
    value_headers = [*quantile_headers.values(), *sample_headers]
    if mean_header:
        value_headers.append(mean_header)
    value_columns = [
        table.parse_numbers(USER_COLUMN_PREFIX + header, required=True)
        for header in dict.fromkeys(value_headers)
    ]
    rows = pl.DataFrame([*key_columns, *value_columns])
    sample_columns = [USER_COLUMN_PREFIX + header for header in sample_headers]
    return ExternalForecastTable(
        label=table.label,
        rows=deduplicate_by_key(table, rows, [column.name for column in key_columns]),
        quantile_columns={
            level: USER_COLUMN_PREFIX + header for level, header in quantile_headers.items()
        },
        sample_columns=sample_columns if len(sample_columns) > 1 else [],
        mean_column=USER_COLUMN_PREFIX + mean_header if mean_header else None,
    )


def parse_quantile_header(header: str) -> QuantileHeader | None:
    """Return the model and the level of `header`, or None if it does not name a quantile.

    >>> parse_quantile_header("ETS-lo-80")
    QuantileHeader(model='ets', level=0.1)
    >>> [tuple(parse_quantile_header(header)) for header in ("q05", "0.1", "P90", "NHITS-median")]
    [('', 0.05), ('', 0.1), ('', 0.9), ('nhits', 0.5)]
    >>> parse_quantile_header("price") is None
    True
    """
    name = header.strip().lower()
    if name in PROPHET_QUANTILE_LEVELS:
        return QuantileHeader("yhat", PROPHET_QUANTILE_LEVELS[name])
    if match := MEDIAN_HEADER_PATTERN.fullmatch(name):
        level = MEDIAN_LEVEL
    elif match := INTERVAL_HEADER_PATTERN.fullmatch(name):
        half_coverage = float(match["coverage"]) / 200
        level = MEDIAN_LEVEL + (half_coverage if match["bound"] == "hi" else -half_coverage)
    elif match := QUANTILE_HEADER_PATTERN.fullmatch(name):
        number = (match["number"] or match["fraction"] or match["percent"]).replace(",", ".")
        is_fraction = not match["percent"] and number.startswith(("0.", "."))
        level = float(number) if is_fraction else float(number) / 100
    else:
        return None
    return QuantileHeader(match["model"] or "", round(level, 9)) if 0 < level < 1 else None


def _parse_series_keys(table: InputTable) -> list[pl.Series]:
    """Return the key columns of `table`. Without any, Chronos's column `id` is the item."""
    id_resolver = IdResolver()
    key_columns = [
        id_resolver.resolve_column(table, key, required=True)
        for key in SERIES_KEYS
        if table.has_column(key)
    ]
    id_headers = [header for header in table.unmatched_headers if normalize_header(header) == "id"]
    if key_columns or not id_headers:
        return key_columns
    return [table.parse_text(USER_COLUMN_PREFIX + id_headers[0], required=True).alias("item")]


def _find_value_headers(table: InputTable, model: str | None) -> _ValueHeaders:
    """Return the headers of `model`'s forecast, which has either no quantiles or at least two."""
    quantiles_by_model = _group_quantile_headers(table)
    model = _select_model(table, list(quantiles_by_model), model)
    quantile_headers = quantiles_by_model.get(model, {})
    sample_headers = []
    if not quantile_headers:
        sample_headers = [
            header
            for header in table.unmatched_headers
            if SAMPLE_HEADER_PATTERN.fullmatch(header.lower())
        ]
    used_headers = {*quantile_headers.values(), *sample_headers}
    unused_headers = [header for header in table.unmatched_headers if header not in used_headers]
    has_distribution = len(quantile_headers) > 1 or len(sample_headers) > 1
    mean_header = _find_point_forecast_header(table, unused_headers, model, has_distribution)

    # The point forecast serves as the median if it is the centre of a model's intervals, as in
    # Nixtla's libraries, or if there is only one quantile.
    is_model_column = model and mean_header != table.header_by_column.get("mean")
    if mean_header and (is_model_column or len(quantile_headers) == 1):
        quantile_headers = {MEDIAN_LEVEL: mean_header} | quantile_headers
    if len(quantile_headers) == 1:
        if MEDIAN_LEVEL not in quantile_headers:
            raise InputError(
                "missing_column",
                "the table has one quantile only.",
                source=table.label,
                hint="Add another quantile, or the mean.",
            )
        mean_header = mean_header or quantile_headers[MEDIAN_LEVEL]
        quantile_headers = {}
    if not (quantile_headers or len(sample_headers) > 1 or mean_header):
        raise InputError(
            "ambiguous_column",
            "it is ambiguous which of "
            f"{format_truncated_list(table.source_headers, MAX_LISTED_HEADERS)} is the forecast.",
            source=table.label,
            hint="Name its columns mean, q10, q90 and so on, or sample_1, sample_2 and so on. "
            "Of several models, keep one, or pass its name to from_table as model.",
        )
    return _ValueHeaders(dict(sorted(quantile_headers.items())), sample_headers, mean_header)


def _group_quantile_headers(table: InputTable) -> dict[str, dict[float, str]]:
    """Return the headers of the quantiles in `table`, by model and then by level."""
    quantiles_by_model: dict[str, dict[float, str]] = {}
    for header in table.unmatched_headers:
        if quantile := parse_quantile_header(header):
            quantiles_by_model.setdefault(quantile.model, {})[quantile.level] = header
    return quantiles_by_model


def _select_model(
    table: InputTable, quantile_models: list[str], requested_model: str | None
) -> str:
    """Return `requested_model` in lower case, else the only one of `quantile_models`, else ""."""
    if requested_model is None:
        if len(quantile_models) > 1:
            model_list = format_truncated_list(model or "one unnamed" for model in quantile_models)
            raise InputError(
                "ambiguous_column",
                f"the table holds several models: {model_list}.",
                source=table.label,
                hint="Keep the columns of one, or pass its name to from_table as model.",
            )
        return quantile_models[0] if quantile_models else ""
    model = requested_model.lower()
    if model not in {*quantile_models, *map(str.lower, table.unmatched_headers)}:
        header_list = format_truncated_list(table.unmatched_headers, MAX_LISTED_HEADERS)
        raise InputError(
            "missing_column",
            f"the table has no model {requested_model!r}.",
            source=table.label,
            hint=f"Its columns are {header_list}.",
        )
    return model


def _find_point_forecast_header(
    table: InputTable, unused_headers: list[str], model: str, has_distribution: bool
) -> str | None:
    """Return the header of the point forecast, or None if there is no unique one.

    If the table `has_distribution`, only `model`'s column or `mean` qualifies, because a column
    such as `predictions` may then be the median.
    """
    for header in unused_headers:
        if model and header.lower() in (model, f"{model}-mean"):
            return header
    if table.has_column("mean") or has_distribution:
        return table.header_by_column.get("mean")
    known_headers = [
        header for header in unused_headers if normalize_header(header) in POINT_FORECAST_HEADERS
    ]
    numeric_headers = [
        column.name.removeprefix(USER_COLUMN_PREFIX)
        for column in table.parse_user_columns(unused_headers)
        if column.dtype.is_numeric()
    ]
    candidates = known_headers or [
        header for header in numeric_headers if normalize_header(header) not in INDEX_HEADERS
    ]
    return candidates[0] if len(candidates) == 1 else None
