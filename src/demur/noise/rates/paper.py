"""The three mixture proportion estimators of Blanchard et al., on out-of-sample scores.

Each estimates kappa(F | H), the largest share of the mixture F that can be the component H. Counts come in bins of a
score, with the most component-like rows first.
"""

import numpy as np

from demur.noise.binomial import lower_bound, upper_bound

_MOST_INTERVALS = 8  # the penalty grows with the number of intervals, so more never win in practice


def vc_epsilon(dimension: int, rows: float, risk: float) -> float:
    """How far sample shares can stray from the truth, over a class of sets with this VC dimension."""
    return float(3 * np.sqrt((dimension * np.log(rows + 1) + np.log(2 / risk)) / rows))


def vc_proportion(mixture: np.ndarray, component: np.ndarray) -> float:
    """Section 6: the least penalised ratio over unions of k score intervals, for growing k. It errs upwards."""
    sizes = mixture.sum(), component.sum()
    f, h, best = mixture / sizes[0], component / sizes[1], 1.0
    for intervals in range(1, _MOST_INTERVALS + 1):
        slack_f, slack_h = (vc_epsilon(2 * intervals, size, 1 / (max(size, 1) * intervals**2)) for size in sizes)
        # Dinkelbach's method: a set beats the ratio `best` exactly when its gain below is large enough.
        while True:
            in_f, in_h = _best_union(best * h - f, np.column_stack([f, h]), intervals)
            if in_f + slack_f >= best * (in_h - slack_h) - 1e-12:
                break
            best = (in_f + slack_f) / (in_h - slack_h)
    return float(best)


def _best_union(gains: np.ndarray, masses: np.ndarray, intervals: int) -> np.ndarray:
    """The summed `masses` of the union of at most so many runs of bins with the largest total gain."""
    closed = np.zeros((intervals + 1, 3))  # gain and two masses, by the number of runs allowed
    running = np.zeros((intervals, 3))
    for step in np.column_stack([gains, masses]):
        running = np.where(running[:, :1] > closed[:-1, :1], running, closed[:-1]) + step
        closed[1:] = np.where(running[:, :1] > closed[1:, :1], running, closed[1:])
    return closed[-1, 1:]


def roc_proportion(mixture: np.ndarray, component: np.ndarray) -> float:
    """Section 9: the least slope from the ROC's end to a point made conservative by binomial tail inversion.

    The paper names no level for the inversion. This one tightens with the rows, so that lucky tails stop winning.
    """
    risk = min(0.25, 400 / (mixture.sum() + component.sum()))
    in_mixture = upper_bound(mixture.cumsum(), mixture.sum(), risk)
    in_component = lower_bound(component.cumsum(), component.sum(), risk)
    return float(min((in_mixture / np.maximum(in_component, 1e-300)).min(), 1))


def posterior_proportion(largest: float, component_share: float) -> float:
    """Section 8: from the largest value of P(component | x). Proposition 20 prints the two arguments swapped."""
    return float(min((1 / largest - 1) * component_share / (1 - component_share), 1))


def rate_from_proportion(proportion: float, component_share: float) -> float:
    """The flip rate of the class whose given label marks the component, under maximal denoising."""
    hidden = (1 - component_share) * proportion
    return hidden / (hidden + component_share)
