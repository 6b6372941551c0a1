"""Votes as codes, in a list whose size is that of the votes and not of items x annotators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False, kw_only=True)
class VoteTable:
    """The first three arrays have a value for each distinct vote, in order of item, annotator and label."""

    item: np.ndarray  # a position
    annotator: np.ndarray  # indexes `annotators`
    label: np.ndarray  # indexes `classes`
    item_count: int
    annotators: np.ndarray
    classes: np.ndarray  # sorted

    @classmethod
    def of(
        cls,
        item: np.ndarray,
        annotator: np.ndarray,
        label: np.ndarray,
        *,
        item_count: int,
        annotators: np.ndarray,
        classes: np.ndarray,
    ) -> Self:
        """From codes in any order. A repeated vote counts once, and annotators without a vote are left out."""
        is_active = np.bincount(annotator, minlength=len(annotators)) > 0
        shape = (item_count, int(is_active.sum()), len(classes))
        keys = np.sort(np.ravel_multi_index((item, (is_active.cumsum() - 1)[annotator], label), shape))
        item, annotator, label = np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], shape)
        return cls(
            item=item.astype(np.int32),
            annotator=annotator.astype(np.int32),
            label=label.astype(np.int16),
            item_count=item_count,
            annotators=annotators[is_active],
            classes=classes,
        )

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def weight(self) -> np.ndarray:
        """1, except that an annotator's conflicting votes on one item share that 1."""
        is_first = (np.diff(self.item, prepend=-1) != 0) | (np.diff(self.annotator, prepend=-1) != 0)
        sizes = np.diff(np.flatnonzero(is_first), append=len(self))
        return np.repeat(1 / sizes, sizes)

    @cached_property
    def ballot(self) -> np.ndarray:
        """One code for each vote's annotator and label together."""
        return self.annotator * np.int32(len(self.classes)) + self.label

    @cached_property
    def cast(self) -> np.ndarray:
        """`[annotator, label]`: the number of votes."""
        shape = (len(self.annotators), len(self.classes))
        return np.bincount(self.ballot, self.weight, shape[0] * shape[1]).reshape(shape)

    def by_item(self, values: np.ndarray) -> np.ndarray:
        """The sum over each item's votes."""
        return np.bincount(self.item, values, self.item_count)

    def by_annotator(self, values: np.ndarray) -> np.ndarray:
        """The sum over each annotator's votes."""
        return np.bincount(self.annotator, values, len(self.annotators))

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """`[item, ballot]`, with a value for each vote."""
        starts = np.searchsorted(self.item, np.arange(self.item_count + 1)).astype(np.int32)
        return sparse.csr_array((values, self.ballot, starts), shape=(self.item_count, self.cast.size))

    def tally(self, values: np.ndarray) -> np.ndarray:
        """`[item, label]`: the sum of these values over the votes."""
        classes = len(self.classes)
        cells = self.item.astype(np.int64) * classes + self.label
        return np.bincount(cells, values, self.item_count * classes).reshape(self.item_count, classes)

    def same_votes(self, other: "VoteTable") -> bool:
        """Whether the two have the same votes on the same items, however they name and order their annotators."""
        is_alike = (self.item_count, self.classes.tolist()) == (other.item_count, other.classes.tolist())
        return is_alike and np.allclose(self.tally(self.weight), other.tally(other.weight))
