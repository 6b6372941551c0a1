"""The generalised hinge, the penalised problem as a sum of hinges, and the certificate that a solution is optimal.

It is the linear program of Wegkamp and Yuan (2011, Section 4), with row weights, an optional intercept, and a loss that
may depend on the class, to allow for wrong labels.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from demur._core.errors import InputError, listed
from demur._core.frames import as_column
from demur._core.validation import as_weights, check_number, refusing

_NARROWEST_BAND = 1e-12  # a band of probabilities that is narrower is empty but for rounding

Matrix = Any  # a float64 array, or a SciPy sparse array

# An exact solution puts many rows right on 0 or on a threshold. Rounding their scores keeps them there.
SCORE_DECIMALS = 10

_SUM_ROUNDING = 1e-10  # the share of a sum's terms that its computed value may be off by
_LAST_DIGIT = 1e-15  # a multiplier is no finer than this share of the largest one
_TIED_LOSS = 1e-13  # losses that differ by a smaller share are equal but for rounding
_COLUMN_COPY_COST = 20  # columns are copied out for a product only if that leaves fewer than one in so many
_FAR_FROM_ZERO = 10  # times its own range; such a column is nearly a copy of the intercept


@dataclass(frozen=True)
class DoubleHinge:
    """The loss `slopes[label] * max(0, 1 - z) + extra_slope * max(0, -z)` of a margin `z = y f`.

    Build one with `from_costs`, and call it with labels and scores. With right labels and equal costs it is the
    generalised hinge of [1]_, `max(0, 1 - z, 1 - z (1 - d) / d)` for a reject cost `d`.

    Attributes
    ----------
    slopes : tuple of two floats
        How fast the loss falls between the margins 0 and 1, for the given labels -1 and +1.
    extra_slope : float
        How much faster it falls below the margin 0. It is the same for both labels.
    band : tuple of two floats
        The expected loss is least at f = -1 where P(given +1 | x) is below this range, at 0 inside it and at +1
        above it.

    References
    ----------
    .. [1] M. Wegkamp and M. Yuan (2011). Support vector machines with a reject option. Bernoulli 17(4). Section 1.

    Examples
    --------
    >>> DoubleHinge.from_costs(reject_cost=0.25)([1, 1, 1, 1], [-1, 0, 0.5, 2]).tolist()
    [4.0, 1.0, 0.5, 0.0]
    """

    slopes: tuple[float, float]
    extra_slope: float
    band: tuple[float, float]

    @classmethod
    def from_costs(
        cls, *, reject_cost: float = 0.25, error_costs: ArrayLike = (1, 1), flip_rates: ArrayLike = (0, 0)
    ) -> Self:
        """The loss that aims at the cheapest decision about the true label.

        Parameters
        ----------
        reject_cost : float, default=0.25
            The price of abstaining.
        error_costs : pair of floats, default=(1, 1)
            The cost of an error on a true -1, and on a true +1.
        flip_rates : pair of floats, default=(0, 0)
            The chance that a true -1 is given as +1, and the reverse. They must sum to less than 1.

        Returns
        -------
        DoubleHinge
            A convex loss, to be used with the given labels.
        """
        reject_cost = check_number("reject_cost", reject_cost, above_zero=True)
        costs = np.asarray(error_costs, dtype=float)
        rates = np.asarray(flip_rates, dtype=float)
        if costs.shape != (2,) or not (np.isfinite(costs) & (costs > 0)).all():
            raise InputError(f"error_costs must be two numbers above 0, not {costs.tolist()}.")
        if rates.shape != (2,) or not (rates.min() >= 0 and rates.sum() < 1):
            raise InputError(f"flip_rates must be two rates that sum to less than 1, not {rates.tolist()}.")

        # Abstaining is cheapest where P(true +1 | x) lies from low to high.
        low = reject_cost / costs[1]
        high = 1 - reject_cost / costs[0]
        if low >= high - _NARROWEST_BAND:
            low = costs[0] / costs.sum()
            high = low

        # P(given +1 | x) = rates[0] + signal * P(true +1 | x).
        signal = 1 - rates.sum()
        given_low = float(rates[0] + signal * low)
        given_high = float(rates[0] + signal * high)

        # The expected loss then has the slope scale * (given_low - P(given +1 | x)) for f from -1 to 0, and likewise
        # with given_high from 0 to 1. This scale makes it the paper's loss, in which mean_tail is the reject cost.
        mean_tail = (low + 1 - high) / 2
        scale = float(1 / (signal * mean_tail))
        return cls(
            slopes=(scale * given_low, scale * (1 - given_high)),
            extra_slope=float((high - low) / mean_tail),
            band=(given_low, given_high),
        )

    @property
    def abstains(self) -> bool:
        """Whether abstaining can ever be cheaper than the better guess."""
        return self.extra_slope > 0

    def __call__(self, y: ArrayLike, scores: ArrayLike) -> np.ndarray:
        """The loss of each score.

        Parameters
        ----------
        y : array-like of shape (rows,)
            The given labels: -1/+1, 0/1 or boolean.
        scores : array-like of shape (rows,)
            The values of f.

        Returns
        -------
        ndarray of shape (rows,)
            The losses.
        """
        signs = as_signs(y)
        margins = signs * np.asarray(scores, dtype=float)
        return row_slopes(self, signs) * np.maximum(1 - margins, 0) + self.extra_slope * np.maximum(-margins, 0)


def row_slopes(loss: DoubleHinge, signs: np.ndarray) -> np.ndarray:
    """Each row's slope between the margins 0 and 1."""
    return np.where(signs > 0, loss.slopes[1], loss.slopes[0])


