"""Columns of categories."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import Kind
from demur.scoring.features import spelled
from demur.scoring.protocols import Features, Widths

_MOST_LEVELS = 2_000  # of one column; bounds the width of the design
_MOST_DENSE_LEVELS = 300  # of all columns together; beyond it, the design is sparse
# Where training had a larger share of cells outside the levels, as in a column of names, new values are no surprise.
_MOST_UNSEEN_IF_COVERED = 0.1

# Saved models name their recipe, so a recipe never changes. Add another, and point new fits at it.
SPELLINGS: dict[str, Callable[[pd.Series], pd.Series]] = {"folded": spelled}
_SPELLING_OF_NEW_FITS = "folded"


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryEncoder:
    """A code for trees and one-hot indicators for the design. A value outside `levels` has code -1 and no indicator."""

    levels: dict[str, np.ndarray]  # by column, commonest first
    spelling: str  # a key of SPELLINGS
    dense: bool
    covered: tuple[str, ...]  # the columns whose levels held nearly all of the training cells

    @classmethod
    def fit(cls, table: pd.DataFrame, kinds: Mapping[str, Kind]) -> list[Self]:
        spell = SPELLINGS[_SPELLING_OF_NEW_FITS]
        levels = {}
        covered = []
        for name in [name for name, kind in kinds.items() if kind == "category"]:
            cells = spell(table[name])
            levels[name] = _common_levels(cells)
            if _is_unseen(cells, levels[name]).sum() <= _MOST_UNSEEN_IF_COVERED * (cells != "").sum():
                covered.append(name)
        if not levels:
            return []
        few = sum(map(len, levels.values())) <= _MOST_DENSE_LEVELS
        beside_text = "text" in kinds.values()  # which makes the design sparse anyway
        return [
            cls(levels=levels, spelling=_SPELLING_OF_NEW_FITS, dense=few and not beside_text, covered=tuple(covered))
        ]

    @property
    def widths(self) -> Widths:
        return Widths(values=len(self.levels), design=sum(map(len, self.levels.values())))

    def transform(self, table: pd.DataFrame) -> Features:
        spell = SPELLINGS[self.spelling]
        codes = {name: pd.Index(levels).get_indexer(spell(table[name])) for name, levels in self.levels.items()}
        indicators = [_one_hot(codes[name], len(levels)) for name, levels in self.levels.items()]
        design = sparse.hstack(indicators, format="csr")
        return Features(
            values=np.stack(list(codes.values()), axis=1, dtype=float),
            design=design.toarray() if self.dense else design,
            categories=tuple(range(len(codes))),
        )

    def unseen(self, table: pd.DataFrame) -> dict[str, int]:
        """For each column, how many cells are neither a gap nor one of its levels."""
        spell = SPELLINGS[self.spelling]
        return {name: int(_is_unseen(spell(table[name]), levels).sum()) for name, levels in self.levels.items()}

    def mostly_unseen(self, table: pd.DataFrame) -> dict[str, str]:
        """The covered columns in which most filled cells are outside the levels, each with one such value."""
        examples = {}
        for name in self.covered:
            cells = SPELLINGS[self.spelling](table[name])
            unseen = _is_unseen(cells, self.levels[name])
            if 2 * unseen.sum() > (cells != "").sum():
                examples[name] = str(table[name].iloc[unseen.argmax()])
        return examples


def _is_unseen(cells: pd.Series, levels: np.ndarray) -> np.ndarray:
    return ~cells.isin([*levels, ""]).to_numpy()


def _common_levels(cells: pd.Series) -> np.ndarray:
    """The values that occur twice or more, commonest first and then in alphabetical order."""
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return np.array(counts.index[counts > 1][:_MOST_LEVELS].tolist(), dtype=object)


def _one_hot(codes: np.ndarray, width: int) -> sparse.csr_array:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), width))
