"""scikit-learn's measures and curves of scores, as they would be on true labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.labels import per_row, positive_code
from demur._core.rows import Block
from demur.metrics.arguments import Labels, read_answers, read_labels, read_scores
from demur.metrics.confusion import Share, mean, ratio
from demur.metrics.misfit import Misfit, typical_weight
from demur.metrics.of_predictions import reported, undefined_notice
from demur.metrics.ranking import Ranked, bins_of
from demur.metrics.truth import Truth

_AVERAGES = ("macro", "weighted", "micro", None)


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    noise: Any = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False positive rates, true positive rates and thresholds, for one class against the rest.

    For two classes these are equations 10 and 11 of Blanchard et al. at each threshold, made monotone.
    """
    ranked = _one_class(y_true, y_score, pos_label, sample_weight, noise)
    positives, negatives = ranked.running()
    keep = np.ones(len(positives), dtype=bool)
    if drop_intermediate:
        keep[1:-1] = (np.diff(positives, 2) != 0) | (np.diff(negatives, 2) != 0)
    fpr, tpr = (ratio(np.r_[0, one[keep]], one[-1], np.nan).value for one in (negatives, positives))
    return fpr, tpr, np.r_[np.inf, ranked.thresholds[keep]]


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    noise: Any = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision, recall and rising thresholds, for one class against the rest."""
    ranked = _one_class(y_true, y_score, pos_label, sample_weight, noise)
    recall, precision = ranked.precision_recall()
    keep = np.ones(len(recall), dtype=bool)
    if drop_intermediate:
        moves = np.diff(ranked.running()[0]) != 0
        keep[1:-1] = moves[:-1] | moves[1:]
    return np.r_[precision[keep][::-1], 1], np.r_[recall[keep][::-1], 0], ranked.thresholds[keep][::-1]


def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> Any:
    """The area under the ROC curve. For two classes, one score that rises with the second in sorted order."""
    scored = _Scored.read(y_true, y_score, sample_weight, noise, labels)
    classes = len(scored.labels.classes)
    if max_fpr is not None and not (classes <= 2 and 0 < max_fpr <= 1):
        raise InputError(f"max_fpr takes two classes, and must be above 0 and at most 1, not {max_fpr!r}.")
    if classes <= 2:
        ranked = scored.ranked(classes - 1)
        value = ranked.auc().value if max_fpr is None else ranked.partial_auc(max_fpr)
    elif multi_class == "ovr":
        value = scored.one_against_rest("auc", average)
    elif multi_class == "ovo" and average in ("macro", "weighted"):
        value = scored.one_against_one(weighted=average == "weighted")
    else:
        raise InputError(
            f"With {classes} classes, pass multi_class='ovr', or 'ovo' with a 'macro' or 'weighted' average."
        )
    return reported("AUC", value, scored.labels, scored.misfit, clip)


def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> Any:
    """The mean precision at the true positives. With a column of scores for each class, an average over them."""
    scored = _Scored.read(y_true, y_score, sample_weight, noise, pos_label=pos_label, needs_positive=True)
    classes = scored.labels.classes
    if len(classes) > 2 and pos_label is None:
        value = scored.one_against_rest("average_precision", average)
    else:
        value = np.nan_to_num(scored.ranked(positive_code(classes, pos_label)).average_precision().value)
    return reported("average precision", value, scored.labels, scored.misfit, clip)


def abstention_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    certainty: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    noise: Any = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share answered, the error among the answers, and the least `certainty` that gets an answer.

    >>> [part.round(2).tolist() for part in abstention_curve([0, 1, 1, 0], [0, 1, 0, 0], [0.9, 0.8, 0.7, 0.6])]
    [[0.25, 0.5, 0.75, 1.0], [0.0, 0.0, 0.33, 0.25], [0.9, 0.8, 0.7, 0.6]]
    """
    labels = read_labels(y_true, noise, sample_weight, also=[per_row("y_pred", y_pred)])
    sure = read_scores("certainty", per_row("certainty", certainty), labels.classes, len(labels.rows))
    rows = labels.counted(predicted=read_answers(y_pred, None, labels)[0], sure=sure[:, 0])
    right = rows.column(lambda block: right_answers(block, block.extra["predicted"], labels.truth))
    ranked, misfit = (
        Ranked.of(rows.extra["sure"], rows.weight, right),
        Misfit(labels.truth, typical_weight(rows.weight)),
    )
    misfit.test_answers(ranked)
    reported("accuracy", right.sum() / rows.weight.sum(), labels, misfit, clip=True)
    answered = ranked.rows.cumsum()
    return answered / answered[-1], 1 - ranked.precision_recall()[1], ranked.thresholds


