"""The out-of-fold rows that a fitted model keeps, so that any decision rule can be set without refitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur._core.rows import Block
from demur._core.sampling import hashed_uniform
from demur.classifiers.rate_range import RateRange
from demur.classifiers.statements import CHECK_IS_RIGHT
from demur.noise.check.survey import Survey

# Each given label keeps at least this part of an even share of the rows, so that a rare class still has bounds.
_LEAST_PART_OF_EVEN_SHARE = 0.25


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
            return CHECK_IS_RIGHT
        return self.label_evidence.assumption

    @cached_property
    def true_prior(self) -> np.ndarray:
        """The share of each true class among the training rows."""
        return self.rows.weight @ self.posterior_given_label / self.rows.weight.sum()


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
