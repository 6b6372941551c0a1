"""Measures of a table of weights by true class and action. Leading axes hold several tables.

The last column is abstention, and a row beyond the classes holds the rows of no class. No measure is clipped to 0..1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from demur._core.errors import Argument, InputError
from demur._core.rows import Block
from demur._core.validation import PerClass, check_number, cost_matrix
from demur.metrics.truth import Truth
from demur.noise.model import NoiseModel

# Clipping each term of a mean to 0..1 would bias a mean over many classes. These wider limits only keep a class whose
# estimated size is next to nothing from swamping the others.
_WINSORIZED_RANGE = (-0.5, 1.5)

AVERAGES = ("binary", "micro", "macro", "weighted", None)


class Ratio(NamedTuple):
    """A measure, and the weight of rows that it rests on: one more row moves it by at most about 1 / `support`."""

    value: np.ndarray
    support: np.ndarray


def divide(numerator: ArrayLike, denominator: np.ndarray, *, empty: float) -> np.ndarray:
    """`empty` stands in where the denominator is nothing, or is estimated at less."""
    defined = denominator > 0
    return np.where(defined, np.divide(numerator, np.where(defined, denominator, 1)), empty)


def ratio(numerator: np.ndarray, denominator: np.ndarray, *, empty: float) -> Ratio:
    """The same quotient, with its support."""
    return Ratio(value=divide(numerator, denominator, empty=empty), support=np.maximum(denominator, 0))


def mean_ratio(terms: Ratio, weights: np.ndarray | None = None, *, winsorize: bool = True) -> Ratio:
    """The mean over the last axis, leaving out NaN. If no term has any weight, all count alike."""
    defined = ~np.isnan(terms.value)
    shares = defined * (1.0 if weights is None else np.maximum(weights, 0))
    shares = np.where(shares.any(axis=-1, keepdims=True), shares, defined)
    shares = divide(shares, shares.sum(axis=-1, keepdims=True), empty=np.nan)
    values = np.clip(terms.value, *_WINSORIZED_RANGE) if winsorize else terms.value
    # One more row in a term moves the mean by the term's share over its support.
    largest_influence = divide(shares, terms.support, empty=0).max(axis=-1)
    return Ratio(value=(shares * np.nan_to_num(values)).sum(axis=-1), support=divide(1, largest_influence, empty=0))


def indicator_matrix(codes: np.ndarray, width: int) -> sparse.csc_array:
    """(width, rows): multiplying by it sums rows by their code."""
    rows = len(codes)
    return sparse.csc_array((np.ones(rows), codes, np.arange(rows + 1)), shape=(width, rows))


class Change(NamedTuple):
    """Some draws of a change to the rows' weights. It is made for one true class at a time, which saves memory."""

    total: np.ndarray  # (rows, draws) over all true classes
    of_class: Callable[[int], tuple[np.ndarray | slice, np.ndarray]]  # the rows that it moves, and (those, draws)

    def sums(self, k: int, codes: np.ndarray, width: int) -> np.ndarray:
        """(draws, width) the change to true class k, summed by the rows' codes."""
        rows, values = self.of_class(k)
        return (indicator_matrix(codes[rows], width) @ values).T


def true_table(block: Block, actions: np.ndarray, truth: Truth) -> np.ndarray:
    """Estimated weights by true class and action."""
    classes = block.scores.shape[1]
    return (indicator_matrix(actions, classes + 1) @ truth.weights(block)).T


def given_table(given: np.ndarray, actions: np.ndarray, weight: np.ndarray | None, classes: int) -> np.ndarray:
    """Weights by given label and action."""
    cells = given.astype(int) * (classes + 1) + actions
    return np.bincount(cells, weight, minlength=classes * (classes + 1)).reshape(classes, classes + 1)


def prior_ratio(table: np.ndarray, class_prior: np.ndarray) -> np.ndarray:
    """For each true class, its share under the prior over its share in the table. A class with no rows gets 0."""
    sizes = table[..., : len(class_prior), :].sum(axis=-1)
    return divide(class_prior * sizes.sum(axis=-1, keepdims=True), sizes, empty=0)


