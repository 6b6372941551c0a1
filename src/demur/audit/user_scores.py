"""Scores that the user brings, checked for the usual accidents."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit
from scipy.stats import rankdata

from demur._core.errors import InputError, Notice, Position, listed
from demur._core.labels import by_class_names


class SwappedScoresError(InputError):
    """Columns of scores that are in another order than the classes."""


def read_scores(scores: Any, classes: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, list[Notice]]:
    """(rows, classes) probabilities."""
    values = _as_array(scores, classes)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise InputError(
            f"The scores have NaN or infinite values in {(~finite).sum():,} rows, first at ",
            Position(int(finite.argmin())),
            ". Score those rows or leave them out.",
        )
    if values.shape[1] == 1:
        column = values[:, 0]
        are_probabilities = column.min() >= 0 and column.max() <= 1
        second = column if are_probabilities else _squashed(column)
        values = np.column_stack([1 - second, second])
    else:
        are_probabilities, values = True, _normalised(values)
    step = 1 + len(given) // 200_000
    sample, labels = values[::step][given[::step] >= 0], given[::step][given[::step] >= 0]
    _check_order(sample, labels, classes)
    return values, _in_sample_notices(sample, labels) if are_probabilities else []


def _as_array(scores: Any, classes: np.ndarray) -> np.ndarray:
    try:
        values = np.asarray(by_class_names(scores, classes), dtype=float)
    except (TypeError, ValueError):
        raise InputError("The scores must be numbers: one column for each class, in sorted order.") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or (values.shape[1] != len(classes) and (values.shape[1], len(classes)) != (1, 2)):
        raise InputError(f"The scores need one column for each of {listed(classes)}, but have shape {values.shape}.")
    return values


def _squashed(margins: np.ndarray) -> np.ndarray:
    """Any score that rises with the second class, put between 0 and 1 in the same order."""
    centred = margins - np.median(margins)
    return expit(2 * np.arcsinh(centred / (np.abs(centred).mean() or 1)))


def _normalised(values: np.ndarray) -> np.ndarray:
    sums = values.sum(axis=1)
    rounding = 0.011 + 0.005 * np.sqrt(values.shape[1])
    if (bad := (np.abs(sums - 1) > rounding) | (values.min(axis=1) < 0)).any():
        raise InputError(
            "Each row of scores must hold probabilities that sum to 1, but ",
            Position(int(bad.argmax())),
            f" has {listed(values[bad.argmax()].round(3))}. Apply a softmax to logits, or divide each row by its sum.",
        )
    return values / sums[:, None]


def _check_order(scores: np.ndarray, given: np.ndarray, classes: np.ndarray) -> None:
    """Refuse columns that clearly predict other classes better than their own."""
    counts = np.bincount(given, minlength=len(classes))
    ranks = rankdata(scores, axis=0) / (len(given) + 1) - 0.5
    lift = np.array([np.bincount(given, column, len(classes)) for column in ranks.T]) * np.sqrt(12 / (counts + 1e-9))
    columns, best = linear_sum_assignment(lift, maximize=True)
    if (moved := (best != columns) & (lift[columns, best] - np.diag(lift) > 6)).any():
        raise SwappedScoresError(
            f"The score columns look swapped: the one for {listed(classes[moved][:1])} predicts "
            f"{listed(classes[best[moved]][:1])} instead. Columns follow the sorted classes ({listed(classes)}), "
            "and a single column is the score of the second."
        )


def _in_sample_notices(scores: np.ndarray, given: np.ndarray) -> list[Notice]:
    """A model that saw the labels agrees with them far more often than its own probabilities claim."""
    doubt, missed = 1 - scores.max(axis=1), scores.argmax(axis=1) != given
    sure = doubt <= np.median(doubt)
    if not any(
        missed[rows].sum() < 0.4 * doubt[rows].sum() - 2 * np.sqrt(doubt[rows].sum()) for rows in (sure, doubt >= 0)
    ):
        return []
    message = (
        "The scores look in-sample: they agree with the labels far more often than they claim to. A model that has "
        "seen the labels hides their mistakes. Use scores from cross_val_predict or from held-out rows."
    )
    return [Notice("scores_in_sample", message)]
