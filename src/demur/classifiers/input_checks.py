"""scikit-learn's input checks, for an estimator that takes raw tables and missing labels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from demur._core.errors import InputError
from demur._core.labels import per_row

_CELLS_SEARCHED_FOR_TEXT = 100  # enough to get past a few gaps at the start of a list of texts


def checked_features(model: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """X, after checking its shape and column names. Data frames and lists of texts are left as they are."""
    if _is_one_column_of_texts(X):
        return X
    if sparse.issparse(X):
        X = sparse.csr_array(X)
    elif not hasattr(X, "columns"):
        dtype = object if _is_rows_with_strings(X) else None  # or NumPy would make strings of the numbers too
        X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=model)
    return validate_data(model, X, reset=reset, skip_check_array=True)


def checked_targets(model: BaseEstimator, y: Any) -> Any:
    """y as one column. Labels may be missing, but not continuous."""
    if y is None:
        raise InputError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    if not isinstance(y, pd.Series | list | tuple) or np.ndim(y) > 1:
        y = column_or_1d(y, warn=True)
    present = pd.Series(per_row("y", y)).dropna().infer_objects()
    if present.dtype.kind == "f":
        check_classification_targets(present)
    return y


def _is_one_column_of_texts(X: Any) -> bool:
    """Strings or dicts, as scikit-learn's vectorisers take."""
    if not isinstance(X, list | tuple | pd.Series | np.ndarray) or np.ndim(X) != 1:
        return False
    return any(isinstance(cell, str | dict) for cell in X[:_CELLS_SEARCHED_FOR_TEXT])


def _is_rows_with_strings(X: Any) -> bool:
    if not isinstance(X, list) or not X or not isinstance(X[0], list):
        return False
    return any(isinstance(cell, str) for cell in X[0])
