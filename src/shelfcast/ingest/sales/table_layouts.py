"""Parsing of one sales table: daily rows, transaction lines, or a column per date or item."""

import re
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest.cell_parsing import InvalidCellError
from shelfcast.ingest.date_parsing import is_date_text, parse_date_cells
from shelfcast.ingest.formats.limits import check_row_limit
from shelfcast.ingest.formats.non_data_rows import SUBTOTAL_LABEL_PATTERN, TOTAL_LABEL_PATTERN
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.sales import transaction_lines
from shelfcast.ingest.sales.pos_formats import find_matching_header
from shelfcast.ingest.sales.transaction_status import is_status_header
from shelfcast.tables.keys import SERIES_KEYS, USER_COLUMN_PREFIX, normalize_header

# A quantity or date outside these bounds is treated as a typing error.
MAX_SALES_UNITS = 1e12
MIN_SALES_DATE, MAX_SALES_DATE = date(1900, 1, 1), date(2199, 12, 31)
# These headers name identifiers and times, which are numeric but are not quantities.
NON_QUANTITY_HEADER_PATTERN = re.compile(
    r"(?i:(^|[\s_])(id|receipt|ticket|transaction|hour|time)|[\s_](no|nbr|number)\.?)$|[a-z]I[dD]$"
)
QUANTITY_CELL_PATTERN = r"^-?\d+([.,]\d+)?\s*\p{L}*$"
# The number of cells from which a text column is classified as a possible quantity.
QUANTITY_SAMPLE_CELLS = 1000
MAX_ITEMS_IN_HINT = 40


class _StandardColumns(NamedTuple):
    """The store and item in `keys`, and the market, price and row number in `attributes`."""

    keys: list[pl.Series]
    attributes: list[pl.Series]


