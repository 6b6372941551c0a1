"""A rough solution from a smoothed loss. It tells the exact solver where to look, and stands in for it in tuning."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from demur.svm.problem import Problem, moments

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Iterate:
    """A model on the way to the optimum, and the gradient of the loss there."""

    coef: np.ndarray
    intercept: float
    gradient: np.ndarray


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