def as_signs(y: ArrayLike) -> np.ndarray:
    """-1.0 and +1.0, from the labels whose positive class goes without saying."""
    labels = np.asarray(as_column(y))
    positive = labels == 1
    are_signs = (positive | (labels == -1)).all()
    are_bits = (positive | (labels == 0)).all()
    if labels.ndim != 1 or not (are_signs or are_bits):
        raise InputError(
            f"y must be one column of -1/+1, 0/1 or booleans, not {listed(dict.fromkeys(labels.ravel().tolist()))}. "
            "Pass y == positive_class, or use RejectSVC, which takes any two labels."
        )
    return np.where(positive, 1.0, -1.0)


class NullModel(NamedTuple):
    """The best model without features."""

    intercept: float
    loss: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Minimise `sum(dual_upper * max(0, kinks - margins)) + alpha * |coef|_1`, with margins `signs * (X coef + b)`.

    The dual has a multiplier for each hinge, from 0 to its `dual_upper`. It maximises `sum(kinks * multipliers)`
    while no feature's `gradient` exceeds `alpha` in size and, with an intercept, both labels' multipliers sum alike.
    """

    X: Matrix
    signs: np.ndarray  # (rows,) the labels as -1 and +1
    weights: np.ndarray  # (rows,) they sum to 1
    kinks: np.ndarray  # (kinks, 1) the margins at which the loss bends: 1, and also 0 if it abstains
    dual_upper: np.ndarray  # (kinks, rows) each hinge's slope times its row's weight
    fit_intercept: bool
    offsets: np.ndarray  # (features,) taken off the caller's columns, and owed to the intercept

    @classmethod
    def build(
        cls, X: Matrix, y: ArrayLike, *, loss: DoubleHinge, sample_weight: ArrayLike | None, fit_intercept: bool
    ) -> Self:
        """Check the arrays, and leave out rows without weight."""
        X = as_matrix(X)
        signs = as_signs(y)
        if X.shape[0] != len(signs):
            raise InputError(f"X has {X.shape[0]:,} rows and y has {len(signs):,}. They must match.")
        weights = as_weights(sample_weight, len(signs))
        if not weights.all():
            kept = np.flatnonzero(weights)
            X = X[kept]
            signs = signs[kept]
            weights = weights[kept]
        kinks = [1.0]
        dual_upper = [weights * row_slopes(loss, signs)]
        if loss.abstains:
            kinks.append(0.0)
            dual_upper.append(weights * loss.extra_slope)
        X, offsets = near_zero(X) if fit_intercept else (X, np.zeros(X.shape[1]))
        return cls(
            X=X,
            signs=signs,
            weights=weights,
            kinks=np.array(kinks)[:, None],
            dual_upper=np.array(dual_upper),
            fit_intercept=fit_intercept,
            offsets=offsets,
        )

    def tightened(self, objective: float) -> Self:
        """A problem with the same solutions and bounds nearer the multipliers, given an objective that is attained.

        The multipliers at the kink 1 sum to the optimum, so none reaches twice that objective. On separable data with
        a small alpha they are otherwise too far below their bounds for floating point.
        """
        shrinkage = np.minimum(1, 2 * objective / self.dual_upper[0])
        return replace(self, dual_upper=self.dual_upper * shrinkage)

    def margins(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        """Each row's score, positive on the side of its label."""
        used = np.flatnonzero(coef)
        few_used = _COLUMN_COPY_COST * len(used) < len(coef)
        scores = self.X[:, used] @ coef[used] if few_used else self.X @ coef
        return self.signs * (scores + intercept)

    def loss(self, margins: np.ndarray) -> float:
        """The weighted mean loss."""
        return float(np.vdot(self.dual_upper, np.maximum(self.kinks - margins, 0)))

    def gradient(self, multipliers: np.ndarray) -> np.ndarray:
        """The subgradient of the loss in the coefficients that these multipliers stand for."""
        return -(self.signs * multipliers.sum(axis=0)) @ self.X

    @cached_property
    def null_model(self) -> NullModel:
        """The loss is linear between its kinks, so the best intercept is at one of them. A tie goes to 0."""
        intercepts = (0.0, -1.0, 1.0) if self.fit_intercept else (0.0,)
        losses = np.array([self.loss(self.signs * intercept) for intercept in intercepts])
        best = int(np.argmax(losses <= losses.min() * (1 + _TIED_LOSS)))
        return NullModel(intercept=intercepts[best], loss=float(losses[best]))

    @cached_property
    def null_multipliers(self) -> np.ndarray:
        """Multipliers that prove the null model optimal, once alpha covers their gradient."""
        shortfalls = self.kinks - self.signs * self.null_model.intercept
        # A hinge with a loss has its multiplier at the upper bound. One that is right on its kink may have any, so
        # those of the lighter label are raised until the labels balance.
        at_upper = self.dual_upper * (shortfalls > 0)
        imbalance = self.signs @ at_upper.sum(axis=0) if self.fit_intercept else 0.0
        spare = np.where((shortfalls == 0) & (self.signs * imbalance < 0), self.dual_upper, 0)
        share_used = min(1, abs(imbalance) / (spare.sum() or 1))
        return self.balanced(at_upper + spare * share_used)

    @cached_property
    def null_gradient(self) -> np.ndarray:
        """The gradient of `null_multipliers`. Its largest size bounds the largest useful alpha."""
        return self.gradient(self.null_multipliers)

    def balanced(self, multipliers: np.ndarray) -> np.ndarray:
        """The multipliers, with one label's shrunk until both sum alike, as an intercept requires."""
        if not self.fit_intercept:
            return multipliers
        label = (self.signs > 0).astype(np.intp)
        totals = np.bincount(label, multipliers.sum(axis=0), minlength=2)
        shrinkage = totals.min() / np.where(totals > 0, totals, 1)
        return multipliers * shrinkage[label]

    def lower_bound(self, multipliers: np.ndarray, alpha: float) -> float:
        """The dual objective of these multipliers, shrunk until feasible. By weak duality no model is below it."""
        multipliers = self.balanced(np.clip(multipliers, 0, self.dual_upper))
        sizes = np.abs(self.gradient(multipliers))
        violated = np.flatnonzero(sizes > alpha)
        by_row = multipliers.sum(axis=0)
        rounding = _SUM_ROUNDING * by_row + _LAST_DIGIT * by_row.max()
        beyond_rounding = sizes[violated] - rounding @ abs(self.X[:, violated])
        worst = beyond_rounding.max(initial=0)
        shrinkage = alpha / worst if worst > alpha else 1
        return float((self.kinks * multipliers).sum() * shrinkage)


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


