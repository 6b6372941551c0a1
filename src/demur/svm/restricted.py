"""The dual linear program on a few features and a few hinges, solved by HiGHS."""

from dataclasses import dataclass
from typing import Any, Self

import highspy
import numpy as np
from scipy import sparse

from demur.svm.problem import Problem, largest_size

LOWER, BASIC, UPPER = 0, 1, 2
_STATUSES = np.array([highspy.HighsBasisStatus(code) for code in (LOWER, BASIC, UPPER)], dtype=object)
_PRIMAL, _DUAL = 4, 1  # HiGHS's simplex strategies


@dataclass(frozen=True)
class Settings:
    """How one attempt scales the program and runs HiGHS."""

    tolerance: float = 1e-10
    highs_scaling: int = 0
    strategy: int = _DUAL
    by_median: bool = False  # scale a feature by its median size, which outliers leave alone, not by its largest

    def highs(self) -> highspy.Highs:
        """A solver with these settings."""
        highs = highspy.Highs()
        options: dict[str, Any] = {
            "output_flag": False,
            "presolve": "off",
            "solver": "simplex",
            "simplex_strategy": self.strategy,
            "simplex_scale_strategy": self.highs_scaling,
            "primal_feasibility_tolerance": self.tolerance,
            "dual_feasibility_tolerance": self.tolerance,
            "small_matrix_value": 1e-12,
        }
        for name, value in options.items():
            highs.setOptionValue(name, value)
        return highs


QUICK = Settings(tolerance=1e-9)
CAREFUL = (
    Settings(),
    Settings(by_median=True, highs_scaling=2),
    Settings(by_median=True, strategy=_PRIMAL),
    Settings(by_median=True),
    Settings(highs_scaling=4, strategy=_PRIMAL),
)


@dataclass
class WorkingSet:
    """The part of the dual that HiGHS sees, and a simplex basis that outlives each change to it.

    A hinge that is not `free` is held at its `hinge_status`. Those held at their cap move together as one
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
        hinges, features = problem.caps.shape, problem.X.shape[1]
        return cls(
            np.zeros(hinges, bool), np.zeros(hinges, np.int8), np.zeros(features, bool), np.ones(features, np.int8)
        )


@dataclass(frozen=True, eq=False)
class Vertex:
    """An optimum of the restricted program: the model, and a multiplier for every hinge."""

    coef: np.ndarray
    intercept: float
    multipliers: np.ndarray


def solve_restricted(problem: Problem, alpha: float, working: WorkingSet, settings: Settings) -> Vertex | None:
    """Solve from the working set's basis and leave the new basis there. None if HiGHS fails."""
    hinges, features = np.flatnonzero(working.free), np.flatnonzero(working.included)
    pool = problem.caps * (~working.free & (working.hinge_status == UPPER))
    pooled, unit = pool.sum() or problem.caps.mean(), problem.caps.mean()
    matrix, scales = _constraints(problem, hinges, features, pool / pooled, settings.by_median)
    gains = np.append(problem.kinks[hinges // len(problem.signs), 0], pool[0].sum() / pooled)
    upper = np.append(problem.caps.flat[hinges], pooled) / unit
    limits = np.append(np.full(len(features), alpha / unit), 0 if problem.fit_intercept else np.inf) / scales

    highs = settings.highs()
    _pass_program(highs, matrix, gains, upper, limits)
    _pass_basis(highs, working, hinges, features)
    highs.setOptionValue("simplex_iteration_limit", 10_000 + 100 * sum(matrix.shape))  # ends any cycling
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None

    found = highs.getSolution()
    shares, prices = np.array(found.col_value) / upper, -np.array(found.row_dual) / scales
    _keep_basis(highs, working, hinges, features)
    coef = np.zeros(problem.X.shape[1])
    coef[features] = np.where(np.abs(prices * scales)[:-1] > 1e-13, prices[:-1], 0)
    multipliers = pool * shares[-1]
    multipliers.flat[hinges] = problem.caps.flat[hinges] * shares[:-1]
    intercept = float(prices[-1]) if problem.fit_intercept else 0.0
    return Vertex(coef, intercept, multipliers)


def _constraints(
    problem: Problem, hinges: np.ndarray, features: np.ndarray, pool: np.ndarray, by_median: bool
) -> tuple[sparse.csr_array, np.ndarray]:
    """The scaled pull of each free hinge and the pool (down) on each feature and the intercept (across)."""
    rows, force = hinges % len(problem.signs), problem.signs * pool.sum(axis=0)
    signs = np.append(problem.signs[rows], force.sum())[:, None]
    if sparse.issparse(problem.X):
        X = problem.X[:, features]
        block = sparse.vstack([X.tocsr()[rows].multiply(signs[:-1]), sparse.csr_array((force @ X)[None])])
        block = sparse.hstack([block, sparse.csr_array(signs)], format="csr")
    else:
        block = np.vstack([problem.X[np.ix_(rows, features)] * signs[:-1], (force @ problem.X)[features]])
        block = np.hstack([block, signs])
    matrix, scales = sparse.csr_array(block), largest_size(block)
    if by_median:
        columns = abs(matrix).tocsc()
        medians = [np.median(sizes) if len(sizes) else 0 for sizes in np.split(columns.data, columns.indptr[1:-1])]
        scales = np.maximum(medians, 1e-9 * scales)
    scales[scales == 0] = 1
    matrix.data /= scales[matrix.indices]
    return matrix, scales


def _pass_program(
    highs: highspy.Highs, matrix: sparse.csr_array, gains: np.ndarray, upper: np.ndarray, limits: np.ndarray
) -> None:
    """Maximise `gains @ u` with `0 <= u <= upper` and `|u @ matrix| <= limits`."""
    columns, rows = matrix.shape
    layout = (columns, rows, matrix.nnz, int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), 0.0)
    entries = (matrix.indptr, matrix.indices, matrix.data)
    highs.passModel(*layout, -gains, 0 * upper, upper, -limits, limits, *entries, np.zeros(len(upper), np.int32))


def _pass_basis(highs: highspy.Highs, working: WorkingSet, hinges: np.ndarray, features: np.ndarray) -> None:
    basis = highspy.HighsBasis()
    basis.col_status = _STATUSES[np.append(working.hinge_status.flat[hinges], working.pool_status)].tolist()
    basis.row_status = _STATUSES[np.append(working.feature_status[features], working.intercept_status)].tolist()
    basis.alien = False
    highs.setBasis(basis)


def _keep_basis(highs: highspy.Highs, working: WorkingSet, hinges: np.ndarray, features: np.ndarray) -> None:
    basis = highs.getBasis()
    columns, rows = ([min(int(status), UPPER) for status in part] for part in (basis.col_status, basis.row_status))
    working.hinge_status.flat[hinges], working.pool_status = columns[:-1], columns[-1]
    working.feature_status[features], working.intercept_status = rows[:-1], rows[-1]
