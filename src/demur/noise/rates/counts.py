"""Counts of given labels by score: all that the rate estimators need to know about the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur._core.rows import Block, Rows
from demur._core.sampling import hashed_uniform

_BUCKETS = 2**16


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """For each class, the lowest score in each bin, descending. Bins widen geometrically from the top rank down."""

    floors: np.ndarray

    @classmethod
    def from_sample(cls, sample: Block) -> Self:
        classes = sample.scores.shape[1]
        count = int(np.clip(2e7 / classes**2, 40, 140))
        ranks = np.geomspace(min(4, len(sample)), len(sample), count) * sample.weight.mean()
        floors = np.empty((classes, count))
        for k, scores in enumerate(sample.scores.T):
            order = np.argsort(-scores)
            floors[k] = scores[order][np.searchsorted(sample.weight[order].cumsum()[:-1], ranks - 1e-6)]
        floors[:, -1] = -np.inf
        return cls(floors)

    def of(self, scores: np.ndarray, k: int) -> np.ndarray:
        """The bin of each row. Equal scores share a bin, so the order of the rows cannot matter."""
        return np.searchsorted(-self.floors[k], -scores[:, k])

    def count(self, block: Block) -> np.ndarray:
        """`[k, bin, j]`: the weight of rows with given label j in that bin of class k's score."""
        block, (classes, bins) = block.labelled, self.floors.shape
        cells = (self.of(block.scores, k) * classes + block.given for k in range(classes))
        return np.array([np.bincount(cell, block.weight, bins * classes) for cell in cells]).reshape(classes, bins, -1)


def inverse_design_effect(rows: Rows) -> float:
    """How many independent rows one unit of weight is worth.

    Unequal weights, and copies or groups (`extra["cluster"]`) whose labels go wrong together, carry less evidence than
    their number suggests. Residuals are summed by cluster in hashed buckets with random signs, which adds up across
    partitions.
    """

    def count(block: Block) -> np.ndarray:
        block = block.labelled
        residual = (block.scores.argmax(axis=1) == block.given) - block.scores.max(axis=1)
        draw = hashed_uniform(block.extra.get("cluster", block.position), 0) * _BUCKETS
        signed = np.where(draw % 1 < 0.5, -1, 1) * block.weight * residual
        moments = [
            block.weight.sum(),
            block.weight @ block.weight,
            (block.weight * residual) @ (block.weight * residual),
        ]
        return np.r_[moments, np.bincount(draw.astype(int) % _BUCKETS, signed, _BUCKETS)]

    totals = rows.total(count)
    weight, squared_weight, alone = totals[:3]
    clustering = totals[3:] @ totals[3:] / alone if alone > 0 else 1.0
    return float(weight / squared_weight / (clustering if clustering > 1.1 else 1.0))
