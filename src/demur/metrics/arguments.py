"""From the arguments as users pass them to `Rows`. Nothing else here needs to know that they were arrays."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, Position, listed
from demur._core.labels import MISSING, by_class_names, codes_of, per_row, positive_code
from demur._core.limits import MAX_CLASSES, check_size
from demur._core.rows import Block
from demur._core.validation import checked_weights
from demur.metrics.truth import Truth, cautions, check_noise, truth_of
from demur.noise.estimate import NoiseEstimate, findings_of


@dataclass(frozen=True, eq=False)
class Labels:
    """The test labels, and how to see through them.

    If an estimate came from these rows, `rows` carries its scores and clusters.
    """

    classes: np.ndarray
    rows: Block
    truth: Truth
    notices: tuple[Notice, ...]

    def counted(self, **columns: np.ndarray) -> Block:
        """The rows that count, with these columns."""
        return counted(self.rows.attach(**columns))

    def with_positive(self, pos_label: Any) -> "Labels":
        """With a second class, if the labels show only one, as a small fold may, and the other can be told."""
        absent = pos_label if pos_label is not None else {0: 1, -1: 1, 1: 0}.get(self.classes.tolist()[0])
        if len(self.classes) > 1 or absent is None or absent in self.classes.tolist():
            return self
        values = np.array([self.classes.tolist()[0], None], dtype=object)[self.rows.given]
        return read_labels(values, None, self.rows.weight, also=[per_row("pos_label", [absent])])


def counted(block: Block) -> Block:
    """The rows that have a label and some weight."""
    keep = (block.given >= 0) & (block.weight > 0)
    return block if keep.all() else block[keep]


def read_labels(y_true: Any, noise: Any, sample_weight: Any, *, also: Iterable[Any] = ()) -> Labels:
    """With no noise, the classes are those in `y_true` and in the arrays of `also`."""
    check_noise(noise)
    labels = per_row("y_true", y_true)
    check_size(len(labels), 2)
    if not len(labels):
        raise InputError("y_true has no labels. Give one for each row.")
    classes = _classes_in([labels, *also]) if noise is None else noise.classes
    given, weight = codes_of("y_true", labels, classes), checked_weights(sample_weight, len(labels))
    if not weight[given >= 0].any():
        raise InputError("y_true has no label on any row that has a weight. There is nothing to measure against.")
    # The width of `scores` sets the size of the chunks, and a broadcast takes no memory.
    rows = Block(np.arange(len(given)), given, np.broadcast_to(0.0, (len(given), len(classes))), weight)
    same_rows = isinstance(noise, NoiseEstimate) and findings_of(noise).came_from(classes, given)
    if same_rows:
        rows = replace(findings_of(noise).rows, weight=weight)
    truth = truth_of(noise, len(classes), same_rows=same_rows)
    return Labels(classes, rows, truth, (*missing_notices(int((given < 0).sum())), *cautions(truth)))


def missing_notices(missing: int) -> list[Notice]:
    return [Notice("missing_labels", f"{missing:,} rows have no label and are left out.")] if missing else []


def read_answers(
    y_pred: Any, abstained: Any, labels: Labels, names: tuple[str, str] = ("y_pred", "abstained")
) -> tuple[np.ndarray, np.ndarray]:
    """Codes of the predictions, and of the actions, where abstaining is one past the last class."""
    rows = len(labels.rows)
    predicted = codes_of(names[0], per_row(names[0], y_pred, rows), labels.classes)
    mask = np.zeros(rows, dtype=bool) if abstained is None else per_row(names[1], abstained, rows)
    if pd.isna(mask).any() or not set(pd.unique(mask).tolist()) <= {0, 1}:
        raise InputError(f"{names[1]} must be True or False for each row, not {listed(pd.unique(mask))}.")
    actions = np.where(mask.astype(bool), len(labels.classes), predicted)
    if (gaps := (actions == MISSING) & (labels.rows.given >= 0)).any():
        raise InputError(
            f"{names[0]} is missing at ",
            Position(int(gaps.argmax())),
            f". If the model gave no answer, say so in {names[1]}.",
        )
    return predicted, actions


def read_scores(name: str, scores: Any, classes: np.ndarray, rows: int) -> np.ndarray:
    """(rows, 1) or (rows, classes). A data frame's columns may be named after the classes, in any order."""
    scores = by_class_names(scores, classes)
    try:
        values = np.asarray(scores)
        values = values if values.dtype.kind == "f" else values.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers.") from None
    if values.shape not in ((rows,), (rows, 1), (rows, len(classes))):
        raise InputError(
            f"{name} must hold a score for each of the {rows:,} rows, or a column of them for each of the classes "
            f"{listed(classes)}, but has shape {values.shape}."
        )
    values = values.reshape(rows, -1)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise InputError(
            f"{name} is NaN or infinite at ", Position(int(finite.argmin())), ". Score that row or leave it out."
        )
    return values


def obvious_positive(classes: np.ndarray) -> int | None:
    """The positive class, if it goes without saying."""
    with suppress(InputError):
        return positive_code(classes, None)
    return None


def _classes_in(arrays: Iterable[np.ndarray]) -> np.ndarray:
    names = {name for values in arrays for name in pd.factorize(values)[1].tolist()}
    if len({isinstance(name, str) for name in names}) > 1:
        raise InputError(f"The labels and predictions mix text and other values ({listed(names)}). Use one type.")
    if fractions := [name for name in names if isinstance(name, float) and not name.is_integer()]:
        raise InputError(f"{listed(fractions, 3)} look like scores. Labels and predictions must be classes.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{len(names):,} classes are past the limit of {MAX_CLASSES:,}. Merge the rare ones.")
    return np.array(sorted(names))
