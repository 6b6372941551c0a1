"""scikit-learn's curves of scores and their areas, as they would be on true labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.labels import per_row, positive_code
from demur._core.rows import Block
from demur.metrics.arguments import Labels, read_answers, read_for_measure, read_scores, with_common_parameters
from demur.metrics.cautions import MisfitTest, undefined_notice
from demur.metrics.confusion import Ratio, divide, mean_ratio, ratio
from demur.metrics.curves import Ranked, bins_of
from demur.metrics.truth import Noise, right_weights, typical_weight

_AVERAGES = ("macro", "weighted", "micro", None)


class TestedRanking(NamedTuple):
    ranked: Ranked
    misfit: bool  # whether it refutes the flip rates


class TestedValue(NamedTuple):
    value: np.ndarray | float  # unclipped
    misfit: bool  # whether any ranking behind it refutes the flip rates


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredRows:
    labels: Labels
    rows: Block  # those that count
    test: MisfitTest

    @classmethod
    def read(cls, labels: Labels, y_score: ArrayLike) -> Self:
        rows = labels.counted(score=read_scores("y_score", y_score, labels.classes, len(labels.rows)))
        return cls(labels=labels, rows=rows, test=MisfitTest(labels.truth, typical_weight(rows.weight)))

    def ranking(self, k: int) -> TestedRanking:
        """Class k against the rest."""
        return next(self._rankings([k]))

    def one_against_rest(self, area: Callable[[Ranked], Ratio], average: str | None) -> TestedValue:
        if average not in _AVERAGES:
            raise InputError(f"average must be one of {listed(_AVERAGES)}, not {average!r}.")
        classes = range(len(self.labels.classes))
        values = np.empty(len(classes))
        sizes = np.empty(len(classes))
        misfit = False
        for k, tested in enumerate(self._rankings(classes)):
            values[k] = area(tested.ranked).value
            sizes[k] = tested.ranked.positives.sum()
            misfit |= tested.misfit
        if average is None:
            return TestedValue(value=values, misfit=misfit)
        if average == "micro":
            return TestedValue(value=area(self._pooled()).value, misfit=misfit)
        mean = mean_ratio(Ratio(value=values, support=sizes), sizes if average == "weighted" else None)
        return TestedValue(value=mean.value, misfit=misfit)

    def one_against_one(self, *, weighted: bool) -> TestedValue:
        """The mean AUC over ordered pairs of classes (Hand and Till, 2001)."""
        classes = len(self.labels.classes)
        weights = self.rows.column(self.labels.truth.weights)[:, :classes]
        concordant = np.empty((classes, classes))  # [k, j]: pairs in which a row of class k outscores one of class j
        misfit = False
        for k, tested in enumerate(self._rankings(range(classes))):
            level = bins_of(self._scores[:, k], tested.ranked.thresholds)
            concordant[k] = tested.ranked.positives_above()[level] @ weights
            misfit |= tested.misfit
        sizes = np.maximum(weights.sum(axis=0), 0)
        pairs = ~np.eye(classes, dtype=bool)
        areas = ratio(concordant[pairs], np.outer(sizes, sizes)[pairs], empty=np.nan)
        mean = mean_ratio(areas, np.add.outer(sizes, sizes)[pairs] if weighted else None)
        return TestedValue(value=mean.value, misfit=misfit)

    @property
    def _scores(self) -> np.ndarray:
        return self.rows.extra["score"]

    def _rankings(self, classes: Sequence[int]) -> Iterator[TestedRanking]:
        """One at a time, since each is as long as the rows."""
        one_score = self._scores.shape[1] == 1
        if one_score and len(classes) > 1:
            raise InputError(f"y_score needs a column for each of the classes {listed(self.labels.classes)}.")
        for k, positives in zip(classes, self.labels.truth.columns(self.rows, classes), strict=True):
            ranked = Ranked.of(self._scores[:, 0 if one_score else k], self.rows.weight, positives)
            if np.isnan(ranked.auc().value):
                undefined_notice("ranking", self.labels.classes[[k]]).warn()
            yield TestedRanking(ranked=ranked, misfit=self.test.rejects_ranking(ranked, k))

    def _pooled(self) -> Ranked:
        """Every pair of a row and a class, in one ranking."""
        classes = len(self.labels.classes)
        positives = np.concatenate(list(self.labels.truth.columns(self.rows, range(classes))))
        return Ranked.of(self._scores.T.ravel(), np.tile(self.rows.weight, classes), positives)


@with_common_parameters
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The area under the ROC curve.

    Parameters
    ----------
    y_score : array-like of shape (rows,) or (rows, classes)
        For two classes, one score that rises with the second in sorted order; or a column for each class.
    average : {"macro", "weighted", "micro"} or None, default "macro"
        With more than two classes: take their mean; weight that mean by their true sizes; pool them in one ranking;
        or give a value for each.
    max_fpr : float, optional
        For two classes, give the area up to this false positive rate, rescaled so that chance is 1/2.
    multi_class : {"raise", "ovr", "ovo"}, default "raise"
        With more than two classes, set each against the rest ("ovr") or against each other class ("ovo").
    labels : array-like, optional
        All the classes in sorted order, in case `y_true` lacks some.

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
    read = read_for_measure(y_true, noise, sample_weight, classes=classes, also=named)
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
    return read.reported("AUC", value, misfit=misfit, clip=clip)


@with_common_parameters
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The mean precision at the scores of the true positives.

    Parameters
    ----------
    average : {"macro", "weighted", "micro"} or None, default "macro"
        With more than two classes: take their mean; weight that mean by their true sizes; pool them in one ranking;
        or give a value for each.
    pos_label : label, optional
        The positive class. Two classes need it unless they are 0/1, -1/+1 or boolean. Of more, it picks out one.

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
    labels = read_for_measure(y_true, noise, sample_weight, classes=classes).with_positive(pos_label)
    scored = ScoredRows.read(labels, y_score)
    if len(labels.classes) > 2 and pos_label is None:
        value, misfit = scored.one_against_rest(Ranked.average_precision, average)
    else:
        ranked, misfit = scored.ranking(positive_code(labels.classes, pos_label))
        value = np.nan_to_num(ranked.average_precision().value)
    return labels.reported("average precision", value, misfit=misfit, clip=clip)


@with_common_parameters
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    classes: ArrayLike | None = None,
    noise: Noise = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ROC curve of one class against the rest.

    For two classes these are equations 10 and 11 of Blanchard et al. at each threshold, made monotone.

    Parameters
    ----------
    drop_intermediate : bool, default True
        Leave out points that lie midway on a straight line between their neighbours.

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
    ranked = _one_class(y_true, y_score, pos_label=pos_label, sample_weight=sample_weight, classes=classes, noise=noise)
    positives, negatives = ranked.cumulative()
    keep = np.ones(len(positives), dtype=bool)
    if drop_intermediate:
        keep[1:-1] = (np.diff(positives, 2) != 0) | (np.diff(negatives, 2) != 0)
    fpr = divide(np.append(0, negatives[keep]), negatives[-1], empty=np.nan)
    tpr = divide(np.append(0, positives[keep]), positives[-1], empty=np.nan)
    return fpr, tpr, np.r_[np.inf, ranked.thresholds[keep]]


@with_common_parameters
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    classes: ArrayLike | None = None,
    noise: Noise = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision and recall at each threshold, for one class against the rest.

    Parameters
    ----------
    drop_intermediate : bool, default False
        Leave out points that have the same recall as both their neighbours.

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
    ranked = _one_class(y_true, y_score, pos_label=pos_label, sample_weight=sample_weight, classes=classes, noise=noise)
    recall, precision = ranked.recall_and_precision()
    keep = np.ones(len(recall), dtype=bool)
    if drop_intermediate:
        positives, _ = ranked.cumulative()
        moves = np.diff(positives) != 0
        keep[1:-1] = moves[:-1] | moves[1:]
    rising = np.flatnonzero(keep)[::-1]
    return np.append(precision[rising], 1), np.append(recall[rising], 0), ranked.thresholds[rising]


@with_common_parameters
def abstention_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    certainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    noise: Noise = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The error among the answers against the share answered, if the least certain rows get no answer.

    Parameters
    ----------
    certainty : array-like of shape (rows,)
        Any number that is higher where the model is surer.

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
    labels = read_for_measure(y_true, noise, sample_weight, classes=classes, also=[per_row("y_pred", y_pred)])
    column = read_scores("certainty", per_row("certainty", certainty), labels.classes, len(labels.rows))
    answers = read_answers(y_pred, None, classes=labels.classes, given=labels.rows.given, are_named=labels.are_named)
    labels = labels.judging(answers.predicted)
    rows = labels.counted(predicted=answers.predicted, certainty=column[:, 0])
    right = rows.column(lambda block: right_weights(block, block.extra["predicted"], labels.truth))
    ranked = Ranked.of(rows.extra["certainty"], rows.weight, right)
    misfit = MisfitTest(labels.truth, typical_weight(rows.weight)).rejects_answers(ranked)
    labels.warn_about("accuracy", right.sum() / rows.weight.sum(), misfit=misfit)
    answered = ranked.rows.cumsum()
    _, accuracy = ranked.recall_and_precision()
    return answered / answered[-1], 1 - accuracy, ranked.thresholds


def _one_class(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any,
    sample_weight: ArrayLike | None,
    classes: Any,
    noise: Noise,
) -> Ranked:
    labels = read_for_measure(y_true, noise, sample_weight, classes=classes).with_positive(pos_label)
    ranked, misfit = ScoredRows.read(labels, y_score).ranking(positive_code(labels.classes, pos_label))
    labels.warn_about("AUC", ranked.auc().value, misfit=misfit)
    return ranked
