"""Which rows are alike, and what a row's like say of its class. No answer shapes the likeness.

Some rows are teachers. What is believed of their classes is passed on to every row in three ways, each of which
leaves out the row's own item: by kernel ridge regression, by the nearest teachers, and by naive Bayes on its terms.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from sklearn.preprocessing import normalize

from demur.review.names import EncodedNames
from demur.scoring.features import evenly_spaced
from demur.scoring.kernel_machine import kernel_times, whitening
from demur.scoring.protocols import Matrix
from demur.scoring.smooth import Landmarks, squared_lengths
from demur.survey.totals import TINY, sums_by_column

_LEAST_EIGENVALUE = 1e-5  # as a share of their sum; smaller ones are lost in single precision
_LEAST_SPREAD = 1e-6  # of the kernel among its centres; below it they are all one point

# The smoother keeps rows x landmarks numbers in single precision, so a larger table gets fewer landmarks.
_MOST_CELLS = 3e7
_MOST_LANDMARKS = 1_200
_LEAST_LANDMARKS = 100
_RIDGE = 2.0  # the noise's variance over the signal's; results on real tables barely move between 0.3 and 4
_JITTER = 1e-3  # keeps the smoother's equations solvable when landmarks repeat

_NEAREST = 20  # teachers of each row
_ROWS_PER_CHUNK = 2_000  # bounds the similarities that are held at once
_PRIOR_COUNT = 2.0  # of each term, shared among the classes by their sizes
_LEAST_SHARE = 1e-4  # of a class among the teachers

_RELEVANCE_FLOOR = 0.3  # added to a term's z score, so that one which the labels do not follow still counts
# Any two texts share few terms, so a kernel of the usual width would carry an answer to little but its own row.
_WIDENING_FOR_TERMS = 8.0


@dataclass(frozen=True, eq=False, kw_only=True)
class CentredKernel:
    """The scorer's kernel, less its mean over some centres, and scaled so that they have a variance of 1."""

    landmarks: Landmarks
    column_means: np.ndarray
    spread: float

    @classmethod
    def at(cls, design: Matrix, count: int, rng: np.random.Generator, *, widening: float = 1.0) -> Self:
        """With up to `count` of these rows as its centres. `widening` multiplies its squared width."""
        landmarks = Landmarks.choose(design, count, rng)
        landmarks = replace(landmarks, squared_width=widening * landmarks.squared_width)
        among_centres = landmarks.similarity(landmarks.points.astype(float))
        spread = max(1 - float(among_centres.mean()), _LEAST_SPREAD)
        return cls(landmarks=landmarks, column_means=among_centres.mean(axis=0), spread=spread)

    def to_centres(self, design: Matrix) -> np.ndarray:
        """(rows, centres)."""
        similarity = self.landmarks.similarity(design)
        similarity -= self.column_means
        similarity -= similarity.mean(axis=1, keepdims=True)
        similarity /= self.spread
        return similarity

    def among_centres(self) -> np.ndarray:
        """In double precision, or rounding would leave it with negative eigenvalues."""
        return self.to_centres(self.landmarks.points.astype(float))

    def times(self, design: Matrix, coefficients: np.ndarray) -> np.ndarray:
        """`to_centres(design) @ coefficients`, for any number of rows."""
        return kernel_times(self.to_centres, design, coefficients.astype(np.float32))

    def whitening(self) -> np.ndarray:
        """The map from `to_centres` to features whose dot product is the kernel (Williams and Seeger, 2001)."""
        return whitening(self.among_centres(), least_share=_LEAST_EIGENVALUE, scale=len(self.column_means))


