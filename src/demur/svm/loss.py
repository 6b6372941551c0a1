"""The generalised hinge, and its class-dependent form for wrong labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.validation import check_number


@dataclass(frozen=True)
class DoubleHinge:
    """The loss `slopes[label] * max(0, 1 - z) + extra_slope * max(0, -z)` of a margin `z = y f`.

    Its expectation is least at f = -1 where P(given +1 | x) is below `band`, at 0 inside it and at +1 above it.
    Every pair is ordered (-1, +1).

    >>> DoubleHinge.from_costs(reject_cost=0.25)([1, 1, 1, 1], [-1, 0, 0.5, 2]).tolist()
    [4.0, 1.0, 0.5, 0.0]
    """

    slopes: tuple[float, float]
    extra_slope: float
    band: tuple[float, float]

    @classmethod
    def from_costs(
        cls, *, reject_cost: float = 0.25, error_costs: ArrayLike = (1, 1), flip_rates: ArrayLike = (0, 0)
    ) -> Self:
        """The loss that aims at the cheapest decision about the true label.

        `error_costs` and `flip_rates` are by true class: the first cost is that of answering +1 for a true -1.
        """
        reject_cost = check_number("reject_cost", reject_cost, above_zero=True)
        costs, rates = np.asarray(error_costs, dtype=float), np.asarray(flip_rates, dtype=float)
        if costs.shape != (2,) or not (np.isfinite(costs) & (costs > 0)).all():
            raise InputError(f"error_costs must be two numbers above 0, not {costs.tolist()}.")
        if rates.shape != (2,) or not (rates.min() >= 0 and rates.sum() < 1):
            raise InputError(f"flip_rates must be two rates that sum to less than 1, not {rates.tolist()}.")
        low, high = reject_cost / costs[1], 1 - reject_cost / costs[0]
        if low >= high - 1e-12:
            low = high = costs[0] / costs.sum()
        width, signal = (low + 1 - high) / 2, 1 - rates.sum()
        given_low, given_high = float(rates[0] + signal * low), float(rates[0] + signal * high)
        unit = float(1 / (signal * width))
        return cls((unit * given_low, unit * (1 - given_high)), float((high - low) / width), (given_low, given_high))

    @property
    def abstains(self) -> bool:
        """Whether abstaining can ever be cheaper than the better guess."""
        return self.extra_slope > 0

    def __call__(self, y: ArrayLike, scores: ArrayLike) -> np.ndarray:
        """The loss of each score, for labels -1/+1, 0/1 or boolean."""
        signs = as_signs(y)
        margins = signs * np.asarray(scores, dtype=float)
        return self.slope_of(signs) * np.maximum(1 - margins, 0) + self.extra_slope * np.maximum(-margins, 0)

    def slope_of(self, signs: np.ndarray) -> np.ndarray:
        """Each row's slope between margins 0 and 1."""
        return np.where(signs > 0, self.slopes[1], self.slopes[0])


def as_signs(y: ArrayLike) -> np.ndarray:
    """-1.0 and +1.0, from the labels whose positive class goes without saying."""
    labels = np.asarray(y)
    positive = labels == 1
    if labels.ndim != 1 or not ((positive | (labels == -1)).all() or (positive | (labels == 0)).all()):
        raise InputError(
            f"y must be one column of -1/+1, 0/1 or booleans, not {listed(dict.fromkeys(labels.ravel().tolist()))}. "
            "Pass y == positive_class, or use RejectSVC, which takes any two labels."
        )
    return np.where(positive, 1.0, -1.0)
