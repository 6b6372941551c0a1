"""The one type for a value and its two ends, and exact binomial bounds (Clopper and Pearson, 1934)."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

_NO_MISSES = 1e-9  # a weighted count below this is rounding error


class Interval(NamedTuple):
    """A figure, with the low and the high end of its interval. `_asdict` gives it as JSON holds it."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, ends: np.ndarray) -> Self:
        """From a value and an array of its two ends."""
        return cls(float(value), float(ends[0]), float(ends[1]))

    @property
    def ends(self) -> np.ndarray:
        return np.array([self.low, self.high])


def upper_bound(hits: ArrayLike, trials: ArrayLike, risk: float) -> np.ndarray:
    """A rate that the true one exceeds with probability at most `risk`.

    >>> round(float(upper_bound(0, 100, 0.05)), 4)
    0.0295
    """
    misses = np.subtract(trials, hits)
    beta_quantile = betaincinv(np.add(hits, 1), np.maximum(misses, _NO_MISSES), 1 - risk)
    return np.where(misses > _NO_MISSES, beta_quantile, 1.0)


def lower_bound(hits: ArrayLike, trials: ArrayLike, risk: float) -> np.ndarray:
    """A rate that the true one falls below with probability at most `risk`."""
    return 1 - upper_bound(np.subtract(trials, hits), trials, risk)
