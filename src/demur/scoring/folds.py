"""Folds that keep groups and duplicate rows together, so that no row's label can leak into its own score."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from demur._core.errors import InputError, Notice
from demur._core.sampling import hashed_uniform

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Links:
    """Which rows belong together. Each field has a value for each row."""

    hashes: np.ndarray  # of the features
    groups: np.ndarray | None  # as the user gave them
    copies: np.ndarray  # a code that copies of one record share
    clusters: np.ndarray  # a code shared by rows that are linked through copies or groups

    @classmethod
    def find(cls, hashes: np.ndarray, groups: np.ndarray | None) -> Self:
        rows, copies = len(hashes), pd.factorize(hashes)[0]
        if (common := is_common(np.bincount(copies), rows)[copies]).any():
            copies = pd.factorize(np.where(common, rows + np.arange(rows), copies))[0]
        if groups is None:
            return cls(hashes, None, copies, copies)
        codes = pd.factorize(groups)[0]
        grouped = codes >= 0
        edges = sparse.coo_array((np.ones(grouped.sum()), (copies[grouped], rows + codes[grouped])), (2 * rows,) * 2)
        return cls(hashes, groups, copies, pd.factorize(connected_components(edges, directed=False)[1][copies])[0])


def is_common(repeats: np.ndarray, rows: int) -> np.ndarray:
    """Whether rows repeated so often are a common combination of discrete features, rather than copies of a record.

    Keeping those together would hide the combination from the very model that has to score it.
    """
    return repeats > max(20, rows / 200)


def make_splits(cv: Any, X: Any, given: np.ndarray, links: Links, seed: int) -> tuple[list[Split], list[Notice]]:
    """Training and test positions, such that each row is tested once and no cluster is on both sides."""
    if cv is None or isinstance(cv, Integral):
        fold = _dealt(5 if cv is None else int(cv), given, links, seed)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)], []
    positions, clusters = np.arange(len(given)), links.clusters
    splits = [(positions[train], positions[test]) for train, test in check_cv(cv).split(X, given, links.groups)]
    if not splits or (np.bincount(np.concatenate([test for _, test in splits]), minlength=len(given)) != 1).any():
        raise InputError("cv must put each row in exactly one test set, as KFold does, so that each gets one score.")
    apart = [(train[~np.isin(clusters[train], clusters[test])], test) for train, test in splits]
    if all(len(train) >= len(whole) / 4 for (train, _), (whole, _) in zip(apart, splits, strict=True)):
        return apart, []
    message = (
        "These splits put groups or duplicate rows on both sides, too many to take out of training. "
        "Labels then leak into their own scores, and the rates come out too low. Use cv=5, or a group splitter."
    )
    return splits, [Notice("folds_leak", message)]


def distinct_rows(
    rows: np.ndarray, weight: np.ndarray, given: np.ndarray, links: Links, splits: list[Split]
) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of copies that share a label and a fold, with their summed weight, in an order set by content."""
    fold = np.empty(len(given), dtype=int)
    for k, (_, test) in enumerate(splits):
        fold[test] = k
    keys = [links.copies[rows], given[rows], fold[rows]]
    order = np.lexsort([*keys[:2], links.hashes[rows], keys[2]])
    firsts = np.flatnonzero(np.r_[True, np.diff(np.array(keys)[:, order]).any(axis=0)])
    return rows[order][firsts], np.add.reduceat(weight[order], firsts)


def splits_within(splits: list[Split], rows: np.ndarray) -> list[Split]:
    """The same splits, for a table of just these rows."""
    return [(np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test))) for train, test in splits]


def _dealt(folds: int, given: np.ndarray, links: Links, seed: int) -> np.ndarray:
    """Deal the clusters out in turn, by class and size, which balances both. The order of the rows plays no part."""
    sizes = np.bincount(links.clusters)
    if folds < 2:
        raise InputError(f"cv must be at least 2 folds, not {folds}.")
    if len(sizes) < 2:
        raise InputError("All rows are in one group, or are copies of one row, so none can be held out.")
    label, luck = np.full(len(sizes), -1.0), np.zeros(len(sizes))
    np.maximum.at(label, links.clusters, given.astype(float))
    np.maximum.at(luck, links.clusters, hashed_uniform(links.hashes, seed))
    fold = np.empty(len(sizes), dtype=int)
    fold[np.argsort(label * (sizes.max() + 2.0) - sizes + luck)] = np.arange(len(sizes)) % folds
    return fold[links.clusters]
