"""Which test rows has a model already seen in training?"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.errors import InputError
from demur._core.frames import is_dask
from demur._core.labels import MISSING, encode_with_notices, per_row
from demur._core.own_columns import own_columns
from demur._core.threads import thread_map
from demur.audit.detectors import Screening
from demur.audit.detectors.near_copies import find_copies
from demur.scoring.features import as_table
from demur.scoring.table_reading import training_table


def seen_in_training(X: Any, X_train: Any, *, y: Any = None, y_train: Any = None) -> np.ndarray:
    """Find the test rows that are copies of training rows, which flatter a model.

    Rows are copies if an audit of both tables would put them in one `copy_group`. To leave them out of a measure, pass
    `sample_weight=~seen`.

    Parameters
    ----------
    X, X_train : array-like, sparse matrix or data frame
        The features of the test rows and of the training rows. Data frames are compared in the columns that both have.
    y, y_train : array-like, optional
        Their labels, in the rows' order. With both, near-copies are found too, such as reworded texts.

    Returns
    -------
    ndarray of bool of shape (rows of X,)
        Whether each test row is the same item as some training row.

    Raises
    ------
    InputError
        If the tables cannot be compared.

    Examples
    --------
    >>> import demur
    >>> train = ["Where is the parcel that I ordered?", "Please cancel my order as of today", "ok"]
    >>> test = ["I was charged twice for one order", "where is the parcel that I ordered", "ok"]
    >>> demur.seen_in_training(test, train).tolist()
    [False, True, False]
    """
    if is_dask(X, X_train):
        raise InputError("seen_in_training works in memory. Compute the tables first.")
    if (y is None) != (y_train is None):
        raise InputError("Pass both y and y_train, or neither.")
    test, train = as_table(X), as_table(X_train)
    table, _, _ = training_table(_stacked(train, test))
    classes, given = np.empty(0), np.full(table.shape[0], MISSING)
    if y is not None:
        labels = [per_row("y_train", y_train, train.shape[0]), per_row("y", y, test.shape[0])]
        classes, given, _ = encode_with_notices(np.concatenate(labels, dtype=object), None)
    with thread_map(None) as run:
        items = find_copies(Screening(table=table, given=given, classes=classes, run=run)).per_row["item"]
    return items[train.shape[0] :] < train.shape[0]


def _stacked(train: Any, test: Any) -> Any:
    if not sparse.issparse(train) and not sparse.issparse(test):
        shared = train.columns.intersection(test.columns).difference(own_columns(test), sort=False)
        if shared.empty:
            raise InputError("The test and the training table have no feature column in common to find copies by.")
        are_numbered = all(table.columns.str.isdigit().all() for table in (train, test))
        if not are_numbered or train.shape[1] == test.shape[1]:
            return pd.concat([train[shared], test[shared]], ignore_index=True)
    elif sparse.issparse(train) and sparse.issparse(test) and train.shape[1] == test.shape[1]:
        return sparse.vstack([train, test], format="csr")
    raise InputError(
        f"X has {test.shape[1]:,} columns and X_train {train.shape[1]:,}. Pass the same features, in the same form."
    )
