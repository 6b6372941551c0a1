"""The sum of many of LightGBM's trees, read from its model text.

LightGBM walks one row down one tree at a time, and mostly waits on branches. Here a set of rows is a string of bits,
and the splits are replayed in the order in which they were grown, each on many trees at once. That is about ten times
as fast. And since only NumPy follows the indices, a damaged file can neither crash nor hang it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_END_OF_TREES = "\nend of trees\n"  # what follows it plays no part in predicting
_BYTE = 256  # a leaf's number is held in one
_LEAF_GRAIN = 2.0**-44  # multiples of it add up exactly, so a row's sum does not depend on the rows beside it

# The bits of a split's `decision_type`. No split of demur's takes zero for a gap.
_ON_CATEGORIES = 1
_GAP_GOES_LEFT = 2
_ZERO_IS_GAP = 4
_SAW_GAPS = 8  # if not, a gap goes where zero does

# These keep the work within the processor's cache. A cell is a row's entry for a test or a tree.
_THRESHOLDS_IN_BATCH = 16
_CELLS_AS_BYTES = 2**18
_CELLS_AS_FLOATS = 2**16
_SHORT_BUFFER = 512  # with its usual one, NumPy copies rows of a few thousand cells to compare them


@dataclass(frozen=True, eq=False, kw_only=True)
class _Tests:
    """The different questions that the splits ask. A row that passes goes right. Those on numbers come first."""

    column: np.ndarray  # (batches) of numbers
    gap: np.ndarray  # (batches, 1) what a gap counts as, so that it fails or passes
    thresholds: np.ndarray  # (batches, tests, 1)
    categories: dict[int, np.ndarray]  # by column, (tests, codes) which pass; the last code stands for any other

    @classmethod
    def of(cls, splits: pd.DataFrame, sets: np.ndarray) -> tuple[Self, np.ndarray]:
        """The tests, and the one that each split makes. `sets` has the words of those on categories."""
        test = np.empty(len(splits), int)
        threshold = np.nan_to_num(splits["threshold"].to_numpy())  # an infinite one would stop a gap too
        batches: list[tuple[int, float, np.ndarray]] = []
        categories = {}
        count = 0
        groups: dict = splits.groupby(["on_categories", "column", "gap_passes"]).indices
        for (on_categories, column, gap_passes), alike in sorted(groups.items()):
            if on_categories:
                distinct, which = np.unique(sets[threshold[alike].astype(int)], axis=0, return_inverse=True)
                categories[column] = np.unpackbits(distinct.view(np.uint8), axis=1, bitorder="little") == 0
            else:
                distinct, which = np.unique(threshold[alike], return_inverse=True)
                distinct = np.append(distinct, np.zeros(-len(distinct) % _THRESHOLDS_IN_BATCH))
                gap = np.inf if gap_passes else -np.inf
                batches += [(column, gap, batch) for batch in distinct.reshape(-1, _THRESHOLDS_IN_BATCH)]
            test[alike] = count + which.ravel()
            count += len(distinct)
        return cls(
            column=np.array([batch[0] for batch in batches], int),
            gap=np.array([batch[1] for batch in batches])[:, None],
            thresholds=np.array([batch[2] for batch in batches]).reshape(-1, _THRESHOLDS_IN_BATCH, 1),
            categories=categories,
        ), test

    def passed(self, values: np.ndarray) -> np.ndarray:
        """(tests, bytes) with a bit for each row."""
        rows = len(values)
        passed = np.empty((self.thresholds.size + sum(map(len, self.categories.values())), (rows + 7) // 8), np.uint8)
        end = 0
        with np.errstate():  # which restores the buffer's size
            np.setbufsize(_SHORT_BUFFER)
            for block in self._in_blocks(np.ascontiguousarray(values.T, float)):
                passed[end : end + len(block)] = np.packbits(block, axis=1)
                end += len(block)
        return passed

    def _in_blocks(self, by_column: np.ndarray) -> Iterator[np.ndarray]:
        """(tests, rows) whether each row passes, for a few tests at a time."""
        rows = by_column.shape[1]
        has_gaps = np.isnan(by_column).any()
        for batches in _blocks(len(self.column), _CELLS_AS_BYTES // (_THRESHOLDS_IN_BATCH * rows)):
            cells = by_column.take(self.column[batches], axis=0)
            if has_gaps:
                np.copyto(cells, self.gap[batches], where=np.isnan(cells))
            yield (cells[:, None] > self.thresholds[batches]).reshape(-1, rows)
        for column, passes in self.categories.items():
            codes = np.fmin(by_column[column], passes.shape[1] - 1).astype(int)  # a gap, like -1, gets the last
            yield from (passes[few].take(codes, axis=1) for few in _blocks(len(passes), _CELLS_AS_BYTES // rows))


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest:
    """Split j of a tree divides one of its leaves, and the rows that pass its test go to the new leaf j + 1.

    Looking up a value costs the most. So small trees of one output are bundled, with one value for all their leaves.
    """

    columns: int
    outputs: int  # the bundles take them in turn
    tests: _Tests
    test: np.ndarray  # (splits, trees in a bundle, bundles)
    divided: np.ndarray  # the same; a tree that has no split j has the leaf j + 1 here, which is empty
    value: np.ndarray  # (bundles, leaves ** trees in a bundle)

    @classmethod
    def read(cls, models: Sequence[str]) -> Self:
        """All the trees of these models. Raises ValueError, IndexError or OverflowError if they are damaged."""
        bodies = [model[: model.index(_END_OF_TREES) + 1] for model in models]
        ((columns, outputs),) = set(map(_shape, bodies))
        text = "".join(bodies)
        leaves = _entries(text, "num_leaves", int, np.ones(text.count("\nTree=")))
        _require(((leaves > 0) & (leaves <= _BYTE)).all() and "\nis_linear=1" not in text)
        leaf_value = _entries(text, "leaf_value", float, leaves)
        column, threshold, kind, left, right = (
            _entries(text, key, float if key == "threshold" else int, leaves - 1)
            for key in ("split_feature", "threshold", "decision_type", "left_child", "right_child")
        )
        _require(np.isfinite(leaf_value).all() and ((column >= 0) & (column < columns)).all())
        _require(not (kind & _ZERO_IS_GAP).any())
        width = int(leaves.max(initial=1))
        tree, leaf = np.nonzero(np.arange(width) < leaves[:, None])
        of_split, split = tree[leaf > 0], leaf[leaf > 0] - 1

        on_categories = kind & _ON_CATEGORIES > 0
        gap_passes = np.where(kind & _SAW_GAPS, kind & _GAP_GOES_LEFT == 0, threshold < 0) | on_categories
        sets, threshold[on_categories] = _category_sets(text, of_split[on_categories], threshold[on_categories])
        splits = {"on_categories": on_categories, "column": column, "gap_passes": gap_passes, "threshold": threshold}
        tests, test_of_split = _Tests.of(pd.DataFrame(splits), sets)

        bundled = 2 if width**2 <= _BYTE else 1
        trees = len(leaves) + -len(leaves) % (bundled * outputs)  # any that are added have one leaf, of no value
        test = np.zeros((width - 1, trees), int)
        test[split, of_split] = test_of_split
        divided = np.arange(1, width)[:, None].repeat(trees, axis=1)
        divided[split, of_split] = _divided_leaves(split, left, right)
        value = np.zeros((trees, width))
        value[tree, leaf] = np.round(leaf_value / _LEAF_GRAIN) * _LEAF_GRAIN
        if bundled == 2:
            first, second = np.split(value, 2)
            value = (first[:, :, None] + second[:, None]).reshape(-1, width**2)
        shape = (width - 1, bundled, len(value))
        return cls(
            columns=columns,
            outputs=outputs,
            tests=tests,
            test=test.reshape(shape),
            divided=divided.reshape(shape),
            value=value,
        )

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(outputs, rows), from (rows, columns) values in which a gap is NaN. Some thousands of rows are best."""
        rows = len(values)
        sums = np.zeros((self.outputs, rows))
        if not rows:
            return sums
        passed = self.tests.passed(values)
        for bundles in _blocks(len(self.value), _CELLS_AS_BYTES // rows, self.outputs):
            value = self.value[bundles]
            start = np.arange(0, value.size, value.shape[1], dtype=np.min_scalar_type(value.size))[:, None]
            leaves = _numbered(self._rows_in_leaves(passed, bundles), rows)
            for few in _blocks(len(value), _CELLS_AS_FLOATS // rows, self.outputs):
                sums += value.take(start[few] + leaves[few]).reshape(-1, self.outputs, rows).sum(axis=0)
        return sums

    def _rows_in_leaves(self, passed: np.ndarray, bundles: slice) -> np.ndarray:
        """(leaves, trees in a bundle, bundles, bytes) with a bit for each row."""
        test, divided = self.test[..., bundles], self.divided[..., bundles]
        splits, bundled, count = test.shape
        in_leaf = np.zeros((splits + 1, bundled, count, passed.shape[1]), np.uint8)
        in_leaf[0] = _BYTE - 1
        as_items = np.dtype((np.void, passed.shape[1]))  # NumPy puts whole items in place much faster than rows
        places = divided * (bundled * count) + np.arange(bundled * count).reshape(bundled, count)
        sets = in_leaf.view(as_items).ravel()
        for new, place, passing in zip(in_leaf[1:], places[..., None], passed.take(test, axis=0), strict=True):
            staying = sets.take(place).view(np.uint8)
            np.bitwise_and(staying, passing, out=new)
            staying ^= new
            sets[place] = staying.view(as_items)
        return in_leaf


def _numbered(in_leaf: np.ndarray, rows: int) -> np.ndarray:
    """(bundles, rows) the leaves that each row is in, as one number. Each is put together from its binary digits."""
    leaves, bundled, bundles, size = in_leaf.shape
    number = np.zeros((bundled, bundles, 8 * size), np.uint8)
    for digit in reversed(range((leaves - 1).bit_length())):
        has_digit = [leaf for leaf in range(leaves) if leaf >> digit & 1]
        number += number
        number |= np.unpackbits(np.bitwise_or.reduce(in_leaf[has_digit])).reshape(number.shape)
    return (number[0] if bundled == 1 else number[0] * leaves + number[1])[:, :rows]


def _blocks(count: int, size: int, multiple: int = 1) -> Iterator[slice]:
    size = multiple * max(size // multiple, 1)
    return (slice(start, start + size) for start in range(0, count, size))


def _shape(model: str) -> tuple[int, int]:
    """The numbers of columns and of outputs."""
    (last_column,), (outputs,) = (_entries(model, key, int) for key in ("max_feature_idx", "num_tree_per_iteration"))
    _require(outputs > 0 and model.count("\nTree=") % outputs == 0)
    return int(last_column) + 1, int(outputs)


def _entries(text: str, key: str, dtype: type, counts: np.ndarray | None = None) -> np.ndarray:
    """The numbers on all the lines with this key. `counts` says how many each line must have."""
    lines = re.findall(rf"\n{key}=(.*)", text)
    found = [line.count(" ") + bool(line) for line in lines]
    numbers: np.ndarray = np.fromstring(" ".join(filter(None, lines)), dtype, sep=" ")
    _require(len(numbers) == sum(found) and (counts is None or np.array_equal(found, counts)))
    return numbers


def _category_sets(text: str, tree: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sets of all trees, and the place among them of the one with each index in its tree.

    A set is a row of words, with a bit for each code that goes left. The last word has none.
    """
    in_tree = _entries(text, "num_cat", int)
    bounds_in_tree = in_tree[in_tree != 0] + 1
    bounds = _entries(text, "cat_boundaries", int, bounds_in_tree)
    sizes = np.delete(np.diff(bounds), bounds_in_tree.cumsum()[:-1] - 1)
    words = _entries(text, "cat_threshold", np.uint32)
    _require((sizes >= 0).all() and sizes.sum() == len(words) and ((index >= 0) & (index < in_tree[tree])).all())
    sets = np.zeros((len(sizes), sizes.max(initial=0) + 1), "<u4")
    sets[np.arange(sets.shape[1]) < sizes[:, None]] = words
    return sets, (in_tree.cumsum() - in_tree)[tree] + index


def _divided_leaves(split: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A leaf keeps its number on the left of each split. A child is a later split, or else a leaf counted from -1."""
    root = np.arange(len(split)) - split

    def leftmost(child: np.ndarray) -> np.ndarray:
        _require(((child < 0) | (child > split)).all())
        for _ in range(split.max(initial=0)):
            child = np.where(child < 0, child, left[root + child.clip(0)])
        return ~child

    divided = leftmost(left)
    _require(((divided >= 0) & (divided <= split) & (leftmost(right) == split + 1)).all())
    return divided


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError("a count or an index is wrong")
