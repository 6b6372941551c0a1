"""From a RejectSVC's training rows to its solvers: one for all the rows, and one for each fold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import has_fit_parameter

from demur._core.threads import thread_map
from demur.classifiers.reject_folds import Split
from demur.svm.loss import DoubleHinge
from demur.svm.problem import Matrix, Problem, as_matrix
from demur.svm.selection import Choice, Fold, Validation, candidate_thresholds, choose_alpha, choose_threshold
from demur.svm.solver import Solver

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
