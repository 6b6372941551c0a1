"""The splits on which RejectSVC is cross-validated."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold, check_cv

from demur._core.errors import InputError
from demur._core.frames import as_column

Split = tuple[np.ndarray, np.ndarray]


def checked_groups(groups: ArrayLike | None, rows: int) -> ArrayLike | None:
    """None, or one value for each row. A table of one column counts as that column."""
    groups = as_column(groups)
    if groups is None or np.shape(groups) == (rows,):
        return groups
    if np.shape(groups) == (rows, 1):
        return np.ravel(groups)
    raise InputError(f"groups needs one value for each of {rows:,} rows, not shape {np.shape(groups)}.")


def weighted_splits(
    cv: Any, X: Any, given: np.ndarray, *, weights: np.ndarray, groups: ArrayLike | None, random_state: Any
) -> list[Split]:
    """Training and held-out rows, without those that have no weight."""
    rows = np.arange(len(given))
    splits = []
    for train, test in _splitter(cv, given, groups=groups, random_state=random_state).split(X, given, groups):
        weighted_train = rows[train][weights[train] > 0]
        weighted_test = rows[test][weights[test] > 0]
        if len(weighted_train) and len(weighted_test):
            splits.append((weighted_train, weighted_test))
    if not splits:
        raise InputError("cv gives no split with weighted rows on both sides. Change it, or set alpha and threshold.")
    return splits


def _splitter(cv: Any, given: np.ndarray, *, groups: ArrayLike | None, random_state: Any) -> BaseCrossValidator:
    if not isinstance(cv, Integral):
        return check_cv(cv, given, classifier=True)
    if int(cv) < 2:
        raise InputError(f"cv must be 2 or more folds, a splitter or a list of splits, not {cv!r}.")
    most_folds = int(np.bincount(given).max())
    if groups is not None:
        most_folds = min(most_folds, len(np.unique(groups)))
    if most_folds < 2:
        raise InputError("There are too few rows or groups to cross-validate. Set alpha and threshold to numbers.")
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return kind(min(int(cv), most_folds), shuffle=random_state is not None, random_state=random_state)
