"""Probabilities of the true class after a spot check, when constant flip rates cannot be assumed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur.noise.check.mistakes import MOST_CLASSES_IN_PAIRS
from demur.noise.logit import ConditionalLogit


@dataclass(frozen=True, eq=False)
class CheckedPosterior:
    """Learns from the scores alone what the check believes of each row, since a new row has no given label."""

    model: ConditionalLogit

    @classmethod
    def fit(cls, scores: np.ndarray, beliefs: np.ndarray) -> Self:
        return cls(ConditionalLogit.fit(*_clues(scores), beliefs, np.zeros(scores.shape[1])))

    def posterior(self, scores: np.ndarray) -> np.ndarray:
        return self.model.probabilities(*_clues(scores))


def _clues(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, classes = scores.shape
    pairs = [scores] if classes <= MOST_CLASSES_IN_PAIRS else []
    return np.stack([np.log(scores + 1e-6), 2 * scores], axis=2), np.hstack([np.ones((rows, 1)), *pairs])
