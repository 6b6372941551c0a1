"""Basis functions for the reject-option SVM, as scikit-learn transformers."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from demur._core.errors import InputError, listed
from demur._core.validation import as_weights, check_number, refusing
from demur.svm.problem import Matrix, as_matrix, moments
from demur.svm.scaling import column_scales, scaled


class _Dictionary(TransformerMixin, BaseEstimator):
    """Functions with values from 0 to 1, of dense or sparse numbers."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Matrix, *, reset: bool) -> Matrix:
        if not reset:
            check_is_fitted(self)
        with refusing(f"{type(self).__name__} needs numbers without gaps, in the same columns each time"):
            X = validate_data(self, X, accept_sparse="csc", dtype=np.float64, reset=reset)
        return as_matrix(X)

    def _weighted_rows(self, X: Matrix, sample_weight: ArrayLike | None) -> tuple[Matrix, np.ndarray]:
        X = self._checked(X, reset=True)
        weights = as_weights(sample_weight, X.shape[0])
        if weights.all():
            return X, weights
        kept = np.flatnonzero(weights)
        return X[kept], weights[kept]


class GaussianBumps(_Dictionary):
    """The functions `exp(-gamma * |x - center|^2)`, named `bump0`, `bump1`, ... in the order of `centers_`.

    Parameters
    ----------
    centers : int or array-like of shape (bumps, columns), default=100
        The points, or how many training rows to draw as points.
    gamma : float or "scale", default="scale"
        The larger, the narrower each bump. "scale" is 1 over the sum of the columns' variances.
    scale : "auto" or bool, default="auto"
        Whether distances are between standardised columns. "auto" is as in `NoiseAwareSVC`.
    random_state : int, RandomState or None, default=0
        Seeds the draw of the points.

    Attributes
    ----------
    centers_ : ndarray of shape (bumps, columns)
        The points. Drawn rows that are equal count once.
    gamma_ : float
        The value in use.
    scale_ : ndarray of shape (columns,) or None
        What each column is divided by, if it is.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names.

    Examples
    --------
    >>> GaussianBumps(centers=[[0], [1]], gamma=2).fit_transform([[0], [1]]).round(3).tolist()
    [[1.0, 0.135], [0.135, 1.0]]
    """

    def __init__(
        self, *, centers: Any = 100, gamma: float | str = "scale", scale: bool | str = "auto", random_state: Any = 0
    ) -> None:
        self.centers = centers
        self.gamma = gamma
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Matrix, y: ArrayLike | None = None, *, sample_weight: ArrayLike | None = None) -> Self:
        """Place the bumps.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            Numbers without gaps.
        y : array-like, optional
            Ignored.
        sample_weight : array-like of shape (rows,), optional
            Rows without weight are left out, and the others are weighed in the variances of "scale".

        Returns
        -------
        GaussianBumps
            This transformer, fitted.
        """
        X, weights = self._weighted_rows(X, sample_weight)
        self.centers_ = self._drawn(X) if np.ndim(self.centers) == 0 else check_array(self.centers, dtype=np.float64)
        if self.centers_.shape[1] != X.shape[1]:
            raise InputError(f"centers needs X's {X.shape[1]} columns, not {self.centers_.shape[1]}.")
        self.scale_ = column_scales(self.scale, X, weights, stated=None if self.gamma == "scale" else "gamma")
        if self.gamma == "scale":
            _, spreads = moments(scaled(_moved(X, self.centers_[0]), self.scale_), weights, centred=True)
            total_variance = spreads @ spreads
            self.gamma_ = float(1 / total_variance) if total_variance else 1.0
        else:
            self.gamma_ = check_number("gamma", self.gamma, above_zero=True, otherwise="'scale' or ")
        return self

    def transform(self, X: Matrix) -> np.ndarray:
        """Each bump's height at each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The same columns as in `fit`.

        Returns
        -------
        ndarray of shape (rows, bumps)
            Heights from 0 to 1.
        """
        X = self._checked(X, reset=False)
        origin = self.centers_[0]
        centers = self.centers_ if sparse.issparse(X) else _moved(self.centers_, origin)
        return rbf_kernel(scaled(_moved(X, origin), self.scale_), scaled(centers, self.scale_), gamma=self.gamma_)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The bumps' names.

        Parameters
        ----------
        input_features : array-like of str, optional
            The columns' names. They must agree with any seen in `fit`.

        Returns
        -------
        ndarray of str of shape (bumps,)
            `bump0`, `bump1`, and so on.
        """
        column_names(self, input_features)  # refuses names that do not fit
        return np.array([f"bump{k}" for k in range(len(self.centers_))], dtype=object)

    def _drawn(self, X: Matrix) -> np.ndarray:
        count = _check_count("centers", self.centers)
        rows = check_random_state(self.random_state).permutation(X.shape[0])[:count]
        return np.unique(X[rows].toarray() if sparse.issparse(X) else X[rows], axis=0)


class DecisionStumps(_Dictionary):
    """Indicators such as `age > 41.5`: up to `cuts` for each column, spread evenly among its distinct values.

    Each is 1 on the side of its cut away from zero, so sparse input gives sparse output. An intercept supplies
    the other side.

    Parameters
    ----------
    cuts : int, default=16
        The most stumps for one column.

    Attributes
    ----------
    columns_ : ndarray of int of shape (stumps,)
        The column that each stump looks at.
    cuts_ : ndarray of shape (stumps,)
        The value that it compares that column with.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names.

    Examples
    --------
    >>> DecisionStumps().fit([[-2], [0], [1]]).get_feature_names_out(["age"]).tolist()
    ['age <= -1', 'age > 0.5']
    """

    def __init__(self, *, cuts: int = 16) -> None:
        self.cuts = cuts

    def fit(self, X: Matrix, y: ArrayLike | None = None, *, sample_weight: ArrayLike | None = None) -> Self:
        """Place the cuts.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            Numbers without gaps.
        y : array-like, optional
            Ignored.
        sample_weight : array-like of shape (rows,), optional
            Rows without weight are left out.

        Returns
        -------
        DecisionStumps
            This transformer, fitted.
        """
        X, _ = self._weighted_rows(X, sample_weight)
        most = _check_count("cuts", self.cuts)
        cuts = [_cuts(values, most) for values in _distinct_values(X)]
        if not any(len(some) for some in cuts):
            cuts[0] = np.zeros(1)  # every column is constant, and a model needs one feature to leave out
        self.columns_ = np.repeat(np.arange(X.shape[1]), [len(some) for some in cuts])
        self.cuts_ = np.concatenate(cuts)
        return self

    def transform(self, X: Matrix) -> Matrix:
        """Each stump's value at each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The same columns as in `fit`.

        Returns
        -------
        ndarray or sparse array of shape (rows, stumps)
            Zeros and ones, sparse if `X` is.
        """
        values = self._checked(X, reset=False)[:, self.columns_]
        if not sparse.issparse(values):
            return _beyond(values, self.cuts_)
        cuts = np.repeat(self.cuts_, np.diff(values.indptr))
        values.data = _beyond(values.data, cuts)
        values.eliminate_zeros()
        return values.tocsr()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The stumps' names.

        Parameters
        ----------
        input_features : array-like of str, optional
            The columns' names. They must agree with any seen in `fit`.

        Returns
        -------
        ndarray of str of shape (stumps,)
            The condition under which each stump is 1.
        """
        names = column_names(self, input_features)[self.columns_]
        return np.array([_condition(name, cut) for name, cut in zip(names, self.cuts_, strict=True)], dtype=object)


