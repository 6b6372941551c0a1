"""Rows that are one item over again, though not equal: jittered, augmented, or exported with another timestamp.

A point's neighbours are put in order of distance. There is a gap after one of them if its distance is at most `ratio`
times that of the next, which is the ratio test of Lowe (2004). The neighbours before the last gap are close.

Wide rows are shortened by a random projection with signs (Achlioptas, 2003), which roughly keeps their distances.

Such rows share their label, right or wrong, so a model that has seen one makes the others look right. Which rows are
close is a matter of the features alone. The labels decide one thing for the whole table: whether close rows share
their label far more often than the next neighbours do, and up to what ratio of distances. A bounded sample decides
that, and all rows are searched only if they do.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaincc

from demur._core.cells.kinds import Kind, as_numbers, kind_of
from demur._core.errors import Notice
from demur._core.rows import hashed_uniform
from demur._core.threads import Map, in_turn
from demur.scoring.features import as_frame, evenly_spaced, row_hashes, take
from demur.scoring.folds import Links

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


DIMENSIONS = 96  # a projection then errs in a distance by about 7%
_BUCKETS = 2**13  # words, and a sparse table's columns, are folded into this many; it bounds the projection's size
_CHARACTERS_READ = 1_000  # of a text; bounds the cost
_ROWS_FOR_SCALE = 2_000  # bounds the cost of the means and spreads
_CELLS_PER_PROJECTION = 2_000_000  # bounds the memory that wide rows take before they are projected
# Thai to Khmer, kana and Han put no spaces between words, so each sign counts as one.
_WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u109f\u3040-\u9fff]+")


class View(Protocol):
    """One way to place rows."""

    def points(self, table: Any) -> np.ndarray:
        """(rows, at most `DIMENSIONS`)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnView:
    """Each column of numbers or categories is one standardised coordinate, with its long tails drawn in."""

    kinds: Mapping[str, Kind]
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, table: Any, kinds: Mapping[str, Kind]) -> Self:
        rows = evenly_spaced(table.shape[0], _ROWS_FOR_SCALE)
        numbers = _numbers(table[rows] if sparse.issparse(table) else table.iloc[rows], kinds)
        is_present = ~np.isnan(numbers)
        present = np.maximum(is_present.sum(axis=0), 1)
        with np.errstate(over="ignore", invalid="ignore"):  # a column too large to square gets no say
            mean = np.nansum(numbers, axis=0) / present
            spread = np.sqrt(np.nansum((numbers - mean) ** 2, axis=0) / present)
        return cls(kinds=kinds, mean=mean, spread=np.where(spread > 0, spread, np.inf))

    def points(self, table: Any) -> np.ndarray:
        step = max(_CELLS_PER_PROJECTION // len(self.kinds), 1)
        rows = table if sparse.issparse(table) else table.iloc
        return np.vstack([self._points(rows[start : start + step]) for start in range(0, table.shape[0], step)])

    def _points(self, table: Any) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            standard = ((_numbers(table, self.kinds) - self.mean) / self.spread).astype(np.float32)
        standard[~np.isfinite(standard)] = 0
        points = np.arcsinh(standard)
        return points if len(self.kinds) <= DIMENSIONS else points @ _signs(len(self.kinds))


@dataclass(frozen=True)
class TextView:
    """One column of text, as the set of its words."""

    name: str

    def points(self, table: pd.DataFrame) -> np.ndarray:
        return word_sets(table[self.name]) @ _signs(_BUCKETS)


class SparseView:
    """A wide sparse table, by the direction of each row."""

    def points(self, table: Any) -> np.ndarray:
        return folded(table) @ _signs(_BUCKETS)


def is_wide_sparse(table: Any) -> bool:
    return sparse.issparse(table) and table.shape[1] > DIMENSIONS


def kinds_of(table: Any) -> dict[str, Kind]:
    """The kind of each column of a data frame or a narrow sparse table."""
    if sparse.issparse(table):
        return {str(column): "number" for column in range(table.shape[1])}
    return {name: "number" if _is_plain(dtype) else kind_of(table[name]) for name, dtype in table.dtypes.items()}


def word_sets(texts: pd.Series) -> sparse.csr_array:
    """A row of length 1 for each text, with an equal entry in the bucket of each of its words."""
    cells = texts.astype(object).where(texts.notna(), "")
    words = [set(_WORD.findall(str(cell)[:_CHARACTERS_READ].casefold())) for cell in cells]
    all_words = np.array([word for own in words for word in own], dtype=object)
    buckets = (pd.util.hash_array(all_words) % _BUCKETS).astype(np.int32)
    starts = np.cumsum([0, *map(len, words)])
    return _unit_rows(np.ones(len(buckets)), buckets, starts)


def folded(table: Any) -> sparse.csr_array:
    """A sparse table in a bounded number of columns, with its long tails drawn in and its rows of length 1."""
    values = np.nan_to_num(table.data.astype(float), posinf=0, neginf=0)
    return _unit_rows(np.arcsinh(values), table.indices % _BUCKETS, table.indptr.copy())


def _unit_rows(values: np.ndarray, buckets: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    rows = sparse.csr_array((values.astype(np.float32), buckets, starts), shape=(len(starts) - 1, _BUCKETS))
    rows.sum_duplicates()
    lengths = np.sqrt((rows * rows).sum(axis=1))
    rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    return rows


def _signs(columns: int) -> np.ndarray:
    bits = np.random.default_rng(0).integers(2, size=(columns, DIMENSIONS), dtype=np.int8)
    return (2 * bits - 1).astype(np.float32)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _numbers(table: Any, kinds: Mapping[str, Kind]) -> np.ndarray:
    """Floats, with NaN for gaps. Each level of a category is an arbitrary number of its own."""
    block = as_frame(table)[list(kinds)]
    if all(map(_is_plain, block.dtypes)):
        numbers = block.to_numpy(dtype=float)
        return np.where(np.isfinite(numbers), numbers, np.nan)
    columns = [
        _level_numbers(cells) if kinds[name] == "category" else as_numbers(cells) for name, cells in block.items()
    ]
    return np.column_stack(columns)


def _level_numbers(cells: pd.Series) -> np.ndarray:
    codes, levels = pd.factorize(cells)
    names = np.array([*(str(level).strip().casefold() for level in levels), ""], dtype=object)
    return hashed_uniform(pd.util.hash_array(names, categorize=False), 0)[codes]


# These bound the time and the memory.
_ROWS_PER_CHUNK = 20_000
_MOST_SAMPLE_ROWS = 20_000
_MOST_SAMPLE_TEXTS = 8_000
_LEAST_SAMPLE_ROWS = 2_000
_MOST_SAMPLE_CELLS = 2e6
_MOST_PROBES = 1_000
_MOST_COMPARISONS = 8e6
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
    probes = min(len(points), _MOST_PROBES, int(_MOST_COMPARISONS / len(points)))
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
