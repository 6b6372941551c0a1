"""Probabilities of the true class, from scores of the given label and a flip matrix.

This is the forward correction of Patrini, Rozza, Menon, Nock and Qu (2017).
A model trained through this link has no reason to chase a wrong label, since the flip matrix already explains it.
Logits are laid out (outputs, rows), with one output for two classes and one per class otherwise.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from demur._core.rows import Block
from demur.noise.model import condition_on_label

_TINY = 1e-12  # keeps a logarithm or a quotient finite
_LARGEST_LOGIT = 30.0  # keeps every probability above 0, in single precision too
_JEFFREYS = 0.5  # rows added to each class's count
_PRIOR_ROWS = 4  # for each row of a flip matrix that is learned; they hold it where the labels say little
_LARGEST_CURVATURE = 1 / 4  # of the logistic loss, for one row
_MILD_NOISE = 0.1  # the share of labels that are drawn afresh
_NOISE_BOUNDS = (0.002, 0.7)  # of that share, where it is fitted
_SOLVER_OPTIONS = {"maxiter": 100, "ftol": 1e-7}

_LEAST_SINGULAR_VALUE = 1e-3  # relative to the largest; inverting a smaller one would only magnify the scores' errors
_SOFTNESS = 0.02  # of a label's share: the width over which an unmixed probability is bent away from 0
_LEAST_SOFTNESS = 1e-9
_LEAST_FLIP_CHANCE = 1e-6  # a label that the matrix calls impossible must not outweigh all the others
# These bound the time with many classes.
_MOST_CELLS = 1e6  # rows x classes, of the rows that the blend is fitted on
MOST_CLASSES_IN_DOUBLE_PRECISION = 200  # for the fit, and for the rows of an audit
_SAFE_RATIO = 20  # 2 would do for calibrated scores
# These keep the two members' logarithms finite.
_UNMIXED_FLOOR = 1e-12
_SCORE_FLOOR = 1e-6


def as_logits(log_weights: np.ndarray) -> np.ndarray:
    """Logits from one log weight per class, on the first axis."""
    return log_weights[1:] - log_weights[:1] if len(log_weights) == 2 else log_weights


def probabilities(logits: np.ndarray, largest_logit: float = _LARGEST_LOGIT) -> np.ndarray:
    """(classes, rows) probabilities."""
    if len(logits) == 1:
        odds = np.exp(np.clip(logits, -largest_logit, largest_logit))
        return np.concatenate([np.ones_like(odds), odds]) / (1 + odds)
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -largest_logit))
    return odds / odds.sum(axis=0)


@dataclass(frozen=True)
class LabelLikelihood:
    """What each row's label says: `likelihood[k, i]` is the chance of row i's label if its true class is k."""

    likelihood: np.ndarray
    weight: np.ndarray
    by_fold: tuple["LabelLikelihood", ...] = ()  # what each fold is trained on, if it has labels of its own

    @classmethod
    def of_labels(cls, given: np.ndarray, flip_matrix: np.ndarray, weight: np.ndarray) -> "LabelLikelihood":
        return cls(np.ascontiguousarray(flip_matrix[:, given], dtype=np.float32), weight.astype(np.float32))

    def of_fold(self, fold: int) -> "LabelLikelihood":
        return self.by_fold[fold] if self.by_fold else self

    def take(self, rows: np.ndarray) -> "LabelLikelihood":
        by_fold = tuple(of_fold.take(rows) for of_fold in self.by_fold)
        return LabelLikelihood(np.ascontiguousarray(self.likelihood[:, rows]), self.weight[rows], by_fold)

    def start(self) -> np.ndarray:
        """Logits of a rough class prior."""
        class_rows = (self.likelihood / self.likelihood.sum(axis=0)) @ self.weight
        return as_logits(np.log(class_rows + _JEFFREYS))

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The negative log likelihood, its gradient in the logits, and the probabilities of the outputs."""
        true = probabilities(logits)
        joint = true * self.likelihood
        chance = joint.sum(axis=0) + _TINY
        kept = slice(-len(logits), None)  # of two classes, only the second has a logit
        gradient = (true[kept] - joint[kept] / chance) * self.weight
        return -float(np.sum(self.weight * np.log(chance), dtype=float)), gradient, true[kept]


