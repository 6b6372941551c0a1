"""The labels that a classifier learns from after a review.

The review's own labels will not do for its folds. An answer shapes the labels of the rows around it, so a fold's
model would have learned, through them, the answers of the very rows that it is then judged on. Each fold is therefore
taught by a model of the true class that has seen only the answers among its training rows. Only the two
weights that pool its parts, and the lead that a change needs, come from all of them.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from demur._core.labels import MISSING
from demur._core.threads import one_blas_thread
from demur.noise.check.reviewed import RowPosteriors
from demur.noise.estimate import NoiseEstimate, survey_of
from demur.review.candidates import Candidates
from demur.review.learning import Beliefs
from demur.review.pooling import PooledLearner
from demur.review.relabelling import NEVER
from demur.review.true_class_model import Examples
from demur.scoring.folds import Split


@dataclass(frozen=True, eq=False, kw_only=True)
class Teaching:
    """Labels are codes for every row, and are missing where a row has neither a label nor an answer."""

    candidates: Candidates
    own_answers: np.ndarray
    is_correction: np.ndarray
    beliefs: Beliefs

    @classmethod
    def of(cls, noise: object, X: Any, classes: np.ndarray, given: np.ndarray) -> Self | None:
        """None unless `noise` is the estimate of a review of these very labels, whose model changes some."""
        survey = survey_of(noise, classes, given)
        if not isinstance(noise, NoiseEstimate) or survey is None or survey.reviewed is None:
            return None
        reviewed = survey.reviewed
        if reviewed.lead == NEVER:
            return None
        found = noise
        candidates = Candidates.of_table(found, X if isinstance(survey.mistakes, RowPosteriors) else None)
        own = np.full(len(given), MISSING)
        own[reviewed.answered] = reviewed.answers
        is_correction = np.zeros(len(given), dtype=bool)
        is_correction[reviewed.answered] = reviewed.is_correction
        answers = own.copy()
        answers[survey.checked.position] = survey.answers  # these include the copies
        beliefs = Beliefs.of(candidates, answers, survey.mistakes, reviewed.lead)
        return cls(candidates=candidates, own_answers=own, is_correction=is_correction, beliefs=beliefs)

    @property
    def labels(self) -> np.ndarray:
        """From all the answers. They only weigh the folds' models, and choose their penalties."""
        return self._labels(self.beliefs)

    def by_fold(self, splits: list[Split]) -> np.ndarray:
        """(folds, rows) the labels to train each fold on."""
        rows = np.flatnonzero(self.own_answers >= 0)
        examples = Examples(rows=rows, answers=self.own_answers[rows], is_correction=self.is_correction[rows])
        labels = []
        with one_blas_thread():
            learner = PooledLearner.cross_fit(self.candidates, examples, is_own=np.ones(len(rows), dtype=bool))
            for train, _ in splits:
                model = learner.model(np.isin(rows, train), teachers_among=train)
                labels.append(self._labels(replace(self.beliefs, model=model)))
        return np.array(labels)

    def _labels(self, beliefs: Beliefs) -> np.ndarray:
        rows = self.candidates.rows
        is_guess = (rows.given < 0) & (rows.column(beliefs.source) != "checked")
        return np.where(is_guess, MISSING, rows.column(beliefs.labels))
