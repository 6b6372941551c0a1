"""scikit-learn's measures of predicted classes, as they would be on true labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import Argument, InputError, Notice, listed
from demur._core.labels import codes_of, per_row, positive_code
from demur._core.validation import PerClass, check_number
from demur.metrics import confusion
from demur.metrics.arguments import Labels, read_answers, read_labels
from demur.metrics.cost_scorer import cost_table
from demur.metrics.misfit import Misfit, typical_weight

AVERAGES = ("binary", "micro", "macro", "weighted", None)


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
    abstained: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> np.ndarray:
    """Rows by true class and prediction. With `abstained`, a last column holds the rows that got no answer.

    >>> from demur import NoiseModel
    >>> given, predicted = [0] * 9 + [1] + [0] * 3 + [1] * 7, [0] * 10 + [1] * 10
    >>> confusion_matrix(given, predicted, noise=NoiseModel.from_flip_rates([0.1, 0.3])).round(9).tolist()
    [[10.0, 0.0], [0.0, 10.0]]
    """
    axes = {"true": 1, "pred": 0, "all": None}
    if normalize is not None and normalize not in axes:
        raise InputError(f"normalize must be None or one of {listed(axes)}, not {normalize!r}.")
    counts = _Counts.read(y_true, y_pred, abstained, noise, sample_weight, labels)
    counts.finish("accuracy", confusion.accuracy(counts.table).value, clip)
    chosen = counts.chosen(labels)
    table = confusion.in_range(counts.table) if clip else counts.table
    table = table[np.ix_(chosen, chosen if abstained is None else np.r_[chosen, -1])]
    if normalize is not None:
        return confusion.ratio(table, table.sum(axis=axes[normalize], keepdims=True), 0).value
    whole = noise is None and (sample_weight is None or np.asarray(sample_weight).dtype.kind in "iub")
    return table.astype(np.int64) if whole else table


def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    abstained: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> float:
    """The share of answered rows that are right, or their number.

    >>> from demur import NoiseModel
    >>> round(accuracy_score([0, 0, 1, 1], [0, 0, 1, 0], noise=NoiseModel.from_flip_rates([0.1, 0.1])), 4)
    0.8125
    """
    counts = _Counts.read(y_true, y_pred, abstained, noise, sample_weight)
    share, rows = confusion.accuracy(counts.table)
    value, right = counts.finish("accuracy", share, clip), confusion.hits(counts.table).sum()
    return value if normalize else float(np.clip(right, 0, rows) if clip else right)


def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
    abstained: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> float:
    """The mean recall of the true classes. `adjusted` rescales it so that chance is 0."""
    counts = _Counts.read(y_true, y_pred, abstained, noise, sample_weight)
    value = counts.finish("balanced accuracy", confusion.balanced_accuracy(counts.table, tame=clip).value, clip)
    present = (confusion.parts("recall", counts.table)[1] > 0).sum()
    return float(confusion.ratio(value * present - 1, present - 1, np.nan).value) if adjusted else value


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: Any = "warn",
    abstained: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> Any:
    """The share of the rows predicted as a class that truly belong to it."""
    counts = _Counts.read(y_true, y_pred, abstained, noise, sample_weight, labels, pos_label)
    return counts.by_class("precision", labels, pos_label, average, zero_division, clip)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: Any = "warn",
    abstained: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> Any:
    """The share of a true class's answered rows that are predicted as it."""
    counts = _Counts.read(y_true, y_pred, abstained, noise, sample_weight, labels, pos_label)
    return counts.by_class("recall", labels, pos_label, average, zero_division, clip)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: Any = "warn",
    abstained: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> Any:
    """The harmonic mean of precision and recall."""
    counts = _Counts.read(y_true, y_pred, abstained, noise, sample_weight, labels, pos_label)
    return counts.by_class("f1", labels, pos_label, average, zero_division, clip)


