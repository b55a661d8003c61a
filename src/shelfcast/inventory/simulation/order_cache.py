"""Memoization of order decisions. A steady-state simulation meets the same state many times."""

from dataclasses import dataclass, field
from typing import NamedTuple, override

import numpy as np

from shelfcast.arrays import Ints
from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.perishable_newsvendor import (
    ORDER_DECISION_DTYPE,
    ORDER_LINE_DTYPE,
)
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.runtime.jit import compile_kernel, compile_subroutine

# The first 64-bit words of an `ORDER_LINE_DTYPE`: its series, its demand row and its arrival.
SERIES_WORD_INDEX, SOURCE_WORD_INDEX, ARRIVAL_WORD_INDEX = range(3)
# The columns of the hash table.
KEY_COLUMN, DECISION_COLUMN = range(2)
EMPTY_KEY = 0
# A new hash table has at least this many slots for each line of the call that creates it.
CACHE_SLOTS_PER_LINE = 8
HASH_MULTIPLIER = 0x2545F4914F6CDD1D


@dataclass
class OrderCache:
    """A hash table with linear probing. It is cleared when half full, to bound its memory."""

    # [slot, column]: the key, and the index into `decisions`. The length is a power of 2.
    slots: Ints = field(default_factory=lambda: np.zeros((0, 2), int))
    decisions: np.ndarray = field(default_factory=lambda: np.zeros(0, ORDER_DECISION_DTYPE))

    def ensure_capacity(self, line_count: int) -> None:
        """Clear and resize the table if `line_count` more decisions would half fill it."""
        if 2 * (len(self.decisions) + line_count) >= len(self.slots):
            self.slots = np.zeros((1 << (CACHE_SLOTS_PER_LINE * line_count).bit_length(), 2), int)
            self.decisions = self.decisions[:0]


class _KeyInputs(NamedTuple):
    """Everything that an order decision depends on. Floats are viewed as 64-bit integers."""

    line_words: Ints  # [line, word]
    demand_row_index: Ints  # [series]
    batch_units: Ints  # [series, batch]
    arrival_periods: Ints  # [series, batch]
    expiry_periods: Ints  # [series, batch]
    batch_counts: Ints  # [series]
    planning_period: int


@dataclass
class CachedSamplePaths(SamplePaths):
    """Sample paths that optimize each distinct order line once.

    Copies for other planning periods share the caches, and so must have the same demand.
    """

    cache_by_lifo_fraction: dict[float, OrderCache] = field(default_factory=dict)

    @override
    def optimize_orders(
        self, lines: np.ndarray, inventory: InventoryState, lifo_fraction: float
    ) -> np.ndarray:
        """Return the decision for each of `lines`, optimizing only those not in the cache."""
        cache = self.cache_by_lifo_fraction.setdefault(lifo_fraction, OrderCache())
        cache.ensure_capacity(len(lines))
        key_inputs = _KeyInputs(
            line_words=lines.view(np.int64).reshape(-1, ORDER_LINE_DTYPE.itemsize // 8),
            demand_row_index=self.demand_row_index,
            batch_units=inventory.units.view(np.int64),
            arrival_periods=inventory.arrival_period,
            expiry_periods=inventory.expiry_period,
            batch_counts=inventory.batch_counts,
            planning_period=self.planning_period,
        )
        decision_indices, missed_lines = np.empty((2, len(lines)), int)
        miss_count = _lookup_decisions(
            key_inputs, cache.slots, len(cache.decisions), decision_indices, missed_lines
        )
        new_decisions = super().optimize_orders(
            lines.take(missed_lines[:miss_count]), inventory, lifo_fraction
        )
        # NumPy concatenates integers faster than structured records.
        words = np.concatenate([cache.decisions.view(np.int64), new_decisions.view(np.int64)])
        cache.decisions = words.view(ORDER_DECISION_DTYPE)
        return cache.decisions.take(decision_indices)


@compile_subroutine
def _update_hash(key: int, word: int) -> int:
    key = (key ^ word) * HASH_MULTIPLIER
    return key ^ ((key >> 32) & 0xFFFFFFFF)


@compile_kernel
def _lookup_decisions(
    key_inputs: _KeyInputs,
    slots: Ints,
    decision_count: int,
    decision_indices: Ints,
    missed_lines: Ints,
) -> int:
    """Fill `decision_indices` [line] and the start of `missed_lines`; return the number of misses.

    A miss is inserted into `slots`, with the next free index after `decision_count`. Its key is a
    63-bit hash of everything that `optimize_order_lines` reads.
    """
    line_words, demand_rows, units, arrivals, expiries, batch_counts, planning_period = key_inputs
    slot_mask = len(slots) - 1
    miss_count = 0
    for line in range(len(line_words)):
        series = line_words[line, SERIES_WORD_INDEX]
        key = _update_hash(-1, demand_rows[series])
        for word in range(SOURCE_WORD_INDEX + 1, line_words.shape[1]):
            key = _update_hash(key, line_words[line, word])
        for batch in range(batch_counts[series]):
            periods_to_arrival = arrivals[series, batch] - planning_period
            if periods_to_arrival <= line_words[line, ARRIVAL_WORD_INDEX]:
                key = _update_hash(key, units[series, batch])
                key = _update_hash(key, max(periods_to_arrival, 0))
                key = _update_hash(key, expiries[series, batch] - planning_period)
        key |= 1  # No key may equal `EMPTY_KEY`.

        slot = (key >> 1) & slot_mask
        while slots[slot, KEY_COLUMN] != key and slots[slot, KEY_COLUMN] != EMPTY_KEY:
            slot = (slot + 1) & slot_mask
        if slots[slot, KEY_COLUMN] == EMPTY_KEY:
            slots[slot, KEY_COLUMN] = key
            slots[slot, DECISION_COLUMN] = decision_count + miss_count
            missed_lines[miss_count] = line
            miss_count += 1
        decision_indices[line] = slots[slot, DECISION_COLUMN]
    return miss_count
