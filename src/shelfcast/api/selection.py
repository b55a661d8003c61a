"""Select rows by the stores or items that a Python caller names."""

import polars as pl

from shelfcast.arrays import Bools
from shelfcast.config.argument_types import Names
from shelfcast.errors import InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.tables.keys import normalize_id


def build_id_mask(table: pl.DataFrame, key: str, ids: Names, table_label: str) -> Bools:
    """Return a [row] mask of the rows of `table` whose column `key` is one of `ids`.

    An id matches exactly, or else after normalization. Raise `InputError`, naming the table by
    `table_label`, if `ids` is empty or one of them matches nothing.
    """
    known_ids = set(table[key].unique()) if key in table.columns else set()
    id_by_spelling = {normalize_id(known_id): known_id for known_id in known_ids}
    id_by_spelling |= {known_id: known_id for known_id in known_ids}
    spellings = list(map(str, [ids] if isinstance(ids, str | int) else ids))
    matches = {
        spelling: id_by_spelling.get(spelling, id_by_spelling.get(normalize_id(spelling)))
        for spelling in spellings
    }
    unknown_ids = [spelling for spelling, match in matches.items() if match is None]
    if unknown_ids or not matches:
        raise InputError(
            "unknown_id",
            f"{table_label} has no {key} {format_truncated_list(unknown_ids)}.",
            hint=f"It has {format_truncated_list(sorted(known_ids)) or 'none'}.",
        )
    return table[key].is_in(list(matches.values())).to_numpy()
