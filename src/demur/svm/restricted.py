"""The dual linear program on a few features and a few hinges, solved by HiGHS, and the guess that picks them.

Its variables are the multipliers of the free hinges, and then one for the pool. Its constraints are the gradients of
the included features, and then that of the intercept. The constraints' dual values are the model.

The guess is a rough solution from a smoothed loss. It also stands in for the exact one in tuning.
"""

from dataclasses import dataclass
from typing import Self

import highspy
import numpy as np
from scipy import sparse
from scipy.optimize import fmin_l_bfgs_b

from demur.svm.problem import Problem, largest_size, moments

NEARLY_ACTIVE = 0.9  # a feature whose gradient reaches this share of alpha is likely to enter the model

_WIDTHS = (0.6, 0.3, 0.12, 0.05)  # of the parabola that rounds off each kink, in margin units
_WARM_WIDTHS = _WIDTHS[-2:]  # enough for a start from the solution at another alpha
_CLEARLY_ACTIVE = 1.05  # a gradient above this multiple of alpha shows that a feature is missing
_LEAST_ENTERING = 30  # features that a round may add; a larger model may double
# These bound the work, since the guess need not converge.
_MOST_ROUNDS = 12
_STEPS_PER_ROUND = 15
_MOST_GUESSES = 3
_LEAST_GAIN = 0.005  # of the objective, for another guess to be made
_LBFGS_FACTR = 1e10  # stop once a step gains less than so many machine epsilons
# The hinges on a kink are a crowd if they reach both this number and this share of the rows.
_CROWD = 2000
_CROWD_SHARE = 0.15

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Iterate:
    """A model on the way to the optimum, and the gradient of the loss there."""

    coef: np.ndarray
    intercept: float
    gradient: np.ndarray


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


def guess(problem: Problem, alpha: float, start: Iterate) -> Iterate:
    """Improve on a model with ever less smoothing and ever more features."""
    coef = start.coef
    intercept = start.intercept
    widths = list(_WARM_WIDTHS if coef.any() else _WIDTHS)
    gradient = _smoothed_gradient(problem, problem.margins(coef, intercept), widths[0])
    for _ in range(_MOST_ROUNDS):
        used = np.flatnonzero(coef)
        most_entering = max(_LEAST_ENTERING, len(used))
        excess = np.where(coef == 0, np.abs(gradient) - NEARLY_ACTIVE * alpha, 0)
        features = np.concatenate([used, largest_positive(excess, most_entering)])
        if not len(features):
            break
        smoothed = _SmoothedProblem(problem, features, alpha=alpha, width=widths[0])
        part, intercept = smoothed.descend(coef[features], intercept)
        coef = np.zeros_like(coef)
        coef[features] = part
        gradient = _smoothed_gradient(problem, smoothed.margins(part, intercept), widths[0])
        missing = np.count_nonzero((coef == 0) & (np.abs(gradient) > _CLEARLY_ACTIVE * alpha))
        if missing <= most_entering // 2:
            widths.pop(0)
        if not widths:
            break
    return Iterate(coef=coef, intercept=intercept, gradient=gradient)


def near_optimum(problem: Problem, alpha: float, start: Iterate) -> Iterate:
    """Guess again and again, until the exact objective hardly falls."""
    best = start
    objective = np.inf
    for _ in range(_MOST_GUESSES):
        best = guess(problem, alpha, best)
        before = objective
        objective = problem.loss(problem.margins(best.coef, best.intercept)) + alpha * np.abs(best.coef).sum()
        if objective > before * (1 - _LEAST_GAIN):
            break
    return best


def smoothed_multipliers(problem: Problem, margins: np.ndarray, width: float = _WIDTHS[-1]) -> np.ndarray:
    """The dual variables that the slopes of the smoothed loss stand for."""
    slope_shares = np.clip((problem.kinks - margins) / width + 0.5, 0, 1)
    return problem.balanced(problem.dual_upper * slope_shares)


