"""Which rows of one table are which rows of another. A row is known by its ID or its cells, never by its label."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

GONE = -1  # the position of a row that the other table lacks

_CELLS_AT_ONCE = 2**17  # keeps the work within the processor's cache
_LEAST_SHARED = 0.5  # of the smaller table's rows, for two tables to be versions of one
_MOST_CHANCE_MATCHES = 0.4  # short of that


@dataclass(frozen=True, eq=False, kw_only=True)
class RowKeys:
    """A hash of each row's cells in `columns`, and of its ID. Files store them, so their values must never change."""

    columns: tuple[str, ...]
    cells: np.ndarray | None
    ids: np.ndarray | None
    index: np.ndarray | None = None  # of the labels in pandas, unless that only counts the rows

    @classmethod
    def of(cls, table: Any, ids: Any = None) -> Self:
        """`table` is a data frame whose columns are named by strings, a CSR array, or None."""
        if table is None or table.shape[1] == 0:
            columns, cells = (), None
        elif sparse.issparse(table):
            columns, cells = (), _sparse_hashes(table)
        else:
            columns, cells = tuple(table.columns), _frame_hashes(table)
        return cls(columns=columns, cells=cells, ids=None if ids is None else id_hashes(ids))


def match_rows(old: RowKeys, new: RowKeys, labels: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray | None:
    """Each old row's position in the new table, or GONE. None if the two have nothing by which to compare rows.

    A row whose cells have changed is a new item, even under its old ID. Without IDs, equal rows are paired in order,
    and first those whose `labels` are equal too. Those are codes, for the old rows and for the new.
    """
    has_cells = old.cells is not None and new.cells is not None and set(old.columns) == set(new.columns)
    if old.ids is not None and new.ids is not None:
        moved = paired(old.ids, new.ids)
        if old.cells is not None and new.cells is not None and has_cells:
            moved[old.cells != new.cells[moved]] = GONE
        return moved
    if old.cells is None or new.cells is None or not has_cells:
        return None
    # A few columns of categories do not tell rows apart. Any other table's row then equals an old one about as often
    # as an old one equals another (Good, 1953).
    is_unmoved = np.array_equal(old.cells, new.cells) and (labels is None or np.array_equal(*labels))
    if not is_unmoved and pd.Series(old.cells).duplicated(keep=False).mean() > _MOST_CHANCE_MATCHES:
        return None
    moved = np.full(len(old.cells), GONE)
    if labels is not None:
        moved = paired(old.cells + labels[0].astype(np.uint64), new.cells + labels[1].astype(np.uint64))
    old_left = np.flatnonzero(moved == GONE)
    new_left = np.setdiff1d(np.arange(len(new.cells)), moved)
    moved[old_left] = np.append(new_left, GONE)[paired(old.cells[old_left], new.cells[new_left])]
    return moved


def paired(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each old key, the position of the same new one, or GONE. The nth of equal keys goes with the nth."""
    if np.array_equal(old, new):
        return np.arange(len(old))
    return pd.Index(_numbered(new)).get_indexer(_numbered(old))


def shares_most_rows(moved: np.ndarray, new_rows: int) -> bool:
    return bool(np.count_nonzero(moved != GONE) > _LEAST_SHARED * min(len(moved), new_rows))


def id_hashes(ids: Any) -> np.ndarray:
    """An ID is the same as a number and as text."""
    texts = pd.Series(np.asarray(ids, dtype=object)).astype(str).str.strip().str.removesuffix(".0")
    return pd.util.hash_array(texts.to_numpy(object), categorize=False)


def index_hashes(index: Any) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.Index(index)).to_numpy()


def steady_columns(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """The shared columns that mostly hold the same values, and so were not rescaled or respelled throughout."""

    def is_steady(name: str) -> bool:
        smaller, larger = sorted((_frame_hashes(table[[name]]) for table in (old, new)), key=len)
        return bool(pd.Series(smaller).isin(larger).mean() > _LEAST_SHARED)

    return [name for name in old.columns.intersection(new.columns) if is_steady(name)]


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Keys that differ also among equal ones."""
    repeats = pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)
    return keys + pd.util.hash_array(repeats)


def _frame_hashes(table: pd.DataFrame) -> np.ndarray:
    """The sum over a row's cells, modulo 2^64, of each one's hash times that of its column's name."""
    factors = pd.util.hash_array(table.columns.to_numpy(object)) | np.uint64(1)
    is_number = np.array([dtype.kind in "biuf" for dtype in table.dtypes])
    hashes = np.zeros(len(table), np.uint64)
    if is_number.any():
        numbers = table if is_number.all() else table.loc[:, is_number]
        step = max(_CELLS_AT_ONCE // numbers.shape[1], 1)
        for start in range(0, len(table), step):
            part = numbers.iloc[start : start + step].to_numpy(float, na_value=np.nan)
            hashes[start : start + step] = _number_hashes(part) @ factors[is_number]
    for column in np.flatnonzero(~is_number).tolist():
        hashes += _cell_hashes(table.iloc[:, column]) * factors[column]
    return hashes


def _number_hashes(numbers: np.ndarray) -> np.ndarray:
    """In single precision, since a trip through a text file may change the last digits. Whole numbers keep them all."""
    with np.errstate(over="ignore"):
        rounded = np.where(numbers == np.rint(numbers), numbers, numbers.astype(np.float32)) + 0.0  # -0 becomes 0
    bits = np.where(np.isnan(numbers), np.nan, rounded).view(np.uint64)
    return bits ^ (bits >> np.uint64(29))  # a product only carries bits upward, and the low ones are mostly zeros


def _cell_hashes(column: pd.Series) -> np.ndarray:
    """Case and spacing do not count, nor whether a number is held as text."""
    codes, distinct = pd.factorize(column)
    texts = pd.Series([" ".join(str(cell).casefold().split()) for cell in distinct] + [""], dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    is_word = np.isnan(numbers) & (texts != "").to_numpy()
    return np.where(is_word, pd.util.hash_array(texts.to_numpy(), categorize=False), _number_hashes(numbers))[codes]


def _sparse_hashes(table: sparse.csr_array) -> np.ndarray:
    factors = pd.util.hash_array(table.indices.astype(np.int64)) | np.uint64(1)
    cells = _number_hashes(table.data.astype(float)) * factors  # a stored zero adds nothing
    return np.diff(np.insert(cells.cumsum(), 0, 0)[table.indptr])
