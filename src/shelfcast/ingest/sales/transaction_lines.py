"""Normalization of POS transaction lines, and exclusion of the lines that are not sales."""

import re
from typing import NamedTuple

import polars as pl

from shelfcast.ingest.cell_parsing import NONE_TOKENS, map_distinct_values
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.sales import transaction_status
from shelfcast.ingest.sales.pos_formats import (
    DEFAULT_VARIANT_NAMES,
    PosExportFormat,
    find_matching_header,
)
from shelfcast.ingest.sales.transaction_status import StatusColumn, TransactionStatus
from shelfcast.tables.keys import USER_COLUMN_PREFIX, normalize_header

ORDER_ID_HEADER_PATTERN = re.compile(
    r"(order|receipt|transaction|invoice|ticket|check)(id|no|number|#)?"
)
# This matches a suffix of an item's name, as in "Latte (voided)".
VOIDED_ITEM_PATTERN = r"(?i)\((void|voided|cancell?ed)\)\s*$"
VARIANT_HEADERS = (
    "variant|variant name|variant title|product variant title|variation|item variation|"
    "product variation|price point name|size"
)
ITEM_CODE_HEADER_PATTERN = "(sku|id|code|no|nbr|number)$"

# This maps each reason to the mask of the lines that it excludes from the sales.
type ExclusionMasks = dict[str, pl.Series]


class StatusResult(NamedTuple):
    """The effect of a table's status columns. `signed_units` is negative for returns."""

    signed_units: pl.Series
    exclusion_masks: ExclusionMasks
    status_column_names: set[str]

    def drop_status_columns(self, columns: list[pl.Series]) -> list[pl.Series]:
        """Return those `columns` that were not interpreted as statuses."""
        return [column for column in columns if column.name not in self.status_column_names]


class _StatusMask(NamedTuple):
    """The `mask` of the lines to which `column` assigns `status`."""

    column: StatusColumn
    status: TransactionStatus
    mask: pl.Series

    @property
    def is_unambiguous(self) -> bool:
        """True if a POS format or an option defines what the status means."""
        return bool(self.column.table.pos_format) or self.column.has_explicit_rule(self.status)


def normalize_transaction_lines(table: InputTable) -> None:
    """Modify `table` so that each line is an item line with its order's store, date and status.

    Each variant of an item becomes an item of its own.
    """
    _fill_order_fields(table)
    if table.pos_format:
        _apply_pos_format(table, table.pos_format)
    if table.has_column("item") and not table.settings.item:
        _append_variant_names(table)
    if table.has_column("store") and not table.settings.store and table.frame.height:
        stores = table.frame[table.header_by_column["store"]]
        if stores.null_count() == len(stores):  # The POS of a single store leaves the column empty.
            table.frame = table.frame.drop(table.header_by_column.pop("store"))


def _fill_order_fields(table: InputTable) -> None:
    """Copy the store, date and statuses from the first line of each order to its other lines."""
    order_headers = [
        table.header_by_column[column] for column in ("store", "date") if table.has_column(column)
    ]
    order_headers += filter(transaction_status.is_status_header, table.unmatched_headers)
    sparse_headers = [header for header in order_headers if table.frame[header].has_nulls()]
    order_id_header = _find_order_id_header(table)
    if not order_id_header or not sparse_headers:
        return
    order_id = pl.col(order_id_header).forward_fill()
    if not table.pos_format:
        first_line_headers = _find_first_line_headers(table, order_id)
        sparse_headers = [header for header in sparse_headers if header in first_line_headers]
    for header in sparse_headers:
        cells = pl.col(header)
        filled_cells = cells.fill_null(cells.first(ignore_nulls=True).over(order_id))
        table.replace_column(table.frame.select(filled_cells).to_series())


def _find_order_id_header(table: InputTable) -> str | None:
    if table.pos_format:
        return find_matching_header(table.pos_format.order_id, table.source_headers)
    for header in table.unmatched_headers:
        if ORDER_ID_HEADER_PATTERN.fullmatch(normalize_header(header)):
            return header
    return None