def scores_of(X: Matrix, coef: np.ndarray, intercept: float, *, decimals: int) -> np.ndarray:
    """A model's scores, rounded."""
    return (X @ coef + intercept).round(decimals) + 0.0  # adding zero turns -0.0 into 0.0


def largest_size(X: Matrix) -> np.ndarray:
    """The largest absolute value in each column."""
    return abs(X).max(axis=0).toarray().ravel() if sparse.issparse(X) else np.abs(X).max(axis=0)


def moments(X: Matrix, weights: np.ndarray, *, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre (its mean, or else 0) and its root mean square distance from that."""
    centres = weights @ X if centred else np.zeros(X.shape[1])
    squares = weights @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", weights, X, X)
    return centres, np.sqrt(np.maximum(squares - centres**2, 0))


def near_zero(X: Matrix) -> tuple[Matrix, np.ndarray]:
    """X less its offsets, and those: the least value of each column that lies far from zero, such as a timestamp."""
    low = X.min(axis=0)
    high = X.max(axis=0)
    if sparse.issparse(X):
        low = low.toarray().ravel()
        high = high.toarray().ravel()
    offsets = np.where(np.abs(low) > _FAR_FROM_ZERO * (high - low), low, 0)
    if not offsets.any():
        return X, offsets
    if not sparse.issparse(X):
        return X - offsets, offsets
    # A column with an offset has no zeros, so only stored values move.
    values = X.data - np.repeat(offsets, np.diff(X.indptr))
    return sparse.csc_array((values, X.indices, X.indptr), X.shape), offsets
