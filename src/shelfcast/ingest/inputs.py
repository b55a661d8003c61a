"""Reading of all the input tables that the settings name, and checks of their cross-references."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from shelfcast.config.inputs import InputSettings
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.executor import Executor
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.ingest import demand_tables, entry_tables, schemas, supply_tables
from shelfcast.ingest.formats.file_discovery import expand_sources
from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.recipe_tables import (
    INGREDIENTS_SCHEMA,
    RECIPES_SCHEMA,
    parse_bill_of_materials,
)
from shelfcast.ingest.sales.reader import read_sales
from shelfcast.ingest.schemas import TableSchema
from shelfcast.run_log import RunLog
from shelfcast.tables.bill_of_materials import BillOfMaterials
from shelfcast.tables.entries import RECORDED_LINE_DTYPES, UNRECORDED_ENTRY_ID, cast_entry_lines
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import normalize_id


def read_inputs(
    settings: InputSettings,
    log: RunLog,
    executor: Executor,
    id_resolver: IdResolver | None = None,
    *,
    with_summary: bool = False,
) -> Inputs:
    """Return the validated tables that `settings` names. `executor` reads the sales.

    The ids of all tables are registered in `id_resolver`. The first table to name an id sets its
    spelling, so the order of reading matters. `with_summary` is passed to `read_sales`.
    """
    id_resolver = id_resolver or IdResolver()
    sales = read_sales(settings, log, id_resolver, executor, with_summary=with_summary)
    reader = _TableReader(settings, log, id_resolver, {"sales": sales.source_digests})
    parse_products = partial(supply_tables.parse_products_table, costs=settings.costs)
    inputs = Inputs(
        sales,
        locations=reader.read_table(schemas.LOCATIONS_SCHEMA, demand_tables.parse_locations_table),
        products=reader.read_table(schemas.PRODUCTS_SCHEMA, parse_products),
        menu=reader.read_table(schemas.MENU_SCHEMA, demand_tables.parse_menu_table),
        calendar=reader.read_table(schemas.CALENDAR_SCHEMA, demand_tables.parse_calendar_table),
        future=reader.read_table(schemas.FUTURE_SCHEMA, demand_tables.parse_future_table),
        entries=reader.read_entries(),
        kitchens=reader.read_table(schemas.KITCHENS_SCHEMA, supply_tables.parse_kitchens_table),
        overrides=reader.read_table(schemas.OVERRIDES_SCHEMA, supply_tables.parse_overrides_table),
        recipes=reader.read_bill_of_materials(),
        joins=reader.read_joins(),
        source_labels={name: table.label for name, table in reader.table_by_name.items()},
        read_summaries=reader.read_summaries,
        source_digests=reader.source_digests,
    )
    _check_location_references(inputs, log)
    return inputs


@dataclass
class _TableReader:
    """The reader of all tables except the sales, which collects their digests and summaries."""

    settings: InputSettings
    log: RunLog
    id_resolver: IdResolver
    source_digests: dict[str, dict[Any, str]]
    read_summaries: list[str] = field(default_factory=list)
    table_by_name: dict[str, InputTable] = field(default_factory=dict)

    def read_table(
        self, schema: TableSchema, parse_table: Callable[[InputTable, IdResolver], pl.DataFrame]
    ) -> pl.DataFrame | None:
        """Return the parsed table of the option `schema.name`, or None if that is not set."""
        source = getattr(self.settings, schema.name)
        if source is None:
            return None
        return parse_table(self._open_table(source, schema), self.id_resolver)

    def read_entries(self) -> pl.DataFrame:
        """Return the stock and the sent orders as lines that sort after a journal's entries."""
        frames = [RECORDED_LINE_DTYPES.to_frame()]
        counts = self.read_table(entry_tables.STOCK_SCHEMA, entry_tables.parse_count_table)
        if counts is not None:
            frames.append(cast_entry_lines(counts, RECORDED_LINE_DTYPES))
        sent_sources = [
            source for source in self.settings.sent if not _is_missing_sent_directory(source)
        ]
        if len(sent_sources) < len(self.settings.sent):
            self.log.info("There is no sent folder yet, so no earlier order is known from it.")
        sent_tables = [
            self._open_table(source, entry_tables.SENT_SCHEMA)
            for source in expand_sources(sent_sources)
        ]
        if sent_tables:
            frames.append(entry_tables.parse_sent_tables(sent_tables, self.id_resolver))
        return pl.concat(frames).with_columns(entry=pl.lit(UNRECORDED_ENTRY_ID))

    def read_bill_of_materials(self) -> BillOfMaterials | None:
        """Return the recipes and their ingredients, if any. The products must be read first."""
        if self.settings.recipes is None:
            if self.settings.ingredients is not None:
                raise InputError(
                    "missing_option",
                    t"{OptionName('ingredients')} needs {OptionName('recipes')}.",
                    option="recipes",
                    hint="Supply a table of the ingredients that each recipe uses.",
                )
            return None
        ingredients_table = None
        if self.settings.ingredients is not None:
            ingredients_table = self._open_table(self.settings.ingredients, INGREDIENTS_SCHEMA)
        return parse_bill_of_materials(
            self._open_table(self.settings.recipes, RECIPES_SCHEMA),
            ingredients_table,
            self.table_by_name.get("products"),
            self.id_resolver,
        )

    def read_joins(self) -> list[pl.DataFrame]:
        """Return the parsed table of each source of the option `join`."""
        return [
            demand_tables.parse_join_table(
                self._open_table(source, schemas.JOIN_SCHEMA), self.id_resolver
            )
            for source in expand_sources(self.settings.join)
        ]

    def _open_table(self, source: Any, schema: TableSchema) -> InputTable:
        """Return the table of `source` without the excluded items, and record that it was read."""
        known_ids = self.id_resolver.known_ids
        table = InputTable(source, schema, self.settings, known_ids["store"] | known_ids["item"])
        self.table_by_name[schema.name] = table
        for warning in table.warnings:
            self.log.warning(warning)
        if table.digest:
            digest_key = source if isinstance(source, Path) else table.label
            self.source_digests.setdefault(schema.name, {})[digest_key] = table.digest
        row_count_text = format_count(len(table.frame), "row")
        self.read_summaries.append(
            f"Read {row_count_text} from {table.label}: {table.mapping_description}."
        )
        if self.settings.exclude:
            self._drop_excluded_items(table)
        return table

    def _drop_excluded_items(self, table: InputTable) -> None:
        """Drop the rows of items that match the option `exclude` and are not known ids."""
        excluded_ids = set(map(normalize_id, self.settings.exclude))
        unknown_items = table.get_distinct_text("item") - self.id_resolver.known_ids["item"]
        if excluded_items := [item for item in unknown_items if normalize_id(item) in excluded_ids]:
            table.filter_rows(~table.parse_text("item").is_in(excluded_items).fill_null(False))


