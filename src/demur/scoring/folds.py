"""Folds that keep groups and duplicate rows together, so that no row's label can leak into its own score."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from demur.errors import InputError
from demur.noise.rows import lottery

Split = tuple[np.ndarray, np.ndarray]


def find_clusters(hashes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A code for each row, shared by rows that are linked through equal features or a common group."""
    rows = len(hashes)
    copies = pd.factorize(hashes)[0]
    copies = np.where(is_common(np.bincount(copies), rows)[copies], rows + np.arange(rows), copies)
    if groups is None:
        return pd.factorize(copies)[0]
    codes = pd.factorize(groups)[0]
    grouped = codes >= 0
    links = sparse.coo_array((np.ones(grouped.sum()), (copies[grouped], 2 * rows + codes[grouped])), (3 * rows,) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][copies])[0]


def is_common(repeats: np.ndarray, rows: int) -> np.ndarray:
    """Whether rows repeated so often are a common combination of discrete features, rather than copies of a record.

    Keeping those together would hide the combination from the very model that has to score it.
    """
    return repeats > max(20, rows / 200)


def make_splits(cv: Any, X: Any, given: np.ndarray, groups: Any, clusters: np.ndarray, seed: int) -> list[Split]:
    """Training and test positions, such that each row is tested once and no cluster is on both sides."""
    if cv is None or isinstance(cv, Integral):
        fold = _dealt(5 if cv is None else int(cv), given, clusters, seed)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]
    positions = np.arange(len(given))
    splits = [(positions[train], positions[test]) for train, test in check_cv(cv).split(X, given, groups)]
    if not splits or (np.bincount(np.concatenate([test for _, test in splits]), minlength=len(given)) != 1).any():
        raise InputError("cv must put each row in exactly one test set, as KFold does, so that each gets one score.")
    splits = [(train[~np.isin(clusters[train], clusters[test])], test) for train, test in splits]
    if not all(len(train) for train, _ in splits):
        raise InputError("cv leaves a fold no rows to train on once groups and duplicates are kept apart. Use cv=5.")
    return splits


def _dealt(folds: int, given: np.ndarray, clusters: np.ndarray, seed: int) -> np.ndarray:
    """Deal the clusters out in turn, by class and size, which balances both."""
    sizes = np.bincount(clusters)
    if folds < 2:
        raise InputError(f"cv must be at least 2 folds, not {folds}.")
    if len(sizes) < 2:
        raise InputError("All rows are in one group, or are copies of one row, so none can be held out.")
    label = np.empty(len(sizes))
    label[clusters] = given
    order = np.argsort(label * (sizes.max() + 2.0) - sizes + lottery(np.arange(len(sizes)), seed))
    fold = np.empty(len(sizes), dtype=int)
    fold[order] = np.arange(len(sizes)) % folds
    return fold[clusters]
