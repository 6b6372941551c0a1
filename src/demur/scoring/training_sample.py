"""Which rows the learners train on, when a table has more than they need."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from demur._core.rows import smallest_by_group
from demur._core.sampling import class_quota, hashed_uniform

# These bound the time and the memory of training.
_MOST_FEATURE_CELLS = 2e7
_MOST_SCORE_CELLS = 3e6
_LEAST_SIZE = 10_000
_MOST_SIZE = 120_000


def training_size(X: Any, classes: int) -> int:
    """The most rows that the default learners train on."""
    columns = 1 if sparse.issparse(X) else X.shape[1]
    affordable = min(_MOST_FEATURE_CELLS / columns, _MOST_SCORE_CELLS / classes)
    return int(np.clip(affordable, _LEAST_SIZE, _MOST_SIZE))


@dataclass(frozen=True, kw_only=True)
class SampleDesign:
    """A sample stratified by given label: the rows of each class that have the smallest random keys.

    A key depends only on the row's position and the seed, so the sample is the same however the table is partitioned.
    """

    counts: np.ndarray  # the rows of each class that have some weight
    quota: np.ndarray  # how many of them to take
    seed: int

    @classmethod
    def of(cls, counts: np.ndarray, *, size: int, seed: int) -> Self:
        return cls(counts=counts, quota=class_quota(counts, size), seed=seed)

    def keys(self, position: np.ndarray) -> np.ndarray:
        return hashed_uniform(position, self.seed + 1)  # the folds use the seed itself

    def choose(self, position: np.ndarray, given: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The indices of the chosen ones among these rows, in order."""
        return np.sort(smallest_by_group(self.keys(position), usable_labels(given, weight), self.quota))

    def design_weights(self, given: np.ndarray) -> np.ndarray:
        """How many rows each chosen row stands for."""
        return (self.counts / np.maximum(self.quota, 1))[given]


def usable_labels(given: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The given labels, with those of weightless rows marked as missing."""
    return np.where(weight > 0, given, -1)
