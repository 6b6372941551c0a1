"""From the arguments as users pass them to `Rows`. Nothing else here needs to know that they were arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import InputError, Notice, Position, listed
from demur._core.labels import MISSING, by_class_names, check_not_joined, codes_of, in_order, per_row
from demur._core.limits import MAX_CLASSES, check_size
from demur._core.rows import Block
from demur._core.validation import NOT_NUMBERS, checked_weights
from demur.metrics.cautions import range_notices
from demur.metrics.copied_labels import copy_notices
from demur.metrics.study import Answers, counted
from demur.metrics.truth import Noise, Truth, cautions, checked_noise, resolve_noise
from demur.noise.estimate_holder import combined_labels

NOTHING_TO_MEASURE = "y_true has no label on any row that has a weight. There is nothing to measure against."
_OTHER_CLASS = {0: 1, -1: 1, 1: 0}  # of the pairs whose positive class goes without saying


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels:
    """The test labels, and how to see through them.

    If an estimate came from these rows, `rows` carries its scores and clusters.
    """

    classes: np.ndarray
    rows: Block
    truth: Truth
    unlabelled: int

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (*label_notices(self.unlabelled, self.truth), *self.truth.doubts)

    def judging(self, predicted: np.ndarray) -> "Labels":
        """With a warning if the predictions are these labels. With no noise, a measure is as silent as scikit-learn."""
        if self.truth.basis == "given-labels":
            return self
        copied = copy_notices(self.rows, lambda block: predicted[block.position], self.truth, whose="The predictions")
        return replace(self, truth=replace(self.truth, doubts=(*self.truth.doubts, *copied)))

    def warn_about(self, name: str, value: ArrayLike, *, misfit: bool, clip: bool = True) -> None:
        """Raise the warnings that go with one measure. Whoever asks for it unclipped expects it to leave its range."""
        for notice in [*self.notices, *range_notices({name: value} if clip else {}, misfit=misfit)]:
            notice.warn()

    def reported(self, name: str, value: Any, *, misfit: bool, clip: bool) -> Any:
        """A measure that belongs between 0 and 1 as the caller gets it, a float or an array, after any warnings."""
        self.warn_about(name, value, misfit=misfit, clip=clip)
        value = np.clip(value, 0, 1) if clip else value
        return value if np.ndim(value) else float(value)

    def counted(self, **columns: np.ndarray) -> Block:
        """The rows that count, with these columns."""
        return counted(self.rows.attach(**columns))

    def with_positive(self, pos_label: Any) -> "Labels":
        """With a second class, if the labels show only one, as a small fold may, and the other can be told."""
        if len(self.classes) > 1:
            return self
        (only,) = self.classes.tolist()
        absent = _OTHER_CLASS.get(only) if pos_label is None else pos_label
        if absent is None or absent == only:
            return self
        values = np.full(len(self.rows), only, dtype=object)
        values[self.rows.given == MISSING] = None
        return read_labels(values, None, self.rows.weight, also=[per_row("pos_label", [absent])])


def no_scores(rows: int, classes: int) -> np.ndarray:
    """Scores for a block that has none. Their width sets the size of its chunks, and a broadcast takes no memory."""
    return np.broadcast_to(0.0, (rows, classes))


def read_labels(
    y_true: Any, noise: Noise, sample_weight: Any, *, also: Iterable[np.ndarray] = (), X: Any = None
) -> Labels:
    """With no noise, the classes are those in `y_true` and in the arrays of `also`."""
    noise = checked_noise(noise)
    labels = per_row("y_true", combined_labels(y_true, noise))
    check_size(len(labels), 2)
    if not len(labels):
        raise InputError("y_true has no labels. Give one for each row.")
    classes = _classes_in([labels, *also]) if noise is None else noise.classes
    given = codes_of("y_true", labels, classes)
    weight = checked_weights(sample_weight, len(labels))
    if not weight[given >= 0].any():
        raise InputError(NOTHING_TO_MEASURE)
    as_passed = y_true if isinstance(y_true, pd.Series) else labels
    truth = resolve_noise(noise, X, as_passed, classes=classes, given=given)
    if truth.same_rows and truth.estimate is not None:
        rows = replace(cast(Block, truth.estimate._rows), weight=weight)
    else:
        scores = no_scores(len(given), len(classes))
        rows = Block(position=np.arange(len(given)), given=given, scores=scores, weight=weight)
    return Labels(classes=classes, rows=rows, truth=truth, unlabelled=int((given < 0).sum()))


def label_notices(unlabelled: int, truth: Truth) -> list[Notice]:
    """What to know about the labels and their correction, whatever the model."""
    notices = list(cautions(truth))
    if unlabelled:
        notices.insert(0, Notice("missing_labels", f"{unlabelled:,} rows have no label and are left out."))
    return notices


def read_answers(
    y_pred: Any,
    abstained: Any,
    *,
    classes: np.ndarray,
    given: np.ndarray,
    y_pred_name: str = "y_pred",
    abstained_name: str = "abstained",
) -> Answers:
    """Every row that has a `given` label needs a prediction or an abstention."""
    predicted = codes_of(y_pred_name, per_row(y_pred_name, y_pred, len(given)), classes)
    mask = np.zeros(len(given), dtype=bool) if abstained is None else per_row(abstained_name, abstained, len(given))
    if pd.isna(mask).any() or not set(pd.unique(mask).tolist()) <= {0, 1}:
        raise InputError(f"{abstained_name} must be True or False for each row, not {listed(pd.unique(mask))}.")
    action = np.where(mask.astype(bool), len(classes), predicted)
    gaps = (action == MISSING) & (given >= 0)
    if gaps.any():
        raise InputError(
            f"{y_pred_name} is missing at ",
            Position(int(gaps.argmax())),
            f". If the model gave no answer, say so in {abstained_name}.",
        )
    return Answers(predicted=predicted, action=action)


def read_scores(name: str, scores: Any, classes: np.ndarray, rows: int) -> np.ndarray:
    """(rows, 1) or (rows, classes). A data frame's columns may be named after the classes, in any order."""
    scores = by_class_names(scores, classes)
    try:
        values = np.asarray(scores)
        values = values if values.dtype.kind == "f" else values.astype(float)
    except NOT_NUMBERS:
        raise InputError(f"{name} must hold numbers.") from None
    if values.shape not in ((rows,), (rows, 1), (rows, len(classes))):
        raise InputError(
            f"{name} must hold a score for each of the {rows:,} rows, or a column of them for each of the classes "
            f"{listed(classes)}, but has shape {values.shape}."
        )
    values = values.reshape(rows, -1)
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise InputError(
            f"{name} is NaN or infinite at ", Position(int(finite.argmin())), ". Score that row or leave it out."
        )
    return values


def _classes_in(arrays: Iterable[np.ndarray]) -> np.ndarray:
    names = {name for values in arrays for name in pd.factorize(values)[1].tolist()}
    if len({isinstance(name, str) for name in names}) > 1:
        raise InputError(f"The labels and predictions mix text and other values ({listed(names)}). Use one type.")
    fractions = [name for name in names if isinstance(name, float) and not name.is_integer()]
    if fractions:
        raise InputError(f"{listed(fractions, 3)} look like scores. Labels and predictions must be classes.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{len(names):,} classes are past the limit of {MAX_CLASSES:,}. Merge the rare ones.")
    check_not_joined(dict.fromkeys(names, 1))
    return np.array(in_order(np.array(list(names), dtype=object)).tolist())
