"""Resolution of the ids in each table to the spellings that earlier tables established."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.ingest.cell_parsing import map_distinct_values
from shelfcast.ingest.input_table import InputTable
from shelfcast.tables.keys import normalize_id

# Excel exports a long number, such as a barcode, in rounded scientific notation.
ROUNDED_ID_PATTERN = re.compile(r"\d[.,]\d+E\+\d\d")
# The pairs of table and column that are the master lists of items and stores.
ID_DEFINING_COLUMNS = (("products", "item"), ("locations", "store"))


class IdMatches(NamedTuple):
    """How one table's ids relate to known ids that are spelled differently.

    `canonical_ids` maps an id to its known spelling. `ambiguities` maps an id that has no unique
    match to the reason, worded to follow the id in an error message.
    """

    canonical_ids: dict[str, str]
    ambiguities: dict[str, str]


@dataclass
class IdResolver:
    """The canonical spelling of each id, which is that of the first table to name it.

    Attributes:
        missing_keys: The key columns that the sales lack.
        known_ids: The canonical ids of each kind, such as `store`, `item` or `market`.
        none_token_by_column: For each user-defined text column of the sales, by normalized header,
            the token with which it says "none", if it has one.
        enum_dtypes: The columns that `resolve_column` returns as enums, with their types.
    """

    missing_keys: tuple[str, ...] = ()
    known_ids: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    none_token_by_column: dict[str, str | None] = field(default_factory=dict)
    enum_dtypes: dict[str, pl.Enum] = field(default_factory=dict)

    def resolve_column(
        self, table: InputTable, column: str, required: bool = False, id_kind: str = ""
    ) -> pl.Series:
        """Return `column` of `table` in canonical spelling, and register its new ids.

        An empty cell is null, or an error if `required`. A column that `table` or the sales lack is
        all null. `id_kind` is the kind of id that the column holds, if that is not its name.
        """
        raw_ids = table.parse_text(column, required)
        distinct_ids = table.get_distinct_text(column)
        if rounded_ids := sorted(filter(ROUNDED_ID_PATTERN.fullmatch, distinct_ids)):
            table.raise_for_invalid_rows(
                column,
                raw_ids.is_in(rounded_ids),
                "is an id that Excel has rounded",
                hint="Export the file again, with the column formatted as text.",
            )
        if column in self.missing_keys:
            if len(distinct_ids) > 1:
                raise InputError(
                    "missing_column",
                    f"the table names several {column}s, but the sales have no {column} column.",
                    source=table.label,
                    option=column,
                    hint=t"Name that column of the sales with {OptionName(column)}.",
                )
            return raw_ids.clear(len(raw_ids))
        canonical_ids, ambiguities = self.register_ids(
            id_kind or column,
            distinct_ids,
            is_sales=table.schema.name == "sales",
            is_master_list=(table.schema.name, column) in ID_DEFINING_COLUMNS,
        )
        for raw_id, reason in ambiguities.items():
            table.raise_for_invalid_rows(
                column,
                raw_ids == raw_id,
                reason,
                hint="Write the id in full.",
                code="ambiguous_value",
            )
        if column in self.enum_dtypes:
            return table.parse_enum(column, canonical_ids, self.enum_dtypes[column])
        if not canonical_ids:
            return raw_ids
        return map_distinct_values(raw_ids, lambda values: values.replace(canonical_ids))

    def register_ids(
        self, id_kind: str, raw_ids: set[str], is_sales: bool = True, is_master_list: bool = False
    ) -> IdMatches:
        """Match one table's `raw_ids` to the known ids of `id_kind`, and register the unmatched.

        If the table has two spellings, such as 7 and 007, they stay distinct ids in the sales
        (`is_sales`), and in a master list (`is_master_list`) if they start with a digit.
        """
        known_ids = self.known_ids[id_kind]
        new_ids = raw_ids - known_ids
        matches = IdMatches({}, {})
        if known_ids and new_ids:
            known_spellings = defaultdict(list)
            for known_id in sorted(known_ids):
                known_spellings[normalize_id(known_id)].append(known_id)
            for new_id in sorted(new_ids):
                candidates = known_spellings[normalize_id(new_id)]
                if is_sales or (is_master_list and new_id[0].isdigit()):
                    candidates = [known_id for known_id in candidates if known_id not in raw_ids]
                if len(candidates) > 1:
                    matches.ambiguities[new_id] = f"could be {format_truncated_list(candidates)}"
                elif candidates and is_sales and candidates[0] in matches.canonical_ids.values():
                    matches.ambiguities[new_id] = f"and another id could each be {candidates[0]}"
                elif candidates:
                    matches.canonical_ids[new_id] = candidates[0]
        known_ids.update(raw_ids - set(matches.canonical_ids))
        return matches

    def resolve_key_column(self, table: InputTable, column: str) -> pl.Series:
        """Return the key `column` of a `table` in which every row names one store and one item.

        The table may omit the column if only one such id is known.
        """
        if not table.has_column(column) and len(self.known_ids[column]) == 1:
            (only_id,) = self.known_ids[column]
            return pl.repeat(only_id, len(table.frame), eager=True).alias(column)
        if column not in self.missing_keys:
            table.require_column(column)
        return self.resolve_column(table, column, required=True).fill_null("")
