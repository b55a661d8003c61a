"""Parsing and conversion of the amounts in recipes, in units of weight, volume and count."""

from typing import NamedTuple

import polars as pl

from shelfcast.ingest.column_units import split_header_unit
from shelfcast.ingest.input_table import InputTable
from shelfcast.tables.units_of_measure import DEFAULT_COUNT_UNIT, get_conversion_ratio

# Every group is optional. `6 x 2 1/2 kg` has all five.
AMOUNT_PATTERN = (
    r"^(?:(?<multiplier>\d+) ?[x×] ?)?(?<number>[\d.,'’ ]*?\d)??"
    r"(?:(?:^|[ -]+)(?<numerator>\d+)/(?<denominator>[1-9]\d*))? *(?<unit>[\p{L}#][\p{L}. ]*)?$"
)
VULGAR_FRACTION_PATTERN = "([¼-¾⅐-⅞])"


class Amounts(NamedTuple):
    """The `numbers` of a column, and the `units` that follow them in their cells, if any."""

    numbers: pl.Series
    units: pl.Series


def parse_amounts(table: InputTable, column: str) -> Amounts:
    """Return the non-negative amounts in `column` of `table`, such as `1½ cups` or `6 x 2.5 kg`."""
    # NFKC expands ½ to three characters, so the space prevents 1½ from becoming 11/2.
    texts = table.parse_text(column).str.replace(VULGAR_FRACTION_PATTERN, " $1")
    texts = texts.str.normalize("NFKC").str.strip_chars().str.replace("\N{FRACTION SLASH}", "/")
    groups = texts.str.extract_groups(AMOUNT_PATTERN).struct.unnest()
    multipliers = groups["multiplier"].cast(pl.Float64)
    numerators = groups["numerator"].cast(pl.Float64)
    denominators = groups["denominator"].cast(pl.Float64)
    is_amount = groups["number"].is_not_null() | numerators.is_not_null()
    if (is_amount & (groups["number"] != texts).fill_null(True)).any():
        table = table.copy()  # The caller's table keeps the original cells for its messages.
        number_texts = groups["number"].fill_null("0").zip_with(is_amount, texts)
        table.replace_column(number_texts.alias(table.header_by_column[column]))
    numbers = table.parse_numbers(column, minimum=0) + (numerators / denominators).fill_null(0)
    return Amounts(numbers * multipliers.fill_null(1), groups["unit"].set(~is_amount, None))


def repeat_header_unit(table: InputTable, column: str) -> pl.Series:
    """Return the unit in the header of `column`, as in `quantity (g)`, or null, once per row."""
    unit = split_header_unit(table.header_by_column.get(column, "")).unit
    return pl.repeat(unit or None, len(table.frame), dtype=pl.String, eager=True)


def compute_conversion_ratios(source_units: pl.Series, target_units: pl.Series) -> pl.Series:
    """Return the factors from `source_units` to `target_units`, with null if incompatible.

    A null source unit has the factor 1, and a null target unit is `DEFAULT_COUNT_UNIT`.
    """
    ratios = [
        get_conversion_ratio(source_unit, target_unit or DEFAULT_COUNT_UNIT) if source_unit else 1.0
        for source_unit, target_unit in zip(source_units, target_units, strict=True)
    ]
    return pl.Series(ratios, dtype=pl.Float64)


def convert_to_row_units(
    table: InputTable, column: str, numbers: pl.Series, cell_units: pl.Series, row_units: pl.Series
) -> pl.Series:
    """Return the `numbers` of `column` in `table`, converted from `cell_units` to `row_units`."""
    ratios = compute_conversion_ratios(cell_units, row_units)
    table.raise_for_invalid_rows(
        column,
        ratios.is_null() & numbers.is_not_null(),
        "does not convert to the unit of its row",
        hint="Use the same unit for both.",
    )
    return numbers * ratios
