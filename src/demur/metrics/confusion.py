"""Measures of a table of weights by true class and action. Leading axes hold several tables.

The last column is abstention, and rows beyond the classes are rows of no class. Nothing here is clipped to 0..1.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from demur._core.rows import Block
from demur.metrics.truth import Truth


class Share(NamedTuple):
    """A measure, and the weight of rows that it rests on: one more such row moves it by at most about 1 / `rows`."""

    value: np.ndarray
    rows: np.ndarray


def summing(codes: np.ndarray, width: int) -> sparse.csc_array:
    """The matrix that sums rows by their code."""
    return sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(width, len(codes)))


def true_table(block: Block, actions: np.ndarray, truth: Truth) -> np.ndarray:
    return (summing(actions, block.scores.shape[1] + 1) @ truth.weights(block)).T


def given_table(given: np.ndarray, actions: np.ndarray, weight: np.ndarray | None, classes: int) -> np.ndarray:
    return np.bincount(given.astype(int) * (classes + 1) + actions, weight, classes * (classes + 1)).reshape(
        classes, -1
    )


def ratio(part: np.ndarray, whole: np.ndarray, empty: float) -> Share:
    """`empty` stands in where the whole is nothing, or is estimated at less."""
    return Share(np.where(whole > 0, part / np.where(whole > 0, whole, 1), empty), np.maximum(whole, 0))


def accuracy(table: np.ndarray) -> Share:
    return ratio(hits(table).sum(axis=-1), table[..., :-1].sum(axis=(-2, -1)), np.nan)


def answered(table: np.ndarray) -> Share:
    return ratio(table[..., :-1].sum(axis=(-2, -1)), table.sum(axis=(-2, -1)), np.nan)


def cost(table: np.ndarray, prices: np.ndarray) -> Share:
    """A row of no class pays the highest price of its action."""
    prices = np.vstack([prices, prices.max(axis=0)])[: table.shape[-2]]
    return ratio((table * prices).sum(axis=(-2, -1)), table.sum(axis=(-2, -1)), np.nan)


def balanced_accuracy(table: np.ndarray, *, tame: bool = True) -> Share:
    return mean(ratio(*parts("recall", table), np.nan), tame=tame)


def hits(table: np.ndarray) -> np.ndarray:
    return np.diagonal(table[..., :-1], axis1=-2, axis2=-1)


def parts(name: str, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each class, the numerator and the denominator of its precision, recall or f1."""
    predicted, actual = table[..., :-1].sum(axis=-2), table[..., : table.shape[-1] - 1, :-1].sum(axis=-1)
    return hits(table), {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}[name]


def averaged(
    name: str, table: np.ndarray, average: str | None, chosen: np.ndarray, *, empty: float = 0.0, tame: bool = True
) -> Share:
    """Precision, recall or f1 over the chosen classes, with scikit-learn's meanings of `average`."""
    part, whole = (values[..., chosen] for values in parts(name, table))
    if average in ("micro", "binary"):
        return ratio(part.sum(axis=-1), whole.sum(axis=-1), empty)
    each = ratio(part, whole, empty)
    if average is None:
        return each
    return mean(each, parts("recall", table)[1][..., chosen] if average == "weighted" else None, tame=tame)


def mean(each: Share, weights: np.ndarray | None = None, *, tame: bool = True) -> Share:
    """The mean over the last axis, leaving out NaN.

    Clipping each term to 0..1 would bias a mean over many classes. So `tame` only keeps a class whose estimated size
    is next to nothing from swamping the others.
    """
    known = ~np.isnan(each.value)
    shares = known * (1.0 if weights is None else np.maximum(weights, 0))
    shares = np.where(shares.any(axis=-1, keepdims=True), shares, known)
    shares = ratio(shares, shares.sum(axis=-1, keepdims=True), np.nan).value
    terms = np.nan_to_num(np.clip(each.value, -0.5, 1.5) if tame else each.value)
    sway = ratio(shares, each.rows, 0).value.max(axis=-1)
    return Share((shares * terms).sum(axis=-1), ratio(np.ones_like(sway), sway, 0).value)


def in_range(table: np.ndarray) -> np.ndarray:
    """One table with no negative cell. Each action keeps its total, and its right answers as far as they can be."""
    if table.min() >= 0:
        return table
    totals, right = np.maximum(table.sum(axis=0), 0), np.eye(len(table), table.shape[1]) > 0
    right[:, -1] = False
    kept, others = np.clip((table * right).sum(axis=0), 0, totals), np.maximum(table, 0) * ~right
    return np.where(right, kept, ratio(others * (totals - kept), others.sum(axis=0), 0).value)
