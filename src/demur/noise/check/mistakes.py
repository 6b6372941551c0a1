"""What mistakes look like in this data, learned from the checked rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur._core.rows import Block
from demur.noise.calibration import Calibration
from demur.noise.logit import ConditionalLogit

MOST_CLASSES_IN_PAIRS = 40  # beyond this, a check is far too small to learn which class passes for which


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A conditional logit model of the true class, with one more outcome for none of the classes."""

    alone: Calibration
    model: ConditionalLogit

    @classmethod
    def fit(cls, alone: Calibration, checked: Block, answers: np.ndarray) -> tuple[Self, np.ndarray]:
        """The model, and for each checked row the belief of a model that did not see its answer."""
        clues, context = _clues(alone, checked)
        targets = (answers[:, None] == np.arange(clues.shape[1])).astype(float)
        # None of the classes is unlikely, and ruled out unless a checker has answered so.
        offset = np.r_[np.zeros(clues.shape[1] - 1), -2 if targets[:, -1].any() else -1e3]

        def fitted(rows: np.ndarray) -> ConditionalLogit:
            return ConditionalLogit.fit(clues[rows], context[rows], targets[rows], offset)

        held_out, fold = np.empty(targets.shape), np.arange(len(answers)) % 10
        for left_out in np.unique(fold):
            test = fold == left_out
            held_out[test] = fitted(~test).probabilities(clues[test], context[test])
        return cls(alone, fitted(fold >= 0)), held_out

    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class | scores, given label)."""
        return self.model.probabilities(*_clues(self.alone, block))


def _clues(alone: Calibration, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Clues (rows, outcomes, clues) whose weights all classes share, and a context with weights for each class."""
    rows, classes = block.scores.shape
    is_given = (block.given[:, None] == np.arange(classes)).astype(float)
    log_scores = np.log(block.scores + 0.02 / classes)
    doubt = 2 * (1 - block.scores.max(axis=1, keepdims=True))
    shared = [
        np.log(alone.posterior_given_label(block) + 0.01 / classes),
        log_scores,
        np.log(block.scores + 1e-6) / 2,  # under a strict rule, even tiny scores tell true classes apart
        2 * is_given,
        is_given * log_scores,
        is_given * doubt,
    ]
    clues = np.pad(np.stack(shared, axis=2), [(0, 0), (0, 1), (0, 0)])
    pairs = [is_given, block.scores] if classes <= MOST_CLASSES_IN_PAIRS else []
    return clues, np.hstack([np.ones((rows, 1)), *pairs])
