"""Rows that are one item over again, though not equal: jittered, augmented, or exported with another timestamp.

Such rows share their label, right or wrong, so a model that has seen one makes the others look right. Which rows are
close is a matter of the features alone. The labels decide one thing for the whole table: whether close rows share
their label far more often than the next neighbours do, and up to what ratio of distances. A bounded sample decides
that, and all rows are searched only if they do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaincc

from demur._core.errors import Notice
from demur._core.sampling import hashed_uniform
from demur._core.threads import Map, in_turn
from demur.audit.close_points import LEAST_POINTS, MOST_CLOSE, NEXT, Neighbours, close_pairs, loose_columns
from demur.audit.row_points import ColumnView, SparseView, TextView, View, is_wide_sparse, kinds_of
from demur.scoring.features import row_hashes, take
from demur.scoring.folds import Links

# These bound the time and the memory.
_ROWS_PER_CHUNK = 20_000
_MOST_SAMPLE_ROWS = 20_000
_MOST_SAMPLE_TEXTS = 8_000
_LEAST_SAMPLE_ROWS = 2_000
_MOST_SAMPLE_CELLS = 2e6
_MOST_PROBES = 1_000
_MOST_DISTANCES = 8e6
_MOST_TEXT_COLUMNS = 3

_RATIOS = (0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8)  # of distances, at a gap; nearer 1, any data has such gaps
_MOST_DISAGREEMENT = 0.25  # of close rows' labels, as a part of the next neighbours'
_SIGNIFICANCE = 1e-4  # small, since several ratios and views are tried
_LEAST_EXCESS = 3  # times as many rows must have close ones as do when each column is shuffled

_ADVICE = "If a column says which rows are one item, pass it as the group (--group, or groups=)."


def linked_rows(
    table: Any, given: np.ndarray, groups: np.ndarray | None, *, run: Map = in_turn, ignored: list[str] | None = None
) -> tuple[Links, list[Notice]]:
    """The copies, near-copies and groups among a table's rows, and a warning if there are near-copies.

    Near-copies may differ in the `ignored` columns.
    """
    hashes = np.concatenate(run(lambda rows: row_hashes(take(table, rows)), _chunks(len(given))))
    links = Links.find(hashes, groups)
    likenesses = _likenesses(table, given, links, ignored or [])
    if not likenesses:
        return links, []

    rows = _distinct(np.flatnonzero(given >= 0), hashes)
    pairs = [rows[likeness.pairs(table, rows, run)] for likeness in likenesses]
    joined = links.joined(np.vstack(pairs))
    has_grown = np.bincount(joined.clusters)[joined.clusters] > np.bincount(links.clusters)[links.clusters]
    if not has_grown.any():
        return links, []
    message = (
        f"{has_grown.sum():,} rows look like near-copies of {len(np.unique(joined.clusters[has_grown])):,} items: they "
        "are much closer to each other than to other rows, and share their label far more often. Each item's rows were "
        f"kept in one fold, but any that were missed make wrong labels look right. {_ADVICE}"
    )
    return joined, [Notice("near_copies", message)]


def near_copies_left_apart(table: Any, given: np.ndarray, links: Links, *, ignored: list[str]) -> list[Notice]:
    """A warning if a sample has near-copies, for a table whose rows cannot all be searched."""
    likenesses = _likenesses(table, given, links, ignored)
    if not likenesses:
        return []
    share = max(likeness.share for likeness in likenesses)
    message = (
        f"About {share:.0%} of the rows in a sample look like near-copies of others in it, and share their label. On "
        f"Dask they are not kept in one fold, so wrong labels can look right and the rates come out too low. {_ADVICE}"
    )
    return [Notice("near_copies", message)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Likeness:
    """A way in which the sample's rows are near-copies."""

    view: View
    loose: np.ndarray  # the view's columns that do not count
    ratio: float
    share: float  # of the sample's rows that have a near-copy in it

    def pairs(self, table: Any, rows: np.ndarray, run: Map) -> np.ndarray:
        """Near-copies among these rows, as pairs of indices into `rows`."""

        def points(chunk: slice) -> np.ndarray:
            return np.delete(self.view.points(take(table, rows[chunk])), self.loose, axis=1)

        return close_pairs(np.vstack(run(points, _chunks(len(rows)))), self.ratio, run)


