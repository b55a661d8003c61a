"""`InputTable`: a user's table with its headers matched to a schema, and its column parsers."""

from collections.abc import Collection, Mapping
from copy import copy
from string.templatelib import Template
from typing import Any, NoReturn, Self

import polars as pl

from shelfcast.config import parsers
from shelfcast.config.inputs import InputSettings
from shelfcast.errors import ErrorCode, InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest import column_units
from shelfcast.ingest.cell_error import CellError, CellLocation
from shelfcast.ingest.cell_parsing import (
    DECIMAL_POINT_PATTERN,
    MONEY_PATTERN_BY_SEPARATOR,
    SPREADSHEET_ERROR_PATTERN,
    AmbiguousCellError,
    CellParser,
    DictionaryEncoding,
    InvalidCellError,
    encode_boolean_tokens,
    map_distinct_values,
    parse_number_cells,
    parse_text_cells,
    try_cast_numbers,
)
from shelfcast.ingest.date_parsing import parse_date_cells
from shelfcast.ingest.formats.non_data_rows import (
    SUBTOTAL_LABEL_PATTERN,
    count_footer_rows,
    detect_non_data_rows,
    has_non_data_values,
)
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.ingest.formats.source_reader import is_scalar_column, read_raw_table
from shelfcast.ingest.header_matching import MAX_LISTED_HEADERS, HeaderMatcher, combine_date_parts
from shelfcast.ingest.sales.pos_formats import find_matching_header
from shelfcast.ingest.schemas import TableSchema
from shelfcast.tables.categorical import LARGE_COLUMN_ROWS, cast_column
from shelfcast.tables.keys import SERIES_KEYS, USER_COLUMN_PREFIX, normalize_header
from shelfcast.tables.sales import DroppedLines

# A spreadsheet error in these columns is read as an empty cell, which means "unknown" there. In
# other columns an empty cell has a meaning of its own, such as "never expires".
ERROR_TOLERANT_COLUMNS = ("price", "cost")
# A row of these tables may consist of only a name, so it cannot be told from a footer.
FOOTERLESS_TABLE_NAMES = ("menu", "locations", "kitchens")
# The cell values that state explicitly that a field does not apply.
DASH_TOKENS = ("-", "–")
# The limits on what a message quotes: row numbers of dropped rows, and characters of a cell.
MAX_RECORDED_ROW_NUMBERS = 10
MAX_QUOTED_CELL_LENGTH = 60
# The number of leading rows that are searched for an unambiguous decimal point in one column, for
# amounts of money in all columns, and for text in a large user-defined column.
DECIMAL_POINT_SAMPLE_ROWS = 1000
MONEY_SAMPLE_ROWS = 5000
TEXT_SAMPLE_ROWS = 20


