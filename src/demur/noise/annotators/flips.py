"""Each annotator's flip matrix, shrunk towards those of the others.

A matrix has three levels. The pool's matrix is everyone's. An annotator's skill scales the odds of its diagonal, and
their habits scale its columns. Their own counts then move each row, under a Dirichlet prior centred there. So three
votes give nearly the pool's matrix, fifty give a skill and habits, and a thousand give a matrix of their own.
"""

import numpy as np
from scipy import sparse

# The strength of each prior, in votes. On ten public tables the error moves by about 1% if one is halved or doubled.
_SKILL_PRIOR = 5.0
_HABIT_PRIOR = 2.0  # for each label
_ROW_PRIOR = 30.0
_SCALING_STEPS = 3  # of iterative proportional fitting (Deming and Stephan, 1940), before the habits and after them


def expected_counts(votes: sparse.csr_array, posterior: np.ndarray) -> np.ndarray:
    """`[annotator, true class, label]`, from `VoteTable.matrix` and each item's P(true class)."""
    classes = posterior.shape[1]
    return (votes.T @ posterior).reshape(-1, classes, classes).mT


def pooled_matrix(counts: np.ndarray) -> np.ndarray:
    """Everyone's flip matrix. Each row has a prior of one right vote, and of one that is spread over all labels."""
    classes = counts.shape[1]
    return _normalised(counts.sum(axis=0) + np.eye(classes) + 1 / classes)


def flip_matrices(counts: np.ndarray, pool: np.ndarray, class_shares: np.ndarray) -> np.ndarray:
    """`[annotator, i, j]` = P(label j | true i)."""
    seen = counts.sum(axis=2)
    rows = seen + _SKILL_PRIOR * class_shares
    right = np.trace(counts, axis1=1, axis2=2) + _SKILL_PRIOR * class_shares @ np.diag(pool)
    accuracy = right / rows.sum(axis=1)

    centre = _with_accuracy(np.broadcast_to(pool, counts.shape), rows, accuracy)
    expected_labels = np.einsum("ai,aij->aj", seen, centre)
    habits = (counts.sum(axis=1) + _HABIT_PRIOR) / (expected_labels + _HABIT_PRIOR)
    centre = _with_accuracy(_normalised(centre * habits[:, None, :]), rows, accuracy)
    return _normalised(counts + _ROW_PRIOR * centre)


def _with_accuracy(matrices: np.ndarray, rows: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
    """The matrices, each with its diagonal scaled to be about that accurate on so many rows of each class."""
    diagonal = np.linalg.diagonal(matrices)
    scale = np.ones(len(matrices))
    for _ in range(_SCALING_STEPS):
        scaled = scale[:, None] * diagonal
        reached = np.average(scaled / (scaled + 1 - diagonal), weights=rows, axis=1)
        scale *= _odds(accuracy) / _odds(reached)
    return _normalised(matrices * (1 + (scale - 1)[:, None, None] * np.eye(diagonal.shape[1])))


def _odds(share: np.ndarray) -> np.ndarray:
    return share / np.maximum(1 - share, np.finfo(float).eps)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
