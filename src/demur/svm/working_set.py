"""Row and column generation: a small dual program, grown until it holds for every row and feature."""

import numpy as np

from demur.svm.guess import NEARLY_ACTIVE, Iterate, dithered, guess, largest_positive
from demur.svm.problem import Problem
from demur.svm.restricted import BASIC, LOWER, UPPER, Settings, Vertex, WorkingSet, solve_restricted

MOST_ROUNDS = 500  # ends a search that does not settle; the duality gap then tells

_ROUNDING = 1e-10  # a smaller violation, of a margin or as a share of alpha, does not count

# The rest affect only the speed.
_FEW_HINGES = 300  # up to here a guess costs more than it saves
_FEW_HINGES_WARM = 3_000  # the same, when the solution at another alpha is at hand
_LEAST_FREE = 100  # hinges that HiGHS always gets, with more for each feature and for the root of the rows
_FREE_PER_FEATURE = 3
_FREE_PER_ROOT_ROW = 2
_FREE_KEPT = 0.9  # the share of the last alpha's number of free hinges that the next one starts with
_LEAST_ENTERING = 20  # features that a round may add; a larger program may grow by half
_LEAST_DISTANCE = 1e-9  # keeps the nearness of a hinge that is right on its kink finite


class Search:
    """Chooses the features and hinges that HiGHS sees, and checks its answer against the rest."""

    def __init__(self, problem: Problem, settings: Settings, *, start: Iterate | None = None) -> None:
        self.problem = problem
        self.settings = settings
        self.working = WorkingSet.empty(problem)
        self.latest = start or Iterate(
            coef=np.zeros(problem.X.shape[1]), intercept=problem.null_model.intercept, gradient=problem.null_gradient
        )

    def run(self, alpha: float) -> Vertex | None:
        """Free each hinge on the wrong side of its kink and include each feature whose gradient exceeds alpha.

        That goes on until none is left. The result is None if HiGHS fails.
        """
        problem = self.problem
        working = self.working
        distances = self._focus(alpha)
        vertex = None
        for _ in range(MOST_ROUNDS):
            self._free_nearest(distances, self._enough_free() - working.n_free)
            vertex = solve_restricted(problem, alpha, working, self.settings)
            if vertex is None:
                break
            shortfalls = problem.kinks - problem.margins(vertex.coef, vertex.intercept)
            wrong_side = np.where(working.hinge_status == UPPER, shortfalls < -_ROUNDING, shortfalls > _ROUNDING)
            crossed = wrong_side & ~working.free
            half = working.n_free // 2
            if np.count_nonzero(crossed) > half:
                # Too few hinges held the model in place, so where it went says little.
                self._free_nearest(np.where(crossed, distances, np.inf), half)
                self._free_nearest(distances, half)
                continue
            gradient = problem.gradient(vertex.multipliers)
            self.latest = Iterate(coef=vertex.coef, intercept=vertex.intercept, gradient=gradient)
            n_entered = self._include(np.abs(gradient) - alpha * (1 + _ROUNDING))
            if n_entered == 0 and not crossed.any():
                break
            working.free |= crossed
            distances = np.abs(shortfalls)
        return vertex

    def _focus(self, alpha: float) -> np.ndarray:
        """Centre the working set on a guess, keeping the basis. Returns each hinge's distance from its kink."""
        problem = self.problem
        working = self.working
        start = self.latest
        if problem.dual_upper.size > (_FEW_HINGES_WARM if start.coef.any() else _FEW_HINGES):
            start = guess(problem, alpha, start)
        working.included = (working.feature_status != BASIC) | (start.coef != 0)
        self._include(np.abs(start.gradient) - NEARLY_ACTIVE * alpha)

        shortfalls = dithered(problem.kinks - problem.margins(start.coef, start.intercept))
        distances = np.abs(shortfalls)
        free_before = working.n_free
        working.free = working.hinge_status == BASIC
        working.hinge_status = np.where(working.free, BASIC, np.where(shortfalls > 0, UPPER, LOWER))
        self._free_nearest(distances, _FREE_KEPT * free_before - working.n_free)
        return distances

    def _enough_free(self) -> float:
        for_features = _FREE_PER_FEATURE * self.working.n_included
        for_rows = _FREE_PER_ROOT_ROW * np.sqrt(len(self.problem.signs))
        return _LEAST_FREE + for_features + for_rows

    def _include(self, excess: np.ndarray) -> int:
        """Include the features whose gradient has the most excess. Returns how many entered."""
        working = self.working
        most = max(_LEAST_ENTERING, working.n_included // 2)
        entering = largest_positive(np.where(working.included, 0, excess), most)
        working.included[entering] = True
        return len(entering)

    def _free_nearest(self, distances: np.ndarray, count: float) -> None:
        if count > 0:
            free = self.working.free
            nearness = np.where(free, 0, 1 / (_LEAST_DISTANCE + distances))
            free.flat[largest_positive(nearness.ravel(), int(count))] = True
