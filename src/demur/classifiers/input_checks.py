"""scikit-learn's input checks, for an estimator that takes raw tables and missing labels."""

from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from demur._core.errors import InputError, Position
from demur._core.frames import as_column, collected, in_pandas
from demur._core.labels import per_row
from demur._core.validation import NOT_NUMBERS, refusing
from demur.pretrained.embedded_table import EmbeddedTable

_LARGEST_NUMBER = 1e150  # a distance sums squares, and the largest float is about 1e308
_CELLS_SEARCHED_FOR_TEXT = 100  # enough to get past a few gaps at the start of a list of texts


def checked_features(model: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """X, after checking its shape and column names. Data frames and lists of texts are left as they are."""
    if isinstance(X, EmbeddedTable):
        checked_features(model, X.table, reset=reset)
        return X
    # A user's own estimator gets a table in its own library.
    X = in_pandas(X) if getattr(model, "estimator", None) is None else collected(X)
    if _is_one_column_of_texts(in_pandas(X) if len(getattr(X, "shape", ())) < 2 else X):
        return X
    with refusing("X must be a table, with the same columns each time", NOT_NUMBERS):
        if sparse.issparse(X):
            X = sparse.csr_array(X)
        elif not hasattr(X, "columns"):
            dtype = object if _is_rows_with_strings(X) else None  # or NumPy would make strings of the numbers too
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=model)
        return validate_data(model, X, reset=reset, skip_check_array=True)


def checked_numbers(model: BaseEstimator, X: Any, *, reset: bool, **options: Any) -> Any:
    """X as numbers, for an SVM. The options are those of `validate_data`."""
    X = in_pandas(X)
    with refusing("X must be numbers, in the same columns each time", NOT_NUMBERS):
        numbers = validate_data(model, X, reset=reset, **options)
    values = numbers.data if sparse.issparse(numbers) else numbers
    if values.size and max(values.max(), -values.min()) > _LARGEST_NUMBER:
        raise InputError(f"X has numbers beyond {_LARGEST_NUMBER:g}, too large to be squared. Rescale or cap them.")
    return numbers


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
    return labels


def _is_one_column_of_texts(X: Any) -> bool:
    """Strings or dicts, as scikit-learn's vectorisers take, or pictures."""
    if not isinstance(X, list | tuple | pd.Series | np.ndarray) or getattr(X, "ndim", 1) != 1:
        return False
    return any(isinstance(cell, str | dict | bytes | PathLike) for cell in islice(X, _CELLS_SEARCHED_FOR_TEXT))


def _is_rows_with_strings(X: Any) -> bool:
    if not isinstance(X, list) or not X or not isinstance(X[0], list):
        return False
    return any(isinstance(cell, str) for cell in X[0])
