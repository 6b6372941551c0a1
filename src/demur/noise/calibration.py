"""Probabilities of the true class, from scores of the given label and a flip matrix."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from demur._core.rows import Block
from demur.noise.link import LabelLikelihood, StackedEnsemble, as_logits, fit_stack
from demur.noise.model import condition_on_label

_LEAST_SINGULAR_VALUE = 1e-3  # relative to the largest; inverting a smaller one would only magnify the scores' errors
_SOFTNESS = 0.02  # of a label's share: the width over which an unmixed probability is bent away from 0
_LEAST_SOFTNESS = 1e-9
_LEAST_FLIP_CHANCE = 1e-6  # a label that the matrix calls impossible must not outweigh all the others
# These bound the time with many classes.
_MOST_CELLS = 1e6  # rows x classes, of the rows that the blend is fitted on
_MOST_CLASSES_IN_DOUBLE_PRECISION = 200  # for the fit, and for the rows of an audit
_CELLS_IN_CACHE = 500_000  # rows x classes that are worked on at once
# These keep the two members' logarithms finite.
_UNMIXED_FLOOR = 1e-12
_SCORE_FLOOR = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """Inverting the flip matrix is exact for exact scores, but real ones overshoot it and would give 0 or 1.

    So the softly clipped inverse and the scores themselves are blended, by the likelihood of the given labels.
    """

    inverse: np.ndarray
    softness: np.ndarray
    unmixed_floor: float
    score_floor: float
    stack: StackedEnsemble

    @classmethod
    def fit(cls, sample: Block, flip_matrix: np.ndarray) -> Self:
        inverse = _stable_inverse(flip_matrix)
        label_weights = np.bincount(sample.given, sample.weight, len(inverse))
        softness = _SOFTNESS * label_weights / sample.weight.sum() + _LEAST_SOFTNESS
        sample = sample[:: math.ceil(sample.scores.size / _MOST_CELLS)]
        scores = _in_working_precision(sample.scores)
        members = _members(
            scores, inverse=inverse, softness=softness, unmixed_floor=_UNMIXED_FLOOR, score_floor=_SCORE_FLOOR
        )
        likelihood = LabelLikelihood.of_labels(sample.given, flip_matrix + _LEAST_FLIP_CHANCE, sample.weight)
        return cls(
            inverse=inverse,
            softness=softness,
            unmixed_floor=_UNMIXED_FLOOR,
            score_floor=_SCORE_FLOOR,
            stack=fit_stack(members, likelihood, flip_matrix),
        )

    @cached_property
    def _single_inverse(self) -> np.ndarray:
        return self.inverse.astype(np.float32)

    def posterior(self, scores: np.ndarray) -> np.ndarray:
        """(rows, classes) P(true class | x)."""
        members = _members(
            scores,
            inverse=self._single_inverse if scores.dtype == np.float32 else self.inverse,
            softness=self.softness,
            unmixed_floor=self.unmixed_floor,
            score_floor=self.score_floor,
        )
        return self.stack.posterior(members)

    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes) P(true class | x, given label). Rows with no label keep their posterior."""
        step = max(_CELLS_IN_CACHE // block.scores.shape[1], 1)
        if len(block) > step:
            parts = [block[start : start + step] for start in range(0, len(block), step)]
            return np.concatenate([self.posterior_given_label(part) for part in parts])
        posterior = self.posterior(_in_working_precision(block.scores))
        labelled = block.given >= 0
        if labelled.all():
            return condition_on_label(posterior, self.stack.flip_matrix, block.given)
        posterior[labelled] = condition_on_label(posterior[labelled], self.stack.flip_matrix, block.given[labelled])
        return posterior


def unmixing_by_anchors(scores: np.ndarray) -> np.ndarray | None:
    """The matrix that turns these scores of the given label into scores of the true class, as the scorer sees it.

    The row that scores highest for a class is taken to be surely of that class, so its scores are that class's row of
    the flip matrix (Patrini and others, 2017). None if the scorer is too weak for that: in such a row, another label
    comes first.
    """
    anchors = scores[scores.argmax(axis=0)]
    if not np.array_equal(anchors.argmax(axis=1), np.arange(len(anchors))):
        return None
    return _stable_inverse(anchors)


def _in_working_precision(scores: np.ndarray) -> np.ndarray:
    return scores.astype(np.float32) if scores.shape[1] > _MOST_CLASSES_IN_DOUBLE_PRECISION else scores


def _stable_inverse(matrix: np.ndarray) -> np.ndarray:
    """The pseudo-inverse. Where that is the inverse, as bounds on the norms show, it is found ten times as fast."""

    def largest_singular_value_at_most(square: np.ndarray) -> float:
        return float(np.sqrt(np.linalg.norm(square, 1) * np.linalg.norm(square, np.inf)))

    with suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(matrix)
        if largest_singular_value_at_most(inverse) * largest_singular_value_at_most(matrix) < 1 / _LEAST_SINGULAR_VALUE:
            return inverse
    return np.linalg.pinv(matrix, rcond=_LEAST_SINGULAR_VALUE)


def _members(
    scores: np.ndarray, *, inverse: np.ndarray, softness: np.ndarray, unmixed_floor: float, score_floor: float
) -> np.ndarray:
    """The logits of the two members. Saved files name this recipe, so another one must be added beside it."""
    unmixed = (scores @ inverse.astype(scores.dtype, copy=False)).T
    squared_softness = (softness[:, None] ** 2).astype(scores.dtype)
    # A smooth max(unmixed, 0), which is (unmixed + hypot(unmixed, softness)) / 2 without the cancellation below 0.
    clipped = np.maximum(unmixed, 0) + squared_softness / (2 * (np.sqrt(unmixed**2 + squared_softness) + abs(unmixed)))
    return np.array([as_logits(np.log(clipped + unmixed_floor)), as_logits(np.log(scores.T + score_floor))])
