"""The link from true-class logits to given labels: P(given | x) = softmax(logits) @ flip_matrix.

A model trained through this link has no reason to chase a wrong label, since the flip matrix already explains it.
Logits are laid out (outputs, rows), with one output for two classes and one per class otherwise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax

_TINY = 1e-12
_LARGEST_LOGIT = 30.0


def outputs_for(classes: int) -> int:
    return 1 if classes == 2 else classes


def as_logits(log_weights: np.ndarray) -> np.ndarray:
    """Logits from one log weight per class, on the first axis."""
    return log_weights[1:] - log_weights[:1] if len(log_weights) == 2 else log_weights


def probabilities(logits: np.ndarray) -> np.ndarray:
    """(classes, rows) probabilities."""
    if len(logits) == 1:
        odds = np.exp(np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT))
        return np.concatenate([np.ones_like(odds), odds]) / (1 + odds)
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -_LARGEST_LOGIT))
    return odds / odds.sum(axis=0)


@dataclass(frozen=True)
class LabelLikelihood:
    """What each row's label says: `likelihood[k, i]` is the chance of row i's label if its true class is k."""

    likelihood: np.ndarray
    weight: np.ndarray

    @classmethod
    def of_labels(cls, given: np.ndarray, flip_matrix: np.ndarray, weight: np.ndarray) -> "LabelLikelihood":
        return cls(np.ascontiguousarray(flip_matrix[:, given], dtype=np.float32), weight.astype(np.float32))

    def take(self, rows: np.ndarray) -> "LabelLikelihood":
        return LabelLikelihood(np.ascontiguousarray(self.likelihood[:, rows]), self.weight[rows])

    def start(self) -> np.ndarray:
        """Logits of a rough class prior."""
        return as_logits(np.log((self.likelihood / self.likelihood.sum(axis=0)) @ self.weight + 0.5))

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The negative log likelihood, its gradient in the logits, and the probabilities of the outputs."""
        true = probabilities(logits)
        joint = true * self.likelihood
        chance = joint.sum(axis=0) + _TINY
        kept = slice(-len(logits), None)
        gradient = (true[kept] - joint[kept] / chance) * self.weight
        return -float(np.sum(self.weight * np.log(chance), dtype=float)), gradient, true[kept]


@dataclass(frozen=True, eq=False)
class StackedEnsemble:
    """A weighted sum of several models' logits, and the flip matrix that links it to the given labels."""

    weights: np.ndarray
    bias: np.ndarray
    flip_matrix: np.ndarray

    def logits(self, members: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weights, members, axes=1) + self.bias[:, None]

    def scores(self, members: np.ndarray) -> np.ndarray:
        """(rows, classes) P(given label | x)."""
        return probabilities(self.logits(members)).T @ self.flip_matrix


def fit_stack(members: np.ndarray, evidence: LabelLikelihood, flip_matrix: np.ndarray) -> StackedEnsemble:
    """Weigh `members` (models, outputs, rows) by likelihood, under a known flip matrix."""

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        return _stack_loss(theta, members, evidence)[:2]

    theta = _minimise(objective, _stack_start(members), len(members))
    return StackedEnsemble(theta[: len(members)], theta[len(members) :], flip_matrix)


def fit_stack_and_flips(
    members: np.ndarray, given: np.ndarray, weight: np.ndarray, start: np.ndarray
) -> StackedEnsemble:
    """Like `fit_stack`, but learn the flip matrix too, from a start whose zeros stay zero."""
    size, head, allowed = len(start), len(members) + members.shape[1], start > 0
    labels = sparse.csr_array((weight, (given, np.arange(len(given)))), shape=(size, len(given)))
    prior = 4 * start  # pseudo-counts, which hold the matrix where the labels say little
    # In these units the loss curves about as much in each entry as in the weights, which the optimiser needs.
    unit = np.sqrt(weight.sum() / 4 / (start * (labels.sum(axis=1)[:, None] + 4) + 1))

    def flips_of(theta: np.ndarray) -> np.ndarray:
        return softmax(
            np.where(allowed, np.log(start + _TINY) + unit * theta[head:].reshape(size, size), -np.inf), axis=1
        )

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        flips = flips_of(theta)
        evidence = LabelLikelihood(flips[:, given], weight)
        loss, gradient, logits = _stack_loss(theta[:head], members, evidence)
        joint = probabilities(logits) * evidence.likelihood
        counts = (labels @ (joint / (joint.sum(axis=0) + _TINY)).T).T + prior
        pull = flips * counts.sum(axis=1, keepdims=True) - counts
        return loss - np.sum(prior * np.log(flips + _TINY)), np.r_[gradient, (unit * pull).ravel()]

    theta = _minimise(objective, np.r_[_stack_start(members), np.zeros(size**2)], len(members))
    return StackedEnsemble(theta[: len(members)], theta[len(members) : head], flips_of(theta))


def mild_flips(given: np.ndarray, weight: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """A little noise that any class shares are consistent with: one label in ten is drawn afresh."""
    shares = np.bincount(given, weight, len(allowed)) / weight.sum()
    flips = (0.9 * np.eye(len(allowed)) + 0.1 * shares) * allowed
    return flips / flips.sum(axis=1, keepdims=True)


def _stack_start(members: np.ndarray) -> np.ndarray:
    return np.r_[np.full(len(members), 1 / len(members)), np.zeros(members.shape[1])]


def _stack_loss(
    theta: np.ndarray, members: np.ndarray, evidence: LabelLikelihood
) -> tuple[float, np.ndarray, np.ndarray]:
    """With a weak pull towards the plain average, which keeps separable data finite."""
    count = len(members)
    logits = np.tensordot(theta[:count], members, axes=1) + theta[count:, None]
    loss, gradient, _ = evidence.loss(logits)
    pull = theta - _stack_start(members)
    slopes = np.r_[members.reshape(count, -1) @ gradient.ravel(), gradient.sum(axis=1)]
    return loss + pull @ pull, slopes + 2 * pull, logits


def _minimise(objective: object, start: np.ndarray, non_negative: int) -> np.ndarray:
    # A negative weight could only exploit the way one fold's labels echo in the others' scores.
    bounds = [(0, None)] * non_negative + [(None, None)] * (len(start) - non_negative)
    return minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100, "ftol": 1e-7}
    ).x