def _is_missing_sent_directory(source: Any) -> bool:
    """Return True for the directory `sent` of a plan's output, before the first plan creates it."""
    return isinstance(source, Path) and source.name == "sent" and not source.exists()


def _check_location_references(inputs: Inputs, log: RunLog) -> None:
    """Report unknown stores and markets, whose rows would otherwise be ignored silently."""
    new_stores: set[str] = set()
    if inputs.locations is not None and "store" in inputs.sales.key_columns:
        is_new_store = pl.coalesce(pl.col("opens").cast(pl.String), "like").is_not_null()
        new_stores = set(inputs.locations.filter(is_new_store)["store"])
        if unknown_stores := _find_unknown_stores(inputs.locations, inputs, new_stores):
            log.warning(
                "In the locations but without sales, so nothing is ordered for: "
                f"{format_truncated_list(unknown_stores)}. "
                "For a new store, give the day that it opens, and a store that it is like."
            )
    if inputs.menu is not None:
        _check_market_references(inputs.menu, inputs.source_labels["menu"], inputs, log)
    if inputs.calendar is not None:
        label = inputs.source_labels["calendar"]
        _check_market_references(inputs.calendar, label, inputs, log)
        if unknown_stores := _find_unknown_stores(inputs.calendar, inputs, new_stores):
            log.warning(
                f"{label} names stores that have no sales: {format_truncated_list(unknown_stores)}."
            )
    for join in inputs.joins:
        join_label = inputs.source_labels["join"] if len(inputs.joins) == 1 else None
        _check_market_references(join, join_label, inputs, log)


def _find_unknown_stores(rows: pl.DataFrame, inputs: Inputs, new_stores: set[str]) -> list[str]:
    """Return the sorted stores of `rows` that have no sales and are not in `new_stores`."""
    stores = set(rows["store"].drop_nulls())
    return sorted(stores - inputs.sales.store_ids - new_stores) if stores else []


def _check_market_references(
    rows: pl.DataFrame, label: str | None, inputs: Inputs, log: RunLog
) -> None:
    """Warn of markets in `rows` that have no store, or raise if no store has a market.

    `label` names the source of `rows`, and is None for one of several joins.
    """
    markets = set(rows.filter(pl.col("store").is_null())["market"].drop_nulls())
    if not markets:
        return
    if inputs.markets.is_empty():
        subject = t"A table of {OptionName('join')}" if label is None else t"the table"
        raise InputError(
            "missing_column",
            t"{subject} names markets, but no store has one.",
            source=label,
            hint=t"Add a market column to the sales or to {OptionName('locations')}.",
        )
    if unknown_markets := sorted(markets - set(inputs.markets["market"])):
        source_name = "A --join file" if label is None else label
        log.warning(
            f"{source_name} names markets that have no store: "
            f"{format_truncated_list(unknown_markets)}."
        )