class InputTable:
    """The unparsed cells of one source. Errors name the source, row and column of a cell.

    A "header" is a name as the user wrote it, and a "column" is a name in `schema`. A header that
    matches no column is addressed as the column `USER_COLUMN_PREFIX + header`.

    Each `parse_*` method returns one value per row of `frame`, with null for an empty cell, or an
    error if `required`. A column that the table lacks is all null, even if `required`.

    Attributes:
        frame: The data rows under their headers, with `ROW_NUMBER_COLUMN`.
        label: The name of the source in messages.
        delimiter: The field delimiter, if the source is a text file.
        digest: The digest of the source's content, or an empty string.
        header_by_column: The header of each schema column that the table has.
        pos_format: The POS export format that the headers identify, if any.
        item_headers: The headers that are item names, in a table with one column per item.
        warnings: The warnings from reading the source.
        dropped_lines: The rows that were dropped, grouped by reason.
    """

    def __init__(
        self,
        source: Any,
        schema: TableSchema,
        settings: InputSettings,
        known_ids: Collection[str] = (),
    ) -> None:
        """Read `source`, match its headers to `schema`, and drop totals and other non-data rows.

        A row that names one of `known_ids`, such as a store called Total, is not a total.
        """
        self.schema = schema
        self.settings = settings
        self._matcher = HeaderMatcher(schema, settings)
        raw_table = read_raw_table(source, schema.name, self._matcher.score_header_row, settings)
        self.label = raw_table.label
        self.delimiter = raw_table.delimiter
        self.digest = raw_table.digest
        self.warnings = list(raw_table.warnings)
        self.dropped_lines: list[DroppedLines] = []
        self._numeric_cell_texts = list(raw_table.numeric_cell_texts)
        self._has_hidden_errors = raw_table.has_hidden_errors
        self._encoding_by_header: dict[str, DictionaryEncoding] = {}

        self.frame = pl.DataFrame([_decode_text_column(cells) for cells in raw_table.frame])
        if schema.name == "sales":
            self.frame = combine_date_parts(self.frame)
        self.header_by_column = self._matcher.match_headers(
            self.frame.drop(ROW_NUMBER_COLUMN), self.label
        )
        self.pos_format = self._matcher.pos_format
        self.item_headers = self._matcher.item_headers

        if raw_table.unmerged_frame is not None:
            self._fill_merged_cells(raw_table.unmerged_frame)
        self._merge_duration_unit_columns()
        self._validate_columns()
        if self.source_headers:
            self._drop_non_data_rows(known_ids)

    @property
    def source_headers(self) -> list[str]:
        """All the headers of the table, matched or not."""
        return [header for header in self.frame.columns if header != ROW_NUMBER_COLUMN]

    @property
    def unmatched_headers(self) -> list[str]:
        """The headers that match none of the schema's columns."""
        matched_headers = self.header_by_column.values()
        return [header for header in self.source_headers if header not in matched_headers]

    @property
    def mapping_description(self) -> str:
        """The header of each column, as in `date, units = Qty`."""
        mappings = [
            column if column == header else f"{column} = {header}"
            for column, header in self.header_by_column.items()
        ]
        if self.item_headers:
            mappings.append(f"a column for each of {format_truncated_list(self.item_headers)}")
        description = ", ".join(mappings)
        if self.pos_format:
            description += f", as {self.pos_format.name} writes them"
        return description

    def _fill_merged_cells(self, unmerged_frame: pl.DataFrame) -> None:
        """Repeat the value of each merged cell in all its rows, except in quantity columns.

        A repeated quantity would be counted once per row. In sales without a units column, the
        unmatched headers may hold quantities too.
        """
        headers = [
            header
            for column, header in self.header_by_column.items()
            if column not in ("units", "delivered")
        ]
        if self.has_column("units") or self.schema.name != "sales":
            headers += self.unmatched_headers
        self.frame = self.frame.with_columns(
            cells for cells in unmerged_frame if cells.name in headers
        )

    def _merge_duration_unit_columns(self) -> None:
        """Append the cells of a column such as `Shelf life unit` to the durations they qualify."""
        for column in filter(self.has_column, column_units.DURATION_COLUMNS):
            header = self.header_by_column[column]
            unit_aliases = f"{header} unit|{header} units|{header} uom"
            if unit_header := find_matching_header(unit_aliases, self.unmatched_headers):
                durations = pl.concat_str(header, pl.col(unit_header).fill_null(""), separator=" ")
                self.frame = self.frame.with_columns(durations).drop(unit_header)

    def _validate_columns(self) -> None:
        """Raise `InputError` if a required column is missing, or a matched one is not scalar."""
        for column in self.schema.required:
            self.require_column(column)
        for header in self.header_by_column.values():
            if not is_scalar_column(self.frame[header]):
                raise InputError(
                    "invalid_value",
                    "the column does not hold scalar values.",
                    source=self.label,
                    column=header,
                    hint="Convert it to text, numbers or dates.",
                )

    def _drop_non_data_rows(self, known_ids: Collection[str]) -> None:
        """Drop the footer, totals, horizontal rules, repeated headers and blank rows."""
        if self.schema.name not in FOOTERLESS_TABLE_NAMES and (
            footer_row_count := count_footer_rows(self.frame)
        ):
            footer_row_numbers = self.frame[ROW_NUMBER_COLUMN].tail(footer_row_count)
            self._drop_rows(footer_row_numbers, "a remark below the table")
        key_headers = [self.source_headers[0]]
        key_headers += [self.header_by_column[key] for key in SERIES_KEYS if self.has_column(key)]
        requires_dates = self.has_column("date") and (
            self.schema.name == "sales" or "date" in self.schema.required
        )
        if requires_dates:  # Checking only the undated rows skips millions of valid ones.
            is_undated = self._detect_undated_rows()
            if not is_undated.any():
                return
            candidate_rows = self.frame.filter(is_undated)
        elif any(map(self._has_non_data_cells, key_headers)):
            candidate_rows = self.frame
        else:
            return
        is_non_data = detect_non_data_rows(candidate_rows, requires_dates, key_headers, known_ids)
        row_numbers = candidate_rows[ROW_NUMBER_COLUMN].filter(is_non_data)
        self._drop_rows(row_numbers, "a total, a rule or a repeated header")

    def _detect_undated_rows(self) -> pl.Series:
        """Return whether each row's date cell is empty, has no digit, or labels a subtotal."""
        cells = self.frame[self.header_by_column["date"]]
        if cells.dtype == pl.String:
            texts = self.get_distinct_cells(cells.name)
            non_dates = texts.filter(
                ~texts.str.contains(r"\d") | texts.str.contains(SUBTOTAL_LABEL_PATTERN)
            )
            if len(non_dates):
                return cells.is_in(non_dates.implode()).fill_null(True)
        return cells.is_null()

    def _has_non_data_cells(self, header: str) -> bool:
        cells = self.frame[header]
        return cells.has_nulls() or (
            cells.dtype == pl.String
            and has_non_data_values(self.get_distinct_cells(header), header)
        )

    def _drop_rows(self, row_numbers: pl.Series, reason: str) -> None:
        """Drop the rows with `row_numbers`, and record those that are not blank."""
        is_dropped = self.frame[ROW_NUMBER_COLUMN].is_in(row_numbers.implode())
        has_value = pl.any_horizontal(pl.exclude(ROW_NUMBER_COLUMN).is_not_null())
        non_blank_row_numbers = self.frame.filter(is_dropped).filter(has_value)[ROW_NUMBER_COLUMN]
        self.record_dropped_rows(non_blank_row_numbers, reason)
        self.filter_rows(~is_dropped)

    def record_dropped_rows(
        self, row_numbers: pl.Series, reason: str, units: float | None = None
    ) -> None:
        """Add `row_numbers` to `dropped_lines`. `units` is their total quantity, if known."""
        if len(row_numbers):
            first_row_numbers = tuple(row_numbers.unique().sort().head(MAX_RECORDED_ROW_NUMBERS))
            self.dropped_lines.append(
                DroppedLines(self.label, reason, len(row_numbers), units, first_row_numbers)
            )

    def copy(self) -> Self:
        """Return a copy whose rows and cells can be changed without affecting this table."""
        table = copy(self)
        table.dropped_lines = list(self.dropped_lines)
        table._encoding_by_header = dict(self._encoding_by_header)
        return table

    def replace_column(self, cells: pl.Series) -> None:
        """Replace the cells under the header `cells.name` with `cells`."""
        self.frame = self.frame.with_columns(cells)
        self._encoding_by_header.pop(cells.name, None)

    def has_column(self, column: str) -> bool:
        """Return True if a header matches the schema's `column`."""
        return column in self.header_by_column

    def require_column(self, column: str) -> None:
        """Raise `InputError` if no header matches `column`."""
        if not self.has_column(column):
            header_list = format_truncated_list(self.source_headers, MAX_LISTED_HEADERS)
            raise InputError(
                "missing_column",
                f"the table has no {column} column; its headers are {header_list or 'missing'}.",
                source=self.label,
                option=self._matcher.get_column_option(column),
                hint=self._matcher.format_hint(column),
            )

    def filter_rows(self, row_mask: pl.Series) -> None:
        """Keep only the rows for which `row_mask` is true."""
        if not row_mask.all(ignore_nulls=False):
            self.frame = self.frame.filter(row_mask)
            self._encoding_by_header = {}

    def raise_for_invalid_rows(
        self,
        column: str,
        is_invalid: pl.Series,
        reason: str | Template,
        *,
        hint: str | Template = "",
        code: ErrorCode = "invalid_value",
    ) -> None:
        """Raise `CellError` for the cell of `column` in the first row that `is_invalid`, if any.

        `reason` is a predicate that follows the cell's value, without a full stop. If the table
        lacks `column`, the error names its first column.
        """
        if is_invalid.any():
            header = self._get_header(column) or self.source_headers[0]
            self._raise_cell_error(header, is_invalid.arg_true()[0], code, reason, hint)

    def _raise_cell_error(
        self,
        header: str,
        row_index: int,
        code: ErrorCode,
        reason: str | Template,
        hint: str | Template,
        option: str | None = None,
    ) -> NoReturn:
        value = self.frame[header][row_index : row_index + 1].cast(pl.String)[0]
        subject = "the cell" if value is None else repr(value[:MAX_QUOTED_CELL_LENGTH])
        columns = (
            column
            for column, column_header in self.header_by_column.items()
            if column_header == header
        )
        row_number = self.frame[ROW_NUMBER_COLUMN][row_index]
        location = CellLocation(self.label, row_number, header, next(columns, header))
        raise CellError(code, t"{subject} {reason}.", location, hint, option) from None

    def get_distinct_cells(self, header: str) -> pl.Series:
        """Return the distinct unparsed cells under `header`, and cache their encoding."""
        if header not in self._encoding_by_header:
            self._encoding_by_header[header] = DictionaryEncoding.from_column(self.frame[header])
        return self._encoding_by_header[header].distinct_values

    def get_distinct_text(self, column: str) -> set[str]:
        """Return the distinct non-null values of `parse_text(column)`."""
        header = self._get_header(column)
        if header is None:
            return set()
        return set(parse_text_cells(self.get_distinct_cells(header)).drop_nulls())

    def _get_header(self, column: str) -> str | None:
        if column.startswith(USER_COLUMN_PREFIX):
            return column.removeprefix(USER_COLUMN_PREFIX)
        return self.header_by_column.get(column)

    def _parse_column(
        self, column: str, parse_cells: CellParser, required: bool = False
    ) -> pl.Series:
        """Return `column` parsed by `parse_cells`, whose `InvalidCellError` gets a location."""
        header = self._get_header(column)
        if header is None:
            return parse_cells(pl.Series(dtype=pl.String)).clear(len(self.frame)).alias(column)
        cells = self._clear_spreadsheet_errors(column, header)
        try:
            if cells.dtype == pl.String:
                encoding = self._encoding_by_header.get(header)
                values = map_distinct_values(cells, parse_cells, encoding)
            else:
                values = parse_cells(cells)
        except InvalidCellError as error:
            row_index = _find_cell_index(cells, error.text)
            self._raise_cell_error(
                header, row_index, error.code, error.reason, error.hint, error.option
            )
        if required and values.has_nulls():
            self.raise_for_invalid_rows(
                column, values.is_null(), "is empty", hint="Fill it in, or remove the row."
            )
        return values.alias(column)

    def _clear_spreadsheet_errors(self, column: str, header: str) -> pl.Series:
        """Return the cells of `column` with tolerated errors as null. Raise for any other."""
        cells = self.frame[header]
        if self._has_hidden_errors and column in column_units.SHELF_LIFE_COLUMNS:
            self.raise_for_invalid_rows(
                column,
                cells.is_null(),
                "is empty, which in this workbook format may also be an error or a merged cell",
                hint="Write - if the item never expires, or save the workbook as .xlsx.",
                code="ambiguous_value",
            )
        if cells.dtype != pl.String:
            return cells
        texts = self.get_distinct_cells(header)
        error_texts = texts.filter(texts.str.contains(SPREADSHEET_ERROR_PATTERN))
        if error_texts.is_empty():
            return cells
        is_error = cells.is_in(error_texts.implode()).fill_null(False)
        if column not in ERROR_TOLERANT_COLUMNS and not column.startswith(USER_COLUMN_PREFIX):
            # In the units, #N/A is the result of a lookup that matched no sale.
            is_invalid = is_error & (cells != "#N/A") if column == "units" else is_error
            self.raise_for_invalid_rows(
                column,
                is_invalid,
                "is a spreadsheet error value, or a formula without a calculated value",
                hint="Correct and save it.",
            )
        self.replace_column(cells.set(is_error, None))
        return self.frame[header]

    def parse_text(self, column: str, required: bool = False) -> pl.Series:
        """Return `column` as trimmed strings."""
        return self._parse_column(column, parse_text_cells, required)

    def parse_enum(self, column: str, replacements: Mapping[str, str], dtype: pl.Enum) -> pl.Series:
        """Return the text of `column`, with `replacements` applied, cast to `dtype`."""
        return self._parse_column(
            column, lambda cells: cast_column(parse_text_cells(cells).replace(replacements), dtype)
        )

    def parse_dates(self, column: str, required: bool = False) -> pl.Series:
        """Return `column` as dates. The POS export's format resolves ambiguous ones."""

        def parse_cells(cells: pl.Series) -> pl.Series:
            try:
                return parse_date_cells(cells, self.settings.date_format)
            except AmbiguousCellError:
                if self.pos_format and self.pos_format.date_format:
                    return parse_date_cells(cells, self.pos_format.date_format)
                raise

        return self._parse_column(column, parse_cells, required)

    def parse_numbers(
        self,
        column: str,
        required: bool = False,
        minimum: float | None = None,
        require_integer: bool = False,
    ) -> pl.Series:
        """Return `column` as floats in its base unit, whichever unit its header or cells name.

        A value below `minimum` is an error, and so is a fraction if `require_integer`.
        """
        if self._get_header(column) is None:
            return pl.Series(column, dtype=pl.Float64).clear(len(self.frame))
        factor = self._get_unit_factor(column)

        def parse_cells(cells: pl.Series) -> pl.Series:
            return column_units.convert_to_column_unit(
                cells, column, factor, self._parse_number_cells
            )

        can_cast = not required and factor == 1 and column not in column_units.DURATION_COLUMNS
        values = self._try_cast_numbers(column) if can_cast else None
        if values is None:
            values = self._parse_column(column, parse_cells, required)
        if minimum is not None:
            self.raise_for_invalid_rows(
                column,
                values < minimum,
                "is impossible",
                hint=f"Use a value of at least {minimum:g}.",
            )
        if require_integer:
            self.raise_for_invalid_rows(
                column, values % 1 != 0, "is not an integer", hint="Round it."
            )
        return values

    def _get_unit_factor(self, column: str) -> float:
        """Return the factor from the unit in the header of `column` to its base unit.

        A unit that cannot be converted is an error, unless the column is empty or the user
        configured it as the units of the sales.
        """
        header = self.header_by_column.get(column, "")
        unit = column_units.split_header_unit(header).unit
        factor = column_units.get_unit_factor(column, unit)
        is_configured = column == "units" and self.schema.name == "sales" and self.settings.units
        if factor is None and not is_configured and self.frame[header].count():
            raise InputError(
                "invalid_value",
                f"the unit {unit!r} cannot be converted.",
                source=self.label,
                column=header,
                hint=f"Give the {column} {_describe_base_unit(column)}, "
                f"under the header {column!r}.",
            )
        return factor or 1

    def _try_cast_numbers(self, column: str) -> pl.Series | None:
        """Return the text cells of `column` cast to floats, or None if they need full parsing.

        This fast path applies if all are float literals, and a point can only be a decimal point.
        """
        header = self._get_header(column)
        if header is None or (cells := self.frame[header]).dtype != pl.String:
            return None
        if self._numeric_cell_texts and self.settings.decimal == "comma":
            return None  # A workbook's numeric cells and its text cells use different separators.
        numbers = try_cast_numbers(cells)
        if numbers is None:
            return None
        is_unambiguous = (
            (self.delimiter in (",", None) and self.settings.decimal != "comma")
            or cells.head(DECIMAL_POINT_SAMPLE_ROWS).str.contains(DECIMAL_POINT_PATTERN).any()
            or not cells.str.contains(".", literal=True).any()
        )
        return numbers.alias(column) if is_unambiguous else None

    def _parse_number_cells(self, cells: pl.Series) -> pl.Series:
        """Return `cells` as floats. Those that a workbook stored as numbers are cast directly."""
        if not self._numeric_cell_texts or cells.dtype != pl.String:
            return parse_number_cells(cells, self._infer_decimal_separator)
        is_numeric_cell = cells.is_in(self._numeric_cell_texts).fill_null(False)
        parsed_numbers = parse_number_cells(
            cells.set(is_numeric_cell, None), self._infer_decimal_separator
        )
        return cells.cast(pl.Float64, strict=False).zip_with(is_numeric_cell, parsed_numbers)

    def _infer_decimal_separator(self, ambiguous_cells: pl.Series) -> str | None:
        """Return "point" or "comma" for `ambiguous_cells` such as `1,234`, or None if unknown.

        The evidence is the option `decimal`, amounts of money in any column, the field delimiter
        and the currency symbol.
        """
        if self.settings.decimal:
            return self.settings.decimal
        if self.delimiter in (",", None) and not ambiguous_cells.str.contains(",").any():
            return "point"
        money_separators = self._detect_money_separators()
        # Only a text file is evidence, because a workbook's numeric cells always have points.
        if len(money_separators) == 1 and self.delimiter:
            return money_separators[0]
        if self.delimiter == "," or ambiguous_cells.str.contains("[$£]").all():
            return "point"
        return None

    def _detect_money_separators(self) -> list[str]:
        """Return the decimal separators of the amounts of money in the table's leading rows."""
        samples = [
            cells.head(MONEY_SAMPLE_ROWS).alias("")
            for cells in self.frame
            if cells.dtype == pl.String
        ]
        texts = pl.concat(samples).str.strip_chars()
        return [
            separator
            for separator, pattern in MONEY_PATTERN_BY_SEPARATOR.items()
            if texts.str.contains(pattern).any()
        ]

    def parse_fractions(self, column: str) -> pl.Series:
        """Return `column` as floats from 0 to 1, with true as 1 and false as 0."""
        factor = self._get_unit_factor(column)
        reason = "is not true, false or a fraction from 0 to 1"
        hint = "Correct it."

        def parse_cells(cells: pl.Series) -> pl.Series:
            try:
                return column_units.convert_to_column_unit(
                    encode_boolean_tokens(cells), column, factor, self._parse_number_cells
                )
            except InvalidCellError as error:
                raise InvalidCellError(error.text, reason, hint) from None

        values = self._parse_column(column, parse_cells)
        self.raise_for_invalid_rows(column, ~values.is_between(0, 1), reason, hint=hint)
        return values

    def parse_weekdays(self, column: str) -> pl.Series:
        """Return `column` as weekday bit masks. A dash is null."""
        return self._parse_column(column, _parse_weekday_cells)

    def parse_user_columns(
        self, headers: list[str] | None = None, text_columns: Collection[str] = ()
    ) -> list[pl.Series]:
        """Return the scalar columns among `headers`, which default to `unmatched_headers`.

        Each is named `USER_COLUMN_PREFIX + header`. It is numeric if all its cells are numbers or
        booleans and its normalized header is not in `text_columns`, and text otherwise.
        """
        if headers is None:
            headers = self.unmatched_headers
        return [
            self._parse_user_column(header, text_columns)
            for header in headers
            if is_scalar_column(self.frame[header])
        ]

    def _parse_user_column(self, header: str, text_columns: Collection[str]) -> pl.Series:
        column = USER_COLUMN_PREFIX + header
        if normalize_header(header) in text_columns:
            return self.parse_text(column)
        numbers = self._try_cast_numbers(column)
        return self._parse_column(column, self._parse_user_cells) if numbers is None else numbers

    def _parse_user_cells(self, cells: pl.Series) -> pl.Series:
        """Return `cells` as floats if all are numbers or booleans, and otherwise as text."""
        if cells.dtype.is_temporal():
            return parse_text_cells(cells)
        try:
            if len(cells) >= LARGE_COLUMN_ROWS:  # Fail early on text such as receipt numbers.
                sample = encode_boolean_tokens(cells.head(TEXT_SAMPLE_ROWS))
                parse_number_cells(sample, lambda _: "point")
            return self._parse_number_cells(encode_boolean_tokens(cells))
        except AmbiguousCellError:
            raise
        except InvalidCellError:
            return parse_text_cells(cells)


