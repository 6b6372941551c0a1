"""Nystroem features for any kernel (Williams and Seeger, 2001), and a weighted machine with the Gaussian one.

scikit-learn's Nystroem keeps the null directions that are dropped here, and for a kernel of our own it would call a
Python function for every pair of rows. A fitted machine is kept as plain arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from demur._core.rows import as_seed, class_quota, hashed_uniform, smallest_by_group
from demur._core.threads import Map, in_turn
from demur._core.validation import check_number, checked_weights
from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table
from demur.scoring.folds import Split, splits_within
from demur.scoring.protocols import Matrix

LOSSES = ("hinge", "logistic")

_HINGE_SCORE_LIMIT = 1.0  # clipping a score to this size never raises its hinge loss
_CHUNK_ROWS = 4_000  # bounds the block of the kernel that is in memory at once
_LEAST_EIGENVALUE = 1e-8  # as a share of the largest, in double precision
_ROUGH_LANDMARKS = 300  # bounds the time of a logistic fit that only compares settings
_CORNER_WIDTHS = (0.3, 0.05, 0.01)  # of the rounded hinge, in margin units; each fit starts from the smoother one
_TOLERANCES = {"hinge": 1e-7, "logistic": 1e-9}  # the relative fall of the objective at which L-BFGS stops

_C_GRID = (0.3, 3.0, 30.0)
_GAMMA_GRID = (0.25, 1.0, 4.0)  # multiples of one over the features' total variance
_TUNING_ROWS = 1_500  # bounds the time, since each pair is fitted in each fold

# The paper's scorer has a finer grid, since a rate is read from the very ends of its ranking.
_SCORER_PAIRS = list(product((0.1, 1.0, 10.0, 100.0), (0.15, 0.5, 1.5)))  # C and gamma, for rows of length about 1
_SCORER_LANDMARKS = 400  # bounds the time of a fit
_HELD_OUT_ONE_IN = 4  # rows, on which a pair is chosen


def choose_landmarks(X: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    """Up to `count` rows at random, in the table's order."""
    return X[np.sort(rng.permutation(X.shape[0])[:count])]


def whitening(among_landmarks: np.ndarray, *, least_share: float, scale: float | None = None) -> np.ndarray:
    """The map from a kernel at some landmarks to features whose dot product approximates it.

    Eigenvalues below `least_share` of the largest, or else of `scale`, are dropped: they would magnify rounding.
    """
    values, vectors = np.linalg.eigh(among_landmarks)
    kept = values > least_share * (scale or values[-1])
    return vectors[:, kept] / np.sqrt(values[kept])


def kernel_times(kernel: Callable[[Any], np.ndarray], X: Matrix, factor: np.ndarray) -> np.ndarray:
    """`kernel(X) @ factor`, for any number of rows."""
    starts = range(0, X.shape[0], _CHUNK_ROWS)
    return np.concatenate([kernel(X[start : start + _CHUNK_ROWS]) @ factor for start in starts])


@dataclass(frozen=True, kw_only=True)
class WeightedRows:
    """Features, with a given label of 0 or 1 and a weight for each row."""

    X: Matrix
    given: np.ndarray
    weight: np.ndarray

    def take(self, rows: np.ndarray) -> "WeightedRows":
        return WeightedRows(X=self.X[rows], given=self.given[rows], weight=self.weight[rows])

    def reweighted(self, by_label: np.ndarray) -> "WeightedRows":
        return replace(self, weight=self.weight * by_label[self.given])

    def total_variance(self) -> float:
        """The sum of the features' variances, and 1 if they are constant."""
        # Seen from one of the rows, values far from zero keep their differences when squared.
        X = self.X if sparse.issparse(self.X) else self.X - self.X[0]
        mean_square = (X * X).sum() / X.shape[0]
        squared_mean = np.sum(X.mean(axis=0) ** 2)
        return float(mean_square - squared_mean) or 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelMachine:
    """The score is the sum of `coef` times the kernel at each of `centres`, plus `intercept`.

    The kernel is exp(-gamma * squared distance). With a `score_limit`, scores are clipped to that size.
    """

    centres: Matrix
    coef: np.ndarray
    intercept: float
    gamma: float
    score_limit: float | None

    def scores(self, X: Matrix) -> np.ndarray:
        scores = kernel_times(partial(rbf_kernel, Y=self.centres, gamma=self.gamma), X, self.coef) + self.intercept
        if self.score_limit is None:
            return scores
        return np.clip(scores, -self.score_limit, self.score_limit)


