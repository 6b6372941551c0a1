"""The dual linear program on a few features and a few hinges, solved by HiGHS.

Its variables are the multipliers of the free hinges, and then one for the pool. Its constraints are the gradients of
the included features, and then that of the intercept. The constraints' dual values are the model.
"""

from dataclasses import dataclass
from typing import Self

import highspy
import numpy as np
from scipy import sparse

from demur.svm.guess import NEARLY_ACTIVE, Iterate, dithered, guess, largest_positive
from demur.svm.problem import Problem, largest_size

# Where a variable or a constraint stands in a simplex basis.
LOWER = 0
BASIC = 1
UPPER = 2
_STATUSES = np.array([highspy.HighsBasisStatus(code) for code in (LOWER, BASIC, UPPER)], dtype=object)

# Values of HiGHS's options simplex_strategy and simplex_scale_strategy.
_DUAL_SIMPLEX = 1
_PRIMAL_SIMPLEX = 4
_NO_SCALING = 0
_EQUILIBRATION = 2
_MAX_VALUE_SCALING = 4

_SMALLEST_ENTRY = 1e-12  # HiGHS drops smaller entries of the matrix, and allows no lower limit than this
_LEAST_SCALE = 1e-9  # as a share of a feature's largest size; bounds the entries that scaling by the median leaves
_ZERO_DUAL_VALUE = 1e-13  # a smaller dual value is rounding, and its feature is not selected
# Together these limit the simplex iterations, which ends any cycling.
_BASE_ITERATIONS = 10_000
_ITERATIONS_PER_DIMENSION = 100
# On badly scaled data the primal simplex can loop without reaching that limit, and cannot be interrupted.
_PRIMAL_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How one attempt scales the program and runs HiGHS."""

    tolerance: float = 1e-10  # the tightest that HiGHS allows
    highs_scaling: int = _NO_SCALING
    strategy: int = _DUAL_SIMPLEX
    by_median: bool = False  # scale a feature by its median size, which outliers leave alone, not by its largest
    seconds: float = np.inf  # after which the attempt counts as failed

    def highs(self) -> highspy.Highs:
        """A solver with these settings."""
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("presolve", "off")
        highs.setOptionValue("solver", "simplex")
        highs.setOptionValue("simplex_strategy", self.strategy)
        highs.setOptionValue("simplex_scale_strategy", self.highs_scaling)
        highs.setOptionValue("primal_feasibility_tolerance", self.tolerance)
        highs.setOptionValue("dual_feasibility_tolerance", self.tolerance)
        highs.setOptionValue("small_matrix_value", _SMALLEST_ENTRY)
        highs.setOptionValue("time_limit", self.seconds)
        return highs


QUICK = Settings(tolerance=1e-9)
# Tried in turn while the duality gap stays open, as it can when a column's values span many orders of magnitude.
# Each solves some such problem that none of the others does.
CAREFUL = (
    Settings(),
    Settings(by_median=True, highs_scaling=_EQUILIBRATION),
    Settings(by_median=True, strategy=_PRIMAL_SIMPLEX, seconds=_PRIMAL_SECONDS),
    Settings(by_median=True),
    Settings(highs_scaling=_MAX_VALUE_SCALING, strategy=_PRIMAL_SIMPLEX, seconds=_PRIMAL_SECONDS),
)


@dataclass(kw_only=True)
class WorkingSet:
    """The part of the dual that HiGHS sees, and a simplex basis that outlives each change to it.

    A hinge that is not `free` is held at its `hinge_status`. Those held at their upper bound move together as one
    pooled variable, so the program is always feasible and its optimum is a lower bound on the whole one's.
    """

    free: np.ndarray
    hinge_status: np.ndarray
    included: np.ndarray
    feature_status: np.ndarray
    pool_status: int = UPPER
    intercept_status: int = BASIC

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        """No features and no free hinges."""
        return cls(
            free=np.zeros(problem.dual_upper.shape, bool),
            hinge_status=np.full(problem.dual_upper.shape, LOWER, np.int8),
            included=np.zeros(problem.X.shape[1], bool),
            feature_status=np.full(problem.X.shape[1], BASIC, np.int8),
        )

    @property
    def n_free(self) -> int:
        return int(np.count_nonzero(self.free))

    @property
    def n_included(self) -> int:
        return int(np.count_nonzero(self.included))


@dataclass(frozen=True, eq=False, kw_only=True)
class Vertex:
    """An optimum of the restricted program: the model, and a multiplier for every hinge."""

    coef: np.ndarray
    intercept: float
    multipliers: np.ndarray


def keep_highs_serial() -> None:
    """Have HiGHS start no workers for this thread. Call it only on a thread that demur started.

    The first run on a thread fixes the number of workers for all later ones, and a run that asks for another number
    fails. So this empty run asks for one thread, and does nothing if it comes too late. The real runs never ask.
    """
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    highs.run()


def solve_restricted(problem: Problem, alpha: float, working: WorkingSet, settings: Settings) -> Vertex | None:
    """Solve from the working set's basis and leave the new basis there. None if HiGHS fails."""
    hinges = np.flatnonzero(working.free)
    features = np.flatnonzero(working.included)
    unit = problem.dual_upper.mean()  # of the variables, which brings their bounds near 1
    pool = problem.dual_upper * (~working.free & (working.hinge_status == UPPER))
    pool_total = pool.sum() or unit

    matrix, scales = _constraints(problem, hinges, features, pool=pool / pool_total, by_median=settings.by_median)
    hinge_kinks = problem.kinks[hinges // len(problem.signs), 0]
    pool_kink = pool[0].sum() / pool_total  # the mean, since the first kink is at 1 and the other at 0
    upper = np.append(problem.dual_upper.flat[hinges], pool_total) / unit
    intercept_limit = 0 if problem.fit_intercept else np.inf
    limits = np.append(np.full(len(features), alpha / unit), intercept_limit) / scales

    highs = settings.highs()
    _pass_program(highs, matrix, gains=np.append(hinge_kinks, pool_kink), upper=upper, limits=limits)
    _pass_basis(highs, working, hinges, features)
    highs.setOptionValue("simplex_iteration_limit", _BASE_ITERATIONS + _ITERATIONS_PER_DIMENSION * sum(matrix.shape))
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    found = highs.getSolution()
    _keep_basis(highs, working, hinges, features)

    dual_values = -np.array(found.row_dual) / scales
    selected = np.abs(dual_values * scales) > _ZERO_DUAL_VALUE
    coef = np.zeros(problem.X.shape[1])
    coef[features] = np.where(selected, dual_values, 0)[:-1]
    intercept = float(dual_values[-1]) if problem.fit_intercept else 0.0

    shares_of_upper = np.array(found.col_value) / upper
    multipliers = pool * shares_of_upper[-1]
    multipliers.flat[hinges] = problem.dual_upper.flat[hinges] * shares_of_upper[:-1]
    return Vertex(coef=coef, intercept=intercept, multipliers=multipliers)


def _constraints(
    problem: Problem, hinges: np.ndarray, features: np.ndarray, *, pool: np.ndarray, by_median: bool
) -> tuple[sparse.csr_array, np.ndarray]:
    """Minus the gradient per unit of each variable (down) in each constraint (across), and what it was divided by."""
    rows = hinges % len(problem.signs)
    hinge_signs = problem.signs[rows][:, None]
    signed_pool = problem.signs * pool.sum(axis=0)
    intercept_column = np.append(hinge_signs, signed_pool.sum())[:, None]
    if sparse.issparse(problem.X):
        X = problem.X[:, features]
        hinge_rows = X.tocsr()[rows].multiply(hinge_signs)
        pool_row = sparse.csr_array((signed_pool @ X)[None])
        block = sparse.hstack([sparse.vstack([hinge_rows, pool_row]), sparse.csr_array(intercept_column)], format="csr")
    else:
        pool_row = (signed_pool @ problem.X)[features]
        block = np.vstack([problem.X[np.ix_(rows, features)] * hinge_signs, pool_row])
        block = np.hstack([block, intercept_column])
    matrix = sparse.csr_array(block)
    scales = largest_size(block)
    if by_median:
        scales = np.maximum(_median_sizes(matrix), _LEAST_SCALE * scales)
    scales[scales == 0] = 1
    matrix.data /= scales[matrix.indices]
    return matrix, scales


def _median_sizes(matrix: sparse.csr_array) -> list[float]:
    """Of each column's stored entries."""
    columns = abs(matrix).tocsc()
    return [np.median(sizes) if len(sizes) else 0 for sizes in np.split(columns.data, columns.indptr[1:-1])]


def _pass_program(
    highs: highspy.Highs, matrix: sparse.csr_array, *, gains: np.ndarray, upper: np.ndarray, limits: np.ndarray
) -> None:
    """Maximise `gains @ u` with `0 <= u <= upper` and `|u @ matrix| <= limits`."""
    n_variables, n_constraints = matrix.shape
    highs.passModel(
        n_variables,
        n_constraints,
        matrix.nnz,
        int(highspy.MatrixFormat.kColwise),
        int(highspy.ObjSense.kMinimize),
        0.0,  # the objective's constant
        -gains,
        np.zeros(n_variables),
        upper,
        -limits,
        limits,
        matrix.indptr,
        matrix.indices,
        matrix.data,
        np.zeros(n_variables, np.int32),  # no variable is an integer
    )


def _pass_basis(highs: highspy.Highs, working: WorkingSet, hinges: np.ndarray, features: np.ndarray) -> None:
    basis = highspy.HighsBasis()
    basis.col_status = _STATUSES[np.append(working.hinge_status.flat[hinges], working.pool_status)].tolist()
    basis.row_status = _STATUSES[np.append(working.feature_status[features], working.intercept_status)].tolist()
    basis.alien = False
    highs.setBasis(basis)


def _keep_basis(highs: highspy.Highs, working: WorkingSet, hinges: np.ndarray, features: np.ndarray) -> None:
    basis = highs.getBasis()
    # HiGHS has further codes above UPPER, for what is not basic.
    variables = [min(int(status), UPPER) for status in basis.col_status]
    constraints = [min(int(status), UPPER) for status in basis.row_status]
    working.hinge_status.flat[hinges] = variables[:-1]
    working.pool_status = variables[-1]
    working.feature_status[features] = constraints[:-1]
    working.intercept_status = constraints[-1]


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
