"""Rows of no class. A row with a wrong label is claimed by another class, and such a row is claimed by none.

A class's claim on a row is the product of three things: the row's highest score, the agreement of its neighbours'
labels, and its nearness to the typical rows of any class. As in the trust score (Jiang, Kim, Guan and Gupta, 2018),
only the better half of each label's rows are typical, so that rows of no class do not vouch for each other.

Any table has rows with weak claims, so a flag takes evidence that there are more of them than the rest would explain.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtr, expit, ndtr, ndtri
from scipy.stats import false_discovery_control
from sklearn.utils.extmath import row_norms

from demur._core.errors import InputError
from demur._core.rows import class_quota, hashed_uniform, smallest_by_group
from demur.audit.detectors import Screening
from demur.pretrained.column_vectors import EmbeddedTable, plain_table
from demur.scoring.columns import TextEncoder
from demur.scoring.encoder import Encoder
from demur.scoring.features import evenly_spaced, has_no_columns, take
from demur.scoring.protocols import Matrix

_VOTERS = 8  # neighbours whose labels are compared
_TYPICAL_NEIGHBOURS = 4
_LEAST_SUPPORT = 0.7  # of a typical row's label among its neighbours, as a part of what is usual for that label
_LEAST_ITEMS = 40  # with a label; fewer show nothing of what is usual
_LEAST_CLASS = 10  # rows; a smaller class is not learned, so its rows are never flagged

# These bound the time and the memory.
_MOST_PAIRS = 2.5e7  # of a row and a landmark
_LEAST_LANDMARKS = 96
_LANDMARKS_PER_CLASS = 8
_MOST_LANDMARKS = 6_000
_PAIRS_PER_CHUNK = 1_000_000
_MOST_DENSE_CELLS = 1e7  # of sparse landmarks, which multiply sooner as a dense array
_SAMPLE_ROWS = 20_000
_MOST_ROWS_FOR_PIECES = 20_000  # of words; in a larger table, whole words say enough and are read far sooner
_SHARE_SEARCHED_AGAIN = 0.02  # of the rows, the most remote

# The design's rows have a mean squared length of 1, and these are squared distances on that scale.
_RESOLUTION = 0.02  # shorter ones are all alike
_LEAST_CONTRAST = 1e-3
_USUAL_NEARNESS = 1.0  # as a logit, for a row of median remoteness

_USUAL_SHARE = 0.85  # of the rows, which show how far remoteness spreads; so the others may all be of no class
_FALSE_FLAGS = 0.02  # as a share of the flags, were the remoteness of the classes' rows normal
_CONFIRMED_ODDS = 10  # against a flag, where the scores bear the label out
_LEAST_REMOTENESS = np.log(0.25)  # for a flag; at 0, typical rows are half as far as all rows, in squared distance
_LEAST_REMOTENESS_IF_DISCRETE = np.log(1.5)  # where most rows have an equal, any rare combination stands out
_MOST_DISTINCT_IF_DISCRETE = 0.5  # of the items

_CLASSES_PER_GUESS = 8  # a label fits if it is among the likeliest eighth of the classes
_LEAST_GUESSES = 3  # a row where classes meet may have any of their labels
_LEAST_USUAL_FIT = 0.8  # of all labels; below it, the scores are too weak for a misfit to mean anything
_MOST_FIT = 0.7  # among rows of no class, as a part of the usual share; the hardest rows of real classes keep 0.8
_LEAST_DEVIATIONS = 1.0  # of remoteness; a nearer row lies where classes overlap
_SIGNIFICANCE = 1e-3
_TINY = 1e-12


def find_outliers(screening: Screening) -> Screening:
    """Give each row an `outlier_score` and the flag `outlier`, if the features can be read."""
    if not screening.seeks_outliers or has_no_columns(screening.table) or (search := _Search.of(screening)) is None:
        return screening
    given, scores = screening.given, screening.scores
    remoteness, agreement = search.all_rows()
    is_known = ~_is_blank(screening.table)
    labelled = is_known & (given >= 0)
    if labelled.sum() < _LEAST_ITEMS:
        return screening

    likeliest = scores.argmax(axis=1)
    members = search.drawn(labelled & ((likeliest == given) | search.is_typical), _SAMPLE_ROWS)

    def usual(values: np.ndarray, share: float) -> np.ndarray:
        """A quantile of all rows, or of the row's given or likeliest class if that is more scattered."""
        of_class = pd.Series(values[members]).groupby(given[members]).quantile(share)
        levels = np.fmax(of_class.reindex(range(scores.shape[1] + 1)).to_numpy(), np.quantile(values[labelled], share))
        return np.maximum(levels[given], levels[likeliest])

    excess = remoteness - usual(remoteness, 0.5)
    claim = scores.max(axis=1) * agreement * expit(_USUAL_NEARNESS - excess)

    is_large = np.bincount(given[labelled], minlength=scores.shape[1]) >= _LEAST_CLASS
    is_judged = is_known & (is_large[given] | (given < 0))
    deviations = is_judged * excess / usual(excess, _USUAL_SHARE).clip(_TINY) * ndtri(_USUAL_SHARE)
    least = _LEAST_REMOTENESS_IF_DISCRETE if search.is_discrete else _LEAST_REMOTENESS
    flags = _are_remote(deviations, is_confirmed=likeliest == given) & (remoteness > least)
    flags[_unclaimed(claim, deviations, scores, given, np.flatnonzero(is_judged & labelled))] = True
    found = {"outlier_score": np.where(is_known, 1 - claim, np.nan).astype(np.float32), "outlier": flags}
    return replace(screening, per_row={**screening.per_row, **found})


