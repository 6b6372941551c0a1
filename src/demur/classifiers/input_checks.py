"""Checks of what the estimators are given: raw tables, missing labels, two classes and a class prior."""

from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from demur._core.errors import Argument, InputError, Position, listed
from demur._core.frames import as_column, collected, in_pandas
from demur._core.labels import check_not_joined, encode_labels, is_blank, per_row
from demur._core.tags import Tags, tags_for
from demur._core.validation import NOT_NUMBERS, by_index, refusing, shares_by_class
from demur.classifiers.held_out import HeldOut
from demur.classifiers.records import are_records, listed_records, table_of_records
from demur.metrics.classification import accuracy_score
from demur.pretrained.column_vectors import EmbeddedTable
from demur.scoring.blend import Blend

_LARGEST_NUMBER = 1e150  # a distance sums squares, and the largest float is about 1e308
_CELLS_SEARCHED_FOR_TEXT = 100  # enough to get past a few gaps at the start of a list of texts

ESTIMATE = "estimate"
UNLABELLED = "unlabelled"
_HALF_A_ROW = 0.5


class LabelReadingMixin(ClassifierMixin):
    """A classifier whose `score` reads labels as its `fit` does."""

    @by_index("X", "y", "sample_weight")
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The plain accuracy on these labels.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            Features like those in `fit`.
        y : array-like of shape (n_rows,)
            The labels, taken as right. Rows without one are left out.
        sample_weight : array-like of shape (n_rows,), optional
            The relative weight of each row.

        Returns
        -------
        float
            The share of rows whose prediction, or guess, is their label.
        """
        if isinstance(y, Tags) and hasattr(self, "tagger_"):
            is_right = (self.predict(X) == tags_for(X, y, len(y)).among(self.classes_)).all(axis=1)
            return float(np.average(is_right, weights=sample_weight))
        named = getattr(self, "classes", None)
        return accuracy_score(y, np.asarray(self.predict(X)), sample_weight=sample_weight, classes=named)


def checked_features(model: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """X, after checking its shape and column names. Data frames and lists of texts are left as they are."""
    if isinstance(X, EmbeddedTable):
        checked_features(model, X.table, reset=reset)
        return X
    # A user's own estimator gets a table in its own library.
    X = in_pandas(X) if getattr(model, "estimator", None) is None else collected(X)
    if not reset and are_records(X):
        return from_records(model, X)
    if _is_one_column_of_texts(in_pandas(X) if len(getattr(X, "shape", ())) < 2 else X):
        return X
    with refusing("X must be a table, with the same columns each time", NOT_NUMBERS):
        if sparse.issparse(X):
            X = sparse.csr_array(X)
        elif not hasattr(X, "columns") and not _is_array_of_floats(X):
            dtype = object if _is_rows_with_strings(X) else None  # or NumPy would make strings of the numbers too
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=model)
        return validate_data(model, X, reset=reset, skip_check_array=True)


def checked_numbers(model: BaseEstimator, X: Any, *, reset: bool, **options: Any) -> Any:
    """X as numbers, for an SVM. The options are those of `validate_data`."""
    X = in_pandas(X)
    if not reset and are_records(X):
        X = from_records(model, X)
    with refusing("X must be numbers, in the same columns each time", NOT_NUMBERS):
        numbers = validate_data(model, X, reset=reset, **options)
    values = numbers.data if sparse.issparse(numbers) else numbers
    if values.size and max(values.max(), -values.min()) > _LARGEST_NUMBER:
        raise InputError(f"X has numbers beyond {_LARGEST_NUMBER:g}, too large to be squared. Rescale or cap them.")
    return numbers


def from_records(model: BaseEstimator, X: Any) -> Any:
    """A model that was itself fitted on records, as with a DictVectorizer, gets them as they are."""
    if hasattr(model, "feature_names_in_"):
        scorer = getattr(model, "scorer_", None)
        return table_of_records(
            X, scorer.encoder.kinds if isinstance(scorer, Blend) else model.feature_names_in_.tolist()
        )
    if hasattr(model, "n_features_in_"):
        raise InputError(
            "This model was fitted on columns without names, so they cannot be matched to a record's fields. Pass "
            "rows of values in the same order, or fit it on a data frame whose columns are named by strings."
        )
    return listed_records(X)


def checked_targets(model: BaseEstimator, y: Any) -> Any:
    """y as one column. Labels may be missing, but not continuous."""
    if y is None:
        raise InputError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    has_index = isinstance(y, pd.Series)
    y = as_column(y)
    labels = per_row("y", y)
    if np.asarray(y, dtype=object if isinstance(y, list | tuple) else None).ndim == 2:
        column_or_1d(labels[:, None], warn=True)  # for scikit-learn's own warning of a column vector
    present = pd.Series(labels).dropna().infer_objects()
    if present.dtype.kind == "f":
        with refusing("y must hold classes"), np.errstate(invalid="ignore"):
            check_classification_targets(present)
    return y if has_index else labels


def complete_labels(model: BaseEstimator, y: Any, rows: int) -> np.ndarray:
    """y as one column of classes, for a model that takes no missing labels."""
    labels = per_row("y", checked_targets(model, y), rows)
    missing = pd.isna(labels)
    if missing.any():
        raise InputError(
            "y is NaN or empty at ",
            Position(int(missing.argmax())),
            f", and {type(model).__name__} takes no missing labels. Leave such rows out.",
        )
    with refusing("y must hold classes", NOT_NUMBERS):
        check_classification_targets(labels)
    return in_one_spelling(model, labels)


def in_one_spelling(model: BaseEstimator, labels: np.ndarray) -> np.ndarray:
    """For a model of two classes. Any two values are its classes, and more are read as everywhere else."""
    if len(pd.unique(labels)) <= 2:
        return labels
    classes, codes = encode_labels(labels)
    if codes.min() < 0:
        raise InputError(
            f"y has {listed(labels[codes < 0][:1])}, which stands for no label, at ",
            Position(int(codes.argmin())),
            f". {type(model).__name__} takes no missing labels, so leave such rows out.",
        )
    return classes[codes]


def _is_one_column_of_texts(X: Any) -> bool:
    """Strings or dicts, as scikit-learn's vectorisers take, or pictures."""
    if not isinstance(X, list | tuple | pd.Series | np.ndarray) or getattr(X, "ndim", 1) != 1:
        return False
    return any(isinstance(cell, str | dict | bytes | PathLike) for cell in islice(X, _CELLS_SEARCHED_FOR_TEXT))


