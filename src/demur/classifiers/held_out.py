"""The out-of-fold rows that a fitted model keeps, as a sample of each true class, to set any rule without refitting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from sklearn.neighbors import KDTree

from demur._core.errors import InputError
from demur._core.interval import upper_bound
from demur._core.rows import Block, hashed_uniform
from demur.metrics.bootstrap import independent_scenarios
from demur.metrics.truth import ByRates, Truth, invertible, truth_of
from demur.noise.estimate import NoiseEstimate
from demur.noise.rates.evidence import tail_levels
from demur.noise.wording import check_assumption
from demur.survey.totals import CrossTable, Survey

# A bound splits its risk among the classes, so limits are kept down to very small risks, ten for each factor of ten.
_RISKS = np.geomspace(0.2, 2e-4, 31)
# The risk of each limit on where wrong labels go. It is small, since no rule counts it in its own.
_DESTINATION_RISK = 0.001
_TINY = np.finfo(float).tiny  # makes 0 / 0 give 0
# Each given label keeps at least this part of an even share of the rows, so that a rare class still has bounds.
_LEAST_PART_OF_EVEN_SHARE = 0.25
_LEAST_SWAPPED = 3  # rows that share out their probabilities; there are up to twice as many

# Each draw solves a system of as many equations as there are classes, so many classes get few draws.
_MOST_STEPS = 1e9  # draws x classes cubed
_FEWEST_DRAWS = 8
_MOST_DRAWS = 400
_DRAWS_FOR_QUANTILES = 100  # with fewer, an interval's ends are set by their standard deviation
_MOST_CLASSES_COUPLED = 30  # with more, the rates are taken to move apart from the rows, which widens an interval
_RATE_STEP = 1e-4  # of a numerical derivative
_SEED = 0
_RIDGE = 1e-12  # lets a drawn flip matrix that is exactly singular be solved


@dataclass(frozen=True, eq=False, kw_only=True)
class RateRange:
    """One-sided confidence limits on each class's flip rate. `low[r]` and `high[r]` each fail with about `risks[r]`."""

    risks: np.ndarray  # falling
    low: np.ndarray  # (risks, classes)
    high: np.ndarray  # (risks, classes)
    destinations: np.ndarray  # [i, j]: at most this share of class i's wrong labels are j
    assumption: str  # what the limits rest on, as a clause for a rule's statement

    @classmethod
    def of(cls, truth: ByRates) -> Self:
        if truth.estimate is None:
            return cls.known(truth.flip_matrix, truth.assumption)
        of_estimate = cls._from_labels_alone if truth.estimate.check is None else cls._from_check_of_other_rows
        limits = of_estimate(truth.estimate, truth.assumption)
        if truth.is_backed:
            return limits
        assumption = f"{truth.assumption}. Nothing backs the flip rates, so it allows for there being no noise at all"
        return replace(limits, low=np.zeros_like(limits.low), assumption=assumption)

    @classmethod
    def known(cls, flip_matrix: np.ndarray, assumption: str) -> Self:
        """Rates that are taken as exact."""
        rates = 1 - np.diag(flip_matrix)
        wrong = flip_matrix * (1 - np.eye(len(flip_matrix)))
        return cls(
            risks=np.zeros(1),
            low=np.array([rates]),
            high=np.array([rates]),
            destinations=wrong / np.maximum(wrong.sum(axis=1, keepdims=True), _TINY),
            assumption=assumption,
        )

    @classmethod
    def _from_labels_alone(cls, found: NoiseEstimate, assumption: str) -> Self:
        """Overlap passes for noise, so the rate of a class that overlaps may be as low as zero."""
        evidence = found._evidence
        wrong_rows = evidence.wrong_rows
        destinations = upper_bound(wrong_rows, wrong_rows.sum(axis=1, keepdims=True), _DESTINATION_RISK)
        if found._classes_overlap:
            assumption += ". The classes overlap, so it allows for there being no noise at all"
        return cls(
            risks=_RISKS,
            low=np.where(evidence.overlaps, 0, evidence.quantiles(_RISKS)),
            high=np.maximum(evidence.quantiles(1 - _RISKS), evidence.upper),
            destinations=np.where(wrong_rows > 0, destinations, 0),
            assumption=assumption,
        )

    @classmethod
    def _from_check_of_other_rows(cls, found: NoiseEstimate, assumption: str) -> Self:
        """Only the check's intervals carry over. Each side is stretched to other risks as a normal interval is."""
        stretch = ndtri(_RISKS)[:, None] / ndtri((1 - found.confidence) / 2)
        rates = found.flip_rates
        low, high = found.flip_rates_interval.T
        return cls(
            risks=_RISKS,
            low=np.clip(rates + stretch * (low - rates), 0, 1),
            high=np.clip(rates + stretch * (high - rates), 0, 1),
            destinations=1 - np.eye(len(rates)),  # they may all go anywhere
            assumption=assumption,
        )

    @property
    def is_exact(self) -> bool:
        """Whether the limits hold for certain, and so take none of a bound's risk."""
        return len(self.risks) == 1

    def lower_limits(self, risk: float) -> np.ndarray:
        """For each class, a rate that the true one is below with at most this probability."""
        safe_enough = self.low[self.risks <= risk]
        return safe_enough[0] if len(safe_enough) else np.zeros(self.low.shape[1])

    def upper_limits(self, risk: float) -> np.ndarray:
        """For each class, a rate that the true one is above with at most this probability."""
        safe_enough = self.high[self.risks <= risk]
        return safe_enough[0] if len(safe_enough) else np.ones(self.high.shape[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut:
    """Labelled rows, in order of position, each scored by a model that did not see it, but for the `swaps`."""

    classes: np.ndarray
    rows: Block
    posterior: np.ndarray  # (rows, classes) P(true class | x)
    posterior_given_label: np.ndarray  # (rows, classes) P(true class | x, given label), or a checked row's answer
    inverse_design_effect: float  # turns a sum of weights into an effective number of independent rows
    label_evidence: RateRange | Survey  # limits on the flip rates, or a spot check of these very rows
    is_anonymous: bool = False  # as in a saved model, whose positions are not those in the training table

    @property
    def is_checked(self) -> bool:
        """Whether a spot check of these rows takes the place of flip rates."""
        return isinstance(self.label_evidence, Survey)

    @property
    def assumption(self) -> str:
        """What a bound on these rows assumes about the labels, as a clause for a rule's statement."""
        if isinstance(self.label_evidence, Survey):
            return check_assumption(self.label_evidence)
        return self.label_evidence.assumption

    @cached_property
    def true_prior(self) -> np.ndarray:
        """The share of each true class among the training rows. It is the same to the last digit in any order."""
        by_class = np.sort(self.rows.weight[:, None] * self.posterior_given_label, axis=0).sum(axis=0)
        return by_class / np.sort(self.rows.weight).sum()

    def among(self, inside: np.ndarray) -> Self:
        """Only the rows in this mask, and only their part of a spot check."""
        if self.is_anonymous:
            raise InputError("A saved model does not know its training rows. Use the model as it was fitted.")
        rows = self.rows[inside]
        evidence = self.label_evidence
        return replace(
            self,
            rows=rows,
            posterior=self.posterior[inside],
            posterior_given_label=self.posterior_given_label[inside],
            label_evidence=evidence.among(evidence.lookup(rows)[1]) if isinstance(evidence, Survey) else evidence,
        )

    def true_class_by(self, survey: Survey, *, codes: np.ndarray, width: int) -> CrossTable:
        """The check's table of true class against a code from 0 to `width` - 1, of which each row has one."""
        return survey.cross(self.rows, lambda block: codes[self.rows.position.searchsorted(block.position)], width, 0)


def kept_rows(rows: Block, survey: Survey | None, size: int) -> Block:
    """A Poisson sample of about `size` labelled rows, each weighted by one over its inclusion probability.

    Checked rows are always kept. The rows of one cluster share their random draw.
    """
    rows = rows.labelled
    counts = np.bincount(rows.given)
    least_per_label = _LEAST_PART_OF_EVEN_SHARE * size / len(counts)
    chance_by_label = np.maximum(size / len(rows), least_per_label / np.maximum(counts, 1))
    inclusion = np.minimum(chance_by_label, 1)[rows.given]
    if survey is not None:
        is_checked = survey.lookup(rows)[0]
        inclusion[is_checked] = 1
    is_kept = hashed_uniform(rows.extra.get("cluster", rows.position), 0) <= inclusion
    kept = rows[is_kept]
    return Block(
        position=kept.position,
        given=kept.given,
        scores=kept.scores,
        weight=kept.weight / inclusion[is_kept],
        extra=kept.extra,
    )


def swaps(posterior: np.ndarray, given: np.ndarray) -> np.ndarray:
    """For each row, one of a few with the same likeliest class and nearly the same probabilities, or itself.

    Whoever has a row's features and the model can work out its held-out probabilities, and could look its label up by
    them. Swapping those among near rows (Dalenius and Reiss, 1982) hides it, and keeps their distribution.
    """
    rng = np.random.default_rng(given.astype(np.uint32))  # repeatable, but not by anyone who lacks the labels
    likeliest = posterior.argmax(axis=1)
    source = np.arange(len(posterior))
    for k in np.unique(likeliest):
        rows = np.flatnonzero(likeliest == k)
        _, in_tree_order, nodes, _ = KDTree(posterior[rows], leaf_size=_LEAST_SWAPPED).get_arrays()
        leaves = nodes[nodes["is_leaf"] > 0]
        leaf = np.repeat(np.arange(len(leaves)), leaves["idx_end"] - leaves["idx_start"])
        rows = rows[in_tree_order]
        source[rows] = rows[np.argsort(leaf + rng.random(len(rows)))]
    return source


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
