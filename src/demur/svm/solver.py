"""The exact solver: it searches for the optimum, and proves by the duality gap that it has found it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import Notice
from demur._core.threads import one_blas_thread
from demur._core.validation import check_number
from demur.svm.problem import DoubleHinge, Matrix, Problem
from demur.svm.restricted import CAREFUL, QUICK, Iterate, Search, Vertex, near_optimum, smoothed_multipliers

_GAP_TOLERANCE = 1e-7  # a duality gap that needs no other attempt, as a share of the objective
_GAP_ROUNDING = 1e-14  # is added to that, for an objective of zero
_NEGLIGIBLE_GAP = 1e-9  # a gap that needs no warning, as a share of the loss without features
_MOST_FEATURES_TUNED_EXACTLY = 50
_TIED_OBJECTIVE = 1e-11  # objectives that differ by a smaller share are equal but for rounding


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted linear score, as `solve` returns it.

    Attributes
    ----------
    coef : ndarray of shape (features,)
        The coefficients.
    intercept : float
        The intercept, which is 0 without `fit_intercept`.
    loss : float
        The weighted mean loss on the training rows.
    objective : float
        That loss plus the penalty.
    duality_gap : float
        No model has an objective below `objective - duality_gap`.
    converged : bool
        Whether that gap is negligible.

    Examples
    --------
    >>> found = solve([[-2], [-1], [1], [2]], [0, 0, 1, 1], alpha=0.1, loss=DoubleHinge.from_costs())
    >>> round(found.loss, 9), bool(found.converged)
    (0.0, True)
    """

    coef: np.ndarray
    intercept: float
    loss: float
    objective: float
    duality_gap: float
    converged: bool


def solve(
    X: Matrix,
    y: ArrayLike,
    *,
    alpha: float,
    loss: DoubleHinge,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
) -> Solution:
    """Minimise the mean loss plus `alpha` times the L1 norm of the coefficients, as a linear program [1]_.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, features)
        Numbers without gaps. They are used as given, so the penalty favours wide columns.
    y : array-like of shape (rows,)
        The given labels: -1/+1, 0/1 or boolean.
    alpha : float
        The weight of the penalty, from 0 up. It is the paper's r.
    loss : DoubleHinge
        The loss of each row.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight in the mean.
    fit_intercept : bool, default=True
        Whether to add an unpenalised intercept. The paper has none.

    Returns
    -------
    Solution
        The model, and how far from the optimum it can be.

    Warns
    -----
    DemurWarning
        With the code `not_converged`, if it cannot prove that the model is optimal.

    References
    ----------
    .. [1] M. Wegkamp and M. Yuan (2011). Support vector machines with a reject option. Bernoulli 17(4). Section 4.

    Examples
    --------
    >>> found = solve([[-2], [-1], [1], [2]], [0, 0, 1, 1], alpha=0.1, loss=DoubleHinge.from_costs())
    >>> found.coef.round(9).tolist(), round(found.objective, 9)
    ([1.0], 0.1)
    """
    alpha = check_number("alpha", alpha)
    problem = Problem.build(X, y, loss=loss, sample_weight=sample_weight, fit_intercept=fit_intercept)
    return Solver(problem).solve(alpha)


class Solver:
    """Solves one problem at one `alpha` after another, each time from the last basis."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._search = Search(problem, QUICK)

    def solve_for_tuning(self, alpha: float) -> Solution:
        """The optimum, or once the models along a path have grown large, a near one with its duality gap.

        A simplex step costs the square of the features in use, and held-out costs cannot tell the two models apart.
        """
        start = self._search.latest
        if alpha == np.inf or np.count_nonzero(start.coef) <= _MOST_FEATURES_TUNED_EXACTLY:
            return self.solve(alpha)
        problem = self.problem
        with one_blas_thread():
            near = near_optimum(problem, alpha, start)
        self._search = Search(problem, QUICK, start=near)
        margins = problem.margins(near.coef, near.intercept)
        loss = problem.loss(margins)
        objective = loss + alpha * float(np.abs(near.coef).sum())
        return Solution(
            coef=near.coef,
            intercept=near.intercept - float(problem.offsets @ near.coef),
            loss=loss,
            objective=objective,
            duality_gap=max(objective - problem.lower_bound(smoothed_multipliers(problem, margins), alpha), 0.0),
            converged=False,
        )

    def start_from(self, solution: Solution) -> None:
        """Have the next solve begin at this model, and not at the last one."""
        problem = self.problem
        intercept = solution.intercept + float(problem.offsets @ solution.coef)
        gradient = problem.gradient(smoothed_multipliers(problem, problem.margins(solution.coef, intercept)))
        self._search = Search(problem, QUICK, start=Iterate(coef=solution.coef, intercept=intercept, gradient=gradient))

    @one_blas_thread()
    def solve(self, alpha: float) -> Solution:
        """The optimum, or with a warning the best model found."""
        problem = self.problem
        null = problem.null_model
        best = Solution(
            coef=np.zeros(problem.X.shape[1]),
            intercept=null.intercept,
            loss=null.loss,
            objective=null.loss,
            duality_gap=null.loss,  # no objective is below zero
            converged=False,
        )
        if alpha >= np.abs(problem.null_gradient).max():
            null_vertex = Vertex(coef=best.coef, intercept=null.intercept, multipliers=problem.null_multipliers)
            best = self._improved(best, alpha, null_vertex)
        else:
            best = self._improved(best, alpha, self._search.run(alpha))
        for settings in CAREFUL:
            if best.converged:
                break
            self._search = Search(problem, QUICK)  # the next alpha should not start from a basis that failed
            best = self._improved(best, alpha, Search(problem.tightened(best.objective), settings).run(alpha))

        converged = best.converged or best.duality_gap <= _NEGLIGIBLE_GAP * null.loss
        if not converged:
            Notice(
                "not_converged",
                f"The linear program at alpha={alpha:.6g} was not solved exactly: its objective, "
                f"{best.objective:.6g}, may be up to {best.duality_gap:.2g} too high. Cap extreme values in X and "
                "in any weights, or raise alpha.",
            ).warn()
        return replace(best, intercept=best.intercept - float(problem.offsets @ best.coef), converged=converged)

    def _improved(self, best: Solution, alpha: float, vertex: Vertex | None) -> Solution:
        """The better model and the better lower bound, measured on the whole problem. The earlier model wins a tie."""
        if vertex is None:
            return best
        lower_bound = max(best.objective - best.duality_gap, self.problem.lower_bound(vertex.multipliers, alpha))
        loss = self.problem.loss(self.problem.margins(vertex.coef, vertex.intercept))
        objective = loss + alpha * float(np.abs(vertex.coef).sum())
        if objective < best.objective * (1 - _TIED_OBJECTIVE):
            best = replace(best, coef=vertex.coef, intercept=vertex.intercept, loss=loss, objective=objective)
        gap = max(best.objective - lower_bound, 0.0)
        return replace(best, duality_gap=gap, converged=gap <= _GAP_TOLERANCE * best.objective + _GAP_ROUNDING)
