"""The feature table as users pass it: an array, a sparse matrix, a data frame, or a list of texts."""

from collections.abc import Hashable, Iterable, Mapping, Set, Sized
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from demur._core.errors import InputError, InputTypeError, listed, quoted
from demur._core.frames import in_pandas, is_other_frame, with_constants
from demur._core.limits import MAX_COLUMNS
from demur._core.validation import NOT_NUMBERS, check_unicode, refusing
from demur.pretrained.column_vectors import EmbeddedTable

_MOST_DENSE_COLUMNS = 1_000  # of a sparse matrix; beyond it, the matrix is read as a bag of counts
_MOST_COLUMNS_HASHED_IN_TURN = 1_000  # pandas takes a moment for each, so the floats of a wider table go together
_VECTORS = list | tuple | np.ndarray


def as_table(X: Any) -> Any:
    """A CSR array, or else a data frame whose columns are named by strings. Nothing is copied that need not be."""
    if isinstance(X, EmbeddedTable):
        return X
    X = in_pandas(X)
    if sparse.issparse(X) and X.ndim == 2:
        _check_columns(X.shape[1], [X.dtype], most=np.inf)
        return sparse.csr_array(X)
    if X is None or np.isscalar(X) or sparse.issparse(X) or (hasattr(X, "shape") and len(X.shape) not in (1, 2)):
        raise InputError(f"X must be a table with a row for each label, not {quoted(getattr(X, 'shape', X))}.")
    with refusing("X must be a table with a row for each label", NOT_NUMBERS):
        table = pd.DataFrame(X, copy=False)
    if isinstance(X, pd.DataFrame):
        table.attrs = X.attrs
    dtypes = table.dtypes.tolist()
    _check_columns(table.shape[1], set(dtypes), most=MAX_COLUMNS)
    table = table.set_axis(pd.Index([str(name) for name in table.columns]), axis=1)
    if table.columns.has_duplicates:
        raise InputError(f"X has the column {listed(table.columns[table.columns.duplicated()])} twice. Rename one.")
    if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in set(dtypes)):
        return table
    nested = [name for name, dtype in table.dtypes.items() if _is_nested_arrow(dtype)]
    if nested:
        table = table.astype(dict.fromkeys(nested, object))
    objects = [name for name, dtype in table.dtypes.items() if dtype == np.dtype(object)]
    vectors = [name for name in objects if any(issubclass(kind, _VECTORS) for kind in _checked_types(table[name]))]
    if not vectors:
        return table
    spread = pd.concat([table.drop(columns=vectors), *(_spread(table[name]) for name in vectors)], axis=1)
    spread.attrs = table.attrs
    return spread


def plain_numbers(X: Any, columns: tuple[str, ...] | None) -> np.ndarray | None:
    """X as an array, if it is a table of just these columns, and they need no reading."""
    if not isinstance(X, np.ndarray | pd.DataFrame) or X.ndim != 2:
        return None
    names = X.columns.tolist() if isinstance(X, pd.DataFrame) else range(X.shape[1])
    values = np.asarray(X) if tuple(map(str, names)) == columns else None
    return values if values is not None and values.dtype.kind in "biuf" else None


def row_count(X: Any) -> int:
    """For input that is to be used as it came."""
    if len(getattr(X, "shape", ())):
        return X.shape[0]
    if hasattr(X, "shape") or not isinstance(X, Sized) or isinstance(X, str | bytes | Mapping | Set):
        raise InputError(f"Pass an array, a list or a data frame with a row for each label, not a {type(X).__name__}.")
    return len(X)


def has_no_columns(X: Any) -> bool:
    return tuple(getattr(X, "shape", ()))[1:] == (0,)


def is_bag(table: Any) -> bool:
    return sparse.issparse(table) and table.shape[1] > _MOST_DENSE_COLUMNS


def as_frame(table: Any) -> pd.DataFrame:
    """For a bounded number of rows only, since a sparse table becomes dense."""
    return as_table(table.toarray()) if sparse.issparse(table) else table