class KernelLogistic(ClassifierMixin, BaseEstimator):
    """The scorer of the paper's Section 9, for a raw table and two classes. It is tuned on every fourth row."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.encoder_ = Encoder.fit(as_table(X))
        self.classes_, given = np.unique(y, return_inverse=True)
        rows = WeightedRows(X=self._design(X), given=given, weight=checked_weights(sample_weight, len(given)))
        held_out = np.arange(len(given)) % _HELD_OUT_ONE_IN == 0
        held_out[np.unique(given, return_index=True)[1]] = False  # so that training has both classes
        folds = [(rows.take(~held_out), rows.take(held_out))] if held_out.any() else []
        seed = as_seed(self.random_state)
        C, gamma = _best_pair(_SCORER_PAIRS, folds, loss="logistic", seed=seed, run=in_turn)
        self.machine_ = fit_machine(rows, loss="logistic", C=C, gamma=gamma, landmarks=_SCORER_LANDMARKS, seed=seed)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(np.outer(self.machine_.scores(self._design(X)), [-1, 1]))

    def _design(self, X: Any) -> Matrix:
        return self.encoder_.transform(as_table(X)).design


def fit_machine(
    rows: WeightedRows, *, loss: str, C: float, gamma: float, landmarks: int | None, seed: int, rough: bool = False
) -> KernelMachine:
    """With `landmarks`, the kernel is approximated on that many rows. A `rough` fit is good enough for tuning."""
    if loss == "hinge" and landmarks is None:
        return _exact_hinge(rows, C=C, gamma=gamma)
    count = landmarks or (_ROUGH_LANDMARKS if rough else len(rows.given))
    centres = choose_landmarks(rows.X, count, np.random.default_rng(seed))
    to_features = whitening(rbf_kernel(centres, gamma=gamma), least_share=_LEAST_EIGENVALUE)
    features = kernel_times(partial(rbf_kernel, Y=centres, gamma=gamma), rows.X, to_features)
    coef, intercept = _linear_fit(features, rows, loss=loss, C=C)
    return KernelMachine(
        centres=centres,
        coef=to_features @ coef,
        intercept=intercept,
        gamma=gamma,
        score_limit=_HINGE_SCORE_LIMIT if loss == "hinge" else None,
    )


def choose_c_and_gamma(
    rows: WeightedRows, splits: list[Split], *, loss: str, C: float | str, gamma: float | str, seed: int, run: Map
) -> tuple[float, float]:
    """The pair with the least held-out loss, weighted and clipped as in training. Only what is "cv" is searched."""
    c_values = _C_GRID if C == "cv" else [check_number("C", C, above_zero=True)]
    if gamma == "cv":
        variance = rows.total_variance()
        gammas = [multiple / variance for multiple in _GAMMA_GRID]
    else:
        gammas = [check_number("gamma", gamma, above_zero=True)]
    pairs = list(product(c_values, gammas))
    if len(pairs) == 1:
        return pairs[0]
    return _best_pair(pairs, _tuning_folds(rows, splits, seed), loss=loss, seed=seed, run=run)


def _best_pair(
    pairs: list[tuple[float, float]], folds: list[tuple[WeightedRows, WeightedRows]], *, loss: str, seed: int, run: Map
) -> tuple[float, float]:

    def held_out_loss(pair: tuple[float, float]) -> float:
        total = 0.0
        for train, test in folds:
            machine = fit_machine(train, loss=loss, C=pair[0], gamma=pair[1], landmarks=None, seed=seed, rough=True)
            total += _summed_loss(machine, test, loss=loss)
        return total

    return pairs[int(np.argmin(run(held_out_loss, pairs)))]


def _tuning_folds(rows: WeightedRows, splits: list[Split], seed: int) -> list[tuple[WeightedRows, WeightedRows]]:
    """Training and held-out rows from a stratified sample, which is weighted back to the labels' shares."""
    n_rows = len(rows.given)
    counts = np.bincount(rows.given)
    quota = class_quota(counts, _TUNING_ROWS)
    chosen = np.sort(smallest_by_group(hashed_uniform(np.arange(n_rows), seed), rows.given, quota))
    sample = rows.take(chosen).reweighted(counts / quota * len(chosen) / n_rows)
    return [
        (sample.take(train), sample.take(test))
        for train, test in splits_within(splits, chosen)
        if len(test) and len(np.unique(sample.given[train])) == 2
    ]


def _summed_loss(machine: KernelMachine, rows: WeightedRows, *, loss: str) -> float:
    """The machine's weighted loss on these rows."""
    margins = (2 * rows.given - 1) * machine.scores(rows.X)
    # A clipped margin is at most 1, so its hinge is linear.
    losses = 1 - margins if loss == "hinge" else np.logaddexp(0, -margins)
    return float(rows.weight @ losses)


def _exact_hinge(rows: WeightedRows, *, C: float, gamma: float) -> KernelMachine:
    svc = SVC(C=C, kernel="precomputed").fit(rbf_kernel(rows.X, gamma=gamma), rows.given, rows.weight)
    return KernelMachine(
        centres=rows.X[svc.support_],
        coef=svc.dual_coef_[0],
        intercept=float(svc.intercept_[0]),
        gamma=gamma,
        score_limit=_HINGE_SCORE_LIMIT,
    )


def _linear_fit(features: np.ndarray, rows: WeightedRows, *, loss: str, C: float) -> tuple[np.ndarray, float]:
    """The coefficients and intercept by L-BFGS, on the logistic loss or on a hinge whose corner is rounded ever less.

    Both are a softplus of the margin. With many wrong labels most rows sit near the hinge's corner, where liblinear's
    coordinate descent does not converge.
    """
    corner, widths = (1, _CORNER_WIDTHS) if loss == "hinge" else (0, (1.0,))
    signs = 2.0 * rows.given - 1
    costs = C * rows.weight
    # The parameters are the coefficients and then the intercept, each scaled by its curvature under a squared loss.
    coef_curvatures = np.einsum("i,ij,ij->j", costs, features, features) + 1
    scale = 1 / np.sqrt(np.append(coef_curvatures, costs.sum()))

    def unscaled(scaled: np.ndarray) -> tuple[np.ndarray, float]:
        parameters = scaled * scale
        return parameters[:-1], float(parameters[-1])

    def objective(scaled: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        coef, intercept = unscaled(scaled)
        shortfalls = (corner - signs * (features @ coef + intercept)) / width
        value = width * costs @ np.logaddexp(0, shortfalls) + coef @ coef / 2
        score_gradient = -costs * signs * expit(shortfalls)
        gradient = np.append(coef + score_gradient @ features, score_gradient.sum())
        return value, gradient * scale

    scaled = np.zeros(len(scale))
    options = {"ftol": _TOLERANCES[loss]}
    for width in widths:
        scaled = minimize(objective, scaled, args=(width,), jac=True, method="L-BFGS-B", options=options).x
    return unscaled(scaled)
