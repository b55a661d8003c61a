"""Transfer of an item's history to its successor, as the products' column `replaces` specifies."""

from dataclasses import replace

import polars as pl

from shelfcast.errors import InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs

# For each store, or None for all stores, the id of the item that succeeds each replaced id.
type SuccessorMap = dict[str | None, dict[str, str]]


def apply_item_replacements(inputs: Inputs, log: RunLog) -> Inputs:
    """Return `inputs` with each replaced item under its latest id, and list the pairs in `log`.

    The products and the undated joins describe each id separately, and are unchanged.
    """
    if inputs.products is None or not inputs.products["replaces"].count():
        return inputs
    successors = _build_successor_map(inputs.products, inputs.source_labels["products"])
    descriptions = {
        f"{old_id} as {new_id}"
        for replacements in successors.values()
        for old_id, new_id in replacements.items()
    }
    log.info(f"Read under their new ids: {format_truncated_list(sorted(descriptions))}.")

    def replace_optional_ids(rows: pl.DataFrame | None) -> pl.DataFrame | None:
        return None if rows is None else replace_item_ids(rows, successors)

    return replace(
        inputs,
        sales=replace(inputs.sales, rows=inputs.sales.rows.map(replace_item_ids, successors)),
        entries=_replace_entry_item_ids(inputs.entries, successors),
        menu=replace_optional_ids(inputs.menu),
        future=replace_optional_ids(inputs.future),
        overrides=replace_optional_ids(inputs.overrides),
        joins=[
            replace_item_ids(join, successors) if "first_day" in join else join
            for join in inputs.joins
        ],
    )


def replace_item_ids(rows: pl.DataFrame, successors: SuccessorMap) -> pl.DataFrame:
    """Return `rows` with `item` mapped by `successors`. An enum gains the new ids as categories."""
    old_items = pl.col("item").cast(pl.String)
    new_items = old_items.replace(successors.get(None, {}))
    for store, replacements in successors.items():
        if store is not None:
            is_store = pl.col("store").cast(pl.String) == store
            new_items = pl.when(is_store).then(old_items.replace(replacements)).otherwise(new_items)
    dtype = rows["item"].dtype
    if isinstance(dtype, pl.Enum):
        new_ids = (item for replacements in successors.values() for item in replacements.values())
        dtype = pl.Enum(sorted({*dtype.categories, *new_ids}))
    return rows.with_columns(item=new_items.cast(dtype))


def _replace_entry_item_ids(entries: pl.DataFrame, successors: SuccessorMap) -> pl.DataFrame:
    """Return `entries` with their items replaced, and without the stops of replaced items.

    A recall applies to the old id only, because the successor is often the corrected product.
    """
    lines = replace_item_ids(entries, successors)
    return lines.filter((pl.col("kind") != "stop") | (pl.col("item") == entries["item"]))


def _build_successor_map(products: pl.DataFrame, label: str) -> SuccessorMap:
    """Return the latest successor of each replaced item. `label` names `products` in errors."""
    rows = products.filter(pl.col("replaces") != pl.col("item")).select("store", "replaces", "item")
    conflicts = rows.filter(pl.struct("store", "replaces").is_duplicated())
    if len(conflicts):
        raise InputError(
            "conflicting_rows",
            f"{conflicts['replaces'][0]} is replaced by "
            f"{format_truncated_list(conflicts['item'])}.",
            source=label,
            column="replaces",
            hint="Only one item can inherit its history; give the others a `like` in the menu.",
        )
    direct_successors: SuccessorMap = {}
    for store, old_id, new_id in rows.rows():
        direct_successors.setdefault(store, {})[old_id] = new_id
    successors: SuccessorMap = {}
    for store, store_replacements in direct_successors.items():
        replacements = direct_successors.get(None, {}) | store_replacements
        successors[store] = {
            old_id: _find_latest_successor(old_id, replacements, label) for old_id in replacements
        }
    return successors


def _find_latest_successor(item: str, replacements: dict[str, str], label: str) -> str:
    """Return the end of the chain of `replacements` that starts at `item`. A cycle is an error."""
    chain = [item]
    while chain[-1] in replacements:
        successor = replacements[chain[-1]]
        if successor in chain:
            raise InputError(
                "conflicting_rows",
                f"{format_truncated_list(chain)} form a replacement cycle.",
                source=label,
                column="replaces",
                hint="Leave the cell empty for the oldest of them.",
            )
        chain.append(successor)
    return chain[-1]
