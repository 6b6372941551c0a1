"""Rows that are one item over again: equal, or jittered, augmented or exported with another timestamp.

Such rows share their label, right or wrong, so a model that has seen one makes the others look right.

Each row is a point, and its neighbours are put in order of distance. There is a gap after one of them if its distance
is at most `ratio` times that of the next, which is the ratio test of Lowe (2004). Those before the last gap are close.
The labels decide one thing for the whole table: whether close rows share their label far more often than the next
neighbours do, and up to what ratio. A bounded sample decides that, and all rows are searched only if they do.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaincc
from sklearn import config_context
from sklearn.neighbors import KDTree, NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize

from demur._core.cells.kinds import Kind, as_numbers, kinds_of_columns
from demur._core.errors import InputError, Notice
from demur._core.frames import is_dask
from demur._core.labels import MISSING, encode_with_notices, per_row
from demur._core.own_columns import own_columns
from demur._core.rows import hashed_uniform
from demur._core.threads import Map, thread_map
from demur.audit.detectors import Screening
from demur.audit.detectors.items import items_of, tells_an_item
from demur.noise.rates.pooled import are_many_and_small
from demur.pretrained.column_vectors import comparable
from demur.scoring.features import as_frame, as_table, evenly_spaced, has_no_columns, row_hashes, take
from demur.scoring.folds import Links
from demur.scoring.table_reading import training_table

Placing = Callable[[Any], np.ndarray]  # one way to make a point of each row of a table

_MOST_CLOSE = 28  # neighbours of one point; bounds the work, and the copies of one item that can be found
_NEXT = 4  # neighbours after a gap that are kept for comparison
_NEIGHBOURS = _MOST_CLOSE + _NEXT
_ROUNDING = 1e-6  # of a typical point's length; shorter distances are ties

_RATIOS = (0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8)  # of distances, at a gap; nearer 1, any data has such gaps
_MOST_DISAGREEMENT = 0.25  # of close rows' labels, as a part of the next neighbours'
_SIGNIFICANCE = 1e-4  # small, since several ratios and placings are tried
_LEAST_EXCESS = 3  # times as many rows must have close ones as do when each column is shuffled

# Columns in which copies differ wholly, such as the time spent.
_MOST_LOOSE_COLUMNS = 2
_LEAST_OTHER_COLUMNS = 2
_MOST_COLUMNS_FOR_LOOSE = 40  # bounds the work; among more, two columns are a small part of a distance
_LOOSE_PROBES = 128
_LOOSE_REFERENCE = 6_000
_LOOSE_PAIRS = 12  # those with the clearest gaps, which are copies if a tenth of the probes have one
_LOOSE_FACTOR = 4  # times the difference in the next loosest column

_DIMENSIONS = 96  # of a point at most; a projection then errs in a distance by about 7%
_BUCKETS = 2**13  # words, and a sparse table's columns, are folded into this many; it bounds the projection's size
_LARGEST_NUMBER = 1e150  # a variance sums squares
# Thai to Khmer, kana and Han put no spaces between words, so each sign counts as one.
_WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u109f\u3040-\u9fff]+")

# These bound the time and the memory.
_CHARACTERS_READ = 1_000
_MOST_TEXT_COLUMNS = 3
_ROWS_FOR_SCALE = 2_000
_ROWS_PER_CHUNK = 20_000
_LEAST_SAMPLE_ROWS = 2_000
_MOST_SAMPLE_TEXTS = 8_000
_MOST_CELLS = 2e6  # of the sample, and of a chunk of points
_MOST_PROBES = 1_000
_MOST_COMPARISONS = 8e6  # in the sample
_MOST_DISTANCES = 2e8  # in a search of all rows, unless its leaves are at their least
_LEAST_LEAF = 512
_TREES = 4  # a pair that one tree parts is likely to share a leaf in another
_TREE_DIMENSIONS = 12
# A search is many small ones. For those, partitioning 4 MiB of distances at a time is quicker than keeping heaps.
_SEARCH_CONFIG = {"enable_cython_pairwise_dist": False, "working_memory": 4, "skip_parameter_validation": True}

_SHARE_OF_A_CLASS = 0.5
_ADVICE = "If a column says which rows are one item, pass it as the group (--group, or groups=)."


def seen_in_training(X: Any, X_train: Any, *, y: Any = None, y_train: Any = None) -> np.ndarray:
    """Find the test rows that are copies of training rows, which flatter a model.

    Rows are copies if an audit of both tables would put them in one `copy_group`. To leave them out of a measure, pass
    `sample_weight=~seen`.

    Parameters
    ----------
    X, X_train : array-like, sparse matrix or data frame
        The features of the test rows and of the training rows. Data frames are compared in the columns that both have.
    y, y_train : array-like, optional
        Their labels, in the rows' order. With both, near-copies are found too, such as reworded texts.

    Returns
    -------
    ndarray of bool of shape (rows of X,)
        Whether each test row is the same item as some training row.

    Raises
    ------
    InputError
        If the tables cannot be compared.

    Examples
    --------
    >>> import demur
    >>> train = ["Where is the parcel that I ordered?", "Please cancel my order as of today", "ok"]
    >>> test = ["I was charged twice for one order", "where is the parcel that I ordered", "ok"]
    >>> demur.seen_in_training(test, train).tolist()
    [False, True, False]
    """
    if is_dask(X, X_train):
        raise InputError("seen_in_training works in memory. Compute the tables first.")
    if (y is None) != (y_train is None):
        raise InputError("Pass both y and y_train, or neither.")
    test, train = as_table(X), as_table(X_train)
    table, _, _ = training_table(_stacked(train, test))
    classes, given = np.empty(0), np.full(table.shape[0], MISSING)
    if y is not None:
        labels = [per_row("y_train", y_train, train.shape[0]), per_row("y", y, test.shape[0])]
        classes, given, _ = encode_with_notices(np.concatenate(labels, dtype=object), None)
    with thread_map(None) as run:
        items = find_copies(Screening(table=table, given=given, classes=classes, run=run)).per_row["item"]
    return items[train.shape[0] :] < train.shape[0]


def _stacked(train: Any, test: Any) -> Any:
    if not sparse.issparse(train) and not sparse.issparse(test):
        shared = train.columns.intersection(test.columns).difference(own_columns(test), sort=False)
        if shared.empty:
            raise InputError("The test and the training table have no feature column in common to find copies by.")
        are_numbered = all(table.columns.str.isdigit().all() for table in (train, test))
        if not are_numbered or train.shape[1] == test.shape[1]:
            return pd.concat([train[shared], test[shared]], ignore_index=True)
    elif sparse.issparse(train) and sparse.issparse(test) and train.shape[1] == test.shape[1]:
        return sparse.vstack([train, test], format="csr")
    raise InputError(
        f"X has {test.shape[1]:,} columns and X_train {train.shape[1]:,}. Pass the same features, in the same form."
    )


def find_copies(screening: Screening) -> Screening:
    """Give each row its `item`, and its `cluster`, which also links groups and equal rows. Warn of near-copies."""
    table = comparable(screening.table)
    chunks = _chunks(len(screening.given), _ROWS_PER_CHUNK)
    hashes = np.concatenate(screening.run(lambda rows: row_hashes(take(table, rows)), chunks))
    screening = replace(screening, links=Links.find(hashes, screening.groups))
    likenesses = list(_likenesses(table, screening))
    if likenesses and screening.is_sample:
        message = (
            f"About {max(likeness.share for likeness in likenesses):.0%} of the rows in a sample look like near-copies "
            "of others in it, and share their label. On Dask they are not kept in one fold, so wrong labels can look "
            f"right and the rates come out too low. {_ADVICE}"
        )
        return screening.noting(Notice("near_copies", message))
    pairs = np.empty((0, 2), dtype=int)
    if likenesses:
        rows = _distinct(np.flatnonzero(screening.given >= 0), hashes)
        pairs = np.vstack([one.pairs(table, rows, screening.given, screening.run) for one in likenesses])
        pairs = _without_whole_classes(screening, pairs)
        screening = _joined(screening, pairs)
    items = items_of(screening, pairs)
    links = screening.links
    if len(apart := np.flatnonzero(links.clusters != links.clusters[items])):
        links = links.joined(np.column_stack([apart, items[apart]]))
    some_are_linked = links.clusters.max() + 1 < len(items)
    found = {"item": items, "cluster": links.clusters} if some_are_linked else {"item": items}
    if has_no_columns(table):  # so that nothing is known of the items
        del found["item"]
    return replace(screening, links=links, per_row={**screening.per_row, **found})


def _without_whole_classes(screening: Screening, pairs: np.ndarray) -> np.ndarray:
    """Among many small classes, a tight group with half of a label's rows is that class, which no fold may lack."""
    given = screening.given
    if not are_many_and_small(len(screening.classes), int(np.sum(given >= 0))):
        return pairs
    rows = pd.DataFrame({"label": given, "cluster": screening.links.joined(pairs).clusters})
    share = rows.groupby(["label", "cluster"]).transform("size") / rows.groupby("label").transform("size")
    return pairs[(share.to_numpy()[pairs] < _SHARE_OF_A_CLASS).all(axis=1)]


