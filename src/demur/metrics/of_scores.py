"""scikit-learn's areas under curves of scores, as they would be on true labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.labels import per_row, positive_code
from demur.metrics.arguments import read_labels
from demur.metrics.measure_notices import reported
from demur.metrics.ranking import Ranked
from demur.metrics.scored_rows import ScoredRows
from demur.metrics.truth import Noise


def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The area under the ROC curve.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_score : array-like of shape (rows,) or (rows, classes)
        For two classes, one score that rises with the second in sorted order; or a column for each class.
    average : {"macro", "weighted", "micro"} or None, default "macro"
        With more than two classes: take their mean; weight that mean by their true sizes; pool them in one ranking;
        or give a value for each.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    max_fpr : float, optional
        For two classes, give the area up to this false positive rate, rescaled so that chance is 1/2.
    multi_class : {"raise", "ovr", "ovo"}, default "raise"
        With more than two classes, set each against the rest ("ovr") or against each other class ("ovo").
    labels : array-like, optional
        All the classes in sorted order, in case `y_true` lacks some.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.
    clip : bool, default True
        Keep the result in its range. False leaves it as estimated, which is the better choice for averaging.

    Returns
    -------
    float or ndarray of shape (classes,)
        The area on true labels: an array for more than two classes if `average` is None.

    References
    ----------
    Menon, van Rooyen, Ong and Williamson (2015). Learning from corrupted binary labels via class-probability
    estimation.

    Hand and Till (2001). A simple generalisation of the area under the ROC curve for multiple class classification
    problems.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> score = [0.2] * 100 + [0.8] * 100
    >>> round(roc_auc_score(given, score), 3), round(roc_auc_score(given, score, noise=noise), 3)
    (0.738, 0.884)
    """
    named = [] if labels is None else [per_row("labels", labels)]
    read = read_labels(y_true, noise, sample_weight, also=named)
    if named and named[0].tolist() != read.classes.tolist():
        raise InputError(f"labels must list all the classes in sorted order: {listed(read.classes)}.")
    scored = ScoredRows.read(read, y_score)
    classes = len(read.classes)
    if max_fpr is not None and not (classes <= 2 and 0 < max_fpr <= 1):
        raise InputError(f"max_fpr takes two classes, and must be above 0 and at most 1, not {max_fpr!r}.")
    if classes <= 2:
        ranked, misfit = scored.ranking(classes - 1)
        value = ranked.auc().value if max_fpr is None else ranked.partial_auc(max_fpr)
    elif multi_class == "ovr":
        value, misfit = scored.one_against_rest(Ranked.auc, average)
    elif multi_class == "ovo" and average in ("macro", "weighted"):
        value, misfit = scored.one_against_one(weighted=average == "weighted")
    else:
        raise InputError(
            f"With {classes} classes, pass multi_class='ovr', or 'ovo' with a 'macro' or 'weighted' average."
        )
    return reported("AUC", value, read, misfit=misfit, clip=clip)


def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The mean precision at the scores of the true positives.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_score : array-like of shape (rows,) or (rows, classes)
        The positive class's score, or a column for each class in sorted order.
    average : {"macro", "weighted", "micro"} or None, default "macro"
        With more than two classes: take their mean; weight that mean by their true sizes; pool them in one ranking;
        or give a value for each.
    pos_label : label, optional
        The positive class. Two classes need it unless they are 0/1, -1/+1 or boolean. Of more, it picks out one.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.
    clip : bool, default True
        Keep the result in its range. False leaves it as estimated, which is the better choice for averaging.

    Returns
    -------
    float or ndarray of shape (classes,)
        The average precision on true labels: an array for more than two classes if `average` is None.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> score = [0.2] * 100 + [0.8] * 100
    >>> round(average_precision_score(given, score, noise=noise), 2)
    0.84
    """
    labels = read_labels(y_true, noise, sample_weight).with_positive(pos_label)
    scored = ScoredRows.read(labels, y_score)
    if len(labels.classes) > 2 and pos_label is None:
        value, misfit = scored.one_against_rest(Ranked.average_precision, average)
    else:
        ranked, misfit = scored.ranking(positive_code(labels.classes, pos_label))
        value = np.nan_to_num(ranked.average_precision().value)
    return reported("average precision", value, labels, misfit=misfit, clip=clip)
