"""The penalised problem as a sum of hinges, and the certificate that a solution is optimal."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from demur._core.errors import InputError
from demur._core.validation import as_weights, refusing
from demur.svm.loss import DoubleHinge, as_signs

Matrix = Any  # a float64 array, or a SciPy sparse array

ROUNDING = 1e-10  # the share of a sum's terms that its computed value may be off by


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise `sum(caps * max(0, kinks - margins)) + alpha * |coef|_1`, where margins are `signs * (X coef + b)`.

    `caps` has one row for each kink and one column for each row of `X`. The dual has a multiplier between 0 and
    each cap; it maximises `sum(kinks * multipliers)` while no feature's `pull` exceeds `alpha`.
    """

    X: Matrix
    signs: np.ndarray
    weights: np.ndarray
    kinks: np.ndarray
    caps: np.ndarray
    fit_intercept: bool
    offsets: np.ndarray  # taken off the caller's columns, and owed to the intercept

    @classmethod
    def build(
        cls, X: Matrix, y: ArrayLike, loss: DoubleHinge, sample_weight: ArrayLike | None, fit_intercept: bool
    ) -> Self:
        """Check the arrays, and leave out rows without weight."""
        X, signs = as_matrix(X), as_signs(y)
        if X.shape[0] != len(signs):
            raise InputError(f"X has {X.shape[0]:,} rows and y has {len(signs):,}. They must match.")
        weights = as_weights(sample_weight, len(signs))
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, signs, weights = X[kept], signs[kept], weights[kept]
        kinks = np.array([[1.0], [0.0]] if loss.abstains else [[1.0]])
        caps = np.array([weights * loss.slope_of(signs), weights * loss.extra_slope][: len(kinks)])
        X, offsets = _without_offsets(X) if fit_intercept else (X, np.zeros(X.shape[1]))
        return cls(X, signs, weights, kinks, caps, fit_intercept, offsets)

    def tightened(self, objective: float) -> Self:
        """A problem with the same solutions and caps nearer the multipliers, given an objective that is attained.

        The multipliers at the kink 1 sum to the optimum, so none reaches a cap above it. On separable data with a
        small alpha they are otherwise too far below their caps for floating point.
        """
        return replace(self, caps=self.caps * np.minimum(1, 2 * objective / self.caps[0]))

    def margins(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        """Each row's score, positive on the side of its label."""
        used = np.flatnonzero(coef)
        scores = self.X[:, used] @ coef[used] if 20 * len(used) < len(coef) else self.X @ coef
        return self.signs * (scores + intercept)

    def loss(self, margins: np.ndarray) -> float:
        """The weighted mean loss."""
        return float(np.vdot(self.caps, np.maximum(self.kinks - margins, 0)))

    def pull(self, multipliers: np.ndarray) -> np.ndarray:
        """How fast the loss falls along each feature, according to these multipliers."""
        return (self.signs * multipliers.sum(axis=0)) @ self.X

    @cached_property
    def constant(self) -> tuple[float, float]:
        """The intercept and the loss of the best model without features."""
        choices = (0.0, -1.0, 1.0) if self.fit_intercept else (0.0,)
        losses = np.array([self.loss(self.signs * intercept) for intercept in choices])
        best = int(np.argmax(losses <= losses.min() * (1 + 1e-13)))
        return choices[best], float(losses[best])

    @cached_property
    def constant_multipliers(self) -> np.ndarray:
        """Multipliers that prove the model without features optimal, once alpha covers their pull."""
        depths = self.kinks - self.signs * self.constant[0]
        settled, open_ = self.caps * (depths > 0), self.caps * (depths == 0)
        excess = self.signs @ settled.sum(axis=0) if self.fit_intercept else 0.0
        open_ = open_ * (self.signs * excess < 0)
        return self.balanced(settled + open_ * min(1, abs(excess) / (open_.sum() or 1)))

    @cached_property
    def constant_pull(self) -> np.ndarray:
        """The pull of `constant_multipliers`. Its largest size bounds the largest useful alpha."""
        return self.pull(self.constant_multipliers)

    def balanced(self, multipliers: np.ndarray) -> np.ndarray:
        """The multipliers, with one class's shrunk until both weigh the same, as an intercept requires."""
        if not self.fit_intercept:
            return multipliers
        side = (self.signs > 0).astype(np.intp)
        totals = np.bincount(side, multipliers.sum(axis=0), minlength=2)
        return multipliers * (totals.min() / np.where(totals > 0, totals, 1))[side]

    def lower_bound(self, multipliers: np.ndarray, alpha: float) -> float:
        """A value that no model's objective is below: that of these multipliers, shrunk until they are feasible."""
        multipliers = self.balanced(np.clip(multipliers, 0, self.caps))
        pull = np.abs(self.pull(multipliers))
        over = np.flatnonzero(pull > alpha)
        forces = multipliers.sum(axis=0)
        doubts = ROUNDING * forces + 1e-15 * forces.max()  # a multiplier is no finer than the largest one's last digit
        beyond_rounding = pull[over] - doubts @ abs(self.X[:, over])
        worst = beyond_rounding.max(initial=0)
        return float((self.kinks * multipliers).sum() * (alpha / worst if worst > alpha else 1))


def as_matrix(X: Matrix) -> Matrix:
    """Finite float64 numbers in two dimensions, by columns if sparse. Copies only what it must convert."""
    with refusing("X must be a table of numbers"):
        X = sparse.csc_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, dtype=float)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must be a table with at least one row and one column, not of shape {X.shape}.")
    if not np.isfinite(X.data if sparse.issparse(X) else X).all():
        raise InputError("X contains NaN or infinity. Fill the gaps first, for example with SimpleImputer.")
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def scores_of(X: Matrix, coef: np.ndarray, intercept: float) -> np.ndarray:
    """A model's scores. An exact solution puts many rows right on 0 or a threshold: rounding keeps them there."""
    return (X @ coef + intercept).round(10) + 0.0


def largest_size(X: Matrix) -> np.ndarray:
    """The largest absolute value in each column."""
    return abs(X).max(axis=0).toarray().ravel() if sparse.issparse(X) else np.abs(X).max(axis=0)


def moments(X: Matrix, weights: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre (its mean, or else 0) and its root mean square distance from that."""
    centres = weights @ X if centred else np.zeros(X.shape[1])
    squares = weights @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", weights, X, X)
    return centres, np.sqrt(np.maximum(squares - centres**2, 0))


def _without_offsets(X: Matrix) -> tuple[Matrix, np.ndarray]:
    """Move columns that lie far from zero, such as timestamps: they are nearly copies of the intercept."""
    low, high = X.min(axis=0), X.max(axis=0)
    if sparse.issparse(X):
        low, high = low.toarray().ravel(), high.toarray().ravel()
    offsets = np.where(np.abs(low) > 10 * (high - low), low, 0)
    if not offsets.any():
        return X, offsets
    if not sparse.issparse(X):
        return X - offsets, offsets
    # A column with an offset has no zeros, so only stored values move.
    return sparse.csc_array((X.data - np.repeat(offsets, np.diff(X.indptr)), X.indices, X.indptr), X.shape), offsets
