"""Counts of given labels by score: all that a rate estimator needs to know about the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from demur._core.rows import Block, Rows, hashed_uniform

_MOST_CELLS = 2e7  # in a table of counts, which has classes x bins x classes of them
_FEWEST_BINS = 40
_MOST_BINS = 140
_FIRST_BIN_ROWS = 4
_CLASSES_AT_ONCE = 16
_ROUNDING = 1e-6  # so that a rank which falls on a row stays on it

_BUCKETS = 2**16  # clusters that share one add noise to the design effect, but no bias
_LEAST_CLUSTER_EFFECT = 1.1  # a smaller one is taken for chance, so that independent rows count in full


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """For each class, the lowest score in each bin, descending. Bins widen geometrically from the top rank down."""

    floors: np.ndarray

    @classmethod
    def from_sample(cls, sample: Block) -> Self:
        classes = sample.scores.shape[1]
        bins = int(np.clip(_MOST_CELLS / classes**2, _FEWEST_BINS, _MOST_BINS))
        last_ranks = np.geomspace(min(_FIRST_BIN_ROWS, len(sample)), len(sample), bins) * sample.weight.mean()
        floors = np.empty((classes, bins))
        is_unweighted = np.ptp(sample.weight) == 0
        places = np.searchsorted(sample.weight.cumsum()[:-1], last_ranks - _ROUNDING)
        for k, scores in enumerate(_by_class(sample.scores)):
            if is_unweighted:
                floors[k] = np.sort(scores)[::-1][places]
                continue
            order = np.argsort(-scores)
            ranks = sample.weight[order].cumsum()
            floors[k] = scores[order][np.searchsorted(ranks[:-1], last_ranks - _ROUNDING)]
        floors[:, -1] = -np.inf
        return cls(floors)

    def of(self, scores: np.ndarray, k: int) -> np.ndarray:
        """The bin of each row. Equal scores share a bin, so the order of the rows cannot matter."""
        return _bin_of(scores[:, k], self.floors[k])

    def count(self, block: Block) -> np.ndarray:
        """`[k, bin, j]`: the weight of rows with given label j in that bin of class k's score."""
        block = block.labelled
        classes, bins = self.floors.shape
        is_large = classes * bins * classes > _MOST_CELLS
        table = np.zeros((classes, bins * classes), dtype=np.float32 if is_large else float)
        weight = block.weight.astype(table.dtype)
        for k, scores in enumerate(_by_class(block.scores)):
            np.add.at(table[k], _bin_of(scores, self.floors[k]) * classes + block.given, weight)
        return table.reshape(classes, bins, classes)


def _bin_of(scores: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The number of floors above each score. With few floors, comparing with them all is faster than a search."""
    if len(floors) > _FEWEST_BINS:
        return np.searchsorted(-floors, -scores)
    return (scores < floors[:, None]).sum(axis=0, dtype=np.uint8).astype(int)


def _by_class(scores: np.ndarray) -> Iterator[np.ndarray]:
    """The columns. Copying a few at a time reads the memory in order, which many classes need."""
    for start in range(0, scores.shape[1], _CLASSES_AT_ONCE):
        yield from np.ascontiguousarray(scores[:, start : start + _CLASSES_AT_ONCE]).T.copy()


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreCounts:
    """What a rate estimator is given."""

    table: np.ndarray  # as from `ScoreBins.count`, over all the rows, and scaled to independent rows
    sample: Block  # a bounded, weighted sample of the labelled rows
    allowed: np.ndarray  # [i, j]: whether true class i can be given label j
    confidence: float
    fitted_rates: np.ndarray | None = None  # the flip rates that the scorer fitted along with its scores, if it did

    @property
    def class_count(self) -> int:
        return len(self.table)

    def of_class(self, k: int) -> np.ndarray:
        """`[bin, j]` for the bins of class k's score that hold rows, highest scores first."""
        return self.table[k][self.table[k].any(axis=1)].astype(float, copy=False)

    def ranking(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each of those bins, and those of them with another label than k."""
        table = self.of_class(k)
        rows = table.sum(axis=1)
        return rows, np.maximum(rows - table[:, k], 0)

    def fitted_rate(self, k: int) -> float | None:
        return None if self.fitted_rates is None else float(self.fitted_rates[k])

    def wrong_labels(self, k: int) -> np.ndarray:
        """For each label, whether a row of class k can carry it by mistake."""
        return self.allowed[k] & (np.arange(self.class_count) != k)


class _DesignSums(NamedTuple):
    weight: float
    squared_weight: float
    variance_by_row: float
    buckets: np.ndarray


def inverse_design_effect(rows: Rows) -> float:
    """How many independent rows one unit of weight is worth.

    Unequal weights, and copies or groups (`extra["cluster"]`) whose labels go wrong together, carry less evidence than
    their number suggests. The weights' part is Kish's (1965) effective sample size. The clusters' part is the variance
    of the summed residuals with clusters as the units, over that with rows as the units.
    """
    totals = rows.total(_design_sums)
    variance_by_cluster = totals.buckets @ totals.buckets
    cluster_effect = variance_by_cluster / totals.variance_by_row if totals.variance_by_row > 0 else 1.0
    if cluster_effect <= _LEAST_CLUSTER_EFFECT:
        cluster_effect = 1.0
    return float(totals.weight / totals.squared_weight / cluster_effect)


def _design_sums(block: Block) -> _DesignSums:
    """What the design effect needs from one block.

    The buckets are a count sketch (Charikar, Chen and Farach-Colton, 2002): each cluster's residuals go to one hashed
    bucket with one hashed sign, so the buckets' sum of squares estimates that of the clusters, in any partitioning.
    """
    block = block.labelled
    top_choice_agrees = block.scores.argmax(axis=1) == block.given
    residual = block.weight * (top_choice_agrees - block.scores.max(axis=1))
    hashed = hashed_uniform(block.extra.get("cluster", block.position), 0) * _BUCKETS
    sign = np.where(hashed % 1 < 0.5, -1, 1)
    return _DesignSums(
        weight=block.weight.sum(),
        squared_weight=block.weight @ block.weight,
        variance_by_row=residual @ residual,
        buckets=np.bincount(hashed.astype(int) % _BUCKETS, sign * residual, _BUCKETS),
    )
