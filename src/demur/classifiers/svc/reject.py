"""Wegkamp and Yuan's L1-penalised support vector machine with a reject option."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, assert_all_finite, check_consistent_length, column_or_1d, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from demur._core.abstention import AbstainingMixin
from demur._core.errors import InputError
from demur._core.frames import as_column, by_partition, collected
from demur._core.labels import per_row, positions
from demur._core.rows import as_seed
from demur._core.threads import thread_map
from demur._core.validation import (
    NOT_NUMBERS,
    PerClass,
    by_index,
    check_flag,
    check_number,
    checked_weights,
    cost_matrix,
    refusing,
)
from demur.classifiers.correction import noise_for_svm
from demur.classifiers.input_checks import LabelReadingMixin, check_two_classes, from_records, in_one_spelling
from demur.classifiers.records import are_records
from demur.classifiers.svc.training import NUMBERS, Training, expanded, is_bounded
from demur.metrics.confusion import cost_table
from demur.svm import bounds
from demur.svm.dictionaries import column_names
from demur.svm.path import Choice, fixed_choice
from demur.svm.problem import SCORE_DECIMALS, DoubleHinge, Matrix, largest_size, scores_of
from demur.svm.stability import SelectionStability, stability_of


class RejectSVC(AbstainingMixin, LabelReadingMixin, BaseEstimator):
    """A sparse linear classifier for two classes that abstains where its score is near zero.

    It minimises the mean generalised hinge plus `alpha` times the L1 norm of the coefficients, exactly. That is the
    estimator of [1]_, whose r, d and tau are `alpha`, `reject_cost` and `threshold`. The intercept, the scaling, the
    unequal costs and the correction for wrong labels are not in the paper.

    Parameters
    ----------
    reject_cost : float, default=0.25
        The price of abstaining, where an error costs 1. From 0.5 up, this is the plain L1 SVM.
    alpha : float or "cv", default="cv"
        The weight of the penalty. "cv" chooses it along the path, on held-out, noise-corrected cost.
    threshold : float or "cv", default="cv"
        The model abstains where the score's size is at most this. "cv" chooses it likewise.
    fit_intercept : bool, default=True
        Whether to add an unpenalised intercept.
    scale : "auto" or bool, default="auto"
        Whether to penalise the coefficients of standardised features, with scales found anew in each fold. "auto" does
        so if `alpha` is "cv" and one feature is over twice as wide as another; or, where most cells are zero, as of
        words or pixels, over ten times as wide as the median one. A number for `alpha` is taken to be for `X` as given,
        so to reuse `alpha_`, pass `scale=model.scale_ is not None` with it.
    dictionary : transformer, optional
        Its outputs are the features. A clone is fitted, anew in each fold.
    noise : NoiseModel, NoiseEstimate, "estimate" or None, default=None
        Where the flip rates come from. None trusts the labels.
    error_costs : dict or array-like of shape (2, 2), optional
        The cost of an error on each true class, such as `{"fraud": 5, "ok": 1}`, or a matrix `[true, predicted]`.
    cv : int, splitter or list of splits, default=5
        A number gives stratified folds at random. Copies, near-copies and groups stay in one fold.
    random_state : int, RandomState or None, default=None
        Seeds the folds and halves, which with None are the same each time, and `noise="estimate"`.
    n_jobs : int or None, default=None
        Threads for the folds. None uses every core.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. A positive score stands for `classes_[1]`.
    coef_ : ndarray of shape (1, features)
        The coefficient of each feature, in that feature's own units, whether or not it was scaled.
    scale_ : ndarray of shape (features,) or None
        What each feature was divided by, if it was: its standard deviation, in which zeros do not count as rows, so
        that rare words and categories are not blown up. `coef_ * scale_` compares the features' strengths.
    intercept_ : ndarray of shape (1,)
        The intercept, which is 0 without `fit_intercept`.
    selected_features_ : ndarray of str
        The names of the features whose coefficient is not zero, in their order.
    alpha_, threshold_ : float
        The values in use.
    objective_, duality_gap_ : float
        The value reached, and how far above the optimum it can be.
    converged_ : bool
        Whether that gap is negligible. If not, `fit` has warned.
    path_ : SolutionPath
        The solutions that were tried.
    loss_ : DoubleHinge
        The loss that was minimised.
    noise_ : NoiseModel or None
        The noise that the fit allowed for.
    warnings_ : list of Notice
        Why the labels were trusted after all, or why `noise` does not fit them. `fit` also raises these.
    dictionary_ : transformer or None
        The fitted dictionary.
    flip_rates_range_ : ndarray of shape (2, 2)
        Each class's lowest and highest flip rate that the bounds allow for.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names.

    References
    ----------
    .. [1] M. Wegkamp and M. Yuan (2011). Support vector machines with a reject option. Bernoulli 17(4).

    Examples
    --------
    >>> model = RejectSVC(alpha=0.1, threshold=0.5).fit([[-2, 1], [-1, 1], [1, 1], [2, 1]], ["no", "no", "yes", "yes"])
    >>> labels, abstained = model.predict([[-3, 1], [0.2, 1]], return_abstained=True)
    >>> labels.tolist(), abstained.tolist(), model.selected_features_.tolist()
    (['no', 'yes'], [False, True], ['x0'])
    """

    _design_names: np.ndarray | None = None  # of the columns, where a `TableModel` makes them from a table

    def __init__(
        self,
        *,
        reject_cost: float = 0.25,
        alpha: float | str = "cv",
        threshold: float | str = "cv",
        fit_intercept: bool = True,
        scale: bool | Literal["auto"] = "auto",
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
        self.scale = scale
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

    @by_index("X", "y", "sample_weight", "groups")
    def fit(
        self, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            Numbers without gaps, or whatever `dictionary` takes.
        y : array-like of shape (rows,)
            The given labels, of two classes.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        groups : array-like of shape (rows,), optional
            Rows of one group stay in one fold.

        Returns
        -------
        RejectSVC
            This model, fitted.

        Warns
        -----
        DemurWarning
            With the code `folds_leak`, `near_copies` or `unlike_scales`, as `NoiseAwareSVC` does.
        """
        self._check_parameters()
        self.__dict__.pop("_design_names", None)
        alpha = _number_or_cv("alpha", self.alpha)
        threshold = _number_or_cv("threshold", self.threshold)
        X = self._input(X, reset=True)
        y = self._checked_labels(X, y)
        weights = checked_weights(sample_weight, len(y))
        groups = None if groups is None else per_row("groups", groups, len(y))
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv  # it may be gone through twice
        self._fit_loss(X, y, sample_weight=sample_weight, groups=groups, cv=cv)

        training = Training(
            X=X,
            y=y,
            given=positions(y, self.classes_),
            weights=weights,
            dictionary=self.dictionary,
            scale=self.scale,
            loss=self.loss_,
            fit_intercept=self.fit_intercept,
        )
        self.dictionary_, self.scale_, solver = training.program(stated=None if alpha is None else "alpha")
        training = replace(training, scale=self.scale_ is not None)  # so that alpha means the same in every fold
        if alpha is not None and (threshold is not None or not self.loss_.abstains):
            self._keep(fixed_choice(solver, alpha=alpha, threshold=threshold or 0.0))
            return self
        seed = self._seed()
        with thread_map(self.n_jobs) as run:
            splits, notices = training.splits(cv, expanded(self.dictionary_, X), groups=groups, seed=seed, run=run)
            if not isinstance(self.noise, str):  # an estimate of the noise warns of the same itself
                for notice in notices:
                    notice.warn()
            choice = training.cross_validate(
                solver,
                splits,
                alpha=alpha,
                threshold=threshold,
                costs=cost_table(self.classes_, self.reject_cost, self.error_costs, self.noise_),
                errors=cost_table(self.classes_, 0, None, self.noise_),
                run=run,
            )
        self._keep(choice)
        return self

    @by_partition
    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (rows, columns)
            The same columns as in `fit`.

        Returns
        -------
        ndarray of shape (rows,)
            The scores: positive for `classes_[1]`, and within `threshold_` of zero where the model abstains.
        """
        return self._scores(self._features(X))

    @by_partition
    def predict(self, X: Any, *, return_abstained: bool = False) -> Any:
        """Predict each row's true class.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (rows, columns)
            The same columns as in `fit`.
        return_abstained : bool, default=False
            Whether to say also where the model abstains.

        Returns
        -------
        labels : ndarray of shape (rows,)
            One of `classes_` for every row.
        abstained : ndarray of bool of shape (rows,)
            True where that class is only a guess. Only with `return_abstained`.
        """
        scores = self.decision_function(X)
        labels = self.classes_[(scores > 0).astype(np.intp)]
        return (labels, self._abstains(scores)) if return_abstained else labels

    @by_index("X", "y", "sample_weight", "groups")
    def selection_stability(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        n_subsamples: int = 100,
    ) -> SelectionStability:
        """Refit on random halves of the training rows, and count how often each feature is selected.

        The halves are stratified, and copies, near-copies and groups stay in one. Each is scaled anew. `alpha_`, the
        flip rates and any fitted dictionary stay as they are, so the doubt about those is left out.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The training rows.
        y : array-like of shape (rows,)
            Their given labels.
        sample_weight, groups : array-like of shape (rows,), optional
            As in `fit`.
        n_subsamples : int, default=100
            How many halves. They come in complementary pairs, so an odd number is rounded up.

        Returns
        -------
        SelectionStability
            Each feature's selection frequency and sign agreement, and an overall index.
        """
        pairs = math.ceil(check_number("n_subsamples", n_subsamples, above_zero=True) / 2)
        features = self._features(X)
        given = (self._signs(y, features.shape[0]) > 0).astype(np.intp)
        training = Training(
            X=features,
            y=given,
            given=given,
            weights=checked_weights(sample_weight, len(given)),
            dictionary=None,
            scale=self.scale_ is not None,
            loss=self.loss_,
            fit_intercept=self.fit_intercept,
        )
        groups = None if groups is None else per_row("groups", groups, len(given))
        with thread_map(self.n_jobs) as run:
            signs = training.signs_on_halves(self.alpha_, pairs=pairs, groups=groups, seed=self._seed(), run=run)
        return stability_of(signs, self.coef_[0], feature_names(self, np.arange(features.shape[1])))

    @by_index("X", "y")
    def held_out_bounds(
        self, X: Any, y: ArrayLike, *, labels_are_true: bool = False, confidence: float = 0.95
    ) -> bounds.RateBounds:
        """Bound the true error rate and the abstention rate from rows that played no part in the fit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            Independent rows that the model has not seen.
        y : array-like of shape (rows,)
            Their labels.
        labels_are_true : bool, default=False
            Whether `y` is right. If not, it is taken to be as noisy as the training labels.
        confidence : float, default=0.95
            The chance that each bound holds.

        Returns
        -------
        RateBounds
            The two rates as observed, and an upper bound on each.
        """
        scores = self.decision_function(X)
        return bounds.held_out_bounds(
            self._signs(y, len(scores)),
            scores,
            abstained=self._abstains(scores),
            flip_rates=np.zeros((2, 2)) if labels_are_true else self.flip_rates_range_,
            confidence=confidence,
        )

    @by_index("X", "y")
    def margin_bounds(
        self, X: Any, y: ArrayLike, *, feature_bound: float | None = None, confidence: float = 0.95
    ) -> bounds.RateBounds:
        """Bound the true error rate and the abstention rate from the training rows, by their margins.

        The bounds say nothing below some hundreds of rows, and are still two or three times the truth at 100,000, so
        prefer `held_out_bounds`. They need independent, unweighted rows, and features that were fixed and bounded
        before the rows were seen, which a fitted dictionary or the default bound meets only roughly.
        They take the worst case over `flip_rates_range_`, whose chance of missing adds to 1 - `confidence`. From labels
        alone, that range runs from 0 to the estimate's `flip_rates_upper`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The training rows.
        y : array-like of shape (rows,)
            Their given labels.
        feature_bound : float, optional
            A size that no feature exceeds on any row, seen or not. By default it is 1 for the dictionaries of
            `demur.svm`, and otherwise each feature's own largest size in `X`.
        confidence : float, default=0.95
            The chance that each bound holds.

        Returns
        -------
        RateBounds
            The two rates as observed, and an upper bound on each.
        """
        features = self._features(X)
        scores = self._scores(features)
        seen = largest_size(features)
        sizes = 1.0 if is_bounded(self.dictionary_) else seen
        if feature_bound is not None:
            sizes = check_number("feature_bound", feature_bound)
            if sizes < seen.max():
                raise InputError(f"feature_bound is {sizes}, but a feature reaches {seen.max():.6g}. Raise it.")
        return bounds.margin_bounds(
            self._signs(y, len(scores)),
            scores,
            threshold=self.threshold_ if self.loss_.abstains else None,
            score_bound=np.abs(sizes * self.coef_).sum() + abs(self.intercept_[0]),
            n_features=features.shape[1],
            flip_rates=self.flip_rates_range_,
            confidence=confidence,
        )

    def _check_parameters(self) -> None:
        check_number("reject_cost", self.reject_cost, above_zero=True)
        check_flag("fit_intercept", self.fit_intercept)
        if self.dictionary is not None and not hasattr(self.dictionary, "fit_transform"):
            raise InputError(f"dictionary must be a transformer, such as DecisionStumps(), not {self.dictionary!r}.")

    def _checked_labels(self, X: Any, y: ArrayLike) -> np.ndarray:
        """Set the classes, and return the labels as one column."""
        with refusing("y must hold one of two labels, of one type, for each row of X", (ValueError, TypeError)):
            y = as_column(y)
            if y is not None:
                per_row("y", y)  # refuses several labels a row
            labels = column_or_1d(y, warn=True)
            assert_all_finite(labels, input_name="y")
            check_consistent_length(X, labels)
            if len(np.unique(labels)) > 2:  # any two values are labels, even 0.5 and 1.5
                check_classification_targets(labels)
        labels = in_one_spelling(self, labels)
        self.classes_ = np.unique(labels)
        way_out = "NoiseAwareClassifier(reject_cost=...) abstains with any number."
        check_two_classes(self.classes_, model="RejectSVC", way_out=way_out, list_them=True)
        return labels

    def _input(self, X: Any, *, reset: bool) -> Any:
        """Numbers, or for a dictionary whatever was passed: it may want text or a data frame."""
        X = collected(X)
        if not reset and are_records(X):
            X = from_records(self, X)
        if self.dictionary is None:
            rule = "X must be numbers, in the same columns each time; encode others with dictionary="
            with refusing(rule, NOT_NUMBERS):
                return validate_data(self, X, reset=reset, **NUMBERS)
        return validate_data(self, indexable(X)[0], reset=reset, skip_check_array=True) if reset else X

    def _fit_loss(
        self, X: Any, y: np.ndarray, *, sample_weight: ArrayLike | None, groups: ArrayLike | None, cv: Any
    ) -> None:
        costs = cost_matrix(self.classes_, self.error_costs)
        if np.trace(costs):
            raise InputError("RejectSVC takes a right answer to cost nothing: error_costs needs zeros on its diagonal.")
        truth = noise_for_svm(
            self.noise,
            X,
            y,
            sample_weight=sample_weight,
            groups=groups,
            cv=cv,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        self.warnings_ = list(truth.doubts)
        self.noise_ = truth.to_train_under(self.classes_)
        self.flip_rates_range_ = truth.flip_rates_range
        self.loss_ = DoubleHinge.from_costs(
            reject_cost=self.reject_cost,
            error_costs=costs.sum(axis=1),
            flip_rates=(0, 0) if self.noise_ is None else self.noise_.flip_rates,
        )

    def _keep(self, choice: Choice) -> None:
        solution = choice.solution
        scales = np.ones(len(solution.coef)) if self.scale_ is None else self.scale_
        self.coef_ = solution.coef[None] / scales
        self.intercept_ = np.array([solution.intercept])
        self.objective_ = solution.objective
        self.duality_gap_ = solution.duality_gap
        self.converged_ = solution.converged
        self.path_ = replace(choice.path, coefs=choice.path.coefs / scales[choice.path.features])
        self.alpha_ = choice.alpha
        self.threshold_ = choice.threshold if self.loss_.abstains else 0.0
        self.selected_features_ = np.array(feature_names(self, np.flatnonzero(solution.coef)), dtype=str)
        self._score_decimals = SCORE_DECIMALS

    def _seed(self) -> int:
        return 0 if self.random_state is None else as_seed(self.random_state)

    def _features(self, X: Any) -> Matrix:
        check_is_fitted(self, "coef_")
        return expanded(self.dictionary_, self._input(X, reset=False))

    def _scores(self, features: Matrix) -> np.ndarray:
        return scores_of(features, self.coef_[0], self.intercept_[0], decimals=self._score_decimals)

    def _abstains(self, scores: np.ndarray) -> np.ndarray:
        return (np.abs(scores) <= self.threshold_) & self.loss_.abstains

    def _signs(self, y: ArrayLike, rows: int) -> np.ndarray:
        labels = column_or_1d(as_column(y))
        if len(labels) != rows:
            raise InputError(f"X has {rows:,} rows and y has {len(labels):,}. They must match.")
        return 2.0 * positions(labels, self.classes_) - 1


def feature_names(model: RejectSVC, used: np.ndarray) -> np.ndarray:
    """The names of a fitted model's features at these positions."""
    if model.dictionary_ is None:
        return (column_names(model) if model._design_names is None else model._design_names)[used]
    try:
        return np.asarray(model.dictionary_.get_feature_names_out())[used]
    except AttributeError:  # also from a Pipeline in which one step has no names
        return np.array([f"basis{k}" for k in used], dtype=str)


def _number_or_cv(name: str, value: Any) -> float | None:
    """The number, or None where cross-validation is to choose."""
    return None if isinstance(value, str) and value == "cv" else check_number(name, value, otherwise="'cv' or ")
