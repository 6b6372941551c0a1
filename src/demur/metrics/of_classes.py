"""scikit-learn's precision, recall and F1, as they would be on true labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.labels import positive_code
from demur.metrics.confusion import AVERAGES, averaged, denominators
from demur.metrics.measure_notices import undefined_notice
from demur.metrics.prediction_counts import PredictionCounts
from demur.metrics.truth import Noise


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    abstained: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The share of the rows predicted as a class that truly belong to it.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_pred : array-like of shape (rows,)
        The predicted classes, from a model that did not see these labels.
    labels : array-like, optional
        The classes to report on, in this order. The default is all of them, sorted.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
    average : {"binary", "micro", "macro", "weighted"} or None, default "binary"
        Report on the positive class; pool the classes' counts; take their mean; weight that mean by their true sizes;
        or give a value for each.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a class whose denominator is 0, or is estimated at less. "warn" gives 0 and a warning.
    abstained : array-like of bool of shape (rows,), optional
        True where the model gave no answer. Those rows are left out.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.
    clip : bool, default True
        Keep the result in its range. False leaves it as estimated, which is the better choice for averaging.

    Returns
    -------
    float or ndarray of shape (classes,)
        The precision on true labels: an array if `average` is None.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> predicted = [0] * 100 + [1] * 100
    >>> round(precision_score(given, predicted, noise=noise), 3)
    0.9
    """
    counts = PredictionCounts.read(
        y_true, y_pred, abstained=abstained, noise=noise, sample_weight=sample_weight, named=labels, pos_label=pos_label
    )
    chosen = _chosen(counts, labels=labels, pos_label=pos_label, average=average)
    return _averaged("precision", counts, chosen=chosen, average=average, zero_division=zero_division, clip=clip)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    abstained: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The share of a true class's answered rows that are predicted as it.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_pred : array-like of shape (rows,)
        The predicted classes, from a model that did not see these labels.
    labels : array-like, optional
        The classes to report on, in this order. The default is all of them, sorted.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
    average : {"binary", "micro", "macro", "weighted"} or None, default "binary"
        Report on the positive class; pool the classes' counts; take their mean; weight that mean by their true sizes;
        or give a value for each.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a class whose denominator is 0, or is estimated at less. "warn" gives 0 and a warning.
    abstained : array-like of bool of shape (rows,), optional
        True where the model gave no answer. Those rows are left out.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.
    clip : bool, default True
        Keep the result in its range. False leaves it as estimated, which is the better choice for averaging.

    Returns
    -------
    float or ndarray of shape (classes,)
        The recall on true labels: an array if `average` is None.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> predicted = [0] * 100 + [1] * 100
    >>> round(recall_score(given, predicted, noise=noise), 3)
    0.871
    """
    counts = PredictionCounts.read(
        y_true, y_pred, abstained=abstained, noise=noise, sample_weight=sample_weight, named=labels, pos_label=pos_label
    )
    chosen = _chosen(counts, labels=labels, pos_label=pos_label, average=average)
    return _averaged("recall", counts, chosen=chosen, average=average, zero_division=zero_division, clip=clip)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    abstained: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_pred : array-like of shape (rows,)
        The predicted classes, from a model that did not see these labels.
    labels : array-like, optional
        The classes to report on, in this order. The default is all of them, sorted.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
    average : {"binary", "micro", "macro", "weighted"} or None, default "binary"
        Report on the positive class; pool the classes' counts; take their mean; weight that mean by their true sizes;
        or give a value for each.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    zero_division : {"warn", 0, 1, nan}, default "warn"
        The value of a class whose denominator is 0, or is estimated at less. "warn" gives 0 and a warning.
    abstained : array-like of bool of shape (rows,), optional
        True where the model gave no answer. Those rows are left out.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.
    clip : bool, default True
        Keep the result in its range. False leaves it as estimated, which is the better choice for averaging.

    Returns
    -------
    float or ndarray of shape (classes,)
        The F1 on true labels: an array if `average` is None.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> predicted = [0] * 100 + [1] * 100
    >>> round(f1_score(given, predicted, noise=noise), 3)
    0.885
    """
    counts = PredictionCounts.read(
        y_true, y_pred, abstained=abstained, noise=noise, sample_weight=sample_weight, named=labels, pos_label=pos_label
    )
    chosen = _chosen(counts, labels=labels, pos_label=pos_label, average=average)
    return _averaged("f1", counts, chosen=chosen, average=average, zero_division=zero_division, clip=clip)


def _chosen(counts: PredictionCounts, *, labels: ArrayLike | None, pos_label: Any, average: str | None) -> np.ndarray:
    """The codes of the classes that the result speaks of."""
    classes = counts.labels.classes
    if average not in AVERAGES:
        raise InputError(f"average must be one of {listed(AVERAGES)}, not {average!r}.")
    if average != "binary":
        return counts.chosen(labels)
    if len(classes) > 2:
        others = [other for other in AVERAGES if other != "binary"]
        raise InputError(f"There are {len(classes)} classes, so choose an average from {listed(others)}.")
    return np.array([positive_code(classes, pos_label)])


def _averaged(
    name: str,
    counts: PredictionCounts,
    *,
    chosen: np.ndarray,
    average: str | None,
    zero_division: str | float,
    clip: bool,
) -> Any:
    if zero_division not in ("warn", 0, 1) and str(zero_division) != "nan":
        raise InputError(f"zero_division must be 'warn', 0, 1 or NaN, not {zero_division!r}.")
    undefined = denominators(name, counts.table)[chosen] <= 0
    divides_by_zero = undefined.all() if average == "micro" else undefined.any()
    if zero_division == "warn" and divides_by_zero:
        undefined_notice(name, counts.labels.classes[chosen[undefined]]).warn()
    empty = 0.0 if zero_division == "warn" else float(zero_division)
    value = averaged(name, counts.table, average=average, chosen=chosen, empty=empty, winsorize=clip).value
    return counts.reported(name, value, clip=clip)