def _is_blank(X: Any) -> np.ndarray:
    """Whether each row has no feature at all, so that nothing can be said of it."""
    is_blank = np.full(X.shape[0], not sparse.issparse(X))
    for column in X.columns.values() if isinstance(X, EmbeddedTable) else ():
        is_blank &= ~column.present
    for name in plain_table(X) if is_blank.any() else ():
        cells = plain_table(X)[name][is_blank]
        if cells.dtype.kind in "OU":
            cells = cells.astype("string").str.strip().replace("", None)
        is_blank[is_blank] = cells.isna()
        if not is_blank.any():
            break
    return is_blank


def _are_remote(deviations: np.ndarray, *, is_confirmed: np.ndarray) -> np.ndarray:
    """Those far beyond a normal tail, by the procedure of Benjamini and Hochberg (1995)."""
    flags = deviations > -ndtri(_FALSE_FLAGS)  # the others can be no discovery, and need not be sorted
    if flags.any():
        chances = ndtr(-deviations[flags]) * np.where(is_confirmed[flags], _CONFIRMED_ODDS, 1)
        flags[flags] = false_discovery_control(chances) < _FALSE_FLAGS * flags.mean()
    return flags


def _unclaimed(
    claim: np.ndarray, deviations: np.ndarray, scores: np.ndarray, given: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Of the rows with the weakest claims, those whose labels do not fit, if far too many do not.

    A hard row of a real class still has its label among the likelier ones. With few classes, so has any row.
    """
    guesses = max(scores.shape[1] // _CLASSES_PER_GUESS, _LEAST_GUESSES)
    if scores.shape[1] < _CLASSES_PER_GUESS or len(rows) == 0:
        return rows[:0]
    shares = np.bincount(given[rows], minlength=scores.shape[1]) + 1

    def fit(some: np.ndarray) -> np.ndarray:
        lift = scores[some] / shares
        return (lift > lift[np.arange(len(some)), given[some], None]).sum(axis=1) < guesses

    usual = fit(rows[evenly_spaced(len(rows), _SAMPLE_ROWS)]).mean()
    remote = rows[deviations[rows] > _LEAST_DEVIATIONS]
    weakest = remote[np.argsort(claim[remote], kind="stable")]
    if usual < _LEAST_USUAL_FIT or len(weakest) == 0:
        return rows[:0]
    fits = fit(weakest)
    fitting, sizes = fits.cumsum(), np.arange(1, len(fits) + 1)
    # The cut is where the rows stop falling short of that share.
    end = np.argmax(_MOST_FIT * usual * sizes - fitting)
    is_beyond_chance = bdtr(fitting[end], sizes[end], _MOST_FIT * usual) < _SIGNIFICANCE
    return weakest[: end + 1][~fits[: end + 1]] if is_beyond_chance else rows[:0]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Landmarks:
    """Rows that are dealt into parts. The nearest of each part are found far sooner than the nearest few of all."""

    rows: np.ndarray  # (parts, size) positions
    items: pd.Index  # of those, part after part
    points: Matrix  # (columns, landmarks) times -2
    lengths: np.ndarray  # squared

    @classmethod
    def of(cls, rows: np.ndarray, design: Matrix, items: np.ndarray, parts: int) -> Self:
        """Neighbours in `rows` go to different parts, so that each class is spread over them."""
        size = len(rows) // parts
        dealt = np.arange(size * parts).reshape(size, parts).T
        points: Any = -2 * design[dealt.ravel()].T
        if sparse.issparse(points):
            points = points.toarray(order="C") if np.prod(points.shape) < _MOST_DENSE_CELLS else points.tocsr()
        lengths = row_norms(design, squared=True)[dealt.ravel()]
        return cls(rows=rows[dealt], items=pd.Index(items[rows[dealt.ravel()]]), points=points, lengths=lengths)

    def distances(self, design: Matrix, items: np.ndarray) -> np.ndarray:
        """(parts, size, rows) squared, less each row's squared length. No row is a neighbour of its own item."""
        products: Any = self.points.T @ design.T
        distances = products.toarray() if sparse.issparse(products) else products
        distances += self.lengths[:, None]
        own = self.items.get_indexer(items)
        distances[own[own >= 0], own >= 0] = np.inf
        return distances.reshape(*self.rows.shape, len(items))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Search:
    """Finds how far rows are from the typical ones, and how well their neighbours agree."""

    screening: Screening
    encoder: Encoder
    items: np.ndarray
    keys: np.ndarray  # random, and set by a row's content
    voters: np.ndarray  # each row's label, or -1 for an item's further rows
    is_typical: np.ndarray

    @classmethod
    def of(cls, screening: Screening) -> Self | None:
        given, items = screening.given, screening.per_row["item"]
        voters = np.where(items == np.arange(len(items)), given, -1)
        if (voters >= 0).sum() < _LEAST_ITEMS:
            return None
        try:
            encoder = screening.encoder or Encoder.fit(take(screening.table, evenly_spaced(len(given), _SAMPLE_ROWS)))
        except InputError:  # only the user's own scorer can read it
            return None
        if len(given) > _MOST_ROWS_FOR_PIECES:
            parts = [replace(one, tokeniser="words") if isinstance(one, TextEncoder) else one for one in encoder.parts]
            encoder = replace(encoder, parts=tuple(parts))
        own = pd.Series(screening.scores[np.arange(len(given)), given])
        is_typical = (own >= own.groupby(voters).transform("median")).to_numpy() & (voters >= 0)
        keys = hashed_uniform(screening.links.hashes, 0)
        return cls(screening=screening, encoder=encoder, items=items, keys=keys, voters=voters, is_typical=is_typical)

    @property
    def is_discrete(self) -> bool:
        keys = self.keys[self.voters >= 0][:_MOST_LANDMARKS]
        return len(np.unique(keys)) < _MOST_DISTINCT_IF_DISCRETE * len(keys)

    def all_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The remoteness of each row, and the share of its neighbours that have their commonest label.

        Remoteness is the logarithm of the squared distance to the nearest typical rows, over how much farther the mean
        row is. The latter tells among texts, which are all about equally far apart.
        """
        count = len(self.items)
        least = max(_LEAST_LANDMARKS, _LANDMARKS_PER_CLASS * len(self.screening.classes))
        size = int(min(max(_MOST_PAIRS / count, least), _MOST_LANDMARKS))
        voting = self.drawn(self.voters >= 0, size)
        design = self._design(voting)
        voters = _Landmarks.of(voting, design, self.items, _VOTERS)
        typical = self._typical(self._supported(voters, self.drawn(self.is_typical, size)))
        centre = np.asarray(design.mean(axis=0)).ravel()

        def measure(rows: np.ndarray, design: Matrix) -> np.ndarray:
            lengths = row_norms(design, squared=True)
            near = lengths + typical.distances(design, self.items[rows]).min(axis=1).mean(axis=0)
            mean = lengths - 2 * (design @ centre) + voters.lengths.mean()
            labels = self._votes(voters, rows, design)
            votes = np.max([(labels == one).sum(axis=0, dtype=np.int8) for one in labels], axis=0)
            return np.array([near, mean, votes / _VOTERS], dtype=np.float32)

        near, mean, agreement = self._in_chunks(measure, np.arange(count), size)
        contrast = np.median(mean - near)
        if self.is_typical.sum() > size:
            # So few landmarks miss small clusters. The remote rows that are typical stand for those.
            is_remote = near > np.quantile(near, 1 - _SHARE_SEARCHED_AGAIN)
            remote = np.flatnonzero(is_remote)
            size = int(np.clip(_MOST_PAIRS / max(len(remote), 1) / 2, least, _MOST_LANDMARKS))
            added = self.drawn(self.is_typical & is_remote, size)
            if len(added) >= 2 * _TYPICAL_NEIGHBOURS:
                typical = self._typical(added)
                near[remote] = np.minimum(near[remote], self._in_chunks(measure, remote, size)[0])
        contrasts = np.maximum(np.minimum(mean - near, contrast), _LEAST_CONTRAST)
        return np.log((np.maximum(near, 0) + _RESOLUTION) / contrasts), agreement

    def drawn(self, among: np.ndarray, size: int) -> np.ndarray:
        """About so many of these rows, class after class."""
        labels = np.where(among, self.voters, -1)
        counts = np.bincount(labels[labels >= 0], minlength=len(self.screening.classes))
        return smallest_by_group(self.keys, labels, class_quota(counts, size) if counts.any() else counts)

    def _votes(self, voters: _Landmarks, rows: np.ndarray, design: Matrix) -> np.ndarray:
        """(neighbours, rows) their labels."""
        distances = voters.distances(design, self.items[rows])
        is_nearest = distances == distances.min(axis=1, keepdims=True)  # several times as fast as argmin
        return (is_nearest * self.voters[voters.rows, None].astype(np.int16)).max(axis=1)

    def _supported(self, voters: _Landmarks, rows: np.ndarray) -> np.ndarray:
        """Without those whose neighbours seldom share their label. A model can be sure of a row far beyond a class."""
        support = pd.Series((self._votes(voters, rows, self._design(rows)) == self.voters[rows]).mean(axis=0))
        return rows[support >= _LEAST_SUPPORT * support.groupby(self.voters[rows]).transform("median")]

    def _typical(self, rows: np.ndarray) -> _Landmarks:
        return _Landmarks.of(rows, self._design(rows), self.items, _TYPICAL_NEIGHBOURS)

    def _design(self, rows: np.ndarray) -> Matrix:
        return self.encoder.transform(take(self.screening.table, rows)).design.astype(np.float32)

    def _in_chunks(
        self, measure: Callable[[np.ndarray, Matrix], np.ndarray], rows: np.ndarray, landmarks: int
    ) -> np.ndarray:
        chunks = np.array_split(rows, 1 + len(rows) * landmarks // _PAIRS_PER_CHUNK)
        return np.hstack(self.screening.run(lambda chunk: measure(chunk, self._design(chunk)), chunks))
