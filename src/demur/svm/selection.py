"""Choosing alpha and the threshold on held-out, noise-corrected cost."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from demur._core.progress import Progress
from demur._core.threads import Map
from demur.svm.loss import DoubleHinge
from demur.svm.path import SolutionPath, alpha_grid, fits_perfectly, path_of
from demur.svm.problem import SCORE_DECIMALS, Matrix, scores_of
from demur.svm.restricted import keep_highs_serial
from demur.svm.solver import Solution, Solver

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
        callers_thread = threading.current_thread()

        def scores(fold: Fold) -> np.ndarray:
            if threading.current_thread() is not callers_thread:
                keep_highs_serial()
            return fold.scores(alpha)

        return np.concatenate(self.each(scores, self.folds))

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