@dataclass(frozen=True, eq=False)
class StackedEnsemble:
    """A weighted sum of several models' logits (Wolpert, 1992), and the flip matrix that links it to the labels."""

    weights: np.ndarray
    bias: np.ndarray
    flip_matrix: np.ndarray
    largest_logit: float = _LARGEST_LOGIT

    def logits(self, members: np.ndarray) -> np.ndarray:
        weighted = sum(float(weight) * member for weight, member in zip(self.weights, members, strict=True))
        return weighted + self.bias[:, None].astype(members.dtype)

    def posterior(self, members: np.ndarray) -> np.ndarray:
        """(rows, classes) P(true class | x)."""
        return probabilities(self.logits(members), self.largest_logit).T

    def scores(self, members: np.ndarray) -> np.ndarray:
        """(rows, classes) P(given label | x)."""
        return self.posterior(members) @ self.flip_matrix


def fit_stack(members: np.ndarray, evidence: LabelLikelihood, flip_matrix: np.ndarray) -> StackedEnsemble:
    """Weigh `members` (models, outputs, rows) by likelihood, under a known flip matrix."""

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        stack = _stack_loss(parameters, members, evidence)
        return stack.loss, stack.gradient

    best = _minimise(objective, _stack_start(members), weight_count=len(members))
    weights, bias = np.split(best, [len(members)])
    return StackedEnsemble(weights=weights, bias=bias, flip_matrix=flip_matrix)


def fit_stack_and_flips(
    members: np.ndarray, given: np.ndarray, weight: np.ndarray, start: np.ndarray
) -> StackedEnsemble:
    """Like `fit_stack`, but learn the flip matrix too, from a start whose zeros stay zero.

    Each row of the matrix is a softmax, and the parameters after the stack's own are the steps of its logits.
    """
    classes = len(start)
    stack_start = _stack_start(members)
    labels = sparse.csr_array((weight, (given, np.arange(len(given)))), shape=(classes, len(given)))
    prior = _PRIOR_ROWS * start
    # In these units the loss curves about as much in each entry as in the weights, which the optimiser needs.
    entry_curvature = start * (labels.sum(axis=1)[:, None] + _PRIOR_ROWS) + 1
    unit = np.sqrt(weight.sum() * _LARGEST_CURVATURE / entry_curvature)

    def flips_of(steps: np.ndarray) -> np.ndarray:
        flip_logits = np.log(start + _TINY) + unit * steps.reshape(classes, classes)
        return softmax(np.where(start > 0, flip_logits, -np.inf), axis=1)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        stack_parameters, steps = np.split(parameters, [len(stack_start)])
        flips = flips_of(steps)
        evidence = LabelLikelihood(flips[:, given], weight)
        stack = _stack_loss(stack_parameters, members, evidence)
        joint = probabilities(stack.logits) * evidence.likelihood
        posterior = joint / (joint.sum(axis=0) + _TINY)
        expected_counts = (labels @ posterior.T).T + prior  # by true class and given label
        flips_gradient = flips * expected_counts.sum(axis=1, keepdims=True) - expected_counts
        loss = stack.loss - np.sum(prior * np.log(flips + _TINY))
        return loss, np.concatenate([stack.gradient, (unit * flips_gradient).ravel()])

    best = _minimise(objective, np.concatenate([stack_start, np.zeros(classes**2)]), weight_count=len(members))
    weights, bias, steps = np.split(best, [len(members), len(stack_start)])
    return StackedEnsemble(weights=weights, bias=bias, flip_matrix=flips_of(steps))


def fit_stack_and_noise(
    members: np.ndarray, given: np.ndarray, weight: np.ndarray, allowed: np.ndarray
) -> StackedEnsemble:
    """Like `fit_stack_and_flips`, but the matrix has one parameter, so that no row's label can shape its own scores."""

    def stack_under(noise: float) -> StackedEnsemble:
        flips = mild_flips(given, weight, allowed, noise)
        return fit_stack(members, LabelLikelihood.of_labels(given, flips, weight), flips)

    posterior = stack_under(_MILD_NOISE).posterior(members)

    def loss(noise: float) -> float:
        chances = np.einsum("ik,ki->i", posterior, mild_flips(given, weight, allowed, noise)[:, given])
        return -float(weight @ np.log(chances + _TINY))

    return stack_under(minimize_scalar(loss, bounds=_NOISE_BOUNDS, options={"xatol": _NOISE_BOUNDS[0]}).x)


