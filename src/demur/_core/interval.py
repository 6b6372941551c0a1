"""The one type for a value and its two ends."""

from typing import NamedTuple, Self

import numpy as np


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