def dithered(shortfalls: np.ndarray) -> np.ndarray:
    """How far each margin falls short of each kink, jittered if a crowd of them sits on one.

    That happens with a constant model or discrete features. The crowd's multipliers then have to be right only in
    sum, and rounding the smoothed ones at random gets the sum nearly right without freeing them all.
    """
    width = _WIDTHS[-1]
    on_a_kink = np.count_nonzero(np.abs(shortfalls) < width / 2)
    if on_a_kink < max(_CROWD, _CROWD_SHARE * shortfalls.shape[1]):
        return shortfalls
    return shortfalls + width * np.random.default_rng(0).uniform(-0.5, 0.5, shortfalls.shape)


def largest_positive(values: np.ndarray, most: int) -> np.ndarray:
    """The positions of the largest values above zero, in no order."""
    found = np.flatnonzero(values > 0)
    return found if len(found) <= most else found[np.argpartition(-values[found], most)[:most]]


def _smoothed_gradient(problem: Problem, margins: np.ndarray, width: float) -> np.ndarray:
    return problem.gradient(smoothed_multipliers(problem, margins, width))


class _SmoothedProblem:
    """The objective on a few features, with each kink rounded off by a parabola (a Huberised hinge).

    L-BFGS-B sees one vector: the positive parts of the standardised coefficients, their negative parts, and the
    intercept. In those the L1 penalty is linear.
    """

    def __init__(self, problem: Problem, features: np.ndarray, *, alpha: float, width: float) -> None:
        self.problem = problem
        self.width = width
        self.X = problem.X[:, features]
        self.centres, self.spreads = moments(self.X, problem.weights, centred=problem.fit_intercept)
        self.spreads[self.spreads == 0] = 1
        self.penalties = np.tile(alpha / self.spreads, 2)

    def descend(self, coef: np.ndarray, intercept: float) -> tuple[np.ndarray, float]:
        """The coefficients and the intercept after a few quasi-Newton steps from these."""
        standardised = coef * self.spreads
        positive_parts = standardised.clip(min=0)
        negative_parts = (-standardised).clip(min=0)
        start = np.concatenate([positive_parts, negative_parts, [intercept + self.centres @ coef]])
        bounds = [(0, None)] * len(self.penalties) + [(None, None)]
        end, _, _ = fmin_l_bfgs_b(self._objective, start, bounds=bounds, maxiter=_STEPS_PER_ROUND, factr=_LBFGS_FACTR)
        return self._model(end)

    def margins(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        return self.problem.signs * (self.X @ coef + intercept)

    def _model(self, point: np.ndarray) -> tuple[np.ndarray, float]:
        positive_parts, negative_parts = point[:-1].reshape(2, -1)
        coef = (positive_parts - negative_parts) / self.spreads
        return coef, point[-1] - self.centres @ coef

    def _objective(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        problem = self.problem
        coef, intercept = self._model(point)
        # In widths, from where each parabola starts: a hinge is 0 below 0, s^2 / 2 up to 1, and s - 1/2 beyond.
        shortfalls = problem.kinks / self.width + 0.5 - self.margins(coef / self.width, intercept / self.width)
        slope_shares = shortfalls.clip(0, 1)
        multipliers = problem.dual_upper * slope_shares
        loss = self.width * (np.vdot(multipliers, shortfalls) - np.vdot(multipliers, slope_shares) / 2)

        score_gradient = -(problem.signs * multipliers.sum(axis=0))
        intercept_gradient = score_gradient.sum() if problem.fit_intercept else 0.0
        coef_gradient = (score_gradient @ self.X - intercept_gradient * self.centres) / self.spreads
        parts_gradient = self.penalties + np.concatenate([coef_gradient, -coef_gradient])
        return loss + self.penalties @ point[:-1], np.append(parts_gradient, intercept_gradient)
