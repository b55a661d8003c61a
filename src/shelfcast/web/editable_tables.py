"""Load, edit, validate and save an input table, keeping the headers and format of its file."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import polars as pl

from shelfcast.errors import InputError
from shelfcast.export.table_encoding import get_excel_bom
from shelfcast.ingest.cell_parsing import (
    FORMULA_PREFIX_PATTERN,
    MONEY_PATTERN_BY_SEPARATOR,
    InvalidCellError,
    parse_number_cells,
    parse_text_cells,
)
from shelfcast.ingest.formats.raw_table import ROW_NUMBER_COLUMN
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.tables.keys import normalize_header
from shelfcast.web.error_messages import relabel_error_source
from shelfcast.web.table_specs import EDITABLE_TABLE_SPECS, EditableTableSpec
from shelfcast.web.workspace import APP_DATA_DIRECTORY, Workspace, find_unused_path

EDITABLE_DATE_COLUMNS = ("date", "first_day", "last_day", "opens")
MAX_NEW_ROWS = 1000  # How far past the last row an edited cell may be.


@dataclass(frozen=True)
class EditableTable:
    """An immutable input table, whose `cells` are the file's text under the file's headers."""

    workspace: Workspace
    name: str
    path: Path | None  # None if the settings name no file for this table.
    cells: pl.DataFrame
    column_by_header: dict[str, str]  # The schema's column for each recognized header.
    added_headers: tuple[str, ...]  # The default columns that the file lacks.
    delimiter: str | None = None  # None unless the file is delimited text.
    version: str = "new"  # A digest of the file, for detecting concurrent edits.

    @classmethod
    def from_workspace(cls, workspace: Workspace, name: str) -> EditableTable:
        """Return the table `name` of `workspace`, which is empty if it has no file yet."""
        option_name = EDITABLE_TABLE_SPECS[name].option_name
        path = getattr(workspace.load_settings(), option_name)
        if isinstance(path, tuple):  # Of the files to `join`, only the promotions are editable.
            path = next(
                (source for source in path if "promo" in getattr(source, "name", "").lower()), None
            )
        if path is not None and (not isinstance(path, Path) or path.is_dir()):
            raise InputError(
                "invalid_state",
                f"The {name} are not in one file, so they cannot be edited here.",
                option=option_name,
            )
        empty_table = cls(workspace, name, path, pl.DataFrame(), {}, ())
        if path is None or not path.exists():
            return empty_table._add_default_columns()
        version = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        return replace(empty_table.with_cells_from_file(path), version=version)

    @property
    def spec(self) -> EditableTableSpec:
        return EDITABLE_TABLE_SPECS[self.name]

    @property
    def is_writable(self) -> bool:
        """Whether the file is in the workspace. The app writes to no file outside it."""
        return self.path is None or self.workspace.contains_path(self.path)

    @property
    def unpriced_product_count(self) -> int:
        """The number of products that lack a price or a cost, or 0 for any other table."""
        if self.name != "products":
            return 0
        item, price, cost = (pl.col(self.get_header(name)) for name in ("item", "price", "cost"))
        has_cost = cost.is_not_null() | item.is_in(list(self.workspace.load_settings().costs))
        return len(self.cells.filter(item.is_not_null(), price.is_null() | ~has_cost))

    def get_header(self, column: str) -> str:
        """Return the file's header for the schema's `column`, or `column` if there is none."""
        headers = (header for header, name in self.column_by_header.items() if name == column)
        return next(headers, column)

    def with_cells_from_file(self, path: Path) -> EditableTable:
        """Return this table with the cells of the file `path`, and its dates in ISO format."""
        table = InputTable(path, self.spec.schema, self.workspace.load_settings())
        cells = table.frame.drop(ROW_NUMBER_COLUMN)
        cells = cells.with_columns(map(parse_text_cells, cells)).with_columns(
            table.parse_dates(column).cast(pl.String).alias(header)
            for column, header in table.header_by_column.items()
            if column in EDITABLE_DATE_COLUMNS
        )
        column_by_header = {header: column for column, header in table.header_by_column.items()}
        loaded_table = replace(
            self, cells=cells, column_by_header=column_by_header, delimiter=table.delimiter
        )
        return loaded_table._add_default_columns()

    def with_appended_rows(self, rows: pl.DataFrame) -> EditableTable:
        """Return this table plus `rows`, which may use the file's headers or the schema's names."""
        rows = rows.rename(
            lambda name: name if name in self.cells.columns else self.get_header(name)
        )
        rows = rows.with_columns(
            self.format_numbers(column) for column in rows if column.dtype.is_float()
        )
        rows = rows.cast(pl.String).select(name for name in rows.columns if rows[name].count())
        return replace(self, cells=pl.concat([self.cells, rows], how="diagonal"))

    def format_numbers(self, values: pl.Series) -> pl.Series:
        """Return `values` as text, with the decimal separator of the column of the same name."""
        texts = values.fill_nan(None).round(2).cast(pl.String).str.strip_suffix(".0")
        existing_cells = self.cells.get_column(values.name, default=pl.Series(dtype=pl.String))
        if existing_cells.str.contains(MONEY_PATTERN_BY_SEPARATOR["comma"]).any():
            return texts.str.replace(".", ",", literal=True)
        return texts

    def drop_rows(self, row_indices: Iterable[int]) -> EditableTable:
        """Return a copy without the rows at the zero-based `row_indices`."""
        is_dropped = pl.int_range(pl.len()).is_in(list(row_indices))
        return replace(self, cells=self.cells.filter(~is_dropped))

    def fill_product_defaults(
        self, shelf_life: float | None, cost_fraction: float | None
    ) -> EditableTable:
        """Return the products with `shelf_life` and `cost_fraction` × price in the empty cells."""
        shelf_lives = pl.repeat(shelf_life, len(self.cells), dtype=pl.Float64, eager=True)
        defaults = {self.get_header("shelf_life"): shelf_lives}
        if cost_fraction:
            defaults[self.get_header("cost")] = cost_fraction * self._parse_prices()
        has_item = pl.col(self.get_header("item")).is_not_null()
        cells = self.cells
        for header, values in defaults.items():
            default_texts = pl.when(has_item).then(self.format_numbers(values.alias(header)))
            cells = cells.with_columns(pl.col(header).fill_null(default_texts))
        return replace(self, cells=cells)

    def apply_cell_edits(self, edits: Mapping[tuple[int, int], str]) -> EditableTable:
        """Return this table with `edits`, keyed by row and column index. They may add rows."""
        columns = [column.to_list() for column in self.cells]
        for (row_index, column_index), text in edits.items():
            if column_index >= len(columns) or row_index > len(self.cells) + MAX_NEW_ROWS:
                raise InputError(
                    "invalid_argument", "The table has no such cell.", hint="Open it again."
                )
            for column in columns:
                column.extend([None] * (row_index + 1 - len(column)))
            columns[column_index][row_index] = text.strip() or None
        return replace(self, cells=pl.DataFrame(columns, self.cells.schema, orient="col"))

    def save(self, known_ids: Mapping[str, Iterable[str]]) -> None:
        """Validate the table against `known_ids`, the stores and items by key, and write it."""
        if not self.is_writable:
            raise InputError(
                "write_failed",
                "That table's file is outside the chain's folder.",
                option=self.spec.option_name,
                hint="Edit it there.",
            )
        output_path, content = self._choose_output_path(), self._encode_csv()
        self._validate_content(content, known_ids)
        self.workspace.write_with_backup(output_path, content)
        if output_path != self.path:
            self._update_path_setting(output_path)

    def _add_default_columns(self) -> EditableTable:
        present_columns = {
            *self.column_by_header.values(),
            *map(normalize_header, self.cells.columns),
        }
        if self.name == "promotions":
            # Any unrecognized column describes the promotion, and `date` replaces the date range.
            if set(self.cells.columns) - set(self.column_by_header):
                present_columns.add("promotion")
            if "date" in present_columns:
                present_columns |= {"first_day", "last_day"}
        added_headers = tuple(
            name for name in self.spec.default_columns.split() if name not in present_columns
        )
        null_columns = [
            pl.Series(name, [None] * len(self.cells), pl.String) for name in added_headers
        ]
        return replace(
            self,
            cells=self.cells.hstack(null_columns),
            column_by_header=self.column_by_header | {name: name for name in added_headers},
            added_headers=added_headers,
        )

    def _parse_prices(self) -> pl.Series:
        header = self.get_header("price")
        try:
            return parse_number_cells(self.cells[header], lambda _: "point")
        except InvalidCellError as error:
            raise InputError(
                "invalid_value",
                f"{error.text[:60]!r} {error.reason}.",
                column=header,
                hint=error.hint,
            ) from None

    def _choose_output_path(self) -> Path:
        """Return `path` if it is plain delimited text or missing, or else a new CSV file's path."""
        path = self.path
        if path and (self.delimiter or not path.exists()) and path.suffix.lower() != ".gz":
            return path
        return find_unused_path(self.workspace.directory / f"{self.name}.csv")

    def _encode_csv(self) -> bytes:
        """Return the file's content, without blank rows and unused default columns."""
        rows = self.cells.filter(pl.any_horizontal(pl.all().is_not_null()))
        required_columns = (*self.spec.schema.required, "closed", "item")
        unused_columns = [
            name
            for name in self.added_headers
            if not rows[name].count() and name not in required_columns
        ]
        # A leading apostrophe stops a spreadsheet from evaluating a cell as a formula.
        escaped_cells = pl.all().str.replace(f"^('*{FORMULA_PREFIX_PATTERN})", "'$1")
        rows = rows.drop(unused_columns).with_columns(escaped_cells)
        return get_excel_bom(rows) + rows.write_csv(separator=self.delimiter or ",").encode()

    def _validate_content(self, content: bytes, known_ids: Mapping[str, Iterable[str]]) -> None:
        """Parse `content` from a temporary file, exactly as `plan` will."""
        temporary_path = self.workspace.directory / APP_DATA_DIRECTORY / f"{uuid4().hex}.csv"
        id_sets = {key: set(ids) - {""} for key, ids in known_ids.items()}
        id_resolver = IdResolver(known_ids=defaultdict(set, id_sets))
        try:
            temporary_path.write_bytes(content)
            table = InputTable(temporary_path, self.spec.schema, self.workspace.load_settings())
            self.spec.parser(table, id_resolver)
        except InputError as error:
            raise relabel_error_source(error, str(temporary_path), self.spec.title) from None
        finally:
            temporary_path.unlink(missing_ok=True)

    def _update_path_setting(self, new_path: Path) -> None:
        """Make the settings name `new_path`. The old file, such as a workbook, stays as it is."""
        option_name, workspace = self.spec.option_name, self.workspace
        value: str | list[str] = workspace.format_setting_path(new_path)
        if option_name == "join":
            value = [
                path
                for path in workspace.build_extended_path_list(option_name, new_path)
                if workspace.settings_path.parent / path != self.path
            ]
        workspace.update_settings_file({option_name: value})