def parse_sales_rows(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return the sales of `table` in long format, with ids resolved by `id_resolver`.

    The columns are store, item, date, units, `ROW_NUMBER_COLUMN`, and any optional and
    user-defined ones. Lines that are not sales are also removed from `table`, and recorded there.
    """
    if not table.has_column("date") and (date_headers := _find_date_headers(table)):
        return _unpivot_date_columns(table, id_resolver, date_headers)
    table.require_column("date")
    units, *extra_columns = _parse_line_values(table)
    dates = table.parse_dates("date", required=True)
    table.raise_for_invalid_rows(
        "date",
        _is_outside_range(dates, MIN_SALES_DATE, MAX_SALES_DATE),
        "has a mistyped year",
        hint="Correct it.",
    )
    keys, attributes = _parse_standard_columns(table, id_resolver)
    if table.has_column("stockout"):
        attributes.append(table.parse_fractions("stockout"))
    if table.has_column("delivered"):
        attributes.append(table.parse_numbers("delivered"))
    rows = pl.DataFrame([*keys, dates, units, *attributes, *extra_columns])
    return _unpivot_item_columns(table, id_resolver, rows) if table.item_headers else rows


def _parse_line_values(table: InputTable) -> list[pl.Series]:
    """Drop the lines of `table` that are not sales, and return the values of the remaining ones.

    The signed units come first, then the user-defined columns, then any derived unit price.
    """
    user_columns = table.parse_user_columns(_get_user_headers(table))
    units = _build_unit_column(table) if table.item_headers else _parse_units(table, user_columns)
    statuses = transaction_lines.apply_transaction_statuses(table, user_columns, units)
    columns = [statuses.signed_units.alias("units"), *statuses.drop_status_columns(user_columns)]
    if (prices := _derive_unit_prices(table, units)) is not None:
        columns.append(prices)
    is_kept = transaction_lines.drop_excluded_lines(
        table, statuses.exclusion_masks, None if table.item_headers else statuses.signed_units
    )
    return columns if is_kept is None else [column.filter(is_kept) for column in columns]


def _build_unit_column(table: InputTable) -> pl.Series:
    """Return a quantity of 1 for each row of `table`."""
    return pl.repeat(1.0, len(table.frame), eager=True)


def _derive_unit_prices(table: InputTable, units: pl.Series) -> pl.Series | None:
    """Return line totals divided by `units`, or None unless a POS export has only line totals."""
    if not table.pos_format or table.has_column("price"):
        return None
    total_header = find_matching_header(table.pos_format.line_total, table.unmatched_headers)
    if not total_header:
        return None
    line_totals = table.parse_numbers(USER_COLUMN_PREFIX + total_header)
    return (line_totals / units.replace(0, None)).abs().round(6).alias("price")


def _parse_standard_columns(table: InputTable, id_resolver: IdResolver) -> _StandardColumns:
    keys = [
        id_resolver.resolve_column(table, key, required=True).fill_null("") for key in SERIES_KEYS
    ]
    attributes = []
    if table.has_column("market"):
        attributes.append(id_resolver.resolve_column(table, "market"))
    if table.has_column("price"):
        attributes.append(table.parse_numbers("price"))
    return _StandardColumns(keys, [*attributes, table.frame[ROW_NUMBER_COLUMN]])


def _get_user_headers(table: InputTable) -> list[str]:
    """Return the headers of the user-defined columns.

    Most columns of a POS export describe the payment or the customer, so only its category and
    the columns in `settings.known` are retained.
    """
    if table.pos_format is None:
        return [header for header in table.unmatched_headers if header not in table.item_headers]
    retained_headers = {
        normalize_header(table.pos_format.category),
        *map(normalize_header, table.settings.known),
    }
    return [
        header for header in table.unmatched_headers if normalize_header(header) in retained_headers
    ]


def _is_outside_range(values: pl.Series, minimum: Any, maximum: Any) -> pl.Series:
    return (values < minimum) | (values > maximum)


def _parse_quantities(table: InputTable, column: str) -> pl.Series:
    units = table.parse_numbers(column)
    is_too_large = _is_outside_range(units, -MAX_SALES_UNITS, MAX_SALES_UNITS)
    table.raise_for_invalid_rows(
        column, is_too_large, "is too large for a quantity", hint="Correct it."
    )
    return units


def _parse_units(table: InputTable, user_columns: list[pl.Series]) -> pl.Series:
    """Return the quantity of each row, which is 1 if `table` has no quantity column."""
    if not table.has_column("units"):
        _check_quantity_candidates(table, user_columns)
        return _build_unit_column(table).alias("units")
    units = _parse_quantities(table, "units")
    is_quantity_optional = table.pos_format and table.pos_format.units.endswith("|")
    return units.fill_null(1) if is_quantity_optional else units


def _check_quantity_candidates(table: InputTable, user_columns: list[pl.Series]) -> None:
    """Raise `InputError` if one of `user_columns` may be the quantity under an unknown header."""
    numeric_headers = [
        column.name.removeprefix(USER_COLUMN_PREFIX)
        for column in user_columns
        if _has_quantity_cells(column)
    ]
    candidates = [
        header
        for header in numeric_headers
        if not NON_QUANTITY_HEADER_PATTERN.search(header) and not is_status_header(header)
    ]
    if not candidates or table.settings.units == "1":
        return
    hint = (
        t"Name it with {OptionName('units')} ({format_truncated_list(candidates)}?), "
        t"or specify {OptionName('units', 1)} if each row is one unit sold."
    )
    items = [
        header.strip() for header in candidates if not re.search(SUBTOTAL_LABEL_PATTERN, header)
    ]
    if len(items) > 1 and not table.has_column("item"):
        item_option = OptionName("units", ",".join(items[:MAX_ITEMS_IN_HINT]))
        hint += t" If each item has a column, name them all: {item_option}."
    raise InputError(
        "missing_column",
        "no column has a known name for the quantity.",
        source=table.label,
        option="units",
        hint=hint,
    )


def _has_quantity_cells(column: pl.Series) -> bool:
    cells = column.drop_nulls().head(QUANTITY_SAMPLE_CELLS)
    if cells.dtype.is_numeric():
        return len(cells) > 0
    return 2 * cells.str.contains(QUANTITY_CELL_PATTERN).sum() > len(cells)


def _unpivot_item_columns(
    table: InputTable, id_resolver: IdResolver, rows: pl.DataFrame
) -> pl.DataFrame:
    """Return a copy of `rows` for each item column. On input, `units` holds each line's sign."""
    check_row_limit(table.label, len(table.item_headers) * len(rows))
    items = [header.strip() for header in table.item_headers]
    canonical_ids, _ = id_resolver.register_ids("item", set(items))
    return pl.concat(
        rows.with_columns(
            pl.col("units") * _parse_quantities(table, USER_COLUMN_PREFIX + header),
            item=pl.lit(canonical_ids.get(item, item)),
        )
        for header, item in zip(table.item_headers, items, strict=True)
    )


def _find_date_headers(table: InputTable) -> list[str]:
    date_format = table.settings.date_format
    return [
        header
        for header in table.unmatched_headers
        if is_date_text(header) or (date_format and _has_date_format(header, date_format))
    ]


def _has_date_format(header: str, date_format: str) -> bool:
    try:
        return not parse_date_cells(pl.Series([header]), date_format).has_nulls()
    except InvalidCellError:
        return False


def _unpivot_date_columns(
    table: InputTable, id_resolver: IdResolver, date_headers: list[str]
) -> pl.DataFrame:
    """Return one row for each row of `table` and each of `date_headers`."""
    keys, attributes = _parse_standard_columns(table, id_resolver)
    check_row_limit(table.label, len(date_headers) * len(table.frame))
    other_headers = [header for header in table.unmatched_headers if header not in date_headers]
    dates = _parse_date_headers(table, date_headers, other_headers)
    user_columns = table.parse_user_columns(
        [header for header in other_headers if not re.match(TOTAL_LABEL_PATTERN, header)]
    )
    statuses = transaction_lines.apply_transaction_statuses(
        table, user_columns, _build_unit_column(table)
    )
    unit_multipliers = statuses.signed_units.alias("units")
    rows = pl.DataFrame(
        [*keys, *attributes, *statuses.drop_status_columns(user_columns), unit_multipliers]
    )
    is_kept = transaction_lines.drop_excluded_lines(table, statuses.exclusion_masks)
    if is_kept is not None:
        rows = rows.filter(is_kept)
    units = pl.concat(
        [_parse_quantities(table, USER_COLUMN_PREFIX + header).alias("") for header in date_headers]
    )
    row_indices, date_indices = np.arange(len(rows)), np.arange(len(date_headers))
    return rows[np.tile(row_indices, len(date_indices))].with_columns(
        pl.col("units") * units, date=dates.gather(date_indices.repeat(len(row_indices)))
    )


def _parse_date_headers(
    table: InputTable, date_headers: list[str], other_headers: list[str]
) -> pl.Series:
    """Return the dates of `date_headers`.

    Raise `InputError` if one is out of range, or if one of `other_headers` resembles a date.
    """
    try:
        dates = parse_date_cells(pl.Series(date_headers), table.settings.date_format)
    except InvalidCellError as error:
        raise InputError(
            error.code,
            f"the header {error.text!r} {error.reason}.",
            source=table.label,
            option=error.option,
            hint=error.hint,
        ) from None
    invalid_headers = [
        header for header in other_headers if re.match(r"\d+[-/.]\d+[-/.]\d", header)
    ]
    is_out_of_range = _is_outside_range(dates, MIN_SALES_DATE, MAX_SALES_DATE)
    invalid_headers += pl.Series(date_headers).filter(is_out_of_range).to_list()
    if invalid_headers:
        raise InputError(
            "invalid_value",
            f"the header {invalid_headers[0]!r} is a mistyped date.",
            source=table.label,
            hint="Correct it.",
        )
    return dates
