"""A model's held-out rows as a sample of each true class, and the doubt about the flip rates that this rests on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from demur._core.rows import Block
from demur.classifiers.held_out import HeldOut
from demur.metrics.bootstrap import independent_scenarios
from demur.metrics.truth import ByRates, Truth, invertible, truth_of
from demur.noise.estimate import NoiseEstimate
from demur.noise.rates.evidence import tail_levels

# Each draw solves a system of as many equations as there are classes, so many classes get few draws.
_MOST_STEPS = 1e9  # draws x classes cubed
_FEWEST_DRAWS = 8
_MOST_DRAWS = 400
_DRAWS_FOR_QUANTILES = 100  # with fewer, an interval's ends are set by their standard deviation
_MOST_CLASSES_COUPLED = 30  # with more, the rates are taken to move apart from the rows, which widens an interval
_RATE_STEP = 1e-4  # of a numerical derivative
_SEED = 0
_RIDGE = 1e-12  # lets a drawn flip matrix that is exactly singular be solved


class Margins(NamedTuple):
    """How far below and above its value a figure's interval ends."""

    below: np.ndarray
    above: np.ndarray

    def beside(self, other: "Margins", correlation: np.ndarray | float = 0.0) -> "Margins":
        """Together with another doubt."""

        def added(one: np.ndarray, two: np.ndarray) -> np.ndarray:
            return np.sqrt(one**2 + two**2 + 2 * correlation * one * two)

        return Margins(below=added(self.below, other.below), above=added(self.above, other.above))

    def around(self, shares: np.ndarray) -> np.ndarray:
        """(shares, 2) intervals, within 0 and 1."""
        return np.column_stack([shares - self.below, shares + self.above]).clip(0, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrueWeights:
    rows: Block
    truth: Truth
    uncertain_rates: NoiseEstimate | None  # where the flip rates were estimated, and are not replaced by answers
    rates_from_these_rows: bool
    design_effect: float  # of clusters alone, since each variance here has the weights in it

    @classmethod
    def of(cls, held_out: HeldOut, truth: Truth) -> Self:
        """Where classes overlap, it corrects only for the noise that overlap cannot explain, as the model does."""
        rows = held_out.rows
        corrected_for = truth
        if truth.overlaps:
            corrected_for = truth_of(truth.to_train_under(held_out.classes), truth.classes, same_rows=False)
        by_weights = rows.weight.sum() / (rows.weight @ rows.weight)
        return cls(
            rows=rows,
            truth=invertible(corrected_for),
            uncertain_rates=None if held_out.is_checked else truth.estimate,
            rates_from_these_rows=truth.same_rows and truth.basis == "labels",
            design_effect=max(by_weights / held_out.inverse_design_effect, 1.0),
        )

    @cached_property
    def by_class(self) -> np.ndarray:
        """(rows, classes) each row's weight as a row of each true class. Sums of these are unbiased."""
        return self.truth.weights(self.rows)[:, : self.rows.scores.shape[1]]

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """Sampling can leave a rare class none, so each has at least the weight of one row."""
        return np.maximum(self.by_class.sum(axis=0), self.rows.weight.mean())

    @cached_property
    def label_sizes(self) -> np.ndarray:
        return np.bincount(self.rows.given, self.rows.weight, self.rows.scores.shape[1])

    def sampling_margins(self, variance: np.ndarray, confidence: float) -> Margins:
        """From a figure's variance if the rows were independent."""
        margin = ndtri((1 + confidence) / 2) * np.sqrt(np.maximum(variance, 0) * self.design_effect)
        return Margins(below=margin, above=margin)

    def rate_margins(self, figure: Callable[[np.ndarray], np.ndarray], confidence: float) -> Margins:
        """How far the doubt about the flip rates moves a figure, which is a function of the flip matrix."""
        classes = len(self.label_sizes)
        below = np.zeros(classes)
        above = np.zeros(classes)
        if self.uncertain_rates is None or not isinstance(self.truth, ByRates):
            return Margins(below=below, above=above)
        value = figure(self.truth.flip_matrix)
        draws = int(np.clip(_MOST_STEPS / classes**3, _FEWEST_DRAWS, _MOST_DRAWS))
        for matrices in independent_scenarios(self.uncertain_rates, draws, np.random.default_rng(_SEED)):
            drawn = np.array([figure(matrix + _RIDGE * np.eye(classes)) for matrix in matrices])
            if draws >= _DRAWS_FOR_QUANTILES:
                low, high = np.quantile(drawn, tail_levels(confidence), axis=0)
            else:
                low, high = drawn.mean(axis=0) + np.outer(ndtri(tail_levels(confidence)), drawn.std(axis=0, ddof=1))
            below = np.maximum(below, value - low)
            above = np.maximum(above, high - value)
        return Margins(below=below, above=above)

    def influence_through_rates(self, figure: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(rows, classes) how each row moves a figure by way of the rates, if those were read from these very rows.

        A class's rate is the share of wrong labels among its anchor rows, which score highest for it.
        """
        rows = self.rows
        influence = np.zeros(rows.scores.shape)
        estimate = self.uncertain_rates
        if estimate is None or not self.rates_from_these_rows or len(estimate.classes) > _MOST_CLASSES_COUPLED:
            return influence
        evidence = estimate._evidence
        value = figure(evidence.matrix())
        for k in np.flatnonzero(evidence.measured & ~evidence.overlaps).tolist():
            raised = evidence.rates + _RATE_STEP * np.eye(len(value))[k]
            slope = (figure(evidence.matrix(raised)) - value) / _RATE_STEP
            scores = rows.scores[:, k]
            weight = rows.weight * (scores >= np.quantile(scores, 1 - evidence.anchor_share(k)))
            weight = weight / max(weight.sum(), rows.weight.mean())
            wrong = rows.given != k
            influence += np.outer(weight * (wrong - weight @ wrong), slope)
        return influence
