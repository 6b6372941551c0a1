"""From bootstrap draws of the measures to their percentile intervals.

For each end, every draw gains one pseudo-observation that is as good, or as bad, as any row could be. With x of n true
labels right, the Bayesian bootstrap draws Beta(x, n - x). The pseudo-observation turns that into about
Beta(x, n - x + 1) for the low end and Beta(x + 1, n - x) for the high end, whose quantiles are the limits of Clopper
and Pearson (1934). So the interval holds when there are few errors or none.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur.metrics.confusion import divide


@dataclass(frozen=True, eq=False, kw_only=True)
class Bootstrapped:
    """One unclipped measure, or the difference between two, with its draws."""

    value: np.ndarray
    uncorrected: np.ndarray
    support: np.ndarray  # the weight of the rows that it rests on
    scenarios: list[np.ndarray]  # each has draws on its first axis
    undecided: list[np.ndarray]  # for each undecided row, the value if it were of each class
    is_difference: bool = False

    def __sub__(self, other: Self) -> "Bootstrapped":
        """The two must have been drawn under the same changes."""
        return Bootstrapped(
            value=self.value - other.value,
            uncorrected=self.uncorrected - other.uncorrected,
            support=np.minimum(self.support, other.support),
            scenarios=[a - b for a, b in zip(self.scenarios, other.scenarios, strict=True)],
            undecided=[a - b for a, b in zip(self.undecided, other.undecided, strict=True)],
            is_difference=True,
        )

    @property
    def draws(self) -> int:
        return len(self.scenarios[0])

    @property
    def clipped(self) -> np.ndarray:
        return self._clip(self.value)

    def interval(
        self, confidence: float, *, pseudo_weights: np.ndarray, unknown_weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The two ends, in range and around the clipped value.

        `pseudo_weights` has the pseudo-observation's weight in each draw. Rows of `unknown_weight` count wholly against
        the low end and wholly for the high end.
        """
        pseudo_weights = pseudo_weights.reshape(-1, *[1] * self.value.ndim)
        # For an exponential weight of mean 1 and n rows, this share of the whole is Beta(1, n).
        pseudo_share = 1 - np.exp(-divide(pseudo_weights, self.support, empty=np.inf))
        unknown_share = np.minimum(divide(unknown_weight, self.support, empty=1), 1)
        unknown_reach = unknown_share * (1 - self._lowest)

        low = self._end(np.fmin, limit=self._lowest, level=(1 - confidence) / 2, pseudo_share=pseudo_share)
        high = self._end(np.fmax, limit=1.0, level=(1 + confidence) / 2, pseudo_share=pseudo_share)
        low = np.fmin(self.clipped, low - unknown_reach)
        high = np.fmax(self.clipped, high + unknown_reach)
        return self._clip(low), self._clip(high)

    def _end(self, furthest: np.ufunc, *, limit: float, level: float, pseudo_share: np.ndarray) -> np.ndarray:
        """The furthest quantile of any scenario toward `limit`, with each undecided row decided that way too."""
        value = self.clipped
        quantiles = []
        for draws in self.scenarios:
            # Draws are centred on the clipped value, so that one beyond its range never reads as a sure 100%.
            centred = draws + value - self.value
            centred = self._clip(np.nan_to_num(centred, nan=limit))
            with_pseudo_observation = centred + pseudo_share * (limit - centred)
            quantiles.append(np.quantile(with_pseudo_observation, level, axis=0))
        undecided_shift = sum(np.nan_to_num(furthest.reduce(values) - self.value) for values in self.undecided)
        return furthest.reduce([value, *quantiles]) + undecided_shift

    @property
    def _lowest(self) -> float:
        return -1.0 if self.is_difference else 0.0

    def _clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self._lowest, 1)


def exponential_weights(draws: int, seed: int) -> np.ndarray:
    """Standard exponentials, one from the middle of each of `draws` equally likely strata, so that few suffice."""
    rng = np.random.default_rng(seed + 1)  # `seed` itself draws the multipliers
    return -np.log((rng.permutation(draws) + 0.5) / draws)