def right_answers(block: Block, predicted: np.ndarray, truth: Truth) -> np.ndarray:
    """Each row's weight as a right answer."""
    return truth.weights(block)[np.arange(len(block)), predicted]


def _one_class(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any, noise: Any) -> Ranked:
    scored = _Scored.read(y_true, y_score, sample_weight, noise, pos_label=pos_label, needs_positive=True)
    ranked = scored.ranked(positive_code(scored.labels.classes, pos_label))
    reported("AUC", ranked.auc().value, scored.labels, scored.misfit, clip=True)
    return ranked


@dataclass(frozen=True, eq=False)
class _Scored:
    labels: Labels
    rows: Block
    misfit: Misfit

    @classmethod
    def read(
        cls,
        y_true: Any,
        y_score: Any,
        sample_weight: Any,
        noise: Any,
        named: Any = None,
        *,
        pos_label: Any = None,
        needs_positive: bool = False,
    ) -> Self:
        labels = read_labels(y_true, noise, sample_weight, also=[] if named is None else [per_row("labels", named)])
        if named is not None and list(named) != labels.classes.tolist():
            raise InputError(f"labels must list all the classes in sorted order: {listed(labels.classes)}.")
        if needs_positive:
            labels = labels.with_positive(pos_label)
        rows = labels.counted(score=read_scores("y_score", y_score, labels.classes, len(labels.rows)))
        return cls(labels, rows, Misfit(labels.truth, typical_weight(rows.weight)))

    def ranked(self, k: int) -> Ranked:
        return next(self.each([k]))

    def each(self, classes: Iterable[int]) -> Iterator[Ranked]:
        scores, wanted = self.rows.extra["score"], list(classes)
        if scores.shape[1] == 1 and len(wanted) > 1:
            raise InputError(f"y_score needs a column for each of the classes {listed(self.labels.classes)}.")
        for k, positives in zip(wanted, self.labels.truth.columns(self.rows, wanted), strict=True):
            ranked = Ranked.of(scores[:, k if scores.shape[1] > 1 else 0], self.rows.weight, positives)
            self.misfit.test_ranking(ranked, k)
            if np.isnan(ranked.auc().value):
                undefined_notice("ranking", self.labels.classes[[k]]).warn()
            yield ranked

    def one_against_rest(self, measure: str, average: str | None) -> np.ndarray:
        if average not in _AVERAGES:
            raise InputError(f"average must be one of {listed(_AVERAGES)}, not {average!r}.")
        classes = range(len(self.labels.classes))
        values, sizes = np.array([(getattr(one, measure)().value, one.positives.sum()) for one in self.each(classes)]).T
        if average == "micro":
            positives = np.concatenate(list(self.labels.truth.columns(self.rows, classes)))
            pooled = Ranked.of(self.rows.extra["score"].T.ravel(), np.tile(self.rows.weight, len(classes)), positives)
            return getattr(pooled, measure)().value
        return values if average is None else mean(Share(values, sizes), sizes if average == "weighted" else None).value

    def one_against_one(self, *, weighted: bool) -> np.ndarray:
        classes = len(self.labels.classes)
        weights = self.rows.column(self.labels.truth.weights)[:, :classes]
        sizes, wins = np.maximum(weights.sum(axis=0), 0), []
        for k, ranked in enumerate(self.each(range(classes))):
            above = ranked.positives.cumsum() - ranked.positives / 2
            wins.append(above[bins_of(self.rows.extra["score"][:, k], ranked.thresholds)] @ weights)
        pairs = ~np.eye(classes, dtype=bool)
        each = ratio(np.array(wins)[pairs], np.outer(sizes, sizes)[pairs], np.nan)
        return mean(each, np.add.outer(sizes, sizes)[pairs] if weighted else None).value
