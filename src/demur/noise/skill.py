"""Annotators' flip matrices, each shrunk towards everyone's by as much as the table in hand supports.

A matrix has three levels. The pool's matrix is everyone's. An annotator's skill scales the odds of its diagonal, and
their habits scale its columns. Their own counts then move each row. Each level has a Dirichlet prior, whose strength
is learned from how much the annotators differ (empirical Bayes). So annotators who are alike share one matrix, and
those who differ get their own as their votes add up.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import gammaln, softmax

_STRENGTHS = 2.0 ** np.arange(13)  # that are weighed, in votes
_LEAST_COUNT = 1e-3  # cells with less add nothing to the evidence, and most cells of many classes are such
_TINY = 1e-12
_SCALING_STEPS = 3  # of iterative proportional fitting (Deming and Stephan, 1940), before the habits and after them


class Strengths(NamedTuple):
    """Of each level's prior, in votes. The defaults are the guesses from which they are learned."""

    skill: float = 5.0
    habits: float = 8.0
    rows: float = 30.0
    doubt: float = 1.2  # of each guess, as the standard deviation of its logarithm

    def learned(self, counts: np.ndarray, variances: np.ndarray, pool: np.ndarray, class_shares: np.ndarray) -> Self:
        """One level after the other. The counts have these variances because the true classes are unknown."""
        seen = counts.sum(axis=2)

        def right_and_wrong(right: np.ndarray) -> np.ndarray:
            return np.column_stack([right, seen.sum(axis=1) - right])

        outcomes = right_and_wrong(np.trace(counts, axis1=1, axis2=2))
        usual = normalised(right_and_wrong((seen * np.linalg.diagonal(pool)).sum(axis=1)))
        evidence = log_evidence(outcomes, usual, np.trace(variances, axis1=1, axis2=2)[:, None])
        learned = self._replace(skill=_likely(evidence, self.skill, self.doubt), habits=1 / _TINY)

        centres = _centres(counts, pool, class_shares, learned)
        labels = np.einsum("ai,aij->aj", seen, centres)
        # Given the true classes, the labels that an annotator uses vary less than a multinomial's, by this factor.
        spread = np.sum(seen[:, :, None] * centres * (1 - centres)) / np.sum(labels * (1 - normalised(labels)))
        evidence = log_evidence(counts.sum(axis=1) / spread, normalised(labels))
        learned = learned._replace(habits=_likely(evidence, self.habits, self.doubt) * spread)

        centres = _centres(counts, pool, class_shares, learned)
        evidence = log_evidence(counts, centres, variances, variances.sum(axis=2))
        return learned._replace(rows=_likely(evidence, self.rows, self.doubt))


def shrunk(counts: np.ndarray, means: np.ndarray, guess: float) -> np.ndarray:
    """The counts as shares on their last axis, under a Dirichlet prior with these means and a learned strength."""
    return normalised(counts + _likely(log_evidence(counts, means), guess, Strengths().doubt) * means)


def log_evidence(counts: np.ndarray, means: np.ndarray, variances: ArrayLike = 0, of_sums: ArrayLike = 0) -> np.ndarray:
    """The Dirichlet-multinomial's, less a constant, for each strength. The last axis of the counts is the outcome.

    Expected counts vary less than real ones, and would make annotators seem alike. So it is averaged over two values
    of each count, and of each sum of counts, that have its mean and its variance.
    """
    cells = _two_values(counts, variances)
    sums = _two_values(counts.sum(axis=-1), of_sums)
    means = np.broadcast_to(means, counts.shape)[counts > _LEAST_COUNT]
    return np.array([_log_rising(strength * means, *cells) - _log_rising(strength, *sums) for strength in _STRENGTHS])


