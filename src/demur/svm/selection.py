"""Choosing alpha and the threshold on held-out, noise-corrected cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from demur._core.threads import Map
from demur.svm.path import SolutionPath, alpha_grid, fits_perfectly
from demur.svm.problem import Matrix, scores_of
from demur.svm.solver import Solution, Solver

# Wrong labels shrink a linear score and overfitting inflates it, so these go well past the theory's range.
THRESHOLDS = np.arange(1, 201) / 100
SMOOTHING = 5  # of the cost against the threshold, in steps of the grid
PATIENCE = 6  # alphas in a row without a gain, before the path may end


@dataclass(frozen=True, eq=False)
class Fold:
    """A solver for some rows, and the features of the rows held out from them."""

    solver: Solver
    X: Matrix
    rows: np.ndarray

    def scores(self, alpha: float) -> np.ndarray:
        """Held-out scores of the solution at `alpha`."""
        found = self.solver.solve(alpha)
        return scores_of(self.X, found.coef, found.intercept)


class Outcome(NamedTuple):
    """A threshold, and what it leads to per held-out row."""

    threshold: float
    cost: float
    error_rate: float
    abstention_rate: float


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out rows, and the unbiased price of each action on them.

    `costs` and `errors` are indexed by given label, then by action: answer -1, answer +1, abstain.
    """

    folds: Sequence[Fold]
    labels: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    errors: np.ndarray
    thresholds: np.ndarray  # the candidates, rising; a negative one never abstains
    each: Map

    def outcome(self, alpha: float) -> Outcome:
        """The best of the thresholds at `alpha`."""
        parts = self.each(lambda fold: fold.scores(alpha), self.folds)
        shares = self._shares(np.concatenate(parts), np.concatenate([fold.rows for fold in self.folds]))
        costs = np.tensordot(self.costs, shares)
        # The raw curve is jagged, and its lowest dip is mostly luck. A tie goes to the threshold nearest 1/2.
        ranks = gaussian_filter1d(costs, SMOOTHING, mode="nearest")
        best = np.argmin(ranks + 1e-9 * self.costs.max() * np.abs(self.thresholds - 0.499))
        chosen = shares[..., best]
        return Outcome(max(self.thresholds[best], 0), costs[best], np.vdot(self.errors, chosen), chosen[:, 2].sum())

    def _shares(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The share of weight by given label, action and threshold."""
        size, weights = len(self.thresholds) + 1, self.weights[rows] / self.weights[rows].sum()
        cleared = np.searchsorted(self.thresholds, np.abs(scores))
        cells = np.bincount((2 * self.labels[rows] + (scores > 0)) * size + cleared, weights, minlength=4 * size)
        unanswered = cells.reshape(2, 2, size).cumsum(axis=2)
        answered = unanswered[..., -1:] - unanswered
        return np.concatenate([answered, unanswered.sum(axis=1, keepdims=True)], axis=1)[..., :-1]


def choose_alpha(solver: Solver, validation: Validation) -> tuple[SolutionPath, int, Solution]:
    """Walk down the path until larger models stop paying. Returns it, the best position and the solution there."""
    alphas, solutions, outcomes, best = alpha_grid(solver.problem), [], [], 0
    for step, alpha in enumerate(alphas):
        solutions.append(solver.solve(alpha))
        # Where all rows give a model without features, judge that model, not what a fold would select.
        outcomes.append(validation.outcome(alpha if solutions[-1].coef.any() else np.inf))
        if outcomes[-1].cost < outcomes[best].cost - 1e-9 * validation.costs.max():
            best = step
        outgrown = np.count_nonzero(solutions[-1].coef) >= 2 * np.count_nonzero(solutions[best].coef) + 20
        if (step - best >= PATIENCE and outgrown) or fits_perfectly(solutions[-1]):
            break
    return validated_path(alphas[: len(solutions)], solutions, outcomes), best, solutions[best]


def validated_path(alphas: np.ndarray, solutions: Sequence[Solution], outcomes: Sequence[Outcome]) -> SolutionPath:
    """The solutions with their held-out results."""
    thresholds, costs, errors, abstentions = np.array(outcomes).T
    path = SolutionPath.from_solutions(alphas, solutions)
    return replace(path, thresholds=thresholds, costs=costs, error_rates=errors, abstention_rates=abstentions)
