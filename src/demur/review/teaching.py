"""The labels that a classifier learns from, once some rows have answers.

A review's own labels will not do for its folds. An answer shapes the labels of the rows around it, so a fold's
model would have learned, through them, the answers of the very rows that it is then judged on. Each fold is therefore
taught by a model of the true class that has seen only the answers among its training rows. Only the two
weights that pool its parts, and the lead that a change needs, come from all of them.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from demur._core.labels import MISSING
from demur._core.threads import one_blas_thread
from demur.noise.estimate import NoiseEstimate
from demur.review.progress import Progress, pool_of
from demur.scoring.folds import Split
from demur.survey.beliefs import NEVER, Beliefs, RowPosteriors


@dataclass(frozen=True, eq=False)
class Teaching:
    """Labels are codes for every row, and are missing where a row has neither a label nor an answer."""

    progress: Progress

    @classmethod
    def of(cls, found: NoiseEstimate, X: Any) -> Self | None:
        """`found` is of the rows of X. None unless its answers show that a model can mend other labels too."""
        beliefs = found._beliefs
        if beliefs is None or beliefs.lead == NEVER:
            return None
        if found._features is None and isinstance(beliefs.model, RowPosteriors):  # they are not saved with it
            found = found._with_table(X)
        progress = Progress(found, pool_of(found), found._looks)
        return None if progress.cross_fit.lead == NEVER else cls(progress)

    @property
    def labels(self) -> np.ndarray:
        """From all the answers. They only weigh the folds' models, and choose their penalties."""
        return self._labels(self.progress.beliefs)

    def by_fold(self, splits: list[Split]) -> np.ndarray:
        """(folds, rows) the labels to train each fold on."""
        with one_blas_thread():
            models = [self.progress.cross_fit.model(among=train) for train, _ in splits]
            return np.array([self._labels(replace(self.progress.beliefs, model=model)) for model in models])

    def _labels(self, beliefs: Beliefs) -> np.ndarray:
        rows = self.progress.pool.rows
        is_guess = (rows.given < 0) & (rows.column(beliefs.source) != "checked")
        return np.where(is_guess, MISSING, rows.column(beliefs.labels))