def _find_first_line_headers(table: InputTable, order_id: pl.Expr) -> list[str]:
    """Return the headers of the columns that `table` fills only on the first line of an order.

    An empty cell normally means "no". The result is therefore empty unless one such column,
    other than a status flag, is filled for every order.
    """
    is_first_line = table.frame.select(order_id.is_first_distinct()).to_series()
    first_lines, later_lines = table.frame.filter(is_first_line), table.frame.filter(~is_first_line)
    headers = [header for header in table.source_headers if not later_lines[header].count()]
    if later_lines.is_empty() or all(
        first_lines[header].has_nulls() or transaction_status.is_status_flag_header(header)
        for header in headers
    ):
        return []
    return headers


def _apply_pos_format(table: InputTable, pos_format: PosExportFormat) -> None:
    """Drop the lines of `table` that have no item, and fill in the format's default store."""
    for alternatives, expected_value in pos_format.item_line_filter.items():
        header = find_matching_header(alternatives, table.source_headers)
        cells = table.parse_text(USER_COLUMN_PREFIX + str(header))
        drop_excluded_lines(table, {"no line of an item": cells.ne_missing(expected_value)})
    drop_excluded_lines(table, {"no item is named": table.parse_text("item").is_null()})
    if pos_format.default_store and table.has_column("store"):
        stores = table.parse_text("store").fill_null(pos_format.default_store)
        table.replace_column(stores.alias(table.header_by_column["store"]))


def _append_variant_names(table: InputTable) -> None:
    """Rename each item that has a non-default variant, as in "Latte (Large)"."""
    variant_header = _find_variant_header(table)
    if not variant_header:
        return
    items = table.parse_text("item")
    variants = table.parse_text(USER_COLUMN_PREFIX + variant_header)
    default_names = [*DEFAULT_VARIANT_NAMES, *NONE_TOKENS]
    is_default_variant = map_distinct_values(
        variants, lambda names: names.str.to_lowercase().is_in(default_names)
    )
    needs_suffix = (~is_default_variant & ~items.str.contains(VOIDED_ITEM_PATTERN)).fill_null(False)
    renamed_items = (items + " (" + variants + ")").zip_with(needs_suffix, items)
    table.replace_column(renamed_items.alias(table.header_by_column["item"]))


def _find_variant_header(table: InputTable) -> str | None:
    """Return the header of the column that distinguishes variants of an item, or None.

    A column named Size, or any such column next to an item code, may merely describe the item.
    It is then a variant only if some item has several values in it.
    """
    if table.pos_format:
        return find_matching_header(table.pos_format.variant, table.unmatched_headers)
    variant_header = find_matching_header(VARIANT_HEADERS, table.unmatched_headers)
    if not variant_header:
        return None
    item_header = table.header_by_column["item"]
    is_item_code = re.search(ITEM_CODE_HEADER_PATTERN, normalize_header(item_header))
    is_explicit_variant = normalize_header(variant_header) != "size" and not is_item_code
    variants = table.parse_text(USER_COLUMN_PREFIX + variant_header)
    group_headers = [item_header]
    # A number that changes only over time is a measurement, and must not rename earlier sales.
    if variants.cast(pl.Float64, strict=False).count() > 0 and table.has_column("date"):
        group_headers.append(table.header_by_column["date"])
    combinations = table.frame.select(*group_headers, variant_header).drop_nulls().unique()
    if is_explicit_variant or combinations.select(group_headers).is_duplicated().any():
        return variant_header
    return None


def apply_transaction_statuses(
    table: InputTable, user_columns: list[pl.Series], units: pl.Series
) -> StatusResult:
    """Return the effect on `units` of the status columns in `table` and `user_columns`.

    Raise `InputError` if a status has several plausible meanings and no option selects one.
    """
    exclusion_masks = _mask_voided_items(table)
    status_masks, status_column_names = [], set()
    for column in transaction_status.find_status_columns(table, user_columns):
        if column.rules.get(None) is TransactionStatus.RETURN and column.is_amount:
            units = units.fill_null(0) - column.cells.abs().fill_null(0)
            status_column_names.add(column.cells.name)
            continue
        for status, mask in column.compute_status_masks().items():
            status_masks.append(_StatusMask(column, status, mask))
            status_column_names.add(column.cells.name)
    if status_masks:
        classifier = _LineClassifier(units, status_masks)
        exclusion_masks |= classifier.compute_exclusion_masks()
        units = (-units.abs()).zip_with(classifier.is_return, units)
    return StatusResult(units, exclusion_masks, status_column_names)