def _joined(screening: Screening, pairs: np.ndarray) -> Screening:
    links = screening.links.joined(pairs)
    before = screening.links.clusters
    has_grown = np.bincount(links.clusters)[links.clusters] > np.bincount(before)[before]
    message = (
        f"{has_grown.sum():,} rows look like near-copies of {len(np.unique(links.clusters[has_grown])):,} items: they "
        "are much closer to each other than to other rows, and share their label far more often. Each item's rows were "
        f"kept in one fold, but any that were missed make wrong labels look right. {_ADVICE}"
    )
    return replace(screening, links=links).noting(Notice("near_copies", message)) if has_grown.any() else screening


@dataclass(frozen=True, eq=False, kw_only=True)
class _Likeness:
    """A way in which the sample's rows are near-copies."""

    place: Placing
    loose: np.ndarray  # the coordinates that do not count
    ratio: float
    share: float  # of the sample's rows that have a near-copy in it
    text: str | None  # the column whose words place the rows

    def pairs(self, table: Any, rows: np.ndarray, given: np.ndarray, run: Map) -> np.ndarray:
        """(pairs, 2): the near-copies among these rows."""
        parts = run(lambda chunk: self.place(take(table, rows[chunk])), _chunks(len(rows), _rows_at_once(table)))
        points = np.delete(np.vstack(parts), self.loose, axis=1)
        pairs = rows[np.vstack(run(lambda leaf: leaf[_close_pairs(points[leaf], self.ratio)], _leaves(points)))]
        if self.text is None:
            return pairs
        return pairs[tells_an_item(table[self.text], given, pairs.ravel()).reshape(-1, 2).all(axis=1)]


