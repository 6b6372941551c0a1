"""The per-row arguments of an audit, checked before any work is done."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import fold
from demur._core.errors import Argument, InputError, Notice, listed, quoted
from demur._core.frames import collected, column_names, without_columns
from demur._core.labels import MISSING, answer_codes, encode_labels, index_notices, per_row, row_weights, trusted_mask
from demur._core.limits import check_size
from demur.noise.estimate import NoiseEstimate
from demur.scoring.features import row_count

LEAST_ROWS = 20  # labelled ones, for an estimate


@dataclass(frozen=True)
class Labelled:
    """Labels are held as codes: positions among the classes, and negative where missing."""

    classes: np.ndarray  # sorted
    given: np.ndarray
    weight: np.ndarray  # averages 1
    trusted: np.ndarray  # for each class, whether that given label is always right
    groups: np.ndarray | None
    answers: np.ndarray | None  # checked labels
    by: np.ndarray | None
    notices: tuple[Notice, ...]

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        trusted_labels: Any = (),
        groups: Any = None,
        true_labels: Any = None,
        by: Any = None,
    ) -> Self:
        """`X` is only compared with the others, for its length and its index."""
        rows = row_count(X)
        check_size(rows, 2)  # before any work is done on the labels
        classes, given = encode_labels(per_row("y", y, rows))
        check_size(rows, len(classes))
        weight = row_weights(sample_weight, rows)
        labelled = given >= 0
        check_class_weights(np.bincount(given[labelled], weight[labelled]), classes)
        others = {"y": y, "sample_weight": sample_weight, "groups": groups, "true_labels": true_labels, "by": by}
        return cls(
            classes=classes,
            given=given,
            weight=weight,
            trusted=trusted_mask(trusted_labels, classes),
            groups=None if groups is None else per_row("groups", groups, rows),
            answers=None if true_labels is None else answer_codes(per_row("true_labels", true_labels, rows), classes),
            by=None if by is None else per_row("by", by, rows),
            notices=(*index_notices({"X": X, **others}), *class_notices(classes)),
        )

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.given[self.given >= 0], minlength=len(self.classes))

    def repaired(self, noise: Any) -> np.ndarray:
        """The given labels, with checked ones in their place: those passed here, or a check of these same rows."""
        answers = np.full(len(self.given), MISSING) if self.answers is None else self.answers.copy()
        if (
            isinstance(noise, NoiseEstimate)
            and noise._beliefs is not None
            and noise._came_from(self.classes, self.given)
        ):
            answers[noise._beliefs.positions] = noise._beliefs.answers
        return np.where((answers >= 0) & (answers < len(self.classes)), answers, self.given)


def check_enough_rows(labelled_rows: int) -> None:
    if labelled_rows < LEAST_ROWS:
        raise InputError(
            f"{labelled_rows} labelled rows are too few: an estimate needs {LEAST_ROWS}, and hundreds to be useful. "
            "Check so few rows by hand."
        )


def check_class_weights(totals: np.ndarray, classes: np.ndarray) -> None:
    """`totals` is zero for a class exactly when none of its rows has any weight."""
    weightless = classes[totals == 0]
    if len(weightless):
        raise InputError(Argument("sample_weight"), f" is zero for every row of the class {listed(weightless)}.")


def allowed_flips(trusted: np.ndarray) -> np.ndarray:
    """`[i, j]`: whether true class i can be given label j. A trusted label only goes to its own class."""
    return ~trusted | np.eye(len(trusted), dtype=bool)


def split_off(X: Any, **arguments: Any) -> tuple[Any, dict[str, Any]]:
    """Resolve the arguments that name a column of X, and take those columns out of the features."""
    X = collected(X)
    names = {key: name for key, name in arguments.items() if isinstance(name, str)}
    for key, name in names.items():
        if name not in column_names(X):
            raise InputError(
                f"{key}={quoted(name)} is not a column of X. Pass a column's name, or one value for each row."
            )
    if not names:
        return X, arguments
    columns = {key: X[name] for key, name in names.items()}
    return without_columns(X, list(dict.fromkeys(names.values()))), arguments | columns


def class_notices(classes: np.ndarray) -> list[Notice]:
    """Warnings of classes that may be none."""
    return [*_spelling_notices(classes), *_minus_one_notices(classes)]


def _minus_one_notices(classes: np.ndarray) -> list[Notice]:
    """scikit-learn, pandas and Hugging Face's datasets all write -1 for no label, among classes that count from 0."""
    names = {as_text(label).strip().removesuffix(".0") for label in classes.tolist()}
    others = names - {"-1"}
    if "-1" not in names or "0" not in others or len(others) < 2 or not all(map(str.isdecimal, others)):
        return []
    message = (
        'The label -1 was taken as a class. Beside classes that count from 0, it often means "none". If it does here, '
        "make those labels missing: empty in a file, or None in Python."
    )
    return [Notice("minus_one_label", message)]


def _spelling_notices(classes: np.ndarray) -> list[Notice]:
    """A warning of classes that a file's reader would have taken for one."""
    alike = pd.Series([fold(str(label)) for label in classes.tolist()]).duplicated(keep=False).to_numpy()
    message = (
        f"The classes {listed(classes[alike])} differ only in case, spaces or the way that a number is written. "
        "If they are one class, merge them."
    )
    return [Notice("similar_labels", message)] if alike.any() else []
