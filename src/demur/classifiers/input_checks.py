"""scikit-learn's input checks, for an estimator that takes raw tables and missing labels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from demur._core.errors import InputError
from demur._core.labels import per_row


def checked_features(model: Any, X: Any, *, reset: bool) -> Any:
    """X, after checking its shape and column names. Data frames and lists of texts are left as they are."""
    texts = isinstance(X, list | tuple | pd.Series | np.ndarray) and np.ndim(X) == 1
    texts = texts and any(isinstance(cell, str | dict) for cell in X[:100])
    if sparse.issparse(X):
        X = sparse.csr_array(X)
    elif not texts and not hasattr(X, "columns"):
        mixed = isinstance(X, list) and len(X) and isinstance(X[0], list) and any(isinstance(c, str) for c in X[0])
        X = check_array(X, dtype=object if mixed else None, ensure_all_finite=False, estimator=model)
    return X if texts else validate_data(model, X, reset=reset, skip_check_array=True)


def checked_targets(model: Any, y: Any) -> Any:
    if y is None:
        raise InputError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    if not isinstance(y, pd.Series | list | tuple) or np.ndim(y) > 1:
        y = column_or_1d(y, warn=True)
    present = pd.Series(per_row("y", y)).dropna().infer_objects()
    if present.dtype.kind == "f":
        check_classification_targets(present)
    return y
