"""The splits on which RejectSVC is cross-validated."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from demur._core.errors import InputError


def weighted_splits(
    cv: Any, X: Any, y: np.ndarray, weights: np.ndarray, groups: Any, random_state: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and held-out rows, without those that have no weight."""
    if groups is not None and np.shape(groups) != y.shape:
        raise InputError(f"groups needs one value for each of {len(y):,} rows, not shape {np.shape(groups)}.")
    rows, splits = np.arange(len(y)), []
    for split in _splitter(cv, y, groups, random_state).split(X, y, groups):
        train, test = (rows[part][weights[part] > 0] for part in split)
        if len(train) and len(test):
            splits.append((train, test))
    if not splits:
        raise InputError("cv gives no split with weighted rows on both sides. Change it, or set alpha and threshold.")
    return splits


def _splitter(cv: Any, y: np.ndarray, groups: Any, random_state: Any) -> Any:
    if not isinstance(cv, Integral):
        return check_cv(cv, y, classifier=True)
    if int(cv) < 2:
        raise InputError(f"cv must be 2 or more folds, a splitter or a list of splits, not {cv!r}.")
    most = np.unique(y, return_counts=True)[1].max()
    most = most if groups is None else min(most, len(np.unique(groups)))
    if most < 2:
        raise InputError("There are too few rows or groups to cross-validate. Set alpha and threshold to numbers.")
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return kind(min(int(cv), int(most)), shuffle=random_state is not None, random_state=random_state)
