"""From a RejectSVC's training rows to its solvers: one for all the rows, and one for each fold."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin, clone
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import has_fit_parameter

from demur._core.errors import InputError
from demur._core.frames import as_column
from demur._core.threads import thread_map
from demur.svm.path import Choice, Fold, Validation, candidate_thresholds, choose_alpha, choose_threshold
from demur.svm.problem import DoubleHinge, Matrix, Problem, as_matrix
from demur.svm.solver import Solver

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


# Gaps are let through, for `as_matrix` to refuse with the way out.
NUMBERS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": np.float64, "ensure_all_finite": False}


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    """Training rows, and what turns them into a linear program."""

    X: Any  # numbers, or whatever the dictionary takes
    y: np.ndarray  # the labels as they were passed, for a dictionary that learns from them
    given: np.ndarray  # the same as 0 and 1
    weights: np.ndarray
    dictionary: TransformerMixin | None  # never fitted itself
    loss: DoubleHinge
    fit_intercept: bool

    def solver(self) -> tuple[TransformerMixin | None, Solver]:
        """A dictionary fitted to these rows, and a solver for their features."""
        dictionary = None
        features = self.X
        if self.dictionary is not None:
            dictionary = clone(self.dictionary)
            weighted = (self.weights != 1).any() and has_fit_parameter(dictionary, "sample_weight")
            options = {"sample_weight": self.weights} if weighted else {}
            features = check_array(dictionary.fit_transform(self.X, self.y, **options), **NUMBERS)
        problem = Problem.build(
            features, self.given, loss=self.loss, sample_weight=self.weights, fit_intercept=self.fit_intercept
        )
        return dictionary, Solver(problem)

    def cross_validate(
        self,
        solver: Solver,
        splits: list[Split],
        *,
        alpha: float | None,
        threshold: float | None,
        costs: np.ndarray,
        errors: np.ndarray,
        n_jobs: int | None,
    ) -> Choice:
        """Choose whichever of `alpha` and `threshold` is None. `costs` and `errors` are as in `Validation`."""
        with thread_map(n_jobs) as each:
            validation = Validation(
                folds=[self._fold(train, test) for train, test in splits],
                given=self.given,
                weights=self.weights,
                costs=costs,
                errors=errors,
                thresholds=candidate_thresholds(self.loss, threshold),
                each=each,
            )
            if alpha is None:
                return choose_alpha(solver, validation)
            return choose_threshold(solver, validation, alpha=alpha)

    def _fold(self, train: np.ndarray, test: np.ndarray) -> Fold:
        part = replace(
            self, X=_safe_indexing(self.X, train), y=self.y[train], given=self.given[train], weights=self.weights[train]
        )
        dictionary, solver = part.solver()
        return Fold(solver=solver, X=expanded(dictionary, _safe_indexing(self.X, test)), rows=test)


def expanded(dictionary: TransformerMixin | None, X: Any) -> Matrix:
    """The features of these rows: a fitted dictionary's outputs, or else the rows themselves."""
    return as_matrix(X if dictionary is None else check_array(dictionary.transform(X), **NUMBERS))
