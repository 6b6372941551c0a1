"""Folds that keep groups and duplicate rows together, so that no row's label can leak into its own score."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from demur._core.errors import InputError, Notice
from demur._core.rows import hashed_uniform
from demur._core.validation import refusing

Split = tuple[np.ndarray, np.ndarray]

_DEFAULT_FOLDS = 5
# Equal rows count as copies of one record up to the greater of these two.
_MOST_COPIES = 20
_MOST_COPIES_AS_ONE_IN = 200  # of the table's rows
_LEAST_TRAINING_SHARE = 0.25  # of a user's training set that must remain once the test set's clusters are taken out


@dataclass(frozen=True)
class Links:
    """Which rows belong together. Each field has a value for each row."""

    hashes: np.ndarray  # of the features
    groups: np.ndarray | None  # as the user gave them
    copies: np.ndarray  # a code that copies of one record share
    clusters: np.ndarray  # a code shared by rows that are linked through copies, near-copies or groups

    @classmethod
    def find(cls, hashes: np.ndarray, groups: np.ndarray | None) -> Self:
        rows = len(hashes)
        are_distinct = np.diff(np.sort(hashes)).all()  # which is much quicker to see than the codes are to find
        copies = np.arange(rows) if are_distinct else _codes(hashes)
        common = is_common(np.bincount(copies), rows)[copies]
        if common.any():
            copies = _codes(np.where(common, rows + np.arange(rows), copies))
        clusters = copies if groups is None else _connected(copies, _codes(groups))
        return cls(hashes=hashes, groups=groups, copies=copies, clusters=clusters)

    def joined(self, pairs: np.ndarray) -> Self:
        """With each of these pairs of rows in one cluster. They do not become copies, which stand for each other."""
        count = self.clusters.max() + 1
        ends = (self.clusters[pairs[:, 0]], self.clusters[pairs[:, 1]])
        graph = sparse.coo_array((np.ones(len(pairs)), ends), shape=(count, count))
        _, component = connected_components(graph, directed=False)
        return replace(self, clusters=_codes(component[self.clusters]))


def _codes(values: np.ndarray) -> np.ndarray:
    """Codes from 0 up in order of appearance, and -1 for a missing value."""
    return pd.factorize(values)[0]


def _connected(copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's component in the graph whose nodes are records and groups, and whose edges are the grouped rows."""
    rows = len(copies)
    grouped = groups >= 0
    ends = (copies[grouped], rows + groups[grouped])
    graph = sparse.coo_array((np.ones(grouped.sum()), ends), shape=(2 * rows, 2 * rows))
    _, component = connected_components(graph, directed=False)
    return _codes(component[copies])


def is_common(repeats: np.ndarray, rows: int) -> np.ndarray:
    """Whether rows repeated so often are a common combination of discrete features, rather than copies of a record.

    Keeping those together would hide the combination from the very model that has to score it.
    """
    return repeats > max(_MOST_COPIES, rows / _MOST_COPIES_AS_ONE_IN)


def make_splits(
    cv: Any, X: Any, given: np.ndarray, links: Links, seed: int, *, tests_each_row: bool = True
) -> tuple[list[Split], list[Notice]]:
    """Training and test positions with no cluster on both sides. Splits that only tune need not test each row once."""
    if cv is None or isinstance(cv, Integral):
        fold = _stratified_folds(
            _DEFAULT_FOLDS if cv is None else int(cv), given, links, seed, sizes=np.bincount(links.clusters)
        )
        return splits_of(fold, fold.max() + 1), []
    positions = np.arange(len(given))
    with refusing("cv must be a number of folds, a splitter or a list of splits", (ValueError, TypeError, IndexError)):
        splits = [(positions[train], positions[test]) for train, test in check_cv(cv).split(X, given, links.groups)]
    tested = np.concatenate([positions[:0], *(np.ravel(test) for _, test in splits)])
    if tests_each_row and (np.bincount(tested, minlength=len(given)) != 1).any():
        raise InputError("cv must put each row in exactly one test set, as KFold does, so that each gets one score.")

    apart = [(train[~np.isin(links.clusters[train], links.clusters[test])], test) for train, test in splits]
    needed = [_LEAST_TRAINING_SHARE * len(train) for train, _ in splits]
    if all(len(train) >= least for (train, _), least in zip(apart, needed, strict=True)):
        return apart, []
    message = (
        "These splits put groups or duplicate rows on both sides, too many to take out of training. "
        "Labels would leak into their own scores, so the default folds were used. Pass cv=5, or a group splitter."
    )
    # Copies count once here, so that repeating a row is still the same as weighing it.
    records = np.unique(links.copies, return_index=True)[1]
    fold = _stratified_folds(_DEFAULT_FOLDS, given, links, seed, sizes=np.bincount(links.clusters[records]))
    return splits_of(fold, fold.max() + 1), [Notice("folds_leak", message)]


def check_clusters(count: int) -> None:
    if count < 2:
        raise InputError("All rows are in one group, or are copies of one row, so none can be held out.")


def splits_of(fold: np.ndarray, folds: int) -> list[Split]:
    """The splits that test each fold in turn."""
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


def distinct_rows(
    rows: np.ndarray, weight: np.ndarray, given: np.ndarray, links: Links, splits: list[Split]
) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of copies that share a label and a fold, with their summed weight, in an order set by content."""
    fold = np.empty(len(given), dtype=int)
    for k, (_, test) in enumerate(splits):
        fold[test] = k
    order = np.lexsort((links.copies[rows], given[rows], links.hashes[rows], fold[rows]))
    ordered = rows[order]
    differs_from_last = np.diff([links.copies[ordered], given[ordered], fold[ordered]]).any(axis=0)
    firsts = np.flatnonzero(np.append(True, differs_from_last))
    return ordered[firsts], np.add.reduceat(weight[order], firsts)


def splits_within(splits: list[Split], rows: np.ndarray) -> list[Split]:
    """The same splits, for a table of just these rows."""
    return [(np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test))) for train, test in splits]


def _stratified_folds(folds: int, given: np.ndarray, links: Links, seed: int, *, sizes: np.ndarray) -> np.ndarray:
    """Deal the clusters out in turn, by class and size, which balances both. The order of the rows plays no part."""
    if folds < 2:
        raise InputError(f"cv must be at least 2 folds, not {folds}.")
    check_clusters(len(sizes))
    label = np.full(len(sizes), -1, dtype=int)
    np.maximum.at(label, links.clusters, given.astype(int))
    random_key = np.zeros(len(sizes))
    np.maximum.at(random_key, links.clusters, hashed_uniform(links.hashes, seed))

    # By label, then largest first, then at random. Keys that differ need no stable sort, which is much slower.
    order = np.argsort(random_key)
    if (np.diff(random_key[order]) == 0).any():
        order = np.argsort(random_key, kind="stable")
    if sizes.max() > 1:
        order = order[np.argsort(-sizes[order], kind="stable")]
    short_label = label.astype(np.min_scalar_type(-1 - label.max()))  # NumPy sorts those by their digits
    order = order[np.argsort(short_label[order], kind="stable")]
    fold = np.empty(len(sizes), dtype=int)
    fold[order] = np.arange(len(sizes)) % folds
    return fold[links.clusters]
