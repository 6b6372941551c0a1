"""The flip rates that the default scorer's own probabilities imply. Other scores cannot be trusted for this."""

import numpy as np

from demur._core.rows import Block

_TOP_OF_RANGE = 0.35  # of the way from a class's highest score to its lowest; the line is fitted to the rows above
_LEAST_VARIANCE = 1e-3  # of one label, which bounds a row's weight


def scorer_rates(sample: Block) -> np.ndarray:
    """For each class, the mean of two readings of the disagreement at its highest score.

    The scores pass through a fitted flip matrix, so the highest is 1 minus the fitted rate. That is the first. The
    second is a weighted least-squares line through the labels of the top rows, which mends a poor calibration there.
    """
    rates = []
    for k, scores in enumerate(sample.scores.T):
        highest = scores.max()
        top = scores >= highest - _TOP_OF_RANGE * np.ptp(scores)
        precision = sample.weight[top] / np.maximum(scores[top] * (1 - scores[top]), _LEAST_VARIANCE)
        design = np.column_stack([np.ones(top.sum()), highest - scores[top]]) * np.sqrt(precision)[:, None]
        disagrees = (sample.given[top] != k) * np.sqrt(precision)
        intercept = np.linalg.lstsq(design, disagrees)[0][0]
        rates.append((1 - highest + np.clip(intercept, 0, 1)) / 2)
    return np.array(rates)