def _likenesses(table: Any, screening: Screening) -> Iterator[_Likeness]:
    hashes = screening.links.hashes
    labelled = np.flatnonzero(screening.given >= 0)
    is_drawn = hashed_uniform(hashes[labelled], 0) * len(labelled) <= _rows_at_once(table)
    rows = _distinct(labelled[is_drawn], hashes)
    if len(rows) <= _NEIGHBOURS:
        return
    sample = take(table, rows)
    for place, text in _placings(sample, screening.suspects):
        most_rows = None if text is None else _MOST_SAMPLE_TEXTS
        points = place(take(sample, slice(most_rows)))
        labels = screening.given[rows[:most_rows]]
        clusters = screening.links.clusters[rows[:most_rows]]
        loose = _loose_columns(points)
        for columns in [loose, loose[:0]] if len(loose) else [loose]:
            best = _best_agreement(np.delete(points, columns, axis=1), labels, clusters)
            if best is not None:
                yield _Likeness(place=place, loose=columns, ratio=best.ratio, share=best.share, text=text)


def _rows_at_once(table: Any) -> int:
    width = table.nnz / table.shape[0] if sparse.issparse(table) else table.shape[1]
    return int(np.clip(_MOST_CELLS / max(width, 1), _LEAST_SAMPLE_ROWS, _ROWS_PER_CHUNK))


