"""A rough solution from a smoothed loss. It tells the exact solver where to look, and affects only its speed."""

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from demur.svm.problem import Problem, moments

WIDTHS = (0.6, 0.3, 0.12, 0.05)  # of the parabola that rounds off each kink, in margin units
STEPS = 15
MOST_ROUNDS = 12
CROWD = 2000


def guess(problem: Problem, alpha: float, coef: np.ndarray, intercept: float) -> tuple[np.ndarray, float, np.ndarray]:
    """Improve on a model with ever less smoothing and ever more features. Returns it with each feature's pull."""
    widths = list(WIDTHS[-2:] if coef.any() else WIDTHS)
    pull = _pull(problem, problem.margins(coef, intercept), widths[0])
    for _ in range(MOST_ROUNDS):
        used = np.flatnonzero(coef)
        room = max(30, len(used))
        wanted = np.where(coef == 0, np.abs(pull) - 0.9 * alpha, 0)
        features = np.concatenate([used, strongest(wanted, room)])
        if not len(features):
            break
        coef, intercept, margins = _descend(problem, alpha, features, coef, intercept, widths[0])
        pull = _pull(problem, margins, widths[0])
        if np.count_nonzero((coef == 0) & (np.abs(pull) > 1.05 * alpha)) <= room // 2:
            widths.pop(0)
        if not widths:
            break
    return coef, intercept, pull


def dithered(depths: np.ndarray) -> np.ndarray:
    """How far each hinge is past its kink, jittered if a crowd of them sits on one.

    That happens with a constant model or discrete features. The crowd's multipliers then have to be right only in
    sum, and rounding the smoothed ones at random gets the sum nearly right without freeing them all.
    """
    if np.count_nonzero(np.abs(depths) < WIDTHS[-1] / 2) < max(CROWD, 0.15 * depths.shape[1]):
        return depths
    return depths + WIDTHS[-1] * np.random.default_rng(0).uniform(-0.5, 0.5, depths.shape)


def strongest(values: np.ndarray, most: int) -> np.ndarray:
    """The positions of the largest values above zero, in no order."""
    found = np.flatnonzero(values > 0)
    return found if len(found) <= most else found[np.argpartition(-values[found], most)[:most]]


def _pull(problem: Problem, margins: np.ndarray, width: float) -> np.ndarray:
    return problem.pull(problem.balanced(problem.caps * np.clip((problem.kinks - margins) / width + 0.5, 0, 1)))


def _descend(
    problem: Problem, alpha: float, features: np.ndarray, coef: np.ndarray, intercept: float, width: float
) -> tuple[np.ndarray, float, np.ndarray]:
    """A few quasi-Newton steps on standardised features, split into positive and negative parts."""
    X, size = problem.X[:, features], len(features)
    centres, spreads = moments(X, problem.weights, problem.fit_intercept)
    spreads[spreads == 0] = 1
    prices, reach = np.tile(alpha / spreads, 2), problem.kinks / width + 0.5

    def model(point: np.ndarray) -> tuple[np.ndarray, float]:
        part = (point[:size] - point[size:-1]) / spreads
        return part, point[-1] - centres @ part

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        part, shift = model(point)
        depth = reach - problem.signs * (X @ (part / width) + shift / width)
        share = depth.clip(0, 1)
        multipliers = problem.caps * share
        force = problem.signs * multipliers.sum(axis=0)
        total = force.sum() if problem.fit_intercept else 0.0
        pull = (force @ X - total * centres) / spreads
        value = width * (np.vdot(multipliers, depth) - np.vdot(multipliers, share) / 2) + prices @ point[:-1]
        return value, np.append(prices + np.concatenate([-pull, pull]), -total)

    scaled = coef[features] * spreads
    start = np.concatenate([scaled.clip(min=0), (-scaled).clip(min=0), [intercept + centres @ coef[features]]])
    bounds = [(0, None)] * (2 * size) + [(None, None)]
    part, intercept = model(fmin_l_bfgs_b(objective, start, bounds=bounds, maxiter=STEPS, factr=1e10)[0])
    coef = np.zeros_like(coef)
    coef[features] = part
    return coef, intercept, problem.signs * (X @ part + intercept)