def mild_flips(given: np.ndarray, weight: np.ndarray, allowed: np.ndarray, noise: float = _MILD_NOISE) -> np.ndarray:
    """A little noise that any class shares are consistent with: some labels are drawn afresh from those shares."""
    shares = np.bincount(given, weight, len(allowed)) / weight.sum()
    flips = ((1 - noise) * np.eye(len(allowed)) + noise * shares) * allowed
    return flips / flips.sum(axis=1, keepdims=True)


class _StackLoss(NamedTuple):
    loss: float
    gradient: np.ndarray
    logits: np.ndarray


def _stack_start(members: np.ndarray) -> np.ndarray:
    """The parameters of the plain average: a weight for each model, and then a bias for each output."""
    models, outputs, _ = members.shape
    return np.concatenate([np.full(models, 1 / models), np.zeros(outputs)])


def _stack_loss(parameters: np.ndarray, members: np.ndarray, evidence: LabelLikelihood) -> _StackLoss:
    """With a weak ridge penalty towards the plain average, which keeps separable data finite."""
    weights, bias = np.split(parameters, [len(members)])
    logits = np.tensordot(weights.astype(members.dtype), members, axes=1) + bias[:, None].astype(members.dtype)
    loss, logit_gradient, _ = evidence.loss(logits)
    weight_gradient = members.reshape(len(members), -1) @ logit_gradient.ravel()
    gradient = np.concatenate([weight_gradient, logit_gradient.sum(axis=1)])
    shift = parameters - _stack_start(members)
    return _StackLoss(loss=loss + shift @ shift, gradient=gradient + 2 * shift, logits=logits)


def _minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, *, weight_count: int
) -> np.ndarray:
    # A negative weight could only exploit the way one fold's labels echo in the others' scores.
    bounds = [(0, None)] * weight_count + [(None, None)] * (len(start) - weight_count)
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=_SOLVER_OPTIONS).x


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

    @property
    def never_given(self) -> np.ndarray:
        """For each class, whether it was added to the labels' own. The scores then say nothing of it."""
        return self.stack.flip_matrix.sum(axis=0) == 0

    @property
    def log_label_shares(self) -> np.ndarray:
        """About their mean. They are all 0 where the labels were combined from votes."""
        logs = np.log(self.softness + _LEAST_SOFTNESS)
        return logs - logs[~self.never_given].mean()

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
        return np.concatenate([self._given_label(chunk) for chunk in block.chunks()])

    def may_doubt(self, block: Block) -> np.ndarray:
        """The rows whose label could come out as more likely wrong than right. Of few classes, that is any row.

        The chance of a wrong label is at most the highest chance that another class gets it, over the label's score. So
        a first choice that scores far higher than that needs no posterior, whose time grows with the classes squared.
        """
        flips = self.stack.flip_matrix
        if len(flips) <= MOST_CLASSES_IN_DOUBLE_PRECISION:
            return np.ones(len(block), dtype=bool)
        by_mistake = (flips - np.diag(np.diag(flips))).max(axis=0)
        of_label = block.scores[np.arange(len(block)), block.given]
        return (of_label < block.scores.max(axis=1)) | (of_label < _SAFE_RATIO * by_mistake[block.given])

    def _given_label(self, block: Block) -> np.ndarray:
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
    rows, classes = np.divmod(np.flatnonzero(scores == scores.max(axis=0)), scores.shape[1])  # argmax is slow here
    anchors = scores[rows[np.unique(classes, return_index=True)[1]]]
    if not np.array_equal(anchors.argmax(axis=1), np.arange(len(anchors))):
        return None
    return _stable_inverse(anchors)


def _in_working_precision(scores: np.ndarray) -> np.ndarray:
    return scores.astype(np.float32, copy=False) if scores.shape[1] > MOST_CLASSES_IN_DOUBLE_PRECISION else scores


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