def _is_array_of_floats(X: Any) -> bool:
    """Such as `check_array` returns, after taking longer than one row's prediction."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"


def _is_rows_with_strings(X: Any) -> bool:
    if not isinstance(X, list) or not X or not isinstance(X[0], list):
        return False
    return any(isinstance(cell, str) for cell in X[0])


def check_two_classes(classes: np.ndarray, *, model: str, way_out: str, list_them: bool = False) -> None:
    """Refuse any other number. `way_out` is a sentence on what takes more classes."""
    if any(map(is_blank, classes)):
        raise InputError(f"y has empty labels, and {model} takes no missing ones. Leave those rows out.")
    check_not_joined({label: 1 for label in classes.tolist() if isinstance(label, str)})
    if len(classes) < 2:
        raise InputError(f"y has only one class, {listed(classes)}. {model} needs rows of two.")
    if len(classes) > 2:
        names = f" ({listed(classes)})" if list_them else ""
        # scikit-learn's estimator checks look for the first five words.
        raise InputError(
            f"Only binary classification is supported by {model}, and y has {len(classes):,} classes{names}. {way_out}"
        )


def is_word(class_prior: Any, word: str) -> bool:
    return isinstance(class_prior, str) and class_prior == word


def check_class_prior(class_prior: Any, classes: np.ndarray, trusted: np.ndarray) -> None:
    """Refuse a bad one before any training."""
    if not isinstance(class_prior, str):
        stated_shares(class_prior, classes)
    elif class_prior not in (ESTIMATE, UNLABELLED):
        raise InputError(f"class_prior must be shares, {ESTIMATE!r} or {UNLABELLED!r}, not {class_prior!r}.")
    elif class_prior == UNLABELLED and not trusted.any():
        raise InputError(
            Argument("class_prior"),
            f" {UNLABELLED!r} is for data with a trusted label. Name that label with ",
            Argument("trusted_labels"),
            ".",
        )


def stated_shares(class_prior: Any, classes: np.ndarray) -> np.ndarray | None:
    """In the order of the classes."""
    return None if class_prior is None else shares_by_class("class_prior", class_prior, classes)


def shares_in_use(class_prior: Any, held_out: HeldOut, trusted: np.ndarray) -> np.ndarray | None:
    """None stands for the training shares, which "estimate" also has until it is given a sample."""
    check_class_prior(class_prior, held_out.classes, trusted)
    if is_word(class_prior, ESTIMATE):
        return None
    if not is_word(class_prior, UNLABELLED):
        return stated_shares(class_prior, held_out.classes)
    unlabelled = ~trusted[held_out.rows.given]
    weight = held_out.rows.weight[unlabelled]
    sizes = np.maximum(weight @ held_out.posterior_given_label[unlabelled], _HALF_A_ROW * weight.mean())
    return sizes / sizes.sum()
