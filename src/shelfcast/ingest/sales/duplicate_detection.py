"""Detection of an export that was pasted into a table twice.

Two equal lines are often two sales, so they count as copies only if chance cannot explain their
number. The evidence is measured in bits, as -log2 of the probability of a coincidence: 10 bits are
odds of about one in a thousand.

In this module, a key is an integer that encodes a store, a date and an item, and a store-day is
the set of keys with one store and date.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints

DUPLICATE_KEY_COLUMNS = ("store", "date", "item")
# Rows are duplicates only if -log2 of the probability of a chance match is at least this.
MIN_EVIDENCE_BITS = 10
# A sample of this many repeated keys usually distinguishes transaction lines from daily rows.
LAYOUT_SAMPLE_KEYS = 500
# A table may have daily rows if less than this fraction of its repeated keys has unequal lines.
MAX_UNEQUAL_KEY_FRACTION = 0.3
# A series is evidence only if two of its days have equal units with less than this probability.
MAX_MATCH_PROBABILITY = 0.5
# In daily rows, at least this fraction of the repeated keys must be exact copies.
MIN_COPIED_KEY_FRACTION = 0.8
# The evidence that is subtracted for a repeated key with unequal lines.
MISMATCH_PENALTY_BITS = 4
# The evidence that is subtracted when the number of copies changes within a run of days.
COPY_COUNT_CHANGE_PENALTY_BITS = 2
# If more than this fraction of lines occurs once per copy, real sales are taken to be distinct.
MIN_DISTINCT_LINE_FRACTION = 0.99
# The maximum number of copies of a run whose days all have the same total units.
MAX_CONSTANT_RUN_COPIES = 3

# Given row indices, this returns a hash of all source cells in each of those rows.
type RowHasher = Callable[[Ints], pl.Series]


class _KeyShape(NamedTuple):
    """The size of the range of codes in each of `DUPLICATE_KEY_COLUMNS`."""

    store_count: int
    date_count: int
    item_count: int


@dataclass(frozen=True)
class _KeyedRows:
    """A table's rows, indexed by key.

    Keys are below `key_count`. If they were renumbered to be dense, `packed_keys` maps each to
    its flat index in `shape`; otherwise the key is that index.
    """

    row_keys: Ints  # [row]
    key_count: int
    shape: _KeyShape
    packed_keys: Ints | None  # [key]
    units: pl.Series  # [row]
    hash_rows: RowHasher

    def decode_keys(self, keys: Ints) -> pl.DataFrame:
        """Return `keys` with their zero-based store, date and item codes."""
        packed = pl.col("key") if self.packed_keys is None else pl.Series(self.packed_keys[keys])
        _, date_count, item_count = self.shape
        return pl.DataFrame({"key": keys.astype(self.row_keys.dtype)}).with_columns(
            store=packed // (date_count * item_count),
            date=packed // item_count % date_count,
            item=packed % item_count,
        )

    def load_rows(self, keys: Ints) -> pl.DataFrame:
        """Return the rows that have one of `keys`, with `units`, `row_index` and `line_hash`."""
        is_selected = np.zeros(self.key_count, bool)
        is_selected[keys] = True
        row_indices = np.flatnonzero(is_selected[self.row_keys])
        return self.decode_keys(self.row_keys[row_indices]).with_columns(
            units=self.units.gather(row_indices),
            row_index=row_indices,
            line_hash=self.hash_rows(row_indices),
        )


def find_duplicate_rows(rows: pl.DataFrame, hash_rows: RowHasher) -> Ints:
    """Return the indices of the `rows` that are copies from a repeated export.

    The `store` and `item` columns must be enums. Rows are equal if `hash_rows` agrees on them.
    """
    if len(rows) < 2:
        return np.arange(0)
    row_keys, shape = _encode_keys(rows)
    key_count, packed_keys = math.prod(shape), None
    if key_count > 4 * len(rows) + 10**6:  # The keys are too sparse to index an array.
        if np.diff(np.sort(row_keys)).all():  # Sorting is much faster than renumbering.
            return np.arange(0)
        packed_keys, row_keys = np.unique(row_keys, return_inverse=True)
        key_count = len(packed_keys)
    is_present = np.zeros(key_count, bool)
    is_present[row_keys] = True
    if np.count_nonzero(is_present) == len(rows):
        return np.arange(0)
    units = rows["units"].fill_null(0)
    keyed_rows = _KeyedRows(row_keys, key_count, shape, packed_keys, units, hash_rows)
    present_keys = np.flatnonzero(is_present)
    row_counts = np.bincount(row_keys, minlength=key_count)[is_present]
    if _is_daily_layout(keyed_rows, present_keys[row_counts > 1]):
        duplicate_indices = _find_duplicate_daily_rows(keyed_rows, present_keys, row_counts)
        if duplicate_indices is not None:
            return duplicate_indices
    return _find_duplicate_transaction_lines(keyed_rows, present_keys, row_counts)


def drop_rows_by_index(rows: pl.DataFrame, row_indices: Ints) -> pl.DataFrame:
    """Return `rows` without those at `row_indices`."""
    return rows.filter(pl.repeat(True, len(rows), eager=True).scatter(row_indices, False))


def _encode_keys(rows: pl.DataFrame) -> tuple[Ints, _KeyShape]:
    """Return each row's flat index in a [store, date, item] array, and that array's shape."""
    key, sizes = pl.lit(0), []
    for column in DUPLICATE_KEY_COLUMNS:
        codes = rows[column].to_physical()
        min_code, max_code = cast(int, codes.min()), cast(int, codes.max())
        sizes.append(max_code - min_code + 1)
        dtype = pl.Int32 if math.prod(sizes) < 2**31 else pl.Int64
        key = key.cast(dtype) * sizes[-1] + (pl.col(column).to_physical().cast(dtype) - min_code)
    row_keys = rows.lazy().select(key).collect(engine="streaming").to_series().to_numpy()
    return row_keys, _KeyShape(*sizes)


def _is_daily_layout(keyed_rows: _KeyedRows, repeated_keys: Ints) -> bool:
    """Return True if the rows of most `repeated_keys` are equal, unlike transaction lines."""
    sample = keyed_rows.load_rows(repeated_keys[:: len(repeated_keys) // LAYOUT_SAMPLE_KEYS + 1])
    is_unequal = sample.group_by("key").agg(pl.col("line_hash").n_unique() > 1)["line_hash"]
    return is_unequal.to_numpy().mean() < MAX_UNEQUAL_KEY_FRACTION


def _find_duplicate_daily_rows(
    keyed_rows: _KeyedRows, present_keys: Ints, row_counts: Ints
) -> Ints | None:
    """Return the indices of copies in a table of daily rows, or None if the evidence is too weak.

    The evidence is the exact repetition of units that otherwise vary from day to day.
    `row_counts` is the number of rows with each of `present_keys`.
    """
    units_by_key = np.zeros(keyed_rows.key_count)
    units_by_key[keyed_rows.row_keys] = keyed_rows.units.to_numpy()
    keys = keyed_rows.decode_keys(present_keys).with_columns(
        row_count=row_counts, units=units_by_key[present_keys]
    )
    if keys["units"].min() == keys["units"].max():
        return None
    is_repeated = pl.col("row_count") > 1
    series_columns = ("store", "item")
    value_frequency = pl.len().over(*series_columns, "units") / pl.len().over(series_columns)
    informative_keys = (
        keys.with_columns(match_probability=value_frequency.mean().over(series_columns))
        .filter(pl.col("match_probability") < MAX_MATCH_PROBABILITY)
        .filter(is_repeated)
    )
    if informative_keys.is_empty():
        return None
    rows = keyed_rows.load_rows(keys.filter(is_repeated)["key"].to_numpy())
    rows = rows.with_columns(is_exact_copy=pl.col("line_hash").n_unique().over("key") == 1)
    copied_keys = informative_keys.join(rows.filter("is_exact_copy"), on="key", how="semi")
    match_bits = -np.log2(copied_keys["match_probability"].to_numpy()).sum()
    evidence_bits = match_bits - MISMATCH_PENALTY_BITS * (len(informative_keys) - len(copied_keys))
    min_copied_count = MIN_COPIED_KEY_FRACTION * len(informative_keys)
    if len(copied_keys) < min_copied_count or evidence_bits < MIN_EVIDENCE_BITS:
        return None
    return _select_earlier_copies(rows)


def _select_earlier_copies(rows: pl.DataFrame) -> Ints:
    """Return the indices of the daily `rows` that a later row repeats or supersedes.

    The first export may have ended in the middle of a day that the second one holds in full.
    """
    copied_dates = rows.filter("is_exact_copy")["date"]
    is_in_overlap = pl.col("date").is_between(copied_dates.min(), pl.lit(copied_dates.max()) + 1)
    line = pl.struct("key", "line_hash")
    has_unique_line = (is_in_overlap & (pl.col("units") >= 0) & ~line.is_duplicated()).any()
    is_revised = has_unique_line.over("key") & (pl.col("units").min().over("key") >= 0)
    is_earlier_copy = ~line.is_last_distinct() | (is_revised & ~pl.col("key").is_last_distinct())
    return rows.filter(is_earlier_copy)["row_index"].to_numpy()


def _find_duplicate_transaction_lines(
    keyed_rows: _KeyedRows, present_keys: Ints, row_counts: Ints
) -> Ints:
    """Return the indices of copies in runs of store-days on which every line is repeated.

    `row_counts` is the number of rows with each of `present_keys`.
    """
    packed_keys = present_keys if keyed_rows.packed_keys is None else keyed_rows.packed_keys
    starts_store_day = np.diff(packed_keys // keyed_rows.shape.item_count, prepend=-1) > 0
    # A store-day can be a copy only if the row counts of its items have a common factor.
    is_candidate = np.gcd.reduceat(row_counts, np.flatnonzero(starts_store_day)) > 1
    if not is_candidate.any():
        return np.arange(0)
    keys = keyed_rows.decode_keys(present_keys).with_columns(
        row_count=row_counts, store_day=starts_store_day.cumsum() - 1
    )
    rows = _load_store_day_lines(keyed_rows, keys, is_candidate)
    copy_counts = np.gcd.reduceat(
        rows["occurrence_count"].to_numpy(), rows["store_day"].arg_unique().to_numpy()
    )
    store_days = pl.DataFrame(
        {"store_day": np.flatnonzero(is_candidate), "copy_count": copy_counts}
    )
    rows = rows.join(store_days, on="store_day").filter(pl.col("copy_count") > 1)
    # The threshold has a Bonferroni correction for the number of store-days.
    rows = _filter_significant_runs(rows, keys, MIN_EVIDENCE_BITS + np.log2(len(is_candidate)))
    is_copy = pl.col("occurrence_index") >= pl.col("occurrence_count") / pl.col("copy_count")
    duplicate_indices = rows.filter(is_copy)["row_index"]
    distinct_line_count = (rows["occurrence_count"] == rows["copy_count"]).sum()
    if len(rows) and distinct_line_count > MIN_DISTINCT_LINE_FRACTION * len(rows):
        # No two real sales are equal here, so equal lines are also copies on the adjacent days,
        # where an export may have started or ended.
        is_adjacent = _mask_adjacent_store_days(rows["store_day"].to_numpy(), len(is_candidate))
        adjacent_rows = _load_store_day_lines(keyed_rows, keys, is_adjacent)
        adjacent_rows = adjacent_rows.join(rows.select("store").unique(), on="store")
        adjacent_indices = adjacent_rows.filter(pl.col("occurrence_index") > 0)["row_index"]
        duplicate_indices = pl.concat([duplicate_indices, adjacent_indices])
    return duplicate_indices.to_numpy()


def _load_store_day_lines(
    keyed_rows: _KeyedRows, keys: pl.DataFrame, store_day_mask: Bools
) -> pl.DataFrame:
    """Return the rows of the masked store-days, with equal lines counted and numbered."""
    selected_keys = keys.filter(store_day_mask[keys["store_day"].to_numpy()])
    rows = keyed_rows.load_rows(selected_keys["key"].to_numpy())
    rows = rows.join(selected_keys.select("key", "store_day"), on="key")
    line_columns = ("key", "line_hash")
    return rows.sort("store_day", "row_index").with_columns(
        occurrence_count=pl.len().over(line_columns),
        occurrence_index=pl.int_range(pl.len()).over(line_columns),
    )


def _mask_adjacent_store_days(store_days: Ints, store_day_count: int) -> Bools:
    """Return a mask of the store-days directly before or after a run of `store_days`."""
    is_in_run = np.zeros(store_day_count, bool)
    is_in_run[store_days] = True
    return ~is_in_run & (np.r_[is_in_run[1:], False] | np.r_[False, is_in_run[:-1]])


def _filter_significant_runs(
    rows: pl.DataFrame, keys: pl.DataFrame, min_bits: float
) -> pl.DataFrame:
    """Return the `rows` in runs of consecutive store-days with at least `min_bits` of evidence."""
    store_days = rows.group_by("store_day").agg(
        pl.first("store", "date", "copy_count"),
        line_count=(pl.col("occurrence_index") == 0).sum(),
        units_per_copy=(pl.col("units").sum() / pl.first("copy_count")).round(6),
        first_row_index=pl.min("row_index"),
        last_row_index=pl.max("row_index"),
    )
    starts_run = (pl.col("store_day").diff() != 1) | (pl.col("store") != pl.col("store").shift())
    store_days = store_days.sort("store_day").with_columns(run=starts_run.fill_null(True).cum_sum())
    runs = store_days.group_by("run").agg(
        pl.sum("line_count"),
        pl.max("copy_count"),
        start_date=pl.min("date"),
        end_date=pl.max("date"),
        change_count=(pl.col("copy_count").diff() != 0).sum(),
        has_varying_units=(pl.col("units_per_copy").n_unique() > 1) | (pl.len() == 1),
        has_separate_copies=pl.max("first_row_index") < pl.min("last_row_index"),
    )
    runs = runs.with_columns(
        evidence_bits=pl.col("line_count") * _estimate_bits_per_line(runs, keys)
        - COPY_COUNT_CHANGE_PENALTY_BITS * pl.col("change_count")
    )
    # If every day has the same lines, only their order can reveal a second export.
    is_plausible = pl.col("has_varying_units") | (
        pl.col("has_separate_copies") & (pl.col("copy_count") <= MAX_CONSTANT_RUN_COPIES)
    )
    significant_runs = runs.filter(pl.col("evidence_bits") >= min_bits, is_plausible)
    store_days = store_days.join(significant_runs, on="run", how="semi")
    return rows.join(store_days, on="store_day", how="semi")


def _estimate_bits_per_line(runs: pl.DataFrame, keys: pl.DataFrame) -> Floats:
    """Return the evidence of one repeated line in each of `runs`, which is at least 1 bit.

    The probability of a coincidence is the Laplace-smoothed fraction of the `keys` outside the
    run's dates that have several rows.
    """
    days = (
        keys.group_by("date")
        .agg(repeated_key_count=(pl.col("row_count") > 1).sum(), key_count=pl.len())
        .sort("date")
    )
    start_indices = days["date"].search_sorted(runs["start_date"]).to_numpy()
    end_indices = days["date"].search_sorted(runs["end_date"]).to_numpy()

    def sum_outside_runs(column: str) -> Ints:
        prefix_sums = np.r_[0, days[column].cum_sum().to_numpy()]
        return prefix_sums[-1] - prefix_sums[end_indices + 1] + prefix_sums[start_indices]

    probability = (sum_outside_runs("repeated_key_count") + 1) / (sum_outside_runs("key_count") + 2)
    return -np.log2(np.minimum(probability, 0.5))