@dataclass(frozen=True, eq=False, kw_only=True)
class Smoother:
    """A kernel ridge regression on the teachers. Its hat matrix is `basis @ of_teachers.T`, so a fit is one product."""

    basis: np.ndarray  # (rows, landmarks)
    of_teachers: np.ndarray  # their rows of it
    leverage: np.ndarray  # the hat matrix's diagonal for each teacher, and then a 0 for rows that are none

    @classmethod
    def of(cls, design: Matrix, teachers: np.ndarray, kernel: CentredKernel) -> Self:
        to_centres = kernel.to_centres(design[teachers]).astype(float)
        among_centres = kernel.among_centres()
        identity = np.eye(len(among_centres))
        root = cholesky(to_centres.T @ to_centres + _RIDGE * among_centres + _JITTER * identity)
        inverse = solve_triangular(root, identity).astype(np.float32)
        of_teachers = to_centres.astype(np.float32) @ inverse
        basis = of_teachers if len(teachers) == design.shape[0] else kernel.times(design, inverse)
        return cls(basis=basis, of_teachers=of_teachers, leverage=np.append(squared_lengths(of_teachers), 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class Neighbours:
    """The encoded rows. Each way of comparing them is worked out when it is first needed."""

    design: Matrix
    teachers: np.ndarray  # sorted indices of rows, no two of them of one item
    items: np.ndarray  # for each row, the first of its item
    given: np.ndarray
    seed: int
    names: EncodedNames | None = None

    @cached_property
    def smoother(self) -> Smoother:
        count = int(np.clip(_MOST_CELLS / len(self.items), _LEAST_LANDMARKS, _MOST_LANDMARKS))
        kernel = CentredKernel.at(self.design[self.teachers], count, np.random.default_rng(self.seed))
        return Smoother.of(self.design, self.teachers, kernel)

    @cached_property
    def own_teacher(self) -> np.ndarray:
        """For each row, where its item is among the teachers, or -1."""
        places = np.full(len(self.items), -1)
        places[self.teachers] = np.arange(len(self.teachers))
        return places[self.items]

    @cached_property
    def nearest(self) -> sparse.csr_array:
        """(rows, teachers) the weights of each row's nearest teachers, which sum to 1. A large table tries fewer."""
        rows = len(self.items)
        most_tried = max(int(_MOST_CELLS / rows), _LEAST_LANDMARKS)
        tried = np.arange(len(self.teachers))[evenly_spaced(len(self.teachers), most_tried)]
        kernel = CentredKernel.at(self.design[self.teachers[tried]], len(tried), np.random.default_rng(0))
        count = min(_NEAREST, len(tried))
        parts = []
        for start in range(0, rows, _ROWS_PER_CHUNK):
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            similarity = kernel.to_centres(self.design[chunk])
            similarity[self.own_teacher[chunk, None] == tried] = -np.inf
            best = np.argpartition(-similarity, count - 1, axis=1)[:, :count]
            weights = np.take_along_axis(similarity, best, axis=1).clip(min=0)
            cells = (weights.ravel(), tried[best].ravel(), count * np.arange(len(best) + 1))
            parts.append(sparse.csr_array(cells, shape=(len(best), len(self.teachers))))
        return normalize(sparse.vstack(parts, format="csr"), norm="l1")

    @cached_property
    def is_term(self) -> np.ndarray:
        """Whether each column is a word, a category or the like: one that most rows of a sparse design lack."""
        if not sparse.issparse(self.design):
            return np.zeros(self.design.shape[1], dtype=bool)
        return 2 * self._teachers_with < len(self.teachers)

    @cached_property
    def teachers_terms(self) -> sparse.csr_array:
        return self.terms(self.teachers)

    def terms(self, rows: np.ndarray) -> sparse.csr_array:
        """(rows, columns) 1 where a row has a term."""
        found = sparse.csr_array(self.design[rows])
        found.data = (self.is_term[found.indices] & (found.data != 0)).astype(np.float32)
        found.eliminate_zeros()
        return found

    @cached_property
    def relevant(self) -> Matrix:
        """The design, with each term weighed by how closely the given labels follow it. A row keeps its length.

        A term also loses its inverse document frequency, since common words such as "who" may decide the class.
        """
        rows = self.teachers[self.given[self.teachers] >= 0]
        if not self.is_term.any() or not len(rows):
            return self.design
        sample = self.design[rows]
        labels = np.eye(self.given.max() + 1, dtype=np.float32)[self.given[rows]]
        labels = normalize(labels - labels.mean(axis=0), axis=0) * np.sqrt(len(rows))
        squares = np.maximum(squared_lengths(sample.T).astype(float), TINY)
        z_scores = np.sqrt(np.square(sample.T @ labels).mean(axis=1) / squares)
        idf = 1 + np.log((1 + len(self.teachers)) / (1 + self._teachers_with))
        weights = self.is_term * np.sqrt(z_scores + _RELEVANCE_FLOOR) / idf
        lengths = np.sqrt(squared_lengths(self.design * self.is_term))
        terms = normalize(self.design * weights) * lengths[:, None]
        return sparse.csr_array(terms + self.design * ~self.is_term, dtype=np.float32)

    def relevant_kernel(self, rows: np.ndarray, count: int) -> CentredKernel:
        """On `relevant`, with up to `count` of these rows as its centres."""
        widening = _WIDENING_FOR_TERMS if self.is_term.any() else 1.0
        return CentredKernel.at(self.relevant[rows], count, np.random.default_rng(self.seed), widening=widening)

    @cached_property
    def _teachers_with(self) -> np.ndarray:
        return (self.design[self.teachers] != 0).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Lesson:
    """What the teachers say of any row. Each method gives (rows, outcomes), had the row's item not been a teacher."""

    neighbours: Neighbours
    beliefs: np.ndarray  # (teachers, outcomes) P(true class), or all 0 for a teacher that is to have no say

    def by_regression(self, rows: np.ndarray) -> np.ndarray:
        """The leave-one-out prediction, less the teachers' mean."""
        smoother, own = self.neighbours.smoother, self.neighbours.own_teacher[rows]
        basis = smoother.of_teachers if rows is self.neighbours.teachers else smoother.basis[rows]
        leverage = smoother.leverage[own, None]
        return (basis @ self._coefficients - leverage * self._centred[own]) / (1 - leverage)

    def by_nearest(self, rows: np.ndarray) -> np.ndarray:
        """The mean of the nearest teachers, less that of all."""
        return self.neighbours.nearest[rows] @ self._centred

    def by_terms(self, rows: np.ndarray) -> np.ndarray:
        """The log likelihood of multinomial naive Bayes, but for a constant, over the root of the number of terms.

        Terms come in clusters, so their evidence grows less than in proportion (Rennie and others, 2003).
        """
        if not self.neighbours.is_term.any():
            return np.zeros((len(rows), self.beliefs.shape[1]))
        counts, shares = self._term_counts
        terms = normalize(self.neighbours.terms(rows))
        evidence = terms @ self._log_lifts
        own = self.neighbours.own_teacher[rows]
        is_teacher = own >= 0
        cells = terms[is_teacher].tocoo()
        without_own = counts[cells.col] - self.beliefs[own[is_teacher]][cells.row]
        lifts = np.log(without_own.clip(min=0) / shares + _PRIOR_COUNT)
        evidence[is_teacher] = sums_by_column(lifts, cells.row, cells.shape[0], cells.data).T
        return evidence - evidence.mean(axis=1, keepdims=True)

    @cached_property
    def _centred(self) -> np.ndarray:
        say = self.beliefs.sum(axis=1, keepdims=True)
        return self.beliefs - say * self.beliefs.sum(axis=0) / max(say.sum(), 1)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self.neighbours.smoother.of_teachers.T @ self._centred

    @cached_property
    def _term_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """(columns, outcomes), and each outcome's share of them all."""
        counts = self.neighbours.teachers_terms.T @ self.beliefs
        return counts, counts.sum(axis=0) / max(counts.sum(), 1) + _LEAST_SHARE

    @cached_property
    def _log_lifts(self) -> np.ndarray:
        counts, shares = self._term_counts
        return np.log(counts / shares + _PRIOR_COUNT)