def _two_values(counts: np.ndarray, variances: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The values and their chances. No value is negative, so those of a lone doubtful vote are 0 and 1."""
    is_used = counts > _LEAST_COUNT
    mean = counts[is_used]
    variance = np.broadcast_to(variances, counts.shape)[is_used] + _TINY
    below = np.minimum(np.sqrt(variance), mean)
    above = variance / below
    return np.stack([mean - below, mean + above]), np.stack([above, below]) / (above + below)


def _log_rising(start: np.ndarray, values: np.ndarray, chances: np.ndarray) -> float:
    """The sum of the expected logarithms of the rising factorials."""
    return float(np.sum(chances * (gammaln(start + values) - gammaln(start))))


def _likely(evidence: np.ndarray, guess: float, doubt: float) -> float:
    """The strength at the posterior mean of its logarithm, whose prior is normal."""
    posterior = softmax(evidence - (np.log(_STRENGTHS / guess) / doubt) ** 2 / 2)
    return float(np.exp(posterior @ np.log(_STRENGTHS)))


def expected_counts(votes: sparse.csr_array, posterior: np.ndarray) -> np.ndarray:
    """`[annotator, true class, label]`, from `VoteTable.matrix` and each item's P(true class)."""
    classes = posterior.shape[1]
    return (votes.T @ posterior).reshape(-1, classes, classes).mT


def pooled_matrix(counts: np.ndarray) -> np.ndarray:
    """Everyone's flip matrix. It leans on one in which all classes are equally hard, and get the same wrong labels."""
    total = counts.sum(axis=0)
    is_right = np.eye(len(total))
    accuracy = (np.trace(total) + 1.5) / (total.sum() + 2)
    wrong_labels = (total * (1 - is_right)).sum(axis=0) + 1
    even = accuracy * is_right + (1 - accuracy) * normalised(wrong_labels * (1 - is_right))
    return shrunk(total, even, Strengths().habits)


def flip_matrices(
    counts: np.ndarray, pool: np.ndarray, class_shares: np.ndarray, strengths: Strengths | None = None
) -> np.ndarray:
    """`[annotator, i, j]` = P(label j | true i). `pool` is what to expect before the counts, of all or of each."""
    strengths = strengths or Strengths().learned(counts, 0 * counts, pool, class_shares)
    return normalised(counts + strengths.rows * _centres(counts, pool, class_shares, strengths))


def _centres(counts: np.ndarray, pool: np.ndarray, class_shares: np.ndarray, strengths: Strengths) -> np.ndarray:
    """The pool's matrix, with each annotator's skill and habits."""
    seen = counts.sum(axis=2)
    rows = seen + strengths.skill * class_shares
    right = np.trace(counts, axis1=1, axis2=2) + strengths.skill * np.linalg.diagonal(pool) @ class_shares
    accuracy = right / rows.sum(axis=1)

    centres = _with_accuracy(np.broadcast_to(pool, counts.shape), rows, accuracy)
    expected_labels = np.einsum("ai,aij->aj", seen, centres)
    prior = strengths.habits * normalised(expected_labels)
    habits = (counts.sum(axis=1) + prior) / (expected_labels + prior)
    return _with_accuracy(normalised(centres * habits[:, None, :]), rows, accuracy)


def _with_accuracy(matrices: np.ndarray, rows: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
    """The matrices, each with its diagonal scaled to be about that accurate on so many rows of each class."""
    diagonal = np.linalg.diagonal(matrices)
    scale = np.ones(len(matrices))
    for _ in range(_SCALING_STEPS):
        scaled = scale[:, None] * diagonal
        reached = np.average(scaled / (scaled + 1 - diagonal), weights=rows, axis=1)
        scale *= _odds(accuracy) / _odds(reached)
    return normalised(matrices * (1 + (scale - 1)[:, None, None] * np.eye(diagonal.shape[1])))


def _odds(share: np.ndarray) -> np.ndarray:
    return share / np.maximum(1 - share, np.finfo(float).eps)


def normalised(weights: np.ndarray, *, floor: float = _TINY) -> np.ndarray:
    """Shares on the last axis. The floor gives each a logarithm. Without one, weights that are all 0 stay so."""
    weights = weights + floor
    totals = weights.sum(axis=-1, keepdims=True)
    return weights / np.where(totals == 0, 1, totals)
