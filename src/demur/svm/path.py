"""Solutions along a path of penalties, and the choice of alpha and the threshold on held-out, noise-corrected cost."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from demur._core.errors import InputError
from demur._core.progress import Progress
from demur._core.threads import Map
from demur._core.validation import check_number
from demur.svm.problem import SCORE_DECIMALS, DoubleHinge, Matrix, Problem, moments, scores_of
from demur.svm.restricted import keep_highs_serial
from demur.svm.solver import Solution, Solver

MOST_ALPHAS = 80  # bounds the time; a deeper path takes longer steps

_STEPS_PER_DECADE = 8  # each alpha is three quarters of the one before
_LAST_ALPHA = 1e-3  # as a share of the first, or of the narrowest column's spread if that is less
_LEAST_ALPHA = 1e-12  # as a share of the first; bounds the depth where a column varies only by rounding
_ZERO_LOSS = 1e-11  # a smaller loss is rounding
# Shares of its upper bound at which to look for an alpha below the largest useful one. High ones are quick to solve.
_TRIAL_SHARES = (0.9, 0.7, 0.5, 0.3, 0.1, 1e-2, 1e-4, 0)

# Wegkamp and Yuan's theory takes any threshold from the reject cost to 1 minus it. Wrong labels shrink a linear score
# and overfitting inflates it, so these go well past that range.
_THRESHOLDS = np.arange(1, 201) / 100
_NEVER_ABSTAIN = -1.0  # a threshold that the size of every score exceeds
_SMOOTHING = 5  # of the cost against the threshold, in steps of the grid; the raw curve's lowest dip is mostly luck
_TIED_COST = 1e-9  # as a share of the dearest action; a smaller difference is rounding
# A tie goes to the threshold nearest 1/2, where the hinge bounds the excess cost most tightly, and then to the lower.
_PREFERRED_THRESHOLD = 0.499
_CLEAR_GAIN = 2  # standard errors by which another threshold must cost less than that one

# The path ends once so many alphas in a row have brought no gain, and the model has far outgrown the best one.
_PATIENCE = 6
_OUTGROWN_FACTOR = 2
_OUTGROWN_EXTRA = 20
_LARGE_MODEL = 100  # features; a model of so many need not be twice the best one, since patience alone then tells

_ABSTAIN = 2  # the actions are to answer -1, to answer +1, and this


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice:
    """The model that was chosen, and the path of those that were tried."""

    solution: Solution
    alpha: float
    threshold: float
    path: SolutionPath


@dataclass(frozen=True, eq=False, kw_only=True)
class Fold:
    """A solver for some rows, and the features and positions of the rows held out from them."""

    solver: Solver
    X: Matrix
    rows: np.ndarray

    def scores(self, alpha: float) -> np.ndarray:
        """Held-out scores of the solution at `alpha`."""
        found = self.solver.solve_for_tuning(alpha)
        return scores_of(self.X, found.coef, found.intercept, decimals=SCORE_DECIMALS)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A threshold, and what it leads to per held-out row."""

    threshold: float
    cost: float
    error_rate: float
    abstention_rate: float
    standard_error: float  # of its gain over the preferred threshold

    @property
    def guarded_cost(self) -> float:
        """Of two alphas that cost about the same, this favours the one that needs no unusual threshold."""
        return self.cost + _CLEAR_GAIN * self.standard_error


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation:
    """Held-out rows, and the unbiased price of each action on them.

    `costs` and `errors` are indexed by given label, then by action: answer -1, answer +1, abstain.
    """

    folds: Sequence[Fold]
    given: np.ndarray  # 0 or 1
    weights: np.ndarray
    costs: np.ndarray
    errors: np.ndarray
    thresholds: np.ndarray  # the candidates, rising
    each: Map

    def outcome(self, alpha: float) -> Outcome:
        """The best of the thresholds at `alpha`."""
        shares = self._shares(self._held_out_scores(alpha))
        costs = np.tensordot(self.costs, shares)
        smoothed = gaussian_filter1d(costs, _SMOOTHING, mode="nearest")
        tie_breaks = _TIED_COST * self.costs.max() * np.abs(self.thresholds - _PREFERRED_THRESHOLD)
        standard_errors = self._standard_errors(shares)
        best = np.argmin(smoothed + _CLEAR_GAIN * standard_errors + tie_breaks)
        return Outcome(
            threshold=float(max(self.thresholds[best], 0)),
            cost=float(costs[best]),
            error_rate=float(np.vdot(self.errors, shares[..., best])),
            abstention_rate=float(shares[:, _ABSTAIN, best].sum()),
            standard_error=float(standard_errors[best]),
        )

    def _standard_errors(self, shares: np.ndarray) -> np.ndarray:
        """Of each threshold's cost minus the preferred one's, if answering the rows between costs what abstaining does.

        An answer then has one of two prices, with the price of abstaining as their mean.
        """
        preferred = np.abs(self.thresholds - _PREFERRED_THRESHOLD).argmin()
        abstaining = self.costs[:, _ABSTAIN].mean()
        answers = self.costs[:, :_ABSTAIN]
        variance = np.maximum((answers.max(axis=0) - abstaining) * (abstaining - answers.min(axis=0)), 0)
        answered = shares[:, :_ABSTAIN].sum(axis=0)  # by answer and threshold
        between = np.abs(answered - answered[:, [preferred]])
        effective_rows = self.weights.sum() ** 2 / (self.weights @ self.weights)
        return np.sqrt(variance @ between / effective_rows)

    def _held_out_scores(self, alpha: float) -> np.ndarray:
        """One fold's after another."""
        return np.concatenate(self.each(serially(lambda fold: fold.scores(alpha)), self.folds))

    def _shares(self, scores: np.ndarray) -> np.ndarray:
        """The share of the held-out weight by given label, action and threshold."""
        rows = np.concatenate([fold.rows for fold in self.folds])
        weights = self.weights[rows] / self.weights[rows].sum()
        answers = (scores > 0).astype(np.intp)
        thresholds_cleared = np.searchsorted(self.thresholds, np.abs(scores))
        shape = (2, 2, len(self.thresholds) + 1)
        cells = np.ravel_multi_index((self.given[rows], answers, thresholds_cleared), shape)
        cumulative = np.bincount(cells, weights, minlength=int(np.prod(shape))).reshape(shape).cumsum(axis=2)
        # At threshold k, the rows that clear no more than k thresholds get no answer.
        unanswered = cumulative[..., :-1]
        answered = cumulative[..., -1:] - unanswered
        return np.concatenate([answered, unanswered.sum(axis=1, keepdims=True)], axis=1)


