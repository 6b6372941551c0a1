"""The solutions from the largest useful penalty downward."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import InputError
from demur._core.validation import check_number
from demur.svm.loss import DoubleHinge
from demur.svm.problem import Matrix, Problem, moments
from demur.svm.solver import Solution, Solver

MOST_ALPHAS = 80  # bounds the time; a deeper path takes longer steps

_STEPS_PER_DECADE = 8  # each alpha is three quarters of the one before
_LAST_ALPHA = 1e-3  # as a share of the first, or of the narrowest column's spread if that is less
_LEAST_ALPHA = 1e-12  # as a share of the first; bounds the depth where a column varies only by rounding
_ZERO_LOSS = 1e-11  # a smaller loss is rounding
# Shares of its upper bound at which to look for an alpha below the largest useful one. High ones are quick to solve.
_TRIAL_SHARES = (0.9, 0.7, 0.5, 0.3, 0.1, 1e-2, 1e-4, 0)


@dataclass(frozen=True, eq=False, repr=False)
class SolutionPath:
    """A solution for each of several penalties, as `solve_path` returns and `RejectSVC.path_` holds.

    The path starts at the least alpha that leaves every coefficient zero, and falls by a factor of 1,000 or more. It
    ends early once the training loss is zero. Every solution of `solve_path` is exact. After cross-validation, the
    chosen one is, and others with more than 50 features are only as near as their duality gaps say. The least held-out
    cost is a little optimistic, since it was chosen.

    Attributes
    ----------
    alphas : ndarray of shape (steps,)
        The weights of the penalty, falling.
    features : ndarray of int of shape (used,)
        The columns that some solution uses. The others are zero all along.
    coefs : ndarray of shape (steps, used)
        `coefs[i, k]` is the coefficient of column `features[k]` at `alphas[i]`.
    intercepts : ndarray of shape (steps,)
        The intercept at each alpha.
    objectives, duality_gaps : ndarray of shape (steps,)
        The value reached, and how far above the optimum it can be.
    thresholds : ndarray of shape (steps,) or None
        The threshold that cross-validation chose at each alpha. None without cross-validation.
    costs, error_rates, abstention_rates : ndarray of shape (steps,) or None
        What that threshold led to per held-out row, corrected for the noise. None without cross-validation.

    Examples
    --------
    >>> path = solve_path([[0, -2], [0, 2]], [0, 1], loss=DoubleHinge.from_costs(), alphas=[3, 1])
    >>> path.features.tolist(), path.n_selected.tolist()
    ([1], [0, 1])
    """

    alphas: np.ndarray
    features: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    objectives: np.ndarray
    duality_gaps: np.ndarray
    thresholds: np.ndarray | None = None
    costs: np.ndarray | None = None
    error_rates: np.ndarray | None = None
    abstention_rates: np.ndarray | None = None

    @property
    def n_selected(self) -> np.ndarray:
        """How many coefficients are not zero at each alpha."""
        return np.count_nonzero(self.coefs, axis=1)

    def to_frame(self) -> pd.DataFrame:
        """One row for each alpha, without the coefficients.

        Returns
        -------
        DataFrame
            Indexed by alpha, with `n_selected`, `objective` and `duality_gap`, and after cross-validation also
            `threshold`, `cost`, `error_rate` and `abstention_rate`.
        """
        columns = {
            "n_selected": self.n_selected,
            "objective": self.objectives,
            "duality_gap": self.duality_gaps,
            "threshold": self.thresholds,
            "cost": self.costs,
            "error_rate": self.error_rates,
            "abstention_rate": self.abstention_rates,
        }
        known = {name: values for name, values in columns.items() if values is not None}
        return pd.DataFrame(known, pd.Index(self.alphas, name="alpha"))

    def __repr__(self) -> str:
        return self.to_frame().to_string(max_rows=20)


def solve_path(
    X: Matrix,
    y: ArrayLike,
    *,
    loss: DoubleHinge,
    alphas: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
) -> SolutionPath:
    """Solve at each alpha, largest first and each from the one before.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, features)
        Numbers without gaps.
    y : array-like of shape (rows,)
        The given labels: -1/+1, 0/1 or boolean.
    loss : DoubleHinge
        The loss of each row.
    alphas : array-like, optional
        The weights of the penalty. By default they start at `max_alpha` and fall by a factor of 1,000 or more, or
        until the loss is zero.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight in the mean.
    fit_intercept : bool, default=True
        Whether to add an unpenalised intercept.

    Returns
    -------
    SolutionPath
        The solutions, without held-out results.

    Examples
    --------
    >>> path = solve_path([[-2], [-1], [1], [2]], [0, 0, 1, 1], loss=DoubleHinge.from_costs())
    >>> path.alphas.round(2).tolist(), path.coefs.round(2).ravel().tolist()
    ([1.5, 1.12, 0.84, 0.63, 0.47], [0.0, 0.5, 0.5, 0.5, 1.0])
    >>> path.to_frame()["n_selected"].tolist()
    [0, 1, 1, 1, 1]
    """
    problem = Problem.build(X, y, loss=loss, sample_weight=sample_weight, fit_intercept=fit_intercept)
    solver = Solver(problem)
    grid = alpha_grid(problem) if alphas is None else _falling(alphas)
    solutions = []
    for alpha in grid:
        solutions.append(solver.solve(alpha))
        if alphas is None and fits_perfectly(solutions[-1]):
            break
    return path_of(grid[: len(solutions)], solutions)


def max_alpha(
    X: Matrix, y: ArrayLike, *, loss: DoubleHinge, sample_weight: ArrayLike | None = None, fit_intercept: bool = True
) -> float:
    """The smallest alpha at which every coefficient is zero.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, features)
        Numbers without gaps.
    y : array-like of shape (rows,)
        The given labels: -1/+1, 0/1 or boolean.
    loss : DoubleHinge
        The loss of each row.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight in the mean.
    fit_intercept : bool, default=True
        Whether to add an unpenalised intercept.

    Returns
    -------
    float
        That alpha. It is 0 if no feature helps even for free.

    Examples
    --------
    >>> round(max_alpha([[-2], [-1], [1], [2]], [0, 0, 1, 1], loss=DoubleHinge.from_costs()), 9)
    1.5
    """
    return _max_alpha(Problem.build(X, y, loss=loss, sample_weight=sample_weight, fit_intercept=fit_intercept))


def path_of(alphas: ArrayLike, solutions: Sequence[Solution]) -> SolutionPath:
    """Gather the solutions, keeping only the columns that some solution uses."""
    features = np.unique(np.concatenate([np.flatnonzero(found.coef) for found in solutions]))
    return SolutionPath(
        alphas=np.array(alphas, dtype=float),
        features=features,
        coefs=np.array([found.coef[features] for found in solutions]),
        intercepts=np.array([found.intercept for found in solutions]),
        objectives=np.array([found.objective for found in solutions]),
        duality_gaps=np.array([found.duality_gap for found in solutions]),
    )


def alpha_grid(problem: Problem) -> np.ndarray:
    """A falling geometric grid from the largest useful alpha, deep enough to let in the narrowest column."""
    top = _max_alpha(problem)
    if top == 0:
        return np.zeros(1)
    _, spreads = moments(problem.X, problem.weights, centred=problem.fit_intercept)
    narrowest = spreads[spreads > 0].min(initial=top)
    bottom = max(_LAST_ALPHA * narrowest, _LEAST_ALPHA * top)
    steps = round(_STEPS_PER_DECADE * np.log10(top / bottom))
    return np.geomspace(top, bottom, min(steps + 1, MOST_ALPHAS))


def fits_perfectly(found: Solution) -> bool:
    """Whether the loss is zero, so that no smaller alpha changes the solution."""
    return found.loss <= _ZERO_LOSS


def _max_alpha(problem: Problem) -> float:
    """The most that any model lowers the loss per unit of L1 norm, by the iteration of Dinkelbach (1967).

    Rows sit on kinks at the null model, so its gradient is not unique and gives only an upper bound.
    """
    solver = Solver(problem)
    upper_bound = float(np.abs(problem.null_gradient).max())
    for share in _TRIAL_SHARES:
        alpha = share * upper_bound
        found = solver.solve(alpha)
        if found.coef.any():
            break
    while found.coef.any():
        gain_per_norm = (problem.null_model.loss - found.loss) / float(np.abs(found.coef).sum())
        if gain_per_norm <= alpha:
            break
        alpha = gain_per_norm
        found = solver.solve(alpha)
    return alpha


def _falling(alphas: ArrayLike) -> np.ndarray:
    values = [check_number("Each of alphas", alpha) for alpha in np.ravel(alphas).tolist()]
    if not values:
        raise InputError("alphas is empty. Pass one or more, or None for the whole path.")
    return np.sort(values)[::-1]
