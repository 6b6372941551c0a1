"""The reject-option SVM's training rows, and the linear programs of their folds and subsamples."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import has_fit_parameter

from demur._core.errors import InputError, Notice
from demur._core.progress import Progress
from demur._core.threads import Map
from demur.audit.detectors import Screening
from demur.audit.detectors.near_copies import find_copies
from demur.scoring.folds import Links, Split, make_splits
from demur.svm.dictionaries import DecisionStumps, GaussianBumps
from demur.svm.path import Choice, Fold, Validation, candidate_thresholds, choose_alpha, choose_threshold, serially
from demur.svm.problem import DoubleHinge, Matrix, Problem, as_matrix
from demur.svm.scaling import column_scales, scaled
from demur.svm.solver import Solver

# Gaps are let through, for `as_matrix` to refuse with the way out.
NUMBERS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": np.float64, "ensure_all_finite": False}
# Fewer different rows are the values of discrete features, and not records. Each fold needs to see them all.
_LEAST_RECORDS = 20


class Program(NamedTuple):
    """What is fitted to some rows before they are solved for."""

    dictionary: TransformerMixin | None
    scales: np.ndarray | None
    solver: Solver  # of the scaled features


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    """Training rows, and what turns them into a linear program."""

    X: Any  # numbers, or whatever the dictionary takes
    y: np.ndarray  # the labels as they were passed, for a dictionary that learns from them
    given: np.ndarray  # the same as 0 and 1
    weights: np.ndarray
    dictionary: TransformerMixin | None  # never fitted itself
    scale: Any
    loss: DoubleHinge
    fit_intercept: bool

    def program(self, *, stated: str | None = None) -> Program:
        """`stated` is as in `column_scales`."""
        dictionary = None
        features = self.X
        if self.dictionary is not None:
            dictionary = clone(self.dictionary)
            weighted = (self.weights != 1).any() and has_fit_parameter(dictionary, "sample_weight")
            options = {"sample_weight": self.weights} if weighted else {}
            features = check_array(dictionary.fit_transform(self.X, self.y, **options), **NUMBERS)
        features = as_matrix(features)
        scale = False if is_bounded(dictionary) and self.scale == "auto" else self.scale
        scales = column_scales(scale, features, self.weights, stated=stated, centred=self.fit_intercept)
        problem = Problem.build(
            scaled(features, scales),
            self.given,
            loss=self.loss,
            sample_weight=self.weights,
            fit_intercept=self.fit_intercept,
        )
        return Program(dictionary, scales, Solver(problem))

    def splits(
        self, cv: Any, features: Matrix, *, groups: np.ndarray | None, seed: int, run: Map
    ) -> tuple[list[Split], list[Notice]]:
        """Training and held-out rows that have weight."""
        links, of_copies = self._links(features, groups, run)
        splits, notices = make_splits(cv, self.X, self.given, links, seed, tests_each_row=False)
        splits = [(train[self.weights[train] > 0], test[self.weights[test] > 0]) for train, test in splits]
        splits = [(train, test) for train, test in splits if len(train) and len(test)]
        if not splits:
            raise InputError("No split has weighted rows on both sides. Change cv, or set alpha and threshold.")
        return splits, [*of_copies, *notices]

    def cross_validate(
        self,
        solver: Solver,
        splits: list[Split],
        *,
        alpha: float | None,
        threshold: float | None,
        costs: np.ndarray,
        errors: np.ndarray,
        run: Map,
    ) -> Choice:
        """Choose whichever of `alpha` and `threshold` is None. `costs` and `errors` are as in `Validation`."""
        validation = Validation(
            folds=[self._fold(train, test) for train, test in splits],
            given=self.given,
            weights=self.weights,
            costs=costs,
            errors=errors,
            thresholds=candidate_thresholds(self.loss, threshold),
            each=run,
        )
        return choose_alpha(solver, validation) if alpha is None else choose_threshold(solver, validation, alpha=alpha)

    def signs_on_halves(
        self, alpha: float, *, pairs: int, groups: np.ndarray | None, seed: int, run: Map
    ) -> list[np.ndarray]:
        """The coefficients' signs on both sides of so many stratified splits in two. X must be the features."""
        rows = np.flatnonzero(self.weights)
        counted = self.take(rows)
        links, _ = counted._links(counted.X, None if groups is None else groups[rows], run)
        seeds = np.random.default_rng(seed).integers(2**31, size=pairs).tolist()
        halves = [half for one in seeds for half, _ in make_splits(2, counted.X, counted.given, links, one)[0]]
        # The odd half with one class selects nothing, which is a fair count. One in every pair is not.
        if sum(np.ptp(counted.given[half]) == 0 for half in halves) >= pairs:
            raise InputError("A class has too few rows or groups to be on both sides when the rows are halved.")

        def signs(half: np.ndarray) -> np.ndarray:
            return np.sign(counted.take(half).program().solver.solve(alpha).coef).astype(np.int8)

        return run(Progress("Refitting on halves", len(halves)).counting(serially(signs)), halves)

    def take(self, rows: np.ndarray) -> Self:
        X = _safe_indexing(self.X, rows)
        return replace(self, X=X, y=self.y[rows], given=self.given[rows], weights=self.weights[rows])

    def _links(self, features: Matrix, groups: np.ndarray | None, run: Map) -> tuple[Links, list[Notice]]:
        """X may be anything, so copies are known by their `features`."""
        table = sparse.csr_array(features) if sparse.issparse(features) else pd.DataFrame(features, copy=False)
        found = find_copies(Screening(table=table, given=self.given, classes=np.arange(2), groups=groups, run=run))
        are_records = found.links.copies.max() + 1 >= _LEAST_RECORDS
        return found.links if are_records else Links.find(np.arange(len(self.given)), groups), list(found.notices)

    def _fold(self, train: np.ndarray, test: np.ndarray) -> Fold:
        dictionary, scales, solver = self.take(train).program()
        return Fold(solver=solver, X=scaled(expanded(dictionary, _safe_indexing(self.X, test)), scales), rows=test)


def expanded(dictionary: TransformerMixin | None, X: Any) -> Matrix:
    """The features of these rows: a fitted dictionary's outputs, or else the rows themselves."""
    return as_matrix(X if dictionary is None else check_array(dictionary.transform(X), **NUMBERS))


def is_bounded(dictionary: TransformerMixin | None) -> bool:
    """Whether its outputs are known to lie from 0 to 1."""
    return isinstance(dictionary, GaussianBumps | DecisionStumps)
