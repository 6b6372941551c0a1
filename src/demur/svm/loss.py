"""The generalised hinge, and its class-dependent form for wrong labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.frames import as_column
from demur._core.validation import check_number

_NARROWEST_BAND = 1e-12  # a band of probabilities that is narrower is empty but for rounding


@dataclass(frozen=True)
class DoubleHinge:
    """The loss `slopes[label] * max(0, 1 - z) + extra_slope * max(0, -z)` of a margin `z = y f`.

    Build one with `from_costs`, and call it with labels and scores. With right labels and equal costs it is the
    generalised hinge of [1]_, `max(0, 1 - z, 1 - z (1 - d) / d)` for a reject cost `d`.

    Attributes
    ----------
    slopes : tuple of two floats
        How fast the loss falls between the margins 0 and 1, for the given labels -1 and +1.
    extra_slope : float
        How much faster it falls below the margin 0. It is the same for both labels.
    band : tuple of two floats
        The expected loss is least at f = -1 where P(given +1 | x) is below this range, at 0 inside it and at +1
        above it.

    References
    ----------
    .. [1] M. Wegkamp and M. Yuan (2011). Support vector machines with a reject option. Bernoulli 17(4). Section 1.

    Examples
    --------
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

        Parameters
        ----------
        reject_cost : float, default=0.25
            The price of abstaining.
        error_costs : pair of floats, default=(1, 1)
            The cost of an error on a true -1, and on a true +1.
        flip_rates : pair of floats, default=(0, 0)
            The chance that a true -1 is given as +1, and the reverse. They must sum to less than 1.

        Returns
        -------
        DoubleHinge
            A convex loss, to be used with the given labels.
        """
        reject_cost = check_number("reject_cost", reject_cost, above_zero=True)
        costs = np.asarray(error_costs, dtype=float)
        rates = np.asarray(flip_rates, dtype=float)
        if costs.shape != (2,) or not (np.isfinite(costs) & (costs > 0)).all():
            raise InputError(f"error_costs must be two numbers above 0, not {costs.tolist()}.")
        if rates.shape != (2,) or not (rates.min() >= 0 and rates.sum() < 1):
            raise InputError(f"flip_rates must be two rates that sum to less than 1, not {rates.tolist()}.")

        # Abstaining is cheapest where P(true +1 | x) lies from low to high.
        low = reject_cost / costs[1]
        high = 1 - reject_cost / costs[0]
        if low >= high - _NARROWEST_BAND:
            low = costs[0] / costs.sum()
            high = low

        # P(given +1 | x) = rates[0] + signal * P(true +1 | x).
        signal = 1 - rates.sum()
        given_low = float(rates[0] + signal * low)
        given_high = float(rates[0] + signal * high)

        # The expected loss then has the slope scale * (given_low - P(given +1 | x)) for f from -1 to 0, and likewise
        # with given_high from 0 to 1. This scale makes it the paper's loss, in which mean_tail is the reject cost.
        mean_tail = (low + 1 - high) / 2
        scale = float(1 / (signal * mean_tail))
        return cls(
            slopes=(scale * given_low, scale * (1 - given_high)),
            extra_slope=float((high - low) / mean_tail),
            band=(given_low, given_high),
        )

    @property
    def abstains(self) -> bool:
        """Whether abstaining can ever be cheaper than the better guess."""
        return self.extra_slope > 0

    def __call__(self, y: ArrayLike, scores: ArrayLike) -> np.ndarray:
        """The loss of each score.

        Parameters
        ----------
        y : array-like of shape (rows,)
            The given labels: -1/+1, 0/1 or boolean.
        scores : array-like of shape (rows,)
            The values of f.

        Returns
        -------
        ndarray of shape (rows,)
            The losses.
        """
        signs = as_signs(y)
        margins = signs * np.asarray(scores, dtype=float)
        return row_slopes(self, signs) * np.maximum(1 - margins, 0) + self.extra_slope * np.maximum(-margins, 0)


def row_slopes(loss: DoubleHinge, signs: np.ndarray) -> np.ndarray:
    """Each row's slope between the margins 0 and 1."""
    return np.where(signs > 0, loss.slopes[1], loss.slopes[0])


def as_signs(y: ArrayLike) -> np.ndarray:
    """-1.0 and +1.0, from the labels whose positive class goes without saying."""
    labels = np.asarray(as_column(y))
    positive = labels == 1
    are_signs = (positive | (labels == -1)).all()
    are_bits = (positive | (labels == 0)).all()
    if labels.ndim != 1 or not (are_signs or are_bits):
        raise InputError(
            f"y must be one column of -1/+1, 0/1 or booleans, not {listed(dict.fromkeys(labels.ravel().tolist()))}. "
            "Pass y == positive_class, or use RejectSVC, which takes any two labels."
        )
    return np.where(positive, 1.0, -1.0)
