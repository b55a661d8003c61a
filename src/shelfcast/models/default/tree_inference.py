"""Bit-parallel evaluation of LightGBM's trees.

LightGBM traverses each tree once for each row, which would dominate the cost of a large forecast.
Here 64 rows are the bits of a word, so that one bitwise operation routes all of them at a split.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shelfcast.arrays import Bools, Floats, Ints

type RowBitmaps = NDArray[np.uint64]

ROWS_PER_WORD = 64
TREE_INFERENCE_CHUNK_ROWS = 8192  # The rows whose bitmaps fit in the processor's cache.

# Bits of a split's `decision_type` in LightGBM's model format.
DEFAULT_LEFT_BIT = 2
MISSING_TYPE_NAN_BIT = 8


class FeatureConditions(NamedTuple):
    """The distinct conditions `value <= threshold` that any tree applies to one feature."""

    feature_column: int
    thresholds: Floats  # [condition, 1]
    nan_goes_left: Bools  # [condition, 1]


@dataclass(frozen=True)
class BitParallelForest:
    """Trees that are padded to one size. A tree's nodes are numbered splits first, then leaves."""

    split_conditions: list[FeatureConditions]
    condition_indices: Ints  # [split, tree]: indices into the concatenated `split_conditions`
    child_indices: Ints  # [left or right, split, tree]: node indices
    leaf_values: Floats  # [tree, leaf]

    @classmethod
    def from_model_string(cls, model_string: str) -> Self:
        """Return the trees of `Booster.model_to_string`, which must have no categorical splits."""
        trees = [
            dict(line.split("=") for line in section.partition("\n\n")[0].splitlines()[1:])
            for section in model_string.split("\nTree=")[1:]
        ]
        leaf_count = max([2, *(int(tree["num_leaves"]) for tree in trees)])
        split_count = leaf_count - 1

        def parse_split_field(name: str, padding: int) -> Ints:
            return _parse_tree_field(trees, name, split_count, padding).astype(int).T

        feature_columns = parse_split_field("split_feature", 0)
        decision_types = parse_split_field("decision_type", 0)
        thresholds = _parse_tree_field(trees, "threshold", split_count, 0).T.clip(-3e38, None)
        # If a split saw no NaN in training, LightGBM treats NaN as 0.
        nan_goes_left = np.where(
            decision_types & MISSING_TYPE_NAN_BIT,
            decision_types & DEFAULT_LEFT_BIT > 0,
            thresholds >= 0,
        )
        splits = np.stack([feature_columns, _round_down_to_float32(thresholds), nan_goes_left], -1)
        conditions, condition_indices = np.unique(
            splits.reshape(-1, 3), axis=0, return_inverse=True
        )
        group_starts = np.flatnonzero(np.diff(conditions[:, 0])) + 1
        feature_groups = np.split(conditions, group_starts) if trees else []

        # LightGBM writes leaf n as the child ~n.
        children = np.stack(
            [parse_split_field("left_child", -1), parse_split_field("right_child", -1)]
        )
        return cls(
            split_conditions=[
                FeatureConditions(
                    int(group[0, 0]), group[:, 1:2].astype(np.float32), group[:, 2:] > 0
                )
                for group in feature_groups
            ],
            condition_indices=condition_indices.reshape(feature_columns.shape),
            child_indices=np.where(children < 0, split_count + ~children, children),
            leaf_values=_parse_tree_field(trees, "leaf_value", leaf_count, 0).astype(np.float32),
        )

    def compute_score(self, inputs: Floats) -> Floats:
        """Return the [row] sums of all trees' outputs, for the float32 `inputs` [feature, row]."""
        row_count = inputs.shape[1]
        if not (self.split_conditions and row_count):
            return np.zeros(row_count, np.float32)
        scores = []
        for start in range(0, row_count, TREE_INFERENCE_CHUNK_ROWS):
            chunk = inputs[:, start : start + TREE_INFERENCE_CHUNK_ROWS]
            chunk = np.pad(chunk, ((0, 0), (0, -chunk.shape[1] % ROWS_PER_WORD)))
            scores.append(self._sum_leaf_values(self._compute_leaf_bitmaps(chunk)))
        return np.concatenate(scores)[:row_count]

    def _compute_leaf_bitmaps(self, inputs: Floats) -> RowBitmaps:
        """Return [leaf, tree, word]: the rows that reach each leaf."""
        packed_results = []
        for feature_column, thresholds, nan_goes_left in self.split_conditions:
            goes_left = inputs[feature_column] <= thresholds
            is_missing = np.isnan(inputs[feature_column])
            if is_missing.any():
                goes_left |= is_missing & nan_goes_left
            packed_results.append(np.packbits(goes_left, axis=1))
        condition_bitmaps = np.concatenate(packed_results).view(np.uint64)

        split_count, tree_count = self.condition_indices.shape
        word_count = condition_bitmaps.shape[1]
        node_bitmaps = np.zeros((2 * split_count + 1, tree_count, word_count), np.uint64)
        node_bitmaps[0] = ~np.uint64(0)
        trees = np.arange(tree_count)
        for split in range(split_count):  # A split's index is greater than its parent's.
            left_rows = node_bitmaps[split] & condition_bitmaps[self.condition_indices[split]]
            node_bitmaps[self.child_indices[0, split], trees] |= left_rows
            node_bitmaps[self.child_indices[1, split], trees] |= node_bitmaps[split] ^ left_rows
        return node_bitmaps[split_count:]

    def _sum_leaf_values(self, leaf_bitmaps: RowBitmaps) -> Floats:
        """Decode each row's leaf index one bit at a time, and sum the values over the trees."""
        leaf_count, tree_count, word_count = leaf_bitmaps.shape
        leaves = np.arange(leaf_count, dtype=np.min_scalar_type(leaf_count - 1))
        leaf_indices = np.zeros((tree_count, ROWS_PER_WORD * word_count), leaves.dtype)
        for bit in reversed(range((leaf_count - 1).bit_length())):
            has_bit = (leaves >> bit) & 1 > 0
            rows_with_bit = np.bitwise_or.reduce(leaf_bitmaps[has_bit])
            leaf_indices += leaf_indices  # Shift left by one bit.
            leaf_indices += np.unpackbits(rows_with_bit.view(np.uint8), axis=1)
        score = np.zeros(leaf_indices.shape[1], np.float32)
        for tree_values, tree_leaf_indices in zip(self.leaf_values, leaf_indices, strict=True):
            score += tree_values.take(tree_leaf_indices, mode="wrap")
        return score


def _parse_tree_field(trees: list[dict[str, str]], name: str, size: int, padding: float) -> Floats:
    """Return [tree, size]: the numbers in each tree's field `name`, followed by `padding`."""
    values = np.full((len(trees), size), padding, float)
    for tree_values, tree in zip(values, trees, strict=True):
        tokens = tree[name].split()
        tree_values[: len(tokens)] = tokens
    return values


def _round_down_to_float32(thresholds: Floats) -> Floats:
    """Return float32 thresholds with which every float32 compares as it does with `thresholds`."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
