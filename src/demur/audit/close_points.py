"""Points that lie much closer to each other than to all the rest. It never sees the labels.

A point's neighbours are put in order of distance. There is a gap after one of them if its distance is at most `ratio`
times that of the next, which is the ratio test of Lowe (2004). The neighbours before the last gap are close.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from demur._core.threads import Map

MOST_CLOSE = 28  # neighbours of one point; bounds the work, and the copies of one item that can be found
NEXT = 4  # neighbours after a gap that are kept for comparison
LEAST_POINTS = MOST_CLOSE + NEXT + 1

_ROUNDING = 1e-12  # of the mean squared length; squared distances below it are ties
_CELLS_PER_CHUNK = 500_000  # distances held at once by a thread

# A search of all points compares those in one leaf of a random projection tree (Dasgupta and Freund, 2008).
_TREES = 4  # a pair that one tree parts is likely to share a leaf in another
_MOST_DISTANCES = 2e8  # in all trees together, unless the leaves are at their least
_LEAST_LEAF = 256

# Columns in which copies differ wholly, such as the time spent.
MOST_LOOSE_COLUMNS = 2
_LEAST_OTHER_COLUMNS = 2
_MOST_COLUMNS_FOR_LOOSE = 40  # bounds the work; among more, two columns are a small part of a distance
_LOOSE_PROBES = 128
_LOOSE_REFERENCE = 6_000
_LOOSE_PAIRS = 12  # those with the clearest gaps, which are copies if a tenth of the probes have one
_LOOSE_FACTOR = 4  # times the difference in the next loosest column


@dataclass(frozen=True, eq=False, kw_only=True)
class Neighbours:
    """The nearest points to each of the first few, which are the probes."""

    index: np.ndarray  # (probes, MOST_CLOSE + NEXT), nearest first
    ratios: np.ndarray  # (probes, MOST_CLOSE): each distance over the next

    @classmethod
    def find(cls, points: np.ndarray, probes: int) -> Self:
        points = points.astype(float)
        lengths = np.einsum("ij,ij->i", points, points)
        step = max(_CELLS_PER_CHUNK // len(points), 1)
        indices = []
        distances = []
        for start in range(0, probes, step):
            own = np.arange(start, min(start + step, probes))
            squared = (-2 * points[own]) @ points.T
            squared += lengths
            index, nearest = _nearest(squared, own)
            indices.append(index)
            distances.append(nearest + lengths[own, None])
        return cls(index=np.vstack(indices), ratios=_ratios(np.vstack(distances), lengths.mean()))

    def close(self, ratio: float) -> np.ndarray:
        """(probes, MOST_CLOSE): whether each neighbour comes before the last gap."""
        is_gap = self.ratios <= ratio
        return np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]


def close_pairs(points: np.ndarray, ratio: float, run: Map) -> np.ndarray:
    """(pairs, 2): the points of which each is close to the other. That both must be keeps them from forming chains."""

    def pairs_in(leaf: np.ndarray) -> np.ndarray:
        neighbours = Neighbours.find(points[leaf], len(leaf))
        first, rank = np.nonzero(neighbours.close(ratio))
        second = neighbours.index[first, rank]
        is_mutual = np.isin(first * len(leaf) + second, second * len(leaf) + first)
        # Each point's first partner is enough to join a set in which all are close, and bounds the memory.
        partner = np.arange(len(leaf))
        np.minimum.at(partner, first[is_mutual], second[is_mutual])
        return np.column_stack([leaf, leaf[partner]])[partner != np.arange(len(leaf))]

    everything = np.arange(len(points))
    if len(points) ** 2 <= _MOST_DISTANCES / _TREES:
        return pairs_in(everything)
    leaf_size = max(int(_MOST_DISTANCES / _TREES / len(points)), _LEAST_LEAF)
    rng = np.random.default_rng(0)
    leaves = [leaf for _ in range(_TREES) for leaf in _leaves(points, everything, leaf_size, rng)]
    return np.vstack(run(pairs_in, leaves))


def loose_columns(points: np.ndarray) -> np.ndarray:
    """The one or two columns, if any, in which points differ that are otherwise very close.

    Pairs are found by a trimmed distance, which leaves out each pair's largest differences, whichever they are.
    """
    trimmed = min(MOST_LOOSE_COLUMNS, points.shape[1] - _LEAST_OTHER_COLUMNS)
    if trimmed < 1 or points.shape[1] > _MOST_COLUMNS_FOR_LOOSE:
        return np.empty(0, dtype=int)
    reference = points[:_LOOSE_REFERENCE]
    probes = reference[:_LOOSE_PROBES]
    index, nearest = _nearest(_trimmed_distances(probes, reference, trimmed), np.arange(len(probes)))
    ratios = _ratios(nearest.astype(float), 1.0)
    clearest = np.argsort(ratios.min(axis=1), kind="stable")[:_LOOSE_PAIRS]
    partners = index[clearest, ratios[clearest].argmin(axis=1)]  # the last before the gap

    differences = np.abs(probes[clearest] - reference[partners]).mean(axis=0)
    loosest = np.argsort(-differences, kind="stable")
    stands_out = differences[loosest[:trimmed]] > _LOOSE_FACTOR * differences[loosest[trimmed]]
    return loosest[:trimmed][stands_out]


def _trimmed_distances(probes: np.ndarray, reference: np.ndarray, trimmed: int) -> np.ndarray:
    """Squared distances without the `trimmed` largest terms of each."""
    total = np.zeros((len(probes), len(reference)), dtype=np.float32)
    largest = [np.zeros_like(total) for _ in range(trimmed)]
    for own, others in zip(probes.T, np.ascontiguousarray(reference.T), strict=True):
        term = np.square(own[:, None] - others)
        for held in largest:  # each keeps the greater, and passes on the lesser
            lesser = np.minimum(held, term)
            np.maximum(held, term, out=held)
            term = lesser
        total += term
    return total


def _nearest(squared: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of the least in each row, in order, without the probe itself."""
    squared[np.arange(len(own)), own] = np.inf
    kept = MOST_CLOSE + NEXT
    index = np.argpartition(squared, kept - 1, axis=1)[:, :kept]
    values = np.take_along_axis(squared, index, axis=1)
    order = np.argsort(values, axis=1, kind="stable")
    return np.take_along_axis(index, order, axis=1), np.take_along_axis(values, order, axis=1)


def _ratios(squared: np.ndarray, mean_squared_length: float) -> np.ndarray:
    distances = np.sqrt(np.maximum(squared, _ROUNDING * (mean_squared_length or 1)))
    return distances[:, :MOST_CLOSE] / distances[:, 1 : MOST_CLOSE + 1]


def _leaves(points: np.ndarray, rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the rows along random directions until no part has more than `size`."""
    if len(rows) <= size:
        yield rows
        return
    direction = rng.standard_normal(points.shape[1], dtype=np.float32)
    half = len(rows) // 2
    order = np.argpartition(points[rows] @ direction, half)
    yield from _leaves(points, rows[order[:half]], size, rng)
    yield from _leaves(points, rows[order[half:]], size, rng)