def _mask_voided_items(table: InputTable) -> ExclusionMasks:
    items = table.get_distinct_text("item")
    voided_items = [item for item in items if re.search(VOIDED_ITEM_PATTERN, item)]
    if not voided_items:
        return {}
    is_voided = table.parse_text("item").is_in(voided_items).fill_null(False)
    return {"the item is marked as voided": is_voided}


class _LineClassifier:
    """Combines the statuses of lines with the signs of their units, to find returns and voids."""

    def __init__(self, units: pl.Series, status_masks: list[_StatusMask]) -> None:
        self.status_masks = status_masks
        self.is_negative = (units < 0).fill_null(False)
        self.is_positive = (units > 0).fill_null(False)
        self.is_return = pl.repeat(False, len(units), eager=True)
        for _, status, mask in status_masks:
            if status is TransactionStatus.RETURN:
                self.is_return |= mask
            elif status is TransactionStatus.REFUNDED:
                self.is_return |= mask & self.is_negative

    def compute_exclusion_masks(self) -> ExclusionMasks:
        """Return the masks of voided lines, and of refunded sales that no other line reverses."""
        exclusion_masks: ExclusionMasks = {}
        is_void = pl.repeat(False, len(self.is_return), eager=True)
        for status_mask in self.status_masks:
            if status_mask.status is TransactionStatus.VOID:
                mask = self._mask_voids(status_mask)
                is_void |= mask
                exclusion_masks[f"{status_mask.column.header.strip()} marks it as no sale"] = mask
        has_reversals = ((self.is_return | self.is_negative) & ~is_void).any()
        for status_mask in self.status_masks:
            column, status, mask = status_mask
            mask = mask & self.is_positive & ~is_void
            if status is TransactionStatus.VOID or not mask.any():
                continue
            if status is TransactionStatus.REFUNDED and not has_reversals:
                exclusion_masks[f"{column.header.strip()} marks it as refunded"] = mask
            elif not status_mask.is_unambiguous:
                _check_positive_refunds(status_mask)
        return exclusion_masks

    def _mask_voids(self, status_mask: _StatusMask) -> pl.Series:
        """Return the voided lines to drop. A negative line that reverses a sale must stay."""
        column, status, mask = status_mask
        pos_format = column.table.pos_format
        if pos_format and pos_format.has_reversing_voids and not column.has_explicit_rule(status):
            return mask & ~self.is_negative
        if (
            not status_mask.is_unambiguous
            and (mask & self.is_negative & ~self.is_return).any()
            and not (mask & self.is_positive).any()
        ):
            column.raise_ambiguous_status(
                "its voided lines are negative, so they may reverse other lines",
                column.get_example_value(mask),
            )
        return mask


def _check_positive_refunds(status_mask: _StatusMask) -> None:
    """Raise `InputError` unless the lines with positive units are clearly returns."""
    column, status, mask = status_mask
    example_value = column.get_example_value(mask)
    if status is TransactionStatus.REFUNDED:
        column.raise_ambiguous_status(
            "other lines may already reverse these refunded sales", example_value
        )
    if example_value is None or "status" in column.header_words:
        column.raise_ambiguous_status(
            "it may mark the refund, or the sale that was refunded", example_value
        )


def drop_excluded_lines(
    table: InputTable, exclusion_masks: ExclusionMasks, units: pl.Series | None = None
) -> pl.Series | None:
    """Drop the masked lines from `table`, and record each under its first reason, with `units`.

    Return the mask of the kept lines, or None if `exclusion_masks` is empty.
    """
    if not exclusion_masks:
        return None
    is_kept = pl.repeat(True, len(table.frame), eager=True)
    for reason, mask in exclusion_masks.items():
        is_dropped = mask & is_kept
        dropped_units = None if units is None else float(units.filter(is_dropped).sum())
        row_numbers = table.frame[ROW_NUMBER_COLUMN].filter(is_dropped)
        table.record_dropped_rows(row_numbers, reason, dropped_units)
        is_kept = ~is_dropped & is_kept
    table.filter_rows(is_kept)
    return is_kept