def serially(work: Callable[[Any], np.ndarray]) -> Callable[[Any], np.ndarray]:
    """The same work, for which HiGHS starts no workers of its own if it is run in a pool's thread."""
    callers_thread = threading.current_thread()

    def serial_work(item: Any) -> np.ndarray:
        if threading.current_thread() is not callers_thread:
            keep_highs_serial()
        return work(item)

    return serial_work


def candidate_thresholds(loss: DoubleHinge, threshold: float | None) -> np.ndarray:
    """The thresholds to compare, given the one that was asked for, if any."""
    if not loss.abstains:
        return np.array([_NEVER_ABSTAIN])
    return _THRESHOLDS if threshold is None else np.array([threshold])


def fixed_choice(solver: Solver, *, alpha: float, threshold: float) -> Choice:
    """The model where there is nothing to choose."""
    solution = solver.solve(alpha)
    return Choice(solution=solution, alpha=alpha, threshold=threshold, path=path_of([alpha], [solution]))


def choose_threshold(solver: Solver, validation: Validation, *, alpha: float) -> Choice:
    """The model at one alpha, with its best threshold."""
    solution = solver.solve(alpha)
    return _choice(np.array([alpha]), [solution], [validation.outcome(alpha)], best=0)


def choose_alpha(solver: Solver, validation: Validation) -> Choice:
    """Walk down the path until larger models stop paying, and choose the alpha of least held-out cost."""
    alphas = alpha_grid(solver.problem)
    solutions = []
    outcomes = []
    best = 0
    progress = Progress("Walking the path", len(alphas))
    for step, alpha in enumerate(alphas):
        solution = solver.solve_for_tuning(alpha)
        # Where all rows give a model without features, judge that model, not what a fold would select.
        outcome = validation.outcome(alpha if solution.coef.any() else np.inf)
        solutions.append(solution)
        outcomes.append(outcome)
        progress.advance()
        if outcome.guarded_cost < outcomes[best].guarded_cost - _TIED_COST * validation.costs.max():
            best = step
        best_size = int(np.count_nonzero(solutions[best].coef))
        outgrown = np.count_nonzero(solution.coef) >= min(_OUTGROWN_FACTOR * best_size, _LARGE_MODEL) + _OUTGROWN_EXTRA
        if (step - best >= _PATIENCE and outgrown) or fits_perfectly(solution):
            break
    progress.advance(len(alphas))
    if not solutions[best].converged:
        solver.start_from(solutions[best])
        solutions[best] = solver.solve(alphas[best])
    return _choice(alphas[: len(solutions)], solutions, outcomes, best=best)


def _choice(alphas: np.ndarray, solutions: Sequence[Solution], outcomes: Sequence[Outcome], *, best: int) -> Choice:
    path = replace(
        path_of(alphas, solutions),
        thresholds=np.array([outcome.threshold for outcome in outcomes]),
        costs=np.array([outcome.cost for outcome in outcomes]),
        error_rates=np.array([outcome.error_rate for outcome in outcomes]),
        abstention_rates=np.array([outcome.abstention_rate for outcome in outcomes]),
    )
    return Choice(solution=solutions[best], alpha=float(alphas[best]), threshold=outcomes[best].threshold, path=path)
