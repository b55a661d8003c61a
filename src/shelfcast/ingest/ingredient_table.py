"""The parser of the ingredients table: each ingredient's unit, pack size, stock and cost."""

from typing import NamedTuple

import polars as pl

from shelfcast.ingest.id_resolution import IdResolver
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.recipe_units import (
    compute_conversion_ratios,
    convert_to_row_units,
    parse_amounts,
    repeat_header_unit,
)
from shelfcast.ingest.table_validation import deduplicate_by_key, parse_lead_times
from shelfcast.tables.keys import normalize_id
from shelfcast.tables.units_of_measure import normalize_unit

# `pack_size` is first, because the others may be multiples of it.
INGREDIENT_AMOUNT_COLUMNS = ("pack_size", "on_hand", "on_order")
INGREDIENT_INVENTORY_DTYPES = pl.Schema(
    {
        "name": pl.String,
        "kitchen": pl.String,
        "unit": pl.String,
        "supplier": pl.String,
        **dict.fromkeys(
            (*INGREDIENT_AMOUNT_COLUMNS, "cost", "lead_time", "shelf_life"), pl.Float64
        ),
    }
)
# An amount of stock in one of these units is a multiple of its row's `pack_size`.
PACK_UNITS = ("pack", "case")


class _StockAmounts(NamedTuple):
    """One amount column. `stated_units` are the `cell_units`, defaulting to the header's unit."""

    numbers: pl.Series
    cell_units: pl.Series
    stated_units: pl.Series
    is_in_packs: pl.Series


def normalize_names(names: pl.Series) -> pl.Series:
    """Return the `names` of recipes or ingredients as the keys of a `BillOfMaterials`."""
    return pl.Series(list(map(normalize_id, names)), dtype=pl.String)


def parse_ingredients_table(table: InputTable, id_resolver: IdResolver) -> pl.DataFrame:
    """Return one row per ingredient and kitchen of `table`, as `INGREDIENT_INVENTORY_DTYPES`.

    The amounts and costs of an ingredient are converted to the first unit that its rows state.
    """
    rows = pl.DataFrame(
        [
            normalize_names(table.parse_text("ingredient", required=True)).alias("ingredient"),
            id_resolver.resolve_column(table, "kitchen"),
            table.parse_text("supplier"),
            *_parse_stock_columns(table),
            parse_lead_times(table),
            table.parse_numbers("shelf_life", minimum=1),
        ]
    )
    table.raise_for_invalid_rows(
        "pack_size", rows["pack_size"] == 0, "is impossible", hint="Use 1, or leave it empty."
    )
    first_units = rows.select(pl.col("unit").drop_nulls().first().over("ingredient")).to_series()
    ratios = compute_conversion_ratios(rows["unit"], first_units)
    table.raise_for_invalid_rows(
        "unit",
        ratios.is_null(),
        "does not convert to the unit of this ingredient's earlier row",
        hint="Use one unit.",
        code="conflicting_rows",
    )
    rows = rows.with_columns(
        pl.col(INGREDIENT_AMOUNT_COLUMNS) * ratios, pl.col("cost") / ratios, unit=first_units
    )
    return (
        deduplicate_by_key(table, rows, ["ingredient", "kitchen"])
        .rename({"ingredient": "name"})
        .select(INGREDIENT_INVENTORY_DTYPES.names())
        .cast(INGREDIENT_INVENTORY_DTYPES)
    )


def _parse_stock_columns(table: InputTable) -> list[pl.Series]:
    """Return the columns `unit`, `cost` and `INGREDIENT_AMOUNT_COLUMNS`, in each row's unit.

    A row that declares no unit infers it from its first amount that has one. All its positive
    amounts must then state a unit, and it can have no cost.
    """
    declared_units = table.parse_text("unit").fill_null(repeat_header_unit(table, "pack_size"))
    amounts_by_column = {
        column: _parse_stock_amounts(table, column) for column in INGREDIENT_AMOUNT_COLUMNS
    }
    row_units = declared_units
    for amounts in amounts_by_column.values():
        row_units = row_units.fill_null(amounts.stated_units.set(amounts.is_in_packs, None))
    is_unit_inferred = declared_units.is_null() & row_units.is_not_null()
    costs = table.parse_numbers("cost", minimum=0)
    _raise_for_ambiguous_units(table, "cost", is_unit_inferred & (costs > 0))

    converted_columns: dict[str, pl.Series] = {}
    for column, amounts in amounts_by_column.items():
        is_positive = amounts.numbers > 0
        is_ambiguous = is_unit_inferred & amounts.stated_units.is_null() & is_positive
        _raise_for_ambiguous_units(table, column, is_ambiguous)
        non_pack_units = amounts.cell_units.set(amounts.is_in_packs, None)
        numbers = convert_to_row_units(table, column, amounts.numbers, non_pack_units, row_units)
        pack_sizes = numbers if column == "pack_size" else converted_columns["pack_size"]
        table.raise_for_invalid_rows(
            column,
            amounts.is_in_packs & pack_sizes.is_null() & is_positive,
            "is in packs",
            hint="Give the pack_size in its row.",
        )
        converted_packs = amounts.numbers * pack_sizes
        converted_columns[column] = converted_packs.zip_with(amounts.is_in_packs, numbers)
    return [row_units, costs, *converted_columns.values()]


def _parse_stock_amounts(table: InputTable, column: str) -> _StockAmounts:
    numbers, cell_units = parse_amounts(table, column)
    stated_units = cell_units.fill_null(repeat_header_unit(table, column))
    is_in_packs = pl.Series(
        [
            column != "pack_size" and normalize_unit(unit or "") in PACK_UNITS
            for unit in stated_units
        ],
        dtype=pl.Boolean,
    )
    return _StockAmounts(numbers, cell_units, stated_units, is_in_packs)


def _raise_for_ambiguous_units(table: InputTable, column: str, is_ambiguous: pl.Series) -> None:
    table.raise_for_invalid_rows(
        column,
        is_ambiguous,
        "has an ambiguous unit",
        hint="Specify the row's unit in the column unit.",
        code="ambiguous_value",
    )
