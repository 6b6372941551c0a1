"""From answers to a model of the true class, cross-fitted, and how far to trust it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur._core.labels import MISSING
from demur._core.rows import Block
from demur._core.threads import one_blas_thread
from demur.noise.check.mistakes import Mistakes
from demur.noise.check.reviewed import RowPosteriors, find_positions
from demur.review.candidates import Candidates, is_open
from demur.review.pooling import PooledLearner
from demur.review.relabelling import least_lead, relabelled
from demur.review.true_class_model import Examples


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned:
    """All that is fitted to the answers."""

    model: Mistakes | RowPosteriors
    lead: float  # by which another class must beat the given label to replace it
    cross_fitted: np.ndarray  # for each row with a decided answer, P(true class) by a model that did not see its item's


@dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs:
    """The answers, and a model for the other rows. Its methods take any block of the table, in a pool or not."""

    positions: np.ndarray  # of the rows that have an answer, sorted
    answers: np.ndarray
    model: Mistakes | RowPosteriors
    lead: float
    trusted: np.ndarray

    @classmethod
    def of(cls, candidates: Candidates, answers: np.ndarray, model: Mistakes | RowPosteriors, lead: float) -> Self:
        """`answers` has a code for each candidate."""
        is_answered = answers != MISSING
        return cls(
            positions=candidates.rows.position[is_answered],
            answers=answers[is_answered],
            model=model,
            lead=lead,
            trusted=candidates.findings.trusted,
        )

    def answers_of(self, block: Block) -> np.ndarray:
        """Each row's answer, or its copy's, or MISSING."""
        is_answered, index = find_positions(self.positions, block)
        answers = np.full(len(block), MISSING)
        answers[is_answered] = self.answers[index]
        return answers

    def posterior(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class), certain for rows that are decided or carry a trusted label."""
        known = np.where(is_open(block, self.trusted), self.answers_of(block), block.given)
        posterior = self.model.posterior_given_label(block)
        posterior[known >= 0] = known[known >= 0, None] == np.arange(posterior.shape[1])
        return posterior

    def labels(self, block: Block) -> np.ndarray:
        """The code of each row's best label. A row that is of none of the classes keeps the one that it has."""
        answers = self.answers_of(block)
        by_model = relabelled(block, self.model.posterior_given_label(block), self.lead)
        is_kept = ~is_open(block, self.trusted) | ((answers == len(self.trusted)) & (block.given >= 0))
        return np.where(self._is_class(answers), answers, np.where(is_kept, block.given, by_model))

    def source(self, block: Block) -> np.ndarray:
        """Where each of those labels is from: "given", "checked" or "model"."""
        unchecked = np.where(self.labels(block) == block.given, "given", "model")
        return np.where(self._is_class(self.answers_of(block)), "checked", unchecked)

    def _is_class(self, answers: np.ndarray) -> np.ndarray:
        return (answers >= 0) & (answers < len(self.trusted))


def learn(candidates: Candidates, own: np.ndarray, is_correction: np.ndarray) -> Learned:
    """The arguments have a value for each candidate: its own answer, and whether the checker picked it."""
    answers = candidates.with_copies(own)
    decided = np.flatnonzero(answers >= 0)
    examples = Examples(rows=decided, answers=answers[decided], is_correction=is_correction[decided])
    is_own = own[decided] >= 0
    with one_blas_thread():
        learner = PooledLearner.cross_fit(candidates, examples, is_own=is_own)
        model = learner.model(is_own)

    cross_fitted = learner.cross_fitted
    judges = is_own & ~examples.is_correction
    lead = least_lead(candidates.rows[decided[judges]], cross_fitted[judges], examples.answers[judges])
    return Learned(model=model, lead=lead, cross_fitted=cross_fitted)