def take(X: Any, rows: np.ndarray | slice) -> Any:
    """Rows by position, in the type that they came in."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, list | tuple | range):
        return [X[row] for row in np.arange(len(X))[rows]]
    if isinstance(X, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return X[rows] if isinstance(rows, slice) else X.take(rows)
    return X.tocsr()[rows] if sparse.issparse(X) else X[rows]


def held_constant(X: Any, values: Mapping[int, Any]) -> Any:
    """A data frame or an array with one value all down the columns at these positions, so that they tell nothing.

    Each value is an array of one cell, which has the column's type.
    """
    if not values:
        return X
    if is_other_frame(X):
        return with_constants(X, {position: cell.tolist()[0] for position, cell in values.items()})
    if not isinstance(X, pd.DataFrame):
        X = np.array(X)
        X[:, list(values)] = [cell[0] for cell in values.values()]
        return X
    X = X.copy(deep=False)
    for position, cell in values.items():
        X.isetitem(position, cell.repeat(len(X)))
    return X


def evenly_spaced(rows: int, most: int) -> slice:
    """No more than `most` of the rows, from all over the table."""
    return slice(None, None, 1 + rows // most)


def spelled(column: pd.Series) -> pd.Series:
    """Cells as strings, whatever their case or spacing. A gap is the empty one; it also turns 1 into 1.0.

    Saved models name this as the spelling of their categories, so it must not change.
    """
    codes, distinct = column.array.factorize()
    folded = [" ".join(normalize("NFKC", str(value)).casefold().split()).removesuffix(".0") for value in distinct]
    return pd.Series(np.array([*folded, ""], dtype=object)[codes], dtype=object, copy=False)


def row_hashes(table: Any) -> np.ndarray:
    """A number for each row that is the same for equal rows. Case and spacing do not count, as for the learners."""
    if has_no_columns(table):
        return np.zeros(table.shape[0], dtype=np.uint64)
    if not sparse.issparse(table) and table.shape[1] > _MOST_COLUMNS_HASHED_IN_TURN:
        floats = table.select_dtypes(np.float64)
        cells = pd.util.hash_array(floats.to_numpy().ravel()).reshape(floats.shape)
        by_column = pd.util.hash_array(np.arange(floats.shape[1])) | np.uint64(1)
        table = table.select_dtypes(exclude=np.float64).set_axis(range(table.shape[1] - floats.shape[1]), axis=1)
        table = table.assign(floats=cells @ by_column)  # modulo 2^64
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


def _check_columns(count: int, dtypes: Iterable[Any], *, most: float) -> None:
    if count > most:
        raise InputError(f"X has {count:,} feature columns, past the limit of {MAX_COLUMNS:,}.")
    if any(dtype.kind == "c" for dtype in dtypes):
        raise InputError("Complex data not supported. Give the real and the imaginary part of X a column each.")


def _checked_types(column: pd.Series) -> set[type]:
    """The types of the cells in a column of objects, after refusing those that cannot be features."""
    held = set(map(type, column))
    odd = [kind.__name__ for kind in held if not issubclass(kind, Hashable | _VECTORS)]
    if odd:  # scikit-learn's estimator checks look for these words
        raise InputTypeError(
            f"Each cell of the X argument must be a string, a date or a number, but {quoted(column.name)} has a "
            f"{min(odd)}. Give each element a column, or drop this one."
        )
    if str in held:
        check_unicode(f"The column {quoted(column.name)}", column.to_numpy())
    return held


def _is_nested_arrow(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and pa.types.is_nested(dtype.pyarrow_dtype)


def _spread(column: pd.Series) -> pd.DataFrame:
    """A column of embeddings, as one column for each dimension."""
    present = column.notna().to_numpy()
    try:
        vectors = np.stack(column[present].tolist()).astype(np.float32)
        numbers = np.full((len(column), *vectors.shape[1:]), np.nan, np.float32)
        numbers[present] = vectors
        return pd.DataFrame(numbers, column.index).add_prefix(f"{column.name}:")
    except NOT_NUMBERS:
        raise InputError(
            f"The column {quoted(column.name)} holds lists that are not all numbers of one length. "
            "Make it text, or drop it."
        ) from None
