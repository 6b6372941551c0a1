"""Curves over the thresholds of a score, as they would be on true labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demur._core.labels import per_row, positive_code
from demur.metrics.arguments import read_answers, read_labels, read_scores
from demur.metrics.measure_notices import warn_about
from demur.metrics.misfit import MisfitTest
from demur.metrics.ranking import Ranked
from demur.metrics.ratios import divide
from demur.metrics.scored_rows import ScoredRows
from demur.metrics.truth import Noise, right_weights, typical_weight


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    noise: Noise = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ROC curve of one class against the rest.

    For two classes these are equations 10 and 11 of Blanchard et al. at each threshold, made monotone.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_score : array-like of shape (rows,) or (rows, classes)
        The positive class's score, or a column for each class in sorted order.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    drop_intermediate : bool, default True
        Leave out points that lie midway on a straight line between their neighbours.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.

    Returns
    -------
    fpr : ndarray of shape (points,)
        Rising false positive rates, on true labels.
    tpr : ndarray of shape (points,)
        Rising true positive rates, on true labels.
    thresholds : ndarray of shape (points,)
        Falling from infinity. A row counts as positive if its score is at least the threshold.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016). Classification with asymmetric label noise: consistency and
    maximal denoising.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> score = [0.2] * 100 + [0.8] * 100
    >>> fpr, tpr, thresholds = roc_curve(given, score, noise=noise)
    >>> fpr.round(2).tolist(), tpr.round(2).tolist()
    ([0.0, 0.1, 1.0], [0.0, 0.87, 1.0])
    """
    ranked = _one_class(y_true, y_score, pos_label=pos_label, sample_weight=sample_weight, noise=noise)
    positives, negatives = ranked.cumulative()
    keep = np.ones(len(positives), dtype=bool)
    if drop_intermediate:
        keep[1:-1] = (np.diff(positives, 2) != 0) | (np.diff(negatives, 2) != 0)
    fpr = divide(np.append(0, negatives[keep]), negatives[-1], empty=np.nan)
    tpr = divide(np.append(0, positives[keep]), positives[-1], empty=np.nan)
    return fpr, tpr, np.r_[np.inf, ranked.thresholds[keep]]


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    noise: Noise = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision and recall at each threshold, for one class against the rest.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_score : array-like of shape (rows,) or (rows, classes)
        The positive class's score, or a column for each class in sorted order.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    drop_intermediate : bool, default False
        Leave out points that have the same recall as both their neighbours.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.

    Returns
    -------
    precision : ndarray of shape (points + 1,)
        On true labels, ending in 1.
    recall : ndarray of shape (points + 1,)
        On true labels, falling to 0.
    thresholds : ndarray of shape (points,)
        Rising. A row counts as positive if its score is at least the threshold.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> score = [0.2] * 100 + [0.8] * 100
    >>> precision, recall, thresholds = precision_recall_curve(given, score, noise=noise)
    >>> precision.round(2).tolist(), recall.round(2).tolist()
    ([0.52, 0.9, 1.0], [1.0, 0.87, 0.0])
    """
    ranked = _one_class(y_true, y_score, pos_label=pos_label, sample_weight=sample_weight, noise=noise)
    recall, precision = ranked.recall_and_precision()
    keep = np.ones(len(recall), dtype=bool)
    if drop_intermediate:
        positives, _ = ranked.cumulative()
        moves = np.diff(positives) != 0
        keep[1:-1] = moves[:-1] | moves[1:]
    rising = np.flatnonzero(keep)[::-1]
    return np.append(precision[rising], 1), np.append(recall[rising], 0), ranked.thresholds[rising]


def abstention_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    certainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    noise: Noise = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The error among the answers against the share answered, if the least certain rows get no answer.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_pred : array-like of shape (rows,)
        The predicted classes, from a model that did not see these labels.
    certainty : array-like of shape (rows,)
        Any number that is higher where the model is surer.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.

    Returns
    -------
    answered : ndarray of shape (points,)
        The share of rows that get an answer, rising to 1.
    error : ndarray of shape (points,)
        The share of those answers that are wrong, on true labels.
    thresholds : ndarray of shape (points,)
        The least certainty that gets an answer.

    Examples
    --------
    >>> [part.round(2).tolist() for part in abstention_curve([0, 1, 1, 0], [0, 1, 0, 0], [0.9, 0.8, 0.7, 0.6])]
    [[0.25, 0.5, 0.75, 1.0], [0.0, 0.0, 0.33, 0.25], [0.9, 0.8, 0.7, 0.6]]
    """
    labels = read_labels(y_true, noise, sample_weight, also=[per_row("y_pred", y_pred)])
    column = read_scores("certainty", per_row("certainty", certainty), labels.classes, len(labels.rows))
    answers = read_answers(y_pred, None, classes=labels.classes, given=labels.rows.given)
    labels = labels.judging(answers.predicted)
    rows = labels.counted(predicted=answers.predicted, certainty=column[:, 0])
    right = rows.column(lambda block: right_weights(block, block.extra["predicted"], labels.truth))
    ranked = Ranked.of(rows.extra["certainty"], rows.weight, right)
    misfit = MisfitTest(labels.truth, typical_weight(rows.weight)).rejects_answers(ranked)
    warn_about("accuracy", right.sum() / rows.weight.sum(), labels, misfit=misfit)
    answered = ranked.rows.cumsum()
    _, accuracy = ranked.recall_and_precision()
    return answered / answered[-1], 1 - accuracy, ranked.thresholds


def _one_class(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Any, sample_weight: ArrayLike | None, noise: Noise
) -> Ranked:
    labels = read_labels(y_true, noise, sample_weight).with_positive(pos_label)
    ranked, misfit = ScoredRows.read(labels, y_score).ranking(positive_code(labels.classes, pos_label))
    warn_about("AUC", ranked.auc().value, labels, misfit=misfit)
    return ranked
