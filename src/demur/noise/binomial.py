"""Exact one-sided binomial bounds (Clopper-Pearson). Counts may be fractional, as weighted counts are."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv


def upper_bound(hits: ArrayLike, trials: ArrayLike, risk: float) -> np.ndarray:
    """A rate that the true one exceeds with probability at most `risk`.

    >>> round(float(upper_bound(0, 100, 0.05)), 4)
    0.0295
    """
    misses = np.subtract(trials, hits)
    return np.where(misses > 1e-9, betaincinv(np.add(hits, 1), np.maximum(misses, 1e-9), 1 - risk), 1.0)


def lower_bound(hits: ArrayLike, trials: ArrayLike, risk: float) -> np.ndarray:
    return 1 - upper_bound(np.subtract(trials, hits), trials, risk)
