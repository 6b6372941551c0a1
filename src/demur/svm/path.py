"""The solutions from the largest useful penalty downward."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import InputError
from demur._core.validation import check_number
from demur.svm.loss import DoubleHinge
from demur.svm.problem import Matrix, Problem, moments
from demur.svm.solver import Solution, Solver

STEPS_PER_DECADE = 8
MOST_ALPHAS = 80


@dataclass(frozen=True, eq=False, repr=False)
class SolutionPath:
    """One exact solution for each of `alphas`, which fall.

    `coefs[i, k]` is the coefficient at `alphas[i]` of column `features[k]`; other columns are zero all along.
    The last four fields are set by cross-validation only: the threshold at each alpha, and its held-out,
    noise-corrected cost, error rate and abstention rate, each per row.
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

    @classmethod
    def from_solutions(cls, alphas: ArrayLike, solutions: Sequence[Solution]) -> Self:
        """Gather the solutions, keeping only the columns that some solution uses."""
        features = np.unique(np.concatenate([np.flatnonzero(found.coef) for found in solutions]))
        return cls(
            np.array(alphas, dtype=float),
            features,
            np.array([found.coef[features] for found in solutions]),
            np.array([found.intercept for found in solutions]),
            np.array([found.objective for found in solutions]),
            np.array([found.duality_gap for found in solutions]),
        )

    @property
    def n_selected(self) -> np.ndarray:
        """How many coefficients are not zero at each alpha."""
        return np.count_nonzero(self.coefs, axis=1)

    def to_frame(self) -> pd.DataFrame:
        """One row for each alpha, without the coefficients."""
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

    By default the path starts at `max_alpha` and falls by a factor of 1,000 or more, or until the loss is zero.

    >>> path = solve_path([[-2], [-1], [1], [2]], [0, 0, 1, 1], loss=DoubleHinge.from_costs())
    >>> path.alphas.round(2).tolist(), path.coefs.round(2).ravel().tolist()
    ([1.5, 1.12, 0.84, 0.63, 0.47], [0.0, 0.5, 0.5, 0.5, 1.0])
    >>> path.to_frame()["n_selected"].tolist()
    [0, 1, 1, 1, 1]
    """
    solver = Solver(Problem.build(X, y, loss, sample_weight, fit_intercept))
    grid = alpha_grid(solver.problem) if alphas is None else _falling(alphas)
    solutions = []
    for alpha in grid:
        solutions.append(solver.solve(alpha))
        if alphas is None and fits_perfectly(solutions[-1]):
            break
    return SolutionPath.from_solutions(grid[: len(solutions)], solutions)


def max_alpha(
    X: Matrix, y: ArrayLike, *, loss: DoubleHinge, sample_weight: ArrayLike | None = None, fit_intercept: bool = True
) -> float:
    """The smallest alpha at which every coefficient is zero. It is 0 if no feature helps even for free."""
    return _max_alpha(Problem.build(X, y, loss, sample_weight, fit_intercept))


def alpha_grid(problem: Problem) -> np.ndarray:
    """A falling geometric grid from the largest useful alpha, deep enough to let in the narrowest column."""
    top = _max_alpha(problem)
    if top == 0:
        return np.zeros(1)
    spreads = moments(problem.X, problem.weights, problem.fit_intercept)[1]
    bottom = max(1e-3 * spreads[spreads > 0].min(initial=top), 1e-12 * top)
    steps = round(STEPS_PER_DECADE * np.log10(top / bottom))
    return np.geomspace(top, bottom, min(steps + 1, MOST_ALPHAS))


def fits_perfectly(found: Solution) -> bool:
    """Whether the loss is zero, so that no smaller alpha changes the solution."""
    return found.loss <= 1e-11


def _max_alpha(problem: Problem) -> float:
    """The most that any model lowers the loss per unit of L1 norm, by Dinkelbach's iteration from below."""
    solver, constant_loss = Solver(problem), problem.constant[1]
    for share in (0.9, 0.7, 0.5, 0.3, 0.1, 1e-2, 1e-4, 0):
        alpha = share * float(np.abs(problem.constant_pull).max())
        found = solver.solve(alpha)
        if found.coef.any():
            break
    while found.coef.any():
        better = (constant_loss - found.loss) / float(np.abs(found.coef).sum())
        if better <= alpha:
            break
        alpha, found = better, solver.solve(better)
    return alpha


def _falling(alphas: ArrayLike) -> np.ndarray:
    values = [check_number("Each of alphas", alpha) for alpha in np.ravel(alphas).tolist()]
    if not values:
        raise InputError("alphas is empty. Pass one or more, or None for the whole path.")
    return np.sort(values)[::-1]
