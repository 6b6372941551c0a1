"""What the features say of which rows are alike. Nothing here sees a label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from demur.scoring.protocols import Matrix
from demur.scoring.smooth import Landmarks

_ROWS_PER_CHUNK = 4_000  # bounds the similarities that are held at once
_LEAST_EIGENVALUE = 1e-5  # as a share of their sum; smaller ones are lost in single precision
_LEAST_SPREAD = 1e-6  # of the kernel among its centres; below it they are all one point

# The smoother keeps rows x landmarks numbers in single precision, so a larger table gets fewer landmarks.
_MOST_CELLS = 3e7
_MOST_LANDMARKS = 1_200
_LEAST_LANDMARKS = 100
_RIDGE = 1.0  # the noise's variance over the signal's; results on real tables barely move between 0.3 and 4
_JITTER = 1e-3  # keeps the smoother's equations solvable when landmarks repeat


@dataclass(frozen=True, eq=False, kw_only=True)
class CentredKernel:
    """The scorer's kernel, less its mean over some centres, and scaled so that they have a variance of 1."""

    landmarks: Landmarks
    column_means: np.ndarray
    spread: float

    @classmethod
    def at(cls, design: Matrix, count: int, rng: np.random.Generator) -> Self:
        """With up to `count` of these rows as its centres."""
        landmarks = Landmarks.choose(design, count, rng)
        among_centres = landmarks.similarity(landmarks.points)
        spread = max(1 - float(among_centres.mean()), _LEAST_SPREAD)
        return cls(landmarks=landmarks, column_means=among_centres.mean(axis=0), spread=spread)

    def to_centres(self, design: Matrix) -> np.ndarray:
        """(rows, centres)."""
        similarity = self.landmarks.similarity(design)
        similarity -= self.column_means
        similarity -= similarity.mean(axis=1, keepdims=True)
        similarity /= self.spread
        return similarity

    def times(self, design: Matrix, coefficients: np.ndarray) -> np.ndarray:
        """`to_centres(design) @ coefficients`, for any number of rows."""
        single = coefficients.astype(np.float32)
        starts = range(0, design.shape[0], _ROWS_PER_CHUNK)
        return np.vstack([self.to_centres(design[start : start + _ROWS_PER_CHUNK]) @ single for start in starts])

    def whitening(self) -> np.ndarray:
        """The map from `to_centres` to features whose dot product is the kernel (Williams and Seeger, 2001)."""
        values, vectors = np.linalg.eigh(self.to_centres(self.landmarks.points).astype(float))
        kept = values > _LEAST_EIGENVALUE * len(values)
        return vectors[:, kept] / np.sqrt(values[kept])


@dataclass(frozen=True, eq=False, kw_only=True)
class Neighbours:
    """The encoded rows, and a kernel ridge regression on some of them, which predicts each row from the others.

    The regression's hat matrix is `basis @ basis[teachers].T`, so fitting it to new targets is one product.
    """

    design: Matrix
    teachers: np.ndarray  # sorted indices of the rows that the regression is fitted to
    basis: np.ndarray  # (rows, landmarks)
    leverage: np.ndarray  # the hat matrix's diagonal, and 0 for a row that is no teacher

    @classmethod
    def of(cls, design: Matrix, *, teachers: np.ndarray, seed: int) -> Self:
        count = int(np.clip(_MOST_CELLS / design.shape[0], _LEAST_LANDMARKS, _MOST_LANDMARKS))
        kernel = CentredKernel.at(design[teachers], count, np.random.default_rng(seed))
        of_teachers = kernel.to_centres(design[teachers]).astype(float)
        among_centres = kernel.to_centres(kernel.landmarks.points)
        identity = np.eye(len(among_centres))
        root = cholesky(of_teachers.T @ of_teachers + _RIDGE * among_centres + _JITTER * identity)
        basis = kernel.times(design, solve_triangular(root, identity))
        leverage = np.zeros(len(basis))
        leverage[teachers] = np.square(basis[teachers]).sum(axis=1)
        return cls(design=design, teachers=teachers, basis=basis, leverage=leverage)