def _likenesses(table: Any, given: np.ndarray, links: Links, ignored: list[str]) -> list[_Likeness]:
    rows = _sample(table, given, links.hashes)
    if len(rows) < LEAST_POINTS:
        return []
    sample = take(table, rows)
    found = []
    for view in _views(sample, ignored):
        points = view.points(take(sample, slice(_MOST_SAMPLE_TEXTS)) if isinstance(view, TextView) else sample)
        placed = rows[: len(points)]
        choices = [np.empty(0, dtype=int)]
        loose = loose_columns(points)
        if len(loose):
            choices.insert(0, loose)
        for columns in choices:
            verdict = _copy_ratio(np.delete(points, columns, axis=1), given[placed], links.clusters[placed])
            if verdict is not None:
                found.append(_Likeness(view=view, loose=columns, ratio=verdict.ratio, share=verdict.share))
    return found


def _views(sample: Any, ignored: list[str]) -> Iterator[View]:
    """Dates are in none, since an item that comes again usually has another."""
    if is_wide_sparse(sample):
        yield SparseView()
        return
    kinds = {name: kind for name, kind in kinds_of(sample).items() if name not in ignored}
    columns = {name: kind for name, kind in kinds.items() if kind in ("number", "category")}
    if columns:
        yield ColumnView.fit(sample, columns)
    texts = [name for name, kind in kinds.items() if kind == "text"]
    yield from map(TextView, texts[:_MOST_TEXT_COLUMNS])


@dataclass(frozen=True, kw_only=True)
class _Agreement:
    """How the labels of the probes that have close rows compare with those, and with the next neighbours."""

    ratio: float
    share: float  # of the probes that have close rows outside their cluster
    observed: float  # items that disagree with their close rows
    expected: float  # items that disagree with their next neighbours

    @classmethod
    def at(cls, ratio: float, neighbours: Neighbours, labels: np.ndarray, clusters: np.ndarray) -> "_Agreement":
        probes = len(neighbours.index)
        close = neighbours.close(ratio)
        is_new = close & (clusters[neighbours.index[:, :MOST_CLOSE]] != clusters[:probes, None])
        used = np.flatnonzero(is_new.any(axis=1))
        differs = labels[neighbours.index[used]] != labels[used, None]
        after_gap = close[used].sum(axis=1, keepdims=True) + np.arange(NEXT)
        of_close = differs[:, :MOST_CLOSE].mean(axis=1, where=is_new[used])
        of_next = np.take_along_axis(differs, after_gap, axis=1).mean(axis=1)
        # The probes among one item's rows say the same thing, so together they count once.
        fellow_probes = (close[used] & (neighbours.index[used, :MOST_CLOSE] < probes)).sum(axis=1)
        weight = 1 / (1 + fellow_probes)
        return cls(ratio=ratio, share=len(used) / probes, observed=weight @ of_close, expected=weight @ of_next)

    @property
    def is_far_beyond_chance(self) -> bool:
        poisson_tail = gammaincc(self.observed + 1, self.expected)
        return bool(self.observed <= _MOST_DISAGREEMENT * self.expected and poisson_tail < _SIGNIFICANCE)

    @property
    def gain(self) -> float:
        """It rises with the ratio while most of the rows that this adds are copies."""
        return self.share * (1 - 2 * self.observed / self.expected)


def _copy_ratio(points: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> _Agreement | None:
    """The ratio that best tells copies from neighbours, if there are copies."""
    probes = min(len(points), _MOST_PROBES, int(_MOST_DISTANCES / len(points)))
    neighbours = Neighbours.find(points, probes)
    tried = [_Agreement.at(ratio, neighbours, labels, clusters) for ratio in _RATIOS]
    passed = [one for one in tried if one.is_far_beyond_chance]
    if not passed:
        return None
    # Few or discrete columns put rows close by chance, and those share their label if the features decide it.
    by_chance = Neighbours.find(np.random.default_rng(0).permuted(points, axis=0), probes)
    passed = [one for one in passed if one.share >= _LEAST_EXCESS * by_chance.close(one.ratio)[:, 0].mean()]
    return max(passed, key=lambda one: (one.gain, one.ratio), default=None)


def _sample(table: Any, given: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Distinct labelled rows, in a random order that their features set."""
    width = table.nnz / len(given) if sparse.issparse(table) else table.shape[1]
    size = np.clip(_MOST_SAMPLE_CELLS / max(width, 1), _LEAST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)
    labelled = np.flatnonzero(given >= 0)
    is_drawn = hashed_uniform(hashes[labelled], 0) * len(labelled) <= size
    return _distinct(labelled[is_drawn], hashes)


def _distinct(rows: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The first of each set of equal rows, in the order of their hashes."""
    return rows[np.unique(hashes[rows], return_index=True)[1]]


def _chunks(rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_PER_CHUNK) for start in range(0, rows, _ROWS_PER_CHUNK)]