def expected_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    abstained: ArrayLike | None = None,
    reject_cost: float | None = None,
    error_costs: PerClass | None = None,
    sample_weight: ArrayLike | None = None,
    noise: Any = None,
    clip: bool = True,
) -> float:
    """The mean cost per row of errors and abstentions. The costs are those of `cost_scorer`.

    >>> expected_cost([0, 0, 1, 1], [0, 1, 1, 0], abstained=[False, False, False, True], reject_cost=0.2)
    0.3
    """
    named = list(error_costs) if isinstance(error_costs, Mapping) else None
    counts = _Counts.read(y_true, y_pred, abstained, noise, sample_weight, named)
    prices = price_table(counts.labels.classes, reject_cost, error_costs, abstains=counts.table[:, -1].any())
    dearest = prices.max() or 1.0
    share = confusion.cost(counts.table, prices / dearest).value
    return float(counts.finish("cost, over the highest price,", share, clip) * dearest)


def price_table(
    classes: np.ndarray, reject_cost: float | None, error_costs: PerClass | None, *, abstains: Any
) -> np.ndarray:
    """Prices by true class and action."""
    if reject_cost is None and abstains:
        raise InputError(
            "The model abstains on some rows, so the cost needs ", Argument("reject_cost"), ": the price of abstaining."
        )
    return cost_table(
        classes, 0 if reject_cost is None else check_number("reject_cost", reject_cost), error_costs, None
    )


def reported(name: str, value: Any, labels: Labels, misfit: Misfit, clip: bool) -> Any:
    """A measure that belongs between 0 and 1, as the caller gets it, after any warnings."""
    for notice in [*labels.notices, *misfit.notices({name: value} if clip else {})]:
        notice.warn()
    value = np.clip(value, 0, 1) if clip else value
    return value if np.ndim(value) else float(value)


@dataclass(frozen=True, eq=False)
class _Counts:
    labels: Labels
    table: np.ndarray
    seen: np.ndarray  # the classes that scikit-learn would know of
    misfit: Misfit

    @classmethod
    def read(
        cls,
        y_true: Any,
        y_pred: Any,
        abstained: Any,
        noise: Any,
        sample_weight: Any,
        named: Any = None,
        pos_label: Any = None,
    ) -> Self:
        also = [per_row("y_pred", y_pred), *([] if named is None else [per_row("labels", named)])]
        labels = read_labels(y_true, noise, sample_weight, also=also)
        seen, labels = labels.classes, labels.with_positive(pos_label)
        rows = labels.counted(action=read_answers(y_pred, abstained, labels)[1])
        table = rows.total(lambda block: confusion.true_table(block, block.extra["action"], labels.truth))
        misfit = Misfit(labels.truth, typical_weight(rows.weight))
        misfit.test_table(table)
        return cls(labels, table, seen, misfit)

    def chosen(self, labels: Any) -> np.ndarray:
        chosen = codes_of("labels", self.seen if labels is None else labels, self.labels.classes)
        if not len(chosen) or chosen.min() < 0:
            raise InputError(f"labels must name one or more of the classes {listed(self.labels.classes)}.")
        return chosen

    def finish(self, name: str, value: Any, clip: bool) -> Any:
        return reported(name, value, self.labels, self.misfit, clip)

    def by_class(self, name: str, labels: Any, pos_label: Any, average: Any, zero_division: Any, clip: bool) -> Any:
        classes = self.labels.classes
        if average not in AVERAGES:
            raise InputError(f"average must be one of {listed(AVERAGES)}, not {average!r}.")
        if average == "binary" and len(classes) > 2:
            raise InputError(f"There are {len(classes)} classes, so choose an average from {listed(AVERAGES[1:])}.")
        if zero_division not in ("warn", 0, 1) and str(zero_division) != "nan":
            raise InputError(f"zero_division must be 'warn', 0, 1 or NaN, not {zero_division!r}.")
        chosen = np.array([positive_code(classes, pos_label)]) if average == "binary" else self.chosen(labels)
        undefined = confusion.parts(name, self.table)[1][chosen] <= 0
        if zero_division == "warn" and (undefined.all() if average == "micro" else undefined.any()):
            undefined_notice(name, classes[chosen[undefined]]).warn()
        empty = 0.0 if zero_division == "warn" else float(zero_division)
        return self.finish(name, confusion.averaged(name, self.table, average, chosen, empty=empty, tame=clip)[0], clip)


def undefined_notice(name: str, classes: np.ndarray) -> Notice:
    cause = {
        "precision": "the model never answers with that class",
        "ranking": "it needs rows of that class and of another",
    }.get(name, "no answered row is of that class")
    return Notice("undefined_measure", f"The {name} of {listed(classes)} is undefined: {cause}. Disregard its value.")