def _decode_text_column(cells: pl.Series) -> pl.Series:
    """Return categorical or untyped `cells` as strings, and any others unchanged."""
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum, pl.Null) else cells


def _find_cell_index(cells: pl.Series, text: str) -> int:
    """Return the index of the first cell that equals `text`, else that starts with it, else 0."""
    texts = cells.cast(pl.String).str.strip_chars()
    text = text.strip()
    row_indices = (texts == text).arg_true()
    if row_indices.is_empty():
        row_indices = texts.str.starts_with(text).arg_true()
    return int(row_indices[0]) if len(row_indices) else 0


def _parse_weekday_cells(cells: pl.Series) -> pl.Series:
    masks = [_parse_weekday_text(text) for text in parse_text_cells(cells)]
    return pl.Series(masks, dtype=pl.Int64)


def _parse_weekday_text(text: str | None) -> int | None:
    if text is None or text in DASH_TOKENS:
        return None
    try:
        return parsers.parse_weekday_mask(text)
    except ValueError as error:
        raise InvalidCellError(text, str(error)) from None


def _describe_base_unit(column: str) -> str:
    if column in column_units.DURATION_COLUMNS:
        return "in days"
    if column in column_units.FRACTION_COLUMNS:
        return "as a fraction"
    if column in column_units.MONEY_COLUMNS:
        return "per single unit"
    return "in single units"
