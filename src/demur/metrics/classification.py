"""scikit-learn's measures of predicted classes, as they would be on true labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.frames import as_column
from demur._core.labels import codes_of, per_row, positive_code
from demur._core.validation import PerClass
from demur.metrics import confusion
from demur.metrics.arguments import Labels, read_answers, read_for_measure, with_common_parameters
from demur.metrics.cautions import MisfitTest, undefined_notice
from demur.metrics.confusion import AVERAGES, averaged, denominators, divide, true_prices, true_table
from demur.metrics.truth import Noise, typical_weight

_NORMALIZED_AXIS = {"true": 1, "pred": 0, "all": None}


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionCounts:
    labels: Labels
    table: np.ndarray  # by true class and action, unclipped
    seen: np.ndarray  # the classes that scikit-learn would know of
    misfit: bool

    @classmethod
    def read(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        abstained: ArrayLike | None,
        classes: ArrayLike | None,
        noise: Noise,
        sample_weight: ArrayLike | None,
        named: ArrayLike | None = None,
        pos_label: Any = None,
    ) -> Self:
        """`named` lists classes that count although no row may have them."""
        also = [per_row("y_pred", y_pred)]
        if named is not None:
            also.append(per_row("labels", named))
        as_seen = read_for_measure(y_true, noise, sample_weight, classes=classes, also=also)
        labels = as_seen.with_positive(pos_label)
        answers = read_answers(
            y_pred, abstained, classes=labels.classes, given=labels.rows.given, are_named=labels.are_named
        )
        labels = labels.judging(answers.predicted)
        rows = labels.counted(action=answers.action)
        table = rows.total(lambda block: true_table(block, block.extra["action"], labels.truth))
        misfit = MisfitTest(labels.truth, typical_weight(rows.weight)).rejects_table(table)
        return cls(labels=labels, table=table, seen=as_seen.classes, misfit=misfit)

    def chosen(self, labels: ArrayLike | None) -> np.ndarray:
        """The codes of the classes that the argument `labels` asks for."""
        chosen = codes_of("labels", self.seen if labels is None else labels, self.labels.classes)
        if not len(chosen) or chosen.min() < 0:
            raise InputError(f"labels must name one or more of the classes {listed(self.labels.classes)}.")
        return chosen

    def reported(self, name: str, value: np.ndarray, *, clip: bool) -> Any:
        """The value as the caller gets it, after any warnings."""
        return self.labels.reported(name, value, misfit=self.misfit, clip=clip)


@with_common_parameters
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
    abstained: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> np.ndarray:
    """Rows by true class and prediction.

    Under flip rates, the counts by given label are multiplied by the inverse of the flip matrix.

    Parameters
    ----------
    normalize : {"true", "pred", "all"}, optional
        Make each row, each column or the whole matrix sum to 1.
    abstained : array-like of bool of shape (rows,), optional
        True where the model gave no answer. A last column then holds those rows.
    clip : bool, default True
        Keep cells from going negative, while each column keeps its sum. False leaves the counts unbiased.

    Returns
    -------
    ndarray of shape (classes, classes) or (classes, classes + 1)
        Weights by true class and prediction. They are integers if there is no noise and the weights are.

    References
    ----------
    Natarajan, Dhillon, Ravikumar and Tewari (2013). Learning with noisy labels.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> given = [0] * 9 + [1] + [0] * 3 + [1] * 7
    >>> predicted = [0] * 10 + [1] * 10
    >>> confusion_matrix(given, predicted, noise=NoiseModel.from_flip_rates([0.1, 0.3])).round(9).tolist()
    [[10.0, 0.0], [0.0, 10.0]]
    """
    if normalize is not None and normalize not in _NORMALIZED_AXIS:
        raise InputError(f"normalize must be None or one of {listed(_NORMALIZED_AXIS)}, not {normalize!r}.")
    counts = PredictionCounts.read(
        y_true, y_pred, abstained=abstained, classes=classes, noise=noise, sample_weight=sample_weight, named=labels
    )
    counts.labels.warn_about("accuracy", confusion.accuracy(counts.table).value, misfit=counts.misfit, clip=clip)
    chosen = counts.chosen(labels)
    actions = chosen if abstained is None else np.append(chosen, -1)
    table = confusion.in_range(counts.table) if clip else counts.table
    table = table[np.ix_(chosen, actions)]
    if normalize is not None:
        return divide(table, table.sum(axis=_NORMALIZED_AXIS[normalize], keepdims=True), empty=0)
    whole_weights = sample_weight is None or np.asarray(as_column(sample_weight)).dtype.kind in "iub"
    return table.astype(np.int64) if noise is None and whole_weights else table


@with_common_parameters
def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    abstained: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> float:
    """The share of answered rows that are right, or their number.

    Parameters
    ----------
    normalize : bool, default True
        False gives the weight of the right answers in place of their share.

    Returns
    -------
    float
        The accuracy on true labels. The share is NaN if no row is answered.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> round(accuracy_score([0, 0, 1, 1], [0, 0, 1, 0], noise=NoiseModel.from_flip_rates([0.1, 0.1])), 4)
    0.8125
    """
    counts = PredictionCounts.read(
        y_true, y_pred, abstained=abstained, classes=classes, noise=noise, sample_weight=sample_weight
    )
    accuracy = confusion.accuracy(counts.table)
    share = counts.reported("accuracy", accuracy.value, clip=clip)
    if normalize:
        return share
    right = confusion.hits(counts.table).sum()
    return float(np.clip(right, 0, accuracy.support) if clip else right)


@with_common_parameters
def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
    abstained: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> float:
    """The mean recall of the true classes.

    Parameters
    ----------
    adjusted : bool, default False
        Rescale the result so that chance is 0 and the best is 1.

    Returns
    -------
    float
        The balanced accuracy on true labels, over the classes that have answered rows.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> predicted = [0] * 100 + [1] * 100
    >>> round(balanced_accuracy_score(given, predicted, noise=noise), 3)
    0.884
    """
    counts = PredictionCounts.read(
        y_true, y_pred, abstained=abstained, classes=classes, noise=noise, sample_weight=sample_weight
    )
    unclipped = confusion.balanced_accuracy(counts.table, winsorize=clip).value
    value = counts.reported("balanced accuracy", unclipped, clip=clip)
    if not adjusted:
        return value
    present = (confusion.denominators("recall", counts.table) > 0).sum()
    return float(divide(value * present - 1, present - 1, empty=np.nan))


@with_common_parameters
def expected_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    abstained: ArrayLike | None = None,
    reject_cost: float | None = None,
    error_costs: PerClass | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> float:
    """The mean cost per row of errors and abstentions.

    Parameters
    ----------
    abstained : array-like of bool of shape (rows,), optional
        True where the model gave no answer.
    reject_cost : float, optional
        The price of abstaining, where an error costs 1. It is needed if the model abstains on any row.
    error_costs : mapping or array-like of shape (classes, classes), optional
        The cost of an error on each true class, or a matrix `[true, predicted]` in sorted order. The default is 1.

    Returns
    -------
    float
        The cost on true labels. Its range is from 0 to the highest price.

    Examples
    --------
    >>> expected_cost([0, 0, 1, 1], [0, 1, 1, 0], abstained=[False, False, False, True], reject_cost=0.2)
    0.3
    """
    named = list(error_costs) if isinstance(error_costs, Mapping) else None
    counts = PredictionCounts.read(
        y_true, y_pred, abstained=abstained, classes=classes, noise=noise, sample_weight=sample_weight, named=named
    )
    abstains = bool(counts.table[:, -1].any())
    prices = true_prices(counts.labels.classes, reject_cost=reject_cost, error_costs=error_costs, abstains=abstains)
    highest = prices.max() or 1.0
    share = confusion.cost(counts.table, prices / highest).value
    return float(counts.reported("cost, over the highest price,", share, clip=clip) * highest)


@with_common_parameters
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
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The share of the rows predicted as a class that truly belong to it.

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
        y_true,
        y_pred,
        abstained=abstained,
        classes=classes,
        noise=noise,
        sample_weight=sample_weight,
        named=labels,
        pos_label=pos_label,
    )
    chosen = _chosen(counts, labels=labels, pos_label=pos_label, average=average)
    return _averaged("precision", counts, chosen=chosen, average=average, zero_division=zero_division, clip=clip)


@with_common_parameters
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
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The share of a true class's answered rows that are predicted as it.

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
        y_true,
        y_pred,
        abstained=abstained,
        classes=classes,
        noise=noise,
        sample_weight=sample_weight,
        named=labels,
        pos_label=pos_label,
    )
    chosen = _chosen(counts, labels=labels, pos_label=pos_label, average=average)
    return _averaged("recall", counts, chosen=chosen, average=average, zero_division=zero_division, clip=clip)


@with_common_parameters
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
    classes: ArrayLike | None = None,
    noise: Noise = None,
    clip: bool = True,
) -> Any:
    """The harmonic mean of precision and recall.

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
        y_true,
        y_pred,
        abstained=abstained,
        classes=classes,
        noise=noise,
        sample_weight=sample_weight,
        named=labels,
        pos_label=pos_label,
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
