"""The feature table as users pass it: an array, a sparse matrix, a data frame, or a list of texts."""

from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from demur._core.errors import InputError, listed
from demur._core.limits import MAX_COLUMNS

_MOST_DENSE_COLUMNS = 1_000  # of a sparse matrix; beyond it, the matrix is read as a bag of counts


def as_table(X: Any) -> Any:
    """A CSR array, or else a data frame whose columns are named by strings. Nothing is copied that need not be."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if X is None or np.isscalar(X) or (hasattr(X, "shape") and len(X.shape) not in (1, 2)):
        raise InputError(f"X must be a table with a row for each label, not {getattr(X, 'shape', X)!r}.")
    table = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X, copy=False)
    if not 0 < table.shape[1] <= MAX_COLUMNS:
        raise InputError(f"X has {table.shape[1]:,} feature columns. It needs from 1 to {MAX_COLUMNS:,}.")
    table = table.set_axis(pd.Index([str(name) for name in table.columns]), axis=1)
    if table.columns.has_duplicates:
        raise InputError(f"X has the column {listed(table.columns[table.columns.duplicated()])} twice. Rename one.")
    objects = [name for name, dtype in table.dtypes.items() if dtype == np.dtype(object)]
    for name in objects:
        odd = {kind.__name__ for kind in set(map(type, table[name])) if issubclass(kind, dict | set)}
        if odd:
            raise TypeError(
                f"Each cell of the X argument must be a string, a date or a number, but {name!r} has {odd}."
            )
    vectors = [name for name in objects if _has_vectors(table[name])]
    if not vectors:
        return table
    spread = pd.concat([table.drop(columns=vectors), *(_spread(table[name]) for name in vectors)], axis=1)
    spread.attrs = table.attrs
    return spread


def is_bag(table: Any) -> bool:
    return sparse.issparse(table) and table.shape[1] > _MOST_DENSE_COLUMNS


def as_frame(table: Any) -> pd.DataFrame:
    """For a bounded number of rows only, since a sparse table becomes dense."""
    return as_table(table.toarray()) if sparse.issparse(table) else table


def take(X: Any, rows: np.ndarray | slice) -> Any:
    """Rows by position, in the type that they came in."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in np.arange(len(X))[rows]]
    if isinstance(X, pa.Table | pa.RecordBatch):
        return X[rows] if isinstance(rows, slice) else X.take(rows)
    return X.tocsr()[rows] if sparse.issparse(X) else X[rows]


def evenly_spaced(rows: int, most: int) -> slice:
    """No more than `most` of the rows, from all over the table."""
    return slice(None, None, 1 + rows // most)


def spelled(column: pd.Series) -> pd.Series:
    """Cells as strings, whatever their case or spacing. A gap is the empty one; it also turns 1 into 1.0.

    Saved models name this as the spelling of their categories, so it must not change.
    """
    codes, distinct = pd.factorize(column)
    folded = [" ".join(normalize("NFKC", str(value)).casefold().split()).removesuffix(".0") for value in distinct]
    return pd.Series(np.array([*folded, ""], dtype=object)[codes], dtype=object)


def row_hashes(table: Any) -> np.ndarray:
    """A number for each row that is the same for equal rows. Case and spacing do not count, as for the learners."""
    if not sparse.issparse(table):
        table = table.copy(deep=False)
        for name in [name for name, dtype in table.dtypes.items() if dtype.kind in "OU"]:
            table[name] = spelled(table[name]).to_numpy()
        return pd.util.hash_pandas_object(table, index=False).to_numpy()
    cells = pd.util.hash_pandas_object(pd.DataFrame({"at": table.indices, "value": table.data}), index=False)
    # A row's hash is the sum of its cells' hashes, modulo 2^64. A stored zero counts as no cell.
    hashes = np.where(table.data != 0, cells.to_numpy(), np.uint64(0))
    running_total = np.insert(hashes.cumsum(), 0, 0)
    return np.diff(running_total[table.indptr])


def _has_vectors(column: pd.Series) -> bool:
    return any(isinstance(cell, list | tuple | np.ndarray) for cell in column.dropna().head(1))


def _spread(column: pd.Series) -> pd.DataFrame:
    """A column of embeddings, as one column for each dimension."""
    present = column.notna().to_numpy()
    try:
        vectors = np.stack(column[present].tolist()).astype(np.float32)
        numbers = np.full((len(column), *vectors.shape[1:]), np.nan, np.float32)
        numbers[present] = vectors
        return pd.DataFrame(numbers, column.index).add_prefix(f"{column.name}:")
    except (TypeError, ValueError):
        raise InputError(
            f"The column {column.name!r} holds lists that are not all numbers of one length. Make it text, or drop it."
        ) from None
