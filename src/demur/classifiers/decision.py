"""A rule once it is set on data, and the rows that it is set on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.classifiers.held_out import HeldOut


@dataclass(frozen=True, eq=False)
class Decision:
    """Predict the class of least expected cost, and abstain where even that exceeds `abstain_above`.

    `costs[i, j]` is the price of predicting j for true class i. `statement` says what the rule promises and assumes,
    and `met` is false if it cannot be kept. `abstention_rate` is the share of out-of-fold rows that it abstains on.
    """

    costs: np.ndarray
    abstain_above: float
    statement: str
    met: bool
    abstention_rate: float

    def apply(self, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Class codes, and the mask of abstentions."""
        expected = posterior @ self.costs
        return expected.argmin(axis=1), expected.min(axis=1) > self.abstain_above


@dataclass(frozen=True)
class Cases:
    """The held-out rows as they stand for the cases to come, whose true classes are `shift` times as common."""

    held_out: HeldOut
    shift: np.ndarray

    @cached_property
    def posterior(self) -> np.ndarray:
        return shifted(self.held_out.posterior, self.shift)

    @cached_property
    def mass(self) -> np.ndarray:
        """(rows, classes) each row's weight on each true class."""
        return self.held_out.belief * self.shift * self.held_out.rows.weight[:, None]

    def decision(self, costs: np.ndarray, abstain_above: float, statement: str, *, met: bool = True) -> Decision:
        abstains = (self.posterior @ costs).min(axis=1) > abstain_above
        return Decision(costs, float(abstain_above), statement, met, float(self.mass[abstains].sum() / self.mass.sum()))


def shifted(posterior: np.ndarray, shift: np.ndarray) -> np.ndarray:
    weighted = posterior * shift
    return weighted / weighted.sum(axis=1, keepdims=True)
