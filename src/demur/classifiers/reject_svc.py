"""Wegkamp and Yuan's L1-penalised support vector machine with a reject option."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import (
    Tags,
    _safe_indexing,
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
    get_tags,
    indexable,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from demur._core.abstention import AbstainingMixin
from demur._core.costs import cost_matrix
from demur._core.errors import InputError, listed
from demur._core.labels import positions
from demur._core.on_dask import by_partition
from demur._core.threads import thread_map
from demur._core.validation import PerClass, check_number, checked_weights, refusing
from demur.classifiers.noise_source import model_to_train_under, resolve_noise
from demur.classifiers.reject_folds import weighted_splits
from demur.metrics.cost_scorer import cost_table
from demur.noise.estimate import NoiseEstimate
from demur.noise.noise_model import NoiseModel
from demur.svm import bounds
from demur.svm.dictionaries import DecisionStumps, GaussianBumps, column_names
from demur.svm.loss import DoubleHinge
from demur.svm.path import SolutionPath
from demur.svm.problem import Matrix, Problem, as_matrix, largest_size, scores_of
from demur.svm.selection import THRESHOLDS, Fold, Validation, choose_alpha, validated_path
from demur.svm.solver import Solution, Solver

_NUMBERS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": np.float64, "ensure_all_finite": False}


class RejectSVC(AbstainingMixin, ClassifierMixin, BaseEstimator):
    """A sparse linear classifier for two classes that abstains where its score is near zero.

    It minimises the mean generalised hinge plus `alpha` times the L1 norm of `coef_`, exactly, on `X` as given.

    Parameters
    ----------
    reject_cost : the price of abstaining, where an error costs 1. From 0.5 up, this is the plain L1 SVM.
    alpha : the weight of the penalty, or "cv" to choose it along the path on held-out, noise-corrected cost.
    threshold : abstain where the score's size is at most this, or "cv" to choose it likewise.
    fit_intercept : whether to add an unpenalised intercept.
    dictionary : a transformer whose outputs are the features. A clone is fitted, anew in each fold.
    noise : a `NoiseModel`, an estimate, "estimate", or None to trust the labels.
    error_costs : the cost of an error on each true class, such as `{"fraud": 5, "ok": 1}`.
    cv : a number of stratified folds, a splitter or a list of splits.
    random_state : if set, shuffles the folds. It also seeds `noise="estimate"`.
    n_jobs : threads for the folds. None uses every core.

    Attributes
    ----------
    coef_, intercept_ : shapes (1, features) and (1,). A positive score stands for `classes_[1]`.
    selected_features_ : the names of the features whose coefficient is not zero, in their order.
    alpha_, threshold_ : the values in use.
    objective_, duality_gap_, converged_ : the value reached, how far above the optimum it can be, and whether
        that is negligible. If not, `fit` has warned.
    path_ : the `SolutionPath` that was tried.
    loss_, noise_, dictionary_ : the `DoubleHinge`, the `NoiseModel` or None, and the fitted dictionary or None.
    flip_rates_range_ : each class's lowest and highest flip rate that the bounds allow for.

    Examples
    --------
    >>> model = RejectSVC(alpha=0.1, threshold=0.5).fit([[-2, 1], [-1, 1], [1, 1], [2, 1]], ["no", "no", "yes", "yes"])
    >>> labels, abstained = model.predict([[-3, 1], [0.2, 1]], return_abstained=True)
    >>> labels.tolist(), abstained.tolist(), model.selected_features_.tolist()
    (['no', 'yes'], [False, True], ['x0'])
    """

    def __init__(
        self,
        *,
        reject_cost: float = 0.25,
        alpha: float | str = "cv",
        threshold: float | str = "cv",
        fit_intercept: bool = True,
        dictionary: Any = None,
        noise: Any = None,
        error_costs: PerClass | None = None,
        cv: Any = 5,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.reject_cost = reject_cost
        self.alpha = alpha
        self.threshold = threshold
        self.fit_intercept = fit_intercept
        self.dictionary = dictionary
        self.noise = noise
        self.error_costs = error_costs
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        if hasattr(self.dictionary, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.dictionary).input_tags
        return tags

    def fit(self, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None, groups: Any = None) -> Self:
        """Fit the model. Rows of one group stay in one fold."""
        alpha, threshold = self._checked_parameters()
        X, y = self._training_data(X, y)
        weights = checked_weights(sample_weight, len(y))
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        self._fit_loss(X, y, sample_weight, groups, cv)
        self.dictionary_, solver = self._solver(X, y, weights)
        if alpha is not None and (threshold is not None or not self.loss_.abstains):
            found = solver.solve(alpha)
            return self._keep(found, SolutionPath.from_solutions([alpha], [found]), 0, threshold)

        labels = positions(y, self.classes_)
        splits = weighted_splits(cv, X, labels, weights, groups, self.random_state)
        with thread_map(self.n_jobs) as each:
            validation = Validation(
                [self._fold(X, y, weights, *split) for split in splits],
                labels=labels,
                weights=weights,
                costs=cost_table(self.classes_, self.reject_cost, self.error_costs, self.noise_),
                errors=cost_table(self.classes_, 0, None, self.noise_),
                thresholds=self._candidates(threshold),
                each=each,
            )
            if alpha is None:
                path, best, found = choose_alpha(solver, validation)
            else:
                found = solver.solve(alpha)
                path, best = validated_path(np.array([alpha]), [found], [validation.outcome(alpha)]), 0
        return self._keep(found, path, best, threshold)

    @by_partition
    def decision_function(self, X: Any) -> np.ndarray:
        """The score: positive for `classes_[1]`, and within `threshold_` of zero where the model abstains."""
        return scores_of(self._features(X), self.coef_[0], self.intercept_[0])

    @by_partition
    def predict(self, X: Any, *, return_abstained: bool = False) -> Any:
        """A class for every row, and with `return_abstained` also a mask of the rows where it is only a guess."""
        scores = self.decision_function(X)
        labels = self.classes_[(scores > 0).astype(np.intp)]
        return (labels, self._abstains(scores)) if return_abstained else labels

    def held_out_bounds(
        self, X: Any, y: ArrayLike, *, labels_are_true: bool = False, confidence: float = 0.95
    ) -> bounds.RateBounds:
        """Bound the true error rate and the abstention rate from rows that played no part in the fit.

        `y` is taken to be as noisy as the training labels, unless `labels_are_true`.
        """
        scores = self.decision_function(X)
        flip_rates = np.zeros((2, 2)) if labels_are_true else self.flip_rates_range_
        return bounds.held_out_bounds(self._signs(y, scores), scores, self._abstains(scores), flip_rates, confidence)

    def margin_bounds(
        self, X: Any, y: ArrayLike, *, feature_bound: float | None = None, confidence: float = 0.95
    ) -> bounds.RateBounds:
        """Bound the same two rates from the training rows, by their margins. Loose below some 100,000 rows.

        `feature_bound` is a size that no feature exceeds on any row, seen or not. By default it is 1 for the
        shipped dictionaries, and otherwise the largest size in `X`.
        """
        features = self._features(X)
        scores, seen = scores_of(features, self.coef_[0], self.intercept_[0]), float(largest_size(features).max())
        if feature_bound is None:
            feature_bound = 1.0 if isinstance(self.dictionary_, GaussianBumps | DecisionStumps) else seen
        elif check_number("feature_bound", feature_bound) < seen:
            raise InputError(f"feature_bound is {feature_bound}, but a feature reaches {seen:.6g}. Raise it.")
        return bounds.margin_bounds(
            self._signs(y, scores),
            scores,
            self.threshold_ if self.loss_.abstains else None,
            reach=feature_bound * np.abs(self.coef_).sum() + abs(self.intercept_[0]),
            features=features.shape[1],
            flip_rates=self.flip_rates_range_,
            confidence=confidence,
        )

    def _checked_parameters(self) -> tuple[float | None, float | None]:
        """Alpha and the threshold, None where cross-validation is to choose."""
        check_number("reject_cost", self.reject_cost, above_zero=True)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if self.dictionary is not None and not hasattr(self.dictionary, "fit_transform"):
            raise InputError(f"dictionary must be a transformer, such as DecisionStumps(), not {self.dictionary!r}.")
        return _number_or_cv("alpha", self.alpha), _number_or_cv("threshold", self.threshold)

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        X = self._input(X, reset=True)
        with refusing("y must hold one of two labels, of one type, for each row of X", (ValueError, TypeError)):
            y = column_or_1d(y, warn=True)
            assert_all_finite(y, input_name="y")
            check_consistent_length(X, y)
            self.classes_ = np.unique(y)
            if len(self.classes_) > 2:
                check_classification_targets(y)
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported by RejectSVC, and y has {len(self.classes_):,} classes "
                f"({listed(self.classes_)}). NoiseAwareClassifier(reject_cost=...) abstains with any number."
            )
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {listed(self.classes_)}. RejectSVC needs rows of two.")
        return X, y

    def _input(self, X: Any, *, reset: bool) -> Any:
        """Numbers, or for a dictionary whatever was passed: it may want text or a data frame."""
        if self.dictionary is None:
            with refusing("X must be numbers, in the same columns each time; encode others with dictionary="):
                return validate_data(self, X, reset=reset, **_NUMBERS)
        return validate_data(self, indexable(X)[0], reset=reset, skip_check_array=True) if reset else X

    def _fit_loss(self, X: Any, y: np.ndarray, sample_weight: Any, groups: Any, cv: Any) -> None:
        costs = cost_matrix(self.classes_, self.error_costs)
        if np.trace(costs):
            raise InputError("RejectSVC takes a right answer to cost nothing: error_costs needs zeros on its diagonal.")
        options = {"cv": cv, "random_state": self.random_state, "n_jobs": self.n_jobs}
        noise = resolve_noise(self.noise, X, y, sample_weight=sample_weight, groups=groups, **options)
        self.noise_, self.flip_rates_range_ = model_to_train_under(noise, self.classes_), _flip_rates_range(noise)
        self.loss_ = DoubleHinge.from_costs(
            reject_cost=self.reject_cost,
            error_costs=costs.sum(axis=1),
            flip_rates=(0, 0) if self.noise_ is None else self.noise_.flip_rates,
        )

    def _solver(self, X: Any, y: np.ndarray, weights: np.ndarray) -> tuple[Any, Solver]:
        """A dictionary fitted to these rows, and a solver for their features."""
        dictionary = None if self.dictionary is None else clone(self.dictionary)
        if dictionary is not None:
            weighted = (weights != 1).any() and has_fit_parameter(dictionary, "sample_weight")
            X = dictionary.fit_transform(X, y, **({"sample_weight": weights} if weighted else {}))
            X = check_array(X, **_NUMBERS)
        problem = Problem.build(X, y == self.classes_[1], self.loss_, weights, self.fit_intercept)
        return dictionary, Solver(problem)

    def _fold(self, X: Any, y: np.ndarray, weights: np.ndarray, train: np.ndarray, test: np.ndarray) -> Fold:
        dictionary, solver = self._solver(_safe_indexing(X, train), y[train], weights[train])
        return Fold(solver, _expanded(dictionary, _safe_indexing(X, test)), test)

    def _candidates(self, threshold: float | None) -> np.ndarray:
        if not self.loss_.abstains:
            return np.array([-1.0])
        return THRESHOLDS if threshold is None else np.array([threshold])

    def _keep(self, found: Solution, path: SolutionPath, best: int, threshold: float | None) -> Self:
        self.coef_, self.intercept_ = found.coef[None], np.array([found.intercept])
        self.objective_, self.duality_gap_, self.converged_ = found.objective, found.duality_gap, found.converged
        self.path_, self.alpha_ = path, float(path.alphas[best])
        chosen = threshold if path.thresholds is None else float(path.thresholds[best])
        self.threshold_ = chosen if chosen and self.loss_.abstains else 0.0
        self.selected_features_ = np.array(self._names(np.flatnonzero(found.coef)), dtype=str)
        return self

    def _names(self, used: np.ndarray) -> ArrayLike:
        return feature_names(self, used)

    def _features(self, X: Any) -> Matrix:
        check_is_fitted(self, "coef_")
        return _expanded(self.dictionary_, self._input(X, reset=False))

    def _abstains(self, scores: np.ndarray) -> np.ndarray:
        return (np.abs(scores) <= self.threshold_) & self.loss_.abstains

    def _signs(self, y: ArrayLike, scores: np.ndarray) -> np.ndarray:
        labels = column_or_1d(y)
        if len(labels) != len(scores):
            raise InputError(f"X has {len(scores):,} rows and y has {len(labels):,}. They must match.")
        return 2.0 * positions(labels, self.classes_) - 1


def feature_names(model: RejectSVC, used: np.ndarray) -> np.ndarray:
    """The names of a fitted model's features at these positions."""
    if model.dictionary_ is None:
        return column_names(model)[used]
    try:
        return np.asarray(model.dictionary_.get_feature_names_out())[used]
    except AttributeError:  # also from a Pipeline in which one step has no names
        return np.array([f"basis{k}" for k in used], dtype=str)


def _expanded(dictionary: Any, X: Any) -> Matrix:
    return as_matrix(X if dictionary is None else check_array(dictionary.transform(X), **_NUMBERS))


def _number_or_cv(name: str, value: Any) -> float | None:
    return None if isinstance(value, str) and value == "cv" else check_number(name, value, otherwise="'cv' or ")


def _flip_rates_range(noise: NoiseEstimate | NoiseModel | None) -> np.ndarray:
    """Class overlap inflates rates that come from labels alone, so those may be anything down to zero."""
    if noise is None:
        return np.zeros((2, 2))
    if isinstance(noise, NoiseModel):
        return np.column_stack([noise.flip_rates, noise.flip_rates])
    return noise.flip_rates_interval if noise.check else np.column_stack([np.zeros(2), noise.flip_rates_upper])
