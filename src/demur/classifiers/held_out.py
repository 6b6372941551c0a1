"""The out-of-fold rows that a fitted model keeps, so that any decision rule can be set without refitting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from demur._core.rows import Block, hashed_uniform
from demur.metrics.truth import ASSUMPTIONS, ByRates
from demur.noise.binomial import upper_bound
from demur.noise.estimate import NoiseEstimate
from demur.survey.totals import CrossTable, Survey

# A bound splits its risk among the classes, so limits are kept down to very small risks, ten for each factor of ten.
_RISKS = np.geomspace(0.2, 2e-4, 31)
# The risk of each limit on where wrong labels go. It is small, since no rule counts it in its own.
_DESTINATION_RISK = 0.001
_TINY = np.finfo(float).tiny  # makes 0 / 0 give 0
# Each given label keeps at least this part of an even share of the rows, so that a rare class still has bounds.
_LEAST_PART_OF_EVEN_SHARE = 0.25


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
        return of_estimate(truth.estimate, truth.assumption)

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
    """Labelled rows, in order of position, each scored by a model that did not see it."""

    classes: np.ndarray
    rows: Block
    posterior: np.ndarray  # (rows, classes) P(true class | x)
    posterior_given_label: np.ndarray  # (rows, classes) P(true class | x, given label), or a checked row's answer
    inverse_design_effect: float  # turns a sum of weights into an effective number of independent rows
    label_evidence: RateRange | Survey  # limits on the flip rates, or a spot check of these very rows

    @property
    def is_checked(self) -> bool:
        """Whether a spot check of these rows takes the place of flip rates."""
        return isinstance(self.label_evidence, Survey)

    @property
    def assumption(self) -> str:
        """What a bound on these rows assumes about the labels, as a clause for a rule's statement."""
        if isinstance(self.label_evidence, Survey):
            return ASSUMPTIONS["spot-check"]
        return self.label_evidence.assumption

    @cached_property
    def true_prior(self) -> np.ndarray:
        """The share of each true class among the training rows."""
        return self.rows.weight @ self.posterior_given_label / self.rows.weight.sum()

    def among(self, inside: np.ndarray) -> Self:
        """Only the rows in this mask, and only their part of a spot check."""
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