def _distinct(rows: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The first of each set of equal rows, in the order of their hashes, which is a random one."""
    return rows[np.unique(hashes[rows], return_index=True)[1]]


def _chunks(rows: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Neighbours:
    """The nearest points to each of the first few, which are the probes."""

    index: np.ndarray  # (probes, _NEIGHBOURS), nearest first
    ratios: np.ndarray  # (probes, _MOST_CLOSE): each distance over the next

    @classmethod
    def find(cls, points: np.ndarray, probes: int) -> Self:
        points = points.astype(float)
        with config_context(**_SEARCH_CONFIG):
            search = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1, algorithm="brute").fit(points)
            distances, index = search.kneighbors(points[:probes])
        return cls.of(distances, index, length=np.linalg.norm(points) / np.sqrt(len(points)) or 1)

    @classmethod
    def of(cls, distances: np.ndarray, index: np.ndarray, *, length: float) -> Self:
        """From sorted neighbours that include the probe itself, which among equal points need not be the first."""
        others = np.argsort(index == np.arange(len(index))[:, None], axis=1, kind="stable")[:, :_NEIGHBOURS]
        distances = np.maximum(np.take_along_axis(distances, others, axis=1), _ROUNDING * length)
        ratios = distances[:, :_MOST_CLOSE] / distances[:, 1 : _MOST_CLOSE + 1]
        return cls(index=np.take_along_axis(index, others, axis=1), ratios=ratios)

    def close(self, ratio: float) -> np.ndarray:
        """(probes, _MOST_CLOSE): whether each neighbour comes before the last gap."""
        is_gap = self.ratios <= ratio
        return np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]


@dataclass(frozen=True, kw_only=True)
class _Agreement:
    """How the labels of the probes that have close rows compare with those, and with the next neighbours."""

    ratio: float
    share: float  # of the probes that have close rows outside their cluster
    observed: float  # items that disagree with their close rows
    expected: float  # items that disagree with their next neighbours

    @classmethod
    def at(cls, ratio: float, neighbours: _Neighbours, labels: np.ndarray, clusters: np.ndarray) -> Self:
        probes = len(neighbours.index)
        close = neighbours.close(ratio)
        is_new = close & (clusters[neighbours.index[:, :_MOST_CLOSE]] != clusters[:probes, None])
        used = np.flatnonzero(is_new.any(axis=1))
        differs = labels[neighbours.index[used]] != labels[used, None]
        after_gap = close[used].sum(axis=1, keepdims=True) + np.arange(_NEXT)
        of_close = differs[:, :_MOST_CLOSE].mean(axis=1, where=is_new[used])
        of_next = np.take_along_axis(differs, after_gap, axis=1).mean(axis=1)
        # The probes among one item's rows say the same thing, so together they count once.
        fellow_probes = (close[used] & (neighbours.index[used, :_MOST_CLOSE] < probes)).sum(axis=1)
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


def _best_agreement(points: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> _Agreement | None:
    """At the ratio that best tells copies from neighbours, if there are copies."""
    probes = min(len(points), _MOST_PROBES, int(_MOST_COMPARISONS / len(points)))
    neighbours = _Neighbours.find(points, probes)
    tried = [_Agreement.at(ratio, neighbours, labels, clusters) for ratio in _RATIOS]
    passed = [one for one in tried if one.is_far_beyond_chance]
    if not passed:
        return None
    # Few or discrete columns put rows close by chance, and those share their label if the features decide it.
    by_chance = _Neighbours.find(np.random.default_rng(0).permuted(points, axis=0), probes)
    passed = [one for one in passed if one.share >= _LEAST_EXCESS * by_chance.close(one.ratio)[:, 0].mean()]
    return max(passed, key=lambda one: (one.gain, one.ratio), default=None)


def _close_pairs(points: np.ndarray, ratio: float) -> np.ndarray:
    """(pairs, 2): the points of which each is close to the other. That both must be keeps them from forming chains."""
    own = np.arange(len(points))
    neighbours = _Neighbours.find(points, len(own))
    first, rank = np.nonzero(neighbours.close(ratio))
    second = neighbours.index[first, rank]
    is_mutual = np.isin(first * len(own) + second, second * len(own) + first)
    # Each point's first partner is enough to join a set in which all are close, and bounds the memory.
    partner = own.copy()
    np.minimum.at(partner, first[is_mutual], second[is_mutual])
    return np.column_stack([own, partner])[partner != own]


def _leaves(points: np.ndarray) -> list[np.ndarray]:
    """The sets to search within: all the points, or of too many, the leaves of k-d trees on random directions."""
    if len(points) ** 2 <= _MOST_DISTANCES:
        return [np.arange(len(points))]
    size = max(int(_MOST_DISTANCES / _TREES / len(points)), _LEAST_LEAF)
    halvings = max(int(np.ceil(np.log2(len(points) / size))), 0)
    leaves = []
    for directions in np.random.default_rng(0).standard_normal((_TREES, points.shape[1], _TREE_DIMENSIONS), np.float32):
        _, in_tree_order, _, _ = KDTree(points @ directions, leaf_size=size // 2).get_arrays()
        leaves += np.array_split(in_tree_order, 2**halvings)
    return leaves


def _loose_columns(points: np.ndarray) -> np.ndarray:
    """The one or two columns, if any, in which points differ that are otherwise very close.

    Pairs are found by a trimmed distance, which leaves out each pair's largest differences, whichever they are.
    """
    trimmed = min(_MOST_LOOSE_COLUMNS, points.shape[1] - _LEAST_OTHER_COLUMNS)
    if trimmed < 1 or points.shape[1] > _MOST_COLUMNS_FOR_LOOSE:
        return np.empty(0, dtype=int)
    reference = points[:_LOOSE_REFERENCE]
    probes = reference[:_LOOSE_PROBES]
    squared, *largest = np.zeros((1 + trimmed, len(probes), len(reference)), dtype=np.float32)
    for own, others in zip(probes.T, np.ascontiguousarray(reference.T), strict=True):
        term = np.square(own[:, None] - others)
        for held in largest:  # each keeps the greater, and passes on the lesser
            lesser = np.minimum(held, term)
            np.maximum(held, term, out=held)
            term = lesser
        squared += term
    index = np.argsort(squared, axis=1)[:, : _NEIGHBOURS + 1]
    neighbours = _Neighbours.of(np.sqrt(np.take_along_axis(squared, index, axis=1)), index, length=1)
    clearest = np.argsort(neighbours.ratios.min(axis=1), kind="stable")[:_LOOSE_PAIRS]
    partners = neighbours.index[clearest, neighbours.ratios[clearest].argmin(axis=1)]  # the last before the gap

    differences = np.abs(probes[clearest] - reference[partners]).mean(axis=0)
    loosest = np.argsort(-differences, kind="stable")
    return loosest[:trimmed][differences[loosest[:trimmed]] > _LOOSE_FACTOR * differences[loosest[trimmed]]]


def _placings(sample: Any, suspects: tuple[str, ...]) -> Iterator[tuple[Placing, str | None]]:
    """Each with its column of text, if any. Dates are in none, since an item that comes again usually has another."""
    if sparse.issparse(sample) and sample.shape[1] > _DIMENSIONS:
        yield lambda table: _projected(_folded(table)), None
        return
    kinds = {name: kind for name, kind in kinds_of_columns(as_frame(sample)).items() if name not in suspects}
    if columns := {name: kind for name, kind in kinds.items() if kind in ("number", "category")}:
        yield by_columns(sample, columns), None
    for name in [name for name, kind in kinds.items() if kind == "text"][:_MOST_TEXT_COLUMNS]:
        yield _by_words(name), name


def by_columns(sample: Any, kinds: Mapping[str, Kind]) -> Placing:
    """Each column of numbers or categories is one standardised coordinate, with its long tails drawn in."""
    with np.errstate(invalid="ignore"):  # a column may have only gaps
        scaler = StandardScaler().fit(numbers_of(take(sample, evenly_spaced(sample.shape[0], _ROWS_FOR_SCALE)), kinds))

    def place(table: Any) -> np.ndarray:
        return _projected(np.nan_to_num(np.arcsinh(scaler.transform(numbers_of(table, kinds))).astype(np.float32)))

    return place


def _by_words(name: str) -> Placing:
    return lambda table: _projected(word_sets(table[name]))


def _projected(rows: Any) -> np.ndarray:
    """Wide rows are shortened by random signs (Achlioptas, 2003), which roughly keeps their distances."""
    if rows.shape[1] <= _DIMENSIONS:
        return rows
    bits = np.random.default_rng(0).integers(2, size=(rows.shape[1], _DIMENSIONS), dtype=np.int8)
    return rows @ (2 * bits - 1).astype(np.float32)


def word_sets(texts: pd.Series) -> sparse.csr_array:
    """A row of length 1 for each text, with an equal entry in the bucket of each of its words."""
    cells = texts.astype(object).where(texts.notna(), "")
    words = [set(_WORD.findall(str(cell)[:_CHARACTERS_READ].casefold())) for cell in cells]
    hashes = pd.util.hash_array(np.array([word for own in words for word in own], dtype=object))
    return _unit_rows(np.ones(len(hashes)), hashes, np.cumsum([0, *map(len, words)]))


def _folded(table: Any) -> sparse.csr_array:
    values = np.nan_to_num(table.data.astype(float), posinf=0, neginf=0)
    return _unit_rows(np.arcsinh(values), table.indices, table.indptr.copy())


def _unit_rows(values: np.ndarray, columns: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    buckets = (columns % _BUCKETS).astype(np.int32)
    rows = sparse.csr_array((values.astype(np.float32), buckets, starts), shape=(len(starts) - 1, _BUCKETS))
    rows.sum_duplicates()
    return normalize(rows)


def numbers_of(table: Any, kinds: Mapping[str, Kind]) -> np.ndarray:
    """These columns as floats, with NaN for gaps. Each level of a category is an arbitrary number of its own."""
    block = as_frame(table)[list(kinds)]
    if all(map(_is_plain, block.dtypes)):
        numbers = block.to_numpy(dtype=float)
    else:
        numbers = np.column_stack(
            [(_levels if kinds[name] == "category" else as_numbers)(block[name]) for name in kinds]
        )
    return np.where(np.abs(numbers) < _LARGEST_NUMBER, numbers, np.nan)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _levels(cells: pd.Series) -> np.ndarray:
    codes, levels = pd.factorize(cells)
    names = np.array([*(str(level).strip().casefold() for level in levels), ""], dtype=object)
    return hashed_uniform(pd.util.hash_array(names, categorize=False), 0)[codes]
