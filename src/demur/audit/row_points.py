"""Rows as points in a few dimensions, so that the close ones are cheap to find. It never sees the labels.

Wide rows are shortened by a random projection with signs (Achlioptas, 2003), which roughly keeps their distances.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import Kind, as_numbers, kind_of
from demur._core.sampling import hashed_uniform
from demur.scoring.features import as_frame, evenly_spaced

DIMENSIONS = 96  # a projection then errs in a distance by about 7%
_BUCKETS = 2**13  # words, and a sparse table's columns, are folded into this many; it bounds the projection's size
_CHARACTERS_READ = 1_000  # of a text; bounds the cost
_ROWS_FOR_SCALE = 2_000  # bounds the cost of the means and spreads
_CELLS_PER_CHUNK = 2_000_000  # bounds the memory that wide rows take before they are projected
# Thai to Khmer, kana and Han put no spaces between words, so each sign counts as one.
_WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u109f\u3040-\u9fff]+")


class View(Protocol):
    """One way to place rows."""

    def points(self, table: Any) -> np.ndarray:
        """(rows, at most `DIMENSIONS`)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnView:
    """Each column of numbers or categories is one standardised coordinate, with its long tails drawn in."""

    kinds: Mapping[str, Kind]
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, table: Any, kinds: Mapping[str, Kind]) -> Self:
        rows = evenly_spaced(table.shape[0], _ROWS_FOR_SCALE)
        numbers = _numbers(table[rows] if sparse.issparse(table) else table.iloc[rows], kinds)
        is_present = ~np.isnan(numbers)
        present = np.maximum(is_present.sum(axis=0), 1)
        with np.errstate(over="ignore", invalid="ignore"):  # a column too large to square gets no say
            mean = np.nansum(numbers, axis=0) / present
            spread = np.sqrt(np.nansum((numbers - mean) ** 2, axis=0) / present)
        return cls(kinds=kinds, mean=mean, spread=np.where(spread > 0, spread, np.inf))

    def points(self, table: Any) -> np.ndarray:
        step = max(_CELLS_PER_CHUNK // len(self.kinds), 1)
        rows = table if sparse.issparse(table) else table.iloc
        return np.vstack([self._points(rows[start : start + step]) for start in range(0, table.shape[0], step)])

    def _points(self, table: Any) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            standard = ((_numbers(table, self.kinds) - self.mean) / self.spread).astype(np.float32)
        standard[~np.isfinite(standard)] = 0
        points = np.arcsinh(standard)
        return points if len(self.kinds) <= DIMENSIONS else points @ _signs(len(self.kinds))


@dataclass(frozen=True)
class TextView:
    """One column of text, as the set of its words."""

    name: str

    def points(self, table: pd.DataFrame) -> np.ndarray:
        return word_sets(table[self.name]) @ _signs(_BUCKETS)


class SparseView:
    """A wide sparse table, by the direction of each row."""

    def points(self, table: Any) -> np.ndarray:
        return folded(table) @ _signs(_BUCKETS)


def is_wide_sparse(table: Any) -> bool:
    return sparse.issparse(table) and table.shape[1] > DIMENSIONS


def kinds_of(table: Any) -> dict[str, Kind]:
    """The kind of each column of a data frame or a narrow sparse table."""
    if sparse.issparse(table):
        return {str(column): "number" for column in range(table.shape[1])}
    return {name: "number" if _is_plain(dtype) else kind_of(table[name]) for name, dtype in table.dtypes.items()}


def word_sets(texts: pd.Series) -> sparse.csr_array:
    """A row of length 1 for each text, with an equal entry in the bucket of each of its words."""
    cells = texts.astype(object).where(texts.notna(), "")
    words = [set(_WORD.findall(str(cell)[:_CHARACTERS_READ].casefold())) for cell in cells]
    all_words = np.array([word for own in words for word in own], dtype=object)
    buckets = (pd.util.hash_array(all_words) % _BUCKETS).astype(np.int32)
    starts = np.cumsum([0, *map(len, words)])
    return _unit_rows(np.ones(len(buckets)), buckets, starts)


def folded(table: Any) -> sparse.csr_array:
    """A sparse table in a bounded number of columns, with its long tails drawn in and its rows of length 1."""
    values = np.nan_to_num(table.data.astype(float), posinf=0, neginf=0)
    return _unit_rows(np.arcsinh(values), table.indices % _BUCKETS, table.indptr.copy())


def _unit_rows(values: np.ndarray, buckets: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    rows = sparse.csr_array((values.astype(np.float32), buckets, starts), shape=(len(starts) - 1, _BUCKETS))
    rows.sum_duplicates()
    lengths = np.sqrt((rows * rows).sum(axis=1))
    rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    return rows


def _signs(columns: int) -> np.ndarray:
    bits = np.random.default_rng(0).integers(2, size=(columns, DIMENSIONS), dtype=np.int8)
    return (2 * bits - 1).astype(np.float32)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _numbers(table: Any, kinds: Mapping[str, Kind]) -> np.ndarray:
    """Floats, with NaN for gaps. Each level of a category is an arbitrary number of its own."""
    block = as_frame(table)[list(kinds)]
    if all(map(_is_plain, block.dtypes)):
        numbers = block.to_numpy(dtype=float)
        return np.where(np.isfinite(numbers), numbers, np.nan)
    columns = [
        _level_numbers(cells) if kinds[name] == "category" else as_numbers(cells) for name, cells in block.items()
    ]
    return np.column_stack(columns)


def _level_numbers(cells: pd.Series) -> np.ndarray:
    codes, levels = pd.factorize(cells)
    names = np.array([*(str(level).strip().casefold() for level in levels), ""], dtype=object)
    return hashed_uniform(pd.util.hash_array(names, categorize=False), 0)[codes]
