"""Probabilities of the true class, from scores of the given label and a flip matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur._core.rows import Block
from demur.noise.link import LabelLikelihood, StackedEnsemble, as_logits, fit_stack, probabilities
from demur.noise.noise_model import condition_on_label


@dataclass(frozen=True, eq=False)
class Calibration:
    """Inverting the flip matrix is exact for exact scores, but real ones overshoot it and would give 0 or 1.

    So the softly clipped inverse and the scores themselves are blended, by the likelihood of the given labels.
    """

    inverse: np.ndarray
    softness: np.ndarray
    stack: StackedEnsemble

    @classmethod
    def fit(cls, sample: Block, flip_matrix: np.ndarray) -> Self:
        inverse = np.linalg.pinv(flip_matrix, rcond=1e-3)
        softness = 0.02 * np.bincount(sample.given, sample.weight, len(inverse)) / sample.weight.sum() + 1e-9
        # A label that the matrix calls impossible must not outweigh all the others.
        evidence = LabelLikelihood.of_labels(sample.given, flip_matrix + 1e-6, sample.weight)
        return cls(inverse, softness, fit_stack(_members(sample.scores, inverse, softness), evidence, flip_matrix))

    def posterior(self, scores: np.ndarray) -> np.ndarray:
        """(rows, classes) P(true class | x)."""
        return probabilities(self.stack.logits(_members(scores, self.inverse, self.softness))).T

    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes) P(true class | x, given label). Rows with no label keep their posterior."""
        belief, labelled = self.posterior(block.scores), block.given >= 0
        belief[labelled] = condition_on_label(belief[labelled], self.stack.flip_matrix, block.given[labelled])
        return belief


def _members(scores: np.ndarray, inverse: np.ndarray, softness: np.ndarray) -> np.ndarray:
    unmixed = inverse.T @ scores.T
    clipped = (unmixed + np.hypot(unmixed, softness[:, None])) / 2
    return np.array([as_logits(np.log(clipped + 1e-12)), as_logits(np.log(scores.T + 1e-6))])
