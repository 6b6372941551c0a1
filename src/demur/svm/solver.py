"""The exact solver: a small dual program, grown until it holds for every row and feature."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import Notice
from demur._core.threads import one_blas_thread
from demur._core.validation import check_number
from demur.svm.guess import dithered, guess, strongest
from demur.svm.loss import DoubleHinge
from demur.svm.problem import Matrix, Problem
from demur.svm.restricted import BASIC, CAREFUL, LOWER, QUICK, UPPER, Settings, Vertex, WorkingSet, solve_restricted

TOLERANCE = 1e-7  # of the duality gap, as a share of the objective
NEGLIGIBLE = 1e-9  # a gap that needs no warning, as a share of the loss without features
MOST_ROUNDS = 500
FEW_HINGES = 300  # up to here a guess costs more than it saves, and up to ten times as many after a solution


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted linear score. No other has an objective below `objective - duality_gap`."""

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
    """Minimise the mean loss plus `alpha` times the L1 norm of the coefficients. Warns if it cannot prove it has.

    >>> found = solve([[-2], [-1], [1], [2]], [0, 0, 1, 1], alpha=0.1, loss=DoubleHinge.from_costs())
    >>> found.coef.round(9).tolist(), round(found.objective, 9)
    ([1.0], 0.1)
    """
    alpha = check_number("alpha", alpha)
    return Solver(Problem.build(X, y, loss, sample_weight, fit_intercept)).solve(alpha)


class Solver:
    """Solves one problem at one `alpha` after another, each time from the last basis."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._search = _Search(problem, QUICK)

    @one_blas_thread()
    def solve(self, alpha: float) -> Solution:
        """The optimum, or with a warning the best model found."""
        problem = self.problem
        intercept, loss = problem.constant
        best = Solution(np.zeros(problem.X.shape[1]), intercept, loss, loss, loss, converged=False)
        if alpha >= np.abs(problem.constant_pull).max():
            best = self._improved(best, alpha, Vertex(best.coef, intercept, problem.constant_multipliers))
        else:
            best = self._improved(best, alpha, self._search.run(alpha))
        for settings in CAREFUL:
            if best.converged:
                break
            self._search = _Search(problem, QUICK)
            best = self._improved(best, alpha, _Search(problem.tightened(best.objective), settings).run(alpha))
        converged = best.converged or best.duality_gap <= NEGLIGIBLE * loss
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
        floor = max(best.objective - best.duality_gap, self.problem.lower_bound(vertex.multipliers, alpha))
        loss = self.problem.loss(self.problem.margins(vertex.coef, vertex.intercept))
        objective = loss + alpha * float(np.abs(vertex.coef).sum())
        if objective < best.objective * (1 - 1e-11):
            best = replace(best, coef=vertex.coef, intercept=vertex.intercept, loss=loss, objective=objective)
        gap = max(best.objective - floor, 0.0)
        return replace(best, duality_gap=gap, converged=gap <= TOLERANCE * best.objective + 1e-14)


class _Search:
    """Chooses the features and hinges that HiGHS sees, and checks its answer against the rest."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings, self.working = problem, settings, WorkingSet.empty(problem)
        self.coef, self.intercept, self.pull = np.zeros(problem.X.shape[1]), problem.constant[0], problem.constant_pull

    def run(self, alpha: float) -> Vertex | None:
        """Free the hinges on the wrong side of their kink and include the features that pull, until none is left."""
        problem, working = self.problem, self.working
        distances, vertex = self._focus(alpha), None
        for _ in range(MOST_ROUNDS):
            enough = 100 + 3 * np.count_nonzero(working.included) + 2 * np.sqrt(len(problem.signs))
            self._free_nearest(distances, enough - np.count_nonzero(working.free))
            vertex = solve_restricted(problem, alpha, working, self.settings)
            if vertex is None:
                break
            depths = problem.kinks - problem.margins(vertex.coef, vertex.intercept)
            crossed = ~working.free & np.where(working.hinge_status == UPPER, depths < -1e-10, depths > 1e-10)
            half = int(np.count_nonzero(working.free)) // 2
            if np.count_nonzero(crossed) > half:
                # Too few hinges held the model in place, so where it went says little.
                self._free_nearest(np.where(crossed, distances, np.inf), half)
                self._free_nearest(distances, half)
                continue
            self.coef, self.intercept, self.pull = vertex.coef, vertex.intercept, problem.pull(vertex.multipliers)
            if not self._include(np.abs(self.pull) - alpha * (1 + 1e-10)) and not crossed.any():
                break
            working.free |= crossed
            distances = np.abs(depths)
        return vertex

    def _focus(self, alpha: float) -> np.ndarray:
        """Centre the working set on a guess, keeping the basis. Returns each hinge's distance from its kink."""
        problem, working = self.problem, self.working
        coef, intercept, pull = self.coef, self.intercept, self.pull
        if problem.caps.size > FEW_HINGES * (10 if coef.any() else 1):
            coef, intercept, pull = guess(problem, alpha, coef, intercept)
        working.included = (working.feature_status != BASIC) | (coef != 0)
        self._include(np.abs(pull) - 0.9 * alpha)
        depths = dithered(problem.kinks - problem.margins(coef, intercept))
        needed_before = int(np.count_nonzero(working.free))
        working.free = working.hinge_status == BASIC
        working.hinge_status = np.where(working.free, BASIC, np.where(depths > 0, UPPER, LOWER))
        self._free_nearest(np.abs(depths), 0.9 * needed_before - np.count_nonzero(working.free))
        return np.abs(depths)

    def _include(self, excess: np.ndarray) -> bool:
        """Include the features with the most excess pull. Returns whether there were any."""
        included = self.working.included
        entering = strongest(np.where(included, 0, excess), max(20, int(np.count_nonzero(included)) // 2))
        included[entering] = True
        return len(entering) > 0

    def _free_nearest(self, distances: np.ndarray, count: float) -> None:
        if count > 0:
            free = self.working.free
            free.flat[strongest(np.where(free, 0, 1 / (1e-9 + distances)).ravel(), int(count))] = True
