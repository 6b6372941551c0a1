"""A table as a job sees it, whether its rows are in memory or on Dask."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.parsing import Reading, typed_column
from demur._core.errors import Notice
from demur.audit.row_store import RowStore
from demur.noise.estimate import NoiseEstimate


@dataclass(frozen=True, eq=False)
class Coding:
    """A column as a per-row argument. `meanings` gives the value for each cell's text, and None keeps the text.

    A `column` of None stands for the name of each row's file.
    """

    column: str | None
    meanings: Mapping[str, str | None] | None = None

    def values(self, cells: pd.Series) -> np.ndarray:
        """A value for each cell, or None where it is empty."""
        codes, texts = distinct_texts(cells)
        if self.meanings is None:
            values = [text.strip() or None for text in texts]
        else:
            values = [self.meanings.get(text) for text in texts]
        return np.array(values, dtype=object)[codes]


class Weights(Coding):
    """A column of numbers."""

    def values(self, cells: pd.Series) -> np.ndarray:
        return typed_column(cells.rename(self.column), Reading("number"), None)[0].to_numpy(float)


@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """The arguments of `estimate_noise` that are not per row."""

    method: str = "auto"
    trusted_labels: Sequence[str] = ()
    random_mistakes: bool | None = None
    confidence: float
    seed: int
    jobs: int | None


class TableSource(Protocol):
    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def file_rows(self) -> Mapping[str, int]:
        """The number of rows in each file."""

    @property
    def readings(self) -> Mapping[str, Reading]:
        """How each column is read."""

    @property
    def notices(self) -> Sequence[Notice]:
        """The warnings from opening it."""

    def column(self, name: str) -> str:
        """A column's name as the table spells it."""

    def count_cells(self, column: str | None) -> Counter[str]:
        """How often each text occurs in a column, in order of first occurrence."""

    def first_position(self, column: str, text: str) -> int:
        """The first row whose cell has a text that does occur."""

    def estimate(
        self, features: Sequence[str], codings: Mapping[str, Coding], options: EstimateOptions
    ) -> NoiseEstimate:
        """`codings` has the per-row arguments of `estimate_noise`, by their names."""

    def row_store(self, found: NoiseEstimate) -> RowStore:
        """How an audit folder is to keep the rows of this estimate of the table."""


def distinct_texts(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """A code for each cell, and for each code the cell as a text file would spell it. Two codes may share a text."""
    if cells.dtype == object:  # Python takes True and 1 for the same value
        cells = cells.map(as_text)
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return codes, [as_text(cell) for cell in distinct.tolist()]


def count_texts(cells: pd.Series) -> Counter[str]:
    codes, texts = distinct_texts(cells)
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        counts[text] += count
    return counts


def positions_of(text: str, cells: pd.Series) -> np.ndarray:
    codes, texts = distinct_texts(cells)
    return np.flatnonzero(np.array([one == text for one in texts], dtype=bool)[codes])
