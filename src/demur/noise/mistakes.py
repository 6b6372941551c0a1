"""What mistakes look like in this data, learned from the checked rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from demur.noise.calibration import Calibration
from demur.noise.rows import Block

# The weights of the shared clues start at the labels-alone belief, which is the first clue.
_START = np.array([1.0, 0, 0, 0, 0])
_SHARED_PENALTY, _CLASS_PENALTY = 1.0, 1.0
_MOST_CLASSES_IN_PAIRS = 40  # beyond this, a check is far too small to learn which class passes for which


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A conditional logit model of the true class, with one more outcome for none of the classes."""

    alone: Calibration
    weights: np.ndarray
    has_other: bool

    @classmethod
    def fit(cls, alone: Calibration, checked: Block, answers: np.ndarray) -> tuple[Self, np.ndarray]:
        """The model, and for each checked row the belief of a model that did not see its answer."""
        clues, context = _clues(alone, checked)
        has_other = bool((answers == checked.scores.shape[1]).any())

        def fitted(rows: np.ndarray) -> np.ndarray:
            return _fit(clues[rows], context[rows], answers[rows], has_other)

        held_out, fold = np.empty(clues.shape[:2]), np.arange(len(answers)) % 10
        for left_out in np.unique(fold):
            test = fold == left_out
            logits = _logits(fitted((answers >= 0) & ~test), clues[test], context[test], has_other)
            held_out[test] = softmax(logits, axis=1)
        return cls(alone, fitted(answers >= 0), has_other), held_out

    def belief(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class | scores, given label)."""
        return softmax(_logits(self.weights, *_clues(self.alone, block), self.has_other), axis=1)


def _clues(alone: Calibration, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Clues (rows, outcomes, clues) whose weights all classes share, and a context with weights for each class."""
    rows, classes = block.scores.shape
    is_given = (block.given[:, None] == np.arange(classes)).astype(float)
    log_scores = np.log(block.scores + 0.02 / classes)
    doubt = 2 * (1 - block.scores.max(axis=1, keepdims=True))
    clues = np.zeros((rows, classes + 1, len(_START)))
    for i, clue in enumerate(
        [
            np.log(alone.belief(block) + 0.01 / classes),
            log_scores,
            2 * is_given,
            is_given * log_scores,
            is_given * doubt,
        ]
    ):
        clues[:, :classes, i] = clue
    pairs = [is_given, block.scores] if classes <= _MOST_CLASSES_IN_PAIRS else []
    return clues, np.hstack([np.ones((rows, 1)), *pairs])


def _logits(weights: np.ndarray, clues: np.ndarray, context: np.ndarray, has_other: bool) -> np.ndarray:
    logits = clues @ weights[: len(_START)] + context @ weights[len(_START) :].reshape(-1, clues.shape[1])
    logits[:, -1] = logits[:, -1] - 2 if has_other else -np.inf
    return logits


def _fit(clues: np.ndarray, context: np.ndarray, answers: np.ndarray, has_other: bool) -> np.ndarray:
    start = np.r_[_START, np.zeros(context.shape[1] * clues.shape[1])]
    penalty = np.where(np.arange(len(start)) < len(_START), _SHARED_PENALTY, _CLASS_PENALTY)
    answered = (np.arange(len(answers)), answers)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_belief = log_softmax(_logits(weights, clues, context, has_other), axis=1)
        residual = np.exp(log_belief)
        residual[answered] -= 1
        pull = penalty * (weights - start)
        slopes = np.r_[np.tensordot(residual, clues, axes=2), (context.T @ residual).ravel()]
        return pull @ (weights - start) / 2 - log_belief[answered].sum(), slopes + pull

    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