def column_names(estimator: BaseEstimator, given: Any = None) -> np.ndarray:
    """The names of a fitted estimator's input columns: those given, those it saw, or `x0`, `x1`, ..."""
    check_is_fitted(estimator, "n_features_in_")
    seen = getattr(estimator, "feature_names_in_", None)
    count = estimator.n_features_in_
    if given is None:
        return np.array([f"x{k}" for k in range(count)], dtype=object) if seen is None else seen
    if seen is not None and list(given) != list(seen):
        raise InputError(f"input_features is not equal to feature_names_in_, which is {listed(seen)}.")
    if len(given) != count:
        raise InputError(f"input_features should have length equal to the {count} columns, not {len(given)}.")
    return np.asarray(given, dtype=object)


def _moved(X: Matrix, origin: np.ndarray) -> Matrix:
    """Dense rows as seen from a point among them: squares of values far from zero would lose their differences."""
    return X if sparse.issparse(X) else X - origin


def _distinct_values(X: Matrix) -> Iterator[np.ndarray]:
    """Of each column in turn, sorted."""
    columns = np.split(X.data, X.indptr[1:-1]) if sparse.issparse(X) else X.T
    for stored in columns:
        has_unstored_zeros = len(stored) < X.shape[0]
        yield np.unique(np.append(stored, 0) if has_unstored_zeros else stored)


def _cuts(values: np.ndarray, most: int) -> np.ndarray:
    """Short decimals near the middle of evenly spaced gaps between sorted distinct values."""
    gaps = len(values) - 1
    chosen = np.arange(gaps) if gaps <= most else np.arange(1, most + 1) * len(values) // (most + 1) - 1
    below = values[chosen]
    above = values[chosen + 1]
    middles = (below / 2 + above / 2).tolist()
    # Enough decimals that the last is worth at most half the gap.
    decimals = np.ceil(np.log10(2) - np.log10(above - below)).astype(int).tolist()
    cuts = np.array([round(middle, count) for middle, count in zip(middles, decimals, strict=True)])
    return cuts.clip(below, np.nextafter(above, below)) + 0.0  # adding zero turns -0.0 into 0.0


def _beyond(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """1 where a value lies on the side of its cut away from zero, and else 0."""
    return ((values > cuts) == (cuts >= 0)).astype(float)


def _condition(name: str, cut: float) -> str:
    comparison = ">" if cut >= 0 else "<="
    return f"{name} {comparison} {repr(float(cut)).removesuffix('.0')}"


def _check_count(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}.")
    return int(value)