def under_prior(table: np.ndarray, class_prior: np.ndarray) -> np.ndarray:
    """The table with the true classes in these shares. Each class's own mix of actions stays as it is."""
    reweighted = table.astype(float)
    reweighted[..., : len(class_prior), :] *= prior_ratio(table, class_prior)[..., None]
    return reweighted


def hits(table: np.ndarray) -> np.ndarray:
    """For each class, its right answers."""
    return np.diagonal(table[..., :-1], axis1=-2, axis2=-1)


def accuracy(table: np.ndarray) -> Ratio:
    return ratio(hits(table).sum(axis=-1), _total(table[..., :-1]), empty=np.nan)


def answered(table: np.ndarray) -> Ratio:
    return ratio(_total(table[..., :-1]), _total(table), empty=np.nan)


def cost(table: np.ndarray, prices: np.ndarray) -> Ratio:
    """A row of no class pays the highest price of its action."""
    if table.shape[-2] > len(prices):
        prices = np.vstack([prices, prices.max(axis=0)])
    return ratio(_total(table * prices), _total(table), empty=np.nan)


def balanced_accuracy(table: np.ndarray, *, winsorize: bool = True) -> Ratio:
    recalls = ratio(hits(table), denominators("recall", table), empty=np.nan)
    return mean_ratio(recalls, winsorize=winsorize)


def denominators(name: str, table: np.ndarray) -> np.ndarray:
    """For each class, what its `hits` are divided by to give its "precision", "recall" or "f1"."""
    classes = table.shape[-1] - 1
    predicted = table[..., :classes].sum(axis=-2)
    actual = table[..., :classes, :classes].sum(axis=-1)
    return {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}[name]


def averaged(
    name: str, table: np.ndarray, *, average: str | None, chosen: np.ndarray, empty: float = 0.0, winsorize: bool = True
) -> Ratio:
    """Precision, recall or F1 over the chosen classes, with scikit-learn's meanings of `average`."""
    numerator = hits(table)[..., chosen]
    denominator = denominators(name, table)[..., chosen]
    if average in ("micro", "binary"):
        return ratio(numerator.sum(axis=-1), denominator.sum(axis=-1), empty=empty)
    by_class = ratio(numerator, denominator, empty=empty)
    if average is None:
        return by_class
    class_sizes = denominators("recall", table)[..., chosen] if average == "weighted" else None
    return mean_ratio(by_class, class_sizes, winsorize=winsorize)


def in_range(table: np.ndarray) -> np.ndarray:
    """One table with no negative cell. Each action keeps its total, and its right answers as far as they can be."""
    if table.min() >= 0:
        return table
    is_right = np.eye(len(table), table.shape[1], dtype=bool)
    is_right[:, -1] = False  # abstaining on a row of no class is no right answer
    totals = np.maximum(table.sum(axis=0), 0)
    right = np.clip(np.where(is_right, table, 0).sum(axis=0), 0, totals)
    wrong = np.where(is_right, 0, np.maximum(table, 0))
    rescaled = divide(wrong * (totals - right), wrong.sum(axis=0), empty=0)
    return np.where(is_right, right, rescaled)


def _total(table: np.ndarray) -> np.ndarray:
    return table.sum(axis=(-2, -1))


def cost_table(
    classes: np.ndarray, reject_cost: float, error_costs: PerClass | None, noise: NoiseModel | None
) -> np.ndarray:
    """Prices by given label and action, whose mean is unbiased for the cost on true labels (Natarajan et al., 2013)."""
    prices = np.column_stack([cost_matrix(classes, error_costs), np.full(len(classes), reject_cost)])
    return prices if noise is None else np.linalg.solve(noise.flip_matrix, prices)


def true_prices(
    classes: np.ndarray, *, reject_cost: float | None, error_costs: PerClass | None, abstains: bool
) -> np.ndarray:
    """Prices by true class and action. A model that never abstains needs no `reject_cost`."""
    if reject_cost is None and abstains:
        raise InputError(
            "The model abstains on some rows, so the cost needs ", Argument("reject_cost"), ": the price of abstaining."
        )
    price = 0.0 if reject_cost is None else check_number("reject_cost", reject_cost)
    return cost_table(classes, price, error_costs, noise=None)
